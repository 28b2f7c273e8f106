"""Monomials of the colour sums as a shared tree of products, and bounds on their errors.

Each monomial is the product of two halves with nearly equal exponents. Those peak where it does, so after scaling
each by its maximum a product loses little, whatever the degree. Nothing here depends on the mesh.

A slope is the root mean square, over a cell, of the gradient within the plane of barycentric coordinates.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise, permutations
from math import factorial, prod, sqrt
from typing import NamedTuple

import numpy as np

from fem2relu.builders.arithmetic import ROUNDING, slope_error, value_error
from fem2relu.compiler.polynomials.groups import Colours
from fem2relu.support.arrays import Floats, Ints


class Variable(NamedTuple):
    """The larger, or the `least`, of Φ of the last colour and the least Φ of the others. Of one colour, its Φ.

    The product of all Φ of some colours is their `least` times the larger of each prefix of two or more.
    """

    least: bool
    colours: Colours


#: The factors in order, with repeats.
Monomial = tuple[Variable, ...]


class Errors(NamedTuple):
    """Bounds for each entry of a tree, as the network computes it."""

    range: Floats  #: on its value
    value: Floats  #: on the error of its value
    slope: Floats  #: on the slope of its error
    edge: Floats  #: on its error divided by any one of its factors


class Tree:
    """The variables, then all products by stage. Entry n is entry left[n] times entry right[n].

    A `least` variable is multiplied last, so that the caller can put coefficients on it.
    """

    def __init__(self, wanted: Sequence[Monomial], dim: int) -> None:
        stages: dict[Monomial, int] = {}
        for monomial in wanted:
            _add(monomial, stages)
        self.entries = sorted(stages, key=stages.__getitem__)
        number = {monomial: n for n, monomial in enumerate(self.entries)}
        self.roots = np.array([number[monomial] for monomial in wanted], int)
        halves = [_halves(monomial) if len(monomial) > 1 else (monomial, monomial) for monomial in self.entries]
        self.left, self.right = np.array([[number[half] for half in pair] for pair in halves], int).T
        ends = np.cumsum(np.bincount(list(stages.values()))).tolist()
        self.variables = [monomial[0] for monomial in self.entries[: ends[0]]]
        self.stages = [np.arange(start, stop) for start, stop in pairwise(ends)]
        self.peak, self.slope = np.array([_peak_and_slope(monomial, dim) for monomial in self.entries]).T
        for n, left, right in self._products():
            by_parts = self.slope[left] * self.peak[right] + self.peak[left] * self.slope[right]
            self.slope[n] = np.minimum(self.slope[n], by_parts)
            self.peak[n] = np.minimum(self.peak[n], self.peak[left] * self.peak[right])

    def errors(self, levels: Ints | None) -> Errors:
        """The bounds with these levels for each entry, or with exact products."""
        own_value, own_slope = np.full((2, len(self.entries)), ROUNDING)
        if levels is not None:
            own_value, own_slope = own_value + value_error(levels), own_slope + slope_error(levels)
        top, ratio = self.peak.copy(), np.ones(len(self.entries))
        value, slope, edge = np.zeros((3, len(self.entries)))
        for n, a, b in self._products():
            value[n] = own_value[n] * top[a] * top[b] + value[a] * top[b] + self.peak[a] * value[b]
            top[n] = np.minimum(self.peak[n] + value[n], top[a] * top[b])
            slope[n] = own_slope[n] * np.hypot((self.slope[a] + slope[a]) * top[b], (self.slope[b] + slope[b]) * top[a])
            # A computed product never exceeds a factor, so it is at most `ratio` times each of its variables.
            ratio[n] = np.maximum(ratio[a] * top[b], ratio[b] * top[a])
            for one, other in (a, b), (b, a):
                slope[n] += slope[one] * top[other] + self.slope[one] * value[other]
                edge[n] = np.maximum(edge[n], edge[one] * self.peak[other] + ratio[one] * value[other])
            edge[n] += own_slope[n] * ratio[n]
        return Errors(top, value, slope, edge)

    def influences(self, weights: Floats, of_slope: bool) -> Floats:
        """To first order, what a unit error in each product adds to Σ weights · (the errors of the roots)."""
        reach, own = np.bincount(self.roots, weights, len(self.entries)), np.zeros(len(self.entries))
        for n, a, b in reversed(list(self._products())):
            np.add.at(reach, a, reach[n] * self.peak[b])
            np.add.at(reach, b, reach[n] * self.peak[a])
            slope = np.hypot(self.slope[a] * self.peak[b], self.slope[b] * self.peak[a])
            own[n] = reach[n] * (slope if of_slope else self.peak[a] * self.peak[b])
        return own

    def _products(self) -> Iterator[tuple[Ints, Ints, Ints]]:
        return ((stage, self.left[stage], self.right[stage]) for stage in self.stages)


def monomial(colours: Colours, exponents: Sequence[int], *, least_apart: bool) -> Monomial:
    """Π Φ_a^exponent. With `least_apart`, one of each Φ is rewritten so that the least of them is a factor."""
    plain = [Variable(False, (a,)) for a, n in zip(colours, exponents, strict=True) for _ in range(n - least_apart)]
    if not least_apart:
        return tuple(plain)
    return (*plain, *(Variable(False, colours[:k]) for k in range(2, len(colours) + 1)), Variable(True, colours))


def _halves(monomial: Monomial) -> tuple[Monomial, Monomial]:
    return (monomial[-1:], monomial[:-1]) if monomial[-1].least else (monomial[::2], monomial[1::2])


def _add(monomial: Monomial, stages: dict[Monomial, int]) -> int:
    if monomial not in stages:
        stages[monomial] = 1 + max(_add(half, stages) for half in _halves(monomial)) if len(monomial) > 1 else 0
    return stages[monomial]


def _peak_and_slope(monomial: Monomial, dim: int) -> tuple[float, float]:
    """Wherever the Φ keep their order, this is a plain monomial. The bounds cover all orders."""
    if len(monomial) == 1:
        return 1 / len(monomial[0].colours) if monomial[0].least else 1.0, sqrt(dim / (dim + 1))
    plain = [variable.colours[0] for variable in monomial if len(variable.colours) == 1]
    forms = {frozenset(Counter([*plain, *chosen]).items()) for chosen in _choices(monomial[len(plain) :])}
    peaks, squares = zip(*(_plain_bounds(tuple(sorted(n for _, n in form)), dim) for form in forms), strict=True)
    return max(peaks), sqrt(sum(squares))


@cache
def _choices(variables: Monomial) -> set[Colours]:
    """The colours that these variables can stand for at one point."""

    def chosen(variable: Variable, order: Colours) -> int:
        pair = min(variable.colours[:-1], key=order.index), variable.colours[-1]
        return (min if variable.least else max)(pair, key=order.index)

    orders = permutations({a for variable in variables for a in variable.colours})
    return {tuple(chosen(variable, order) for variable in variables) for order in orders}


@cache
def _plain_bounds(exponents: tuple[int, ...], dim: int) -> tuple[float, float]:
    """The maximum of λ^α on a simplex, and its squared slope, from the mean d!·γ!/(|γ| + d)! of λ^γ."""
    degree = sum(exponents)
    doubled = prod(factorial(2 * n) for n in exponents) * factorial(dim) / factorial(2 * degree - 2 + dim)
    # The mean of ∂_a λ^α · ∂_b λ^α is `doubled` times 1/4, or times α_a/(4α_a − 2) where a = b.
    own, count = sum(n / (4 * n - 2) for n in exponents), len(exponents)
    return prod((n / degree) ** n for n in exponents), doubled * (own - (own + count * (count - 1) / 4) / (dim + 1))
