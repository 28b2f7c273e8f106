import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fem2relu.geometry.box_grids import BoxGrids
from fem2relu.geometry.box_tree import BoxTree


def random_boxes(rng, count, dim, side):
    low = rng.random((count, dim))
    return np.hstack([low, low + side * rng.random((count, dim))])


def meet(low, high, boxes):
    """(queries, boxes), by comparing every pair."""
    dim = low.shape[1]
    return ((low[:, None] <= boxes[:, dim:]) & (boxes[:, :dim] <= high[:, None])).all(axis=2)


@given(st.integers(2, 3), st.integers(1, 1500), st.integers(0, 1000))
def test_a_tree_finds_the_boxes_that_meet_a_query(dim, count, seed):
    rng = np.random.default_rng(seed)
    boxes = random_boxes(rng, count, dim, 0.5)
    queries = random_boxes(rng, 3, dim, 1)
    found = BoxTree.over(boxes).meeting(queries)
    query_numbers, box_numbers = np.nonzero(meet(queries[:, :dim], queries[:, dim:], boxes))
    assert np.array_equal(found.owners, query_numbers)
    assert np.array_equal(found.items, box_numbers)


def test_the_bitmap_turns_away_most_points_in_holes_and_none_in_a_box():
    rng = np.random.default_rng(0)
    boxes = random_boxes(rng, 20, 2, 0.2)
    x = np.vstack([rng.uniform(-0.5, 1.5, (30_000, 2)), boxes[:, :2], boxes[:, 2:]])
    in_a_box = np.flatnonzero(meet(x, x, boxes).any(axis=1))
    kept = BoxTree.over(boxes).worth_searching(x, np.arange(len(x)))
    assert np.isin(in_a_box, kept).all()
    assert len(kept) < 1.2 * len(in_a_box)


@given(st.integers(1, 3), st.integers(1, 600), st.sampled_from([0, 3, 60]), st.booleans(), st.integers(0, 1000))
def test_grids_find_the_boxes_that_hold_a_point(dim, count, grading, is_flat, seed):
    """The points include corners of boxes, and ones that are not finite."""
    rng = np.random.default_rng(seed)
    boxes = random_boxes(rng, count, dim, count ** (-1 / dim)) * 10 ** (-grading * rng.random((count, 1)))
    if is_flat and dim > 1:
        boxes[:, [0, dim]] = 0.5
    low, high = np.hsplit(boxes, 2)
    x = np.vstack([low, high, (low + high) / 2, np.outer([np.nan, np.inf, -np.inf, 7], np.ones(dim))])
    grids = BoxGrids.over(boxes, np.append(low.min(axis=0), high.max(axis=0)))
    point_numbers, box_numbers = np.nonzero(meet(x, x, boxes))
    starts, found = np.zeros(len(x) + 1, np.int64), np.empty(len(box_numbers) + count, np.int32)
    assert grids.search(boxes, x, starts, found) == len(x)
    assert np.array_equal(np.diff(starts), np.bincount(point_numbers, minlength=len(x)))
    assert np.array_equal(found[: starts[-1]], box_numbers)


def test_a_tree_gives_the_same_lists_after_many_points():
    """By then it has made grids. So many boxes overlap that the lists come in several batches."""
    rng = np.random.default_rng(0)
    boxes = random_boxes(rng, 2000, 2, 0.9)
    x = rng.random((30_000, 2))
    tree = BoxTree.over(boxes)
    before = tree.meeting(x[-300:])
    after = tree.meeting(x).take(np.arange(len(x) - 300, len(x)))
    assert np.array_equal(before.starts, after.starts) and np.array_equal(before.items, after.items)
