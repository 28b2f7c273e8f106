"""Many lists of integers in two flat arrays, as in the rows of a CSR matrix. Kernels can read them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.support.arrays import Bools, Ints, offsets, runs
from fem2relu.support.jit import inlined, kernel

# Lists are hashed to so many bits, with a factor near that range over the golden ratio. No product passes 63 bits.
_HASH_BITS = 31
_HASH_MASK = (1 << _HASH_BITS) - 1
_HASH_FACTOR = 1_327_217_885


class Ragged(NamedTuple):
    """List i is items[starts[i]:starts[i + 1]]. So [[7, 8], [], [9]] has starts [0, 2, 2, 3] and items [7, 8, 9]."""

    #: (lists + 1,) int64
    starts: Ints
    #: int32
    items: Ints

    @classmethod
    def of(cls, sizes: ArrayLike, items: ArrayLike) -> "Ragged":
        """`items`, cut into lists of these sizes."""
        return cls(offsets(sizes), np.ascontiguousarray(items, np.int32).ravel())

    @classmethod
    def empty(cls, count: int) -> "Ragged":
        """`count` empty lists."""
        return cls(np.zeros(count + 1, np.int64), np.empty(0, np.int32))

    @classmethod
    def rows(cls, table: Ints) -> "Ragged":
        """One list for each row of a table."""
        return cls(np.arange(len(table) + 1) * table.shape[1], np.ascontiguousarray(table, np.int32).ravel())

    @classmethod
    def stacked(cls, parts: Sequence["Ragged"]) -> "Ragged":
        """All lists of the first part, then those of the next."""
        return cls.of(np.concatenate([part.sizes for part in parts]), np.concatenate([part.items for part in parts]))

    @classmethod
    def joined(cls, parts: Sequence["Ragged"]) -> "Ragged":
        """As many lists as each part has: list i holds list i of every part, end to end."""
        starts = np.sum([part.starts for part in parts], axis=0)
        items = np.empty(starts[-1], np.int32)
        cursors = starts[:-1].copy()
        for part in parts:
            _append(part.starts, part.items, cursors, items)
        return cls(starts, items)

    @property
    def length(self) -> int:
        """The number of lists."""
        return len(self.starts) - 1

    @property
    def sizes(self) -> Ints:
        """(lists,): the number of items in each."""
        return np.diff(self.starts)

    @property
    def owners(self) -> Ints:
        """(items,): the number of the list that each item is in."""
        return np.repeat(np.arange(self.length, dtype=np.int32), self.sizes)

    def row(self, i: int) -> Ints:
        """The items of list i."""
        return self.items[self.starts[i] : self.starts[i + 1]]

    def take(self, rows: Ints) -> "Ragged":
        """The lists with these numbers, in this order."""
        starts = self.starts[rows]
        sizes = self.starts[rows + 1] - starts
        return Ragged(offsets(sizes), self.items[runs(starts, sizes)])

    def where(self, keep: Bools) -> "Ragged":
        """The same lists with only the items that `keep` (items,) marks."""
        return Ragged(offsets(keep)[self.starts], self.items[keep])

    def shifted(self, by: int) -> "Ragged":
        """The same lists with `by` added to each item."""
        return Ragged(self.starts, self.items + np.int32(by))

    def as_sets(self, count: int) -> "Ragged":
        """Each list sorted, with each item once. The items lie in range(count)."""
        # SciPy takes a tenth of a second to import, which reading a mesh does without.
        from scipy import sparse

        marks = np.ones(len(self.items), bool)
        table = sparse.csr_array((marks, self.items, self.starts), shape=(self.length, count), copy=True)
        table.sum_duplicates()
        return Ragged(table.indptr.astype(np.int64), table.indices.astype(np.int32))

    def distinct(self) -> tuple["Ragged", Ints]:
        """Each different list once, in the order of first use, and (lists,) int32: the number of each among those."""
        numbers = np.empty(self.length, np.int32)
        firsts = np.empty(self.length, np.int32)
        # At most half of the table is ever taken, so a search in it is short.
        table = np.full(2 << self.length.bit_length(), -1, np.int32)
        count = _number_lists(self.starts, self.items, table, numbers, firsts)
        return self.take(firsts[:count]), numbers

    def transposed(self, count: int) -> "Ragged":
        """For each value below `count`, the numbers of the lists that hold it, rising. Larger values are left out."""
        starts = np.zeros(count + 2, np.int64)
        items = np.empty(len(self.items), np.int32)
        _transpose(self.starts, self.items, starts, items)
        return Ragged(starts[:-1], items[: starts[-1]])


def order_by(keys: Ints, count: int) -> Ints:
    """(n,) int32: a stable order that brings near keys together, in linear time. Keys lie in range(count).

    It sorts them, unless there are over four possible keys for each entry. Then it ignores their last bits.
    """
    ignored_bits = (count // (4 * len(keys) + 1)).bit_length()
    singles = Ragged(np.arange(len(keys) + 1), (keys >> ignored_bits).astype(np.int32, copy=False))
    return singles.transposed((count >> ignored_bits) + 1).items


@kernel
def _append(starts: Ints, items: Ints, cursors: Ints, joined: Ints) -> None:
    """Copy list i of (starts, items) into `joined` at cursors[i], and move that cursor past it."""
    for i in range(len(cursors)):
        for k in range(starts[i], starts[i + 1]):
            joined[cursors[i]] = items[k]
            cursors[i] += 1


@kernel
def _number_lists(starts: Ints, items: Ints, table: Ints, numbers: Ints, firsts: Ints) -> int:
    """Give equal lists equal `numbers`, note the first list of each number in `firsts`, and return how many there are.

    `table` is a hash table of those numbers. It comes as −1, and its length is a power of two.
    """
    count = 0
    for i in range(len(numbers)):
        code = 0
        for k in range(starts[i], starts[i + 1]):
            code = ((code + items[k] + 1) * _HASH_FACTOR) & _HASH_MASK
        place = (code * len(table)) >> _HASH_BITS
        while table[place] >= 0 and not _are_equal(starts, items, i, firsts[table[place]]):
            place = (place + 1) & (len(table) - 1)
        if table[place] < 0:
            table[place] = count
            firsts[count] = i
            count += 1
        numbers[i] = table[place]
    return count


@inlined
def _are_equal(starts: Ints, items: Ints, i: int, j: int) -> bool:
    """Whether the lists i and j have the same items in the same order."""
    size = starts[i + 1] - starts[i]
    if starts[j + 1] - starts[j] != size:
        return False
    differences = 0
    for k in range(size):
        differences += items[starts[i] + k] != items[starts[j] + k]
    return differences == 0


@kernel
def _transpose(starts: Ints, items: Ints, new_starts: Ints, new_items: Ints) -> None:
    """Fill in the transposed lists by a counting sort. `new_starts` comes as zeros, two more than there are values.

    The counts go in two places late, so that entry v + 1 first serves as the cursor of value v and ends as its end.
    """
    count = len(new_starts) - 2
    for k in range(len(items)):
        if items[k] < count:
            new_starts[items[k] + 2] += 1
    for value in range(count):
        new_starts[value + 2] += new_starts[value + 1]
    for i in range(len(starts) - 1):
        for k in range(starts[i], starts[i + 1]):
            if items[k] < count:
                new_items[new_starts[items[k] + 1]] = i
                new_starts[items[k] + 1] += 1
