"""A bound on the output from the last neuron down: each is replaced by a multiple of its argument, plus a penalty.

Unlike the forward bounds, this lets terms cancel, as a does in max(a, b) = a + ρ(b − a), and their errors with them.
The sum that is being rewritten is `known.sum`, plus `factor` times each neuron. All here need `enclose` first.
"""

from typing import Any

import numpy as np

from fem2relu.support.arrays import EPS
from fem2relu.support.corner_vectors import constant, highest, larger, read, sizes, total, write
from fem2relu.support.intrinsics import pointer
from fem2relu.support.jit import inlined, outlined
from fem2relu.verification.proof.double_words import add_product, exact_product, exact_sum
from fem2relu.verification.proof.forward import ROUNDED_UP, Enclosures
from fem2relu.verification.proof.graphs import HUGE, GraphStack

# The rows of `known.sum`: a plane in double words, and an error, which is in the first column.
_HEAD, _TAIL, _ERROR = range(3)


@inlined
def start_sum(known: Enclosures, count: int, sign: float) -> None:
    """Let the sum be `sign` times the output."""
    for j in range(count):
        known.facts[j].factor = 0.0
    known.facts[count - 1].factor = sign
    for row in range(len(known.sum)):
        write(known.sum, row, constant(0.0))


@inlined
def add_error(known: Enclosures, error: float) -> None:
    """Let the sum be off by this much more."""
    known.sum[_ERROR, 0] += error


@inlined
def add_argument(graphs: GraphStack, first: int, known: Enclosures, j: int, factor: float) -> None:
    """Add `factor` times the argument of neuron j to the sum."""
    row = first + j
    error = abs(factor) * pointer(graphs.errors)[row]
    for term in range(pointer(graphs.starts)[row], pointer(graphs.starts)[row + 1]):
        weight = pointer(graphs.weights)[term]
        if weight != 0:
            source = known.facts[np.uint32(pointer(graphs.sources)[term])]
            product, lost = exact_product(factor, weight)
            source.factor, carry = exact_sum(source.factor, product)
            error += (abs(lost) + abs(carry)) * source.size
    head, tail, rounded = add_product(
        read(known.sum, _HEAD), read(known.sum, _TAIL), factor, read(graphs.planes, row), read(graphs.tails, row)
    )
    write(known.sum, _HEAD, head)
    write(known.sum, _TAIL, tail)
    add_error(known, error + EPS * highest(rounded))


@outlined
def replace_by_argument(graphs: GraphStack, first: int, known: Enclosures, j: int) -> None:
    """Put the argument of neuron j in place of its value in the sum."""
    own = known.facts[j]
    add_argument(graphs, first, known, j, own.factor)
    own.factor = 0.0


@inlined
def penalty(known: Enclosures, j: int) -> Any:
    """An upper bound on factor · ρ(z) − passed · z for a neuron with 0 ≤ passed ≤ factor. That is convex in z."""
    own = known.facts[j]
    low = read(known.low, j)
    at_low = own.factor * larger(low, constant(0.0)) - own.passed * low
    by_corner = larger(at_low, (own.factor - own.passed) * read(known.high, j))
    overall = constant(max(-own.passed * own.deepest, (own.factor - own.passed) * own.most))
    return by_corner if total(by_corner) <= total(overall) else overall


@outlined
def upper_bound(graphs: GraphStack, first: int, count: int, known: Enclosures, sign: float) -> tuple[Any, float]:
    """An upper bound on `sign` times the output at the corners, and how much of it is there for rounding."""
    start_sum(known, count, sign)
    penalties = constant(0.0)
    error = 0.0
    for j in range(count - 1, -1, -1):
        own = known.facts[j]
        if own.factor == 0:
            continue
        if own.is_on:
            own.passed = own.factor
        elif own.factor < 0:
            # ρ(z) is at least z and at least 0. The one that is exact at the centre follows the largest of a maximum.
            own.passed = own.factor if own.centre > 0 else 0.0
        else:
            own.passed = own.factor * (own.most / (own.most - own.deepest))
            penalties = penalties + penalty(known, j)
            terms = own.passed * highest(sizes(read(known.low, j))) + own.factor * own.size
            error += EPS * (3 * terms + highest(sizes(penalties)))
        if own.passed != 0:
            add_argument(graphs, first, known, j, own.passed)
    plane = read(known.sum, _HEAD) + read(known.sum, _TAIL)
    error = ROUNDED_UP * (error + known.sum[_ERROR, 0])
    # Each corner gets its own padding, since a steep plane may be far below zero at the others.
    rounding = 3 * EPS * (sizes(plane) + sizes(penalties)) + constant(error)
    if not total(rounding) < EPS * HUGE:
        return constant(np.inf), 0.0
    return plane + penalties + rounding, highest(rounding)


@outlined
def set_output(graphs: GraphStack, first: int, count: int, known: Enclosures) -> None:
    """Make the sum the output of the last graph."""
    output = first + count - 1
    end = graphs.starts[output]
    for j in range(count - 1):
        if known.facts[j].factor != 0:
            graphs.sources[end] = j
            graphs.weights[end] = known.facts[j].factor
            end += 1
    graphs.starts[output + 1] = end
    head, tail = exact_sum(read(known.sum, _HEAD), read(known.sum, _TAIL))
    write(graphs.planes, output, head)
    write(graphs.tails, output, tail)
    graphs.errors[output] = ROUNDED_UP * known.sum[_ERROR, 0]
