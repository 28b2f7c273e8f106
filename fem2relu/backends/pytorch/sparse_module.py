"""What the sparse modules share: batches of any shape and type, and bounded memory."""

from math import prod

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from fem2relu.backends.pytorch.tensors import Float64Module, batch_shape, finite_points, in_func_transform, result_type
from fem2relu.network.network import Network

# A batch runs in parts of about this many products, which take 64 MiB in float64.
PRODUCTS_AT_ONCE = 1 << 23
# Up to this many parts keep their products for the backward pass. More are computed again, to bound the memory.
PARTS_KEPT = 4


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
        values = self._evaluate_in_parts(points).where(is_finite[:, None], torch.nan)
        return values.to(result_type(x)).reshape(shape if self.scalar else (*shape, self.out_features))

    def evaluate(self, x: Tensor) -> Tensor:
        """(n, k): the outputs at the finite points x, (n, d). Both are float64."""
        raise NotImplementedError

    def _set_cost(self, products_per_point: int) -> None:
        """Choose the size of the parts of a large batch."""
        self._points_at_once = max(1, PRODUCTS_AT_ONCE // max(1, products_per_point))

    def _evaluate_in_parts(self, x: Tensor) -> Tensor:
        """What `evaluate` gives, with bounded memory unless it is being compiled."""
        if torch.compiler.is_compiling() or len(x) <= self._points_at_once:
            return self.evaluate(x)
        parts = x.split(self._points_at_once)
        # torch.func's transforms cannot pass through a checkpoint.
        if len(parts) > PARTS_KEPT and torch.is_grad_enabled() and not in_func_transform():
            return torch.cat([checkpoint(self.evaluate, part, use_reentrant=False) for part in parts])
        return torch.cat([self.evaluate(part) for part in parts])

    def extra_repr(self) -> str:
        return f"in_features={self.in_features}, out_features={self.out_features}, layers={len(self.activations) + 1}"
