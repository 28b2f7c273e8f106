"""The array operations of the evaluation program in JAX. They need float64 to be enabled."""

from collections.abc import Callable, Sequence
from functools import partial, reduce

import jax
import jax.numpy as jnp
from jax import Array, lax

from fem2relu.network.plan.operations import Size, rows_at_once

# A batch runs in parts of at most this many points, which stay in the processor's cache.
_MOST_ROWS = 16384
# Shapes are fixed, so a turn of `where_needed` costs the same however few rows need it. It takes this share of all,
_SHARE_IN_A_TURN = 1 / 32
# but at least so many, to spread the cost of a turn.
_FEWEST_ROWS = 32
# XLA's own reductions take several nanoseconds a number along so short an axis, and do not fuse with their inputs.
_LONGEST_UNROLLED = 16

_FUNCTIONS: dict[str, Callable[[Array], Array]] = {
    "abs": jnp.abs,
    "floor": jnp.floor,
    "sigmoid": jax.nn.sigmoid,
    "softplus": jax.nn.softplus,
    "gelu": partial(jax.nn.gelu, approximate=False),
    "tanh": jnp.tanh,
}


class JaxOperations:
    """The `Operations` on JAX's arrays. Only forward derivatives pass through `where_needed`."""

    length = staticmethod(len)
    arange = staticmethod(jnp.arange)
    reshape = staticmethod(jnp.reshape)
    transpose = staticmethod(jnp.transpose)
    concatenate = staticmethod(jnp.concatenate)
    minimum = staticmethod(jnp.minimum)
    maximum = staticmethod(jnp.maximum)
    detached = staticmethod(lax.stop_gradient)

    def full(self, shape: Sequence[Size], value: float) -> Array:
        return jnp.full(shape, value, type(value))

    def take(self, table: Array, rows: Array) -> Array:
        taken = _rows(table, rows)
        return taken.astype(jnp.int64) if taken.dtype.kind == "i" else taken

    def take_columns(self, table: Array, rows: Array) -> list[Array]:
        return list(jnp.unstack(self.take(table, rows), axis=-1))

    def add_at(self, size: Size, places: Array, values: Array) -> Array:
        return jnp.zeros(size).at[places].add(values, mode="promise_in_bounds", wrap_negative_indices=False)

    def where(self, mask: Array, a: Array, b: Array) -> Array:
        return jnp.where(mask, a, b)

    def clip(self, a: Array, low: float | None, high: float | None) -> Array:
        # At a bound, jnp.clip would halve the derivative.
        a = a if low is None else jnp.where(a < low, low, a)
        return a if high is None else jnp.where(a > high, high, a)

    def apply(self, function: str, a: Array) -> Array:
        return jnp.where(a <= 0, 0, a) if function == "relu" else _FUNCTIONS[function](a)

    def reduce(self, function: str, a: Array, axis: int) -> Array:
        if function != "argmax" and a.shape[axis] <= _LONGEST_UNROLLED:
            return reduce(jnp.add if function == "sum" else jnp.maximum, jnp.unstack(a, axis=axis))
        if function != "argmax":
            return getattr(a, function)(axis=axis)
        # JAX cannot compile its own argmax of float64 unless that type is enabled for the whole program.
        places = lax.broadcasted_iota(jnp.int64, a.shape, axis % a.ndim)
        return jnp.where(a < a.max(axis, keepdims=True), a.shape[axis], places).min(axis)

    def to_index(self, a: Array) -> Array:
        return a.astype(jnp.int64)

    def chosen(self, mask: Array) -> Array:
        return jnp.arange(len(mask))

    def where_needed(
        self, mask: Array, function: Callable[..., Array], arguments: Sequence[Array], others: Array, cost: int
    ) -> Array:
        """A loop over parts of the rows of the mask. It takes no turn if there are none."""
        count = len(mask)
        size = min(count, rows_at_once(cost), max(_FEWEST_ROWS, int(_SHARE_IN_A_TURN * count)))
        if size == count:
            is_needed = mask.reshape(count, *[1] * (others.ndim - 1))
            return lax.cond(mask.any(), lambda: jnp.where(is_needed, function(*arguments), others), lambda: others)

        def in_turns() -> Array:
            ranks = jnp.cumsum(mask, dtype=jnp.int32)
            # Rows that are not needed go to a place past the end, and are dropped.
            places = jnp.where(mask, ranks - 1, count)
            needed = jnp.zeros(count, jnp.int32).at[places].set(jnp.arange(count, dtype=jnp.int32), mode="drop")

            def turn(number: Array, so_far: Array) -> Array:
                # The last turn is filled up with the mask's last row.
                rows = _rows(needed, jnp.minimum(number * size + jnp.arange(size, dtype=jnp.int32), ranks[-1] - 1))
                found = function(*(_rows(argument, rows) for argument in arguments))
                return so_far.at[rows].set(found, mode="promise_in_bounds", wrap_negative_indices=False)

            return lax.fori_loop(jnp.int32(0), -(-ranks[-1] // size), turn, others)

        return lax.cond(mask.any(), in_turns, lambda: others)


def in_parts(function: Callable[[Array], tuple[Array, ...]], x: Array, cost: int) -> tuple[Array, ...]:
    """function(x), which works row by row on x, (n, d), in parts of one size. A row holds `cost` numbers."""
    count = len(x)
    turns = -(-count // min(_MOST_ROWS, rows_at_once(cost)))
    if turns == 1:
        return function(x)
    # Without points, one part of one row still gives the shapes.
    size = -(-count // turns) if count else 1
    parts = jnp.pad(x, [(0, turns * size - count), (0, 0)]).reshape(turns, size, x.shape[1])
    return tuple(each.reshape(turns * size, *each.shape[2:])[:count] for each in lax.map(function, parts))


def _rows(table: Array, rows: Array) -> Array:
    return table.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)
