"""The simplices that wait to be searched, each with its graph, and the cutting of one in two.

A piece is only ever cut at a point of one edge, and that point is given by its share of the edge. So the two parts
fill the piece exactly, whatever the rounding. A kink takes up to four such cuts.
"""

from typing import NamedTuple

import numpy as np

from fem2relu.support.arrays import EPS, Floats, Ints
from fem2relu.support.corner_vectors import NUM_CORNERS
from fem2relu.support.jit import outlined
from fem2relu.verification.proof.blame import NONE
from fem2relu.verification.proof.forward import TOUCHING, Enclosures
from fem2relu.verification.proof.graphs import GraphStack, copy_needed, duplicate, has_room

#: The most pieces that wait. Halving an edge of a tetrahedron to the last digit takes about 160 cuts.
MOST_PIECES = 200


class PieceStack(NamedTuple):
    """A stack. The graphs of its pieces lie end to end in the same order."""

    #: (MOST_PIECES,): the first row and the number of rows of each one's graph.
    firsts: Ints
    counts: Ints
    #: (MOST_PIECES, d + 1, d): the corners. They are rounded, and no bound rests on them.
    corners: Floats
    #: What is known of the last piece's neurons.
    known: Enclosures
    #: (1,): the rows and terms that have been bounded so far.
    work: Ints

    @classmethod
    def empty(cls, dim: int, neurons: int, work: Ints) -> "PieceStack":
        firsts, counts = np.zeros((2, MOST_PIECES), np.int64)
        return cls(firsts, counts, np.zeros((MOST_PIECES, dim + 1, dim)), Enclosures.empty(neurons), work)


class Cut(NamedTuple):
    """The point (1 − share) · corner `start` + share · corner `end`."""

    start: int
    end: int
    share: float


@outlined
def can_cut(graphs: GraphStack, pieces: PieceStack, top: int) -> bool:
    """Whether there is room for another piece after the last, whose number is `top`."""
    return top + 1 < MOST_PIECES and has_room(graphs, pieces.firsts[top], pieces.counts[top])


@outlined
def choose_cut(pieces: PieceStack, top: int, neuron: int) -> Cut:
    """Where the neuron's kink crosses the longest edge that it crosses. For NONE, the middle of the longest edge."""
    corners = pieces.corners[top]
    best = Cut(0, 1, 0.5)
    longest = -1.0
    for start in range(len(corners)):
        for end in range(start + 1, len(corners)):
            share = 0.5
            if neuron != NONE:
                at_start = pieces.known.values[neuron, start]
                at_end = pieces.known.values[neuron, end]
                touching = TOUCHING * pieces.known.facts[neuron].noise
                if not (min(at_start, at_end) < -touching and max(at_start, at_end) > touching):
                    continue
                share = at_start / (at_start - at_end)
            length = 0.0
            for axis in range(corners.shape[1]):
                length += (corners[start, axis] - corners[end, axis]) ** 2
            if length > longest:
                longest = length
                # A share near 0 has more digits than one near 1.
                is_turned = neuron != NONE and share > 0.5
                best = Cut(end, start, at_end / (at_end - at_start)) if is_turned else Cut(start, end, share)
    return best


@outlined
def copy_piece(graphs: GraphStack, pieces: PieceStack, top: int) -> None:
    """Drop the last piece's neurons that have no readers, and put a copy of it on the stack."""
    first = pieces.firsts[top]
    count = copy_needed(graphs, first, pieces.counts[top], pieces.known.readers, first)
    duplicate(graphs, first, count)
    pieces.counts[top] = pieces.counts[top + 1] = count
    pieces.firsts[top + 1] = first + count
    copy_corners(pieces.corners[top], pieces.corners[top + 1])


@outlined
def copy_corners(corners: Floats, destination: Floats) -> None:
    """Set destination[:] = corners."""
    for corner in range(len(corners)):
        for axis in range(corners.shape[1]):
            destination[corner, axis] = corners[corner, axis]


@outlined
def cut_piece(graphs: GraphStack, pieces: PieceStack, top: int, cut: Cut) -> None:
    """Put two parts in place of the last piece: the cut's point replaces `start` in the first, `end` in the second."""
    copy_piece(graphs, pieces, top)
    dim = pieces.corners.shape[2]
    for part in range(2):
        moved = cut.end if part else cut.start
        corners = pieces.corners[top + part]
        for axis in range(dim):
            corners[moved, axis] = corners[cut.start, axis] + cut.share * (
                corners[cut.end, axis] - corners[cut.start, axis]
            )
        first = pieces.firsts[top + part]
        for row in range(first, first + pieces.counts[top]):
            if graphs.planes[row, cut.start] != graphs.planes[row, cut.end]:
                near = (1 - cut.share) * graphs.planes[row, cut.start]
                far = cut.share * graphs.planes[row, cut.end]
                graphs.errors[row] += 2 * EPS * (abs(near) + abs(far))
                for lane in range(moved, NUM_CORNERS if moved == dim else moved + 1):
                    graphs.planes[row, lane] = near + far
