"""A network as an ONNX model: its input, its dense or sparse form, its outputs."""

import json
from functools import partial
from typing import NamedTuple

import numpy as np
import onnx
from numpy.typing import DTypeLike
from rich.filesize import decimal

from fem2relu.backends.onnx.arrays import GraphArray
from fem2relu.backends.onnx.dense import centred, dense_form
from fem2relu.backends.onnx.float32 import for_float32
from fem2relu.backends.onnx.graph import OnnxGraph
from fem2relu.backends.onnx.operations import OnnxOperations
from fem2relu.backends.points import at_any_points, contains_in_all, outlines_of, skips_neurons
from fem2relu.errors import LimitError
from fem2relu.geometry.boxes import Box
from fem2relu.network.layers import Layer
from fem2relu.network.network import Network
from fem2relu.network.plan.derivation import plan_of
from fem2relu.network.plan.program import evaluate

#: A protocol buffer ends at 2 GiB. This leaves room for the graph's nodes.
LARGEST_FILE = 1_900_000_000
# TF32 keeps 11 of the 24 bits of float32. The first two use it by default, and torch if it is told to.
_WITHOUT_TF32 = {
    "onnxruntime": "use_tf32=0 among the options of CUDAExecutionProvider",
    "TensorRT": "trtexec --noTF32, or config.clear_flag(BuilderFlag.TF32)",
    "torch": 'torch.set_float32_matmul_precision("highest")',
}


class ModelSignature(NamedTuple):
    """The input and the outputs of a model."""

    input: str
    input_dtype: str
    #: The name of each output, and the network's columns in it.
    outputs: dict[str, range]
    #: The name of a further output, which tells the points in the mesh, or None.
    inside: str | None


def build_model(net: Network, signature: ModelSignature, *, dense: bool, dtype: str, box: Box) -> onnx.ModelProto:
    """The model from (batch, d) to outputs (batch, columns) of `dtype`. `box` is where it will be used."""
    graph = OnnxGraph("fem2relu")
    name = graph.input(signature.input, ["batch", net.num_inputs], signature.input_dtype)
    x = GraphArray(graph, name, (None, net.num_inputs), signature.input_dtype)
    in_float64 = OnnxOperations(graph, np.float64)

    if dense:
        values = dense_form(*_prepared(x, net, dtype, box))
    elif signature.input_dtype == "float64" or signature.inside:
        # Whatever runs this file has float64, and so the values get all digits of their type.
        values = _sparse_form(in_float64, x, net, box).astype(dtype)
    else:
        values = _sparse_form(OnnxOperations(graph, dtype), x, net, box)

    for name, columns in signature.outputs.items():
        own = values if len(signature.outputs) == 1 else values.apply("Gather", np.array(columns), axis=1)
        graph.named_output(own.operand, name, ["batch", len(columns)], dtype)
    if signature.inside:
        inside = _inside(in_float64, x, net, has_plan=not dense and skips_neurons(net))
        graph.named_output(inside.operand, signature.inside, ["batch"], bool)

    if (size := graph.constant_bytes()) > LARGEST_FILE:
        raise LimitError(
            f"The ONNX file would take {decimal(size)}, and the limit is {decimal(LARGEST_FILE)}. "
            "Use a coarser mesh, or the torch module."
        )
    metadata = {"names": json.dumps(net.names), "axes": net.info.axes, "input_names": json.dumps(net.input_names)}
    if settings := needed_settings(dtype):
        metadata["settings"] = json.dumps(settings)
    return graph.model(metadata)


def needed_settings(dtype: str) -> dict[str, str]:
    """For each runtime that may multiply in TF32 on a GPU, the setting that keeps all digits of `dtype`."""
    return dict(_WITHOUT_TF32) if dtype == "float32" else {}


def _prepared(x: GraphArray, net: Network, dtype: DTypeLike, box: Box) -> tuple[GraphArray, list[Layer]]:
    """The points in `dtype`, and the layers that take them. In float32 both are centred on `box`.

    A network that is built to be dense is not: it takes x as it is, and centring would only add a rounding.
    """
    layers = list(net.layers)
    if np.dtype(dtype) == np.float32 and not net.info.dense:
        x, layers[0] = centred(x, layers[0], box)
    return x.astype(dtype), layers


def _sparse_form(ops: OnnxOperations, x: GraphArray, net: Network, box: Box) -> GraphArray:
    """(batch, k): the evaluation program at the points x, (batch, d). It gives NaN at those that are not finite."""
    if skips_neurons(net):
        plan = plan_of(net, relabel=True)
        if ops.dtype == np.float32:
            plan = for_float32(plan)
    else:
        x, layers = _prepared(x, net, ops.dtype, box)
        plan = plan_of(Network(layers))
    program = partial(evaluate, ops, ops.constants(plan))
    return ops.in_parts(partial(at_any_points, ops, program), x.astype(ops.dtype), plan.cost)


def _inside(ops: OnnxOperations, x: GraphArray, net: Network, has_plan: bool) -> GraphArray:
    """(batch,): what `net.contains` gives at the points x, (batch, d). It shares the tables of a plan in the file."""
    precision = float(np.finfo(x.dtype.name).eps)
    outlines = outlines_of(net, plan_of(net, relabel=True) if has_plan else None, precision)
    inside = partial(contains_in_all, ops, ops.constants(outlines), precision=precision)
    return ops.in_parts(inside, x.astype(ops.dtype), sum(outline.locator.cell_cost for outline in outlines))
