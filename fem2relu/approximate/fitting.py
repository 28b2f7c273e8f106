"""Finding a spline that is close enough to a function. Errors are estimated from samples."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.approximate.boxes import Grid, Target, integral, jittered, points_at
from fem2relu.approximate.splines import Knots, Spline, quasi_interpolant, quasi_interpolation
from fem2relu.errors import InputError, LimitError, ToleranceError
from fem2relu.geometry.boxes import Box
from fem2relu.network.error_budget import ErrorBudget, ErrorTerm
from fem2relu.network.info import Info
from fem2relu.support.arrays import Floats, Ints
from fem2relu.support.checks import positive_number, whole_number
from fem2relu.support.text import stage

# By dimension. The coefficients at the corners of the box grow with both.
MAX_ORDER = 12, 10, 8
MAX_CELLS = 1 << 22
MAX_CELLS_AN_AXIS = 1 << 19
LEAST_SAMPLES = 1 << 16

# A spline this near its function, relative to their size, gains nothing from more cells.
ROUNDING = 2e-14
# What rounding in a network adds, relative to the largest coefficient.
CANCELLING = 1e-11
# An estimate from samples is raised by this factor.
SAFETY = 1.1
# The share of a tolerance that goes to the spline. The network's error costs only its logarithm in size.
SPLINE_SHARE = 0.85

S = TypeVar("S", bound=Knots)


class Fit(NamedTuple, Generic[S]):
    spline: S
    error: float
    #: The size of the function, in the norm of `error`.
    size: float
    #: The part of the error that is due to each axis. They sum to 1.
    blame: Floats
    #: The rounding to fear where a high order on few cells has huge coefficients that cancel. More cells tame them.
    noise: float = 0.0


@dataclass(frozen=True)
class Request:
    """A tolerance relative to the size of the function, or else the cells along each axis."""

    order: int
    tol: float | None
    cells: Ints | None

    @classmethod
    def of(cls, order: int, tol: float | None, cells: ArrayLike | None, dim: int, default: float) -> "Request":
        order = whole_number(order, "order", 2, MAX_ORDER[dim - 1])
        if cells is None:
            return cls(order, positive_number(default if tol is None else tol, "tol"), None)
        if tol is not None:
            raise InputError("Give either tol or cells, not both.")
        counts = list(cells) if isinstance(cells, list | tuple | np.ndarray) and np.ndim(cells) else [cells] * dim
        if len(counts) != dim:
            raise InputError(f"cells must be one number, or one for each of the {dim} axes, not {cells!r}.")
        return cls(order, None, np.array([whole_number(n, "cells", 1, MAX_CELLS_AN_AXIS) for n in counts]))

    def met(self, fit: Callable[[Ints], Fit[S]], rate: float, f: Target, most: int = MAX_CELLS) -> Fit[S]:
        """The fit on the cells asked for, or on few enough to meet the tolerance. Errors fall like cells^−rate."""
        if self.tol is None:
            assert self.cells is not None
            _refuse_many(self.cells, 1, most, f.what)
            return fit(self.cells)
        cells, haste = np.ones(f.box.dim, int), 1.0
        while True:
            result = fit(cells)
            error, target = max(result.error, result.noise), SPLINE_SHARE * self.tol * result.size
            if error <= target:
                return result
            if error < (floor := ROUNDING ** (rate / self.order)) * result.size:
                raise _out_of_reach(20 * floor)
            growth = _reductions(error / target * result.blame) ** (1 / rate)
            # No function converges faster than `rate`, so a job far past the limit is known early.
            _refuse_many(cells * growth, 4 if cells.max() > 4 * self.order else np.inf, most, f.what)
            cells = np.ceil(cells * np.minimum(growth**haste, 4)).astype(int)
            _refuse_many(cells, 1, most, f.what)
            # A step that should have been the last shows that the function is rougher than the rate assumes.
            haste *= 1.0 if growth.max() > 4 else 1.3

    def spare(self, fit: Fit) -> float:
        """The error that the network may add to the spline's."""
        return fit.error / 8 if self.tol is None else 0.9 * (self.tol * fit.size - fit.error)

    def info(self, construction: str, fit: Fit, error: float, box: Box, norm: str) -> Info:
        if self.tol is not None and error > self.tol * fit.size:
            raise _out_of_reach((error - fit.error) / (1 - SPLINE_SHARE) / fit.size)
        note = "The error is estimated from samples of the function, and is not guaranteed."
        info = Info(
            construction,
            str(fit.spline),
            error_budget=ErrorBudget.of(
                ErrorTerm.of("approximation", error, proved=False, holds_on="the box"), norm=norm
            ),
            tol=self.tol,
            box=box.pairs,
        )
        return replace(info, notes=(note,))


def _out_of_reach(reachable: float) -> ToleranceError:
    return ToleranceError(
        f"Rounding puts this tolerance out of reach. Ask for about tol={2 * reachable:.0e} or more, "
        "or lower the order if it is above 6."
    )


def check_grid(box: Box, cells: Ints | None = None) -> Grid:
    """Enough random coordinates for a norm, and at least two in each cell along each axis."""
    cells = np.ones(box.dim, int) if cells is None else cells
    return jittered(box, cells * max(2, int(np.ceil((LEAST_SAMPLES / cells.prod()) ** (1 / box.dim)))))


def fit_function(f: Target, order: int, cells: Ints, norm: str = "max") -> Fit[Spline]:
    """The quasi-interpolant, with its error in the norm "max" or "l1"."""
    stage(f"fitting {f.what} on {cells.prod():,} cells")
    spline, grid = quasi_interpolant(f, order, cells), check_grid(f.box, cells)
    values = f.on(grid)
    errors = abs(spline.on(grid) - values)
    worst = np.argpartition(errors, -32, axis=None)[-32:]
    point, error = _climbed(f, spline, points_at(grid, np.unravel_index(worst, errors.shape)))
    size, blame = float(abs(values).max()), _blame(f, spline, grid, point)
    noise = CANCELLING * max(float(abs(spline.coefficients).max()) - 4 * size, 0)
    blame = blame if error > noise else np.full(f.box.dim, 1 / f.box.dim)
    if norm == "max":
        return Fit(spline, SAFETY * error, size, blame, noise)
    return Fit(spline, SAFETY * integral(errors, grid), integral(abs(values), grid), blame, noise * f.box.volume)


def _climbed(f: Target, spline: Spline, points: Floats) -> tuple[Floats, float]:
    """The largest error near these points, and its place. A grid alone misses the tip of a cusp."""
    rng, (count, dim) = np.random.default_rng(0), points.shape
    for radius in 0.4 ** np.arange(8):
        moves = radius * spline.step * np.vstack([np.zeros(dim), rng.uniform(-1, 1, (47, dim))])
        tried = np.clip(points[:, None] + moves, *f.box).reshape(-1, dim)
        errors = abs(f.at(tried) - spline.at(tried)).reshape(count, -1)
        points = tried.reshape(count, -1, dim)[np.arange(count), errors.argmax(axis=1)]
    return points[errors.max(axis=1).argmax()], float(errors.max())


def _blame(f: Target, spline: Spline, grid: Grid, point: Floats) -> Floats:
    """The errors of quasi-interpolation along each line through the point, as shares of their sum."""
    errors = np.full(len(grid), 1e-300)
    for axis, cells in enumerate(spline.cells if len(grid) > 1 else ()):
        rule, side = quasi_interpolation(int(cells), spline.order), Box(*(end[[axis]] for end in f.box))
        before, after = list(point[:axis, None]), list(point[axis + 1 :, None])
        (samples,), checks = side.grid(np.array([rule.shape[1] - 1])), np.append(grid[axis], point[axis])
        line = Spline(side, spline.order, spline.cells[[axis]], rule @ f.on([*before, samples, *after]).ravel())
        errors[axis] += abs(line.on([checks]) - f.on([*before, checks, *after]).ravel()).max()
    return errors / errors.sum()


def _reductions(errors: Floats) -> Floats:
    """The factors with the least product that bring the sum of the errors to 0.9: the largest fall to one level."""
    rising = np.sort(errors)
    level = ((0.9 - rising.cumsum() + rising) / np.arange(len(errors), 0, -1)).max()
    return np.maximum(errors / level, 1)


def _refuse_many(cells: Floats | Ints, slack: float, most: int, what: str) -> None:
    if cells.prod() > slack * most or cells.max() > slack * MAX_CELLS_AN_AXIS:
        raise LimitError(
            f"{what} would take {' × '.join(f'{n:,.0f}' for n in cells)} cells or more; the limit is {most:,} in "
            f"all and {MAX_CELLS_AN_AXIS:,} along an axis. Ask for less accuracy, or for a higher order if it is "
            f"smooth.{' If it jumps, use approximate.piecewise.' * (what == 'f')}"
        )
