"""The values of an ONNX graph as arrays, whose operators add nodes to it."""

from collections.abc import Sequence
from functools import partialmethod
from itertools import zip_longest
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fem2relu.backends.onnx.graph import OnnxGraph, Operand, element_type

#: The sizes of an array, with None for those that depend on the number of points.
Shape = tuple[int | None, ...]


class GraphArray:
    """A node's result or a constant, with its type and as much of its shape as is known."""

    # So that numpy's numbers leave an operator to this class.
    __array_ufunc__ = None

    def __init__(self, graph: OnnxGraph, operand: Operand, shape: Sequence[int | None], dtype: DTypeLike) -> None:
        self.graph = graph
        self.operand = operand
        self.shape: Shape = tuple(shape)
        self.dtype = np.dtype(dtype)

    @classmethod
    def constant(cls, graph: OnnxGraph, values: Any, dtype: DTypeLike | None = None) -> "GraphArray":
        array = np.asarray(values, dtype)
        return cls(graph, array, array.shape, array.dtype)

    def apply(
        self,
        operator: str,
        *others: "GraphArray | Operand",
        shape: Sequence[int | None] | None = None,
        dtype: DTypeLike | None = None,
        **attributes: Any,
    ) -> "GraphArray":
        """The result of a node that reads this array and `others`. By default it has this array's shape and type."""
        operands = (each.operand if isinstance(each, GraphArray) else each for each in others)
        name = self.graph.apply(operator, self.operand, *operands, **attributes)
        return GraphArray(self.graph, name, self.shape if shape is None else shape, dtype or self.dtype)

    def like(self, other: Any) -> "GraphArray":
        """`other` if it is an array, and if it is a number, a constant of this array's type."""
        return other if isinstance(other, GraphArray) else GraphArray.constant(self.graph, other, self.dtype)

    def astype(self, dtype: DTypeLike) -> "GraphArray":
        return self if self.dtype == dtype else self.apply("Cast", dtype=dtype, to=element_type(dtype))

    def transposed(self) -> "GraphArray":
        """With its last axis first."""
        if len(self.shape) == 2 and 1 in self.shape:
            # That moves no entry.
            sizes = [-1 if size is None else size for size in self.shape[::-1]]
            return self.apply("Reshape", np.array(sizes, np.int64), shape=self.shape[::-1])
        *others, last = range(len(self.shape))
        return self.apply("Transpose", shape=(self.shape[-1], *self.shape[:-1]), perm=[last, *others])

    def combined(self, operator: str, other: Any, dtype: DTypeLike | None = None, swap: bool = False) -> "GraphArray":
        """The result of an operator on this array and another one or a number, entry by entry."""
        left, right = (self.like(other), self) if swap else (self, self.like(other))
        return left.apply(operator, right, shape=broadcast(left.shape, right.shape), dtype=dtype)

    def _arithmetic(self, operator: str, other: Any, swap: bool = False) -> "GraphArray":
        return self.combined(operator, other, swap=swap)

    def _comparison(self, operator: str, other: Any) -> "GraphArray":
        return self.combined(operator, other, bool)

    __add__ = __radd__ = partialmethod(_arithmetic, "Add")
    __mul__ = __rmul__ = partialmethod(_arithmetic, "Mul")
    __sub__ = partialmethod(_arithmetic, "Sub")
    __rsub__ = partialmethod(_arithmetic, "Sub", swap=True)
    #: Integers are rounded toward zero.
    __truediv__ = partialmethod(_arithmetic, "Div")
    __rtruediv__ = partialmethod(_arithmetic, "Div", swap=True)
    __and__ = __rand__ = partialmethod(_arithmetic, "And")
    __or__ = __ror__ = partialmethod(_arithmetic, "Or")
    __lt__ = partialmethod(_comparison, "Less")
    __le__ = partialmethod(_comparison, "LessOrEqual")
    __gt__ = partialmethod(_comparison, "Greater")
    __ge__ = partialmethod(_comparison, "GreaterOrEqual")

    def __eq__(self, other: Any) -> "GraphArray":  # type: ignore[override]
        return self._comparison("Equal", other)

    def __ne__(self, other: Any) -> "GraphArray":  # type: ignore[override]
        return ~(self == other)

    def __neg__(self) -> "GraphArray":
        return self.apply("Neg")

    def __invert__(self) -> "GraphArray":
        return self.apply("Not")

    def __bool__(self) -> bool:
        raise TypeError("The entries of a graph's array are not known while it is written.")

    def __getitem__(self, key: Any) -> "GraphArray":
        """As in numpy, for `:`, None and integers."""
        if isinstance(self.operand, np.ndarray):
            return GraphArray.constant(self.graph, self.operand[key])
        result = self
        axis = 0
        for part in key if isinstance(key, tuple) else (key,):
            if part is None:
                shape = (*result.shape[:axis], 1, *result.shape[axis:])
                result = result.apply("Unsqueeze", np.array([axis], np.int64), shape=shape)
            if isinstance(part, int):
                result = result._at(part, axis)
            else:
                axis += 1
        return result

    def _at(self, place: int, axis: int) -> "GraphArray":
        """The entries at one place along an axis, which is dropped."""
        if 0 < axis == len(self.shape) - 1:
            # One transposition serves all columns, and is much faster than gathering single entries.
            return self.transposed()._at(place, 0)
        shape = self.shape[:axis] + self.shape[axis + 1 :]
        return self.apply("Gather", np.array(place, np.int64), shape=shape, axis=axis)


def broadcast(*shapes: Shape) -> Shape:
    """The shape of an operator's result."""
    axes = zip_longest(*(shape[::-1] for shape in shapes), fillvalue=1)
    return tuple(map(_broadcast_size, axes))[::-1]


def _broadcast_size(sizes: Sequence[int | None]) -> int | None:
    """The size of one axis of a result: a known one other than 1, else None if any is unknown, else 1."""
    known = [size for size in sizes if size not in (1, None)]
    if known:
        return known[0]
    return None if None in sizes else 1
