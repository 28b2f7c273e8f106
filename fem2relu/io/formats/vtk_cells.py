"""The arrays of a VTK grid as a snapshot, whichever reader gave them."""

from collections.abc import Mapping

import numpy as np
from meshio._common import num_nodes_per_cell
from meshio._vtk_common import vtk_to_meshio_type

from fem2relu.errors import FileError
from fem2relu.io.formats.from_meshio import shaped
from fem2relu.io.meshes.contents import CellBlock, RawMesh, Snapshot, Stored
from fem2relu.io.meshes.markers import grouped
from fem2relu.support.arrays import Ints

_EMPTY, _POLY_VERTEX, _POLYLINE, _STRIP = 0, 2, 4, 6
_KINDS = vtk_to_meshio_type | {11: "voxel"}
#: The flags of a cell that another piece owns, that finer cells replace, or that is hidden.
_GHOST = 1 | 8 | 32


def vtk_snapshot(
    points: Stored,
    cells: Mapping[str, Stored],
    point_data: Mapping[str, Stored],
    cell_data: Mapping[str, Stored],
) -> Snapshot:
    """`cells` holds the connectivity, the offset of each cell's end, and the types."""
    connectivity, ends, types = (np.ravel(cells[key]) for key in ("connectivity", "offsets", "types"))
    sizes = np.diff(ends.astype(np.int64), prepend=0)
    if len(types) != len(sizes) or sizes.min(initial=0) < 0 or sizes.sum() != len(connectivity):
        raise ValueError("the connectivity, offsets and types of the cells do not fit together")
    cell_data = {name: values for name, values in cell_data.items() if len(values) == len(types)}
    if "vtkGhostType" in cell_data:
        types = np.where(cell_data["vtkGhostType"].ravel().astype(int) & _GHOST, _EMPTY, types)
    blocks = []
    for key, ids in grouped(sizes * 256 + types.astype(np.int64)).items():
        size, kind = divmod(key, 256)
        if kind not in (_EMPTY, _POLY_VERTEX):
            whole = len(ids) == len(types)
            nodes = connectivity if whole else connectivity[ends[ids, None].astype(np.int64) + np.arange(-size, 0)]
            blocks += _blocks(kind, nodes.reshape(len(ids), size), ids)
    return Snapshot(RawMesh(points, blocks, cell_data=cell_data), point_data)


def _blocks(kind: int, nodes: Ints, ids: Ints) -> list[CellBlock]:
    if kind in (_POLYLINE, _STRIP):
        shape, corners = ("line", 2) if kind == _POLYLINE else ("triangle", 3)
        chains = np.lib.stride_tricks.sliding_window_view(nodes, corners, axis=1)
        return [CellBlock(shape, chains.reshape(-1, corners), np.repeat(ids, chains.shape[1]))]
    name = _KINDS.get(kind, f"VTK type {kind}:")
    if num_nodes_per_cell.get(name, nodes.shape[1]) != nodes.shape[1]:
        raise FileError(f"cell {ids[0]} is a {name} but has {nodes.shape[1]} nodes. Correct the types of the cells.")
    return [CellBlock(*shaped(name, nodes), ids)]
