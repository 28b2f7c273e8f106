"""How exactly a file stored its numbers, and so how much two copies of one value may differ.

The number type tells only part of it, since numbers often pass through text or single precision before they are
stored as doubles. That shows in their digits.
"""

from math import gcd
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.io.contents.raw_mesh import Stored
from fem2relu.support.arrays import EPS, Floats, Ints

_SINGLE_EPS = float(np.finfo(np.float32).eps)
# Digits are counted on a sample: about this many rows, spread over the array, and this many columns.
_SAMPLED_ROWS = 500
_SAMPLED_COLUMNS = 9
# A grid repeats its numbers. It may have a few others, as on a curved wall, which only more rows bring to light.
_SAMPLED_GRID_ROWS = 20_000
# Numbers outside this range are left out of the sample, so that float32 and powers of ten stay finite.
_SMALLEST = 1e-37
_LARGEST = 1e37
# Text with this many digits is as good as double precision.
_ALL_DIGITS = 15
# Any float32 can be written with this many digits. So one that is stored with fewer, and exactly, is a round number.
_SINGLE_DIGITS = 9
# C's %g and %f write six digits or decimals. Such text is recognised if a quarter of the numbers, or 8, use them.
_USUAL_DIGITS = 6
_ENOUGH_USUAL = 8
# People type numbers of four or five digits, so it takes many to show that they were rounded. Shorter ones are exact.
_FEWEST_DIGITS = 4
_ENOUGH_SHORT = 30
# Numbers are exact if rounded ones would be spaced as regularly only once in this many times.
_ODDS = 100
# The errors of a rounded grid repeat, so a spacing of fewer last digits may be chance however many numbers keep it.
_LEAST_SPACING = 4.5
# Numbers that all leave this many bits of a float32 unused were not rounded to it.
_SPARE_BITS = 6

# The copies of a value were often computed in different cells, so they may differ by some roundings of their type.
_ROUNDINGS = 16
# A difference below this share of the field's range is never a jump.
_NEVER_A_JUMP = 1e-10
#: Neither short text nor a gap between joined points excuses a jump of more than this share of the field's range.
MOST_EXCUSED = 1e-4


class Rounding(NamedTuple):
    """What numbers went through on their way into a file."""

    #: The machine epsilon of the coarsest number type.
    epsilon: float
    #: The significant digits of the text, or None if it lost nothing.
    digits: int | None = None
    #: The finest decimal place of that text, such as 1e-6. With fixed decimals it limits the small numbers.
    last_place: float = 0.0

    @property
    def precision(self) -> float:
        """A bound on the error, as a share of the largest number."""
        return self.epsilon if self.digits is None else max(self.epsilon, 5 * 10.0**-self.digits)

    def error(self, magnitudes: ArrayLike) -> Floats:
        """A bound on the error of numbers that are no larger than each of `magnitudes`."""
        sizes = np.asarray(magnitudes, float)
        if self.digits is None:
            return self.epsilon * sizes
        last_digit = _last_places(sizes.clip(min=_SMALLEST), self.digits)
        return self.epsilon * sizes + np.maximum(last_digit, self.last_place) / 2


def type_precision(values: Stored) -> float:
    """The relative precision of the array's number type, once it is converted to float64."""
    return max(float(np.finfo(values.dtype).eps), EPS) if values.dtype.kind == "f" else EPS


def stored_rounding(values: Stored) -> Rounding:
    """The rounding of an array (rows, columns): that of its type, and of any single precision or text before that."""
    epsilon = type_precision(values)
    rows, numbers = _sample(values, _SAMPLED_ROWS)
    if len(numbers) < len(rows) < len(values):
        rows, numbers = _sample(values, _SAMPLED_GRID_ROWS)
    if np.array_equal(numbers, numbers.round()):
        return Rounding(epsilon)
    if epsilon < _SINGLE_EPS and _were_single(rows, numbers):
        epsilon = _SINGLE_EPS
    digit_counts = _digit_counts(numbers, as_single=epsilon == _SINGLE_EPS)
    last_place = float(_last_places(numbers, digit_counts).min())
    digits = _text_digits(numbers, digit_counts, last_place)
    if digits is None or _is_round_grid(rows, numbers, digit_counts):
        return Rounding(epsilon)
    return Rounding(epsilon, digits, last_place)


def stored_precision(values: Stored) -> float:
    """The precision of `stored_rounding`, as a share of the largest number."""
    return stored_rounding(values).precision


def _sample(values: Stored, row_count: int) -> tuple[Floats, Floats]:
    """About `row_count` of the finite rows, and the distinct magnitudes in them that are not zero."""
    rows = values[:: len(values) // row_count + 1, :_SAMPLED_COLUMNS].astype(float)
    if not (abs(rows) < _LARGEST).all():
        rows = rows[(abs(rows) < _LARGEST).all(axis=1)]
    return rows, np.unique(abs(rows[abs(rows) > _SMALLEST]))


def _exponents(numbers: Floats) -> Floats:
    """The power of ten of the first digit of each positive number."""
    return np.floor(np.log10(numbers))


def _digit_counts(numbers: Floats, as_single: bool) -> Ints:
    """The fewest significant digits that give each positive number, in single or double precision. 0.0125 has 3."""
    # Scaling, as from millimetres to metres, leaves a double a few roundings away from its short decimal.
    tolerance = np.spacing(numbers.astype(np.float32)) / numbers / 2 if as_single else 2 * EPS
    mantissas = numbers / 10 ** _exponents(numbers)
    shifted = np.outer(10.0 ** np.arange(_ALL_DIGITS), mantissas)
    is_enough = abs(shifted - shifted.round()) <= tolerance * shifted
    is_enough[-1] = True
    return is_enough.argmax(axis=0) + 1


def _last_places(numbers: Floats, digit_counts: Ints | int) -> Floats:
    """What the last digit of each number is worth. That of 0.0125 is worth 0.0001."""
    return 10 ** (_exponents(numbers) + 1 - digit_counts)


def _were_single(rows: Floats, numbers: Floats) -> bool:
    """Whether doubles were rounded to float32 before. `numbers` are the distinct magnitudes in `rows`."""
    singles = numbers.astype(np.float32)
    digit_counts = _digit_counts(numbers, as_single=False)
    # Each is then a float32 that was written with some number of digits.
    errors = abs(numbers - singles)
    if (errors > _last_places(numbers, digit_counts) / 2 + 2 * EPS * numbers).any():
        return False
    single_unit = float(np.spacing(singles[-1]))
    is_long = digit_counts.max() >= _SINGLE_DIGITS
    if errors.any():
        # The shortest text that gives a float32 back has one digit less, as a rule. A round grid could pass for such.
        is_round = _is_round_grid(rows, numbers, digit_counts, single_unit)
        is_long = digit_counts.max() >= _SINGLE_DIGITS - 1 and not is_round
    # Halves and quarters are float32 without any rounding. They leave its last bits unused.
    return bool(is_long and (singles % (2**_SPARE_BITS * single_unit)).any())


def _text_digits(numbers: Floats, digit_counts: Ints, last_place: float) -> int | None:
    """The digits of the text that the numbers came from, if enough of them are as long as the longest to show that."""
    most = int(digit_counts.max())
    if not _FEWEST_DIGITS <= most < _ALL_DIGITS:
        return None
    # A rounded number ends in 0 one time in ten, and a fixed number of decimals leaves small numbers fewer digits.
    long_count = np.sum(digit_counts >= most - 1)
    if long_count >= _ENOUGH_SHORT:
        return most
    # The numbers of one or two digits are the limits of the domain, and tell nothing.
    if long_count < min(np.sum(digit_counts > 2) / 4, _ENOUGH_USUAL):
        return None
    if most >= _USUAL_DIGITS:
        return most
    decimals = round(-np.log10(last_place))
    return int(_exponents(numbers[-1:])[0]) + 1 + decimals if decimals >= _USUAL_DIGITS else None


def _is_round_grid(rows: Floats, numbers: Floats, digit_counts: Ints, unit: float = 0.0) -> bool:
    """Whether the rows differ by multiples of a round spacing, such as 1/128 or 0.037, which rounding would spoil.

    That is rounding to the digits of the longest of their `numbers`, or to `unit` if that is coarser.
    """
    places = _last_places(numbers, digit_counts)
    finest = places.min()
    multiples = (rows - rows[0]) / finest
    # Below the limit, the subtraction leaves a whole number off by less than a tenth.
    if numbers[-1] / finest > 0.1 / EPS or abs(multiples - multiples.round()).max() > 0.1:
        return False
    spacing = int(np.gcd.reduce(multiples.round().astype(np.int64), axis=None))
    unit = max(unit, _last_places(numbers[-1:], digit_counts.max())[0])
    if spacing * finest < _LEAST_SPACING * unit:
        return False
    # Halving a decimal adds digits, but only factors of 5 to them.
    is_round = spacing // gcd(spacing, 10 ** (2 * _ALL_DIGITS)) < 10 ** (_FEWEST_DIGITS - 1)
    return bool(is_round and np.sum(places == finest) * np.log(spacing) >= np.log(_ODDS))


def jump_tolerance(stored: Stored) -> Floats:
    """(components,): how much rounding lets two copies of one value differ, in a field (rows, components)."""
    values = stored.astype(float, copy=False)
    magnitudes = abs(values).max(axis=0)
    value_range = np.ptp(values, axis=0).max()
    type_rounding = _ROUNDINGS * type_precision(stored) * magnitudes.max()
    rounding = stored_rounding(stored)
    # Each of the two values was rounded once when it was written.
    earlier_rounding = max(_ROUNDINGS * rounding.epsilon, 2 * rounding.precision) * magnitudes.max()
    shared = max(type_rounding, min(earlier_rounding, MOST_EXCUSED * value_range)) + _NEVER_A_JUMP * value_range
    # Components are computed from each other, so one that should be zero holds the rounding of the largest.
    # Any other is held to its own size too.
    return np.where(magnitudes <= shared, 2 * shared, np.minimum(shared, MOST_EXCUSED * magnitudes))
