"""The error of putting a jump at the zeros of a spline, in place of those of the level set function."""

from collections.abc import Callable, Sequence
from math import sqrt
from typing import NamedTuple

import numpy as np
from scipy.optimize import elementwise

from fem2relu.approximate.dense_level_sets import DenseLevelSet
from fem2relu.approximate.level_sets import BandSpline
from fem2relu.approximate.narrow_parts import Probes, cell_corners
from fem2relu.approximate.sampling import MAX_FINE_DIM, Grid, TargetFunction, points_at, trapezoid_weights
from fem2relu.support.arrays import Floats, Ints

LevelSetSpline = BandSpline | DenseLevelSet

# The sliver is measured on at most this many random segments along each axis, which gives its mean to a few percent.
_MAX_SEGMENTS = 2048
# A crossing is found to this share of its segment, which is near the rounding of the coordinates.
_CROSSING_TOLERANCE = 1e-14
# Above 3D this many scattered segments are tried along each axis, each as long as one of this many parts of the box.
_SCATTERED_SEGMENTS = 1 << 13
_SCATTERED_PARTS = 8


class _SublevelSet(NamedTuple):
    """The points at which a function is below a level."""

    function: Callable[[Floats], Floats]
    #: The values of the function on the grid.
    on_grid: Floats
    level: float

    def shares_of(self, starts: Floats, stops: Floats) -> Floats:
        """(n,): the share in the set of each segment (n, d) along an axis, if it enters or leaves at most once."""

        # The root finder passes on only the segments that are unfinished, with their numbers as floats.
        def excess(t: Floats, segments: Floats) -> Floats:
            start, stop = starts[segments.astype(int)], stops[segments.astype(int)]
            # Rounding must not carry a point past the end, which may be that of the box.
            return self.function(np.minimum(start + t[:, None] * (stop - start), stop)) - self.level

        segments = np.arange(len(starts), dtype=float)
        tolerances = {"xatol": _CROSSING_TOLERANCE}
        crossings = elementwise.find_root(excess, (0.0, 1.0), args=(segments,), tolerances=tolerances).x
        starts_inside = self.function(starts) < self.level
        return np.where(np.isnan(crossings), starts_inside, np.where(starts_inside, crossings, 1 - crossings))


class SliverNorm:
    """The L² norm of the jump over the sliver where a level set function and its spline differ in sign.

    Random points would miss a sliver of 1e-12. So its width is measured, on the lines of a grid that cross it.
    Parts that the grid misses are crossed by lines through their `hidden` points. Above 3D a grid has too few
    coordinates to be fair to a wide surface, so scattered segments measure it too, and the larger result counts.
    """

    def __init__(
        self, level_set: TargetFunction, spline: LevelSetSpline, jump: TargetFunction, grid: Grid, hidden: Probes
    ) -> None:
        self._hidden = hidden
        self._spline = spline
        self._jump = jump
        self._grid = grid
        self._exact = _SublevelSet(level_set.at, level_set.on(grid), 0.0)
        self._spline_on_grid = spline.on(grid)

    def with_margin(self, margin: float, enough: float = np.inf) -> float:
        """An estimate of the norm, with the points where the spline is within `margin` of zero counted as wrong.

        It is the largest of those along each axis, or the first that passes `enough`.
        """
        sets = [self._exact]
        sets += [_SublevelSet(self._spline.at, self._spline_on_grid, level) for level in {-margin, margin}]
        # Lines along one axis miss a sliver that is parallel to them.
        dim = len(self._grid)
        squared = 0.0
        for axis in range(dim):
            squared = max(squared, self._squared_along(axis, sets) + self._squared_in_hidden(axis, sets))
            if dim > MAX_FINE_DIM:
                squared = max(squared, self._squared_on_scattered(axis, sets))
            if sqrt(squared) > enough:
                break
        return sqrt(squared)

    def _squared_in_hidden(self, axis: int, sets: Sequence[_SublevelSet]) -> float:
        """What `_squared_along` misses. Each hidden point adds its volume times the sliver's share of its chord."""
        volumes = self._hidden.volumes
        if not len(volumes):
            return 0.0
        chosen = np.random.default_rng(0).choice(len(volumes), _MAX_SEGMENTS, p=volumes / volumes.sum())
        points = self._hidden.points[chosen]
        is_inside = self._exact.function(points) < 0
        before, after = points.copy(), points.copy()
        before[:, axis], after[:, axis] = (corner[:, axis] for corner in cell_corners(self._grid, points))
        slivers = np.zeros(len(points))
        chords = np.zeros(len(points))
        for starts, stops in (before, points), (points, after):
            lengths = (stops - starts)[:, axis]
            shares = [each.shares_of(starts, stops) for each in sets]
            slivers += lengths * np.ptp(shares, axis=0)
            chords += lengths * np.where(is_inside, shares[0], 1 - shares[0])
        sliver_shares = np.divide(slivers, chords, out=np.zeros(len(points)), where=chords > 0)
        return float(volumes.sum() * np.mean(sliver_shares * self._jump.at(points) ** 2))

    def _squared_along(self, axis: int, sets: Sequence[_SublevelSet]) -> float:
        """The integral of jump² over the points in some sets but not all, from the segments along `axis`."""
        at_points = np.sum([each.on_grid < each.level for each in sets], axis=0)
        at_both_ends = np.delete(at_points, 0, axis) + np.delete(at_points, -1, axis)
        crossing = _crossing(at_both_ends, len(sets))
        if not len(crossing):
            return 0.0
        chosen = np.random.default_rng(0).choice(crossing, min(len(crossing), _MAX_SEGMENTS), replace=False)
        start_positions = np.array(np.unravel_index(chosen, at_both_ends.shape))
        stop_positions = start_positions.copy()
        stop_positions[axis] += 1
        starts, stops = points_at(self._grid, start_positions), points_at(self._grid, stop_positions)

        # The sides of the box that each segment stands for.
        sides = points_at(trapezoid_weights(self._grid), start_positions)
        sides[:, axis] = (stops - starts)[:, axis]
        return float(len(crossing) * np.mean(self._means_on(starts, stops, sets) * sides.prod(axis=1)))

    def _squared_on_scattered(self, axis: int, sets: Sequence[_SublevelSet]) -> float:
        """The same integral, from segments along `axis` at random places."""
        box = self._jump.box
        rng = np.random.default_rng(axis)
        starts = rng.uniform(box.low, box.high, (_SCATTERED_SEGMENTS, box.dim))
        stops = starts.copy()
        ends = np.linspace(box.low[axis], box.high[axis], _SCATTERED_PARTS + 1)
        starts[:, axis] = np.resize(ends[:-1], len(starts))
        stops[:, axis] = np.resize(ends[1:], len(stops))
        at_both_ends = np.sum([each.function(x) < each.level for each in sets for x in (starts, stops)], axis=0)
        crossing = _crossing(at_both_ends, len(sets))
        if not len(crossing):
            return 0.0
        return box.volume * float(self._means_on(starts[crossing], stops[crossing], sets).sum()) / len(starts)

    def _means_on(self, starts: Floats, stops: Floats, sets: Sequence[_SublevelSet]) -> Floats:
        """(n,): about the mean, on each segment (n, d), of jump² in the sliver and 0 elsewhere."""
        sliver_shares = np.ptp([each.shares_of(starts, stops) for each in sets], axis=0)
        return np.asarray(sliver_shares * np.maximum(self._jump.at(starts) ** 2, self._jump.at(stops) ** 2))


def _crossing(at_both_ends: Ints, num_sets: int) -> Ints:
    """The segments that meet the sliver, from the sets that their two ends are in: neither none nor all."""
    return np.flatnonzero((at_both_ends > 0) & (at_both_ends < 2 * num_sets))
