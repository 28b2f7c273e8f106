"""The sawtooth, the square and the product as networks. Their size is linear in log(1/ε)."""

from math import inf, log10

from fem2relu.builders import arithmetic
from fem2relu.builders.circuit import Circuit, Signal
from fem2relu.errors import InputError, LimitError, ToleranceError
from fem2relu.network.error_budget import ErrorBudget, ErrorTerm
from fem2relu.network.info import Info
from fem2relu.network.network import Network
from fem2relu.support.arrays import EPS
from fem2relu.support.checks import positive_number, whole_number

MAX_TEETH = 500
MAX_FACTORS = 1024


def sawtooth(n: int) -> Network:
    """F_n, the hat of [0, 1] composed n times: 2^n pieces there, zero outside. L = n + 1 and M ≤ 5n + 4."""
    tooth = arithmetic.sawtooth(Circuit(1).inputs, whole_number(n, "n", 1, MAX_TEETH))
    return _network(tooth, Info(construction="sawtooth"))


def square(levels: int, bound: float | None = None) -> Network:
    """x ↦ x² on [0, 1], with an error of at most 4^−(levels + 1) in the value and 2^−levels in the derivative.

    With `bound` = K, the same on [−K, K], and the errors are K² and K times those.
    """
    levels, x = whole_number(levels, "levels", 0, MAX_TEETH), Circuit(1).inputs
    scale = 1.0 if bound is None else _bound(bound, 2)
    result = arithmetic.square(x if bound is None else (x / scale).relu() + (-x / scale).relu(), levels) * scale**2
    value, slope = arithmetic.value_error(levels) + arithmetic.ROUNDING, arithmetic.slope_error(levels) + 4 * EPS
    return _network(
        result,
        Info(
            construction="square",
            error_budget=ErrorBudget.of(ErrorTerm.of("folds", scale**2 * value, proved=True, holds_on="the box")),
            gradient_bound=scale * slope,
        ),
    )


def product(
    p: int = 2, bound: float = 1.0, tol: float = 1e-6, *, gradient_tol: float | None = None, activation: str = "relu"
) -> Network:
    """x ↦ x_1 ⋯ x_p on [−bound, bound]^p, within the absolute error `tol`, and exactly zero where a factor is.

    `net.gradient_bound` bounds the error of each partial derivative; `gradient_tol` caps it.
    With activation="relu2" the product is exact to rounding, in 2⌈log2 p⌉ + 1 layers.
    """
    if activation not in ("relu", "relu2"):
        raise InputError(f'The activation must be "relu" or "relu2", not {activation!r}.')
    p = whole_number(p, "p", 1, MAX_FACTORS)
    scale = _bound(bound, p)
    wanted = positive_number(tol, "tol"), inf if gradient_tol is None else positive_number(gradient_tol, "gradient_tol")
    for levels in [None] if activation == "relu2" else range(1, arithmetic.MAX_LEVELS + 1):
        errors = (0.0, 0.0) if levels is None else arithmetic.product_errors(p, levels)
        value, slope = (scale ** (p - k) * (error + p * arithmetic.ROUNDING) for k, error in enumerate(errors))
        if value <= wanted[0] and slope <= wanted[1]:
            x = Circuit(p).inputs / scale
            result = arithmetic.product([x[k] for k in range(p)], levels, signed=True) * scale**p
            return _network(
                result,
                Info(
                    construction="product",
                    error_budget=ErrorBudget.of(ErrorTerm.of("folds", value, proved=True, holds_on="the box")),
                    gradient_bound=slope,
                ),
            )
    name, best = ("tol", value) if value > wanted[0] else ("gradient_tol", slope)
    raise ToleranceError(
        f"Rounding puts this {name} out of reach for {p} factors up to {scale:g}. "
        f"The best reachable is {name}={1.06 * best:.1e}. Ask for that, or lower the bound."
    )


def _network(output: Signal, info: Info) -> Network:
    return Network(output.circuit.lowered(output).layers, info=info)


def _bound(bound: float, power: int) -> float:
    if abs(log10(positive_number(bound, "bound"))) * power > 280:
        raise LimitError(f"A bound of {bound:g} to the power {power} leaves the range of float64. Scale the factors.")
    return float(bound)
