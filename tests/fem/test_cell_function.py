"""Fields that are given cell by cell: their values, their jumps, their averages, and the meshes that are refused."""

import numpy as np
import pytest
import shapes
from cell_shapes import VTK_CELLS, cell_arrays, cell_mesh, random_field, vtk_samples

import fem2relu as f2r
from fem2relu.errors import InputError, MeshError
from fem2relu.fem.conversion import corner_simplices, subdivision
from fem2relu.geometry.elements import element_of

HIGH_ORDER = [("quad", 25), ("triangle", 15), ("tetra", 15), ("wedge", 40), ("hexahedron", 64), ("pyramid", 14)]


def hanging_quads():
    """One large quad beside two small ones."""
    points = np.array([[0, 0], [2, 0], [2, 2], [0, 2], [3, 0], [3, 1], [2, 1], [3, 2]], float)
    return cell_mesh("quad", points, np.array([[0, 1, 2, 3], [1, 4, 5, 6], [6, 5, 7, 2]]))


@pytest.mark.parametrize(("shape", "size"), VTK_CELLS)
def test_values_are_those_of_vtk(shape, size):
    u = random_field(cell_mesh(shape, *cell_arrays(shape, size, 3, jitter=0.12, bend=0.01)), components=(2,))
    x, expected = vtk_samples(u, 400, on_sides=0.3)
    np.testing.assert_allclose(u(x), expected, atol=1e-11)
    assert np.isnan(u(np.full((1, u.mesh.dim), 0.95 if u.mesh.dim > 1 else 1.2))).all()
    assert not u.jumps.any()


@pytest.mark.parametrize(("shape", "size"), [*VTK_CELLS, *HIGH_ORDER, ("pyramid", 30)])
def test_every_element_holds_a_plane(shape, size):
    points, cells = cell_arrays(shape, size, 2, jitter=0.1, bend=0.003)
    slopes = np.array([2.0, -3.0, 5.0])[: points.shape[1]]
    u = f2r.CellFunction(cell_mesh(shape, points, cells), [(points @ slopes)[cells]])
    x = np.random.default_rng(0).uniform(0.1, 0.4, (50, len(slopes)))
    np.testing.assert_allclose(u(x), x @ slopes, atol=1e-12)
    np.testing.assert_allclose(u.gradient(x), np.tile(slopes, (50, 1)), atol=1e-10)
    element = element_of(shape, size)
    np.testing.assert_allclose(element.values(element.nodes), np.eye(size), atol=1e-12)


@pytest.mark.parametrize(("shape", "size"), [("quad", 4), ("triangle", 6), ("line", 3)])
def test_a_surface_or_line_in_space_holds_its_field_on_the_cells_alone(shape, size):
    points, cells = cell_arrays(shape, size, 4, jitter=0.1)
    in_space = np.column_stack([points[:, 0], points[:, -1] ** 2 + points[:, -1], np.sin(2 * points.sum(axis=1))])
    u = random_field(cell_mesh(shape, in_space, cells))
    x, expected = vtk_samples(u, 200, on_sides=0.3)
    np.testing.assert_allclose(u(x), expected[:, 0], atol=1e-11)
    np.testing.assert_allclose(u(x.astype(np.float32)), expected[:, 0], atol=1e-4)
    assert np.isnan(u(x + np.array([0, 0, 1e-3]))).all()


@pytest.mark.parametrize(("shape", "size"), [("quad", 4), ("quad", 8), ("wedge", 6), ("hexahedron", 8)])
def test_affine_cells_are_polynomials_on_simplices(shape, size):
    points, cells = cell_arrays(shape, size, 3)
    sheared = points @ (np.eye(points.shape[1]) + 0.3)
    u = random_field(cell_mesh(shape, sheared, cells))
    x, expected = vtk_samples(u, 300)
    np.testing.assert_allclose(u.on_simplices(subdivision(u))(x), expected[:, 0], atol=1e-13)
    assert subdivision(random_field(cell_mesh(shape, *cell_arrays(shape, size, 3, jitter=1e-9)))) is None


def test_cell_values_jump_only_where_they_differ():
    points, cells = cell_arrays("triangle", 3, 6, notch=False)
    mesh = f2r.Mesh(points, cells)
    centres = points[cells].mean(axis=1)
    u = f2r.FEFunction.from_cells(mesh, 1.0 + (centres[:, 0] > 0.5))
    assert u.mesh is mesh and u.degree == 0
    np.testing.assert_array_equal(u([[0.49, 0.3], [0.51, 0.3]]), [1, 2])
    np.testing.assert_array_equal(u.jumps, abs(centres[:, 0] - 0.5) < 1 / 6)


def test_averaging_gives_the_mean_by_volume_and_says_what_changed():
    u = f2r.FEFunction.from_cells(f2r.Mesh([0.0, 1.0, 4.0], [[0, 1], [1, 2]]), [0.0, 8.0], names=["s"])
    mean = u.averaged()
    assert isinstance(mean, f2r.FEFunction) and mean.names == ("s",)
    np.testing.assert_allclose(mean.values, [0, 6, 8])
    assert "by up to 6, which is 75% of its range" in mean.notes[-1]


def test_a_hanging_node_follows_its_side_when_averaged():
    u = f2r.FEFunction.from_cells(hanging_quads(), [1.0, 5.0, 17.0])
    assert u.jumps.all()
    mean = u.averaged()
    y = np.linspace(0, 2, 9)
    left, right = (mean(np.column_stack([np.full(9, 2 + gap), y])) for gap in (-1e-9, 1e-9))
    np.testing.assert_allclose(left, right, atol=1e-7)
    assert not mean.jumps.any()


def test_a_jump_at_a_hanging_node_alone_is_seen():
    mesh = hanging_quads()
    values = mesh.points.sum(axis=1)
    assert not f2r.CellFunction(mesh, [values[mesh.cells]]).jumps.any()
    values[6] += 1e-6
    assert f2r.CellFunction(mesh, [values[mesh.cells]]).jumps.all()


def test_a_function_by_cells_is_the_same_function():
    points, cells = cell_arrays("triangle", 3, 3, jitter=0.2)
    u = f2r.interpolate(f2r.Mesh(points, cells), ["sin(9*x*y)", "x"], 4)
    x = shapes.sample(points, cells, 100, np.random.default_rng(0))[0]
    np.testing.assert_allclose(u.by_cells()(x), u(x), atol=1e-13)
    np.testing.assert_allclose(u.by_cells().gradient(x + 0), u.gradient(x), atol=1e-11)


@pytest.mark.parametrize(("shape", "size"), [("quad", 4), ("hexahedron", 8), ("wedge", 6)])
def test_a_twisted_cell_is_refused_with_its_number_and_place(shape, size):
    points, cells = cell_arrays(shape, size, 3, jitter=0.1)
    cells[2, :2] = cells[2, 1::-1]
    with pytest.raises(MeshError, match=r"Cell 2 is twisted or inverted near \(-?0"):
        cell_mesh(shape, points, cells)


def test_cells_of_either_orientation_are_taken_but_not_one_that_lies_over_its_neighbours():
    points = np.array([[x, y] for x in (0.0, 1.0, 2.0, 3.0) for y in (0.0, 1.0)])
    cells = np.array([[0, 2, 3, 1], [3, 5, 4, 2], [4, 6, 7, 5]])
    assert len(cell_mesh("quad", points, cells).cells) == 3
    points[4:6, 0] = 0.8
    with pytest.raises(MeshError, match=r"Cell \d and cell \d overlap at \("):
        cell_mesh("quad", points, cells)


@pytest.mark.parametrize("values", [[1.0], [1.0, np.nan], "x"])
def test_wrong_cell_values_are_refused(values):
    with pytest.raises(InputError):
        f2r.FEFunction.from_cells(f2r.Mesh([0.0, 1.0, 4.0], [[0, 1], [1, 2]]), values)


@pytest.mark.parametrize(("shape", "size"), [("line", 25), ("triangle", 325), ("quad", 225), ("hexahedron", 1000)])
def test_shape_functions_of_high_degree_keep_their_digits(shape, size):
    element = element_of(shape, size)
    reference = element.from_box(np.random.default_rng(0).random((50, element.dim)))
    values = element.nodes.sum(axis=1) ** 3
    sums = reference.sum(axis=1)
    assert abs(element.values(reference) @ values - sums**3).max() < 1e-9
    assert abs(element.gradients(reference) @ values - 3 * sums[:, None] ** 2).max() < 1e-7


def test_a_twisted_hexahedron_is_cut_from_its_centre():
    base = np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j])
    corners = np.append(base, base * np.exp(1j))
    points = np.column_stack([corners.real, corners.imag, np.repeat([0, 1], 4)])
    mesh, _ = corner_simplices(cell_mesh("hexahedron", points, np.arange(8)[None]))
    assert np.allclose(mesh.points, [*points, [0, 0, 0.5]])
    assert len(mesh.cells) == 12
