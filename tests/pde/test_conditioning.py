"""However ill conditioned a problem is, its solution is right or refused. Ordinary problems are never refused."""

from contextlib import suppress
from decimal import Decimal, localcontext

import numpy as np
import pytest
import scipy.linalg
import skfem
from hypothesis import given
from hypothesis import strategies as st
from shapes import MESHES, grid, voxels
from skfem.models import laplace, mass

import fem2relu as f2r
from fem2relu.errors import SolveError

SIDES = {"left": lambda x: x[:, 0] == 0, "right": lambda x: x[:, 0] == 1}
#: By dimension, boxes along each axis: few enough for exact arithmetic, and enough for several levels of multigrid.
FEW = {1: 16, 2: 4, 3: 4}
MANY = {1: 1024, 2: 32, 3: 8}

dims = st.sampled_from([1, 2, 3])
seeds = st.integers(0, 2**32)
solvers = st.sampled_from(["direct", "multigrid"])
decades = st.integers(0, 30)
layouts = st.sampled_from(["inclusion", "nested", "layers", "checkerboard", "random"])


def box(n, dim):
    return f2r.Mesh(*grid(n, dim)).with_boundaries(SIDES)


def moduli_of(layout, decades, dim, rng):
    """A modulus for each of 4 by 4 by 4 boxes, with a contrast of up to 10^decades, in random units."""
    index = np.indices((4,) * dim)
    is_inner = ((index == 1) | (index == 2)).all(axis=0)
    exponents = {
        "inclusion": is_inner if rng.random() < 0.75 else ~is_inner,
        "nested": (is_inner + 1.0 * (index == 1).all(axis=0)) / 2,
        "layers": rng.random(4)[index[rng.integers(dim)]].round(1),
        "checkerboard": index.sum(axis=0) % 2,
        "random": rng.random(is_inner.shape),
    }[layout]
    return 10 ** (decades * exponents + rng.uniform(-15, 0))


def by_region(mesh, moduli):
    """The mesh with a region for each box, and the data that give it its modulus. Also the modulus of each cell."""
    boxes = np.ravel_multi_index((4 * mesh.points[mesh.cells].mean(axis=1)).astype(int).T, moduli.shape)
    regions = {str(box): np.flatnonzero(boxes == box) for box in range(moduli.size)}
    named = f2r.Mesh(mesh.points, mesh.cells, boundaries=mesh.boundaries, regions=regions)
    return named, dict(zip(regions, moduli.ravel(), strict=True)), moduli.ravel()[boxes]


def exact_nodal_values(mesh, moduli, is_fixed, values, source, poisson=None):
    """The solution of degree 1 in 80 digits, on a grid whose gradients are whole numbers."""
    decimals = np.vectorize(Decimal, [object])
    k = values.shape[1]
    with localcontext(prec=80):
        matrix, load = decimals(np.zeros((values.size, values.size))), decimals(np.zeros(values.shape))
        for nodes, modulus in zip(mesh.cells, decimals(moduli), strict=True):
            gradients = decimals(np.linalg.inv(np.insert(mesh.points[nodes], 0, 1, axis=1))[1:].T.round())
            element = gradients @ gradients.T
            if poisson is not None:
                nu, outer = Decimal(poisson), np.multiply.outer(gradients, gradients)
                shear = np.kron(element, np.eye(k, dtype=int)) + outer.transpose(0, 3, 2, 1).reshape(len(nodes) * k, -1)
                element = (shear / 2 + outer.reshape(shear.shape) * nu / (1 - 2 * nu)) / (1 + nu)
            rows = (nodes[:, None] * k + np.arange(k)).ravel()
            matrix[np.ix_(rows, rows)] += modulus * element
            load[nodes] += Decimal(source) / len(nodes)
        x, free = decimals(values.ravel()), np.flatnonzero(~is_fixed)
        system = np.column_stack([matrix[np.ix_(free, free)], (load.ravel() - matrix @ x)[free]])
        for i in range(len(free)):
            system[i] /= system[i, i]
            below = i + 1 + np.flatnonzero(system[i + 1 :, i])
            system[below, i:] -= np.multiply.outer(system[below, i], system[i, i:])
        for i in reversed(range(len(free))):
            x[free[i]] = system[i, -1] - system[i, i + 1 : -1] @ x[free[i + 1 :]]
    return x.astype(float).reshape(values.shape)


def check(solve, exact, *, must_solve):
    """`exact` is a formula or an array of nodal values."""
    with suppress(() if must_solve else SolveError):
        u = solve()
        if isinstance(exact, np.ndarray):
            error, size = abs(u.values.ravel() - exact.ravel()).max(), abs(exact).max()
        else:
            reference = f2r.interpolate(u.mesh, exact, u.degree)
            error, size = u.error(reference, "max"), reference.norm("max")
        assert error <= (1e-6 if must_solve else 1e-4) * size


@given(dims, layouts, decades, solvers, seeds)
def test_any_contrast_of_diffusion_against_exact_arithmetic(dim, layout, decades, solver, seed):
    rng = np.random.default_rng(seed)
    mesh, diffusion, moduli = by_region(box(FEW[dim], dim), moduli_of(layout, decades, dim, rng))
    source = moduli.min() * rng.integers(2)
    x = mesh.points[:, :1]
    exact = exact_nodal_values(mesh, moduli, x % 1 == 0, (x == 1) * 1.0, source)
    data = {"diffusion": diffusion, "source": source, "dirichlet": {"left": 0, "right": 1}, "solver": solver}
    check(lambda: f2r.solve(mesh, **data), exact, must_solve=solver == "direct" or decades < 8)


@given(layouts, decades, solvers, seeds)
def test_any_contrast_of_stiffness_against_exact_arithmetic(layout, decades, solver, seed):
    rng = np.random.default_rng(seed)
    mesh, young, moduli = by_region(box(4, 2), moduli_of(layout, decades, 2, rng))
    x = mesh.points[:, [0, 0]]
    exact = exact_nodal_values(mesh, moduli, x % 1 == 0, (x == 1) * [1.0, 0.5], 0, poisson=0.25)
    data = {"young": young, "poisson": 0.25, "displacement": {"left": 0, "right": [1, 0.5]}, "solver": solver}
    must_solve = decades < 8 or (solver == "direct" and layout in ("inclusion", "nested"))
    check(lambda: f2r.solve_elasticity(mesh, degree=1, **data), exact, must_solve=must_solve)


@given(dims, decades, st.integers(1, 3), solvers, seeds)
def test_layers_in_series(dim, decades, degree, solver, seed):
    layers = moduli_of("random", decades, 1, np.random.default_rng(seed))
    mesh = box(MANY[dim] if degree == 1 else 4, dim)
    mesh, diffusion, _ = by_region(mesh, np.multiply.outer(layers, np.ones((4,) * (dim - 1))))
    resistances = np.append(0, np.cumsum(1 / layers))
    exact = np.interp(mesh.points[:, 0], np.arange(5) / 4, resistances / resistances[-1])
    data = {"diffusion": diffusion, "dirichlet": {"left": 0, "right": 1}, "degree": degree, "solver": solver}
    check(lambda: f2r.solve(mesh, **data), exact, must_solve=solver == "direct" or decades < 8)


@given(st.sampled_from([2, 3]), layouts, decades, st.sampled_from([0.3, 0.4999]), solvers, seeds)
def test_a_rigid_motion_of_the_support_moves_any_body_rigidly(dim, layout, decades, poisson, solver, seed):
    mesh = box(8 if dim == 2 else 4, dim)
    mesh, young, _ = by_region(mesh, moduli_of(layout, decades, dim, np.random.default_rng(seed)))
    motion = ["1 - y", "x", "2"][:dim]
    data = {"young": young, "poisson": poisson, "displacement": {"left": motion}, "degree": 4 - dim, "solver": solver}
    check(lambda: f2r.solve_elasticity(mesh, **data), motion, must_solve=decades < (8 if solver == "direct" else 2))


@given(dims, st.floats(-1, 8), st.sampled_from(["left", "right", "both"]), st.integers(1, 3), solvers, st.booleans())
def test_any_peclet_number(dim, decades, held, degree, solver, is_constant):
    peclet = 10**decades
    mesh = box(MANY[dim] if degree == 1 else FEW[dim], dim)
    exact = "3" if is_constant else f"1 + x^{degree}"
    source = 0 if is_constant else f"{degree}*x^{degree - 1} - {degree * (degree - 1) / peclet}*x^{max(degree - 2, 0)}"
    fluxes = {"left": -(degree == 1) / peclet, "right": degree / peclet}
    sides = list(SIDES) if held == "both" else [held]
    data = {"diffusion": 1 / peclet, "convection": [1, 0, 0][:dim], "source": source, "degree": degree}
    data["dirichlet"] = dict.fromkeys(sides, exact)
    data["neumann"] = {side: flux * (not is_constant) for side, flux in fluxes.items() if side not in sides}
    must_solve = is_constant or peclet < 8 or (held != "right" and solver == "direct")
    check(lambda: f2r.solve(mesh, solver=solver, **data), exact, must_solve=must_solve)


def discrete_eigenvalues(mesh):
    """Those of degree 1 with zero boundary values, by scikit-fem."""
    kind = {1: skfem.MeshLine, 2: skfem.MeshTri, 3: skfem.MeshTet}[mesh.dim]
    theirs = kind(mesh.points.T.copy(), mesh.cells.T.copy())
    basis = skfem.Basis(theirs, theirs.elem())
    inner = np.ix_(*[theirs.interior_nodes()] * 2)
    return scipy.linalg.eigvalsh(*(form.assemble(basis).toarray()[inner] for form in (laplace, mass)))


@given(dims, st.integers(0, 5), st.integers(1, 17), st.sampled_from([-1, 1]), solvers)
def test_reactions_near_an_eigenvalue(dim, number, digits, side, solver):
    mesh = box({1: 64, 2: 26, 3: 5}[dim], dim)
    reaction = -discrete_eigenvalues(mesh)[number] * (1 + side * 10.0**-digits)
    data = {"reaction": reaction, "source": f"{reaction}*(1 + x)", "dirichlet": "1 + x", "solver": solver}
    check(lambda: f2r.solve(mesh, **data), "1 + x", must_solve=solver == "direct" and digits < 5)


@pytest.mark.parametrize("solver", ["direct", "multigrid"])
@pytest.mark.parametrize("number", [0, 1, 3])
def test_a_reaction_at_an_eigenvalue_is_refused(solver, number, capfd):
    mesh = box(26, 2)
    with pytest.raises(SolveError, match="at an eigenvalue"):
        f2r.solve(mesh, reaction=-discrete_eigenvalues(mesh)[number], source="1 + x*y", dirichlet=0, solver=solver)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("data", "exact", "cells"),
    [
        ({"reaction": -9.8, "source": 1, "dirichlet": 0}, "(cos(sqrt(9.8)*(x - 0.5)) / cos(sqrt(9.8)/2) - 1) / 9.8", 8),
        ({"convection": [20], "source": 1, "dirichlet": {"right": 0}}, "(x - 1 + (exp(20) - exp(20*x)) / 20) / 20", 16),
    ],
    ids=["resonance", "outflow"],
)
def test_a_mesh_whose_error_the_problem_amplifies_is_refused(data, exact, cells):
    mesh = box(cells, 1)
    with pytest.raises(SolveError, match=r"amplifies errors.*Raise the degree"):
        f2r.solve(mesh, **data)
    u = f2r.solve(mesh, degree=6, **data)
    assert u.error(exact, "max") < 1e-4 * u.norm("max")


def test_waves_that_are_too_short_for_the_cells_are_refused():
    data = {"reaction": -1600, "source": 1600, "dirichlet": 0}
    with pytest.raises(SolveError, match="waves that are only a few cells long"):
        f2r.solve(box(8, 1), **data)
    assert f2r.solve(box(8, 1), degree=10, **data).error("cos(40*(x - 0.5)) / cos(20) - 1", "max") < 1e-4
    assert not f2r.solve(box(8, 1), reaction=-1600, dirichlet=0).values.any()


@pytest.mark.parametrize("solver", ["direct", "multigrid"])
@pytest.mark.parametrize("dim", [2, 3])
def test_copper_in_glass(dim, solver, capfd):
    mesh = box(MANY[dim], dim)
    is_copper = f"max({', '.join(f'abs({axis} - 0.5)' for axis in 'xyz'[:dim])}) < 0.25"
    moduli, centre = f"where({is_copper}, 6e7, 1e-14)", [0.5] * dim
    u = f2r.solve(mesh, diffusion=moduli, dirichlet={"left": 0, "right": 1}, solver=solver)
    assert u(centre) == pytest.approx(0.5, abs=1e-10)
    assert np.isnan(u.flux(centre)).all() and 1e-14 < u.flux([0.1, *centre[1:]])[0, 0] < 3e-14

    supports = {"left": 0, "right": [1] * dim}
    w = f2r.solve_elasticity(
        mesh, young=moduli, poisson=0.3, displacement=supports, degree=1, solver=solver if dim == 2 else "auto"
    )
    np.testing.assert_allclose(w(centre), 0.5, atol=1e-9)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("data", [{"diffusion": "where(x > 0.5, 1e16, 1)"}, {"diffusion": 1e20}, {"diffusion": 1e-20}])
def test_multigrid_prints_nothing(data, capfd):
    u = f2r.solve(box(64, 2), dirichlet={"left": 0, "right": 1}, solver="multigrid", **data)
    assert u([0.25, 0.5]) == pytest.approx(0.5 if isinstance(data["diffusion"], str) else 0.25)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("weak", [1e-6, 1e-12, 1e-30])
def test_a_body_that_a_tiny_reaction_or_robin_term_holds(weak):
    mesh = f2r.read_mesh(MESHES / "plate.msh")
    assert f2r.solve(mesh, reaction=weak, source=3 * weak, degree=2).values == pytest.approx(3, rel=1e-6)
    assert f2r.solve(mesh, robin=(weak, 5 * weak)).values == pytest.approx(5, rel=1e-6)


def test_a_tiny_reaction_does_not_magnify_the_error_of_quadrature():
    mesh = f2r.read_mesh(MESHES / "cube.msh")
    assert abs(f2r.solve(mesh, reaction=1e-9, source="pi^2 * cos(pi*x)").integral()) < 1e-5
    with pytest.raises(SolveError, match="nearly cancel"):
        f2r.solve(mesh, reaction=1e-9, source="where(x < 0.3, 7, -3)")


def test_a_very_slender_cantilever():
    points, cells = voxels(np.ones((20, 1)))
    mesh = f2r.Mesh(points / [20, 1000], cells).with_boundaries(SIDES)
    data = {"young": 1, "poisson": 0, "displacement": {"left": 0}, "traction": {"right": ["12e6*(y - 0.0005)", 0]}}
    assert f2r.solve_elasticity(mesh, **data)([1, 0.0005])[0, 1] == pytest.approx(-6e6, rel=1e-9)


def test_many_intervals_keep_their_digits():
    u = f2r.solve(box(300_000, 1), source=2, dirichlet={"left": 0})
    x = u.mesh.points[:, 0]
    np.testing.assert_allclose(u.values, x * (2 - x), atol=1e-11)
