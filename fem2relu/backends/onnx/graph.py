"""Writing an ONNX graph, one operator at a time."""

from collections import ChainMap
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

# The oldest version with all operators in float64, and so the one that the most consumers read.
_OPSET = 13
# A scatter that adds needs this one.
_OPSET_WITH_SCATTER = 16
# Constants up to this size are stored once for each content, and larger ones once for each place in memory.
_SMALL_BYTES = 1024

#: The name of a value of the graph, or an array that becomes a constant.
Operand = str | np.ndarray


class OnnxGraph:
    """A graph being built. Values are known by name, and new names start with `prefix`.

    A node that is asked for twice is written once. Nodes and constants that no output needs are left out.
    """

    def __init__(self, prefix: str) -> None:
        self._names = (f"{prefix}/{number:x}" for number in count())
        self._main = self._current = onnx.GraphProto(name=prefix)
        self._constant_names: dict[Hashable, str] = {}
        self._constants: dict[str, np.ndarray] = {}
        # The results of the nodes that the current graph can read, by operator, inputs and attributes.
        self._results: ChainMap[Hashable, str] = ChainMap()

    def input(self, name: str | None, shape: Sequence[int | str | None], dtype: DTypeLike) -> str:
        """Declare an input, and return its name, which is new if none is given. Texts and None in `shape` are free."""
        name = name or next(self._names)
        self._current.input.append(helper.make_tensor_value_info(name, element_type(dtype), shape))
        return name

    def output(self, name: str, shape: Sequence[int | str | None], dtype: DTypeLike) -> None:
        """Declare the value of this name as an output."""
        self._current.output.append(helper.make_tensor_value_info(name, element_type(dtype), shape))

    def named_output(self, value: Operand, name: str, shape: Sequence[int | str], dtype: DTypeLike) -> None:
        """Make the result of the last node an output called `name`. No further node may read it."""
        last = self._current.node[-1]
        assert last.output[0] == value
        last.output[0] = name
        self.output(name, shape, dtype)

    def apply(self, operator: str, *operands: Operand, **attributes: Any) -> str:
        """Add a node, and return the name of its result."""
        inputs = [self._named(operand) for operand in operands]
        key = (operator, *inputs, *((name, _hashable(value)) for name, value in attributes.items()))
        if key not in self._results:
            self._results[key] = result = next(self._names)
            self._current.node.append(helper.make_node(operator, inputs, [result], f"{result}/node", **attributes))
        return self._results[key]

    @contextmanager
    def body(self) -> Iterator[onnx.GraphProto]:
        """Within the block, write the body of a Loop or Scan, which can read all values so far."""
        around = self._current, self._results
        self._current = onnx.GraphProto(name=next(self._names))
        self._results = self._results.new_child()
        yield self._current
        self._current, self._results = around

    def constant_bytes(self) -> int:
        """The size of the constants that the outputs need."""
        return sum(array.nbytes for array in self._needed_constants().values())

    def model(self, metadata: dict[str, str]) -> onnx.ModelProto:
        """The finished graph as a model that can be saved, in the oldest version that has its operators."""
        constants = self._needed_constants()
        has_scatter = any(node.op_type == "ScatterElements" for node in _all_nodes(self._main))
        opsets = [helper.make_opsetid("", _OPSET_WITH_SCATTER if has_scatter else _OPSET)]
        version = helper.find_min_ir_version_for(opsets)
        model = helper.make_model(self._main, producer_name="fem2relu", ir_version=version, opset_imports=opsets)
        for name, array in constants.items():
            model.graph.initializer.append(numpy_helper.from_array(array, name))
        helper.set_model_props(model, metadata)
        return model

    def _needed_constants(self) -> dict[str, np.ndarray]:
        needed = _prune(self._main)
        return {name: array for name, array in self._constants.items() if name in needed}

    def _named(self, operand: Operand) -> str:
        """The name of the operand. An array is first added as a constant."""
        if isinstance(operand, str):
            return operand
        content = operand.tobytes() if operand.nbytes <= _SMALL_BYTES else (operand.ctypes.data, operand.strides)
        key = content, operand.shape, operand.dtype
        if key not in self._constant_names:
            self._constant_names[key] = name = next(self._names)
            self._constants[name] = operand
        return self._constant_names[key]


def element_type(dtype: DTypeLike) -> int:
    """ONNX's code for a numpy type."""
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _hashable(attribute: Any) -> Hashable:
    return attribute.name if isinstance(attribute, onnx.GraphProto) else repr(attribute)


def _bodies(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def _all_nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for body in _bodies(node):
            yield from _all_nodes(body)


def _prune(graph: onnx.GraphProto) -> set[str]:
    """Remove the nodes that no output needs, and return the names of all values that are still read."""
    needed = {output.name for output in graph.output}
    for number in reversed(range(len(graph.node))):
        node = graph.node[number]
        if node.output[0] in needed:
            needed.update(node.input, *map(_prune, _bodies(node)))
        else:
            del graph.node[number]
    return needed
