"""meshio's meshes as snapshots."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fem2relu.errors import FileError
from fem2relu.io.meshes.cells import SIDES
from fem2relu.io.meshes.contents import CellBlock, Part, RawMesh, Snapshot, numbered
from fem2relu.support.arrays import Ints

_LAGRANGE = {"curve": "line", "quadrilateral": "quad", "tetrahedron": "tetra"}


def shaped(kind: str, nodes: Ints) -> tuple[str, Ints]:
    """The shape of the cells that meshio calls `kind`, and their nodes with the corners in cyclic order."""
    if kind in ("pixel", "voxel"):
        return "quad" if kind == "pixel" else "hexahedron", nodes[:, [0, 1, 3, 2, 4, 5, 7, 6][: nodes.shape[1]]]
    name = kind.lower().removeprefix("vtk_lagrange_").rstrip("0123456789")
    shape = _LAGRANGE.get(name, name)
    if shape not in ("vertex", "polygon", *SIDES):
        raise FileError(f"{name} cells are not supported. In ParaView, apply Tetrahedralize, and save the result.")
    if np.ndim(nodes) != 2 or nodes.dtype.kind not in "iu" or (shape == "polygon" and nodes.shape[1] < 3):
        raise ValueError(f"the {kind} cells are no table of whole numbers")
    return {3: "triangle", 4: "quad"}.get(nodes.shape[1], shape) if shape == "polygon" else shape, nodes


def blocks_of(cells: Sequence[Any]) -> list[CellBlock]:
    return numbered([shaped(block.type, block.data) for block in cells if len(block.data)])


def snapshot_of(mesh: Any, first_number: int = 0) -> Snapshot:
    """Parts come from meshio's sets. The file numbers its points and cells from `first_number`."""
    blocks = blocks_of(mesh.cells)
    starts = np.cumsum([0, *map(len, mesh.cells)])
    cell_data = {name: np.concatenate(arrays) for name, arrays in mesh.cell_data.items() if len(arrays)}
    parts = []
    for name, members in mesh.cell_sets.items():
        ids = [start + np.asarray(some, int) for start, some in zip(starts, members, strict=False) if some is not None]
        parts.append(Part(name, cells=np.concatenate(ids)))
    parts += [Part(name, nodes=np.asarray(nodes, int)) for name, nodes in mesh.point_sets.items()]
    nodes, cells = [
        np.arange(count) + first_number if first_number else None for count in (len(mesh.points), starts[-1])
    ]
    return Snapshot(RawMesh(mesh.points, blocks, parts, nodes, cells, cell_data=cell_data), mesh.point_data)
