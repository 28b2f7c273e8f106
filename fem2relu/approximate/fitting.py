"""Fit a spline to a function on given cells. Estimate its error from samples, and the share of each axis in it."""

from typing import Generic, Literal, NamedTuple, TypeVar

import numpy as np

from fem2relu.approximate.sampling import Grid, TargetFunction, integral, points_at, random_grid
from fem2relu.approximate.splines import Spline, SplineSpace, quasi_interpolant, quasi_interpolation
from fem2relu.geometry.boxes import Box
from fem2relu.support.arrays import Floats, Ints
from fem2relu.support.text import stage

#: An estimate from samples is raised by this factor, for what lies between the samples.
SAFETY = 1.1

# The coefficients of a spline that follows its function are within about this factor of the function's size.
_USUAL_COEFFICIENT = 4
# Any excess over that must cancel, and a network's rounding then leaves about this share of it.
_CANCELLATION = 1e-11

# The search for the largest error starts from this many of the worst samples. It tries this many points around each,
# within each of these radii in turn, in cells. More of any would find narrower peaks, and take longer.
_SEARCH_STARTS = 32
_SEARCH_MOVES = 47
_SEARCH_RADII = 0.4 ** np.arange(8)

# Added to the error along each axis, so that an exact fit gives equal shares and not 0/0.
_TINY = 1e-300

SplineT = TypeVar("SplineT", bound=SplineSpace)


class SplineFit(NamedTuple, Generic[SplineT]):
    """A spline, and what samples tell of its distance from the function that it stands for."""

    spline: SplineT
    error: float
    #: The size of the function, in the norm of `error`.
    size: float
    #: (d,): the share of the error that is due to each axis. They sum to 1.
    axis_shares: Floats
    #: The rounding to expect where a high order on few cells has huge coefficients that cancel. More cells lower it.
    cancellation: float = 0.0


def fit_spline(f: TargetFunction, order: int, cells: Ints, norm: Literal["max", "l1"] = "max") -> SplineFit[Spline]:
    """The quasi-interpolant of f on these cells, with its error in `norm`."""
    stage(f"fitting {f.what} on {cells.prod():,} cells")
    spline = quasi_interpolant(f, order, cells)
    grid = random_grid(f.box, cells)
    values = f.on(grid)
    errors = abs(spline.on(grid) - values)
    worst = np.argpartition(errors, -_SEARCH_STARTS, axis=None)[-_SEARCH_STARTS:]
    worst_point, error = _largest_error_near(f, spline, points_at(grid, np.unravel_index(worst, errors.shape)))

    size = float(abs(values).max())
    excess = float(abs(spline.coefficients).max()) - _USUAL_COEFFICIENT * size
    cancellation = _CANCELLATION * max(excess, 0)
    shares = _axis_shares(f, spline, grid, worst_point) if error > cancellation else equal_shares(f.box.dim)
    if norm == "max":
        return SplineFit(spline, SAFETY * error, size, shares, cancellation)
    l1_error = SAFETY * integral(errors, grid)
    return SplineFit(spline, l1_error, integral(abs(values), grid), shares, cancellation * f.box.volume)


def equal_shares(dim: int) -> Floats:
    """The shares of an error that is due to no axis more than to another."""
    return np.full(dim, 1 / dim)


def _largest_error_near(f: TargetFunction, spline: Spline, points: Floats) -> tuple[Floats, float]:
    """The place (d,) and the size of the largest error near these points (n, d), by a random search from each.

    A grid alone misses the tip of a cusp.
    """
    rng = np.random.default_rng(0)
    count, dim = points.shape
    for radius in _SEARCH_RADII:
        # The first move is none, so that a point is left only for a worse one.
        moves = radius * spline.spacing * np.vstack([np.zeros(dim), rng.uniform(-1, 1, (_SEARCH_MOVES, dim))])
        tried = np.clip(points[:, None] + moves, f.box.low, f.box.high).reshape(-1, dim)
        errors = abs(f.at(tried) - spline.at(tried)).reshape(count, -1)
        points = tried.reshape(count, -1, dim)[np.arange(count), errors.argmax(axis=1)]
    return points[errors.max(axis=1).argmax()], float(errors.max())


def _axis_shares(f: TargetFunction, spline: Spline, grid: Grid, point: Floats) -> Floats:
    """(d,): the error of a 1D fit along each axis through the point, as a share of their sum."""
    if len(grid) == 1:
        return np.ones(1)
    errors = _TINY + np.array([_error_on_line(f, spline, point, axis, x) for axis, x in enumerate(grid)])
    return errors / errors.sum()


def _error_on_line(f: TargetFunction, spline: Spline, point: Floats, axis: int, coordinates: Floats) -> float:
    """The error of f's quasi-interpolant on the line through `point` along `axis`: there, and at these coordinates."""

    def f_on_line(x: Floats) -> Floats:
        line = list(point[:, None])
        line[axis] = x
        return f.on(line).ravel()

    interval = Box(f.box.low[[axis]], f.box.high[[axis]])
    rule = quasi_interpolation(int(spline.cells[axis]), spline.order)
    samples = f_on_line(np.linspace(f.box.low[axis], f.box.high[axis], rule.shape[1]))
    fitted = Spline(interval, spline.order, spline.cells[[axis]], rule @ samples)
    checked = np.append(coordinates, point[axis])
    return float(abs(fitted.on([checked]) - f_on_line(checked)).max())
