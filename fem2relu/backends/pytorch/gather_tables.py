"""The gather tables of a batch: the active set at each point, and the weights between its neurons.

This is all that torch is told. It does the sums itself, so it can differentiate them. On a face the active set is
found slightly inside one cell, so it always makes up one whole piece of the network, and has that piece's derivatives.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fem2relu.backends.pytorch.active_set import (
    DONE,
    POSITIONS,
    TABLES_FULL,
    TERMS,
    ActiveSetWorkspace,
    GatherTable,
    find_active_sets,
)
from fem2relu.backends.pytorch.layer_tables import LONG_ROW, IndexLists, LayerTables, LongLayerRows
from fem2relu.errors import LimitError
from fem2relu.network.domain import sample_points
from fem2relu.network.evaluation.live_sets import OUTSIDE_SORT_KEYS, SORT_FROM, LocatedPoints, sort_keys
from fem2relu.network.evaluation.slots import GROWTH, WorkspaceCache
from fem2relu.network.index import Index
from fem2relu.network.layers import MAX_COUNT, PackedLayers
from fem2relu.network.network import Network
from fem2relu.support.arrays import Floats, Ints, offsets, runs
from fem2relu.support.ragged import order_by

# The length of the tables is estimated from this many points. A poor estimate costs only time, since full tables grow.
_TRIAL_POINTS = 32
# The room for each of those points in a table: about what a layer takes at degree 1.
_TRIAL_ROOM = 16


class BatchTables(NamedTuple):
    """The gather tables of a batch of n points."""

    #: One table for each layer, with the output layer last.
    layers: list[GatherTable]
    #: (n + 1, layers, 2): where the positions and the terms of each point begin in each table.
    starts: Ints


class GatherTableBuilder:
    """Makes the gather tables of one network, for any points. Safe to call from several threads."""

    def __init__(self, net: Network) -> None:
        hidden = net.hidden
        index = net.index or Index.everything(hidden.num_neurons)
        index_lists = IndexLists(index.blocks, index.regions, index.always)
        self.net = net
        #: The weight of the last layer by columns. The `entries` of the last table count through its `data`.
        self.output_weight = net.layers[-1].weight.tocsc()
        self._index = index
        self._tables = LayerTables(hidden.rows, _long_rows_with_entries(hidden), index_lists)
        self._workspaces = WorkspaceCache(partial(ActiveSetWorkspace.of, hidden))

        self._room_per_point = _TRIAL_ROOM
        mean_lengths = self.build(sample_points(net, _TRIAL_POINTS)).starts[-1] / _TRIAL_POINTS
        # Twice the mean of the longest table, so that few batches have to be run again.
        self._room_per_point = int(2 * mean_lengths.max()) + 1
        #: About how many positions and terms a point takes in all layers together.
        self.cost = int(mean_lengths.sum())

    def build(self, x: Floats, *, sort: bool = False) -> BatchTables:
        """The tables at the finite points x, (n, d). With `sort` they may list the points by cell, which is faster."""
        x = self._index.moved_inward(x)
        keys, lists = self._index.find(x)
        order: Ints = np.arange(len(x), dtype=np.int32)
        if sort and self._index.charts and len(x) > SORT_FROM:
            order = order_by(sort_keys(keys), OUTSIDE_SORT_KEYS + self._index.regions.length)
            x = x.take(order, axis=0)
            keys = keys.take(order, axis=0)
        hidden_tables, starts = self._hidden_tables(LocatedPoints(x, keys, lists), order)
        return BatchTables([*hidden_tables, self._output_table(hidden_tables, starts, order)], starts)

    def _hidden_tables(self, points: LocatedPoints, order: Ints) -> tuple[list[GatherTable], Ints]:
        """The table of each hidden layer, and `starts` with all layers filled in but the last."""
        num_points = len(points.x)
        depth = self.net.num_layers - 1
        starts = np.zeros((num_points + 1, depth + 1, 2), np.int64)
        # The kernel wants room for a whole short row beyond what it has written, even with a single point.
        capacity = self._room_per_point * (num_points + LONG_ROW)
        work = self._workspaces.take()
        while True:
            if capacity > MAX_COUNT:
                raise LimitError(f"{num_points:,} points are too many to trace at once. Pass fewer at a time.")
            gather = GatherTable._make(np.empty((depth, capacity), np.int32) for _ in GatherTable._fields)
            outcome = find_active_sets(self._tables, points, order, work, gather, starts)
            if outcome == DONE:
                break
            if outcome == TABLES_FULL:
                capacity *= GROWTH
            else:
                work = self._workspaces.larger_than(work)
        self._workspaces.put_back(work)
        tables = [
            GatherTable(
                rows=gather.rows[layer, :num_positions],
                targets=gather.targets[layer, :num_terms],
                sources=gather.sources[layer, :num_terms],
                entries=gather.entries[layer, :num_terms],
            )
            for layer, (num_positions, num_terms) in enumerate(starts[-1, :depth].tolist())
        ]
        return tables, starts

    def _output_table(self, hidden_tables: list[GatherTable], starts: Ints, order: Ints) -> GatherTable:
        """The last layer's table, with a term for each weight that reads an active neuron. Fills in starts[:, -1]."""
        # The values that the layer reads: the column and the position of each, and where those of each point begin.
        if hidden_tables:
            columns = hidden_tables[-1].rows - self.net.hidden.rows.first[-2]
            positions = np.arange(len(columns))
            point_starts = starts[:, -2, POSITIONS]
        else:
            dim = self.net.num_inputs
            columns = np.tile(np.arange(dim), len(order))
            positions = np.repeat(order * dim, dim) + columns
            point_starts = np.arange(len(order) + 1) * dim
        weight = self.output_weight
        first_entries = weight.indptr[columns]
        sizes = weight.indptr[columns + 1] - first_entries
        entries = runs(first_entries, sizes)
        term_starts = offsets(sizes)[point_starts]
        starts[:, -1] = term_starts[:, None]
        return GatherTable(
            rows=weight.indices[entries].astype(np.int32, copy=False),
            targets=np.repeat(order, np.diff(term_starts)),
            sources=np.repeat(positions, sizes).astype(np.int32),
            entries=entries.astype(np.int32),
        )


def _long_rows_with_entries(hidden: PackedLayers) -> LongLayerRows:
    """The long hidden rows, whose `data` is each weight's entry in `hidden.rows`, since torch holds the weights."""
    entries = np.arange(len(hidden.rows.data), dtype=np.float64)
    numbered = replace(hidden, rows=hidden.rows._replace(data=entries))
    no_outputs = PackedLayers.of(hidden.widths[-1], [])
    long_rows = LongLayerRows.of(numbered, no_outputs)
    return long_rows._replace(data=long_rows.data.astype(np.int32))


def split_and_padded(tables: BatchTables, num_batches: int, batch_size: int, dim: int) -> list[GatherTable]:
    """The unsorted tables of `num_batches` batches end to end, as tables with a row for each batch, for vmap.

    Positions and points then count from 0 in each batch. Short rows are filled up with terms that add to a spare
    position after all others, which nothing reads. In the last layer that is the spare point `batch_size`.
    """
    batch_starts = tables.starts[np.arange(num_batches + 1) * batch_size]
    first_points: Ints = np.arange(num_batches) * batch_size
    first_sources: Ints = first_points * dim
    layers = []
    for layer, table in enumerate(tables.layers):
        position_starts = batch_starts[:, layer, POSITIONS]
        num_terms = np.diff(batch_starts[:, layer, TERMS])
        rows = _padded_rows(table.rows, np.diff(position_starts))
        if layer < len(tables.layers) - 1:
            first_targets = position_starts[:-1]
            spare_target = rows.shape[1]
            rows = np.pad(rows, ((0, 0), (0, 1)))
        else:
            first_targets = first_points
            spare_target = batch_size
        targets = _padded_rows(table.targets - np.repeat(first_targets, num_terms), num_terms, spare_target)
        sources = _padded_rows(table.sources - np.repeat(first_sources, num_terms), num_terms)
        layers.append(GatherTable(rows, targets, sources, _padded_rows(table.entries, num_terms)))
        first_sources = first_targets
    return layers


def _padded_rows(items: Ints, sizes: Ints, fill: int = 0) -> Ints:
    """`items` cut into rows of these sizes and filled up, as int32. ([7, 8, 9], [2, 1]) gives [[7, 8], [9, fill]]."""
    rows = np.full((len(sizes), sizes.max(initial=0)), fill, np.int32)
    rows[np.arange(rows.shape[1]) < sizes[:, None]] = items
    return rows
