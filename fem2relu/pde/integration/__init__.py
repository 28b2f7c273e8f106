"""Integrals of an equation's data over the cells and facets of a space, however narrow the data are.

Most simplices take one fixed rule. On the others, which `survey` finds, `subdivision` replaces the data by the
polynomials that have the same integrals against the shape functions. `batches` then treats both kinds alike.
`poles` refuses the loads that no subdivision can integrate.
"""

from collections.abc import Iterable, Iterator
from copy import copy
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fem2relu.errors import LimitError
from fem2relu.fem.expression import Expression, points_in_faces
from fem2relu.fem.quadrature import Rule, rule
from fem2relu.fem.space import DegreeGroup, Space
from fem2relu.pde.boundary_conditions import FacetSet
from fem2relu.pde.equation import Equation
from fem2relu.pde.integration.batches import CellBatch, FacetBatch, Projector
from fem2relu.pde.integration.poles import refuse_strong_poles
from fem2relu.pde.integration.subdivision import CutSimplices
from fem2relu.pde.integration.survey import Integrand, Simplices, Survey, probe_points, survey
from fem2relu.support.arrays import Bools, Floats, Ints, batches

#: The most entries of all element matrices together. Their sum then fits 32-bit indices.
MAX_ENTRIES = 10**9
# A rule with n orders to spare for the data follows exp(t) to about 1e-5 on a range of t that is n times this.
_SPAN_PER_ORDER = 0.7


class RuledGroup(NamedTuple):
    """Cells or facets of one degree that share a rule. If they are cut, `projector` has a row for each."""

    space: Space
    group: DegreeGroup
    rule: Rule
    projector: Projector | None

    def cell_batches(self, numbers_per_cell: int) -> Iterator[CellBatch]:
        """The cells, in batches that fit the processor's cache if the caller works on `numbers_per_cell`."""
        mesh = self.space.mesh
        for rows in batches(len(self.group.cells), numbers_per_cell):
            some = self.group.part(rows)
            yield CellBatch(
                some,
                corners=mesh.points.take(some.nodes, axis=0),
                volumes=mesh.volumes[some.cells],
                rule=self.rule,
                projector=self.projector and self.projector.part(rows),
                barycentric_gradients=self.space.barycentric_gradients(some.cells)[:, 1:],
            )


class Integrator:
    """How the data of `equation` are integrated in `space`.

    All data on one simplex share its points, so terms that cancel in the equation cancel in the system too.
    """

    def __init__(self, equation: Equation, space: Space) -> None:
        _require_room(space, equation.components)
        self.equation = equation
        self.space = space
        mesh = space.mesh
        cells = Simplices(mesh, space.faces.corners, np.arange(len(mesh.cells)), mesh.volumes, self._span())
        lower_order = [term for term in (equation.convection, equation.reaction) if term is not None]
        # An interface between wide parts keeps the fixed rule. Integrated exactly, the sliver that a curved interface
        # leaves in a cell beside it would make all of that cell stiff.
        parameters = equation.material.parameters
        rough_material = _surveys([Integrand(data, is_material=True) for data in parameters], cells)
        rough_inverse = _surveys([Integrand(parameters[0], is_material=True, is_inverse=True)], cells)
        of_material, is_stiff = _narrow(rough_material, cells)
        of_inverse, is_soft = _narrow(rough_inverse, cells)
        of_lower_order, _ = _narrow(_surveys(map(Integrand, lower_order), cells), cells)
        of_source = _surveys([Integrand(equation.source)], cells)

        surveys = of_inverse + of_material + of_lower_order + of_source
        self._cells = CutSimplices(cells, surveys) if surveys else None
        self._projects_material = bool(of_material or of_inverse)
        self._projects_coefficients = self._projects_material or any(term.varies for term in lower_order)
        self._has_rough_material = np.zeros(len(mesh.cells), bool)
        for found in rough_material + rough_inverse:
            self._has_rough_material |= found.bounds.roughness > 0
        #: (cells,) each: whether the material has a soft part that is narrower than the cell, or else a stiff one.
        self.has_thin_soft_part = is_soft
        self.has_thin_stiff_part = is_stiff & ~is_soft
        #: (cells,): factors for the material, if it is not to be taken as it is.
        self._softening: Floats | None = None
        #: By the values of their conditions.
        self._facets: dict[Expression, CutSimplices | None] = {}
        for load, cut in self._cut_loads():
            refuse_strong_poles(cut, load, equation.is_given_at_nodes())

    def cell_groups(self, extra_order: int = 0, *, resolves_poles: bool = True) -> Iterator[RuledGroup]:
        """All cells. Their rules are exact for two shape functions times a quadratic, with `extra_order` to spare."""
        for group in self.space.degree_groups:
            order = 2 * group.degree + 2 + extra_order
            degree = 2 * group.degree if self._projects_coefficients else group.degree
            is_cut = _is_cut(self._cells, group.cells, resolves_poles)
            yield from self._parted(group, is_cut, self._cells, group.cells, order, degree)

    def facet_batches(
        self,
        facets: FacetSet,
        value: Expression,
        alpha: Expression | None = None,
        *,
        extra_order: int = 0,
        order: int | None = None,
        resolves_poles: bool = True,
    ) -> Iterator[FacetBatch]:
        """The facets of a condition with this `value` and `alpha`. Rules are as for cells, or all of one `order`."""
        space = self.space
        subdivision = self._facet_subdivision(facets, value, alpha)
        for group, opposite in space.traces(facets.cells, facets.opposite):
            rows = facets.rows_of(group.cells, opposite, space.mesh)
            degree = 2 * group.degree if alpha is not None and alpha.varies and order is None else group.degree
            is_cut = _is_cut(subdivision, rows, resolves_poles)
            own_order = 2 * group.degree + 2 + extra_order if order is None else order
            for part in self._parted(group, is_cut, subdivision, rows, own_order, degree):
                # The gradient of the opposite corner's coordinate points inward, and its length is 1 over the height.
                inward = space.barycentric_gradients(part.group.cells)[:, opposite]
                inverse_heights = np.linalg.norm(inward, axis=1)
                yield FacetBatch(
                    part.group,
                    corners=space.mesh.points[part.group.nodes],
                    volumes=space.mesh.dim * space.mesh.volumes[part.group.cells] * inverse_heights,
                    rule=part.rule,
                    projector=part.projector,
                    normals=-inward / inverse_heights[:, None],
                )

    @cached_property
    def harmonic_over_arithmetic(self) -> Floats:
        """(cells,): the ratio of the material's two means where it is rough, and 1 elsewhere."""
        mesh = self.space.mesh
        ratios = np.ones(len(mesh.cells))
        modulus = self.equation.material.parameters[0]

        def diagonal_and_inverse(points: Floats, cells: Ints) -> Floats:
            values = modulus.at(points, cells)
            diagonal = np.einsum("nii->ni", values) if values.ndim == 3 else np.outer(values, np.ones(points.shape[1]))
            return np.stack([diagonal, 1 / diagonal], axis=1)

        rough = np.flatnonzero(self._has_rough_material)
        is_cut = _is_cut(self._cells, rough, resolves_poles=True) & self._projects_material
        if self._cells is not None and is_cut.any():
            means = self._cells.projected(diagonal_and_inverse, rough[is_cut], degree=0, order=0)[:, 0]
            ratios[rough[is_cut]] = 1 / means.prod(axis=1).max(axis=1)
        if len(whole := rough[~is_cut]):
            x = points_in_faces(mesh.points[mesh.cells[whole]], probe_points(mesh.dim + 1))
            samples = diagonal_and_inverse(x.reshape(-1, mesh.dim), np.repeat(whole, x.shape[1]))
            ratios[whole] = 1 / samples.reshape(*x.shape[:2], 2, -1).mean(axis=1).prod(axis=1).max(axis=1)
        return ratios

    def softened(self, is_chosen: Bools) -> "Integrator":
        """The same, with the material's harmonic mean in the cells that `is_chosen` (cells,) marks."""
        factors = np.where(is_chosen, self.harmonic_over_arithmetic, 1)
        other = copy(self)
        other._softening = factors
        return other

    def is_cut(self, facets: FacetSet, value: Expression) -> bool:
        """Whether the fixed rule fails to follow the `value` of a condition on some of its `facets`."""
        subdivision = self._facet_subdivision(facets, value, None)
        return subdivision is not None and bool(subdivision.is_cut.any())

    def load_error(self) -> float:
        """The likely error of the total load that is due to subdivision. Zero if the fixed rules follow the loads."""
        return sum((cut.errors.get(load, 0.0) for load, cut in self._cut_loads()), 0.0)

    def _cut_loads(self) -> Iterator[tuple[Expression, CutSimplices]]:
        """The source and the values of natural conditions, if some of their simplices are cut."""
        if self._cells is not None:
            yield self.equation.source, self._cells
        for condition in self.equation.natural:
            if cut := self._facet_subdivision(condition.facets, condition.value, condition.alpha):
                yield condition.value, cut

    def _span(self, cells: Ints | slice = slice(None)) -> Floats:
        """What the rule of each cell can follow. Beside one shape function it has the degree and 2 orders to spare."""
        return _SPAN_PER_ORDER * (self.space.degrees[cells] + 2)

    def _facet_subdivision(self, facets: FacetSet, value: Expression, alpha: Expression | None) -> CutSimplices | None:
        if value not in self._facets:
            self._facets[value] = None
            integrands = [Integrand(data) for data in (alpha, value) if data is not None and data.varies]
            if integrands:
                mesh = self.space.mesh
                simplices = Simplices(
                    mesh, facets.nodes(mesh), facets.cells, self._areas(facets), self._span(facets.cells)
                )
                surveys = _surveys(integrands, simplices)
                self._facets[value] = CutSimplices(simplices, surveys) if surveys else None
        return self._facets[value]

    def _areas(self, facets: FacetSet) -> Floats:
        mesh = self.space.mesh
        inward = self.space.barycentric_gradients(facets.cells)[np.arange(len(facets.cells)), facets.opposite]
        return mesh.dim * mesh.volumes[facets.cells] * np.linalg.norm(inward, axis=1)

    def _parted(
        self, group: DegreeGroup, is_cut: Bools, subdivision: CutSimplices | None, rows: Ints, order: int, degree: int
    ) -> Iterator[RuledGroup]:
        """The simplices of `group` that are whole, and those that are cut, whose data are projected to `degree`."""
        dim = group.exponents.shape[1] - 1
        if subdivision is None or not is_cut.any():
            yield RuledGroup(self.space, group, rule(dim, order), None)
            return
        if not is_cut.all():
            yield RuledGroup(self.space, group.part(np.flatnonzero(~is_cut)), rule(dim, order), None)
        order = max(order, 2 * degree)
        projector = Projector(subdivision, rows[is_cut], degree, order, self._projects_material, self._softening)
        yield RuledGroup(self.space, group.part(np.flatnonzero(is_cut)), rule(dim, order), projector)


def _require_room(space: Space, components: int) -> None:
    """Refuse a system that is too large, before any of it is computed."""
    entries = sum(len(group.cells) * (components * len(group.exponents)) ** 2 for group in space.degree_groups)
    if entries > MAX_ENTRIES:
        raise LimitError(
            f"The element matrices have {entries:,} entries, past the limit of {MAX_ENTRIES:,}. "
            "Lower the degree or coarsen the mesh."
        )


def _surveys(integrands: Iterable[Integrand], simplices: Simplices) -> list[Survey]:
    """The surveys of those integrands that are rough somewhere."""
    return [found for integrand in integrands if (found := survey(integrand, simplices))]


def _narrow(surveys: list[Survey], cells: Simplices) -> tuple[list[Survey], Bools]:
    """Those of the surveys whose data are narrow somewhere, and (cells,) where."""
    narrow_surveys = []
    is_narrow = np.zeros(len(cells.cells), bool)
    for found in surveys:
        if len(narrow_cells := found.narrow_cells(cells.mesh)):
            narrow_surveys.append(found)
            is_narrow[narrow_cells] = True
    return narrow_surveys, is_narrow


def _is_cut(subdivision: CutSimplices | None, rows: Ints, resolves_poles: bool) -> Bools:
    """(rows,): whether the data on each simplex are projected."""
    if subdivision is None:
        return np.zeros(len(rows), bool)
    return subdivision.is_cut[rows] & (resolves_poles | ~subdivision.has_pole[rows])
