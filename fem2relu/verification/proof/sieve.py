"""A quick pass that finds the neurons which are zero in all of a box or a simplex.

It bounds each neuron by a number at each corner, as `forward` does. But it changes no neuron and keeps little, so it is
several times faster, and it takes any number of corners: a box in space has eight.
"""

from typing import NamedTuple

import numpy as np

from fem2relu.support.arrays import EPS, Floats, Ints
from fem2relu.support.corner_vectors import NUM_CORNERS, constant, fused, highest, larger, lowest, read, total, write
from fem2relu.support.intrinsics import pointer
from fem2relu.support.jit import kernel
from fem2relu.verification.proof.graphs import HUGE, GraphStack, add_readers, copy_needed

# The vectors that hold the corners of a box in space.
_MOST_VECTORS = 2
# The readers of a dead neuron are counted from here, so that their number stays negative.
_DEAD = np.iinfo(np.int32).min


class Sieve(NamedTuple):
    """Room for the pass."""

    #: (neurons · 4, 4): for each neuron and each four corners, a lower and then an upper bound on its value.
    bounds: Floats
    #: (neurons,): the largest size of those.
    sizes: Floats
    #: (neurons,) int32: negative for the dead.
    readers: Ints

    @classmethod
    def empty(cls, neurons: int) -> "Sieve":
        return cls(np.empty((2 * _MOST_VECTORS * neurons, NUM_CORNERS)), np.empty(neurons), np.empty(neurons, np.int32))


@kernel
def mark_dead(graphs: GraphStack, first: int, count: int, corners: Floats, sieve: Sieve) -> tuple[float, float]:
    """Fill in the sieve for a graph whose planes are still its biases. Return the least and the most of its output.

    `corners` is (up to 8, d).
    """
    starts = pointer(graphs.starts)
    sources = pointer(graphs.sources)
    weights = pointer(graphs.weights)
    sizes = pointer(sieve.sizes)
    bounds = sieve.bounds
    num_corners, dim = corners.shape
    stride = 2 * ((num_corners + NUM_CORNERS - 1) // NUM_CORNERS)
    least = most = 0.0
    for j in range(count):
        row = first + j
        bias = pointer(graphs.planes)[NUM_CORNERS * row]
        least = np.inf
        most = -np.inf
        lean = 0.0
        can_rise = bias > 0
        for place in range(0, stride, 2):
            low = high = constant(bias)
            if j < dim:
                for lane in range(NUM_CORNERS):
                    bounds[stride * j + place, lane] = corners[min(place // 2 * NUM_CORNERS + lane, num_corners - 1), j]
                low = high = read(bounds, stride * j + place)
            magnitude = abs(bias)
            for term in range(starts[row], starts[row + 1]):
                k = sources[term]
                weight = weights[term]
                is_negative = weight < 0
                low = fused(weight, read(bounds, stride * k + place + is_negative), low)
                high = fused(weight, read(bounds, stride * k + place + 1 - is_negative), high)
                magnitude += abs(weight) * sizes[k]
                can_rise |= (sizes[k] > 0) & ((weight > 0) | graphs.is_linear[np.uint64(first + k)])
            if not magnitude < HUGE:
                for k in range(j, count):
                    sieve.readers[k] = 0
                return -np.inf, np.inf
            pad = constant((starts[row + 1] - starts[row] + 1) * EPS * magnitude)
            write(bounds, stride * j + place, low - pad)
            write(bounds, stride * j + place + 1, high + pad)
            least = min(least, lowest(low - pad))
            most = max(most, highest(high + pad))
            lean += total(low)

        is_linear = graphs.is_linear[np.uint64(row)]
        is_dead = (most <= 0 or not can_rise) and not is_linear
        pointer(sieve.readers)[j] = _DEAD if is_dead else 0
        # ρ(z) is at least z and at least 0, and it is convex.
        slope = 1.0 if is_linear or (lean > 0 and not is_dead) else 0.0
        floor = constant(-np.inf if is_linear else 0.0)
        alive = 0.0 if is_dead else 1.0
        sizes[j] = alive * max(most, -slope * least)
        for place in range(stride * j, stride * (j + 1), 2):
            write(bounds, place, slope * read(bounds, place))
            write(bounds, place + 1, larger(alive * read(bounds, place + 1), floor))
    return least, most


@kernel
def narrow(graphs: GraphStack, first: int, count: int, corners: Floats, sieve: Sieve) -> tuple[int, float, float]:
    """Put what matters of the last graph on a region after it. Return its rows, and the range of its output."""
    least, most = mark_dead(graphs, first, count, corners, sieve)
    for axis in range(corners.shape[1]):
        sieve.readers[axis] = 1
    add_readers(graphs, first, count, sieve.readers)
    return copy_needed(graphs, first, count, sieve.readers, first + count), least, most
