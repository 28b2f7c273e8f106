"""Evaluating only the neurons that the index lists for each point."""

from collections import deque
from collections.abc import Callable
from itertools import pairwise

import numpy as np
from scipy import sparse

from fem2relu.network.evaluation.live_kernel import INPUTS, LONG_ROW, TIE_BREAK, Columns, Workspace, evaluate
from fem2relu.network.index import Index
from fem2relu.network.layers import PackedLayers
from fem2relu.support.arrays import Floats, Ints, offsets
from fem2relu.support.intrinsics import LANES, no_unroll, pointer, zero_vectors
from fem2relu.support.jit import kernel, spread, thread_count
from fem2relu.support.ragged import Ragged, order_by

POINTS_A_THREAD = 1 << 13
POINTS_AT_ONCE = 1 << 21
SORT_FROM = 1000
# Points are pooled if the regions end in shared blocks of more neurons than this, on average.
POOL_FROM = 64


class LiveEvaluator:
    """Safe to call from several threads. Without an index, every neuron is live."""

    def __init__(self, hidden: PackedLayers, last: PackedLayers, index: Index | None) -> None:
        self._hidden, self._last = hidden, last
        self._index = index or Index.everything(hidden.num_neurons)
        self._pools = _pool_order(self._index)
        lists = self._index.blocks, self._index.regions, self._index.always
        self._arrays = hidden.rows, long_rows_by_columns(hidden, last), last.rows.bias, *lists, self._pools is not None
        # Workspaces are kept between calls, since each has a table as long as the network.
        self._idle: deque[Workspace] = deque()

    def values(self, x: Floats) -> Floats:
        """(n, k)"""
        return self._evaluate(x, 0, 0).reshape(len(x), self._last.num_neurons)

    def gradients(self, x: Floats) -> Floats:
        """(n, k, d). On a face, that of one adjacent cell."""
        for chart in self._index.charts:
            x = chart.moved_inward(x)
        dim = x.shape[1]
        parts = [self._evaluate(x, axis, min(LANES - 1, dim - axis)) for axis in range(0, dim, LANES - 1)]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=2)

    def _evaluate(self, x: Floats, first_axis: int, tangents: int) -> Floats:
        if len(x) <= (SORT_FROM if self._pools is None else LANES):
            return self.run(x, *self._index.find(x), first_axis, tangents)
        result = np.empty((len(x), self._last.num_neurons, max(tangents, 1)))

        def work(part: Floats, out: Floats, rows: Ints) -> None:
            keys, lists = self._index.find(part)
            order = self._order(keys)
            ordered = self.run(part.take(order, axis=0), keys.take(order, axis=0), lists, first_axis, tangents)
            _scatter(ordered.reshape(len(order), out.shape[1]), rows.take(order) if len(rows) else order, out)

        for start in range(0, len(x), POINTS_AT_ONCE):
            batch, out = x[start : start + POINTS_AT_ONCE], result[start : start + POINTS_AT_ONCE]
            _in_slabs(work, batch, out.reshape(len(batch), -1))
        return result

    def _order(self, keys: Ints) -> Ints:
        """Points of one region, and then those of one pool, side by side."""
        regions = np.maximum(keys[:, 0], -2) + 2 if keys.size else np.zeros(len(keys), np.int32)
        ranks = regions if self._pools is None else self._pools[regions]
        if len(keys) <= SORT_FROM:
            return np.argsort(ranks).astype(np.int32)
        return order_by(ranks, self._index.regions.length + 2)

    def run(self, x: Floats, keys: Ints, lists: Ragged, first_axis: int = 0, tangents: int = 0) -> Floats:
        """(n, k, 1) values or (n, k, tangents) derivatives, in the regions that `keys` and `lists` name."""
        outputs = self._last.num_neurons
        result, done = np.empty((len(x), outputs, max(tangents, 1))), 0
        try:
            work = self._idle.pop()
        except IndexError:
            work = _workspace(self._hidden, outputs, 1024)
        while True:
            done += evaluate(
                *self._arrays, lists, keys[done:], x[done:], work, first_axis, (0,) * tangents, result[done:]
            )
            if done == len(x):
                self._idle.append(work)
                return result
            work = _workspace(self._hidden, outputs, 4 * len(work.live))


def _in_slabs(work: Callable[[Floats, Floats, Ints], None], x: Floats, result: Floats) -> None:
    """Give each thread the points in one slab of space, with their rows, so that no cell's weights are read twice."""
    threads = thread_count(len(x), POINTS_A_THREAD)
    if threads == 1:
        work(x, result, np.empty(0, np.int32))
        return
    direction = TIE_BREAK ** np.arange(x.shape[1])
    with np.errstate(all="ignore"):
        sample = np.sort(np.nan_to_num(x[:: 1 + len(x) // 2003] @ direction))
    cuts = [-np.inf, *sample[np.arange(1, threads) * len(sample) // threads], np.inf]

    def slab(low: float, high: float) -> None:
        part, rows = np.empty_like(x), np.empty(len(x), np.int32)
        if count := _select(x, direction, low, high, part, rows):
            work(part[:count], result, rows[:count])

    spread(slab, pairwise(cuts))


@kernel
def _select(x: Floats, direction: Floats, low: float, high: float, part: Floats, rows: Ints) -> int:
    """Copy the points whose height along `direction` lies in [low, high). One that is not finite counts as 0."""
    count, dim = 0, x.shape[1]
    for i in range(len(x)):
        height, rows[count] = 0.0, i
        for j in range(dim):
            no_unroll()
            pointer(part)[count * dim + j] = pointer(x)[i * dim + j]
            height += pointer(x)[i * dim + j] * direction[j]
        height = height if np.isfinite(height) else 0.0
        count += (low <= height) & (height < high)
    return count


def _pool_order(index: Index) -> Ints | None:
    """The rank by last block of no region, of several and of each one, or None if pooling would not pay."""
    regions = index.regions
    if len(index.charts) != 1 or not len(regions.items):
        return None
    last = regions.items[regions.starts[1:] - 1]
    typical = index.blocks.take(last[:: 1 + len(last) // 64]).sizes.mean()
    if typical <= POOL_FROM or 2 * len(np.unique(last)) > len(last):
        return None
    return np.argsort(np.argsort(np.append([-1, -1], last), kind="stable")).astype(np.int32)


@kernel
def _scatter(rows: Floats, order: Ints, result: Floats) -> None:
    for i in range(len(order)):
        for k in range(rows.shape[1]):
            no_unroll()
            result[order[i], k] = rows[i, k]


def _workspace(hidden: PackedLayers, outputs: int, room: int) -> Workspace:
    """A workspace for up to `room` live neurons."""
    inputs = hidden.inputs
    slot_of = np.zeros(inputs + hidden.num_neurons + outputs, np.int32)
    slot_of[:inputs], slot_of[-outputs:] = INPUTS + np.arange(inputs), INPUTS + inputs + np.arange(outputs)
    live, merged, masks = np.empty((3, room), np.int32)
    return Workspace(slot_of, live, merged, masks, zero_vectors(INPUTS + inputs + outputs + room))


def long_rows_by_columns(hidden: PackedLayers, last: PackedLayers) -> Columns:
    rows = hidden.rows
    long = np.flatnonzero(np.diff(rows.indptr) > LONG_ROW)
    sizes = rows.indptr[long + 1] - rows.indptr[long]
    entries = np.repeat(rows.indptr[long] - offsets(sizes)[:-1], sizes) + np.arange(sizes.sum())
    layers = np.searchsorted(rows.first, long, "right") - 1
    below = offsets(hidden.widths)
    columns = np.concatenate([rows.indices[entries] + np.repeat(below[layers], sizes), last.rows.indices + below[-2]])
    indptr = offsets(np.concatenate([sizes, np.diff(last.rows.indptr)]))
    data = np.concatenate([rows.data[entries], last.rows.data])
    matrix = sparse.csr_array((data, columns, indptr), shape=(len(indptr) - 1, below[-1])).tocsc()
    numbers = np.concatenate([hidden.inputs + long, below[-1] + np.arange(last.num_neurons)]).astype(np.int32)
    present = np.bincount(np.append(layers, len(hidden.activations)))
    return Columns(matrix.indptr.astype(np.int32), numbers[matrix.indices], matrix.data, present)
