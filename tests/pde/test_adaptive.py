"""Adaptivity, its error estimate and hp, on solutions with singularities."""

from functools import partial

import numpy as np
import pytest
from shapes import grid, lshape

import fem2relu as f2r
from fem2relu.errors import InputError, LimitError, ToleranceError

#: Harmonic on (−1, 1)² less its positive quadrant, and zero on the two edges at the origin.
CORNER = "hypot(x, y)^(2/3) * sin(2/3 * (mod(atan2(y, x) - pi/4, 2*pi) - pi/4))"
SIDES = {"left": lambda x: x[:, 0] == 0, "top": lambda x: x[:, 1] == 1}


def slope(x, y):
    return np.polyfit(np.log(x), np.log(y), 1)[0]


def test_adaptive_networks_reach_the_rate_one_over_m():
    sizes, errors = [], []
    for nodes in (300, 1200, 4800):
        u = f2r.solve_adaptive(f2r.Mesh(*lshape(2)), max_nodes=nodes, dirichlet=CORNER)
        net = f2r.compile(u)
        assert 0.98 * nodes < len(u.mesh.points) <= nodes
        sizes.append(net.num_weights)
        errors.append(f2r.distance(net, CORNER, u.mesh, "l2"))
    assert slope(sizes, errors) == pytest.approx(-1, abs=0.1)


@pytest.mark.parametrize(("degree", "tol"), [(1, 3e-2), (3, 2e-4)])
def test_the_estimate_is_a_little_above_the_error(degree, tol):
    u = f2r.solve_adaptive(f2r.Mesh(*lshape(1)), tol=tol, degree=degree, dirichlet=CORNER)
    error = u.error(CORNER, "h1-semi") / u.norm("h1-semi")
    assert error < u.estimated_error() < min(tol, 2.5 * error)


def test_the_estimate_counts_every_term():
    mesh = f2r.Mesh(*grid(8)).with_boundaries(SIDES | {"right": lambda x: x[:, 0] == 1})
    data = {
        "diffusion": "exp(x)",
        "convection": [1, 0],
        "reaction": 2,
        "source": "-2*exp(x) - 2*x*exp(x) + 2*x + 2*x^2",
    }
    u = f2r.solve(mesh, dirichlet={"left": 0}, robin={"right": (3, "2*e + 3")}, degree=2, **data)
    assert u.error("x^2", "max") < 1e-9
    assert u.estimated_error() < 1e-3


def test_boundary_values_that_the_coarse_nodes_miss_are_found():
    u = f2r.solve_adaptive(f2r.Mesh(*grid(1)), tol=0.01, degree=2, dirichlet="y * x * (1 - x) * (1 - 2*x)")
    assert u([[0.25, 1]]) == pytest.approx(3 / 32, rel=0.01)


def test_boundary_values_that_jump_cannot_reach_a_tolerance():
    mesh, data = f2r.Mesh(*grid(2)).with_boundaries(SIDES), {"dirichlet": {"left": 0, "top": 1}}
    with pytest.raises(ToleranceError, match="no finite energy"):
        f2r.solve_adaptive(mesh, tol=0.01, **data)
    assert f2r.solve_adaptive(mesh, max_nodes=500, **data)([[0.3, 0.7]]) == pytest.approx(0.5, abs=0.01)
    assert f2r.solve_hp(mesh, 8, **data)([[0.3, 0.7]]) == pytest.approx(0.5, abs=1e-3)


def test_adaptivity_in_3d_and_in_elasticity():
    mesh = f2r.Mesh(*lshape(1, 3)).with_boundaries({"wall": lambda x: x[:, 0] == -1})
    data = {"young": 1, "poisson": 0.3, "body_force": [0, 0, 1], "displacement": {"wall": 0}}
    uniform = f2r.solve_elasticity(mesh.refined(2), **data)
    adapted = f2r.solve_adaptive(mesh, max_nodes=len(uniform.mesh.points), **data)
    # The work of the load rises toward its true value as the error in energy falls.
    assert adapted.integral()[2] > uniform.integral()[2]


@pytest.mark.parametrize("max_nodes", [100, 1e2, np.int64(100), np.float32(100)])
def test_the_goals_may_be_numbers_of_any_type(max_nodes):
    u = f2r.solve_adaptive(f2r.Mesh(*lshape(1)), max_nodes=max_nodes, tol=np.float32(1e-3), dirichlet=CORNER)
    assert 90 < len(u.mesh.points) <= 100
    assert "above the 0.001 asked for" in u.notes[-1]


@pytest.mark.parametrize("goal", [{}, {"tol": 0}, {"tol": 1e-13}, {"max_nodes": 3}, {"max_nodes": "many"}])
def test_adaptivity_needs_a_goal(goal):
    with pytest.raises(InputError, match=r"max_nodes|tol"):
        f2r.solve_adaptive(f2r.Mesh(*grid(2)), dirichlet=0, **goal)


def test_a_huge_max_nodes_is_refused_unless_a_tolerance_ends_the_work():
    mesh, data = f2r.Mesh(*grid(2)), {"source": 1, "dirichlet": 0, "max_nodes": 10**12}
    with pytest.raises(LimitError, match=r"past the limit of 25,000,000 in 2D\. Ask for fewer"):
        f2r.solve_adaptive(mesh, **data)
    assert f2r.solve_adaptive(mesh, tol=0.3, **data).estimated_error() < 0.3


@pytest.mark.parametrize("solve", [f2r.solve, f2r.solve_hp, partial(f2r.solve_adaptive, max_nodes=100)])
def test_what_is_no_mesh_is_refused(solve):
    with pytest.raises(InputError, match="Expected a Mesh, not str"):
        solve("plate.msh", dirichlet=0)


def test_hp_converges_exponentially_on_the_l_shape():
    solutions = [f2r.solve_hp(f2r.Mesh(*lshape(1)), levels, dirichlet=CORNER) for levels in (7, 13, 19)]
    errors = [u.error(CORNER, "h1") for u in solutions]
    assert errors[2] < 1e-6 and solutions[2].space.size < 7500
    assert slope(-np.log(errors), [u.space.size for u in solutions]) < 3.2


def test_hp_in_1d_reaches_cells_of_1e_30():
    interpolated = f2r.interpolate_hp((0, 1), "x^0.7 - x", 43)
    solved = f2r.solve_hp(f2r.Mesh(*grid(1, 1)), 43, source="0.21*x^-1.3", dirichlet=0)
    for u in (interpolated, solved):
        assert u.error("x^0.7 - x", "h1", gradient="0.7*x^-0.3 - 1") < 1e-6
        assert u.mesh.volumes.min() < 1e-30 and u.space.size < 350


def test_hp_finds_where_the_boundary_condition_changes():
    points, cells = grid(2)
    held = {"held": lambda x: (x[:, 1] > 0) | (x[:, 0] > 0)}
    exact = "sqrt(hypot(x, y)) * sin(atan2(y, x)/2)"
    u = f2r.solve_hp(f2r.Mesh(points - [0.5, 0], cells).with_boundaries(held), 16, dirichlet={"held": exact})
    assert u.error(exact, "h1") < 2e-4


def test_hp_finds_where_materials_meet():
    mesh = f2r.Mesh(*grid(2)).with_regions({"all": lambda x: x[:, 0] > 0, "inlay": lambda x: (x > 0.5).all(1)})
    data = {"diffusion": {"all": 1, "inlay": 100}, "source": 1, "dirichlet": 0}
    gains = np.diff([f2r.solve_hp(mesh, levels, **data).integral() for levels in (4, 7, 10, 13)])
    assert (gains > 0).all() and (gains[1:] < gains[:-1] / 8).all()


def test_hp_resolves_the_edges_of_the_fichera_corner():
    energies = [f2r.solve_hp(f2r.Mesh(*lshape(1, 3)), levels, source=1, dirichlet=0).integral() for levels in (1, 2, 3)]
    gaps = 0.397968 - np.array(energies)
    assert (gaps > 0).all() and (gaps[1:] < gaps[:-1] / 3).all()


def test_hp_without_corners_raises_the_degree_with_the_level():
    angles = np.linspace(0, 2 * np.pi, 16, endpoint=False)
    points = np.vstack([np.column_stack([np.cos(angles), np.sin(angles)]), [0, 0]])
    disk = f2r.Mesh(points, [[i, (i + 1) % 16, 16] for i in range(16)])
    low, high = (f2r.solve_hp(disk, levels, dirichlet="exp(x) * cos(y)") for levels in (1, 6))
    assert low.degree <= 4 and high.error("exp(x) * cos(y)", "h1") < 1e-5


def test_hp_spends_nothing_on_a_polynomial():
    u = f2r.solve_hp(f2r.Mesh(*grid(1, 1)), 60, source=2, dirichlet=0)
    assert u.degree == 2 and u.error("x*(1 - x)", "max") < 1e-10
