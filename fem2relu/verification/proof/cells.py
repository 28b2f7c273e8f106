"""The search in one simplex: bound the network less the polynomial from both sides, and cut where that is not enough.

Side 0 is the difference itself, and side 1 its negative. Each gets an upper bound.
"""

from typing import NamedTuple

import numpy as np

from fem2relu.support.arrays import Bools, Floats, Ints
from fem2relu.support.corner_vectors import read
from fem2relu.support.jit import kernel, outlined
from fem2relu.verification.proof.backward import upper_bound
from fem2relu.verification.proof.blame import NONE, worst_kink
from fem2relu.verification.proof.forward import FOLDED_ERROR, enclose
from fem2relu.verification.proof.graphs import GraphStack, copy_needed, count_readers, duplicate, place
from fem2relu.verification.proof.pieces import MOST_PIECES, PieceStack, can_cut, choose_cut, copy_corners, cut_piece
from fem2relu.verification.proof.polynomials import PiecePolynomials, cut_polynomial, largest_excess
from fem2relu.verification.proof.signs import settle_terms

# A curved polynomial is halved, and no kink cut, if the kinks explain less than this share of the slack.
_KINKS_EXPLAIN = 0.5
# Slack within this many times the rounding is not worth a halving.
_ROUNDINGS = 4


class Aim(NamedTuple):
    """A side is done once its bound is within `absolute`, or the share `relative`, of the greatest value seen."""

    absolute: float
    relative: float
    #: Whether only the larger side matters.
    is_joint: bool


class Progress(NamedTuple):
    """What the search has found so far."""

    #: (simplices, 2): an upper bound on each side.
    bounds: Floats
    #: (simplices,): whether more work would not improve those.
    is_finished: Bools
    #: (2,): the greatest value seen of each side; (2, d) where; (2,) in which simplex.
    seen: Floats
    places: Floats
    simplices: Ints
    #: (2,): bounds that will do for now, though they miss the aim.
    levels: Floats
    #: (1,): the work spent on simplices that ran out of it.
    wasted: Ints


class Stacks(NamedTuple):
    """Room for the search."""

    pieces: PieceStack
    spare: PieceStack
    polynomials: PiecePolynomials
    #: (MOST_PIECES, 2): the bounds of each piece so far, and (MOST_PIECES,) whether its terms have been settled.
    bounds: Floats
    is_settled: Bools

    @classmethod
    def empty(cls, dim: int, degree: int, neurons: int) -> "Stacks":
        work = np.zeros(1, np.int64)
        pieces, spare = (PieceStack.empty(dim, neurons, work) for _ in range(2))
        polynomials = PiecePolynomials.empty(dim, degree)
        return cls(pieces, spare, polynomials, np.zeros((MOST_PIECES, 2)), np.zeros(MOST_PIECES, bool))


@kernel
def search_simplices(
    graphs: GraphStack,
    first: int,
    count: int,
    simplices: Ints,
    corners: Floats,
    coefficients: Floats,
    aim: Aim,
    budget: int,
    most_work: int,
    progress: Progress,
    stacks: Stacks,
) -> None:
    """Tighten the bounds of some simplices, on which the last graph holds. It must have room for one copy.

    Each simplex gets the work `budget`, until all work so far reaches `most_work`.
    """
    pieces = stacks.pieces
    for simplex in simplices:
        duplicate(graphs, first, count)
        place(graphs, first + count, corners[simplex])
        pieces.firsts[0] = first + count
        pieces.counts[0] = count
        copy_corners(corners[simplex], pieces.corners[0])
        for number in range(coefficients.shape[1]):
            stacks.polynomials.coefficients[0, number] = coefficients[simplex, number]
        before = pieces.work[0]
        limit = min(before + budget, most_work)
        _search_simplex(graphs, simplex, aim, limit, progress, stacks)
        if pieces.work[0] > limit:
            progress.wasted[0] += pieces.work[0] - before


@outlined
def _search_simplex(
    graphs: GraphStack, simplex: int, aim: Aim, most_work: int, progress: Progress, stacks: Stacks
) -> None:
    """Search the one piece of the stack, and set the simplex's bounds."""
    pieces = stacks.pieces
    known = pieces.known
    for side in range(2):
        stacks.bounds[0, side] = progress.bounds[simplex, side]
        progress.bounds[simplex, side] = -np.inf
    stacks.is_settled[0] = False
    is_finished = True
    top = 0
    while top >= 0:
        first = pieces.firsts[top]
        count = pieces.counts[top]
        pieces.work[0] += count + graphs.starts[first + count] - graphs.starts[first]
        side = NONE
        slack = 0.0
        if enclose(graphs, first, count, known, FOLDED_ERROR):
            side, slack = _bound_piece(graphs, top, simplex, aim, progress, stacks)
        if side != NONE and pieces.work[0] <= most_work and can_cut(graphs, pieces, top):
            count_readers(graphs, first, count, known.readers)
            culprit, explained = worst_kink(graphs, first, count, known)
            if culprit != NONE and not (stacks.is_settled[top] or known.facts[culprit].is_shared):
                settle_terms(graphs, pieces, top, stacks.spare, _tolerance(aim, progress, side), most_work)
                count_readers(graphs, first, count, known.readers)
                pieces.counts[top] = copy_needed(graphs, first, count, known.readers, first)
                stacks.is_settled[top] = True
                continue
            is_halved = stacks.polynomials.degree > 1 and explained < _KINKS_EXPLAIN * slack
            if is_halved or culprit != NONE:
                _cut(graphs, top, NONE if is_halved else culprit, stacks)
                top += 1
                continue
        for side in range(2):
            bound = stacks.bounds[top, side]
            progress.bounds[simplex, side] = max(progress.bounds[simplex, side], bound)
            is_put_off = pieces.work[0] > most_work or bound <= progress.levels[side]
            is_finished &= not is_put_off or bound <= _goal(aim, progress, side)
        top -= 1
    progress.is_finished[simplex] = is_finished


@outlined
def _bound_piece(
    graphs: GraphStack, top: int, simplex: int, aim: Aim, progress: Progress, stacks: Stacks
) -> tuple[int, float]:
    """Tighten the last piece's bounds after `enclose`, and note the values at its corners.

    Return a side that is not done, or NONE, and by how much more than rounding its bound passes those values. The
    last `upper_bound` was that of this side.
    """
    pieces = stacks.pieces
    known = pieces.known
    polynomials = stacks.polynomials
    output = pieces.counts[top] - 1
    greatest = -np.inf
    least = np.inf
    for corner in range(len(polynomials.at_corners)):
        difference = known.values[output, corner] - polynomials.coefficients[top, polynomials.at_corners[corner]]
        greatest = max(greatest, difference)
        least = min(least, difference)
        for side in range(2):
            seen = (-difference if side else difference) - graphs.errors[pieces.firsts[top] + output]
            if seen > progress.seen[side]:
                progress.seen[side] = seen
                progress.simplices[side] = simplex
                for axis in range(progress.places.shape[1]):
                    progress.places[side, axis] = pieces.corners[top, corner, axis]

    bounds = stacks.bounds[top]
    bounds[0] = min(bounds[0], largest_excess(polynomials, top, read(known.high, output), 1.0))
    bounds[1] = min(bounds[1], largest_excess(polynomials, top, -1.0 * read(known.low, output), -1.0))
    for side in range(2):
        enough = max(_goal(aim, progress, side), progress.levels[side])
        if bounds[side] > enough:
            sign = -1.0 if side else 1.0
            heights, rounding = upper_bound(graphs, pieces.firsts[top], output + 1, known, sign)
            bounds[side] = min(bounds[side], largest_excess(polynomials, top, heights, sign))
            slack = bounds[side] - (-least if side else greatest) - _ROUNDINGS * rounding
            if bounds[side] > enough and slack > 0:
                return side, slack
    return NONE, 0.0


@outlined
def _cut(graphs: GraphStack, top: int, neuron: int, stacks: Stacks) -> None:
    """Put two parts in place of the last piece, with all that they inherit."""
    pieces = stacks.pieces
    cut = choose_cut(pieces, top, neuron)
    graphs.errors[pieces.firsts[top] + pieces.counts[top] - 1] += cut_polynomial(stacks.polynomials, top, cut)
    cut_piece(graphs, pieces, top, cut)
    stacks.is_settled[top + 1] = stacks.is_settled[top]
    for side in range(2):
        stacks.bounds[top + 1, side] = stacks.bounds[top, side]


@outlined
def _seen(aim: Aim, progress: Progress, side: int) -> float:
    """The value that the bound on a side should come near."""
    return max(progress.seen[0], progress.seen[1], 0.0) if aim.is_joint else progress.seen[side]


@outlined
def _tolerance(aim: Aim, progress: Progress, side: int) -> float:
    """How near."""
    return max(aim.absolute, aim.relative * abs(_seen(aim, progress, side)))


@outlined
def _goal(aim: Aim, progress: Progress, side: int) -> float:
    """The bound at which a side is done."""
    return _seen(aim, progress, side) + _tolerance(aim, progress, side)
