"""The flux and the stress as fields, against closed forms."""

import numpy as np
import pytest
from shapes import grid, lshape

import fem2relu as f2r
from fem2relu.errors import InputError, SolveError, ToleranceError

SIDES = {"left": lambda x: x[:, 0] == 0, "right": lambda x: x[:, 0] == 1}


def box(n, dim=2):
    return f2r.Mesh(*grid(n, dim)).with_boundaries(SIDES)


def points_in(mesh, count=40):
    rng = np.random.default_rng(0)
    corners = mesh.points[mesh.cells[rng.integers(len(mesh.cells), size=count)]]
    return np.einsum("nk,nkd->nd", rng.dirichlet(np.full(mesh.dim + 1, 3), count), corners)


def check_field(field, x, expected, tolerance):
    """A call, the polynomials on the cells and their network all give `expected` at x."""
    np.testing.assert_allclose(field(x), expected, atol=1e-8 * abs(expected).max())
    rows = expected.reshape(len(x), -1)
    polynomials = f2r.CellFunction(field.mesh, field.cell_values)
    np.testing.assert_allclose(polynomials(x), rows, atol=tolerance * abs(expected).max())
    net = f2r.compile(field, activation="relu2")
    np.testing.assert_allclose(net.forward(x).reshape(rows.shape), rows, atol=tolerance * abs(expected).max())
    assert net.names == field.names


@pytest.mark.parametrize("dim", [1, 2, 3])
def test_the_flux_of_a_quadratic_in_an_anisotropic_material(dim):
    rng = np.random.default_rng(dim)
    mesh = box(3, 1) if dim == 1 else f2r.Mesh(*lshape(2, dim))
    matrix = 2 * np.eye(dim) + rng.uniform(-0.4, 0.4, (dim, dim))
    u = f2r.solve(mesh, diffusion=matrix, source=-np.trace(matrix), dirichlet=lambda x: (x**2).sum(1) / 2, degree=2)
    x = points_in(mesh)
    check_field(u.flux, x, x @ matrix.T, 1e-8)
    assert isinstance(u.flux, f2r.CellFunction) and u.flux.degree == 1 and not u.flux.jumps.any()


def test_the_flux_along_layers_jumps_with_their_material():
    u = f2r.solve(box(4), diffusion="where(y > 0.5, 40, 2)", dirichlet={"left": 0, "right": 1})
    x = points_in(u.mesh)
    check_field(u.flux, x, np.outer(np.where(x[:, 1] > 0.5, 40, 2), [1, 0]), 1e-8)
    assert u.flux.degree == 0
    np.testing.assert_allclose(u.flux.integral(), [21, 0], atol=1e-10)


@pytest.mark.parametrize(("diffusion", "tolerance"), [("1 + y^2", 1e-8), ("exp(3*y)", 3e-6)])
def test_a_material_that_varies_raises_the_degree(diffusion, tolerance):
    u = f2r.solve(box(2), diffusion=diffusion, dirichlet={"left": 0, "right": 1}, degree=4)
    x = points_in(u.mesh)
    moduli = 1 + x[:, 1] ** 2 if diffusion == "1 + y^2" else np.exp(3 * x[:, 1])
    check_field(u.flux, x, np.outer(moduli, [1, 0]), tolerance)
    assert "interpolated" in u.flux.notes[-1]


@pytest.mark.parametrize("poisson", [0.3, 0.49999])
@pytest.mark.parametrize(("dim", "plane"), [(2, "strain"), (2, "stress"), (3, None)])
def test_the_stress_of_bending_and_shear(dim, plane, poisson):
    """σxx = y and σxy = σyz/2 = σxz/3 = 1 are in balance, and belong to a quadratic displacement."""
    mesh = f2r.Mesh(*grid(2, dim))

    def stress(x):
        return ([[0, 1, 3], [1, 0, 2], [3, 2, 0]] + x[:, 1, None, None] * np.diag([1, 0, 0]))[:, :dim, :dim]

    sides = {f"{i}{end}": lambda x, i=i, end=end: x[:, i] == end for i in range(dim) for end in (0, 1)}
    tractions = {name: lambda x, name=name: (2 * int(name[1]) - 1) * stress(x)[:, int(name[0])] for name in sides}
    u = f2r.solve_elasticity(mesh.with_boundaries(sides), young=7, poisson=poisson, plane=plane, traction=tractions)
    assert (u.pressure is not None) == (poisson > 0.45 and plane != "stress")

    x = points_in(mesh)
    y = x[:, 1]
    entries = {
        "strain": {"xx": y, "yy": 0, "zz": poisson * y, "xy": 1},
        "stress": {"xx": y, "yy": 0, "xy": 1},
        None: {"xx": y, "yy": 0, "zz": 0, "xy": 1, "yz": 2, "xz": 3},
    }[plane]
    assert u.stress.names == tuple(f"stress[{name}]" for name in entries)
    check_field(u.stress, x, np.column_stack(np.broadcast_arrays(*entries.values())), 1e-7)
    check_field(u.flux, x, stress(x), 1e-7)


@pytest.mark.parametrize("poisson", [0.3, 0.499])
def test_the_stress_in_a_graded_bar(poisson):
    supports = {"left": ["0", f"-{poisson / (1 - poisson)}*y"], "right": [1, None]}
    u = f2r.solve_elasticity(box(2), young="2 + y", poisson=poisson, displacement=supports)
    x = points_in(u.mesh)
    check_field(u.stress, x, np.outer((2 + x[:, 1]) / (1 - poisson**2), [1, 0, poisson, 0]), 1e-7)


def test_the_pressure_of_degree_1_is_linear_on_each_cell():
    u = f2r.solve_elasticity(box(4), young=1, poisson=0.499, displacement=0, body_force=["y", "-1"], degree=1)
    x = points_in(u.mesh)
    check_field(u.stress, x, u.stress(x), 1e-8)
    assert u.stress.degree == 1


def test_a_flux_is_data_of_the_next_problem():
    for diffusion in (2, "where(y > 0.3, 2, 2.5)"):
        darcy = f2r.solve(box(4), diffusion=diffusion, dirichlet={"left": 0, "right": 1})
        problem = {"source": 1, "dirichlet": 0, "degree": 2}
        u = f2r.solve(darcy.mesh, convection=darcy.flux, **problem)
        expected = f2r.solve(darcy.mesh, convection=[diffusion, 0], **problem)
        np.testing.assert_allclose(u.values, expected.values, atol=1e-4)


@pytest.mark.parametrize("diffusion", ["where(y > 0.6, 9, 1)", "1 + 0.1*(hypot(x - 0.3, y - 0.6) < 0.005)"])
def test_a_jump_inside_cells_has_values_but_no_polynomials(diffusion):
    u = f2r.solve(box(4), diffusion=diffusion, dirichlet={"left": 0, "right": 1})
    assert u.flux([0.9, 0.1])[0, 0] == pytest.approx(1, rel=0.05)
    with pytest.raises(ToleranceError, match=r"jumps .* near \(0\.\d+, 0\.[56]"):
        f2r.compile(u.flux)


def test_what_has_no_field_is_refused():
    u = f2r.solve(box(4), diffusion="where(abs(x - 0.5) < 0.25, 1e20, 1)", dirichlet={"left": 0, "right": 1})
    with pytest.raises(SolveError, match="hides the flux"):
        f2r.compile(u.flux)
    with pytest.raises(InputError, match="no stress"):
        u.stress([0.5, 0.5])

    in_4d = f2r.solve(box(1, 4), dirichlet={"left": 0, "right": 1})
    np.testing.assert_allclose(in_4d.flux([0.5] * 4), [[1, 0, 0, 0]], atol=1e-12)
    with pytest.raises(InputError, match="call it on points"):
        f2r.compile(in_4d.flux)


def test_the_flux_keeps_parts_that_were_named_after_an_earlier_flux():
    mesh = f2r.Mesh(*grid(2))
    assert f2r.solve(mesh, dirichlet="x").flux.mesh is mesh
    named = mesh.with_regions({"left": lambda x: x[:, 0] < 0.5})
    assert list(f2r.solve(named, dirichlet="x").flux.averaged().mesh.regions) == ["left"]
