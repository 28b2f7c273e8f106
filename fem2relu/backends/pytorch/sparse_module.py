"""What the sparse modules share: batches of any shape, bounded memory, and the activations."""

from math import prod

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from fem2relu.errors import InputError
from fem2relu.network.activations import IDENTITY, RELU, SIGMOIDAL, TANH, parse_activation
from fem2relu.network.network import Network
from fem2relu.support.arrays import Floats, Ints

# A batch runs in parts of about this many products, which take 64 MiB in float64.
PRODUCTS_AT_ONCE = 1 << 23
# Up to this many parts keep their products for the backward pass. More are computed again, to bound the memory.
PARTS_KEPT = 4


class SparseModule(nn.Module):
    """Maps points (..., d) to (...) or (..., k), in its own dtype. In 1D a last axis of 1 may be left out."""

    def __init__(self, net: Network, products_a_point: int) -> None:
        super().__init__()
        self.in_features = net.num_inputs
        self.out_features = net.num_outputs
        self.activations = net.hidden.activations
        self.scalar = net.num_outputs == 1 and net.info.scalar
        self._points_at_once = max(1, PRODUCTS_AT_ONCE // max(1, products_a_point))

    def forward(self, x: Tensor) -> Tensor:
        """The outputs at a batch of points of any shape. A large batch runs in parts, unless it is being compiled."""
        batch_shape = self._batch_shape(x)
        points = x.reshape(prod(batch_shape), self.in_features)
        if torch.compiler.is_compiling() or len(points) <= self._points_at_once:
            values = self.evaluate(points)
        else:
            values = self._evaluate_in_parts(points)
        return values.reshape(batch_shape if self.scalar else (*batch_shape, self.out_features))

    def evaluate(self, x: Tensor) -> Tensor:
        """(n, k): the outputs at the points x, (n, d)."""
        raise NotImplementedError

    def _batch_shape(self, x: Tensor) -> torch.Size:
        """The shape of the points x without their axis of coordinates."""
        if not isinstance(x, Tensor) or x.is_complex():
            raise InputError("The module takes a tensor of real numbers. Convert the points with torch.as_tensor.")
        if x.ndim and x.shape[-1] == self.in_features:
            return x.shape[:-1]
        if self.in_features == 1:
            return x.shape
        raise InputError(f"Points must have shape (..., {self.in_features}), not {tuple(x.shape)}.")

    def _evaluate_in_parts(self, x: Tensor) -> Tensor:
        """What `evaluate` gives, with bounded memory."""
        parts = x.split(self._points_at_once)
        # torch.func's transforms cannot pass through a checkpoint.
        if len(parts) > PARTS_KEPT and torch.is_grad_enabled() and not in_func_transform():
            return torch.cat([checkpoint(self.evaluate, part, use_reentrant=False) for part in parts])
        return torch.cat([self.evaluate(part) for part in parts])

    def extra_repr(self) -> str:
        return f"in_features={self.in_features}, out_features={self.out_features}, layers={len(self.activations) + 1}"


def in_func_transform() -> bool:
    """Whether this runs inside vmap, jacrev or another transform of torch.func."""
    return torch._C._are_functorch_transforms_active()


def activate(x: Tensor, activation: str, *, all_active: bool = False) -> Tensor:
    """The named activation of x. With `all_active`, ρ is taken to be on, even where x is zero or just below."""
    kind, order = parse_activation(activation)
    if kind == IDENTITY:
        return x
    if kind == TANH:
        return x.tanh()
    if kind == SIGMOIDAL:
        return x**order * x.sigmoid()
    rectified = x if all_active else x.relu()
    return rectified if kind == RELU else rectified**order


def to_tensor(array: Floats | Ints) -> Tensor:
    """An array as a tensor. It is a copy, since a network's arrays are read-only."""
    return torch.from_numpy(np.array(array))


def to_array(values: Tensor) -> Floats:
    """A float64 copy of a tensor on any device."""
    return values.detach().cpu().double().numpy().copy()
