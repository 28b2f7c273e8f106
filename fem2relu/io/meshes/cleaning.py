"""From the cells in a file to a valid mesh. Each thing done leaves one note."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from fem2relu.errors import MeshError
from fem2relu.fem.mesh import Mesh
from fem2relu.fem.origin import Origin
from fem2relu.fem.validation import MAX_LENGTH
from fem2relu.geometry.cell_blocks import CellBlock, merged_blocks
from fem2relu.geometry.reference_cells import SIMPLICES, in_reference_order, simplex_degree
from fem2relu.geometry.splitting import split_cells, with_centres
from fem2relu.geometry.topology import first_equal
from fem2relu.io.contents.markers import with_markers
from fem2relu.io.contents.raw_mesh import RawMesh
from fem2relu.io.contents.rounding import Rounding
from fem2relu.io.meshes.coincident import CoincidentPoints, find_coincident
from fem2relu.io.meshes.cracks import CRACK_GAP, opened_points
from fem2relu.io.meshes.flattening import varying_axes
from fem2relu.io.meshes.physical_groups import CleanNumbering, mesh_with_groups
from fem2relu.io.meshes.precision import coordinate_rounding, flat_cells
from fem2relu.io.meshes.straightness import node_layout
from fem2relu.support.arrays import EPS, Floats, Ints
from fem2relu.support.checks import as_floats, one_of
from fem2relu.support.text import counted

#: What to do with a seam of doubled nodes. None refuses it.
Seams = Literal["join", "crack"] | None

_NO_VOLUME = "no cell has any volume. Check the coordinates and the order of the cells' nodes."


class CleanedMesh(NamedTuple):
    """A valid mesh, and what is needed to carry values from the file's points over to it.

    "Points" here are the file's points that cells use, followed by the centres that splitting added.
    """

    mesh: Mesh
    #: The rows of the file's points that cells use.
    used: Ints
    #: (points, d)
    points: Floats
    #: Names the points as the file does, for messages.
    origin: Origin
    #: The points that were joined, if any.
    joined: CoincidentPoints | None
    #: As in `SplitCells`.
    centres: list[Ints]
    #: (nodes,): the point that each node of the mesh is.
    node_points: Ints
    #: (cells, size): all points of each cell, in the order of `reference_nodes`. Above degree 1, more than the corners.
    cell_points: Ints
    #: If those are not evenly spaced in every cell: `points` as they were before any crack was opened.
    uneven_points: Floats | None


@dataclass
class _MeshBeingCleaned:
    """The state that the stages of `clean` change in place."""

    points: Floats
    #: The cells of the highest dimension.
    cells: list[CellBlock]
    #: The cells of one dimension less, which carry the names of boundaries.
    facets: list[CellBlock]
    origin: Origin
    rounding: Rounding
    #: Whether the nodes of every cell are evenly spaced.
    is_even: bool = True

    @property
    def dim(self) -> int:
        return self.cells[0].dim

    @property
    def node_numbers(self) -> Ints:
        """The file's own number for each point."""
        return np.asarray(self.origin.node_numbers)

    def node(self, point: int) -> str:
        """A point as messages name it, such as "node 7 at (0.5, 1)"."""
        return self.origin.node(int(point), self.points)

    def note(self, *sentences: str) -> None:
        self.origin = replace(self.origin, notes=(*self.origin.notes, *sentences))

    def renumber(self, new_points: Ints) -> None:
        """Make all cells and facets use new_points[i] in place of point i."""
        self.cells = [cell_block._replace(nodes=new_points[cell_block.nodes]) for cell_block in self.cells]
        self.facets = [cell_block._replace(nodes=new_points[cell_block.nodes]) for cell_block in self.facets]


def clean(raw: RawMesh, name: str, *, may_split: bool, seams: Seams, reuse: Mesh | None = None) -> CleanedMesh:
    """The valid mesh in `raw`, from the file `name`. That is `reuse` itself, if it has the same points and cells."""
    if seams is not None:
        one_of(seams, "treatment of seams", ("join", "crack"))
    raw = with_markers(raw)
    work = _cells_of_highest_dimension(raw, name)
    used, new_points = _drop_unused_points(work)
    _check_coordinates(work)
    _drop_constant_coordinates(work)
    pieces = None if raw.pieces is None else raw.pieces[used]
    coincident = find_coincident(work.points, work.cells, pieces, work.rounding)
    joined = _join_points(work, coincident, seams) if coincident else None
    simplices, centres = _make_simplices(work, may_split)
    kept, cell_of_simplex = _drop_flat_and_repeated_cells(work, simplices)
    corners = kept.nodes[:, : work.dim + 1]
    uneven_points = None if work.is_even else work.points
    if coincident and seams == "crack" and coincident.on_seam.any():
        _open_cracks(work, corners, coincident)

    node_points, node_of_point = _points_in_use([corners], len(work.points))
    points = work.points[node_points]
    cells = node_of_point[corners]
    if reuse is not None and np.array_equal(reuse.points, points) and np.array_equal(reuse.cells, cells):
        mesh = reuse
    else:
        if joined:
            # The appended entry keeps −1, which marks an unused point, at −1.
            new_points = np.append(joined.first, -1)[new_points]
        facets = [facets._replace(nodes=node_of_point[facets.nodes[:, : work.dim]]) for facets in work.facets]
        numbering = CleanNumbering(simplices.ids, cell_of_simplex, facets, node_of_point[new_points])
        cell_numbers = kept.ids if raw.cell_numbers is None else raw.cell_numbers[kept.ids]
        origin = replace(work.origin, node_numbers=work.node_numbers[node_points], cell_numbers=cell_numbers)
        mesh = mesh_with_groups(points, cells, origin, raw.groups, numbering)
    return CleanedMesh(mesh, used, work.points, work.origin, joined, centres, node_points, kept.nodes, uneven_points)


def _cells_of_highest_dimension(raw: RawMesh, name: str) -> _MeshBeingCleaned:
    """The start of the clean-up: the cells and facets of `raw`, once they are known to use only points that exist."""
    node_numbers = np.arange(len(raw.points)) if raw.node_numbers is None else raw.node_numbers
    origin = Origin(name, node_numbers, raw.cell_numbers, notes=raw.notes)
    cell_blocks = merged_blocks(raw.cell_blocks)
    dim = max((cell_block.dim for cell_block in cell_blocks), default=0)
    if dim == 0:
        raise origin.error("there are no cells, only points. Mesh the geometry, and export its cells too.")
    cells = [cell_block for cell_block in cell_blocks if cell_block.dim == dim]
    facets = [cell_block for cell_block in cell_blocks if cell_block.dim == dim - 1]
    for cell_block in cells + facets:
        if not cell_block.refers_within(len(raw.points)):
            raise _undefined_point(raw, cell_block, origin)
    points = as_floats(raw.points, "The points")
    rounding, precision = coordinate_rounding(raw.points, cells[0])
    return _MeshBeingCleaned(
        points, cells, facets if raw.groups else [], replace(origin, precision=precision), rounding
    )


def _undefined_point(raw: RawMesh, cell_block: CellBlock, origin: Origin) -> MeshError:
    """The error that names the first cell of the block that refers to a point that `raw` lacks."""
    count = len(raw.points)
    row, column = np.argwhere((cell_block.nodes < 0) | (cell_block.nodes >= count))[0]
    if raw.node_numbers is None:
        point = f"point {cell_block.nodes[row, column]}, but the {count:,} points count from 0"
    else:
        point = "a node that is not defined"
    return origin.error(f"{origin.cell(cell_block.ids[row])} refers to {point}. Correct the indices of the cells.")


def _points_in_use(tables: list[Ints], point_count: int) -> tuple[Ints, Ints]:
    """The points that `tables` use, and (point_count + 1,): the position of each point among those, or −1.

    The extra entry is −1 too, so that looking up −1 gives −1.
    """
    is_used = np.zeros(point_count + 1, bool)
    for table in tables:
        is_used[table] = True
    return np.flatnonzero(is_used), np.where(is_used, np.cumsum(is_used) - 1, -1)


def _drop_unused_points(work: _MeshBeingCleaned) -> tuple[Ints, Ints]:
    """Drop the points that no cell uses, and the facets that have one. Returns what `_points_in_use` does."""
    used, new_points = _points_in_use([cell_block.nodes for cell_block in work.cells], len(work.points))
    unused_count = len(work.points) - len(used)
    if unused_count:
        work.note(f"Dropped {counted(unused_count, 'unused point', work.node(int(new_points.argmin())))}.")
        work.renumber(new_points)
        work.facets = merged_blocks(facets.select(facets.nodes.min(axis=1) >= 0) for facets in work.facets)
        work.points = work.points[used]
        work.origin = replace(work.origin, node_numbers=work.node_numbers[used])
    return used, new_points


def _check_coordinates(work: _MeshBeingCleaned) -> None:
    # Negated, so that NaN is refused too.
    if not abs(work.points).max() <= MAX_LENGTH:
        in_range = (abs(work.points) <= MAX_LENGTH).all(axis=1)
        node = work.node(int(in_range.argmin()))
        raise work.origin.error(f"{node} is not finite, or far too large. Correct its coordinates.")


def _drop_constant_coordinates(work: _MeshBeingCleaned) -> None:
    """Leave as many coordinates as the cells have dimensions."""
    axes, notes = varying_axes(work.points, work.dim, work.origin)
    work.points = work.points.take(axes, axis=1)
    if axes != list(range(work.dim)):
        work.origin = replace(work.origin, axes="".join("xyz"[axis] for axis in axes))
    work.note(*notes)


def _join_points(work: _MeshBeingCleaned, coincident: CoincidentPoints, seams: Seams) -> CoincidentPoints:
    """Make the cells use the first point in each place, except along a crack. Returns the points that were joined."""
    itself = np.arange(len(coincident.first))
    is_copy = coincident.first != itself
    copy_count = int((is_copy & ~coincident.on_seam).sum())
    if copy_count:
        work.note(
            f"Joined {counted(copy_count, 'point')} that the file stores more than once, cell by cell or in pieces."
        )
    joined = coincident
    doubled = np.flatnonzero(is_copy & coincident.on_seam)
    if len(doubled):
        example = f"{work.node(doubled[0])}, on {work.node(coincident.first[doubled[0]])}"
        seam = f"a seam of {counted(len(doubled), 'doubled node', example)}"
        if seams is None:
            raise work.origin.error(
                f"the mesh has {seam}. If the two sides are one body, pass --seams join "
                '(seams="join"). If the seam is a crack, pass --seams crack (seams="crack").'
            )
        if seams == "join":
            work.note(f"Joined {seam}.")
        else:
            joined = CoincidentPoints(np.where(coincident.on_seam, itself, coincident.first), np.zeros_like(is_copy))
    work.renumber(joined.first)
    return joined


def _make_simplices(work: _MeshBeingCleaned, may_split: bool) -> tuple[CellBlock, list[Ints]]:
    """The cells as straight simplices of one degree, in the file's order, and the centres that splitting added."""
    try:
        work.cells = [
            cell_block._replace(nodes=in_reference_order(work.points, cell_block.shape, cell_block.nodes))
            for cell_block in work.cells
        ]
    except MeshError as error:
        raise work.origin.error(str(error)) from error
    reason = _reason_to_split(work)
    if reason and not may_split:
        raise work.origin.error(
            f"the mesh has {reason}. Pass --split (split=True) to cut it into straight simplices. That keeps "
            "every nodal value, but changes a field between the nodes."
        )
    centres = _split(work, reason) if reason else []
    (simplices,) = work.cells
    if (np.diff(simplices.ids) < 0).any():
        simplices = simplices.select(np.argsort(simplices.ids, kind="stable"))
    work.cells = [simplices]
    return simplices, centres


def _reason_to_split(work: _MeshBeingCleaned) -> str:
    """What keeps the cells from being straight simplices of one degree, such as "4 quad cells". Empty if nothing."""
    others = [cell_block for cell_block in work.cells if not simplex_degree(cell_block.shape, cell_block.size)]
    if others:
        return " and ".join(counted(len(cell_block.ids), f"{cell_block.shape} cell") for cell_block in others)
    if len(work.cells) > 1:
        return f"{SIMPLICES[work.dim]} cells of different degrees"
    (simplices,) = work.cells
    layout = node_layout(work.points, simplices, work.rounding)
    curved = simplices.ids[layout.curved]
    if len(curved):
        return counted(len(curved), "curved cell", work.origin.cell(curved[0]))
    work.is_even = layout.is_even
    return ""


def _split(work: _MeshBeingCleaned, reason: str) -> list[Ints]:
    """Cut the cells and facets into straight simplices. Returns the centres that were added to the points."""
    work.facets = split_cells(work.points, work.facets).cell_blocks
    work.cells, centres = split_cells(work.points, work.cells)
    if not (work.cells and len(work.cells[0].ids)):
        raise work.origin.error(_NO_VOLUME)
    work.points = with_centres(work.points, centres)
    added_count = sum(map(len, centres))
    added_numbers = work.node_numbers.max() + 1 + np.arange(added_count)
    work.origin = replace(work.origin, node_numbers=np.r_[work.node_numbers, added_numbers])
    note = f"Split the mesh into {len(work.cells[0].ids):,} straight simplices, since it has {reason}."
    if added_count:
        note += f" Added {counted(added_count, 'node')} at the centres of warped cells."
    work.note(note)
    return centres


def _drop_flat_and_repeated_cells(work: _MeshBeingCleaned, simplices: CellBlock) -> tuple[CellBlock, Ints]:
    """The simplices that stay, and the row among them that each of `simplices` becomes.

    A repeated simplex becomes its original, and a flat one −1.
    """
    corners = np.ascontiguousarray(simplices.nodes[:, : work.dim + 1])
    flat = flat_cells(work.points, corners, work.origin.precision)
    if flat.all():
        raise work.origin.error(_NO_VOLUME)
    originals = first_equal(corners)
    repeated = (originals != np.arange(len(originals))) & ~flat
    for dropped, noun in ((flat, "cell{} without volume"), (repeated, "repeated cell{}")):
        if dropped.any():
            example = work.origin.cell(simplices.ids[dropped.argmax()])
            work.note(f"Dropped {counted(dropped.sum(), noun, example)}.")
    stays = ~(flat | repeated)
    new_rows = np.where(stays, np.cumsum(stays) - 1, -1)
    kept = simplices if stays.all() else simplices.select(stays)
    return kept, new_rows[originals]


def _open_cracks(work: _MeshBeingCleaned, cells: Ints, coincident: CoincidentPoints) -> None:
    """Move the two sides of each seam apart. `cells` (cells, d + 1) are the corners of the final simplices."""
    # The centres that splitting has added coincide with nothing.
    centres = np.arange(len(coincident.first), len(work.points))
    first = np.r_[coincident.first, centres]
    on_seam = np.r_[coincident.on_seam, np.zeros(len(centres), bool)]
    moved = counted(on_seam.sum(), "node", work.node(int(on_seam.argmax())))
    work.note(
        f"Opened a crack, since a network is continuous: moved {moved}, "
        f"each by {CRACK_GAP:g} of a cell into its own side."
    )
    work.points = opened_points(work.points, cells, CoincidentPoints(first, on_seam))
    # The gap is real however coarsely the file stored the points.
    work.origin = replace(work.origin, precision=EPS)
