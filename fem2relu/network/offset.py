"""Taking a constant c out of a field, so that the rounding of the hats scales with u − c and not with u.

The sum S of all hats is 1 on the mesh and its margin, and 0 away from them. So the *outside neuron* n = ρ(1 − 2S) is
exactly 0 there, whatever the rounding, and exactly 1 away from them. The network is c − c·n + Σ (u_w − c) · φ_w.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from fem2relu.network.basis import NodalBasis
from fem2relu.network.index import Index
from fem2relu.network.layers import Layer, PackedLayers
from fem2relu.support.arrays import EPS, Floats
from fem2relu.support.ragged import Ragged

# A field whose mid-range is this many times its half-range would lose a digit of its variation.
_DOMINANT = 10
#: What an offset itself adds to the error, relative to its size: each of a few terms is rounded when added to it.
OFFSET_ROUNDING = 4 * EPS


def dominant_offsets(values: Floats) -> Floats:
    """(k,): the mid-range of each column of `values` (n, k) that varies little beside its size, else 0."""
    low = np.array([column.min() for column in values.T])
    high = np.array([column.max() for column in values.T])
    middle = low / 2 + high / 2
    return np.where((low < high) & (abs(middle) / _DOMINANT > high / 2 - low / 2), middle, 0.0)


def outside_row(basis: NodalBasis) -> sparse.csr_array:
    """(1, neurons): the weights of the outside neuron on the layer of the hats. Its bias is 1."""
    return sparse.csr_array(-2 * basis.matrix.sum(axis=0)[None])


def with_outside_neuron(
    hidden: PackedLayers, index: Index, basis: NodalBasis
) -> tuple[PackedLayers, Index, NodalBasis]:
    """The same hats one layer later, followed by the outside neuron. That costs two weights a node."""
    width = hidden.widths[-1]
    weight = sparse.vstack([sparse.eye_array(width), outside_row(basis)], format="csr")
    deeper = PackedLayers.of(hidden.inputs, [*hidden.layers, Layer(weight, np.append(np.zeros(width), 1.0), "relu")])

    copies = index.blocks.where(index.blocks.items >= hidden.num_neurons - width).shifted(width)
    index = with_always_live(replace(index, blocks=Ragged.joined([index.blocks, copies])), [deeper.num_neurons - 1])

    matrix = basis.matrix
    wider = sparse.csr_array((matrix.data, matrix.indices, matrix.indptr), shape=(matrix.shape[0], width + 1))
    return deeper, index, basis._replace(matrix=wider, outside=width)


def with_always_live(index: Index, neurons: list[int]) -> Index:
    """The index with a further block of these rising neurons, which is live everywhere."""
    blocks = Ragged.stacked([index.blocks, Ragged.of([len(neurons)], neurons)])
    return Index(blocks, index.charts, np.append(index.always, index.blocks.length).astype(np.int32))
