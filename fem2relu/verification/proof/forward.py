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
from fem2relu.verification.proof.double_words import add_product, exact_sum
from fem2relu.verification.proof.graphs import HUGE, WALK, GraphStack

#: The `stand_in` of a neuron that is zero on the whole region.
DEAD = -1
#: A corner lies on a kink if the argument there is within this many times its rounding. Kinks often lie on facets.
TOUCHING = 2.0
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
        # The argument at a point inside the region.
        ("centre", float),
        # How far rounding may have moved the entries of `values`. Those up to `touching` count as on the kink.
        ("noise", float),
        ("touching", float),
        # How far the value may be from that of the stand-in, or from the plane if it is folded. Readers take that over.
        ("excess", float),
        # The distance between the bounds, as far as kinks cause it.
        ("gap", float),
        # Those of `backward`: the weight in the sum that is being bounded, and the part that was passed to the sources.
        ("factor", float),
        ("passed", float),
        ("blame", float),
        # That of `gates`.
        ("peak", float),
        # The neuron to read in place of this one: itself, one of which it is a copy, or DEAD.
        ("stand_in", np.int32),
        # Whether it is part of its readers' planes; whether its value is its argument; whether a source has a gap.
        ("is_folded", bool),
        ("is_on", bool),
        ("is_bent", bool),
        # Whether many neurons depend on it; whether it depends on the kink that is to be cut.
        ("is_shared", bool),
        ("follows", bool),
    ],
    align=True,
)


class Enclosures(NamedTuple):
    """What is known of each neuron of one graph."""

    #: (neurons, 4): a lower bound on the argument, an upper bound on the value, and the argument itself.
    low: Floats
    high: Floats
    values: Floats
    #: (neurons,): a record for each.
    facts: np.ndarray
    #: (neurons,) each: room for `count_readers`, in int32, and for `copy_ancestors`.
    readers: Ints
    walk: np.ndarray
    #: (3, 4): room for the sum of `backward`.
    sum: Floats

    @classmethod
    def empty(cls, neurons: int) -> "Enclosures":
        low, high, values = np.empty((3, neurons, NUM_CORNERS))
        facts, readers, walk = (np.empty(neurons, dtype) for dtype in (_FACTS, np.int32, WALK))
        return cls(low, high, values, facts, readers, walk, np.empty((3, NUM_CORNERS)))


@outlined
def enclose(graphs: GraphStack, first: int, count: int, known: Enclosures) -> bool:
    """Fill in `known`, and stop reading neurons that are dead, affine or copies, or are so but for a negligible error.

    Return False if the numbers grow too large. `known` and the graph are then wrong.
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
        tail = read(graphs.tails, row)
        error = errors[row]
        low = high = value = rounded = zero
        floor = ceiling = spread = noise = gaps = centre = sinking = 0.0
        kept = last = 0
        can_rise = can_fall = has_folded = False
        for term in range(starts[row], starts[row + 1]):
            weight = weights[term]
            if weight == 0:
                continue
            source = facts[np.uint32(sources[term])]
            error += abs(weight) * source.excess
            k = source.stand_in
            if k == DEAD:
                # Its excess is not negative. Without this, the excess would triple in each a + ρ(b − a).
                sinking += max(-weight, 0.0) * source.excess
                weights[term] = 0
                continue
            if source.is_folded:
                head = read(graphs.planes, first + k)
                plane, tail, more = add_product(plane, tail, weight, head, read(graphs.tails, first + k))
                rounded = rounded + more
                has_folded = True
                weights[term] = 0
                continue
            source = facts[np.uint32(k)]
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
            centre += weight * max(source.centre, source.floor)
            floor += positive * source.least + negative * source.most
            ceiling += positive * source.most + negative * source.least
            spread += abs(weight) * source.size
            noise += abs(weight) * source.noise
            gaps += source.gap
            can_rise |= (weight > 0) | (source.least < 0)
            can_fall |= (weight < 0) | (source.least < 0)

        if has_folded:
            error += EPS * highest(rounded)
            plane, tail = exact_sum(plane, tail)
            write(graphs.planes, row, plane)
            write(graphs.tails, row, tail)
        error *= ROUNDED_UP
        top = highest(plane)
        bottom = lowest(plane)
        magnitude = spread + max(top, -bottom) + error
        if not magnitude + total(sizes(plane)) < HUGE:
            return False
        pad = error + (kept + 2) * EPS * magnitude
        low = low + plane - constant(pad)
        high = high + plane + constant(pad)
        most = min(highest(high), ceiling + top + pad)
        deepest = max(lowest(low), floor + bottom - pad)
        # A sum whose terms all have one sign keeps it, however it is rounded.
        if not can_rise:
            most = min(most, top + 2 * EPS * abs(top) + error)
        if not can_fall:
            deepest = max(deepest, bottom - 2 * EPS * abs(bottom) - error)

        own = facts[j]
        own.stand_in = j
        own.is_folded = False
        own.excess = 0.0
        is_linear = graphs.is_linear[np.uint64(row)]
        negligible = pointer(graphs.negligible)[row]
        slight = negligible + (TOUCHING + 2) * error
        if not is_linear and most - sinking <= slight:
            own.stand_in = DEAD
            own.excess = max(most - sinking, 0.0)
            continue
        if j < count - 1:
            if kept == 0 and (is_linear or -deepest <= slight):
                # ρ(z + e) − z is the larger of e and −z.
                own.excess = error if is_linear else max(error, -deepest)
                own.is_folded = True
                continue
            if top == 0 == bottom and (is_linear or not can_fall):
                # It passes on a sum of its sources, and stays exactly on if the readers take over its error.
                own.excess = error
                deepest = deepest if is_linear else max(deepest, 0.0)
                error = 0.0
                if kept == 1 and weights[last] == 1:
                    own.stand_in = sources[last]
                    continue

        errors[row] = error
        value = value + plane
        own.centre = centre + total(plane) / NUM_CORNERS
        own.deepest = deepest
        own.floor = -np.inf if is_linear else 0.0
        own.least = max(deepest, own.floor)
        own.most = most
        own.is_on = is_linear or deepest >= 0
        own.slope = 1.0 if is_linear or total(low) > 0 else 0.0
        own.noise = noise + pad
        own.touching = negligible + TOUCHING * (own.noise if kept else error)
        own.is_bent = gaps > 0
        high = larger(high, constant(own.floor))
        own.size = highest(larger(sizes(high), own.slope * sizes(low)))
        is_kinked = not is_linear and min(highest(value), -lowest(value)) > own.touching
        own.gap = total(high - own.slope * low) if is_kinked or own.is_bent else 0.0
        write(known.low, j, low)
        write(known.high, j, high)
        write(known.values, j, value)
    return True
