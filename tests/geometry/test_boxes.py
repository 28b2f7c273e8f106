import numpy as np
from hypothesis import given
from hypothesis import strategies as st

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
