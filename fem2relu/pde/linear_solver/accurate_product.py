"""The product of the system's matrix with a vector, without the rounding that assembly leaves in the matrix.

A stored row does not sum to zero exactly, so it acts like a reaction of 1e-16 of its entries. Where the system is ill
conditioned, that outweighs what truly holds the solution. Here each cell forms its flux from differences of nodal
values instead, so a constant gives no flux at all, and a rotation no more than the rounding of a strain.
"""

import numpy as np

from fem2relu.fem import bernstein
from fem2relu.pde.assembly import LinearSystem
from fem2relu.pde.element_terms import CellTerms, add_at, cell_terms, robin_terms, system_rows
from fem2relu.support.arrays import Floats, Ints


class AccurateProduct:
    """The terms of `system`, kept cell by cell. Shapes are as in `integration.batches`."""

    def __init__(self, system: LinearSystem) -> None:
        self._system = system
        self._cell_terms = list(cell_terms(system.integrator))
        self._robin_terms = list(robin_terms(system.integrator))
        self._pressure_rows = system.matrix[system.first_pressure_row :]

    def __call__(self, x: Floats) -> Floats:
        """(n,): matrix · x."""
        return self._product(x, signed=True)

    def term_sizes(self, x: Floats) -> Floats:
        """(n,): the summed sizes of the terms in each entry of the product. Its rounding is 1e-16 of that."""
        return self._product(x, signed=False)

    def _product(self, x: Floats, signed: bool) -> Floats:
        def factor(array: Floats) -> Floats:
            return array if signed else abs(array)

        def add_products(unknowns: Ints, matrices: Floats, values: Floats) -> None:
            add_at(product, unknowns, np.einsum("cij,cj->ci", factor(matrices), factor(values)))

        product = np.zeros(len(x))
        coefficients = self._system.coefficients(x)
        for terms in self._cell_terms:
            unknowns = terms.batch.group.unknowns
            values = coefficients.take(unknowns, axis=0)  # (c, m, k)
            differences = values.copy()
            differences[:, : terms.batch.corners.shape[1]] -= values[:, :1]
            add_at(product, system_rows(unknowns, values.shape[2]), _forces(terms, differences, signed))
            if terms.transport is not None:
                add_products(unknowns, terms.transport, differences[..., 0])
            if terms.mass is not None:
                add_products(unknowns, terms.mass, values[..., 0])
        for facets, matrices in self._robin_terms:
            add_products(facets.group.unknowns, matrices, x[facets.group.unknowns])

        if self._system.pressure is not None:
            first = self._system.first_pressure_row
            rows = factor(self._pressure_rows)
            product[:first] += (factor(x[first:]) @ rows)[:first]
            product[first:] = rows @ factor(x)
        return product


def _forces(terms: CellTerms, differences: Floats, signed: bool) -> Floats:
    """(c, k, m): ∫ σ : ∇v on each cell, from its coefficients (c, m, k) less the value at its first corner."""
    batch = terms.batch
    points, weights = batch.rule
    if batch.group.degree == 1:
        points, weights = points[:1], np.ones(1)
    slopes = bernstein.slopes(batch.group.exponents, points)
    tensor = terms.tensor
    hat_gradients = batch.barycentric_gradients[:, None]
    gradients = np.tensordot(differences, slopes, (1, 1)).transpose(0, 3, 1, 2) @ hat_gradients  # (c, q, k, d)
    if differences.shape[2] > 1:
        gradients = (gradients + gradients.swapaxes(2, 3)) / 2
    if not signed:
        gradients, tensor, hat_gradients, slopes = abs(gradients), abs(tensor), abs(hat_gradients), abs(slopes)
    flux = np.einsum("cqabij,cqbj->cqai", tensor, gradients)
    reference_flux = batch.times_volume(flux @ hat_gradients.swapaxes(2, 3))
    return np.tensordot(reference_flux, slopes * weights, ((1, 3), (2, 0)))
