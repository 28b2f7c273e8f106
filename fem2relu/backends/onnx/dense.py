"""Layers as full matrices, with a Gemm for each."""

from collections.abc import Sequence
from functools import reduce
from operator import mul

import numpy as np

from fem2relu.backends.onnx.arrays import GraphArray
from fem2relu.backends.onnx.operations import OnnxOperations
from fem2relu.geometry.boxes import Box
from fem2relu.network.activations import POWER, parse_activation
from fem2relu.network.layers import Layer
from fem2relu.network.plan.neurons import activated
from fem2relu.support.arrays import Floats, power_of_two_above


def dense_form(x: GraphArray, layers: Sequence[Layer]) -> GraphArray:
    """(batch, k): the layers applied to x, (batch, d), in its type."""
    ops = OnnxOperations(x.graph, x.dtype)
    for weight, bias, activation in layers:
        sums = _affine(x, weight.astype(x.dtype).toarray(), bias)
        code = parse_activation(activation)
        # The program's own powers use Where for the sake of derivatives, which verifiers do not read.
        x = reduce(mul, [sums.apply("Relu")] * code.order) if code.kind == POWER else activated(ops, code, sums)
    return x


def centred(x: GraphArray, first: Layer, box: Box) -> tuple[GraphArray, Layer]:
    """z = (x − centre) / scale, which is within [−1, 1] on the box, and the `first` layer as a function of z.

    The scale is a power of two and the centre a number of the type of x, so that neither adds rounding.
    """
    centre = ((box.low + box.high) / 2).astype(x.dtype)
    scale = power_of_two_above(box.sides) / 2
    weight = first.weight.multiply(scale).tocsr()
    bias = first.bias + first.weight @ centre.astype(float)
    return _affine(x, np.diag(1 / scale), -centre / scale), Layer(weight, bias, first.activation)


def _affine(x: GraphArray, weight: Floats, bias: Floats) -> GraphArray:
    """x @ weight.T + bias. OMLT needs the attributes written out, even where they are the defaults."""
    operands = (np.asarray(each, x.dtype) for each in (weight, bias))
    return x.apply("Gemm", *operands, shape=(None, len(bias)), alpha=1.0, beta=1.0, transB=1)
