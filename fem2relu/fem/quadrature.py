"""Quadrature on simplices, of any order, with positive weights and points strictly inside."""

from contextlib import suppress
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import roots_jacobi

from fem2relu.fem import bernstein
from fem2relu.support.arrays import Floats, frozen


class Rule(NamedTuple):
    points: Floats  #: (q, d + 1), barycentric
    weights: Floats  #: (q,), with sum 1


@cache
def rule(dim: int, order: int) -> Rule:
    """A rule that is exact up to degree `order`: scikit-fem's where that has fewer points, else Gauss–Jacobi."""
    rules = [_collapsed(dim, order // 2 + 1)]
    if dim in (2, 3) and order > 1:
        rules += [found for found in _tabulated(dim, order) if _is_sound(found, order)]
    return Rule(*map(frozen, min(rules, key=lambda found: len(found.weights))))


def _collapsed(dim: int, count: int) -> Rule:
    """A simplex is a cone over its facet, so its rule is the facet's times a Gauss–Jacobi rule along the height."""
    if dim == 0:
        return Rule(np.ones((1, 1)), np.ones(1))
    base, (roots, weights) = _collapsed(dim - 1, count), roots_jacobi(count, dim - 1, 0)
    shrunk = np.kron((1 - roots[:, None]) / 2, base.points)
    points = np.column_stack([shrunk, np.repeat((1 + roots) / 2, len(base.weights))])
    return Rule(points, np.kron(weights / weights.sum(), base.weights))


def _tabulated(dim: int, order: int) -> list[Rule]:
    from skfem.quadrature import get_quadrature_tet, get_quadrature_tri

    rules = []
    for named in (order, order + 1, order + 2):
        with suppress(NotImplementedError):
            points, weights = (get_quadrature_tri if dim == 2 else get_quadrature_tet)(named)
            rules.append(Rule(np.column_stack([1 - points.sum(axis=0), points.T]), weights / weights.sum()))
    return rules


def _is_sound(found: Rule, order: int) -> bool:
    """Some tables have negative weights or points outside, and some are exact to a lower degree than named."""
    means = bernstein.basis(bernstein.all_exponents(found.points.shape[1], order), found.points) @ found.weights
    return bool(found.points.min() > 1e-4 and found.weights.min() > 0 and abs(means * len(means) - 1).max() < 1e-13)
