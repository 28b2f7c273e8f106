"""Join any number of networks, side by side or in a row, in a few passes over all their weights at once."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fem2relu.calculus.index import AffineMap, IndexOfPart, combined_index, composed, worth_indexing
from fem2relu.errors import InputError, LimitError
from fem2relu.network.error_budget import EXACT
from fem2relu.network.info import Info
from fem2relu.network.layers import PackedLayers
from fem2relu.network.network import Network
from fem2relu.support.arrays import Bools, Floats, Ints, offsets, runs

#: 3 GiB of weights with their columns, of which joining holds several copies.
MAX_WEIGHTS = 1 << 28

#: The `info` of a network that computes x exactly.
IDENTITY_INFO = Info(construction="identity", error_budget=EXACT)


class _AllRows(NamedTuple):
    """The rows of all layers of several networks, network after network. Columns count in each layer's own input."""

    #: (layers,): the number of rows of each.
    widths: Ints
    indptr: Ints
    indices: Ints
    data: Floats
    bias: Floats

    @classmethod
    def of(cls, nets: Sequence[Network]) -> "_AllRows":
        """A copy of the networks' rows. Too many weights are refused."""
        parts = [packed.rows for net in nets for packed in (net.hidden, net.last)]
        refuse_past_limit(sum(len(rows.data) for rows in parts), "Join fewer networks.")
        # There may be very many small parts, and np.diff has more overhead than subtracting slices.
        widths = np.concatenate([rows.first[1:] - rows.first[:-1] for rows in parts])
        row_sizes = np.concatenate([rows.indptr[1:] - rows.indptr[:-1] for rows in parts])
        return cls(
            widths,
            offsets(row_sizes).astype(np.int32),
            np.concatenate([rows.indices for rows in parts]),
            np.concatenate([rows.data for rows in parts]),
            np.concatenate([rows.bias for rows in parts]),
        )

    def matrix(self, first_columns: Ints, columns: int) -> sparse.csr_array:
        """(rows, columns): all rows, with the inputs of layer l in the columns from first_columns[l] on."""
        indices = self.indices + _for_each_entry(first_columns, self.widths, self.indptr)
        return sparse.csr_array((self.data, indices, self.indptr), shape=(len(self.bias), columns))


def side_by_side(nets: Sequence[Network], inputs: int, first_inputs: Ints) -> Network:
    """Networks with the same activations as one network of `inputs` inputs, with their outputs end to end.

    Network n reads the inputs from first_inputs[n] on.
    """
    rows = _AllRows.of(nets)
    # Both are (networks, layers).
    widths = rows.widths.reshape(len(nets), -1)
    first_neurons = widths.cumsum(axis=0) - widths
    first_columns = np.column_stack([first_inputs, first_neurons[:, :-1]])

    layer_of_row = np.tile(np.arange(widths.shape[1]), len(nets)).repeat(rows.widths)
    by_layer = np.argsort(layer_of_row, kind="stable")
    weight = rows.matrix(first_columns.ravel(), inputs + len(by_layer))[by_layer]
    hidden, last = _packed(inputs, widths.sum(axis=0), nets[0].hidden.activations, weight, rows.bias[by_layer])

    parts = []
    index_of = {n: net.index for n, net in enumerate(nets) if net.index}
    if index_of and worth_indexing(sum(len(index.charts) for index in index_of.values()), len(rows.data)):
        neuron_of_row = np.empty_like(by_layer)
        neuron_of_row[by_layer] = np.arange(len(by_layer))
        first_rows = offsets(widths.sum(axis=1))
        for n, index in index_of.items():
            neurons = neuron_of_row[first_rows[n] : first_rows[n] + nets[n].hidden.num_neurons]
            parts.append(IndexOfPart(index, neurons, _selection(nets[n].num_inputs, first_inputs[n], inputs)))
    return Network.assemble(hidden, last, combined_index(parts, hidden.num_neurons), _info(nets), None)


def in_a_row(nets: Sequence[Network]) -> Network:
    """Each network applied to the outputs of the one before. An output layer merges with the layer that follows."""
    rows = _AllRows.of(nets)
    inputs = nets[0].num_inputs
    is_merged = np.zeros(len(rows.widths), bool)
    is_merged[np.cumsum([net.num_layers for net in nets[:-1]], dtype=int) - 1] = True

    # The columns count the inputs and then all rows, so that one product substitutes for all merged layers at once.
    # Layer l reads the columns from first_columns[l] on, and its own neurons are those from first_columns[l + 1] on.
    first_columns = offsets([inputs, *rows.widths])
    weight = rows.matrix(first_columns[:-2], inputs + len(rows.bias))
    weight, bias = _substituted(weight, rows.bias, is_merged.repeat(rows.widths))
    refuse_overflow(weight, bias)

    # Each layer that is left reads the one that is left before it. Count its columns from there.
    left = np.flatnonzero(~is_merged)
    widths = rows.widths[left]
    first_read = np.append(0, first_columns[left[:-1] + 1])
    weight.indices -= _for_each_entry(first_read, widths, weight.indptr)

    activations = tuple(name for net in nets for name in net.hidden.activations)
    hidden, last = _packed(inputs, widths, activations, weight, bias)
    return Network.assemble(hidden, last, combined_index(_index_in_a_row(nets), hidden.num_neurons), _info(nets), None)


def is_identity(net: Network) -> bool:
    """Whether the network is known to compute x. A mesh behind such a network keeps its chart."""
    is_marked = net.info.construction == "identity" and replace(net.info, error_budget=EXACT) == IDENTITY_INFO
    return is_marked and net.num_outputs == net.num_inputs


def refuse_past_limit(weights: int, remedy: str) -> None:
    """Refuse a result that could have more than MAX_WEIGHTS weights."""
    if weights > MAX_WEIGHTS:
        raise LimitError(f"The result would have up to {weights:,} weights; the limit is {MAX_WEIGHTS:,}. {remedy}")


def refuse_overflow(weight: sparse.csr_array, bias: Floats) -> None:
    """Refuse merged weights that are not finite."""
    if not (np.isfinite(weight.data).all() and np.isfinite(bias).all()):
        raise InputError("The merged weights leave the range of float64. Scale the networks down.")


def widest_band(nets: Sequence[Network]) -> float | None:
    """The `info.band` of a combination of these networks."""
    return max((net.info.band for net in nets if net.info.band), default=None)


def outputs_in_given_order(nets: Sequence[Network], order: Ints) -> Ints:
    """(outputs,): where each output of `nets`, end to end, has gone once the networks are joined in this `order`."""
    counts = np.array([net.num_outputs for net in nets])
    return np.argsort(runs(offsets(counts)[order], counts[order]))


def _info(nets: Sequence[Network]) -> Info:
    """What a combination keeps of the `info` of its parts, whatever it does with them: their widest band.

    A dense network that meets only affine maps stays dense. Its merged weights need float64.
    """
    with_neurons = [net for net in nets if net.num_layers > 1]
    return Info(band=widest_band(nets), dense=len(with_neurons) == 1 and with_neurons[0].info.dense)


def _for_each_entry(of_layers: Ints, widths: Ints, indptr: Ints) -> Ints:
    """(entries,) int32: one number for each layer, repeated for the entries of that layer's rows in a CSR matrix."""
    return of_layers.astype(np.int32).repeat(np.diff(indptr[offsets(widths)]))


def _substituted(weight: sparse.csr_array, bias: Floats, is_linear: Bools) -> tuple[sparse.csr_array, Floats]:
    """The weight and bias of the rows that have an activation, with the linear rows put in wherever they are read.

    `weight` is (rows, inputs + rows), and column inputs + i is the value of row i. The result has the same columns.
    """
    columns = weight.shape[1]
    inputs = columns - len(bias)
    is_replaced = np.append(np.zeros(inputs, bool), is_linear)

    # Each column as `substitution` @ columns + `constant`: itself if it stays, and else the linear row that gives it.
    choices = sparse.vstack([sparse.eye_array(columns, format="csr"), weight[is_linear]], format="csr")
    substitution = choices[np.where(is_replaced, columns + is_replaced.cumsum() - 1, np.arange(columns))]
    constant = np.append(np.zeros(inputs), bias * is_linear)
    # In a run of affine networks, linear rows read linear rows. Each squaring halves the length of such a run.
    while is_replaced[substitution.indices].any():
        constant = substitution @ constant + constant
        substitution = _checked_product(substitution, substitution)

    weight = weight[~is_linear]
    return _checked_product(weight, substitution), bias[~is_linear] + weight @ constant


def _checked_product(left: sparse.csr_array, right: sparse.csr_array) -> sparse.csr_array:
    """left @ right with sorted columns. It is refused before it is computed if it could have too many entries."""
    terms_of_entries = np.diff(right.indptr)[left.indices]
    terms_of_rows = np.diff(offsets(terms_of_entries)[left.indptr])
    most_entries = np.minimum(terms_of_rows, right.shape[1]).sum()
    refuse_past_limit(most_entries, "Use sparse_concatenate, which merges no layers.")
    product = left @ right
    product.sort_indices()
    return product


def _packed(
    inputs: int, widths: Ints, activations: tuple[str, ...], weight: sparse.csr_array, bias: Floats
) -> tuple[PackedLayers, PackedLayers]:
    """The hidden layers and the last layer, from the rows of all. Columns count in each layer's own input."""

    def packed_from(first_row: int, inputs: int, widths: Ints, activations: tuple[str, ...]) -> PackedLayers:
        """A copy of the layers of these widths, from `first_row` on."""
        end_row = first_row + widths.sum()
        indptr = weight.indptr[first_row : end_row + 1]
        entries = slice(indptr[0], indptr[-1])
        packed = PackedLayers.allocate(inputs, widths.tolist(), activations, indptr[-1] - indptr[0])
        packed.rows.indptr[:] = indptr - indptr[0]
        packed.rows.indices[:] = weight.indices[entries]
        packed.rows.data[:] = weight.data[entries]
        packed.rows.bias[:] = bias[first_row:end_row]
        return packed

    hidden = packed_from(0, inputs, widths[:-1], activations)
    return hidden, packed_from(hidden.num_neurons, hidden.widths[-1], widths[-1:], ("identity",))


def _selection(count: int, first: int, inputs: int) -> AffineMap | None:
    """The map that takes `count` of the inputs from number `first` on, or None if those are all."""
    return None if count == inputs else (np.eye(count, inputs, first), np.zeros(count))


def _index_in_a_row(nets: Sequence[Network]) -> list[IndexOfPart]:
    """The index that a row of networks keeps, if any: that of the first one that is neither affine nor an identity.

    A later network gets an input that is no affine function of x, so its meshes cannot be found from x.
    """
    first_neuron = 0
    for n, net in enumerate(nets):
        if net.num_layers > 1 and not is_identity(net):
            if not net.index:
                return []
            neurons = first_neuron + np.arange(net.hidden.num_neurons)
            return [IndexOfPart(net.index, neurons, _affine_map(nets[:n]))]
        first_neuron += net.hidden.num_neurons
    return []


def _affine_map(nets: Sequence[Network]) -> AffineMap | None:
    """What a row of affine networks and identities computes."""
    result = None
    for net in nets:
        if net.num_layers == 1:
            weight, bias, _ = net.layers[0]
            result = composed((weight.toarray(), bias), result)
    return result
