"""The search in one simplex: bound the network less the polynomial from both sides, and cut where that is not enough.

Side 0 is the difference itself, and side 1 its negative. Each gets an upper bound.
"""

from typing import NamedTuple

import numpy as np

from fem2relu.support.arrays import EPS, Bools, Floats, Ints
from fem2relu.support.corner_vectors import NUM_CORNERS, read
from fem2relu.support.jit import inlined, kernel, merged, outlined
from fem2relu.verification.proof.backward import upper_bound
from fem2relu.verification.proof.blame import NONE, worst_kink
from fem2relu.verification.proof.forward import enclose
from fem2relu.verification.proof.gates import drop_closed_gates
from fem2relu.verification.proof.graphs import GraphStack, count_readers, place
from fem2relu.verification.proof.maxima import choose_maximum, split_maximum
from fem2relu.verification.proof.pieces import (
    PieceStack,
    can_cut,
    choose_cut,
    copy_piece,
    count_work,
    cut_piece,
    drop_unread,
)
from fem2relu.verification.proof.polynomials import PiecePolynomials, copy_polynomial, cut_polynomial, largest_excess
from fem2relu.verification.proof.sieve import Sieve, narrow
from fem2relu.verification.proof.signs import settle_terms

# A curved polynomial is halved, and no kink cut, if the kinks explain less than this share of the slack.
_KINKS_EXPLAIN = 0.5
# Slack within this many times the rounding is not worth a halving.
_ROUNDINGS = 4
# Terms may be taken out of the output at this share of the slack that the round allows.
_SETTLING_SHARE = 0.5
# The output of an MLP of tents has fewer terms than this, and that of a trained network has more.
_FEW_TERMS = 8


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
        piece.kink = NONE
        piece.is_settled = False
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


@merged
def _search_simplex(
    graphs: GraphStack, simplex: int, aim: Aim, most_work: int, progress: Progress, stacks: Stacks
) -> None:
    """Search the one piece of the stack, and set the simplex's bounds."""
    pieces = stacks.pieces
    for side in range(2):
        pieces.records[0].bounds[side] = progress.bounds[simplex, side]
        progress.bounds[simplex, side] = -np.inf
    progress.is_finished[simplex] = True
    may_have_gates = True
    top = 0
    while top >= 0:
        piece = pieces.records[top]
        count_work(graphs, pieces, top)
        side = culprit = NONE
        if enclose(graphs, piece.first, piece.rows, pieces.known):
            may_cut = pieces.work[0] <= most_work and can_cut(graphs, pieces, top)
            _note_corners(top, simplex, progress, stacks)
            side, culprit = _bound_piece(graphs, top, may_cut, aim, progress, stacks)
        may_have_gates = may_have_gates and culprit != NONE and drop_closed_gates(graphs, pieces, top, stacks.spare)
        if side == NONE:
            for side in range(2):
                _close_side(piece, side, simplex, pieces.work[0] > most_work, aim, progress)
            top -= 1
        elif may_have_gates:
            continue
        elif culprit != NONE and not piece.is_settled and _is_worth_settling(graphs, pieces, top, culprit):
            allowance = _SETTLING_SHARE * (_enough(aim, progress, side) - _seen(aim, progress, side))
            settle_terms(graphs, pieces, top, stacks.spare, allowance, most_work)
            piece.is_settled = True
        else:
            _divide(graphs, top, side, culprit, simplex, aim, progress, stacks)
            top += 1


@inlined
def _is_worth_settling(graphs: GraphStack, pieces: PieceStack, top: int, culprit: int) -> bool:
    """Whether to take terms out of the output now. Behind a shared kink each one costs a pass over most weights."""
    output = pieces.records[top].first + pieces.records[top].rows - 1
    return not pieces.known.facts[culprit].is_shared or graphs.starts[output + 1] - graphs.starts[output] < _FEW_TERMS


@merged
def _divide(
    graphs: GraphStack, top: int, side: int, culprit: int, simplex: int, aim: Aim, progress: Progress, stacks: Stacks
) -> None:
    """Put two pieces in place of the last, to help this side: the parts of a maximum, or else those of a cut."""
    pieces = stacks.pieces
    piece = pieces.records[top]
    copy_polynomial(stacks.polynomials, top)
    maximum = NONE
    if culprit != NONE:
        maximum = choose_maximum(graphs, piece.first, piece.rows, pieces.known, 1.0 - 2 * side, culprit)
    if maximum == NONE:
        choose_cut(graphs, pieces, top, culprit)
        if stacks.polynomials.degree:
            graphs.errors[piece.first + piece.rows - 1] += cut_polynomial(stacks.polynomials, top, pieces.cut[0])
        cut_piece(graphs, pieces, top)
    elif piece.bounds[1 - side] > _enough(aim, progress, 1 - side):
        # The parts of a maximum serve one side, so first each side gets a piece of its own.
        drop_unread(graphs, pieces, top)
        copy_piece(graphs, pieces, top)
        piece.bounds[side] = pieces.records[top + 1].bounds[1 - side] = -np.inf
    else:
        _close_side(piece, 1 - side, simplex, False, aim, progress)
        split_maximum(graphs, pieces, top, maximum)


@outlined
def _close_side(piece: np.record, side: int, simplex: int, is_late: bool, aim: Aim, progress: Progress) -> None:
    """Hand the bound on one side of a piece to its simplex. `is_late` says that the work has run out."""
    bound = piece.bounds[side]
    piece.bounds[side] = -np.inf
    progress.bounds[simplex, side] = max(progress.bounds[simplex, side], bound)
    if (is_late or bound <= progress.levels[side]) and bound > _goal(aim, progress, side):
        progress.is_finished[simplex] = False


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
            if seen > progress.seen[side] and piece.bounds[side] > -np.inf:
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
        enough = _enough(aim, progress, side)
        if bounds[side] <= enough:
            continue
        sign = 1.0 - 2 * side
        heights, rounding = upper_bound(graphs, piece.first, piece.rows, known, sign)
        bounds[side] = min(bounds[side], largest_excess(polynomials, top, heights, sign))
        if bounds[side] <= enough or not may_cut:
            continue
        count_readers(graphs, piece.first, piece.rows, known.readers)
        culprit, explained = worst_kink(graphs, piece.first, piece.rows, known, piece.kink)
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


@inlined
def _enough(aim: Aim, progress: Progress, side: int) -> float:
    """The bound at which a side is done for this round."""
    return max(_goal(aim, progress, side), progress.levels[side])
