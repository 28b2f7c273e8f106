"""A network as the kernels of the live pass read it: its rows, its long rows by columns, and its index.

These kernels number all *units* of a network together: the inputs, then the hidden neurons, then the outputs.

Most neurons have few inputs, and sum them by reading their own row of the weights. But an output reads a hat for every
node of the mesh, and only a few of those are live. Such a *long row* is stored by columns, and each live input adds
its own term to it. That keeps the cost of a point independent of the size of the mesh.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from fem2relu.network.evaluation.live_tables import IndexLists
from fem2relu.network.layers import PackedCSR, PackedLayers
from fem2relu.support.arrays import Floats, Ints, offsets, runs
from fem2relu.support.intrinsics import pointer
from fem2relu.support.jit import inlined

#: A hidden row with more entries is long, and so is every row of the last layer. The value is a trade: a short row also
#: reads its inputs that are not live, while a long row is stored twice and makes each of its terms dearer.
LONG_ROW = 64


class LongLayerRows(NamedTuple):
    """The long rows as one CSC matrix. Its rows and its columns are both numbered as units."""

    #: (inputs + hidden neurons + 1,): unit u is read by the entries indptr[u]:indptr[u + 1].
    indptr: Ints
    #: (entries,): the unit that each entry adds to.
    targets: Ints
    #: (entries,): the weight of each entry.
    data: Floats
    #: (hidden layers,): how many long rows each has.
    counts: Ints

    @classmethod
    def of(cls, hidden: PackedLayers, last: PackedLayers) -> "LongLayerRows":
        """The long rows of `hidden`, and all rows of `last`."""
        rows = hidden.rows
        long_neurons = np.flatnonzero(np.diff(rows.indptr) > LONG_ROW)
        layers = np.searchsorted(rows.first, long_neurons, "right") - 1
        starts = rows.indptr[long_neurons]
        sizes = rows.indptr[long_neurons + 1] - starts
        entries = runs(starts, sizes)

        # The inputs of layer l are the units from first_unit[l] on. The outputs begin at first_unit[-1].
        first_unit = offsets(hidden.widths)
        hidden_columns = rows.indices[entries] + np.repeat(first_unit[layers], sizes)
        columns = np.concatenate([hidden_columns, last.rows.indices + first_unit[-2]])
        indptr = offsets(np.concatenate([sizes, np.diff(last.rows.indptr)]))
        data = np.concatenate([rows.data[entries], last.rows.data])
        outputs = first_unit[-1] + np.arange(last.num_neurons)
        units = np.concatenate([hidden.inputs + long_neurons, outputs]).astype(np.int32)

        matrix = sparse.csr_array((data, columns, indptr), shape=(len(units), first_unit[-1])).tocsc()
        counts = np.bincount(layers, minlength=len(hidden.activations))
        return cls(matrix.indptr.astype(np.int32), units[matrix.indices], matrix.data, counts)


class LayerTables(NamedTuple):
    """All that a kernel reads of the hidden layers and the index."""

    rows: PackedCSR
    long_rows: LongLayerRows
    index_lists: IndexLists


@inlined
def first_unit_below(rows: PackedCSR, layer: int, num_inputs: int) -> int:
    """The unit that column 0 of a hidden layer's rows stands for."""
    return num_inputs + pointer(rows.first)[layer - 1] if layer else 0


@inlined
def activation_of(rows: PackedCSR, layer: int) -> tuple[int, int]:
    """The kind and the order of a layer's activation."""
    codes = pointer(rows.codes)
    return codes[2 * layer], codes[2 * layer + 1]
