"""The residual estimate of the error in the energy norm, cell by cell.

η² = (h/p)² ‖f + ∇·σ − b·∇u − cu‖² / a on the cell, plus its share of (h/p) ‖jump of σ·n‖² / a on each facet,
where a is the size of the coefficient. A flux that is given on a facet counts toward the jump there.
"""

from typing import NamedTuple

import numpy as np

from fem2relu.fem import bernstein
from fem2relu.fem.function import FEFunction
from fem2relu.fem.quadrature import Rule, rule
from fem2relu.fem.space import DegreeGroup
from fem2relu.pde.equation import Equation
from fem2relu.pde.forms import Batch, cell_batches, facet_batches
from fem2relu.support.arrays import Floats

#: The plain estimator is about four times the true error on well-shaped cells. This keeps it a little above it.
_CALIBRATION = 0.1
#: With this weight, an error in the boundary values counts about as much as the energy that it brings in.
_DIRICHLET = 6.0


class Estimate(NamedTuple):
    squares: Floats  #: η² for each cell
    diameters: Floats
    energy: float  #: ∫ σ : ∇u + |c| u²

    @property
    def relative(self) -> float:
        total = self.squares.sum()
        return float(np.sqrt(total / max(self.energy, total))) if total else 0.0


def estimate(equation: Equation, u: FEFunction) -> Estimate:
    residuals = _Residuals(equation, u)
    for block in u.space.degree_groups:
        residuals.add_cells(block)
    residuals.add_conditions()
    return Estimate(_CALIBRATION * residuals.squares(), residuals.diameters, residuals.energy)


class _Residuals:
    def __init__(self, equation: Equation, u: FEFunction) -> None:
        self._equation, self._u, dim = equation, u, u.mesh.dim
        self._facets = u.space.faces.of_cells(dim)[:, ::-1]  # Column i faces corner i.
        self._rule = rule(dim - 1, 2 * u.degree + 2)
        self._jumps = np.zeros((self._facets.max() + 1, len(self._rule.weights), u.components))
        self._inner, self._stiffness, self.diameters = np.zeros((3, len(u.mesh.cells)))
        self.energy = 0.0

    def add_cells(self, block: DegreeGroup) -> None:
        equation, dim = self._equation, self._u.mesh.dim
        quadrature = rule(dim, 2 * block.degree + 2 * equation.source.varies)
        points, weights = quadrature
        differentiate, traces = self._flux_maps(block.degree - (not equation.material.varies), quadrature)
        for batch in cell_batches(self._u.space, block, len(points) * dim * self._u.components):
            cells, tensor = batch.block.cells, batch.tensor(equation.material, points)
            gradients = self._u.tabulate_gradient(batch.block, points)
            flux = np.einsum("cqabij,cqbj->cqai", tensor, gradients)
            along = batch.directions[:, None] @ np.moveaxis(flux, 1, -1)  # σ·∇λ_i, of shape (c, k, d, q)
            residual = np.tensordot(along, differentiate, ((2, 3), (0, 2))).swapaxes(1, 2)
            density = np.einsum("cqkd,cqkd->cq", flux, gradients)
            source = batch.values(equation.source, points)
            residual += source.reshape(*source.shape[:2], -1)
            if equation.convection:
                residual -= (gradients @ batch.values(equation.convection, points)[..., None])[..., 0]
            if equation.reaction:
                rate, values = batch.values(equation.reaction, points), self._u.tabulate(batch.block, points)
                residual -= rate[..., None] * values
                density += abs(rate) * values[..., 0] ** 2
            self.energy += batch.volumes @ density @ weights
            self._inner[cells] = batch.volumes * ((residual**2).sum(axis=2) @ weights)
            self._stiffness[cells] = np.einsum("cqaaii->cq", tensor).mean(axis=1) / (dim * self._u.components)
            self._add_fluxes(batch, along, traces)

    def _flux_maps(self, degree: int, quadrature: Rule) -> tuple[Floats, Floats]:
        """From values at the quadrature points, through the nearest polynomial, to its slopes and its traces.

        Going through a polynomial differentiates a varying coefficient, and keeps a jump in it on its own side.
        """
        corners, roots = quadrature.points.shape[1], np.sqrt(quadrature.weights)
        exponents = bernstein.all_exponents(corners, degree)
        project = np.linalg.pinv((bernstein.basis(exponents, quadrature.points) * roots).T) * roots
        on_facets = [bernstein.basis(exponents, np.insert(self._rule.points, i, 0, axis=1)) for i in range(corners)]
        slopes = bernstein.slopes(exponents, quadrature.points)
        return slopes.swapaxes(1, 2) @ project, np.swapaxes(on_facets, 1, 2) @ project

    def _add_fluxes(self, batch: Batch, along: Floats, traces: Floats) -> None:
        """Add area · σ·n on each facet: the area times the outer normal is −d · volume · ∇λ."""
        cells, corners = batch.block.cells, batch.corners
        along = np.concatenate([-along.sum(axis=2, keepdims=True), along], axis=2) * -corners.shape[2]
        for corner, trace in enumerate(traces):
            outflow = np.tensordot(batch.weighted(along[:, :, corner]), trace, (2, 1)).swapaxes(1, 2)
            np.add.at(self._jumps, self._facets[cells, corner], outflow)
        first, second = np.triu_indices(corners.shape[1], 1)
        self.diameters[cells] = np.linalg.norm(corners[:, first] - corners[:, second], axis=2).max(axis=1)

    def add_conditions(self) -> None:
        u, points = self._u, self._rule.points
        for condition in self._equation.loaded:
            for batch in facet_batches(u.space, condition.part):
                given = condition.load(batch.corners, points, batch.block.cells, batch.directions)
                if condition.transfer:
                    given = given - batch.values(condition.transfer, points)[..., None] * u.tabulate(
                        batch.block, points
                    )
                self._jumps[u.space.faces.find(batch.block.nodes)] -= batch.weighted(given)
        for part, component, value in self._equation.fixed:
            for batch in facet_batches(u.space, part):
                # What u misses of its boundary values weighs as much as a flux of a·p/h times that.
                cells = batch.block.cells
                given = value.on(batch.corners, points, cells).reshape(len(cells), len(points), -1)
                rate = _DIRICHLET * self._stiffness[cells] * batch.block.degree / self.diameters[cells]
                missed = rate[:, None] * (given - u.tabulate(batch.block, points))[:, :, component]
                self._jumps[u.space.faces.find(batch.block.nodes), :, component] = batch.weighted(missed)

    def squares(self) -> Floats:
        space, facets = self._u.space, self._facets
        mesh, lengths = space.mesh, self.diameters / space.degrees
        steepness = np.linalg.norm(space.directions(np.arange(len(facets))), axis=2)
        areas = mesh.dim * mesh.volumes[:, None] * steepness
        # The sum over both sides halves each side's share, and lets the stiffer side weigh the jump.
        stiffness = np.bincount(facets.ravel(), np.repeat(self._stiffness, mesh.dim + 1))
        jumps = ((self._jumps**2).sum(axis=2) @ self._rule.weights / stiffness)[facets] / areas
        return lengths**2 * self._inner / self._stiffness + lengths * jumps.sum(axis=1)
