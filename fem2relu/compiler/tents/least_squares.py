"""The polynomial of least degree that is near a given function, for many small problems at once.

Both the variables and the function are given on grids of the unit box, so no map has to be inverted.
"""

from functools import cache
from math import comb
from typing import NamedTuple

import numpy as np

from fem2relu.fem.bernstein import all_exponents
from fem2relu.geometry.unit_box import grid_count, resampling
from fem2relu.support.arrays import EPS, Floats, Ints, batches, frozen
from fem2relu.support.jit import inlined, summing_kernel

#: Monomials lose too many digits beyond this degree.
MAX_DEGREE = 12
#: A fit that is off by this share of its function is good enough for any tolerance, since the rest is rounding.
SMALLEST_ERROR = 1024 * EPS
# Degrees are tried up to each of these in turn, each time with more samples, so that easy problems stay cheap.
_ROUNDS = (1, 3, 6, 9, MAX_DEGREE)
# A grid has this many more points along an axis than the degree.
_SPARE_POINTS = 3
# Between the samples of such a grid the error was seen to be up to 1.3 times that at the samples.
_BETWEEN_SAMPLES = 1.5
# Of that factor, this much is made up for by also sampling between them.
_AT_MIDPOINTS = 1.2
# A monomial adds nothing new if less than this share of it is left by the earlier ones.
_DEPENDENT = 1e-12
# A fit is exact, whatever was asked, if its error is below this share of the function.
_EXACT = 64 * EPS
# Terms may be dropped that together take this share of the error that a fit has anyway.
_DROPPED_SHARE = 1 / 8


class PolynomialFit(NamedTuple):
    """A polynomial for each of k functions in each of c problems."""

    #: (c, k, monomials), for the first rows of `monomial_exponents`: at least the constant and the linear ones.
    coefficients: Floats
    #: (c, k): the estimated largest error.
    errors: Floats


class _Workspace(NamedTuple):
    #: (monomials, samples) twice: the monomials at the samples, and the same made orthonormal.
    monomials: Floats
    basis: Floats
    #: (monomials, monomials): each monomial in that basis.
    triangle: Floats


@cache
def monomial_exponents(variables: int) -> Ints:
    """(monomials, variables): all up to MAX_DEGREE, by rising degree. Row 0 is the constant, and row 1 + a is z_a."""
    return frozen(np.vstack([all_exponents(variables, degree)[::-1] for degree in range(MAX_DEGREE + 1)]))


def monomial_rows(exponents: Ints) -> Ints:
    """(n,): the row of `monomial_exponents` that each row of `exponents` is."""
    table = monomial_exponents(exponents.shape[1])
    rows = np.zeros((MAX_DEGREE + 1,) * table.shape[1], np.int64)
    rows[tuple(table.T)] = np.arange(len(table))
    return rows[tuple(exponents.T)]


def polynomial_values(coefficients: Floats, z: Floats) -> Floats:
    """(c, k, n): the polynomials with `coefficients`, (c, k, monomials), at the points z, (c, variables, n)."""
    values = np.zeros((*coefficients.shape[:2], z.shape[2]))
    monomials = np.ones((coefficients.shape[2], z.shape[2]))
    parents, axes = monomial_recurrence(z.shape[1])
    _evaluate(np.ascontiguousarray(coefficients), np.ascontiguousarray(z), parents, axes, monomials, values)
    return values


def fit_polynomials(variables: Floats, functions: Floats, allowed: Floats, most_degree: int) -> PolynomialFit:
    """The least-squares fits of the least degree from 1 whose errors are within `allowed`, (c, k), or of `most_degree`.

    `variables`, (c, v, points), lie within about [−1, 1]. They and `functions`, (c, k, points), are polynomials on the
    unit box of v dimensions, each given on a grid of its own.
    """
    count, dim, _ = variables.shape
    components = functions.shape[1]
    if functions.shape[2] == 1:
        return PolynomialFit(np.pad(functions, ((0, 0), (0, 0), (0, dim))), np.zeros((count, components)))
    floors = _EXACT * abs(functions).max(axis=2)
    goals = np.maximum(allowed, floors) / (_BETWEEN_SAMPLES * (1 + _DROPPED_SHARE))
    fit = PolynomialFit(np.zeros((count, components, dim + 1)), np.full((count, components), np.inf))
    for degree in sorted({min(degree, most_degree) for degree in _ROUNDS}):
        unfinished = np.flatnonzero(((fit.errors > goals) | np.isinf(fit.errors)).any(axis=1))
        if not len(unfinished):
            break
        part = _fit_up_to(degree, variables[unfinished], functions[unfinished], goals[unfinished])
        more_monomials = part.coefficients.shape[2] - fit.coefficients.shape[2]
        fit = fit._replace(coefficients=np.pad(fit.coefficients, ((0, 0), (0, 0), (0, more_monomials))))
        fit.coefficients[unfinished] = part.coefficients
        fit.errors[unfinished] = part.errors
    return _without_small_terms(fit._replace(errors=_BETWEEN_SAMPLES * fit.errors), floors, dim)


def _fit_up_to(degree: int, variables: Floats, functions: Floats, goals: Floats) -> PolynomialFit:
    """One round of `fit_polynomials`. The errors are those at the samples."""
    dim = variables.shape[1]
    own_points = grid_count(variables, dim), grid_count(functions, dim)
    points = max(degree, max(own_points) - 1) + _SPARE_POINTS
    ends = np.array([comb(each + dim, dim) for each in range(1, degree + 1)])
    size = ends[-1]
    work = _Workspace(np.ones((size, points**dim)), np.empty((size, points**dim)), np.zeros((size, size)))
    fit = PolynomialFit(np.zeros((*goals.shape, size)), np.empty(goals.shape))

    def on_grid(rows: slice, new_count: int) -> list[Floats]:
        pairs = zip((variables, functions), own_points, strict=True)
        return [np.tensordot(values[rows], resampling(count, new_count, dim), 1) for values, count in pairs]

    for rows in batches(len(goals), points**dim * (dim + goals.shape[1])):
        z, residuals = on_grid(rows, points)
        _fit(z, residuals, goals[rows], *monomial_recurrence(dim), ends, work, fit.coefficients[rows], fit.errors[rows])
        if own_points[0] > 2:
            # Curved variables multiply the degree of the error, which could then hide between the samples.
            z, values = on_grid(rows, points + 1)
            used = np.flatnonzero(fit.coefficients[rows].any(axis=(0, 1))).max(initial=0) + 1
            between = abs(polynomial_values(fit.coefficients[rows, :, :used], z) - values).max(axis=2)
            fit.errors[rows] = np.maximum(fit.errors[rows], between / _AT_MIDPOINTS)
    return fit


def _without_small_terms(fit: PolynomialFit, floors: Floats, dim: int) -> PolynomialFit:
    """The fit without the terms that only rounding made, nor those above degree 1 that are small beside its error."""
    sizes = abs(fit.coefficients)
    is_small = sizes <= floors[:, :, None]
    is_small[:, :, dim + 1 :] |= sizes[:, :, dim + 1 :] <= (_DROPPED_SHARE / sizes.shape[2]) * fit.errors[:, :, None]
    coefficients = np.where(is_small, 0.0, fit.coefficients)
    used = np.flatnonzero(coefficients.any(axis=(0, 1))).max(initial=dim) + 1
    return PolynomialFit(coefficients[:, :, :used], fit.errors + np.einsum("ckm,ckm->ck", sizes, is_small))


@cache
def monomial_recurrence(variables: int) -> tuple[Ints, Ints]:
    """(monomials,) twice, `parents` and `axes`: monomial n > 0 is monomial parents[n] times the variable axes[n]."""
    exponents = monomial_exponents(variables)
    axes = exponents.argmax(axis=1)
    return monomial_rows(np.maximum(exponents - np.eye(variables, dtype=int)[axes], 0)), axes


@summing_kernel
def _evaluate(coefficients: Floats, z: Floats, parents: Ints, axes: Ints, monomials: Floats, values: Floats) -> None:
    """Add the polynomials of each problem to `values`. `monomials`, (monomials, n), comes with ones in row 0."""
    for problem in range(len(z)):
        for row in range(len(monomials)):
            if row > 0:
                for n in range(z.shape[2]):
                    monomials[row, n] = monomials[parents[row], n] * z[problem, axes[row], n]
            for k in range(values.shape[1]):
                coefficient = coefficients[problem, k, row]
                if coefficient == 0:
                    continue
                for n in range(z.shape[2]):
                    values[problem, k, n] += coefficient * monomials[row, n]


@summing_kernel
def _fit(
    z: Floats,
    residuals: Floats,
    goals: Floats,
    parents: Ints,
    axes: Ints,
    ends: Ints,
    work: _Workspace,
    coefficients: Floats,
    errors: Floats,
) -> None:
    """Fit each problem by modified Gram–Schmidt, which takes one degree after another until the errors meet `goals`.

    `residuals`, (c, k, samples), come as the functions. The monomials of each degree from 1 end at `ends`.
    """
    monomials, basis, triangle = work
    samples = z.shape[2]
    for problem in range(len(z)):
        used = 0
        for end in ends:
            for row in range(used, end):
                if row > 0:
                    for n in range(samples):
                        monomials[row, n] = monomials[parents[row], n] * z[problem, axes[row], n]
                _orthonormalise(work, row)
                for k in range(residuals.shape[1]):
                    coefficients[problem, k, row] = _remove_share(residuals[problem, k], basis[row])
            used = end
            is_met = True
            for k in range(residuals.shape[1]):
                largest = 0.0
                for n in range(samples):
                    largest = max(largest, abs(residuals[problem, k, n]))
                errors[problem, k] = largest
                is_met &= largest <= goals[problem, k]
            if is_met:
                break
        # Back substitution, from the orthonormal basis to the monomials.
        for own in coefficients[problem]:
            for row in range(used - 1, -1, -1):
                own[row] /= triangle[row, row]
                for earlier in range(row):
                    own[earlier] -= triangle[row, earlier] * own[row]


@summing_kernel
def _remove_share(values: Floats, unit: Floats) -> float:
    """Take from `values` their part along a unit vector, and return its size."""
    share = 0.0
    for n in range(len(values)):
        share += values[n] * unit[n]
    for n in range(len(values)):
        values[n] -= share * unit[n]
    return share


@inlined
def _orthonormalise(work: _Workspace, row: int) -> None:
    """Make the next row of the basis and of the triangle from that of the monomials. A dependent one becomes zero."""
    new = work.basis[row]
    for n in range(len(new)):
        new[n] = work.monomials[row, n]
    for earlier in range(row):
        work.triangle[row, earlier] = _remove_share(new, work.basis[earlier])
    squares = 0.0
    for n in range(len(new)):
        squares += new[n] ** 2
    work.triangle[row, row] = np.sqrt(squares) if squares > _DEPENDENT**2 else np.inf
    scale = 1 / work.triangle[row, row]
    for n in range(len(new)):
        new[n] *= scale
