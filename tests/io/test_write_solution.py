"""A solution written as VTU is the same function to VTK."""

import numpy as np
import pytest
from cell_shapes import VTK_CELLS, cell_arrays, cell_mesh, random_field, vtk_samples
from shapes import delaunay, sample

import fem2relu as f2r
from fem2relu.fem.space import Space


@pytest.mark.parametrize(("dim", "degree"), [(1, 1), (1, 4), (2, 1), (2, 2), (2, 7), (3, 2), (3, 5), (3, 8)])
def test_vtk_reads_the_written_solution_as_the_same_polynomials(tmp_path, dim, degree):
    xml = pytest.importorskip("vtkmodules.vtkIOXML")
    from vtkmodules.util.numpy_support import vtk_to_numpy
    from vtkmodules.vtkCommonCore import reference

    rng = np.random.default_rng(0)
    points, cells = delaunay(8, dim)
    space = Space(f2r.Mesh(points, cells), np.maximum(degree - np.arange(len(cells)) % 2, 1))
    u = f2r.FEFunction.from_coefficients(space, rng.uniform(-1, 1, space.size))
    f2r.write_solution(u, tmp_path / "u.vtu")
    reader = xml.vtkXMLUnstructuredGridReader()
    reader.SetFileName(str(tmp_path / "u.vtu"))
    reader.Update()
    values = vtk_to_numpy(reader.GetOutput().GetPointData().GetArray("u"))
    for x, held, weights in zip(*sample(points, cells, 20, rng), strict=True):
        cell = reader.GetOutput().GetCell(held)
        place, shapes = [0.0] * 3, [0.0] * cell.GetNumberOfPoints()
        cell.EvaluateLocation(reference(0), [*weights[1:], 0, 0][:3], place, shapes)
        np.testing.assert_allclose(place[:dim], x, atol=1e-12)
        nodal = values[[cell.GetPointId(i) for i in range(len(shapes))]]
        assert nodal @ shapes == pytest.approx(u.evaluate([held], [weights])[0], abs=1e-11)


def field_of_kind(shape, size, kind):
    mesh = cell_mesh(shape, *cell_arrays(shape, size, 2, jitter=0.1, bend=0.01))
    if kind == "cells":
        return f2r.FEFunction.from_cells(mesh, np.random.default_rng(0).random((len(mesh.cells), 2)))
    if kind == "cubic":
        sizes = {"line": 4, "triangle": 10, "quad": 16, "tetra": 20, "wedge": 40, "hexahedron": 64, "pyramid": 5}
        return f2r.CellFunction(mesh, [np.random.default_rng(0).random((len(mesh.cells), sizes[shape]))])
    return random_field(mesh, jumps=kind == "jumping", components=(3,))


FIELDS_ON_CELLS = [
    (*cell, kind)
    for cell in VTK_CELLS
    for kind in ("cells", "continuous", "jumping", "cubic")
    if cell != ("pyramid", 13)
]


@pytest.mark.parametrize(("shape", "size", "kind"), FIELDS_ON_CELLS)
def test_vtk_reads_a_field_on_cells_as_the_same(tmp_path, shape, size, kind):
    xml = pytest.importorskip("vtkmodules.vtkIOXML")
    from vtkmodules.util.numpy_support import vtk_to_numpy
    from vtkmodules.vtkCommonCore import reference

    u = field_of_kind(shape, size, kind)
    f2r.write_solution(u, tmp_path / "u.vtu")
    reader = xml.vtkXMLUnstructuredGridReader()
    reader.SetFileName(str(tmp_path / "u.vtu"))
    reader.Update()
    grid = reader.GetOutput()
    values = vtk_to_numpy((grid.GetCellData() if kind == "cells" else grid.GetPointData()).GetArray("u"))
    x, expected = [], []
    for number, inside in enumerate(np.random.default_rng(0).dirichlet(np.ones(4), grid.GetNumberOfCells())):
        cell = grid.GetCell(number)
        place, shapes = [0.0] * 3, [0.0] * cell.GetNumberOfPoints()
        cell.EvaluateLocation(reference(0), inside[1:], place, shapes)
        x.append(place[: u.mesh.dim])
        expected.append(
            values[number] if kind == "cells" else shapes @ values[list(map(cell.GetPointId, range(len(shapes))))]
        )
    np.testing.assert_allclose(u(x), expected, atol=1e-11)


def test_a_quadratic_pyramid_is_refused(tmp_path):
    with pytest.raises(f2r.Fem2ReluError, match="pyramids"):
        f2r.write_solution(field_of_kind("pyramid", 13, "continuous"), tmp_path / "u.vtu")
    assert not list(tmp_path.iterdir())


# The reader takes uneven nodes in a straight cell for those of a polynomial in x, as spectral elements have them.
@pytest.mark.parametrize(("shape", "size", "kind"), [case for case in FIELDS_ON_CELLS if case != ("line", 3, "cubic")])
def test_a_field_on_cells_is_read_back_as_the_same(tmp_path, shape, size, kind):
    u = field_of_kind(shape, size, kind)
    f2r.write_solution(u, tmp_path / "u.vtu")
    read = f2r.read_function(tmp_path / "u.vtu")
    x, _ = vtk_samples(random_field(u.mesh), 50)
    np.testing.assert_allclose(read(x), u(x), atol=1e-11)
    assert read.jumps.any() == u.jumps.any() if isinstance(read, f2r.CellFunction) else not u.jumps.any()
