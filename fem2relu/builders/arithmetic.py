"""Squares and products of signals, entry by entry, by folding the unit interval.

The tooth F(t) = 2t − 4ρ(t − ½) folds [0, 1] onto itself, and t² = 2ρ(t − ½) + F(t)²/4. Applying that at N levels and
then taking F_N for F_N² gives f_N, the broken line through the parabola at the multiples of 2^−N:

    f_N(t) = F_N(t)/4^N + Σ_{n < N} 2ρ(F_n(t) − ½)/4^n,   where F_n is F applied n times.

A product is f_N(|x + y|/2) − f_N(|x − y|/2), at 13 or 14 weights a level. Where a factor is zero the two halves hold
the same numbers, in adjacent columns, so the product is exactly zero in floating point too.

Functions here work on the unit range; scale a signal to fit.
"""

from collections.abc import Sequence
from typing import NamedTuple, overload

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.builders.circuit import Signal, stack
from fem2relu.support.arrays import EPS, Bools, Floats, Ints

#: The error of the slope is then 2^−52, so further levels gain nothing in float64.
MAX_LEVELS = 52

#: An estimate of what rounding adds to the error of one product on the unit range. Folding is exact. The running sum
#: rounds by up to EPS/4 at each of about 27 levels, and those errors do not all have one sign.
ROUNDING = 4 * EPS


@overload
def value_error(levels: int) -> float: ...
@overload
def value_error(levels: Ints | Floats) -> Floats: ...
def value_error(levels: int | Ints | Floats) -> float | Floats:
    """The largest error of a square or a product on the unit range: 4^−(N + 1)."""
    return 0.25 ** (levels + 1)


@overload
def slope_error(levels: int) -> float: ...
@overload
def slope_error(levels: Ints | Floats) -> Floats: ...
def slope_error(levels: int | Ints | Floats) -> float | Floats:
    """The largest error of each partial derivative of a square or a product on the unit range: 2^−N."""
    return 0.5**levels


def levels_for(error: ArrayLike) -> Ints:
    """The fewest levels, from 1 to MAX_LEVELS, whose value error is at most `error`."""
    with np.errstate(divide="ignore"):
        return np.clip(np.ceil(-np.log2(error) / 2 - 1), 1, MAX_LEVELS).astype(int)


def sawtooth(t: Signal, teeth: int, length: float = 1.0) -> Signal:
    """F_n(t), the fold of [0, length] onto itself composed n times: 2^n pieces there, zero outside. Takes n layers."""
    # Only the first fold can see values past `length`, so only it needs a third neuron to stay zero there.
    t = 2 * t.relu() - 4 * (t - length / 2).relu() + 2 * (t - length).relu()
    for _ in range(teeth - 1):
        t = 2 * t.relu() - 4 * (t - length / 2).relu()
    return t


def square(t: Signal, levels: int) -> Signal:
    """f_N(t), which lies between t² and t² + value_error(N) on [0, 1]. Takes N layers."""
    folding = _Folding(0, [t], [])
    for _ in range(levels):
        folding = folding.folded(share_sum=False)
    return sum(folding.sums, folding.teeth[0] * 0.25**levels)


def multiply(x: Signal, y: Signal, levels: ArrayLike | None, *, signed: bool = False) -> Signal:
    """x·y for x and y in [0, 1], or in [−1, 1] if `signed`. Never larger in size than either factor.

    `levels` is one number or one for each entry, and the result lies max(levels) + 2 layers on, in one neuron an
    entry, or two if `signed`. With None the product is exact for factors of any size: a ρ² layer and a ReLU layer.
    """
    if levels is None:
        sum_squared, difference_squared = _halves(x, y, "relu2", signed)
        return _in_neurons(sum_squared - difference_squared, signed)

    levels = np.broadcast_to(levels, len(x))
    folding = _Folding(0, list(_halves(x, y, "relu", signed)), [])
    unfinished = np.arange(len(x))
    # The finished products, by rising level, as one signal once there are any.
    finished: list[Signal] = []
    for level in range(1, levels.max(initial=1) + 1):
        folding = folding.folded(share_sum=not signed)
        ends_here = levels[unfinished] == level
        if ends_here.any() or not len(x):
            products = _in_neurons(folding.difference()[ends_here], signed)
            finished = [stack([*finished, products])]
            folding = folding.of_entries(~ends_here)
            unfinished = unfinished[~ends_here]
    by_level = np.argsort(levels, kind="stable")
    return finished[0][np.argsort(by_level)]


def product(factors: Sequence[Signal], levels: int | None, *, signed: bool = False) -> Signal:
    """The product of p signals of one length, by a balanced tree of `multiply`. See `product_errors`."""
    length = len(factors[0])
    while len(factors) > 1:
        pairs = len(factors) // 2
        products = multiply(stack(factors[:pairs]), stack(factors[pairs : 2 * pairs]), levels, signed=signed)
        left_over = factors[2 * pairs :]
        factors = [*(products[k * length : (k + 1) * length] for k in range(pairs)), *left_over]
    return factors[0]


def product_errors(factors: int, levels: int) -> tuple[float, float]:
    """Bounds on the error of `product` and of each partial derivative, on the unit range and before rounding.

    Values and slopes stay in [−1, 1], so errors add up: over all products, and along one path of the tree.
    """
    value = value_error(levels)
    tree_height = (factors - 1).bit_length()
    return (factors - 1) * value, tree_height * slope_error(levels) + max(factors - 2, 0) * value


def clamped(t: Signal, limit: Signal) -> Signal:
    """t clamped to ±m for a `limit` m ≥ 0, as ρ(2m − ρ(m − t)) − m. Takes two layers, and is exactly 0 where m is."""
    return (2 * limit - (limit - t).relu()).relu() - limit


class _Folding(NamedTuple):
    """The two parts of f_N at N = `level`, for one argument t or for the two of a product."""

    level: int
    #: F_N(t) for each argument.
    teeth: list[Signal]
    #: The sum over n < N for each argument, or a single difference of the two sums. Empty at level 0.
    sums: list[Signal]

    def folded(self, share_sum: bool) -> "_Folding":
        """The next level, one layer on.

        The sum rises with t. So if the first argument is never below the second, the difference of their sums is
        never negative, and with `share_sum` it travels in one neuron.
        """
        wholes = [tooth.relu() for tooth in self.teeth]
        upper_halves = [(tooth - 0.5).relu() for tooth in self.teeth]
        terms = [upper_halves[0] - upper_halves[1]] if share_sum else upper_halves
        sums = [term * (2 * 0.25**self.level) for term in terms]
        if self.sums:
            sums = [new + old.relu() for new, old in zip(sums, self.sums, strict=True)]
        teeth = [2 * whole - 4 * upper for whole, upper in zip(wholes, upper_halves, strict=True)]
        return _Folding(self.level + 1, teeth, sums)

    def difference(self) -> Signal:
        """f_N of the first argument less f_N of the second."""
        teeth = (self.teeth[0] - self.teeth[1]) * 0.25**self.level
        return teeth + (self.sums[0] if len(self.sums) == 1 else self.sums[0] - self.sums[1])

    def of_entries(self, keep: Bools) -> "_Folding":
        return _Folding(self.level, [tooth[keep] for tooth in self.teeth], [total[keep] for total in self.sums])


def _halves(x: Signal, y: Signal, activation: str, signed: bool) -> tuple[Signal, Signal]:
    """|x + y|/2 and |x − y|/2 with "relu", and their squares with "relu2". Unless `signed`, x + y ≥ 0."""
    plus = (x + y) / 2
    minus = (x - y) / 2
    # The neurons are made in this order so that the terms that cancel for a zero factor lie side by side.
    of_sum = plus.activated(activation)
    of_difference = minus.activated(activation)
    if signed:
        of_sum = of_sum + (-plus).activated(activation)
    return of_sum, of_difference + (-minus).activated(activation)


def _in_neurons(values: Signal, signed: bool) -> Signal:
    """The same values one layer on: in one neuron an entry, or in two if they are `signed`."""
    return values.stored() if signed else values.relu()
