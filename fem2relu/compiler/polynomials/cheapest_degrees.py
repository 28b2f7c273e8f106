"""The same function, up to a bounded distance, in the degrees that make its network smallest.

Cells drop to the degree that the function really has. Each distinct degree then costs its own monomials, so where
few cells have a degree they move up to the next.
"""

from functools import cache
from math import comb, factorial
from typing import NamedTuple

import numpy as np

from fem2relu.compiler.polynomials.norms import ToleranceNorm
from fem2relu.fem.bernstein import all_exponents, elevation
from fem2relu.fem.function import FEFunction, interpolate
from fem2relu.fem.space import DegreeGroup
from fem2relu.support.arrays import EPS, Floats, Ints, batches

# A change of degrees takes time and adds rounding, so it must bring the estimated size below this share.
_WORTHWHILE = 0.85
# Testing a lower degree takes the square of its number of polynomials. This allows all in 2D, and up to 12 in 3D.
_MAX_LOWER_POLYNOMIALS = 500
# Above this degree, continuing a function into the margin is slow, and its rounding there hides the true degree.
_HIGH_DEGREE = 12
# Coefficients that differ by this share of the largest differ only by rounding.
_ROUNDING = 64 * EPS


class StandIn(NamedTuple):
    """A function to compile in place of the user's."""

    function: FEFunction
    #: (components,): a bound on the distance between the two.
    distance: Floats


def with_cheapest_degrees(
    u: FEFunction, norm: ToleranceNorm, negligible: Floats, product_weights: float
) -> StandIn | None:
    """`u` in other degrees, or None if that would gain little.

    Higher terms are dropped where their norm stays below `negligible` (components,). `product_weights` is the cost of
    one product.
    """
    dim = u.mesh.dim
    # With Bernstein coefficients up to 1, each of the d + 1 partial derivatives is at most the degree.
    relative_slope = np.sqrt(dim + 1) * u.degree
    true_degrees = _true_degrees(u, norm.allowance(relative_slope)[:, None] * negligible)

    model = _SizeModel(dim, u.components, product_weights)
    weights, kept_degrees = _cheapest_degrees(np.bincount(true_degrees), model)
    weights_now = sum(model.weights(len(group.cells), group.degree) for group in u.space.degree_groups)
    if weights > _WORTHWHILE * weights_now:
        return None

    degrees = np.array(kept_degrees)[np.searchsorted(kept_degrees, true_degrees)]
    cheaper = interpolate(u.mesh, u, degrees)
    distances = _cell_distances(u, cheaper)
    return StandIn(cheaper, norm.of_cells(distances, relative_slope * distances))


def without_empty_degrees(u: FEFunction) -> FEFunction:
    """`u` in the least degree above 1 that holds it to rounding, if its own degree is high. Else `u` itself."""
    if u.degree <= _HIGH_DEGREE:
        return u
    sizes = abs(u.coefficients.reshape(-1, u.components)).max(axis=0)
    degree = max(int(_true_degrees(u, np.tile(_ROUNDING * sizes, (len(u.mesh.cells), 1))).max()), 2)
    if degree > _HIGH_DEGREE:
        return u
    lower = interpolate(u.mesh, u, np.minimum(u.space.degrees, degree))
    return FEFunction.from_coefficients(lower.space, lower.coefficients, names=u.names, notes=u.notes)


class _SizeModel(NamedTuple):
    """A rough count of the weights beyond the hats. It only has to rank choices of degrees."""

    dim: int
    components: int
    product_weights: float

    def weights(self, cells: int, degree: int) -> float:
        """For this many cells of one degree: a weight for each coefficient, and a product for each shared monomial."""
        # A large mesh has about p^d / d! unknowns a cell, of which 1 / d! are nodes.
        bubbles_per_cell = (degree**self.dim - 1) / factorial(self.dim)
        # The corners of a cell have d + 1 out of about 2d colours.
        colour_sets = min(cells, comb(2 * self.dim, self.dim + 1))
        return bubbles_per_cell * (cells * self.components + colour_sets * self.product_weights)


def _cheapest_degrees(cell_counts: Ints, model: _SizeModel) -> tuple[float, list[int]]:
    """The least weights, and the rising degrees that give them when each cell moves up to the next of those.

    cell_counts[p] cells really have degree p. Degree 1 costs nothing, and is always kept.
    """
    # For each p, the answer for the cells up to degree p alone. It keeps p and extends the answer for a lower degree.
    best = {1: (0.0, [1])}
    for degree in range(2, len(cell_counts)):
        if not cell_counts[degree]:
            continue
        choices = []
        for lower, (weights, kept) in best.items():
            cells = cell_counts[lower + 1 : degree + 1].sum()
            choices.append((weights + model.weights(cells, degree), [*kept, degree]))
        best[degree] = min(choices)
    return best[len(cell_counts) - 1]


def _true_degrees(u: FEFunction, negligible: Floats) -> Ints:
    """(cells,): the least degree that fits the Bernstein coefficients to within `negligible` (cells, components)."""
    dim = u.mesh.dim

    @cache
    def lower_basis(degree: int, higher: int) -> Floats:
        """Orthonormal columns that span the polynomials of `degree`, in the Bernstein basis of the `higher` one."""
        return np.linalg.qr(elevation(all_exponents(dim + 1, degree), higher)).Q

    degrees = u.space.degrees.copy()
    for group in u.space.degree_groups:
        elevated = _elevated_bubbles(group, group.degree)
        lower_degrees = [q for q in range(group.degree - 1, 0, -1) if comb(q + dim, dim) <= _MAX_LOWER_POLYNOMIALS]
        for batch in batches(len(group.cells), len(elevated) * u.components):
            # The cells that every degree so far has fitted, and their coefficients.
            cells = group.cells[batch]
            coefficients = _apply_to_bubbles(elevated, u, group, batch)
            for degree in lower_degrees:
                basis = lower_basis(degree, group.degree)
                residuals = coefficients - np.tensordot(basis, np.tensordot(basis.T, coefficients, 1), 1)
                fits = (abs(residuals).max(axis=0) <= negligible[cells]).all(axis=1)
                cells, coefficients = cells[fits], coefficients[:, fits]
                if not len(cells):
                    break
                degrees[cells] = degree
    return degrees


def _cell_distances(u: FEFunction, v: FEFunction) -> Floats:
    """(cells, components): the largest Bernstein coefficient of u − v, which bounds it. Their nodal values agree."""
    distances = np.empty((len(u.mesh.cells), u.components))
    for u_group in u.space.degree_groups:
        for v_group, u_rows, v_rows in v.space.by_degree(u_group.cells):
            degree = max(u_group.degree, v_group.degree)
            u_matrix = _elevated_bubbles(u_group, degree)
            v_matrix = _elevated_bubbles(v_group, degree)
            for batch in batches(len(u_rows), len(u_matrix) * u.components):
                of_u = _apply_to_bubbles(u_matrix, u, u_group, u_rows[batch])
                of_v = _apply_to_bubbles(v_matrix, v, v_group, v_rows[batch])
                distances[u_group.cells[u_rows[batch]]] = abs(of_u - of_v).max(axis=0)
    return distances


def _elevated_bubbles(group: DegreeGroup, degree: int) -> Floats:
    """(polynomials, bubbles): each bubble of the group's cells in the full Bernstein basis of `degree`."""
    corners = group.exponents.shape[1]
    return elevation(group.exponents[corners:], degree)


def _apply_to_bubbles(matrix: Floats, u: FEFunction, group: DegreeGroup, rows: slice | Ints) -> Floats:
    """(m, cells, components): `matrix` (m, bubbles) times the coefficients of the bubbles in these rows."""
    corners = group.exponents.shape[1]
    return np.tensordot(matrix, u.coefficients_of(group.unknowns[rows, corners:].T), 1)
