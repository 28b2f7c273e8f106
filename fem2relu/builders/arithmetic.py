"""Squares and products of signals, entry by entry, by folding the unit interval.

The tooth F(t) = 2t − 4ρ(t − ½) folds [0, 1] onto itself, and t² = 2ρ(t − ½) + F(t)²/4. Applying that N times and
then taking F_N for F_N² gives f_N, the broken line through the parabola at the multiples of 2^−N. A product is
f_N(|x + y|/2) − f_N(|x − y|/2), at 13 or 14 weights a level.

Where a factor is zero the two halves hold the same numbers, in adjacent columns, so the product is exactly zero in
floating point too. Functions here work on the unit range; scale a signal to fit.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.builders.circuit import Signal, stack
from fem2relu.support.arrays import EPS, Ints

# Further levels gain nothing in float64, even for the gradient.
MAX_LEVELS = 52

# What rounding adds to the error of one product on the unit range. Folding is exact; only the running sum rounds.
ROUNDING = 4 * EPS


def value_error(levels: ArrayLike) -> Any:
    """The largest error of a square or a product on the unit range: 4^−(N + 1)."""
    return 0.25 ** (np.asarray(levels) + 1)


def slope_error(levels: ArrayLike) -> Any:
    """The largest error of each partial derivative of a square or a product on the unit range: 2^−N."""
    return 0.5 ** np.asarray(levels)


def levels_for(error: ArrayLike) -> Ints:
    """The fewest levels, from 1 to MAX_LEVELS, whose value error is at most `error`."""
    with np.errstate(divide="ignore"):
        return np.clip(np.ceil(-np.log2(error) / 2 - 1), 1, MAX_LEVELS).astype(int)


def sawtooth(t: Signal, teeth: int, length: float = 1.0) -> Signal:
    """F_n(t), the fold of [0, length] onto itself composed n times: 2^n pieces there, zero outside. Takes n layers."""
    t = 2 * t.relu() - 4 * (t - length / 2).relu() + 2 * (t - length).relu()
    for _ in range(teeth - 1):
        t = 2 * t.relu() - 4 * (t - length / 2).relu()
    return t


def square(t: Signal, levels: int) -> Signal:
    """f_N(t), which lies between t² and t² + value_error(N) on [0, 1]. Takes N layers."""
    teeth, sums = [t], list[Signal]()
    for level in range(levels):
        teeth, sums = _folded(teeth, sums, level, shared=False)
    return sum(sums, teeth[0] * 0.25**levels)


def multiply(x: Signal, y: Signal, levels: ArrayLike | None, *, signed: bool = False) -> Signal:
    """x·y for x and y in [0, 1], or in [−1, 1] if `signed`. Never larger in size than either factor.

    `levels` is one number or one for each entry, and the result lies max(levels) + 2 layers on, in one neuron an
    entry, or two if `signed`. With None the product is exact for factors of any size: a ρ² layer and a ReLU layer.
    """
    plus, minus = (x + y) / 2, (x - y) / 2
    store: Callable[[Signal], Signal] = Signal.stored if signed else Signal.relu
    activation = "relu2" if levels is None else "relu"
    # The order sets the terms that cancel side by side.
    first, second = plus.activated(activation), minus.activated(activation)
    if signed:
        first = first + (-plus).activated(activation)
    second = second + (-minus).activated(activation)
    if levels is None:
        return store(first - second)

    levels = np.broadcast_to(levels, len(x))
    teeth, sums, going, done = [first, second], list[Signal](), np.arange(len(x)), list[Signal]()
    for level in range(1, levels.max(initial=1) + 1):
        teeth, sums = _folded(teeth, sums, level - 1, shared=not signed)
        ends = levels[going] == level
        if ends.any() or not len(going):
            total = (teeth[0] - teeth[1]) * 0.25**level + (sums[0] - sums[1] if signed else sums[0])
            done = [stack([*done, store(total[ends])])]
            teeth, sums, going = [t[~ends] for t in teeth], [s[~ends] for s in sums], going[~ends]
    return done[0][np.argsort(np.argsort(levels, kind="stable"))]


def product(factors: Sequence[Signal], levels: int | None, *, signed: bool = False) -> Signal:
    """The product of p signals of one length, by a balanced tree of `multiply`. See `product_errors`."""
    count, factors = len(factors[0]), list(factors)
    while len(factors) > 1:
        pairs = len(factors) // 2
        both = multiply(stack(factors[:pairs]), stack(factors[pairs : 2 * pairs]), levels, signed=signed)
        factors = [both[k * count : (k + 1) * count] for k in range(pairs)] + factors[2 * pairs :]
    return factors[0]


def product_errors(factors: int, levels: int) -> tuple[float, float]:
    """Bounds on the error of `product` and of each partial derivative, on the unit range and before rounding.

    Values and slopes stay in [−1, 1], so errors add up: over all products, and along one path of the tree.
    """
    value, height = float(value_error(levels)), (factors - 1).bit_length()
    return (factors - 1) * value, height * float(slope_error(levels)) + max(factors - 2, 0) * value


def _folded(teeth: list[Signal], sums: list[Signal], level: int, shared: bool) -> tuple[list[Signal], list[Signal]]:
    """One more level for each tooth. The sums rise with t, so two ordered teeth can share one for their difference."""
    lows, highs = [t.relu() for t in teeth], [(t - 0.5).relu() for t in teeth]
    gains = [gain * (2 * 0.25**level) for gain in ([highs[0] - highs[1]] if shared else highs)]
    if sums:
        gains = [gain + total.relu() for gain, total in zip(gains, sums, strict=True)]
    return [2 * low - 4 * high for low, high in zip(lows, highs, strict=True)], gains
