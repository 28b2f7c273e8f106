"""A network with no layers: each neuron has its own activation, and may read any earlier one.

*Units* are numbered together: the inputs, then the hidden neurons, then the outputs. This is the form that the live
pass and the evaluation plan start from, since `shortening` can take out of it what only layers need.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from fem2relu.network.layers import PackedLayers
from fem2relu.support.arrays import Floats, Ints, offsets, runs


class NeuronRows(NamedTuple):
    """Neurons as the rows of a CSR matrix whose columns are units. A row's terms are summed in their order here."""

    #: (neurons + 1,) int32
    indptr: Ints
    #: (entries,) int32
    indices: Ints
    #: (entries,)
    data: Floats
    #: (neurons,)
    bias: Floats
    #: (neurons, 2) int8: the `ActivationCode` of each.
    codes: Ints

    @classmethod
    def of(cls, layers: PackedLayers, first_unit: int) -> "NeuronRows":
        """Consecutive layers, whose first reads the units from `first_unit` on. The weights are not copied."""
        rows = layers.rows
        indices = rows.indices.copy()
        ends = rows.indptr[rows.first]
        for layer, first_read in enumerate(first_unit + offsets(layers.widths)[:-2]):
            indices[ends[layer] : ends[layer + 1]] += first_read
        codes = rows.codes.astype(np.int8).repeat(np.diff(rows.first), axis=0)
        return cls(rows.indptr, indices, rows.data, rows.bias, codes)

    @classmethod
    def of_sizes(cls, sizes: Ints, indices: Ints, data: Floats, bias: Floats, codes: Ints) -> "NeuronRows":
        """Rows with these numbers of terms."""
        return cls(offsets(sizes).astype(np.int32), indices.astype(np.int32, copy=False), data, bias, codes)

    @classmethod
    def stacked(cls, *parts: "NeuronRows") -> "NeuronRows":
        """All rows of the first part, then those of the next."""
        arrays = [(part.sizes, part.indices, part.data, part.bias, part.codes) for part in parts]
        return cls.of_sizes(*map(np.concatenate, zip(*arrays, strict=True)))

    @property
    def sizes(self) -> Ints:
        """(neurons,): the number of terms of each."""
        return np.diff(self.indptr)

    @property
    def kinds(self) -> Ints:
        """(neurons,): the kind of each one's activation."""
        return self.codes[:, 0]

    def entries(self, rows: Ints) -> Ints:
        """The places of the terms of these rows, end to end."""
        starts = self.indptr[rows]
        return runs(starts, self.indptr[rows + 1] - starts)

    def take(self, rows: Ints) -> "NeuronRows":
        """These rows, in this order. They read the same units."""
        entries = self.entries(rows)
        sizes = self.indptr[rows + 1] - self.indptr[rows]
        return NeuronRows.of_sizes(sizes, self.indices[entries], self.data[entries], self.bias[rows], self.codes[rows])

    def between(self, start: int, stop: int) -> "NeuronRows":
        """The rows from `start` up to `stop`, which share the memory of these."""
        entries = slice(self.indptr[start], self.indptr[stop])
        indptr = self.indptr[start : stop + 1] - entries.start
        return NeuronRows(
            indptr, self.indices[entries], self.data[entries], self.bias[start:stop], self.codes[start:stop]
        )

    def matrix(self, units: int) -> sparse.csr_array:
        """(neurons, units): the weights. A row may name a unit twice."""
        return sparse.csr_array((self.data, self.indices, self.indptr), shape=(len(self.bias), units))


class NeuronGraph(NamedTuple):
    """The number of inputs, and a row for each hidden neuron and for each output."""

    inputs: int
    hidden: NeuronRows
    outputs: NeuronRows

    @classmethod
    def of(cls, hidden: PackedLayers, last: PackedLayers) -> "NeuronGraph":
        """The graph of a network's layers."""
        first_of_last_layer = hidden.inputs + hidden.num_neurons - last.inputs
        return cls(int(hidden.inputs), NeuronRows.of(hidden, 0), NeuronRows.of(last, first_of_last_layer))

    @property
    def num_neurons(self) -> int:
        """The hidden ones."""
        return len(self.hidden.bias)

    @property
    def num_outputs(self) -> int:
        return len(self.outputs.bias)

    def rows_by_unit(self) -> NeuronRows:
        """A row for every unit. Those of the inputs are empty."""
        none = np.zeros(self.inputs, np.int32)
        inputs = NeuronRows.of_sizes(
            none, none[:0], np.empty(0), np.zeros(self.inputs), np.zeros((self.inputs, 2), np.int8)
        )
        return NeuronRows.stacked(inputs, self.hidden, self.outputs)
