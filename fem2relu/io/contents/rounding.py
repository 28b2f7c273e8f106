"""How exactly a file stored its numbers, and so how much two copies of one value may differ."""

import numpy as np

from fem2relu.io.contents.raw_mesh import Stored
from fem2relu.support.arrays import EPS

# Digits are counted in Python, so only on a sample: about 100 rows spread over the array, and at most 1000 numbers.
_SAMPLED_ROWS = 100
_SAMPLED_NUMBERS = 1000
# Text with fewer digits, such as 0.125, is taken to be exact. With more, it is as good as double precision.
_FEWEST_DIGITS = 6
_MOST_DIGITS = 14
# A number with more digits than this is no short decimal, so if float32 holds it exactly, it was rounded to float32.
_LONG_DIGITS = 12
# Just under the largest float32.
_FLOAT32_RANGE = 1e38

# The copies of a value were often computed in different cells, so they may differ by some roundings of their type.
_ROUNDINGS = 16
# A difference below this share of the field's range is never a jump.
_NEVER_A_JUMP = 1e-10
#: Neither short text nor a gap between joined points excuses a jump of more than this share of the field's range.
MOST_EXCUSED = 1e-4


def type_precision(values: Stored) -> float:
    """The relative precision of the array's number type, once it is converted to float64."""
    return max(float(np.finfo(values.dtype).eps), EPS) if values.dtype.kind == "f" else EPS


def stored_precision(values: Stored) -> float:
    """The relative precision of the array's type or, if coarser, of the single precision or text it went through.

    Text of 6 to 14 digits is recognised by many of its numbers using all of them. Shorter numbers count as exact.
    Round numbers can look like rounded ones, so every tolerance made from this is also capped by the cells.
    """
    rows = values[:: len(values) // _SAMPLED_ROWS + 1]
    sample = np.ravel(rows)[:_SAMPLED_NUMBERS].astype(float)
    digit_counts = [_digit_count(number) for number in sample if np.isfinite(number) and number != round(number)]
    most = max(digit_counts, default=0)
    as_float32 = sample.clip(-_FLOAT32_RANGE, _FLOAT32_RANGE).astype(np.float32)
    if most > _LONG_DIGITS and np.array_equal(sample, as_float32):
        return float(np.finfo(np.float32).eps)
    # A rounded number ends in 0 one time in ten, and a fixed number of decimals leaves small numbers fewer digits.
    using_all = sum(count >= most - 1 for count in digit_counts)
    if _FEWEST_DIGITS <= most <= _MOST_DIGITS and using_all >= len(digit_counts) / 4:
        half_of_last_digit = 5 * 10.0**-most
        return max(type_precision(values), half_of_last_digit)
    return type_precision(values)


def _digit_count(number: float) -> int:
    """The significant digits of a number that is not zero, up to 15. 0.0125 has 3."""
    mantissa, _, _ = f"{number:.14e}".partition("e")
    return len(mantissa.strip("-0").replace(".", ""))


def jump_tolerance(stored: Stored) -> float:
    """The largest difference between two copies of one value that rounding explains, in a field (rows, components)."""
    values = stored.astype(float, copy=False)
    magnitude = abs(values).max()
    value_range = np.ptp(values, axis=0).max()
    type_rounding = _ROUNDINGS * type_precision(stored) * magnitude
    # Each of the two values was rounded once when it was written.
    text_rounding = min(2 * stored_precision(stored) * magnitude, MOST_EXCUSED * value_range)
    return max(type_rounding, text_rounding) + _NEVER_A_JUMP * value_range
