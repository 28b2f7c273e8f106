"""From a point's keys, as `Index.find` gives them, to its live neurons."""

from fem2relu.support.arrays import Ints
from fem2relu.support.intrinsics import no_unroll, pointer
from fem2relu.support.jit import inlined
from fem2relu.support.ragged import Ragged

#: Above every neuron's number.
LAST = 2**31 - 1


@inlined
def collect_live(
    blocks: Ragged, regions: Ragged, always: Ints, lists: Ragged, keys: Ints, i: int, live: Ints, merged: Ints
) -> int:
    """Write the rising live neurons of point i into `live`. Return their number, or −1 if there is no room."""
    count, starts = 0, pointer(regions.starts)
    for n in range(keys.shape[1]):
        key = keys[i, n]
        start, stop = (0, 1) if key >= 0 else (lists.starts[-1 - key], lists.starts[-key])
        for r in range(start, stop):
            region = key if key >= 0 else lists.items[r]
            for b in range(starts[region], starts[region + 1]):
                count = _merge(blocks, pointer(regions.items)[b], live, merged, count)
    for b in range(len(always)):
        count = _merge(blocks, always[b], live, merged, count)
    return count


@inlined
def same_keys(keys: Ints, a: int, b: int) -> bool:
    same, width = True, keys.shape[1]
    for n in range(width):
        no_unroll()
        same &= pointer(keys)[a * width + n] == pointer(keys)[b * width + n]
    return same


@inlined
def collect_pool(blocks: Ragged, regions: Ragged, always: Ints, pool: Ints, live: Ints, merged: Ints, own: Ints) -> int:
    """As `collect_live`, for all regions of `pool`. They end in the same long block, which is merged once and last."""
    count = 0
    for region in pool:
        size = 0
        for b in range(regions.starts[region], regions.starts[region + 1] - 1):
            size = _merge(blocks, regions.items[b], own, merged, size)
        count = _merge_items(own, 0, size, live, merged, count) if size >= 0 else -1
    for b in range(len(always) + 1):
        count = _merge(blocks, always[b] if b < len(always) else last_block(regions, pool[0]), live, merged, count)
    return count


@inlined
def last_block(regions: Ragged, key: int) -> int:
    """Or −1, for a key that is no region or has no block."""
    starts = pointer(regions.starts)
    return regions.items[starts[key + 1] - 1] if key >= 0 and starts[key + 1] > starts[key] else -1


@inlined
def _merge(blocks: Ragged, block: int, live: Ints, merged: Ints, count: int) -> int:
    return _merge_items(
        blocks.items, pointer(blocks.starts)[block], pointer(blocks.starts)[block + 1], live, merged, count
    )


@inlined
def _merge_items(source: Ints, b: int, stop: int, live: Ints, merged: Ints, count: int) -> int:
    new, old, items = pointer(live), pointer(merged), pointer(source)
    if count < 0 or count + stop - b >= len(live):
        return -1
    kept = count
    while kept > 0 and b < stop and new[kept - 1] >= items[b]:
        kept -= 1
        old[kept] = new[kept]
    a = total = kept
    while a < count:
        mine, theirs = old[a], items[b] if b < stop else LAST
        new[total] = min(mine, theirs)
        a, b, total = a + (mine <= theirs), b + (theirs <= mine), total + 1
    for rest in range(b, stop):
        no_unroll()
        new[total + rest - b] = items[rest]
    return total + stop - b
