"""The residual estimate of the error in the energy norm, cell by cell.

For a cell of diameter h and degree p,

    η² = (h/p)² ‖f + ∇·σ − β·∇u − cu‖² / a  +  Σ over its facets of (h/p) ‖jump of σ·n‖² / (a + a').

a is the stiffness of the cell, the mean diagonal entry of the material's tensor. a' is that of the cell across the
facet, or 0. So equal cells share a jump in halves, and between unequal ones the stiffer weighs it. On the boundary the
jump is what σ·n misses of its condition.

Data that are narrower than a cell enter by their projections, and what those leave out is added to the squares. A cell
that holds two materials counts as wrong by the energy that is at stake in it.

Around a point load the energy is infinite, from 2D on. There both η² and the energy are weighted by a power of the
distance to the load, as Agnelli, Garau and Morin do.

Shapes are as in `integration.batches`, with q' quadrature points on a facet.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fem2relu.fem import bernstein
from fem2relu.fem.expression import Expression
from fem2relu.fem.function import FEFunction
from fem2relu.fem.mesh import barycentric_in_cells
from fem2relu.fem.quadrature import Rule, rule
from fem2relu.pde.boundary_conditions import EssentialCondition, FacetSet, NaturalCondition
from fem2relu.pde.integration import Integrator, RuledGroup
from fem2relu.pde.integration.batches import CellBatch, FacetBatch
from fem2relu.pde.point_loads import PointLoads
from fem2relu.pde.pressure import PressureField
from fem2relu.support.arrays import Floats, Ints

# The factor of η². On well-shaped cells η is about four times the true error, and √0.1 · η is a little above it.
_CALIBRATION = 0.1
# With this weight, an error in the boundary values counts about as much as the energy that it brings in.
_BOUNDARY_VALUE_WEIGHT = 6.0
# A material whose harmonic and arithmetic means differ by less than this share is one that the residuals follow.
_SAME_MEANS = 0.05
# A point this close to a node, in barycentric terms, is at the node. Meshers leave errors of about 1e-12.
_AT_NODE = 1e-9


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


def estimate_error(integrator: Integrator, u: FEFunction, pressure: PressureField | None) -> ErrorEstimate:
    """How far `u` is from the exact solution of the integrator's equation. It is an estimate, and no bound."""
    equation = integrator.equation
    residuals = _Residuals(integrator, u, pressure)
    # A source that is constant on each cell does not need the two orders that the rules keep for data.
    extra_order = 0 if equation.source.varies else -2
    # Data with a pole are the same on every scale, so the fixed rule shows their size, and their squares may diverge.
    for ruled in integrator.cell_groups(extra_order, resolves_poles=False):
        residuals.add_cells(ruled)
    if equation.point_loads is not None:
        residuals.add_point_loads(equation.point_loads)
    for natural in equation.natural:
        residuals.add_natural_condition(natural)
    for essential in equation.essential:
        residuals.add_essential_condition(essential)

    energies = residuals.energies
    squares = _CALIBRATION * residuals.squares() + _mixed_cell_squares(integrator, energies)
    if equation.point_loads is not None:
        weights = equation.point_loads.damping(u.mesh.points, u.mesh)[u.mesh.cells].max(axis=1)
        squares, energies = weights * squares, weights * energies
    return ErrorEstimate(squares, residuals.diameters, float(energies.sum()))


def _mixed_cell_squares(integrator: Integrator, energies: Floats) -> Floats:
    """(cells,): the energy at stake where the material's means differ. It is as dense as in any cell around."""
    mesh = integrator.space.mesh
    ratios = integrator.harmonic_over_arithmetic
    mixed = np.flatnonzero(ratios < 1 - _SAME_MEANS)
    squares = np.zeros(len(ratios))
    if len(mixed):
        densities = np.zeros(len(mesh.points))
        np.maximum.at(densities, mesh.cells.ravel(), np.repeat(energies / mesh.volumes, mesh.dim + 1))
        squares[mixed] = (1 - ratios[mixed]) * mesh.volumes[mixed] * densities[mesh.cells[mixed]].max(axis=1)
    return squares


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

    def __init__(self, integrator: Integrator, u: FEFunction, pressure: PressureField | None) -> None:
        self._integrator = integrator
        self._equation = integrator.equation
        self._u = u
        self._pressure = pressure
        dim = u.mesh.dim
        num_cells = len(u.mesh.cells)
        self._facet_order = 2 * u.degree + 2
        self._facet_rule = rule(dim - 1, self._facet_order)
        #: (cells, d + 1): the facet opposite each corner.
        self._cell_facets = u.space.faces.of_cells(dim)[:, ::-1]
        #: (facets, q', k): the jump of σ·n, times the facet's area.
        self._jumps = np.zeros((self._cell_facets.max() + 1, len(self._facet_rule.weights), u.components))
        #: (facets, k): the mean square of what projections have left out of that.
        self._oscillations = np.zeros((len(self._jumps), u.components))
        #: (cells,): ‖f + ∇·σ − β·∇u − cu‖², and a.
        self._interior_squares = np.zeros(num_cells)
        self._stiffness = np.zeros(num_cells)
        self.diameters = np.zeros(num_cells)
        self.energies = np.zeros(num_cells)

    def add_cells(self, ruled: RuledGroup) -> None:
        """Record the interior residuals of cells with one degree and rule, and add their fluxes to the jumps."""
        degree = ruled.group.degree
        # At degree 1 a pressure is linear too.
        is_of_full_degree = self._equation.material.varies or (self._pressure is not None and degree == 1)
        maps = _FluxMaps.of(degree if is_of_full_degree else degree - 1, ruled.rule, self._facet_rule)
        for batch in ruled.cell_batches(len(ruled.rule.points) * self._u.mesh.dim * self._u.components):
            self._add_batch(batch, maps)

    def add_natural_condition(self, condition: NaturalCondition) -> None:
        """Subtract g − αu, the flux that is asked for, from the jumps on the condition's facets."""
        alpha = condition.alpha

        def asked_flux(points: Floats, cells: Ints) -> Floats:
            values = condition.value.at(points, cells).reshape(len(points), -1)
            return values if alpha is None else values - alpha.at(points, cells)[:, None] * self._u_at(points, cells)

        for batch, facets in self._facet_batches(condition.facets, condition.value, alpha):
            flux = batch.load(condition)
            if alpha is not None:
                flux = flux - batch.values(alpha)[..., None] * self._u.tabulate(batch.group, batch.rule.points)
            self._jumps[facets] -= batch.times_volume(flux)
            if batch.projector is not None:
                shares = batch.normals**2 if condition.is_pressure else 1
                self._oscillations[facets] += batch.volumes[:, None] ** 2 * shares * batch.oscillation(asked_flux)

    def add_essential_condition(self, condition: EssentialCondition) -> None:
        """Where u is given any flux is right, so replace the jump by a·p/h times what u misses of its values."""
        component = condition.component
        for batch, facets in self._facet_batches(condition.facets, condition.value):
            cells = batch.group.cells
            given = batch.values(condition.value)
            missed = given.reshape(*given.shape[:2], -1) - self._u.tabulate(batch.group, batch.rule.points)
            penalty = _BOUNDARY_VALUE_WEIGHT * self._stiffness[cells] * batch.group.degree / self.diameters[cells]
            self._jumps[facets, :, component] = batch.times_volume(penalty[:, None] * missed[:, :, component])
            self._oscillations[facets, component] = 0
            if batch.projector is not None:
                left_out = batch.oscillation(condition.value.at).reshape(len(cells), -1)[:, component]
                self._oscillations[facets, component] = batch.times_volume(penalty) ** 2 * left_out

    def add_point_loads(self, loads: PointLoads) -> None:
        """Count each load as if it were spread over its cell. In 1D, one at a node is a jump of the flux instead."""
        mesh = self._u.mesh
        is_at_node = (loads.barycentric.max(axis=1) > 1 - _AT_NODE) & (mesh.dim == 1)
        nodes = mesh.cells[loads.cells, loads.barycentric.argmax(axis=1)]
        np.subtract.at(self._jumps, nodes[is_at_node], loads.values[is_at_node, None])
        squares = (loads.values**2).sum(axis=1) / mesh.volumes[loads.cells]
        np.add.at(self._interior_squares, loads.cells, squares * ~is_at_node)

    def squares(self) -> Floats:
        """(cells,): η²."""
        space = self._u.space
        mesh = space.mesh
        inverse_heights = np.linalg.norm(space.barycentric_gradients(np.arange(len(mesh.cells))), axis=2)
        areas = mesh.dim * mesh.volumes[:, None] * inverse_heights  # (cells, d + 1)
        stiffness_of_both_sides = np.bincount(self._cell_facets.ravel(), np.repeat(self._stiffness, mesh.dim + 1))
        mean_squares = (self._jumps**2).sum(axis=2) @ self._facet_rule.weights + self._oscillations.sum(axis=1)
        # The squared jumps carry the area twice, and an integral needs it once.
        facet_terms = (mean_squares / stiffness_of_both_sides)[self._cell_facets] / areas

        lengths = self.diameters / space.degrees
        return lengths**2 * self._interior_squares / self._stiffness + lengths * facet_terms.sum(axis=1)

    def _facet_batches(
        self, facets: FacetSet, value: Expression, alpha: Expression | None = None
    ) -> Iterator[tuple[FacetBatch, Ints]]:
        """The batches of a condition, with the rule of the jumps, and the numbers of their facets."""
        for batch in self._integrator.facet_batches(
            facets, value, alpha, order=self._facet_order, resolves_poles=False
        ):
            yield batch, self._u.space.faces.find(batch.group.nodes)

    def _add_batch(self, batch: CellBatch, maps: _FluxMaps) -> None:
        """Record the interior residual, energy, stiffness and diameter of each cell, and add its outflows."""
        equation = self._equation
        u = self._u
        points = batch.rule.points
        cells = batch.group.cells
        tensor = batch.tensor(equation.material)
        gradients = u.tabulate_gradient(batch.group, points)  # (c, q, k, d)
        flux = np.einsum("cqabij,cqbj->cqai", tensor, gradients)
        self._stiffness[cells] = batch.mean(np.einsum("cqaaii->cq", tensor)) / (u.mesh.dim * u.components)
        self.diameters[cells] = _longest_edges(batch.corners)
        energy_density = np.einsum("cqkd,cqkd->cq", flux, gradients)
        if self._pressure is not None:
            pressure, strain = self._pressure.tabulate_with_strain(batch)
            flux += np.multiply.outer(pressure, np.eye(u.mesh.dim))
            energy_density += pressure * strain
            # Where there is a pressure, div u should be its strain. The cell's a and h/p turn that into a residual.
            mismatch = (np.einsum("cqii->cq", gradients) - strain) * pressure.any(axis=1, keepdims=True)
            scale = self._stiffness[cells] * batch.group.degree / self.diameters[cells]
            self._interior_squares[cells] = batch.volumes * scale**2 * batch.mean(mismatch**2)
        reference_flux = batch.barycentric_gradients[:, None] @ np.moveaxis(flux, 1, -1)  # σ·∇λ_i as (c, k, d, q)

        residual = np.tensordot(reference_flux, maps.to_slopes, ((2, 3), (0, 2))).swapaxes(1, 2)  # ∇·σ as (c, q, k)
        source = batch.values(equation.source)
        residual += source.reshape(*source.shape[:2], -1)
        if equation.convection is not None:
            residual -= (gradients @ batch.values(equation.convection)[..., None])[..., 0]
        if equation.reaction is not None:
            reaction = batch.values(equation.reaction)
            values = u.tabulate(batch.group, points)
            residual -= reaction[..., None] * values
            energy_density += abs(reaction) * values[..., 0] ** 2

        mean_squares = batch.mean((residual**2).sum(axis=2))
        if batch.projector is not None:
            mean_squares += batch.oscillation(self._lower_order_residual).sum(axis=1)
        self._interior_squares[cells] += batch.volumes * mean_squares
        self.energies[cells] = batch.volumes * abs(batch.mean(energy_density))
        self._add_outflows(batch, reference_flux, maps)

    def _lower_order_residual(self, points: Floats, cells: Ints) -> Floats:
        """(n, k): f − β·∇u − cu at points (n, d) that lie in `cells`."""
        equation = self._equation
        residual = equation.source.at(points, cells).reshape(len(points), -1)
        if equation.convection is not None:
            gradients = self._u.evaluate_gradient(cells, barycentric_in_cells(self._u.mesh, points, cells))
            residual = residual - np.einsum("nd,nd->n", equation.convection.at(points, cells), gradients)[:, None]
        if equation.reaction is not None:
            residual = residual - equation.reaction.at(points, cells)[:, None] * self._u_at(points, cells)
        return residual

    def _u_at(self, points: Floats, cells: Ints) -> Floats:
        """(n, k): u at points (n, d) that lie in `cells`."""
        return self._u.evaluate(cells, barycentric_in_cells(self._u.mesh, points, cells)).reshape(len(points), -1)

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
