"""In which layer each pass starts. Passes side by side save layers, and pay with the zeros between them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fem2relu.support.arrays import Floats, Ints

# Each pass is moved to its best place this many times, while the others stay.
_SWEEPS = 3


class PoolShape(NamedTuple):
    """The layers of the pool, and those after it."""

    #: For each layer of a round, its neurons for an entrant.
    widths: tuple[float, ...]
    #: The layers after the last round, with the output layer.
    closing_layers: int


class Schedule(NamedTuple):
    #: (passes,): the layer from which each pass first reads x.
    starts: Ints
    layers: int
    #: As estimated from the widths.
    parameters: float


class Scheduler:
    """For passes whose layers have these `widths`, and which each leave this many `entrants` for the pool."""

    def __init__(self, widths: Sequence[Sequence[int]], entrants: Sequence[int], pool: PoolShape, dim: int) -> None:
        self._pool = pool
        self._carried = 2 * dim + max(pool.widths)
        self._lengths = np.array([len(each) for each in widths])
        self._entrants = np.array(entrants)
        self._profiles = [np.append(own, self._in_pool(count)) for own, count in zip(widths, entrants, strict=True)]

    @property
    def least_layers(self) -> int:
        """With all passes side by side."""
        return self._layers(np.zeros_like(self._lengths))

    @property
    def most_layers(self) -> int:
        """With each pass after the one before. More layers than that save nothing."""
        return self._layers(np.cumsum(self._lengths) - self._lengths) + len(self._pool.widths) * len(self._lengths)

    def within(self, layers: int) -> Schedule:
        """A cheap schedule with at most this many layers, which are at least `least_layers`."""
        largest_first = np.argsort([-profile @ profile for profile in self._profiles])
        spread = (np.cumsum(self._lengths) - self._lengths) / self._lengths.sum() * (layers - self.least_layers)
        tries = [
            self._improved(starts, order, layers)
            for starts in (np.zeros_like(self._lengths), spread.astype(int) // self._period * self._period)
            for order in (largest_first, largest_first[::-1])
        ]
        return min(tries, key=lambda schedule: schedule.parameters)

    @property
    def _period(self) -> int:
        """The layers of one round of the pool."""
        return len(self._pool.widths)

    def _in_pool(self, entrants: int) -> Floats:
        """The neurons that the entrants of one pass add to the layers of the pool."""
        by_round = entrants / 2.0 ** np.arange((entrants - 1).bit_length())
        return np.outer(by_round, self._pool.widths).ravel()

    def _loads(self, starts: Ints) -> list[int]:
        """For each pass, entrants · 2^(the round in which they join the pool). These outgrow an int64."""
        first_rounds = np.ceil((starts + self._lengths) / self._period)
        return [int(entrants) << int(first) for entrants, first in zip(self._entrants, first_rounds, strict=True)]

    def _layers(self, starts: Ints) -> int:
        """The pool halves in each round. So it ends by round r if the sum of the loads is at most 2^r."""
        return self._period * (sum(self._loads(starts)) - 1).bit_length() + self._pool.closing_layers

    def _latest_start(self, starts: Ints, moved: int, layers: int) -> int:
        """The last start for one pass that keeps within `layers`, while the others stay."""
        loads = self._loads(starts)
        room = 2 ** ((layers - self._pool.closing_layers) // self._period) - sum(loads) + loads[moved]
        last_round = (room // int(self._entrants[moved])).bit_length() - 1
        return int(self._period * last_round - self._lengths[moved])

    def _improved(self, starts: Ints, order: Ints, layers: int) -> Schedule:
        """The schedule after moving each pass, in turn, to where it meets the fewest neurons of the others."""
        starts = starts.copy()
        # Entry 0 is the input.
        widths = np.full(layers + max(map(len, self._profiles)) + 2, float(self._carried))
        for start, profile in zip(starts, self._profiles, strict=True):
            widths[start + 1 :][: len(profile)] += profile
        for moved in np.tile(order, _SWEEPS):
            profile = self._profiles[moved]
            widths[starts[moved] + 1 :][: len(profile)] -= profile
            meetings = np.correlate(widths[:-2] + widths[2:], profile)[: self._latest_start(starts, moved, layers) + 1]
            starts[moved] = meetings.argmin()
            widths[starts[moved] + 1 :][: len(profile)] += profile
        used = self._layers(starts)
        return Schedule(starts, used, float((widths[:used] + 1) @ widths[1 : used + 1]))
