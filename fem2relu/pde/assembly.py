"""From an equation and a space to a linear system."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from fem2relu.errors import SolveError
from fem2relu.fem import bernstein
from fem2relu.fem.quadrature import rule
from fem2relu.fem.space import Space
from fem2relu.pde.element_terms import CellTerms, add_at, cell_terms, load_vector, robin_terms, system_rows
from fem2relu.pde.equation import Equation
from fem2relu.pde.essential_values import essential_values
from fem2relu.pde.integration import Integrator
from fem2relu.pde.integration.batches import SimplexBatch
from fem2relu.pde.pressure import PressureMatrices, PressureSpace
from fem2relu.support.arrays import Bools, Floats, Ints, batches

# Entries wait at 16 bytes each until they are summed, so this many take 512 MiB. Fewer would need more sparse sums.
_MAX_WAITING_ENTRIES = 2**25
# A part is loosely held if a load moves it this many times further than it deforms it.
_LOOSE = 1e3
# From this contrast on, a stiff part may be loosely held by a soft one.
_LOOSE_CONTRAST = 1e6
# The orders that the rule of the load gains then, since its error of quadrature moves such a part as far as any load.
_ORDERS_FOR_LOOSE_PARTS = 8
# Up to this degree the coefficients of a function are at most about ten times its values.
_LOW_DEGREE = 3

OVERFLOW = "The linear system overflows. State the problem in units that keep its numbers moderate."


@dataclass
class SystemTraits:
    """What assembly has seen of the data, as far as it bears on the system's condition."""

    #: (cells,): the size of the entries of each cell's stiffness matrix.
    cell_stiffness: Floats
    #: (cells,): whether a reaction or a Robin condition acts on the cell, so that adding a constant to u is felt.
    is_anchored: Bools
    #: The range of the material's moduli, over all cells and directions. The least may be understated.
    least_modulus: float = np.inf
    largest_modulus: float = 0.0
    has_negative_reaction: bool = False
    #: The largest cell Péclet number, as in `supg`, and that of the whole domain. Zero without convection.
    peclet: float = 0.0
    domain_peclet: float = 0.0
    #: Whether some part may be held so loosely that the least net load moves it far.
    has_loose_parts: bool = False

    @property
    def contrast(self) -> float:
        return self.largest_modulus / self.least_modulus if self.least_modulus > 0 else np.inf

    @property
    def convection_dominates(self) -> bool:
        """Whether streamline diffusion was added in some cell."""
        return self.peclet > 1


class LinearSystem(NamedTuple):
    """matrix · x = load where x is not fixed, and x = fixed_values where it is. Vectors have the shape (n,).

    Component a of unknown i of the space has the row i·k + a. One spare unknown follows. It is fixed at zero, and
    collects the shape functions that a cell lacks because a neighbour has a lower degree. The pressures come last.
    """

    integrator: Integrator
    matrix: sp.csr_array
    load: Floats
    is_fixed: Bools
    fixed_values: Floats  #: zero where x is not fixed
    #: The matrix times the constant 1 of a scalar problem, without the rounding of the terms that cancel.
    anchoring: Floats
    traits: SystemTraits
    #: For nearly incompressible cells, with a definite matrix that is close to the pressure's Schur complement.
    pressure: PressureSpace | None = None
    schur: sp.csr_array | None = None

    @property
    def equation(self) -> Equation:
        return self.integrator.equation

    @property
    def space(self) -> Space:
        return self.integrator.space

    @property
    def num_hat_rows(self) -> int:
        """The rows of the nodal values, which come first."""
        return len(self.space.mesh.points) * self.equation.components

    @property
    def first_pressure_row(self) -> int:
        return (self.space.size + 1) * self.equation.components

    def coefficients(self, x: Floats) -> Floats:
        """(unknowns + 1, k): a view of the part of x that belongs to u."""
        return x[: self.first_pressure_row].reshape(-1, self.equation.components)

    def size_of(self, x: Floats) -> float:
        """The largest value of the function x, at the nodes and at points inside the cells.

        At a low degree the coefficients stand in for that. At a high one they can be far larger than their sum.
        """
        if self.space.degree <= _LOW_DEGREE:
            return float(abs(x[: self.first_pressure_row]).max())
        sizes = [abs(x[: self.num_hat_rows]).max()]
        for group in self.space.degree_groups:
            if group.degree > 1:
                shapes = bernstein.basis(group.exponents, rule(self.space.mesh.dim, 2 * group.degree).points)
                for rows in batches(len(group.cells), shapes.shape[1]):
                    on_cells = self.coefficients(x).take(group.unknowns[rows], axis=0)
                    sizes.append(abs(np.tensordot(on_cells, shapes, (1, 0))).max())
        return float(np.max(sizes))

    def row_sizes(self, matrix: sp.csr_array) -> Floats:
        """(n,): the size of each diagonal entry of `matrix`, and for a pressure that of the Schur complement."""
        sizes = abs(matrix.diagonal())
        if self.schur is not None:
            sizes[self.first_pressure_row :] = self.schur.diagonal()
        return np.where(sizes > 0, sizes, 1)

    def rigid_motions(self) -> Floats:
        """(n, motions): the fields that have no flux, as in `Equation.rigid_motions`."""
        at_nodes = self.equation.rigid_motions().reshape(self.num_hat_rows, -1)
        return np.pad(at_nodes, ((0, len(self.load) - self.num_hat_rows), (0, 0)))

    def nodes_of_rows(self) -> Ints:
        """(n,): for each row, a node at which its basis function lives."""
        nodes = np.zeros(self.space.size + 1, np.int64)
        nodes[: len(self.space.mesh.points)] = np.arange(len(self.space.mesh.points))
        for modes in self.space.modes():
            nodes[modes.unknowns] = modes.nodes[:, :1]
        of_displacements = np.repeat(nodes, self.equation.components)
        return of_displacements if self.pressure is None else np.append(of_displacements, self.pressure.nodes)


def assemble(integrator: Integrator) -> LinearSystem:
    """The Galerkin system of the integrator's equation and space, with streamline diffusion where it is needed."""
    assembler = _Assembler(integrator)
    for terms in cell_terms(integrator):
        assembler.add_cells(terms)
    for facets, matrices in robin_terms(integrator):
        assembler.add_robin_term(facets, matrices)
    system = assembler.finished()
    if not (np.isfinite(system.matrix.data).all() and np.isfinite(system.load).all()):
        raise SolveError(OVERFLOW)
    return system


class _Assembler:
    """The parts of a `LinearSystem` that grow as cells and facets are added."""

    def __init__(self, integrator: Integrator) -> None:
        self._integrator = integrator
        equation, space = integrator.equation, integrator.space
        self._components = equation.components
        self._pressure = PressureSpace.of(equation, space)
        self._first_pressure_row = (space.size + 1) * equation.components
        num_pressures = 0 if self._pressure is None else self._pressure.size
        self._matrix = _MatrixSum(self._first_pressure_row + num_pressures)
        self._schur = _MatrixSum(num_pressures)
        self._load, self._anchoring = np.zeros((2, self._first_pressure_row + num_pressures))
        self._traits = SystemTraits(np.zeros(len(space.mesh.cells)), np.zeros(len(space.mesh.cells), bool))

    def add_cells(self, terms: CellTerms) -> None:
        batch = terms.batch
        reference_tensor = terms.reference_tensor()
        matrices = terms.stiffness.element_matrices(reference_tensor)  # (c, k, k, m, m)
        if terms.transport is not None:
            matrices[:, 0, 0] += terms.transport
        if terms.mass is not None:
            matrices[:, 0, 0] += terms.mass
            self._add_anchoring(batch, terms.mass)
        if terms.streamline is not None and isinstance(terms.streamline.load, np.ndarray):
            add_at(self._load, batch.group.unknowns, terms.streamline.load)
        rows = system_rows(batch.group.unknowns, self._components)
        self._matrix.add(rows[:, :, None, :, None], rows[:, None, :, None, :], matrices)
        if self._pressure is not None:
            for pressure_matrices in self._pressure.element_matrices(batch):
                self._add_pressure(pressure_matrices)
        self._note_traits(terms, reference_tensor)

    def add_robin_term(self, facets: SimplexBatch, matrices: Floats) -> None:
        self._matrix.add(facets.group.unknowns[:, :, None], facets.group.unknowns[:, None], matrices)
        self._add_anchoring(facets, matrices)

    def finished(self) -> LinearSystem:
        """The system, with its load and its essential conditions."""
        traits = self._traits
        anchoring = abs(self._anchoring).sum()
        is_loose = not self._integrator.equation.essential and 0 < _LOOSE * anchoring < traits.cell_stiffness.max()
        traits.has_loose_parts = is_loose or traits.contrast > _LOOSE_CONTRAST
        load = load_vector(self._integrator, _ORDERS_FOR_LOOSE_PARTS * traits.has_loose_parts)
        self._load[: load.size] += load.ravel()

        is_fixed, fixed_values = essential_values(self._integrator)
        schur = None
        if self._pressure is not None:
            is_fixed = np.append(is_fixed, self._pressure.is_spare)
            fixed_values = np.pad(fixed_values, (0, self._pressure.size))
            schur = self._schur.total()
        matrix = self._matrix.total()
        return LinearSystem(
            self._integrator, matrix, self._load, is_fixed, fixed_values, self._anchoring, traits, self._pressure, schur
        )

    def _add_anchoring(self, batch: SimplexBatch, matrices: Floats) -> None:
        """Note what terms that read u itself, with `matrices` (c, m, m), make of the constant 1."""
        num_hats = batch.corners.shape[1]
        add_at(self._anchoring, batch.group.unknowns, np.einsum("cij->ci", matrices[:, :, :num_hats]))
        self._traits.is_anchored[batch.group.cells] |= matrices[:, 0, 0] != 0

    def _add_pressure(self, matrices: PressureMatrices) -> None:
        numbers = matrices.pressures
        rows = numbers[:, :, None] + np.int32(self._first_pressure_row)
        self._matrix.add(rows, matrices.displacements[:, None], matrices.divergence)
        self._matrix.add(matrices.displacements[:, None], rows, matrices.divergence)
        self._matrix.add(rows, rows.swapaxes(1, 2), -matrices.compliance)
        self._schur.add(numbers[:, :, None], numbers[:, None], matrices.schur)

    def _note_traits(self, terms: CellTerms, reference_tensor: Floats) -> None:
        traits = self._traits
        batch = terms.batch
        traits.cell_stiffness[batch.group.cells] = batch.mean(np.einsum("cqaaii->cq", reference_tensor))
        # Gershgorin's bounds for the eigenvalues of C_00, which in elasticity are μ and λ + 2μ.
        moduli = batch.mean(terms.tensor[:, :, 0, 0])
        diagonal = np.einsum("cii->ci", moduli)
        row_sums = np.einsum("cij->ci", abs(moduli))
        traits.least_modulus = min(traits.least_modulus, float((2 * diagonal - row_sums).min()))
        traits.largest_modulus = max(traits.largest_modulus, float(row_sums.max()))
        traits.has_negative_reaction |= terms.has_negative_reaction
        if terms.streamline is not None:
            traits.peclet = max(traits.peclet, terms.streamline.peclet)
            extent = self._integrator.space.mesh.sorted.extent
            traits.domain_peclet = max(traits.domain_peclet, terms.streamline.peclet_per_length * extent)


class _MatrixSum:
    """A square sparse sum of element matrices."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._sum: sp.csr_array | None = None
        #: The values, rows and columns of the entries that are not yet in the sum.
        self._waiting: list[tuple[Floats, Ints, Ints]] = []
        self._num_waiting = 0

    def add(self, rows: Ints, columns: Ints, matrices: Floats) -> None:
        """Add the entries `matrices` at `rows` and `columns`, which broadcast to their shape."""
        if self._num_waiting > _MAX_WAITING_ENTRIES:
            self.total()
        rows, columns = np.broadcast_arrays(rows, columns)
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
