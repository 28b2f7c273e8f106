"""A layer, the checks of the layers that users give, and consecutive layers packed into flat arrays for the kernels."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from fem2relu.errors import InputError, LimitError
from fem2relu.network.activations import parse_activation
from fem2relu.support.arrays import Floats, Ints, frozen, offsets
from fem2relu.support.checks import as_floats

#: The most neurons or weights in a network, since both are numbered in int32.
MAX_COUNT = 2**31 - 1

#: A weight as users may give it, dense or sparse.
MatrixLike: TypeAlias = ArrayLike | sparse.sparray | sparse.spmatrix


class Layer(NamedTuple):
    """x ↦ activation(weight @ x + bias). `weight` is a SciPy CSR array, out by in. Both arrays are read-only."""

    weight: sparse.csr_array
    bias: Floats
    activation: str = "relu"

    @property
    def num_weights(self) -> int:
        """The non-zero entries of the weight and the bias."""
        return int(self.weight.nnz + np.count_nonzero(self.bias))


def checked_layers(given: Iterable[Sequence[Any]]) -> list[Layer]:
    """The layers of a whole network, each given as (A, b) or (A, b, activation), once they are seen to fit together."""
    given = list(given) if isinstance(given, Iterable) else []
    if not given or not all(isinstance(layer, tuple | list) and len(layer) in (2, 3) for layer in given):
        raise InputError("A network needs at least one layer, each as (A, b) or (A, b, activation).")
    layers: list[Layer] = []
    for number, (weight, bias, *named) in enumerate(given, 1):
        default = "identity" if number == len(given) else "relu"
        activation = named[0] if named else default
        layer = checked_layer(weight, bias, activation, f"layer {number}")
        num_inputs = layer.weight.shape[1]
        if layers and num_inputs != len(layers[-1].bias):
            raise InputError(
                f"Layer {number} takes {num_inputs} inputs, but layer {number - 1} has {len(layers[-1].bias)} "
                "neurons. Each weight must be outputs by inputs."
            )
        layers.append(layer)
    if layers[-1].activation != "identity":
        raise InputError('The last layer has no activation. Give it as (A, b), or with "identity".')
    if layers[0].weight.shape[1] == 0 or len(layers[-1].bias) == 0:
        raise InputError("A network needs at least one input and one output.")
    return layers


def joined_layers(steps: list[Layer | str], inputs: int) -> list[Layer]:
    """Each affine map with the activation that follows it. An identity matrix stands in where a map is missing."""
    layers: list[Layer] = []
    for step in steps:
        if isinstance(step, Layer):
            layers.append(step)
        else:
            layers = _ending_in_affine_map(layers, inputs)
            layers[-1] = layers[-1]._replace(activation=step)
    return checked_layers(_ending_in_affine_map(layers, inputs))


def _ending_in_affine_map(layers: list[Layer], inputs: int) -> list[Layer]:
    if layers and layers[-1].activation == "identity":
        return layers
    width = len(layers[-1].bias) if layers else inputs
    return [*layers, checked_layer(sparse.eye_array(width), 0.0, "identity", "the identity")]


def checked_layer(weight: MatrixLike, bias: ArrayLike, activation: str, where: str) -> Layer:
    """A layer with finite entries, sorted columns and no stored zeros. It may share memory with the arguments.

    One number as `bias` serves every row. `where` names the layer in errors, such as "layer 2".
    """
    matrix = _canonical_csr(weight, f"The weight of {where}")
    num_rows = matrix.shape[0]
    vector = as_floats(bias, f"The bias of {where}")
    if vector.ndim == 0:
        vector = np.full(num_rows, vector)
    if vector.shape != (num_rows,):
        raise InputError(
            f"The bias of {where} has shape {vector.shape}, but its weight has {num_rows} rows. "
            "Give one bias for each row."
        )
    if not (np.isfinite(matrix.data).all() and np.isfinite(vector).all()):
        raise InputError(f"A weight or bias of {where} is not finite. Give finite numbers.")
    parse_activation(activation)
    return Layer(matrix, vector, activation)


def _canonical_csr(weight: MatrixLike, what: str) -> sparse.csr_array:
    """`weight` as a float64 CSR array with rising columns in each row and no stored zeros. Errors start with `what`."""
    given = weight if sparse.issparse(weight) else as_floats(weight, what)
    if np.ndim(given) != 2:
        raise InputError(f"{what} has shape {np.shape(given)}. Give a matrix, outputs by inputs.")
    matrix = sparse.csr_array(given)
    matrix.data = as_floats(matrix.data, what)
    try:
        matrix.check_format(full_check=True)
    except ValueError as error:
        raise InputError(f"{what} is no valid sparse matrix: {error}.") from error
    if not (matrix.has_canonical_format and matrix.data.all()):
        matrix = matrix.copy()
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    return matrix


class PackedCSR(NamedTuple):
    """Consecutive layers as one CSR matrix with a row for each neuron.

    The rows count through all layers. The columns count from 0 within the layer below. So a layer with the weight
    [[1, 2], [0, 3]] and then one with [[4, 5]] give

        first [0, 2, 3]    indptr [0, 2, 3, 5]    indices [0, 1, 1, 0, 1]    data [1, 2, 3, 4, 5]
    """

    #: (layers + 1,) int64: layer l has the rows first[l]:first[l + 1].
    first: Ints
    #: (layers, 2) int64: the `ActivationCode` of each layer.
    codes: Ints
    #: (neurons + 1,) int32
    indptr: Ints
    #: (entries,) int32
    indices: Ints
    #: (entries,)
    data: Floats
    #: (neurons,)
    bias: Floats


@dataclass(frozen=True, eq=False)
class PackedLayers:
    """Consecutive layers, stored once. `layers` are views of the same memory."""

    #: The width of the first layer's input.
    inputs: int
    #: The name of each layer's activation.
    activations: tuple[str, ...]
    rows: PackedCSR

    @classmethod
    def allocate(cls, inputs: int, widths: Sequence[int], activations: Sequence[str], entries: int) -> "PackedLayers":
        """Layers with room for `entries` weights. The caller fills in indptr, indices, data and bias of `rows`."""
        first = offsets(np.array(widths, np.int64))
        num_neurons = first[-1]
        if max(num_neurons, entries) > MAX_COUNT:
            raise LimitError(f"The network would have {entries:,} weights; the limit is {MAX_COUNT:,}.")
        rows = PackedCSR(
            first=first,
            codes=np.array([parse_activation(name) for name in activations], np.int64).reshape(-1, 2),
            indptr=np.zeros(num_neurons + 1, np.int32),
            indices=np.empty(entries, np.int32),
            data=np.empty(entries),
            bias=np.zeros(num_neurons),
        )
        return cls(inputs, tuple(activations), rows)

    @classmethod
    def of(cls, inputs: int, layers: Sequence[Layer]) -> "PackedLayers":
        """A packed copy of checked layers. There may be none."""
        widths = [len(layer.bias) for layer in layers]
        activations = [layer.activation for layer in layers]
        entry_starts = offsets(np.array([layer.weight.nnz for layer in layers], np.int64))
        packed = cls.allocate(inputs, widths, activations, entry_starts[-1])
        rows = packed.rows
        for number, (weight, bias, _) in enumerate(layers):
            start, stop = rows.first[number : number + 2]
            entries = slice(entry_starts[number], entry_starts[number + 1])
            rows.indptr[start + 1 : stop + 1] = weight.indptr[1:] + entries.start
            rows.indices[entries] = weight.indices
            rows.data[entries] = weight.data
            rows.bias[start:stop] = bias
        return packed

    @property
    def widths(self) -> list[int]:
        """The width of the input and of each layer."""
        return [self.inputs, *np.diff(self.rows.first).tolist()]

    @property
    def num_neurons(self) -> int:
        """The neurons of all layers, without the inputs."""
        return len(self.rows.bias)

    @cached_property
    def num_weights(self) -> int:
        """The non-zero entries of all weights and biases."""
        return len(self.rows.data) + int(np.count_nonzero(self.rows.bias))

    def fits(self, dtype: str) -> bool:
        """Whether all weights and biases are numbers of this type, "float64" or "float32"."""
        with np.errstate(over="ignore"):
            arrays = (self.rows.data, self.rows.bias)
            return dtype == "float64" or all((array.astype(dtype) == array).all() for array in arrays)

    @cached_property
    def layers(self) -> tuple[Layer, ...]:
        """A read-only view of each layer."""
        return tuple(self._view(number, num_inputs) for number, num_inputs in enumerate(self.widths[:-1]))

    def _view(self, number: int, num_inputs: int) -> Layer:
        """One layer, whose arrays are read-only slices of `rows`, all but its own `indptr`."""
        rows = self.rows
        start, stop = rows.first[number : number + 2]
        entries = slice(rows.indptr[start], rows.indptr[stop])
        # SciPy's constructor copies a small slice of a large array, so the arrays are set afterwards.
        weight = sparse.csr_array((stop - start, num_inputs))
        weight.indptr = frozen(rows.indptr[start : stop + 1] - entries.start)
        weight.indices = frozen(rows.indices[entries])
        weight.data = frozen(rows.data[entries])
        weight.has_canonical_format = True
        return Layer(weight, frozen(rows.bias[start:stop]), self.activations[number])

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle without the cached views, which would come back as writable copies."""
        return PackedLayers, (self.inputs, self.activations, self.rows)
