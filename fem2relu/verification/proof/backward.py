"""A bound on the output from the last neuron down: each is replaced by a multiple of its argument, plus a penalty.

Unlike the forward bounds, this lets terms cancel, as a does in max(a, b) = a + ρ(b − a), and their errors with them.
The sum that is being rewritten is a plane, an error, and the `factor` of each neuron. All here need `enclose` first.
"""

from typing import Any

import numpy as np

from fem2relu.support.arrays import EPS
from fem2relu.support.corner_vectors import constant, fused, highest, larger, read, sizes, total, write
from fem2relu.support.intrinsics import pointer
from fem2relu.support.jit import inlined, outlined
from fem2relu.verification.proof.double_words import exact_product, exact_sum
from fem2relu.verification.proof.forward import ROUNDED_UP, Enclosures
from fem2relu.verification.proof.graphs import HUGE, GraphStack


@inlined
def start_sum(known: Enclosures, count: int, sign: float) -> None:
    """Let the sum be `sign` times the output."""
    for j in range(count):
        known.facts[j].factor = 0.0
    known.facts[count - 1].factor = sign


@inlined
def add_argument(
    graphs: GraphStack, first: int, known: Enclosures, j: int, factor: float, plane: Any
) -> tuple[Any, float]:
    """Add `factor` times the argument of neuron j to the sum. Return its new plane, and what its error gains."""
    row = first + j
    error = abs(factor) * pointer(graphs.errors)[row]
    for term in range(pointer(graphs.starts)[row], pointer(graphs.starts)[row + 1]):
        weight = pointer(graphs.weights)[term]
        if weight != 0:
            source = known.facts[np.uint32(pointer(graphs.sources)[term])]
            product, lost = exact_product(factor, weight)
            source.factor, carry = exact_sum(source.factor, product)
            error += (abs(lost) + abs(carry)) * source.size
    head = read(graphs.planes, row)
    plane = fused(factor, head, plane)
    return plane, error + EPS * highest(fused(abs(factor), sizes(head), sizes(plane)))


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
    plane = constant(0.0)
    error = 0.0
    for j in range(count - 1, -1, -1):
        own = known.facts[j]
        if own.factor == 0:
            continue
        if own.is_on:
            own.passed = own.factor
        elif own.factor < 0:
            # ρ(z) is at least z and at least 0.
            own.passed = own.factor if total(read(known.values, j)) > 0 else 0.0
        else:
            own.passed = own.factor * (own.most / (own.most - own.deepest))
            plane = plane + penalty(known, j)
            terms = own.passed * highest(sizes(read(known.low, j))) + own.factor * own.size
            error += EPS * (3 * terms + highest(sizes(plane)))
        if own.passed != 0:
            plane, gained = add_argument(graphs, first, known, j, own.passed, plane)
            error += gained
    error = ROUNDED_UP * error + EPS * highest(sizes(plane))
    if not error + total(sizes(plane)) < HUGE:
        return constant(np.inf), 0.0
    return plane + constant(error), error


@outlined
def set_output(graphs: GraphStack, first: int, count: int, known: Enclosures, plane: Any, error: float) -> None:
    """Make the sum the output of the last graph."""
    output = first + count - 1
    end = graphs.starts[output]
    for j in range(count - 1):
        if known.facts[j].factor != 0:
            graphs.sources[end] = j
            graphs.weights[end] = known.facts[j].factor
            end += 1
    graphs.starts[output + 1] = end
    write(graphs.planes, output, plane)
    write(graphs.tails, output, constant(0.0))
    graphs.errors[output] = ROUNDED_UP * error
