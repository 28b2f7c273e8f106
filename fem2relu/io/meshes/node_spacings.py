"""The families of places at which solvers put the nodes of a cell. Each is a table (size, m) of reference coordinates.

A file lists every family as VTK's Lagrange cells, whose nodes are evenly spaced, and does not say which it has.
"""

from functools import cache
from itertools import combinations

import numpy as np

from fem2relu.geometry.elements import Element
from fem2relu.geometry.reference_cells import SIMPLICES
from fem2relu.support.arrays import Floats

EVEN = "even"
# Keeps the blend of an edge finite at its ends, where the warp is zero.
_LEAST_PRODUCT = 1e-8


def spacings(linear: Element, even: Floats, degree: int) -> dict[str, Floats]:
    """The distinct families of this degree by their names, the most common first. `even` are the even nodes."""
    families = {EVEN: even, "Gauss-Lobatto": lobatto_places(linear, even, degree)}
    if linear.shape in SIMPLICES:
        indices = np.rint(degree * np.column_stack([1 - even.sum(axis=1), even])).astype(int).tolist()
        families["Isaac's Gauss-Lobatto"] = np.array([_isaac_node(tuple(index)) for index in indices])[:, 1:]
        families["centroid Gauss-Lobatto"] = np.array([_centroid_node(index) for index in indices])[:, 1:]
    families["Chebyshev-Lobatto"] = _warped(linear, even, (1 - np.cos(np.linspace(0, np.pi, degree + 1))) / 2)
    distinct: dict[str, Floats] = {}
    for name, places in families.items():
        if not any(np.allclose(places, earlier) for earlier in distinct.values()):
            distinct[name] = places
    return distinct


def lobatto_places(linear: Element, even: Floats, degree: int) -> Floats:
    """The nodes `even`, moved to the Gauss-Lobatto points along each edge, and inside as DOLFINx does by default."""
    return _warped(linear, even, _lobatto_points(degree))


def forms_at(element: Element, reference: Floats) -> Floats:
    """(..., forms): the barycentric coordinates of the factors of the reference cell, at points (..., m)."""
    return reference @ element.forms[:, :-1].T + element.forms[:, -1]


@cache
def _lobatto_points(degree: int) -> Floats:
    """(degree + 1,): the Gauss-Lobatto points of the unit interval."""
    return (1 + np.r_[-1, np.polynomial.Legendre.basis(degree).deriv().roots().real, 1]) / 2


def _warped(linear: Element, even: Floats, edge_points: Floats) -> Floats:
    """The nodes `even`, moved to these points of the unit interval along each edge, by Warburton's warp and blend."""
    from scipy.interpolate import BarycentricInterpolator

    even_points = np.linspace(0, 1, len(edge_points))
    warp = BarycentricInterpolator(even_points, edge_points - even_points)
    forms = forms_at(linear, even)
    places = even.copy()
    # An edge of a factor joins a corner at which one form is 1 to one at which another is.
    at_corners = forms_at(linear, linear.nodes)
    changes = (np.flatnonzero(one != other) for one, other in combinations(at_corners, 2))
    for start, end in sorted({tuple(changed) for changed in changes if len(changed) == 2}):
        along = (1 + forms[:, end] - forms[:, start]) / 2
        blend = forms[:, start] * forms[:, end] / (along * (1 - along)).clip(min=_LEAST_PRODUCT)
        # A form with a constant is 1 less the others, and no coordinate.
        direction = np.where(linear.forms[start, -1], 0, -linear.forms[start, :-1]) + linear.forms[end, :-1]
        places += np.outer(blend * warp(along), direction)
    return places


@cache
def _isaac_node(index: tuple[int, ...]) -> Floats:
    """The barycentric coordinates of the node with this multi-index: a weighted mean of one node on each facet."""
    degree = sum(index)
    if degree in index:
        return np.eye(len(index))[index.index(degree)]
    weights = _lobatto_points(degree)[degree - np.array(index)]
    on_facets = [np.insert(_isaac_node(index[:i] + index[i + 1 :]), i, 0) for i in range(len(index))]
    return weights @ on_facets / weights.sum()


def _centroid_node(index: list[int]) -> Floats:
    """The barycentric coordinates of the node with this multi-index, after Blyth and Pozrikidis, within its face."""
    coordinates = _lobatto_points(sum(index))[index]
    return coordinates + np.sign(index) * (1 - coordinates.sum()) / np.count_nonzero(index)
