"""Bernstein polynomials B_α = |α|!/α! · λ^α of the barycentric coordinates λ, on a simplex of any dimension.

A table of exponents, one row α for each polynomial, describes an element. Its rows may differ in degree.
"""

from functools import cache
from itertools import combinations

import numpy as np
from scipy.special import comb, roots_jacobi

from fem2relu.support.arrays import Floats, Ints, frozen

#: Up to this degree, interpolation uses the evenly spaced Lagrange points.
_EVENLY_SPACED = 4


@cache
def bubble_exponents(corners: int, degree: int) -> Ints:
    """All α with |α| = degree and every α_i ≥ 1, in lexicographic order. These B_α vanish on the boundary."""
    cuts = [(0, *inner, degree) for inner in combinations(range(1, degree), corners - 1)]
    return frozen(np.diff(np.array(cuts, np.int64).reshape(-1, corners + 1)))


@cache
def all_exponents(corners: int, degree: int) -> Ints:
    """All α with |α| = degree, in lexicographic order. These B_α are a basis, and sum to 1."""
    return frozen(bubble_exponents(corners, degree + corners) - 1)


def multinomials(exponents: Ints) -> Floats:
    """|α|!/α! for each row α."""
    return np.rint(comb(np.cumsum(exponents, axis=-1), exponents)).prod(axis=-1)


def basis(exponents: Ints, barycentric: Floats) -> Floats:
    """(polynomials, points): each B_α at each row of `barycentric`."""
    return multinomials(exponents)[:, None] * _monomials(exponents, _powers(barycentric, exponents.max(initial=0)))


def derivatives(exponents: Ints, barycentric: Floats, *corners: int) -> Floats:
    """(polynomials, points): each B_α differentiated once by the coordinate of each of `corners`."""
    factors, lowered = multinomials(exponents), exponents.copy()
    for corner in corners:
        factors *= lowered[:, corner]
        lowered[:, corner] = np.maximum(lowered[:, corner] - 1, 0)
    return factors[:, None] * _monomials(lowered, _powers(barycentric, lowered.max(initial=0)))


def slopes(exponents: Ints, barycentric: Floats) -> Floats:
    """(d, polynomials, points): the derivatives along the edges from corner 0, so ∇B = Σ_i slopes[i − 1] ∇λ_i."""
    partial = np.stack([derivatives(exponents, barycentric, corner) for corner in range(exponents.shape[1])])
    return partial[1:] - partial[0]


def curvatures(exponents: Ints, barycentric: Floats) -> Floats:
    """(d, d, polynomials, points): the second derivatives along the same edges."""
    corners = range(exponents.shape[1])
    partial = np.array([[derivatives(exponents, barycentric, i, j) for j in corners] for i in corners])
    return partial[1:, 1:] - partial[1:, :1] - partial[:1, 1:] + partial[0, 0]


def elevation(exponents: Ints, degree: int) -> Floats:
    """The matrix that turns coefficients of these B_α into those of `all_exponents(corners, degree)`."""
    target = all_exponents(exponents.shape[1], degree)
    return comb(target[:, None], exponents).prod(axis=2) / comb(degree, exponents.sum(axis=1))


@cache
def bubble_points(corners: int, degree: int) -> Floats:
    """Barycentric points inside a face that determine its bubbles, one for each row of `bubble_exponents`.

    High degrees take Blyth and Pozrikidis's Lobatto grid, on which interpolation stays well conditioned.
    """
    exponents = bubble_exponents(corners, degree)
    if degree <= _EVENLY_SPACED:
        return frozen(exponents / degree)
    lobatto = np.concatenate([[0], (1 + roots_jacobi(degree - 1, 1, 1)[0]) / 2, [1]])[exponents]
    return frozen(lobatto + (1 - lobatto.sum(axis=1, keepdims=True)) / corners)


def _powers(barycentric: Floats, degree: int) -> Floats:
    powers = np.ones((barycentric.shape[1], degree + 1, len(barycentric)))
    for n in range(degree):
        np.multiply(powers[:, n], barycentric.T, out=powers[:, n + 1])
    return powers


def _monomials(exponents: Ints, powers: Floats) -> Floats:
    product = powers[0, exponents[:, 0]]
    for corner in range(1, len(powers)):
        product *= powers[corner, exponents[:, corner]]
    return product
