"""How well a spline finds the zero set of a level set function, and how to keep only that of it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import ndimage

from fem2relu.approximate.boxes import Grid, Target, points_at, shares
from fem2relu.approximate.splines import Spline
from fem2relu.arrays import Bools, Floats

MAX_SEGMENTS = 1024
HALVINGS = 44


def near_zero_only(spline: Spline, margin: float) -> Spline:
    """The same spline wherever it is within `margin` of zero. Far from there it is one of two constants."""
    values, window = spline.coefficients, 2 * spline.order - 1
    above, below = (ndimage.minimum_filter(sign * values > margin, window, mode="nearest") for sign in (1, -1))
    kept = values[~(above | below)]
    high, low = kept.max(initial=2 * margin), kept.min(initial=-2 * margin)
    return replace(spline, coefficients=np.where(above, high, np.where(below, low, values)))


class Mismatch:
    """The L² norm of the jump over the sliver where the level set and its spline disagree.

    Random points would miss a sliver of 1e-12. Its width is found by bisection, on the grid lines that cross it.
    """

    def __init__(self, level_set: Target, spline: Spline, jump: Target, grid: Grid) -> None:
        self._level_set, self._spline, self._jump, self._grid = level_set, spline, jump, grid
        self._inside, self._fitted = level_set.on(grid) < 0, spline.on(grid)

    def __call__(self, margin: float) -> float:
        """With the points where the spline is within `margin` of zero counted as wrong."""
        sets = [
            (self._inside, lambda x: self._level_set.at(x) < 0),
            (self._fitted < -margin, lambda x: self._spline.at(x) < -margin),
            (self._fitted < margin, lambda x: self._spline.at(x) < margin),
        ]
        # Lines along one axis miss a sliver that is parallel to them.
        return max(self._along(axis, sets) for axis in range(len(self._grid))) ** 0.5

    def _along(self, axis: int, sets: list[tuple[Bools, Callable[[Floats], Bools]]]) -> float:
        count = sum(held.view(np.int8) for held, _ in sets)
        both = np.delete(count, 0, axis) + np.delete(count, -1, axis)
        doubtful = np.flatnonzero((both > 0) & (both < 2 * len(sets)))
        if not len(doubtful):
            return 0.0
        chosen = np.random.default_rng(0).choice(doubtful, min(len(doubtful), MAX_SEGMENTS), replace=False)
        first = np.array(np.unravel_index(chosen, both.shape))
        last = first + np.eye(len(first), dtype=int)[:, [axis]]
        start, stop = points_at(self._grid, first), points_at(self._grid, last)
        parts = [_part_inside(holds, start, stop, held[tuple(first)], held[tuple(last)]) for held, holds in sets]
        sides = points_at(shares(self._grid), first)
        sides[:, axis] = (stop - start)[:, axis]
        squares = np.maximum(self._jump.at(start) ** 2, self._jump.at(stop) ** 2)
        return float(len(doubtful) * np.mean(np.ptp(parts, axis=0) * sides.prod(axis=1) * squares))


def _part_inside(holds: Callable[[Floats], Bools], start: Floats, stop: Floats, first: Bools, last: Bools) -> Floats:
    """The share of each segment that lies in a set, given whether its ends do."""
    crossing = np.full(len(start), 0.5)
    for step in 0.5 ** np.arange(2, HALVINGS + 2):
        crossing += np.where(holds(start + crossing[:, None] * (stop - start)) == first, step, -step)
    return np.where(first == last, first, np.where(first, crossing, 1 - crossing))
