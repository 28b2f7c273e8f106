"""Functions of single points as closed boxes, which JAX's transformations do not look into.

A transformation would rewrite the program later, where float64 may not be enabled. `vmap` would also run for every
point what only a few need, and `grad` cannot pass through loops of unknown length. So under `vmap` a box takes all
points as one batch, and its derivative is another box, which holds the derivatives at each point.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_batching import custom_vmap
from jax.custom_derivatives import SymbolicZero

from fem2relu.backends.jax_field.operations import in_parts

#: From a pytree of tables and points (n, d) to arrays with a row for each point.
Rows = Callable[[Any, Array], tuple[Array, ...]]


def on_all_points(function: Rows, tables: Any, x: Array) -> tuple[Array, ...]:
    """function(tables, x) with float64 enabled. Under vmap, it runs once on the points of the whole batch."""

    @custom_vmap
    def box(tables: Any, x: Array) -> tuple[Array, ...]:
        with jax.enable_x64(True):
            return function(tables, x)

    @box.def_vmap
    def batched(size: int, is_batched: list[Any], tables: Any, x: Array) -> tuple[tuple[Array, ...], Any]:
        with jax.enable_x64(True):
            # Some transformations repeat all arguments along the batch.
            tables = jax.tree.map(lambda is_repeated, each: each[0] if is_repeated else each, is_batched[0], tables)
            x = x if is_batched[1] else jnp.broadcast_to(x, (size, *x.shape))
            flat = on_all_points(function, tables, x.reshape(size * x.shape[1], x.shape[2]))
            results = tuple(each.reshape(*x.shape[:2], *each.shape[1:]) for each in flat)
        return results, (True,) * len(results)

    with jax.enable_x64(True):
        return box(tables, x)


@partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def derivatives(order: int, dtype: Any, tables: Any, x: Array) -> tuple[Array, ...]:
    """The values (n, k) of `tables.values` at x, (n, d), then its derivatives (n, k, d, ...) up to `order`, in `dtype`.

    The tables are constants.
    """
    return on_all_points(partial(_computed, order, dtype), tables, x)


@partial(derivatives.defjvp, symbolic_zeros=True)
def _with_changes(order: int, dtype: Any, primals: tuple[Any, Array], tangents: tuple[Any, Array]) -> tuple[Any, Any]:
    found = derivatives(order + 1, dtype, *primals)
    step = jnp.zeros(primals[1].shape, dtype) if isinstance(tangents[1], SymbolicZero) else tangents[1].astype(dtype)
    changes = ((each * jnp.expand_dims(step, tuple(range(1, each.ndim - 1)))).sum(axis=-1) for each in found[1:])
    return found[:-1], tuple(changes)


@partial(jax.jit, static_argnums=(0, 1))
def _computed(order: int, dtype: Any, tables: Any, x: Array) -> tuple[Array, ...]:
    def values(points: Array) -> tuple[Array, ...]:
        return (tables.values(points, differentiable=order > 0),)

    function: Callable[[Array], tuple[Array, ...]] = values
    for _ in range(order):
        function = partial(_one_order_more, function)

    def of_part(points: Array) -> tuple[Array, ...]:
        return tuple(each.astype(dtype) for each in function(points.astype(tables.dtype)))

    return in_parts(of_part, x, tables.cost * (1 + x.shape[1]) ** order)


def _one_order_more(function: Callable[[Array], tuple[Array, ...]], x: Array) -> tuple[Array, ...]:
    """The results of a function that works row by row, and then the derivatives of its last, along a new last axis."""

    def along(direction: Array) -> tuple[Any, Array]:
        results, changes = jax.jvp(function, (x,), (jnp.broadcast_to(direction, x.shape),))
        return results, changes[-1]

    results, last = jax.vmap(along, out_axes=(None, -1))(jnp.eye(x.shape[1], dtype=x.dtype))
    return (*results, last)
