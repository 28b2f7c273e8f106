"""Removing the neurons that a network can do without."""

import numpy as np
from scipy import sparse

from fem2relu.calculus.indexing import renumbered
from fem2relu.network.activations import POWER, RELU, parse_activation
from fem2relu.network.layers import Layer, PackedLayers
from fem2relu.network.network import Network
from fem2relu.support.arrays import Bools, Floats, Ints, offsets


def prune(net: Network) -> Network:
    """The same function at the same depth, less its dead and duplicate neurons. Keeps `info` and the index.

    A neuron is dead if no output depends on it, or if it is constant: it has no inputs, or is a ReLU that cannot turn
    on. Duplicates have the same weights and bias. A layer that would be empty keeps one neuron.
    """
    pruner = _Pruner(net)
    pruner.drop_unread()
    if pruner.merge():
        pruner.drop_unread()
    *hidden, last = pruner.layers
    first = offsets([len(layer.bias) for layer in hidden])
    if first[-1] == net.hidden.num_neurons:
        return net
    numbers = np.concatenate([np.where(p < 0, -1, p + at) for p, at in zip(pruner.places, first, strict=False)])
    stacks = PackedLayers.of(net.num_inputs, hidden), PackedLayers.of(len(hidden[-1].bias), [last])
    return Network.assemble(*stacks, net.index and renumbered(net.index, numbers), net.info, None)


class _Pruner:
    def __init__(self, net: Network) -> None:
        self.layers = list(net.layers)
        #: For each hidden layer, where its original neurons are now, or −1.
        self.places = [np.arange(len(layer.bias)) for layer in self.layers[:-1]]

    def drop_unread(self) -> None:
        for n in reversed(range(len(self.places))):
            read = np.zeros(len(self.layers[n].bias), bool)
            read[self.layers[n + 1].weight.indices] = True
            read[:1] |= not read.any()
            self._replace(n, np.where(read, np.arange(len(read)), -1))

    def merge(self) -> bool:
        """Fold constants into the next bias, and read duplicates from their first copy. Return whether any were."""
        changed = False
        for n in range(len(self.places)):
            layer, following = self.layers[n : n + 2]
            constant = _constant(layer, n > 0 and _is_rectifier(self.layers[n - 1]))
            if constant.any():
                values = _activated(layer.bias[constant], layer.activation)
                self.layers[n + 1] = following._replace(bias=following.bias + following.weight[:, constant] @ values)
            changed |= self._replace(n, np.where(constant, -1, _first_copies(layer)))
        return changed

    def _replace(self, n: int, stand_ins: Ints) -> bool:
        """Let neuron stand_ins[i] of layer n serve for neuron i, or none if that is −1."""
        kept = stand_ins == np.arange(len(stand_ins))
        if kept.all():
            return False
        places = np.where(stand_ins < 0, -1, np.cumsum(kept)[stand_ins] - 1)
        layer, following = self.layers[n : n + 2]
        if kept.any():
            self.layers[n] = Layer(layer.weight[kept], layer.bias[kept], layer.activation)
        else:
            self.layers[n] = Layer(sparse.csr_array((1, layer.weight.shape[1])), np.zeros(1), layer.activation)
        self.layers[n + 1] = following._replace(weight=_moved_columns(following.weight, places))
        self.places[n] = np.where(self.places[n] < 0, -1, places[self.places[n]])
        return True


def _moved_columns(weight: sparse.csr_array, places: Ints) -> sparse.csr_array:
    columns = places[weight.indices]
    entries = weight.data * (columns >= 0), np.maximum(columns, 0), weight.indptr.copy()
    moved = sparse.csr_array(entries, shape=(weight.shape[0], max(places.max() + 1, 1)))
    moved.sum_duplicates()
    moved.eliminate_zeros()
    return moved


def _is_rectifier(layer: Layer) -> bool:
    return parse_activation(layer.activation).kind in (RELU, POWER)


def _constant(layer: Layer, nonnegative_inputs: bool) -> Bools:
    constant = np.diff(layer.weight.indptr) == 0
    if nonnegative_inputs and _is_rectifier(layer):
        constant |= (np.diff(offsets(layer.weight.data > 0)[layer.weight.indptr]) == 0) & (layer.bias <= 0)
    return constant


def _activated(values: Floats, activation: str) -> Floats:
    return Network([([[1]], 0, activation), ([[1]], 0)]).forward(values)


def _first_copies(layer: Layer) -> Ints:
    """For each neuron, the first with the same weights and bias."""
    weight, rng = layer.weight, np.random.default_rng(0)
    # Equal rows have equal products with a random vector, bit for bit. Each match is then checked.
    hashed = sparse.csr_array((_hashes(weight.data), weight.indices, weight.indptr), shape=weight.shape)
    keys = hashed @ rng.random(weight.shape[1]) + _hashes(layer.bias + 0.0) * rng.random()
    _, first, groups = np.unique(keys, return_index=True, return_inverse=True)
    copies = first[groups]
    later = np.flatnonzero(copies != np.arange(len(copies)))
    unequal = np.diff((weight[later] != weight[copies[later]]).indptr) > 0
    unequal |= layer.bias[later] != layer.bias[copies[later]]
    copies[later[unequal]] = later[unequal]
    return copies


def _hashes(values: Floats) -> Floats:
    """Numbers of one size that depend on every bit of the values, so that no weight drowns another in a sum."""
    bits = values.view(np.uint64)
    return ((bits ^ (bits >> 32)) * np.uint64(0x9E3779B97F4A7C15)).astype(float)
