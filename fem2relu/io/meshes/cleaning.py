"""From the cells in a file to a valid mesh. Each thing done leaves one note."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from fem2relu.errors import InputError
from fem2relu.fem.mesh import Mesh
from fem2relu.fem.origin import Origin
from fem2relu.fem.validation import MAX_LENGTH
from fem2relu.geometry.topology import first_equal
from fem2relu.io.meshes.cells import SIMPLICES, in_reference_order, order_of
from fem2relu.io.meshes.coincident import HAIRLINE, Twins, find_twins, opened
from fem2relu.io.meshes.contents import CellBlock, RawMesh, merged
from fem2relu.io.meshes.markers import with_markers
from fem2relu.io.meshes.parts import named_parts
from fem2relu.io.meshes.plane import flat_axes
from fem2relu.io.meshes.precision import stored_precision
from fem2relu.io.meshes.splitting import split, with_centres
from fem2relu.io.meshes.straightness import curved_cells, flat_cells
from fem2relu.support.arrays import Floats, Ints
from fem2relu.support.checks import as_floats
from fem2relu.support.text import counted

Seams = Literal["join", "crack"] | None


class Cleaned(NamedTuple):
    """A mesh, and the way from values at the file's points to values on it."""

    mesh: Mesh
    #: The file's points that cells use. The tables below count in these, then in the new centres.
    used: Ints
    #: Their places, and their names in the file.
    points: Floats
    origin: Origin
    #: The points that were joined.
    twins: Twins | None
    centres: list[Ints]
    #: The point of each node of the mesh.
    nodes: Ints
    #: All points of each cell, in the order of the reference nodes: more than the corners above degree 1.
    cells: Ints


@dataclass
class _Draft:
    """The mesh on its way. `facets` are the cells of one dimension less, which carry the names of boundaries."""

    points: Floats
    cells: list[CellBlock]
    facets: list[CellBlock]
    origin: Origin

    @property
    def dim(self) -> int:
        return self.cells[0].dim

    @property
    def numbers(self) -> Ints:
        """The file's own number for each point."""
        return np.asarray(self.origin.node_numbers)

    def note(self, *sentences: str) -> None:
        self.origin = replace(self.origin, notes=(*self.origin.notes, *sentences))

    def renumber(self, new: Ints) -> None:
        self.cells = [block._replace(nodes=new[block.nodes]) for block in self.cells]
        self.facets = [block._replace(nodes=new[block.nodes]) for block in self.facets]


def clean(raw: RawMesh, name: str, *, may_split: bool, seams: Seams, reuse: Mesh | None = None) -> Cleaned:
    """The mesh in `raw`; or `reuse` itself, if it has the same points and cells."""
    if seams not in (None, "join", "crack"):
        raise InputError(f'seams must be "join" or "crack", not {seams!r}.')
    raw = with_markers(raw)
    draft = _top_cells(raw, name)
    used, place_of = _drop_unused_points(draft)
    _flatten(draft)
    pieces = None if raw.pieces is None else raw.pieces[used]
    twins = find_twins(draft.points, draft.cells, pieces, draft.origin.precision)
    joined = _join(draft, twins, seams)
    centres = _make_simplices(draft, may_split)
    (simplices,), dim = draft.cells, draft.dim
    kept, fate = _drop_idle_cells(draft, simplices)
    cells = simplices.nodes if len(kept) == len(fate) else simplices.nodes[kept]
    if twins and seams == "crack" and twins.seam.any():
        _open_cracks(draft, cells[:, : dim + 1], twins)

    nodes, node_of = _in_use([cells[:, : dim + 1]], len(draft.points))
    points, corners = draft.points[nodes], node_of[cells[:, : dim + 1]]
    if reuse is not None and np.array_equal(reuse.points, points) and np.array_equal(reuse.cells, corners):
        return Cleaned(reuse, used, draft.points, draft.origin, joined, centres, nodes, cells)

    place_of = np.append(joined.first, -1)[place_of] if joined else place_of
    facets = [CellBlock(block.shape, node_of[block.nodes[:, :dim]], block.ids) for block in draft.facets]
    parts = named_parts(raw.parts, simplices.ids, fate, facets, node_of[place_of])
    ids = simplices.ids[kept]
    origin = replace(
        draft.origin,
        node_numbers=draft.numbers[nodes],
        cell_numbers=ids if raw.cell_numbers is None else raw.cell_numbers[ids],
    )
    return Cleaned(parts.mesh(points, corners, origin), used, draft.points, draft.origin, joined, centres, nodes, cells)


def _top_cells(raw: RawMesh, name: str) -> _Draft:
    count = len(raw.points)
    numbers = np.arange(count) if raw.node_numbers is None else raw.node_numbers
    origin = Origin(name, numbers, raw.cell_numbers, precision=stored_precision(raw.points), notes=raw.notes)
    blocks = merged(raw.blocks)
    dim = max((block.dim for block in blocks), default=0)
    if dim == 0:
        raise origin.error("there are no cells, only points. Mesh the geometry, and export its cells too.")
    for block in sorted(blocks, key=lambda block: -block.dim):
        if block.dim >= dim - 1 and not 0 <= block.nodes.min() <= block.nodes.max() < count:
            row, column = np.argwhere((block.nodes < 0) | (block.nodes >= count))[0]
            index = block.nodes[row, column]
            point = f"point {index}, but the {count:,} points count from 0"
            point = point if raw.node_numbers is None else "a node that is not defined"
            raise origin.error(f"{origin.cell(block.ids[row])} refers to {point}. Correct the indices of the cells.")
    cells, facets = ([block for block in blocks if block.dim == d] for d in (dim, dim - 1))
    return _Draft(as_floats(raw.points, "The points"), cells, facets if raw.parts else [], origin)


def _in_use(tables: list[Ints], count: int) -> tuple[Ints, Ints]:
    """The points that `tables` use, and each point's place among them. Unused points and −1 have the place −1."""
    used = np.zeros(count + 1, bool)
    for table in tables:
        used[table] = True
    return np.flatnonzero(used), np.where(used, np.cumsum(used) - 1, -1)


def _drop_unused_points(draft: _Draft) -> tuple[Ints, Ints]:
    used, place_of = _in_use([block.nodes for block in draft.cells], len(draft.points))
    if unused := len(draft.points) - len(used):
        first = draft.origin.node(int(place_of.argmin()), draft.points)
        draft.note(f"Dropped {counted(unused, 'unused point', first)}.")
        draft.renumber(place_of)
        whole = [(block, (block.nodes >= 0).all(axis=1)) for block in draft.facets]
        draft.facets = merged(CellBlock(b.shape, b.nodes[keep], b.ids[keep]) for b, keep in whole)
        draft.points = draft.points[used]
        draft.origin = replace(draft.origin, node_numbers=draft.numbers[used])
    if not abs(draft.points).max() <= MAX_LENGTH:
        node = draft.origin.node(int((abs(draft.points) <= MAX_LENGTH).all(axis=1).argmin()), draft.points)
        raise draft.origin.error(f"{node} is not finite, or far too large. Correct its coordinates.")
    return used, place_of


def _flatten(draft: _Draft) -> None:
    axes, notes = flat_axes(draft.points, draft.dim, draft.origin)
    draft.points = draft.points.take(axes, axis=1)
    if axes != list(range(draft.dim)):
        draft.origin = replace(draft.origin, axes="".join("xyz"[axis] for axis in axes))
    draft.note(*notes)


def _join(draft: _Draft, twins: Twins | None, seams: Seams) -> Twins | None:
    if twins is None:
        return None
    own = np.arange(len(twins.first))
    copies = twins.first != own
    if stored := int((copies & ~twins.seam).sum()):
        draft.note(f"Joined {counted(stored, 'point')} that the file stores more than once, cell by cell or in pieces.")
    if len(doubled := np.flatnonzero(copies & twins.seam)):
        twin = draft.origin.node(twins.first[doubled[0]], draft.points)
        seam = counted(len(doubled), "doubled node", f"{draft.origin.node(doubled[0], draft.points)}, on {twin}")
        if seams is None:
            raise draft.origin.error(
                f"the mesh has a seam of {seam}. If the two sides are one body, pass --seams join "
                '(seams="join"). If the seam is a crack, pass --seams crack (seams="crack").'
            )
        if seams == "join":
            draft.note(f"Joined a seam of {seam}.")
        else:
            twins = Twins(np.where(twins.seam, own, twins.first), np.zeros_like(copies))
    draft.renumber(twins.first)
    return twins


def _open_cracks(draft: _Draft, cells: Ints, twins: Twins) -> None:
    new = len(draft.points) - len(twins.first)
    twins = Twins(np.r_[twins.first, len(twins.first) + np.arange(new)], np.r_[twins.seam, np.zeros(new, bool)])
    first = draft.origin.node(int(twins.seam.argmax()), draft.points)
    draft.note(
        f"Opened a crack, since a network is continuous: moved {counted(twins.seam.sum(), 'node', first)}, "
        f"each by {HAIRLINE:g} of a cell into its own side."
    )
    draft.points = opened(draft.points, cells, twins)
    # The gap is real however coarsely the file stored the points.
    draft.origin = replace(draft.origin, precision=Origin.precision)


def _make_simplices(draft: _Draft, may_split: bool) -> list[Ints]:
    """Leave one block of straight simplices of one degree, in the file's order. Returns the new centres."""
    draft.cells = [b._replace(nodes=in_reference_order(draft.points, b.shape, b.nodes)) for b in draft.cells]
    centres: list[Ints] = []
    if awkward := _awkward_cells(draft):
        if not may_split:
            raise draft.origin.error(
                f"the mesh has {awkward}. Pass --split (split=True) to cut it into straight simplices. That keeps "
                "every nodal value, but changes a field between the nodes."
            )
        draft.facets = split(draft.points, draft.facets).blocks
        draft.cells, centres = split(draft.points, draft.cells)
        added = sum(map(len, centres))
        draft.points = with_centres(draft.points, centres)
        numbers = np.r_[draft.numbers, draft.numbers.max() + 1 + np.arange(added)]
        draft.origin = replace(draft.origin, node_numbers=numbers)
        draft.note(
            f"Split the mesh into {len(draft.cells[0].ids):,} straight simplices, since it has {awkward}."
            + f" Added {counted(added, 'node')} at the centres of warped cells." * bool(added)
        )
    (block,) = draft.cells
    if (np.diff(block.ids) < 0).any():
        order = np.argsort(block.ids, kind="stable")
        draft.cells = [CellBlock(block.shape, block.nodes[order], block.ids[order])]
    return centres


def _awkward_cells(draft: _Draft) -> str:
    """What keeps the cells from being straight simplices of one degree, in words."""
    others = [block for block in draft.cells if not order_of(block.shape, block.nodes.shape[1])]
    if others:
        return " and ".join(counted(len(block.ids), f"{block.shape} cell") for block in others)
    if len(draft.cells) > 1:
        return f"{SIMPLICES[draft.dim]} cells of different degrees"
    (block,) = draft.cells
    curved = block.ids[curved_cells(draft.points, block, draft.origin.precision)]
    return counted(len(curved), "curved cell", draft.origin.cell(curved[0])) if len(curved) else ""


def _drop_idle_cells(draft: _Draft, simplices: CellBlock) -> tuple[Ints, Ints]:
    """The rows that stay, and the cell that each row becomes: −1 if it is flat, its original if it is a repeat."""
    corners = np.ascontiguousarray(simplices.nodes[:, : draft.dim + 1])
    flat, first = flat_cells(draft.points, corners, draft.origin.precision), first_equal(corners)
    if flat.all():
        raise draft.origin.error("no cell has any volume. Check the coordinates and the order of the cells' nodes.")
    repeated = (first != np.arange(len(first))) & ~flat
    for dropped, what in ((flat, "cell{} without volume"), (repeated, "repeated cell{}")):
        if dropped.any():
            example = draft.origin.cell(simplices.ids[dropped.argmax()])
            draft.note(f"Dropped {counted(dropped.sum(), what, example)}.")
    keep = ~(flat | repeated)
    return np.flatnonzero(keep), np.where(keep, np.cumsum(keep) - 1, -1)[first]
