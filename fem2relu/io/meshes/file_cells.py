"""All cells of a file as blocks, the polyhedra too, once they are known to use only points that exist."""

from collections.abc import Sequence

import numpy as np

from fem2relu.errors import MeshError
from fem2relu.fem.origin import Origin
from fem2relu.geometry.cell_blocks import CellBlock, merged_blocks
from fem2relu.geometry.reference_cells import reference_corners
from fem2relu.io.contents.raw_mesh import Polyhedra, RawMesh
from fem2relu.io.meshes.polygons import blocks_by_size, with_convex_as
from fem2relu.support.ragged import Ragged

#: The shapes that have any number of corners, and no shape functions.
POLYTOPES = ("polygon", "polyhedron")


def file_origin(raw: RawMesh, name: str) -> Origin:
    """What names the points and the cell ids of `raw` as the file `name` does."""
    node_numbers = np.arange(len(raw.points)) if raw.node_numbers is None else raw.node_numbers
    return Origin(name, node_numbers, raw.cell_numbers, notes=raw.notes)


def file_cells(raw: RawMesh, origin: Origin) -> list[CellBlock]:
    """The cells of all dimensions. A polyhedron's row lists each of its nodes once; its faces stay in `raw`."""
    cell_blocks = merged_blocks(raw.cell_blocks)
    if raw.polyhedra is not None:
        cell_blocks += _polyhedron_blocks(raw.polyhedra)
    if not any(cell_block.dim for cell_block in cell_blocks):
        raise origin.error("there are no cells, only points. Mesh the geometry, and export its cells too.")
    for cell_block in cell_blocks:
        if not cell_block.refers_within(len(raw.points)):
            raise _undefined_point(raw, cell_block, origin)
    return with_convex_as("polygon", raw.points, cell_blocks)


def highest_cells(cell_blocks: Sequence[CellBlock]) -> list[CellBlock]:
    """The blocks of the highest dimension."""
    dim = max(cell_block.dim for cell_block in cell_blocks)
    return [cell_block for cell_block in cell_blocks if cell_block.dim == dim]


def corner_count(cell_block: CellBlock) -> int:
    """How many of the nodes of each cell are corners. They come first."""
    if cell_block.shape in POLYTOPES:
        return cell_block.size
    return len(reference_corners(cell_block.shape, cell_block.size))


def cell_corners(cell_block: CellBlock) -> CellBlock:
    """The same cells with their corners alone."""
    return cell_block._replace(nodes=np.ascontiguousarray(cell_block.nodes[:, : corner_count(cell_block)]))


def _polyhedron_blocks(polyhedra: Polyhedra) -> list[CellBlock]:
    """The distinct nodes of each polyhedron, in one block for each number of them."""
    faces = polyhedra.nodes_of_faces.take(polyhedra.faces_of_cells.items)
    nodes = Ragged(faces.starts[polyhedra.faces_of_cells.starts], faces.items)
    # The nodes are not checked yet, so they are counted by their ranks.
    distinct, ranks = np.unique(nodes.items, return_inverse=True)
    ranks_once = Ragged.of(nodes.sizes, ranks).as_sets(len(distinct))
    return blocks_by_size("polyhedron", Ragged(ranks_once.starts, distinct[ranks_once.items]), polyhedra.ids)


def _undefined_point(raw: RawMesh, cell_block: CellBlock, origin: Origin) -> MeshError:
    """The error that names the first cell of the block that refers to a point that `raw` lacks."""
    count = len(raw.points)
    row, column = np.argwhere((cell_block.nodes < 0) | (cell_block.nodes >= count))[0]
    if raw.node_numbers is None:
        point = f"point {cell_block.nodes[row, column]}, but the {count:,} points count from 0"
    else:
        point = "a node that is not defined"
    return origin.error(f"{origin.cell(cell_block.ids[row])} refers to {point}. Correct the indices of the cells.")
