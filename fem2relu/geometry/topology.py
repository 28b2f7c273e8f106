"""The edges, triangles and higher faces of a mesh, numbered on demand."""

from functools import cached_property
from itertools import combinations

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from fem2relu.support.arrays import Ints


class Faces:
    """A face with k corners is a rising row of k nodes. Faces are in lexicographic order; cells keep their own."""

    def __init__(self, cells: Ints, num_nodes: int) -> None:
        self._cells, self._num_nodes = cells, num_nodes
        self._width = cells.shape[1]
        self._numbered: dict[int, tuple[Ints, Ints, Ints]] = {}

    @cached_property
    def corners(self) -> Ints:
        """(cells, d + 1): the nodes of each cell, rising."""
        return np.sort(self._cells, axis=1)

    @cached_property
    def order(self) -> Ints:
        """(cells, d + 1): where each of `corners` stands in the mesh's own row for that cell."""
        return np.argsort(self._cells, axis=1).astype(np.int8)

    def local(self, k: int) -> Ints:
        """The faces of one cell, as rows of k places in `corners`."""
        return np.array(list(combinations(range(self._width), k)))

    def nodes(self, k: int) -> Ints:
        """(faces, k): the nodes of each face."""
        return self._number(k)[0]

    def of_cells(self, k: int) -> Ints:
        """The faces of each cell, in the order of `local`."""
        return self._number(k)[1]

    def hosts(self, k: int) -> tuple[Ints, Ints]:
        """One cell around each face, and the face's row in `local` there."""
        around = self.of_cells(k)
        places = np.zeros(len(self.nodes(k)), np.int64)
        places[around.ravel()] = np.arange(around.size)
        return np.divmod(places, around.shape[1])

    def find(self, nodes: Ints) -> Ints:
        """The number of the face with each row of nodes, in any order, or −1. Not for whole cells above 1D."""
        nodes = np.sort(nodes, axis=1).astype(np.int64)
        found = nodes[:, 0]
        for k in range(2, nodes.shape[1] + 1):
            keys, wanted = self._number(k)[2], found * self._num_nodes + nodes[:, k - 1]
            order = np.argsort(keys) if k == self._width else None
            found = np.searchsorted(keys, wanted, sorter=order).clip(max=len(keys) - 1)
            found = found if order is None else order[found]
            found[keys[found] != wanted] = -1
        return found

    def _number(self, k: int) -> tuple[Ints, Ints, Ints]:
        if k not in self._numbered:
            self._numbered[k] = self._enumerate(k)
        return self._numbered[k]

    def _enumerate(self, k: int) -> tuple[Ints, Ints, Ints]:
        if k == 1:
            nodes = np.arange(self._num_nodes)
            return nodes[:, None], self.corners, nodes
        if k == self._width:
            keys = self.corners[:, 0].astype(np.int64) * self._num_nodes + self.corners[:, -1]
            return self.corners, np.arange(len(keys))[:, None], keys
        # A face is a smaller face and one more node, so one integer names it whatever k is.
        local, smaller = self.local(k), self.local(k - 1).tolist()
        heads = [smaller.index(face[:-1]) for face in local.tolist()]
        keys = self.of_cells(k - 1)[:, heads].astype(np.int64) * self._num_nodes + self.corners[:, local[:, -1]]
        keys, around = np.unique(keys, return_inverse=True)
        head, last = np.divmod(keys, self._num_nodes)
        return np.column_stack([self.nodes(k - 1)[head], last]), around.reshape(-1, len(local)), keys


def facet_hosts(cells: Ints, facets: Ints, num_nodes: int) -> tuple[Ints, Ints]:
    """A cell at each facet, or −1, and its corner that faces the facet, counted in rising order."""
    dim = facets.shape[1]
    marked = np.zeros(num_nodes, np.int8)
    marked[facets] = 1
    near = np.flatnonzero(np.einsum("ck->c", marked[cells]) >= dim)
    if not len(near):
        return np.full(len(facets), -1), np.zeros(len(facets), np.int64)
    faces = Faces(cells[near], num_nodes)
    found, (hosts, local) = faces.find(facets), faces.hosts(dim)
    return np.where(found < 0, -1, near[hosts[found]]), dim - local[found]


def connected_nodes(cells: Ints, nodes: int) -> tuple[int, Ints]:
    """The number of pieces that share no node, and the piece of each node."""
    # Joining each corner to its cell's first one connects exactly the nodes of one piece.
    links = np.ones(cells.size, bool), (cells.ravel(), np.repeat(cells[:, 0], cells.shape[1]))
    return connected_components(sparse.coo_array(links, shape=(nodes, nodes)), directed=False)


def first_equal(sets: Ints) -> Ints:
    """For each row of node numbers, the first row with the same numbers in any order."""
    first = np.arange(len(sets))
    codes = np.random.default_rng(0).integers(2**63, size=sets.max(initial=0) + 1, dtype=np.uint64)
    sums = sum(codes[column] for column in sets.T)
    ordered = np.sort(sums)
    if (ordered[1:] != ordered[:-1]).all():
        return first
    order = np.argsort(sums, kind="stable")
    leaders = order[np.maximum.accumulate(np.r_[False, ordered[1:] != ordered[:-1]] * first)]
    rows, leaders = order[leaders != order], leaders[leaders != order]
    equal = (np.sort(sets[rows], axis=1) == np.sort(sets[leaders], axis=1)).all(axis=1)
    first[rows[equal]] = leaders[equal]
    return first
