"""The mesh and fields of one VTK data set, whether it came from XML or from a legacy file."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from fem2relu.errors import Fem2ReluError
from fem2relu.io.contents.field_names import ON_CELLS, distinct_names
from fem2relu.io.contents.fields import FieldSeries, FileContents, Snapshot
from fem2relu.io.contents.raw_mesh import RawMesh, Stored
from fem2relu.io.formats.vtk_cells import EMPTY_CELL, FlatCells, cell_blocks_of_types, refuse_mixed_degrees
from fem2relu.support.arrays import Bools
from fem2relu.support.text import listed

_GHOST_TYPE = "vtkGhostType"
#: The bits of that array for a cell that another piece owns or finer cells replace, for a hidden cell, and for a
#: hidden point, which hides its cells.
_GHOST_CELL = 1 | 8
_HIDDEN_CELL = 32
_HIDDEN_POINT = 2
#: The arrays with which VTK before version 6.3, and VisIt, mark ghost cells by any number but 0.
_GHOST_LEVELS = ("vtkGhostLevels", "avtGhostZones")
_DEGREES = "HigherOrderDegrees"


class VtkArray(NamedTuple):
    """An array of point data or cell data, which may not have been decoded yet."""

    name: str
    components: int
    #: NumPy's letter for the type of the numbers, or "U" for text.
    kind: str
    #: Gives (rows,) or (rows, components).
    read: Callable[[], Stored]


def data_set_contents(
    points: Stored, cells: FlatCells, point_arrays: Sequence[VtkArray], cell_arrays: Sequence[VtkArray]
) -> FileContents:
    """The steady contents of a data set, without its ghost cells and hidden cells."""
    cell_count = len(cells.types)
    cell_data, unreadable = _cell_data(cell_arrays, cell_count)
    notes = [f"Left out cell data that cannot be read: {listed(unreadable)}."] if unreadable else []
    is_ghost = _flagged(cell_arrays, _GHOST_TYPE, _GHOST_CELL, cell_count)
    for name in _GHOST_LEVELS:
        is_ghost |= _flagged(cell_arrays, name, ~0, cell_count)
    is_hidden = _flagged(cell_arrays, _GHOST_TYPE, _HIDDEN_CELL, cell_count)
    hidden_points = _flagged(point_arrays, _GHOST_TYPE, _HIDDEN_POINT, len(points))
    if hidden_points.any():
        hidden_so_far = np.r_[0, np.cumsum(hidden_points[cells.connectivity])]
        is_hidden |= np.diff(hidden_so_far[cells.ends], prepend=0) > 0
    if is_ghost.any():
        notes.append("Left out the ghost cells, which are copies of the cells of other pieces.")
    if is_hidden.any():
        notes.append("Left out the cells that the file marks as hidden.")
    cells = cells._replace(types=np.where(is_ghost | is_hidden, EMPTY_CELL, cells.types))

    if _DEGREES in cell_data:
        refuse_mixed_degrees(cells.types, cell_data.pop(_DEGREES))
    mesh = RawMesh(points, cell_blocks_of_types(cells), cell_data=cell_data, notes=tuple(notes))
    fields = {name: _field(mesh, name, array) for name, array in _numeric(point_arrays).items()}
    for name, array in _numeric(cell_arrays).items():
        if name != _DEGREES:
            decoded = array._replace(read=partial(cell_data.__getitem__, name)) if name in cell_data else array
            fields[name + ON_CELLS] = _field(mesh, name + ON_CELLS, decoded)._replace(location="cells")
    text_arrays = tuple(array.name for array in (*point_arrays, *cell_arrays) if array.kind == "U")
    return FileContents(mesh, fields, text_arrays=text_arrays)


def _numeric(arrays: Sequence[VtkArray]) -> Mapping[str, VtkArray]:
    """The arrays of numbers, by names that differ."""
    numeric = [array for array in arrays if array.kind != "U"]
    names = distinct_names(array.name or f"array {i}" for i, array in enumerate(numeric))
    return dict(zip(names, numeric, strict=True))


def _field(mesh: RawMesh, name: str, array: VtkArray) -> FieldSeries:
    read = cache(array.read)
    return FieldSeries(array.components, array.kind != "f", (), lambda _: Snapshot(mesh, {name: read()}))


def _cell_data(arrays: Sequence[VtkArray], cell_count: int) -> tuple[dict[str, Stored], list[str]]:
    """The arrays of numbers that have a row for each cell, and the names of those that have not."""
    cell_data = {}
    unreadable = []
    for name, array in _numeric(arrays).items():
        try:
            cell_data[name] = _read_rows(array, cell_count)
        except (Fem2ReluError, ValueError):
            if name == _DEGREES:
                raise
            unreadable.append(name)
    return cell_data, unreadable


def _read_rows(array: VtkArray, row_count: int) -> Stored:
    values = array.read()
    if len(values) != row_count:
        raise ValueError(f"{array.name!r} has {len(values):,} values where {row_count:,} belong")
    return values


def _flagged(arrays: Sequence[VtkArray], name: str, bits: int, row_count: int) -> Bools:
    """(row_count,): marks the rows in which an array of this name has any of `bits`."""
    flagged = np.zeros(row_count, bool)
    for array in arrays:
        if array.name == name:
            flagged |= _read_rows(array, row_count).ravel().astype(np.int64) & bits != 0
    return flagged
