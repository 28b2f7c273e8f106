"""Make `BoxLists`: deal regions into a grid by their boxes, then halve the longest lists again and again."""

import numpy as np

from fem2relu.network.plan.location.cuts import RegionShapes, best_cuts, halved, in_rooms, middle_cuts
from fem2relu.network.plan.location.grids import boxes_by_bucket, bucket_boxes, grid_over, num_meetings
from fem2relu.network.plan.location.tables import BoxLists, PlaneTree
from fem2relu.support.arrays import Floats, Ints, offsets, runs
from fem2relu.support.ragged import Ragged

# A round halves the lists that have at least this share of the longest. So the memory goes where it is most needed.
_LONG = 0.6
# Each level is a step of every search.
_MAX_DEPTH = 32
# A cut that does not take this share off the list on both sides is idle.
_LEAST_GAIN = 1 / 16
# `BoxLists.usual` serves lists with this share of all items. It needs to save a third to be worth a search.
_USUAL_SHARE = 0.9
_WORTH_A_SEARCH = 2 / 3


def lists_over(shapes: RegionShapes, buckets: float, short: int, most_items: int, *, level: bool = False) -> BoxLists:
    """The lists for some regions, on a grid of about so many `buckets`, with about `most_items` at most.

    Lists that are `short` are not halved. With `level`, nor are any once a longer one could not be.
    """
    boxes = shapes.boxes
    dim = boxes.shape[1] // 2
    grid = grid_over(boxes, buckets)
    while grid.size > 1 and num_meetings(grid, boxes) > most_items / 2:
        buckets /= 2
        grid = grid_over(boxes, buckets)
    rooms = bucket_boxes(grid)
    starts, items = in_rooms(shapes, boxes_by_bucket(grid, boxes), rooms)
    sizes = np.diff(starts)
    starts = starts[:-1]
    planes = np.zeros((len(sizes), dim + 1))
    children = np.arange(len(sizes))
    # For each node, its level, and how many of the last cuts above it were idle.
    depths, idle = np.zeros((2, len(sizes)), np.int64)
    # Hulls may yet part in smaller rooms. The longer a list, the more idle cuts it is worth.
    patience = 1 / short if shapes.hulls.size else 0.0

    # Halves are added at the ends of all these arrays, and a node that has been halved has the size 0.
    waiting = np.flatnonzero(sizes > short)
    while len(waiting) and sizes.sum() < most_items:
        is_long = sizes[waiting] >= _LONG * sizes[waiting].max()
        nodes = waiting[is_long]
        cuts, halves, their_rooms = _best_halves(shapes, items, starts[nodes], sizes[nodes], rooms[nodes])
        gains = sizes[nodes] - halves.sizes.reshape(-1, 2).max(axis=1)
        misses = np.where(gains >= _LEAST_GAIN * sizes[nodes], 0, idle[nodes] + 1)
        helps = (misses <= patience * sizes[nodes]) & (depths[nodes] < _MAX_DEPTH)
        if level:
            short = max(short, sizes[nodes[~helps]].max(initial=0))
            helps &= sizes[nodes] > short

        nodes = nodes[helps]
        kept = np.repeat(helps, 2)
        new = len(sizes) + np.arange(2 * len(nodes))
        planes[nodes] = cuts[helps]
        children[nodes] = new[::2]
        sizes[nodes] = 0
        planes = np.concatenate([planes, np.zeros((len(new), dim + 1))])
        children = np.concatenate([children, new])
        rooms = np.concatenate([rooms, their_rooms[kept]])
        depths = np.concatenate([depths, np.repeat(depths[nodes] + 1, 2)])
        idle = np.concatenate([idle, np.repeat(misses[helps], 2)])
        starts = np.concatenate([starts, len(items) + halves.starts[:-1][kept]])
        sizes = np.concatenate([sizes, halves.sizes[kept]])
        items = np.concatenate([items, halves.items])
        waiting = np.concatenate([waiting[~is_long], new])
        waiting = waiting[sizes[waiting] > short]

    longest = int(sizes.max())
    items_by_size = np.bincount(sizes, sizes).cumsum()
    usual = int(np.searchsorted(items_by_size, _USUAL_SHARE * items_by_size[-1]))
    items = np.concatenate([items[runs(starts, sizes)], np.zeros(longest, np.int64)])
    tree = PlaneTree(planes, children, int(depths.max()))
    usual = usual if usual <= _WORTH_A_SEARCH * longest else longest
    return BoxLists(grid, tree, offsets(sizes)[:-1], sizes, items, usual, longest)


def _best_halves(
    shapes: RegionShapes, items: Ints, starts: Ints, sizes: Ints, rooms: Floats
) -> tuple[Floats, Ragged, Floats]:
    """A plane for each list, and what `halved` gives for it."""
    cuts = best_cuts(shapes, items, starts, sizes)
    if shapes.hulls.size:
        # Regions that cross each other somewhere may still part in a smaller room.
        rivals = np.stack([cuts, middle_cuts(rooms)])
        halves = np.stack([halved(shapes, items, starts, sizes, rooms, each)[0].sizes for each in rivals])
        halves = halves.reshape(2, -1, 2)
        # The longer half counts twice, as in `best_cuts`.
        costs = 2 * halves.max(axis=2) + halves.min(axis=2)
        cuts = rivals[costs.argmin(axis=0), np.arange(len(cuts))]
    return cuts, *halved(shapes, items, starts, sizes, rooms, cuts)
