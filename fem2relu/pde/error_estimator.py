"""The residual estimate of the error in the energy norm, cell by cell.

For a cell of diameter h and degree p,

    η² = (h/p)² ‖f + ∇·σ − β·∇u − cu‖² / a  +  Σ over its facets of (h/p) ‖jump of σ·n‖² / (a + a').

a is the stiffness of the cell, the mean diagonal entry of the material's tensor. a' is that of the cell across the
facet, or 0. So equal cells share a jump in halves, and between unequal ones the stiffer weighs it. On the boundary the
jump is what σ·n misses of its condition.

Shapes are as in `integration`, with q' quadrature points on a facet.
"""

from typing import NamedTuple

import numpy as np

from fem2relu.fem import bernstein
from fem2relu.fem.function import FEFunction
from fem2relu.fem.quadrature import Rule, rule
from fem2relu.fem.space import DegreeGroup
from fem2relu.pde.boundary_conditions import EssentialCondition, NaturalCondition
from fem2relu.pde.equation import Equation
from fem2relu.pde.integration import CellBatch, cell_batches, facet_batches
from fem2relu.support.arrays import Floats

# The factor of η². On well-shaped cells η is about four times the true error, and √0.1 · η is a little above it.
_CALIBRATION = 0.1
# With this weight, an error in the boundary values counts about as much as the energy that it brings in.
_BOUNDARY_VALUE_WEIGHT = 6.0


class ErrorEstimate(NamedTuple):
    """The error of a solution in the energy norm, as its residuals show it."""

    squares: Floats  #: (cells,): the estimate of the squared error on each cell
    diameters: Floats  #: (cells,): the longest edge of each cell
    energy: float  #: ∫ σ : ∇u + |c| u², the squared energy norm of u

    @property
    def relative(self) -> float:
        """The estimated error over the energy norm of u, and at most 1."""
        total = self.squares.sum()
        if total == 0:
            return 0.0
        return float(np.sqrt(total / max(self.energy, total)))


def estimate_error(equation: Equation, u: FEFunction) -> ErrorEstimate:
    """How far `u` is from the exact solution of `equation`. It is an estimate, and no bound."""
    residuals = _Residuals(equation, u)
    for group in u.space.degree_groups:
        residuals.add_cells(group)
    for natural in equation.natural:
        residuals.add_natural_condition(natural)
    for essential in equation.essential:
        residuals.add_essential_condition(essential)
    return ErrorEstimate(_CALIBRATION * residuals.squares(), residuals.diameters, residuals.energy)


class _FluxMaps(NamedTuple):
    """Linear maps from values at a cell's quadrature points, through the polynomial that fits them best in L².

    Going through a polynomial differentiates a varying material, and keeps a jump in it on its own side of a facet.
    """

    to_slopes: Floats  #: (d, q, q): to its derivatives along the edges from corner 0, at the same points
    to_traces: Floats  #: (d + 1, q', q): to its values on the facet opposite each corner

    @classmethod
    def of(cls, degree: int, cell_rule: Rule, facet_rule: Rule) -> "_FluxMaps":
        """The maps through the polynomials of `degree`."""
        num_corners = cell_rule.points.shape[1]
        exponents = bernstein.all_exponents(num_corners, degree)
        root_weights = np.sqrt(cell_rule.weights)
        weighted_basis = bernstein.basis(exponents, cell_rule.points) * root_weights
        to_coefficients = np.linalg.pinv(weighted_basis.T) * root_weights

        slopes = bernstein.slopes(exponents, cell_rule.points)
        facet_points = [np.insert(facet_rule.points, corner, 0, axis=1) for corner in range(num_corners)]
        traces = np.stack([bernstein.basis(exponents, points) for points in facet_points])
        return cls(slopes.swapaxes(1, 2) @ to_coefficients, traces.swapaxes(1, 2) @ to_coefficients)


class _Residuals:
    """The residuals of u in the cells and on the facets. Add the cells, then natural, then essential conditions."""

    def __init__(self, equation: Equation, u: FEFunction) -> None:
        self._equation = equation
        self._u = u
        dim = u.mesh.dim
        num_cells = len(u.mesh.cells)
        self._facet_rule = rule(dim - 1, 2 * u.degree + 2)
        #: (cells, d + 1): the facet opposite each corner.
        self._cell_facets = u.space.faces.of_cells(dim)[:, ::-1]
        #: (facets, q', k): the jump of σ·n, times the facet's area.
        self._jumps = np.zeros((self._cell_facets.max() + 1, len(self._facet_rule.weights), u.components))
        #: (cells,): ‖f + ∇·σ − β·∇u − cu‖², and a.
        self._interior_squares = np.zeros(num_cells)
        self._stiffness = np.zeros(num_cells)
        self.diameters = np.zeros(num_cells)
        self.energy = 0.0

    def add_cells(self, group: DegreeGroup) -> None:
        """Record the interior residuals of the cells of one degree, and add their fluxes to the jumps."""
        equation = self._equation
        dim = self._u.mesh.dim
        order = 2 * group.degree + 2 if equation.source.varies else 2 * group.degree
        cell_rule = rule(dim, order)
        flux_degree = group.degree if equation.material.varies else group.degree - 1
        maps = _FluxMaps.of(flux_degree, cell_rule, self._facet_rule)
        for batch in cell_batches(self._u.space, group, len(cell_rule.points) * dim * self._u.components):
            self._add_batch(batch, cell_rule, maps)

    def add_natural_condition(self, condition: NaturalCondition) -> None:
        """Subtract g − αu, the flux that is asked for, from the jumps on the condition's facets."""
        u = self._u
        points = self._facet_rule.points
        for batch in facet_batches(u.space, condition.facets):
            flux = condition.load(batch.corners, points, batch.group.cells, batch.normals)
            if condition.alpha is not None:
                alpha = batch.values(condition.alpha, points)
                flux = flux - alpha[..., None] * u.tabulate(batch.group, points)
            facets = u.space.faces.find(batch.group.nodes)
            self._jumps[facets] -= batch.times_volume(flux)

    def add_essential_condition(self, condition: EssentialCondition) -> None:
        """Where u is given any flux is right, so replace the jump by a·p/h times what u misses of its values."""
        u = self._u
        points = self._facet_rule.points
        for batch in facet_batches(u.space, condition.facets):
            cells = batch.group.cells
            given = condition.value.on(batch.corners, points, cells).reshape(len(cells), len(points), -1)
            missed = (given - u.tabulate(batch.group, points))[:, :, condition.component]
            penalty = _BOUNDARY_VALUE_WEIGHT * self._stiffness[cells] * batch.group.degree / self.diameters[cells]
            facets = u.space.faces.find(batch.group.nodes)
            self._jumps[facets, :, condition.component] = batch.times_volume(penalty[:, None] * missed)

    def squares(self) -> Floats:
        """(cells,): η²."""
        space = self._u.space
        mesh = space.mesh
        inverse_heights = np.linalg.norm(space.barycentric_gradients(np.arange(len(mesh.cells))), axis=2)
        areas = mesh.dim * mesh.volumes[:, None] * inverse_heights  # (cells, d + 1)
        stiffness_of_both_sides = np.bincount(self._cell_facets.ravel(), np.repeat(self._stiffness, mesh.dim + 1))
        mean_squares = (self._jumps**2).sum(axis=2) @ self._facet_rule.weights
        # The squared jumps carry the area twice, and an integral needs it once.
        facet_terms = (mean_squares / stiffness_of_both_sides)[self._cell_facets] / areas

        lengths = self.diameters / space.degrees
        return lengths**2 * self._interior_squares / self._stiffness + lengths * facet_terms.sum(axis=1)

    def _add_batch(self, batch: CellBatch, cell_rule: Rule, maps: _FluxMaps) -> None:
        """Record the interior residual, stiffness and diameter of each cell, and add its energy and its outflows."""
        equation = self._equation
        u = self._u
        points, weights = cell_rule
        tensor = batch.tensor(equation.material, points)
        gradients = u.tabulate_gradient(batch.group, points)  # (c, q, k, d)
        flux = np.einsum("cqabij,cqbj->cqai", tensor, gradients)
        reference_flux = batch.barycentric_gradients[:, None] @ np.moveaxis(flux, 1, -1)  # σ·∇λ_i as (c, k, d, q)

        energy_density = np.einsum("cqkd,cqkd->cq", flux, gradients)
        residual = np.tensordot(reference_flux, maps.to_slopes, ((2, 3), (0, 2))).swapaxes(1, 2)  # ∇·σ as (c, q, k)
        source = batch.values(equation.source, points)
        residual += source.reshape(*source.shape[:2], -1)
        if equation.convection is not None:
            velocity = batch.values(equation.convection, points)
            residual -= (gradients @ velocity[..., None])[..., 0]
        if equation.reaction is not None:
            reaction = batch.values(equation.reaction, points)
            values = u.tabulate(batch.group, points)
            residual -= reaction[..., None] * values
            energy_density += abs(reaction) * values[..., 0] ** 2

        cells = batch.group.cells
        self.energy += float(batch.volumes @ energy_density @ weights)
        self._interior_squares[cells] = batch.volumes * ((residual**2).sum(axis=2) @ weights)
        self._stiffness[cells] = np.einsum("cqaaii->cq", tensor).mean(axis=1) / (u.mesh.dim * u.components)
        self.diameters[cells] = _longest_edges(batch.corners)
        self._add_outflows(batch, reference_flux, maps)

    def _add_outflows(self, batch: CellBatch, reference_flux: Floats, maps: _FluxMaps) -> None:
        """Add area · σ·n to the jump on each facet of the cells. Opposite corner i, area · n is −d · volume · ∇λ_i."""
        toward_corner_0 = -reference_flux.sum(axis=2, keepdims=True)
        toward_corners = np.concatenate([toward_corner_0, reference_flux], axis=2)  # (c, k, d + 1, q)
        outflow_per_volume = toward_corners * -self._u.mesh.dim
        for corner, to_trace in enumerate(maps.to_traces):
            outflow = batch.times_volume(outflow_per_volume[:, :, corner])
            on_facet = np.tensordot(outflow, to_trace, (2, 1)).swapaxes(1, 2)
            np.add.at(self._jumps, self._cell_facets[batch.group.cells, corner], on_facet)


def _longest_edges(corners: Floats) -> Floats:
    """(c,): the diameter of each simplex with `corners` (c, d + 1, d)."""
    starts, ends = np.triu_indices(corners.shape[1], 1)
    return np.linalg.norm(corners[:, starts] - corners[:, ends], axis=2).max(axis=1)
