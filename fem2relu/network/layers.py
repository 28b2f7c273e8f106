"""A layer, and a run of layers packed into flat arrays for the kernels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from fem2relu.errors import InputError, LimitError
from fem2relu.network.activations import parse_activation
from fem2relu.support.arrays import Floats, Ints, frozen, offsets
from fem2relu.support.checks import as_floats

MAX_COUNT = 2**31 - 1


class Layer(NamedTuple):
    """x ↦ activation(weight @ x + bias). `weight` is a SciPy CSR array, out by in. Both arrays are read-only."""

    weight: sparse.csr_array
    bias: Floats
    activation: str = "relu"

    @property
    def num_weights(self) -> int:
        return int(self.weight.nnz + np.count_nonzero(self.bias))


def checked_layer(weight: Any, bias: ArrayLike, activation: str, where: str) -> Layer:
    """A layer with finite entries, sorted columns and no stored zeros. It may share memory with the arguments."""
    if not sparse.issparse(weight):
        weight = as_floats(weight, f"The weight of {where}")
    if weight.ndim != 2:
        raise InputError(f"The weight of {where} has shape {weight.shape}. Give a matrix, outputs by inputs.")
    matrix = sparse.csr_array(weight)
    matrix.data = as_floats(matrix.data, f"The weight of {where}")
    try:
        matrix.check_format(full_check=True)
    except ValueError as error:
        raise InputError(f"The weight of {where} is no valid sparse matrix: {error}.") from error
    if not (matrix.has_canonical_format and matrix.data.all()):
        matrix = matrix.copy()
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    vector = as_floats(bias, f"The bias of {where}")
    vector = np.full(matrix.shape[0], vector) if vector.ndim == 0 else vector
    if vector.shape != matrix.shape[:1]:
        raise InputError(
            f"The bias of {where} has shape {vector.shape}, but its weight has {matrix.shape[0]} rows. "
            "Give one bias for each row."
        )
    if not (np.isfinite(matrix.data).all() and np.isfinite(vector).all()):
        raise InputError(f"A weight or bias of {where} is not finite. Give finite numbers.")
    parse_activation(activation)
    return Layer(matrix, vector, activation)


class PackedCSR(NamedTuple):
    """The layers of a stack as one CSR matrix. Layer l has rows first[l]:first[l + 1]; columns count in its input."""

    first: Ints
    #: (kind, order) of each layer's activation.
    codes: Ints
    indptr: Ints
    indices: Ints
    data: Floats
    bias: Floats


@dataclass(frozen=True, eq=False)
class PackedLayers:
    """Consecutive layers, stored once. `layers` are views of the same memory."""

    inputs: int
    activations: tuple[str, ...]
    rows: PackedCSR

    @classmethod
    def allocate(cls, inputs: int, widths: Sequence[int], activations: Sequence[str], entries: int) -> "PackedLayers":
        """A stack to be filled in."""
        first = offsets(np.array(widths, np.int64))
        if max(first[-1], entries) > MAX_COUNT:
            raise LimitError(f"The network would have {entries:,} weights; the limit is {MAX_COUNT:,}.")
        codes = np.array([parse_activation(name) for name in activations], np.int64).reshape(-1, 2)
        indptr, bias = np.zeros(first[-1] + 1, np.int32), np.zeros(first[-1])
        rows = PackedCSR(first, codes, indptr, np.empty(entries, np.int32), np.empty(entries), bias)
        return cls(inputs, tuple(activations), rows)

    @classmethod
    def of(cls, inputs: int, layers: Sequence[Layer]) -> "PackedLayers":
        """A copy of checked layers."""
        ends = offsets(np.array([layer.weight.nnz for layer in layers], np.int64))
        stack = cls.allocate(inputs, [len(x.bias) for x in layers], [x.activation for x in layers], ends[-1])
        rows = stack.rows
        for n, (weight, bias, _) in enumerate(layers):
            start, stop = rows.first[n : n + 2]
            rows.indptr[start + 1 : stop + 1], rows.bias[start:stop] = weight.indptr[1:] + ends[n], bias
            rows.indices[ends[n] : ends[n + 1]], rows.data[ends[n] : ends[n + 1]] = weight.indices, weight.data
        return stack

    @property
    def widths(self) -> list[int]:
        """The width of the input and of each layer."""
        return [self.inputs, *np.diff(self.rows.first).tolist()]

    @property
    def num_neurons(self) -> int:
        return len(self.rows.bias)

    @cached_property
    def num_weights(self) -> int:
        return len(self.rows.data) + int(np.count_nonzero(self.rows.bias))

    @cached_property
    def layers(self) -> tuple[Layer, ...]:
        widths = self.widths
        return tuple(self._view(n, widths[n]) for n in range(len(self.activations)))

    def _view(self, n: int, inputs: int) -> Layer:
        rows = self.rows
        start, stop = rows.first[n : n + 2]
        entries = slice(rows.indptr[start], rows.indptr[stop])
        # SciPy's constructor copies a small slice of a large array, so the arrays are set afterwards.
        weight = sparse.csr_array((stop - start, inputs))
        weight.indptr = frozen(rows.indptr[start : stop + 1] - rows.indptr[start])
        weight.indices, weight.data = frozen(rows.indices[entries]), frozen(rows.data[entries])
        weight.has_canonical_format = True
        return Layer(weight, frozen(rows.bias[start:stop]), self.activations[n])

    def __reduce__(self) -> tuple[Any, ...]:
        return PackedLayers, (self.inputs, self.activations, self.rows)
