"""The array operations of the evaluation program, as nodes of an ONNX graph.

Where there is a choice of operators, these are the ones that onnxruntime runs fastest on a CPU.
"""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from fem2relu.backends.onnx.arrays import GraphArray, broadcast
from fem2relu.backends.onnx.graph import OnnxGraph
from fem2relu.backends.onnx.special_functions import gelu, softplus
from fem2relu.network.plan.tables import with_arrays

# The functions that may take several operators.
_COMPOSED = {"gelu": gelu, "softplus": softplus}

# A part has at most this many points, so that its vectors stay in the processor's cache,
_MOST_ROWS = 8192
# and holds about this many numbers at a time.
_NUMBERS_AT_ONCE = 1 << 21
# With fewer points than this, a point takes up to twice as long. To reach it, a part may hold up to 128 MiB.
_FEWEST_ROWS = 32
_MOST_NUMBERS = 1 << 24

_Tables = TypeVar("_Tables")
_Size = int | GraphArray


class OnnxOperations:
    """The `Operations` that write to `graph`, with floats of `dtype`."""

    def __init__(self, graph: OnnxGraph, dtype: DTypeLike) -> None:
        self.graph = graph
        self.dtype = np.dtype(dtype)
        # By the id of a plan's array: the array, which keeps that id in use, and its constant.
        self._stored: dict[int, tuple[np.ndarray, GraphArray]] = {}

    def constants(self, tables: _Tables) -> _Tables:
        """Tables of a plan, with each array as a constant. Integers are stored in 32 bits, which any file allows."""

        def stored(array: np.ndarray) -> GraphArray:
            if id(array) not in self._stored:
                dtype = {"f": self.dtype, "i": np.int32}.get(array.dtype.kind)
                self._stored[id(array)] = array, GraphArray.constant(self.graph, array, dtype)
            return self._stored[id(array)][1]

        return with_arrays(tables, stored)

    def length(self, a: GraphArray) -> _Size:
        return self._sizes(a)[0] if a.shape[0] is None else a.shape[0]

    def arange(self, size: _Size) -> GraphArray:
        if not isinstance(size, GraphArray):
            return self._number(np.arange(size))
        return self._number(0).apply("Range", size, self._number(1), shape=[None])

    def full(self, shape: Sequence[_Size], value: float) -> GraphArray:
        return self._number(value).apply("Expand", self._vector(shape), shape=_known(shape))

    def reshape(self, a: GraphArray, shape: Sequence[_Size]) -> GraphArray:
        known = _known(shape)
        if -1 in known:
            sizes: list[Any] = [*a.shape, *known]
            rest = None if None in sizes else prod(sizes[: len(a.shape)]) // -prod(sizes[len(a.shape) :])
            known[known.index(-1)] = rest
        if len(a.shape) == len(known) == 1:
            return a
        return a.apply("Reshape", self._vector(shape), shape=known)

    def transpose(self, a: GraphArray) -> GraphArray:
        return a.transposed()

    def concatenate(self, arrays: Sequence[GraphArray], axis: int) -> GraphArray:
        first, *others = arrays
        if not others:
            return first
        sizes: list[Any] = [array.shape[axis] for array in arrays]
        shape = list(first.shape)
        shape[axis] = None if None in sizes else sum(sizes)
        return first.apply("Concat", *others, shape=shape, axis=axis)

    def take(self, table: GraphArray, rows: GraphArray) -> GraphArray:
        taken = self._gathered(table, rows)
        return taken.astype(np.int64) if taken.dtype.kind == "i" else taken

    def take_columns(self, table: GraphArray, rows: GraphArray) -> list[GraphArray]:
        columns = self._gathered(table, self.reshape(rows, [-1])).transposed()
        columns = columns.astype(np.int64) if columns.dtype.kind == "i" else columns
        return [self._shaped_like(columns[k], rows) for k in range(table.shape[1] or 0)]

    def add_at(self, size: _Size, places: GraphArray, values: GraphArray) -> GraphArray:
        return self.full([size], 0.0).apply("ScatterElements", places, values, reduction="add")

    def where(self, mask: GraphArray, a: Any, b: Any) -> GraphArray:
        a, b = (a, a.like(b)) if isinstance(a, GraphArray) else (b.like(a), b)
        if a.dtype.kind == "b":
            return (mask & a) | (~mask & b)
        if a.dtype.kind == "i":
            # Where takes four times as long as these.
            return b + mask.astype(a.dtype) * (a - b)
        return mask.apply("Where", a, b, shape=broadcast(mask.shape, a.shape, b.shape), dtype=a.dtype)

    def clip(self, a: GraphArray, low: float | None, high: float | None) -> GraphArray:
        # An empty name leaves out an input.
        return a.apply("Clip", *("" if bound is None else a.like(bound) for bound in (low, high)))

    def minimum(self, a: GraphArray, b: GraphArray) -> GraphArray:
        return a.combined("Min", b)

    def maximum(self, a: GraphArray, b: GraphArray) -> GraphArray:
        return a.combined("Max", b)

    def apply(self, function: str, a: GraphArray) -> GraphArray:
        return _COMPOSED[function](a) if function in _COMPOSED else a.apply(function.capitalize())

    def reduce(self, function: str, a: GraphArray, axis: int) -> GraphArray:
        axis %= len(a.shape)
        shape = a.shape[:axis] + a.shape[axis + 1 :]
        if function == "argmax":
            return a.apply("ArgMax", shape=shape, dtype=np.int64, axis=axis, keepdims=0)
        if a.shape[axis] == 1:
            return a.apply("Squeeze", self._vector([axis]), shape=shape)
        if function == "max":
            return a.apply("ReduceMax", shape=shape, axes=[axis], keepdims=0)
        return a.apply("ReduceSum", self._vector([axis]), shape=shape, keepdims=0)

    def to_index(self, a: GraphArray) -> GraphArray:
        return a.astype(np.int64)

    def detached(self, a: GraphArray) -> GraphArray:
        return a

    def chosen(self, mask: GraphArray) -> GraphArray:
        places = self._true_places(mask)
        # Place 0 is added only if there is no other.
        count = self.clip(self._sizes(places), 1, None)
        return self.concatenate([places, self._vector([0])], 0).apply("Slice", self._vector([0]), count, shape=[None])

    def where_needed(
        self,
        mask: GraphArray,
        function: Callable[..., GraphArray],
        arguments: Sequence[GraphArray],
        others: GraphArray,
        cost: int,
    ) -> GraphArray:
        """A Loop over parts of the rows of the mask. It takes no turn if there are none."""
        rows = self._true_places(mask)
        at_once = _rows_at_once(cost)
        turns = (self._sizes(rows)[0] + (at_once - 1)) / at_once
        with self.graph.body() as body:
            turn = self._input((), np.int64)
            goes_on = self._input((), bool)
            so_far = self._input(others.shape, others.dtype)
            start = turn[None] * at_once
            part = rows.apply("Slice", start, start + at_once, shape=[None])
            found = function(*(self.take(argument, part) for argument in arguments))
            self._output(goes_on)
            self._output(so_far.apply("ScatterND", part[:, None], found))
        return turns.apply("Loop", self._number(True), others, shape=others.shape, dtype=others.dtype, body=body)

    def in_parts(self, function: Callable[[GraphArray], GraphArray], x: GraphArray, cost: int) -> GraphArray:
        """function(x), which works row by row on x, (n, d), in a Scan over parts. So memory stays that of one part.

        A row holds `cost` numbers. The parts are filled up to one size, which is at least 1, with rows of zeros.
        """
        dim = x.shape[1] or 0
        count = self._sizes(x)[0]
        at_least_one = self.clip(count, 1, None)
        turns = (at_least_one - 1) / _rows_at_once(cost) + 1
        size = (at_least_one - 1) / turns + 1
        filled = self.concatenate([x, self.full([turns * size - count, dim], 0.0).astype(x.dtype)], 0)
        parts = self.reshape(filled, [turns, size, dim])
        with self.graph.body() as body:
            found = function(self._input(x.shape, x.dtype))
            self._output(found)
        stacked = parts.apply("Scan", shape=(None, *found.shape), dtype=found.dtype, body=body, num_scan_inputs=1)
        rows = self.reshape(stacked, [-1, *(size or 0 for size in found.shape[1:])])
        return rows.apply("Slice", self._vector([0]), count[None])

    def _number(self, value: Any) -> GraphArray:
        """A constant, in the type that the operations use for its kind."""
        dtype = {"f": self.dtype, "i": np.int64}.get(np.asarray(value).dtype.kind)
        return GraphArray.constant(self.graph, value, dtype)

    def _vector(self, sizes: Sequence[_Size]) -> GraphArray:
        """Sizes as one array."""
        if None not in _known(sizes):
            return GraphArray.constant(self.graph, sizes, np.int64)
        entries = [size if isinstance(size, GraphArray) else self._number(size) for size in sizes]
        return self.concatenate([entry[None] for entry in entries], 0)

    def _sizes(self, a: GraphArray) -> GraphArray:
        return a.apply("Shape", shape=[len(a.shape)], dtype=np.int64)

    def _shaped_like(self, vector: GraphArray, model: GraphArray) -> GraphArray:
        return vector if len(model.shape) == 1 else vector.apply("Reshape", self._sizes(model), shape=model.shape)

    def _gathered(self, table: GraphArray, rows: GraphArray) -> GraphArray:
        """table[rows], in the table's type."""
        if table.shape[1:] == (1,):
            return self._gathered(table[:, 0], rows)[(slice(None),) * len(rows.shape) + (None,)]
        if len(table.shape) > 1:
            return table.apply("Gather", rows, shape=(*rows.shape, *table.shape[1:]))
        # Gather copies each entry by a call of its own, which takes three times as long.
        flat = self.reshape(rows, [-1])
        return self._shaped_like(table.apply("GatherElements", flat, shape=flat.shape), rows)

    def _true_places(self, mask: GraphArray) -> GraphArray:
        places = mask.apply("NonZero", shape=[1, None], dtype=np.int64)
        return places.apply("Squeeze", self._vector([0]), shape=[None])

    def _input(self, shape: Sequence[int | None], dtype: DTypeLike) -> GraphArray:
        return GraphArray(self.graph, self.graph.input(None, shape, dtype), shape, dtype)

    def _output(self, a: GraphArray) -> None:
        """Declare an output of a body, which one of the body's own nodes must give."""
        self.graph.output(self.graph.apply("Identity", a.operand), a.shape, a.dtype)


def _known(sizes: Sequence[_Size]) -> list[int | None]:
    return [None if isinstance(size, GraphArray) else int(size) for size in sizes]


def _rows_at_once(cost: int) -> int:
    """How many rows make a part, if each holds `cost` numbers."""
    cost = max(1, cost)
    fewest = np.clip(_MOST_NUMBERS // cost, 1, _FEWEST_ROWS)
    return int(np.clip(_NUMBERS_AT_ONCE // cost, fewest, _MOST_ROWS))
