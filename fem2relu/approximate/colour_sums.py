"""Sums of cardinal B-splines N_k in ReLU layers. All shifts along an axis share one set of powers.

Splines k + 1 knots apart have disjoint supports, and form a colour. The sum of a colour is periodic, so sawtooth
functions give y, twice the distance into a support from its nearer end, and u, twice the distance to the nearest knot.
On the half cell j ≤ y ≤ j + 1 the spline rises by a polynomial D_j(u). Its slope in y is below 1, so

    N_k = Σ_j clip(D_j(u) + ρ(y − j − 1) − ρ(j − y), 0, the whole rise of D_j).
"""

from fractions import Fraction
from functools import cache
from math import ceil, comb, factorial
from typing import NamedTuple

import numpy as np

from fem2relu.approximate.folds import FoldArithmetic
from fem2relu.builders.circuit import Signal, stack
from fem2relu.support.arrays import Floats


class _HalfCells(NamedTuple):
    """N_k on the k half cells from one end of its support to the middle."""

    #: (k, k): entry [j, r] is the coefficient of u^r in D_j.
    polynomials: Floats
    #: (k,): by how much N_k rises on each.
    rises: Floats


def colour_sums(z: Signal, order: int, count: int, folds: FoldArithmetic) -> Signal:
    """(d · colours,): Σ N_k(z − 1 − i) over i ≡ a modulo k + 1, for each of the d entries of z and then each colour a.

    It holds at least for the splines 0 ≤ i < count, so there are min(k + 1, count) colours. It is exactly zero between
    the supports. `colour_sum_gain` bounds the error.
    """
    period = order + 1
    colours = min(period, count)
    sums = len(z) * colours
    # Shifting down and scaling by powers of two is exact, so y and u see the same z to the last bit.
    # A period starts half a cell before a support, so this sawtooth is y + 1.
    from_period = z[np.arange(len(z)).repeat(colours)] - np.tile(np.arange(colours) + 0.5, len(z))
    y_plus_1 = _triangle_wave(from_period, period, ceil(count / period), folds)
    u = _triangle_wave(z, 1, count + order, folds)
    powers = _powers(u, order - 1, folds)

    # From here on there is one entry for each axis, colour and half cell j.
    polynomials, rises = _half_cells(order)
    j = np.tile(np.arange(order), sums)
    axis_of_sum = np.eye(len(z)).repeat(colours, axis=0)
    d_j = powers.mapped(np.kron(axis_of_sum, polynomials[:, 1:])) + polynomials[j, 0]
    y = z.circuit.carried(y_plus_1, powers.depth - 1)[np.arange(sums).repeat(order)] - 1
    clipped_below = (d_j + (y - j - 1).relu() - (j - y).relu()).relu()
    clipped = clipped_below - (clipped_below - rises[j]).relu()
    return clipped.mapped(np.kron(np.eye(sums), np.ones(order))).relu()


def colour_sum_gain(order: int) -> float:
    """The error of `colour_sums` in units of one product's: u^r takes r − 1 products, and two half cells can err."""
    errors_of_half_cells = abs(_half_cells(order).polynomials[:, 1:]) @ np.arange(order - 1)
    return 2 * float(errors_of_half_cells.max())


def _triangle_wave(t: Signal, period: int, periods: int, folds: FoldArithmetic) -> Signal:
    """Twice the distance from t to the nearest multiple of `period`, from 0 on for at least this many periods."""
    doublings = (periods - 1).bit_length()
    return folds.sawtooth(t / 2**doublings, doublings + 1, period)


def _powers(u: Signal, highest: int, folds: FoldArithmetic) -> Signal:
    """u, u², … up to the `highest` power, for the first entry of u and then the next. Takes ⌈log2 highest⌉ rounds."""

    @cache
    def power(r: int) -> Signal:
        if r == 1:
            return u
        if r % 2 == 0:
            return folds.square(power(r // 2))
        leading_bit = 1 << (r.bit_length() - 1)
        return folds.multiply(power(leading_bit), power(r - leading_bit))

    by_power = stack([power(r) for r in range(1, highest + 1)])
    return by_power[np.arange(len(by_power)).reshape(highest, -1).T.ravel()]


@cache
def _half_cells(order: int) -> _HalfCells:
    """The polynomials D_j of N_k, and their rises. Fractions keep the alternating sums exact."""
    degree = order - 1

    def taylor(j: int, at: int, r: int) -> Fraction:
        """Coefficient r, around y = at, of the polynomial that N_k(y / 2) is on half cell j."""
        total = sum((-1) ** i * comb(order, i) * (at - 2 * i) ** (degree - r) for i in range(j // 2 + 1))
        return Fraction(total * comb(degree, r), factorial(degree) * 2**degree)

    polynomials = []
    rises = []
    for j in range(order):
        # u runs up from the knot at y = j if j is even, and down to the knot at y = j + 1 if it is odd.
        knot = j + j % 2
        coefficients = [(-1) ** (j * r) * taylor(j, knot, r) for r in range(order)]
        start_value = taylor(j, j, 0)
        coefficients[0] -= start_value
        polynomials.append(coefficients)
        rises.append(taylor(j, j + 1, 0) - start_value)
    return _HalfCells(np.array(polynomials, float), np.array(rises, float))
