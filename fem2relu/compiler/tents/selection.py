"""Choosing among the colours: the value of the nearest tent, or of several equally near the largest.

The colours meet in a knockout tournament of their closeness, 1 − distance. In each match, the value of the one that
falls short is lowered steeply by that shortfall, and the larger value goes on. Of two opponents only one can fall
short, so one value passes unchanged in any number type.
"""

import numpy as np

from fem2relu.builders.arithmetic import clamped
from fem2relu.builders.circuit import Signal, stack
from fem2relu.compiler.options import CompileOptions
from fem2relu.support.arrays import Floats, Ints
from fem2relu.support.ragged import Ragged

#: A shortfall of 1 over this takes any value down to zero.
STEEPNESS = 2.0**30
# From this closeness down to 0, the network falls to zero.
_COLLAR = 1 / 8
# A lead of this many roundings outlasts its sum with a closeness of 1.
_LEAD_ROUNDINGS = 4


class Draw:
    """The tags of a tournament among the colours: one for each colour, and one for each match."""

    def __init__(self, colours: int, first_tag: int) -> None:
        self.colours = colours
        self.rounds = (colours - 1).bit_length()
        self._first_tag = first_tag
        self.num_tags = (self.rounds + 1) * colours

    def tags(self, after_rounds: int) -> Ints:
        """The tag of each winner of this many rounds."""
        winners = ((self.colours - 1) >> after_rounds) + 1
        return self._first_tag + after_rounds * self.colours + np.arange(winners)

    @property
    def final(self) -> int:
        """The tag of the neurons that all colours need."""
        return int(self.tags(self.rounds)[0])

    def blocks(self, by_tag: Ragged) -> Ragged:
        """For each colour, the rising neurons of itself and of its matches, given those of each tag."""
        colours = np.arange(self.colours)
        paths = [by_tag.take(self.tags(rounds)[colours >> rounds]) for rounds in range(self.rounds + 1)]
        return Ragged.joined(paths).as_sets(len(by_tag.items))


def head_start(options: CompileOptions) -> float:
    """By how much closeness the first of two opponents leads: none, or enough to win a tie in all components."""
    if not options.ties_to_one_side:
        return 0.0
    return max(2 / STEEPNESS, _LEAD_ROUNDINGS * float(np.finfo(options.dtype).eps))


def nearest_values(
    closeness: Signal, values: Signal, steepness: Floats, draw: Draw, lead: float
) -> tuple[Signal, Signal]:
    """The values of the entrant with the greatest closeness, (k,), and that closeness, (1,).

    `closeness` is (entrants,), and `values`, (entrants × k,), are not negative. A shortfall of 1 lowers each component
    by its `steepness`, (k,). For `lead`, see `head_start`.
    """
    for rounds in range(draw.rounds):
        matches = draw.tags(rounds + 1)[: len(closeness) // 2]
        values, closeness = knockout_round(closeness, values, steepness, matches, lead)
    return values, closeness


def knockout_round(
    closeness: Signal, values: Signal, steepness: Floats, matches: Ints, lead: float
) -> tuple[Signal, Signal]:
    """The values and the closeness of the winners of one round, two layers on. `matches` has a tag for each pair."""
    components = len(steepness)
    first, second, bye = _opponents(closeness, 1)
    shortfalls = [(second - first - lead).tagged(matches).relu(), (first - second + lead).tagged(matches).relu()]
    gain = (second - first).tagged(matches).relu() if lead else shortfalls[0]
    # In a neuron of its own, a closeness of 1 stays exactly 1, so tents that share a point stay tied.
    closeness = stack([(first.tagged(matches).relu() + gain).relu(), bye])

    *opponents, bye = _opponents(values, components)
    match = np.arange(len(matches)).repeat(components)
    first, second = (
        (own.tagged(matches[match]) - shortfall[match] * np.resize(steepness, len(match))).relu()
        for own, shortfall in zip(opponents, shortfalls, strict=True)
    )
    return stack([first.relu() + (second - first).relu(), bye]), closeness


def faded(values: Signal, closeness: Signal, tag: int) -> Signal:
    """`values`, (k,) in [−1, 1], clamped ever more tightly in the collar, and exactly zero where the closeness is."""
    rising = (closeness / _COLLAR).tagged(tag)
    limit = (rising.relu() - (rising - 1).relu()).relu()[np.zeros(len(values), int)]
    return clamped(values, limit)


def _opponents(entrants: Signal, components: int) -> tuple[Signal, Signal, Signal]:
    """The first and the second of each pair of entrants, and one that is left over. Each has this many entries."""
    entries = np.arange(len(entrants)).reshape(-1, components)
    paired = 2 * (len(entries) // 2)
    return entrants[entries[:paired:2].ravel()], entrants[entries[1::2].ravel()], entrants[entries[paired:].ravel()]
