"""Scalar problems against closed forms, convergence rates and scikit-fem."""

import numpy as np
import pytest
import skfem
from shapes import MESHES, grid, lshape, voxels
from skfem.helpers import dot, grad, mul

import fem2relu as f2r
from fem2relu.errors import InputError, SolveError

SIDES = {"left": lambda x: x[:, 0] == 0, "right": lambda x: x[:, 0] == 1}


def box(n, dim=2):
    return f2r.Mesh(*grid(n, dim)).with_boundaries(SIDES)


class Manufactured:
    """u = sin(k·x + 0.3), with A = (1 + x₀) M for a full matrix M, b = x and c = 1 + x₀."""

    def __init__(self, dim):
        self.k = np.array([2.0, 1.5, -1.0])[:dim]
        self.matrix = np.array([[2, 0.5, 0.1], [0.5, 1, 0.2], [0.1, 0.2, 1.5]])[:dim, :dim]

    def u(self, x):
        return np.sin(x @ self.k + 0.3)

    def gradient(self, x):
        return np.cos(x @ self.k + 0.3)[:, None] * self.k

    def flux(self, x):
        """A∇u·n on the sides of the unit box."""
        return (1 + x[:, 0]) * (self.gradient(x) @ self.matrix * ((x == 1) * 1.0 - (x == 0))).sum(1)

    def problem(self, kind):
        def diffusive(x):
            return (1 + x[:, 0]) * (self.k @ self.matrix @ self.k) * self.u(x) - self.gradient(x) @ self.matrix[0]

        terms = {"diffusion": lambda x: (1 + x[:, 0, None, None]) * self.matrix, "source": diffusive}
        if kind == "neumann":
            return terms | {"neumann": self.flux}
        terms |= {"convection": lambda x: x, "reaction": "1 + x"}
        terms["source"] = lambda x: diffusive(x) + (x * self.gradient(x)).sum(1) + (1 + x[:, 0]) * self.u(x)
        robin = ("2 + x", lambda x: self.flux(x) + (2 + x[:, 0]) * self.u(x))
        mixed = {"dirichlet": {"left": self.u}, "neumann": {"right": self.flux}}
        mixed |= {"robin": robin} if len(self.k) > 1 else {}
        return terms | {"dirichlet": {"dirichlet": self.u}, "robin": {"robin": robin}, "mixed": mixed}[kind]


@pytest.mark.parametrize("kind", ["dirichlet", "neumann", "robin", "mixed"])
@pytest.mark.parametrize(("dim", "degree"), [(1, 1), (1, 5), (2, 1), (2, 2), (2, 3), (2, 4), (3, 1), (3, 2), (3, 3)])
def test_errors_fall_at_the_theoretical_rates(dim, degree, kind):
    known = Manufactured(dim)
    sizes = np.array((8, 16) if dim == 2 else (3, 5) if degree > 1 else (8, 11))
    level = f2r.interpolate(box(2, dim), known.u, 9).integral() * (kind == "neumann")
    errors = []
    for n in sizes:
        u = f2r.solve(box(n, dim), degree=degree, **known.problem(kind))
        errors.append([u.error(lambda x: known.u(x) - level, norm, gradient=known.gradient) for norm in ("l2", "h1")])
    rates = np.log(np.divide(*errors)) / np.log(sizes[1] / sizes[0])
    np.testing.assert_allclose(rates, [degree + 1, degree], atol=0.2)


def test_reference_values():
    square = f2r.solve(box(8), source=1, dirichlet=0, degree=6)
    cube = f2r.solve(box(4, 3), source=1, dirichlet=0, degree=6)
    notched = f2r.solve_hp(f2r.Mesh(*lshape(1)), 12, source=1, dirichlet=0)
    assert square([[0.5, 0.5]]) == pytest.approx(0.0736714, abs=6e-8)
    assert cube([[0.5, 0.5, 0.5]]) == pytest.approx(0.0562128, abs=6e-8)
    assert notched.integral() == pytest.approx(0.2140758, abs=6e-8)


def test_scikit_fem_gives_the_same_solution_for_coefficients_that_are_not_symmetric():
    points, cells = lshape(3)
    a, b = np.array([[2, 0.7], [-0.2, 1]]), np.array([1.0, -2.0])
    basis = skfem.Basis(skfem.MeshTri(points.T.copy(), cells.T.copy()), skfem.ElementTriP2())
    held = basis.get_dofs(lambda x: x[0] == -1)

    @skfem.BilinearForm
    def form(u, v, _):
        return dot(mul(a[:, :, None, None], grad(u)), grad(v)) + dot(b[:, None, None], grad(u)) * v - 0.1 * u * v

    load = skfem.LinearForm(lambda v, w: w.x[1] * v).assemble(basis)
    theirs = skfem.solve(*skfem.condense(form.assemble(basis), load, basis.doflocs[1] ** 2, D=held))
    mesh = f2r.Mesh(points, cells).with_boundaries({"left": lambda x: x[:, 0] == -1})
    u = f2r.solve(mesh, diffusion=a, convection=b, reaction=-0.1, source="y", dirichlet={"left": "y^2"}, degree=2)
    np.testing.assert_allclose(u(basis.doflocs.T), theirs, atol=1e-12)


@pytest.mark.parametrize("soft", [1, "1", lambda x: 1, np.eye(2), [["1", 0], [0, "1 + 0*x"]], "[[1, 0], [0, 1]]"])
def test_two_materials_in_series(soft):
    mesh = box(4).with_regions({"soft": lambda x: x[:, 0] < 0.5, "hard": lambda x: x[:, 0] > 0.5})
    u = f2r.solve(mesh, diffusion={"soft": soft, "hard": 4}, dirichlet={"left": 0, "right": 5})
    np.testing.assert_allclose(u([[0.5, 0.3], [0.75, 0.9]]), [4, 4.5])
    np.testing.assert_allclose(u.flux([[0.2, 0.3], [0.8, 0.9], [2, 2]]), [[8, 0], [8, 0], [np.nan] * 2], atol=1e-12)
    assert u.estimated_error() < 1e-12


def test_a_source_is_zero_in_the_regions_left_out_but_a_diffusion_is_required():
    mesh = box(2, 1).with_regions({"a": lambda x: x[:, 0] < 0.5, "b": lambda x: x[:, 0] > 0.5})
    assert f2r.solve(mesh, source={"a": 8}, dirichlet={"left": 0})([1]) == pytest.approx(1)
    with pytest.raises(InputError, match="no value in 'b'"):
        f2r.solve(mesh, diffusion={"a": 8}, dirichlet=0)


def test_boundaries_go_by_name_number_or_tuple():
    mesh = f2r.read_mesh(MESHES / "grid.msh")
    number = {name: n for n, name in mesh.origin.boundary_numbers.items()}
    u = f2r.solve(mesh, dirichlet={(number["left"], "right"): "x"})
    np.testing.assert_allclose(u.values, mesh.points[:, 0], atol=1e-12)


def test_a_condition_on_an_inner_interface():
    mesh = f2r.Mesh(*grid(2, 1), boundaries={"middle": [[1]]})
    assert f2r.solve(mesh, dirichlet=0, neumann={"middle": 4})([0.5]) == pytest.approx(1)
    assert f2r.solve(mesh, dirichlet={"middle": 0}, source=8)([0, 1]) == pytest.approx([1, 1])


def two_bodies():
    return f2r.Mesh(*voxels([[1], [0], [1]])).with_boundaries({"left": lambda x: x[:, 0] == 0})


def test_a_pure_neumann_solution_has_mean_zero_on_each_body():
    u = f2r.solve(two_bodies().refined(3), source="pi^2*cos(pi*x)*(1 + (x > 1.5))", degree=4)
    assert u.error("cos(pi*x)*(1 + (x > 1.5))", "max") < 1e-5


def test_pure_neumann_with_convection():
    mesh = box(8)
    u = f2r.solve(mesh, convection=[1, 0], source="2*x - 2", neumann={"right": 2}, degree=2)
    assert u.error("x^2 - 1/3", "max") < 1e-11
    with pytest.raises(SolveError, match="do not balance"):
        f2r.solve(mesh, convection=[1, 0], source=1)


@pytest.mark.parametrize("solver", ["direct", "multigrid"])
@pytest.mark.parametrize(
    ("dim", "n", "degree", "speed"),
    [(1, 4, 1, 0.1), (1, 4, 1, 1000), (2, 8, 1, 3), (2, 8, 2, -40), (2, 32, 1, 20), (3, 3, 1, 0.1), (3, 3, 2, 3)],
)
def test_pure_neumann_data_must_vanish_against_the_adjoint(dim, n, degree, speed, solver):
    """The adjoint's null vector is exp(−speed · x), so an imbalance counts where the flow enters."""
    data = {"convection": [speed, 0, 0][:dim], "source": f"{speed}*2*x - 2 + {speed}", "degree": degree}
    fluxes = {"left": -1, "right": 3}
    u = f2r.solve(box(n, dim), neumann=fluxes, solver=solver, **data)
    assert u.error("x^2 + x - 5/6", "max") < (2.5 / n**2 if degree == 1 else 1e-7)
    fluxes["left" if speed > 0 else "right"] *= 1.01
    with pytest.raises(SolveError, match="do not balance"):
        f2r.solve(box(n, dim), neumann=fluxes, solver=solver, **data)


def test_an_open_inflow_that_the_mesh_cannot_follow_is_refused():
    data = {"convection": [1000, 0], "source": "2000*x + 998", "neumann": {"left": -1, "right": 3}}
    with pytest.raises(SolveError, match="amplifies errors"):
        f2r.solve(box(8), **data)
    assert f2r.solve(box(8), degree=2, **data).error("x^2 + x - 5/6", "max") < 1e-10


def test_a_balanced_source_in_a_stiff_part_does_not_drive_the_soft_one():
    u = f2r.solve(box(8, 1), diffusion="where(x < 0.5, 1, 1e-30)", source="(x < 0.5) * 4*pi^2 * cos(2*pi*x)", degree=6)
    assert u.error("where(x < 0.5, cos(2*pi*x), -1) + 0.5", "max") < 1e-6


@pytest.mark.parametrize("degree", [1, 2, 3])
def test_dominant_convection_does_not_oscillate(degree):
    u = f2r.solve(
        box(16), diffusion=1e-6, convection=[1, 0], source=1, dirichlet={"left": 0, "right": 0}, degree=degree
    )
    x = np.random.default_rng(0).random((500, 2)) * [0.6, 1]
    np.testing.assert_allclose(u(x), x[:, 0], atol=2e-3)
    assert "streamline" in u.notes[0]


def test_streamline_diffusion_is_consistent():
    source = "-0.001*(6*x + 2) + 3*x^2 + 4*y + x^3 + y^2"
    data = {"diffusion": 0.001, "convection": [1, 2], "reaction": 1, "source": source, "dirichlet": "x^3 + y^2"}
    assert f2r.solve(f2r.Mesh(*lshape(2)), degree=3, **data).error("x^3 + y^2", "max") < 1e-12


@pytest.mark.parametrize("degree", [1, 2])
def test_streamline_diffusion_is_consistent_where_the_diffusion_varies(degree):
    diffusion = "[[0.01*(2 + x^2), 0.01*x*y/2], [0.003*x, 0.01*(3 + y)]]"
    data = {"convection": [1, 2], "source": "7 - 0.015*y - 0.02*x - 0.03", "dirichlet": "x + 3*y", "degree": degree}
    u = f2r.solve(f2r.Mesh(*lshape(2)), diffusion=diffusion, **data)
    assert "streamline" in u.notes[0] and u.error("x + 3*y", "max") < 1e-10


@pytest.mark.parametrize("length", [1e-9, 1e7])
def test_units_do_not_matter(length):
    points, cells = grid(4)
    u = f2r.solve(f2r.Mesh(points * length, cells), diffusion=1e-20, source=1e-20 / length**2, dirichlet=0, degree=2)
    np.testing.assert_allclose(u.values, f2r.solve(box(4), source=1, dirichlet=0, degree=2).values, atol=1e-14)


@pytest.mark.parametrize(
    ("data", "error", "message"),
    [
        ({"source": 1}, SolveError, "do not balance.* add up to 1,"),
        ({"source": 1, "neumann": {"left": -0.999}}, SolveError, "do not balance"),
        ({"source": 1, "robin": (0, 0)}, SolveError, "do not balance"),
        ({"dirichlet": {"lfet": 0}}, InputError, "'left', 'right'"),
        ({"dirichlet": 0, "diffusion": 0}, SolveError, "must be positive"),
        ({"dirichlet": 0, "diffusion": "x - 0.5"}, SolveError, "must be positive"),
        ({"dirichlet": 0, "diffusion": [[1, 2], [2, 1]]}, SolveError, "positive definite"),
        ({"dirichlet": 0, "diffusion": [1, 2]}, InputError, "a number or a 2 by 2 matrix"),
        ({"dirichlet": 0, "convection": 1}, InputError, "a vector of 2"),
        ({"dirichlet": 0, "source": np.nan}, InputError, "source is nan"),
        ({"dirichlet": 0, "source": "log(x - 2)"}, InputError, "source is nan at"),
        ({"dirichlet": "1/x"}, InputError, r"inf at \(0, 0\)"),
        ({"dirichlet": 0, "diffusion": 1e308}, SolveError, "overflows"),
        ({"dirichlet": 0, "source": 1e300, "diffusion": 1e-300}, SolveError, "overflows"),
        ({"dirichlet": 0, "neumann": 1}, InputError, "each claim the whole"),
        ({"dirichlet": {"left": 0}, "neumann": {"left": 1}}, InputError, "share facets"),
        ({"robin": {"left": 1}}, InputError, "a pair"),
        ({"robin": {"left": (-1, 0)}}, SolveError, "must not be negative"),
        ({"dirichlet": 0, "sorce": 1}, InputError, "Did you mean 'source'"),
        ({"dirichlet": 0, "source": 1, "reaction": -2 * np.pi**2, "degree": 10}, SolveError, "singular"),
    ],
)
def test_refusals(data, error, message):
    with pytest.raises(error, match=message):
        f2r.solve(box(4), **data)


@pytest.mark.parametrize("mask", [[[1], [0], [1]], [[1, 0], [0, 1]]], ids=["apart", "touching at a node"])
def test_a_body_that_nothing_holds_is_refused(mask):
    mesh = f2r.Mesh(*voxels(mask)).with_boundaries({"left": lambda x: x[:, 0] == 0})
    with pytest.raises(SolveError, match="Nothing holds the body with node"):
        f2r.solve(mesh, dirichlet={"left": 0})
    assert f2r.solve(mesh, dirichlet={"left": 2}, reaction=1, source=2).values == pytest.approx(2)
