"""The error of putting a jump at the zeros of a spline, in place of those of the level set function."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import elementwise

from fem2relu.approximate.bands import Band
from fem2relu.approximate.boxes import Grid, Target, points_at, points_of, shares
from fem2relu.support.arrays import Floats

MAX_SEGMENTS = 2048

Function = Callable[[Floats], Floats]


class Mismatch:
    """The L² norm of the jump over the sliver where the two disagree.

    Random points would miss a sliver of 1e-12. So its width is measured, on the lines of a grid that cross it.
    """

    def __init__(self, level_set: Target, band: Band, jump: Target, grid: Grid) -> None:
        self._level_set, self._band, self._jump, self._grid = level_set, band, jump, grid
        self._exact = level_set.on(grid)
        self._fitted = band.at(points_of(grid)).reshape(self._exact.shape)

    def __call__(self, margin: float) -> float:
        """With the points where the spline is within `margin` of zero counted as wrong."""
        sets: list[tuple[Function, Floats, float]] = [(self._level_set.at, self._exact, 0.0)]
        sets += [(self._band.at, self._fitted, level) for level in {-margin, margin}]
        # Lines along one axis miss a sliver that is parallel to them.
        return max(self._along(axis, sets) for axis in range(len(self._grid))) ** 0.5

    def _along(self, axis: int, sets: list[tuple[Function, Floats, float]]) -> float:
        """Each set is {function < level}, given as the function, its values on the grid, and the level."""
        count = np.sum([values < level for _, values, level in sets], axis=0)
        both = np.delete(count, 0, axis) + np.delete(count, -1, axis)
        doubtful = np.flatnonzero((both > 0) & (both < 2 * len(sets)))
        if not len(doubtful):
            return 0.0
        chosen = np.random.default_rng(0).choice(doubtful, min(len(doubtful), MAX_SEGMENTS), replace=False)
        first = np.array(np.unravel_index(chosen, both.shape))
        last = first + np.eye(len(first), dtype=int)[:, [axis]]
        start, stop = points_at(self._grid, first), points_at(self._grid, last)
        parts = [_share_below(function, level, start, stop) for function, _, level in sets]
        sides = points_at(shares(self._grid), first)
        sides[:, axis] = (stop - start)[:, axis]
        squares = np.maximum(self._jump.at(start) ** 2, self._jump.at(stop) ** 2)
        return float(len(doubtful) * np.mean(np.ptp(parts, axis=0) * sides.prod(axis=1) * squares))


def _share_below(function: Function, level: float, start: Floats, stop: Floats) -> Floats:
    """The share of each segment on which the function is below the level, if it crosses at most once."""

    def excess(t: Floats, n: Floats) -> Floats:
        a, b = start[n.astype(int)], stop[n.astype(int)]
        return function(np.minimum(a + t[:, None] * (b - a), b)) - level

    segments = np.arange(len(start), dtype=float)
    root = elementwise.find_root(excess, (0.0, 1.0), args=(segments,), tolerances={"xatol": 1e-14})
    begins_below = function(start) < level
    return np.where(np.isnan(root.x), begins_below, np.where(begins_below, root.x, 1 - root.x))
