"""A network on a region, as a graph of neurons. Many graphs lie end to end in one set of arrays, like a stack.

A region has up to four corners c_v. At its point Σ θ_v · c_v, the argument of neuron j is

    z_j = Σ_v θ_v · (planes[j, v] + tails[j, v]) + Σ_k weight_jk · a_k + e,    for some |e| ≤ errors[j],

and its value a_j is z_j if it is linear, and else ρ(z_j). The last neuron is the output. Every change keeps the true
network among the functions that this allows. A region with fewer than four corners repeats its last.
"""

from typing import NamedTuple

import numpy as np

from fem2relu.network.activations import IDENTITY
from fem2relu.network.graph import NeuronGraph
from fem2relu.network.network import Network
from fem2relu.support.arrays import Bools, Floats, Ints
from fem2relu.support.corner_vectors import NUM_CORNERS, read, write
from fem2relu.support.intrinsics import pointer
from fem2relu.support.jit import inlined, kernel, outlined

#: Products of two numbers below this cannot overflow.
HUGE = 1e150
#: What `copy_ancestors` notes of a neuron: for which one it was last visited, from which, how far, and its copy.
WALK = np.dtype([("goal", np.int32), ("reader", np.int32), ("next_term", np.int64), ("number", np.int64)])


class GraphStack(NamedTuple):
    """A graph is `count` rows from `first` on. The next one may begin at the row first + count."""

    #: (rows + 1,): the terms of row r are starts[r]:starts[r + 1].
    starts: Ints
    #: (terms,) int32: the neuron that each term reads, counted from the first of its graph.
    sources: Ints
    weights: Floats
    #: (rows, 4) each: see `double_words`.
    planes: Floats
    tails: Floats
    #: (rows,) each. A change of a neuron up to `negligible` is unlikely to matter to the output.
    errors: Floats
    negligible: Floats
    is_linear: Bools

    @classmethod
    def of(cls, net: Network, negligible: float = 0.0) -> "GraphStack":
        """One graph with a row for each unit of `net`, whose last output may change by about `negligible`.

        The planes of the inputs are left to `place`.
        """
        rows = NeuronGraph.of(net.hidden, net.last).rows_by_unit()
        planes = rows.bias[:, None].repeat(NUM_CORNERS, axis=1)
        starts = rows.indptr.astype(np.int64)
        by_neuron = np.full(len(planes), np.inf)
        by_neuron[-1] = negligible
        _pass_back(starts, rows.indices, rows.data, by_neuron)
        errors = np.zeros(len(planes))
        is_linear = rows.kinds == IDENTITY
        return cls(starts, rows.indices, rows.data, planes, np.zeros_like(planes), errors, by_neuron, is_linear)

    def with_room(self, used: int, rows: int, terms: int) -> "GraphStack":
        """The first `used` rows, with room for so many more rows and terms. They are copied if need be."""
        used_terms = int(self.starts[used])
        if used + rows <= len(self.errors) and used_terms + terms <= len(self.weights):
            return self
        # Twice the need makes copies rare, and memory that is never written costs nothing.
        all_rows = 2 * (used + rows)
        all_terms = 2 * (used_terms + terms)
        by_term = (_extended(array[:used_terms], all_terms) for array in (self.sources, self.weights))
        by_row = (_extended(array[:used], all_rows) for array in self[3:])
        return GraphStack(_extended(self.starts[: used + 1], all_rows + 1), *by_term, *by_row)

    def num_terms(self, first: int, count: int) -> int:
        return int(self.starts[first + count] - self.starts[first])


def _extended(array: np.ndarray, length: int) -> np.ndarray:
    longer = np.empty((length, *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return longer


@kernel
def _pass_back(starts: Ints, sources: Ints, weights: Floats, negligible: Floats) -> None:
    """Lower each neuron's entry of `negligible` to that of any reader, over the weight between them."""
    for row in range(len(negligible) - 1, -1, -1):
        for term in range(starts[row], starts[row + 1]):
            if weights[term] != 0:
                negligible[sources[term]] = min(negligible[sources[term]], negligible[row] / abs(weights[term]))


@outlined
def place(graphs: GraphStack, first: int, corners: Floats) -> None:
    """Give the region with these corners, (up to 4, d), to a graph whose first d rows are still the inputs."""
    for axis in range(corners.shape[1]):
        for corner in range(NUM_CORNERS):
            graphs.planes[first + axis, corner] = corners[min(corner, len(corners) - 1), axis]


@inlined
def has_room(graphs: GraphStack, first: int, count: int) -> bool:
    """Whether the last graph may get a longer output row, and then be duplicated."""
    end = graphs.starts[first + count]
    terms = end - graphs.starts[first] + 2 * count
    return first + 2 * count <= len(graphs.errors) and end + terms <= len(graphs.weights)


@outlined
def count_readers(graphs: GraphStack, first: int, count: int, readers: Ints) -> None:
    """Set readers[j] to the number of terms through which the last of `count` neurons depends on neuron j."""
    for j in range(count):
        pointer(readers)[j] = 0
    add_readers(graphs, first, count, readers)


@outlined
def add_readers(graphs: GraphStack, first: int, count: int, readers: Ints) -> None:
    """Like `count_readers`, but add to the entries. A neuron whose entry stays negative is no reader itself."""
    starts = pointer(graphs.starts)
    sources = pointer(graphs.sources)
    weights = pointer(graphs.weights)
    counts = pointer(readers)
    counts[count - 1] = 1
    for j in range(count - 1, -1, -1):
        if counts[j] > 0:
            for term in range(starts[first + j], starts[first + j + 1]):
                counts[sources[term]] += weights[term] != 0


@outlined
def copy_needed(graphs: GraphStack, first: int, count: int, readers: Ints, destination: int) -> int:
    """Copy the neurons that have readers to the rows from `destination` on, which may be `first`. Return their number.

    Terms that read any other are dropped. `readers` then holds the new number of each neuron, or −1.
    """
    starts = pointer(graphs.starts)
    sources = pointer(graphs.sources)
    weights = pointer(graphs.weights)
    numbers = pointer(readers)
    copied = 0
    end = starts[destination]
    for j in range(count):
        if numbers[j] <= 0:
            numbers[j] = -1
            continue
        row = destination + copied
        begin = end
        for term in range(starts[first + j], starts[first + j + 1]):
            # A term that is dropped gets overwritten, which is faster than a branch.
            source = numbers[sources[term]]
            weight = weights[term]
            sources[end] = source
            weights[end] = weight
            end += (weight != 0) & (source >= 0)
        starts[row] = begin
        _copy_row(graphs, first + j, row)
        numbers[j] = copied
        copied += 1
    starts[destination + copied] = end
    return copied


@outlined
def copy_ancestors(graphs: GraphStack, first: int, neuron: int, walk: np.ndarray, destination: int) -> int:
    """Copy a neuron and those that it depends on to the rows from `destination` on. Return their number.

    It visits only those. `walk` has a record of the type WALK for each neuron, and none whose `goal` is this neuron.
    """
    starts = pointer(graphs.starts)
    sources = pointer(graphs.sources)
    weights = pointer(graphs.weights)
    copied = 0
    end = starts[destination]
    j = neuron
    walk[j].next_term = starts[first + j]
    while True:
        term = walk[j].next_term
        while term < starts[first + j + 1] and (weights[term] == 0 or walk[sources[term]].goal == neuron):
            term += 1
        if term < starts[first + j + 1]:
            walk[j].next_term = term + 1
            source = walk[sources[term]]
            source.goal = neuron
            source.reader = j
            j = sources[term]
            source.next_term = starts[first + j]
            continue
        for term in range(starts[first + j], starts[first + j + 1]):
            if weights[term] != 0:
                sources[end] = walk[sources[term]].number
                weights[end] = weights[term]
                end += 1
        _copy_row(graphs, first + j, destination + copied)
        walk[j].number = copied
        copied += 1
        starts[destination + copied] = end
        if j == neuron:
            return copied
        j = walk[j].reader


@outlined
def duplicate(graphs: GraphStack, first: int, count: int) -> None:
    """Copy a graph to the rows right after it."""
    starts = pointer(graphs.starts)
    begin = starts[first]
    terms = starts[first + count] - begin
    for term in range(begin, begin + terms):
        pointer(graphs.sources)[term + terms] = pointer(graphs.sources)[term]
        pointer(graphs.weights)[term + terms] = pointer(graphs.weights)[term]
    for row in range(first, first + count):
        starts[row + count + 1] = starts[row + 1] + terms
        _copy_row(graphs, row, row + count)


@inlined
def _copy_row(graphs: GraphStack, row: int, destination: int) -> None:
    """Copy all of a neuron but its terms."""
    write(graphs.planes, destination, read(graphs.planes, row))
    write(graphs.tails, destination, read(graphs.tails, row))
    pointer(graphs.errors)[destination] = pointer(graphs.errors)[row]
    pointer(graphs.negligible)[destination] = pointer(graphs.negligible)[row]
    graphs.is_linear[np.uint64(destination)] = graphs.is_linear[np.uint64(row)]
