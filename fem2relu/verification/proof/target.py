"""A field as the search takes it: one polynomial on each of some simplices that cover its mesh."""

from typing import NamedTuple

import numpy as np

from fem2relu.fem.bernstein_kernel import from_lattice, lattice
from fem2relu.fem.function import CellFunction, FEFunction
from fem2relu.fem.overlay import PolynomialField, cell_polynomials
from fem2relu.support.arrays import EPS, Floats
from fem2relu.verification.proof.search import SimplexPolynomials

# A field on cells that are not affine is fitted to this share of its range, if the highest degree allows.
_FITTING_SHARE = 1e-10
# The roundings of one value of the field, before they are amplified on the way to Bernstein coefficients.
_ROUNDINGS = 64


class CoveredField(NamedTuple):
    """On each simplex, each of the k components is within `errors` of a polynomial, as far as the cell reaches."""

    #: (simplices, d + 1, d), and (simplices, d) a point inside the cell of each.
    corners: Floats
    centres: Floats
    degree: int
    #: (simplices, m, k): the Bernstein coefficients.
    coefficients: Floats
    #: (simplices, k)
    errors: Floats

    @classmethod
    def of(cls, u: FEFunction | CellFunction, band: float) -> "CoveredField":
        """The field on its cells, less the share `band` of each along its sides."""
        low, high = u.rough_range()
        field = cell_polynomials(u, _FITTING_SHARE * (high - low))
        is_on_cells = len(field.corners) == len(field.frames)
        centres = field.corners.mean(axis=1) if is_on_cells else field.corners[:, 0]
        corners = field.corners + (field.dim + 1) * band * (centres[:, None] - field.corners)
        sizes = abs(field.coefficients).max(axis=1)[field.owners]
        rounding = _ROUNDINGS * EPS * abs(from_lattice(field.dim, field.degree)).sum(axis=1).max()
        errors = field.errors[field.owners] + rounding * sizes
        if is_on_cells and not band:
            return cls(corners, centres, field.degree, field.coefficients, errors)
        # The polynomials are read at points whose coordinates are rounded.
        shifts = np.einsum("scd,sd->s", abs(field.frames[field.owners, :-1]), abs(corners).max(axis=1))
        errors += rounding * shifts[:, None] * np.ptp(field.coefficients, axis=1)[field.owners]
        return cls(corners, centres, field.degree, _coefficients_on(corners, field), errors)

    def component(self, column: int) -> SimplexPolynomials:
        return SimplexPolynomials(self.corners, self.degree, np.ascontiguousarray(self.coefficients[:, :, column]))


def _coefficients_on(corners: Floats, field: PolynomialField) -> Floats:
    """(simplices, m, k): those of the field's polynomials on other simplices, one for each that it has."""
    x = lattice(field.dim, field.degree) @ corners
    values = field.values(field.owners.repeat(x.shape[1]), x.reshape(-1, field.dim))
    return from_lattice(field.dim, field.degree) @ values.reshape(*x.shape[:2], -1)
