"""Evaluating only the neurons that the index lists for each point."""

from collections import deque

import numpy as np
from scipy import sparse

from fem2relu.arrays import Floats, Ints, Lists, offsets, order_by
from fem2relu.kernels import spread
from fem2relu.network.index import Index
from fem2relu.network.layers import Stack
from fem2relu.network.packs import LANES, empty_packs
from fem2relu.network.program import LONG_ROW, Columns, Program, evaluate

POINTS_A_THREAD = 1 << 13
POINTS_AT_ONCE = 1 << 21
SORT_FROM = 1000


class LiveEvaluator:
    """Safe to call from several threads. Without an index, every neuron is live."""

    def __init__(self, hidden: Stack, last: Stack, index: Index | None) -> None:
        self._hidden, self._last = hidden, last
        self._index = index or Index(Lists.rows(np.arange(hidden.num_neurons)[None]), (), np.zeros(1, np.int32))
        self._columns = long_rows_by_columns(hidden, last)
        # Programs are kept between calls, since each has a table as long as the network.
        self._idle: deque[Program] = deque()

    def values(self, x: Floats) -> Floats:
        """(n, k)"""
        return self._evaluate(x, 0, 0)[:, :, 0]

    def gradients(self, x: Floats) -> Floats:
        """(n, k, d). On a face, that of one adjacent cell."""
        for chart in self._index.charts:
            x = chart.moved_inward(x)
        dim = x.shape[1]
        parts = [self._evaluate(x, axis, min(LANES - 1, dim - axis)) for axis in range(0, dim, LANES - 1)]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=2)

    def _evaluate(self, x: Floats, first_axis: int, tangents: int) -> Floats:
        result = np.empty((len(x), self._last.num_neurons, max(tangents, 1)))

        def work(start: int, stop: int) -> None:
            for at in range(start, stop, POINTS_AT_ONCE):
                run = slice(at, min(at + POINTS_AT_ONCE, stop))
                self._fill(x[run], first_axis, tangents, result[run])

        spread(work, len(x), POINTS_A_THREAD)
        return result

    def _fill(self, x: Floats, first_axis: int, tangents: int, result: Floats) -> None:
        keys, lists = self._index.find(x)
        if self._index.charts and len(x) > SORT_FROM:
            order = order_by(np.maximum(keys[:, 0], -2) + 2, self._index.regions.length + 2)
            result[order] = self.run(x.take(order, axis=0), keys.take(order, axis=0), lists, first_axis, tangents)
        else:
            result[:] = self.run(x, keys, lists, first_axis, tangents)

    def run(self, x: Floats, keys: Ints, lists: Lists, first_axis: int = 0, tangents: int = 0) -> Floats:
        """(n, k, 1) values or (n, k, tangents) derivatives, in the regions that `keys` and `lists` name."""
        index, outputs = self._index, self._last.num_neurons
        network = self._hidden.rows, self._columns, self._last.rows.bias, index.blocks, index.regions, index.always
        result, done = np.empty((len(x), outputs, max(tangents, 1))), 0
        try:
            program = self._idle.pop()
        except IndexError:
            program = new_program(self._hidden, outputs, 256)
        while True:
            done += evaluate(*network, lists, keys[done:], x[done:], program, first_axis, tangents, result[done:])
            if done == len(x):
                self._idle.append(program)
                return result
            program = new_program(self._hidden, outputs, 4 * len(program.live))


def new_program(hidden: Stack, outputs: int, neurons: int) -> Program:
    """Room for a program of this many live neurons."""
    slots, steps = hidden.inputs + neurons + outputs, 8 * neurons
    slot_of = np.zeros(hidden.inputs + hidden.num_neurons + outputs, np.int32)
    slot_of[: hidden.inputs] = np.arange(hidden.inputs) + 1
    ends = np.zeros((len(hidden.activations) + 2, 2), np.int64)
    ends[0, 0] = hidden.inputs
    live, merged = np.empty((2, neurons), np.int32)
    targets, sources = np.empty((2, steps), np.int32)
    return Program(slot_of, live, merged, ends, np.empty(slots), targets, sources, np.empty(steps), empty_packs(slots))


def long_rows_by_columns(hidden: Stack, last: Stack) -> Columns:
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
