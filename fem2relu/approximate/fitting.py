"""Fit a spline to a function on given cells. Estimate its error from samples, and the share of each axis in it.

The samples are a random grid, and for a formula also points in whatever it hides between those.
"""

from collections.abc import Iterator
from typing import Generic, Literal, NamedTuple, TypeVar

import numpy as np

from fem2relu.approximate.narrow_parts import narrow_probes
from fem2relu.approximate.sampling import (
    MAX_FINE_DIM,
    Grid,
    TargetFunction,
    integral,
    integral_on_box,
    points_at,
    random_grid,
)
from fem2relu.approximate.splines import Spline, SplineSpace, quasi_interpolant, quasi_interpolation
from fem2relu.geometry.boxes import Box
from fem2relu.support.arrays import EPS, Floats, Ints
from fem2relu.support.text import stage

#: An estimate from samples is raised by this factor, for what lies between the samples.
SAFETY = 1.1

# The coefficients of a spline that follows its function are within about this factor of the function's size.
_USUAL_COEFFICIENT = 4
# Any excess over that must cancel, and a network's rounding then leaves about this share of it.
_CANCELLATION = 1e-11

# The search for the largest error starts from this many of the worst samples. It tries this many points around each,
# within each of these radii in turn, in cells or small boxes. More of any would take longer.
_SEARCH_STARTS = 32
_SEARCH_MOVES = 47
_SEARCH_RADII = 0.4 ** np.arange(8)
# Above 3D, it first sweeps through the axes with this many of the radii.
_SWEEPS = 2

# What a formula hides is let pass below this share of the error on the grid: its height in the maximum norm, which
# SAFETY covers, and its integral in each of many small boxes.
_NEGLIGIBLE_SHARE = {"max": 0.05, "l1": 1e-4}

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
    #: (d,): where the error is largest, if that is known.
    worst_point: Floats | None = None


def fit_spline(
    f: TargetFunction, order: int, cells: Ints, norm: Literal["max", "l1"] = "max", tol: float | None = None
) -> SplineFit[Spline]:
    """The quasi-interpolant of f on these cells, with its error in `norm`.

    Above 3D the search for the largest error is slow. So it has a single start where that only steers the refinement:
    in L¹, or if the grid already shows more than `tol` times the size of f.
    """
    stage(f"fitting {f.what} on {cells.prod():,} cells")
    spline = quasi_interpolant(f, order, cells)
    grid = random_grid(f.box, cells)
    values = f.on(grid)
    errors = abs(spline.on(grid) - values)
    size = float(abs(values).max())
    only_steers = norm == "l1" or (tol is not None and errors.max() > tol * size)
    num_starts = 1 if only_steers and f.box.dim > MAX_FINE_DIM else _SEARCH_STARTS
    worst = np.argpartition(errors, -num_starts, axis=None)[-num_starts:]
    starts = points_at(grid, np.unravel_index(worst, errors.shape))
    worst_point, error = _largest_error_near(f, spline, starts, spline.spacing)

    l1_error = integral(errors, grid)
    if norm == "l1" and f.box.dim > MAX_FINE_DIM:
        l1_error = integral_on_box(lambda x: abs(spline.at(x) - f.at(x)), f.box)
    on_grid = error + EPS * size if norm == "max" else l1_error + EPS * size * f.box.volume
    probes = narrow_probes(f, cells, _NEGLIGIBLE_SHARE[norm] * on_grid, by_volume=norm == "l1")
    if len(probes.points):
        probe_values = f.at(probes.points)
        probe_errors = abs(spline.at(probes.points) - probe_values)
        size = max(size, float(abs(probe_values).max()))
        # The grid stands for the errors up to its own largest.
        l1_error += float(probes.volumes @ np.where(probe_errors > errors.max(), probe_errors, 0))
        starts, _, sides = probes.take(np.argsort(probe_errors)[-num_starts:])
        narrow_point, narrow_error = _largest_error_near(f, spline, starts, sides[:, None])
        if narrow_error > error:
            worst_point, error = narrow_point, narrow_error

    excess = float(abs(spline.coefficients).max()) - _USUAL_COEFFICIENT * size
    cancellation = _CANCELLATION * max(excess, 0)
    shares = _axis_shares(f, spline, grid, worst_point) if error > cancellation else equal_shares(f.box.dim)
    if norm == "max":
        return SplineFit(spline, SAFETY * error, size, shares, cancellation, worst_point)
    l1_size = integral(abs(values), grid)
    return SplineFit(spline, SAFETY * l1_error, l1_size, shares, cancellation * f.box.volume, worst_point)


def equal_shares(dim: int) -> Floats:
    """The shares of an error that is due to no axis more than to another."""
    return np.full(dim, 1 / dim)


def _largest_error_near(f: TargetFunction, spline: Spline, points: Floats, sides: Floats) -> tuple[Floats, float]:
    """The place (d,) and the size of the largest error near these points (n, d), by a random search from each.

    A grid alone misses the tip of a cusp. The first steps are as long as `sides`, (d,) or (n, 1, d).
    """
    rng = np.random.default_rng(0)
    count, dim = points.shape
    for radii in _search_radii(dim):
        # The first move is none, so that a point is left only for a worse one.
        moves = radii * sides * np.vstack([np.zeros(dim), rng.uniform(-1, 1, (_SEARCH_MOVES, dim))])
        tried = np.clip(points[:, None] + moves, f.box.low, f.box.high).reshape(-1, dim)
        errors = abs(f.at(tried) - spline.at(tried)).reshape(count, -1)
        points = tried.reshape(count, -1, dim)[np.arange(count), errors.argmax(axis=1)]
    return points[errors.max(axis=1).argmax()], float(errors.max())


def _search_radii(dim: int) -> Iterator[Floats]:
    """For each round of the search, how far (d,) it moves along each axis.

    With many axes a move along all of them rarely gains, so the first rounds then take one axis at a time.
    """
    if dim > MAX_FINE_DIM:
        for radius in _SEARCH_RADII[:_SWEEPS]:
            yield from radius * np.eye(dim)
    yield from np.outer(_SEARCH_RADII, np.ones(dim))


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
