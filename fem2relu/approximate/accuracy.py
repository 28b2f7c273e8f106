"""The accuracy that a user asks for: refine a spline until it is met, and leave the rest of it to the network."""

from collections.abc import Callable
from dataclasses import dataclass
from math import prod, sqrt

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.approximate.fitting import SplineFit, SplineT
from fem2relu.approximate.sampling import MAX_FINE_DIM, TargetFunction
from fem2relu.approximate.splines import SplineSpace, fit_samples
from fem2relu.calculus.conditions import within_box
from fem2relu.errors import InputError, LimitError, ToleranceError
from fem2relu.geometry.boxes import Box
from fem2relu.network.error_budget import ErrorBudget
from fem2relu.network.network import Network
from fem2relu.support.arrays import Floats, Ints
from fem2relu.support.checks import flag, positive_number, whole_number
from fem2relu.support.text import place

# By dimension. The coefficients at the corners of the box grow with the order and with the dimension.
_MAX_ORDER = {1: 12, 2: 10, 3: 8}
_MAX_ORDER_ABOVE_3D = 6
# A fit takes at least 2^d samples a cell, so in 3D each of its arrays then has 256 MiB.
MAX_CELLS = 1 << 22
# A spline along an axis has neurons of its own, at about eight weights, so this too allows about 2^22 weights.
MAX_CELLS_PER_AXIS = 1 << 19
# Above 3D most samples lie near the sides of the box, so they are limited themselves, to the same 256 MiB.
MAX_SAMPLES_ABOVE_3D = 1 << 25
# A ReLU network has a product for each colour, at about 150 weights, so this too allows about 2^22 weights.
MAX_COLOURS = 1 << 15
# A larger count is shown as a power of ten.
_LONGEST_NUMBER = 10**12

# A spline this near its function, relative to their size, gains nothing from more cells: it is about 100 roundings.
_ROUNDING_FLOOR = 2e-14
# A tolerance that is offered in place of one below the floor is this far above it, so that the network has room too.
_ABOVE_FLOOR = 20
# A tolerance that is offered for a shallow network of order q is this far above the predicted one.
_SHALLOW_ROOM = 4

# The share of a tolerance that goes to the spline. The network's error costs only its logarithm in size.
_SPLINE_SHARE = 0.85
# The network may use this share of what the spline leaves, so that their sum stays clear of the tolerance.
_NETWORK_SHARE = 0.9
# Without a tolerance, the network may add this share of the spline's error.
_NETWORK_SHARE_OF_FIT = 1 / 8

# Refinement aims this far below its target, since falling just short costs a whole further fit.
_AIM = 0.9
# The cells along an axis grow by at most this factor a step, because coarse cells predict the error badly.
_MAX_GROWTH = 4
# After each step that should have been the last and was not, the exponent of the growth is raised by this factor.
_HASTE = 1.3
# A prediction of the cells needed counts once an axis has this many cells for each order of the splines,
_TRUSTED_CELLS_PER_ORDER = 4
# and a job is then refused if the prediction passes the limits by this factor.
_PREDICTION_SLACK = 4

# Further outside the box than this share of a cell, nothing says that a spline still follows its function.
_MAX_CELLS_OUTSIDE = 1e-3


def max_order(dim: int) -> int:
    """The highest order of splines along this many axes."""
    return _MAX_ORDER.get(dim, _MAX_ORDER_ABOVE_3D)


@dataclass(frozen=True)
class Accuracy:
    """The order of the splines, and either a tolerance or the cells along each axis."""

    order: int
    #: Relative to the size of the function.
    tol: float | None
    #: (d,)
    cells: Ints | None
    #: Whether the network is to have the depth of its theorem, at a cost in weights or in rounding.
    shallow: bool
    #: Whether the network has ReLU layers, and so a product for each colour.
    in_relu: bool = True

    @classmethod
    def of(
        cls, order: int, tol: float | None, cells: ArrayLike | None, dim: int, default_tol: float, shallow: bool
    ) -> "Accuracy":
        """From a user's arguments, where `cells` is one number or one for each of `dim` axes."""
        order = whole_number(order, "order", 2, max_order(dim))
        shallow = flag(shallow, "shallow")
        if cells is None:
            return cls(order, positive_number(default_tol if tol is None else tol, "tol"), None, shallow)
        if tol is not None:
            raise InputError("Give either tol or cells, not both.")
        counts = list(cells) if isinstance(cells, list | tuple | np.ndarray) and np.iterable(cells) else [cells] * dim
        if len(counts) != dim:
            raise InputError(f"cells must be one number, or one for each of the {dim} axes, not {cells!r}.")
        return cls(order, None, np.array([whole_number(n, "cells", 1, MAX_CELLS_PER_AXIS) for n in counts]), shallow)

    def fitted(
        self, f: TargetFunction, fit_on: Callable[[Ints], SplineFit[SplineT]], rate: float, max_cells: int = MAX_CELLS
    ) -> SplineFit[SplineT]:
        """`fit_on(cells)` for the cells that were asked for, or for just enough to meet the tolerance.

        For a smooth f, the error of a fit falls like (cells along an axis)^−rate.
        """
        if self.tol is None:
            assert self.cells is not None
            _refuse_too_many(f, self.cells, max_cells)
            self._refuse_too_large(f, self.cells)
            return fit_on(self.cells)

        # Where the error is the square root of the spline's, as for a jump, so is its floor.
        floor = _ROUNDING_FLOOR ** (rate / self.order)
        cells = np.ones(f.box.dim, int)
        haste = 1.0
        while True:
            self._refuse_too_large(f, cells)
            fit = fit_on(cells)
            error = max(fit.error, fit.cancellation)
            allowed = _SPLINE_SHARE * self.tol * fit.size
            if error <= allowed:
                return fit
            if error < floor * fit.size:
                raise _out_of_reach(_ABOVE_FLOOR * floor)
            growth = _reductions(error / allowed * fit.axis_shares) ** (1 / rate)
            # No function converges faster than `rate`, so a job far past the limit is known early.
            if f.box.dim > MAX_FINE_DIM and cells.max() > 1:
                fewest_cells = np.clip(cells * growth / _PREDICTION_SLACK, 1, max_cells).astype(int)
                self._refuse_too_large(f, fewest_cells)
            if cells.max() > _TRUSTED_CELLS_PER_ORDER * self.order:
                _refuse_too_many(f, cells * growth, max_cells, fit.worst_point, _PREDICTION_SLACK)
            cells = np.ceil(cells * np.minimum(growth**haste, _MAX_GROWTH)).astype(int)
            _refuse_too_many(f, cells, max_cells, fit.worst_point)
            # This step should be the last. If another follows, the function is rougher than the rate assumes.
            if growth.max() <= _MAX_GROWTH:
                haste *= _HASTE

    def left_for_network(self, fit: SplineFit[SplineT]) -> float:
        """The absolute error that the network may add to the spline's."""
        if self.tol is None:
            return _NETWORK_SHARE_OF_FIT * fit.error
        return _NETWORK_SHARE * (self.tol * fit.size - fit.error)

    def labelled(
        self, net: Network, construction: str, box: Box, fit: SplineFit[SplineT], budget: ErrorBudget
    ) -> Network:
        """`net` with the `info` of an approximation. It is refused if `budget` is past the tolerance."""
        if self.tol is not None and budget.total > self.tol * fit.size:
            network_error = budget.total - fit.error
            reachable = network_error / (1 - _SPLINE_SHARE) / fit.size
            if self.shallow and not self.in_relu:
                # Fewer cells round less. The rounding falls about as the tolerance rises, so the two meet halfway.
                halfway = _SHALLOW_ROOM * sqrt(reachable * self.tol)
                raise _out_of_reach(min(reachable, halfway), "leave out shallow=True")
            raise _out_of_reach(reachable)
        return net.with_info(
            construction=construction,
            reason=str(fit.spline),
            error_budget=budget,
            derived=False,
            tol=self.tol,
            box=box.pairs,
            conditions=within_box("approximation", box, _slack(fit.spline, budget.total / (fit.size or 1.0))),
            notes=("The error is estimated from samples of the function, and is not guaranteed.",),
        )

    def _refuse_too_large(self, f: TargetFunction, cells: Ints) -> None:
        """Refuse cells (d,) whose samples or products pass the limits that matter above 3D."""
        if f.box.dim <= MAX_FINE_DIM:
            return
        colours = prod(np.minimum(cells + self.order - 1, self.order + 1).tolist()) if self.in_relu else 0
        needs = ("samples", fit_samples(cells, self.order), MAX_SAMPLES_ABOVE_3D), ("products", colours, MAX_COLOURS)
        for name, count, limit in needs:
            if count > limit:
                amount = f"{count:,}" if count < _LONGEST_NUMBER else f"{count:.0e}"
                raise LimitError(
                    f"{f.what} would take at least {amount} {name}, for splines of order {self.order} on "
                    f"{' × '.join(map(str, cells))} cells; the limit is {limit:,}. "
                    f"Ask for {'a lower order' if name == 'products' or cells.max() == 1 else 'less accuracy'}, "
                    "or use fewer axes."
                )


def _slack(spline: SplineSpace, relative_error: float) -> float:
    """The share of the box by which an input may leave it. At t cells outside, the spline is off by about t^(k − 1)."""
    cells_outside = max(relative_error, _ROUNDING_FLOOR) ** (1 / (spline.order - 1))
    return min(cells_outside, _MAX_CELLS_OUTSIDE) / spline.cells.max()


def _reductions(errors: Floats) -> Floats:
    """(d,): the factors with the least product by which the errors must fall for their sum to be _AIM.

    The largest errors fall to one level, and those below it stay. [0.1, 3, 5] fall to [0.1, 0.4, 0.4].
    """
    rising = np.sort(errors)
    # Entry i is the level if the first i errors stay.
    levels = (_AIM - rising.cumsum() + rising) / np.arange(len(errors), 0, -1)
    return np.maximum(errors / levels.max(), 1)


def _refuse_too_many(
    f: TargetFunction, cells: Floats | Ints, max_cells: int, worst_point: Floats | None = None, slack: float = 1
) -> None:
    """Refuse cells (d,) that are more than `slack` times past a limit. The error is largest at `worst_point`."""
    if cells.prod() <= slack * max_cells and cells.max() <= slack * MAX_CELLS_PER_AXIS:
        return
    message = (
        f"{f.what} would take {' × '.join(f'{n:,.0f}' for n in cells)} cells or more; the limit is {max_cells:,} in "
        f"all and {MAX_CELLS_PER_AXIS:,} along an axis. Ask for less accuracy, or for a higher order if it is smooth."
    )
    # Only `smooth` calls its function so.
    if f.what == "f":
        message += " If it jumps, use approximate.piecewise."
    if worst_point is not None:
        message += f" It is hardest to follow at {place(worst_point)}. A narrow feature there needs a smaller box."
    raise LimitError(message)


def _out_of_reach(reachable: float, other_remedy: str = "lower the order if it is above 6") -> ToleranceError:
    """The refusal of a tolerance. It offers twice the reachable one, because it shows a single digit."""
    return ToleranceError(
        f"Rounding puts this tolerance out of reach. Ask for about tol={2 * reachable:.0e} or more, or {other_remedy}."
    )
