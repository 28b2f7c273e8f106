"""Functions that jump along a smooth surface, after Petersen and Voigtlaender. Errors are in L².

The surface is approximated as a smooth function, and the jump becomes a steep ramp. Moving a jump by δ costs √δ in L²,
so a C^k surface gives the error O(M^(−k / (2 (d − 1)))).
"""

from dataclasses import replace
from math import sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fem2relu import calculus
from fem2relu.approximate.accuracy import MAX_CELLS, Accuracy
from fem2relu.approximate.dense_level_sets import DenseLevelSet
from fem2relu.approximate.fitting import SAFETY, SplineFit, equal_shares, fit_spline
from fem2relu.approximate.folds import stages_for
from fem2relu.approximate.jump_error import LevelSetSpline, SliverNorm
from fem2relu.approximate.level_sets import band_spline
from fem2relu.approximate.narrow_parts import hidden_parts
from fem2relu.approximate.relu_splines import relu_network
from fem2relu.approximate.sampling import (
    MAX_AXES,
    MAX_FINE_DIM,
    TargetFunction,
    box_to_sample,
    coordinate_sizes,
    integral_on_box,
    random_grid,
)
from fem2relu.approximate.smooth_functions import smooth_network
from fem2relu.approximate.splines import Spline
from fem2relu.builders.circuit import Circuit
from fem2relu.fem.expression import ExpressionLike
from fem2relu.geometry.boxes import Box
from fem2relu.network.error_budget import ErrorBudget, ErrorTerm
from fem2relu.network.network import Network
from fem2relu.support.arrays import EPS, Floats, Ints
from fem2relu.support.text import axis_names, stage

DEFAULT_TOL = 1e-3
# By dimension. Only the cells near the surface are sampled, so there may be more than for a smooth function.
MAX_LEVEL_SET_CELLS = {1: 2**19, 2: 32768**2, 3: 512**3}
# The error at a level set is measured on the lines of a grid. Above 3D it has this many points, which give it six
# coordinates along each of at most this many axes.
_SLIVER_SAMPLES_ABOVE_3D = 1 << 20
MAX_LEVEL_SET_AXES = 8

# Half a ramp spans at least this many roundings of what it reads: x_1 for a horizon, the spline for a level set.
_HORIZON_RAMP_ROUNDINGS = 16
_LEVEL_SET_RAMP_ROUNDINGS = 256
# The search for the width of a level set's ramp starts from this share of the spline's size, and only narrows it.
_WIDEST_RAMP = 1 / 64
# Each step of that search aims this far below the width that it predicts, so that it is likely to be the last.
_RAMP_AIM = 0.8

# Parts of B are sought down to this share of the box. Their norm is then that of the least tolerance in reach.
_LEAST_PART = 1e-14

# f1 and f2 keep this relative accuracy even if they are so small that less would do. It costs few cells.
_LOOSEST_SMOOTH_TOL = 0.1
# Where the level set has n cells along an axis, f1 and f2 get this many times √n, to keep their error the smaller.
_SMOOTH_CELLS_FACTOR = 3


class _LevelSetRamp(NamedTuple):
    """The network φ of a level set, and the ramp from φ = −half_width to half_width that stands for the jump."""

    phi: Network
    half_width: float
    #: The estimated L² error of the spline, its network and the ramp together.
    error: float


def horizon(
    gamma: ExpressionLike,
    box: ArrayLike,
    order: int = 4,
    tol: float | None = None,
    *,
    cells: ArrayLike | None = None,
    shallow: bool = False,
) -> Network:
    """The indicator of {x_1 ≤ γ(x_2, …, x_d)} on a box in 2 to 13 dimensions, within `tol` times its norm in L².

    `gamma` takes points (n, d − 1), or is a formula in the box's coordinates from the second on. Give `tol` (by default
    1e-3) or the `cells` along each of those axes. A `shallow` network has more weights, and a depth that does not grow
    with the accuracy. `net.error_bound` is estimated from samples.
    """
    whole = box_to_sample(box, least_dim=2, most_dim=MAX_AXES + 1)
    base = Box(whole.low[1:], whole.high[1:])
    surface = TargetFunction(gamma, base, "gamma", axis_names(whole.dim)[1:])
    accuracy = Accuracy.of(order, tol, cells, base.dim, DEFAULT_TOL, shallow)
    volume_below = integral_on_box(lambda x: np.clip(surface.at(x) - whole.low[0], 0, whole.sides[0]), base)
    size = sqrt(volume_below or whole.volume)

    def fit_on(cells: Ints) -> SplineFit[Spline]:
        # The squared L² error of the indicator is the volume between the two surfaces, which is the L¹ error of γ.
        fit = fit_spline(surface, accuracy.order, cells, "l1")
        return fit._replace(error=sqrt(fit.error), cancellation=sqrt(fit.cancellation), size=size)

    fit = accuracy.fitted(surface, fit_on, rate=accuracy.order / 2)
    # The volume that may still be wrong is a thickness over the base. The network of γ and the ramp each get half.
    volume_left = (fit.error + accuracy.left_for_network(fit)) ** 2 - fit.error**2
    thickness = volume_left / base.volume / 2
    height, height_budget = relu_network(fit.spline, thickness, _stages(accuracy, whole))
    half_width = max(thickness, height_budget.total, _HORIZON_RAMP_ROUNDINGS * EPS * coordinate_sizes(whole)[0])

    # x ↦ x_1 − γ, and then t ↦ ρ(1 − ρ(½ + t / (2 half_width))), which falls from 1 to 0.
    above_surface = calculus.concatenate(calculus.affine([1, -1]), calculus.full_parallel(calculus.affine(1), height))
    ramp = Network([([[1 / (2 * half_width)]], 0.5), ([[-1]], 1), ([[1]], 0)])
    error = sqrt(fit.error**2 + base.volume * (height_budget.total + half_width))
    budget = _jump_budget(fit.error, error)
    return accuracy.labelled(calculus.concatenate(ramp, above_surface), "horizon", whole, fit, budget)


def piecewise(
    f1: ExpressionLike,
    f2: ExpressionLike,
    level_set: ExpressionLike,
    box: ArrayLike,
    order: int = 4,
    tol: float | None = None,
    *,
    cells: ArrayLike | None = None,
    shallow: bool = False,
) -> Network:
    """f1 + χ_B f2 with B = {level_set < 0}, on a box in 1 to 8 dimensions, within `tol` times its norm in L².

    Each is a number, a formula or a function of points (n, d), smooth on the whole box. Only the splines near the
    boundary of B cost weights. Give `tol` (by default 1e-3) or the `cells` along each axis for the level set.
    A `shallow` network has more weights, and a depth that does not grow with the accuracy.
    `net.error_bound` is estimated from samples.
    """
    whole = box_to_sample(box, most_dim=MAX_LEVEL_SET_AXES)
    background = TargetFunction(f1, whole, "f1")
    jump = TargetFunction(f2, whole, "f2")
    phi = TargetFunction(level_set, whole, "The level set")
    accuracy = Accuracy.of(order, tol, cells, whole.dim, DEFAULT_TOL, shallow)
    has_tiles = whole.dim <= MAX_FINE_DIM
    grid = random_grid(whole) if has_tiles else random_grid(whole, samples=_SLIVER_SAMPLES_ABOVE_3D)

    def squared(x: Floats) -> Floats:
        return (background.at(x) + (phi.at(x) < 0) * jump.at(x)) ** 2

    hidden = hidden_parts(phi, grid, _LEAST_PART * whole.volume)
    squared_size = integral_on_box(squared, whole)
    if len(hidden.points):
        squared_size += float(hidden.volumes @ squared(hidden.points))
    size = sqrt(squared_size or whole.volume)
    # Above 3D measuring is slow, so it stops once a fit is known to fail.
    too_much = np.inf if has_tiles or accuracy.tol is None else accuracy.tol * size

    def fit_on(cells: Ints) -> SplineFit[LevelSetSpline]:
        stage(f"fitting the level set on {cells.prod():,} cells")
        spline = band_spline(phi, accuracy.order, cells) if has_tiles else DenseLevelSet.of(phi, accuracy.order, cells)
        error = SAFETY * SliverNorm(phi, spline, jump, grid, hidden).with_margin(0.0, enough=too_much)
        hidden_point = hidden.points[hidden.volumes.argmax()] if len(hidden.points) else None
        return SplineFit(spline, error, size, equal_shares(whole.dim), worst_point=hidden_point)

    fit = accuracy.fitted(phi, fit_on, rate=accuracy.order / 2, max_cells=MAX_LEVEL_SET_CELLS.get(whole.dim, MAX_CELLS))
    # The ramp, f1 and f2 each get a third of what is left.
    allowed = accuracy.left_for_network(fit) / 3
    sliver = SliverNorm(phi, fit.spline, jump, grid, hidden)
    ramp = _level_set_ramp(fit, sliver, fit.error + allowed, _stages(accuracy, whole))
    background_net, background_error = _smooth_part(background, _largest_size(background), accuracy, allowed)
    jump_size = _largest_size(jump)
    jump_net, jump_error = _smooth_part(jump, jump_size, accuracy, allowed)

    # Twice the largest value found, since samples can miss a larger one.
    jump_bound = 2 * (jump_size + (jump_net.error_bound or 0.0))
    parts = calculus.parallel(background_net, jump_net, ramp.phi)
    net = calculus.prune(calculus.concatenate(_switch(ramp.half_width, jump_bound), parts))
    budget = _jump_budget(fit.error, ramp.error).plus(*background_error, *jump_error)
    return accuracy.labelled(net, "piecewise", whole, fit, budget)


def _stages(accuracy: Accuracy, box: Box) -> int | None:
    """The stages of the products of a surface in this box, or None unless the network is to be shallow."""
    return stages_for(accuracy.order, box.dim - 1) if accuracy.shallow else None


def _largest_size(f: TargetFunction) -> float:
    """About the largest absolute value of f, narrow peaks included. Any fit finds it, and that on one cell is quick."""
    return fit_spline(f, 2, np.ones(f.box.dim, int)).size


def _jump_budget(fit_error: float, whole_error: float) -> ErrorBudget:
    """The L² error at a jump in two terms: that of the fitted surface, and what its network and the ramp add."""
    # The two errors of a level set come from different samples, so the whole can come out below its part.
    fit_error = min(fit_error, whole_error)
    return ErrorBudget.of(
        ErrorTerm.of("surface fit", fit_error, proved=False, holds_on="the box"),
        ErrorTerm.of("ramp", whole_error - fit_error, proved=False, holds_on="the box"),
        norm="l2",
    )


def _level_set_ramp(
    fit: SplineFit[LevelSetSpline], sliver: SliverNorm, allowed: float, stages: int | None
) -> _LevelSetRamp:
    """A ramp narrow enough for the L² error `allowed`, or as narrow as rounding allows.

    The network may differ from the spline by the half width, so the ramp lies where the spline is within twice that.
    """
    size = fit.spline.size
    half_width = _WIDEST_RAMP * size
    narrowest = _LEVEL_SET_RAMP_ROUNDINGS * EPS * size
    while half_width > narrowest:
        error = SAFETY * sliver.with_margin(2 * half_width)
        if error <= allowed:
            break
        # The square of the error grows about linearly with the width. Halving it at least makes the search end.
        factor = _RAMP_AIM * (allowed**2 - fit.error**2) / (error**2 - fit.error**2)
        half_width = max(narrowest, half_width * min(0.5, factor))
    phi, budget = relu_network(fit.spline.near_zero_only(2 * half_width), half_width, stages)
    half_width = max(half_width, budget.total)
    return _LevelSetRamp(phi, half_width, SAFETY * sliver.with_margin(2 * half_width))


def _smooth_part(f: TargetFunction, size: float, accuracy: Accuracy, allowed: float) -> tuple[Network, list[ErrorTerm]]:
    """The network of f1 or f2, whose largest value is `size`, and its error terms in L².

    With a tolerance, those add up to at most `allowed`. With cells of size h, the jump errs by √(h^k), which a smooth
    part matches on cells of size √h. Above 3D the cells are so few that it takes those of the level set.
    """
    # An error of at most e everywhere is at most e times this in L².
    to_l2 = sqrt(f.box.volume)
    if accuracy.cells is None:
        accuracy = replace(accuracy, tol=min(allowed / to_l2 / (size or 1.0), _LOOSEST_SMOOTH_TOL))
    elif f.box.dim <= MAX_FINE_DIM:
        accuracy = replace(accuracy, cells=np.ceil(_SMOOTH_CELLS_FACTOR * np.sqrt(accuracy.cells)).astype(int))
    net = smooth_network(f, accuracy)
    assert net.error_budget is not None
    terms = net.error_budget.terms
    return net, [replace(term, name=f"{f.what}: {term.name}", sizes=(to_l2 * term.sizes[0],)) for term in terms]


def _switch(half_width: float, bound: float) -> Network:
    """(a, b, φ) ↦ a + b where φ ≤ −half_width, and a where φ ≥ half_width, for |b| ≤ bound.

    With off = bound · ρ(½ + φ / (2 half_width)) that is a + ρ(b − off) − ρ(−b − off), and needs no product.
    """
    circuit = Circuit(3)
    a, b, phi = (circuit.inputs[n] for n in range(3))
    off = bound * (0.5 + phi / (2 * half_width)).relu()
    return Network(circuit.lowered(a + (b - off).relu() - (-b - off).relu()).layers)
