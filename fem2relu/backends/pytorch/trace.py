"""Which neurons fire at each point, and which weights join them. This is all that torch is told; it does the sums.

On a face that is decided slightly inside one cell, so the neurons that fire always make up one whole piece of the
network, and have its derivatives.
"""

from collections import deque
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fem2relu.backends.pytorch.firing import DONE, TABLES_FULL, Steps, Workspace, find_firing
from fem2relu.errors import LimitError
from fem2relu.network.domain import sample_points
from fem2relu.network.evaluation.live import SORT_FROM, long_rows_by_columns
from fem2relu.network.index import Index
from fem2relu.network.layers import MAX_COUNT, PackedLayers
from fem2relu.network.network import Network
from fem2relu.support.arrays import Floats, Ints, offsets
from fem2relu.support.ragged import Ragged, order_by


class Trace(NamedTuple):
    layers: list[Steps]
    #: (points + 1, layers, 2): where the places and the steps of each point begin.
    starts: Ints


class Tracer:
    """Safe to call from several threads."""

    def __init__(self, net: Network) -> None:
        self.net, hidden = net, net.hidden
        self._index = net.index or Index.everything(hidden.num_neurons)
        numbered = replace(hidden, rows=hidden.rows._replace(data=np.arange(len(hidden.rows.data), dtype=np.int32)))
        columns = long_rows_by_columns(numbered, PackedLayers.of(net.last.inputs, []))
        self._columns = columns._replace(data=columns.data.astype(np.int32))
        self.last = net.layers[-1].weight.tocsc()
        self._idle: deque[Workspace] = deque()
        self._room = 16
        means = self.trace(sample_points(net, 32)).starts[-1] / 32
        self._room = int(2 * means.max()) + 1
        #: About how many places and steps a point takes.
        self.cost = int(means.sum())

    def trace(self, x: Floats, *, sort: bool = False) -> Trace:
        """With `sort`, the points' places come in the order of their cells, which is faster."""
        for chart in self._index.charts:
            x = chart.moved_inward(x)
        keys, lists = self._index.find(x)
        order = np.arange(len(x), dtype=np.int32)
        if sort and self._index.charts and len(x) > SORT_FROM:
            order = order_by(np.maximum(keys[:, 0], -2) + 2, self._index.regions.length + 2)
            x, keys = x.take(order, axis=0), keys.take(order, axis=0)
        tables, starts = self._hidden(x, keys, lists, order)
        layers = [
            Steps(tables.rows[n, :places], *(table[n, :steps] for table in tables[1:]))
            for n, (places, steps) in enumerate(starts[-1, :-1])
        ]
        return Trace([*layers, self._output(layers, starts, order)], starts)

    def _hidden(self, x: Floats, keys: Ints, lists: Ragged, order: Ints) -> tuple[Steps, Ints]:
        hidden, index, room = self.net.hidden, self._index, self._room * (len(x) + 64)
        network = hidden.rows, self._columns, index.blocks, index.regions, index.always
        starts = np.zeros((len(x) + 1, self.net.num_layers, 2), np.int64)
        try:
            work = self._idle.pop()
        except IndexError:
            work = Workspace.of(hidden.inputs, hidden.num_neurons, 1024)
        while True:
            if room > MAX_COUNT:
                raise LimitError(f"{len(x):,} points are too many to trace at once. Pass fewer at a time.")
            tables = Steps(*(np.empty((len(hidden.activations), room), np.int32) for _ in Steps._fields))
            outcome = find_firing(*network, lists, keys, x, order, work, tables, starts)
            if outcome == DONE:
                self._idle.append(work)
                return tables, starts
            if outcome == TABLES_FULL:
                room *= 4
            else:
                work = Workspace.of(hidden.inputs, hidden.num_neurons, 4 * len(work.live))

    def _output(self, layers: list[Steps], starts: Ints, order: Ints) -> Steps:
        """The last layer is read by columns, at the neurons that fire. Fills in its `starts`."""
        if layers:
            columns, firsts = layers[-1].rows - self.net.hidden.rows.first[-2], starts[:, -2, 0]
            places = np.arange(len(columns))
        else:
            dim = self.net.num_inputs
            columns, firsts = np.tile(np.arange(dim), len(order)), np.arange(len(order) + 1) * dim
            places = np.repeat(order * dim, dim) + columns
        begins = self.last.indptr[columns]
        sizes = self.last.indptr[columns + 1] - begins
        ends = offsets(sizes)
        entries, starts[:, -1] = np.repeat(begins - ends[:-1], sizes) + np.arange(ends[-1]), ends[firsts, None]
        points = np.repeat(order, np.diff(starts[:, -1, 1]))
        tables = self.last.indices[entries], points, np.repeat(places, sizes), entries
        return Steps(*(table.astype(np.int32, copy=False) for table in tables))


def padded(trace: Trace, samples: int, points: int, dim: int) -> list[Steps]:
    """The trace of `samples` batches of `points` points each, with a row for each batch.

    The steps that fill a row go to a spare place after all others.
    """
    starts, layers = trace.starts[np.arange(samples + 1) * points], []
    below = np.arange(samples) * points * dim
    for n, layer in enumerate(trace.layers):
        places, steps = starts[:, n].T
        if n < len(trace.layers) - 1:
            first, spare, extra = places[:-1], np.diff(places).max(initial=0), 1
        else:
            first, spare, extra = np.arange(samples) * points, points, 0
        sizes = np.diff(steps)
        rows = np.pad(_table(layer.rows, np.diff(places)), ((0, 0), (0, extra)))
        targets = _table(layer.targets - np.repeat(first, sizes), sizes, spare)
        sources = _table(layer.sources - np.repeat(below, sizes), sizes)
        layers.append(Steps(rows, targets, sources, _table(layer.entries, sizes)))
        below = first
    return layers


def _table(items: Ints, sizes: Ints, fill: int = 0) -> Ints:
    table = np.full((len(sizes), sizes.max(initial=0)), fill, np.int32)
    table[np.arange(table.shape[1]) < sizes[:, None]] = items
    return table
