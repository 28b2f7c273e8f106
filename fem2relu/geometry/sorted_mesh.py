"""Simplices renumbered along a space-filling curve, with their adjacency and point location.

Everything that is compiled or evaluated uses this numbering, so cells that are near in space are near in memory.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from fem2relu.geometry.barycentric import barycentric_maps, steepness
from fem2relu.geometry.boxes import BoxTree, bounding_boxes, widened
from fem2relu.geometry.buckets import sort_into_buckets
from fem2relu.geometry.locate import choose, move_inward, walk
from fem2relu.support.arrays import EPS, Bools, Floats, Ints
from fem2relu.support.jit import StaticDim, inlined, kernel
from fem2relu.support.ragged import Ragged, order_by

# Below this many cells all maps stay in the processor's cache, and sorting the points gains nothing.
CACHED_CELLS = 1 << 15


class Boundary(NamedTuple):
    """The facets with a cell on one side only: that cell, its corner off the facet, and the facet's nodes."""

    cells: Ints
    corners: Ints
    nodes: Ints


class SortedMesh:
    """Cell i here is cell `cell_order[i]` of the arrays given, with its corners in the same order. Likewise nodes."""

    def __init__(self, points: Floats, cells: Ints) -> None:
        points, cells = np.array(points, np.float64, order="C"), np.array(cells, np.int32, order="C")
        self.dim: int = points.shape[1]
        self.static_dim: StaticDim = (0,) * self.dim
        centres = np.empty((len(cells), self.dim))
        _centres(points, cells, centres, self.static_dim)
        self.cell_order, self._buckets = sort_into_buckets(centres)
        self.cells: Ints = cells.take(self.cell_order, axis=0)
        self.node_rank: Ints = np.full(len(points), -1, np.int32)
        self.node_order: Ints = np.empty(len(points), np.int64)
        used = _renumber(self.cells.ravel(), self.node_rank, self.node_order)
        self.node_order = self.node_order[:used]
        self.points: Floats = points.take(self.node_order, axis=0)
        self.maps, self.volumes = barycentric_maps(self.points, self.cells)

    @property
    def gradients(self) -> Floats:
        return self.maps[:, :-1]

    @cached_property
    def cell_rank(self) -> Ints:
        rank = np.empty_like(self.cell_order)
        rank[self.cell_order] = np.arange(len(rank))
        return rank

    def given_arrays(self) -> tuple[Floats, Ints]:
        """The points and cells in the numbering that they were given in."""
        return self.points[self.node_rank], self.node_order.astype(np.int32)[self.cells][self.cell_rank]

    @cached_property
    def bounds(self) -> tuple[Floats, Floats]:
        """The least and the greatest coordinate along each axis."""
        return np.array([x.min() for x in self.points.T]), np.array([x.max() for x in self.points.T])

    @cached_property
    def steepness(self) -> Floats:
        return steepness(self.maps)

    @cached_property
    def stars(self) -> Ragged:
        """The cells at each node."""
        return Ragged.rows(self.cells).transposed(len(self.points))

    @cached_property
    def adjacency(self) -> tuple[Ints, Ints]:
        """The neighbours, and a pair of cells that lie on one side of a facet that they share, or (−1, −1)."""
        neighbours, clash = np.full(self.cells.shape, -1, np.int32), np.full(2, -1)
        table = np.full((1 << int(4 * self.dim * self.stars.sizes.max()).bit_length(), 4), -1)
        _match_facets(self.points, self.cells, self.maps, *self.stars, table, neighbours, clash, self.static_dim)
        return neighbours, clash

    @property
    def neighbours(self) -> Ints:
        """The cell across the facet opposite each corner, or −1."""
        return self.adjacency[0]

    @cached_property
    def boundary(self) -> Boundary:
        cells, corners = np.divmod(np.flatnonzero(self.neighbours.ravel() < 0), self.dim + 1)
        others = np.arange(self.dim) + (np.arange(self.dim) >= corners[:, None])
        return Boundary(cells, corners, self.cells[cells[:, None], others])

    @cached_property
    def boundary_stars(self) -> Ragged:
        """The boundary facets at each node."""
        return Ragged.rows(self.boundary.nodes).transposed(len(self.points))

    @cached_property
    def boundary_nodes(self) -> Ints:
        """The nodes on the boundary, in rising order."""
        return np.flatnonzero(self.boundary_stars.sizes)

    @cached_property
    def boundary_tree(self) -> BoxTree:
        return BoxTree.over(bounding_boxes(self.points, self.boundary.nodes))

    @cached_property
    def cell_tree(self) -> BoxTree:
        boxes = bounding_boxes(self.points, self.cells)
        rim = self.boundary.cells  # a point on the boundary may have been rounded to just outside
        boxes[rim] = widened(boxes[rim], 8 * EPS * abs(boxes[rim]).max(axis=1))
        return BoxTree.over(boxes)

    def locate(self, x: Floats) -> Ints:
        """The cell that holds each point, up to the rounding of its coordinates, or −1."""
        return self.find(x)[0]

    def find(self, x: Floats) -> tuple[Ints, Ints]:
        """As `locate`, and the points that are outside the mesh, if only by the rounding of their coordinates."""
        cells = self._buckets.nearby(x)
        sort = len(self.cells) > CACHED_CELLS and len(x) > CACHED_CELLS
        order = order_by(cells >> 8, (len(self.cells) >> 8) + 1) if sort else np.arange(len(x), dtype=np.int32)
        lost = order[: walk(self.maps, self.neighbours, x, order, cells, self.static_dim)]
        if not len(lost):
            return cells, lost
        near, inside = self.cell_tree.worth_searching(x, lost), np.zeros(len(x), bool)
        cells[near], inside[near] = self._search(x.take(near, axis=0))
        return cells, lost[~inside[lost]]

    def _search(self, x: Floats) -> tuple[Ints, Bools]:
        cells, inside = np.empty(len(x), np.int32), np.empty(len(x), bool)
        for run, candidates in self.cell_tree.batches(x):
            choose(self.maps, self.cell_tree.nodes, x[run], *candidates, cells[run], inside[run], self.static_dim)
        return cells, inside

    def moved_inward(self, x: Floats, cells: Ints, clearances: Floats) -> Floats:
        """The points, with those on a face of their cell moved into it by the clearance of its corners."""
        moved = x.copy()
        move_inward(self.maps, self.points, self.cells, cells, clearances, moved, self.static_dim)
        return moved


@kernel
def _centres(points: Floats, cells: Ints, centres: Floats, static_dim: StaticDim) -> None:
    dim = len(static_dim)
    for c in range(len(cells)):
        for j in range(dim):
            total = 0.0
            for k in range(dim + 1):
                total += points[cells[c, k], j]
            centres[c, j] = total / (dim + 1)


@kernel
def _renumber(nodes: Ints, rank: Ints, order: Ints) -> int:
    """Number the nodes as they first appear."""
    count = 0
    for i in range(len(nodes)):
        if rank[nodes[i]] < 0:
            rank[nodes[i]], order[count] = count, nodes[i]
            count += 1
        nodes[i] = rank[nodes[i]]
    return count


@kernel
def _match_facets(
    points: Floats,
    cells: Ints,
    maps: Floats,
    starts: Ints,
    stars: Ints,
    table: Ints,
    neighbours: Ints,
    clash: Ints,
    static_dim: StaticDim,
) -> None:
    """Pair the facets at their lowest node, in a hash table of rows (node, key, cell, corner)."""
    dim, mask = len(static_dim), len(table) - 1
    for node in range(len(points)):
        for n in range(starts[node], starts[node + 1]):
            cell, total, lower, low_corner = stars[n], 0, 0, 0
            for k in range(dim + 1):
                total += _scrambled(cells[cell, k])
                lower += cells[cell, k] < node
                low_corner = k if cells[cell, k] < node else low_corner
            if lower > 1:
                continue
            for k in range(low_corner, low_corner + 1 if lower else dim + 1):
                if cells[cell, k] == node:
                    continue
                key = total - _scrambled(cells[cell, k])
                row = (key >> 20) & mask
                while table[row, 0] == node and table[row, 1] != key:
                    row = (row + 1) & mask
                if table[row, 0] != node:
                    table[row, 0], table[row, 1], table[row, 2], table[row, 3] = node, key, cell, k
                    continue
                other, corner, side = table[row, 2], table[row, 3], 0.0
                for j in range(dim):
                    side += maps[cell, k, j] * maps[other, corner, j]
                if side > 0:
                    clash[0], clash[1] = other, cell
                elif neighbours[other, corner] >= 0:
                    clash[0], clash[1] = neighbours[other, corner], cell
                else:
                    neighbours[cell, k], neighbours[other, corner] = other, cell


@inlined
def _scrambled(node: int) -> int:
    """64 well-mixed bits. Two different facets at one node have equal sums of these once in 2^64."""
    bits = (np.int64(node) + 1) * 0x2545F4914F6CDD1D
    bits = (bits ^ (bits >> 32)) * 0x5851F42D4C957F2D
    return int(bits ^ (bits >> 29))
