"""Multigrid against LU, the choice between them, and their options."""

import numpy as np
import pytest
from shapes import MESHES, delaunay, grid

import fem2relu as f2r
from fem2relu.errors import InputError, SolveError

POISSON = {"source": 1, "dirichlet": 0}
STEEL = {"young": 2e11, "poisson": 0.3}
CASES = {
    "1D": ("interval", 6, POISSON),
    "P1": ("lshape", 1, POISSON),
    "P4": ("lshape", 0, POISSON | {"degree": 4}),
    "3D": ("fichera", 0, POISSON | {"degree": 3}),
    "convection": ("lshape", 1, POISSON | {"convection": ["20*y", "-20*x"]}),
    "dominant convection": ("fichera", 0, POISSON | {"convection": [1e5, 3e4, 1e4], "degree": 3}),
    "negative reaction": ("lshape", 1, POISSON | {"reaction": -12}),
    "pure Neumann": ("grid", 2, {"source": "x - 0.5"}),
    "contrast": ("plate", 1, {"diffusion": {"steel": 1e-6, "copper": 1}, "dirichlet": {"right": 3, "left": 0}}),
    "bracket": ("bracket", 0, STEEL | {"displacement": {"wall": 0}, "traction": {"tip": [0, 0, 1]}, "degree": 2}),
    "rollers": ("plate", 1, STEEL | {"displacement": {"left": [0, None], "top": [None, 0]}, "pressure": {"holes": 1}}),
}


@pytest.mark.parametrize("case", CASES)
def test_multigrid_agrees_with_lu(case):
    name, times, data = CASES[case]
    mesh = f2r.read_mesh(MESHES / f"{name}.msh").refined(times)
    solve = f2r.solve_elasticity if "young" in data else f2r.solve
    direct, multigrid = (solve(mesh, solver=solver, **data) for solver in ("direct", "multigrid"))
    assert (direct.solver, multigrid.solver) == ("direct", "multigrid")
    assert multigrid.iterations < 70
    np.testing.assert_allclose(multigrid.coefficients, direct.coefficients, atol=1e-8 * abs(direct.values).max())


def test_multigrid_without_a_free_node():
    mesh = f2r.Mesh(*grid(1))
    direct, multigrid = (f2r.solve(mesh, solver=solver, degree=4, **POISSON) for solver in ("direct", "multigrid"))
    np.testing.assert_allclose(multigrid.coefficients, direct.coefficients, atol=1e-9)


def test_multigrid_copes_with_slivers():
    mesh = f2r.Mesh(*delaunay(400, 3))
    u = f2r.solve_elasticity(mesh, **STEEL, pressure=5e11, solver="multigrid")
    assert u.iterations < 100
    np.testing.assert_allclose(u.values - u.values[0], mesh.points[0] - mesh.points, atol=1e-7)


def test_the_solver_is_chosen_by_size_and_repeats_itself():
    assert f2r.solve(f2r.Mesh(*grid(20)), **POISSON).solver == "direct"
    mesh = f2r.Mesh(*delaunay(25_000))
    first, second = (f2r.solve(mesh, **POISSON) for _ in range(2))
    assert first.solver == "multigrid" and first.iterations < 25
    assert np.array_equal(first.values, second.values)
    assert f2r.solve(mesh, max_iterations=2, **POISSON).solver == "direct"


def test_a_solve_that_does_not_converge_is_an_error():
    mesh = f2r.Mesh(*grid(40))
    with pytest.raises(SolveError, match="did not converge"):
        f2r.solve(mesh, solver="multigrid", max_iterations=2, **POISSON)
    with pytest.raises(SolveError, match="did not converge"):  # The matrix is far from definite.
        f2r.solve(mesh, solver="multigrid", reaction=-5000, max_iterations=50, **POISSON)


def test_options_may_be_numpy_numbers():
    mesh = f2r.Mesh(*grid(40))
    u = f2r.solve(mesh, solver="multigrid", rtol=np.float32(1e-6), max_iterations=np.int64(100), **POISSON)
    np.testing.assert_allclose(u.values, f2r.solve(mesh, solver="direct", **POISSON).values, atol=1e-6)
    assert u.iterations < f2r.solve(mesh, solver="multigrid", **POISSON).iterations
    with pytest.raises(SolveError, match="did not converge to 1e-09 in 2 iterations"):
        f2r.solve(mesh, solver="multigrid", max_iterations=np.int64(2), **POISSON)


@pytest.mark.parametrize(
    "options",
    [{"solver": "cg"}, {"rtol": 0}, {"rtol": 1}, {"rtol": np.nan}, {"max_iterations": 0}, {"max_iterations": 2.5}],
)
def test_bad_options_are_refused(options):
    with pytest.raises(InputError, match=next(iter(options))):
        f2r.solve(f2r.Mesh(*grid(2)), **POISSON, **options)
