"""Evaluation by full matrix products, for networks that are built to be dense."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from fem2relu.errors import LimitError
from fem2relu.network.layers import Layer
from fem2relu.support.arrays import Floats

#: The most entries in the matrices of a compiled MLP. They take 2 GB in float64. Twice as many can be evaluated.
MAX_PARAMETERS = 250_000_000
#: The activations that this evaluator knows.
DENSE_ACTIVATIONS = ("relu", "relu2", "identity")
# A batch of this many rows keeps a matrix product near its full speed, and a layer's values in the cache.
_ROWS_PER_BATCH = 256


def count_parameters(widths: Sequence[int]) -> int:
    """The entries of all A and b, zeros too, for the widths of the input and of each layer."""
    return sum((inputs + 1) * neurons for inputs, neurons in pairwise(widths))


class DenseEvaluator:
    """The layers as full matrices of the type `dtype`, in which it also computes."""

    def __init__(self, layers: Sequence[Layer], dtype: str = "float64") -> None:
        parameters = count_parameters([layers[0].weight.shape[1], *(len(layer.bias) for layer in layers)])
        if parameters > 2 * MAX_PARAMETERS:
            raise LimitError(f"{parameters:,} parameters are too many for matrix products. Use net.forward.")
        self._dtype = dtype
        self._layers = [
            (weight.astype(dtype).toarray(), bias.astype(dtype)[:, None], name) for weight, bias, name in layers
        ]
        self._outputs = len(layers[-1].bias)

    def values(self, x: Floats) -> Floats:
        """(n, k): the outputs at the points x, (n, d)."""
        return self._run(x, with_gradients=False)[:, :, 0]

    def gradients(self, x: Floats) -> Floats:
        """(n, k, d): their derivatives, with ρ′(0) = 0 as in automatic differentiation."""
        return np.ascontiguousarray(self._run(x, with_gradients=True)[:, :, 1:])

    def _run(self, x: Floats, with_gradients: bool) -> Floats:
        """(n, k, parts): each output, and then any derivatives."""
        dim = x.shape[1]
        parts = 1 + with_gradients * dim
        result = np.empty((len(x), self._outputs, parts))
        # A point that is not finite, or is past the range of the type, gives NaN.
        with np.errstate(over="ignore", invalid="ignore"):
            for start in range(0, len(x), _ROWS_PER_BATCH):
                batch = x[start : start + _ROWS_PER_BATCH]
                inputs = np.empty((dim, parts, len(batch)), self._dtype)
                inputs[:, 0] = batch.T
                inputs[:, 1:] = np.eye(dim, parts - 1)[:, :, None]
                result[start : start + len(batch)] = self._through_layers(inputs).transpose(2, 0, 1)
        return result

    def _through_layers(self, signals: Floats) -> Floats:
        """(k, parts, n), from the inputs and their derivatives, (d, parts, n)."""
        _, parts, count = signals.shape
        for weight, bias, activation in self._layers:
            signals = (weight @ signals.reshape(len(signals), -1)).reshape(-1, parts, count)
            values, derivatives = signals[:, 0], signals[:, 1:]
            values += bias
            if activation == "identity":
                continue
            np.maximum(values, 0, out=values)
            if parts > 1:
                derivatives *= (values > 0 if activation == "relu" else 2 * values)[:, None]
            if activation == "relu2":
                values *= values
        return signals
