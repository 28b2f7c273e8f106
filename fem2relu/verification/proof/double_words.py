"""Sums and products with twice the digits of float64. A number is a *head* and a *tail*, which is below its last digit.

The gates of an MLP multiply x by 1e5 and then by 1e5 again. Rounded to float64, their planes would bound nothing.
A result is off by less than EPS times the sizes of what was rounded, which are often zero.
"""

from typing import Any

from fem2relu.support.arrays import EPS
from fem2relu.support.corner_vectors import fused, sizes
from fem2relu.support.intrinsics import multiply_add
from fem2relu.support.jit import inlined

#: A head and a tail.
Number = tuple[float, float]


@inlined
def exact_sum(a: Any, b: Any) -> tuple[Any, Any]:
    """The head and the tail of a + b, for numbers or vectors, by Knuth's formula."""
    head = a + b
    part_of_b = head - a
    return head, (a - (head - part_of_b)) + (b - part_of_b)


@inlined
def exact_product(a: float, b: float) -> tuple[float, float]:
    """The head and the tail of a · b."""
    head = a * b
    return head, multiply_add(a, b, -head)


@inlined
def add_product(head: Any, tail: Any, weight: float, other_head: Any, other_tail: Any) -> tuple[Any, Any, Any]:
    """One vector plus `weight` times another: a head, a tail that may be long, and the sizes of what was rounded."""
    product = weight * other_head
    head, carry = exact_sum(head, product)
    lost = fused(weight, other_head, -1.0 * product) + carry
    added = fused(weight, other_tail, lost)
    tail = tail + added
    return head, tail, sizes(lost) + sizes(added) + sizes(tail)


@inlined
def between(start: Number, end: Number, share: Number) -> tuple[float, float, float]:
    """start + share · (end − start): its head, its tail, and the sizes of what was rounded."""
    step, step_carry = exact_sum(end[0], -start[0])
    of_tails = end[1] - start[1]
    step_tail = step_carry + of_tails
    product, lost = exact_product(share[0], step)
    head, carry = exact_sum(start[0], product)
    of_share = share[1] * step
    head, tail = exact_sum(head, (carry + lost) + (start[1] + multiply_add(share[0], step_tail, of_share)))
    # No term passes more than five roundings of half an EPS. The product of the tails is left out.
    terms = abs(carry) + abs(lost) + abs(start[1]) + abs(of_share) + share[0] * (abs(step_carry) + abs(of_tails))
    return head, tail, 3 * terms + abs(share[1] * step_tail) * (2 / EPS)
