"""The Bernstein terms of a function, sorted into groups that can share their multiplications.

Φ_a, the sum of the hats of colour a, is in each cell the barycentric coordinate of that colour, or zero. So on the
cells around a face, a monomial of its hats is the same monomial of the Φ of its colours.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fem2relu.fem.bernstein import multinomials
from fem2relu.fem.function import Bubbles, FEFunction
from fem2relu.support.arrays import Floats, Ints
from fem2relu.support.ragged import order_by

Colours = tuple[int, ...]


class Group(NamedTuple):
    """Faces with the same colours and degree. Face σ adds Σ_j coefficients[σ, j] · Φ^exponents[j] around it."""

    colours: Colours  #: rising
    faces: Ints  #: (f,): rows of `space.faces.nodes(len(colours))`
    nodes: Ints  #: (f, k), in any order
    exponents: Ints  #: (m, k), over `colours`
    coefficients: Floats  #: (f, m, components)


def grouped(u: FEFunction, colours: Ints) -> list[Group]:
    """All faces that have a non-zero term. Faces that are close in space are close in their group, for the cache."""
    return [group for bubbles in u.bubbles() for group in _groups(bubbles, colours, u.mesh.sorted.node_rank)]


def colour_sets(colours: Ints) -> tuple[list[Colours], Ints]:
    """The distinct sets among rows of colours, and the number of each row's set."""
    masks, found = np.unique((1 << colours).sum(axis=1), return_inverse=True)
    return [tuple(a for a in range(mask.bit_length()) if mask >> a & 1) for mask in masks.tolist()], found


def _groups(bubbles: Bubbles, colours: Ints, node_rank: Ints) -> Iterator[Group]:
    used = np.flatnonzero(bubbles.coefficients.any(axis=(1, 2)))
    used = used[order_by(node_rank[bubbles.nodes[used, 0]], len(node_rank))]
    painted = colours[bubbles.nodes[used]]
    modes = _in_colour_order(bubbles.exponents, painted)
    sets, found = colour_sets(painted)
    factors = multinomials(bubbles.exponents)[:, None]
    by_set = np.split(order_by(found.astype(np.int32), len(sets)), np.cumsum(np.bincount(found))[:-1])
    for key, rows in zip(sets, by_set, strict=False):
        faces = used[rows]
        coefficients = bubbles.coefficients[faces[:, None], modes[rows]] * factors
        yield Group(key, bubbles.faces[faces], bubbles.nodes[faces], bubbles.exponents, coefficients)


def _in_colour_order(exponents: Ints, painted: Ints) -> Ints:
    """(f, m): each face's own number for the mode that has exponents[j] over its colours in rising order."""
    corners, base = exponents.shape[1], exponents.max() + 1
    ranks = (painted[:, :, None] > painted[:, None]).sum(axis=2)
    _, first, found = np.unique(ranks @ corners ** np.arange(corners), return_index=True, return_inverse=True)
    digits = base ** np.arange(corners)[::-1]
    return np.searchsorted(exponents @ digits, exponents[:, ranks[first]] @ digits).T[found]
