"""All Bernstein polynomials of one degree, for use in kernels.

Barycentric coordinates are filled up with zeros to four, so that one compiled loop serves 1D to 3D.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from fem2relu.fem import bernstein
from fem2relu.support.arrays import Floats, Ints, frozen
from fem2relu.support.intrinsics import no_unroll
from fem2relu.support.jit import inlined

#: The corners of a tetrahedron.
CORNERS = 4


class BernsteinTable(NamedTuple):
    """The m polynomials of `bernstein.all_exponents`, with room for one thread to evaluate them."""

    #: (m, 4)
    exponents: Ints
    #: (m,): the multinomial coefficients.
    factors: Floats
    #: (degree + 1, 4): row e takes the e-th powers of the coordinates of one point.
    powers: Floats

    @classmethod
    def of(cls, dim: int, degree: int) -> "BernsteinTable":
        exponents = padded(bernstein.all_exponents(dim + 1, degree), CORNERS)
        return cls(exponents, bernstein.multinomials(exponents), np.ones((degree + 1, CORNERS)))


def padded(rows: np.ndarray, width: int) -> np.ndarray:
    """A copy of `rows` (n, at most `width`), filled up with zeros."""
    result = np.zeros((len(rows), width), rows.dtype)
    result[:, : rows.shape[1]] = rows
    return result


@cache
def lattice(dim: int, degree: int) -> Floats:
    """(m, d + 1): evenly spaced barycentric points, one for each polynomial."""
    return frozen(bernstein.all_exponents(dim + 1, degree) / degree)


@cache
def from_lattice(dim: int, degree: int) -> Floats:
    """(m, m): the matrix that takes a polynomial's values on the `lattice` to its Bernstein coefficients."""
    return frozen(np.linalg.inv(bernstein.basis(bernstein.all_exponents(dim + 1, degree), lattice(dim, degree)).T))


@inlined
def fill_basis(table: BernsteinTable, basis: Floats, row: int) -> None:
    """Set basis[row] to the polynomials at the point whose coordinates stand in table.powers[1]."""
    powers = table.powers
    for exponent in range(2, len(powers)):
        no_unroll()
        for corner in range(CORNERS):
            powers[exponent, corner] = powers[exponent - 1, corner] * powers[1, corner]
    for i in range(len(table.factors)):
        no_unroll()
        value = table.factors[i]
        for corner in range(CORNERS):
            value *= powers[np.uint64(table.exponents[i, corner]), corner]
        basis[row, i] = value
