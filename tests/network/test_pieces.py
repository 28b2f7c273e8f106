"""The affine pieces that are derived from the weights, against barycentric interpolation."""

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
