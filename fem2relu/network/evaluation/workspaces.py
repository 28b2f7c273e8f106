"""The arrays that the kernel of the live pass works in, kept between calls."""

from collections import deque
from typing import NamedTuple

import numpy as np

from fem2relu.network.evaluation.slots import LiveSet
from fem2relu.network.graph import NeuronGraph
from fem2relu.support.arrays import Floats, Ints
from fem2relu.support.vectors import zero_vectors

# Room for this many live neurons is plenty at degree 1, and takes 64 KiB of narrow SIMD vectors.
_FIRST_CAPACITY = 1024
# A workspace that is too small is replaced by one this much larger. The kernel starts again each time.
_GROWTH = 4


class LiveWorkspace(NamedTuple):
    """The arrays that one call of `evaluate` works in."""

    live: LiveSet
    #: (capacity,) each: in a pool, the lanes in which each live neuron is live, and room for collecting those neurons.
    masks: Ints
    scratch: Ints
    #: A SIMD vector for each slot.
    values: Floats

    @classmethod
    def of(cls, graph: NeuronGraph, wide: bool, capacity: int) -> "LiveWorkspace":
        """A workspace for fewer than `capacity` live neurons at a time, with wide or narrow vectors."""
        live = LiveSet.of(graph.inputs, graph.num_neurons, graph.num_outputs, capacity)
        values = zero_vectors(live.num_slots, wide=wide)
        return cls(live, np.empty(capacity, np.int64), np.empty(capacity, np.int32), values)


class WorkspaceCache:
    """Keeps the workspaces of one graph, since each has a `slot_of` as long as the network.

    Several threads may take one each at the same time.
    """

    def __init__(self, graph: NeuronGraph, wide: bool) -> None:
        self._graph = graph
        self._wide = wide
        self._idle: deque[LiveWorkspace] = deque()

    def take(self) -> LiveWorkspace:
        """A workspace that nothing else is using."""
        try:
            return self._idle.pop()
        except IndexError:
            return LiveWorkspace.of(self._graph, self._wide, _FIRST_CAPACITY)

    def larger_than(self, work: LiveWorkspace) -> LiveWorkspace:
        """A new workspace, to replace one that had no room for the live neurons of some point."""
        return LiveWorkspace.of(self._graph, self._wide, _GROWTH * len(work.live.neurons))

    def put_back(self, work: LiveWorkspace) -> None:
        """Keep a workspace whose slots are all released."""
        self._idle.append(work)
