"""The numbers that a file gives its nodes or cells, which may come in any order and have gaps."""

from functools import cached_property

import numpy as np

from fem2relu.errors import FileError
from fem2relu.io.contents.raw_mesh import Stored
from fem2relu.support.arrays import Ints

# A table with an entry for every number is the fastest look-up. It is used up to this many entries for each item.
_MOST_ENTRIES = 8


class FileNumbers:
    """The number of each item, and the way back from a number to the item's position."""

    def __init__(self, numbers: Ints) -> None:
        #: (items,)
        self.numbers = numbers

    def __len__(self) -> int:
        return len(self.numbers)

    def positions(self, wanted: Ints) -> Ints:
        """The position of each of `wanted`, an array of any shape, or −1. Of a repeated number, the last position."""
        if not len(self):
            return np.full(wanted.shape, -1)
        if self._table is not None:
            return self._table[wanted.clip(-1, len(self._table) - 1)]
        ranks = np.searchsorted(self._sorted, wanted, side="right") - 1
        return np.where(self._sorted[ranks] == wanted, self._order[ranks], -1)

    def in_range(self, first: int, last: int, increment: int) -> Ints:
        """The positions of those of the numbers `first`, `first + increment`, ... up to `last` that exist."""
        ranks = slice(*np.searchsorted(self._sorted, [first, last + 1]))
        return self._order[ranks][(self._sorted[ranks] - first) % increment == 0]

    @cached_property
    def superseded(self) -> Ints:
        """The positions of the items whose number occurs again later."""
        return np.flatnonzero(self.positions(self.numbers) != np.arange(len(self)))

    def contradicted(self, rows: Stored) -> Ints:
        """The numbers that occur again with another one of `rows` (items, columns)."""
        numbers = self.numbers[self.superseded]
        return numbers[(rows[self.superseded] != rows[self.positions(numbers)]).any(axis=1)]

    def refuse_moved_nodes(self, points: Stored) -> None:
        """Raise if one of these numbers of nodes occurs again with another one of `points` (items, d)."""
        if len(twice := self.contradicted(points)):
            raise FileError(f"node {twice[0]} is defined twice. Give each node its own number.")

    def nodes_of(self, cells: Ints, cell_numbers: Ints) -> Ints:
        """`cells` (cells, size) with positions in place of these node numbers, all of which must exist."""
        positions = self.positions(cells)
        if positions.min(initial=0) < 0:
            row, column = np.argwhere(positions < 0)[0]
            raise FileError(
                f"element {cell_numbers[row]} refers to node {cells[row, column]}, which is not defined. "
                "Add the node, or correct the element."
            )
        return positions

    @cached_property
    def _table(self) -> Ints | None:
        """The position of each number from 0, and a last entry of −1. None if the numbers are too far apart."""
        if not 0 <= self.numbers.min() <= self.numbers.max() <= _MOST_ENTRIES * len(self):
            return None
        table = np.full(self.numbers.max() + 2, -1)
        np.maximum.at(table, self.numbers, np.arange(len(self)))
        return table

    @cached_property
    def _order(self) -> Ints:
        return np.argsort(self.numbers, kind="stable")

    @cached_property
    def _sorted(self) -> Ints:
        return self.numbers[self._order]
