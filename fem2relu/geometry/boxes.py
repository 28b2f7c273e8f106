"""Axis-parallel boxes.

Many boxes are an (m, 2d) array, in which each row has d lower and then d upper bounds.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.errors import InputError
from fem2relu.support.arrays import Floats, Ints
from fem2relu.support.checks import as_floats
from fem2relu.support.jit import kernel


class Box(NamedTuple):
    """One box as users give it. As an array it has the shape (2, d)."""

    low: Floats
    high: Floats

    @classmethod
    def of(cls, given: ArrayLike, dims: int | range) -> "Box":
        """The box with a pair (low, high) for each axis. `dims` is the number of axes, or the numbers allowed."""
        dims = range(dims, dims + 1) if isinstance(dims, int) else dims
        pairs = np.atleast_2d(as_floats(given, "The box"))
        if pairs.shape[1:] != (2,) or len(pairs) not in dims:
            count = f"{dims[0]} to {dims[-1]}" if len(dims) > 1 else dims[0]
            example = [(0, 1)] * max(dims[0], min(dims[-1], 3))
            raise InputError(
                f"The box must be pairs (low, high) for {count} axes, such as {example}, "
                f"not an array of shape {pairs.shape}."
            )
        low, high = pairs.T.copy()
        if not (np.isfinite(pairs).all() and (low <= high).all()):
            raise InputError(f"The box {pairs.tolist()} needs finite ends, with each low at or below its high.")
        return cls(low, high)

    @property
    def dim(self) -> int:
        return len(self.low)

    @property
    def sides(self) -> Floats:
        """(d,): the length along each axis."""
        return self.high - self.low

    @property
    def volume(self) -> float:
        return float(self.sides.prod())

    @property
    def pairs(self) -> tuple[tuple[float, float], ...]:
        """(low, high) for each axis, as Python numbers."""
        return tuple(zip(self.low.tolist(), self.high.tolist(), strict=True))

    def grid(self, cells: Ints) -> list[Floats]:
        """For each axis j, the cells[j] + 1 evenly spaced coordinates from low to high."""
        return [np.linspace(low, high, n + 1) for low, high, n in zip(self.low, self.high, cells, strict=True)]


def bounding_boxes(points: Floats, simplices: Ints) -> Floats:
    """(m, 2d): the least box around each of m rows of node numbers."""
    boxes = np.empty((len(simplices), 2 * points.shape[1]))
    _fill_bounding_boxes(points, simplices, boxes)
    return boxes


def enclosing(boxes: Floats, starts: Ints) -> Floats:
    """(runs, 2d): the least box around each run boxes[starts[i]:starts[i + 1]].

    No run may be empty, and the last must end with the boxes.
    """
    low, high = np.hsplit(boxes, 2)
    return np.hstack([np.minimum.reduceat(low, starts[:-1]), np.maximum.reduceat(high, starts[:-1])])


def widened(boxes: Floats, by: Floats | float) -> Floats:
    """(m, 2d): each box grown on every side by a length, or by one length for each box."""
    outward = np.repeat([-1.0, 1.0], boxes.shape[1] // 2)
    return boxes + np.reshape(by, (-1, 1)) * outward


@kernel
def _fill_bounding_boxes(points: Floats, simplices: Ints, boxes: Floats) -> None:
    """Set each row of `boxes` to the least and the greatest coordinates of the corners of that simplex."""
    dim = points.shape[1]
    for simplex in range(len(simplices)):
        for j in range(dim):
            low, high = np.inf, -np.inf
            for k in range(simplices.shape[1]):
                value = points[simplices[simplex, k], j]
                low, high = min(low, value), max(high, value)
            boxes[simplex, j] = low
            boxes[simplex, dim + j] = high
