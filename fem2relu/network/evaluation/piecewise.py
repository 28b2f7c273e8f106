"""Evaluating a network of degree 1 by its affine pieces: find the cell, read its row, and take one small product."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from fem2relu.network.evaluation.live import LiveEvaluator
from fem2relu.network.evaluation.pieces import PieceTable
from fem2relu.network.index import Index
from fem2relu.network.layers import PackedLayers
from fem2relu.support.arrays import EPS, Floats, Ints
from fem2relu.support.intrinsics import no_unroll, pointer, prefetch_row
from fem2relu.support.jit import StaticDim, inlined, kernel, spread, thread_count

# The cells of so many points stay in the processor's cache, and the few that need a search are still worth a call.
_POINTS_AT_ONCE = 1 << 17
# The fewest points that a thread is started for. They take about a millisecond, well above the cost of starting it.
_POINTS_PER_THREAD = 1 << 15
# How many points ahead a row is loaded, to have it in the cache in time.
_PREFETCH_DISTANCE = 24
# A value below this share of slope times position may be all rounding, and so may its sign. It is left to the live
# pass, in which a hat is never negative, and is often exactly zero where it ends.
_NEARLY_ZERO = 64 * EPS


class PiecewiseEvaluator:
    """It serves a network that `has_pieces` as its live pass does, and leaves to that the points that have no piece."""

    def __init__(self, hidden: PackedLayers, last: PackedLayers, index: Index) -> None:
        self._index = index
        self._chart = index.hat_chart
        self._live = LiveEvaluator(hidden, last, index)
        self._num_outputs = last.num_neurons
        self.pieces = PieceTable(self._live, self._chart, last)

    def values(self, x: Floats) -> Floats:
        """(n, k): the outputs at the points x, (n, d)."""
        return _in_batches(self._fill_values, x, np.empty((len(x), self._num_outputs)))

    def gradients(self, x: Floats) -> Floats:
        """(n, k, d): the derivatives of the outputs at the points x, (n, d). On a face, those in one adjacent cell."""
        return _in_batches(self._fill_gradients, x, np.empty((len(x), self._num_outputs, x.shape[1])))

    def _fill_values(self, x: Floats, result: Floats) -> None:
        keys, lists = self._index.find(x)
        # A key that names a single index region names a cell: collar boxes always come as lists.
        others = self._read_pieces(x, keys.ravel(), result, as_slopes=False)
        if len(others):
            result[others] = self._live.run(x.take(others, axis=0), keys.take(others, axis=0), lists)[:, :, 0]

    def _fill_gradients(self, x: Floats, result: Floats) -> None:
        others = self._read_pieces(x, self._chart.locate(x), result, as_slopes=True)
        if len(others):
            result[others] = self._live.gradients(x.take(others, axis=0))

    def _read_pieces(self, x: Floats, cells: Ints, result: Floats, *, as_slopes: bool) -> Ints:
        """Write the values or the slopes of the points that have a piece, and return the numbers of the others."""
        others = np.empty(len(x), np.int32)
        rows = self.pieces.with_rows(cells)
        count = _read_rows(rows, x, cells, as_slopes, result.reshape(len(x), -1), others, self._chart.mesh.static_dim)
        return others[:count]


def _in_batches(fill: Callable[[Floats, Floats], None], x: Floats, result: Floats) -> Floats:
    """Call fill(x[batch], result[batch]) for consecutive batches of the points, in threads if they are many."""

    def fill_part(first: int, end: int) -> None:
        for start in range(first, end, _POINTS_AT_ONCE):
            batch = slice(start, min(start + _POINTS_AT_ONCE, end))
            fill(x[batch], result[batch])

    threads = thread_count(len(x), _POINTS_PER_THREAD)
    if threads == 1:
        fill_part(0, len(x))
    else:
        spread(fill_part, pairwise(len(x) * part // threads for part in range(threads + 1)))
    return result


@kernel
def _read_rows(
    rows: Floats, x: Floats, cells: Ints, as_slopes: bool, result: Floats, others: Ints, static_dim: StaticDim
) -> int:
    """Set result[i] to the k values at x[i] of the piece rows[cells[i]], or to its k · d slopes.

    A point is listed in `others` if its cell is negative, its row is NaN, or a value is zero but for rounding. Return
    their count.
    """
    dim = len(static_dim)
    length = rows.shape[1]
    num_outputs = (length - dim) // (dim + 1)
    table = pointer(rows)
    written = pointer(result)
    count = 0
    for i in range(len(x)):
        prefetch_row(rows, pointer(cells)[min(i + _PREFETCH_DISTANCE, len(x) - 1)], length)
        anchor = pointer(cells)[i] * length
        is_left = anchor < 0 or np.isnan(table[anchor])
        for output in range(0 if is_left else num_outputs):
            no_unroll()
            piece = anchor + dim + output * (dim + 1)
            if as_slopes:
                for j in range(dim):
                    written[(i * num_outputs + output) * dim + j] = table[piece + 1 + j]
            else:
                value, is_nearly_zero = _value(rows, anchor, piece, x, i, static_dim)
                written[i * num_outputs + output] = value
                is_left |= is_nearly_zero
        if is_left:
            others[count] = i
            count += 1
    return count


@inlined
def _value(rows: Floats, anchor: int, piece: int, x: Floats, i: int, static_dim: StaticDim) -> tuple[float, bool]:
    """The value at x[i] of one piece, and whether it is zero but for rounding. `anchor` and `piece` index rows.flat."""
    dim = len(static_dim)
    table = pointer(rows)
    change, steepness, reach = 0.0, 0.0, 0.0
    for j in range(dim):
        slope = table[piece + 1 + j]
        coordinate = pointer(x)[i * dim + j]
        step = coordinate - table[anchor + j]
        change += slope * step
        steepness += abs(slope)
        reach += abs(step) + abs(coordinate)
    # The anchor's value is added last, so that a large offset is rounded only once.
    value = table[piece] + change
    return value, (value != 0) & (abs(value) < _NEARLY_ZERO * steepness * reach)
