"""Point sources and point loads, against fundamental solutions."""

import numpy as np
import pytest
from shapes import grid, lshape

import fem2relu as f2r
from fem2relu.errors import InputError, SolveError

POINT = np.array([0.43, 0.57, 0.52])


def fundamental(dim):
    """The solution of −Δu = δ at `POINT`."""

    def u(x):
        r = np.linalg.norm(x - POINT[:dim], axis=1)
        return [-r / 2, -np.log(r) / (2 * np.pi), 1 / (4 * np.pi * r)][dim - 1]

    return u


def far_error(u, exact):
    """The largest error at least 0.2 from `POINT`, over the size of the exact solution there."""
    x = np.random.default_rng(0).random((500, u.mesh.dim))
    x = x[np.linalg.norm(x - POINT[: u.mesh.dim], axis=1) > 0.2]
    return abs(u(x) - exact(x)).max() / abs(exact(x)).max()


def green(dim):
    return {"point_sources": [(POINT[:dim], 1)], "dirichlet": fundamental(dim)}


@pytest.mark.parametrize(
    ("dim", "n", "degree", "within"), [(1, 8, 3, 1e-12), (2, 32, 1, 5e-3), (2, 16, 4, 1e-5), (3, 8, 2, 0.06)]
)
def test_a_point_source_gives_the_fundamental_solution(dim, n, degree, within):
    u = f2r.solve(f2r.Mesh(*grid(n, dim)), degree=degree, **green(dim))
    assert far_error(u, fundamental(dim)) < within


@pytest.mark.parametrize(("dim", "degree", "tol"), [(1, 1, 1e-3), (2, 1, 0.05), (2, 3, 1e-3), (3, 2, 0.1)])
def test_adaptivity_reaches_a_tolerance(dim, degree, tol):
    u = f2r.solve_adaptive(f2r.Mesh(*grid(2, dim)), tol=tol, degree=degree, **green(dim))
    assert far_error(u, fundamental(dim)) < tol / 3


def test_a_source_at_a_node_of_an_interval_leaves_no_error():
    u = f2r.solve(f2r.Mesh(*grid(4, 1)), point_sources={0.25: 2, 1: 1}, robin=(1, 0))
    assert u.estimated_error() < 1e-12


@pytest.mark.parametrize(("dim", "levels", "within"), [(1, 2, 1e-12), (2, 12, 1e-4), (3, 1, 0.1)])
def test_hp_grades_toward_the_point(dim, levels, within):
    u = f2r.solve_hp(f2r.Mesh(*grid(1, dim)), levels, **green(dim))
    assert far_error(u, fundamental(dim)) < within


@pytest.mark.parametrize("point", [(0.3, 0.3), (0.3, 0), (0.5, 0.5), (0.3, 1e-5)], ids=str)
def test_hp_keeps_the_named_parts_wherever_the_point_is(point):
    mesh = f2r.Mesh(*grid(2)).with_boundaries({"top": lambda x: x[:, 1] == 1, "bottom": lambda x: x[:, 1] == 0})
    u = f2r.solve_hp(mesh, 3, point_sources=[(point, 1)], dirichlet={"top": 0}, neumann={"bottom": 1})
    # Testing with (1 − y²) / 2 gives this, up to the error in that function.
    assert u.integral() == pytest.approx(1 - point[1] ** 2 / 2, rel=3e-3)


def test_a_point_load_gives_kelvins_solution():
    def kelvin(x):
        r = x - POINT[:2]
        length = np.linalg.norm(r, axis=1, keepdims=True)
        return (-1.8 * np.log(length) * [1, 2] + r * (r @ [1, 2])[:, None] / length**2) * 2.6 / (8 * np.pi * 0.7)

    data = {"young": 1, "poisson": 0.3, "displacement": kelvin, "point_loads": [(POINT[:2], (1, 2))]}
    assert far_error(f2r.solve_elasticity(f2r.Mesh(*grid(16)), **data), kelvin) < 2e-3
    assert far_error(f2r.solve_adaptive(f2r.Mesh(*grid(2)), tol=0.03, **data), kelvin) < 3e-3


def test_a_source_and_a_sink_balance():
    mesh = f2r.Mesh(*grid(4, 1))
    u = f2r.solve(mesh, point_sources=[("1/4", 1), ([0.75], -1)])
    np.testing.assert_allclose(u([0, 0.5, 1]), [0.25, 0, -0.25], atol=1e-14)
    with pytest.raises(SolveError, match="add up to 1,"):
        f2r.solve(mesh, point_sources=[(0.3, 1)])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([((0.5, 0.5), 1)], r"\(0.5, 0.5\) of point_sources lies outside the mesh. The nearest node"),
        (((-0.5, 0.5), 1), "list of pairs"),
        ([(-0.5, 0.5, 1)], "list of pairs"),
        ([(0, 1)], "vector of 2"),
        ([((0, 0, 0), 1)], "vector of 2"),
        ([((0, 0), (1, 2))], "value of entry 1 of point_sources must be a number"),
        ([((0, 0), np.nan)], "is nan"),
        ([((0, 0), "x")], "made of numbers"),
    ],
)
def test_refusals(given, message):
    with pytest.raises(InputError, match=message):
        f2r.solve(f2r.Mesh(*lshape(1)), dirichlet=0, point_sources=given)


def test_a_load_beside_a_crack_acts_on_its_own_side_and_one_on_it_is_refused():
    points, cells = grid(2)
    mesh = f2r.Mesh(np.vstack([points, np.add(points, [1, 0])]), np.vstack([cells, cells + len(points)]), cracks=True)
    u = f2r.solve(mesh, reaction=1, point_sources=[((1 + 1e-6, 0.3), 1)])
    assert not u.values[: len(points)].any() and u.integral() == pytest.approx(1)
    for point in [(1, 0.3), (1, 0.5)]:
        with pytest.raises(InputError, match="lies on a crack"):
            f2r.solve(mesh, reaction=1, point_sources=[(point, 1)])
