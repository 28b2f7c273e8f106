"""Single cardinal B-splines, shifted, scaled and in tensor products."""

from math import factorial, sqrt
from numbers import Integral
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.approximate.colour_sums import colour_sum_gain, colour_sums
from fem2relu.approximate.folds import FoldArithmetic
from fem2relu.approximate.sigmoidal_splines import SigmoidalLayers
from fem2relu.builders.arithmetic import levels_for, product, value_error
from fem2relu.builders.circuit import Circuit, Signal
from fem2relu.calculus.conditions import ConditionData, within_box
from fem2relu.errors import InputError, ToleranceError
from fem2relu.geometry.boxes import Box
from fem2relu.network.activations import RELU, parse_activation
from fem2relu.network.error_budget import ErrorBudget, ErrorTerm
from fem2relu.network.info import Info
from fem2relu.network.network import Network
from fem2relu.support.arrays import EPS, Floats
from fem2relu.support.checks import as_floats, positive_number, whole_number
from fem2relu.support.text import rounded_up

# The size of a network grows with the square of the order, and with the axes. These limits keep it small.
MAX_ORDER = 32
MAX_AXES = 16
# 2^±100 spans any unit of length, and keeps the weights far inside the range of float64.
MAX_LEVEL = 100
# This many knots from the origin, x has 12 bits left to say where in a cell it is.
_MAX_SHIFT_BITS = 40

# The clamp of an activation of order q subtracts powers z^q. Up to 2^44, their rounding is a small part of a cell.
_CLAMP_BITS = 44
# The products aim no lower than this share of the rounding, since further levels would gain nothing.
_LEAST_SHARE_OF_ROUNDING = 1e-3
# The distances between the points of a difference quotient that are tried, down to a few roundings of z.
_QUOTIENT_WIDTHS = 0.5 ** np.arange(1, 48)


class _BuiltSpline(NamedTuple):
    """Π_j N_k(z_j) as a signal, with its errors."""

    value: Signal
    #: A bound on the error in exact arithmetic.
    error: float
    #: An estimate of what rounding adds.
    rounding: float


def bspline(
    order: int, level: int = 0, shift: ArrayLike = 0.0, tol: float = 1e-6, *, activation: str = "relu"
) -> Network:
    """x ↦ Π_j N_k(2^level (x_j − shift_j)) within the absolute error `tol`. N_k has degree k − 1 and support [0, k].

    There is one input for each entry of `shift`. With "relu" the bound holds everywhere, the network is zero outside
    the support, and its size is O(log 1/tol). With an activation of order q its size does not depend on `tol`, and
    `net.info.notes` says how far from the support the bound holds.
    """
    if isinstance(order, Integral) and order == 1:
        raise InputError("The B-spline of order 1 jumps, and networks are continuous. Use approximate.piecewise.")
    order = whole_number(order, "order", 2, MAX_ORDER)
    tol = positive_number(tol, "tol")
    spacing = 0.5 ** whole_number(level, "level", -MAX_LEVEL, MAX_LEVEL)
    corner = _checked_shift(shift, spacing)

    circuit = Circuit(len(corner))
    z = (circuit.inputs - corner) / spacing
    # No slope of N_k is above 1, so the rounding of z adds at most its own size.
    z_rounding = EPS * abs(corner).sum() / spacing
    support = Box(corner, corner + order * spacing)
    notes: tuple[str, ...] = ()
    conditions: tuple[ConditionData, ...] = ()
    if parse_activation(activation).kind == RELU:
        built = _in_relu_layers(z, order, tol - z_rounding)
        cause = "products"
        holds_on = "all points"
    else:
        rho = SigmoidalLayers.named(activation)
        built = _in_sigmoidal_layers(z, order, tol - z_rounding, rho)
        cause = "difference quotient"
        distance = spacing * 2 ** (_CLAMP_BITS / rho.q - 1)
        holds_on = f"the points within {distance:.1e} of the support"
        notes = (f"The error bound holds within {distance:.1e} of the support.",)
        conditions = within_box("B-spline", Box(support.low - distance, support.high + distance), slack=0.0)

    budget = ErrorBudget.of(
        ErrorTerm.of(cause, built.error, proved=True, holds_on=holds_on),
        ErrorTerm.of("rounding", built.rounding + z_rounding, proved=False, holds_on=holds_on),
    )
    if budget.total > tol:
        raise ToleranceError(
            f"With {activation}, rounding allows this B-spline tol={rounded_up(budget.total):.1e} at best. "
            "Ask for that or more."
        )
    info = Info(
        "B-spline", f"order {order}", error_budget=budget, notes=notes, box=support.pairs, conditions=conditions
    )
    return Network(circuit.lowered(built.value).layers, info=info)


def _checked_shift(shift: ArrayLike, spacing: float) -> Floats:
    """(d,): the lowest corner of the support."""
    corner = np.atleast_1d(as_floats(shift, "shift"))
    if corner.ndim != 1 or not 1 <= len(corner) <= MAX_AXES or not (abs(corner) < 2**_MAX_SHIFT_BITS * spacing).all():
        raise InputError(
            f"shift must be a number for each of 1 to {MAX_AXES} axes, within 2^{_MAX_SHIFT_BITS} knots of the origin."
        )
    return corner


def _in_relu_layers(z: Signal, order: int, tol: float) -> _BuiltSpline:
    """The B-spline with the fewest levels in its products that meet `tol`, or as near as rounding allows."""
    dim = len(z)
    # Each axis brings the error of its factor, and each but the first that of one more product.
    gain = dim * colour_sum_gain(order) + dim - 1
    # A factor is a sum of k half cells, each a polynomial of k terms and two ramps.
    rounding = 2 * dim * (order + 2) ** 2 * EPS
    left_for_products = max(tol - rounding, _LEAST_SHARE_OF_ROUNDING * rounding)
    levels = int(levels_for(left_for_products / max(gain, 1)))
    factors = colour_sums((z + 1).relu(), order, 1, FoldArithmetic(levels))
    value = product([factors[axis] for axis in range(dim)], levels)
    return _BuiltSpline(value, gain * value_error(levels), rounding)


def _in_sigmoidal_layers(z: Signal, order: int, tol: float, rho: SigmoidalLayers) -> _BuiltSpline:
    """The B-spline in layers of `rho`. Below the degree q it takes a difference quotient.

    A wide quotient smooths the spline and a narrow one rounds, so this takes the widest that meets `tol`, or the best.
    """
    dim = len(z)
    differences = max(rho.q + 1 - order, 0)
    widths = _QUOTIENT_WIDTHS
    # The quotient averages N_k over a sum of uniform shifts, each with the variance width² / 12.
    # N_2 has a kink of 2, and otherwise |N_k''| ≤ 2.
    smoothing = widths * sqrt(differences / 12) if order == 2 else widths**2 * differences / 12
    # The size of the terms that cancel: powers of the clamped z, times the weights of both differences.
    power = max(rho.q, order - 1)
    term_sizes = (order + rho.q / 2) ** power * 2**order / factorial(power) * (2 / widths) ** differences
    # Each term has been rounded a few times on its way.
    rounding = 8 * EPS * term_sizes
    errors = dim * (smoothing + rounding)
    best = np.argmax(errors <= max(tol, errors.min()))
    value = rho.product([rho.bsplines(z[axis], order, 1, widths[best]) for axis in range(dim)])
    return _BuiltSpline(value, dim * smoothing[best], dim * rounding[best])
