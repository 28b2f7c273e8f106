"""Fit a uniform grid to boxes, and list the boxes that meet each bucket. See `geometry.boxes` for their layout."""

import numpy as np

from fem2relu.network.plan.location.tables import BucketGrid
from fem2relu.support.arrays import EPS, Floats, Ints
from fem2relu.support.jit import StaticDim, inlined, kernel
from fem2relu.support.ragged import Ragged

# A grid reaches past its boxes by this share of its size, and by some roundings.
_OVERHANG = 2.0**-20
# A library may round a position in another way, by far less than this share of a bucket.
_POSITION_ROUNDING = 2.0**-24
# So many boxes tell the usual shape of all.
_SAMPLE = 2000


def grid_over(boxes: Floats, count: float) -> BucketGrid:
    """A grid around the boxes with up to about `count` buckets, which have the proportions of a usual box."""
    dim = boxes.shape[1] // 2
    low, high = np.full(dim, np.inf), np.full(dim, -np.inf)
    _enclose(boxes, low, high, (0,) * dim)
    overhang = _OVERHANG * (high - low) + 64 * EPS * np.maximum(abs(low), abs(high))
    overhang[overhang == 0] = overhang.max() or 1.0
    low, high = low - overhang, high + overhang

    sample = boxes[:: 1 + len(boxes) // _SAMPLE]
    shares = (sample[:, dim:] - sample[:, :dim]).mean(axis=0) / (high - low)
    wishes = 1 / np.maximum(shares, _OVERHANG)
    shape = np.ones(dim)
    # An axis that wishes for less than one bucket gets one, at the cost of the axes after it.
    order = np.argsort(wishes)
    for done, axis in enumerate(order):
        factor = (count / shape.prod() / wishes[order[done:]].prod()) ** (1 / (dim - done))
        shape[axis] = max(1, round(factor * wishes[axis]))
    return BucketGrid(low, shape / (high - low), shape, shape.prod() / shape.cumprod(), int(shape.prod()))


def bucket_centres(grid: BucketGrid) -> Floats:
    """(buckets, m): the centre of each."""
    axes = [low + (np.arange(size) + 0.5) / scale for low, scale, size in zip(*grid[:3], strict=True)]
    return np.stack(np.meshgrid(*axes, indexing="ij", copy=False), axis=-1).reshape(-1, len(axes))


def bucket_boxes(grid: BucketGrid) -> Floats:
    """(buckets + 1, 2m): a box around the points of each bucket. The last row, for those beside the grid, is void."""
    centres = bucket_centres(grid)
    reach = (0.5 + _POSITION_ROUNDING) / grid.scale + 4 * EPS * (abs(grid.low) + grid.shape / grid.scale)
    return np.vstack([np.hstack([centres - reach, centres + reach]), np.zeros(2 * len(reach))])


def num_meetings(grid: BucketGrid, boxes: Floats) -> float:
    """About how many pairs of a box and a bucket meet."""
    sample = boxes[:: 1 + len(boxes) // (10 * _SAMPLE)]
    low, high = (np.floor((bounds - grid.low) * grid.scale) for bounds in np.hsplit(sample, 2))
    return float((high - low + 1).prod(axis=1).mean() * len(boxes))


def boxes_by_bucket(grid: BucketGrid, boxes: Floats) -> Ragged:
    """For each bucket, the boxes that meet it, rising. Then an empty list, for the points beside the grid."""
    static_dim = (0,) * len(grid.low)
    ranges = np.empty((3, len(grid.low)), np.int64)
    cursors = np.zeros(grid.size + 1, np.int64)
    _deal(grid, boxes, cursors, np.empty(0, np.int32), ranges, static_dim)
    lists = Ragged.of(cursors, np.empty(cursors.sum(), np.int32))
    _deal(grid, boxes, lists.starts[:-1].copy(), lists.items, ranges, static_dim)
    return lists


@kernel
def _enclose(boxes: Floats, low: Floats, high: Floats, static_dim: StaticDim) -> None:
    """Widen the box from `low` to `high` until it holds all boxes."""
    dim = len(static_dim)
    for box in range(len(boxes)):
        for j in range(dim):
            low[j] = min(low[j], boxes[box, j])
            high[j] = max(high[j], boxes[box, dim + j])


@inlined
def _position(grid: BucketGrid, axis: int, coordinate: float, shift: float) -> int:
    """The position along an axis that is nearest to that of the coordinate, after a shift by part of a bucket."""
    return int(min(max((coordinate - grid.low[axis]) * grid.scale[axis] + shift, 0.0), grid.shape[axis] - 1))


@kernel
def _deal(grid: BucketGrid, boxes: Floats, cursors: Ints, items: Ints, ranges: Ints, static_dim: StaticDim) -> None:
    """Advance the cursor of each bucket that a box meets, and write the box there unless `items` is empty.

    `ranges`, (3, m), is room for the first, the last and the present position along each axis.
    """
    dim = len(static_dim)
    for box in range(len(boxes)):
        for j in range(dim):
            ranges[0, j] = ranges[2, j] = _position(grid, j, boxes[box, j], -_POSITION_ROUNDING)
            ranges[1, j] = _position(grid, j, boxes[box, dim + j], _POSITION_ROUNDING)
        while True:
            row = 0
            for j in range(dim - 1):
                row += ranges[2, j] * int(grid.strides[j])
            for bucket in range(row + ranges[0, dim - 1], row + ranges[1, dim - 1] + 1):
                if len(items):
                    items[cursors[bucket]] = box
                cursors[bucket] += 1
            # On to the next row of buckets, as an odometer turns.
            axis = dim - 2
            while axis >= 0 and ranges[2, axis] == ranges[1, axis]:
                ranges[2, axis] = ranges[0, axis]
                axis -= 1
            if axis < 0:
                break
            ranges[2, axis] += 1
