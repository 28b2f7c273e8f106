"""The mesh and fields of one VTK data set, whether it came from a file in one of VTK's formats or from memory."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from fem2relu.errors import Fem2ReluError, FileError
from fem2relu.geometry.cell_blocks import CellBlock
from fem2relu.io.contents.field_names import ON_CELLS, distinct_names
from fem2relu.io.contents.fields import FieldSeries, FileContents, Location, Snapshot
from fem2relu.io.contents.other_nodes import NodeChange, OtherNodes
from fem2relu.io.contents.raw_mesh import RawMesh, Stored
from fem2relu.io.formats.vtk_cells import FlatCells, cell_tables, mesh_of_cells
from fem2relu.io.formats.vtk_high_order import (
    BEZIER_SHAPES,
    IMPLIED_DEGREES,
    SWEPT_LAGRANGE_SHAPES,
    has_mixed_degrees,
    node_changes,
    refuse_rational_cells,
)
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
#: The roles of the arrays that belong to the cells themselves, and are no fields. Such an array may have any name in a
#: file, so readers call it by its role.
DEGREES = "HigherOrderDegrees"
WEIGHTS = "RationalWeights"
ROLES = (DEGREES, WEIGHTS)


class VtkArray(NamedTuple):
    """An array of point data or cell data, which may not have been decoded yet."""

    name: str
    components: int
    #: NumPy's letter for the type of the numbers, or "U" for text.
    kind: str
    #: Gives (rows,) or (rows, components).
    read: Callable[[], Stored]
    #: A name for each component, which may be empty. Or none at all.
    component_names: tuple[str, ...] = ()

    @classmethod
    def of(cls, name: str, values: Stored, component_names: tuple[str, ...] = ()) -> "VtkArray":
        """The array of the numbers `values`, which are (rows,) or (rows, components)."""
        return cls(name, values.shape[1] if values.ndim > 1 else 1, values.dtype.kind, lambda: values, component_names)


def kind_not_read(kind: str) -> FileError:
    """The error for a file with a kind of data set that no reader takes, such as an AMR grid."""
    return FileError(f"this holds a {kind!r}, which is not read. In ParaView, apply Merge Blocks, and save as .vtu.")


def data_set_contents(
    points: Stored, cells: FlatCells, point_arrays: Sequence[VtkArray], cell_arrays: Sequence[VtkArray]
) -> FileContents:
    """The steady contents of a data set, without its ghost cells and hidden cells."""
    at_points, on_cells = _numeric(point_arrays), _numeric(cell_arrays)
    degrees = _read_rows(on_cells.pop(DEGREES), len(cells.types)) if DEGREES in on_cells else None
    cell_data, notes = _cell_data(on_cells, len(cells.types))
    cells, left_out = _without_ghosts(len(points), cells, point_arrays, cell_arrays)
    mesh, other_nodes = _mesh(points, cells, degrees, at_points.pop(WEIGHTS, None))
    mesh = replace(mesh, cell_data=cell_data, notes=(*notes, *left_out))

    fields = {}
    for name, array in at_points.items():
        carried = array if other_nodes is None else array._replace(read=partial(_carried, other_nodes, array))
        fields[name] = _field(mesh, name, carried, "nodes")
    for name, array in on_cells.items():
        decoded = array._replace(read=partial(cell_data.__getitem__, name)) if name in cell_data else array
        fields[name + ON_CELLS] = _field(mesh, name + ON_CELLS, decoded, "cells")
    text_arrays = tuple(array.name for array in (*point_arrays, *cell_arrays) if array.kind == "U")
    return FileContents(mesh, fields, text_arrays=text_arrays)


def _without_ghosts(
    point_count: int, cells: FlatCells, point_arrays: Sequence[VtkArray], cell_arrays: Sequence[VtkArray]
) -> tuple[FlatCells, list[str]]:
    """The cells, with the ghosts and the hidden ones as empty cells, and notes on those."""
    cell_count = len(cells.types)
    is_ghost = _flagged(cell_arrays, _GHOST_TYPE, _GHOST_CELL, cell_count)
    for name in _GHOST_LEVELS:
        is_ghost |= _flagged(cell_arrays, name, ~0, cell_count)
    is_hidden = _flagged(cell_arrays, _GHOST_TYPE, _HIDDEN_CELL, cell_count)
    hidden_points = _flagged(point_arrays, _GHOST_TYPE, _HIDDEN_POINT, point_count)
    if hidden_points.any():
        hidden_so_far = np.r_[0, np.cumsum(hidden_points[cells.connectivity])]
        is_hidden |= np.diff(hidden_so_far[cells.ends], prepend=0) > 0
    notes = []
    if is_ghost.any():
        notes.append("Left out the ghost cells, which are copies of the cells of other pieces.")
    if is_hidden.any():
        notes.append("Left out the cells that the file marks as hidden.")
    return cells.without(is_ghost | is_hidden), notes


def _mesh(
    points: Stored, cells: FlatCells, degrees: Stored | None, weights: VtkArray | None
) -> tuple[RawMesh, OtherNodes | None]:
    """The mesh, and the change of its nodes if it has Bézier cells or cells with a degree for each axis."""
    changing = np.isin(cells.types, [*BEZIER_SHAPES, *IMPLIED_DEGREES])
    if degrees is not None:
        changing |= has_mixed_degrees(cells.types, degrees)
    mesh = mesh_of_cells(points, cells.without(changing))
    if not changing.any():
        return mesh, None
    changes: list[NodeChange] = []
    for vtk_type, nodes, ids in cell_tables(cells.without(~changing)):
        cell_block = CellBlock((BEZIER_SHAPES | SWEPT_LAGRANGE_SHAPES)[vtk_type], nodes, ids)
        is_bezier = vtk_type in BEZIER_SHAPES
        if is_bezier and weights is not None:
            refuse_rational_cells(cell_block, _read_rows(weights, len(points)))
        implied = IMPLIED_DEGREES.get(vtk_type)
        own_degrees = degrees if implied is None else np.broadcast_to(implied, (len(cells.types), 3))
        changes += node_changes(points, cell_block, own_degrees, is_bezier)
    other_nodes = OtherNodes(mesh, changes)
    return other_nodes.mesh, other_nodes


def _carried(other_nodes: OtherNodes, array: VtkArray) -> Stored:
    return other_nodes.carried(array.read())


def _numeric(arrays: Sequence[VtkArray]) -> dict[str, VtkArray]:
    """The arrays of numbers, by names that differ."""
    numeric = [array for array in arrays if array.kind != "U"]
    names = distinct_names(array.name or f"array {i}" for i, array in enumerate(numeric))
    return dict(zip(names, numeric, strict=True))


def _field(mesh: RawMesh, name: str, array: VtkArray, location: Location) -> FieldSeries:
    read = cache(array.read)
    series = FieldSeries(array.components, array.kind != "f", (), lambda _: Snapshot(mesh, {name: read()}), location)
    return series.with_component_names(array.component_names)


def _cell_data(arrays: Mapping[str, VtkArray], cell_count: int) -> tuple[dict[str, Stored], list[str]]:
    """The arrays that have a row for each cell, and a note on those that have not."""
    cell_data = {}
    unreadable = []
    for name, array in arrays.items():
        try:
            cell_data[name] = _read_rows(array, cell_count)
        except (Fem2ReluError, ValueError):
            unreadable.append(name)
    return cell_data, [f"Left out cell data that cannot be read: {listed(unreadable)}."] if unreadable else []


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
            flagged |= (_read_rows(array, row_count).ravel().astype(np.int64) & bits) != 0
    return flagged
