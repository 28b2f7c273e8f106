"""The bound on the difference of two fields on different meshes."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fem2relu as f2r
from fem2relu.errors import InputError
from fem2relu.fem.overlay import largest_difference
from fem2relu.fem.space import Space
from tests.cell_shapes import cell_arrays, cell_mesh, random_field, vtk_samples
from tests.shapes import delaunay, grid, sample


def random_function(mesh, degree, rng):
    space = Space(mesh, degree)
    return f2r.FEFunction.from_coefficients(space, rng.uniform(-1, 1, (space.size, 2)))


def test_the_worst_point_may_be_where_two_edges_cross():
    square = np.array([[0, 0], [1, 0], [1, 1], [0, 1.0]])
    ridge = f2r.FEFunction(f2r.Mesh(square, [[0, 1, 2], [0, 2, 3]]), [1, 0, 1, 0])
    valley = f2r.FEFunction(f2r.Mesh(square, [[0, 1, 3], [1, 2, 3]]), [1, 0, 1, 0])
    assert largest_difference(ridge, valley) == pytest.approx([1], rel=1e-12)


@pytest.mark.parametrize("dim", [1, 2, 3])
def test_a_parabola_and_its_chords(dim):
    parabola = f2r.interpolate(f2r.Mesh(*grid(3, dim)), "x^2", 2)
    chords = f2r.interpolate(f2r.Mesh(*grid(5, dim)), "x^2")
    for pair in [(parabola, chords), (chords, parabola)]:
        assert 0.01 <= largest_difference(*pair)[0] <= 0.01005


def test_a_spike_of_any_width_counts():
    x = np.array([0, 0.3, 0.3 + 1e-11, 0.3 + 2e-11, 1])
    spike = f2r.FEFunction(f2r.Mesh(x[:, None], [[0, 1], [1, 2], [2, 3], [3, 4]]), [0, 0, 1, 0, 0])
    zero = f2r.interpolate(f2r.Mesh(*grid(7, 1)), 0)
    assert largest_difference(spike, zero) == pytest.approx([1], rel=1e-4)
    assert largest_difference(zero, spike) == pytest.approx([1], rel=1e-4)


@pytest.mark.parametrize("dim", [2, 3])
def test_the_far_side_of_a_jump_does_not_count(dim):
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(dim, dim)))[0]
    steps = []
    for boxes in (4, 6):
        points, cells = grid(boxes, dim)
        steps.append(f2r.FEFunction.from_cells(f2r.Mesh(points @ turn, cells), points[cells, 0].mean(axis=1) > 0.5))
    assert largest_difference(*steps)[0] < 1e-12


@settings(max_examples=15, deadline=None, derandomize=True)
@given(dim=st.integers(1, 3), degrees=st.tuples(st.integers(1, 4), st.integers(1, 3)), seed=st.integers(0, 1000))
def test_the_bound_is_above_all_samples_and_near_the_largest(dim, degrees, seed):
    rng = np.random.default_rng(seed)
    inner = f2r.Mesh(*delaunay(8, dim, seed))
    u = random_function(inner, degrees[0], rng)
    v = random_function(f2r.Mesh(*grid(2, dim)), degrees[1], rng)
    x, _, _ = sample(inner.points, inner.cells, 50_000, rng)
    sampled = np.nanmax(abs(u(x) - v(x)), axis=0)
    bounds = largest_difference(u, v)
    assert (sampled <= bounds).all() and (bounds < 1.15 * sampled).all()


@pytest.mark.parametrize(
    ("shape", "size", "bend"),
    [
        ("quad", 4, 0),
        ("quad", 9, 0.05),
        ("triangle", 6, 0.05),
        ("hexahedron", 8, 0),
        ("wedge", 6, 0),
        ("pyramid", 5, 0),
    ],
)
def test_cells_that_are_not_straight_simplices(shape, size, bend):
    u = random_field(cell_mesh(shape, *cell_arrays(shape, size, 2, jitter=0.1, bend=bend)))
    points, cells = grid(3, u.mesh.dim)
    v = random_function(f2r.Mesh(2 * points - 0.5, cells), 1, np.random.default_rng(0))
    v = f2r.FEFunction(v.mesh, v.values[:, 0])
    x, expected = vtk_samples(u, 3000, on_sides=0.5)
    sampled = abs(expected[:, 0] - v(x)).max()
    assert sampled <= min(largest_difference(u, v)[0], largest_difference(v, u)[0])

    # Such cells hold a plane exactly.
    plane = f2r.CellFunction(u.mesh, [u.mesh.points[u.mesh.cells, 0]])
    assert largest_difference(plane, f2r.interpolate(v.mesh, "x + 0.25")) == pytest.approx([0.25], rel=1e-9)


def test_a_surface_is_refused():
    points, cells = grid(2)
    surface = random_field(cell_mesh("triangle", np.column_stack([points, points[:, 0] ** 2]), cells))
    with pytest.raises(InputError, match="not on surfaces"):
        largest_difference(surface, surface)
