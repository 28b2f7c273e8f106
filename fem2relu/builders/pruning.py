"""Find and remove dead neurons: those that are always zero, and those on which no output depends."""

from collections.abc import Collection, Sequence

import numpy as np
from scipy import sparse

from fem2relu.network.layers import Layer
from fem2relu.support.arrays import Bools


def possibly_nonzero(layers: Sequence[Layer], rectifiers: Collection[str]) -> list[Bools]:
    """For each hidden layer, (neurons,): False for a rectifier that reads only zeros and has no positive bias.

    `rectifiers` are activations that are zero for every argument up to zero.
    """
    nonzero = [np.ones(layers[0].weight.shape[1], bool)]
    for weight, bias, activation in layers[:-1]:
        reads_nonzero = abs(weight) @ nonzero[-1] > 0
        nonzero.append(reads_nonzero | (bias > 0) | (activation not in rectifiers))
    return nonzero[1:]


def without_dead_neurons(
    layers: Sequence[Layer], nonzero: Sequence[Bools] | None = None
) -> tuple[list[Layer], list[Bools]]:
    """The layers with only the neurons that an output depends on, and a mask of those for each hidden layer.

    The neurons that `nonzero` marks as False go too, with all that only they depend on. A layer that would be empty
    keeps its first neuron. The weights must hold no stored zeros.
    """
    kept = [np.ones(len(layer.bias), bool) for layer in layers]
    for n in reversed(range(len(layers) - 1)):
        kept[n] = _columns_read(layers[n + 1].weight, kept[n + 1])
        if nonzero is not None:
            kept[n] &= nonzero[n]
        if not kept[n].any():
            kept[n][:1] = True
    kept_inputs = [np.ones(layers[0].weight.shape[1], bool), *kept[:-1]]
    pruned = [_restricted(*parts) for parts in zip(layers, kept, kept_inputs, strict=True)]
    return pruned, kept[:-1]


def _columns_read(weight: sparse.csr_array, rows: Bools) -> Bools:
    """(columns,): whether each has an entry in one of the marked rows."""
    columns = weight.indices if rows.all() else weight.indices[rows.repeat(np.diff(weight.indptr))]
    read = np.zeros(weight.shape[1], bool)
    read[columns] = True
    return read


def _restricted(layer: Layer, neurons: Bools, inputs: Bools) -> Layer:
    """The layer with only the marked neurons and inputs. Its columns are sorted in each row."""
    weight = layer.weight if neurons.all() else layer.weight[neurons]
    weight = weight if inputs.all() else weight[:, inputs]
    weight.sort_indices()
    return Layer(weight, layer.bias[neurons], layer.activation)
