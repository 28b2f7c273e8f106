"""Bounds on one output less a polynomial on each simplex, in rounds, so that they are sound whenever the search stops.

The first round goes straight for the aim, which is cheap for a compiled network of degree 1. It gives each simplex only
so much work. Each later round asks for a few times less slack than the last, in the simplices that are not finished.
"""

import time
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.network.network import Network
from fem2relu.support.arrays import Floats, Ints
from fem2relu.verification.proof.cells import Aim, Progress, Stacks, search_simplices
from fem2relu.verification.proof.graphs import GraphStack
from fem2relu.verification.proof.groups import Group, small_groups

# Work is counted in rows and terms that are bounded. One core does up to 1e8 a second.
# The first round gives a simplex this share of the work of the later ones, or so many passes over its group's graph.
# It stops cutting once it has wasted a few of those budgets, and half its work.
_FIRST_SHARE = 0.01
_FIRST_PASSES = 500
_FREE_FAILURES = 4
# Without a time limit, the later rounds also get four times the work that the first did not waste.
_TIMES_FIRST_ROUND = 4
_UNLIMITED = 2**62
# A round divides the slack by this, or by more after a round that was hardly dearer than the one before.
_LEAST_STEP = 3.0
_CHEAP_GROWTH = 1.5
# Until it has been measured, the work of a second is taken to be this little.
_SLOW_RATE = 1e7
# Neurons are simplified if that changes the output by about this share of the aim.
_NEGLIGIBLE_SHARE = 1e-4
# A place is rounded, and may so lie across a jump or outside the mesh. These shares of the way inward are tried too.
_STEPS_INWARD = np.array([0, 1e-13, 1e-11, 1e-9, 1e-7, 1e-5, 1e-3, 1e-2, 0.1, 1])


class SimplexPolynomials(NamedTuple):
    """A polynomial on each of some simplices."""

    #: (simplices, d + 1, d)
    corners: Floats
    degree: int
    #: (simplices, m): the Bernstein coefficients.
    coefficients: Floats


def search(
    net: Network,
    target: SimplexPolynomials,
    aim: Aim,
    *,
    time_limit: float | None,
    work: int,
    seen: ArrayLike = -np.inf,
) -> Progress:
    """Bound a network of one output less the target, and the negative of that, on each simplex.

    Without a time limit, the later rounds get about this much `work`. `seen` are values that the two are known to take.
    """
    rounds = _Rounds(net, target, aim, time_limit)
    progress = rounds.progress
    progress.seen[:] = seen
    rounds.run(first_budget=int(_FIRST_SHARE * work))
    if time_limit is None:
        rounds.most_work = rounds.work + work + _TIMES_FIRST_ROUND * (rounds.work - int(progress.wasted[0]))
    step = _LEAST_STEP
    last_cost = np.inf
    while not (progress.is_finished.all() or rounds.is_over()):
        seen = np.full(2, max(progress.seen.max(), 0)) if aim.is_joint else progress.seen
        worst = progress.bounds[~progress.is_finished].max(axis=0)
        slack = np.nan_to_num(np.full(2, worst.max()) - seen if aim.is_joint else worst - seen)
        progress.levels[:] = np.where(slack > aim.absolute * step, seen + slack / step, -np.inf)
        before = rounds.work
        rounds.run()
        cost = rounds.work - before
        step = min(step**2, 1e6) if cost < _CHEAP_GROWTH * last_cost < np.inf else _LEAST_STEP
        last_cost = cost
    return progress


def near_best_places(progress: Progress, centres: Floats) -> Floats:
    """(n, d): the places where each side was greatest, and points from there toward `centres`, one for each simplex."""
    steps = centres[progress.simplices] - progress.places
    return np.asarray(progress.places + _STEPS_INWARD[:, None, None] * steps).reshape(-1, centres.shape[1])


class _Rounds:
    """The state of one search."""

    def __init__(self, net: Network, target: SimplexPolynomials, aim: Aim, time_limit: float | None) -> None:
        count, _, dim = target.corners.shape
        self._target = target
        self._aim = aim
        self._boxes = np.array([target.corners.min(axis=1).T, target.corners.max(axis=1).T], order="C")
        self._coefficient_range = np.column_stack([target.coefficients.min(axis=1), target.coefficients.max(axis=1)])
        self._stacks = Stacks.empty(dim, target.degree, net.num_neurons)
        self._whole = Group(np.arange(count), GraphStack.of(net, _NEGLIGIBLE_SHARE * aim.absolute), 0, net.num_neurons)
        self._time_limit = np.inf if time_limit is None else time_limit
        self._start: float | None = None
        self.most_work = _UNLIMITED
        self.progress = Progress(
            bounds=np.full((count, 2), np.inf),
            is_finished=np.zeros(count, bool),
            seen=np.full(2, -np.inf),
            places=target.corners[0, :2].copy(),
            simplices=np.zeros(2, np.int64),
            levels=np.full(2, -np.inf),
            wasted=np.zeros(1, np.int64),
        )

    @property
    def work(self) -> int:
        return int(self._stacks.pieces.work[0])

    def is_over(self) -> bool:
        return self.work >= self.most_work or self._elapsed() >= self._time_limit

    def run(self, first_budget: int | None = None) -> None:
        """One round over the simplices that miss the levels. Only the first limits the work for each."""
        whole = self._whole._replace(simplices=self._unfinished(self._whole.simplices, -np.inf, np.inf))
        if not len(whole.simplices):
            return
        for group in small_groups(whole, self._boxes, self._stacks.sieve, self._unfinished):
            if self._start is None:
                # The kernels are compiled on their first call, which the time limit leaves out.
                self._search(group._replace(simplices=group.simplices[:0]), 0)
                self._start = time.perf_counter()
            self._search(group, _UNLIMITED if first_budget is None else self._budget(group, first_budget))
            if self.is_over():
                return

    def _budget(self, group: Group, least: int) -> int:
        budget = max(least, _FIRST_PASSES * group.graphs.num_terms(group.first, group.rows))
        is_hopeless = 2 * self.progress.wasted[0] > _FREE_FAILURES * budget + self.work
        return 0 if is_hopeless else budget

    def _search(self, group: Group, budget: int) -> None:
        elapsed = self._elapsed()
        rate = max(self.work / elapsed, _SLOW_RATE) if elapsed else _SLOW_RATE
        most_work = int(min(self.most_work, self.work + rate * (self._time_limit - elapsed)))
        corners, _, coefficients = self._target
        graph = (group.graphs, group.first, group.rows)
        limits = (self._aim, budget, most_work)
        search_simplices(*graph, group.simplices, corners, coefficients, *limits, self.progress, self._stacks)

    def _unfinished(self, simplices: Ints, least: float, most: float) -> Ints:
        """Note that the network lies in this range on some simplices. Return those that this round has to search."""
        progress = self.progress
        by_range = np.nextafter((self._coefficient_range[simplices] - (most, least)) * (-1, 1), np.inf)
        progress.bounds[simplices] = bounds = np.minimum(progress.bounds[simplices], by_range)
        return simplices[(bounds > progress.levels).any(axis=1) & ~progress.is_finished[simplices]]

    def _elapsed(self) -> float:
        return 0.0 if self._start is None else time.perf_counter() - self._start
