"""Polygons and polyhedra: their pieces fill them, and a linear field stays exact."""

from contextlib import suppress
from itertools import product

import meshio
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.path import Path as Outline
from scipy.spatial import Voronoi

import fem2relu as f2r

SLOPES = np.array([2, -3, 0.5])
L_SHAPE = [(0, 0), (9, 0), (9, 1), (1, 1), (1, 9), (0, 9)]
U_SHAPE = [(0, 0), (3, 0), (3, 3), (2, 3), (2, 1), (1, 1), (1, 3), (0, 3)]
OUTLINES = {
    "L": L_SHAPE,
    "U": U_SHAPE,
    "dart": [(0, 0), (3, 1), (0, 2), (1, 1)],
    "corners in line": [(0, 0), (1, 0), (2, 0), (3, 0), (3, 1), (3, 2), (3, 3), (2, 2), (1, 1)],
    "a repeated corner": [(0, 0), (1, 0), (1, 0), (2, 1), (1, 2), (0, 1), (0, 1)],
    "around a hole": [(0, 0), (3, 0), (3, 3), (0, 3), (0, 0), (1, 1), (1, 2), (2, 2), (2, 1), (1, 1)],
    "thin": np.array(U_SHAPE) * [1, 1e-6],
}


def area_of(outline):
    x, y = np.transpose(outline)
    return abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2


def polygons(points, rows, **fields):
    """A data set with the field `linear`, and a value for each cell."""
    points = np.array(points, float)
    nodal = {"linear": 1 + points @ SLOPES[: points.shape[1]], **fields}
    numbers = [[float(number)] for number in range(len(rows))]
    return meshio.Mesh(points, [("polygon", [row]) for row in rows], nodal, {"number_of_cell": numbers})


def assert_fills(outline):
    outline = np.array(outline, float)
    data = polygons(outline, [np.arange(len(outline))])
    x = outline.min(axis=0) + np.ptp(outline, axis=0) * np.random.default_rng(0).random((200, 2))
    expected = np.where(Outline(outline).contains_points(x), 1 + x @ SLOPES[:2], np.nan)
    for split in (False, True):
        u = f2r.read_function(data, split=split)
        assert u.mesh.volumes.sum() == pytest.approx(area_of(outline))
        assert u(x) == pytest.approx(expected, nan_ok=True, abs=1e-9)


@pytest.mark.parametrize("name", OUTLINES)
@pytest.mark.parametrize("sense", [1, -1])
def test_a_polygon_of_any_shape(name, sense):
    assert_fills(OUTLINES[name][::sense])


@given(st.integers(5, 30), st.integers(0, 999))
def test_a_jagged_band_that_winds_around(count, seed):
    rng = np.random.default_rng(seed)
    angles = np.linspace(0, 1, count) * min(5.5, count / 3)
    rays = np.column_stack([np.cos(angles), np.sin(angles)])
    assert_fills(np.vstack([rays * rng.uniform(3, 5, (count, 1)), (rays * rng.uniform(1, 2, (count, 1)))[::-1]]))


def test_the_centre_of_a_polygon_has_the_mean_of_its_own_corners():
    pentagon = np.array([(0, 0), (2, 0), (2, 2), (1, 3), (0, 2)])
    values = np.random.default_rng(0).random(10)
    points = np.vstack([pentagon, pentagon + np.array([2, 0])])
    u = f2r.read_function(polygons(points, np.arange(10).reshape(2, 5), u=values), "u")
    assert u(points.reshape(2, 5, 2).mean(axis=1)) == pytest.approx(values.reshape(2, 5).mean(axis=1))
    assert "Cut 2 polygons into triangles" in u.mesh.notes[-1]


def test_polygons_in_space_and_a_dart_among_them():
    flat = np.array([*L_SHAPE, (3, 3)], float)
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3)))[0][:2]
    data = polygons(flat @ turn, [[0, 1, 2, 3, 4, 5], [3, 2, 6, 4]])
    x = np.array([[8, 0.5], [0.5, 8], [2, 2], [3.5, 3.5]]) @ turn
    for split in (False, True):
        u = f2r.read_function(data, ["linear", "number_of_cell"], split=split)
        assert u(x[:3]) == pytest.approx(np.column_stack([1 + x[:3] @ SLOPES, [0, 0, 1]]))
        assert np.isnan(u(x[3])).all()


@pytest.mark.parametrize("suffix", [".vtu", ".vtk", ".ply"])
def test_a_polygon_of_four_corners_is_bilinear_only_if_it_is_convex(suffix, tmp_path):
    points = np.array([(0, 0, 0), (3, 1, 0), (0, 2, 0), (1, 1, 0), (3, 3, 0), (0, 3, 0)], float)
    values = np.random.default_rng(0).random(6)
    meshio.write(
        tmp_path / f"a{suffix}", meshio.Mesh(points, [("polygon", [[0, 1, 2, 3], [2, 1, 4, 5]])], {"u": values})
    )
    u = f2r.read_function(tmp_path / f"a{suffix}")
    weights = np.outer([0.8, 0.2], [0.7, 0.3]).ravel()
    assert u(weights @ points[[2, 1, 5, 4], :2]) == pytest.approx(weights @ values[[2, 1, 5, 4]])
    assert u([[2, 1], [0.5, 1]]) == pytest.approx([values[[1, 3]].mean(), np.nan], nan_ok=True)


def test_a_polygon_whose_edges_cross_is_refused():
    data = polygons([(0, 0), (2, 0), (0, 2), (1, 3), (2, 2)], [np.arange(5)])
    for read in (f2r.read_function, f2r.read_mesh):
        with pytest.raises(f2r.Fem2ReluError, match=r"cell 0 near \(1, 1.4\) is twisted"):
            read(data)


def polyhedra(points, cells, hexahedra=()):
    """A data set of VTK with the fields `linear` and `number_of_cell`. Each cell is a list of faces."""
    from vtkmodules.util.numpy_support import numpy_to_vtk
    from vtkmodules.vtkCommonCore import vtkIdList, vtkPoints
    from vtkmodules.vtkCommonDataModel import VTK_HEXAHEDRON, VTK_POLYHEDRON, vtkUnstructuredGrid

    points = np.array(points, float)
    data = vtkUnstructuredGrid(points=vtkPoints(data=numpy_to_vtk(points, deep=True)))
    streams = [[len(faces), *(number for face in faces for number in (len(face), *face))] for faces in cells]
    for kind, rows in ((VTK_POLYHEDRON, streams), (VTK_HEXAHEDRON, hexahedra)):
        for row in rows:
            ids = vtkIdList()
            for number in row:
                ids.InsertNextId(int(number))
            data.InsertNextCell(kind, ids)
    data.point_data["linear"] = 1 + points @ SLOPES
    data.cell_data["number_of_cell"] = np.arange(data.GetNumberOfCells(), dtype=float)
    return data


def prism(outline):
    """The points and faces of a polygon that is swept up by 1. The faces run in no common sense."""
    count = len(outline)
    walls = [[i, (i + 1) % count, count + (i + 1) % count, count + i] for i in range(count)]
    return [(*corner, z) for z in (0, 1) for corner in outline], [range(count), range(count, 2 * count), *walls]


@given(st.integers(0, 99))
def test_voronoi_cells_fill_their_cube(seed):
    rng = np.random.default_rng(seed)
    seeds = rng.uniform(0.05, 0.95, (6, 3))
    mirrored = [np.where(np.arange(3) == axis, 2 * side - seeds, seeds) for axis, side in product(range(3), (0, 1))]
    diagram = Voronoi(np.vstack([seeds, *mirrored]))
    ridges = list(zip(diagram.ridge_points, diagram.ridge_vertices, strict=True))
    data = polyhedra(diagram.vertices, [[face for pair, face in ridges if cell in pair] for cell in range(6)])
    u = f2r.read_function(data, ["linear", "number_of_cell"])
    x = rng.random((100, 3))
    nearest = np.linalg.norm(x[:, None] - seeds, axis=2).argmin(axis=1)
    assert u(x) == pytest.approx(np.column_stack([1 + x @ SLOPES, nearest]))
    assert u.mesh.volumes.sum() == pytest.approx(1)


def test_a_polyhedron_that_is_not_convex(tmp_path):
    points, faces = prism(L_SHAPE)
    file = f2r.MeshFile(polyhedra(points, [faces]))
    file.write_copy(tmp_path / "copy.vtu", {"height": np.array(points)[:, 2]})
    for u in (file.function(), f2r.read_function(tmp_path / "copy.vtu", "linear")):
        assert u.mesh.volumes.sum() == pytest.approx(17)
        assert u.values == pytest.approx(1 + u.mesh.points @ SLOPES)


@pytest.mark.parametrize("is_open", [False, True])
def test_a_polyhedron_with_no_centre_is_refused(is_open):
    points, faces = prism(OUTLINES["corners in line" if is_open else "U"])
    with pytest.raises(f2r.Fem2ReluError, match=r"cell 0 near \(.*not closed, or so far from convex"):
        f2r.read_function(polyhedra(points, [faces[is_open:]]))


def test_a_hexahedron_beside_a_polyhedron_keeps_its_shape_functions_or_is_cut_alike():
    points, faces = prism([(0, 0), (1, 0), (1, 1), (0, 1)])
    points = np.array([*points, *((x, y, 2) for x, y, _ in points[:4])], float)
    data = polyhedra(points, [faces], hexahedra=[range(4, 12)])
    data.point_data["product"] = points.prod(axis=1)
    assert f2r.read_function(data, "product")([[0.3, 0.6, 1.2]]) == pytest.approx([0.3 * 0.6 * 1.2])
    beside = f2r.read_function(data, "product")([[0.3, 0.6, 1 - 1e-9], [0.3, 0.6, 1 + 1e-9]])
    assert beside == pytest.approx([0.18, 0.18])
    mesh = f2r.read_mesh(data)
    assert (len(mesh.cells), len(mesh.boundary_facets), mesh.volumes.sum()) == (48, 40, pytest.approx(2))


@given(st.integers(0, 9999))
def test_any_lists_of_nodes_are_read_or_refused(seed):
    rng = np.random.default_rng(seed)
    points = rng.integers(3, size=(10, 3)) * [1, 1, rng.integers(2)] + rng.choice([0, 0.3]) * rng.random((10, 3))
    rows = [rng.integers(10, size=rng.integers(3, 8)) for _ in range(rng.integers(1, 7))]
    for data, split in product([polygons(points, rows), polyhedra(points, [rows])], [False, True]):
        with suppress(f2r.Fem2ReluError):
            u = f2r.read_function(data, "linear", split=split)
            assert np.isfinite(u.values).all()
        with suppress(f2r.Fem2ReluError):
            assert f2r.read_mesh(data, seams="join").volumes.min() > 0
