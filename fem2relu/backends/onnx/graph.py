"""Writing an ONNX graph, one operator at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper

from fem2relu.network.activations import IDENTITY, SIGMOIDAL, TANH, parse_activation
from fem2relu.support.arrays import Floats, Ints

# The oldest versions with all operators in float64, and so those that the most consumers read.
_OPSET = 13
_IR_VERSION = 7

#: The name of a value of the graph, or an array that becomes a constant.
Operand = str | Floats | Ints


class OnnxGraph:
    """A graph being built, whose numbers have `dtype`. Values are known by name; new names start with `prefix`."""

    def __init__(self, prefix: str, dtype: DTypeLike) -> None:
        self.prefix = prefix
        self.dtype = np.dtype(dtype)
        self.proto = onnx.GraphProto(name=prefix)

    def input(self, name: str, shape: Sequence[int | str], dtype: DTypeLike | None = None) -> str:
        """Declare an input, of the graph's own type by default, and return its name. A text in `shape` is free."""
        self.proto.input.append(helper.make_tensor_value_info(name, element_type(dtype or self.dtype), shape))
        return name

    def output(self, name: str, shape: Sequence[int | str], dtype: DTypeLike | None = None) -> None:
        """Declare the value of this name as an output, of the graph's own type by default."""
        self.proto.output.append(helper.make_tensor_value_info(name, element_type(dtype or self.dtype), shape))

    def constant(self, values: Floats | Ints) -> str:
        """Add an array that several nodes read, and return its name."""
        return self._named(values, f"{self.prefix}/constant{len(self.proto.initializer)}")

    def numbers(self, values: ArrayLike) -> Floats:
        """`values` in the graph's type, as an operand."""
        return np.asarray(values, self.dtype)

    def apply(self, operator: str, *operands: Operand, to_name: str | None = None, **attributes: Any) -> str:
        """Add a node, and return the name of its result: `to_name`, or a new one."""
        name = f"{self.prefix}/{operator}{len(self.proto.node)}"
        inputs = [self._named(operand, f"{name}/{n}") for n, operand in enumerate(operands)]
        result = to_name or name
        self.proto.node.append(helper.make_node(operator, inputs, [result], f"{name}/node", **attributes))
        return result

    def affine(self, x: str, weight: Floats, bias: Floats, to_name: str | None = None) -> str:
        """x @ weight.T + bias, as a Gemm. OMLT needs the attributes written out, even where they are the defaults."""
        return self.apply("Gemm", x, weight, bias, to_name=to_name, alpha=1.0, beta=1.0, transB=1)

    def activate(self, x: str, activation: str) -> str:
        """The activation of each entry of x."""
        kind, order = parse_activation(activation)
        if kind == IDENTITY:
            return x
        if kind == TANH:
            return self.apply("Tanh", x)
        if kind == SIGMOIDAL:
            return self.apply("Mul", self._power(x, order), self.apply("Sigmoid", x))
        return self._power(self.apply("Relu", x), order)

    def for_each_point(self, x: str, padding: Floats, body: "OnnxGraph", to_name: str | None) -> str:
        """(batch, ...): `body` applied to each row of x, in a Scan, so that memory stays that of one point.

        onnxruntime cannot scan an empty batch, so that alone gets the row `padding`, (1, d), of the type of x.
        """
        zero = np.array([0])
        one = np.array([1])

        def first_rows(array: str, count: str, to_name: str | None = None) -> str:
            return self.apply("Slice", array, zero, count, zero, to_name=to_name)

        batch_size = self.apply("Gather", self.apply("Shape", x), zero)
        points = first_rows(self.apply("Concat", x, padding, axis=0), self.apply("Max", batch_size, one))
        return first_rows(self.apply("Scan", points, body=body.proto, num_scan_inputs=1), batch_size, to_name)

    def model(self, metadata: dict[str, str]) -> onnx.ModelProto:
        """The finished graph as a model that can be saved."""
        opsets = [helper.make_opsetid("", _OPSET)]
        model = helper.make_model(self.proto, producer_name="fem2relu", ir_version=_IR_VERSION, opset_imports=opsets)
        helper.set_model_props(model, metadata)
        return model

    def _power(self, x: str, order: int) -> str:
        """x to a whole power, by repeated products as in the plain pass."""
        power = x
        for _ in range(order - 1):
            power = self.apply("Mul", power, x)
        return power

    def _named(self, operand: Operand, constant_name: str) -> str:
        """The name of the operand. An array is first added as a constant."""
        if isinstance(operand, str):
            return operand
        self.proto.initializer.append(numpy_helper.from_array(operand, constant_name))
        return constant_name


def element_type(dtype: DTypeLike) -> int:
    """ONNX's code for a numpy type."""
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
