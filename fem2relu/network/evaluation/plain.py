"""The plain pass: every neuron at every point."""

import numpy as np

from fem2relu.network.activations import store_activated
from fem2relu.network.layers import PackedCSR, PackedLayers
from fem2relu.support.arrays import Floats
from fem2relu.support.intrinsics import LANES, no_unroll, plus, pointer, scaled, zero_vectors
from fem2relu.support.jit import inlined, kernel, spread, thread_count

# A call of the kernel takes about 0.1 s, and an interrupt is seen between two calls.
PRODUCTS_A_CALL = 1 << 28


def plain_pass(hidden: PackedLayers, last: PackedLayers, x: Floats) -> Floats:
    """The outputs, (n, k). Beyond them, a thread needs eight numbers for each neuron of two layers."""
    result = np.empty((len(x), last.num_neurons))
    widths = [*hidden.widths, last.num_neurons]
    chunk = LANES * max(1, PRODUCTS_A_CALL // (LANES * (hidden.num_weights + last.num_weights + sum(widths))))

    threads = thread_count(len(x), max(LANES, chunk // 16))
    buffers = [(zero_vectors(max(widths[::2])), zero_vectors(max(widths[1::2]))) for _ in range(threads)]

    def work(start: int, stop: int, even: Floats, odd: Floats) -> None:
        _pass(hidden.rows, last.rows, x[start:stop], np.ones((1, LANES)), even, odd, result[start:stop])

    chunk = min(chunk, LANES * (1 + len(x) // (LANES * threads)))
    for start in range(0, len(x), threads * chunk):
        spread(work, ((start + n * chunk, start + (n + 1) * chunk, *pair) for n, pair in enumerate(buffers)))
    return result


@inlined
def _apply(rows: PackedCSR, layer: int, ones: Floats, source: Floats, target: Floats) -> None:
    start, kind, order = rows.first[layer], rows.codes[layer, 0], rows.codes[layer, 1]
    indptr, indices, data, bias = pointer(rows.indptr), pointer(rows.indices), pointer(rows.data), pointer(rows.bias)
    for row in range(rows.first[layer + 1] - start):
        total = scaled(bias[start + row], ones, 0)
        for e in range(indptr[start + row], indptr[start + row + 1]):
            no_unroll()
            total = plus(total, scaled(data[e], source, indices[e]))
        store_activated(target, row, total, kind, order)


@kernel
def _pass(
    hidden: PackedCSR, last: PackedCSR, x: Floats, ones: Floats, even: Floats, odd: Floats, result: Floats
) -> None:
    depth = len(hidden.first) - 1
    for start in range(0, len(x), LANES):
        count = min(LANES, len(x) - start)
        source, target = even, odd
        for j in range(x.shape[1]):
            for lane in range(LANES):
                source[j, lane] = x[start + min(lane, count - 1), j]
        for layer in range(depth + 1):
            _apply(hidden if layer < depth else last, layer if layer < depth else 0, ones, source, target)
            source, target = target, source
        for lane in range(count):
            for k in range(result.shape[1]):
                result[start + lane, k] = source[k, lane]
