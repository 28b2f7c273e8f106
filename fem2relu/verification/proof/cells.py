"""The search in one simplex: bound the network less the polynomial from both sides, and cut where that is not enough.

Side 0 is the difference itself, and side 1 its negative. Each gets an upper bound.
"""

from typing import NamedTuple

import numpy as np

from fem2relu.support.arrays import EPS, Bools, Floats, Ints
from fem2relu.support.corner_vectors import NUM_CORNERS, read
from fem2relu.support.jit import inlined, kernel, outlined
from fem2relu.verification.proof.backward import upper_bound
from fem2relu.verification.proof.blame import NONE, worst_kink
from fem2relu.verification.proof.forward import enclose
from fem2relu.verification.proof.graphs import GraphStack, copy_needed, count_readers, place
from fem2relu.verification.proof.pieces import PieceStack, can_cut, choose_cut, count_work, cut_piece
from fem2relu.verification.proof.polynomials import PiecePolynomials, cut_polynomial, largest_excess
from fem2relu.verification.proof.sieve import Sieve, narrow
from fem2relu.verification.proof.signs import settle_neurons, settle_terms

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
    #: A bound is not done while it is above this and the value seen is below.
    limit: float = np.inf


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
    sieve: Sieve

    @classmethod
    def empty(cls, dim: int, degree: int, neurons: int) -> "Stacks":
        work = np.zeros(1, np.int64)
        # An affine function becomes part of the output. Other polynomials need simplices.
        is_affine = degree <= 1
        pieces = PieceStack.empty(neurons, work, has_quads=dim == 2 and is_affine)
        spare = PieceStack.empty(neurons, work, has_quads=dim == 2)
        return cls(pieces, spare, PiecePolynomials.empty(dim, 0 if is_affine else degree), Sieve.empty(neurons))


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
        rows, _, _ = narrow(graphs, first, count, corners[simplex], stacks.sieve)
        place(graphs, first + count, corners[simplex])
        piece = pieces.records[0]
        piece.first = first + count
        piece.rows = rows
        piece.num_corners = corners.shape[1]
        piece.is_settled = piece.is_dense = False
        for corner in range(NUM_CORNERS):
            for axis in range(corners.shape[2]):
                piece.corners[corner, axis] = graphs.planes[piece.first + axis, corner]
        _take_polynomial(graphs, piece.first + rows - 1, coefficients[simplex], stacks.polynomials)
        before = pieces.work[0]
        limit = min(before + budget, most_work)
        _search_simplex(graphs, simplex, aim, limit, progress, stacks)
        if pieces.work[0] > limit:
            progress.wasted[0] += pieces.work[0] - before


@inlined
def _take_polynomial(graphs: GraphStack, output: int, coefficients: Floats, polynomials: PiecePolynomials) -> None:
    """Give the first piece its polynomial, or subtract that from the row `output` if it is affine."""
    if polynomials.degree:
        for number in range(len(coefficients)):
            polynomials.coefficients[0, number] = coefficients[number]
        return
    for corner in range(NUM_CORNERS):
        # The coefficient of the first corner comes last.
        graphs.planes[output, corner] -= coefficients[max(len(coefficients) - 1 - corner, 0)]
        graphs.errors[output] = max(graphs.errors[output], EPS * abs(graphs.planes[output, corner]))


@outlined
def _search_simplex(
    graphs: GraphStack, simplex: int, aim: Aim, most_work: int, progress: Progress, stacks: Stacks
) -> None:
    """Search the one piece of the stack, and set the simplex's bounds."""
    pieces = stacks.pieces
    known = pieces.known
    for side in range(2):
        pieces.records[0].bounds[side] = progress.bounds[simplex, side]
        progress.bounds[simplex, side] = -np.inf
    is_finished = True
    top = 0
    while top >= 0:
        piece = pieces.records[top]
        count_work(graphs, pieces, top)
        if enclose(graphs, piece.first, piece.rows, known):
            may_cut = pieces.work[0] <= most_work and can_cut(graphs, pieces, top)
            _note_corners(top, simplex, progress, stacks)
            side, culprit = _bound_piece(graphs, top, may_cut, aim, progress, stacks)
            if culprit != NONE and not (piece.is_settled or known.facts[culprit].is_shared):
                if piece.is_dense:
                    settle_neurons(graphs, pieces, top, stacks.spare, most_work)
                    piece.is_dense = False
                    continue
                allowance = _goal(aim, progress, side) - _seen(aim, progress, side)
                settle_terms(graphs, pieces, top, stacks.spare, allowance, most_work)
                count_readers(graphs, piece.first, piece.rows, known.readers)
                piece.rows = copy_needed(graphs, piece.first, piece.rows, known.readers, piece.first)
                piece.is_settled = True
                continue
            if side != NONE:
                piece.is_dense |= culprit != NONE and known.facts[culprit].is_shared
                choose_cut(graphs, pieces, top, culprit)
                if stacks.polynomials.degree:
                    rounding = cut_polynomial(stacks.polynomials, top, pieces.cut[0])
                    graphs.errors[piece.first + piece.rows - 1] += rounding
                cut_piece(graphs, pieces, top)
                top += 1
                continue
        for side in range(2):
            bound = piece.bounds[side]
            progress.bounds[simplex, side] = max(progress.bounds[simplex, side], bound)
            is_put_off = pieces.work[0] > most_work or bound <= progress.levels[side]
            is_finished &= not is_put_off or bound <= _goal(aim, progress, side)
        top -= 1
    progress.is_finished[simplex] = is_finished


@inlined
def _difference(top: int, corner: int, stacks: Stacks) -> float:
    """The output less the polynomial at a corner of the last piece, after `enclose`."""
    polynomials = stacks.polynomials
    value = stacks.pieces.known.values[stacks.pieces.records[top].rows - 1, corner]
    return value - polynomials.coefficients[top, polynomials.at_corners[corner]]


@inlined
def _note_corners(top: int, simplex: int, progress: Progress, stacks: Stacks) -> None:
    """Keep the greatest values seen up to date with the corners of the last piece."""
    piece = stacks.pieces.records[top]
    for corner in range(piece.num_corners):
        for side in range(2):
            seen = (1 - 2 * side) * _difference(top, corner, stacks) - stacks.pieces.known.facts[piece.rows - 1].noise
            if seen > progress.seen[side]:
                progress.seen[side] = seen
                progress.simplices[side] = simplex
                for axis in range(progress.places.shape[1]):
                    progress.places[side, axis] = piece.corners[corner, axis]


@outlined
def _bound_piece(
    graphs: GraphStack, top: int, may_cut: bool, aim: Aim, progress: Progress, stacks: Stacks
) -> tuple[int, int]:
    """Tighten the last piece's bounds after `enclose`.

    Return a side that a cut would help, or NONE, and the neuron whose kink to cut along, or NONE to halve the piece.
    """
    piece = stacks.pieces.records[top]
    known = stacks.pieces.known
    polynomials = stacks.polynomials
    bounds = piece.bounds
    bounds[0] = min(bounds[0], largest_excess(polynomials, top, read(known.high, piece.rows - 1), 1.0))
    bounds[1] = min(bounds[1], largest_excess(polynomials, top, -1.0 * read(known.low, piece.rows - 1), -1.0))
    for side in range(2):
        enough = max(_goal(aim, progress, side), progress.levels[side])
        if bounds[side] <= enough:
            continue
        sign = 1.0 - 2 * side
        heights, rounding = upper_bound(graphs, piece.first, piece.rows, known, sign)
        bounds[side] = min(bounds[side], largest_excess(polynomials, top, heights, sign))
        if bounds[side] <= enough or not may_cut:
            continue
        count_readers(graphs, piece.first, piece.rows, known.readers)
        culprit, explained = worst_kink(graphs, piece.first, piece.rows, known)
        slack = np.inf
        for corner in range(piece.num_corners):
            slack = min(slack, bounds[side] - sign * _difference(top, corner, stacks) - _ROUNDINGS * rounding)
        if polynomials.degree and explained < _KINKS_EXPLAIN * slack:
            return side, NONE
        if culprit != NONE:
            return side, culprit
    return NONE, NONE


@outlined
def _seen(aim: Aim, progress: Progress, side: int) -> float:
    """The value that the bound on a side should come near."""
    return max(progress.seen[0], progress.seen[1], 0.0) if aim.is_joint else progress.seen[side]


@outlined
def _goal(aim: Aim, progress: Progress, side: int) -> float:
    """The bound at which a side is done."""
    seen = _seen(aim, progress, side)
    goal = seen + max(aim.absolute, aim.relative * abs(seen))
    return min(goal, aim.limit) if seen < aim.limit else goal
