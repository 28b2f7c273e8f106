"""The index on two triangles, written by hand, as in the docstrings of `fem2relu.network.index`."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fem2relu as f2r
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.network.evaluation.live_tables import LONG_ROW
from fem2relu.network.index import Chart, Index, ancestors
from fem2relu.support.ragged import Ragged
from tests import shapes
from tests.cell_shapes import cell_arrays, cell_mesh, random_field

SQUARE = SortedMesh(np.array([[0, 0], [1, 0], [1, 1], [0, 1]]), np.array([[0, 1, 2], [0, 2, 3]]))
CENTRES = SQUARE.points[SQUARE.cells].mean(axis=1)
#: To the right of the square, to its left, and above it. The first and the last overlap.
BOXES = np.array([[1, 0, 2, 2], [-1, 0, 0, 1], [0, 1, 2, 2]], float)
FAR_AWAY = [9, 9]


def ragged(lists):
    return Ragged.of([len(items) for items in lists], [item for items in lists for item in items])


def as_lists(lists):
    return [lists.row(i).tolist() for i in range(lists.length)]


def chart(regions):
    return Chart(SQUARE, BOXES[: len(regions) - 2], ragged(regions), np.zeros(4))


def test_keys_name_a_cell_or_a_list_of_boxes():
    first = chart([[0]] * 5)
    shifted = replace(first, embedding=(np.eye(2), np.array([-1.0, 0.0])))
    x = np.array([CENTRES[1], [1.5, 1.5], FAR_AWAY])
    keys, lists = Index(ragged([[0]]), (first,), np.zeros(0, np.int32)).find(x)
    assert keys.tolist() == [[1], [-2], [-1]]
    assert as_lists(lists) == [[], [2, 4], []]

    keys, lists = Index(ragged([[0]]), (first, shifted), np.zeros(0, np.int32)).find(x)
    regions = [[[key] if key >= 0 else as_lists(lists)[-1 - key] for key in row] for row in keys.tolist()]
    assert regions == [[[1], [8]], [[2, 4], [9]], [[], []]]


def test_the_live_pass_runs_just_the_neurons_that_the_index_lists():
    """Each neuron is 1 everywhere and is an output, so the outputs show which are live."""
    index = Index(ragged([[0, 1], [2, 5], [3, 5], [4, 6]]), (chart([[1], [2], [2, 3]]),), np.zeros(1, np.int32))
    net = f2r.Network([(np.zeros((7, 2)), 1), (np.eye(7), 0)], index=index)
    live = [np.flatnonzero(row).tolist() for row in net([*CENTRES, [1.5, 0.5], FAR_AWAY])]
    assert live == [[0, 1, 2, 5], [0, 1, 3, 5], [0, 1, 3, 4, 5, 6], [0, 1]]


@given(st.integers(0, 1000), st.sampled_from([100, 3000]))
def test_cells_that_share_a_long_last_block_keep_their_own_neurons(seed, width):
    """Such cells run as pools. The wider layer outgrows the first workspace."""
    rng = np.random.default_rng(seed)
    listed = rng.random((4, width)) < [[0.1], [0.1], [0.85], [0.05]]
    blocks = ragged([np.flatnonzero(row) for row in listed])
    index = Index(blocks, (chart([[0, 2], [1, 2]]),), np.array([3], np.int32))
    slopes = rng.uniform(1, 2, (width, 2))
    weights = rng.uniform(1, 2, width)
    net = f2r.Network([(slopes, 0), (weights[None], 0)], index=index)
    cells = rng.integers(2, size=13)
    gradients = (listed[cells] | listed[2] | listed[3]) * weights @ slopes
    assert np.allclose(net.gradient(CENTRES[cells]), gradients, rtol=1e-12)
    assert np.allclose(net(CENTRES[cells]), (gradients * CENTRES[cells]).sum(axis=1), rtol=1e-12)


@given(st.integers(0, 1000), st.sampled_from([13, 1500]))
def test_points_in_several_boxes_with_the_same_last_blocks_keep_their_own_neurons(seed, count):
    """Cells and boxes each list a block of their own, and then one of two long ones. The last box lists nothing."""
    rng = np.random.default_rng(seed)
    corners = rng.uniform(2, 3, (8, 2))
    boxes = np.hstack([corners, corners + 1])
    listed = rng.random((12, 200)) < np.array([0.05] * 10 + [0.4] * 2)[:, None]
    regions = [[own, 10 + rng.integers(2)] for own in range(9)] + [[]]
    of_mesh = Chart(SQUARE, boxes, ragged(regions), np.zeros(4))
    index = Index(ragged([np.flatnonzero(row) for row in listed]), (of_mesh,), np.array([9], np.int32))
    slopes = rng.uniform(1, 2, (200, 2))
    weights = rng.uniform(1, 2, 200)
    net = f2r.Network([(slopes, 0), (weights[None], 0)], index=index)

    x = rng.uniform(2, 4, (count, 2))
    in_box = ((boxes[:, :2] <= x[:, None]) & (x[:, None] <= boxes[:, 2:])).all(axis=2)
    of_boxes = np.array([listed[blocks].any(axis=0) for blocks in regions[2:]])
    gradients = (in_box @ of_boxes | listed[9]) * weights @ slopes
    assert np.allclose(net.gradient(x), gradients, rtol=1e-12)
    assert np.allclose(net(x), (gradients * x).sum(axis=1), rtol=1e-12)


@given(st.lists(st.lists(st.sampled_from([0, 1, 2, 2**31 - 1]), max_size=3), max_size=40))
def test_equal_lists_get_one_number(lists):
    distinct, numbers = ragged(lists).distinct()
    assert as_lists(distinct) == [list(items) for items in dict.fromkeys(map(tuple, lists))]
    assert as_lists(distinct.take(numbers)) == lists


def test_a_point_costs_no_term_for_each_tent_of_its_colour():
    """Polynomials of degree 6 in 3D have more terms than a short row, and all of a colour read the same monomials."""
    u = random_field(cell_mesh("hexahedron", *cell_arrays("hexahedron", 8, 4, jitter=0.08, notch=False)))
    net = f2r.compile(u)
    rows, long_rows, _ = net._evaluator._tables
    assert (rows.sizes[~long_rows.is_long] > LONG_ROW).any()
    assert np.diff(long_rows.indptr).max() <= 2

    x = np.random.default_rng(0).uniform(-0.05, 1.05, (70_000, 3))
    values = net(x)
    assert np.array_equal(values[:900], net(x[:900]))
    assert np.allclose(values[:200], net.forward(x[:200]), rtol=0, atol=1e-9)


@pytest.mark.parametrize("pooled", [False, True])
def test_a_large_batch_in_wide_vectors_gives_the_bits_of_small_ones(pooled):
    points, cells = shapes.lshape(8)
    u = f2r.interpolate(f2r.Mesh(points, cells), "sin(9 * x * y)", degree=4 if pooled else 2)
    net = f2r.compile(u)
    x = np.random.default_rng(0).uniform(-1.1, 1.1, (140_000, 2))
    for evaluate in net, net.gradient:
        assert np.array_equal(evaluate(x)[:900], evaluate(x[:900]))
    assert abs(net(x) - u(x))[net.contains(x)].max() <= net.error_bound


def test_ancestors_follow_the_non_zero_weights():
    layers = [np.ones((3, 1)), [[1, 0, 0], [0, 1, 1], [0, 0, 1]], [[1, 1, 0], [0, 1, 1]], [[1, 1]]]
    hidden = f2r.Network([(weight, 0) for weight in layers]).hidden
    roots = np.array([1, 0])
    assert as_lists(ancestors(hidden, roots)) == [[1, 2, 4, 5, 7], [0, 1, 2, 3, 4, 6]]
    assert as_lists(ancestors(hidden, roots, skip=[0, 1, 0])) == [[1, 2, 4, 5, 7], [1, 2, 4, 6]]
