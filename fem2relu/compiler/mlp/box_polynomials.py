"""The polynomials of tents, in the coordinates of their boxes, so that all tents of a pass share monomials."""

from math import comb

import numpy as np
from scipy import sparse

from fem2relu.compiler.tents.least_squares import monomial_exponents, monomial_recurrence, monomial_rows
from fem2relu.support.arrays import Floats, batches


def monomials_up_to(degree: int, variables: int) -> int:
    """How many rows of `monomial_exponents` have at most this degree."""
    return comb(degree + variables, variables)


def substituted(coefficients: sparse.csr_array, matrices: Floats, shifts: Floats, degree: int) -> Floats:
    """(n, monomials): the coefficients in z of n polynomials of y = matrices · z + shifts, of at most this degree.

    `coefficients` has a column for each monomial of y. `matrices` is (n, m, d), and `shifts` (n, m).
    """
    count, local_dim, dim = matrices.shape
    old = monomials_up_to(degree, local_dim)
    new = monomials_up_to(degree, dim)
    # The monomials of z that can still be multiplied by a variable.
    lower = monomials_up_to(degree - 1, dim)
    parents, axes = monomial_recurrence(local_dim)
    times_z = [monomial_rows(monomial_exponents(dim)[:lower] + unit) for unit in np.eye(dim, dtype=int)]
    result = np.empty((count, new))
    for batch in batches(count, 1 + old * new // 16):
        # (monomials of y, monomials of z, polynomials): each of the first in terms of the second.
        expanded = np.zeros((old, new, len(shifts[batch])))
        expanded[0, 0] = 1.0
        for row in range(1, old):
            parent = expanded[parents[row], :lower]
            expanded[row, :lower] = parent * shifts[batch, axes[row]]
            for axis in range(dim):
                expanded[row, times_z[axis]] += parent * matrices[batch, axes[row], axis]
        result[batch] = np.einsum("no,omn->nm", coefficients[batch][:, :old].toarray(), expanded)
    return result
