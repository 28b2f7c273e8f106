"""Nested uniform grids that sort points along a space-filling curve, and find a sorted point near any other point.

A grid covers a cube around its points, with about one bucket for every two of them. Its buckets are numbered in Morton
order, by interleaving the bits of their positions along the axes. A crowded bucket gets a grid of its own, so the
depth follows the grading: two or three levels for cells that differ by a factor of a million.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from fem2relu.support.arrays import Floats, Ints, offsets
from fem2relu.support.intrinsics import pointer
from fem2relu.support.jit import StaticDim, inlined, kernel

# Both numbers trade the memory of the grids, and the time to descend them, against how near the point found is.
_POINTS_PER_BUCKET = 2
_CROWDED = 16
# At most 2^11 buckets along an axis, which keeps the table of interleaved bits at 16 KiB.
_MAX_BITS = 11
# Each level at least halves the cube, so the nesting always ends. This ends it sooner on extreme gradings.
_MAX_DEPTH = 100
# So many points go down the grids together.
_POINTS_AT_ONCE = 256

# A grid is one row of floats, to be loaded at once: the d coordinates of its lower corner, and then in the columns
# d + these its buckets per unit length, its last position along an axis, and the number of its first bucket.
_SCALE = 0
_LAST_POSITION = 1
_FIRST_BUCKET = 2


@dataclass(frozen=True, eq=False)
class Buckets:
    """The grids of all levels. Grid 0 covers all points, and buckets are numbered through all grids."""

    #: (grids, d + 3)
    grids: Floats
    #: (buckets,): minus the number of the bucket's own grid if it has one, and otherwise the rank along the curve of
    #: its first point. An empty bucket has the rank of the next point.
    contents: Ints

    def nearby(self, x: Floats) -> Ints:
        """(n,) int32: for each of the points x (n, d), the rank along the curve of a sorted point near it."""
        dim = x.shape[1]
        ranks = np.empty(len(x), np.int32)
        _descend(
            x, self.grids, self.contents, _spread_bits(dim), ranks, np.empty(_POINTS_AT_ONCE, np.int64), (0,) * dim
        )
        return ranks


class _NumberedPoints(NamedTuple):
    """Points in the order that the sort has reached."""

    #: (n, d)
    x: Floats
    #: (n,): the row that each was given in.
    numbers: Ints


class _GridLevel(NamedTuple):
    """The grids at one depth of the nesting, with their buckets numbered from 0."""

    #: (grids,): grid g sorts the points from starts[g] up to stops[g].
    starts: Ints
    stops: Ints
    #: (grids, d + 3)
    grids: Floats
    #: (grids + 1,): grid g has the buckets from first_buckets[g] up to first_buckets[g + 1].
    first_buckets: Ints
    #: (buckets,): after the sort, bucket b holds the points from bucket_starts[b] up to bucket_stops[b].
    bucket_starts: Ints
    bucket_stops: Ints

    @classmethod
    def over(cls, starts: Ints, stops: Ints, dim: int) -> "_GridLevel":
        """Empty grids with enough buckets for these ranges of points. `_sort_level` gives them a place and a size."""
        wanted_buckets = (stops - starts) / _POINTS_PER_BUCKET
        bits = np.clip(np.rint(np.log2(wanted_buckets) / dim), 1, _MAX_BITS).astype(np.int64)
        first_buckets = offsets(1 << (bits * dim))
        grids = np.zeros((len(starts), dim + 3))
        grids[:, dim + _LAST_POSITION] = (1 << bits) - 1
        grids[:, dim + _FIRST_BUCKET] = first_buckets[:-1]
        bucket_starts, bucket_stops = np.zeros((2, first_buckets[-1]), np.int32)
        return cls(starts, stops, grids, first_buckets, bucket_starts, bucket_stops)

    def crowded_buckets(self, dim: int) -> Ints:
        """The buckets that need a grid of their own. Points that all coincide would gain nothing from one."""
        crowded = np.flatnonzero(self.bucket_stops - self.bucket_starts > _CROWDED)
        their_grids = np.searchsorted(self.first_buckets, crowded, "right") - 1
        return crowded[self.grids[their_grids, dim + _SCALE] > 0]


def sort_into_buckets(points: Floats) -> tuple[Ints, Buckets]:
    """The order (n,) int32 of `points` (n, d) along the curve, and the grids over them."""
    count, dim = points.shape
    current = _NumberedPoints(points.copy(), np.arange(count, dtype=np.int32))
    spare = _NumberedPoints(np.empty_like(current.x), np.empty_like(current.numbers))
    bucket_of = np.empty(count, np.int32)
    all_grids: list[Floats] = []
    all_contents: list[Ints] = []
    starts, stops = np.array([0]), np.array([count])
    while True:
        level = _GridLevel.over(starts, stops, dim)
        _sort_level(level, current, spare, bucket_of, _spread_bits(dim), (0,) * dim)
        level.grids[:, dim + _FIRST_BUCKET] += sum(map(len, all_contents))
        all_grids.append(level.grids)
        contents = np.minimum(level.bucket_starts, count - 1)
        all_contents.append(contents)

        crowded = level.crowded_buckets(dim)
        if not len(crowded) or len(all_grids) == _MAX_DEPTH:
            break
        next_grids = sum(map(len, all_grids)) + np.arange(len(crowded))
        contents[crowded] = -next_grids
        starts = level.bucket_starts[crowded].astype(np.int64)
        stops = level.bucket_stops[crowded].astype(np.int64)
    return current.numbers, Buckets(np.concatenate(all_grids), np.concatenate(all_contents))


@cache
def _spread_bits(dim: int) -> Ints:
    """A table of each position along an axis with d − 1 zeros between its bits. In 2D, 0b111 gives 0b10101."""
    positions = np.arange(1 << _MAX_BITS)
    return np.sum([((positions >> bit) & 1) << (bit * dim) for bit in range(_MAX_BITS)], axis=0)


@inlined
def clipped_position(position: float, last: float) -> int:
    """The whole part of a position along an axis of a grid, clipped to 0 and `last`. NaN gives 0."""
    position = position if position > 0 else 0.0
    return int(position if position < last else last)


@inlined
def _bucket_at(x: Floats, i: int, grids: Floats, grid: int, spread_bits: Ints, static_dim: StaticDim) -> int:
    """The bucket of `grid` that holds x[i], or the nearest. A coordinate that is NaN counts as the lowest."""
    dim = len(static_dim)
    morton_number = 0
    for j in range(dim):
        position = (x[i, j] - grids[grid, j]) * grids[grid, dim + _SCALE]
        morton_number |= pointer(spread_bits)[clipped_position(position, grids[grid, dim + _LAST_POSITION])] << j
    return int(grids[grid, dim + _FIRST_BUCKET]) + morton_number


@kernel
def _sort_level(
    level: _GridLevel,
    points: _NumberedPoints,
    spare: _NumberedPoints,
    bucket_of: Ints,
    spread_bits: Ints,
    static_dim: StaticDim,
) -> None:
    """Fit each grid of `level` to its range of `points`, and sort that range by bucket, with a counting sort.

    `spare` and `bucket_of` (n,) are room to work in.
    """
    dim = len(static_dim)
    grids = level.grids
    # This holds the size of each bucket, then the place for its next point, and so in the end its stop.
    cursors = level.bucket_stops
    for grid in range(len(grids)):
        start, stop = level.starts[grid], level.stops[grid]
        side = 0.0
        for j in range(dim):
            low, high = np.inf, -np.inf
            for i in range(start, stop):
                spare.x[i, j] = points.x[i, j]
                low, high = min(low, points.x[i, j]), max(high, points.x[i, j])
            grids[grid, j] = low
            side = max(side, high - low)
        grids[grid, dim + _SCALE] = (grids[grid, dim + _LAST_POSITION] + 1) / side if side > 0 else 0.0

        for i in range(start, stop):
            spare.numbers[i] = points.numbers[i]
            bucket_of[i] = _bucket_at(points.x, i, grids, grid, spread_bits, static_dim)
            cursors[bucket_of[i]] += 1

        place = start
        for bucket in range(level.first_buckets[grid], level.first_buckets[grid + 1]):
            level.bucket_starts[bucket] = place
            place += cursors[bucket]
            cursors[bucket] = level.bucket_starts[bucket]

        for i in range(start, stop):
            place = cursors[bucket_of[i]]
            cursors[bucket_of[i]] += 1
            points.numbers[place] = spare.numbers[i]
            for j in range(dim):
                points.x[place, j] = spare.x[i, j]


@kernel
def _descend(
    x: Floats, grids: Floats, contents: Ints, spread_bits: Ints, ranks: Ints, deeper: Ints, static_dim: StaticDim
) -> None:
    """Set ranks[i] to the content of the innermost bucket at x[i].

    The points of a group go down one level at a time, so no branch depends on a point. `deeper` lists those that go on.
    """
    for start in range(0, len(x), len(deeper)):
        count = 0
        for i in range(start, min(start + len(deeper), len(x))):
            content = pointer(contents)[_bucket_at(x, i, grids, 0, spread_bits, static_dim)]
            pointer(ranks)[i] = content
            pointer(deeper)[count] = i
            count += content < 0
        while count:
            kept = 0
            for n in range(count):
                i = pointer(deeper)[n]
                content = pointer(contents)[_bucket_at(x, i, grids, -pointer(ranks)[i], spread_bits, static_dim)]
                pointer(ranks)[i] = content
                pointer(deeper)[kept] = i
                kept += content < 0
            count = kept
