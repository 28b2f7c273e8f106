"""Simplices renumbered along a space-filling curve, with their adjacency and point location.

Everything that is compiled or evaluated uses this numbering, so cells that are near in space are near in memory.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from fem2relu.geometry.adjacency import Adjacency, match_facets
from fem2relu.geometry.barycentric import barycentric_maps, coordinates, steepness
from fem2relu.geometry.box_tree import BoxTree
from fem2relu.geometry.boxes import bounding_boxes, widened
from fem2relu.geometry.buckets import Buckets, sort_into_buckets
from fem2relu.geometry.locate import choose, move_inward, walk
from fem2relu.geometry.start_tree import StartTree
from fem2relu.support.arrays import EPS, Bools, Floats, Ints
from fem2relu.support.jit import StaticDim, kernel
from fem2relu.support.ragged import Ragged

# A tree of planes takes as long to descend as a few steps of a walk, and must first be built. So it replaces the grids
# only if walks from those visit more than this many cells for each dimension, in a trial with about so many points.
_LONG_WALK = 3.5
_TRIAL_POINTS = 256
# A lost point is sought in the tree of boxes, which takes as long as visiting this many cells.
_STEPS_PER_SEARCH = 100
# In a mesh of fewer cells no walk is long.
_WORTH_A_PLANE_TREE = 2000
# A point on the boundary may have been rounded to just outside, by this share of the size of its coordinates.
_BOUNDARY_ROUNDING = 8 * EPS
#: A point that was computed in a coarse precision has been rounded a few times, and so has the wall.
ROUNDINGS_OFF = 2


class BoundaryFacets(NamedTuple):
    """The facets with a cell on one side only."""

    #: (facets,): that cell, and its corner opposite the facet.
    cells: Ints
    corners: Ints
    #: (facets, d)
    nodes: Ints


class SortedMesh:
    """The mesh of `points` (n, d) and `cells` (m, d + 1), renumbered. It is not validated.

    Cells follow the curve through their centres, and keep the order of their corners. Nodes are numbered as the cells
    first use them, and unused ones are left out. All attributes and results are in this numbering.
    """

    dim: int
    static_dim: StaticDim
    #: (nodes, d)
    points: Floats
    #: (cells, d + 1) int32
    cells: Ints
    #: (cells,) and (nodes,): the number that each was given with.
    cell_order: Ints
    node_order: Ints
    #: (n,): the number here of each given node, or −1 if no cell uses it.
    node_rank: Ints
    #: (cells, d + 2, d): each cell's barycentric map, which takes x to its coordinates λ_0, ..., λ_d there.
    #: Rows 0 to d are the gradients ∇λ_k, and row d + 1 is the cell's corner 0, from which x is measured.
    maps: Floats
    #: (cells,)
    volumes: Floats

    def __init__(self, points: Floats, cells: Ints) -> None:
        points = np.array(points, np.float64, order="C")
        cells = np.array(cells, np.int32, order="C")
        self.dim = points.shape[1]
        self.static_dim = (0,) * self.dim

        self.cell_order, self._buckets = sort_into_buckets(_centres(points, cells))
        self.cells = cells.take(self.cell_order, axis=0)

        self.node_rank = np.full(len(points), -1, np.int32)
        node_order = np.empty(len(points), np.int64)
        num_used = _renumber_nodes(self.cells.ravel(), self.node_rank, node_order)
        self.node_order = node_order[:num_used]
        self.points = points.take(self.node_order, axis=0)

        self.maps, self.volumes = barycentric_maps(self.points, self.cells)

    def extended(self, points: Floats, cells: Ints) -> "SortedMesh":
        """This mesh with further points and cells after its own, in both numberings. `cells` use the numbers here."""
        nodes = np.arange(len(self.points), len(self.points) + len(points))
        more_cells = np.arange(len(self.cells), len(self.cells) + len(cells))
        whole = SortedMesh.__new__(SortedMesh)
        whole.dim = self.dim
        whole.static_dim = self.static_dim
        whole.points = np.concatenate([self.points, points])
        whole.cells = np.concatenate([self.cells, cells], dtype=np.int32)
        whole.cell_order = np.concatenate([self.cell_order, more_cells], dtype=np.int32)
        whole.node_order = np.concatenate([self.node_order, nodes])
        whole.node_rank = np.concatenate([self.node_rank, nodes], dtype=np.int32)
        maps, volumes = barycentric_maps(whole.points, whole.cells[len(self.cells) :])
        whole.maps = np.concatenate([self.maps, maps])
        whole.volumes = np.concatenate([self.volumes, volumes])
        # A walk that starts in one of the old cells reaches the new ones.
        whole._buckets = self._buckets
        return whole

    @property
    def gradients(self) -> Floats:
        """(cells, d + 1, d): the gradient of each barycentric coordinate."""
        return self.maps[:, :-1]

    @cached_property
    def cell_rank(self) -> Ints:
        """(cells,): the number here of each given cell."""
        rank = np.empty_like(self.cell_order)
        rank[self.cell_order] = np.arange(len(rank))
        return rank

    def given_arrays(self) -> tuple[Floats, Ints]:
        """The points and cells in the numbering that they were given in."""
        given_nodes = self.node_order.astype(np.int32)[self.cells]
        return self.points[self.node_rank], given_nodes[self.cell_rank]

    @cached_property
    def bounds(self) -> tuple[Floats, Floats]:
        """The least and the greatest coordinate along each axis, (d,) each."""
        # numpy reduces the columns one by one much faster than along axis 0 of a narrow array.
        low = np.array([column.min() for column in self.points.T])
        high = np.array([column.max() for column in self.points.T])
        return low, high

    @property
    def extent(self) -> float:
        """The longest side of the box around the mesh."""
        low, high = self.bounds
        return float((high - low).max())

    @cached_property
    def steepness(self) -> Floats:
        """(cells,): the largest 1-norm of a ∇λ_k, which is about 1 over the cell's least height."""
        return steepness(self.maps)

    @cached_property
    def stars(self) -> Ragged:
        """For each node, the cells of its patch, rising."""
        return Ragged.rows(self.cells).transposed(len(self.points))

    @cached_property
    def adjacency(self) -> Adjacency:
        """The neighbours, and two cells that show the mesh to be folded, if it is."""
        return match_facets(self.cells, self.maps, self.stars)

    @property
    def neighbours(self) -> Ints:
        """(cells, d + 1): the cell across the facet opposite each corner, or −1."""
        return self.adjacency.neighbours

    @cached_property
    def boundary(self) -> BoundaryFacets:
        """The boundary facets, in the order of their cells."""
        cells, corners = np.divmod(np.flatnonzero(self.neighbours.ravel() < 0), self.dim + 1)
        places = np.arange(self.dim)
        other_corners = np.where(places < corners[:, None], places, places + 1)
        return BoundaryFacets(cells, corners, self.cells[cells[:, None], other_corners])

    @cached_property
    def boundary_stars(self) -> Ragged:
        """For each node, the boundary facets at it."""
        return Ragged.rows(self.boundary.nodes).transposed(len(self.points))

    @cached_property
    def boundary_nodes(self) -> Ints:
        """The nodes on the boundary, rising."""
        return np.flatnonzero(self.boundary_stars.sizes)

    @cached_property
    def boundary_tree(self) -> BoxTree:
        """The tree over the bounding boxes of the boundary facets."""
        return BoxTree.over(bounding_boxes(self.points, self.boundary.nodes))

    @cached_property
    def cell_tree(self) -> BoxTree:
        """The tree over the bounding boxes of the cells. Those at the boundary are widened by rounding."""
        boxes = bounding_boxes(self.points, self.cells)
        outer = self.boundary.cells
        coordinate_sizes = abs(boxes[outer]).max(axis=1)
        boxes[outer] = widened(boxes[outer], _BOUNDARY_ROUNDING * coordinate_sizes)
        return BoxTree.over(boxes)

    def locate(self, x: Floats) -> Ints:
        """(n,) int32: the cell that holds each of the points x (n, d), up to the rounding of its coordinates, or −1."""
        cells, _ = self.find(x)
        return cells

    def find(self, x: Floats) -> tuple[Ints, Ints]:
        """The cells as from `locate`, and the numbers of the points that are outside the mesh.

        A point that is outside only by the rounding of its coordinates is among those, and yet has a cell.
        """
        x = np.ascontiguousarray(x)
        cells, lost, _ = self._walk(self._starts, x)
        if not len(lost):
            return cells, lost
        # A lost point may still be in the mesh, on the other side of a hole or a notch.
        sought = self.cell_tree.worth_searching(x, lost)
        inside = np.zeros(len(x), bool)
        cells[sought], inside[sought] = self._search(x.take(sought, axis=0))
        return cells, lost[~inside[lost]]

    def nearest(self, x: Floats, precision: float) -> Ints:
        """(n,) int32: for points outside the mesh, a cell that each misses only by this relative precision, or −1.

        The precision is relative to the coordinate or to the extent of the mesh, whichever is larger, since a
        coordinate near zero may be the difference of larger ones. Of several cells, it takes the one in which the
        point has the largest least coordinate.
        """
        low, high = self.bounds
        slack = ROUNDINGS_OFF * precision * np.maximum(abs(x), high - low)
        # An infinite point gets a bound that is NaN, and so meets no box.
        with np.errstate(over="ignore", invalid="ignore"):
            around = np.hstack([x - slack, x + slack])
        nearest = np.full(len(x), -1, np.int32)
        for run, found in self.boundary_tree.batches(around):
            points = found.owners + run.start
            cells = self.boundary.cells[found.items]
            barycentric = coordinates(self.maps, cells, x[points])
            allowed = np.einsum("nkj,nj->nk", abs(self.gradients[cells]), slack[points])
            near = np.flatnonzero((barycentric >= -allowed).all(axis=1))
            best_last = near[np.argsort(barycentric[near].min(axis=1), kind="stable")]
            nearest[points[best_last]] = cells[best_last]
        return nearest

    def moved_inward(self, x: Floats, cells: Ints, clearances: Floats) -> Floats:
        """(n, d): the points, with those on or near a face of their cell moved toward its centre.

        Their barycentric coordinates rise to the largest of `clearances` (nodes,) at the corners of the cell.
        """
        moved = x.copy()
        move_inward(self.maps, self.points, self.cells, cells, clearances, moved, self.static_dim)
        return moved

    @cached_property
    def _starts(self) -> Buckets | StartTree:
        """What gives the cell that a walk starts from. The choice depends on the mesh alone."""
        if len(self.cells) < _WORTH_A_PLANE_TREE:
            return self._buckets
        rng = np.random.default_rng(0)
        corners = self.points[self.cells[rng.integers(len(self.cells), size=_TRIAL_POINTS)]]
        x = np.einsum("nk,nkd->nd", rng.dirichlet(np.ones(self.dim + 1), _TRIAL_POINTS), corners, order="C")
        _, lost, visited = self._walk(self._buckets, x)
        if visited <= _LONG_WALK * max(self.dim, 2) * _TRIAL_POINTS:
            return self._buckets
        tree = StartTree.over(self.points, self.cells, self.maps, _centres(self.points, self.cells))
        _, lost_from_tree, visited_from_tree = self._walk(tree, x)
        steps_saved = visited - visited_from_tree + _STEPS_PER_SEARCH * (len(lost) - len(lost_from_tree))
        return tree if steps_saved > 0 else self._buckets

    def _walk(self, starts: Buckets | StartTree, x: Floats) -> tuple[Ints, Ints, int]:
        """The cell in which each point's walk ends or −1, the numbers of the points that are lost, and all steps."""
        cells = starts.nearby(x)
        lost = np.empty(len(x), np.int32)
        num_lost, visited = walk(self.maps, self.neighbours, x, cells, lost, self.static_dim)
        return cells, lost[:num_lost], visited

    def _search(self, x: Floats) -> tuple[Ints, Bools]:
        """Each point's cell or −1, found through the tree, and whether the point is inside it. See `choose`."""
        tree = self.cell_tree
        cells = np.empty(len(x), np.int32)
        inside = np.empty(len(x), bool)
        for run, (starts, candidates) in tree.batches(x):
            choose(self.maps, tree.nodes, x[run], starts, candidates, cells[run], inside[run], self.static_dim)
        return cells, inside


def _centres(points: Floats, cells: Ints) -> Floats:
    """(cells, d): the mean of each cell's corners."""
    centres = np.empty((len(cells), points.shape[1]))
    _fill_centres(points, cells, centres, (0,) * points.shape[1])
    return centres


@kernel
def _fill_centres(points: Floats, cells: Ints, centres: Floats, static_dim: StaticDim) -> None:
    """Set centres[cell] to the mean of the cell's corners."""
    dim = len(static_dim)
    for cell in range(len(cells)):
        for j in range(dim):
            total = 0.0
            for k in range(dim + 1):
                total += points[cells[cell, k], j]
            centres[cell, j] = total / (dim + 1)


@kernel
def _renumber_nodes(nodes: Ints, rank: Ints, order: Ints) -> int:
    """Renumber `nodes` in place, in the order in which they first appear, and return how many different ones there are.

    `rank` comes as −1 and gets the new number of each old one. `order` gets the old number of each new one.
    """
    count = 0
    for i in range(len(nodes)):
        node = nodes[i]
        if rank[node] < 0:
            rank[node] = count
            order[count] = node
            count += 1
        nodes[i] = rank[node]
    return count
