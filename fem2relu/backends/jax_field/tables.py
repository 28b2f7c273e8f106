"""A network's arrays as pytrees, so that a jitted function can take them as arguments and need not embed them."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from fem2relu.backends.jax_field.operations import JaxOperations
from fem2relu.backends.points import at_any_points
from fem2relu.network.activations import ActivationCode, parse_activation
from fem2relu.network.network import Network
from fem2relu.network.plan.neurons import activated
from fem2relu.network.plan.program import evaluate
from fem2relu.network.plan.tables import in_32_bits, with_arrays

OPS = JaxOperations()


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class JaxTables:
    """Nested tuples, such as a plan. Their arrays are the leaves, and their plain numbers stay known while tracing."""

    arrays: tuple[Array, ...]
    #: The nesting, and each of its entries, with None in place of an array.
    structure: Any = field(metadata={"static": True})
    numbers: tuple[Any, ...] = field(metadata={"static": True})

    @classmethod
    def of(cls, tuples: Any) -> Self:
        """Float64 must be enabled."""
        entries, structure = jax.tree.flatten(with_arrays(tuples, _on_device))
        arrays = tuple(entry for entry in entries if isinstance(entry, Array))
        return cls(arrays, structure, tuple(None if isinstance(entry, Array) else entry for entry in entries))

    def unpacked(self) -> Any:
        """The nested tuples, with JAX's arrays."""
        arrays = iter(self.arrays)
        return self.structure.unflatten(next(arrays) if number is None else number for number in self.numbers)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class JaxPlan:
    """An evaluation plan."""

    tables: JaxTables
    dtype = np.dtype(np.float64)

    @property
    def cost(self) -> int:
        """About how many numbers a point holds."""
        return int(self.tables.unpacked().cost)

    def values(self, x: Array, differentiable: bool) -> Array:
        """(n, k): the outputs at the points x, (n, d)."""
        return at_any_points(OPS, partial(evaluate, OPS, self.tables.unpacked(), differentiable=differentiable), x)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class JaxMatrices:
    """The layers of a network that is built to be dense, in its own type."""

    #: (inputs, neurons) and (neurons,) for each layer.
    weights: tuple[Array, ...]
    biases: tuple[Array, ...]
    activations: tuple[ActivationCode, ...] = field(metadata={"static": True})
    dtype: np.dtype = field(metadata={"static": True})

    @classmethod
    def of(cls, net: Network) -> Self:
        """Float64 must be enabled."""
        dtype = np.dtype(net.info.dtype)
        return cls(
            tuple(_on_device(layer.weight.T.astype(dtype).toarray()) for layer in net.layers),
            tuple(_on_device(layer.bias.astype(dtype)) for layer in net.layers),
            tuple(parse_activation(layer.activation) for layer in net.layers),
            dtype,
        )

    @property
    def cost(self) -> int:
        """About how many numbers a point holds."""
        return 2 * max(map(len, self.biases))

    def values(self, x: Array, differentiable: bool) -> Array:
        """(n, k): the outputs at the points x, (n, d). Their derivatives on a face are always those of one cell."""

        def layers(z: Array) -> Array:
            for weight, bias, activation in zip(self.weights, self.biases, self.activations, strict=True):
                z = activated(OPS, activation, jnp.matmul(z, weight, precision=lax.Precision.HIGHEST) + bias)
            return z

        return at_any_points(OPS, layers, x)


def _on_device(array: np.ndarray) -> Array:
    """A copy, with integers in 32 bits at most if they fit."""
    with jax.ensure_compile_time_eval():
        return jax.device_put(np.array(in_32_bits(array)))
