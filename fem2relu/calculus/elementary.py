"""Networks of elementary functions: affine maps, the hat, the sawtooth, the square and products."""

from dataclasses import replace
from math import inf, log10, sqrt

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from fem2relu.builders import arithmetic
from fem2relu.builders.circuit import Circuit, Signal
from fem2relu.calculus.conditions import within_box
from fem2relu.errors import InputError, LimitError, ToleranceError
from fem2relu.geometry.boxes import Box
from fem2relu.network.error_budget import EXACT, ErrorBudget, ErrorTerm
from fem2relu.network.info import Info
from fem2relu.network.network import Network
from fem2relu.support.arrays import EPS
from fem2relu.support.checks import as_floats, one_of, positive_number, whole_number
from fem2relu.support.text import rounded_up

# A square of N levels has the weight 4^−N, which leaves the normal range of float64 at N = 512.
MAX_FOLDS = 500
# A product of this many factors already has about 14,000 weights a level.
MAX_FACTORS = 1024
# At this many bits, the bound on rounding is already three times the error of leaving out the others.
MAX_BITS = 48
# float64 spans 10^±308. The rest is room for the other factors in a weight.
_MAX_DECIMAL_EXPONENT = 280
# No float64 lies in a gap this narrow below a multiple of 2^−48, and its inverse still fits float32.
_LEAST_GAP = 2.0**-110
# Inner networks may overshoot the range of a square or a product by this share. That costs its square, 1e-12.
_LEAST_SLACK = 1e-6
# A bit product passes an overshoot on in full, so it allows only about the rounding of a compiled network.
_LEAST_BIT_SLACK = 1e-9


def affine(weight: ArrayLike | sparse.sparray, bias: ArrayLike = 0.0) -> Network:
    """x ↦ weight @ x + bias, in one layer. `weight` is dense or sparse; a vector is one row."""
    matrix = weight if sparse.issparse(weight) else np.atleast_2d(as_floats(weight, "The weight"))
    return Network([(matrix, bias)], info=Info(construction="affine", error_budget=EXACT))


def hat(left: float = 0.0, peak: float = 0.5, right: float = 1.0) -> Network:
    """The function of one variable that is 1 at `peak`, 0 outside (left, right) and linear in between."""
    knots = as_floats([left, peak, right], "The knots of a hat")
    if not (knots.ndim == 1 and np.isfinite(knots).all() and left < peak < right):
        raise InputError(f"A hat needs finite numbers left < peak < right, not {left}, {peak} and {right}.")
    rise, fall = 1 / np.diff(knots)
    info = Info(construction="hat", error_budget=EXACT, box=((float(left), float(right)),))
    return Network([(np.ones((3, 1)), -knots), ([[rise, -rise - fall, fall]], 0.0)], info=info)


def sawtooth(n: int) -> Network:
    """F_n, the hat of [0, 1] composed n times: 2^n pieces there, zero outside. L = n + 1 and M ≤ 5n + 4."""
    n = whole_number(n, "n", 1, MAX_FOLDS)
    info = Info(construction="sawtooth", error_budget=EXACT, box=((0.0, 1.0),))
    return _network_of(arithmetic.sawtooth(Circuit(1).inputs, n), info)


def square(levels: int, bound: float | None = None) -> Network:
    """x ↦ x² on [0, 1], with an error of at most 4^−(levels + 1) in the value and 2^−levels in the derivative.

    With `bound` = K, the same on [−K, K], and the errors are K² and K times those.
    """
    levels = whole_number(levels, "levels", 0, MAX_FOLDS)
    x = Circuit(1).inputs
    if bound is None:
        bound = 1.0
        box = Box(np.zeros(1), np.ones(1))
        holds_on = "[0, 1]"
        magnitude = x
    else:
        bound = _checked_bound(bound, power=2)
        box = cube(bound, 1)
        holds_on = centred_cube(bound, 1)
        magnitude = (x / bound).relu() + (-x / bound).relu()
    budget = ErrorBudget.of(
        ErrorTerm.of("square", bound**2 * arithmetic.value_error(levels), proved=True, holds_on=holds_on),
        ErrorTerm.of("rounding", bound**2 * arithmetic.ROUNDING, proved=False, holds_on=holds_on),
    )
    gradient_bound = bound * (arithmetic.slope_error(levels) + arithmetic.ROUNDING)
    conditions = within_box("square", box, _slack(levels))
    info = Info("square", error_budget=budget, gradient_bound=gradient_bound, box=box.pairs, conditions=conditions)
    return _network_of(arithmetic.square(magnitude, levels) * bound**2, _with_range(info, 0.0, bound**2))


def product(
    p: int = 2, bound: float = 1.0, tol: float = 1e-6, *, gradient_tol: float | None = None, activation: str = "relu"
) -> Network:
    """x ↦ x_1 ⋯ x_p on [−bound, bound]^p, within the absolute error `tol`, and exactly zero where a factor is.

    `net.gradient_bound` bounds the error of each partial derivative; `gradient_tol` caps it.
    With activation="relu2" the product is exact to rounding, in 2⌈log2 p⌉ + 1 layers.
    """
    exact = one_of(activation, "activation", ("relu", "relu2")) == "relu2"
    p = whole_number(p, "p", 1, MAX_FACTORS)
    bound = _checked_bound(bound, power=p)
    tol = positive_number(tol, "tol")
    gradient_tol = inf if gradient_tol is None else positive_number(gradient_tol, "gradient_tol")

    choices = [None] if exact else range(1, arithmetic.MAX_LEVELS + 1)
    for levels in choices:
        budget, gradient_bound = _product_errors(p, bound, levels)
        if budget.total <= tol and gradient_bound <= gradient_tol:
            x = Circuit(p).inputs / bound
            result = arithmetic.product([x[k] for k in range(p)], levels, signed=True) * bound**p
            box = cube(bound, p)
            # Exact products hold for factors of any size, and a single factor is not multiplied.
            conditions = () if levels is None or p == 1 else within_box("product", box, _slack(levels) / p)
            info = Info("product", error_budget=budget, gradient_bound=gradient_bound, box=box.pairs)
            return _network_of(result, _with_range(replace(info, conditions=conditions), -(bound**p), bound**p))
    name, best = ("tol", budget.total) if budget.total > tol else ("gradient_tol", gradient_bound)
    raise ToleranceError(
        f"Rounding puts this {name} out of reach for {p} factors up to {bound:g}. "
        f"The best reachable is {name}={rounded_up(best):.1e}. Ask for that, or lower the bound."
    )


def bit_product(bits: int, gap: float = _LEAST_GAP) -> Network:
    """(x, y) ↦ Σ 2^−i x_i y over the first `bits` binary digits x_i of x: within 2^−bits of x y on [0, 1]².

    A ReLU step is a ramp, so the bound does not hold where x is less than `gap` below a multiple of 2^−bits. There
    the error can be of order one. The default gap is so narrow that no float64 lies in it.
    """
    bits = whole_number(bits, "bits", 1, MAX_BITS)
    gap = positive_number(gap, "gap")
    if not _LEAST_GAP <= gap < 0.5**bits:
        raise InputError(f"With {bits} bits the gap must be at least 2^-110 and below 2^-{bits}, not {gap:g}.")

    circuit = Circuit(2, nonnegative=True)
    # The digits of x that are still to be read, shifted so that the next is worth ½.
    remainder = circuit.inputs[0]
    y = circuit.inputs[1]
    total = circuit.constant(0)
    for place in range(bits):
        bit = (1 - (0.5 - remainder).relu() / (gap * 2**place)).relu()
        remainder = 2 * remainder.relu() - bit
        if place:
            total = total.relu()
        # A bit times y in [0, 1] is ρ(y + bit − 1).
        total = total + (y + bit - 1).relu() / 2 ** (place + 1)

    holds_on = "[0, 1]²"
    if gap > _LEAST_GAP:
        holds_on += f", except where x is less than {gap:g} below a multiple of 2^-{bits}"
    budget = ErrorBudget.of(
        ErrorTerm.of("bits left out", 0.5**bits, proved=True, holds_on=holds_on),
        # The bits are exact. Each adds two roundings of numbers below 2: in its product with y, and in the total.
        ErrorTerm.of("rounding", bits * EPS, proved=True, holds_on=holds_on),
    )
    box = Box(np.zeros(2), np.ones(2))
    conditions = within_box("bit product", box, max(0.5**bits, _LEAST_BIT_SLACK))
    notes = (f"The error bound holds on {holds_on}.",)
    return _network_of(
        total, Info("bit product", error_budget=budget, notes=notes, box=box.pairs, conditions=conditions)
    )


def cube(bound: float, dim: int) -> Box:
    """[−bound, bound]^dim."""
    return Box(np.full(dim, -bound), np.full(dim, bound))


def centred_cube(bound: float, dim: int) -> str:
    """[−bound, bound]^dim as text, such as "[-2, 2]^3"."""
    interval = f"[-{bound:.15g}, {bound:.15g}]"
    return interval if dim == 1 else f"{interval}^{dim}"


def _slack(levels: int) -> float:
    """The share of its range by which the input of a square may overshoot. An overshoot of δ costs δ²."""
    return max(sqrt(arithmetic.value_error(levels)) / 2, _LEAST_SLACK)


def _product_errors(p: int, bound: float, levels: int | None) -> tuple[ErrorBudget, float]:
    """The errors of a product of p factors up to `bound`: the budget of its value, and a bound for its gradient."""
    value_error, slope_error = (0.0, 0.0) if levels is None else arithmetic.product_errors(p, levels)
    rounding = p * arithmetic.ROUNDING
    holds_on = centred_cube(bound, p)
    budget = ErrorBudget.of(
        ErrorTerm.of("products", bound**p * value_error, proved=True, holds_on=holds_on),
        ErrorTerm.of("rounding", bound**p * rounding, proved=False, holds_on=holds_on),
    )
    return budget, bound ** (p - 1) * (slope_error + rounding)


def _checked_bound(bound: float, power: int) -> float:
    """`bound` as a positive float, whose `power` can still be a weight."""
    bound = positive_number(bound, "bound")
    if abs(log10(bound)) * power > _MAX_DECIMAL_EXPONENT:
        raise LimitError(f"A bound of {bound:g} to the power {power} leaves the range of float64. Scale the factors.")
    return bound


def _with_range(info: Info, low: float, high: float) -> Info:
    """The info of a square or a product whose function lies between `low` and `high` on its box."""
    # Its conditions let the inputs overshoot by a share of their interval, which is twice their bound at most.
    slack = sum(2 * condition["slack"] * len(condition["inputs"]) for condition in info.conditions)
    room = (info.error_bound or 0.0) + 3 * slack * high
    return replace(info, ranges=((low - room, high + room, high + room),))


def _network_of(output: Signal, info: Info) -> Network:
    return Network(output.circuit.lowered(output).layers, info=info)
