"""The sides of cells of any shape, as cycles of nodes, and the nodes that are added between others."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array, eye_array, vstack

from fem2relu.geometry.cell_blocks import CellBlock
from fem2relu.geometry.reference_cells import SIDES
from fem2relu.geometry.topology import FaceTable
from fem2relu.support.arrays import Floats, Ints
from fem2relu.support.ragged import Ragged


class DistinctSides:
    """The different sides of the cells of `cell_blocks`, which are numbered block after block.

    A side that has collapsed to less than a facet is left out.
    """

    def __init__(self, cell_blocks: Sequence[CellBlock], num_nodes: int) -> None:
        self._dim = cell_blocks[0].dim
        self._num_nodes = num_nodes
        of_blocks = [self._filled(cells.nodes, SIDES[cells.shape]) for cells in cell_blocks]
        sides_per_cell = np.concatenate([np.full(len(table), table.shape[1]) for table in of_blocks])
        rows = np.concatenate([table.reshape(-1, table.shape[2]) for table in of_blocks])
        keys = self._keys(rows)
        is_proper = (keys < num_nodes).sum(axis=1) >= self._dim
        self._table = FaceTable(keys[is_proper], num_nodes + 1)

        uses = Ragged.of(sides_per_cell, np.zeros(len(rows))).where(is_proper)
        #: The sides of each cell.
        self.of_cells = Ragged.of(uses.sizes, self._table.numbers)
        #: The corners of each side, in cyclic order.
        self.corners = Ragged.rows(rows[is_proper][self._table.first_rows])
        self.corners = self.corners.where(keys[is_proper][self._table.first_rows].ravel() < num_nodes)
        #: The sides that only one cell has.
        self.open = np.flatnonzero(np.bincount(self._table.numbers) == 1)

    def find(self, facets: Ints) -> Ints:
        """(f,): the side that has the corners in each row of `facets`, or −1."""
        if facets.shape[1] > 2 ** (self._dim - 1):
            return np.full(len(facets), -1)
        return self._table.find(self._keys(self._filled(facets, [range(facets.shape[1])])[:, 0]))

    def _filled(self, cells: Ints, sides: Sequence[Sequence[int]]) -> Ints:
        """(cells, sides, 2 or 4): the corners of the `sides` of each cell. A triangle's first corner comes twice."""
        return cells[:, [np.resize(list(corners), 2 ** (self._dim - 1)) for corners in sides]]

    def _keys(self, rows: Ints) -> Ints:
        """The cycles `rows`, with a number past all nodes in place of each node that is the same as the next."""
        return np.where(rows == np.roll(rows, -1, axis=1), self._num_nodes, rows)


class GrowingPoints:
    """Points, to which weighted means of them are appended."""

    def __init__(self, points: Floats) -> None:
        self.points = points
        #: (points, given points): each point as a mean of the given ones.
        self.weights: csr_array = eye_array(len(points), format="csr")

    def add(self, nodes: Ragged, weights: Floats) -> Ints:
        """Append the mean of each list of `nodes`, with `weights` (items,) of any sum. Return the new numbers."""
        first_new = len(self.points)
        shares = weights / np.bincount(nodes.owners, weights)[nodes.owners]
        # Measured from one of them, the mean keeps a coordinate that all share.
        anchors = self.points[nodes.items[nodes.starts[:-1]]]
        moves = shares[:, None] * (self.points[nodes.items] - anchors[nodes.owners])
        self.points = np.concatenate([self.points, anchors + np.add.reduceat(moves, nodes.starts[:-1])])
        means = csr_array((shares, nodes.items, nodes.starts), shape=(nodes.length, first_new))
        self.weights = vstack([self.weights, means @ self.weights], format="csr")
        return np.arange(first_new, len(self.points))


def following(cycles: Ragged) -> Ints:
    """(items,): the place of the item after each one in its list, and after the last, that of the first."""
    places = np.arange(1, len(cycles.items) + 1)
    places[cycles.starts[1:] - 1] = cycles.starts[:-1]
    return places


def edges_around(cycles: Ragged) -> Ints:
    """(items, 2): each node of the cycles, with the next."""
    return np.column_stack([cycles.items, cycles.items[following(cycles)]])


def grouped(owners: Ints, items: Ints, count: int) -> Ragged:
    """`count` lists, of which list i has the `items` whose entry of `owners` is i, in their order."""
    return Ragged.of(np.bincount(owners, minlength=count), items[np.argsort(owners, kind="stable")])


def places_in(lists: Ragged, rows: Ints, values: Ints) -> Ints:
    """(n,): the place among all items at which each of `values`, (n,), stands in the list of its row, or −1."""
    count = int(max(lists.items.max(), values.max(initial=0))) + 1
    table = FaceTable(np.column_stack([lists.items, count + lists.owners]), count + lists.length)
    return table.find_given(np.column_stack([values, count + rows]))
