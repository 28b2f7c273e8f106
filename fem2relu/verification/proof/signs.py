"""Taking terms out of the output, by showing for one at a time that its ReLU is off, or on, in all of a piece.

Each term needs cuts along a few kinks of its own. Searched together, the terms would need the overlay of all those.
"""

import numpy as np

from fem2relu.support.corner_vectors import constant, highest, lowest, read, write
from fem2relu.support.jit import outlined
from fem2relu.verification.proof.backward import add_argument, set_output, start_sum, upper_bound
from fem2relu.verification.proof.blame import NONE, worst_kink
from fem2relu.verification.proof.forward import TOUCHING, enclose
from fem2relu.verification.proof.graphs import GraphStack, copy_ancestors, count_readers
from fem2relu.verification.proof.pieces import PieceStack, can_cut, choose_cut, count_work, cut_piece

# One term may use this share of what is left of the allowance.
_SHARE_OF_ALLOWANCE = 1 / 8
# After this many terms that turn out to have a kink, the rest are not tried.
_MOST_FAILURES = 4


@outlined
def settle_terms(
    graphs: GraphStack, pieces: PieceStack, top: int, spare: PieceStack, allowance: float, most_work: int
) -> None:
    """Rewrite the last piece's output with as few ReLUs as can be, at an error of about `allowance` at most.

    It needs `enclose` first. The searches take place on the stack `spare`.
    """
    first = pieces.records[top].first
    count = pieces.records[top].rows
    known = pieces.known
    start_sum(known, count, 1.0)
    for j in range(count):
        known.walk[j].goal = NONE
    plane = constant(0.0)
    error = 0.0
    failures = 0
    for j in range(count - 1, -1, -1):
        own = known.facts[j]
        if own.factor == 0:
            continue
        is_on = own.is_on
        if not is_on:
            allowed = _SHARE_OF_ALLOWANCE * allowance / abs(own.factor)
            argument = read(known.values, j)
            is_on = highest(argument) > -lowest(argument)
            if min(highest(argument), -lowest(argument)) > allowed + TOUCHING * own.noise:
                continue
            excess = -own.deepest if is_on else own.most
            if excess > allowed + TOUCHING * own.noise * (not own.is_bent):
                if failures >= _MOST_FAILURES:
                    continue
                _single_out(graphs, pieces, top, j, spare)
                excess = _largest_output(graphs, spare, -1.0 if is_on else 1.0, allowed, most_work)
                if excess == np.inf:
                    failures += 1
                    continue
            error += abs(own.factor) * excess
            allowance -= abs(own.factor) * min(excess, allowed)
        if is_on:
            plane, gained = add_argument(graphs, first, known, j, own.factor, plane)
            error += gained
        own.factor = 0.0
    set_output(graphs, first, count, known, plane, error)


@outlined
def settle_neurons(graphs: GraphStack, pieces: PieceStack, top: int, spare: PieceStack, most_work: int) -> None:
    """Make those neurons of the last piece zero that have only flat kinks behind them, and can be shown to be off.

    Such are the tents of an MLP where its gates fade. They meet in a maximum, so they are no terms of the output.
    It needs `enclose` and `count_readers` first.
    """
    first = pieces.records[top].first
    count = pieces.records[top].rows
    known = pieces.known
    for j in range(count):
        known.walk[j].goal = NONE
    failures = 0
    for j in range(count - 1):
        row = first + j
        own = known.facts[j]
        if not known.readers[j] or own.is_on or not own.is_bent or highest(read(known.values, j)) > own.touching:
            continue
        is_first_bend = True
        for term in range(graphs.starts[row], graphs.starts[row + 1]):
            is_first_bend &= graphs.weights[term] == 0 or not known.facts[graphs.sources[term]].is_bent
        if not is_first_bend:
            continue
        _single_out(graphs, pieces, top, j, spare)
        excess = _largest_output(graphs, spare, 1.0, graphs.negligible[row], most_work)
        if excess == np.inf:
            failures += 1
            if failures >= _MOST_FAILURES:
                return
            continue
        for term in range(graphs.starts[row], graphs.starts[row + 1]):
            graphs.weights[term] = 0.0
        write(graphs.planes, row, constant(0.0))
        write(graphs.tails, row, constant(0.0))
        graphs.errors[row] = excess


@outlined
def _single_out(graphs: GraphStack, pieces: PieceStack, top: int, neuron: int, spare: PieceStack) -> None:
    """Let the one piece of `spare` be the last piece, with the argument of this neuron as its output."""
    piece = pieces.records[top]
    spare.records[0] = piece
    copy = spare.records[0]
    copy.first = piece.first + piece.rows
    copy.rows = copy_ancestors(graphs, piece.first, neuron, pieces.known.walk, copy.first)
    graphs.is_linear[copy.first + copy.rows - 1] = True


@outlined
def _largest_output(graphs: GraphStack, pieces: PieceStack, sign: float, allowed: float, most_work: int) -> float:
    """A bound, at least 0, on `sign` times the output of the one piece. It is ∞ if that passes `allowed`."""
    known = pieces.known
    largest = 0.0
    top = 0
    while top >= 0:
        first = pieces.records[top].first
        count = pieces.records[top].rows
        count_work(graphs, pieces, top)
        if pieces.work[0] > most_work or not enclose(graphs, first, count, known):
            return np.inf
        output = known.facts[count - 1]
        if highest(sign * read(known.values, count - 1)) > allowed + TOUCHING * output.noise:
            return np.inf
        bound = output.most if sign > 0 else -output.least
        if bound > allowed:
            at_corners, _ = upper_bound(graphs, first, count, known, sign)
            bound = min(bound, highest(at_corners))
            if bound > allowed:
                if not can_cut(graphs, pieces, top):
                    return np.inf
                count_readers(graphs, first, count, known.readers)
                culprit, _ = worst_kink(graphs, first, count, known)
                if culprit != NONE:
                    choose_cut(graphs, pieces, top, culprit)
                    cut_piece(graphs, pieces, top)
                    top += 1
                    continue
        largest = max(largest, bound)
        top -= 1
    return largest
