"""Showing that most sources of a wide row are zero, as the gates are that an MLP's table reads beside a gap.

One search serves them all, and it leaves the table out. Each cut of the whole graph would copy and bound that again.
"""

import numpy as np

from fem2relu.support.corner_vectors import constant, highest, read, write
from fem2relu.support.jit import merged, outlined
from fem2relu.verification.proof.blame import NONE
from fem2relu.verification.proof.forward import DEAD, enclose
from fem2relu.verification.proof.graphs import GraphStack, count_readers
from fem2relu.verification.proof.pieces import PieceStack, can_cut, choose_cut, count_work, cut_piece, single_out

# A row is wide if this many of its sources are zero at all corners, though their bounds do not show them dead.
_WIDE = 96
# The search may cost as much as this many passes over the whole graph.
_MOST_PASSES = 8


@outlined
def drop_closed_gates(graphs: GraphStack, pieces: PieceStack, top: int, spare: PieceStack) -> bool:
    """Make those sources of the last piece's widest row zero that are so on all of it. Tell whether there were any.

    It needs `enclose` and `count_readers` first. The search takes place on the stack `spare`.
    """
    first = pieces.records[top].first
    count = pieces.records[top].rows
    known = pieces.known
    widest = NONE
    most = _WIDE
    for j in range(count - 1):
        known.walk[j].goal = NONE
        known.facts[j].peak = 0.0
        if known.readers[j] and graphs.starts[first + j + 1] - graphs.starts[first + j] > most:
            doubtful = 0
            for term in range(graphs.starts[first + j], graphs.starts[first + j + 1]):
                doubtful += graphs.weights[term] != 0 and highest(read(known.values, graphs.sources[term])) <= 0
            if doubtful > most:
                widest = j
                most = doubtful
    if widest == NONE:
        return False
    single_out(graphs, pieces, top, widest, spare)
    most_work = pieces.work[0] + _MOST_PASSES * (graphs.starts[first + count] - graphs.starts[first])
    if not _find_peaks(graphs, first + widest, pieces, spare, most_work):
        return False

    has_dropped = False
    for term in range(graphs.starts[first + widest], graphs.starts[first + widest + 1]):
        row = first + graphs.sources[term]
        peak = known.facts[graphs.sources[term]].peak
        if graphs.weights[term] != 0 and peak < np.inf:
            for own_term in range(graphs.starts[row], graphs.starts[row + 1]):
                graphs.weights[own_term] = 0.0
            write(graphs.planes, row, constant(0.0))
            write(graphs.tails, row, constant(0.0))
            graphs.errors[row] = peak
            has_dropped = True
    return has_dropped


@merged
def _find_peaks(graphs: GraphStack, row: int, pieces: PieceStack, spare: PieceStack, most_work: int) -> bool:
    """Cut the copy of a row along all its kinks. Give each source a `peak`: a bound on it if it is dead, and else ∞."""
    known = spare.known
    top = 0
    while top >= 0:
        first = spare.records[top].first
        count = spare.records[top].rows
        count_work(graphs, spare, top)
        if spare.work[0] > most_work or not (can_cut(graphs, spare, top) and enclose(graphs, first, count, known)):
            return False
        count_readers(graphs, first, count, known.readers)
        kink = NONE
        for j in range(count - 1, -1, -1):
            if known.readers[j] and known.facts[j].gap > 0 and not known.facts[j].is_bent:
                kink = j
            # All neurons stay, and so keep their numbers.
            known.readers[j] = 1
        for term in range(graphs.starts[row], graphs.starts[row + 1]):
            if graphs.weights[term] != 0:
                source = pieces.known.facts[graphs.sources[term]]
                number = pieces.known.walk[graphs.sources[term]].number
                copy = known.facts[number]
                if copy.stand_in == DEAD:
                    source.peak = max(source.peak, copy.excess)
                elif kink == NONE or copy.is_folded or copy.stand_in != number or copy.excess > 0:
                    source.peak = np.inf
        if kink == NONE:
            top -= 1
        else:
            choose_cut(graphs, spare, top, kink)
            cut_piece(graphs, spare, top)
            top += 1
    return True
