"""How simplices hang together, from their node numbers alone: their faces, their repeats and their connected pieces.

A face with k corners is a set of k nodes: a node, an edge, a triangle and so on. `FaceTable` does all the matching.
"""

from functools import cache, cached_property
from itertools import combinations

import numpy as np

from fem2relu.support.arrays import Ints, frozen

_KEY_LIMIT = 2**63  # Keys are int64.


class FaceTable:
    """The different faces among `rows` (..., k) of nodes, numbered in lexicographic order.

    The order within a row does not matter. So [[2, 1], [0, 1], [1, 2]] has the `nodes` [[0, 1], [1, 2]] and the
    `numbers` [1, 0, 1]. Nodes are below `num_nodes` ≤ 2^31, also in the rows that are looked up later.

    A face's key has its rising nodes as digits, in the base `num_nodes`. Before a key would overflow, its digits so far
    are replaced by their rank among all such prefixes. That keeps both the order and the equality of keys.
    """

    def __init__(self, rows: Ints, num_nodes: int) -> None:
        self._base = int(num_nodes)
        self._num_corners = rows.shape[-1]
        #: For each column before which the keys were replaced by ranks, the sorted keys up to there.
        self._prefixes: dict[int, Ints] = {}
        self._keys, numbers = _ranked(self._new_keys(rows))
        #: (...): the face of each given row.
        self.numbers: Ints = numbers

    @cached_property
    def nodes(self) -> Ints:
        """(faces, k): the nodes of each face, rising."""
        nodes = np.empty((len(self._keys), self._num_corners), np.int64)
        keys = self._keys
        for k in range(self._num_corners - 1, 0, -1):
            keys, nodes[:, k] = np.divmod(keys, self._base)
            if k in self._prefixes:
                keys = self._prefixes[k][keys]
        nodes[:, 0] = keys
        return nodes

    @cached_property
    def first_rows(self) -> Ints:
        """(faces,): the first given row with each face. Rows are counted through all leading axes."""
        first = np.full(len(self._keys), self.numbers.size)
        np.minimum.at(first, self.numbers.ravel(), np.arange(self.numbers.size))
        return first

    def find(self, rows: Ints) -> Ints:
        """(...): the face of each of `rows` (..., k), or −1 if there is none or the row holds a −1."""
        columns = _rising_columns(rows)
        keys: Ints = columns[0].astype(np.int64)
        for k in range(1, self._num_corners):
            if k in self._prefixes:
                keys = _places(keys, self._prefixes[k])
            # After a −1 the key stays negative, and matches nothing.
            keys *= self._base
            keys += columns[k]
        return _places(keys, self._keys)

    def find_given(self, rows: Ints, missing: int = -1) -> Ints:
        """(...): for each of `rows` (..., k), the first given row with the same nodes, or `missing`."""
        return np.append(self.first_rows, missing)[self.find(rows)]

    def _new_keys(self, rows: Ints) -> Ints:
        """(...): the key of each given row. This fills in `_prefixes`."""
        columns = _rising_columns(rows)
        keys: Ints = columns[0].astype(np.int64)
        key_bound = self._base
        for k in range(1, self._num_corners):
            if key_bound * self._base > _KEY_LIMIT:
                self._prefixes[k], keys = _ranked(keys)
                key_bound = len(self._prefixes[k])
            keys *= self._base
            keys += columns[k]
            key_bound *= self._base
        return keys


def _rising_columns(rows: Ints) -> list[Ints]:
    """k int32 arrays: the least node of each of `rows` (..., k), the second least, and so on."""
    # An insertion sort on whole columns. np.sort is several times slower on rows this short.
    columns: list[Ints] = [rows[..., k].astype(np.int32, copy=False) for k in range(rows.shape[-1])]
    for newest in range(1, len(columns)):
        for k in range(newest, 0, -1):
            left, right = columns[k - 1], columns[k]
            columns[k - 1] = np.minimum(left, right)
            columns[k] = np.maximum(left, right)
    return columns


def _ranked(keys: Ints) -> tuple[Ints, Ints]:
    """The different keys, rising, and the place of each of `keys` among them."""
    distinct, places = np.unique(keys, return_inverse=True)
    return distinct, places.reshape(keys.shape)


def _places(keys: Ints, distinct: Ints) -> Ints:
    """The place of each of `keys` in the rising array `distinct`, which is not empty, or −1."""
    places = np.searchsorted(distinct, keys)
    return np.where(distinct.take(places, mode="clip") == keys, places, -1)


@cache
def local_faces(num_corners: int, k: int) -> Ints:
    """(faces, k): the faces of one simplex as rising rows of its corners, in lexicographic order.

    The edges of a triangle are [[0, 1], [0, 2], [1, 2]]. Facets come in the reverse order of their opposite corners.
    """
    faces = list(combinations(range(num_corners), k))
    return frozen(np.array(faces, np.int64).reshape(-1, k))


class Faces:
    """The faces of all sizes of `cells` (cells, d + 1), each size numbered when it is first asked for.

    Nodes (k = 1) and cells (k = d + 1) keep their own numbers. The faces between them are in lexicographic order.
    """

    def __init__(self, cells: Ints, num_nodes: int) -> None:
        self._cells = cells
        self._num_nodes = num_nodes
        self._num_corners = cells.shape[1]
        self._tables: dict[int, FaceTable] = {}

    @cached_property
    def corners(self) -> Ints:
        """(cells, d + 1): the nodes of each cell, rising."""
        return np.sort(self._cells, axis=1)

    @cached_property
    def order(self) -> Ints:
        """(cells, d + 1): where each of `corners` stands in the given row of that cell."""
        return np.argsort(self._cells, axis=1).astype(np.int8)

    def local(self, k: int) -> Ints:
        """(faces of a cell, k): the faces of one cell, as rows of places in its `corners`."""
        return local_faces(self._num_corners, k)

    def nodes(self, k: int) -> Ints:
        """(faces, k): the nodes of each face, rising."""
        if k == 1:
            return np.arange(self._num_nodes)[:, None]
        if k == self._num_corners:
            return self.corners
        return self._table(k).nodes

    def of_cells(self, k: int) -> Ints:
        """(cells, faces of a cell): the numbers of each cell's faces with k corners, in the order of `local`."""
        if k == 1:
            return self.corners
        if k == self._num_corners:
            return np.arange(len(self._cells))[:, None]
        return self._table(k).numbers

    def hosts(self, k: int) -> tuple[Ints, Ints]:
        """(faces,) each: one cell that has the face, and the face's row of `local` in that cell."""
        of_cells = self.of_cells(k)
        places = np.zeros(len(self.nodes(k)), np.int64)
        places[of_cells.ravel()] = np.arange(of_cells.size)
        return np.divmod(places, of_cells.shape[1])

    def find(self, nodes: Ints) -> Ints:
        """(n,): the number of the face with each row of `nodes` (n, k), in any order, or −1."""
        k = nodes.shape[1]
        if k == 1:
            return nodes[:, 0].astype(np.int64)
        if k == self._num_corners:
            return self._table(k).find_given(nodes)
        return self._table(k).find(nodes)

    def _table(self, k: int) -> FaceTable:
        if k not in self._tables:
            rows = self.corners.astype(np.int32).take(self.local(k), axis=1)
            self._tables[k] = FaceTable(rows, self._num_nodes)
        return self._tables[k]


def facet_hosts(cells: Ints, facets: Ints, num_nodes: int) -> tuple[Ints, Ints]:
    """For each of `facets` (f, d), a cell that has it or −1, and the opposite corner, counted in rising order."""
    dim = facets.shape[1]
    is_on_facet = np.zeros(num_nodes, np.int8)
    is_on_facet[facets] = 1
    # einsum adds up short rows faster than sum does.
    corners_on_facets = np.einsum("ck->c", is_on_facet[cells])
    candidates = np.flatnonzero(corners_on_facets >= dim)
    if not len(candidates):
        return np.full(len(facets), -1), np.zeros(len(facets), np.int64)
    faces = Faces(cells[candidates], num_nodes)
    found = faces.find(facets)
    hosts, local_facets = faces.hosts(dim)
    return np.where(found < 0, -1, candidates[hosts[found]]), dim - local_facets[found]


def first_equal(sets: Ints) -> Ints:
    """(n,): for each row of nodes in `sets` (n, k), the first row with the same nodes in any order."""
    num_nodes = int(sets.max(initial=0)) + 1
    # Equal rows have equal checksums. Most meshes repeat no cell, and this shows it at a fraction of a table's cost.
    codes = np.random.default_rng(0).integers(2**63, size=num_nodes, dtype=np.uint64)
    checksums = np.sort(sum(codes[column] for column in sets.T))
    if (checksums[1:] != checksums[:-1]).all():
        return np.arange(len(sets))
    table = FaceTable(sets, num_nodes)
    return table.first_rows[table.numbers]


def connected_nodes(cells: Ints, nodes: int) -> tuple[int, Ints]:
    """The number of pieces of the mesh that share no node, and the piece (nodes,) of each of its `nodes` nodes."""
    # These take long to import, and a mesh alone does not need them.
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    # Linking each corner to its cell's first one connects exactly the nodes of one piece.
    first_corners = np.repeat(cells[:, 0], cells.shape[1])
    links = coo_array((np.ones(cells.size, bool), (cells.ravel(), first_corners)), shape=(nodes, nodes))
    return connected_components(links, directed=False)
