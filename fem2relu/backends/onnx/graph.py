"""Writing an ONNX graph, one operator at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike, NDArray
from onnx import helper, numpy_helper

from fem2relu.network.activations import IDENTITY, SIGMOIDAL, TANH, parse_activation

# The oldest versions with all operators in float64, and so those that the most consumers read.
OPSET, IR_VERSION = 13, 7

Operand = str | NDArray[Any]


class Graph:
    """Values are known by name. Those that the graph makes up start with `prefix`."""

    def __init__(self, prefix: str, dtype: DTypeLike) -> None:
        self.prefix, self.dtype = prefix, np.dtype(dtype)
        self._proto = onnx.GraphProto(name=prefix)

    def input(self, name: str, shape: Sequence[int | str], dtype: DTypeLike | None = None) -> str:
        self._proto.input.append(helper.make_tensor_value_info(name, element_type(dtype or self.dtype), shape))
        return name

    def output(self, name: str, shape: Sequence[int | str]) -> None:
        self._proto.output.append(helper.make_tensor_value_info(name, element_type(self.dtype), shape))

    def numbers(self, values: Any) -> NDArray[Any]:
        return np.asarray(values, self.dtype)

    def apply(self, operator: str, *operands: Operand, to_name: str | None = None, **attributes: Any) -> str:
        """Add a node and return the name of its result. An array among the operands becomes a constant."""
        name = f"{self.prefix}/{operator}{len(self._proto.node)}"
        inputs = [x if isinstance(x, str) else self._constant(f"{name}/{n}", x) for n, x in enumerate(operands)]
        self._proto.node.append(helper.make_node(operator, inputs, [to_name or name], f"{name}/node", **attributes))
        return to_name or name

    def activate(self, value: str, activation: str) -> str:
        kind, order = parse_activation(activation)
        if kind == IDENTITY:
            return value
        if kind == TANH:
            return self.apply("Tanh", value)
        power = base = value if kind == SIGMOIDAL else self.apply("Relu", value)
        for _ in range(order - 1):
            power = self.apply("Mul", power, base)
        return self.apply("Mul", power, self.apply("Sigmoid", value)) if kind == SIGMOIDAL else power

    def proto(self) -> onnx.GraphProto:
        return self._proto

    def model(self, metadata: dict[str, str]) -> onnx.ModelProto:
        opsets = [helper.make_opsetid("", OPSET)]
        model = helper.make_model(self._proto, producer_name="fem2relu", ir_version=IR_VERSION, opset_imports=opsets)
        helper.set_model_props(model, metadata)
        return model

    def _constant(self, name: str, array: NDArray[Any]) -> str:
        self._proto.initializer.append(numpy_helper.from_array(array, name))
        return name


def element_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
