"""The same function, up to a bounded gap, in the degrees that make its network smallest.

Cells drop to the degree that the function really has. Each distinct degree then costs its own monomials, so where
few cells have a degree they move up to the next.
"""

from math import comb, factorial

import numpy as np

from fem2relu.compiler.polynomials.measure import Norm
from fem2relu.fem.bernstein import all_exponents, elevation
from fem2relu.fem.function import FEFunction, interpolate
from fem2relu.fem.space import DegreeGroup
from fem2relu.support.arrays import Floats, Ints, batches

# A change of degrees takes time and adds rounding, so it must bring the estimated size below this share.
_WORTHWHILE = 0.85


def regraded(u: FEFunction, norm: Norm, noise: Floats, product_weights: float) -> tuple[FEFunction, Floats] | None:
    """The cheaper function and a bound on its distance from `u`, or None. Terms below `noise` in norm are dropped."""
    dim, present = u.mesh.dim, u.space.degrees
    # A Bernstein polynomial of degree p with coefficients up to 1 has a slope of at most this.
    steepest = np.sqrt(dim + 1) * u.degree
    true = _true_degrees(u, norm.allowance(np.full(len(present), steepest))[:, None] * noise)

    def cost(cells: int, degree: int) -> float:
        colour_sets = min(cells, comb(2 * dim, dim + 1))
        return (degree**dim - 1) / factorial(dim) * (cells * u.components + colour_sets * product_weights)

    # For the cells up to each degree: the least cost, and the degrees that give it.
    counts, best = np.bincount(true), {1: (0.0, [1])}
    for degree in (np.flatnonzero(counts[2:]) + 2).tolist():
        best[degree] = min(
            (price + cost(counts[below + 1 : degree + 1].sum(), degree), [*ladder, degree])
            for below, (price, ladder) in best.items()
        )
    price, ladder = best[true.max()]
    if price > _WORTHWHILE * sum(cost(len(block.cells), block.degree) for block in u.space.degree_groups):
        return None
    v = interpolate(u.mesh, u, np.array(ladder)[np.searchsorted(ladder, true)])
    gaps = _gaps(u, v)
    return v, norm.of_cells(gaps, steepest * gaps)


def _true_degrees(u: FEFunction, noise: Floats) -> Ints:
    """For each cell, the least degree that fits its Bernstein coefficients to within the noise."""
    degrees, corners = u.space.degrees.copy(), u.mesh.dim + 1
    for block in u.space.degree_groups:
        rows, plain = np.arange(len(block.cells)), _plain(block, block.degree)
        for degree in range(block.degree - 1, 0, -1):
            lower = np.linalg.qr(elevation(all_exponents(corners, degree), block.degree)).Q
            beyond, fits = plain - lower @ (lower.T @ plain), np.zeros(len(rows), bool)
            for part in batches(len(rows), len(plain) * u.components):
                left = abs(_coefficients(u, block, rows[part], beyond)).max(axis=0)
                fits[part] = (left <= noise[block.cells[rows[part]]]).all(axis=1)
            if not len(rows := rows[fits]):
                break
            degrees[block.cells[rows]] = degree
    return degrees


def _gaps(u: FEFunction, v: FEFunction) -> Floats:
    """(cells, components): the largest Bernstein coefficient of u − v, which bounds it. Their nodal values agree."""
    gaps = np.empty((len(u.mesh.cells), u.components))
    for old in u.space.degree_groups:
        for new, old_rows, new_rows in v.space.by_degree(old.cells):
            before, after = (_plain(block, max(old.degree, new.degree)) for block in (old, new))
            for part in batches(len(old_rows), len(before) * u.components):
                gap = _coefficients(u, old, old_rows[part], before) - _coefficients(v, new, new_rows[part], after)
                gaps[old.cells[old_rows[part]]] = abs(gap).max(axis=0)
    return gaps


def _plain(block: DegreeGroup, degree: int) -> Floats:
    """The matrix from the coefficients of a block's bubbles to the plain Bernstein coefficients of their sum."""
    return elevation(block.exponents[block.exponents.shape[1] :], degree)


def _coefficients(u: FEFunction, block: DegreeGroup, rows: Ints, matrix: Floats) -> Floats:
    """(rows of the matrix, cells, components)"""
    return np.tensordot(matrix, u.local(block.unknowns[rows, block.exponents.shape[1] :].T), 1)
