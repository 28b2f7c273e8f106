"""What the sparse modules share: batches of any shape and type."""

from math import prod

import torch
from torch import Tensor

from fem2relu.backends.pytorch.tensors import Float64Module, batch_shape, finite_points, result_type
from fem2relu.network.network import Network


class SparseModule(Float64Module):
    """Maps points (..., d) to (...) or (..., k) of the same type. In 1D a last axis of 1 may be left out."""

    def __init__(self, net: Network) -> None:
        super().__init__()
        self.in_features = net.num_inputs
        self.out_features = net.num_outputs
        self.activations = net.hidden.activations
        self.scalar = net.num_outputs == 1 and net.info.scalar

    def forward(self, x: Tensor) -> Tensor:
        """The outputs at a batch of points of any shape, and NaN where a point is not finite."""
        shape = batch_shape(x, self.in_features)
        # Left as it is, such a point would spoil the gradients of all parameters.
        points, is_finite = finite_points(x.reshape(prod(shape), self.in_features).double())
        values = self.evaluate(points).where(is_finite[:, None], torch.nan)
        return values.to(result_type(x)).reshape(shape if self.scalar else (*shape, self.out_features))

    def evaluate(self, x: Tensor) -> Tensor:
        """(n, k): the outputs at the finite points x, (n, d). Both are float64, and memory stays bounded."""
        raise NotImplementedError

    def extra_repr(self) -> str:
        return f"in_features={self.in_features}, out_features={self.out_features}, layers={len(self.activations) + 1}"
