"""Bernstein polynomials B_α = |α|!/α! · λ^α of the barycentric coordinates λ, on a simplex of any dimension.

`exponents` (polynomials, corners) describes an element, with one row α for each polynomial. Its rows may differ in
degree. `barycentric` (points, corners) has one row λ for each point.
"""

from functools import cache
from itertools import combinations

import numpy as np
from scipy.special import comb, roots_jacobi

from fem2relu.support.arrays import Floats, Ints, batches, frozen

# Up to this degree, interpolation uses the evenly spaced points of the usual Lagrange elements.
_EVENLY_SPACED = 4


@cache
def bubble_exponents(corners: int, degree: int) -> Ints:
    """All α with |α| = degree and every α_i ≥ 1, in lexicographic order. These B_α vanish on the boundary."""
    # Each α is the lengths of the pieces when [0, degree] is cut at corners − 1 whole numbers.
    cuts = [(0, *inner, degree) for inner in combinations(range(1, degree), corners - 1)]
    return frozen(np.diff(np.array(cuts, np.int64).reshape(-1, corners + 1)))


@cache
def all_exponents(corners: int, degree: int) -> Ints:
    """All α with |α| = degree, in lexicographic order. These B_α are a basis, and sum to 1."""
    return frozen(bubble_exponents(corners, degree + corners) - 1)


def multinomials(exponents: Ints) -> Floats:
    """(polynomials,): |α|!/α! for each row α."""
    binomials = comb(np.cumsum(exponents, axis=-1), exponents)
    return np.rint(binomials).prod(axis=-1)


def from_reference(points: Floats) -> Floats:
    """(n, d + 1): the barycentric coordinates of `points` (n, d) in the simplex of the origin and the unit vectors."""
    return np.column_stack([1 - points.sum(axis=1), points])


def basis(exponents: Ints, barycentric: Floats) -> Floats:
    """(polynomials, points): each B_α at each point."""
    return _monomials(multinomials(exponents), exponents, barycentric)


def derivatives(exponents: Ints, barycentric: Floats, *corners: int) -> Floats:
    """(polynomials, points): each B_α differentiated once by λ_k for each k in `corners`, as if the λ_k were free."""
    factors = multinomials(exponents)
    lowered = exponents.copy()
    for corner in corners:
        factors *= lowered[:, corner]
        lowered[:, corner] = np.maximum(lowered[:, corner] - 1, 0)
    return _monomials(factors, lowered, barycentric)


def slopes(exponents: Ints, barycentric: Floats) -> Floats:
    """(d, polynomials, points): the derivatives along the edges from corner 0, so ∇B = Σ_i slopes[i − 1] ∇λ_i."""
    partial = np.stack([derivatives(exponents, barycentric, corner) for corner in range(exponents.shape[1])])
    return partial[1:] - partial[0]


def curvatures(exponents: Ints, barycentric: Floats) -> Floats:
    """(d, d, polynomials, points): the second derivatives along each pair of the edges from corner 0."""
    corners = range(exponents.shape[1])
    partial = np.array([[derivatives(exponents, barycentric, i, j) for j in corners] for i in corners])
    return partial[1:, 1:] - partial[1:, :1] - partial[:1, 1:] + partial[0, 0]


def elevation(exponents: Ints, degree: int) -> Floats:
    """The matrix that turns coefficients of these B_α into those of `all_exponents(corners, degree)`."""
    elevated = all_exponents(exponents.shape[1], degree)
    binomials = comb(*np.ogrid[: degree + 1, : degree + 1])
    matrix = np.tile(1 / binomials[degree, exponents.sum(axis=1)], (len(elevated), 1))
    for corner in range(exponents.shape[1]):
        matrix *= binomials[:, exponents[:, corner]][elevated[:, corner]]
    return matrix


@cache
def bubble_points(corners: int, degree: int) -> Floats:
    """(bubbles, corners): barycentric points inside a face that determine its bubbles of this degree.

    High degrees take Blyth and Pozrikidis's Lobatto grid, on which interpolation stays well conditioned.
    """
    exponents = bubble_exponents(corners, degree)
    if degree <= _EVENLY_SPACED:
        return frozen(exponents / degree)
    inner_roots, _ = roots_jacobi(degree - 1, 1, 1)
    lobatto_points = np.concatenate([[0], (1 + inner_roots) / 2, [1]])
    # Take the α_i-th Lobatto point for λ_i, and share out evenly what their sum lacks of 1.
    unbalanced = lobatto_points[exponents]
    return frozen(unbalanced + (1 - unbalanced.sum(axis=1, keepdims=True)) / corners)


def _monomials(factors: Floats, exponents: Ints, barycentric: Floats) -> Floats:
    """(polynomials, points): each λ^α at each point, times its factor."""
    num_points, num_corners = barycentric.shape
    highest = exponents.max(initial=0)
    powers = np.ones((num_corners, highest + 1, num_points))
    for n in range(highest):
        np.multiply(powers[:, n], barycentric.T, out=powers[:, n + 1])
    product = np.empty((len(exponents), num_points))
    for rows in batches(len(exponents), num_points + 1):
        in_cache = powers[0, exponents[rows, 0]]
        for corner in range(1, num_corners):
            in_cache *= powers[corner, exponents[rows, corner]]
        np.multiply(factors[rows, None], in_cache, out=product[rows])
    return product
