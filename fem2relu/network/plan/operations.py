"""The array operations that the evaluation program is written in, and numpy's version of them.

Arrays hold float64, int64 or booleans. Besides these operations they have Python's + − * / and comparisons, unary −,
and & | ~ on booleans, all with numpy's broadcasting. The two sides of an operator are of one type, or one is a Python
number. Indexing takes only `:`, `None` and constant integers. The program never looks at an array's contents, nor at a
size that depends on the number of points, so it can be traced.
"""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np
from scipy.special import ndtr

#: An array of the library in use.
Array: TypeAlias = Any
#: A size that may depend on the number of points. It can be multiplied, be part of a shape, and scale an index array.
Size: TypeAlias = Any


class Operations(Protocol):
    """What an array library supplies."""

    def length(self, a: Array) -> Size:
        """The size of the first axis."""

    def arange(self, size: Size) -> Array:
        """0, 1, ..., size − 1."""

    def full(self, shape: Sequence[Size], value: float) -> Array:
        """An array of one value, whose Python type, float, int or bool, gives the array's."""

    def reshape(self, a: Array, shape: Sequence[Size]) -> Array:
        """As in numpy. One size may be −1."""

    def transpose(self, a: Array) -> Array:
        """The transpose of a matrix."""

    def concatenate(self, arrays: Sequence[Array], axis: int) -> Array:
        """As in numpy."""

    def take(self, table: Array, rows: Array) -> Array:
        """table[rows], for `rows` of any shape. All are valid, and none is negative. Integers come as int64.

        A plan's integers that are narrower than that are only ever the `table` here and in `take_columns`.
        """

    def take_columns(self, table: Array, rows: Array) -> list[Array]:
        """The columns of table[rows], each in the shape of `rows`. `table` is a matrix of the plan."""

    def add_at(self, size: Size, places: Array, values: Array) -> Array:
        """(size,): the sum of the `values` at each place. `places` and `values` are vectors of one length."""

    def where(self, mask: Array, a: Array, b: Array) -> Array:
        """As in numpy. One of `a` and `b` may be a Python number."""

    def clip(self, a: Array, low: float | None, high: float | None) -> Array:
        """As in numpy."""

    def minimum(self, a: Array, b: Array) -> Array:
        """The lesser of two arrays, entry by entry."""

    def maximum(self, a: Array, b: Array) -> Array:
        """The greater of two arrays, entry by entry."""

    def apply(self, function: str, a: Array) -> Array:
        """One of "abs", "floor", "relu", "sigmoid", "softplus", "gelu" and "tanh", on each entry."""

    def reduce(self, function: str, a: Array, axis: int) -> Array:
        """One of "sum", "max" and "argmax", on numbers along one axis, which is dropped."""

    def to_index(self, a: Array) -> Array:
        """Booleans, or finite floats rounded toward zero, as int64."""

    def detached(self, a: Array) -> Array:
        """The same values, through which no derivative passes."""

    def chosen(self, mask: Array) -> Array:
        """The places at which a vector of booleans is true, rising. It may give others too, and gives at least one.

        A library with fixed shapes gives all places.
        """

    def where_needed(
        self, mask: Array, function: Callable[..., Array], arguments: Sequence[Array], others: Array, cost: int
    ) -> Array:
        """The rows of function(*arguments) where `mask`, (n,), is true, and the rows of `others` elsewhere.

        This is how the program spends little on what few points need. The function works row by row, is safe on any
        row, and holds about `cost` numbers for each. So a library may run it on any rows that include those of the
        mask, and in parts. The first argument is the points, and the others are integers.
        """


class NumpyOperations:
    """The operations in numpy, which define them."""

    _FUNCTIONS: dict[str, Callable[[Array], Array]] = {  # noqa: RUF012
        "abs": np.abs,
        "floor": np.floor,
        "relu": lambda a: np.maximum(a, 0.0),
        "sigmoid": lambda a: np.exp(-np.logaddexp(0.0, -a)),
        "softplus": lambda a: np.logaddexp(0.0, a),
        "gelu": lambda a: a * ndtr(a),
        "tanh": np.tanh,
    }

    length = staticmethod(len)
    arange = staticmethod(np.arange)
    full = staticmethod(np.full)
    reshape = staticmethod(np.reshape)
    transpose = staticmethod(np.transpose)
    concatenate = staticmethod(np.concatenate)
    where = staticmethod(np.where)
    clip = staticmethod(np.clip)
    minimum = staticmethod(np.minimum)
    maximum = staticmethod(np.maximum)

    def take(self, table: Array, rows: Array) -> Array:
        taken = table.take(rows, axis=0)
        return taken.astype(np.int64, copy=False) if table.dtype.kind == "i" else taken

    def take_columns(self, table: Array, rows: Array) -> list[Array]:
        return list(np.moveaxis(self.take(table, rows), -1, 0))

    def add_at(self, size: Size, places: Array, values: Array) -> Array:
        return np.bincount(places, values, size)

    def apply(self, function: str, a: Array) -> Array:
        return self._FUNCTIONS[function](a)

    def reduce(self, function: str, a: Array, axis: int) -> Array:
        return getattr(a, function)(axis=axis)

    def to_index(self, a: Array) -> Array:
        return a.astype(np.int64)

    def detached(self, a: Array) -> Array:
        return a

    def chosen(self, mask: Array) -> Array:
        return np.flatnonzero(mask) if mask.any() else np.zeros(1, np.int64)

    def where_needed(
        self, mask: Array, function: Callable[..., Array], arguments: Sequence[Array], others: Array, cost: int
    ) -> Array:
        rows = np.flatnonzero(mask)
        result = others.copy()
        at_once = rows_at_once(cost)
        for start in range(0, len(rows), at_once):
            part = rows[start : start + at_once]
            result[part] = function(*(argument[part] for argument in arguments))
        return result


# These take 32 MiB. Fewer would suit the processor's caches, and more would spread the cost of each call.
_NUMBERS_AT_ONCE = 1 << 22


def rows_at_once(cost: int) -> int:
    """How many rows to run at a time, if each holds `cost` numbers."""
    return max(1, _NUMBERS_AT_ONCE // max(1, cost))
