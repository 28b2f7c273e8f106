"""Halving a set of simplices again and again, and keeping for each half only the neurons that matter on its box.

A hat is dead a few of its widths away from its patch, so all groups of one size together cost a few passes over the
weights. Nothing is rounded on the way down: neurons are only dropped.
"""

from collections.abc import Callable, Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from fem2relu.support.arrays import Floats, Ints
from fem2relu.verification.proof.graphs import GraphStack
from fem2relu.verification.proof.pieces import MOST_PIECES
from fem2relu.verification.proof.sieve import Sieve, narrow

# Each simplex of a group sieves all of the group's terms. A halving pays if that is more than this, which costs about
# what Python does for one group, and if the group has more than a few simplices.
_WORTH_HALVING = 100_000
_FEW = 8
# The graphs of all groups around a simplex mostly take less than this many times the whole.
_PATH = 5
# A small group's graph gets room for a copy for each piece, but past this many rows and terms only for a few.
_LARGE_ROOM = 1 << 24
_FEW_COPIES = 8


class Group(NamedTuple):
    """Some simplices, with the last graph of a stack, which equals the network on them."""

    simplices: Ints
    graphs: GraphStack
    first: int
    rows: int


def small_groups(
    whole: Group, boxes: Floats, sieve: Sieve, unfinished: Callable[[Ints, float, float], Ints]
) -> Iterator[Group]:
    """The simplices of `whole` in small groups. `boxes`, (2, d, simplices), has the low and high corner of each.

    Each larger group is passed to `unfinished` with the least and the most that the network may be on it. Only the
    simplices which that returns go on.
    """
    graphs = whole.graphs.with_room(whole.rows, _PATH * whole.rows, _PATH * whole.graphs.num_terms(0, whole.rows))
    waiting = [(whole.simplices, whole.first, whole.rows)]
    while waiting:
        simplices, first, count = waiting.pop()
        graphs = graphs.with_room(first + count, count, graphs.num_terms(first, count))
        lows, highs = boxes.take(simplices, axis=2)
        low, high = lows.min(axis=1), highs.max(axis=1)
        corners = np.array(list(product(*zip(low, high, strict=True))))
        rows, least, most = narrow(graphs, first, count, corners, sieve)
        first += count
        terms = graphs.num_terms(first, rows)
        simplices = unfinished(simplices, least, most)
        if len(simplices) > _FEW and len(simplices) * (rows + terms) > _WORTH_HALVING:
            half = len(simplices) // 2
            axis = (high - low).argmax()
            simplices = simplices[(boxes[0, axis][simplices] + boxes[1, axis][simplices]).argpartition(half)]
            waiting += [(simplices[half:], first, rows), (simplices[:half], first, rows)]
        elif len(simplices):
            copies = min(MOST_PIECES, max(_LARGE_ROOM // (rows + terms), _FEW_COPIES))
            graphs = graphs.with_room(first + rows, copies * rows, copies * (terms + rows))
            yield Group(simplices, graphs, first, rows)
