"""The stages of the clean-up that cut cells into simplices: only those that have no shape functions, or all."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from fem2relu.geometry.cell_blocks import CellBlock, merged_blocks
from fem2relu.geometry.reference_cells import SIMPLICES
from fem2relu.geometry.splitting import split_cells
from fem2relu.io.contents.raw_mesh import Polyhedra
from fem2relu.io.meshes.centres import Centres
from fem2relu.io.meshes.cleaning import NO_VOLUME, CleanCells, without_flat_and_repeated_cells
from fem2relu.io.meshes.file_cells import cell_corners, corner_count
from fem2relu.io.meshes.polygons import cut_polygons, refusal_of_cell, with_convex_as, without_collapsed_edges
from fem2relu.io.meshes.polyhedra import as_polyhedra, cut_polyhedra
from fem2relu.support.ragged import Ragged
from fem2relu.support.text import counted


def with_polytopes_cut(work: CleanCells) -> CleanCells:
    """Cells with polygons or polyhedra among them, with those cut from their centres. A note defines the field."""
    if work.dim == 2:
        work = _with_concave_quads_as_polygons(work)
        polygons = counted(_count(work, "polygon"), "polygon")
        work = _with_polygons_cut(work, from_centres=True).noted(
            f"Cut {polygons} into triangles, on which a nodal field is linear. They meet at the polygon's centre, "
            "where it is the mean of the values at the corners, or else at its corners if it is far from convex."
        )
    else:
        count = _count(work, "polyhedron")
        pyramid_count = _count(work, "pyramid")
        work = _with_polyhedra_cut(work, with_others=False).noted(
            f"Cut {count:,} {'polyhedron' if count == 1 else 'polyhedra'} into tetrahedra, on which a nodal field is "
            "linear. They meet at the centres of faces and cells, where it is the mean of the values at the corners."
        )
        if _count(work, "pyramid") > pyramid_count:
            work = work.noted("Kept the quads that polyhedra share with other cells whole, as the bases of pyramids.")
    return without_flat_and_repeated_cells(work)


def split_into_simplices(work: CleanCells, reason: str) -> CleanCells:
    """The cells and facets as straight simplices through all of their nodes. `reason` is as in "4 quad cells"."""
    point_count = len(work.points)
    shapes = {cell_block.shape for cell_block in work.cell_blocks}
    if "polyhedron" in shapes:
        work = _with_polyhedra_cut(work, with_others=True)
    elif work.dim == 2:
        # In the plane, `split_cells` finds the inner corner of a quad by itself.
        work = work if work.fills_space else _with_concave_quads_as_polygons(work)
        work = _with_polygons_cut(work, from_centres=False)

    simplices, centres = split_cells(work.points, work.cell_blocks)
    if not merged_blocks(simplices):
        raise work.origin.error(NO_VOLUME)
    work = replace(work, cell_blocks=simplices, facets=split_cells(work.points, work.facets).cell_blocks)
    if centres:
        work = work.with_centres(Centres.means(Ragged.stacked([Ragged.rows(table) for table in centres])))
    note = f"Split the mesh into {work.cell_count:,} straight simplices, since it has {reason}."
    if added_count := len(work.points) - point_count:
        owners = "faces and cells" if "polyhedron" in shapes else "warped cells"
        note += f" Added {counted(added_count, 'node')} at the centres of {owners}."
    return without_flat_and_repeated_cells(work.noted(note))


def with_hanging_nodes_mended(work: CleanCells, *, cracks: bool) -> CleanCells | None:
    """Straight cells as simplices through their corners, cut so that no node hangs. None if none did."""
    # This takes long to import, and few meshes need it.
    from fem2relu.fem.conforming import conforming

    corners = [cell_corners(cell_block) for cell_block in (*work.cell_blocks, *work.facets)]
    points, simplices, _, note = conforming(work.points, corners, work.origin, cracks=cracks)
    if not note:
        return None
    mended = replace(
        work.with_points(points[len(work.points) :]),
        cell_blocks=[cell_block for cell_block in simplices if cell_block.dim == work.dim],
        facets=[cell_block for cell_block in simplices if cell_block.dim < work.dim],
    )
    if any(cell_block.shape not in SIMPLICES for cell_block in work.cell_blocks):
        note += f" Split the mesh into {mended.cell_count:,} straight simplices."
    return mended.noted(note)


def _count(work: CleanCells, shape: str) -> int:
    return sum(len(cell_block.ids) for cell_block in work.cell_blocks if cell_block.shape == shape)


def _with_concave_quads_as_polygons(work: CleanCells) -> CleanCells:
    """The same cells, with the quads that are not convex as polygons. Writers call any with four corners a quad."""
    return replace(work, cell_blocks=with_convex_as("quad", work.points, work.cell_blocks))


def _with_polygons_cut(work: CleanCells, *, from_centres: bool) -> CleanCells:
    polygons = [cell_block for cell_block in work.cell_blocks if cell_block.shape == "polygon"]
    if not polygons:
        return work
    others = [cell_block for cell_block in work.cell_blocks if cell_block.shape != "polygon"]
    triangles, centres = cut_polygons(
        work.points,
        without_collapsed_edges(polygons),
        partial(refusal_of_cell, work.origin, work.points),
        from_centres=from_centres,
    )
    work = _noting_lost_cells(work, polygons, triangles).with_centres(centres)
    return replace(work, cell_blocks=merged_blocks(others + triangles))


def _with_polyhedra_cut(work: CleanCells, *, with_others: bool) -> CleanCells:
    """Cut the polyhedra and the facets. `with_others` cuts the other cells of degree 1 too, so that faces match."""
    polytopes = []
    linear_solids = []
    others = []
    for cell_block in work.cell_blocks:
        if cell_block.shape == "polyhedron":
            polytopes.append(cell_block)
        elif with_others and cell_block.shape != "tetra" and cell_block.size == corner_count(cell_block):
            linear_solids.append(cell_block)
        else:
            others.append(cell_block)
    polyhedra = Polyhedra.joined([_with_faces(work, polytopes), *map(as_polyhedra, linear_solids)])
    assert polyhedra is not None
    refusal = partial(refusal_of_cell, work.origin, work.points)
    cut = cut_polyhedra(work.points, polyhedra, refusal, list(map(cell_corners, work.facets)), others)
    cell_blocks = merged_blocks(others + cut.cones)
    work = _noting_lost_cells(work, work.cell_blocks, cell_blocks).with_centres(cut.centres)
    return replace(work, cell_blocks=cell_blocks, facets=merged_blocks([cut.facets]))


def _with_faces(work: CleanCells, cell_blocks: Sequence[CellBlock]) -> Polyhedra:
    """The polyhedra of these blocks, with the file's faces on the clean points."""
    given = work.raw.polyhedra
    assert given is not None
    rows = np.flatnonzero(np.isin(given.ids, np.concatenate([cell_block.ids for cell_block in cell_blocks])))
    faces_of_cells = given.faces_of_cells.take(rows)
    faces = given.nodes_of_faces.take(faces_of_cells.items)
    return Polyhedra(
        given.ids[rows],
        Ragged.of(faces_of_cells.sizes, np.arange(faces.length)),
        Ragged.of(faces.sizes, work.point_of_row[faces.items]),
    )


def _noting_lost_cells(work: CleanCells, cells: Sequence[CellBlock], pieces: Sequence[CellBlock]) -> CleanCells:
    """`work`, with a note if some of `cells` have collapsed so far that they gave no pieces."""
    lost = np.concatenate([cell_block.ids for cell_block in cells])
    for cell_block in pieces:
        lost = lost[~np.isin(lost, cell_block.ids)]
    if not len(lost):
        return work
    return work.noted(f"Dropped {counted(len(lost), 'cell{} without volume', work.origin.cell(lost.min()))}.")
