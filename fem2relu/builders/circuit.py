"""Build a network from formulas on whole vectors of neurons.

    circuit = Circuit(2)
    x, y = circuit.inputs[0], circuit.inputs[1]
    layers = circuit.lowered(y + (x - y).relu()).layers      # max(x, y)

Affine operations cost nothing, and each activation adds neurons one layer further on. Where signals of different
layers meet, the earlier one is carried forward, at one weight a layer for each neuron that it reads.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from fem2relu.support.arrays import Bools, Floats, Ints

RECTIFIERS = ("relu", "relu2")


@dataclass(frozen=True, eq=False)
class Signal:
    """A vector of affine functions of the neurons of layer `depth`; layer 0 is the input.

    A neuron takes the tag of the entry that it was made from, and its copies keep it. Sums keep their left tags.
    """

    circuit: "Circuit"
    depth: int
    weight: sparse.csr_array
    bias: Floats
    tags: Ints

    __array_ufunc__ = None

    def __len__(self) -> int:
        return len(self.bias)

    def __getitem__(self, entries: Any) -> "Signal":
        rows = np.atleast_1d(np.arange(len(self))[entries])
        return replace(self, weight=self.weight[rows], bias=self.bias[rows], tags=self.tags[rows])

    def __add__(self, other: "Signal | ArrayLike") -> "Signal":
        if not isinstance(other, Signal):
            return replace(self, bias=self.bias + np.asarray(other, float))
        left, right = self.circuit.aligned([self, other])
        return replace(left, weight=left.weight + right.weight, bias=left.bias + right.bias)

    def __mul__(self, factor: ArrayLike) -> "Signal":
        factors, old = np.broadcast_to(np.asarray(factor, float), len(self)), self.weight
        weight = sparse.csr_array((old.data * factors.repeat(np.diff(old.indptr)), old.indices, old.indptr), old.shape)
        return replace(self, weight=weight, bias=self.bias * factors)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Signal":
        return self * -1.0

    def __sub__(self, other: "Signal | ArrayLike") -> "Signal":
        return self + (-other if isinstance(other, Signal) else np.negative(other))

    def __rsub__(self, other: ArrayLike) -> "Signal":
        return -self + other

    def __truediv__(self, divisor: ArrayLike) -> "Signal":
        return self * np.divide(1.0, divisor)

    def mapped(self, matrix: Any) -> "Signal":
        """matrix @ self, for a dense or a sparse matrix. The tags are zero."""
        matrix = sparse.csr_array(matrix, dtype=float)
        return replace(self, weight=matrix @ self.weight, bias=matrix @ self.bias, tags=np.zeros(matrix.shape[0], int))

    def tagged(self, tags: ArrayLike) -> "Signal":
        return replace(self, tags=np.broadcast_to(np.asarray(tags, int), len(self)))

    def activated(self, activation: str) -> "Signal":
        """One new neuron for each entry, in the next layer that has this activation or none yet."""
        return self.circuit.neurons(self, activation)

    def relu(self) -> "Signal":
        return self.activated("relu")

    def stored(self) -> "Signal":
        """The same values as ρ(self) − ρ(−self): two neurons an entry, to read or carry in place of a long sum."""
        return self.relu() - (-self).relu()

    def split(self) -> "Signal":
        """Like `stored` at half the weights, for sums of ReLU neurons: the terms of each sign get a neuron."""
        parts = (
            replace(self, weight=(sign * self.weight).maximum(0), bias=np.maximum(sign * self.bias, 0)).relu()
            for sign in (1, -1)
        )
        return next(parts) - next(parts)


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
class _Layer:
    activation: str
    tags: Ints = field(default_factory=lambda: np.zeros(0, int))
    parts: list[Signal] = field(default_factory=list)
    # For each neuron, the position of its copy in the next ReLU layer, or −1.
    copies: Ints = field(default_factory=lambda: np.zeros(0, int))

    def grow(self, tags: Ints) -> Ints:
        start = len(self.tags)
        self.tags = np.append(self.tags, tags)
        self.copies = np.append(self.copies, np.full(len(tags), -1))
        return np.arange(start, len(self.tags))


class Circuit:
    """A network being built. Inputs that are `nonnegative` travel in one neuron each, and others in two.

    Neurons keep the order in which they were made. Only layers of "relu" and "relu2" can be carried through.
    """

    def __init__(self, inputs: int, *, nonnegative: bool = False, tags: ArrayLike = 0) -> None:
        self._layers = [_Layer("relu" if nonnegative else "identity")]
        self.inputs = self._reading(0, self._layers[0].grow(np.broadcast_to(np.asarray(tags, int), inputs)))
        self._stored_inputs: Signal | None = None

    def constant(self, values: ArrayLike) -> Signal:
        bias = np.atleast_1d(np.asarray(values, float))
        return Signal(self, 0, sparse.csr_array((len(bias), len(self.inputs))), bias, np.zeros(len(bias), int))

    def neurons(self, signal: Signal, activation: str) -> Signal:
        depth = signal.depth + 1
        while depth < len(self._layers) and not (
            self._layers[depth].activation == activation and self._reachable(signal, depth - 1)
        ):
            depth += 1
        while not self._reachable(signal, depth - 1):
            depth += 1
        signal = self.carried(signal, depth - 1)
        if depth == len(self._layers):
            self._layers.append(_Layer(activation))
        self._layers[depth].parts.append(signal)
        return self._reading(depth, self._layers[depth].grow(signal.tags))

    def aligned(self, signals: Sequence[Signal]) -> list[Signal]:
        """The signals, all carried to the first layer that each can reach."""
        depth = max(signal.depth for signal in signals)
        while not all(self._reachable(signal, depth) for signal in signals):
            depth += 1
        carried = [self.carried(signal, depth) for signal in signals]
        return [replace(signal, weight=self._widened(signal)) for signal in carried]

    def carried(self, signal: Signal, depth: int) -> Signal:
        """The same values, read from layer `depth`. Each neuron is copied once, whoever asks."""
        if signal.depth >= depth:
            return signal
        old = signal.weight
        if not old.nnz:
            while len(self._layers) <= depth:
                self._layers.append(_Layer("relu"))
            return replace(signal, depth=depth, weight=sparse.csr_array((len(signal), 0)))
        if self._layers[signal.depth].activation == "identity":
            if self._stored_inputs is None:
                self._stored_inputs = self._passed(self.inputs, signed=True).stored()
            return self.carried((self._stored_inputs.mapped(old) + signal.bias).tagged(signal.tags), depth)
        read = np.bincount(old.indices) > 0
        at, positions = signal.depth, np.flatnonzero(read)
        while at < depth:
            at, positions = self._copied(at, positions)
        columns = positions[np.cumsum(read) - 1][old.indices]
        weight = sparse.csr_array((old.data.copy(), columns, old.indptr), (len(signal), len(self._layers[at].tags)))
        return replace(signal, depth=at, weight=weight)

    def lowered(self, output: Signal) -> Lowered:
        """The network that computes `output`, less the neurons that it does not read or that are always zero."""
        hidden = self._layers[1 : output.depth + 1]
        rows = [stack(layer.parts or [self.carried(self.constant([]), k)]) for k, layer in enumerate(hidden)]
        rows.append(stack([output]))
        activations = [layer.activation for layer in hidden] + ["identity"]
        kept = _needed(rows, activations)
        layers = [
            (_submatrix(row.weight, keep, before), row.bias[keep], activation)
            for row, activation, before, keep in zip(rows, activations, kept, kept[1:], strict=False)
        ]
        return Lowered(layers, [layer.tags[keep] for layer, keep in zip(hidden, kept[1:], strict=False)])

    def _reachable(self, signal: Signal, depth: int) -> bool:
        """Copies end in ReLU layers only."""
        return depth == signal.depth or depth >= len(self._layers) or self._layers[depth].activation == "relu"

    def _copied(self, depth: int, positions: Ints) -> tuple[int, Ints]:
        """The next ReLU layer, and where it holds these neurons."""
        layer = self._layers[depth]
        new = positions[layer.copies[positions] < 0]
        copies = self._passed(self._reading(depth, new), signed=False).relu()
        layer.copies[new] = copies.weight.indices
        return copies.depth, layer.copies[positions]

    def _passed(self, a: Signal, signed: bool) -> Signal:
        """`a` again, in front of a ReLU layer. A ρ² layer passes it as ((a + 1)² − (a − 1)²)/4.

        That takes no bias after the squares, so where a = 0 they may all be left out.
        """
        here, following = [*(layer.activation for layer in self._layers[a.depth : a.depth + 2]), "relu"][:2]
        if following not in RECTIFIERS or not (signed or here in RECTIFIERS):
            raise ValueError(f"A value cannot be carried from a {here} layer into a {following} layer.")
        if following == "relu":
            return a
        squares = (a + 1).activated("relu2") - (1 - a).activated("relu2") - (a - 1).activated("relu2")
        return (squares + (-1 - a).activated("relu2") if signed else squares) / 4

    def _reading(self, depth: int, positions: Ints) -> Signal:
        tags, count = self._layers[depth].tags, len(positions)
        weight = sparse.csr_array((np.ones(count), positions, np.arange(count + 1)), (count, len(tags)))
        return Signal(self, depth, weight, np.zeros(count), tags[positions])

    def _widened(self, signal: Signal) -> sparse.csr_array:
        """Layers grow after signals are made."""
        old, shape = signal.weight, (len(signal), len(self._layers[signal.depth].tags))
        return old if old.shape == shape else sparse.csr_array((old.data, old.indices, old.indptr), shape)


def _needed(rows: Sequence[Signal], activations: Sequence[str]) -> list[Bools]:
    """For the input and each layer, the neurons that can be non-zero and that the output depends on."""
    kept = [np.ones(rows[0].weight.shape[1], bool)]
    for row, activation in zip(rows, activations, strict=True):
        row.weight.eliminate_zeros()
        kept.append((abs(row.weight) @ kept[-1] > 0) | (row.bias > 0) | (activation not in RECTIFIERS))
    for k in range(len(rows) - 1, 0, -1):
        weight = rows[k].weight
        read = weight.indices[kept[k + 1].repeat(np.diff(weight.indptr))]
        kept[k] &= np.bincount(read, minlength=len(kept[k])) > 0
        # A layer keeps a neuron even where the output is constant.
        kept[k][:1] |= not kept[k].any()
    return kept


def _submatrix(matrix: sparse.csr_array, rows: Bools, columns: Bools) -> sparse.csr_array:
    matrix = matrix if rows.all() else matrix[rows]
    matrix = matrix if columns.all() else matrix[:, columns]
    matrix.sort_indices()
    return matrix
