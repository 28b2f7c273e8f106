"""Quadrature on simplices, of any order, with positive weights and points strictly inside."""

from contextlib import suppress
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import roots_jacobi

from fem2relu.fem import bernstein
from fem2relu.support.arrays import Floats, frozen

# Points of a tabulated rule must keep this far from the facets, in barycentric terms, as data may be singular there.
_LEAST_COORDINATE = 1e-4
# A tabulated rule counts as exact up to this relative error, which leaves room for its rounded digits.
_EXACT = 1e-13


class Rule(NamedTuple):
    """The mean of f over a simplex is about weights @ f(points)."""

    points: Floats  #: (q, d + 1), barycentric
    weights: Floats  #: (q,), with sum 1


@cache
def rule(dim: int, order: int) -> Rule:
    """A rule that is exact up to degree `order`: scikit-fem's where that has fewer points, else Gauss–Jacobi."""
    candidates = [_collapsed_gauss(dim, order // 2 + 1)]
    if dim in (2, 3) and order > 1:
        candidates += [candidate for candidate in _tabulated(dim, order) if _is_sound(candidate, order)]
    smallest = min(candidates, key=lambda candidate: len(candidate.weights))
    return Rule(frozen(smallest.points), frozen(smallest.weights))


def _collapsed_gauss(dim: int, count: int) -> Rule:
    """The rule of count^dim points that is exact up to degree 2 · count − 1.

    A simplex is a cone over its facet, so its rule is the facet's times a Gauss–Jacobi rule along the height.
    """
    if dim == 0:
        return Rule(np.ones((1, 1)), np.ones(1))
    facet = _collapsed_gauss(dim - 1, count)
    roots, weights = roots_jacobi(count, dim - 1, 0)
    facet_coordinates = np.kron((1 - roots[:, None]) / 2, facet.points)
    heights = np.repeat((1 + roots) / 2, len(facet.weights))
    return Rule(np.column_stack([facet_coordinates, heights]), np.kron(weights / weights.sum(), facet.weights))


def _tabulated(dim: int, order: int) -> list[Rule]:
    """scikit-fem's rules in 2D or 3D for `order`, and for the next two orders in case that one is not sound."""
    from skfem.quadrature import get_quadrature_tet, get_quadrature_tri

    look_up = get_quadrature_tri if dim == 2 else get_quadrature_tet
    rules = []
    for named_order in range(order, order + 3):
        with suppress(NotImplementedError):
            points, weights = look_up(named_order)
            rules.append(Rule(bernstein.from_reference(points.T), weights / weights.sum()))
    return rules


def _is_sound(candidate: Rule, order: int) -> bool:
    """Whether a rule has positive weights and points inside, and is exact up to `order`. Not all tables are."""
    exponents = bernstein.all_exponents(candidate.points.shape[1], order)
    means = bernstein.basis(exponents, candidate.points) @ candidate.weights
    # The Bernstein polynomials of one degree have equal means, and sum to 1.
    is_exact = abs(means * len(means) - 1).max() < _EXACT
    return bool(is_exact and candidate.points.min() > _LEAST_COORDINATE and candidate.weights.min() > 0)
