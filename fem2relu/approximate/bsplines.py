"""Single cardinal B-splines, shifted, scaled and in tensor products."""

from math import factorial, sqrt

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.approximate.cardinal import colour_sums, spline_error
from fem2relu.approximate.mhaskar import Sigmoidal
from fem2relu.builders.arithmetic import levels_for, product, value_error
from fem2relu.builders.circuit import Circuit, Signal
from fem2relu.errors import InputError, ToleranceError
from fem2relu.geometry.boxes import Box
from fem2relu.network.error_budget import ErrorBudget, ErrorTerm
from fem2relu.network.info import Info
from fem2relu.network.network import Network
from fem2relu.support.arrays import EPS
from fem2relu.support.checks import as_floats, positive_number, whole_number

MAX_ORDER = 32
MAX_AXES = 16
MAX_LEVEL = 100


def bspline(
    order: int, level: int = 0, shift: ArrayLike = 0.0, tol: float = 1e-6, *, activation: str = "relu"
) -> Network:
    """x ↦ Π_j N_k(2^level (x_j − shift_j)) within the absolute error `tol`. N_k has degree k − 1 and support [0, k].

    There is one input for each entry of `shift`. With "relu" the bound holds everywhere, the network is zero outside
    the support, and its size is O(log 1/tol). With an activation of order q its size does not depend on `tol`, and
    `net.info.notes` says how far from the support the bound holds.
    """
    if order == 1:
        raise InputError("The B-spline of order 1 jumps, and networks are continuous. Use approximate.piecewise.")
    order, tol = whole_number(order, "order", 2, MAX_ORDER), positive_number(tol, "tol")
    step, corner = 0.5 ** whole_number(level, "level", -MAX_LEVEL, MAX_LEVEL), np.atleast_1d(as_floats(shift, "shift"))
    if corner.ndim != 1 or not 1 <= len(corner) <= MAX_AXES or not (abs(corner) < 2**40 * step).all():
        raise InputError(f"shift must be a number for each of 1 to {MAX_AXES} axes, within 2^40 knots of the origin.")
    circuit = Circuit(len(corner))
    z, notes = (circuit.inputs - corner) / step, tuple[str, ...]()
    placing = EPS * abs(corner).sum() / step
    if activation == "relu":
        value, error = _with_relu(z, order, tol - placing)
    else:
        rho = Sigmoidal.named(activation)
        value, error = _with_sigmoidal(z, order, tol - placing, rho)
        notes = (f"The error bound holds within {step * 2 ** (44 / rho.q - 1):.1e} of the support.",)
    error += placing
    if error > tol:
        raise ToleranceError(
            f"With {activation}, rounding allows this B-spline tol={1.06 * error:.1e} at best. Ask for that or more."
        )
    support = Box(corner, corner + order * step).pairs
    info = Info(
        "B-spline",
        f"order {order}",
        error_budget=ErrorBudget.of(ErrorTerm.of("products", error, proved=True, holds_on="the box")),
        notes=notes,
        box=support,
    )
    return Network(circuit.lowered(value).layers, info=info)


def _with_relu(z: Signal, order: int, tol: float) -> tuple[Signal, float]:
    dim = len(z)
    gain, rounding = dim * spline_error(order) + dim - 1, 2 * dim * (order + 2) ** 2 * EPS
    levels = int(levels_for(max(tol - rounding, 1e-3 * rounding) / max(gain, 1)))
    factors = colour_sums((z + 1).relu(), order, 1, levels)
    return product([factors[axis] for axis in range(dim)], levels), gain * value_error(levels) + rounding


def _with_sigmoidal(z: Signal, order: int, tol: float, rho: Sigmoidal) -> tuple[Signal, float]:
    """A difference quotient trades smoothing against rounding: take the widest step that is good enough."""
    dim, steps, highest = len(z), max(rho.q + 1 - order, 0), max(rho.q, order - 1)
    widths = 0.5 ** np.arange(1, 48)
    # The quotient averages N_k over a sum of uniform shifts. N_2 has a kink of 2, and otherwise |N_k''| ≤ 2.
    smoothing = widths * sqrt(steps / 12) if order == 2 else widths**2 * steps / 12
    cancelling = (order + rho.q / 2) ** highest * 2**order / factorial(highest) * (2 / widths) ** steps
    errors = dim * (smoothing + 8 * EPS * cancelling)
    best = np.argmax(errors <= max(tol, errors.min()))
    return rho.product([rho.bsplines(z[axis], order, 1, widths[best]) for axis in range(dim)]), errors[best]
