"""The affine pieces that are derived from the weights, against barycentric interpolation."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fem2relu as f2r
from tests import shapes


def from_pieces(net, x):
    """(n, k): the outputs at points that lie in cells, read from the table."""
    dim = net.num_inputs
    cells, _, _ = net.index.hat_chart.find(x)
    assert (cells >= 0).all()
    rows = net.pieces[cells]
    pieces = rows[:, dim:].reshape(len(x), -1, dim + 1)
    return pieces[..., 0] + np.einsum("nkj,nj->nk", pieces[..., 1:], x - rows[:, :dim])


@pytest.mark.parametrize("name", shapes.HARD)
def test_pieces_equal_the_function_and_the_plain_pass(name):
    rng = np.random.default_rng(0)
    points, cells = shapes.HARD[name]()
    values = rng.normal(size=(len(points), 2)) + np.array([0, 1e6])
    net = f2r.compile(f2r.FEFunction(f2r.Mesh(points, cells), values))
    x, where, barycentric = shapes.sample(points, cells, 500, rng)
    exact = np.einsum("ni,nik->nk", barycentric, values[cells[where]])
    assert abs(from_pieces(net, x) - exact).max() <= net.error_bound
    assert abs(net(x) - exact).max() <= net.error_bound

    if (margin := net.index.hat_chart.margin) is not None:
        x = margin.mesh.points[margin.mesh.cells[:100]].mean(axis=1)
        assert abs(from_pieces(net, x) - net.forward(x)).max() <= net.error_bound


def test_only_sums_of_hats_with_few_outputs_have_pieces():
    mesh = f2r.Mesh(*shapes.lshape(3))
    net = f2r.compile(f2r.FEFunction(mesh, np.random.default_rng(0).normal(size=len(mesh.points))))
    assert net.pieces.shape == (net.index.hat_chart.num_cells, 5)
    others = [
        f2r.courant(mesh),
        f2r.compile(f2r.interpolate(mesh, "x * y", degree=2)),
        f2r.calculus.concatenate(f2r.Network([([[1]], 0), ([[1]], 0)]), net),
        f2r.Network(net.layers, index=net.index, info=net.info),
    ]
    assert [other.pieces for other in others] == [None] * len(others)

    deep = others[1].with_info()
    assert deep.pieces is None
    assert "_evaluator" not in vars(deep)


def test_results_do_not_depend_on_when_the_pieces_are_derived():
    rng = np.random.default_rng(0)
    points, cells = shapes.lshape(45)
    net = f2r.compile(f2r.FEFunction(f2r.Mesh(points, cells), rng.normal(size=len(points))))
    x = np.vstack([shapes.sample(points, cells, 500, rng)[0], rng.uniform(-1.05, 1.05, (500, 2))])
    assert net.pieces is not None
    # Each copy starts without pieces, and derives them for the first batches only.
    for method in f2r.Network.__call__, f2r.Network.gradient:
        copy = net.with_info()
        with ThreadPoolExecutor(3) as pool:
            in_batches = list(pool.map(method, [copy] * 20, np.split(x, 20)))
        assert np.array_equal(np.concatenate(in_batches), method(net, x))
        assert np.array_equal(copy.pieces, net.pieces)


@pytest.mark.parametrize("arrays", [shapes.lshape(6), shapes.star(), shapes.lshape(2, 3)], ids=["L", "star", "3D"])
def test_a_zero_on_the_wall_stays_clean_and_nothing_is_negative(arrays):
    rng = np.random.default_rng(0)
    mesh = f2r.Mesh(*arrays)
    wall = mesh.sorted.node_order[mesh.sorted.boundary_nodes]
    values = rng.uniform(1, 2, len(mesh.points))
    values[wall] = 0
    net = f2r.compile(f2r.FEFunction(mesh, values))
    assert net(shapes.sample(*arrays, 3000, rng)[0]).min() >= 0
    without_pieces = f2r.Network(net.layers, index=net.index)
    zeros = mesh.points[wall][without_pieces(mesh.points[wall]) == 0]
    assert len(zeros) and not net(zeros).any()


def test_a_network_that_was_bent_by_hand_has_no_pieces():
    """Squaring the hats leaves the index true, and the basis false."""
    rng = np.random.default_rng(0)
    points, cells = shapes.lshape(3)
    net = f2r.compile(f2r.FEFunction(f2r.Mesh(points, cells), rng.normal(size=len(points))))
    *first, (weight, bias, _), last = net.layers
    bent = f2r.Network([*first, (weight, bias, "relu2"), last], index=net.index, info=net.info, basis=net.basis)
    x = shapes.sample(points, cells, 500, rng)[0]
    assert np.allclose(bent(x), bent.forward(x), rtol=0, atol=1e-12)
    assert bent.pieces is None


def test_a_slope_that_overflows_costs_no_value():
    points, cells = shapes.lshape(3)
    values = 1e300 * np.random.default_rng(0).uniform(-1, 1, len(points))
    net = f2r.compile(f2r.FEFunction(f2r.Mesh(1e-12 * points, cells), values / 1e300))
    weight, bias, _ = net.layers[-1]
    assert np.allclose(net.with_output(1e300 * weight, bias)(1e-12 * points), values, rtol=1e-9)
