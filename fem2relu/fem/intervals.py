"""Interval arithmetic that also tells how far a function is from being smooth, on many boxes at once.

Sampling can miss a narrow feature, but a range cannot. Each operation therefore bounds its result on each box, and
says whether a quadrature rule can follow it there. A step that the box straddles cannot be followed, nor an
exponential whose argument spans too much. That part of the result is its roughness, and later operations pass it on.

Rounding is not directed: the bounds guide quadrature, which has no use for their last digit.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from fem2relu.support.arrays import Bools, Floats

# Where a function is smooth on a range, its slope stays within about this factor of the mean slope.
_SLOPE_SPREAD = 8
# Products of up to this many smooth factors count as smooth. More can make a narrow peak, as (4x(1 − x))^200 does.
_MAX_SMOOTH_FACTORS = 12
# A range that crosses a threshold by this share of the threshold only touches it. Meshers write 0.5 as 0.499999999998.
_TOUCHING = 1e-10


class Enclosure(NamedTuple):
    """What is known of a function on each of n boxes. The arrays broadcast to (n,), and may be infinite."""

    low: Floats
    high: Floats
    #: About the most by which the function differs from one that is smooth on the box. Zero if it is smooth itself.
    roughness: Floats
    #: How many smooth factors it is a product of.
    factors: float = 1

    @classmethod
    def exactly(cls, value: float) -> "Enclosure":
        number = np.asarray(value, float)
        return cls(number, number, np.zeros(()), factors=0)

    @property
    def width(self) -> Floats:
        return self.high - self.low

    @property
    def least_size(self) -> Floats:
        """The least absolute value."""
        return np.maximum(np.maximum(self.low, -self.high), 0)

    @property
    def largest_size(self) -> Floats:
        """The largest absolute value."""
        return np.maximum(-self.low, self.high)


def _enclosure(low: Floats, high: Floats, roughness: Floats, factors: float = 1) -> Enclosure:
    """An enclosure in which NaN, as from inf − inf, has become the widest bound."""
    low = np.fmax(low, -np.inf)
    high = np.fmin(high, np.inf)
    return Enclosure(low, high, np.fmin(np.fmin(roughness, high - low), np.inf), factors)


def _composed(low: Floats, high: Floats, is_smooth: Bools, *arguments: Enclosure) -> Enclosure:
    """A function of `arguments` that ranges from `low` to `high`. Where it is smooth it passes their roughness on."""
    rough_share = sum(np.where(a.roughness > 0, _SLOPE_SPREAD * a.roughness / a.width, 0) for a in arguments)
    share = np.where(is_smooth, np.fmin(rough_share, 1), 1)
    return _enclosure(low, high, _times(share, high - low), max(a.factors for a in arguments))


def _times(a: Floats, b: Floats) -> Floats:
    """a·b, where 0·inf is 0."""
    product = a * b
    return np.where(np.isnan(product), 0, product)


def negative(a: Enclosure) -> Enclosure:
    return a._replace(low=-a.high, high=-a.low)


def add(a: Enclosure, b: Enclosure) -> Enclosure:
    return _enclosure(a.low + b.low, a.high + b.high, a.roughness + b.roughness, max(a.factors, b.factors))


def subtract(a: Enclosure, b: Enclosure) -> Enclosure:
    return add(a, negative(b))


def maximum(a: Enclosure, b: Enclosure) -> Enclosure:
    overlap = np.minimum(a.high - b.low, b.high - a.low)
    with_kink = overlap + np.maximum(a.roughness, b.roughness)
    roughness = np.where(a.low >= b.high, a.roughness, np.where(b.low >= a.high, b.roughness, with_kink))
    return _enclosure(np.maximum(a.low, b.low), np.maximum(a.high, b.high), roughness, max(a.factors, b.factors))


def minimum(a: Enclosure, b: Enclosure) -> Enclosure:
    return negative(maximum(negative(a), negative(b)))


def absolute(a: Enclosure) -> Enclosure:
    return maximum(a, negative(a))._replace(low=a.least_size)


def _condition(is_true: Bools, is_false: Bools) -> Enclosure:
    """1 where a condition holds on all of a box, 0 where on none of it, and a step from 0 to 1 elsewhere."""
    low = 1.0 * is_true
    high = 1.0 * (is_true | ~is_false)
    return Enclosure(low, high, high - low, factors=0)


def less(a: Enclosure, b: Enclosure, *, or_equal: bool = False) -> Enclosure:
    """a < b or a ≤ b. A smooth function that only touches the other does so on no volume, which decides the box."""
    gap = subtract(b, a)
    slack = _TOUCHING * np.maximum(a.least_size, b.least_size)
    may_touch = (gap.roughness == 0) & (gap.width > 2 * slack)
    is_true = (gap.low >= 0 if or_equal else gap.low > 0) | (may_touch & (gap.low >= -slack))
    is_false = (gap.high < 0 if or_equal else gap.high <= 0) | (may_touch & (gap.high <= slack))
    return _condition(is_true, is_false)


def equal(a: Enclosure, b: Enclosure) -> Enclosure:
    return minimum(less(a, b, or_equal=True), less(b, a, or_equal=True))


def logical_not(a: Enclosure) -> Enclosure:
    return equal(a, Enclosure.exactly(0))


def logical_or(a: Enclosure, b: Enclosure) -> Enclosure:
    return logical_not(minimum(logical_not(a), logical_not(b)))


def logical_and(a: Enclosure, b: Enclosure) -> Enclosure:
    return logical_not(maximum(logical_not(a), logical_not(b)))


def where(test: Enclosure, a: Enclosure, b: Enclosure) -> Enclosure:
    fails = logical_not(test)
    takes_a = fails.high == 0
    takes_b = fails.low == 1

    def chosen(of_a: Floats, of_b: Floats, of_both: Floats | float) -> Floats:
        return np.where(takes_a, of_a, np.where(takes_b, of_b, of_both))

    low = chosen(a.low, b.low, np.minimum(a.low, b.low))
    high = chosen(a.high, b.high, np.maximum(a.high, b.high))
    return _enclosure(low, high, chosen(a.roughness, b.roughness, np.inf), max(a.factors, b.factors))


def floor(a: Enclosure) -> Enclosure:
    may_touch = (a.roughness == 0) & (a.width > 2 * _TOUCHING * a.largest_size)
    low = np.floor(np.where(may_touch, a.low + _TOUCHING * abs(a.low), a.low))
    high = np.where(may_touch, np.ceil(a.high - _TOUCHING * abs(a.high)) - 1, np.floor(a.high))
    return _enclosure(low, high, high - low, factors=0)


def ceil(a: Enclosure) -> Enclosure:
    return negative(floor(negative(a)))


def sign(a: Enclosure) -> Enclosure:
    zero = Enclosure.exactly(0)
    return subtract(less(zero, a), less(a, zero))


class _Monotone(NamedTuple):
    """A function that rises or falls on all of its domain."""

    evaluate: Callable[[Floats], Floats]
    #: The ends of its domain. It is singular at those that are finite.
    start: float = -np.inf
    end: float = np.inf
    #: Whether it varies ever more slowly away from 0, as a power does. Otherwise it varies on a scale of 1.
    flattens: bool = False


_MONOTONE = {
    **{name: _Monotone(getattr(np, name)) for name in ("exp", "expm1", "sinh", "tanh")},
    **{name: _Monotone(getattr(np, name), flattens=True) for name in ("arctan", "arcsinh")},
    **{name: _Monotone(getattr(np, name), 0, flattens=True) for name in ("log", "log2", "log10", "sqrt")},
    **{name: _Monotone(getattr(np, name), -1, 1) for name in ("arcsin", "arccos", "arctanh")},
    "log1p": _Monotone(np.log1p, -1, flattens=True),
    "arccosh": _Monotone(np.arccosh, 1, flattens=True),
}


class IntervalArithmetic:
    """The operations whose smoothness depends on the quadrature rule.

    `span` (n,) is the widest range of t on which the rule of each box follows exp(t) or sin(t).
    """

    def __init__(self, span: Floats | float) -> None:
        self._span = span

    def functions(self) -> dict[str, Callable[..., Enclosure]]:
        """Every function of formulas, under numpy's name for it."""
        return {
            **{name: partial(self._monotone, function) for name, function in _MONOTONE.items()},
            "add": add, "subtract": subtract, "negative": negative, "positive": lambda a: a,
            "multiply": self.multiply, "divide": self.divide, "power": self.power, "remainder": self.remainder,
            "less": less, "less_equal": partial(less, or_equal=True), "equal": equal,
            "greater": lambda a, b: less(b, a), "greater_equal": lambda a, b: less(b, a, or_equal=True),
            "not_equal": lambda a, b: logical_not(equal(a, b)),
            "logical_and": logical_and, "logical_or": logical_or, "logical_not": logical_not, "where": where,
            "absolute": absolute, "sign": sign, "floor": floor, "ceil": ceil, "minimum": minimum, "maximum": maximum,
            "sin": self.sin, "cos": self.cos, "tan": lambda a: self.divide(self.sin(a), self.cos(a)),
            "cosh": self.cosh, "cbrt": self.cbrt, "hypot": self.hypot, "arctan2": self.arctan2,
        }  # fmt: skip

    def multiply(self, a: Enclosure, b: Enclosure) -> Enclosure:
        ends = [_times(x, y) for x in (a.low, a.high) for y in (b.low, b.high)]
        roughness = _times(a.largest_size, b.roughness) + _times(b.largest_size, a.roughness)
        return self._product(reduce(np.minimum, ends), reduce(np.maximum, ends), roughness, a.factors + b.factors)

    def inverse(self, a: Enclosure) -> Enclosure:
        is_pole = a.least_size == 0
        low = np.where(is_pole & (a.low < 0), -np.inf, 1 / a.high)
        high = np.where(is_pole & (a.high > 0), np.inf, 1 / a.low)
        return _composed(low, high, self._is_clear(a.width, a.least_size), a)

    def divide(self, a: Enclosure, b: Enclosure) -> Enclosure:
        return self.multiply(a, self.inverse(b))

    def remainder(self, a: Enclosure, b: Enclosure) -> Enclosure:
        rest = subtract(a, self.multiply(b, floor(self.divide(a, b))))
        low = np.maximum(rest.low, np.minimum(b.low, 0))
        high = np.minimum(rest.high, np.maximum(b.high, 0))
        return _enclosure(low, high, rest.roughness, rest.factors)

    def power(self, a: Enclosure, b: Enclosure) -> Enclosure:
        if b.low.ndim:
            return self._varying_power(a, b)
        exponent = float(b.low)
        if exponent < 0:
            return self.inverse(self.power(a, negative(b)))
        if not exponent.is_integer():
            low, high = np.maximum(a.low, 0), np.maximum(a.high, 0)
            return _composed(low**exponent, high**exponent, self._is_clear(a.width * max(exponent, 1), low), a)
        low, high = (a.low, a.high) if exponent % 2 else (a.least_size, a.largest_size)
        roughness = _times(exponent * a.largest_size ** (exponent - 1), a.roughness)
        return self._product(low**exponent, high**exponent, roughness, exponent * a.factors)

    def sin(self, a: Enclosure) -> Enclosure:
        def reaches(angle: float) -> Bools:
            return np.floor((a.high - angle) / (2 * np.pi)) >= np.ceil((a.low - angle) / (2 * np.pi))

        at_low, at_high = np.sin(a.low), np.sin(a.high)
        low = np.where(reaches(-np.pi / 2), -1, np.minimum(at_low, at_high))
        high = np.where(reaches(np.pi / 2), 1, np.maximum(at_low, at_high))
        return _composed(low, high, a.width <= self._span, a)

    def cos(self, a: Enclosure) -> Enclosure:
        return self.sin(add(a, Enclosure.exactly(np.pi / 2)))

    def cosh(self, a: Enclosure) -> Enclosure:
        return _composed(np.cosh(a.least_size), np.cosh(a.largest_size), a.width <= self._span, a)

    def cbrt(self, a: Enclosure) -> Enclosure:
        return _composed(np.cbrt(a.low), np.cbrt(a.high), self._is_clear(a.width, a.least_size), a)

    def hypot(self, a: Enclosure, b: Enclosure) -> Enclosure:
        low = np.hypot(a.least_size, b.least_size)
        high = np.hypot(a.largest_size, b.largest_size)
        return _composed(low, high, self._is_clear(np.maximum(a.width, b.width), low), a, b)

    def arctan2(self, y: Enclosure, x: Enclosure) -> Enclosure:
        # A box that ends on the cut along the negative x axis takes the angle from its own side of it.
        y_ends = (y.low + 0.0, np.where((y.high == 0) & (y.low < 0), -0.0, y.high))
        angles = [np.arctan2(y_end, x_end) for y_end in y_ends for x_end in (x.low, x.high)]
        is_cut = (x.low < 0) & (y.low < 0) & (y.high > 0)
        low = np.where(is_cut, -np.pi, reduce(np.minimum, angles))
        high = np.where(is_cut, np.pi, reduce(np.maximum, angles))
        is_clear = self._is_clear(np.maximum(x.width, y.width), np.hypot(x.least_size, y.least_size))
        return _composed(low, high, is_clear & ~is_cut, y, x)

    def _monotone(self, function: _Monotone, a: Enclosure) -> Enclosure:
        ends = [function.evaluate(np.clip(end, function.start, function.end)) for end in (a.low, a.high)]
        to_singularity = np.minimum(a.low - function.start, function.end - a.high)
        scale = np.maximum(a.least_size, 1) if function.flattens else 1
        is_smooth = self._is_clear(a.width, to_singularity) & (a.width <= self._span * scale)
        return _composed(np.minimum(*ends), np.maximum(*ends), is_smooth, a)

    def _varying_power(self, a: Enclosure, b: Enclosure) -> Enclosure:
        """a^b as ±exp(b·log|a|). A negative base has its sign only where b is one whole number, as in (−1)^floor(x)."""
        size = self._monotone(_MONOTONE["exp"], self.multiply(b, self._monotone(_MONOTONE["log"], absolute(a))))
        is_whole = (b.width == 0) & (b.low % 1 == 0)
        is_positive = (a.low >= 0) | (is_whole & (b.low % 2 == 0))
        return where(_condition(is_positive, is_whole & (a.high <= 0)), size, negative(size))

    def _product(self, low: Floats, high: Floats, roughness: Floats, factors: float) -> Enclosure:
        product = _enclosure(low, high, roughness, factors)
        if factors <= _MAX_SMOOTH_FACTORS:
            return product
        is_level = product.largest_size <= np.exp(self._span) * product.least_size
        return _enclosure(low, high, np.where(is_level, roughness, np.inf), factors)

    def _is_clear(self, width: Floats, distance: Floats) -> Bools:
        """Whether a range of this `width` is at such a `distance` from a singularity that the rule follows it."""
        return (width == 0) | (2 * width <= self._span * distance)
