"""Bounds on every neuron of a graph, from the inputs on, and the simplifications that they allow.

A bound is a number at each corner: at the point Σ θ_v · c_v, it is Σ θ_v times those. Since ρ is convex, ρ of an upper
bound at the corners is an upper bound again. Each sum is padded by twice what its rounding can be.
"""

from typing import NamedTuple

import numpy as np

from fem2relu.support.arrays import EPS, Floats, Ints
from fem2relu.support.corner_vectors import (
    NUM_CORNERS,
    constant,
    fused,
    highest,
    larger,
    lowest,
    read,
    sizes,
    total,
    write,
)
from fem2relu.support.intrinsics import pointer
from fem2relu.support.jit import outlined
from fem2relu.verification.proof.graphs import GraphStack

#: The `stand_in` of a neuron that is zero on the whole region.
DEAD = -1
#: A corner lies on a kink if the argument there is within this many times its rounding. Kinks often lie on facets.
TOUCHING = 2.0
#: An affine neuron is folded into its readers up to this error. A larger one stays apart, so that it can cancel.
FOLDED_ERROR = 1e-11
#: Products of two numbers below this cannot overflow.
HUGE = 1e150
#: A sum of errors is rounded too. This factor covers that, for any number of terms that int32 can count.
ROUNDED_UP = 1 + 2.0**-20

_FACTS = np.dtype(
    [
        # The value lies between `least` and `most`, and its size is at most `size`. The argument is at least `deepest`.
        ("least", float),
        ("most", float),
        ("size", float),
        ("deepest", float),
        # The value is at least `slope` times the argument, and at least `floor`, which is 0 or −∞.
        ("slope", float),
        ("floor", float),
        # How far rounding may have moved the entries of `values`.
        ("noise", float),
        # The distance between the bounds, as far as kinks cause it.
        ("gap", float),
        # Those of `backward`: the weight in the sum that is being bounded, and the part that was passed to the sources.
        ("factor", float),
        ("passed", float),
        ("blame", float),
        # The neuron to read in place of this one: itself, one of which it is a copy, or DEAD.
        ("stand_in", np.int32),
        # Whether it is part of its readers' planes; whether its value is its argument; whether a source has a gap.
        ("is_folded", bool),
        ("is_on", bool),
        ("is_bent", bool),
        # Whether many neurons depend on it.
        ("is_shared", bool),
    ]
)


class Enclosures(NamedTuple):
    """What is known of each neuron of one graph."""

    #: (neurons, 4): a lower bound on the argument, an upper bound on the value, and the argument itself.
    low: Floats
    high: Floats
    values: Floats
    #: (neurons,): a record for each.
    facts: np.ndarray
    #: (neurons,) int32: room for `count_readers`.
    readers: Ints

    @classmethod
    def empty(cls, neurons: int) -> "Enclosures":
        low, high, values = np.empty((3, neurons, NUM_CORNERS))
        return cls(low, high, values, np.empty(neurons, _FACTS), np.empty(neurons, np.int32))


@outlined
def enclose(graphs: GraphStack, first: int, count: int, known: Enclosures, fold_up_to: float) -> bool:
    """Fill in `known`, and stop reading neurons that are dead, copies, or affine with an error up to `fold_up_to`.

    Return False if the numbers grow too large. The graph is then still right, but `known` is not.
    """
    starts = pointer(graphs.starts)
    sources = pointer(graphs.sources)
    weights = pointer(graphs.weights)
    errors = pointer(graphs.errors)
    facts = known.facts
    zero = constant(0.0)
    for j in range(count):
        row = first + j
        plane = read(graphs.planes, row)
        error = errors[row]
        low = high = value = partial_sums = zero
        floor = ceiling = spread = noise = gaps = 0.0
        kept = last = 0
        can_rise = can_fall = False
        for term in range(starts[row], starts[row + 1]):
            weight = weights[term]
            k = facts[np.uint32(sources[term])].stand_in
            if k == DEAD or weight == 0:
                weights[term] = 0
                continue
            source = facts[np.uint32(k)]
            if source.is_folded:
                plane = fused(weight, read(graphs.planes, first + k), plane)
                partial_sums = partial_sums + sizes(plane)
                error += ROUNDED_UP * abs(weight) * errors[first + k]
                weights[term] = 0
                continue
            sources[term] = k
            kept += 1
            last = term
            positive = weight if weight > 0 else 0.0
            negative = weight - positive
            below = source.slope * read(known.low, k)
            above = read(known.high, k)
            low = low + fused(positive, below, negative * above)
            high = high + fused(positive, above, negative * below)
            value = fused(weight, larger(read(known.values, k), constant(source.floor)), value)
            floor += positive * source.least + negative * source.most
            ceiling += positive * source.most + negative * source.least
            spread += abs(weight) * source.size
            noise += abs(weight) * source.noise
            gaps += source.gap
            can_rise |= (weight > 0) | (source.least < 0)
            can_fall |= (weight < 0) | (source.least < 0)

        error += EPS * highest(partial_sums)
        write(graphs.planes, row, plane)
        errors[row] = error
        own = facts[j]
        own.stand_in = j
        own.is_folded = False
        top = highest(plane)
        bottom = lowest(plane)
        magnitude = spread + max(top, -bottom) + error
        if not magnitude + total(sizes(plane)) < HUGE:
            return False
        is_linear = graphs.is_linear[row]
        pad = error + (kept + 2) * EPS * magnitude
        low = low + plane - constant(pad)
        high = high + plane + constant(pad)
        most = min(highest(high), ceiling + top + pad)
        if not is_linear and (most <= 0 or not (can_rise or top > -error)):
            own.stand_in = DEAD
            continue
        if j < count - 1:
            is_bare = top == 0 and bottom == 0 and error == 0
            if is_bare and kept == 1 and weights[last] == 1 and (is_linear or not can_fall):
                own.stand_in = sources[last]
                continue
            if kept == 0 and error <= fold_up_to and (is_linear or -bottom <= TOUCHING * error < top):
                # ρ(z + e) − z is the larger of e and −z.
                errors[row] = error if is_linear else max(error, -bottom)
                own.is_folded = True
                continue

        value = value + plane
        own.deepest = max(lowest(low), floor + bottom - pad) if can_fall or bottom < error else 0.0
        own.deepest = max(own.deepest, lowest(low), floor + bottom - pad)
        own.floor = -np.inf if is_linear else 0.0
        own.least = max(own.deepest, own.floor)
        own.most = most
        own.is_on = is_linear or own.deepest >= 0
        own.slope = 1.0 if is_linear or total(low) > 0 else 0.0
        own.noise = noise + pad
        own.is_bent = gaps > 0
        high = larger(high, constant(own.floor))
        own.size = highest(larger(sizes(high), own.slope * sizes(low)))
        is_kinked = not is_linear and min(highest(value), -lowest(value)) > TOUCHING * own.noise
        own.gap = total(high - own.slope * low) if is_kinked or own.is_bent else 0.0
        write(known.low, j, low)
        write(known.high, j, high)
        write(known.values, j, value)
    return True
