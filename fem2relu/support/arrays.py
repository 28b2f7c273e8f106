"""The array types of all signatures, and small helpers for numpy arrays."""

from collections.abc import Iterator
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]

#: The spacing of float64 at 1. One operation is off by at most half of this, relative to its result.
EPS = float(np.finfo(np.float64).eps)

# 1 MiB of float64, which stays in a core's cache through several passes.
_NUMBERS_PER_BATCH = 2**17
# With fewer items a batch would spend its time in Python.
_LEAST_BATCH = 16

_Array = TypeVar("_Array", bound=NDArray[Any])


def frozen(array: _Array) -> _Array:
    """The same array, made read-only."""
    array.flags.writeable = False
    return array


def offsets(sizes: ArrayLike) -> Ints:
    """(n + 1,) int64: where each of n consecutive runs starts, and where the last ends. [2, 3] gives [0, 2, 5]."""
    sizes = np.asarray(sizes)
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=starts[1:])
    return starts


def runs(starts: Ints, sizes: Ints) -> Ints:
    """The ranges from each of `starts` with each of `sizes`, end to end. ([5, 1], [2, 3]) gives [5, 6, 1, 2, 3]."""
    ends = offsets(sizes)
    return np.repeat(starts - ends[:-1], sizes) + np.arange(ends[-1])


def padded_rows(items: NDArray[Any], sizes: Ints) -> NDArray[Any]:
    """(lists, longest): `items` cut into rows of these sizes. ([7, 8, 9], [2, 1]) gives [[7, 8], [9, 0]]."""
    table = np.zeros((len(sizes), sizes.max()), items.dtype)
    table[np.arange(sizes.max()) < sizes[:, None]] = items
    return table


def batches(count: int, width: int) -> Iterator[slice]:
    """Slices of range(count) that fit the processor's cache, for items that take `width` numbers each."""
    size = max(_NUMBERS_PER_BATCH // width, _LEAST_BATCH)
    return (slice(start, start + size) for start in range(0, count, size))


def is_among(values: Ints, rising: Ints) -> Bools:
    """Whether each of `values` is in a sorted array. `np.isin` would sort both."""
    if not len(rising):
        return np.zeros(len(values), bool)
    return np.asarray(rising[np.searchsorted(rising, values).clip(max=len(rising) - 1)] == values)


def power_of_two_above(sizes: Floats) -> Floats:
    """For each size, the least power of two above it, or 1 for a zero. Scaling by one rounds nothing."""
    return np.ldexp(1.0, np.frexp(sizes)[1])


def right_inverse(matrix: Floats) -> Floats:
    """The pseudo-inverse of a matrix, also if its rows differ in size by more digits than float64 has."""
    sizes = power_of_two_above(abs(matrix).max(axis=1))
    return np.linalg.pinv(matrix / sizes[:, None]) / sizes
