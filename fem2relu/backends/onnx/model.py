"""A whole ONNX model: its input, the centring for float32, the network and the named outputs."""

import json
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import onnx

from fem2relu.backends.onnx.forms import dense_form, sparse_form
from fem2relu.backends.onnx.graph import Graph, element_type
from fem2relu.network.layers import Layer
from fem2relu.network.network import Network
from fem2relu.support.arrays import Floats


class Ports(NamedTuple):
    input: str
    input_dtype: str
    #: The network's columns in each output.
    outputs: dict[str, range]


def build_model(net: Network, ports: Ports, *, dense: bool, dtype: str, box: Floats) -> onnx.ModelProto:
    graph, layers = Graph("fem2relu", dtype), net.layers
    x = graph.input(ports.input, ["batch", net.num_inputs], ports.input_dtype)
    if dtype == "float32":
        x, layers = _centred(graph, x, ports.input_dtype, layers, box)
    only = next(iter(ports.outputs)) if len(ports.outputs) == 1 else None
    result = (dense_form if dense else sparse_form)(graph, x, layers, only)
    for name, columns in ports.outputs.items():
        if only is None:
            graph.apply("Gather", result, np.array(columns), to_name=name, axis=1)
        graph.output(name, ["batch", len(columns)])
    return graph.model({"names": json.dumps(net.names), "axes": net.info.axes})


def _centred(graph: Graph, x: str, given: str, layers: Sequence[Layer], box: Floats) -> tuple[str, tuple[Layer, ...]]:
    """z = (x − centre) / scale, within about [−1, 1] on the box, and the layers as functions of z.

    The scale is a power of two and the centre a number of the input's type, so that neither adds rounding.
    """
    centre, scale = box.mean(axis=0).astype(given), np.ldexp(0.5, np.frexp(box[1] - box[0])[1])
    operands = np.diag(1 / scale).astype(given), (-centre / scale).astype(given)
    z = graph.apply("Gemm", x, *operands, alpha=1.0, beta=1.0, transB=1)
    if given != graph.dtype:
        z = graph.apply("Cast", z, to=element_type(graph.dtype))
    weight, bias, activation = layers[0]
    return z, (Layer(weight.multiply(scale).tocsr(), bias + weight @ centre.astype(float), activation), *layers[1:])
