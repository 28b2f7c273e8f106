"""Tidying the points and cells of a file, whatever their shapes. Each thing done leaves one note."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from fem2relu.errors import MeshError
from fem2relu.fem.origin import Origin
from fem2relu.fem.validation import MAX_LENGTH
from fem2relu.geometry.cell_blocks import CellBlock, merged_blocks
from fem2relu.geometry.reference_cells import in_reference_order
from fem2relu.geometry.topology import first_equal
from fem2relu.io.contents.raw_mesh import RawMesh
from fem2relu.io.contents.rounding import Rounding
from fem2relu.io.meshes.centres import NO_CENTRES, Centres
from fem2relu.io.meshes.coincident import CoincidentPoints, find_coincident
from fem2relu.io.meshes.file_cells import POLYTOPES, corner_count, highest_cells
from fem2relu.io.meshes.flat_cells import flat_cells
from fem2relu.io.meshes.flattening import varying_axes
from fem2relu.io.meshes.precision import coordinate_rounding
from fem2relu.support.arrays import Floats, Ints
from fem2relu.support.checks import as_floats, one_of
from fem2relu.support.text import counted

#: What to do with a seam of doubled nodes.
Seams = Literal["join", "crack"] | None

NO_VOLUME = "no cell has any volume. Check the coordinates and the order of the cells' nodes."


class RepeatedCells(NamedTuple):
    """Cells that were dropped since an earlier one has the same nodes."""

    cell_block: CellBlock
    #: (cells,): the id of that earlier one.
    original_ids: Ints


@dataclass(frozen=True, eq=False)
class CleanCells:
    """The cells of one dimension of a file, and how they came from it. Each stage of the clean-up makes a new one.

    `points` are the file's points that the cells used, copies included, and then the centres that splitting added.
    """

    raw: RawMesh
    #: (points, d)
    points: Floats
    #: With their nodes in the order of `reference_nodes`. A piece of a cell has the id of that cell.
    cell_blocks: list[CellBlock]
    #: The cells of one dimension less, which carry the names of boundaries.
    facets: list[CellBlock]
    #: Names the points and the cell ids as the file does, and collects the notes.
    origin: Origin
    rounding: Rounding
    #: The row of the file's points that each of the first `points` is.
    used: Ints
    #: (file's points + 1,): the point that the cells now use in place of each, or −1. The last entry is −1 too.
    point_of_row: Ints
    #: Which of the first `points` coincide, if any do.
    coincident: CoincidentPoints | None = None
    #: The other points, as means of the first.
    centres: Centres = NO_CENTRES
    repeated: tuple[RepeatedCells, ...] = ()

    @property
    def dim(self) -> int:
        """The dimension of the cells."""
        return self.cell_blocks[0].dim

    @property
    def fills_space(self) -> bool:
        """Whether the points have no more coordinates than the cells have dimensions."""
        return self.points.shape[1] == self.dim

    @property
    def cell_count(self) -> int:
        return sum(len(cell_block.ids) for cell_block in self.cell_blocks)

    @property
    def node_numbers(self) -> Ints:
        """The file's own number for each point."""
        return np.asarray(self.origin.node_numbers)

    def node(self, point: int) -> str:
        """A point as messages name it, such as "node 7 at (0.5, 1)"."""
        return self.origin.node(int(point), self.points)

    def noted(self, *sentences: str) -> CleanCells:
        """The same cells with further notes."""
        return replace(self, origin=replace(self.origin, notes=(*self.origin.notes, *sentences)))

    def renumbered(self, new_points: Ints) -> CleanCells:
        """The same cells and facets, with new_points[i] in place of point i."""
        return replace(
            self,
            cell_blocks=[cell_block._replace(nodes=new_points[cell_block.nodes]) for cell_block in self.cell_blocks],
            facets=[cell_block._replace(nodes=new_points[cell_block.nodes]) for cell_block in self.facets],
        )

    def with_points(self, added: Floats) -> CleanCells:
        """The same cells with further points, which are numbered on from the file's highest number."""
        numbers = np.r_[self.node_numbers, self.node_numbers.max() + 1 + np.arange(len(added))]
        return replace(self, points=np.vstack([self.points, added]), origin=replace(self.origin, node_numbers=numbers))

    def with_centres(self, centres: Centres) -> CleanCells:
        """The same cells with further points, which are means of the file's own."""
        return replace(self.with_points(centres.of(self.points)), centres=Centres.stacked([self.centres, centres]))


def checked_seams(seams: Seams) -> Seams:
    """`seams`, if it is one of the choices."""
    if seams is not None:
        one_of(seams, "treatment of seams", ("join", "crack"))
    return seams


def clean(
    raw: RawMesh, origin: Origin, cell_blocks: Sequence[CellBlock], seams: Seams, *, is_part: bool = False
) -> CleanCells:
    """Those of `cell_blocks`, as `file_cells` gives them, that have the highest dimension. A seam needs `seams`.

    If they are only a part of the mesh, it goes without saying that some points are unused.
    """
    cells = highest_cells(cell_blocks)
    facets = [cell_block for cell_block in cell_blocks if cell_block.dim == cells[0].dim - 1]
    rounding, precision = coordinate_rounding(raw, cells[0])
    used, point_of_row = points_in_use([cell_block.nodes for cell_block in cells], len(raw.points))
    work = CleanCells(
        raw,
        as_floats(raw.points, "The points"),
        cells,
        facets if raw.groups else [],
        replace(origin, precision=precision),
        rounding,
        used,
        point_of_row,
    )
    if len(used) < len(raw.points):
        work = _without_unused_points(work if is_part else _noting_unused_points(work, cell_blocks))
    _check_coordinates(work)
    work = _without_constant_coordinates(work)
    work = _with_points_joined(work, seams)
    work = _in_reference_order(work)
    return without_flat_and_repeated_cells(work)


def points_in_use(tables: Sequence[Ints], point_count: int) -> tuple[Ints, Ints]:
    """The points that `tables` use, and (point_count + 1,): the position of each point among those, or −1.

    The extra entry is −1 too, so that looking up −1 gives −1.
    """
    is_used = np.zeros(point_count + 1, bool)
    for table in tables:
        is_used[table] = True
    return np.flatnonzero(is_used), np.where(is_used, np.cumsum(is_used) - 1, -1)


def _noting_unused_points(work: CleanCells, all_blocks: Sequence[CellBlock]) -> CleanCells:
    """Tell of the points that no cell uses, and of those cells of lower dimensions in `all_blocks` that do."""
    unused_count = len(work.points) - len(work.used)
    work = work.noted(f"Dropped {counted(unused_count, 'unused point', work.node(int(work.point_of_row.argmin())))}.")
    lower = [cell_block for cell_block in all_blocks if 0 < cell_block.dim < work.dim]
    apart = [cell for _, nodes, ids in lower for cell in ids[work.point_of_row[nodes].min(axis=1) < 0]]
    if apart:
        cells = counted(len(apart), "cell{} of a lower dimension, not part of the others", work.origin.cell(apart[0]))
        work = work.noted(f"Left out {cells}.")
    return work


def _without_unused_points(work: CleanCells) -> CleanCells:
    """Drop the points that no cell uses, and the facets that have one."""
    work = work.renumbered(work.point_of_row)
    return replace(
        work,
        points=work.points[work.used],
        facets=merged_blocks(facets.select(facets.nodes.min(axis=1) >= 0) for facets in work.facets),
        origin=replace(work.origin, node_numbers=work.node_numbers[work.used]),
    )


def _check_coordinates(work: CleanCells) -> None:
    # Negated, so that NaN is refused too.
    if not abs(work.points).max() <= MAX_LENGTH:
        in_range = (abs(work.points) <= MAX_LENGTH).all(axis=1)
        node = work.node(int(in_range.argmin()))
        raise work.origin.error(f"{node} is not finite, or far too large. Correct its coordinates.")


def _without_constant_coordinates(work: CleanCells) -> CleanCells:
    axes, notes = varying_axes(work.points, work.dim, work.origin)
    names = "" if axes == list(range(len(axes))) else "".join("xyz"[axis] for axis in axes)
    return replace(work, points=work.points.take(axes, axis=1), origin=replace(work.origin, axes=names)).noted(*notes)


def _with_points_joined(work: CleanCells, seams: Seams) -> CleanCells:
    """Make the cells use the first point in each place, except along a crack."""
    pieces = None if work.raw.pieces is None else work.raw.pieces[work.used]
    coincident = find_coincident(work.points, work.cell_blocks, pieces, work.rounding)
    if coincident is None:
        return work
    first = coincident.first
    itself = np.arange(len(first))
    copy_count = int(((first != itself) & ~coincident.on_seam).sum())
    if copy_count:
        work = work.noted(
            f"Joined {counted(copy_count, 'point')} that the file stores more than once, cell by cell or in pieces."
        )
    doubled = np.flatnonzero((first != itself) & coincident.on_seam)
    if len(doubled):
        example = f"{work.node(doubled[0])}, on {work.node(first[doubled[0]])}"
        seam = f"a seam of {counted(len(doubled), 'doubled node', example)}"
        if seams is None:
            raise work.origin.error(
                f"the mesh has {seam}. If the two sides are one body, pass --seams join "
                '(seams="join"). If the seam is a crack, pass --seams crack (seams="crack").'
            )
        if seams == "join":
            work = work.noted(f"Joined {seam}.")
        else:
            # The two sides get the very same coordinates, so that rounding makes no overlap of them.
            work = replace(work, points=work.points[first]).noted(f"Kept {seam} as a crack.")
            first = np.where(coincident.on_seam, itself, first)
    # The appended entry keeps −1, which marks an unused point, at −1.
    return replace(work.renumbered(first), coincident=coincident, point_of_row=np.append(first, -1)[work.point_of_row])


def _in_reference_order(work: CleanCells) -> CleanCells:
    try:
        cell_blocks = [
            cell_block
            if cell_block.shape in POLYTOPES
            else cell_block._replace(nodes=in_reference_order(work.points, cell_block.shape, cell_block.nodes))
            for cell_block in work.cell_blocks
        ]
    except MeshError as error:
        raise work.origin.error(str(error)) from error
    return replace(work, cell_blocks=cell_blocks)


def without_flat_and_repeated_cells(work: CleanCells) -> CleanCells:
    """The cells that have a volume, each once, and those of each block in the order of the file."""
    kept = []
    flat_ids = []
    repeated = []
    for given in work.cell_blocks:
        cell_block = given.select(np.argsort(given.ids, kind="stable")) if (np.diff(given.ids) < 0).any() else given
        is_flat = flat_cells(work.points, cell_block, work.origin.precision)
        if is_flat.any():
            flat_ids.append(cell_block.ids[is_flat])
            cell_block = cell_block.select(~is_flat)
        originals = first_equal(_telling_nodes(cell_block))
        is_repeat = originals != np.arange(len(originals))
        if is_repeat.any():
            repeated.append(RepeatedCells(cell_block.select(is_repeat), cell_block.ids[originals[is_repeat]]))
            cell_block = cell_block.select(~is_repeat)
        kept.append(cell_block)
    if not merged_blocks(kept):
        raise work.origin.error(NO_VOLUME)

    repeated_ids = [repeats.cell_block.ids for repeats in repeated]
    for dropped, noun in ((flat_ids, "cell{} without volume"), (repeated_ids, "repeated cell{}")):
        if dropped:
            ids = np.concatenate(dropped)
            work = work.noted(f"Dropped {counted(len(ids), noun, work.origin.cell(ids.min()))}.")
    return replace(work, cell_blocks=merged_blocks(kept), repeated=(*work.repeated, *repeated))


def _telling_nodes(cell_block: CellBlock) -> Ints:
    """(cells, some nodes): those that a repeated cell has too. Two arcs may have the same ends, so lines give all."""
    return cell_block.nodes if cell_block.dim == 1 else cell_block.nodes[:, : corner_count(cell_block)]
