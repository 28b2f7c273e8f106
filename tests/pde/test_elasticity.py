"""Elasticity against closed forms and scikit-fem."""

import numpy as np
import pytest
import skfem
from shapes import grid, lshape
from skfem.models.elasticity import lame_parameters, linear_elasticity

import fem2relu as f2r
from fem2relu.errors import InputError, SolveError

STEEL = {"young": 200.0, "poisson": 0.3}


def block(n, dim):
    sides = {f"{'xyz'[i]}{end}": lambda x, i=i, end=end: x[:, i] == end for i in range(dim) for end in (0, 1)}
    return f2r.Mesh(*grid(n, dim)).with_boundaries(sides)


def rollers(dim):
    return {f"{'xyz'[i]}0": [0 if j == i else None for j in range(dim)] for i in range(dim)}


def test_a_cantilever_agrees_with_timoshenko():
    """Length 8, depth 1 and a parabolic shear of resultant 1 at the tip. The solution is cubic."""
    points, cells = grid(4)
    mesh = f2r.Mesh(points * [8, 1] - [0, 0.5], cells)
    mesh = mesh.with_boundaries({"wall": lambda x: x[:, 0] == 0, "tip": lambda x: x[:, 0] == 8})
    exact = ["-y*((48 - 3*x)*x + 2.3*(y^2 - 1/4))/100", "(0.9*y^2*(8 - x) + 5.5*x/4 + (24 - x)*x^2)/100"]
    shear = {"tip": [0, "6*(1/4 - y^2)"]}
    u = f2r.solve_elasticity(mesh, **STEEL, plane="stress", displacement={"wall": exact}, traction=shear, degree=3)
    assert u.error(exact, "max") < 1e-9
    assert u([[8, 0]])[0, 1] == pytest.approx(8**3 / (3 * 200 / 12), rel=0.011)
    np.testing.assert_allclose(u.flux([[4, 0.25]])[0], [[-12, 1.125], [1.125, 0]], atol=1e-8)


@pytest.mark.parametrize(
    ("dim", "plane", "strains"),
    [(1, None, [1]), (2, "stress", [1, -0.3]), (2, "strain", [0.91, -0.39]), (3, None, [1, -0.3, -0.3])],
)
def test_uniaxial_tension_on_rollers(dim, plane, strains):
    mesh = block(2, dim)
    u = f2r.solve_elasticity(mesh, **STEEL, plane=plane, displacement=rollers(dim), pressure={"x1": -200})
    np.testing.assert_allclose(u.values, mesh.points * strains, atol=1e-13)
    assert u.names == ("ux", "uy", "uz")[:dim]
    assert u.estimated_error() < 1e-12


@pytest.mark.parametrize("dim", [2, 3])
def test_scikit_fem_gives_the_same_sag(dim):
    points, cells = lshape(2, dim)
    theirs = (skfem.MeshTri if dim == 2 else skfem.MeshTet)(points.T.copy(), cells.T.copy())
    basis = skfem.Basis(theirs, skfem.ElementVector((skfem.ElementTriP2 if dim == 2 else skfem.ElementTetP2)()))
    matrix = linear_elasticity(*lame_parameters(200, 0.3)).assemble(basis)
    load = skfem.LinearForm(lambda v, w: -w.x[0] * v[1]).assemble(basis)
    dofs = skfem.solve(*skfem.condense(matrix, load, D=basis.get_dofs(lambda x: x[0] == -1)))
    mesh = f2r.Mesh(points, cells).with_boundaries({"wall": lambda x: x[:, 0] == -1})
    force, young = [0, "-x", 0][:dim], "200 + 0*x"
    u = f2r.solve_elasticity(mesh, young=young, poisson=0.3, body_force=force, displacement={"wall": 0}, degree=2)
    np.testing.assert_allclose(u.coefficients, f2r.FEFunction.from_skfem(basis, dofs).coefficients, atol=1e-13)


def test_the_network_has_a_component_for_each_axis():
    u = f2r.solve_elasticity(block(3, 2), **STEEL, displacement={"x0": 0}, body_force=[0, -1])
    x = np.random.default_rng(0).random((50, 2))
    np.testing.assert_allclose(f2r.compile(u).forward(x), u(x), atol=1e-14)


@pytest.mark.parametrize(
    ("data", "error", "message"),
    [
        ({}, SolveError, "Nothing holds"),
        ({"displacement": {"x0": [0, None]}}, SolveError, "shift or turn"),
        ({"displacement": {"x0": [None, 0], "y0": [0, None]}}, SolveError, "shift or turn"),
        ({"displacement": 0, "poisson": 0.5}, SolveError, "below 0.5"),
        ({"displacement": 0, "young": -1}, SolveError, "positive"),
        ({"displacement": 0, "plane": "stres"}, InputError, '"strain" or "stress"'),
        ({"displacement": 1}, InputError, "a vector of 2"),
        ({"displacement": 0, "dirichlet": 0}, InputError, "no part of elasticity"),
    ],
)
def test_refusals(data, error, message):
    with pytest.raises(error, match=message):
        f2r.solve_elasticity(block(2, 2), **STEEL | data)
