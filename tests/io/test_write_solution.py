"""A solution written as VTU is the same function to VTK."""

import numpy as np
import pytest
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
