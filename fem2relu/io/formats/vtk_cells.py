"""VTK's cells as blocks of one shape each: those that are listed one by one, those of polydata, and those of grids."""

from collections.abc import Sequence
from itertools import product
from math import factorial, prod
from typing import NamedTuple

import numpy as np

from fem2relu.errors import FileError
from fem2relu.geometry.cell_blocks import CellBlock
from fem2relu.io.contents.grouping import rows_of_each
from fem2relu.io.contents.raw_mesh import NO_INDICES, Polyhedra, RawMesh, Stored
from fem2relu.io.formats.vtk_polyhedra import (
    POLYHEDRON,
    PRISM_BASES,
    FaceStreams,
    FaceTables,
    prisms,
    streamed_polyhedra,
)
from fem2relu.io.reading import check_size
from fem2relu.support.arrays import Bools, Floats, Ints, offsets
from fem2relu.support.ragged import Ragged

#: VTK's numbers for some types of cells.
EMPTY_CELL = 0
POLY_VERTEX = 2
POLY_LINE = 4
TRIANGLE_STRIP = 6
POLYGON = 7
#: The type of the cells in each section of polydata, in the order in which VTK numbers them.
POLYDATA_TYPES = (POLY_VERTEX, POLY_LINE, POLYGON, TRIANGLE_STRIP)
#: The type of the cells of a grid of each dimension: vertex, line, pixel and voxel.
_GRID_TYPES = (1, 3, 8, 11)
# VTK stores a type in one byte.
_TYPE_COUNT = 256

#: For each shape, the types that have it, with their numbers of nodes. None stands for any number.
_TYPES_BY_SHAPE: dict[str, dict[int, int | None]] = {
    "vertex": {1: 1},
    "line": {3: 2, 21: 3, 35: 4, 68: None},
    "triangle": {5: 3, 22: 6, 34: 7, 69: None},
    "polygon": {POLYGON: None},
    "quad": {8: 4, 9: 4, 23: 8, 28: 9, 70: None},
    "tetra": {10: 4, 24: 10, 71: None},
    "hexahedron": {11: 8, 12: 8, 25: 20, 29: 27, 33: 24, 72: None},
    "wedge": {13: 6, 26: 15, 32: 18, 73: None},
    "pyramid": {14: 5, 27: 13, 37: 19, 74: None},
}
_SHAPES_AND_SIZES = {
    number: (shape, size) for shape, types in _TYPES_BY_SHAPE.items() for number, size in types.items()
}
#: The names of the types that are not read.
_OTHER_TYPES = {
    36: "quadratic polygon",
    41: "convex point set",
    81: "Bézier pyramid",
}
#: VTK lists the corners of pixels and voxels row by row. These columns put them in cyclic order.
_CYCLIC_COLUMNS = [0, 1, 3, 2, 4, 5, 7, 6]


class FlatCells(NamedTuple):
    """Cells as VTK stores them. A triangle and a line might be [0, 1, 2, 2, 3], [3, 5] and [5, 3]."""

    #: The nodes of all cells, end to end.
    connectivity: Ints
    #: (cells,): where the nodes of each cell end.
    ends: Ints
    #: (cells,): VTK's number for the type of each.
    types: Ints
    #: The faces of the polyhedra. Without them, a polyhedron has its stream of faces in place of its nodes.
    faces: FaceTables | FaceStreams | None = None

    @classmethod
    def of_type(cls, connectivity: Ints, ends: Ints, vtk_type: int) -> "FlatCells":
        return cls(connectivity, ends, np.full(len(ends), vtk_type))

    def without(self, left_out: Bools) -> "FlatCells":
        """The same cells, with those that `left_out` marks as empty cells."""
        return self._replace(types=np.where(left_out, EMPTY_CELL, self.types)) if left_out.any() else self


NO_CELLS = FlatCells(NO_INDICES, NO_INDICES, NO_INDICES)


def concatenated_cells(sections: Sequence[FlatCells]) -> FlatCells:
    """The cells of all sections, one after the other."""
    starts = offsets([len(section.connectivity) for section in sections])
    return FlatCells(
        np.concatenate([section.connectivity.astype(np.int64) for section in sections]),
        np.concatenate([section.ends.astype(np.int64) + starts[i] for i, section in enumerate(sections)]),
        np.concatenate([section.types for section in sections]),
    )


def grid_cell_count(shape: Sequence[int]) -> int:
    """The cells of a grid with `shape` points along x, y and z. One is refused if its simplices would be too many."""
    if len(shape) != 3 or min(shape) < 0:
        raise ValueError(f"a grid cannot have {' by '.join(map(str, shape))} points")
    cell_count = prod(count - 1 for count in shape if count != 1) if min(shape) else 0
    check_size(points=prod(shape), cells=cell_count * factorial(sum(count > 1 for count in shape)))
    return cell_count


def grid_cells(shape: Sequence[int]) -> FlatCells:
    """The cells of a grid with `shape` points along x, y and z. In both points and cells, x runs fastest."""
    numbers = np.arange(prod(shape)).reshape(shape[::-1]).squeeze()
    corners = product([slice(-1), slice(1, None)], repeat=numbers.ndim)
    nodes = np.column_stack([np.ravel(numbers[corner]) for corner in corners])
    cell_count, size = nodes.shape
    return FlatCells(nodes.ravel(), size * np.arange(1, cell_count + 1), np.full(cell_count, _GRID_TYPES[numbers.ndim]))


def grid_block(shape: Sequence[int]) -> CellBlock:
    """The lines, quads or hexahedra of a grid with `shape` points along its one to three axes."""
    padded = [*shape, 1, 1][:3]
    if not grid_cell_count(padded):
        raise ValueError("a grid has no points")
    ((vtk_type, nodes, ids),) = cell_tables(grid_cells(padded))
    return _cell_block(vtk_type, nodes, ids)


def polygon_blocks(polygons: Ragged, ids: Ints) -> list[CellBlock]:
    """A block for each number of corners. Triangles are such."""
    tables = cell_tables(FlatCells.of_type(polygons.items, polygons.starts[1:], POLYGON))
    return [_cell_block(POLYGON, nodes, ids[rows]) for _, nodes, rows in tables]


def grid_points(*axes: Stored) -> Floats:
    """(points, axes): the points of the grid with these coordinates along x, y and so on. x runs fastest."""
    return np.column_stack([column.ravel() for column in np.meshgrid(*axes[::-1], indexing="ij")[::-1]])


def image_points(
    indices: Sequence[range], origin: Floats | None, spacing: Floats | None, direction: Floats | None
) -> Floats:
    """(points, 3): the points of an evenly spaced grid with these indices. `direction` is a matrix of nine numbers."""
    points = grid_points(*(np.arange(axis.start, axis.stop, dtype=float) for axis in indices))
    if spacing is not None:
        points *= spacing.reshape(3)
    if direction is not None:
        points = points @ direction.reshape(3, 3).T
    return points if origin is None else points + origin.reshape(3)


def mesh_of_cells(points: Stored, cells: FlatCells) -> RawMesh:
    """The mesh with a block for each type and number of nodes. Empty cells and sets of points are left out."""
    cell_blocks = []
    polyhedra = []
    ids = np.flatnonzero(cells.types == POLYHEDRON)
    for vtk_type, nodes, own_ids in cell_tables(cells.without(cells.types == POLYHEDRON)):
        if vtk_type in PRISM_BASES and nodes.shape[1] == 2 * PRISM_BASES[vtk_type]:
            polyhedra.append(prisms(nodes, own_ids))
        else:
            cell_blocks.append(_cell_block(vtk_type, nodes, own_ids))
    if len(ids) and cells.faces is not None:
        polyhedra.append(cells.faces.polyhedra(ids))
    elif len(ids):
        polyhedra.append(streamed_polyhedra(cells.connectivity, np.r_[0, cells.ends.astype(np.int64)][ids], ids))
    return RawMesh(points, cell_blocks, polyhedra=Polyhedra.joined(polyhedra))


def cell_tables(cells: FlatCells) -> list[tuple[int, Ints, Ints]]:
    """The cells of each type and number of nodes, as they are stored: that type, their nodes and their ids."""
    connectivity = cells.connectivity
    ends = cells.ends.astype(np.int64)
    types = cells.types.astype(np.int64)
    sizes = np.diff(ends, prepend=0)
    if len(types) != len(sizes) or sizes.min(initial=0) < 0 or sizes.sum() != len(connectivity):
        raise ValueError("the connectivity, offsets and types of the cells do not fit together")
    if connectivity.dtype.kind not in "iu":
        raise ValueError("the nodes of the cells are no whole numbers")
    if not len(types):
        return []
    if not 0 <= types.min() <= types.max() < _TYPE_COUNT:
        raise ValueError(f"the types of the cells run from {types.min()} to {types.max()}")

    kinds = sizes * _TYPE_COUNT + types
    tables: list[tuple[int, Ints, Ints]] = []
    for kind, ids in rows_of_each(kinds):
        size, vtk_type = divmod(kind, _TYPE_COUNT)
        if vtk_type in (EMPTY_CELL, POLY_VERTEX):
            continue
        if len(ids) == len(types):
            nodes = connectivity.reshape(len(ids), size)
        else:
            nodes = connectivity[ends[ids, None] + np.arange(-size, 0)]
        tables.append((vtk_type, nodes, ids))
    return tables


def _cell_block(vtk_type: int, nodes: Ints, ids: Ints) -> CellBlock:
    """The block of the cells `nodes` (cells, size), all of one type."""
    if vtk_type == POLY_LINE:
        return _chained_simplices("line", 2, nodes, ids)
    if vtk_type == TRIANGLE_STRIP:
        return _chained_simplices("triangle", 3, nodes, ids)
    if vtk_type not in _SHAPES_AND_SIZES:
        name = _OTHER_TYPES.get(vtk_type, f"VTK type {vtk_type}")
        raise FileError(f"{name} cells are not supported. In ParaView, apply Tetrahedralize, and save the result.")
    shape, expected_size = _SHAPES_AND_SIZES[vtk_type]
    size = nodes.shape[1]
    least_size = min(filter(None, _TYPES_BY_SHAPE[shape].values()), default=3)
    if expected_size not in (None, size) or size < least_size:
        raise FileError(f"cell {ids[0]} is a {shape} but has {size} nodes. Correct the types of the cells.")
    if vtk_type in _GRID_TYPES[2:]:
        nodes = nodes[:, _CYCLIC_COLUMNS[:size]]
    if (shape, size) == ("polygon", 3):
        shape = "triangle"
    return CellBlock(shape, nodes, ids)


def _chained_simplices(shape: str, corner_count: int, nodes: Ints, ids: Ints) -> CellBlock:
    """A simplex for every `corner_count` consecutive nodes of each cell, with that cell's id."""
    starts = np.arange(nodes.shape[1] - corner_count + 1)
    windows = nodes[:, starts[:, None] + np.arange(corner_count)]
    return CellBlock(shape, windows.reshape(-1, corner_count), np.repeat(ids, len(starts)))
