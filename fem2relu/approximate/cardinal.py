"""Cardinal B-splines in ReLU layers. All shifts share one set of powers.

Splines k + 1 knots apart have disjoint supports, and form a colour. The sum of a colour is periodic, so sawtooth
functions give y, twice the distance into a support, and u, twice the distance to the nearest knot. On the half cell
j ≤ y ≤ j + 1 the spline rises by a polynomial D_j(u). Its slope in y is below 1, so

    N_k = Σ_j clip(D_j(u) + ρ(y − j − 1) − ρ(j − y), 0, the whole rise of D_j).
"""

from fractions import Fraction
from functools import cache
from math import comb, factorial

import numpy as np

from fem2relu.builders.arithmetic import multiply, sawtooth, square
from fem2relu.builders.circuit import Signal, stack
from fem2relu.support.arrays import Floats


def colour_sums(z: Signal, order: int, count: int, levels: int) -> Signal:
    """Σ N_k(z − 1 − i) over i ≡ a modulo k + 1, for each entry of z and then each colour a.

    Holds at least for the splines 0 ≤ i < count. Exactly zero between the supports, to within `spline_error` of them.
    """
    period, dim, colours = order + 1, len(z), min(order + 1, count)
    axes = np.arange(dim).repeat(colours)
    # Shifting down and scaling by powers of two is exact, so y and u see the same z to the last bit.
    folds = (-(-count // period) - 1).bit_length()
    y = sawtooth((z[axes] - np.tile(np.arange(colours) + 0.5, dim)) / 2**folds, folds + 1, period).relu()
    folds = (count + order - 1).bit_length()
    powers = _powers(sawtooth(z / 2**folds, folds + 1).relu(), order - 1, levels)

    polynomials, rises = _rises(order)
    terms = powers.mapped(np.kron(np.eye(dim).repeat(colours, axis=0), polynomials[:, 1:]))
    y = z.circuit.carried(y, powers.depth - 1)[np.arange(len(axes)).repeat(order)] - 1
    j = np.tile(np.arange(order), len(axes))
    risen = (terms + polynomials[j, 0] + (y - j - 1).relu() - (j - y).relu()).relu()
    return (risen - (risen - rises[j]).relu()).mapped(np.kron(np.eye(len(axes)), np.ones(order))).relu()


def spline_error(order: int) -> float:
    """The error of `colour_sums` in units of one product's: u^r takes r − 1 products, and two half cells can err."""
    return 2 * float((abs(_rises(order)[0][:, 1:]) @ np.arange(order - 1)).max())


def _powers(u: Signal, highest: int, levels: int) -> Signal:
    """u, u², … for each entry, in ⌈log2 highest⌉ rounds."""

    @cache
    def power(r: int) -> Signal:
        if r % 2 == 0:
            return square(power(r // 2), levels).relu()
        half = 1 << (r.bit_length() - 1)
        return u if r == 1 else multiply(power(half), power(r - half), levels)

    return stack([power(r + 1) for r in range(highest)])[np.arange(highest * len(u)).reshape(highest, -1).T.ravel()]


@cache
def _rises(order: int) -> tuple[Floats, Floats]:
    """The coefficients of each D_j, and its whole rise. Fractions keep the alternating sums exact."""

    def taylor(j: int, at: int, r: int) -> Fraction:
        """Coefficient r, around y = at, of the polynomial that N_k(y / 2) is on half cell j."""
        total = sum((-1) ** i * comb(order, i) * (at - 2 * i) ** (order - 1 - r) for i in range(j // 2 + 1))
        return Fraction(total * comb(order - 1, r), factorial(order - 1) << (order - 1))

    # u runs up from the knot at y = j if j is even, and down to the knot at y = j + 1 if it is odd.
    polynomials = [
        [(-1) ** (j * r) * taylor(j, j + j % 2, r) - (r == 0) * taylor(j, j, 0) for r in range(order)]
        for j in range(order)
    ]
    return np.array(polynomials, float), np.array([taylor(j, j + 1, 0) - taylor(j, j, 0) for j in range(order)], float)
