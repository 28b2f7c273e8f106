"""Nested grids that list the boxes over each bucket. For many points they are quicker than a tree, once they are built.

A grid's buckets follow the mean size of its boxes along each axis. A crowded bucket gets a grid of its own, so the
depth follows the grading. Boxes and points get their positions by the same rounded arithmetic, which never decreases.
So a point's bucket lists every box that holds it.
"""

from typing import NamedTuple

import numpy as np

from fem2relu.geometry.buckets import clipped_position
from fem2relu.support.arrays import Bools, Floats, Ints, offsets
from fem2relu.support.intrinsics import no_unroll, pointer, prefetch
from fem2relu.support.jit import StaticDim, inlined, kernel
from fem2relu.support.ragged import Ragged

# The buckets across a mean box. More make the lists shorter, and put each box into more of them.
_BUCKETS_PER_BOX = 2
# A bucket is crowded if it lists more than this many boxes times the 2^d that meet at a node of a regular mesh.
_CROWDED = 3
# The lists hold at most this many times the 3^d entries that a box takes in a regular mesh. Past that, nesting ends.
_MOST_ENTRIES = 4
# Each level should shrink the buckets a hundredfold, so this many serve any grading.
_MAX_DEPTH = 24
# A region counts as at least this wide, so that the scale of its grid is finite.
_LEAST_WIDTH = 1e-290
# So many points are looked up together, so that their lists are on their way from memory at the same time.
_POINTS_AT_ONCE = 64

# A grid is a (3, d) array: its lower corner, its buckets per unit length, and its last position along each axis.
_SCALE = 1
_LAST = 2


class BoxGrids(NamedTuple):
    """The grids of all levels. Grid 0 covers all boxes, and buckets are numbered through all grids, each in C order."""

    #: (grids, 3, d), and (grids,): the number of each one's first bucket.
    grids: Floats
    first_buckets: Ints
    #: (buckets, 2): where a bucket's list starts and stops in `items`. With a grid of its own, it starts at minus that.
    spans: Ints
    #: The numbers of the boxes, rising in each list.
    items: Ints

    @classmethod
    def over(cls, boxes: Floats, around: Floats) -> "BoxGrids | None":
        """The grids over `boxes` (m, 2d), which lie in the box `around`. None if they would take too much memory."""
        dim = len(around) // 2
        room = min(_MOST_ENTRIES * 3**dim * len(boxes), np.iinfo(np.int32).max)
        members = Ragged.rows(np.arange(len(boxes), dtype=np.int32)[None])
        regions = around[None]
        levels: list[BoxGrids] = []
        num_grids = num_buckets = num_items = 0
        crowded = np.zeros(1, np.int64)
        while len(crowded) and len(levels) < _MAX_DEPTH:
            grids, is_gain = _fitted_grids(boxes, members, regions)
            if levels:
                grids, members, crowded = grids[is_gain], members.take(np.flatnonzero(is_gain)), crowded[is_gain]
            first_buckets = offsets((grids[:, _LAST] + 1).prod(axis=1).astype(np.int64))
            lists = _lists(boxes, members, grids, first_buckets, room - num_items) if len(grids) else None
            if lists is None:
                break
            if levels:
                levels[-1].spans[crowded, 0] = -num_grids - np.arange(len(grids))
            spans = np.column_stack([lists.starts[:-1], lists.starts[1:]]).astype(np.int32) + np.int32(num_items)
            levels.append(cls(grids, num_buckets + first_buckets[:-1], spans, lists.items))
            num_grids += len(grids)
            num_buckets += len(spans)
            num_items += len(lists.items)

            crowded = np.flatnonzero(lists.sizes > _CROWDED * 2**dim)
            members, regions = lists.take(crowded), _boxes_of_buckets(grids, first_buckets, crowded)
        return cls(*map(np.concatenate, zip(*levels, strict=True))) if levels else None

    def search(self, boxes: Floats, x: Floats, starts: Ints, found: Ints) -> int:
        """List the `boxes` that hold each point in (starts, found), as in a `Ragged`. Return how many points fitted."""
        return _search(self, boxes, x, starts, found, (0,) * x.shape[1])


def _fitted_grids(boxes: Floats, members: Ragged, regions: Floats) -> tuple[Floats, Bools]:
    """(g, 3, d): a grid over each of the `regions` (g, 2d) for its list of boxes, and whether it halves that list."""
    low, high = np.hsplit(regions, 2)
    dim = low.shape[1]
    widths = np.maximum(high - low, _LEAST_WIDTH)
    counts = members.sizes[:, None]
    own_low, own_high = np.hsplit(boxes.take(members.items, axis=0), 2)
    clipped = np.minimum(own_high, high.repeat(members.sizes, 0)) - np.maximum(own_low, low.repeat(members.sizes, 0))
    # The share of its region's width that each box takes.
    shares = np.clip(np.nan_to_num(clipped / widths.repeat(members.sizes, 0)), 0, 1)

    across = counts / np.maximum(np.add.reduceat(shares, members.starts[:-1]), 1)
    # Where the boxes fill little of the region, as on a surface, that would give far more buckets than boxes.
    excess = np.maximum(across.prod(axis=1, keepdims=True) / counts, 1) ** (1 / dim)
    sides = np.ceil(_BUCKETS_PER_BOX * across / excess)
    # The chance that a bucket lists a box.
    chances = np.minimum(shares + (1 / sides).repeat(members.sizes, 0), 1).prod(axis=1)
    is_gain = np.add.reduceat(chances, members.starts[:-1]) < members.sizes / 2
    return np.stack([low, sides / widths, sides - 1], axis=1), is_gain


def _lists(boxes: Floats, members: Ragged, grids: Floats, first_buckets: Ints, room: int) -> Ragged | None:
    """For each bucket, those of its grid's `members` that reach into it. None if they are more than `room` in all."""
    static_dim = (0,) * grids.shape[2]
    starts = np.zeros(len(members.items) + 1, np.int64)
    _cover(boxes, members, grids, first_buckets, starts, np.empty(0, np.int32), static_dim)
    if starts[-1] + first_buckets[-1] > room:
        return None
    buckets = np.empty(starts[-1], np.int32)
    _cover(boxes, members, grids, first_buckets, starts, buckets, static_dim)
    places = Ragged(starts, buckets).transposed(first_buckets[-1])
    return Ragged(places.starts, members.items.take(places.items))


def _boxes_of_buckets(grids: Floats, first_buckets: Ints, buckets: Ints) -> Floats:
    """(buckets, 2d): where these buckets lie."""
    owners = np.searchsorted(first_buckets, buckets, "right") - 1
    low, scale, last = grids[owners].swapaxes(0, 1)
    rest = buckets - first_buckets[owners]
    positions = np.empty_like(low)
    for j in reversed(range(low.shape[1])):
        rest, positions[:, j] = np.divmod(rest, last[:, j].astype(np.int64) + 1)
    return np.hstack([low + positions / scale, low + (positions + 1) / scale])


@inlined
def _position(grids: Floats, grid: int, j: int, coordinate: float, static_dim: StaticDim) -> tuple[int, int]:
    """The position along axis j of a grid's buckets at this coordinate, or of the nearest, and how many there are."""
    dim = len(static_dim)
    at = 3 * dim * grid + j
    low, scale, last = pointer(grids)[at], pointer(grids)[at + _SCALE * dim], pointer(grids)[at + _LAST * dim]
    return clipped_position((coordinate - low) * scale, last), int(last) + 1


@kernel
def _cover(
    boxes: Floats,
    members: Ragged,
    grids: Floats,
    first_buckets: Ints,
    starts: Ints,
    buckets: Ints,
    static_dim: StaticDim,
) -> None:
    """List in (starts, buckets) the buckets that each member of each grid covers. With no `buckets`, count them."""
    dim = len(static_dim)
    for grid in range(len(grids)):
        for member in range(members.starts[grid], members.starts[grid + 1]):
            box = members.items[member]
            start = starts[member]
            count = 1
            if len(buckets):
                buckets[start] = 0
            for j in range(dim):
                first, side = _position(grids, grid, j, boxes[box, j], static_dim)
                last, _ = _position(grids, grid, j, boxes[box, dim + j], static_dim)
                last = max(first, last)
                shift = first_buckets[grid] if j == dim - 1 else 0
                # Each bucket of the axes so far gives one for each position. They overwrite the originals last.
                for position in range(last, first - 1 if len(buckets) else last, -1):
                    for n in range(start, start + count):
                        no_unroll()
                        bucket = pointer(buckets)[n] * side + position + shift
                        pointer(buckets)[n + (position - first) * count] = bucket
                count *= last - first + 1
            starts[member + 1] = start + count


@inlined
def meets(boxes: Floats, box: int, queries: Floats, query: int, static_dim: StaticDim) -> bool:
    """Whether the closed box boxes[box] meets queries[query]."""
    dim = len(static_dim)
    # The upper bounds of a query are its last d numbers, so those of a point are the point itself.
    upper = queries.shape[1] - dim
    meets = True
    # With & in place of `and` there is one branch to mispredict, not 2d.
    for j in range(dim):
        meets &= (boxes[box, j] <= queries[query, upper + j]) & (queries[query, j] <= boxes[box, dim + j])
    return meets


@inlined
def _bucket_at(lists: BoxGrids, grid: int, x: Floats, i: int, static_dim: StaticDim) -> int:
    """The bucket of `grid` that holds x[i], or the nearest."""
    bucket = 0
    for j in range(len(static_dim)):
        position, side = _position(lists.grids, grid, j, x[i, j], static_dim)
        bucket = bucket * side + position
    return pointer(lists.first_buckets)[grid] + bucket


@kernel
def _search(lists: BoxGrids, boxes: Floats, x: Floats, starts: Ints, found: Ints, static_dim: StaticDim) -> int:
    """See `BoxGrids.search`. Until its list is made, starts[i + 1] holds the bucket of point i."""
    spans, items, ends = pointer(lists.spans), pointer(lists.items), pointer(starts[1:])
    count = 0
    for start in range(0, len(x), _POINTS_AT_ONCE):
        stop = min(start + _POINTS_AT_ONCE, len(x))
        for i in range(start, stop):
            ends[i] = _bucket_at(lists, 0, x, i, static_dim)
            prefetch(spans, 2 * ends[i])
        is_nested = True
        while is_nested:
            is_nested = False
            for i in range(start, stop):
                if spans[2 * ends[i]] < 0:
                    ends[i] = _bucket_at(lists, -spans[2 * ends[i]], x, i, static_dim)
                    prefetch(spans, 2 * ends[i])
                    is_nested = True
                else:
                    prefetch(items, spans[2 * ends[i]])
        for i in range(start, stop):
            first, end = spans[2 * ends[i]], spans[2 * ends[i] + 1]
            if count + end - first > len(found):
                return i
            for entry in range(first, end):
                no_unroll()
                # Every box is written, but only one that holds the point is kept. That saves a branch.
                pointer(found)[count] = items[entry]
                count += meets(boxes, items[entry], x, i, static_dim)
            ends[i] = count
    return len(x)
