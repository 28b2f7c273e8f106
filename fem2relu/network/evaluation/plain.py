"""The plain pass: every neuron at every point. It does not use the index, so it is the reference for the live pass."""

import numpy as np

from fem2relu.network.activations import store_activated
from fem2relu.network.layers import PackedCSR, PackedLayers
from fem2relu.support.arrays import Floats
from fem2relu.support.intrinsics import no_unroll, pointer
from fem2relu.support.jit import inlined, kernel, spread, thread_count
from fem2relu.support.vectors import LANES, plus, scaled, zero_vectors

# A call of the kernel takes about 0.1 s, and an interrupt is seen between two calls.
PRODUCTS_PER_CALL = 1 << 28
# A thread is started only for this share of a call or more: some milliseconds, far more than starting it takes.
_LEAST_SHARE_OF_A_CALL = 1 / 16


def plain_pass(hidden: PackedLayers, last: PackedLayers, x: Floats) -> Floats:
    """(n, k): the outputs at the points x, (n, d). Each thread needs a SIMD vector for each neuron of two layers."""
    result = np.empty((len(x), last.num_neurons))
    widths = [*hidden.widths, last.num_neurons]
    products_per_point = hidden.num_weights + last.num_weights + sum(widths)
    most_per_call = LANES * max(1, PRODUCTS_PER_CALL // (LANES * products_per_point))
    threads = thread_count(len(x), max(LANES, int(most_per_call * _LEAST_SHARE_OF_A_CALL)))
    equal_share = LANES * (1 + len(x) // (LANES * threads))
    points_per_call = min(most_per_call, equal_share)

    ones = np.ones((1, LANES))
    buffers = [(zero_vectors(max(widths[::2])), zero_vectors(max(widths[1::2]))) for _ in range(threads)]

    def run(thread: int, first_of_round: int) -> None:
        start = first_of_round + thread * points_per_call
        part = slice(start, start + points_per_call)
        even, odd = buffers[thread]
        _run_all_layers(hidden.rows, last.rows, x[part], ones, even, odd, result[part])

    for first_of_round in range(0, len(x), threads * points_per_call):
        spread(run, [(thread, first_of_round) for thread in range(threads)])
    return result


@kernel
def _run_all_layers(
    hidden: PackedCSR, last: PackedCSR, x: Floats, ones: Floats, even: Floats, odd: Floats, result: Floats
) -> None:
    """Fill `result`, (n, k), with the outputs at x, (n, d), one point in each lane.

    `even` and `odd` are SIMD vectors that hold the values of the layers in turn, with the inputs in `even`.
    """
    depth = len(hidden.first) - 1
    for start in range(0, len(x), LANES):
        count = min(LANES, len(x) - start)
        source, target = even, odd
        for axis in range(x.shape[1]):
            for lane in range(LANES):
                # Spare lanes repeat the last point.
                source[axis, lane] = x[start + min(lane, count - 1), axis]
        # One call serves the last layer too, since each call is compiled as a copy.
        for layer in range(depth + 1):
            rows, number = (hidden, layer) if layer < depth else (last, 0)
            _run_one_layer(rows, number, ones, source, target)
            source, target = target, source
        for lane in range(count):
            for output in range(result.shape[1]):
                result[start + lane, output] = source[output, lane]


@inlined
def _run_one_layer(rows: PackedCSR, layer: int, ones: Floats, source: Floats, target: Floats) -> None:
    """Set target = activation(weight @ source + bias), for SIMD vectors. `ones` is one vector of ones."""
    indptr = pointer(rows.indptr)
    indices = pointer(rows.indices)
    weights = pointer(rows.data)
    kind, order = rows.codes[layer, 0], rows.codes[layer, 1]
    first_row = rows.first[layer]
    for neuron in range(rows.first[layer + 1] - first_row):
        row = first_row + neuron
        total = scaled(pointer(rows.bias)[row], ones, 0)
        for entry in range(indptr[row], indptr[row + 1]):
            no_unroll()
            total = plus(total, scaled(weights[entry], source, indices[entry]))
        store_activated(target, neuron, total, kind, order)
