"""Telling a row of totals or of other statistics from a point. A probe too may be called "max"."""

import re
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.io.text_table.cells import python_number
from fem2relu.support.arrays import Floats

# In English, German, French, Spanish and Italian, and as pandas has them.
_TOTAL = r"(grand |sub-?)?total[es]?|sums?|(gesamt|zwischen)?summe|gesamt(ergebnis)?|somme|suma|somma|Σ|∑"
_STATISTICS: dict[str, list[Callable[..., ArrayLike]]] = {
    _TOTAL: [np.sum],
    "mean|average|avg|mittelwert|durchschnitt|moyenne|promedio|media": [np.mean],
    "median": [np.median],
    "min|minimum": [np.min],
    "max|maximum": [np.max],
    "count|anzahl": [np.size],
    r"std|std\.? ?dev|stdev|sd|standard deviation": [np.std, partial(np.std, ddof=1)],
}
_SUMMARY_WORD = re.compile(rf"(?<![^\W_])({'|'.join(_STATISTICS)})(?![^\W_])", re.IGNORECASE)
_TOTAL_LABEL = re.compile(rf"({_TOTAL})\W*(:.*|\(.*\))?", re.IGNORECASE)
_SUMMARY_LABEL = re.compile(rf"({'|'.join(_STATISTICS)})\W*(:.*|\(.*\))?", re.IGNORECASE)

# Sums in another order differ by less than this share of their terms.
_ROUNDING = 1e-12


def mentions_summary(text: str) -> bool:
    return _SUMMARY_WORD.search(text) is not None


def is_summary_label(cell: str) -> bool:
    """Whether the cell says nothing but that its row is a summary, as "Mean" and "Total (3 probes)" do."""
    return _SUMMARY_LABEL.fullmatch(cell) is not None


def is_total_label(cell: str) -> bool:
    return _TOTAL_LABEL.fullmatch(cell) is not None


@np.errstate(over="ignore", invalid="ignore")
def summarises(label: str, texts: Sequence[str], points: Floats) -> bool:
    """Whether the numbers `texts` are, to their last digits, the statistic of `points` (n, k) that `label` names.

    A row with no label can only be a sum.
    """
    word = _SUMMARY_WORD.search(label)
    names = next((names for names in _STATISTICS if word and re.fullmatch(names, word[0], re.IGNORECASE)), _TOTAL)
    numbers = np.array([python_number(text) for text in texts], float)
    is_called_total = bool(word) and names == _TOTAL
    # Every statistic of one point is that point, and a probe may well be repeated.
    if len(points) < (1 if is_called_total else 2):
        return False
    last_digits = np.array([_last_digit(text) for text in texts])
    # A spreadsheet sums its numbers before it rounds them.
    num_rounded = len(points) + 1 if is_called_total else 1
    allowed = num_rounded * last_digits / 2 + _ROUNDING * abs(points).sum(axis=0)
    if not np.isfinite(allowed).all():
        return False
    return any(
        (abs(numbers - np.asarray(statistic(points, axis=0))) <= allowed).all() for statistic in _STATISTICS[names]
    )


def _last_digit(text: str) -> float:
    """The place of a number's last digit, as 0.01 for 2.50. A whole number is taken as exact, and gives 0."""
    mantissa, _, exponent = python_number(text).lower().partition("e")
    place = float(exponent or 0) - len(mantissa.partition(".")[2])
    return 10**place if place < 0 else 0.0
