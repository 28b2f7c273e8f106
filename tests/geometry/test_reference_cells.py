"""The nodes of reference cells, against VTK's own."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from vtkmodules.vtkCommonDataModel import vtkLagrangeCurve, vtkLagrangeTetra, vtkLagrangeTriangle

from fem2relu.geometry.reference_cells import (
    MAX_DEGREE,
    SIMPLICES,
    in_reference_order,
    reference_corners,
    reference_nodes,
    simplex_degree,
    simplex_nodes,
)


@pytest.mark.parametrize("degree", range(1, MAX_DEGREE + 1))
@pytest.mark.parametrize(("dim", "vtk_class"), [(1, vtkLagrangeCurve), (2, vtkLagrangeTriangle), (3, vtkLagrangeTetra)])
def test_simplices_are_read_and_written_in_the_order_of_vtk(dim, vtk_class, degree):
    written = simplex_nodes(dim + 1, degree) / degree
    size = len(written)
    assert simplex_degree(SIMPLICES[dim], size) == degree
    assert np.array_equal(reference_nodes(SIMPLICES[dim], size), written)
    cell = vtk_class()
    cell.GetPointIds().SetNumberOfIds(size)
    cell.GetPoints().SetNumberOfPoints(size)
    cell.Initialize()
    assert np.allclose(np.reshape(cell.GetParametricCoords(), (size, 3))[:, :dim], written[:, 1:])


CELLS = [("line", 5), ("triangle", 7), ("triangle", 15), ("quad", 8), ("quad", 16), ("tetra", 15), ("tetra", 20)]
CELLS += [("pyramid", 13), ("wedge", 15), ("wedge", 18), ("hexahedron", 20), ("hexahedron", 27)]


@given(st.sampled_from(CELLS), st.integers(0, 999))
def test_any_order_of_nodes_is_found_from_the_coordinates(cell, seed):
    shape, size = cell
    rng = np.random.default_rng(seed)
    corners = reference_corners(shape, size)
    count, dim = corners.shape
    points = reference_nodes(shape, size) @ corners * rng.uniform(0.1, 10, dim) + rng.normal(size=dim)
    shuffled = np.r_[:count, count + rng.permutation(size - count)]
    assert in_reference_order(points, shape, shuffled[None]).tolist() == [list(range(size))]
