"""Make `BoxLists`: deal the boxes into a grid, then halve the longest lists along an axis, again and again."""

import numpy as np

from fem2relu.network.plan.location.grids import boxes_by_bucket, grid_over, num_meetings
from fem2relu.network.plan.location.tables import BoxLists, PlaneTree
from fem2relu.support.arrays import Floats, Ints, offsets, runs
from fem2relu.support.jit import kernel
from fem2relu.support.ragged import Ragged

# A round halves the lists that have at least this share of the longest. So the room goes where it is most needed.
_LONG = 0.6
# Each level is a step of every search.
_MAX_DEPTH = 32
# A cut is chosen among the upper bounds of so many boxes, by its effect on so many.
_CUTS_TRIED = 12
_BOXES_COUNTED = 48
# A cut must take this share off the list on both sides.
_LEAST_GAIN = 1 / 16
# `BoxLists.usual` serves this share of the lists that are not empty. It needs to save a third to be worth a search.
_USUAL_SHARE = 0.95
_WORTH_A_SEARCH = 2 / 3


def lists_over(boxes: Floats, buckets: float, short: int, room: int, *, level: bool = False) -> BoxLists:
    """The lists for `boxes`, (n, 2m), on a grid of about so many `buckets`, with about `room` items at most.

    Lists that are `short` are not halved. With `level`, nor are any once a longer one could not be.
    """
    dim = boxes.shape[1] // 2
    grid = grid_over(boxes, buckets)
    while grid.size > 1 and num_meetings(grid, boxes) > room / 2:
        buckets /= 2
        grid = grid_over(boxes, buckets)
    starts, items = boxes_by_bucket(grid, boxes)
    starts, sizes = starts[:-1], np.diff(starts)
    planes, children = np.zeros((len(sizes), dim + 1)), np.arange(len(sizes))
    depths = np.zeros(len(sizes), np.int64)

    # Halves are added at the ends of all these arrays, and a node that has been halved has the size 0.
    waiting = np.flatnonzero(sizes > short)
    while len(waiting) and sizes.sum() < room:
        is_long = sizes[waiting] >= _LONG * sizes[waiting].max()
        nodes = waiting[is_long]
        axes, cuts = np.zeros(len(nodes), np.int64), np.zeros(len(nodes))
        _choose_cuts(boxes, items, starts[nodes], sizes[nodes], axes, cuts, np.empty((2, _BOXES_COUNTED)))
        halves = Ragged(np.zeros(2 * len(nodes) + 1, np.int64), np.empty(2 * sizes[nodes].sum() + 1, np.int32))
        _halve(boxes, items, starts[nodes], sizes[nodes], axes, cuts, halves)
        gains = sizes[nodes] - halves.sizes.reshape(-1, 2).max(axis=1)
        helps = (gains >= _LEAST_GAIN * sizes[nodes]) & (depths[nodes] < _MAX_DEPTH)
        if level:
            short = max(short, sizes[nodes[~helps]].max(initial=0))
            helps &= sizes[nodes] > short

        nodes, kept = nodes[helps], np.repeat(helps, 2)
        new = len(sizes) + np.arange(2 * len(nodes))
        planes[nodes, axes[helps]], planes[nodes, dim], children[nodes], sizes[nodes] = 1.0, cuts[helps], new[::2], 0
        planes = np.concatenate([planes, np.zeros((len(new), dim + 1))])
        children = np.concatenate([children, new])
        depths = np.concatenate([depths, np.repeat(depths[nodes] + 1, 2)])
        starts = np.concatenate([starts, len(items) + halves.starts[:-1][kept]])
        sizes = np.concatenate([sizes, halves.sizes[kept]])
        items = np.concatenate([items, halves.items[: halves.starts[-1]]])
        waiting = np.concatenate([waiting[~is_long], new])
        waiting = waiting[sizes[waiting] > short]

    longest = int(sizes.max())
    usual = int(np.quantile(sizes[sizes > 0], _USUAL_SHARE, method="higher"))
    items = np.concatenate([items[runs(starts, sizes)], np.zeros(longest, np.int64)])
    tree = PlaneTree(planes, children, int(depths.max()))
    usual = usual if usual <= _WORTH_A_SEARCH * longest else longest
    return BoxLists(grid, tree, offsets(sizes)[:-1], sizes, items, usual, longest)


@kernel
def _choose_cuts(boxes: Floats, items: Ints, starts: Ints, sizes: Ints, axes: Ints, cuts: Floats, seen: Floats) -> None:
    """For each list, set the axis and the cut that leave the shortest halves. `seen` is room for a sample's bounds.

    Only upper bounds are tried: lowering a cut to the next one makes neither half longer.
    """
    dim = boxes.shape[1] // 2
    for i in range(len(starts)):
        count = min(sizes[i], _BOXES_COUNTED)
        tries = min(count, _CUTS_TRIED)
        least = np.inf
        for axis in range(dim):
            for n in range(count):
                box = items[starts[i] + n * sizes[i] // count]
                seen[0, n], seen[1, n] = boxes[box, axis], boxes[box, dim + axis]
            for trial in range(tries):
                cut = seen[1, trial * count // tries]
                below = above = 0
                for n in range(count):
                    below += seen[0, n] <= cut
                    above += seen[1, n] > cut
                cost = 2 * max(below, above) + min(below, above) + count * (below == count)
                if cost < least:
                    least, axes[i], cuts[i] = cost, axis, cut


@kernel
def _halve(boxes: Floats, items: Ints, starts: Ints, sizes: Ints, axes: Ints, cuts: Floats, halves: Ragged) -> None:
    """Fill list 2i of `halves` with the boxes of list i that reach down to its cut, and 2i + 1 with those above it."""
    dim = boxes.shape[1] // 2
    count = 0
    for i in range(len(starts)):
        for side in range(2):
            for n in range(starts[i], starts[i] + sizes[i]):
                halves.items[count] = items[n]
                count += (boxes[items[n], side * dim + axes[i]] > cuts[i]) == side
            halves.starts[2 * i + side + 1] = count
