"""Layers as full matrices, with a Gemm for each."""

from collections.abc import Sequence

import numpy as np

from fem2relu.backends.onnx.arrays import GraphArray
from fem2relu.backends.onnx.operations import OnnxOperations
from fem2relu.geometry.boxes import Box
from fem2relu.network.activations import parse_activation
from fem2relu.network.layers import Layer
from fem2relu.network.plan.neurons import activated
from fem2relu.support.arrays import Floats


def dense_form(x: GraphArray, layers: Sequence[Layer]) -> GraphArray:
    """(batch, k): the layers applied to x, (batch, d), in its type."""
    ops = OnnxOperations(x.graph, x.dtype)
    for weight, bias, activation in layers:
        x = activated(ops, parse_activation(activation), _affine(x, weight.astype(x.dtype).toarray(), bias))
    return x


def centred(x: GraphArray, first: Layer, box: Box) -> tuple[GraphArray, Layer]:
    """z = (x − centre) / scale, which is within [−1, 1] on the box, and the `first` layer as a function of z.

    The scale is a power of two and the centre a number of the type of x, so that neither adds rounding.
    """
    centre = ((box.low + box.high) / 2).astype(x.dtype)
    _, binary_exponents = np.frexp(box.sides)
    scale = np.ldexp(0.5, binary_exponents)
    weight = first.weight.multiply(scale).tocsr()
    bias = first.bias + first.weight @ centre.astype(float)
    return _affine(x, np.diag(1 / scale), -centre / scale), Layer(weight, bias, first.activation)


def _affine(x: GraphArray, weight: Floats, bias: Floats) -> GraphArray:
    """x @ weight.T + bias. OMLT needs the attributes written out, even where they are the defaults."""
    operands = (np.asarray(each, x.dtype) for each in (weight, bias))
    return x.apply("Gemm", *operands, shape=(None, len(bias)), alpha=1.0, beta=1.0, transB=1)
