"""A mesh while it is being refined: bare arrays that remember where each cell and named facet came from."""

from typing import NamedTuple

import numpy as np

from fem2relu.errors import LimitError
from fem2relu.fem.validation import MAX_CELLS
from fem2relu.geometry.topology import FaceTable, local_faces
from fem2relu.support.arrays import Floats, Ints


class Subsimplices(NamedTuple):
    """Simplices that were cut from coarse ones."""

    #: (n, corners) int64
    nodes: Ints
    #: (n,): the coarse simplex that each lies in.
    parents: Ints

    @classmethod
    def uncut(cls, nodes: Ints) -> "Subsimplices":
        """The coarse simplices themselves."""
        return cls(nodes.astype(np.int64), np.arange(len(nodes)))


class MeshBeingRefined:
    """`points` (n, d) and `cells` (m, d + 1), with `facets` (f, d) that are cut along with the cells.

    New nodes are appended, so the old ones keep their numbers. The given arrays are never changed.
    """

    def __init__(self, points: Floats, cells: Ints, facets: Ints) -> None:
        self.points = points
        self.cells = Subsimplices.uncut(cells)
        self.facets = Subsimplices.uncut(facets)

    @property
    def dim(self) -> int:
        return self.points.shape[1]

    def edge_table(self, simplices: Ints) -> FaceTable:
        """The different edges of `simplices` (n, corners). Its `numbers` have a row for each simplex."""
        return FaceTable(edges_of(simplices), len(self.points))

    def longest_first(self, edges: Ints) -> Ints:
        """The order of `edges` (e, 2) by falling length. Equal ones keep their order."""
        return np.argsort(-self.lengths(edges), kind="stable")

    def lengths(self, edges: Ints) -> Floats:
        """(e,): the length of each of `edges` (e, 2)."""
        return np.linalg.norm(self.points[edges[:, 0]] - self.points[edges[:, 1]], axis=1)

    def add_nodes(self, edges: Ints, ratio: float = 0.5) -> Ints:
        """Put a node on each of `edges` (e, 2), `ratio` of the way from its first end. Return their numbers (e,)."""
        first, second = self.points[edges[:, 0]], self.points[edges[:, 1]]
        new_nodes = len(self.points) + np.arange(len(edges))
        self.points = np.concatenate([self.points, first + ratio * (second - first)])
        return new_nodes

    def split(self, edges: Ints, ratio: float = 0.5) -> None:
        """Add a node on each of the different `edges` (e, 2), and cut every simplex at them, in their order.

        A face is cut alike from both sides, so the mesh conforms whatever the edges and their order.
        """
        if not len(edges):
            return
        new_nodes = self.add_nodes(edges, ratio)
        table = FaceTable(edges, len(self.points))
        self.cells = _cut(self.cells, table, new_nodes)
        self.facets = _cut(self.facets, table, new_nodes)
        require_room(len(self.cells.nodes))


def edges_of(simplices: Ints) -> Ints:
    """(n, edges of a simplex, 2): the ends of the edges of `simplices` (n, corners), in the order of `local_faces`."""
    return simplices[:, local_faces(simplices.shape[1], 2)]


def require_room(num_cells: int) -> None:
    """Refuse a refined mesh with this many cells, if a `Mesh` may not have them."""
    if num_cells > MAX_CELLS:
        raise LimitError(
            f"The refined mesh would have {num_cells:,} cells, past the limit of {MAX_CELLS:,}. Refine less."
        )


def _cut(simplices: Subsimplices, edges: FaceTable, new_nodes: Ints) -> Subsimplices:
    """Cut each simplex in two at the first of the given `edges` that it has, and so on with both halves.

    new_nodes[i] lies on given edge i.
    """
    nodes, parents = simplices
    local_edges = local_faces(nodes.shape[1], 2)
    if not len(nodes) or not len(local_edges):
        return simplices
    no_edge = len(new_nodes)
    finished_nodes = []
    finished_parents = []
    while len(nodes):
        found = edges.find_given(edges_of(nodes), missing=no_edge)
        is_finished = found.min(axis=1) == no_edge
        finished_nodes.append(nodes[is_finished])
        finished_parents.append(parents[is_finished])

        # Each half has the new node in place of one end of the edge.
        rest = np.flatnonzero(~is_finished)
        first = found[rest].argmin(axis=1)
        halves = np.stack([nodes[rest], nodes[rest]])
        for end in range(2):
            halves[end, np.arange(len(rest)), local_edges[first, end]] = new_nodes[found[rest, first]]
        nodes = np.concatenate(halves)
        parents = np.tile(parents[rest], 2)
    return Subsimplices(np.concatenate(finished_nodes), np.concatenate(finished_parents))
