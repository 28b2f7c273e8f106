"""hp approximation: geometric layers toward the singularities, and in each cell the least degree that will do."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.polynomial import chebyshev
from numpy.typing import ArrayLike

from fem2relu.errors import InputError
from fem2relu.fem.expression import Expression, ExpressionLike
from fem2relu.fem.function import FEFunction
from fem2relu.fem.hp_degrees import cheapest_degrees, extrapolated_losses, measured_losses
from fem2relu.fem.interpolation import interpolant
from fem2relu.fem.mesh import Mesh, finish_refinement, start_refinement
from fem2relu.fem.refinement.grading import GradingDepths, add_layers
from fem2relu.fem.refinement.singularities import STRONGEST, Singularities, found_corners, given_corners
from fem2relu.fem.space import Space
from fem2relu.support.arrays import Floats, Ints
from fem2relu.support.checks import as_floats

_Function = TypeVar("_Function", bound=FEFunction)


class _HpRecipe(NamedTuple):
    """The tuned choices for one dimension. They trade the time of the two computations against the error."""

    #: The size of each layer over that of the one around it, unless the user gives another.
    ratio: float
    #: The first guess at the degree is `lowest` at a singularity, and gains `slope` for each factor e in distance.
    lowest: int
    slope: float
    #: The highest degree of the first guess, and of the result.
    trial: int
    highest: int
    #: The relative error aimed at lies between these powers of the innermost layer's size, times `_AIM_FACTOR`. That
    #: layer's own error is no guide when it is all of u, whose energy is not finite, or nothing, as u is smooth.
    slowest: float
    fastest: float
    #: No layer or degree is spent on a relative error below this, which the highest degree would not reach.
    finest: float


# By dimension. Higher ones take that of 3D.
_RECIPES = {
    1: _HpRecipe(ratio=0.2, lowest=3, slope=1.0, trial=16, highest=18, slowest=0.1, fastest=2, finest=1e-12),
    2: _HpRecipe(ratio=0.35, lowest=2, slope=0.5, trial=14, highest=14, slowest=0.5, fastest=2, finest=1e-12),
    3: _HpRecipe(ratio=0.2, lowest=2, slope=0.55, trial=4, highest=8, slowest=0.5, fastest=1, finest=1e-5),
}
# The relative error aimed at with no layers at all.
_AIM_FACTOR = 0.1
# All cells together may lose this many times the squared error that degree 1 has in the innermost ones.
_LOSS_OVER_INNERMOST = 2.0
# Depths are sums of fractions, so they are compared with this much room for rounding.
_DEPTH_ROUNDING = 1e-9

# The exponent of an end at which the data are smooth.
_SMOOTH = 2.0
# Data are probed on this share of the cell at an end, with this many Chebyshev points. Over so short a piece, the last
# terms of a smooth function's series fall to rounding, and so below this share of the largest term.
_PROBED_SHARE = 1 / 32
_PROBES = 16
_NEGLIGIBLE_TERM = 1e-12


def interpolate_hp(
    domain: Mesh | ArrayLike,
    f: ExpressionLike,
    levels: int = 8,
    *,
    corners: ArrayLike | None = None,
    ratio: float | None = None,
) -> FEFunction:
    """Interpolate `f` on `levels` layers toward `corners`, with a degree for each cell, to exponential accuracy in H¹.

    `domain` is a coarse mesh, or the ends (a, b) of an interval. Without `corners`, the layers go toward the corners
    of the domain, and in 1D toward the end at which `f` is singular.
    """
    mesh = domain if isinstance(domain, Mesh) else _interval(domain)
    if corners is not None:
        singular = given_corners(mesh, corners)
    elif mesh.dim == 1:
        singular = singular_ends(mesh, [Expression(f, mesh, "The function")])
    else:
        singular = found_corners(mesh)

    def interpolate_in(space: Space) -> FEFunction:
        return FEFunction.from_coefficients(space, interpolant(space, Expression(f, space.mesh, "The function")))

    return compute_in_hp_space(mesh, singular, levels, ratio, interpolate_in)


def compute_in_hp_space(
    mesh: Mesh, singular: Singularities, levels: int, ratio: float | None, compute: Callable[[Space], _Function]
) -> _Function:
    """What `compute` gives in an hp space on `mesh`, graded with `levels` layers toward the singularities.

    It is computed once with guessed degrees, to see what each cell needs, and then again with just that.
    """
    recipe = _RECIPES[min(mesh.dim, 3)]
    if len(singular.edges):  # Beside re-entrant edges, layers at the milder corners cost more than they gain.
        singular = singular._replace(at_corners=np.where(singular.at_corners < 1, singular.at_corners, np.inf))
    fine = start_refinement(mesh)
    depths = add_layers(fine, singular, levels, recipe.ratio if ratio is None else ratio, recipe.finest)
    graded = finish_refinement(mesh, fine)

    trial = compute(Space(graded, _trial_degrees(depths, recipe)))
    losses = extrapolated_losses(measured_losses(trial), trial.space.degrees, recipe.highest)
    degrees = cheapest_degrees(losses, mesh.dim, _loss_budget(losses, depths, recipe))
    return compute(Space(graded, degrees))


def _trial_degrees(depths: GradingDepths, recipe: _HpRecipe) -> Ints:
    """(cells,): the first guess, which rises with the logarithm of the distance from the singularity."""
    rise = -recipe.slope * np.log(depths.shrinking) * (1 - depths.of_cells)
    whole_rise = np.ceil(rise - _DEPTH_ROUNDING).astype(np.int64)
    return np.minimum(recipe.lowest + whole_rise, recipe.trial)


def _loss_budget(losses: Floats, depths: GradingDepths, recipe: _HpRecipe) -> float:
    """The squared H¹ error to aim at: near that of the innermost cells, which no degree lowers by much."""
    is_innermost = depths.of_cells > 1 - _DEPTH_ROUNDING
    innermost_loss = losses[is_innermost, 1].sum()
    energy = losses[:, 0].sum()
    least_error = max(_AIM_FACTOR * depths.shrinking**recipe.fastest, recipe.finest)
    most_error = max(_AIM_FACTOR * depths.shrinking**recipe.slowest, recipe.finest)
    return np.clip(_LOSS_OVER_INNERMOST * innermost_loss, least_error**2 * energy, most_error**2 * energy)


def singular_ends(mesh: Mesh, expressions: Iterable[Expression]) -> Singularities:
    """The ends of a 1D mesh at which some expression is no polynomial to rounding, even close by. If none, all ends."""
    cells, inner_corners = np.nonzero(mesh.neighbours < 0)
    ends = mesh.cells[cells, 1 - inner_corners]
    inner_nodes = mesh.cells[cells, inner_corners]
    corners = mesh.points[np.column_stack([ends, inner_nodes])]
    roots = chebyshev.chebpts1(_PROBES)
    from_end = _PROBED_SHARE * (1 + roots) / 2
    barycentric = np.column_stack([1 - from_end, from_end])

    is_singular = np.zeros(len(ends), bool)
    for expression in expressions:
        values = expression.on(corners, barycentric, cells).reshape(len(ends), _PROBES, -1)
        terms = abs(np.linalg.solve(chebyshev.chebvander(roots, _PROBES - 1), values))
        # An even or an odd function lacks every other term, so two are looked at.
        is_singular |= terms[:, -2:].max(axis=(1, 2)) > _NEGLIGIBLE_TERM * terms.max(axis=(1, 2))

    exponents = np.full(len(mesh.points), np.inf)
    if is_singular.any():
        exponents[ends[is_singular]] = STRONGEST
    else:
        exponents[ends] = _SMOOTH
    return Singularities.at(exponents)


def _interval(ends: ArrayLike) -> Mesh:
    """The mesh of one cell between `ends` (a, b)."""
    points = as_floats(ends, "The interval")
    if points.shape != (2,):
        raise InputError("The domain must be a Mesh, or the two ends (a, b) of an interval.")
    return Mesh(points[:, None], [[0, 1]])
