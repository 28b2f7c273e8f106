"""Grouping the entries of an array of whole numbers by their values."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from fem2relu.support.arrays import Ints
from fem2relu.support.ragged import Ragged


def rows_of_each(numbers: Ints) -> Iterator[tuple[int, Ints]]:
    """Each distinct number, rising, with the positions that have it. [7, 3, 7] gives (3, [1]) and (7, [0, 2])."""
    if not len(numbers):
        return
    order = np.argsort(numbers, kind="stable")
    changes = np.flatnonzero(np.diff(numbers[order])) + 1
    for start, end in pairwise(np.r_[0, changes, len(numbers)]):
        yield int(numbers[order[start]]), order[start:end]


def rows_by_number(numbers: Ints, count: int) -> Ragged:
    """For each number in range(count), the positions at which `numbers` has it."""
    return Ragged.of(np.bincount(numbers, minlength=count), np.argsort(numbers, kind="stable"))


def distinct_indices(indices: Ints) -> Ints:
    """The indices, none of them negative, each once and rising.

    From NumPy 2.3 `np.unique` hashes, and is then much slower than this on indices that are nearly sorted.
    """
    indices = np.sort(indices)
    return indices[np.diff(indices, prepend=-1) > 0]
