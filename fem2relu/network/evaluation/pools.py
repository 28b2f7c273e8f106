"""Pools: points of different cells that run in one SIMD vector.

The live kernel runs the points of one cell together, one in each lane. On a fine mesh a cell often holds a single
point, and the other lanes stay idle. But at degree p most live neurons of a cell are in its last block, which many
cells share. Points of such cells form a *pool*. It runs the union of their live neurons, and a *mask* for each neuron
sets it to zero in the lanes of the points at which it is not live. So each point gets the same bits as it would alone.

Points that lie in several index regions, as where tents overlap, form a pool if those have the same last blocks.

Only an index with one chart has pools. Below, `pool` is the key of each point of one pool, with `lists` as from
`Index.find`.
"""

import numpy as np

from fem2relu.network.evaluation.live_sets import (
    NO_ROOM,
    OUTSIDE_SORT_KEYS,
    LocatedPoints,
    merge_block,
    merge_rising,
    nth_region,
    num_regions,
    same_keys,
)
from fem2relu.network.evaluation.live_tables import IndexLists
from fem2relu.network.evaluation.slots import LiveSet
from fem2relu.network.index import Index
from fem2relu.support.arrays import Ints
from fem2relu.support.intrinsics import no_unroll, pointer
from fem2relu.support.jit import inlined
from fem2relu.support.ragged import Ragged, order_by

#: The mask of a neuron that is live at all points of a pool. Bit j of a mask stands for lane j.
ALL_LANES = -1
#: The most different keys in a pool. The cost of merging their neurons grows with the square of this.
MOST_KEYS = 8

# Pools are used if the shared blocks have more neurons than this, on average. The value is a trade: a pool runs the
# shared block once for all its points, but pays for a longer merge and for the masks.
POOL_FROM = 64
# That average is taken over about this many index regions, so that it costs the same on any mesh.
_SAMPLED_REGIONS = 64

_NO_BLOCK = -1


def pooled_sort_keys(index: Index) -> Ints | None:
    """A table that renumbers `sort_keys`, so that regions with the same last block are adjacent in the new order.

    It is (OUTSIDE_SORT_KEYS + index regions,) int32: regions with the last blocks 7, 5, 7 give [0, 1, 3, 2, 4].
    It is None if pools would not pay, since the last blocks are short or on average have fewer than two regions.
    """
    regions = index.regions
    if len(index.charts) != 1 or not len(regions.items):
        return None
    last_blocks = regions.items[regions.starts[1:] - 1]
    sample = last_blocks[:: 1 + len(last_blocks) // _SAMPLED_REGIONS]
    if index.blocks.take(sample).sizes.mean() <= POOL_FROM or 2 * len(np.unique(last_blocks)) > len(last_blocks):
        return None
    order = np.argsort(np.append(np.full(OUTSIDE_SORT_KEYS, _NO_BLOCK), last_blocks), kind="stable")
    return np.argsort(order).astype(np.int32)


def pooled_list_ranks(regions: Ragged, lists: Ragged) -> Ints:
    """(lists,): the place of each list of index regions, in an order that joins those with the same last blocks."""
    last_blocks = regions.items[regions.starts[lists.items + 1] - 1]
    _, numbers = Ragged(lists.starts, last_blocks).distinct()
    return np.argsort(order_by(numbers, lists.length))


@inlined
def next_points(
    regions: Ragged, points: LocatedPoints, start: int, points_per_vector: int, pooling: bool
) -> tuple[int, bool]:
    """Where the points end that run together with point `start`, and whether they are a pool of several keys.

    They are the following points with the same keys. With `pooling`, these run in whole SIMD vectors only, and what
    is left of them fills up a vector with the next points that have the same last blocks.
    """
    keys = points.keys
    stop = start + 1
    while stop < len(keys) and same_keys(keys, start, stop):
        stop += 1
    if not pooling:
        return stop, False
    if stop - start >= points_per_vector:
        return stop - (stop - start) % points_per_vector, False
    num_keys = 1
    while stop < min(len(keys), start + points_per_vector):
        if keys[stop, 0] != keys[stop - 1, 0]:
            if num_keys == MOST_KEYS or not _share_last_blocks(regions, points.lists, keys[start, 0], keys[stop, 0]):
                break
            num_keys += 1
        stop += 1
    return stop, num_keys > 1


@inlined
def collect_pool(index: IndexLists, pool: Ints, lists: Ragged, live: LiveSet, own: Ints) -> int:
    """Write the union of a pool's live neurons into `live.neurons`, rising. Return their number, or NO_ROOM.

    `own`, (capacity,), is overwritten. Each key's own blocks are merged there first, and the long shared blocks come
    last, because a merge into a short list is cheaper.
    """
    blocks = index.blocks
    regions = index.regions
    count = 0
    for point in range(len(pool)):
        key = pool[point]
        if point and key == pool[point - 1]:
            continue
        num_own = 0
        for n in range(num_regions(lists, key)):
            region = nth_region(lists, key, n)
            for item in range(regions.starts[region], regions.starts[region + 1] - 1):
                num_own = merge_block(blocks, regions.items[item], own, live.scratch, num_own)
        if num_own == NO_ROOM:
            return NO_ROOM
        count = merge_rising(own, 0, num_own, live.neurons, live.scratch, count)
    for n in range(len(index.always) + num_regions(lists, pool[0])):
        count = merge_block(blocks, _shared_block(index, lists, pool[0], n), live.neurons, live.scratch, count)
    return count


@inlined
def fill_masks(
    index: IndexLists, pool: Ints, lists: Ragged, lanes_per_point: int, live: LiveSet, count: int, masks: Ints
) -> None:
    """Set masks[n] to the lanes of the points at which live.neurons[n] is live. The slots must be assigned."""
    blocks = index.blocks
    regions = index.regions
    for n in range(count):
        masks[n] = 0
    lanes_of_first_point = (1 << lanes_per_point) - 1
    lanes = 0
    for point in range(len(pool)):
        lanes |= lanes_of_first_point << (point * lanes_per_point)
        key = pool[point]
        if point == len(pool) - 1 or pool[point + 1] != key:
            for n in range(num_regions(lists, key)):
                region = nth_region(lists, key, n)
                for item in range(regions.starts[region], regions.starts[region + 1] - 1):
                    _add_to_masks(blocks, regions.items[item], lanes, live, masks)
            lanes = 0
    for n in range(len(index.always) + num_regions(lists, pool[0])):
        _add_to_masks(blocks, _shared_block(index, lists, pool[0], n), ALL_LANES, live, masks)


@inlined
def _add_to_masks(blocks: Ragged, block: int, lanes: int, live: LiveSet, masks: Ints) -> None:
    """Set the bits `lanes` in the mask of each neuron of a block."""
    for item in range(blocks.starts[block], blocks.starts[block + 1]):
        no_unroll()
        neuron = pointer(blocks.items)[item]
        slot = pointer(live.slot_of)[live.num_inputs + neuron]
        pointer(masks)[slot - live.first_slot] |= lanes


@inlined
def _shared_block(index: IndexLists, lists: Ragged, key: int, n: int) -> int:
    """Block n of those that a pool with this key shares: those that are always live, and then the last blocks."""
    if n < len(index.always):
        return int(index.always[n])
    return _last_block(index.regions, nth_region(lists, key, n - len(index.always)))


@inlined
def _share_last_blocks(regions: Ragged, lists: Ragged, key: int, other: int) -> bool:
    """Whether the index regions of two keys all have a last block, and one by one the same."""
    if num_regions(lists, key) != num_regions(lists, other):
        return False
    for n in range(num_regions(lists, key)):
        block = _last_block(regions, nth_region(lists, key, n))
        if block == _NO_BLOCK or block != _last_block(regions, nth_region(lists, other, n)):
            return False
    return True


@inlined
def _last_block(regions: Ragged, region: int) -> int:
    """The last block of an index region, or _NO_BLOCK if it has none."""
    starts = pointer(regions.starts)
    return _NO_BLOCK if starts[region + 1] == starts[region] else int(regions.items[starts[region + 1] - 1])
