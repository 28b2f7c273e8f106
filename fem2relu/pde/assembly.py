"""From an equation and a space to a linear system. Shapes are as in `integration`."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from fem2relu.errors import LimitError, SolveError
from fem2relu.fem import bernstein
from fem2relu.fem.expression import Expression
from fem2relu.fem.interpolation import interpolant
from fem2relu.fem.space import DegreeGroup, Space
from fem2relu.pde.boundary_conditions import FacetSet
from fem2relu.pde.equation import Equation
from fem2relu.pde.integration import CellBatch, ReferenceForm, SimplexBatch, cell_batches, facet_batches, rule_for
from fem2relu.pde.supg import StreamlineDiffusion
from fem2relu.support.arrays import Bools, Floats, Ints

#: The most entries of all element matrices together. Their sum then fits 32-bit indices.
MAX_ENTRIES = 10**9
# Entries wait at 16 bytes each until they are summed, so this many take 512 MiB. Fewer would need more sparse sums.
_MAX_WAITING_ENTRIES = 2**25


class LinearSystem(NamedTuple):
    """matrix · x = load where x is not fixed, and x = fixed_values where it is.

    x has a row for each unknown of the space, and one spare row at the end. That one is fixed at zero, and collects
    the shape functions that a cell lacks because a neighbour has a lower degree.
    """

    matrix: sp.csr_array  #: component a of unknown i has the row and the column i·k + a
    load: Floats  #: (unknowns + 1, k)
    is_fixed: Bools  #: (unknowns + 1, k)
    fixed_values: Floats  #: (unknowns + 1, k), zero where x is not fixed
    #: (cells,): whether a reaction or a Robin condition acts on the cell, so that adding a constant to u is felt.
    is_anchored: Bools
    #: The largest cell Péclet number, as in `supg`. Zero without convection.
    peclet: float

    @property
    def convection_dominates(self) -> bool:
        """Whether streamline diffusion was added in some cell."""
        return self.peclet > 1


def assemble(equation: Equation, space: Space) -> LinearSystem:
    """The Galerkin system of `equation` in `space`, with streamline diffusion where convection dominates."""
    _require_room(space, equation.components)
    is_fixed, fixed_values = _essential_values(equation, space)
    assembler = _Assembler(equation, space)
    for group in space.degree_groups:
        assembler.add_cells(group)
    for condition in equation.natural:
        if condition.alpha is not None:
            assembler.add_robin_term(condition.facets, condition.alpha)
    matrix = assembler.matrix.total()
    return LinearSystem(matrix, assembler.load, is_fixed, fixed_values, assembler.is_anchored, assembler.peclet)


def load_vector(equation: Equation, space: Space, extra_order: int = 0) -> Floats:
    """(unknowns + 1, k): ∫ f v over the cells plus ∫ g v over the facets, by rules with `extra_order` to spare."""
    load = np.zeros((space.size + 1, equation.components))
    if not equation.source.is_zero:
        for group in space.degree_groups:
            points, weights = rule_for(group, extra_order)
            weighted_test = bernstein.basis(group.exponents, points) * weights
            for cells in cell_batches(space, group, len(points)):
                _add_element_loads(load, cells, weighted_test, cells.values(equation.source, points))
    for condition in equation.natural:
        for facets in facet_batches(space, condition.facets):
            points, weights = rule_for(facets.group, extra_order)
            weighted_test = bernstein.basis(facets.group.exponents, points) * weights
            values = condition.load(facets.corners, points, facets.group.cells, facets.normals)
            _add_element_loads(load, facets, weighted_test, values)
    return load


def _add_element_loads(load: Floats, batch: SimplexBatch, weighted_test: Floats, values: Floats) -> None:
    """Add the integrals of `values` (c or 1, q or 1, ...) times each shape function to `load`.

    `weighted_test` (m, q) holds the shape functions at the quadrature points, times the weights.
    """
    values = values.reshape(*values.shape[:2], -1)
    if values.shape[1] == 1:
        weighted_test = weighted_test.sum(axis=1, keepdims=True)
    for component in range(load.shape[1]):
        element_loads = batch.times_volume(values[:, :, component] @ weighted_test.T)
        np.add.at(load[:, component], batch.group.unknowns.ravel(), element_loads.ravel())


def _require_room(space: Space, components: int) -> None:
    """Refuse a system that is too large, before any of it is computed."""
    entries = sum(len(group.cells) * (components * len(group.exponents)) ** 2 for group in space.degree_groups)
    if entries > MAX_ENTRIES:
        raise LimitError(
            f"The element matrices have {entries:,} entries, past the limit of {MAX_ENTRIES:,}. "
            "Lower the degree or coarsen the mesh."
        )


def _essential_values(equation: Equation, space: Space) -> tuple[Bools, Floats]:
    """`is_fixed` and `fixed_values` of the system, by interpolation. Where two conditions meet, the later one holds."""
    is_fixed = np.zeros((space.size + 1, equation.components), bool)
    values = np.zeros(is_fixed.shape)
    for facets, component, value in equation.essential:
        on_facets = np.zeros(space.size + 1, bool)
        for group, _ in space.traces(facets.cells, facets.opposite):
            on_facets[group.unknowns] = True
        rows = np.flatnonzero(on_facets[:-1])
        is_fixed[rows, component] = True
        if value.is_zero:
            values[rows, component] = 0
        else:
            coefficients = interpolant(space, value, on_facets).reshape(space.size, -1)
            values[rows, component] = coefficients[rows, component]
    is_fixed[-1] = True
    return is_fixed, values


class _Assembler:
    """The parts of a `LinearSystem` that grow as cells and facets are added."""

    def __init__(self, equation: Equation, space: Space) -> None:
        self._equation = equation
        self._space = space
        self.matrix = _MatrixSum(space.size + 1, equation.components)
        self.load = load_vector(equation, space)
        self.is_anchored = np.zeros(len(space.mesh.cells), bool)
        self.peclet = 0.0

    def add_cells(self, group: DegreeGroup) -> None:
        """Add ∫ σ(u) : ∇v + (β·∇u) v + c u v over the cells of one degree."""
        equation = self._equation
        points, weights = rule_for(group)
        values = bernstein.basis(group.exponents, points)[None]
        slopes = bernstein.slopes(group.exponents, points)
        stiffness = ReferenceForm(slopes, slopes, weights)
        transport = ReferenceForm(values, slopes, weights)
        mass = ReferenceForm(values, values, weights)
        supg = None if equation.convection is None else StreamlineDiffusion(equation, group)

        num_functions = len(group.exponents)
        numbers_a_cell = equation.components**2 * num_functions * max(num_functions, len(points))
        for batch in cell_batches(self._space, group, numbers_a_cell):
            matrices = stiffness.element_matrices(self._reference_tensor(batch, points, weights))  # (c, k, k, m, m)
            scalar_matrices = matrices[:, 0, 0]  # A view. Only scalar problems have the other terms.
            if equation.convection is not None:
                velocity = batch.in_reference_basis(batch.values(equation.convection, points))
                scalar_matrices += transport.element_matrices(batch.times_volume(velocity)[:, :, None])
            if equation.reaction is not None:
                reaction = batch.times_volume(batch.values(equation.reaction, points))
                scalar_matrices += mass.element_matrices(reaction[..., None, None])
                self.is_anchored[batch.group.cells] = reaction.any(axis=1)
            if supg is not None:
                batch_peclet = supg.add(batch, scalar_matrices, self.load[:, 0])
                self.peclet = max(self.peclet, batch_peclet)
            self.matrix.add(batch.group.unknowns, matrices)

    def add_robin_term(self, facets: FacetSet, alpha: Expression) -> None:
        """Add ∫ α u v over the facets."""
        for batch in facet_batches(self._space, facets):
            points, weights = rule_for(batch.group)
            alphas = batch.values(alpha, points)
            if alphas.min() < 0:
                raise SolveError(f"{alpha.what} is {alphas.min():g}. In A∇u·n + αu = g it must not be negative.")
            self.is_anchored[batch.group.cells] |= alphas.any(axis=1)
            values = bernstein.basis(batch.group.exponents, points)[None]
            mass = ReferenceForm(values, values, weights)
            self.matrix.add(batch.group.unknowns, mass.element_matrices(batch.times_volume(alphas)[..., None, None]))

    def _reference_tensor(self, batch: CellBatch, points: Floats, weights: Floats) -> Floats:
        """(c, q or 1, k, k, d, d): volume · ∇λ_r · C_ab ∇λ_s, the material's tensor on the reference simplex."""
        tensor = batch.tensor(self._equation.material, points)
        if batch.group.degree == 1 and tensor.shape[1] > 1:
            # The gradients of hats are constant on a cell, so only the mean of C counts.
            tensor = np.tensordot(weights, tensor, (0, 1))[:, None]
        gradients = batch.barycentric_gradients[:, None, None, None]
        return batch.times_volume(gradients) @ tensor @ gradients.swapaxes(-1, -2)


class _MatrixSum:
    """A sparse sum of element matrices. Component a of unknown i has the row and the column i·k + a."""

    def __init__(self, num_unknowns: int, components: int) -> None:
        self._components = components
        self._size = num_unknowns * components
        self._sum: sp.csr_array | None = None
        #: The values, rows and columns of the entries that are not yet in the sum.
        self._waiting: list[tuple[Floats, Ints, Ints]] = []
        self._num_waiting = 0

    def add(self, unknowns: Ints, matrices: Floats) -> None:
        """Add element matrices (c, k, k, m, m), or (c, m, m) for one component, at their `unknowns` (c, m)."""
        if self._num_waiting > _MAX_WAITING_ENTRIES:
            self.total()
        k = self._components
        indices = unknowns[:, None] * np.int32(k) + np.arange(k, dtype=np.int32)[:, None]  # (c, k, m)
        rows, columns = np.broadcast_arrays(indices[:, :, None, :, None], indices[:, None, :, None, :])
        self._waiting.append((matrices.ravel(), rows.ravel(), columns.ravel()))
        self._num_waiting += rows.size

    def total(self) -> sp.csr_array:
        """Move the waiting entries into the sum, and return it. Some must be waiting."""
        values, rows, columns = map(np.concatenate, zip(*self._waiting, strict=True))
        self._waiting = []
        self._num_waiting = 0
        added = sp.coo_array((values, (rows, columns)), (self._size, self._size)).tocsr()
        self._sum = added if self._sum is None else self._sum + added
        return self._sum
