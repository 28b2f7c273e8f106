"""The search for a small mesh at one degree: collapse what can be spared, improve the rest, and prove the result."""

from typing import NamedTuple

import numpy as np

from fem2relu.compiler.compression.proof import ErrorBounds
from fem2relu.compiler.compression.rounds import Round
from fem2relu.compiler.compression.sweeps import COLLAPSE, MOVE, REFIT, SPLIT, SWAP
from fem2relu.compiler.compression.target import Approximation, Target
from fem2relu.support.arrays import Floats

# All errors here are in units of what is allowed.

# Squarings of the errors in the objective: to the power 8 while there is room, 16 near the limit, and 32 in the end.
_SOFT = 3
_FIRM = 4
_SHARP = 5
# Collapses may at first leave this error. It grows by a factor whenever a round removes less than a share of the nodes.
_FIRST_THRESHOLD = 0.25
_THRESHOLD_GROWTH = 2**0.5
_SLOW = 0.15
# In the last rounds collapses may pass what is allowed, since the moves that follow make up for it. The threshold
# creeps up while the error stays below `_AT_EASE`.
_OVERSHOOT = 1.15
_CREEP = 1.07
_AT_EASE = 0.95
# Their number is this share of the passes that the effort below pays for, within these limits.
_LAST_EFFORT = 0.6
_LAST_ROUNDS = (2, 24)
# A round spends about this many multiplications on moves and swaps, in at most so many passes. After more passes
# the mesh would suit the samples better than the field.
_LEAST_EFFORT = 8e6
_EFFORT_PER_CELL = 40
_MOST_PASSES = 4
# A repair refits the cells with an error above this one, in at most so many passes.
_IN_DOUBT = 0.93
_REFITS = 6
# It splits cells only when moves have failed so often, and gives up after so many rounds or at twice the cells.
_PATIENCE = 2
_MOST_REPAIRS = 80
# The samples are held to this error, since the proved bound lies a little above the largest value that is taken.
_AIM = 0.99


class Proved(NamedTuple):
    approximation: Approximation
    #: (k,): bounds on its distance from the field.
    errors: Floats


class Search:
    """Approximations of `target` within `allowed`, (k,). The same calls give the same results."""

    def __init__(self, target: Target, allowed: Floats) -> None:
        self._target = target
        self._allowed = allowed
        #: What is allowed at the samples. They see only the field's polynomials, and not what those leave out.
        self._at_samples = _AIM * allowed - target.polynomials.errors.max(axis=0)
        self._rng = np.random.default_rng(0)
        self._effort = max(_LEAST_EFFORT, _EFFORT_PER_CELL * len(target.start.mesh.cells))

    def share_above(self, approximation: Approximation) -> float:
        """The share of random points at which the error is more than allowed."""
        return float((self._round(approximation).errors > 1).mean())

    def coarsened(self, start: Approximation) -> Approximation:
        """An approximation of the same degree with few cells, whose error is about what is allowed."""
        threshold = _FIRST_THRESHOLD
        is_slow = False
        while threshold < _OVERSHOOT:
            current = self._round(start)
            if start.degree > 1 or is_slow:
                current.run(REFIT, _SOFT)
            if is_slow:
                _improve(current, _SOFT, self._passes(current) // 2)
            is_slow = current.run(COLLAPSE, _SOFT, threshold) < _SLOW * len(start.nodes.points)
            start = current.result()
            threshold *= _THRESHOLD_GROWTH if is_slow else 1.0
        last_rounds = int(np.clip(_LAST_EFFORT * self._effort // current.pass_cost, *_LAST_ROUNDS))
        return self._squeezed(start, last_rounds)

    def proved(self, start: Approximation) -> Proved | None:
        """The approximation, repaired until the overlay shows it to be within what is allowed. None if it never is."""
        most_cells = 2 * len(start.cells) + 100
        bounds = ErrorBounds(self._target, self._allowed)
        failures = 0
        for repair in range(_MOST_REPAIRS):
            current = self._round(start)
            # At first all cells make room. Later those that pass are left alone, since new samples would unsettle them.
            in_doubt = 1 - (1 - _IN_DOUBT) / (1 + repair)
            for _ in range(_REFITS):
                if not current.run(REFIT, _SHARP, in_doubt):
                    break
            if current.errors.max() > 1:
                _improve(current, _SHARP, _REFITS, in_doubt)
            fits = current.errors.max() <= 1
            failures += not fits
            if not fits and failures >= _PATIENCE:
                current.run(SPLIT, _SHARP, 1.0)
                failures = 0
            start = current.result()
            if fits and ((errors := bounds.of(start)) <= self._allowed).all():
                return Proved(start, errors)
            if len(start.cells) > most_cells:
                break
        return None

    def _squeezed(self, start: Approximation, rounds: int) -> Approximation:
        """The smallest mesh that is seen to fit, as collapses and moves take turns. If none does, the last one."""
        threshold = _OVERSHOOT
        smallest = None
        for number in range(rounds):
            current = self._round(start)
            current.run(REFIT, _SOFT)
            _improve(current, _SOFT, self._passes(current))
            _improve(current, _FIRM, self._passes(current))
            worst = current.errors.max()
            if worst <= 1:
                smallest = current.result()
                threshold *= _CREEP if worst < _AT_EASE else 1.0
                if number < rounds - 1:
                    current.run(COLLAPSE, _SOFT, threshold)
            start = current.result()
        return smallest or start

    def _passes(self, current: Round) -> int:
        """How many passes of moves and swaps the effort pays for."""
        return int(np.clip(self._effort // current.pass_cost, 1, _MOST_PASSES))

    def _round(self, start: Approximation) -> Round:
        return Round(self._target, start, self._at_samples, self._rng)


def _improve(current: Round, squarings: int, passes: int, threshold: float = 0.0) -> None:
    """Move nodes and swap edges, wherever the error is above `threshold`."""
    for number in range(passes):
        current.run(MOVE, squarings, threshold)
        current.run(REFIT if number % 2 else SWAP, squarings, threshold)
