"""Cells of any shape, each the image of its reference cell under its shape functions, with point location.

They need not conform, and may be surfaces or lines in space.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fem2relu.geometry.box_tree import BoxTree
from fem2relu.geometry.boxes import widened
from fem2relu.geometry.buckets import sort_into_buckets
from fem2relu.geometry.cell_blocks import CellBlock
from fem2relu.geometry.elements import element_of
from fem2relu.geometry.inverse_map import Preimages, preimages
from fem2relu.geometry.sorted_mesh import ROUNDINGS_OFF
from fem2relu.geometry.unit_box import box_grid, face_points
from fem2relu.support.arrays import EPS, Bools, Floats, Ints, batches, frozen, is_among, offsets

#: Cells lie in a space of at most this many dimensions.
MAX_SPACE_DIM = 3
#: A search finds the cells that a point misses by up to this share of their size.
MOST_SLACK = 1 / 256
# A curved cell bulges out of the box around its samples by less than this share of its size.
_BULGE_BETWEEN_SAMPLES = 1 / 24
# Newton's method and the sum of the shape functions add a few roundings to those of the point.
_LEAST_PRECISION = 4 * EPS
# In a curved cell, Newton's method starts from the nearest node, moved this far toward the centre.
_START_INWARD = 0.2
# A cell is affine if no node is further from its place than this many roundings of the file's coordinates.
_AFFINE_ROUNDINGS = 4
# But not if that is more than this share of the cell, however coarse the coordinates.
_MOST_UNEVEN = 1e-3


class CellPoints(NamedTuple):
    """n points, each by its cell and its reference coordinates there."""

    #: (n,): −1 for a point in no cell.
    cells: Ints
    #: (n, m)
    reference: Floats

    def take(self, rows: Ints | Bools | slice) -> "CellPoints":
        """Some of the points."""
        return CellPoints(self.cells[rows], self.reference[rows])


class Encounters(NamedTuple):
    """Pairs of a point and a cell that holds it or nearly does."""

    #: (pairs,): the row of the point, rising.
    rows: Ints
    places: CellPoints
    #: (pairs,): as in `Preimages`.
    distances: Floats
    depths: Floats


class MappedCells:
    """The cells of `cell_blocks`, numbered block after block. They are not validated.

    `points` is (nodes, d). Each block lists its nodes in the order of `reference_nodes`, and all have one dimension m.
    `precision` is that of the coordinates, relative to their size.
    """

    def __init__(self, points: Floats, cell_blocks: Sequence[CellBlock], precision: float = EPS) -> None:
        self.points = points
        self.cell_blocks = tuple(cell_blocks)
        self.precision = precision
        self.elements = tuple(element_of(cell_block.shape, cell_block.size) for cell_block in cell_blocks)
        #: (blocks + 1,): the number of each block's first cell.
        self.starts = offsets([len(cell_block.nodes) for cell_block in cell_blocks])
        self.num_cells = int(self.starts[-1])
        #: d and m.
        self.dim: int = points.shape[1]
        self.cell_dim = self.elements[0].dim

    @cached_property
    def cells(self) -> Ints:
        """(cells, most nodes): the nodes of each cell, filled up with −1."""
        table = np.full((self.num_cells, max(element.size for element in self.elements)), -1)
        for cell_block, rows in zip(self.cell_blocks, self.block_rows, strict=True):
            table[rows, : cell_block.size] = cell_block.nodes
        return frozen(table)

    @property
    def block_rows(self) -> list[slice]:
        """The cells of each block."""
        return [slice(start, stop) for start, stop in zip(self.starts[:-1], self.starts[1:], strict=True)]

    @cached_property
    def bounds(self) -> tuple[Floats, Floats]:
        """(d,) twice: the least and the greatest coordinates of the nodes."""
        return self.points.min(axis=0), self.points.max(axis=0)

    def by_block(self, cells: Ints) -> Iterator[tuple[int, Ints, Ints]]:
        """(block, entries, rows) for batches of `cells`, such that cells[entries] are those rows of that block."""
        for number, element in enumerate(self.elements):
            entries = np.flatnonzero((cells >= self.starts[number]) & (cells < self.starts[number + 1]))
            for batch in batches(len(entries), element.size):
                yield number, entries[batch], cells[entries[batch]] - self.starts[number]

    def local_nodes(self, block: int, rows: Ints | slice) -> tuple[Floats, Floats]:
        """The first node of some cells of a block, (c, d), and all their nodes measured from it, (c, size, d)."""
        nodes = self.points.take(self.cell_blocks[block].nodes[rows], axis=0)
        return nodes[:, 0], nodes - nodes[:, :1]

    def from_box(self, cells: Ints, box: Floats) -> CellPoints:
        """The points of `cells`, (n,), with the coordinates `box`, (n, m), in the unit box."""
        reference = np.empty((len(cells), self.cell_dim))
        for block, entries, _ in self.by_block(cells):
            reference[entries] = self.elements[block].from_box(box[entries])
        return CellPoints(cells, reference)

    def positions(self, places: CellPoints) -> Floats:
        """(n, d): the coordinates of points in cells."""
        x = np.full((len(places.cells), self.dim), np.nan)
        for block, entries, rows in self.by_block(places.cells):
            first, nodes = self.local_nodes(block, rows)
            x[entries] = first + np.einsum("ns,nsd->nd", self.elements[block].values(places.reference[entries]), nodes)
        return x

    def jacobians(self, places: CellPoints) -> Floats:
        """(n, m, d): the derivatives of the coordinates by the reference coordinates."""
        jacobians = np.zeros((len(places.cells), self.cell_dim, self.dim))
        for block, entries, rows in self.by_block(places.cells):
            _, nodes = self.local_nodes(block, rows)
            jacobians[entries] = self.elements[block].gradients(places.reference[entries]) @ nodes
        return jacobians

    def locate(self, x: Floats, precision: float = EPS) -> Ints:
        """(n,): the cell that holds each point, (n, d), or −1."""
        return self.find(x, precision).cells

    def find(self, x: Floats, precision: float = EPS) -> CellPoints:
        """Where the points lie. One counts as in a cell if it is off only by its `precision` or by that of the mesh."""
        found = CellPoints(np.full(len(x), -1), np.full((len(x), self.cell_dim), np.nan))
        for met in self.encounters(x, precision):
            nearest_last = np.lexsort((met.depths, -met.distances))
            found.cells[met.rows[nearest_last]] = met.places.cells[nearest_last]
            found.reference[met.rows[nearest_last]] = met.places.reference[nearest_last]
        return found

    def encounters(
        self, x: Floats, precision: float = EPS, *, slack: float = 0.0, besides: Ints | None = None
    ) -> Iterator[Encounters]:
        """In batches, all cells that hold the points as in `find`, or that they miss by the share `slack` of the cell.

        `besides`, (n,), has a cell for each point that is passed over.
        """
        low, high = self.bounds
        precision = max(precision, self.precision, _LEAST_PRECISION)
        reaches = ROUNDINGS_OFF * precision * np.maximum(abs(x), high - low)
        order, tree = self._tree
        with np.errstate(over="ignore", invalid="ignore"):
            around = np.hstack([x - reaches, x + reaches])
        for run, boxes in tree.batches(np.where(np.isfinite(around), around, np.nan)):
            if besides is not None:
                boxes = boxes.where(order[boxes.items] != besides[run][boxes.owners])
            rows = boxes.owners + run.start
            cells = order[boxes.items]
            found = self._preimages(cells, x[rows])
            reach = np.linalg.norm(reaches[rows], axis=1)
            is_near = found.distances <= reach
            if slack and len(cells):
                is_near |= found.distances <= slack * self.heights[cells].min(axis=1)
                is_near |= (found.depths >= -slack) & (found.residuals <= reach + slack * self.sizes[cells])
            places = CellPoints(cells, found.reference).take(is_near)
            yield Encounters(rows[is_near], places, found.distances[is_near], found.depths[is_near])

    @cached_property
    def boxes(self) -> Floats:
        """(cells, 2d): a box around each cell."""
        boxes = []
        for block, element in enumerate(self.elements):
            is_curved = element.order > 1
            samples = element.on_grid(3 * element.order).T if is_curved else np.eye(element.size)
            for rows in batches(len(self.cell_blocks[block].nodes), len(samples)):
                first, nodes = self.local_nodes(block, rows)
                x = np.tensordot(samples, nodes, (1, 1))
                low, high = x.min(axis=0), x.max(axis=0)
                bulge = is_curved * _BULGE_BETWEEN_SAMPLES * (high - low).max(axis=1)
                boxes.append(widened(np.hstack([first + low, first + high]), bulge))
        return np.concatenate(boxes)

    @cached_property
    def sizes(self) -> Floats:
        """(cells,): the diagonal of each one's box."""
        return np.linalg.norm(self.boxes[:, self.dim :] - self.boxes[:, : self.dim], axis=1)

    @cached_property
    def heights(self) -> Floats:
        """(cells, m): the mean width of each cell along each axis of its box, across the earlier axes."""
        corners = self.points[self.box_corners]
        signs = (2 * box_grid(2, self.cell_dim) - 1) / 2 ** (self.cell_dim - 1)
        mean_edges = np.tensordot(corners - corners[:, :1], signs, (1, 0))
        return abs(np.diagonal(np.linalg.qr(mean_edges, mode="r"), axis1=1, axis2=2))

    @cached_property
    def box_corners(self) -> Ints:
        """(cells, 2^m): the node at each corner of the unit box."""
        pairs = zip(self.cell_blocks, self.elements, strict=True)
        return np.concatenate([cell_block.nodes[:, element.box_corners] for cell_block, element in pairs])

    @cached_property
    def node_codes(self) -> Ints:
        """(nodes,) uint64: random numbers, of which no two sums agree by chance."""
        return np.random.default_rng(0).integers(2**64, size=len(self.points), dtype=np.uint64)

    @cached_property
    def unevenness(self) -> Floats:
        """(cells,): how far each is from an affine cell, in reference coordinates. ∞ unless rounding explains that."""
        distances = np.zeros(self.num_cells)
        for block, element in enumerate(self.elements):
            if element.total_degree <= 1:
                continue
            for rows in batches(len(self.cell_blocks[block].nodes), element.size):
                distances[self.block_rows[block]][rows] = self._unevenness(block, rows)
        return np.where(distances <= _MOST_UNEVEN, distances, np.inf)

    def _unevenness(self, block: int, rows: slice) -> Floats:
        """`unevenness` for some rows of a block, from the distances of their nodes to the best affine map."""
        element = self.elements[block]
        planes = np.column_stack([element.nodes, np.ones(element.size)])
        fit = np.linalg.pinv(planes)
        first, nodes = self.local_nodes(block, rows)
        gaps = abs(np.tensordot(np.eye(element.size) - planes @ fit, nodes, (1, 1))).max(axis=0)
        sizes = abs(first).max(axis=1) + self.sizes[self.block_rows[block]][rows]
        is_near = gaps.max(axis=1) <= _AFFINE_ROUNDINGS * self.precision * sizes
        invert = np.linalg.inv if self.cell_dim == self.dim else np.linalg.pinv
        distances = np.full(len(gaps), np.inf)
        distances[is_near] = np.einsum("cd,cdm->cm", gaps[is_near], abs(invert(fit[:-1] @ nodes[is_near]))).max(axis=1)
        return distances

    @property
    def has_side(self) -> Bools:
        """(cells, 2m): whether each face of the unit box is a side of the cell, and has not collapsed."""
        return self._sides[0]

    @property
    def is_open(self) -> Bools:
        """(cells, 2m): marks the sides whose corners are not those of another cell's side."""
        return self._sides[1]

    @cached_property
    def _sides(self) -> tuple[Bools, Bools]:
        corners = np.sort(self.box_corners[:, face_points(2, self.cell_dim)], axis=2)
        is_repeat = np.diff(corners, axis=2, prepend=-1) == 0
        has_side = (~is_repeat).sum(axis=2) >= self.cell_dim
        # A side is known by the sum of a random code for each of its corners.
        keys = (self.node_codes[corners] * ~is_repeat).sum(axis=2)[has_side]
        rising = np.sort(keys)
        differs = np.concatenate([[True], rising[1:] != rising[:-1], [True]])
        is_open = np.zeros_like(has_side)
        is_open[has_side] = is_among(keys, rising[differs[1:] & differs[:-1]])
        return has_side, is_open

    @cached_property
    def _tree(self) -> tuple[Ints, BoxTree]:
        """The cells along a space-filling curve, and the tree of their boxes in that order."""
        order, _ = sort_into_buckets(self.boxes[:, : self.dim] + self.boxes[:, self.dim :])
        return order, BoxTree.over(widened(self.boxes, MOST_SLACK * self.sizes)[order])

    @cached_property
    def _map_coefficients(self) -> list[Floats]:
        """For each block, (cells, primitives, d): the coefficients of the primitives in the map from the first node."""
        return [
            np.ascontiguousarray(element.to_primitives @ self.local_nodes(block, slice(None))[1])
            for block, element in enumerate(self.elements)
        ]

    def _preimages(self, cells: Ints, x: Floats) -> Preimages:
        """Where each point lies in or beside the cell of the same row."""
        count = len(cells)
        found = Preimages(np.empty((count, self.cell_dim)), np.empty(count), np.empty(count), np.empty(count))
        for block, entries, rows in self.by_block(cells):
            element = self.elements[block]
            nodes = self.cell_blocks[block].nodes
            starts = np.tile(element.linear.nodes.mean(axis=0), (len(rows), 1))
            if element.order > 1:
                nearest = ((self.points[nodes[rows]] - x[entries, None]) ** 2).sum(axis=2).argmin(axis=1)
                starts += (1 - _START_INWARD) * (element.nodes[nearest] - starts)
            from_first = x[entries] - self.points[nodes[rows, 0]]
            in_block = preimages(element, self._map_coefficients[block], rows, from_first, starts)
            for whole, part in zip(found, in_block, strict=True):
                whole[entries] = part
        return found
