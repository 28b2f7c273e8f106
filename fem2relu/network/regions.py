"""From a point's keys, as `Index.find` gives them, to its live neurons."""

from fem2relu.arrays import Ints, Lists
from fem2relu.kernels import few, raw, step

#: Above every neuron's number.
LAST = 2**31 - 1


@step
def collect_live(
    blocks: Lists, regions: Lists, always: Ints, lists: Lists, keys: Ints, i: int, live: Ints, merged: Ints
) -> int:
    """Write the rising live neurons of point i into `live`. Return their number, or −1 if there is no room."""
    count, starts = 0, raw(regions.starts)
    for n in range(keys.shape[1]):
        key = keys[i, n]
        start, stop = (0, 1) if key >= 0 else (lists.starts[-1 - key], lists.starts[-key])
        for r in range(start, stop):
            region = key if key >= 0 else lists.items[r]
            for b in range(starts[region], starts[region + 1]):
                count = _merge(blocks, raw(regions.items)[b], live, merged, count)
    for b in range(len(always)):
        count = _merge(blocks, always[b], live, merged, count)
    return count


@step
def same_keys(keys: Ints, a: int, b: int) -> bool:
    same, width = True, keys.shape[1]
    for n in range(width):
        few()
        same &= raw(keys)[a * width + n] == raw(keys)[b * width + n]
    return same


@step
def collect_pool(blocks: Lists, regions: Lists, always: Ints, pool: Ints, live: Ints, merged: Ints, own: Ints) -> int:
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


@step
def last_block(regions: Lists, key: int) -> int:
    """Or −1, for a key that is no region or has no block."""
    starts = raw(regions.starts)
    return regions.items[starts[key + 1] - 1] if key >= 0 and starts[key + 1] > starts[key] else -1


@step
def _merge(blocks: Lists, block: int, live: Ints, merged: Ints, count: int) -> int:
    return _merge_items(blocks.items, raw(blocks.starts)[block], raw(blocks.starts)[block + 1], live, merged, count)


@step
def _merge_items(source: Ints, b: int, stop: int, live: Ints, merged: Ints, count: int) -> int:
    new, old, items = raw(live), raw(merged), raw(source)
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
        few()
        new[total + rest - b] = items[rest]
    return total + stop - b
