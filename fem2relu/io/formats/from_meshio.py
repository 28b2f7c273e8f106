"""Converting meshio's cells and meshes into the types of `io.contents`."""

import numpy as np

from fem2relu.errors import FileError
from fem2relu.geometry.cell_blocks import CellBlock, numbered_blocks
from fem2relu.geometry.reference_cells import POLYGON_SHAPES, SIDES
from fem2relu.io.contents.fields import Snapshot
from fem2relu.io.contents.raw_mesh import PhysicalGroup, RawMesh
from fem2relu.io.formats.meshio_adapter import MeshioMesh, TypedCells, typed_cells
from fem2relu.support.arrays import Ints, offsets


def shape_and_nodes(cell_type: str, nodes: Ints) -> tuple[str, Ints]:
    """The shape of the cells that meshio calls `cell_type`, and their nodes, once those are known to be a table."""
    shape = cell_type.rstrip("0123456789")
    if shape not in ("vertex", "polygon", *SIDES):
        raise FileError(f"{shape} cells are not supported. In ParaView, apply Tetrahedralize, and save the result.")
    if np.ndim(nodes) != 2 or nodes.dtype.kind not in "iu" or (shape == "polygon" and nodes.shape[1] < 3):
        raise ValueError(f"the {cell_type} cells are no table of whole numbers")
    if shape == "polygon":
        shape = POLYGON_SHAPES.get(nodes.shape[1], shape)
    return shape, nodes


def cell_blocks_of(cells: TypedCells) -> list[CellBlock]:
    """A block for each of meshio's that is not empty."""
    return numbered_blocks([shape_and_nodes(cell_type, nodes) for cell_type, nodes in cells if len(nodes)])


def cell_count_of(mesh: MeshioMesh) -> int:
    return sum(len(cell_block.data) for cell_block in mesh.cells)


def snapshot_of(mesh: MeshioMesh, first_number: int = 0) -> Snapshot:
    """The mesh, with meshio's sets as its groups. The file numbers its points and cells from `first_number`."""
    cell_blocks = cell_blocks_of(typed_cells(mesh.cells))
    cell_data = {name: np.concatenate(arrays) for name, arrays in mesh.cell_data.items() if len(arrays)}
    first_ids = offsets([len(cell_block.data) for cell_block in mesh.cells])
    groups = []
    for name, rows_by_block in mesh.cell_sets.items():
        pairs = zip(first_ids, rows_by_block, strict=False)
        ids = [first_id + np.asarray(rows, int) for first_id, rows in pairs if rows is not None]
        groups.append(PhysicalGroup(name, cells=np.concatenate(ids)))
    groups += [PhysicalGroup(name, nodes=np.asarray(nodes, int)) for name, nodes in mesh.point_sets.items()]
    node_numbers = first_number + np.arange(len(mesh.points)) if first_number else None
    cell_numbers = first_number + np.arange(cell_count_of(mesh)) if first_number else None
    raw = RawMesh(mesh.points, cell_blocks, groups, node_numbers, cell_numbers, cell_data=cell_data)
    return Snapshot(raw, mesh.point_data)
