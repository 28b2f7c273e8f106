"""Cut the cells on which nodes hang from their centres, and all others as `split_cells` does."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from fem2relu.fem.conforming.contacts import Contacts
from fem2relu.fem.conforming.face_triangles import face_triangles, fans
from fem2relu.fem.conforming.sides import DistinctSides, GrowingPoints, grouped
from fem2relu.fem.origin import Origin
from fem2relu.geometry.cell_blocks import CellBlock, merged_blocks
from fem2relu.geometry.reference_cells import SIMPLICES
from fem2relu.geometry.splitting import split_cells
from fem2relu.support.arrays import Bools, Floats, Ints, offsets
from fem2relu.support.ragged import Ragged
from fem2relu.support.text import counted

# A quad is cut from its centre only if that stands on each side with this share of its area. A square has 1/4.
_LEAST_AREA_SHARE = 0.05


class ConformingCells(NamedTuple):
    """Simplices that meet in whole faces."""

    #: The given points in their order, and then the new ones.
    points: Floats
    #: The cells, and the facets if any were given. Each simplex has the id of the cell or facet that it was cut from.
    cell_blocks: list[CellBlock]
    #: (points, given points): each point as a weighted mean of the given ones.
    weights: csr_array
    #: What had to be mended, or "".
    note: str


class _CutSides(NamedTuple):
    """The sides of the cells, of which some are cut at nodes that are not their corners."""

    sides: DistinctSides
    #: (s, d): the simplices of those, and for each side its rows among them.
    simplices: Ints
    rows: Ragged

    def simplices_of(self, numbers: Ints) -> tuple[Ints, Ints]:
        """The simplices (s, d) of any sides, and for each its side's place (s,) in `numbers`."""
        rows = self.rows.take(numbers)
        whole = np.flatnonzero(rows.sizes == 0)
        corners = self.sides.corners.take(numbers[whole])
        is_edge = self.simplices.shape[1] == 2
        plain, parents = (corners.items.reshape(-1, 2), np.arange(len(whole))) if is_edge else fans(corners)
        return np.vstack([self.simplices[rows.items], plain]), np.append(rows.owners, whole[parents])


def conforming(
    points: Floats, cell_blocks: Sequence[CellBlock], origin: Origin | None = None, *, cracks: bool = False
) -> ConformingCells:
    """Simplices that fill the same domain as straight cells in 2D or 3D, and on which no node hangs.

    The blocks list corners only. Those of one dimension less than `points` are facets, and are cut with the cells.
    With `cracks`, cells that touch without being tied to each other stay apart. The result is not validated.
    """
    origin = origin or Origin()
    dim = points.shape[1]
    cells = merged_blocks(cell_block for cell_block in cell_blocks if cell_block.dim == dim)
    facets = [cell_block for cell_block in cell_blocks if cell_block.dim == dim - 1]
    growing = GrowingPoints(points)
    if dim == 1:
        return ConformingCells(points, merged_blocks(cells + facets), growing.weights, "")
    if dim == 2:
        cells = merged_blocks(part for cell_block in cells for part in _with_good_centres(points, cell_block))

    sides = DistinctSides(cells, len(points))
    contacts = Contacts(growing, sides, origin, cracks)
    simplices, parents = _edge_parts(sides, contacts) if dim == 2 else face_triangles(growing, sides, contacts, origin)
    cut = _CutSides(sides, simplices, grouped(parents, np.arange(len(parents)), sides.corners.length))

    is_affected = np.bincount(sides.of_cells.owners, cut.rows.sizes[sides.of_cells.items], sides.of_cells.length) > 0
    cones, others = _cones(growing, cells, is_affected, cut)
    for cell_block in facets:
        numbers = sides.find(cell_block.nodes)
        found = np.flatnonzero(numbers >= 0)
        simplices, rows = cut.simplices_of(numbers[found])
        cones.append(CellBlock(SIMPLICES[dim - 1], simplices, cell_block.ids[found[rows]]))
        others.append(cell_block.select(numbers < 0))
    plain, centres = split_cells(growing.points, merged_blocks(others))
    for around in centres:
        growing.add(Ragged.rows(around), np.ones(around.size))

    note = _note(points, contacts, int(is_affected.sum()), len(growing.points) - len(points), origin)
    return ConformingCells(growing.points, merged_blocks([*cones, *plain]), growing.weights, note)


def _edge_parts(sides: DistinctSides, contacts: Contacts) -> tuple[Ints, Ints]:
    """The segments (s, 2) of the sides in the plane on which nodes hang, and the side (s,) of each."""
    segments, edges = contacts.segments(contacts.faces.items.reshape(-1, 2))
    is_part = np.bincount(edges)[edges] > 1
    return segments[is_part], sides.open[edges[is_part]]


def _with_good_centres(points: Floats, polygons: CellBlock) -> list[CellBlock]:
    """The same polygons as triangles, and as quads whose centres lie well inside all of their sides."""
    if polygons.shape != "quad":
        return split_cells(points, [polygons]).cell_blocks
    corners = points[polygons.nodes]
    x, y = (corners - corners.mean(axis=1, keepdims=True)).T
    areas = x * np.roll(y, -1, axis=0) - y * np.roll(x, -1, axis=0)
    total = areas.sum(axis=0)
    is_good = (areas * np.sign(total) > _LEAST_AREA_SHARE * abs(total)).all(axis=0)
    return [polygons.select(is_good), *split_cells(points, merged_blocks([polygons.select(~is_good)])).cell_blocks]


def _cones(
    growing: GrowingPoints, cell_blocks: Sequence[CellBlock], is_affected: Bools, cut: _CutSides
) -> tuple[list[CellBlock], list[CellBlock]]:
    """The simplices from the centre of each affected cell to its sides, and the other cells."""
    cones = []
    others = []
    for first, cells in zip(offsets([len(cells.ids) for cells in cell_blocks]), cell_blocks, strict=False):
        is_chosen = is_affected[first : first + len(cells.ids)]
        chosen = cells.select(is_chosen)
        centres = growing.add(Ragged.rows(chosen.nodes), np.ones(chosen.nodes.size))
        own_sides = cut.sides.of_cells.take(first + np.flatnonzero(is_chosen))
        simplices, places = cut.simplices_of(own_sides.items)
        rows = own_sides.owners[places]
        cones.append(CellBlock(SIMPLICES[cells.dim], np.column_stack([centres[rows], simplices]), chosen.ids[rows]))
        others.append(cells.select(~is_chosen))
    return cones, others


def _note(points: Floats, contacts: Contacts, num_cells: int, num_added: int, origin: Origin) -> str:
    """The sentence that says what was mended, or ""."""
    if not num_cells:
        return ""
    causes = []
    if len(contacts.hanging):
        causes.append(counted(len(contacts.hanging), "hanging node", origin.node(contacts.hanging[0], points)))
    if contacts.num_crossings or not causes:
        causes.append("faces that are cut differently on their two sides")
    return (
        f"Cut {counted(num_cells, 'cell')} from the centre, with {counted(num_added, 'new node')}, "
        f"since the mesh has {' and '.join(causes)}."
    )
