"""The terms of the weak form on each cell and facet, and the load vector. Shapes are as in `integration.batches`."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fem2relu.errors import SolveError
from fem2relu.fem import bernstein
from fem2relu.fem.expression import Expression
from fem2relu.pde.integration import Integrator, RuledGroup
from fem2relu.pde.integration.batches import CellBatch, FacetBatch, ReferenceForm, SimplexBatch
from fem2relu.pde.supg import StreamlineDiffusion, StreamlineTerms
from fem2relu.support.arrays import Floats, Ints


class CellTerms(NamedTuple):
    """∫ σ(u) : ∇v + (β·∇u) v + c u v on a batch of cells, in parts that treat a constant u differently."""

    batch: CellBatch
    #: (c or 1, q or 1, k, k, d, d): C. With the `stiffness` form it gives the first term.
    tensor: Floats
    stiffness: ReferenceForm
    #: (c, m, m): the other terms that read only derivatives of u, and those that read u itself. None if they are zero.
    transport: Floats | None
    mass: Floats | None
    #: Whether c is negative somewhere.
    has_negative_reaction: bool
    #: With convection. Its matrices are part of those above.
    streamline: StreamlineTerms | None

    def reference_tensor(self) -> Floats:
        """(c, q or 1, k, k, d, d): volume · ∇λ_r · C_ab ∇λ_s, the material's tensor on the reference simplex."""
        gradients = self.batch.barycentric_gradients
        if self.tensor.shape[:4] != (1, 1, 1, 1):
            gradients = gradients[:, None, None, None]
            return self.batch.times_volume(gradients) @ self.tensor @ gradients.swapaxes(-1, -2)
        # The commonest case. With the cells along the last axis, it is several times quicker.
        by_cell = np.ascontiguousarray(gradients.transpose(1, 2, 0))
        left = self.tensor[0, 0, 0, 0].T @ by_cell * self.batch.volumes
        return np.einsum("rjc,sjc->rsc", left, by_cell).transpose(2, 0, 1)[:, None, None, None]


def cell_terms(integrator: Integrator) -> Iterator[CellTerms]:
    """The terms on all cells, with streamline diffusion where convection dominates."""
    for ruled in integrator.cell_groups():
        yield from _terms_of_group(integrator, ruled)


def _terms_of_group(integrator: Integrator, ruled: RuledGroup) -> Iterator[CellTerms]:
    equation = integrator.equation
    points, weights = ruled.rule
    values = bernstein.basis(ruled.group.exponents, points)[None]
    slopes = bernstein.slopes(ruled.group.exponents, points)
    stiffness_form = ReferenceForm(slopes, slopes, weights)
    transport_form = ReferenceForm(values, slopes, weights)
    mass_form = ReferenceForm(values, values, weights)
    supg = None if equation.convection is None else StreamlineDiffusion(equation, ruled.group, ruled.rule)

    num_functions = len(ruled.group.exponents)
    for batch in ruled.cell_batches(equation.components**2 * num_functions * max(num_functions, len(points))):
        tensor = batch.tensor(equation.material)
        if batch.group.degree == 1:
            # The gradients of hats are constant on a cell, so only the mean of C counts.
            tensor = batch.mean(tensor)[:, None]
        transport = mass = reaction = streamline = None
        if equation.reaction is not None:
            reaction = batch.values(equation.reaction)
            mass = mass_form.element_matrices(batch.times_volume(reaction)[..., None, None])
        if equation.convection is not None and supg is not None:
            velocity = batch.in_reference_basis(batch.values(equation.convection))
            transport = transport_form.element_matrices(batch.times_volume(velocity)[:, :, None])
            streamline = supg.terms(batch, velocity, reaction)
            transport += streamline.transport
            mass = None if mass is None else mass + streamline.mass
        is_negative = reaction is not None and _is_negative(batch, reaction)
        yield CellTerms(batch, tensor, stiffness_form, transport, mass, is_negative, streamline)


def _is_negative(batch: SimplexBatch, values: Floats) -> bool:
    """Whether data are negative somewhere. A projection of positive data overshoots, so there only its mean counts."""
    return bool((values if batch.projector is None else batch.mean(values)).min() < 0)


def robin_terms(integrator: Integrator) -> Iterator[tuple[FacetBatch, Floats]]:
    """∫ α u v on all facets with a Robin condition: batches, each with its matrices (c, m, m)."""
    for condition in integrator.equation.natural:
        if condition.alpha is None:
            continue
        for batch in integrator.facet_batches(condition.facets, condition.value, condition.alpha):
            alphas = batch.values(condition.alpha)
            _require_not_negative(condition.alpha, batch, alphas)
            values = bernstein.basis(batch.group.exponents, batch.rule.points)[None]
            mass_form = ReferenceForm(values, values, batch.rule.weights)
            yield batch, mass_form.element_matrices(batch.times_volume(alphas)[..., None, None])


def _require_not_negative(alpha: Expression, batch: FacetBatch, values: Floats) -> None:
    if _is_negative(batch, values):
        raise SolveError(f"{alpha.what} is {values.min():g}. In A∇u·n + αu = g it must not be negative.")


def load_vector(integrator: Integrator, extra_order: int = 0) -> Floats:
    """(unknowns + 1, k): ∫ f v, ∫ g v over the facets and the point loads, by rules with `extra_order` to spare."""
    equation = integrator.equation
    load = np.zeros((integrator.space.size + 1, equation.components))
    if not equation.source.is_zero:
        for ruled in integrator.cell_groups(extra_order):
            weighted_test = bernstein.basis(ruled.group.exponents, ruled.rule.points) * ruled.rule.weights
            for cells in ruled.cell_batches(len(ruled.rule.points)):
                _add_element_loads(load, cells, weighted_test, cells.values(equation.source))
    for condition in equation.natural:
        for facets in integrator.facet_batches(
            condition.facets, condition.value, condition.alpha, extra_order=extra_order
        ):
            weighted_test = bernstein.basis(facets.group.exponents, facets.rule.points) * facets.rule.weights
            _add_element_loads(load, facets, weighted_test, facets.load(condition))
    if equation.point_loads is not None:
        equation.point_loads.add_to(load, integrator.space)
    return load


def _add_element_loads(load: Floats, batch: SimplexBatch, weighted_test: Floats, values: Floats) -> None:
    """Add the integrals of `values` (c or 1, q or 1, ...) times each shape function to `load`.

    `weighted_test` (m, q) holds the shape functions at the quadrature points, times the weights.
    """
    values = values.reshape(*values.shape[:2], -1)
    if values.shape[1] == 1:
        weighted_test = weighted_test.sum(axis=1, keepdims=True)
    for component in range(load.shape[1]):
        add_at(load[:, component], batch.group.unknowns, batch.times_volume(values[:, :, component] @ weighted_test.T))


def add_at(vector: Floats, rows: Ints, values: Floats) -> None:
    """Add `values` to `vector` at `rows` of the same shape, which may repeat. numpy is quick only with flat ones."""
    np.add.at(vector, rows.ravel(), values.ravel())


def system_rows(unknowns: Ints, components: int) -> Ints:
    """(c, k, m): the row i·k + a of the system for component a of each of `unknowns` (c, m)."""
    return unknowns[:, None] * np.int32(components) + np.arange(components, dtype=np.int32)[:, None]
