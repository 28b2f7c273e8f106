"""A network as the kernels of the live pass read it: its rows, its long rows by columns, and its index.

Most neurons have few inputs, and sum them by reading their own row of the weights. But an output reads a hat for every
node of the mesh, and only a few of those are live. Such a *long row* is stored by columns, and each live input adds
its own term to it. That keeps the cost of a point independent of the size of the mesh.
"""

from typing import NamedTuple

import numpy as np

from fem2relu.network.graph import NeuronGraph, NeuronRows
from fem2relu.support.arrays import Floats, Ints
from fem2relu.support.ragged import Ragged

#: A hidden row with more entries is long, and so is every output. The value is a trade: a short row also reads its
#: inputs that are not live, while a long row is stored twice and makes each of its terms dearer.
LONG_ROW = 64


class LongRows(NamedTuple):
    """The long rows as one CSC matrix. Its rows and its columns are both numbered as units."""

    #: (inputs + hidden neurons + 1,): unit u is read by the entries indptr[u]:indptr[u + 1].
    indptr: Ints
    #: (entries,): the unit that each entry adds to.
    targets: Ints
    #: (entries,): the weight of each entry.
    data: Floats

    @classmethod
    def of(cls, graph: NeuronGraph) -> "LongRows":
        """The long hidden rows, and those of all outputs."""
        long_neurons = np.flatnonzero(graph.hidden.sizes > LONG_ROW)
        first_output = graph.inputs + graph.num_neurons
        units = np.append(graph.inputs + long_neurons, first_output + np.arange(graph.num_outputs)).astype(np.int32)
        matrix = NeuronRows.stacked(graph.hidden.take(long_neurons), graph.outputs).matrix(first_output).tocsc()
        return cls(matrix.indptr.astype(np.int32), units[matrix.indices], matrix.data)


class IndexLists(NamedTuple):
    """The attributes of an `Index` with these names."""

    blocks: Ragged
    regions: Ragged
    always: Ints


class LiveTables(NamedTuple):
    """All that a kernel reads of the hidden neurons and the index."""

    rows: NeuronRows
    long_rows: LongRows
    index_lists: IndexLists
