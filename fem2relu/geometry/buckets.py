"""Nested uniform grids that sort points along a space-filling curve, and find a stored point near any other.

A grid covers the tight box of its points with about one bucket for every two. A crowded bucket gets a grid of its
own, so the depth follows the grading: two or three levels for cells that differ by a factor of a million.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from fem2relu.support.arrays import Floats, Ints, offsets
from fem2relu.support.jit import StaticDim, inlined, kernel

CROWDED = 16
MAX_BITS = 11
MAX_DEPTH = 100


@dataclass(frozen=True, eq=False)
class Buckets:
    #: A row for each grid: its lower corner, buckets a unit length, last bucket along an axis, and first slot.
    grids: Floats
    #: For each bucket, the place in the order of its first point, or minus the number of its own grid.
    slots: Ints

    def nearby(self, x: Floats) -> Ints:
        """For each point, the place in the order of a stored point near it."""
        places, dim = np.empty(len(x), np.int32), x.shape[1]
        _descend(x, self.grids, self.slots, _interleaving(dim), places, (0,) * dim)
        return places


def sort_into_buckets(points: Floats) -> tuple[Ints, Buckets]:
    """The order of the points along the curve, and the grids over them."""
    count, dim = points.shape
    order, points = np.arange(count, dtype=np.int32), points.copy()
    scratch = np.empty_like(order), np.empty_like(order), np.empty_like(points)
    starts, stops = np.array([0]), np.array([count])
    all_grids: list[Floats] = []
    all_slots: list[Ints] = []
    while len(starts):
        bits = np.clip(np.rint(np.log2((stops - starts) / 2) / dim), 1, MAX_BITS).astype(np.int64)
        first = offsets(1 << (bits * dim))
        grids = np.zeros((len(starts), dim + 3))
        grids[:, dim + 1], grids[:, dim + 2] = (1 << bits) - 1, first[:-1]
        begins, ends = np.zeros((2, first[-1]), np.int32)
        _distribute(points, order, starts, stops, grids, first, _interleaving(dim), begins, ends, *scratch, (0,) * dim)
        grids[:, dim + 2] += sum(map(len, all_slots))
        all_grids.append(grids)

        crowded = np.flatnonzero(ends - begins > CROWDED)
        divisible = grids[np.searchsorted(first, crowded, "right") - 1, dim] > 0
        crowded = crowded[divisible & (len(all_grids) < MAX_DEPTH)]
        slots = np.minimum(begins, count - 1)
        slots[crowded] = -sum(map(len, all_grids)) - np.arange(len(crowded))
        all_slots.append(slots)
        starts, stops = begins[crowded].astype(np.int64), ends[crowded].astype(np.int64)
    return order, Buckets(np.concatenate(all_grids), np.concatenate(all_slots))


@cache
def _interleaving(dim: int) -> Ints:
    """Each number with dim − 1 zeros put between its bits."""
    numbers = np.arange(1 << MAX_BITS)
    return np.sum([((numbers >> bit) & 1) << (bit * dim) for bit in range(MAX_BITS)], axis=0)


@inlined
def _slot(x: Floats, i: int, grids: Floats, g: int, interleaving: Ints, static_dim: StaticDim) -> int:
    dim = len(static_dim)
    key = 0
    for j in range(dim):
        along = (x[i, j] - grids[g, j]) * grids[g, dim]
        along = min(along, grids[g, dim + 1]) if along > 0 else 0.0
        key |= interleaving[int(along)] << j
    return int(grids[g, dim + 2]) + key


@kernel
def _distribute(
    points: Floats,
    order: Ints,
    starts: Ints,
    stops: Ints,
    grids: Floats,
    first: Ints,
    interleaving: Ints,
    begins: Ints,
    ends: Ints,
    keys: Ints,
    old_order: Ints,
    old_points: Floats,
    static_dim: StaticDim,
) -> None:
    """Fit each grid to its range of points, and sort that range by bucket."""
    dim = len(static_dim)
    for g in range(len(starts)):
        extent = 0.0
        for j in range(dim):
            low, high = np.inf, -np.inf
            for i in range(starts[g], stops[g]):
                old_points[i, j] = points[i, j]
                low, high = min(low, points[i, j]), max(high, points[i, j])
            grids[g, j], extent = low, max(extent, high - low)
        grids[g, dim] = (grids[g, dim + 1] + 1) / extent if extent > 0 else 0.0
        for i in range(starts[g], stops[g]):
            keys[i], old_order[i] = _slot(points, i, grids, g, interleaving, static_dim), order[i]
            ends[keys[i]] += 1
        place = starts[g]
        for slot in range(first[g], first[g + 1]):
            begins[slot] = place
            place += ends[slot]
            ends[slot] = begins[slot]
        for i in range(starts[g], stops[g]):
            place = ends[keys[i]]
            ends[keys[i]] += 1
            order[place] = old_order[i]
            for j in range(dim):
                points[place, j] = old_points[i, j]


@kernel
def _descend(x: Floats, grids: Floats, slots: Ints, interleaving: Ints, places: Ints, static_dim: StaticDim) -> None:
    for i in range(len(x)):
        place = slots[_slot(x, i, grids, 0, interleaving, static_dim)]
        while place < 0:
            place = slots[_slot(x, i, grids, -place, interleaving, static_dim)]
        places[i] = place
