"""Array types, ragged lists, and the reading of points and numbers that users pass in."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fem2relu.errors import InputError
from fem2relu.kernels import kernel

Floats = NDArray[np.floating[Any]]
Ints = NDArray[Any]
Bools = NDArray[np.bool_]

EPS = float(np.finfo(np.float64).eps)


def frozen(array: NDArray[Any]) -> NDArray[Any]:
    array.flags.writeable = False
    return array


def offsets(sizes: ArrayLike) -> Ints:
    """0 and the running sums of `sizes`, as int64."""
    sizes = np.asarray(sizes)
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=starts[1:])
    return starts


def as_floats(values: ArrayLike, what: str) -> Floats:
    """`values` as float64. Masked entries become NaN. Complex numbers and text are refused."""
    if type(values) is np.ndarray and values.dtype == np.float64:
        return values
    try:
        array = np.asanyarray(values)
        if array.dtype.kind in "biufO":
            return np.asarray(np.ma.filled(array.astype(np.float64, copy=False), np.nan))
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{what} must be an array of real numbers: {error}") from error
    raise InputError(f"{what} must be real numbers, not {array.dtype.name}. Convert them first.")


def as_points(x: ArrayLike, dim: int) -> Floats:
    """`x` as a contiguous (n, dim) array. Also takes (n,) in 1D, and one point as (dim,)."""
    points = as_floats(x, "Points")
    if points.ndim < 2 and (dim == 1 or points.size in (0, dim)):
        points = points.reshape(-1, dim)
    if points.ndim != 2 or points.shape[1] != dim:
        transposed = points.ndim == 2 and len(points) == dim
        advice = "Pass the transpose, x.T." if transposed else f"Give one row of {dim} coordinates for each point."
        raise InputError(f"Points must have shape (n, {dim}), not {points.shape}. {advice}")
    # numba compiles a kernel again for read-only arrays.
    return points if points.flags.c_contiguous and points.flags.writeable else points.copy()


class Lists(NamedTuple):
    """Lists of integers, end to end: list i is items[starts[i]:starts[i + 1]]. `starts` is int64, `items` int32."""

    starts: Ints
    items: Ints

    @classmethod
    def of(cls, sizes: ArrayLike, items: ArrayLike) -> "Lists":
        return cls(offsets(sizes), np.ascontiguousarray(items, np.int32).ravel())

    @classmethod
    def empty(cls, count: int) -> "Lists":
        return cls(np.zeros(count + 1, np.int64), np.empty(0, np.int32))

    @classmethod
    def rows(cls, table: Ints) -> "Lists":
        """One list for each row of a table."""
        return cls(np.arange(len(table) + 1) * table.shape[1], np.ascontiguousarray(table, np.int32).ravel())

    @classmethod
    def stacked(cls, parts: Sequence["Lists"]) -> "Lists":
        """All lists of the first part, then those of the next."""
        return cls.of(np.concatenate([p.sizes for p in parts]), np.concatenate([p.items for p in parts]))

    @classmethod
    def joined(cls, parts: Sequence["Lists"]) -> "Lists":
        """List i of every part, end to end."""
        starts = np.sum([p.starts for p in parts], axis=0)
        items, cursors = np.empty(starts[-1], np.int32), starts[:-1].copy()
        for part in parts:
            _append(part.starts, part.items, cursors, items)
        return cls(starts, items)

    @property
    def length(self) -> int:
        return len(self.starts) - 1

    @property
    def sizes(self) -> Ints:
        return np.diff(self.starts)

    @property
    def owners(self) -> Ints:
        """The list that each item is in."""
        return np.repeat(np.arange(self.length, dtype=np.int32), self.sizes)

    def row(self, i: int) -> Ints:
        return self.items[self.starts[i] : self.starts[i + 1]]

    def take(self, rows: Ints) -> "Lists":
        sizes = self.starts[rows + 1] - self.starts[rows]
        starts = offsets(sizes)
        return Lists(starts, self.items[np.repeat(self.starts[rows] - starts[:-1], sizes) + np.arange(starts[-1])])

    def where(self, keep: Bools) -> "Lists":
        """The same lists with only the items that `keep` marks."""
        return Lists(offsets(keep)[self.starts], self.items[keep])

    def shifted(self, by: int) -> "Lists":
        return Lists(self.starts, self.items + np.int32(by))

    def transposed(self, count: int) -> "Lists":
        """For each value below `count`, the lists that hold it, in rising order. Larger values are left out."""
        starts = np.zeros(count + 2, np.int64)
        items = np.empty(len(self.items), np.int32)
        _transpose(self.starts, self.items, starts, items)
        return Lists(starts[:-1], items[: starts[-1]])


@kernel
def _append(starts: Ints, items: Ints, cursors: Ints, out: Ints) -> None:
    for i in range(len(cursors)):
        for k in range(starts[i], starts[i + 1]):
            out[cursors[i]] = items[k]
            cursors[i] += 1


@kernel
def _transpose(starts: Ints, items: Ints, out_starts: Ints, out: Ints) -> None:
    count = len(out_starts) - 2
    for k in range(len(items)):
        if items[k] < count:
            out_starts[items[k] + 2] += 1
    for value in range(count):
        out_starts[value + 2] += out_starts[value + 1]
    for i in range(len(starts) - 1):
        for k in range(starts[i], starts[i + 1]):
            if items[k] < count:
                out[out_starts[items[k] + 1]] = i
                out_starts[items[k] + 1] += 1


def order_by(keys: Ints, count: int) -> Ints:
    """A stable order that brings near keys together, in linear time. Keys lie in range(count).

    Equal keys are adjacent, unless there are many more possible keys than entries.
    """
    shift = (count // (4 * len(keys) + 1)).bit_length()
    singles = Lists(np.arange(len(keys) + 1), (keys >> shift).astype(np.int32, copy=False))
    return singles.transposed((count >> shift) + 1).items
