"""From a point's keys, as `Index.find` gives them, to the rising list of its live neurons.

That list is the union of some blocks, which are merged into it one by one. Each merge takes the length of the list so
far and returns the new one, or NO_ROOM. It passes NO_ROOM on, so a caller need test only the last result.
"""

from typing import NamedTuple

import numpy as np

from fem2relu.network.evaluation.live_tables import IndexLists
from fem2relu.network.evaluation.slots import LiveSet
from fem2relu.support.arrays import Floats, Ints
from fem2relu.support.intrinsics import no_unroll, pointer
from fem2relu.support.jit import inlined
from fem2relu.support.ragged import Ragged

#: What a kernel gives in place of a count, if an array is too short.
NO_ROOM = -1

#: Points in one cell share the work of finding its live neurons if they are adjacent. Up to this many points, too few
#: share a cell for sorting them to pay.
SORT_FROM = 1000
#: Points outside the mesh have the first two sort keys: 0 in collar boxes, and 1 in no index region.
OUTSIDE_SORT_KEYS = 2


class LocatedPoints(NamedTuple):
    """Points, with the index regions that `Index.find` gives for them."""

    #: (n, d)
    x: Floats
    #: (n, charts)
    keys: Ints
    lists: Ragged


def sort_keys(keys: Ints) -> Ints:
    """(n,): OUTSIDE_SORT_KEYS plus each point's cell in the first chart, or less for a point outside that mesh."""
    if not keys.size:
        return np.zeros(len(keys), np.int32)
    return np.maximum(keys[:, 0], -OUTSIDE_SORT_KEYS) + OUTSIDE_SORT_KEYS


def with_distinct_lists(keys: Ints, lists: Ragged) -> tuple[Ints, Ragged]:
    """The result of `Index.find` with each list once, so that points in the same index regions have the same keys.

    The keys [[-2], [5], [-3]] with the lists [[], [2, 4], [2, 4]] give [[-2], [5], [-2]] with [[], [2, 4]].
    """
    if lists.length == 1:
        return keys, lists
    distinct, numbers = lists.distinct()
    is_list = keys < 0
    keys = keys.copy()
    keys[is_list] = -1 - numbers[-1 - keys[is_list]]
    return keys, distinct


@inlined
def num_regions(lists: Ragged, key: int) -> int:
    """How many index regions a key names."""
    return 1 if key >= 0 else int(pointer(lists.starts)[-key] - pointer(lists.starts)[-1 - key])


@inlined
def nth_region(lists: Ragged, key: int, n: int) -> int:
    """One of the index regions that a key names."""
    return key if key >= 0 else int(pointer(lists.items)[pointer(lists.starts)[-1 - key] + n])


@inlined
def same_keys(keys: Ints, i: int, j: int) -> bool:
    """Whether points i and j have the same key in every chart, and so the same live neurons."""
    num_charts = keys.shape[1]
    same = True
    for chart in range(num_charts):
        no_unroll()
        same &= pointer(keys)[i * num_charts + chart] == pointer(keys)[j * num_charts + chart]
    return same


@inlined
def collect_live(index: IndexLists, points: LocatedPoints, i: int, live: LiveSet) -> int:
    """Write the live neurons of point i into `live.neurons`, rising. Return their number, or NO_ROOM."""
    count = 0
    for chart in range(points.keys.shape[1]):
        key = points.keys[i, chart]
        for n in range(num_regions(points.lists, key)):
            count = _merge_region(index, nth_region(points.lists, key, n), live, count)
    for item in range(len(index.always)):
        count = merge_block(index.blocks, index.always[item], live.neurons, live.scratch, count)
    return count


@inlined
def _merge_region(index: IndexLists, region: int, live: LiveSet, count: int) -> int:
    """Merge all blocks of an index region into live.neurons[:count]. Return the new count, or NO_ROOM."""
    starts = pointer(index.regions.starts)
    for item in range(starts[region], starts[region + 1]):
        block = pointer(index.regions.items)[item]
        count = merge_block(index.blocks, block, live.neurons, live.scratch, count)
    return count


@inlined
def merge_block(blocks: Ragged, block: int, into: Ints, scratch: Ints, count: int) -> int:
    """Merge one block into the rising list into[:count]. Return the new count, or NO_ROOM."""
    starts = pointer(blocks.starts)
    return merge_rising(blocks.items, starts[block], starts[block + 1], into, scratch, count)


@inlined
def merge_rising(source: Ints, start: int, stop: int, into: Ints, scratch: Ints, count: int) -> int:
    """Merge source[start:stop] into into[:count]. Return the new count, or NO_ROOM. Both lists rise strictly.

    So does the result: [2, 5, 9] and [5, 6] give [2, 5, 6, 9]. One place after it stays free for END_OF_LIST.
    """
    if count == NO_ROOM or count + stop - start >= len(into):
        return NO_ROOM
    merged = pointer(into)
    old = pointer(scratch)
    new = pointer(source)

    # Old items below the first new one stay where they are. The others move out of the way.
    kept = count
    while kept > 0 and start < stop and merged[kept - 1] >= new[start]:
        kept -= 1
        old[kept] = merged[kept]

    total = kept
    next_old = kept
    next_new = start
    while next_old < count:
        old_item = old[next_old]
        while next_new < stop and new[next_new] < old_item:
            merged[total] = new[next_new]
            total += 1
            next_new += 1
        next_new += next_new < stop and new[next_new] == old_item
        merged[total] = old_item
        total += 1
        next_old += 1

    for item in range(next_new, stop):
        no_unroll()
        merged[total + item - next_new] = new[item]
    return total + stop - next_new
