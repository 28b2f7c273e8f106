"""Search a set of inputs for the least and the greatest of some values, most closely where they near their limits.

Every value that is found is one that the network takes. All nodes of the meshes are visited, so the range of a network
of hats is exact. Other extremes are found from random points, and by climbing from the most promising ones.
A peak that is too narrow for those is found by halving the boxes on which bounds leave room for it.
"""

from collections.abc import Callable
from itertools import chain
from typing import NamedTuple

import numpy as np

from fem2relu.calculus.affine_bounds import AffineBounds
from fem2relu.calculus.input_set import InputSet
from fem2relu.geometry.boxes import Box
from fem2relu.support.arrays import Floats, Ints

# A batch holds at most this many inputs and values, which take 8 MiB, but it has enough points to be worth a call.
_NUMBERS_PER_BATCH = 1 << 20
_LEAST_BATCH = 64
# The random points come in at least this many batches, each of which offers its own peaks to climb from.
_RANDOM_BATCHES = 8
_PEAKS_PER_BATCH = 4
_MAX_CLIMBERS = 32
# Peaks that agree to this many digits of their interval are taken for one plateau, such as a boundary with u = 0.
_PLATEAU_DIGITS = 9
# The climb has a round for each length of its steps, as a share of the set's size, with this many tries from each peak.
_STEP_LENGTHS = 0.25 ** np.arange(1, 9).repeat(2)
_TRIES = 16
# Boxes are halved this often, to 1e-12 of the set's size, along at most this many axes at a time.
_HALVINGS = 40
_AXES_AT_ONCE = 3
# So many lines are searched too, along the axes in turn.
_LINES = 6
# A box is given up once its bounds pass a limit by less than this share of the interval. A value that only touches
# its limit would else keep all rounds going.
_LEAST_EXCESS = 1e-4


class _Peaks(NamedTuple):
    """Points at which values come near a limit. Limit j is the lower one of value j, and m + j the upper."""

    points: Floats  #: (n, d)
    limits: Ints  #: (n,)
    excess: Floats  #: (n,): how far the value is past that limit, as a share of its interval


class RangeSearch:
    """The range of m values over a set of inputs. `values` takes points (n, d) to (n, m), and `limits` has m axes."""

    def __init__(self, values: Callable[[Floats], Floats], inputs: InputSet, limits: Box, samples: int) -> None:
        self._values = values
        self._inputs = inputs
        self._limits = limits
        #: The least and the greatest that were found of each value. An empty set leaves low above high.
        self.found = Box(np.full(limits.dim, np.inf), np.full(limits.dim, -np.inf))

        batch_size = max(_NUMBERS_PER_BATCH // (inputs.dim + limits.dim), _LEAST_BATCH)
        random_size = min(batch_size, samples // _RANDOM_BATCHES)
        random_batches = (x for _ in range(samples // random_size) for x in inputs.random(random_size))
        peaks = [self._peaks_of(x) for x in chain(inputs.nodes(batch_size), random_batches) if len(x)]
        #: (n, d): some points of the set.
        self._spread = np.vstack(list(inputs.random(random_size)))
        if peaks:
            self._climb(_highest(peaks), self._spread)

    @property
    def leaving(self) -> Ints:
        """The values that were found outside their limits."""
        return np.flatnonzero((self.found.low < self._limits.low) | (self.found.high > self._limits.high))

    def halve_boxes(self, bounds_of: Callable[[AffineBounds], AffineBounds], most: int) -> None:
        """Search the boxes on which `bounds_of` the inputs lets a value pass its limits: the `most` worst at a time."""
        if not len(self._spread):
            return
        whole = Box(self._spread.min(axis=0), self._spread.max(axis=0))
        if self._halve((whole.low + whole.high) / 2, whole.sides / 2, bounds_of, most) or whole.dim == 1:
            return
        # A ridge has to compete with all other creases for those boxes. A line crosses only a few of them.
        for number, point in enumerate(self._spread[:_LINES]):
            is_along = np.arange(whole.dim) == number % whole.dim
            centre = np.where(is_along, (whole.low + whole.high) / 2, point)
            self._halve(centre, is_along * whole.sides / 2, bounds_of, most)

    def _halve(
        self, centre: Floats, half_sides: Floats, bounds_of: Callable[[AffineBounds], AffineBounds], most: int
    ) -> bool:
        """Search one box, which may be flat. Tell whether that has settled if a value leaves its limits there."""
        low, high = self._limits
        centres = centre[None]
        is_complete = True
        open_axes = np.flatnonzero(half_sides)
        for axes in np.resize(open_axes, (_HALVINGS, min(len(open_axes), _AXES_AT_ONCE))):
            steps = np.diag(half_sides / 2)[axes]
            for step in steps:
                centres = np.vstack([centres - step, centres + step])
            half_sides = half_sides - steps.sum(axis=0)
            with np.errstate(over="ignore", invalid="ignore"):
                bounds = bounds_of(AffineBounds.of_inputs(centres, half_sides))
                beyond = abs(bounds.centres.T - (low + high) / 2) + bounds.radii.T - (high - low) / 2
            excess = np.nan_to_num(beyond / (high - low), nan=np.inf).max(axis=1)
            doubtful = np.count_nonzero(excess > _LEAST_EXCESS)
            is_complete &= bool(doubtful <= most)
            centres = centres[np.argsort(-excess)[: min(doubtful, most)]]
            if not doubtful:
                break
            inside = centres[self._inputs.contains(centres)]
            if len(inside):
                self._excess(inside)
        return bool(is_complete or len(self.leaving))

    def _excess(self, x: Floats) -> Floats:
        """(n, 2m): how far the values at x are past each limit. They enter `found`."""
        values = self._values(x)
        np.fmin(self.found.low, np.fmin.reduce(values), out=self.found.low)
        np.fmax(self.found.high, np.fmax.reduce(values), out=self.found.high)
        low, high = self._limits
        return np.hstack([low - values, values - high]) / np.tile(high - low, 2)

    def _peaks_of(self, x: Floats) -> _Peaks:
        """Among the points x, the best for each of the few limits that they come nearest to."""
        excess = self._excess(x)
        best_points = excess.argmax(axis=0)
        highest = excess[best_points, np.arange(len(best_points))]
        limits = np.argsort(-highest)[:_PEAKS_PER_BATCH]
        return _Peaks(x[best_points[limits]], limits, highest[limits])

    def _climb(self, peaks: _Peaks, spread: Floats) -> None:
        """Move each peak uphill by ever shorter random steps.

        A step is a share of the way between two points of `spread`, so it suits the shape of the set, and its units.
        """
        rng = np.random.default_rng(0)
        spread = np.vstack([spread, peaks.points])
        peak_of_try = np.arange(len(peaks.points)).repeat(_TRIES)
        for length in _STEP_LENGTHS:
            starts, ends = spread[rng.integers(len(spread), size=(2, len(peak_of_try)))]
            tries = peaks.points[peak_of_try] + length * (ends - starts)
            inside = np.flatnonzero(self._inputs.contains(tries))
            if not len(inside):
                continue
            excess = np.full(len(tries), -np.inf)
            excess[inside] = self._excess(tries[inside])[np.arange(len(inside)), peaks.limits[peak_of_try[inside]]]

            best_tries = excess.reshape(-1, _TRIES).argmax(axis=1) + np.arange(0, len(tries), _TRIES)
            is_higher = excess[best_tries] > peaks.excess
            peaks.points[is_higher] = tries[best_tries[is_higher]]
            peaks.excess[is_higher] = excess[best_tries[is_higher]]


def _highest(batches: list[_Peaks]) -> _Peaks:
    """The highest peaks of all batches, with one for each plateau."""
    points, limits, excess = map(np.concatenate, zip(*batches, strict=True))
    _, rising = np.unique(excess.round(_PLATEAU_DIGITS), return_index=True)
    chosen = rising[-_MAX_CLIMBERS:]
    return _Peaks(points[chosen], limits[chosen], excess[chosen])
