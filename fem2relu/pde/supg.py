"""Streamline diffusion (SUPG), in the cells where convection would make Galerkin's method oscillate.

It adds ∫ τ (b·∇v) (cu + b·∇u − ∇·(A∇u) − f) over each cell, with τ = h / (2|b|) · max(0, 1 − 1/Pe).
h is the cell's length along b over its degree. Pe = |b|·h / (2a) is the cell Péclet number, with a the diffusion along
b. So nothing is added where Pe ≤ 1.

Shapes are as in `integration.batches`.
"""

from typing import NamedTuple

import numpy as np

from fem2relu.fem import bernstein
from fem2relu.fem.quadrature import Rule
from fem2relu.fem.space import DegreeGroup
from fem2relu.pde.equation import Equation
from fem2relu.pde.integration.batches import CellBatch, ReferenceForm
from fem2relu.support.arrays import Floats

# The step of the differences of A, as a share of the cell: about the cube root of float64's spacing, where the error
# of a central difference is least.
_DIFFERENCE_STEP = 1e-5


class StreamlineTerms(NamedTuple):
    """What SUPG adds on a batch of cells. Each part is the number 0 if nothing is added."""

    #: The largest cell Péclet number.
    peclet: float
    #: The largest |b| / a, which is the Péclet number of a unit of length.
    peclet_per_length: float
    #: (c, m, m): the terms that read derivatives of u, and the one that reads u itself.
    transport: Floats | float = 0
    mass: Floats | float = 0
    load: Floats | float = 0  #: (c, m)


class StreamlineDiffusion:
    """The SUPG terms of a scalar equation with convection, on cells of one degree and one rule."""

    def __init__(self, equation: Equation, group: DegreeGroup, rule: Rule) -> None:
        assert equation.convection is not None
        self._equation = equation
        self._convection = equation.convection
        self._points, self._weights = rule
        self._slopes = bernstein.slopes(group.exponents, self._points)
        values = bernstein.basis(group.exponents, self._points)[None]
        curvatures = bernstein.curvatures(group.exponents, self._points)
        # The residual reads the d first derivatives and the d² second derivatives of a trial function, and its value.
        self._transport_form = ReferenceForm(self._slopes, np.concatenate([self._slopes, *curvatures]), self._weights)
        self._mass_form = ReferenceForm(self._slopes, values, self._weights)

    def terms(self, batch: CellBatch, reference_velocity: Floats, reaction: Floats | None) -> StreamlineTerms:
        """The terms on `batch`, given its `values` of b·∇λ_1 ... b·∇λ_d and of c."""
        velocity = batch.samples(self._convection)
        direction = reference_velocity if batch.projector is None else batch.in_reference_basis(velocity)
        diffusion = self._diffusion(batch, self._points)
        peclet, peclet_per_length, tau = _peclet_and_tau(velocity, direction, diffusion, batch.group.degree)
        if not tau.any():
            return StreamlineTerms(peclet, peclet_per_length)

        # The factors of a test function's d derivatives in volume · τ · b·∇v.
        test = self._at_every_point(batch.times_volume(tau[..., None] * direction))
        trial = self._residual_factors(batch, reference_velocity, diffusion)
        transport = self._transport_form.element_matrices(test[..., None] * trial[:, :, None])
        mass = 0.0 if reaction is None else self._mass_form.element_matrices((test * reaction[..., None])[..., None])
        weighted_source = batch.values(self._equation.source) * self._weights
        load = np.tensordot(test * weighted_source[..., None], self._slopes, ((1, 2), (2, 0)))
        return StreamlineTerms(peclet, peclet_per_length, transport, mass, load)

    def _residual_factors(self, batch: CellBatch, reference_velocity: Floats, diffusion: Floats) -> Floats:
        """(c, q, d + d²): the factors of a trial function's derivatives in (b − ∇·A)·∇u − A : ∇∇u."""
        if self._equation.material.varies:
            reference_velocity = reference_velocity - batch.in_reference_basis(self._divergence(batch, diffusion))
        gradients = batch.barycentric_gradients[:, None]
        reference_diffusion = gradients @ diffusion @ gradients.swapaxes(2, 3)
        flat_diffusion = reference_diffusion.reshape(*reference_diffusion.shape[:2], -1)
        return np.concatenate([self._at_every_point(reference_velocity), self._at_every_point(-flat_diffusion)], axis=2)

    def _divergence(self, batch: CellBatch, diffusion: Floats) -> Floats:
        """(c, q, d): ∂_i A_ij, by central differences along the edges from corner 0. A jump has no share in it."""
        step = min(_DIFFERENCE_STEP, self._points.min() / 2)
        corners = np.eye(self._points.shape[1])
        divergence = np.zeros(diffusion.shape[:3])
        for edge, gradient in zip(corners[1:] - corners[0], batch.barycentric_gradients.swapaxes(0, 1), strict=True):
            ahead = self._diffusion(batch, self._points + step * edge) - diffusion
            behind = diffusion - self._diffusion(batch, self._points - step * edge)
            is_smooth = abs(ahead - behind) <= abs(ahead + behind) / 2
            divergence += np.einsum("ci,cqij->cqj", gradient, is_smooth * (ahead + behind) / (2 * step))
        return divergence

    def _diffusion(self, batch: CellBatch, points: Floats) -> Floats:
        """(c or 1, q or 1, d, d): A at the barycentric `points`."""
        return batch.sampled_tensor(self._equation.material, points)[:, :, 0, 0]

    def _at_every_point(self, values: Floats) -> Floats:
        """`values` (c, q or 1, n) as (c, q, n)."""
        return np.broadcast_to(values, (len(values), len(self._points), values.shape[2]))


def _peclet_and_tau(
    velocity: Floats, reference_velocity: Floats, diffusion: Floats, degree: int
) -> tuple[float, float, Floats]:
    """The largest Pe, the largest |b| / a, and τ (c, q or 1), from b, from b·∇λ_1 ... b·∇λ_d and from A."""
    # 2|b|/h is the degree times the sum of |b·∇λ_i| over all d + 1 corners.
    rate = degree * (abs(reference_velocity).sum(axis=2) + abs(reference_velocity.sum(axis=2)))
    speed = np.sqrt(np.einsum("...i,...i->...", velocity, velocity))
    direction = velocity / speed[..., None]
    # Where b is zero these are NaN, and count as zero.
    peclet_per_length = speed / np.einsum("...i,...ij,...j->...", direction, diffusion, direction)
    peclet = np.fmax(peclet_per_length * (speed / rate), 0)
    tau = np.where(peclet > 1, (1 - 1 / peclet) / rate, 0)
    return float(peclet.max()), float(np.fmax(peclet_per_length, 0).max()), tau
