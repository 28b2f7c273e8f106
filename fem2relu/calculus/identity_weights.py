"""The lecture's approximate identity, for an activation that a `Network` cannot hold."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.errors import InputError, ToleranceError
from fem2relu.fem.formula import Formula
from fem2relu.support.arrays import EPS, Floats
from fem2relu.support.checks import as_floats, positive_number
from fem2relu.support.text import rounded_up

# The candidates for x*: 0, and points of both signs from 1/16 to 1,024, a factor of √2 apart.
_SIZES = 2.0 ** (np.arange(-8, 21) / 2)
_CENTRES = np.concatenate([[0.0], np.column_stack([_SIZES, -_SIZES]).ravel()])
# The half widths of the piece of the activation around x*. On narrower ones, rounding outweighs curvature.
_HALF_WIDTHS = 0.5 ** np.arange(40)
# Where a piece is sampled, in half widths: at its ends, and at random, so that no wave hides between the samples.
_SAMPLES = np.concatenate([[-1.0, 1.0], np.random.default_rng(0).uniform(-1, 1, 126)])
# The largest error at the samples is raised by this factor, for what lies between them.
_SAFETY = 1.1
# So many roundings of the activation's values, and of its argument, may be left in the result.
_ROUNDINGS = 4


class IdentityWeights(NamedTuple):
    """x ≈ outer_weight · ρ(inner_weight · x + inner_bias) + outer_bias."""

    inner_weight: float
    inner_bias: float
    outer_weight: float
    outer_bias: float
    #: The largest error on [−bound, bound], estimated from samples.
    error: float


def identity_weights(
    activation: str | Callable[[Floats], ArrayLike], bound: float = 1.0, tol: float = 1e-6
) -> IdentityWeights:
    """The four weights of `approximate_identity` for any activation: a formula in x, or a function of arrays (n,).

    It must have a slope somewhere. Of the pieces of its graph that are straight enough, this takes the widest.
    """
    bound = positive_number(bound, "bound")
    tol = positive_number(tol, "tol")
    # The axes of these arrays are the half widths, the centres and the samples.
    half_widths = _HALF_WIDTHS[:, None]
    with np.errstate(all="ignore"):
        values = _values(activation, _CENTRES[:, None] + half_widths[..., None] * _SAMPLES)
        middles = (values[..., 1] + values[..., 0]) / 2
        rises = (values[..., 1] - values[..., 0]) / 2
        curvature = abs((values - middles[..., None]) / rises[..., None] - _SAMPLES).max(axis=2)
        rounding = _ROUNDINGS * EPS * (1 + abs(middles / rises) + abs(_CENTRES) / half_widths)
        errors = np.nan_to_num(bound * (_SAFETY * curvature + rounding), nan=np.inf, posinf=np.inf)
    if errors.min() >= max(bound, tol):
        raise InputError(f"The activation has no slope at any point tried, up to ±{_SIZES[-1]:,.0f}. Give another.")
    if errors.min() > tol:
        raise ToleranceError(
            f"With this activation and bound={bound:g}, rounding allows tol={rounded_up(errors.min()):.1e} at best. "
            "Ask for that, or lower the bound."
        )
    widest = np.argmax(errors.min(axis=1) <= tol)
    best = errors[widest].argmin()
    outer_weight = bound / rises[widest, best]
    return IdentityWeights(
        inner_weight=float(_HALF_WIDTHS[widest] / bound),
        inner_bias=float(_CENTRES[best]),
        outer_weight=float(outer_weight),
        outer_bias=float(-outer_weight * middles[widest, best]),
        error=float(errors[widest, best]),
    )


def _values(activation: str | Callable[[Floats], ArrayLike], x: Floats) -> Floats:
    """The activation of each entry of x."""
    if isinstance(activation, str):
        given: ArrayLike = Formula(activation, "x")(x.reshape(-1, 1))
    elif callable(activation):
        try:
            given = activation(x.ravel())
        except (TypeError, ValueError) as error:
            raise InputError(
                f"The activation fails on an array: {error}. If it takes one number, wrap it in numpy.vectorize."
            ) from error
    else:
        raise InputError(f"The activation must be a formula in x or a function, not {type(activation).__name__}.")
    values = as_floats(given, "The activation's values")
    if values.size != x.size:
        raise InputError(
            f"The activation gave {values.size:,} values for {x.size:,} numbers. It must give one for each."
        )
    return values.reshape(x.shape)
