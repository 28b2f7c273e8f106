"""From a function and a tolerance to the cheapest plan that is sure to meet it."""

from collections.abc import Iterator
from math import ceil, floor, log10
from typing import NamedTuple

import numpy as np

from fem2relu.builders.arithmetic import levels_for
from fem2relu.compiler.polynomials.colouring import node_colours
from fem2relu.compiler.polynomials.degrees import regraded
from fem2relu.compiler.polynomials.groups import grouped
from fem2relu.compiler.polynomials.head import Head
from fem2relu.compiler.polynomials.measure import H1Norm, MaxNorm, Norm, surveyed
from fem2relu.compiler.polynomials.owners import Owners
from fem2relu.compiler.polynomials.plan import LEVEL_WEIGHTS, PRODUCT_WEIGHTS, Scheme
from fem2relu.errors import ToleranceError
from fem2relu.fem.function import FEFunction
from fem2relu.support.arrays import Floats

# Higher terms below this share of the function's size count as rounding noise, such as a solver leaves.
_NOISE, _EXACT_NOISE = 1e-10, 2e-13


class Design(NamedTuple):
    #: None if the function is really of degree 1.
    head: Head | None
    #: A bound on the error of each component.
    bounds: Floats


def design(u: FEFunction, hat_noise: Floats, tol: float, norm_name: str, exact: bool) -> Design:
    """Each component stays within `tol` of its own size. The coefficients of `u` should be of order one."""
    norm = H1Norm(u.mesh) if norm_name == "h1" else MaxNorm(u.mesh)
    survey = surveyed(u, hat_noise, energy=norm_name == "h1")
    sizes, rounding = norm.size(survey), norm.rounding(survey)
    reachable = np.inf
    for v, gap in _forms(u, norm, sizes, tol, exact):
        head, truncation = _cheapest_head(v, norm, tol * sizes - rounding - gap, exact)
        bounds = rounding + gap + truncation
        if (bounds <= tol * sizes * (1 + 1e-12)).all():
            return Design(head, bounds)
        reachable = (bounds[sizes > 0] / sizes[sizes > 0]).max()
    best = _rounded_up(reachable)
    raise ToleranceError(
        f"Rounding puts tol={tol:g} in the {norm_name} norm out of reach for this function on this mesh. The best "
        f"reachable is tol={best:.1e}. Ask for that, or avoid cells that are tiny or thin for their distance from the "
        "origin."
    )


def _forms(u: FEFunction, norm: Norm, sizes: Floats, tol: float, exact: bool) -> Iterator[tuple[FEFunction, Floats]]:
    """Functions to try in place of `u`, each with a bound on its distance from `u`."""
    noise = min(tol / 64, _EXACT_NOISE if exact else _NOISE) * sizes
    product_weights = PRODUCT_WEIGHTS + (0 if exact else LEVEL_WEIGHTS * int(levels_for(tol / 64)))
    if cheaper := regraded(u, norm, noise, product_weights):
        yield cheaper
    yield u, np.zeros(u.components)


def _cheapest_head(u: FEFunction, norm: Norm, budget: Floats, exact: bool) -> tuple[Head | None, Floats]:
    """The smaller scheme of those within budget, or else the more accurate, and its bound."""
    if not u.coefficients[len(u.mesh.points) :].any():
        return None, np.zeros(u.components)
    colours = node_colours(u.space.faces.nodes(2), len(u.mesh.points))
    groups = grouped(u, colours)
    schemes = [Scheme.of(groups, u.space.faces, norm, by_face) for by_face in (False, True)]
    plans = [scheme.plan(None) if exact else scheme.cheapest(budget) for scheme in schemes]
    within = [plan for plan in plans if (plan.bound <= budget).all()]
    plan = min(within, key=lambda plan: plan.cost) if within else min(plans, key=lambda plan: plan.bound.max())
    return Head(groups, plan, Owners(u.space, colours, groups)), plan.bound


def _rounded_up(number: float) -> float:
    """To two digits."""
    unit = 10.0 ** (floor(log10(number)) - 1)
    return ceil(1.001 * number / unit) * unit
