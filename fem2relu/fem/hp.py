"""hp approximation: geometric layers toward the singularities, and in each cell the least degree that will do."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.errors import InputError
from fem2relu.fem.degrees import cheapest_degrees, extrapolated, losses
from fem2relu.fem.expression import Expression, ExpressionLike
from fem2relu.fem.function import FEFunction, interpolant
from fem2relu.fem.mesh import Mesh
from fem2relu.fem.refinement.corners import STRONGEST, Singularities, found_corners, given_corners
from fem2relu.fem.refinement.grading import layered
from fem2relu.fem.space import Space
from fem2relu.support.checks import as_floats

Function = TypeVar("Function", bound=FEFunction)


class Recipe(NamedTuple):
    ratio: float
    #: The first guess at the degree is `lowest` at a singularity, and gains `slope` for each factor e in distance.
    lowest: int
    slope: float
    #: The highest degree of the first guess, and of the result.
    trial: int
    highest: int
    #: The error aimed at is between size^slowest and size^fastest of the innermost cells, whatever their own error.
    #: That is all of u if its energy is not finite, and nothing if u is smooth.
    slowest: float
    fastest: float
    #: No layer or degree is spent on a relative error below this, which the highest degree would not reach.
    finest: float


#: By dimension.
RECIPES = {
    1: Recipe(ratio=0.2, lowest=3, slope=1.0, trial=16, highest=18, slowest=0.1, fastest=2, finest=1e-12),
    2: Recipe(ratio=0.35, lowest=2, slope=0.5, trial=14, highest=14, slowest=0.5, fastest=2, finest=1e-12),
    3: Recipe(ratio=0.2, lowest=2, slope=0.55, trial=4, highest=8, slowest=0.5, fastest=1, finest=1e-5),
}

#: The other cells together may lose this many times the squared error of the innermost ones.
SHARE = 2.0
#: The exponent of an end at which the data are smooth.
_SMOOTH = 2.0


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
    else:
        singular = singular_ends(mesh, [Expression(f, mesh, "The function")]) if mesh.dim == 1 else found_corners(mesh)

    def on(space: Space) -> FEFunction:
        return FEFunction.from_coefficients(space, interpolant(space, Expression(f, space.mesh, "The function")))

    return approximated(mesh, singular, levels, ratio, on)


def approximated(
    mesh: Mesh, singular: Singularities, levels: int, ratio: float | None, compute: Callable[[Space], Function]
) -> Function:
    """Compute once with guessed degrees, see what each cell needs, and compute again with just that."""
    recipe = RECIPES[min(mesh.dim, 3)]
    if len(singular.edges):  # Beside re-entrant edges, layers at the milder corners cost more than they gain.
        singular = singular._replace(at_corners=np.where(singular.at_corners < 1, singular.at_corners, np.inf))
    ratio = recipe.ratio if ratio is None else ratio
    graded, depths, shrinking = layered(mesh, singular, levels, ratio, recipe.finest)
    rise = np.ceil(-recipe.slope * np.log(shrinking) * (1 - depths) - 1e-9).astype(np.int64)
    u = compute(Space(graded, np.minimum(recipe.lowest + rise, recipe.trial)))
    table = extrapolated(losses(u), u.space.degrees, recipe.highest)
    innermost, energy = table[depths > 1 - 1e-9, 1].sum(), table[:, 0].sum()
    least, most = (max(0.1 * shrinking**rate, recipe.finest) for rate in (recipe.fastest, recipe.slowest))
    budget = np.clip(SHARE * innermost, least**2 * energy, most**2 * energy)
    return compute(Space(graded, cheapest_degrees(table, mesh.dim, budget)))


def singular_ends(mesh: Mesh, fields: Iterable[Expression]) -> Singularities:
    """The ends of a 1D mesh at which some field is no polynomial to rounding, even close by. If none, all ends."""
    exponents = np.full(len(mesh.points), np.inf)
    cells, sides = np.nonzero(mesh.neighbours < 0)
    ends, others = mesh.cells[cells, 1 - sides], mesh.cells[cells, sides]
    roots = np.polynomial.chebyshev.chebpts1(16)
    near = np.column_stack([1 - (1 + roots) / 64, (1 + roots) / 64])
    rough = np.zeros(len(ends), bool)
    for field in fields:
        values = field.on(mesh.points[np.column_stack([ends, others])], near, cells).reshape(len(ends), len(roots), -1)
        series = abs(np.linalg.solve(np.polynomial.chebyshev.chebvander(roots, len(roots) - 1), values))
        rough |= series[:, -2:].max(axis=(1, 2)) > 1e-12 * series.max(axis=(1, 2))
    exponents[ends[rough] if rough.any() else ends] = STRONGEST if rough.any() else _SMOOTH
    return Singularities.at(exponents)


def _interval(ends: ArrayLike) -> Mesh:
    points = as_floats(ends, "The interval")
    if points.shape != (2,):
        raise InputError("The domain must be a Mesh, or the two ends (a, b) of an interval.")
    return Mesh(points[:, None], [[0, 1]])
