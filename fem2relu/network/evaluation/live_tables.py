"""A network as the kernels of the live pass read it: its rows, its long rows by columns, and its index.

Most neurons have few inputs, and sum them by reading their own row of the weights. But an output reads a hat for every
node of the mesh, and only a few of those are live. Such a *long row* is stored by columns, and each live input adds
its own term to it. That keeps the cost of a point independent of the size of the mesh.

Length alone does not make a row long. A tent's polynomial of high degree has many terms, but it reads monomials that
all tents of its colour share. By columns, each monomial would add a term to every one of those tents.
"""

from typing import NamedTuple

import numpy as np

from fem2relu.network.graph import NeuronGraph, NeuronRows
from fem2relu.support.arrays import Bools, Floats, Ints
from fem2relu.support.ragged import Ragged

#: No hidden row of at most this many entries is long. The value is a trade: a short row also reads its inputs that are
#: not live, while a long row is stored twice and makes each of its terms dearer.
LONG_ROW = 64
# A term that is added to a long row costs about as much as this many that a row reads itself.
_COST_OF_ADDED_TERM = 2


class IndexLists(NamedTuple):
    """The attributes of an `Index` with these names."""

    blocks: Ragged
    regions: Ragged
    always: Ints


class LongRows(NamedTuple):
    """The long rows as one CSC matrix. Its rows and its columns are both numbered as units."""

    #: (inputs + hidden neurons + 1,): unit u is read by the entries indptr[u]:indptr[u + 1].
    indptr: Ints
    #: (entries,): the unit that each entry adds to.
    targets: Ints
    #: (entries,): the weight of each entry.
    data: Floats
    #: (hidden neurons,): whether the row of each is long.
    is_long: Bools

    @classmethod
    def of(cls, graph: NeuronGraph, index: IndexLists) -> "LongRows":
        """The long hidden rows, and those of all outputs."""
        long_neurons = _long_neurons(graph, index)
        is_long = np.zeros(graph.num_neurons, bool)
        is_long[long_neurons] = True
        first_output = graph.inputs + graph.num_neurons
        units = np.append(graph.inputs + long_neurons, first_output + np.arange(graph.num_outputs)).astype(np.int32)
        matrix = NeuronRows.stacked(graph.hidden.take(long_neurons), graph.outputs).matrix(first_output).tocsc()
        return cls(matrix.indptr.astype(np.int32), units[matrix.indices], matrix.data, is_long)


def _long_neurons(graph: NeuronGraph, index: IndexLists) -> Ints:
    """The hidden neurons with over LONG_ROW terms whose sums cost less by columns, in all index regions together."""
    candidates = np.flatnonzero(graph.hidden.sizes > LONG_ROW)
    if not len(candidates):
        return candidates
    rows = graph.hidden.take(candidates)
    times_live = _times_live(graph, index)
    added_terms = np.add.reduceat(times_live[rows.indices], rows.indptr[:-1])
    read_terms = times_live[graph.inputs + candidates] * rows.sizes
    return candidates[_COST_OF_ADDED_TERM * added_terms < read_terms]


def _times_live(graph: NeuronGraph, index: IndexLists) -> Floats:
    """(inputs + hidden neurons,): about how many index regions each unit is live in. Their outside counts as one."""
    everywhere = index.regions.length + 1
    of_blocks = np.bincount(index.regions.items, minlength=index.blocks.length)
    of_blocks[index.always] = everywhere
    of_neurons = np.bincount(index.blocks.items, of_blocks.repeat(index.blocks.sizes), graph.num_neurons)
    return np.append(np.full(graph.inputs, everywhere), np.minimum(of_neurons, everywhere))


class LiveTables(NamedTuple):
    """All that a kernel reads of the hidden neurons and the index."""

    rows: NeuronRows
    long_rows: LongRows
    index_lists: IndexLists
