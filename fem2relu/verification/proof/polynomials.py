"""The polynomial that the network is compared with on each piece, by its Bernstein coefficients, which enclose it."""

from typing import Any, NamedTuple

import numpy as np

from fem2relu.fem.bernstein import all_exponents
from fem2relu.fem.bernstein_kernel import padded
from fem2relu.support.arrays import EPS, Floats, Ints
from fem2relu.support.corner_vectors import NUM_CORNERS, highest, sizes, write
from fem2relu.support.jit import inlined, outlined
from fem2relu.verification.proof.pieces import MOST_PIECES


class PiecePolynomials(NamedTuple):
    """Polynomials of one degree, with m coefficients each, for a stack of pieces. The degree 0 stands for zero."""

    degree: int
    #: (m, 4): the exponents α of each coefficient.
    exponents: Ints
    #: (4,): the coefficient that is the value at each corner.
    at_corners: Ints
    #: (d + 1, d + 1, m): at [a, b], the coefficient whose α has one less at corner a and one more at b, if any.
    neighbours: Ints
    #: (MOST_PIECES + 1, m). The last row is room for intermediate results.
    coefficients: Floats
    #: (1, 4): room for one vector.
    heights: Floats

    @classmethod
    def empty(cls, dim: int, degree: int) -> "PiecePolynomials":
        exponents = all_exponents(dim + 1, degree)
        # Read as digits, the exponents give rising numbers.
        digits = (degree + 1) ** np.arange(dim, -1, -1)
        codes = exponents @ digits
        neighbours = np.searchsorted(codes, codes - digits[:, None, None] + digits[:, None])
        coefficients = np.zeros((MOST_PIECES + 1, len(exponents)))
        at_corners = np.pad(exponents.argmax(axis=0), (0, NUM_CORNERS - dim - 1), "edge")
        return cls(
            degree, padded(exponents, NUM_CORNERS), at_corners, neighbours, coefficients, np.zeros((1, NUM_CORNERS))
        )


@outlined
def largest_excess(polynomials: PiecePolynomials, piece: int, heights: Any, sign: float) -> float:
    """An upper bound on the affine function with these `heights` at the corners, less `sign` times the polynomial."""
    if polynomials.degree == 0:
        return highest(heights)
    write(polynomials.heights, 0, heights)
    rounding = 2 * NUM_CORNERS * EPS * highest(sizes(heights))
    if not rounding < np.inf:
        return np.inf
    excess = -np.inf
    for number in range(len(polynomials.exponents)):
        height = 0.0
        for corner in range(NUM_CORNERS):
            height += polynomials.exponents[number, corner] * polynomials.heights[0, corner]
        wanted = sign * polynomials.coefficients[piece, number]
        excess = max(excess, height / polynomials.degree - wanted + 2 * EPS * abs(wanted) + rounding)
    return excess


@inlined
def copy_polynomial(polynomials: PiecePolynomials, top: int) -> None:
    """Give the piece after the last the same polynomial."""
    for number in range(polynomials.coefficients.shape[1]):
        polynomials.coefficients[top + 1, number] = polynomials.coefficients[top, number]


@outlined
def cut_polynomial(polynomials: PiecePolynomials, top: int, cut: np.record) -> float:
    """After `copy_polynomial`, fit both to the parts of a cut, by de Casteljau's algorithm. Return its rounding."""
    coefficients = polynomials.coefficients
    count = coefficients.shape[1]
    largest = 0.0
    for number in range(count):
        largest = max(largest, abs(coefficients[top, number]))
    for part in range(2):
        keeps_start = cut.corners[part, cut.start[0]] == cut.start[0]
        moved = cut.end[0] if keeps_start else cut.start[0]
        other = cut.start[0] if keeps_start else cut.end[0]
        own_share = cut.head[0] if keeps_start else 1 - cut.head[0]
        other_share = 1 - cut.head[0] if keeps_start else cut.head[0]
        for step in range(polynomials.degree):
            for number in range(count):
                coefficients[-1, number] = coefficients[top + part, number]
            for number in range(count):
                if polynomials.exponents[number, moved] > step:
                    neighbour = coefficients[-1, polynomials.neighbours[moved, other, number]]
                    coefficients[top + part, number] = own_share * coefficients[-1, number] + other_share * neighbour
    return polynomials.degree * (2 * EPS + 2 * abs(cut.tail[0])) * largest
