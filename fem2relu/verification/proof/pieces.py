"""The pieces that wait to be searched, each with its graph, and the cutting of one in two.

A piece is a simplex, or in the plane also a quadrilateral. A new corner is given by its share of an edge. So the two
parts fill the piece exactly, whatever the rounding. In space, a kink takes up to four cuts.
"""

from typing import NamedTuple

import numpy as np

from fem2relu.support.arrays import EPS, Ints
from fem2relu.support.corner_vectors import NUM_CORNERS, read, sizes, total
from fem2relu.support.jit import inlined, outlined
from fem2relu.verification.proof.blame import NONE
from fem2relu.verification.proof.double_words import between
from fem2relu.verification.proof.forward import Enclosures
from fem2relu.verification.proof.graphs import (
    GraphStack,
    copy_ancestors,
    copy_needed,
    count_readers,
    duplicate,
    has_room,
)

#: The most pieces that wait. Halving an edge of a tetrahedron to the last digit takes about 160 cuts.
MOST_PIECES = 200
# Any piece takes as long as this many terms more. Without that, small pieces would overrun a time limit.
_OVERHEAD = 50

_PIECE = np.dtype(
    [
        # The first row and the number of rows of its graph.
        ("first", np.int64),
        ("rows", np.int64),
        # The corners, which go round a quadrilateral. They are rounded, and no bound rests on them.
        ("num_corners", np.int64),
        ("corners", float, (NUM_CORNERS, NUM_CORNERS - 1)),
        # An upper bound on the output less the polynomial, and on the negative of that. −∞ if another piece has it.
        ("bounds", float, (2,)),
        # The neuron along whose kink it was last cut, or NONE.
        ("kink", np.int64),
        # Whether `settle_terms` has run.
        ("is_settled", bool),
    ],
    align=True,
)
_CUT = np.dtype(
    [
        # Up to two new points. Each is the share head + tail of the way from the corner `start` to the corner `end`.
        ("num_points", np.int64),
        ("start", np.int64, (2,)),
        ("end", np.int64, (2,)),
        ("head", float, (2,)),
        ("tail", float, (2,)),
        # The corners of both parts. The numbers from NUM_CORNERS on stand for the new points.
        ("num_corners", np.int64, (2,)),
        ("corners", np.int64, (2, 2 * NUM_CORNERS)),
        # Room for the side of the kink that each corner is on, and for one plane at the old and new points.
        ("signs", np.int64, (NUM_CORNERS,)),
        ("heads", float, (NUM_CORNERS + 2,)),
        ("tails", float, (NUM_CORNERS + 2,)),
    ]
)


class PieceStack(NamedTuple):
    """Pieces, whose graphs lie end to end in the same order."""

    #: (MOST_PIECES,): a record for each, and (1,) one for the cut that was last chosen.
    records: np.ndarray
    cut: np.ndarray
    #: What is known of the last piece's neurons.
    known: Enclosures
    #: (1,): the rows and terms that have been bounded so far.
    work: Ints
    #: Whether there may be quadrilaterals. Kinks that run side by side then make far fewer pieces.
    has_quads: bool

    @classmethod
    def empty(cls, neurons: int, work: Ints, *, has_quads: bool) -> "PieceStack":
        return cls(np.zeros(MOST_PIECES, _PIECE), np.zeros(1, _CUT), Enclosures.empty(neurons), work, has_quads)


@inlined
def can_cut(graphs: GraphStack, pieces: PieceStack, top: int) -> bool:
    """Whether there is room for another piece after the last, whose number is `top`."""
    return top + 1 < MOST_PIECES and has_room(graphs, pieces.records[top].first, pieces.records[top].rows)


@inlined
def count_work(graphs: GraphStack, pieces: PieceStack, top: int) -> None:
    """Add the rows and terms of the last piece to the work."""
    piece = pieces.records[top]
    terms = graphs.starts[piece.first + piece.rows] - graphs.starts[piece.first]
    pieces.work[0] += _OVERHEAD + piece.rows + terms


@outlined
def choose_cut(graphs: GraphStack, pieces: PieceStack, top: int, neuron: int) -> None:
    """Plan a cut of the last piece along the kink of a neuron. For NONE, halve the longest edge of a simplex."""
    piece = pieces.records[top]
    cut = pieces.cut[0]
    piece.kink = neuron
    if neuron == NONE:
        _split_longest_edge(piece, cut, False)
        cut.head[0] = 0.5
        cut.tail[0] = 0.0
        return

    values = pieces.known.values
    touching = pieces.known.facts[neuron].touching
    for corner in range(NUM_CORNERS):
        cut.signs[corner] = int(values[neuron, corner] > touching) - int(values[neuron, corner] < -touching)
    if pieces.has_quads:
        _split_polygon(piece.num_corners, cut)
    else:
        _split_longest_edge(piece, cut, True)
    for point in range(cut.num_points):
        # A share near 0 has more digits than one near 1.
        if abs(values[neuron, cut.start[point]]) > abs(values[neuron, cut.end[point]]):
            cut.start[point], cut.end[point] = cut.end[point], cut.start[point]
        at_start = values[neuron, cut.start[point]]
        fall = at_start - values[neuron, cut.end[point]]
        cut.head[point] = at_start / fall
        cut.tail[point] = 0.0
        # One step of Newton's method, which applies if the neuron's argument is its plane.
        _load_plane(graphs, piece.first + neuron, cut)
        step = _at_new_point(cut, point)[0] / fall
        cut.tail[point] = step if abs(step) < 4 * EPS * cut.head[point] else 0.0


@inlined
def _split_longest_edge(piece: np.record, cut: np.record, must_cross: bool) -> None:
    """Plan to cut a simplex on its longest edge, or on the longest whose ends have opposite signs."""
    longest = -1.0
    for start in range(piece.num_corners):
        for end in range(start):
            length = 0.0
            for axis in range(NUM_CORNERS - 1):
                length += (piece.corners[start, axis] - piece.corners[end, axis]) ** 2
            if not length <= longest and (cut.signs[start] * cut.signs[end] < 0 or not must_cross):
                longest = length
                cut.start[0] = start
                cut.end[0] = end
    cut.num_points = 1
    for part in range(2):
        cut.num_corners[part] = piece.num_corners
        for corner in range(NUM_CORNERS):
            cut.corners[part, corner] = corner
    cut.corners[0, cut.start[0]] = NUM_CORNERS
    cut.corners[1, cut.end[0]] = NUM_CORNERS


@inlined
def _split_polygon(count: int, cut: np.record) -> None:
    """Plan to cut a polygon of `count` corners where the signs change, or on a diagonal if that leaves a pentagon."""
    while True:
        cut.num_points = cut.num_corners[0] = cut.num_corners[1] = 0
        lone = 0
        for corner in range(count):
            following = (corner + 1) % count
            is_crossed = cut.signs[corner] * cut.signs[following] < 0
            for part in range(2):
                if cut.signs[corner] != 2 * part - 1:
                    cut.corners[part, cut.num_corners[part]] = corner
                    cut.num_corners[part] += 1
                if is_crossed:
                    cut.corners[part, cut.num_corners[part]] = NUM_CORNERS + cut.num_points
                    cut.num_corners[part] += 1
            if is_crossed:
                cut.start[cut.num_points % 2] = corner
                cut.end[cut.num_points % 2] = following
                cut.num_points += 1
                lone = corner if cut.signs[(corner + count - 1) % count] == cut.signs[following] else lone
        has_one_chord = cut.num_corners[0] + cut.num_corners[1] == count + cut.num_points + 2
        if has_one_chord and max(cut.num_corners[0], cut.num_corners[1]) <= NUM_CORNERS:
            return
        # A triangle with both signs never gets here.
        cut.signs[lone] = 1
        cut.signs[(lone + 2) % count] = -1
        cut.signs[(lone + 1) % count] = cut.signs[(lone + 3) % count] = 0


@inlined
def _load_plane(graphs: GraphStack, row: int, cut: np.record) -> None:
    """Put the plane of a row into the cut's room."""
    for corner in range(NUM_CORNERS):
        cut.heads[corner] = graphs.planes[row, corner]
        cut.tails[corner] = graphs.tails[row, corner]


@inlined
def _at_new_point(cut: np.record, point: int) -> tuple[float, float, float]:
    """The loaded plane at a new point, as `between` gives it."""
    start = cut.start[point]
    end = cut.end[point]
    share = (cut.head[point], cut.tail[point])
    return between((cut.heads[start], cut.tails[start]), (cut.heads[end], cut.tails[end]), share)


@outlined
def drop_unread(graphs: GraphStack, pieces: PieceStack, number: int) -> None:
    """Drop the neurons of a piece on which its output does not depend."""
    piece = pieces.records[number]
    count_readers(graphs, piece.first, piece.rows, pieces.known.readers)
    piece.rows = copy_needed(graphs, piece.first, piece.rows, pieces.known.readers, piece.first)
    piece.kink = NONE


@outlined
def copy_piece(graphs: GraphStack, pieces: PieceStack, top: int) -> None:
    """Put a copy of the last piece on the stack."""
    piece = pieces.records[top]
    duplicate(graphs, piece.first, piece.rows)
    pieces.records[top + 1] = piece
    pieces.records[top + 1].first += piece.rows


@outlined
def single_out(graphs: GraphStack, pieces: PieceStack, top: int, neuron: int, spare: PieceStack) -> None:
    """Let the one piece of `spare` be the last piece, with the argument of this neuron as its output."""
    piece = pieces.records[top]
    spare.records[0] = piece
    copy = spare.records[0]
    copy.kink = NONE
    copy.first = piece.first + piece.rows
    copy.rows = copy_ancestors(graphs, piece.first, neuron, pieces.known.walk, copy.first)
    graphs.is_linear[copy.first + copy.rows - 1] = True


@outlined
def cut_piece(graphs: GraphStack, pieces: PieceStack, top: int) -> None:
    """Put the two parts of the planned cut in place of the last piece. It needs `count_readers` first."""
    piece = pieces.records[top]
    piece.rows = copy_needed(graphs, piece.first, piece.rows, pieces.known.readers, piece.first)
    piece.kink = NONE if piece.kink == NONE else pieces.known.readers[piece.kink]
    copy_piece(graphs, pieces, top)
    cut = pieces.cut[0]
    for part in range(2):
        count = cut.num_corners[part]
        pieces.records[top + part].num_corners = count
        for corner in range(count, NUM_CORNERS):
            cut.corners[part, corner] = cut.corners[part, count - 1]

    for axis in range(NUM_CORNERS - 1):
        for corner in range(NUM_CORNERS):
            cut.heads[corner] = piece.corners[corner, axis]
            cut.tails[corner] = 0.0
        for point in range(cut.num_points):
            cut.heads[NUM_CORNERS + point] = _at_new_point(cut, point)[0]
        for part in range(2):
            for corner in range(NUM_CORNERS):
                pieces.records[top + part].corners[corner, axis] = cut.heads[cut.corners[part, corner]]

    for row in range(piece.first, piece.first + piece.rows):
        if total(sizes(read(graphs.planes, row))) == 0:
            continue
        _load_plane(graphs, row, cut)
        most_rounded = 0.0
        for point in range(cut.num_points):
            cut.heads[NUM_CORNERS + point], cut.tails[NUM_CORNERS + point], rounded = _at_new_point(cut, point)
            most_rounded = max(most_rounded, rounded)
        for part in range(2):
            own = row + part * piece.rows
            graphs.errors[own] += EPS * most_rounded
            for corner in range(NUM_CORNERS):
                graphs.planes[own, corner] = cut.heads[cut.corners[part, corner]]
                graphs.tails[own, corner] = cut.tails[cut.corners[part, corner]]
