"""Data that are narrower than the cells, against their integrals in closed form and against Green's functions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from shapes import MESHES, grid, lshape

import fem2relu as f2r
from fem2relu.errors import LimitError, SolveError

SIDES = {"left": lambda x: x[:, 0] == 0, "right": lambda x: x[:, 0] == 1}
ACROSS = {"dirichlet": {"left": 0, "right": 1}}


def box(n, dim=2):
    return f2r.Mesh(*grid(n, dim)).with_boundaries(SIDES)


def total_load(mesh, **data):
    """With a unit reaction and nothing fixed, the integral of u is that of its data."""
    return f2r.solve(mesh, reaction=1, **data).integral()


def distance_to(point):
    return f"hypot(0, {', '.join(f'{axis} - {at}' for axis, at in zip('xyz', point, strict=False))})"


@given(st.integers(1, 2), st.floats(-8, -1), st.booleans(), st.booleans(), st.integers(1, 4), st.integers(0, 99))
def test_a_ball_or_a_gaussian_of_any_width_is_found_anywhere(dim, decades, is_ball, is_at_node, degree, seed):
    radius = 10**decades / 2
    centre = np.full(dim, 0.5) if is_at_node else np.random.default_rng(seed).uniform(0.3, 0.7, dim)
    r = distance_to(centre)
    if is_ball:
        peak = f"({r} < {radius}) / {[2 * radius, np.pi * radius**2][dim - 1]}"
    else:
        peak = f"exp(-({r} / {radius})^2) / (pi * {radius}^2)^{dim / 2}"
    assert total_load(box(4, dim), source=f"x + {peak}", degree=degree) == pytest.approx(1.5, rel=1e-4)


@pytest.mark.parametrize(
    ("dim", "source", "integral"),
    [
        (3, f"{distance_to([0.4, 0.5, 0.6])} < 1e-4", 4 / 3 * np.pi * 1e-12),
        (3, "abs(x - 0.53) < 0.05", 0.1),
        (2, "abs(x - 0.53) < 1e-3", 2e-3),
        (2, f"abs({distance_to([0.5, 0.5])} - 0.3) < 1e-3", 1.2e-3 * np.pi),
        (2, "1e-12 / ((x - 0.43)^2 + (y - 0.5)^2 + 1e-12)^2", np.pi),
        (2, "where(hypot(x, y) < 1e-4, exp(-1 / (1 - 1e8*(x^2 + y^2))), 0)", 0.4665124e-8 / 4),
        (2, "1 / cosh(1e4 * (x - 0.43))", np.pi * 1e-4),
        (2, "1 / (1 + exp(1e6 * (abs(x - 0.43) - 5e-5)))", 1e-4),
        (2, "1 + sin(1000*x)", 1.0004376),
        (2, "sin(x) / x", 0.9460831),
        (2, "1 / hypot(x, y)", 1.7627472),
        (2, "log(x)", -1),
        (2, lambda x: np.hypot(*(x - [0.43, 0.61]).T) < 0.015, np.pi * 0.015**2),
        (2, lambda x: 1 + np.exp(-((x - 0.43) ** 2).sum(axis=1) / 2e-6) / (2e-6 * np.pi), 2),
        (3, lambda x: np.linalg.norm(x - 0.43, axis=1) < 0.02, 4 / 3 * np.pi * 0.02**3),
    ],
)
def test_the_whole_source_is_integrated(dim, source, integral):
    assert total_load(box(8 if dim == 2 else 2, dim), source=source) == pytest.approx(integral, rel=1e-3)


@pytest.mark.parametrize("width", [5e-4, 1e-4])
def test_a_peak_of_a_python_function_is_followed_from_its_far_slope(width):
    for centre in np.random.default_rng(0).uniform(0.4, 0.6, (6, 2)):

        def peak(x, centre=centre):
            return np.exp(-((x - centre) ** 2).sum(axis=1) / (2 * width**2)) / (2 * np.pi * width**2)

        assert total_load(box(32), source=peak) == pytest.approx(1, rel=1e-3)


@pytest.mark.parametrize("dim", [1, 2])
def test_a_field_is_found_in_the_tiny_cells_of_its_own_mesh(dim):
    centre = [1 / 3] * dim
    fine = box(3, dim).graded(16, corners=[centre])
    hat = f2r.FEFunction(fine, np.linalg.norm(fine.points - centre, axis=1) < 1e-9)
    in_one_cell = f2r.FEFunction.from_cells(fine, np.arange(len(fine.cells)) == fine.volumes.argmin())
    for field in (hat, in_one_cell):
        assert total_load(box(2, dim), source=field) == pytest.approx(field.integral(), rel=5e-3, abs=0)


def test_a_field_is_found_on_the_tiny_facets_of_its_own_mesh():
    fine = box(3).graded(20, corners=[[1, 1 / 3]])
    is_peak = np.linalg.norm(fine.points - [1, 1 / 3], axis=1) < 1e-9
    edges = fine.boundaries["right"][is_peak[fine.boundaries["right"]].any(axis=1)]
    total = total_load(box(2), neumann={"right": f2r.FEFunction(fine, is_peak)})
    assert total == pytest.approx(np.ptp(fine.points[edges, 1]) / 2, rel=1e-3, abs=0)


def test_a_feature_that_is_too_thin_is_refused():
    with pytest.raises(LimitError, match=r"source has a feature near \(0.5, 0.5\) that is too thin"):
        total_load(box(2), source="exp(-1e26 * ((x - 0.5)^2 + (y - 0.5)^2))")


@pytest.mark.parametrize(
    ("dim", "load"),
    [
        (1, {"source": "1 / abs(x - 0.43)"}),
        (2, {"source": "1 / ((x - 0.43)^2 + (y - 0.6)^2)"}),
        (2, {"neumann": {"right": "1 / abs(y - 0.43)"}}),
    ],
)
def test_a_pole_with_no_integral_is_refused(dim, load):
    with pytest.raises(LimitError, match=r"divides by zero near \(.*0\.43"):
        f2r.solve(box(4, dim), dirichlet={"left": 0}, **load)


def test_a_pole_with_no_integral_may_lie_where_u_is_given():
    u = f2r.solve(box(4, 1), source="0.21 * x^-1.3", dirichlet=0)
    assert u([0.5]) == pytest.approx(0.5**0.7 - 0.5, rel=1e-4)


def test_a_narrow_gaussian_gives_the_greens_function():
    u = f2r.solve(box(32), source="exp(-((x - 0.5)^2 + (y - 0.5)^2) / 2e-6) / (2e-6*pi)", dirichlet=0)
    assert u([0.25, 0.25]) == pytest.approx(0.0701, abs=2e-4)


def test_narrow_data_in_one_region_of_a_fine_mesh():
    mesh = box(64).with_regions({"west": lambda x: x[:, 0] < 0.5, "east": lambda x: x[:, 0] > 0.5})
    source = {"west": f"{distance_to([0.5, 0.3])} < 1e-5", "east": 1e-10}
    assert total_load(mesh, source=source) == pytest.approx((np.pi + 1) / 2 * 1e-10, rel=1e-4)


def test_adaptivity_finds_a_small_disc():
    mesh, data = box(8), {"source": "1000 * (hypot(x - 0.5, y - 0.5) < 0.015)", "dirichlet": 0}
    assert f2r.solve(mesh, **data).estimated_error() > 0.3
    assert f2r.solve_adaptive(mesh, tol=0.1, **data).values.max() == pytest.approx(0.459, rel=0.02)


@pytest.mark.parametrize(
    "data",
    [
        {"source": "(abs(x - 0.43) < 1e-3) * sign(x - 0.43)", "dirichlet": 0},
        {"neumann": {"right": "(abs(y - 0.43) < 1e-3) * sign(y - 0.43)"}, "dirichlet": {"left": 0}},
        {"dirichlet": "(abs(y - 0.43) < 1e-3) * sign(y - 0.43)"},
        {"diffusion": "where(abs(x - 0.43) < 1e-2, 0.4, 1)", **ACROSS},
        {"diffusion": "where(x > 0.499, 100, 1)", **ACROSS},
    ],
)
def test_the_estimate_sees_what_the_solution_does_not(data):
    assert f2r.solve(box(4), **data).estimated_error() > 0.05


@pytest.mark.parametrize("dim", [2, 3])
def test_narrow_fluxes_forces_and_pressures(dim):
    mesh = box(2, dim)
    spot = f"({distance_to([1, 0.43, 0.6][:dim])} < 1e-4) / {2e-4 if dim == 2 else np.pi * 1e-8}"
    assert total_load(mesh, neumann={"right": spot}) == pytest.approx(1, rel=1e-4)
    # With E = 1 and ν = 0, testing with the field (x, 0, 0) shows that the end moves by the force, on average.
    for load in ({"traction": {"right": [spot, 0, 0][:dim]}}, {"pressure": {"right": f"-{spot}"}}):
        u = f2r.solve_elasticity(mesh, young=1, poisson=0, displacement={"left": 0}, degree=1, **load)
        assert u.values[mesh.boundaries["right"], 0].mean() == pytest.approx(1, rel=1e-4)


def test_a_narrow_body_force():
    mesh = box(2)
    force = [f"({distance_to([0.43, 0.6])} < 1e-4) / (pi * 1e-8)", 0]
    u = f2r.solve_elasticity(mesh, young=1, poisson=0, displacement={"left": 0}, body_force=force, degree=1)
    assert u.values[mesh.boundaries["right"], 0].mean() == pytest.approx(0.43, rel=1e-4)


@pytest.mark.parametrize("degree", [1, 3])
def test_narrow_reactions_and_robin_terms_hold_a_body(degree):
    window = "1e9 * (abs(x - 0.43) < 1e-4)"
    assert f2r.solve(box(4), reaction=window, source=f"5 * {window}", degree=degree).values == pytest.approx(5)
    assert f2r.solve(box(4), robin=(window, f"5 * {window}"), degree=degree).values == pytest.approx(5)
    # A sink of strength 2 at a node: u' jumps by 2u there.
    u = f2r.solve(box(4, 1), reaction="1e6 * (abs(x - 0.5) < 1e-6)", dirichlet=1, degree=degree)
    assert u([0.5]) == pytest.approx(2 / 3, rel=1e-4)


@pytest.mark.parametrize("centre", [0.5, 0.53])
def test_a_narrow_peak_of_the_boundary_values(centre):
    waves = np.pi * np.arange(1, 40)
    poisson_kernel = (np.sin(waves * centre) * np.sin(waves / 2) / np.cosh(waves / 2)).sum()
    u = f2r.solve(box(32), dirichlet=f"(y < 0.01) * exp(-((x - {centre}) / 1e-4)^2)")
    assert u([0.5, 0.5]) == pytest.approx(1e-4 * np.sqrt(np.pi) * poisson_kernel, rel=0.01)


def test_a_step_in_the_boundary_values_is_interpolated():
    mesh = box(8)
    nodes = np.unique(mesh.boundary_facets)
    assert np.array_equal(f2r.solve(mesh, dirichlet="x > 0.53").values[nodes], mesh.points[nodes, 0] > 0.53)


def test_a_thin_conductor_counts_along_the_flux_but_not_across_it():
    data = {"dirichlet": {"left": 0}, "neumann": {"right": "where(abs(y - 0.53) < 1e-3, 500, 1)"}}
    along = f2r.solve(box(8), diffusion="where(abs(y - 0.53) < 1e-3, 500, 1)", **data)
    assert along.error("x", "max") < 0.01
    for stiff in ("abs(x - 0.53) < 1e-3", "hypot(x - 0.5, y - 0.5) < 0.015"):
        assert f2r.solve(box(8), diffusion=f"where({stiff}, 1e6, 1)", **ACROSS).error("x", "max") < 0.005


@pytest.mark.parametrize("dim", [1, 2])
def test_a_barrier_inside_the_cells_is_refused(dim):
    with pytest.raises(SolveError, match=r"diffusion has a soft part near \(0.5.* thinner than the cells"):
        f2r.solve(box(8, dim), diffusion="where(abs(x - 0.53) < 1e-3, 1e-3, 1)", **ACROSS)


def test_adaptivity_resolves_a_barrier():
    u = f2r.solve_adaptive(box(8, 1), tol=0.02, diffusion="where(abs(x - 0.53) < 1e-3, 1e-3, 1)", **ACROSS)
    assert u([0.25]) == pytest.approx(0.25 / 2.998, rel=1e-3)


def test_an_interface_that_the_mesh_follows_stays_exact():
    mesh = f2r.read_mesh(MESHES / "plate.msh")
    data = {"source": 1, "dirichlet": 0, "degree": 2}
    by_region = f2r.solve(mesh, diffusion={"steel": 1, "copper": 1e20}, **data)
    by_formula = f2r.solve(mesh, diffusion="where(x < 1, 1, 1e20)", **data)
    np.testing.assert_allclose(by_formula.coefficients, by_region.coefficients, atol=1e-14)


def test_balance_is_judged_on_the_true_integrals():
    mesh = f2r.Mesh(*lshape(2))
    disc = f"({distance_to([-0.4, 0.3])} < 1e-3) / (pi * 1e-6)"
    assert abs(f2r.solve(mesh, source=f"{disc} - 1/3").integral()) < 1e-12
    with pytest.raises(SolveError, match=r"do not balance.* add up to 0\.0(09|1)"):
        f2r.solve(mesh, source=f"{disc} - 0.33")
