"""Halving a set of simplices again and again, and keeping for each half only the neurons that matter on it.

A hat is dead a few of its widths away from its patch, so all groups of one size together cost a few passes over the
weights. Nothing is rounded on the way down: neurons are only dropped, or replaced by those that they copy.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from fem2relu.support.arrays import EPS, Floats, Ints
from fem2relu.support.jit import kernel
from fem2relu.verification.proof.forward import Enclosures, enclose
from fem2relu.verification.proof.graphs import GraphStack, copy_needed, count_readers, duplicate, place

# A group of this size is not halved. Each of its simplices pays for the whole group's neurons, but a halving costs as
# much in Python.
_SMALL_GROUP = 12
# The graph of a small group gets room for this many copies, and so many rows at least. Pieces' graphs shrink fast.
_COPIES = 64
_LEAST_ROWS = 1 << 16


class Group(NamedTuple):
    """Some simplices, with the last graph of a stack, which equals the network on them."""

    simplices: Ints
    graphs: GraphStack
    first: int
    rows: int


def small_groups(
    whole: Group, corners: Floats, known: Enclosures, unfinished: Callable[[Ints, float, float], Ints]
) -> Iterator[Group]:
    """The simplices of `whole` in small groups. `corners` is (simplices, d + 1, d).

    Each larger group is passed to `unfinished` with the least and the most that the network may be on it. Only the
    simplices which that returns go on.
    """
    graphs = whole.graphs
    centres = corners.mean(axis=1)
    waiting = [(whole.simplices, whole.first, whole.rows)]
    while waiting:
        simplices, first, count = waiting.pop()
        graphs = graphs.with_room(first + count, count, graphs.num_terms(first, count))
        points = corners[simplices].reshape(-1, corners.shape[2])
        narrowed, least, most = _narrow(graphs, first, count, region_around(points), known)
        first += count
        simplices = unfinished(simplices, least, most)
        if len(simplices) > _SMALL_GROUP:
            own = centres[simplices]
            half = len(simplices) // 2
            simplices = simplices[own[:, np.ptp(own, axis=0).argmax()].argpartition(half)]
            waiting += [(simplices[half:], first, narrowed), (simplices[:half], first, narrowed)]
        elif len(simplices):
            rows = max(_COPIES * narrowed, _LEAST_ROWS)
            graphs = graphs.with_room(first + narrowed, rows, _COPIES * graphs.num_terms(first, narrowed) + 2 * rows)
            yield Group(simplices, graphs, first, narrowed)


def region_around(points: Floats) -> Floats:
    """(up to 4, d): corners whose hull holds the points (n, d). That is their box, or in 3D a tetrahedron."""
    low = points.min(axis=0)
    high = points.max(axis=0)
    if len(low) == 1:
        return np.array([low, high])
    if len(low) == 2:
        return np.array([low, (low[0], high[1]), (high[0], low[1]), high])
    sides = high - low
    reach = ((points - low) / np.where(sides > 0, sides, 1)).sum(axis=1).max()
    corners = np.tile(low, (4, 1))
    np.fill_diagonal(corners, np.nextafter(low + reach * (1 + 16 * EPS) * sides, np.inf))
    return corners


@kernel
def enclose_copy(graphs: GraphStack, first: int, count: int, region: Floats, known: Enclosures) -> bool:
    """Put a copy of the last graph after it, and `enclose` that on the region with no folding."""
    duplicate(graphs, first, count)
    place(graphs, first + count, region)
    return enclose(graphs, first + count, count, known, False)


@kernel
def _narrow(graphs: GraphStack, first: int, count: int, region: Floats, known: Enclosures) -> tuple[int, float, float]:
    """Put what matters of the last graph on the region after it. Return its rows and its output's range."""
    is_finite = enclose_copy(graphs, first, count, region, known)
    output = known.facts[count - 1]
    count_readers(graphs, first + count, count, known.readers)
    for axis in range(region.shape[1]):
        known.readers[axis] = 1
    narrowed = copy_needed(graphs, first + count, count, known.readers, first + count)
    return (narrowed, output.least, output.most) if is_finite else (narrowed, -np.inf, np.inf)
