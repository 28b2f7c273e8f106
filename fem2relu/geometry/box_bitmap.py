"""A bitmap of where boxes lie. It turns away most points in holes, for which a tree of boxes is slow to say no."""

from typing import NamedTuple

import numpy as np

from fem2relu.support.arrays import Bools, Floats, Ints
from fem2relu.support.jit import StaticDim, inlined, kernel

# At most 2^20 pixels of a byte each, so the bitmap stays in a core's cache.
_PIXEL_BITS = 20
# Along each axis the boxes begin at pixel 1, and their upper end falls into pixel side − 3. The marks that end them
# then fit into the bitmap, and the first and the last pixel stay empty for the points beyond all boxes.
_SPARE_PIXELS = 4


class BoxBitmap(NamedTuple):
    """A uniform grid of pixels, with a mark on each that a box meets."""

    #: (d,): the lower corner of the box around all boxes.
    low: Floats
    #: (d,): pixels per unit length along each axis.
    scale: Floats
    #: The number of pixels along each axis.
    side: int
    #: (side^d,), in C order.
    covered: Bools

    @classmethod
    def of(cls, boxes: Floats, low: Floats, high: Floats) -> "BoxBitmap":
        """The bitmap of `boxes` (m, 2d), which all lie between the corners `low` and `high`."""
        dim = len(low)
        side = 1 << (_PIXEL_BITS // dim)
        scale = (side - _SPARE_PIXELS) / np.where(high > low, high - low, 1.0)
        blank = cls(low, scale, side, np.empty(0, bool))
        counts = np.zeros((side,) * dim, np.int32)
        _mark_corners(boxes, blank, counts.ravel(), (0,) * dim)
        for axis in range(dim):
            np.cumsum(counts, axis=axis, out=counts)
        return blank._replace(covered=counts.ravel() > 0)

    def may_hold(self, x: Floats) -> Ints:
        """The numbers of the points x (n, d) in marked pixels. No other point lies in a box."""
        is_covered = np.empty(len(x), bool)
        _look_up(x, self, is_covered, (0,) * x.shape[1])
        return np.flatnonzero(is_covered)


@inlined
def _pixel_along(bitmap: BoxBitmap, value: float, axis: int) -> int:
    """The position along `axis` of the pixels at the coordinate `value`, clipped to the bitmap. NaN gives 0."""
    position = (value - bitmap.low[axis]) * bitmap.scale[axis] + 1
    return int(min(position, bitmap.side - 1)) if position > 0 else 0


@kernel
def _mark_corners(boxes: Floats, bitmap: BoxBitmap, counts: Ints, static_dim: StaticDim) -> None:
    """Add ±1 at the corners of each box, so that running sums along all axes count the boxes over each pixel."""
    dim = len(static_dim)
    for box in range(len(boxes)):
        for corner in range(1 << dim):
            pixel = 0
            sign = 1
            for j in range(dim):
                # Bit j of `corner` picks the upper end along axis j. That mark lies one pixel on, with the other sign.
                upper = (corner >> j) & 1
                pixel = pixel * bitmap.side + _pixel_along(bitmap, boxes[box, upper * dim + j], j) + upper
                sign = -sign if upper else sign
            counts[pixel] += sign


@kernel
def _look_up(x: Floats, bitmap: BoxBitmap, is_covered: Bools, static_dim: StaticDim) -> None:
    """Set is_covered[i] to the mark of the pixel that holds x[i]."""
    for i in range(len(x)):
        pixel = 0
        for j in range(len(static_dim)):
            pixel = pixel * bitmap.side + _pixel_along(bitmap, x[i, j], j)
        is_covered[i] = bitmap.covered[pixel]
