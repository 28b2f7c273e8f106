"""Elasticity against closed forms and scikit-fem."""

import numpy as np
import pytest
import skfem
from shapes import grid, lshape, voxels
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
    u = f2r.solve_elasticity(block(3, 2), **STEEL, displacement={"x0": 0}, body_force=[0, -1], degree=1)
    x = np.random.default_rng(0).random((50, 2))
    np.testing.assert_allclose(f2r.compile(u).forward(x), u(x), atol=1e-14)


def slab(boxes, sides):
    points, cells = voxels(np.ones(boxes))
    ends = {"wall": lambda x: x[:, 0] == 0, "tip": lambda x: x[:, 0] == sides[0]}
    rim = {"rim": lambda x: (x[:, :2] % sides[0] == 0).any(axis=1)}
    return f2r.Mesh(points / boxes * sides, cells).with_boundaries(ends | rim)


@pytest.mark.parametrize("solver", ["direct", "multigrid"])
@pytest.mark.parametrize("poisson", [0.499, 0.5 - 1e-10])
@pytest.mark.parametrize("dim", [2, 3])
def test_a_nearly_incompressible_beam_bends_exactly(dim, poisson, solver):
    """Pure bending, whose stress is linear."""
    lateral = poisson if dim == 3 else poisson / (1 - poisson)
    z = "z" if dim == 3 else "0"
    exact = ["x*y", f"-(x^2 + {lateral}*(y^2 - {z}^2))/2", f"-{lateral}*y*z"][:dim]
    stiffness = 1 if dim == 3 else 1 / (1 - poisson**2)
    data = {"displacement": {"wall": exact}, "traction": {"tip": [f"{stiffness}*y", 0, 0][:dim]}, "solver": solver}
    u = f2r.solve_elasticity(slab((8, 2, 2)[:dim], (4, 1, 1)[:dim]), young=1, poisson=poisson, **data)
    assert u.degree == 2 and u.error(exact, "max") < 1e-7 and u.estimated_error() < 1e-6
    np.testing.assert_allclose(u.flux([2.1, 0.3, 0.6][:dim])[0, :2, :2], [[0.3 * stiffness, 0], [0, 0]], atol=1e-7)


@pytest.mark.parametrize(("dim", "degree", "within"), [(2, 1, 0.1), (2, None, 0.002), (2, 3, 1e-4), (3, None, 0.05)])
def test_the_error_does_not_grow_as_the_material_becomes_incompressible(dim, degree, within):
    """A vortex in a box that is held all round, where elements have the least room."""
    exact = ["sin(2*x + z)*cos(2*y)", "-cos(2*x + z)*sin(2*y)", "0"][:dim]
    exact = exact if dim == 3 else [component.replace(" + z", "") for component in exact]
    for poisson in (0.46, 0.4999999):
        force = [f"{6 + dim} * {component}" for component in exact]
        data = {"young": 2 + 2 * poisson, "poisson": poisson, "body_force": force, "displacement": exact}
        u = f2r.solve_elasticity(block(8 if dim == 2 else 3, dim), degree=degree, **data)
        assert u.error(exact, "max") < within


@pytest.mark.parametrize("degree", [1, None, 4])
@pytest.mark.parametrize("by_formula", [False, True])
def test_rubber_on_steel_in_a_rigid_box(degree, by_formula):
    """Under its weight and a pressure, each layer is compressed by its stress over λ + 2μ."""
    mesh = block(4, 2).with_regions({"steel": lambda x: x[:, 1] < 0.5, "rubber": lambda x: x[:, 1] > 0.5})
    moduli = {"young": {"steel": 2e5, "rubber": 3}, "poisson": {"steel": 0.3, "rubber": 0.49999}}
    if by_formula:
        moduli = {name: "where(y < 0.5, {steel}, {rubber})".format(**values) for name, values in moduli.items()}
    walls = {("x0", "x1"): [0, None], "y0": 0}
    weight = 0 if degree == 1 else 1
    u = f2r.solve_elasticity(
        mesh, **moduli, displacement=walls, pressure={"y1": 1}, body_force=[0, -weight], degree=degree
    )
    steel, rubber = (e * (1 - nu) / (1 + nu) / (1 - 2 * nu) for e, nu in [(2e5, 0.3), (3, 0.49999)])
    assert u([0.3, 1])[0, 1] == pytest.approx(-(0.5 + weight * 3 / 8) / steel - (0.5 + weight / 8) / rubber, rel=1e-8)
    np.testing.assert_allclose(u.flux([[0.3, 0.2], [0.3, 0.9]])[:, 1, 1], [-1 - 0.8 * weight, -1 - 0.1 * weight], 1e-8)


def test_the_estimate_of_a_nearly_incompressible_body_is_no_lower():
    data = {"young": 1, "displacement": {"x0": 0}, "body_force": [0, 1]}
    usual, rubber = (f2r.solve_elasticity(block(8, 2), poisson=nu, **data) for nu in (0.3, 0.499999))
    assert usual.estimated_error() < rubber.estimated_error() < 0.5
    uniform = f2r.solve_elasticity(block(8, 2), poisson=0.499999, degree=3, **data).integral()[1]
    assert f2r.solve_hp(block(1, 2), 8, poisson=0.499999, **data).integral()[1] == pytest.approx(uniform, rel=0.01)


def test_a_thin_plate_takes_the_degree_that_it_needs():
    """Kirchhoff's clamped square plate sags by 0.001265 q a⁴ / D."""
    data = {"young": 12 * 0.91, "poisson": 0.3, "displacement": {"rim": 0}, "body_force": [0, 0, 1e-8]}
    mesh = slab((6, 6, 1), (100, 100, 1))
    u = f2r.solve_elasticity(mesh, **data)
    assert u([50, 50, 0.5])[0, 2] == pytest.approx(0.001265, rel=0.05)
    assert u.degree > 2 and f"Degree {u.degree} was taken" in u.notes[-1]
    assert "Degree 2 is too stiff" in f2r.solve_elasticity(mesh, degree=2, **data).notes[-1]
    with pytest.raises(SolveError, match=r"Degree 1 is too stiff.* Leave out the degree"):
        f2r.solve_elasticity(mesh, degree=1, **data)


@pytest.mark.parametrize("solver", ["direct", "multigrid"])
@pytest.mark.parametrize("poisson", [0.3, 0.4999])
@pytest.mark.parametrize("dim", [1, 2, 3])
def test_a_free_body_under_balanced_tractions(dim, poisson, solver):
    mesh = block(3, dim)
    plane = {"plane": "stress"} if dim == 2 else {}
    u = f2r.solve_elasticity(mesh, young=1, poisson=poisson, pressure={("x0", "x1"): -1}, solver=solver, **plane)
    np.testing.assert_allclose(u.values, (mesh.points - 0.5) * [1, -poisson, -poisson][:dim], atol=1e-8)
    assert f"leave {dim * (dim + 1) // 2} rigid motion" in u.notes[-1]


def test_a_free_body_has_no_mean_turn():
    mesh = f2r.Mesh(*lshape(2))
    u = f2r.solve_elasticity(mesh, **STEEL, point_loads=[((-1, 1), (-1, 1)), ((1, -1), (1, -1))])
    turn = f2r.interpolate(mesh, lambda x: u(x)[:, 1] * x[:, 0] - u(x)[:, 0] * x[:, 1], 3)
    assert abs(u.values).max() > 0.01 and abs(np.append(u.integral(), turn.integral())).max() < 1e-13


@pytest.mark.parametrize("dim", [2, 3])
def test_a_body_that_is_held_in_one_direction(dim):
    mesh = block(2, dim)
    supports = {"x0": [0, None, None][:dim], "x1": [1, None, None][:dim]}
    u = f2r.solve_elasticity(mesh, **STEEL, displacement=supports, **({"plane": "stress"} if dim == 2 else {}))
    centred = mesh.points - [0, 0.5, 0.5][:dim]
    np.testing.assert_allclose(u.values, centred * [1, -0.3, -0.3][:dim], atol=1e-12)


def test_a_loose_body_needs_loads_of_its_own():
    apart, hinged = (f2r.Mesh(*voxels(mask)) for mask in ([[1], [0], [1]], [[1, 0], [0, 1]]))
    wall = {"wall": lambda x: x[:, 0] == 0}
    u = f2r.solve_elasticity(apart.with_boundaries(wall), young=1, poisson=0, displacement={"wall": 0}, pressure=1)
    np.testing.assert_allclose(u([3, 1]), [[-0.5, -0.5]])
    for mesh, load in ((apart, {}), (hinged, {"pressure": 1})):
        with pytest.raises(SolveError, match="Nothing holds the body with node"):
            f2r.solve_elasticity(mesh.with_boundaries(wall), **STEEL, displacement={"wall": 0}, **load)


@pytest.mark.parametrize(
    ("data", "error", "message"),
    [
        ({"body_force": [0, -2]}, SolveError, r"do not balance.* force \(0, -2\) and the moment \(-1\)"),
        ({"traction": {"x0": [0, -1], "x1": [0, 1]}}, SolveError, r"force \(0, 0\) and the moment \(1\)"),
        ({"traction": {"x0": [-1, 0], "x1": [1.0001, 0]}}, SolveError, "do not balance"),
        ({"displacement": {"x0": [0, None]}, "traction": {"x1": [1, 0.01]}}, SolveError, "shift or turn"),
        ({"displacement": {"x0": [None, 0], "y0": [0, None]}, "body_force": [1, 0]}, SolveError, "shift or turn"),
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


def test_a_pressure_on_an_interface_is_refused_and_a_traction_acts_there():
    points, cells = grid(4)
    middle = np.flatnonzero(points[:, 0] == 0.5)
    shuffled = np.random.default_rng(0).permuted(cells, axis=1)
    mesh = f2r.Mesh(points, shuffled, boundaries={"middle": np.column_stack([middle[:-1], middle[1:]])})
    mesh = mesh.with_boundaries({"wall": lambda x: x[:, 0] == 0, "end": lambda x: x[:, 0] == 1})
    bar = {"young": 1, "poisson": 0, "displacement": {"wall": 0}}
    with pytest.raises(InputError, match="pressure on 'middle' has no direction"):
        f2r.solve_elasticity(mesh, **bar, pressure={"middle": 1})
    u = f2r.solve_elasticity(mesh, **bar, traction={"middle": [3, 0]}, pressure={"end": 1})
    assert u.error(["3 * min(x, 0.5) - x", 0], "max") < 1e-10


def test_solve_points_to_solve_elasticity():
    with pytest.raises(InputError, match="'young' belongs to elasticity"):
        f2r.solve(block(1, 2), **STEEL)
