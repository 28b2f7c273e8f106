"""Build a network from formulas on whole vectors of neurons.

    circuit = Circuit(2)
    x, y = circuit.inputs[0], circuit.inputs[1]
    layers = circuit.lowered(y + (x - y).relu()).layers      # max(x, y)

Affine operations cost nothing, and each activation adds neurons one layer further on. Where signals of different
layers meet, the earlier one is carried forward, at one weight a layer for each neuron that it reads.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from fem2relu.builders.pruning import possibly_nonzero, without_dead_neurons
from fem2relu.network.layers import Layer
from fem2relu.support.arrays import Bools, Floats, Ints

# The activations that a value can be carried through. Both are zero up to zero, and never negative.
_RECTIFIERS = ("relu", "relu2")


@dataclass(frozen=True, eq=False)
class Signal:
    """The vector weight @ neurons + bias, for the neurons of layer `depth` of a circuit. Layer 0 is the input.

    Signals are indexed, added and scaled entry by entry, like arrays.
    """

    circuit: "Circuit"
    depth: int
    #: (entries, neurons that the layer had when the signal was made)
    weight: sparse.csr_array
    bias: Floats
    #: (entries,) labels of the caller's choice, from which it builds an index. A neuron takes the tag of the entry that
    #: it was made from, and its copies keep it. A sum has the tags of its left term.
    tags: Ints

    # Makes numpy leave `array * signal` to the signal.
    __array_ufunc__ = None

    def __len__(self) -> int:
        return len(self.bias)

    def __getitem__(self, entries: int | slice | Sequence[int] | Ints | Bools) -> "Signal":
        rows = np.atleast_1d(np.arange(len(self))[entries])
        return replace(self, weight=self.weight[rows], bias=self.bias[rows], tags=self.tags[rows])

    def __add__(self, other: "Signal | ArrayLike") -> "Signal":
        if not isinstance(other, Signal):
            return replace(self, bias=self.bias + np.asarray(other, float))
        left, right = self.circuit.aligned([self, other])
        return replace(left, weight=left.weight + right.weight, bias=left.bias + right.bias)

    def __mul__(self, factor: ArrayLike) -> "Signal":
        factors = np.broadcast_to(np.asarray(factor, float), len(self))
        old = self.weight
        data = old.data * factors.repeat(np.diff(old.indptr))
        weight = sparse.csr_array((data, old.indices, old.indptr), old.shape)
        return replace(self, weight=weight, bias=self.bias * factors)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> "Signal":
        return self * -1.0

    def __sub__(self, other: "Signal | ArrayLike") -> "Signal":
        return self + (-other if isinstance(other, Signal) else np.negative(other))

    def __rsub__(self, other: ArrayLike) -> "Signal":
        return -self + other

    def __truediv__(self, divisor: ArrayLike) -> "Signal":
        return self * np.divide(1.0, divisor)

    def mapped(self, matrix: ArrayLike | sparse.sparray) -> "Signal":
        """matrix @ self, for a dense or a sparse matrix. The tags are zero."""
        rows = sparse.csr_array(matrix, dtype=float)
        return replace(self, weight=rows @ self.weight, bias=rows @ self.bias, tags=np.zeros(rows.shape[0], int))

    def tagged(self, tags: ArrayLike) -> "Signal":
        """The same values, with one tag for all entries or one for each."""
        return replace(self, tags=np.broadcast_to(np.asarray(tags, int), len(self)))

    def activated(self, activation: str) -> "Signal":
        """One new neuron for each entry, in the next layer that has this activation or none yet."""
        return self.circuit.neurons(self, activation)

    def relu(self) -> "Signal":
        """ρ(self), in one new neuron for each entry."""
        return self.activated("relu")

    def stored(self) -> "Signal":
        """The same values as ρ(self) − ρ(−self): two neurons an entry, to read or carry in place of a long sum."""
        return self.relu() - (-self).relu()

    def split(self) -> "Signal":
        """Like `stored` at half the weights, for sums of ReLU neurons: the terms of each sign get a neuron."""
        return self._terms_of_sign(1).relu() - self._terms_of_sign(-1).relu()

    def _terms_of_sign(self, sign: int) -> "Signal":
        """The sum of only those terms whose weight or bias has this sign, made positive."""
        return replace(self, weight=(sign * self.weight).maximum(0), bias=np.maximum(sign * self.bias, 0))


def stack(signals: Sequence[Signal]) -> Signal:
    """The entries of all signals, end to end."""
    parts = signals[0].circuit.aligned(signals)
    return replace(
        parts[0],
        weight=sparse.vstack([part.weight for part in parts], format="csr"),
        bias=np.concatenate([part.bias for part in parts]),
        tags=np.concatenate([part.tags for part in parts]),
    )


class Lowered(NamedTuple):
    """Layers as (A, b, activation), the last with "identity", and the tags of each hidden layer's neurons."""

    layers: list[tuple[sparse.csr_array, Floats, str]]
    tags: list[Ints]


@dataclass
class _GrowingLayer:
    """A layer of a circuit, which can still get more neurons."""

    activation: str
    #: (neurons,)
    tags: Ints = field(default_factory=lambda: np.zeros(0, int))
    #: (neurons,): the position of each one's copy in the next ReLU layer, or −1.
    copies: Ints = field(default_factory=lambda: np.zeros(0, int))
    #: The signals that the neurons apply the activation to, end to end.
    arguments: list[Signal] = field(default_factory=list)

    @property
    def width(self) -> int:
        return len(self.tags)

    def grow(self, tags: Ints) -> Ints:
        """Add a neuron for each tag, and return their positions."""
        start = self.width
        self.tags = np.append(self.tags, tags)
        self.copies = np.append(self.copies, np.full(len(tags), -1))
        return np.arange(start, self.width)


class Circuit:
    """A network being built. Inputs that are `nonnegative` travel in one neuron each, and others in two.

    Neurons keep the order in which they were made. Only layers of "relu" and "relu2" can be carried through.
    """

    def __init__(self, inputs: int, *, nonnegative: bool = False, tags: ArrayLike = 0) -> None:
        input_layer = _GrowingLayer("relu" if nonnegative else "identity")
        positions = input_layer.grow(np.broadcast_to(np.asarray(tags, int), inputs))
        self._layers = [input_layer]
        self.inputs = self._signal_of(0, positions)
        #: Inputs of either sign as ρ(x) − ρ(−x), once they have had to be carried.
        self._stored_inputs: Signal | None = None

    def constant(self, values: ArrayLike) -> Signal:
        """The signal with these values, which reads no neuron."""
        bias = np.atleast_1d(np.asarray(values, float))
        return Signal(self, 0, sparse.csr_array((len(bias), len(self.inputs))), bias, np.zeros(len(bias), int))

    def neurons(self, signal: Signal, activation: str) -> Signal:
        """activation(signal), in new neurons of the first layer that can read the signal and has this activation."""
        depth = signal.depth + 1
        while not (self._allows(depth, activation) and self._can_carry(signal, depth - 1)):
            depth += 1
        signal = self.carried(signal, depth - 1)
        if depth == len(self._layers):
            self._layers.append(_GrowingLayer(activation))
        layer = self._layers[depth]
        layer.arguments.append(signal)
        return self._signal_of(depth, layer.grow(signal.tags))

    def aligned(self, signals: Sequence[Signal]) -> list[Signal]:
        """The signals, carried to the first layer that can hold them all. Their weights have equally many columns."""
        depth = max(signal.depth for signal in signals)
        while not all(self._can_carry(signal, depth) for signal in signals):
            depth += 1
        carried = [self.carried(signal, depth) for signal in signals]
        return [replace(signal, weight=self._widened(signal)) for signal in carried]

    def carried(self, signal: Signal, depth: int) -> Signal:
        """The same values, read from layer `depth` or the next ReLU layer. A neuron is copied once, whoever asks."""
        if signal.depth >= depth:
            return signal
        if not signal.weight.nnz:
            return self._carried_constant(signal, depth)
        if self._layers[signal.depth].activation == "identity":
            return self.carried(self._from_stored_inputs(signal), depth)
        return self._carried_neurons(signal, depth)

    def lowered(self, output: Signal) -> Lowered:
        """The network that computes `output`, less the neurons that it does not read or that are always zero."""
        hidden = self._layers[1 : output.depth + 1]
        layers = []
        for depth_before, layer in enumerate(hidden):
            arguments = layer.arguments or [self.carried(self.constant([]), depth_before)]
            layers.append(_layer_of(arguments, layer.activation))
        layers.append(_layer_of([output], "identity"))
        pruned, kept = without_dead_neurons(layers, possibly_nonzero(layers, _RECTIFIERS))
        return Lowered(list(pruned), [layer.tags[mask] for layer, mask in zip(hidden, kept, strict=True)])

    def _allows(self, depth: int, activation: str) -> bool:
        """Whether layer `depth` has this activation, or does not exist yet."""
        return depth >= len(self._layers) or self._layers[depth].activation == activation

    def _can_carry(self, signal: Signal, depth: int) -> bool:
        """Whether layer `depth` can hold the signal: it is the signal's own, or can take copies, which are ReLUs."""
        return depth == signal.depth or self._allows(depth, "relu")

    def _carried_constant(self, signal: Signal, depth: int) -> Signal:
        """A signal that reads no neuron, moved to layer `depth` at no cost."""
        while len(self._layers) <= depth:
            self._layers.append(_GrowingLayer("relu"))
        return replace(signal, depth=depth, weight=sparse.csr_array((len(signal), 0)))

    def _from_stored_inputs(self, signal: Signal) -> Signal:
        """A signal of inputs of either sign, read from the neurons ρ(x) and ρ(−x) in their place."""
        if self._stored_inputs is None:
            self._stored_inputs = self._before_relu_layer(self.inputs, signed=True).stored()
        return (self._stored_inputs.mapped(signal.weight) + signal.bias).tagged(signal.tags)

    def _carried_neurons(self, signal: Signal, depth: int) -> Signal:
        """A signal of neurons that are never negative, read from their copies in layer `depth` or later."""
        old = signal.weight
        is_read = np.bincount(old.indices) > 0
        positions: Ints = np.flatnonzero(is_read)
        reached = signal.depth
        while reached < depth:
            reached, positions = self._copied(reached, positions)
        rank_among_read = np.cumsum(is_read) - 1
        columns = positions[rank_among_read][old.indices]
        weight = sparse.csr_array((old.data.copy(), columns, old.indptr), (len(signal), self._layers[reached].width))
        return replace(signal, depth=reached, weight=weight)

    def _copied(self, depth: int, positions: Ints) -> tuple[int, Ints]:
        """The depth of the next ReLU layer, and the positions in it of the copies of these neurons of layer `depth`."""
        layer = self._layers[depth]
        uncopied = positions[layer.copies[positions] < 0]
        copies = self._before_relu_layer(self._signal_of(depth, uncopied), signed=False).relu()
        layer.copies[uncopied] = copies.weight.indices
        return copies.depth, layer.copies[positions]

    def _before_relu_layer(self, a: Signal, signed: bool) -> Signal:
        """The values of `a`, read from a layer that a ReLU layer follows. Unless `signed`, they are never negative.

        A ρ² layer in between passes them as ((a + 1)² − (a − 1)²)/4. That takes no bias after the squares, so where
        a = 0 an index may leave them all out.
        """
        here = self._layers[a.depth].activation
        following = self._layers[a.depth + 1].activation if a.depth + 1 < len(self._layers) else "relu"
        if following not in _RECTIFIERS or not (signed or here in _RECTIFIERS):
            raise ValueError(f"A value cannot be carried from a {here} layer into a {following} layer.")
        if following == "relu":
            return a
        squares = (a + 1).activated("relu2") - (1 - a).activated("relu2") - (a - 1).activated("relu2")
        if signed:
            squares = squares + (-1 - a).activated("relu2")
        return squares / 4

    def _signal_of(self, depth: int, positions: Ints) -> Signal:
        """The signal whose entries are the neurons at these positions in layer `depth`."""
        layer = self._layers[depth]
        count = len(positions)
        weight = sparse.csr_array((np.ones(count), positions, np.arange(count + 1)), (count, layer.width))
        return Signal(self, depth, weight, np.zeros(count), layer.tags[positions])

    def _widened(self, signal: Signal) -> sparse.csr_array:
        """The signal's weight, with zero columns for the neurons that its layer has gained since it was made."""
        old = signal.weight
        shape = len(signal), self._layers[signal.depth].width
        return old if old.shape == shape else sparse.csr_array((old.data, old.indices, old.indptr), shape)


def _layer_of(arguments: Sequence[Signal], activation: str) -> Layer:
    """The layer that applies the activation to these signals, end to end. It has no stored zeros."""
    rows = stack(arguments)
    rows.weight.eliminate_zeros()
    return Layer(rows.weight, rows.bias, activation)
