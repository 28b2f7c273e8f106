"""Data sets of VTK and PyVista in memory. This module imports VTK, so it is loaded only when one is given."""

from collections.abc import Iterator

import numpy as np
from vtkmodules import vtkCommonCore as core
from vtkmodules import vtkCommonDataModel as model
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkFiltersCore import vtkAppendFilter

from fem2relu.errors import InputError
from fem2relu.io.contents.fields import FileContents
from fem2relu.io.contents.pieces import joined_parts
from fem2relu.io.contents.raw_mesh import Stored
from fem2relu.io.formats.vtk_cells import (
    NO_CELLS,
    POLYDATA_TYPES,
    FlatCells,
    concatenated_cells,
    grid_cell_count,
    grid_cells,
    grid_points,
    image_points,
)
from fem2relu.io.formats.vtk_data_set import DEGREES, WEIGHTS, VtkArray, data_set_contents
from fem2relu.io.formats.vtk_polyhedra import FaceTables
from fem2relu.io.reading import check_size

_GRIDS = (model.vtkImageData, model.vtkRectilinearGrid, model.vtkStructuredGrid)


def object_contents(data: model.vtkDataObject) -> FileContents:
    """A copy of what a data set holds. The blocks of a composite one are the parts of one mesh."""
    parts = [_contents(leaf) for leaf in _leaves(data) if leaf.GetNumberOfPoints()]
    return joined_parts(parts or [data_set_contents(np.empty((0, 3)), NO_CELLS, [], [])])


def _leaves(data: model.vtkDataObject) -> Iterator[model.vtkDataSet]:
    if isinstance(data, model.vtkDataSet):
        yield data
    elif isinstance(data, model.vtkDataObjectTree) and not data.IsA("vtkAMRDataObject"):
        blocks = data.NewIterator()
        blocks.InitTraversal()
        while not blocks.IsDoneWithTraversal():
            yield from _leaves(blocks.GetCurrentDataObject())
            blocks.GoToNextItem()
    else:
        raise InputError(f"a {data.GetClassName()} is not read. Convert it to an unstructured grid first.")


def _contents(data: model.vtkDataSet) -> FileContents:
    check_size(points=data.GetNumberOfPoints(), cells=data.GetNumberOfCells())
    if isinstance(data, _GRIDS):
        points, cells = _grid(data)
    elif isinstance(data, model.vtkPolyData):
        sections = zip(
            (data.GetVerts(), data.GetLines(), data.GetPolys(), data.GetStrips()), POLYDATA_TYPES, strict=True
        )
        points = _numbers(data.GetPoints().GetData())
        cells = concatenated_cells([FlatCells.of_type(*_lists(section), vtk_type) for section, vtk_type in sections])
    else:
        if not isinstance(data, model.vtkUnstructuredGrid):
            converter = vtkAppendFilter()
            converter.AddInputData(data)
            converter.Update()
            data = converter.GetOutput()
        points, cells = _numbers(data.GetPoints().GetData()), _listed_cells(data)
    return data_set_contents(points, cells, _arrays(data.GetPointData()), _arrays(data.GetCellData()))


def _grid(data: model.vtkImageData | model.vtkRectilinearGrid | model.vtkStructuredGrid) -> tuple[Stored, FlatCells]:
    indices = [range(first, last + 1) for first, last in np.reshape(data.GetExtent(), (3, 2))]
    shape = [len(axis) for axis in indices]
    grid_cell_count(shape)
    points: Stored
    if isinstance(data, model.vtkImageData):
        direction = [data.GetDirectionMatrix().GetElement(*place) for place in np.ndindex(3, 3)]
        points = image_points(indices, *map(np.array, (data.GetOrigin(), data.GetSpacing(), direction)))
    elif isinstance(data, model.vtkRectilinearGrid):
        points = grid_points(*map(_numbers, (data.GetXCoordinates(), data.GetYCoordinates(), data.GetZCoordinates())))
    else:
        points = _numbers(data.GetPoints().GetData())
    return points, grid_cells(shape)


def _listed_cells(data: model.vtkUnstructuredGrid) -> FlatCells:
    if not data.GetNumberOfCells():
        return NO_CELLS
    # The method that gives the array of the types has another name in each version, and this one serves in all.
    types = np.fromiter(map(data.GetCellType, range(data.GetNumberOfCells())), np.int64)
    faces = data.GetPolyhedronFaces()
    tables = None if faces is None else FaceTables(*_lists(faces), *_lists(data.GetPolyhedronFaceLocations()))
    return FlatCells(*_lists(data.GetCells()), types, tables)


def _lists(cells: model.vtkCellArray) -> tuple[Stored, Stored]:
    """The items of all lists, end to end, and where each list ends."""
    return _numbers(cells.GetConnectivityArray()), _numbers(cells.GetOffsetsArray())[1:]


def _numbers(array: core.vtkDataArray) -> Stored:
    """A copy of the numbers, so that later changes to the data set do not reach them."""
    # Bits, and arrays that compute their values, are copied into an ordinary array first.
    plain = core.vtkDataArray.CreateDataArray(
        core.VTK_UNSIGNED_CHAR if array.IsA("vtkBitArray") else array.GetDataType()
    )
    plain.DeepCopy(array)
    return np.array(vtk_to_numpy(plain))


def _arrays(data: model.vtkDataSetAttributes) -> list[VtkArray]:
    roles: dict[int, str] = {data.HIGHERORDERDEGREES: DEGREES, data.RATIONALWEIGHTS: WEIGHTS}
    arrays = []
    for position in range(data.GetNumberOfArrays()):
        array = data.GetAbstractArray(position)
        name = roles.get(data.IsArrayAnAttribute(position), array.GetName() or "")
        if isinstance(array, core.vtkDataArray):
            component_names = tuple(array.GetComponentName(i) or "" for i in range(array.GetNumberOfComponents()))
            arrays.append(VtkArray.of(name, _numbers(array), component_names))
        else:
            arrays.append(VtkArray.of(name, np.empty(0, str)))
    return arrays
