"""A bitmap of where boxes lie. It turns away most points in holes, for which a tree of boxes is slow to say no."""

from typing import NamedTuple

import numpy as np

from fem2relu.support.arrays import Bools, Floats, Ints
from fem2relu.support.jit import StaticDim, inlined, kernel

PIXEL_BITS = 20


class Coverage(NamedTuple):
    low: Floats
    #: Pixels a unit length along each axis.
    scale: Floats
    #: Pixels along each axis. The first and the last lie beyond all boxes.
    side: int
    covered: Bools

    @classmethod
    def of(cls, boxes: Floats, low: Floats, high: Floats) -> "Coverage":
        dim = len(low)
        side = 1 << (PIXEL_BITS // dim)
        scale = (side - 4) / np.where(high > low, high - low, 1.0)
        frame, counts = cls(low, scale, side, np.empty(0, bool)), np.zeros((side,) * dim, np.int32)
        _mark_corners(boxes, frame, counts.ravel(), (0,) * dim)
        for axis in range(dim):
            np.cumsum(counts, axis=axis, out=counts)
        return frame._replace(covered=counts.ravel() > 0)

    def may_hold(self, x: Floats) -> Ints:
        """The points that may lie in a box."""
        marks = np.empty(len(x), bool)
        _look_up(x, self, marks, (0,) * x.shape[1])
        return np.flatnonzero(marks)


@inlined
def _pixel(frame: Coverage, value: float, axis: int) -> int:
    along = (value - frame.low[axis]) * frame.scale[axis] + 1
    return int(min(along, frame.side - 1)) if along > 0 else 0


@kernel
def _mark_corners(boxes: Floats, frame: Coverage, counts: Ints, static_dim: StaticDim) -> None:
    """Add ±1 at the corners of each box, so that running sums along all axes count the boxes over each pixel."""
    dim = len(static_dim)
    for b in range(len(boxes)):
        for corner in range(1 << dim):
            at, sign = 0, 1
            for j in range(dim):
                upper = (corner >> j) & 1
                at, sign = at * frame.side + _pixel(frame, boxes[b, upper * dim + j], j) + upper, sign * (1 - 2 * upper)
            counts[at] += sign


@kernel
def _look_up(x: Floats, frame: Coverage, marks: Bools, static_dim: StaticDim) -> None:
    for i in range(len(x)):
        at = 0
        for j in range(len(static_dim)):
            at = at * frame.side + _pixel(frame, x[i, j], j)
        marks[i] = frame.covered[at]
