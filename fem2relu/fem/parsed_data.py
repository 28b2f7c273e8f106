"""Data with their formulas parsed, and their values at points."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.errors import InputError
from fem2relu.fem.formula import Formula
from fem2relu.fem.intervals import Enclosure
from fem2relu.fem.jumping_data import CellData
from fem2relu.support.arrays import Floats, Ints
from fem2relu.support.checks import as_floats

#: A constant, a function of points, or a list with one of these for each entry.
ParsedData = Floats | Callable[[Floats], ArrayLike] | list["ParsedData"]

# A user's function gets at least this many points, one more than a 3 by 3 matrix has entries. The axis of its result
# that runs over the points then cannot be confused with one that runs over components.
_LEAST_POINTS = 10


class Interpolated:
    """Marks a field on cells whose polynomials only come near what a call gives. As data, it is called."""


def leaves(data: ParsedData) -> list[ParsedData]:
    """The constants and functions in `data`, without the lists around them."""
    return [leaf for entry in data for leaf in leaves(entry)] if isinstance(data, list) else [data]


def enclosures(leaf: ParsedData, low: Floats, high: Floats, span: Floats) -> list[Enclosure]:
    """The bounds of each entry of a formula or a constant, on the boxes from `low` to `high` (n, d)."""
    if isinstance(leaf, Formula):
        return leaf.enclosures(low, high, span)
    return [Enclosure.exactly(value) for value in np.asarray(leaf).ravel()]


def is_constant(data: ParsedData) -> bool:
    """Whether `data` are known to be the same at every point. A Python function never is."""
    return all(leaf.is_constant if isinstance(leaf, Formula) else not callable(leaf) for leaf in leaves(data))


def sample(data: ParsedData, points: Floats, what: str, cells: Ints | None = None) -> Floats:
    """(n, ...): the values of `data` at `points` (n, d), which may be counted to `cells` (n,)."""
    if isinstance(data, CellData):
        return data(points, cells)
    if isinstance(data, list):
        return _stacked([sample(entry, points, what, cells) for entry in data], what)
    if not callable(data):
        return np.broadcast_to(data, (len(points), *data.shape))
    if isinstance(data, Formula):
        return data(points)
    count, dim = points.shape
    padded = np.resize(points, (max(count, _LEAST_POINTS), dim))
    try:
        with np.errstate(all="ignore"):
            result = data(padded)
    except (TypeError, IndexError, ValueError) as error:
        raise InputError(f"{what} must take one array of points, of shape (n, {dim}): {error}") from error
    return _as_rows(result, padded, what)[:count]


def _as_rows(result: ArrayLike, points: Floats, what: str) -> Floats:
    """(n, ...): what a user's function returned for `points` (n, d), with one row for each point."""
    count, dim = points.shape
    if isinstance(result, list | tuple) and len(result) != count:
        return _stacked([_as_rows(entry, points, what) for entry in result], what)
    values = as_floats(result, what)
    if dim == 1 and values.shape == (count, 1):  # As from x**2, which means a number.
        return values[:, 0]
    if values.shape[:1] == (count,):
        return values
    if values.shape[-1:] == (count,):
        return np.moveaxis(values, -1, 0)
    # A constant vector cannot be told from the mistake x[0] + x[1], so it must come as a list or a tuple.
    if values.shape in [(), (dim, dim)]:
        return np.broadcast_to(values, (count, *values.shape))
    raise InputError(
        f"{what} returned shape {values.shape} for points of shape {points.shape}. "
        "Return one value for each row; the first coordinate is x[:, 0]."
    )


def _stacked(entries: list[Floats], what: str) -> Floats:
    """(n, k, ...): k entries of the shape (n, ...), side by side."""
    if len({entry.shape for entry in entries}) != 1:
        raise InputError(f"{what} has no entries, or rows of different lengths.")
    return np.stack(entries, axis=1)
