"""Remove the dead, constant and duplicate neurons of a network, and carry its index along."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from fem2relu.builders.pruning import without_dead_neurons
from fem2relu.network.activations import POWER, RELU, parse_activation
from fem2relu.network.index import Index
from fem2relu.network.layers import Layer, PackedLayers
from fem2relu.network.network import Network, check_network
from fem2relu.support.arrays import Bools, Floats, Ints, offsets
from fem2relu.support.ragged import Ragged

# The position of a neuron that has been removed, with no other in its place.
_GONE = -1

# 2^64 divided by the golden ratio. Multiplying by it spreads each bit of an integer over the leading bits.
_HASH_FACTOR = np.uint64(0x9E3779B97F4A7C15)


def prune(net: Network) -> Network:
    """The same function at the same depth, less its dead and duplicate neurons. Keeps `info` and the index.

    A neuron is dead if no output depends on it, or if it is constant: it has no inputs, or is a ReLU that cannot turn
    on. Duplicates have the same weights and bias. A layer that would be empty keeps one neuron.
    """
    check_network(net, "prune")
    pruner = _Pruner(net)
    pruner.drop_unread()
    if pruner.merge_constants_and_duplicates():
        pruner.drop_unread()
    *hidden_layers, last_layer = pruner.layers
    if sum(len(layer.bias) for layer in hidden_layers) == net.hidden.num_neurons:
        return net
    hidden = PackedLayers.of(net.num_inputs, hidden_layers)
    last = PackedLayers.of(hidden.widths[-1], [last_layer])
    index = net.index and _renumbered(net.index, pruner.new_numbers())
    # The weights on merged neurons are sums, which may need more digits.
    fits = hidden.fits(net.info.dtype) and last.fits(net.info.dtype)
    return Network.assemble(hidden, last, index, net.info if fits else replace(net.info, dtype="float64"), None)


class _Pruner:
    """The layers of a network while they lose neurons, and what has become of each original neuron."""

    def __init__(self, net: Network) -> None:
        self.layers = list(net.layers)
        #: For each hidden layer, (original neurons,): the position of the neuron that now serves for each, or _GONE.
        self._positions: list[Ints] = [np.arange(len(layer.bias)) for layer in self.layers[:-1]]

    def drop_unread(self) -> None:
        """Remove the neurons that no output depends on."""
        self.layers, kept = without_dead_neurons(self.layers)
        for n, is_kept in enumerate(kept):
            if not is_kept.all():
                self._record_moves(n, np.where(is_kept, np.cumsum(is_kept) - 1, _GONE))

    def merge_constants_and_duplicates(self) -> bool:
        """Fold constants into the next bias, and read duplicates from their first copy. Return whether any were."""
        changed = False
        for n in range(len(self._positions)):
            layer, following = self.layers[n : n + 2]
            nonnegative_inputs = n > 0 and _is_rectifier(self.layers[n - 1].activation)
            is_constant = _constant_neurons(layer, nonnegative_inputs)
            if is_constant.any():
                values = _activated(layer.bias[is_constant], layer.activation)
                self.layers[n + 1] = following._replace(bias=following.bias + following.weight[:, is_constant] @ values)
            changed |= self._substitute(n, np.where(is_constant, _GONE, _first_copies(layer)))
        return changed

    def new_numbers(self) -> Ints:
        """(original hidden neurons,): the number, over all layers, of the neuron that serves for each, or _GONE."""
        first_neurons = offsets([len(layer.bias) for layer in self.layers[:-1]])
        numbers = [np.where(at == _GONE, _GONE, first_neurons[n] + at) for n, at in enumerate(self._positions)]
        return np.concatenate(numbers)

    def _substitute(self, n: int, substitutes: Ints) -> bool:
        """Let neuron substitutes[i] of layer n serve for neuron i, or none if that is _GONE. Return whether any go."""
        is_kept = substitutes == np.arange(len(substitutes))
        if is_kept.all():
            return False
        moves = np.where(substitutes == _GONE, _GONE, np.cumsum(is_kept)[substitutes] - 1)
        layer, following = self.layers[n : n + 2]
        if is_kept.any():
            self.layers[n] = Layer(layer.weight[is_kept], layer.bias[is_kept], layer.activation)
        else:
            self.layers[n] = Layer(sparse.csr_array((1, layer.weight.shape[1])), np.zeros(1), layer.activation)
        self.layers[n + 1] = following._replace(weight=_moved_columns(following.weight, moves))
        self._record_moves(n, moves)
        return True

    def _record_moves(self, n: int, moves: Ints) -> None:
        """Note that neuron i of layer n has become neuron moves[i], or has gone."""
        positions = self._positions[n]
        self._positions[n] = np.where(positions == _GONE, _GONE, moves[positions])


def _moved_columns(weight: sparse.csr_array, moves: Ints) -> sparse.csr_array:
    """The matrix with column j added to column moves[j], or left out if that is _GONE. It has at least one column."""
    columns = moves[weight.indices]
    # Entries that go become zeros in column 0, and are then eliminated.
    data = weight.data * (columns != _GONE)
    shape = weight.shape[0], max(moves.max() + 1, 1)
    moved = sparse.csr_array((data, np.maximum(columns, 0), weight.indptr.copy()), shape=shape)
    moved.sum_duplicates()
    moved.eliminate_zeros()
    return moved


def _is_rectifier(activation: str) -> bool:
    """Whether the activation is ρ or a power of it: zero up to zero, and never negative."""
    return parse_activation(activation).kind in (RELU, POWER)


def _constant_neurons(layer: Layer, nonnegative_inputs: bool) -> Bools:
    """(neurons,): whether each has no inputs, or is a rectifier whose argument cannot be positive."""
    is_constant = np.diff(layer.weight.indptr) == 0
    if nonnegative_inputs and _is_rectifier(layer.activation):
        positive_weights = np.diff(offsets(layer.weight.data > 0)[layer.weight.indptr])
        is_constant |= (positive_weights == 0) & (layer.bias <= 0)
    return is_constant


def _activated(values: Floats, activation: str) -> Floats:
    """The activation of each value, exactly as a network computes it."""
    return Network([([[1]], 0, activation), ([[1]], 0)]).forward(values)


def _first_copies(layer: Layer) -> Ints:
    """(neurons,): for each, the first neuron with the same weights and bias."""
    weight, bias, _ = layer
    # Equal rows have equal products with a random vector, bit for bit. Adding 0.0 turns a bias of −0.0 into 0.0.
    rng = np.random.default_rng(0)
    hashed = sparse.csr_array((_hashes(weight.data), weight.indices, weight.indptr), shape=weight.shape)
    keys = hashed @ rng.random(weight.shape[1]) + _hashes(bias + 0.0) * rng.random()
    _, first_of_key, key_numbers = np.unique(keys, return_index=True, return_inverse=True)
    copies = first_of_key[key_numbers]

    # Unequal rows may share a key by chance, so each match is checked.
    matched = np.flatnonzero(copies != np.arange(len(copies)))
    differs = np.diff((weight[matched] != weight[copies[matched]]).indptr) > 0
    differs |= bias[matched] != bias[copies[matched]]
    copies[matched[differs]] = matched[differs]
    return copies


def _hashes(values: Floats) -> Floats:
    """Numbers of one size that depend on every bit of the values, so that no weight drowns another in a sum."""
    bits = values.view(np.uint64)
    return ((bits ^ (bits >> 32)) * _HASH_FACTOR).astype(float)


def _renumbered(index: Index, numbers: Ints) -> Index:
    """The index after neuron i has become neuron numbers[i], or has gone."""
    neurons = numbers[index.blocks.items]
    blocks = Ragged(index.blocks.starts, neurons).where(neurons != _GONE)
    return replace(index, blocks=blocks.as_sets(len(numbers)))
