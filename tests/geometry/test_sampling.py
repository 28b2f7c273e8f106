"""Points made from barycentric coordinates, against numpy.linalg."""

import numpy as np
import shapes
from hypothesis import given
from hypothesis import strategies as st
from oracles import barycentric

from fem2relu.geometry.sampling import MeshPoints, random_points
from fem2relu.geometry.sorted_mesh import SortedMesh


@given(st.integers(0, 10**6), st.integers(1, 3), st.sampled_from([0, 5e6]), st.sampled_from([1, 0.02]))
def test_rounded_points_stay_in_their_cells_and_have_their_true_coordinates(seed, dim, shift, concentration):
    points, cells = shapes.lshape(2, dim, seed)
    mesh = SortedMesh(points + shift, cells)
    rng = np.random.default_rng(seed)
    chosen = rng.integers(len(cells), size=300)
    found = random_points(mesh, chosen, rng, concentration=concentration)
    expected = barycentric(mesh.points, mesh.cells[chosen], found.x)
    np.testing.assert_array_equal(found.cells, chosen)
    np.testing.assert_allclose(found.barycentric, expected, rtol=0, atol=1e-14)
    assert expected.min() > -1e-14


def test_a_corner_is_exactly_its_node():
    points, cells = shapes.lshape(3)
    mesh = SortedMesh(points + 5e6, cells)
    chosen, corners = np.divmod(np.arange(cells.size), 3)
    np.testing.assert_array_equal(MeshPoints.at(mesh, chosen, np.eye(3)[corners]).x, mesh.points[mesh.cells.ravel()])


def test_points_spread_evenly_over_a_cell():
    mesh = SortedMesh(np.array([[0, 0], [1, 0], [0, 1.0]]), np.array([[0, 1, 2]]))
    x = random_points(mesh, np.zeros(20_000, int), np.random.default_rng(0)).x
    # The corner triangle of half the size has a quarter of the area.
    assert abs((x.sum(axis=1) < 0.5).mean() - 0.25) < 0.01
