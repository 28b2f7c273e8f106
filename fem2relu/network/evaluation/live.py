"""The live pass: evaluating only the neurons that the index lists for each point."""

from dataclasses import replace
from functools import partial

import numpy as np

from fem2relu.network.evaluation.live_kernel import evaluate
from fem2relu.network.evaluation.live_sets import (
    OUTSIDE_SORT_KEYS,
    SORT_FROM,
    LocatedPoints,
    sort_keys,
    with_distinct_lists,
)
from fem2relu.network.evaluation.live_tables import IndexLists, LiveTables, LongRows
from fem2relu.network.evaluation.pools import MOST_KEYS, pooled_list_ranks, pooled_sort_keys
from fem2relu.network.evaluation.slabs import in_slabs
from fem2relu.network.evaluation.workspaces import WorkspaceCache
from fem2relu.network.graph import NeuronGraph
from fem2relu.network.index import NO_REGION, Index
from fem2relu.network.layers import PackedLayers
from fem2relu.network.shortening import shortened
from fem2relu.support.arrays import Floats, Ints
from fem2relu.support.intrinsics import no_unroll
from fem2relu.support.jit import kernel
from fem2relu.support.ragged import Ragged, order_by
from fem2relu.support.vectors import LANES, WIDE_LANES

# Points are located and sorted in batches of this size. That bounds the memory for their copies, and is still enough
# for several points to share a cell on large meshes.
POINTS_AT_ONCE = 1 << 21
# One lane of a SIMD vector holds the value, so more axes than this take several passes.
_TANGENTS_AT_ONCE = LANES - 1
# A network with fewer hidden layers has few copies and no long chain of folds, so shortening it would not pay.
_SHORTEN_FROM = 12
# Fewer points take narrow vectors, so that a small job waits for only one version of the kernel to compile.
_WIDE_FROM = 1 << 16


class LiveEvaluator:
    """The live pass of one network. Safe to call from several threads. Without an index, every neuron is live."""

    def __init__(self, hidden: PackedLayers, last: PackedLayers, index: Index | None) -> None:
        graph = NeuronGraph.of(hidden, last)
        if index is None:
            index = Index.everything(hidden.num_neurons)
        elif len(hidden.activations) >= _SHORTEN_FROM:
            graph, blocks = shortened(graph, index.blocks)
            index = replace(index, blocks=blocks)
        index_lists = IndexLists(index.blocks, index.regions, index.always)
        self._index = index
        self._tables = LiveTables(graph.hidden, LongRows.of(graph, index_lists), index_lists)
        self._output_bias = last.rows.bias
        self._num_outputs = last.num_neurons
        self._pooled_sort_keys = pooled_sort_keys(index)
        self._pooling = self._pooled_sort_keys is not None
        self._workspaces = {wide: WorkspaceCache(graph, wide) for wide in (False, True)}

    def values(self, x: Floats) -> Floats:
        """(n, k): the outputs at the points x, (n, d)."""
        return self._locate_and_run(x, first_axis=0, tangents=0).reshape(len(x), self._num_outputs)

    def gradients(self, x: Floats) -> Floats:
        """(n, k, d): the derivatives of the outputs at the points x, (n, d). On a face, those in one adjacent cell."""
        x = self._index.moved_inward(x)
        dim = x.shape[1]
        parts = [
            self._locate_and_run(x, first_axis, tangents=min(_TANGENTS_AT_ONCE, dim - first_axis))
            for first_axis in range(0, dim, _TANGENTS_AT_ONCE)
        ]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=2)

    def run(self, x: Floats, keys: Ints, lists: Ragged, first_axis: int = 0, tangents: int = 0) -> Floats:
        """The outputs at x, (n, k, 1), or their derivatives along the axes from `first_axis` on, (n, k, tangents).

        `keys` and `lists` say which index regions to use at each point, as `Index.find` does. They are not checked.
        """
        result = self._empty_result(len(x), tangents)
        static_tangents = (0,) * tangents
        workspaces = self._workspaces[self._fills_wide_vectors(keys, tangents)]
        work = workspaces.take()
        done = 0
        while True:
            rest = LocatedPoints(x[done:], keys[done:], lists)
            done += evaluate(
                self._tables, self._output_bias, self._pooling, rest, first_axis, static_tangents, work, result[done:]
            )
            if done == len(x):
                workspaces.put_back(work)
                return result
            work = workspaces.larger_than(work)

    def _fills_wide_vectors(self, keys: Ints, tangents: int) -> bool:
        """Whether points with these keys run together in numbers for which wide vectors pay. The bits are the same."""
        if len(keys) < _WIDE_FROM or not keys.size:
            return False
        num_runs = 1 + np.count_nonzero(keys[1:, 0] != keys[:-1, 0])
        lanes = len(keys) / num_runs * (1 + tangents) * (MOST_KEYS if self._pooling else 1)
        return bool(lanes >= WIDE_LANES / 2)

    def _locate_and_run(self, x: Floats, first_axis: int, tangents: int) -> Floats:
        """What `run` gives in the points' own index regions. Many points are sorted, and shared out among threads."""
        # Pools form only among adjacent points, so with them sorting pays as soon as there are two SIMD vectors.
        most_unsorted = LANES if self._pooling else SORT_FROM
        if len(x) <= most_unsorted:
            keys, lists = self._index.find(x)
            return self.run(x, keys, lists, first_axis, tangents)
        result = self._empty_result(len(x), tangents)
        for start in range(0, len(x), POINTS_AT_ONCE):
            batch = slice(start, start + POINTS_AT_ONCE)
            in_slabs(partial(self._run_sorted, first_axis, tangents, result[batch]), x[batch])
        return result

    def _run_sorted(self, first_axis: int, tangents: int, result: Floats, x: Floats, rows: Ints | None) -> None:
        """Run the points x in the order of their cells, and write to result[rows], or to all rows for None."""
        keys, lists = self._index.find(x)
        if len(x) > SORT_FROM:
            keys, lists = with_distinct_lists(keys, lists)
        order = self._order(keys, lists)
        in_order = self.run(x.take(order, axis=0), keys.take(order, axis=0), lists, first_axis, tangents)
        targets = order if rows is None else rows.take(order)
        _scatter_rows(in_order.reshape(len(x), -1), targets, result.reshape(len(result), -1))

    def _order(self, keys: Ints, lists: Ragged) -> Ints:
        """(n,) int32: an order that brings together the points of one cell or list, and cells that can form a pool."""
        ranks = sort_keys(keys)
        if self._pooled_sort_keys is not None:
            ranks = self._pooled_sort_keys[ranks]
        # With few points for many cells, `order_by` would sort only roughly.
        if len(keys) <= SORT_FROM:
            return np.argsort(ranks).astype(np.int32)
        order = order_by(ranks, OUTSIDE_SORT_KEYS + self._index.regions.length)
        if lists.length > 1:
            places = np.flatnonzero(keys[:, 0].take(order) < NO_REGION)
            with_lists = order[places]
            order[places] = with_lists[order_by(self._list_ranks(lists)[-1 - keys[with_lists, 0]], lists.length)]
        return order

    def _list_ranks(self, lists: Ragged) -> Ints:
        """(lists,): the place of each list of index regions in the order in which their points should run."""
        return pooled_list_ranks(self._index.regions, lists) if self._pooling else np.arange(lists.length)

    def _empty_result(self, num_points: int, tangents: int) -> Floats:
        """An array of the shape that `run` returns."""
        return np.empty((num_points, self._num_outputs, max(tangents, 1)))


@kernel
def _scatter_rows(source: Floats, targets: Ints, result: Floats) -> None:
    """Set result[targets] = source, for tables with short rows, on which numpy's own indexing is slow."""
    for i in range(len(targets)):
        for column in range(source.shape[1]):
            no_unroll()
            result[targets[i], column] = source[i, column]
