"""VTK's flat arrays of cells as blocks of one shape each, whichever reader gave them."""

from collections.abc import Mapping

import numpy as np

from fem2relu.errors import FileError
from fem2relu.io.contents.fields import Snapshot
from fem2relu.io.contents.markers import positions_by_value
from fem2relu.io.contents.raw_mesh import CellBlock, RawMesh, Stored
from fem2relu.io.formats.from_meshio import shape_and_nodes
from fem2relu.io.formats.meshio_adapter import nodes_per_cell, vtk_cell_type
from fem2relu.support.arrays import Ints

# VTK's numbers for the types of cells that are not read as they are.
_EMPTY_CELL = 0
_POLY_VERTEX = 2
_POLY_LINE = 4
_TRIANGLE_STRIP = 6
# VTK stores a type in one byte.
_TYPE_COUNT = 256
#: The bits of vtkGhostType for a cell that another piece owns, that finer cells replace, and that is hidden.
_GHOST_BITS = 1 | 8 | 32


def vtk_snapshot(
    points: Stored, cells: Mapping[str, Stored], point_data: Mapping[str, Stored], cell_data: Mapping[str, Stored]
) -> Snapshot:
    """The mesh and fields of one unstructured grid, without its ghost cells.

    `cells` has VTK's three arrays. A triangle and a line might have the "connectivity" [0, 1, 2, 2, 3], the "offsets"
    [3, 5] at which they end in it, and the "types" [5, 3].
    """
    connectivity = np.ravel(cells["connectivity"])
    ends = np.ravel(cells["offsets"]).astype(np.int64)
    types = np.ravel(cells["types"]).astype(np.int64)
    sizes = np.diff(ends, prepend=0)
    if len(types) != len(sizes) or sizes.min(initial=0) < 0 or sizes.sum() != len(connectivity):
        raise ValueError("the connectivity, offsets and types of the cells do not fit together")
    cell_data = {name: values for name, values in cell_data.items() if len(values) == len(types)}
    if "vtkGhostType" in cell_data:
        is_ghost = cell_data["vtkGhostType"].ravel().astype(int) & _GHOST_BITS
        types = np.where(is_ghost, _EMPTY_CELL, types)

    cell_blocks = []
    for size_and_type, ids in positions_by_value(sizes * _TYPE_COUNT + types).items():
        size, vtk_type = divmod(size_and_type, _TYPE_COUNT)
        if vtk_type in (_EMPTY_CELL, _POLY_VERTEX):
            continue
        if len(ids) == len(types):
            nodes = connectivity.reshape(len(ids), size)
        else:
            nodes = connectivity[ends[ids, None] + np.arange(-size, 0)]
        cell_blocks.append(_cell_block(vtk_type, nodes, ids))
    return Snapshot(RawMesh(points, cell_blocks, cell_data=cell_data), point_data)


def _cell_block(vtk_type: int, nodes: Ints, ids: Ints) -> CellBlock:
    """The block of the cells `nodes` (cells, size), all of one type."""
    if vtk_type == _POLY_LINE:
        return _chained_simplices("line", 2, nodes, ids)
    if vtk_type == _TRIANGLE_STRIP:
        return _chained_simplices("triangle", 3, nodes, ids)
    cell_type = vtk_cell_type(vtk_type) or f"VTK type {vtk_type}:"
    size = nodes.shape[1]
    if nodes_per_cell(cell_type) not in (None, size):
        raise FileError(f"cell {ids[0]} is a {cell_type} but has {size} nodes. Correct the types of the cells.")
    return CellBlock(*shape_and_nodes(cell_type, nodes), ids)


def _chained_simplices(shape: str, corner_count: int, nodes: Ints, ids: Ints) -> CellBlock:
    """A simplex for every `corner_count` consecutive nodes of each cell, with that cell's id."""
    windows = np.lib.stride_tricks.sliding_window_view(nodes, corner_count, axis=1)
    return CellBlock(shape, windows.reshape(-1, corner_count), np.repeat(ids, windows.shape[1]))
