"""From clean cells to a `Mesh` of conforming simplices, with the file's named parts."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fem2relu.errors import MeshError
from fem2relu.fem.cell_mesh import CellMesh
from fem2relu.fem.mesh import Mesh
from fem2relu.geometry.cell_blocks import merged_blocks
from fem2relu.geometry.reference_cells import SIMPLICES, simplex_degree
from fem2relu.io.contents.markers import with_markers
from fem2relu.io.contents.raw_mesh import RawMesh
from fem2relu.io.meshes.cleaning import CleanCells, Seams, checked_seams, clean, points_in_use
from fem2relu.io.meshes.cutting import split_into_simplices, with_hanging_nodes_mended
from fem2relu.io.meshes.file_cells import POLYTOPES, cell_corners, file_cells, file_origin
from fem2relu.io.meshes.flattening import not_flat
from fem2relu.io.meshes.node_layout import NodeLayout, node_layout
from fem2relu.io.meshes.physical_groups import CleanNumbering, mesh_with_groups
from fem2relu.support.arrays import Ints
from fem2relu.support.text import counted


def mesh_of(raw: RawMesh, name: str, *, split: bool, seams: Seams, reuse: Mesh | CellMesh | None = None) -> Mesh:
    """The valid mesh in `raw`, from the file `name`. That is `reuse` itself, if it has the same points and cells."""
    raw = with_markers(raw)
    origin = file_origin(raw, name)
    work = clean(raw, origin, file_cells(raw, origin), checked_seams(seams))
    if not work.fills_space:
        raise not_flat(work.points, work.dim, work.origin)
    layouts = node_layouts(work)
    curved = _curved_cells(work, layouts)
    if curved and not split:
        raise work.origin.error(
            f"the mesh has {curved}. Pass --split (split=True) to cut it into straight simplices through all of its "
            "nodes. That changes the domain a little."
        )
    reason = reason_to_split(work, layouts)
    pieces = split_into_simplices(work, reason) if reason else work
    has_flat_sides = not (curved or any(cell_block.shape == "polyhedron" for cell_block in work.cell_blocks))
    uncut = work if has_flat_sides and work.dim == 3 else pieces
    try:
        return _conforming_mesh(pieces, uncut, seams == "crack", reuse)
    except MeshError:
        # Simplices only show that they overlap. `CellMesh` raises a better error if their own cell is twisted.
        if others := [block for block in work.cell_blocks if block.shape not in (*POLYTOPES, *SIMPLICES)]:
            CellMesh(work.points, list(map(cell_corners, others)), work.origin)
        raise


def _conforming_mesh(pieces: CleanCells, uncut: CleanCells, cracks: bool, reuse: Mesh | CellMesh | None) -> Mesh:
    """The mesh of the simplices `pieces`. If nodes hang, the straight cells `uncut` of the same domain are cut anew."""
    try:
        return simplex_mesh(pieces, cracks=cracks, reuse=reuse)[0]
    except MeshError:
        # The search for hanging nodes is slow, so it waits until the cells are known not to conform.
        mended = with_hanging_nodes_mended(uncut, cracks=cracks)
        if mended is None:
            raise
    return simplex_mesh(mended, cracks=cracks, reuse=reuse)[0]


def node_layouts(work: CleanCells) -> list[NodeLayout]:
    """The layout of each block."""
    return [node_layout(work.points, cell_block, work.rounding) for cell_block in work.cell_blocks]


def reason_to_split(work: CleanCells, layouts: Sequence[NodeLayout]) -> str:
    """What keeps the cells from being straight simplices of one degree, such as "4 quad cells". Empty if nothing."""
    counts: dict[str, int] = {}
    for cell_block in work.cell_blocks:
        if not simplex_degree(cell_block.shape, cell_block.size):
            counts[cell_block.shape] = counts.get(cell_block.shape, 0) + len(cell_block.ids)
    if counts:
        return " and ".join(counted(count, f"{shape} cell") for shape, count in counts.items())
    if len(work.cell_blocks) > 1:
        return f"{SIMPLICES[work.dim]} cells of different degrees"
    return _curved_cells(work, layouts)


def _curved_cells(work: CleanCells, layouts: Sequence[NodeLayout]) -> str:
    """As in "3 curved cells (the first is cell 7)". Empty if there are none."""
    ids = np.concatenate([block.ids[layout.curved] for block, layout in zip(work.cell_blocks, layouts, strict=True)])
    return counted(len(ids), "curved cell", work.origin.cell(ids.min())) if len(ids) else ""


def simplex_mesh(work: CleanCells, *, cracks: bool = False, reuse: Mesh | CellMesh | None = None) -> tuple[Mesh, Ints]:
    """The mesh of the corners of simplices, block after block, and (nodes,): the point that each of its nodes is."""
    (simplices,) = merged_blocks(map(cell_corners, work.cell_blocks))
    node_points, node_of_point = points_in_use([simplices.nodes], len(work.points))
    points = work.points[node_points]
    cells = node_of_point[simplices.nodes]
    if isinstance(reuse, Mesh) and np.array_equal(reuse.points, points) and np.array_equal(reuse.cells, cells):
        return reuse, node_points

    facets = [
        cell_block._replace(nodes=node_of_point[cell_block.nodes[:, : work.dim]])
        for cell_block in work.facets
        if cell_block.shape == SIMPLICES[work.dim - 1]
    ]
    repeated_ids = [np.column_stack([repeats.cell_block.ids, repeats.original_ids]) for repeats in work.repeated]
    repeated = np.concatenate([np.empty((0, 2), np.int64), *repeated_ids])
    numbering = CleanNumbering(simplices.ids, repeated, facets, node_of_point[work.point_of_row])
    cell_numbers = simplices.ids if work.raw.cell_numbers is None else work.raw.cell_numbers[simplices.ids]
    origin = replace(work.origin, node_numbers=work.node_numbers[node_points], cell_numbers=cell_numbers)
    return mesh_with_groups(points, cells, origin, work.raw.groups, numbering, cracks=cracks), node_points
