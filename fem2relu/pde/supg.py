"""Streamline diffusion (SUPG), in the cells where convection would make Galerkin's method oscillate.

It adds ∫ τ (b·∇v) (cu + b·∇u − A : ∇∇u − f) over each cell, with τ = h / (2|b|) · max(0, 1 − 1/Pe).
h is the cell's length along b over its degree. Pe = |b|·h / (2a) is the cell Péclet number, with a the diffusion along
b. So nothing is added where Pe ≤ 1. The residual leaves out the derivatives of A.

Shapes are as in `integration`.
"""

import numpy as np

from fem2relu.fem import bernstein
from fem2relu.fem.space import DegreeGroup
from fem2relu.pde.equation import Equation
from fem2relu.pde.integration import CellBatch, ReferenceForm, rule_for
from fem2relu.support.arrays import Floats


class StreamlineDiffusion:
    """The SUPG terms of a scalar equation with convection, on the cells of one degree."""

    def __init__(self, equation: Equation, group: DegreeGroup) -> None:
        assert equation.convection is not None
        self._equation = equation
        self._convection = equation.convection
        self._points, self._weights = rule_for(group)
        self._slopes = bernstein.slopes(group.exponents, self._points)
        values = bernstein.basis(group.exponents, self._points)[None]
        curvatures = bernstein.curvatures(group.exponents, self._points)
        # The residual reads the value, the d first derivatives and the d² second derivatives of a trial function.
        trial = np.concatenate([values, self._slopes, *curvatures])
        self._form = ReferenceForm(self._slopes, trial, self._weights)

    def add(self, batch: CellBatch, matrices: Floats, load: Floats) -> float:
        """Add to the batch's element `matrices` (c, m, m) and to `load` (unknowns,). Return the largest Pe."""
        velocity = batch.values(self._convection, self._points)
        diffusion = batch.tensor(self._equation.material, self._points)[:, :, 0, 0]
        reference_velocity = batch.in_reference_basis(velocity)
        peclet, tau = _peclet_and_tau(velocity, reference_velocity, diffusion, batch.group.degree)
        if tau.any():
            # The factors of a test function's d derivatives in volume · τ · b·∇v.
            test = self._at_every_point(batch.times_volume(tau[..., None] * reference_velocity))
            trial = self._residual_factors(batch, reference_velocity, diffusion)
            matrices += self._form.element_matrices(test[..., None] * trial[:, :, None])

            weighted_source = batch.values(self._equation.source, self._points) * self._weights
            element_loads = np.tensordot(test * weighted_source[..., None], self._slopes, ((1, 2), (2, 0)))
            np.add.at(load, batch.group.unknowns, element_loads)
        return float(peclet.max())

    def _residual_factors(self, batch: CellBatch, reference_velocity: Floats, diffusion: Floats) -> Floats:
        """(c, q, 1 + d + d²): the factors of a trial function's value and derivatives in cu + b·∇u − A : ∇∇u."""
        reaction = np.zeros((len(batch.volumes), 1))
        if self._equation.reaction is not None:
            reaction = reaction + batch.values(self._equation.reaction, self._points)
        gradients = batch.barycentric_gradients[:, None]
        reference_diffusion = gradients @ diffusion @ gradients.swapaxes(2, 3)
        flat_diffusion = reference_diffusion.reshape(*reference_diffusion.shape[:2], -1)
        factors = (reaction[..., None], reference_velocity, -flat_diffusion)
        return np.concatenate([self._at_every_point(factor) for factor in factors], axis=2)

    def _at_every_point(self, values: Floats) -> Floats:
        """`values` (c, q or 1, n) as (c, q, n)."""
        return np.broadcast_to(values, (len(values), len(self._points), values.shape[2]))


def _peclet_and_tau(
    velocity: Floats, reference_velocity: Floats, diffusion: Floats, degree: int
) -> tuple[Floats, Floats]:
    """Pe and τ, each (c, q or 1), from b, from b·∇λ_1 ... b·∇λ_d and from A. Both are zero where b is."""
    # 2|b|/h is the degree times the sum of |b·∇λ_i| over all d + 1 corners.
    rate = degree * (abs(reference_velocity).sum(axis=2) + abs(reference_velocity.sum(axis=2)))
    speed_squared = (velocity**2).sum(axis=2)
    diffusion_along_velocity = np.einsum("...i,...ij,...j->...", velocity, diffusion, velocity)  # a·|b|²
    with np.errstate(divide="ignore", invalid="ignore"):
        peclet = np.nan_to_num(speed_squared**2 / (rate * diffusion_along_velocity))
        tau = np.where(peclet > 1, (1 - 1 / peclet) / rate, 0)
    return peclet, tau
