"""The pressure of nearly incompressible cells, which keeps their displacement from locking.

There p = λ div u is an unknown of its own, so that σ = 2μ ε + p I. It is positive in tension. The system becomes

    ∫ 2μ ε(u) : ε(v) + ∫ p div v = load,        ∫ q div u − ∫ p q / λ = 0,

which stays well posed as λ grows without bound. p is continuous within each material, and one degree below u: these
are the elements of Taylor and Hood. Degree 1 takes a linear p too, with the stabilization of Dohrmann and Bochev.

Shapes are as in `integration.batches`, with m' shape functions of the pressure.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fem2relu.fem import bernstein
from fem2relu.fem.expression import points_in_faces
from fem2relu.fem.space import Space
from fem2relu.pde.element_terms import system_rows
from fem2relu.pde.equation import Equation
from fem2relu.pde.free_motions import bodies_joined_by_facets
from fem2relu.pde.integration.batches import CellBatch, ReferenceForm
from fem2relu.pde.materials import ElasticSolid
from fem2relu.support.arrays import Bools, Floats, Ints

# The two sides of a facet are different materials if log μ or λ / (λ + 2μ) differs by more than this.
_MATERIAL_JUMP = 0.01
# Each side is sampled this far from the facet, in barycentric terms. That is well past the rounding of a mesh file.
_BESIDE_FACET = 1e-3


class PressureMatrices(NamedTuple):
    """The element matrices of those c cells of a batch that have a pressure."""

    displacements: Ints  #: (c, k·m): the rows of the system for u
    pressures: Ints  #: (c, m'): the numbers of the pressure's unknowns
    divergence: Floats  #: (c, m', k·m): ∫ q div u
    compliance: Floats  #: (c, m', m'): ∫ p q / λ, with the stabilization
    #: (c, m', m'): ∫ p q / 2μ plus the compliance, which is close to what eliminating u leaves of the system.
    schur: Floats


class PressureSpace:
    """The unknowns of the pressure, for displacements in `space`."""

    def __init__(self, equation: Equation, material: ElasticSolid, space: Space) -> None:
        self._material = material
        self._space = Space(space.mesh, np.maximum(space.degrees - 1, 1))
        #: (cells,): cells of different zones share no unknown.
        _, self._zones = bodies_joined_by_facets(space.mesh, is_parted=_pressure_jumps(equation, material, space))
        keys = []
        nodes = []
        for group in self._space.degree_groups:
            some = group.part(np.flatnonzero(material.has_pressure[group.cells]))
            keys.append(self._keys_of(some.cells, some.unknowns).ravel())
            nodes.append(np.repeat(some.nodes[:, 0], some.unknowns.shape[1]))
        self._keys, first = np.unique(np.concatenate(keys), return_index=True)
        self.size = len(self._keys)
        #: (size,): a node of a cell that has the unknown.
        self.nodes = np.concatenate(nodes)[first]
        #: (size,): whether each stands for the shape functions that cells lack, and so must be zero.
        self.is_spare = self._keys % (self._space.size + 1) == self._space.size

    @classmethod
    def of(cls, equation: Equation, space: Space) -> "PressureSpace | None":
        """The space for `equation`, or None if no cell is nearly incompressible."""
        material = equation.material
        if isinstance(material, ElasticSolid) and material.has_pressure.any():
            return cls(equation, material, space)
        return None

    def element_matrices(self, batch: CellBatch) -> Iterator[PressureMatrices]:
        """The matrices of the cells of `batch` that have a pressure, if any has."""
        for rows, exponents, numbers in self.shape_functions(batch.group.cells):
            yield self._matrices(batch, rows, exponents, numbers)

    def _matrices(self, batch: CellBatch, rows: Ints, exponents: Ints, numbers: Ints) -> PressureMatrices:
        points, weights = batch.rule
        values = bernstein.basis(exponents, points)
        on_reference = (values * weights) @ bernstein.slopes(batch.group.exponents, points).swapaxes(1, 2)  # (d, m', m)
        gradients = batch.times_volume(batch.barycentric_gradients)[rows]
        divergence = np.einsum("cra,rqm->cqam", gradients, on_reference, optimize=True)

        over_lambda, over_mu = np.moveaxis(batch.times_volume(self.compliances(batch))[rows], -1, 0)[..., None, None]
        mass = ReferenceForm(values[None], values[None], weights)
        compliance = mass.element_matrices(over_lambda)
        if batch.group.degree == 1:
            deviations = values - (values @ weights)[:, None]
            compliance += ReferenceForm(deviations[None], deviations[None], weights).element_matrices(over_mu)

        return PressureMatrices(
            system_rows(batch.group.unknowns[rows], gradients.shape[2]).reshape(len(rows), -1),
            numbers,
            divergence.reshape(*numbers.shape, -1),
            compliance,
            schur=mass.element_matrices(over_mu / 2) + compliance,
        )

    def compliances(self, batch: CellBatch) -> Floats:
        """(c or 1, q or 1, 2): 1/λ and 1/μ at the points of the batch's rule."""
        lame_parameters = batch.of_material(self._material, self._material.lame_parameters, batch.rule.points)
        # A point between the samples that classed its cell may have an ordinary λ, or none.
        return 1 / np.maximum(lame_parameters, lame_parameters[..., 1:])

    def shape_functions(self, cells: Ints) -> Iterator[tuple[Ints, Ints, Ints]]:
        """For each degree of the pressure in `cells`: the places (c,), exponents (m', d + 1) and numbers (c, m')."""
        places = np.flatnonzero(self._material.has_pressure[cells])
        if not len(places):
            return
        for group, entries, rows in self._space.by_degree(cells[places]):
            keys = self._keys_of(cells[places[entries]], group.unknowns[rows])
            yield places[entries], group.exponents, np.searchsorted(self._keys, keys).astype(np.int32)

    def _keys_of(self, cells: Ints, unknowns: Ints) -> Ints:
        """(c, m'): one integer for each pair of a zone and an unknown of the continuous space."""
        return self._zones[cells, None].astype(np.int64) * (self._space.size + 1) + unknowns


class PressureField(NamedTuple):
    """A pressure that has been solved for."""

    space: PressureSpace
    coefficients: Floats

    def evaluate(self, cells: Ints, barycentric: Floats) -> Floats:
        """(n,): the values at `barycentric` (n, d + 1), over the rising corners of `cells`. Zero if there is none."""
        values = np.zeros(len(cells))
        for rows, exponents, numbers in self.space.shape_functions(cells):
            values[rows] = np.einsum(
                "nm,mn->n", self.coefficients[numbers], bernstein.basis(exponents, barycentric[rows])
            )
        return values

    def tabulate_with_strain(self, batch: CellBatch) -> tuple[Floats, Floats]:
        """(c, q) each: p at the points of the batch's rule, and the change of volume p / λ that it stands for."""
        values = np.zeros((len(batch.volumes), len(batch.rule.points)))
        for rows, exponents, numbers in self.space.shape_functions(batch.group.cells):
            values[rows] = self.coefficients[numbers] @ bernstein.basis(exponents, batch.rule.points)
        return values, values * self.space.compliances(batch)[..., 0]


def _pressure_jumps(equation: Equation, material: ElasticSolid, space: Space) -> Bools:
    """(cells, d + 1): whether p may jump across the facet opposite each corner, as `mesh.cells` orders them.

    It does where the material changes, and where a condition acts on an interface.
    """
    mesh = space.mesh
    facets = space.faces.of_cells(mesh.dim)[:, ::-1]
    jumps = np.zeros(facets.max() + 1, bool)
    for facet_set in [support.facets for support in equation.essential] + [load.facets for load in equation.natural]:
        jumps[space.faces.find(facet_set.nodes(mesh))] = True
    if not material.is_constant:
        beside_facets = np.where(np.eye(mesh.dim + 1), _BESIDE_FACET, (1 - _BESIDE_FACET) / mesh.dim)
        x = points_in_faces(mesh.points[space.faces.corners], beside_facets).reshape(-1, mesh.dim)
        cells = np.repeat(np.arange(len(mesh.cells)), mesh.dim + 1)
        lame_lambda, lame_mu = material.lame_parameters(x, cells).T
        # What matters of λ is the ratio λ / (λ + 2μ), which is all but 1 for any nearly incompressible material.
        for samples in (np.log(lame_mu), lame_lambda / (lame_lambda + 2 * lame_mu)):
            on_one_side = np.empty(len(jumps))
            on_one_side[facets.ravel()] = samples
            jumps[facets.ravel()[abs(samples - on_one_side[facets.ravel()]) > _MATERIAL_JUMP]] = True
    return np.take_along_axis(jumps[facets], np.argsort(space.faces.order, axis=1), axis=1)
