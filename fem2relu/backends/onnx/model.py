"""A network as an ONNX model: its input, the centring for float32, its layers in dense or sparse form, its outputs."""

import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import onnx
from scipy import sparse

from fem2relu.backends.onnx.graph import OnnxGraph, element_type
from fem2relu.backends.onnx.inside import add_inside
from fem2relu.geometry.boxes import Box
from fem2relu.network.layers import Layer
from fem2relu.network.network import Network
from fem2relu.support.arrays import Floats, Ints

# Rows of the sparse form are summed in groups of one length. Up to this length, each has its own group.
_LONGEST_EXACT_ROW = 16
# Longer rows share a group while their lengths differ by less than a factor e^(1/8). So padding adds about an eighth.
_GROUPS_PER_E_FOLD = 8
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
    """The model from (batch, d) to outputs (batch, columns), computed in `dtype`. In float32 it is centred on `box`.

    A network that is built to be dense is not: it takes x as it is, and centring would only add a rounding.
    """
    graph = OnnxGraph("fem2relu", dtype)
    x = graph.input(signature.input, ["batch", net.num_inputs], signature.input_dtype)
    layers = list(net.layers)
    if dtype == "float32" and not net.info.dense:
        x, layers[0] = _centred(graph, x, signature.input_dtype, layers[0], box)
    if signature.input_dtype != dtype:
        x = graph.apply("Cast", x, to=element_type(dtype))

    form = _dense_form if dense else _sparse_form
    if len(signature.outputs) == 1:
        (name,) = signature.outputs
        form(graph, x, layers, name)
    else:
        all_columns = form(graph, x, layers, None)
        for name, columns in signature.outputs.items():
            graph.apply("Gather", all_columns, np.array(columns), to_name=name, axis=1)
    for name, columns in signature.outputs.items():
        graph.output(name, ["batch", len(columns)])
    if signature.inside:
        add_inside(graph, signature.input, signature.input_dtype, net, signature.inside)
    metadata = {"names": json.dumps(net.names), "axes": net.info.axes}
    if settings := needed_settings(dtype):
        metadata["settings"] = json.dumps(settings)
    return graph.model(metadata)


def needed_settings(dtype: str) -> dict[str, str]:
    """For each runtime that may multiply in TF32 on a GPU, the setting that keeps all digits of `dtype`."""
    return dict(_WITHOUT_TF32) if dtype == "float32" else {}


def _centred(graph: OnnxGraph, x: str, input_dtype: str, first: Layer, box: Box) -> tuple[str, Layer]:
    """z = (x − centre) / scale, which is within [−1, 1] on the box, and the `first` layer as a function of z.

    The scale is a power of two and the centre a number of the input's type, so that neither adds rounding.
    """
    centre = ((box.low + box.high) / 2).astype(input_dtype)
    _, binary_exponents = np.frexp(box.sides)
    scale = np.ldexp(0.5, binary_exponents)
    z = graph.affine(x, np.diag(1 / scale).astype(input_dtype), (-centre / scale).astype(input_dtype))
    weight = first.weight.multiply(scale).tocsr()
    bias = first.bias + first.weight @ centre.astype(float)
    return z, Layer(weight, bias, first.activation)


def _dense_form(graph: OnnxGraph, x: str, layers: Sequence[Layer], to_name: str | None) -> str:
    """(batch, k): the layers applied to x (batch, d), with a Gemm for each."""
    for number, (weight, bias, activation) in enumerate(layers, 1):
        name = to_name if number == len(layers) else None
        x = graph.affine(x, weight.astype(graph.dtype).toarray(), graph.numbers(bias), name)
        x = graph.activate(x, activation)
    return x


def _sparse_form(graph: OnnxGraph, x: str, layers: Sequence[Layer], to_name: str | None) -> str:
    """(batch, k): the layers applied to x (batch, d), one point at a time."""
    dim = layers[0].weight.shape[1]
    body = OnnxGraph(f"{graph.prefix}/point", graph.dtype)
    values = body.input(f"{body.prefix}/x", [dim])
    places: Ints = np.arange(dim)
    for layer in layers:
        values, places = _sparse_layer(body, values, places, layer)
    body.output(body.apply("Gather", values, places), [len(places)])
    return graph.for_each_point(x, graph.numbers(np.zeros((1, dim))), body, to_name)


def _sparse_layer(body: OnnxGraph, inputs: str, places: Ints, layer: Layer) -> tuple[str, Ints]:
    """The layer's values at one point, ordered by the length of their rows, and (neurons,) where each neuron's is.

    Neuron j of the layer before has the value inputs[places[j]]. A weight is stored as a number and an int32.
    """
    if not len(layer.bias):
        return inputs, places[:0]
    # The bias is the weight of a constant 1 that comes first, so the sums run in the order of the plain pass.
    matrix = sparse.hstack([sparse.csr_array(layer.bias[:, None]), layer.weight], format="csr")
    inputs = body.apply("Concat", body.numbers([1]), inputs, axis=0)
    places = np.append(0, places + 1)

    sums = []
    neurons = []
    for rows, columns, weights in _rows_by_length(matrix):
        read = body.apply("GatherElements", inputs, places[columns].astype(np.int32).ravel())
        terms = body.apply("Mul", body.apply("Reshape", read, np.array(weights.shape)), body.numbers(weights))
        sums.append(body.apply("ReduceSum", terms, np.array([0]), keepdims=0))
        neurons.append(rows)
    values = body.activate(body.apply("Concat", *sums, axis=0), layer.activation)
    return values, np.argsort(np.concatenate(neurons))


def _rows_by_length(matrix: sparse.csr_array) -> Iterator[tuple[Ints, Ints, Floats]]:
    """Groups of rows of about one length: their numbers, then their columns and weights as (length, rows) tables."""
    lengths = np.diff(matrix.indptr)
    # These labels start at 23, so none is the length of a short row.
    long_labels = np.ceil(_GROUPS_PER_E_FOLD * np.log(np.maximum(lengths, 1)))
    labels = np.where(lengths <= _LONGEST_EXACT_ROW, lengths, long_labels)
    # Entry −1 pads the tables, with a weight of zero.
    columns = np.append(matrix.indices, 0)
    weights = np.append(matrix.data, 0.0)
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        positions = np.arange(max(lengths[rows].max(), 1))[:, None]
        entries = np.where(positions < lengths[rows], matrix.indptr[rows] + positions, -1)
        yield rows, columns[entries], weights[entries]
