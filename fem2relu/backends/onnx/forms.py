"""The two forms of a network in ONNX. Each maps a value of shape (batch, d) to one of shape (batch, k)."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse

from fem2relu.backends.onnx.graph import Graph
from fem2relu.network.layers import Layer
from fem2relu.support.arrays import Floats, Ints

# Rows up to this length are grouped by their exact length; longer ones are padded by at most an eighth.
EXACT_LENGTH = 16


def dense_form(graph: Graph, x: str, layers: Sequence[Layer], result: str | None) -> str:
    """A Gemm for each layer. OMLT needs the attributes written out, even where they are the defaults."""
    for n, (weight, bias, activation) in enumerate(layers, 1):
        operands = x, weight.astype(graph.dtype).toarray(), graph.numbers(bias)
        x = graph.apply("Gemm", *operands, to_name=result if n == len(layers) else None, alpha=1.0, beta=1.0, transB=1)
        x = graph.activate(x, activation)
    return x


def sparse_form(graph: Graph, x: str, layers: Sequence[Layer], result: str | None) -> str:
    """A Scan over the points, so that memory does not grow with the batch. A weight takes a number and an int32."""
    body, inputs = Graph(f"{graph.prefix}/point", graph.dtype), layers[0].weight.shape[1]
    value, places = body.input(f"{body.prefix}/x", [inputs]), np.arange(inputs)
    for layer in layers:
        value, places = _sparse_layer(body, value, places, layer)
    body.output(body.apply("Gather", value, places), [len(places)])
    # onnxruntime cannot scan an empty batch, so that alone gets a point of padding.
    zero, one = np.array([0]), np.array([1])
    count = graph.apply("Gather", graph.apply("Shape", x), zero)
    padded = graph.apply("Concat", x, graph.numbers(np.zeros((1, inputs))), axis=0)
    points = graph.apply("Slice", padded, zero, graph.apply("Max", count, one), zero)
    scanned = graph.apply("Scan", points, body=body.proto(), num_scan_inputs=1)
    return graph.apply("Slice", scanned, zero, count, zero, to_name=result)


def _sparse_layer(body: Graph, value: str, places: Ints, layer: Layer) -> tuple[str, Ints]:
    """The layer's values, grouped by the length of their rows, and each neuron's place among them.

    The bias is the weight of a constant 1 that comes first, so the sums run in the order of the plain pass.
    """
    if not len(layer.bias):
        return value, places[:0]
    matrix = sparse.hstack([sparse.csr_array(layer.bias[:, None]), layer.weight], format="csr")
    extended, places = body.apply("Concat", body.numbers([1]), value, axis=0), np.append(0, places + 1)
    sums, order = [], []
    for rows, columns, weights in _padded_groups(matrix):
        terms = body.apply("GatherElements", extended, places[columns].astype(np.int32).ravel())
        terms = body.apply("Mul", body.apply("Reshape", terms, np.array(weights.shape)), body.numbers(weights))
        sums.append(body.apply("ReduceSum", terms, np.array([0]), keepdims=0))
        order.append(rows)
    return body.activate(body.apply("Concat", *sums, axis=0), layer.activation), np.argsort(np.concatenate(order))


def _padded_groups(matrix: sparse.csr_array) -> Iterator[tuple[Ints, Ints, Floats]]:
    """Rows of about one length, and their columns and weights as (length, rows) tables padded with zeros."""
    lengths = np.diff(matrix.indptr)
    classes = np.where(lengths <= EXACT_LENGTH, lengths, np.ceil(8 * np.log(np.maximum(lengths, 1))))
    columns, weights = np.append(matrix.indices, 0), np.append(matrix.data, 0.0)
    for label in np.unique(classes):
        rows = np.flatnonzero(classes == label)
        terms = np.arange(max(lengths[rows].max(), 1))[:, None]
        entries = np.where(terms < lengths[rows], matrix.indptr[rows] + terms, -1)
        yield rows, columns[entries], weights[entries]
