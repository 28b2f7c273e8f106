"""Taking terms out of the output, by showing for one at a time that its ReLU is off, or on, in all of a piece.

Each term needs cuts along a few kinks of its own. Searched together, the terms would need the overlay of all those.
"""

import numpy as np

from fem2relu.support.corner_vectors import highest, lowest, read
from fem2relu.support.jit import merged, outlined
from fem2relu.verification.proof.backward import add_error, replace_by_argument, set_output, start_sum, upper_bound
from fem2relu.verification.proof.blame import NONE, worst_kink
from fem2relu.verification.proof.forward import TOUCHING, enclose
from fem2relu.verification.proof.graphs import GraphStack, count_readers
from fem2relu.verification.proof.maxima import expand_sums, is_maximum
from fem2relu.verification.proof.pieces import (
    PieceStack,
    can_cut,
    choose_cut,
    count_work,
    cut_piece,
    drop_unread,
    single_out,
)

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
    failures = 0
    is_expanded = False
    for j in range(count - 1, -1, -1):
        own = known.facts[j]
        if own.factor == 0:
            continue
        is_on = own.is_on
        if not is_on:
            allowed = _SHARE_OF_ALLOWANCE * allowance / abs(own.factor)
            argument = read(known.values, j)
            is_on = highest(argument) > -lowest(argument)
            excess = -own.deepest if is_on else own.most
            if excess > allowed:
                if not is_expanded:
                    expand_sums(graphs, first, j, known)
                    is_expanded = True
                if is_maximum(graphs, first, known, j):
                    break
                if min(highest(argument), -lowest(argument)) > allowed + TOUCHING * own.noise:
                    continue
                if failures >= _MOST_FAILURES:
                    continue
                single_out(graphs, pieces, top, j, spare)
                excess = _largest_output(graphs, spare, -1.0 if is_on else 1.0, allowed, most_work)
                if excess == np.inf:
                    failures += 1
                    continue
            add_error(known, abs(own.factor) * max(excess, 0.0))
            allowance -= abs(own.factor) * min(excess, allowed)
        if is_on:
            replace_by_argument(graphs, first, known, j)
            is_expanded = False
        own.factor = 0.0
    set_output(graphs, first, count, known)
    drop_unread(graphs, pieces, top)


@merged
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
                culprit, _ = worst_kink(graphs, first, count, known, pieces.records[top].kink)
                if culprit != NONE:
                    choose_cut(graphs, pieces, top, culprit)
                    cut_piece(graphs, pieces, top)
                    top += 1
                    continue
        largest = max(largest, bound)
        top -= 1
    return largest
