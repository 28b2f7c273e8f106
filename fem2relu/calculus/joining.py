"""Joining any number of networks, side by side or in a row, in a few passes over all their weights at once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fem2relu.calculus.indexing import AffineMap, Placed, combined, composed, worth_indexing
from fem2relu.errors import InputError, LimitError
from fem2relu.network.info import Info
from fem2relu.network.layers import PackedLayers
from fem2relu.network.network import Network
from fem2relu.support.arrays import Bools, Floats, Ints, offsets

MAX_WEIGHTS = 1 << 28

IDENTITY = Info(construction="identity")


class _Pile(NamedTuple):
    """The layers of several networks, one below the other. Columns count in each layer's own input."""

    widths: Ints
    indptr: Ints
    indices: Ints
    data: Floats
    bias: Floats

    @classmethod
    def of(cls, nets: Sequence[Network]) -> "_Pile":
        parts = [stack.rows for net in nets for stack in (net.hidden, net.last)]
        refuse_past_limit(sum(len(rows.data) for rows in parts), "Join fewer networks.")
        return cls(
            np.concatenate([rows.first[1:] - rows.first[:-1] for rows in parts]),
            offsets(np.concatenate([rows.indptr[1:] - rows.indptr[:-1] for rows in parts])).astype(np.int32),
            np.concatenate([rows.indices for rows in parts]),
            np.concatenate([rows.data for rows in parts]),
            np.concatenate([rows.bias for rows in parts]),
        )

    def matrix(self, shifts: Ints, columns: int) -> sparse.csr_array:
        """All rows, with the columns of layer l moved right by shifts[l]."""
        moves = shifts.astype(np.int32).repeat(np.diff(self.indptr[offsets(self.widths)]))
        return sparse.csr_array((self.data, self.indices + moves, self.indptr), shape=(len(self.bias), columns))


def side_by_side(nets: Sequence[Network], inputs: int, first_inputs: Ints) -> Network:
    """Networks with the same activations as one. Each reads the whole's inputs from its `first_inputs` on."""
    pile = _Pile.of(nets)
    widths = pile.widths.reshape(len(nets), -1)
    shifts = np.column_stack([first_inputs, (widths.cumsum(axis=0) - widths)[:, :-1]])
    layers = np.tile(np.arange(widths.shape[1]), len(nets)).repeat(pile.widths)
    order = np.argsort(layers, kind="stable")
    weight = pile.matrix(shifts.ravel(), inputs + len(order))[order]
    hidden, last = _stacks(inputs, widths.sum(axis=0), nets[0].hidden.activations, weight, pile.bias[order])

    numbers, starts = np.empty_like(order), offsets(widths.sum(axis=1))
    numbers[order] = np.arange(len(order))
    indexed = [(n, net, net.index) for n, net in enumerate(nets) if net.index]
    if not worth_indexing(sum(len(index.charts) for *_, index in indexed), len(pile.data)):
        indexed = []
    parts = [
        Placed(index, numbers[starts[n] :][: net.hidden.num_neurons], _selection(net, first_inputs[n], inputs))
        for n, net, index in indexed
    ]
    return Network.assemble(hidden, last, combined(parts, hidden.num_neurons), Info(), None)


def in_a_row(nets: Sequence[Network]) -> Network:
    """Each network applied to the outputs of the one before. An output layer merges with the layer that follows."""
    pile, inputs = _Pile.of(nets), nets[0].num_inputs
    kept = np.ones(len(pile.widths), bool)
    kept[np.cumsum([net.num_layers for net in nets[:-1]], dtype=int) - 1] = False
    # Columns count the inputs and then all neurons, so that one product substitutes for all merged layers.
    weight = pile.matrix(offsets([inputs, *pile.widths])[:-2], inputs + len(pile.bias))
    weight, bias = _without(weight, pile.bias, ~kept.repeat(pile.widths))
    widths = pile.widths[kept]
    shifts = offsets([inputs, *pile.widths])[np.append(0, np.flatnonzero(kept)[:-1] + 1)]
    weight.indices -= shifts.astype(np.int32).repeat(np.diff(weight.indptr[offsets(widths)]))
    if not (np.isfinite(weight.data).all() and np.isfinite(bias).all()):
        raise InputError("The merged weights leave the range of float64. Scale the networks down.")
    activations = tuple(name for net in nets for name in net.hidden.activations)
    hidden, last = _stacks(inputs, widths, activations, weight, bias)
    return Network.assemble(hidden, last, combined(_leading_parts(nets), hidden.num_neurons), Info(), None)


def refuse_past_limit(weights: int, remedy: str) -> None:
    if weights > MAX_WEIGHTS:
        raise LimitError(f"The result would have up to {weights:,} weights; the limit is {MAX_WEIGHTS:,}. {remedy}")


def _without(weight: sparse.csr_array, bias: Floats, linear: Bools) -> tuple[sparse.csr_array, Floats]:
    """The other rows, with the `linear` ones substituted wherever they are read."""
    inputs = weight.shape[1] - len(bias)
    gone = np.append(np.zeros(inputs, bool), linear)
    rows = sparse.vstack([sparse.eye_array(len(gone), format="csr"), weight[linear]], format="csr")
    # Every column as an affine function of the columns that stay. Squaring resolves a run of affine networks.
    meaning = rows[np.where(gone, len(gone) + gone.cumsum() - 1, np.arange(len(gone)))]
    constant = np.append(np.zeros(inputs), bias * linear)
    while gone[meaning.indices].any():
        meaning, constant = _product(meaning, meaning), meaning @ constant + constant
    weight = weight[~linear]
    return _product(weight, meaning), bias[~linear] + weight @ constant


def _product(left: sparse.csr_array, right: sparse.csr_array) -> sparse.csr_array:
    terms = np.diff(offsets(np.diff(right.indptr)[left.indices])[left.indptr])
    refuse_past_limit(np.minimum(terms, right.shape[1]).sum(), "Use sparse_concatenate, which merges no layers.")
    product = left @ right
    product.sort_indices()
    return product


def _stacks(
    inputs: int, widths: Ints, activations: tuple[str, ...], weight: sparse.csr_array, bias: Floats
) -> tuple[PackedLayers, PackedLayers]:
    """The hidden layers and the last, from the rows of all."""

    def stack(inputs: int, widths: Ints, activations: tuple[str, ...], start: int) -> PackedLayers:
        indptr = weight.indptr[start : start + widths.sum() + 1]
        result = PackedLayers.allocate(inputs, widths.tolist(), activations, indptr[-1] - indptr[0])
        rows, entries = result.rows, slice(indptr[0], indptr[-1])
        rows.indptr[:], rows.bias[:] = indptr - indptr[0], bias[start : start + widths.sum()]
        rows.indices[:], rows.data[:] = weight.indices[entries], weight.data[entries]
        return result

    hidden = stack(inputs, widths[:-1], activations, 0)
    return hidden, stack(hidden.widths[-1], widths[-1:], ("identity",), hidden.num_neurons)


def _selection(net: Network, first: int, inputs: int) -> AffineMap | None:
    return None if net.num_inputs == inputs else (np.eye(net.num_inputs, inputs, first), np.zeros(net.num_inputs))


def _leading_parts(nets: Sequence[Network]) -> list[Placed]:
    """The index of the first network that is not affine. Those after it see x through kinks, which no chart can."""
    start = 0
    for n, net in enumerate(nets):
        if net.num_layers > 1 and net.info != IDENTITY:
            if not net.index:
                break
            embedding = None
            for inner in nets[:n]:
                if inner.num_layers == 1:
                    embedding = composed((inner.layers[0].weight.toarray(), inner.layers[0].bias), embedding)
            return [Placed(net.index, start + np.arange(net.hidden.num_neurons), embedding)]
        start += net.hidden.num_neurons
    return []
