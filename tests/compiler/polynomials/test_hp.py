"""Graded meshes with a degree for each cell, and the rest of the product at degree p."""

import numpy as np
import pytest
import shapes

import fem2relu as f2r


def test_a_singular_end_keeps_its_digits_in_cells_of_1e_30():
    u = f2r.interpolate_hp((0, 1), "x^0.7 - x", 43)
    net = f2r.compile(u, norm="h1", tol=1e-6)
    # With x = e^s the singularity is smooth, and even steps in s meet every layer.
    s, step = np.linspace(-110, -1e-9, 40_001, retstep=True)
    x = np.exp(s)
    squares = (net.forward(x) - x**0.7 + x) ** 2 + (net.gradient(x)[:, 0] - 0.7 * x**-0.3 + 1) ** 2
    assert u.mesh.volumes.min() < 1e-29
    assert np.sqrt(step * squares @ x) < 1e-6
    assert net.num_weights < 20_000
    assert f2r.verify(net, u).ok


def test_the_l_shape_reaches_1e_6_in_few_weights():
    def exact(x):
        z = (x[:, 0] + 1j * x[:, 1]) * np.exp(-1.25j * np.pi)
        return (z ** (2 / 3)).real

    mesh = f2r.Mesh(*shapes.lshape(1))
    u = f2r.solve_hp(mesh, 20, corners=[[0, 0]], dirichlet=exact)
    for margin, most in [(0, 250_000), (None, 350_000)]:
        net = f2r.compile(u, norm="h1", tol=1e-7, margin=margin)
        assert u.error(exact, "h1") + net.error_bound < 1e-6
        assert net.num_weights < most
        assert f2r.verify(net, u).ok


@pytest.mark.parametrize("options", [{}, {"norm": "h1"}, {"activation": "relu2"}])
def test_verify_and_save(options, tmp_path):
    u = f2r.solve_hp(f2r.Mesh(*shapes.lshape(1)), 4, source=1, dirichlet=0)
    net = f2r.compile(u, **options)
    f2r.save(net, tmp_path / "u.safetensors")
    loaded = f2r.load(tmp_path / "u.safetensors")
    x = np.random.default_rng(0).uniform(-1.2, 1.2, (500, 2))
    np.testing.assert_array_equal(loaded(x), net(x))
    assert loaded.info == net.info
    assert f2r.verify(loaded, u).ok

    changed = u.coefficients.copy()
    changed[len(u.mesh.points) :] *= 1 + 1e-5
    assert not f2r.verify(loaded, f2r.FEFunction.from_coefficients(u.space, changed)).ok


@pytest.mark.parametrize("options", [{"norm": "h1"}, {"activation": "relu2"}])
def test_the_gradient_at_a_node_is_that_of_an_adjacent_cell(options):
    mesh = f2r.Mesh(*shapes.grid(3))
    u = f2r.interpolate(mesh, "sin(9 * x * y + x)", 4)
    found = f2r.compile(u, **options).gradient(mesh.points)
    cells, corners = np.divmod(np.arange(mesh.cells.size), 3)
    gaps = abs(u.evaluate_gradient(cells, np.eye(3)[corners]) - found[mesh.cells.ravel()]).max(1)
    assert len(np.unique(mesh.cells.ravel()[gaps < 1e-6])) == len(mesh.points)
