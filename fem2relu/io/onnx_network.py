"""Read the layers of a dense ONNX file, whoever wrote it. Nothing in the file is run."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fem2relu.errors import FileError, InputError, MissingExtraError
from fem2relu.network.info import Info
from fem2relu.network.layers import Layer, checked_layer, joined_layers
from fem2relu.network.network import Network
from fem2relu.support.arrays import Floats
from fem2relu.support.checks import component_names
from fem2relu.support.files import PathLike, check_path

_ACTIVATIONS = {"Relu": "relu", "Tanh": "tanh", "Sigmoid": "sigmoid", "Softplus": "softplus"}
_ELEMENTWISE = ("Add", "Sub", "Mul", "Div")
# ONNX's numbers for float32 and float64, and for the type of the output `inside`.
_REAL_TYPES = (1, 11)
_BOOL = 9
_ADVICE = (
    "A dense file is one chain of Gemm, MatMul and Relu, and of Add, Sub, Mul and Div by constants. "
    "Export a network of fem2relu with dense=True or --dense."
)


class _Operation(NamedTuple):
    """One node of the chain."""

    kind: str
    name: str
    attributes: Mapping[str, Any]
    #: Its inputs. None stands for the values of the node before.
    operands: list[Floats | None]


def read_onnx(path: PathLike) -> Network:
    """The network of an ONNX file that is one chain of affine maps and activations, from (batch, d) to (batch, k).

    Each operation becomes a layer, so no weight is rounded, but for the reciprocal in a Div and a bias times beta.
    """
    check_path(path)
    try:
        import onnx
    except ImportError as error:
        raise MissingExtraError("Reading an ONNX file", "onnx") from error
    from google.protobuf.message import DecodeError

    try:
        model = onnx.load(path, format="protobuf")
        source, chain = _chain(model.graph)
        inputs = source.type.tensor_type.shape.dim[-1].dim_value
        net = Network(joined_layers(_steps(chain, inputs), inputs), info=Info(dense=True))
    except InputError as error:
        raise FileError(f"{path}: {error}") from error
    except OSError as error:
        raise FileError(f"{path} cannot be read ({error.strerror}). Check the path.") from error
    except (DecodeError, onnx.checker.ValidationError, LookupError, TypeError, ValueError) as error:
        raise FileError(f"{path} is no valid ONNX file ({error}). Export it again.") from error
    with suppress(InputError, KeyError, ValueError):
        names = json.loads({entry.key: entry.value for entry in model.metadata_props}["names"])
        return net.with_info(names=component_names(names, net.num_outputs))
    return net


def _chain(graph: Any) -> tuple[Any, list[_Operation]]:
    """The graph's input, and the operations that lead from it to the one output of numbers."""
    from onnx.helper import get_attribute_value

    constants = _constants(graph)
    inputs = [each for each in graph.input if each.name not in constants]
    outputs = [each for each in graph.output if each.type.tensor_type.elem_type != _BOOL]
    if len(inputs) != 1 or len(outputs) != 1:
        raise InputError(f"it has {len(inputs)} inputs and {len(outputs)} outputs, not one of each. {_ADVICE}")
    shape = [axis.dim_value for axis in inputs[0].type.tensor_type.shape.dim]
    if not shape or shape[-1] < 1 or any(size != 1 for size in shape[1:-1]):
        raise InputError("its input does not have the shape (batch, d), with a fixed d. Export it with that shape.")

    chain = []
    wanted = outputs[0].name
    for node in reversed(graph.node):
        if wanted not in node.output[:1]:
            continue
        variables = [name for name in node.input if name and name not in constants]
        if len(variables) != 1 or node.domain not in ("", "ai.onnx"):
            raise _refusal(node.op_type, node.name)
        attributes = {each.name: get_attribute_value(each) for each in node.attribute}
        operands = [constants.get(name) for name in node.input if name]
        chain.append(_Operation(node.op_type, node.name, attributes, operands))
        wanted = variables[0]
    if wanted != inputs[0].name:
        raise InputError(f"its output does not come from its input. {_ADVICE}")
    return inputs[0], chain[::-1]


def _constants(graph: Any) -> dict[str, Floats]:
    """The arrays that do not depend on the input, by name, in float64."""
    from onnx.numpy_helper import to_array

    constants = {tensor.name: to_array(tensor) for tensor in graph.initializer}
    for node in graph.node:
        attributes = {each.name: each for each in node.attribute}
        if node.op_type == "Constant" and "value" in attributes:
            constants[node.output[0]] = to_array(attributes["value"].t)
        elif node.op_type in ("Identity", "Transpose") and node.input[0] in constants:
            array = constants[node.input[0]]
            order = attributes["perm"].ints if "perm" in attributes else None
            constants[node.output[0]] = array if node.op_type == "Identity" else array.transpose(order)
    return {name: array.astype(float) for name, array in constants.items()}


def _steps(chain: list[_Operation], width: int) -> list[Layer | str]:
    """The affine maps and the activations that a chain applies to `width` inputs."""
    steps: list[Layer | str] = []
    for operation in chain:
        if operation.kind in _ACTIVATIONS:
            steps.append(_ACTIVATIONS[operation.kind])
        elif not _changes_nothing(operation, width, is_last=operation is chain[-1]):
            for weight, bias in _affine_maps(operation, width):
                last = steps[-1] if steps else None
                if weight is None and isinstance(last, Layer) and not last.bias.any():
                    weight = last.weight
                    steps.pop()
                layer = checked_layer(
                    sparse.eye_array(width) if weight is None else weight, bias, "identity", repr(operation.name)
                )
                steps.append(layer)
                width = len(layer.bias)
    return steps


def _changes_nothing(operation: _Operation, width: int, is_last: bool) -> bool:
    """Whether it keeps the values of each point, and along the last axis unless it is the last operation."""
    kind, _, attributes, operands = operation
    if kind == "Cast":
        return attributes["to"] in _REAL_TYPES
    if kind == "Flatten":
        return attributes.get("axis", 1) in (1, -1)
    if kind == "Reshape" and operands[1] is not None:
        shape = operands[1].tolist()
        return is_last or (len(shape) == 2 and (shape[1] == width or shape in ([0, -1], [1, -1])))
    return kind == "Identity" or (kind in ("Squeeze", "Unsqueeze") and is_last)


def _affine_maps(operation: _Operation, width: int) -> Iterator[tuple[Any, Floats | float]]:
    """The weights and biases that an operation applies in turn. The weight None is the identity."""
    kind, name, attributes, (first, *rest) = operation
    if kind in ("Gemm", "MatMul") and first is None and not attributes.get("transA"):
        matrix = np.asarray(rest[0])
        weight = matrix if attributes.get("transB") else np.atleast_2d(matrix.T)
        if weight.shape[1:] != (width,):
            raise InputError(f"the node {name!r} has a matrix {matrix.shape} for {width} values. Export it again.")
        yield weight, 0.0
        if (alpha := attributes.get("alpha", 1.0)) != 1:
            yield alpha * sparse.eye_array(len(weight)), 0.0
        if rest[1:]:
            yield None, attributes.get("beta", 1.0) * _row(rest[1], len(weight), operation)
    elif kind in _ELEMENTWISE and (first is None or kind != "Div"):
        row = _row(rest[0] if first is None else first, width, operation)
        if kind in ("Mul", "Div"):
            with np.errstate(divide="ignore"):
                yield sparse.diags_array(row if kind == "Mul" else 1 / row), 0.0
        elif kind == "Sub" and first is not None:
            yield -sparse.eye_array(width), row
        else:
            yield None, row if kind == "Add" else -row
    else:
        raise _refusal(kind, name)


def _row(constant: Floats | None, width: int, operation: _Operation) -> Floats:
    """(width,): a constant that is the same for each point."""
    array = np.atleast_1d(np.asarray(constant))
    if array.size != array.shape[-1] or array.size not in (1, width):
        raise _refusal(operation.kind, operation.name)
    return np.broadcast_to(array.ravel(), width)


def _refusal(kind: str, name: str) -> InputError:
    return InputError(f"the node {name or kind!r}, of the type {kind}, is no layer of a network. {_ADVICE}")
