"""Essential and natural boundary conditions, and the facets that each holds on."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fem2relu.errors import InputError
from fem2relu.fem.expression import Expression, ExpressionLike
from fem2relu.fem.mesh import Mesh
from fem2relu.geometry.topology import facet_hosts
from fem2relu.support.arrays import Bools, Ints
from fem2relu.support.text import place


class FacetSet(NamedTuple):
    """Facets of a mesh, each given as a cell and the corner of that cell which lies opposite."""

    name: str  #: for messages
    cells: Ints  #: (facets,)
    opposite: Ints  #: (facets,), with the corners of a cell counted in rising order of their nodes

    @classmethod
    def of(cls, mesh: Mesh, name: str, nodes: Ints) -> "FacetSet":
        """The facets with these nodes (facets, d), each once, in the order of their cells."""
        cells, opposite = facet_hosts(mesh.cells, nodes, len(mesh.points))
        if not len(cells) or cells.min() < 0:
            raise InputError(f"The boundary {name} is empty, or has facets that are not sides of the mesh's cells.")
        distinct = np.unique(cls(name, cells, opposite)._keys(mesh))
        cells, opposite = np.divmod(distinct, mesh.dim + 1)
        return cls(name, cells, opposite)

    def nodes(self, mesh: Mesh) -> Ints:
        """(facets, d): the nodes of each facet, rising."""
        on_facet = np.arange(mesh.dim + 1) != self.opposite[:, None]
        return np.sort(mesh.cells[self.cells], axis=1)[on_facet].reshape(-1, mesh.dim)

    def is_in(self, other: "FacetSet", mesh: Mesh) -> Bools:
        """(facets,): whether each facet also belongs to `other`."""
        return np.isin(self._keys(mesh), other._keys(mesh))

    def rows_of(self, cells: Ints, opposite: int, mesh: Mesh) -> Ints:
        """(cells,): the places in this set of the facets of `cells` that lie opposite one corner."""
        return np.searchsorted(self._keys(mesh), FacetSet(self.name, cells, np.full(len(cells), opposite))._keys(mesh))

    def _keys(self, mesh: Mesh) -> Ints:
        """(facets,): one integer for each pair of a cell and a corner."""
        return self.cells * (mesh.dim + 1) + self.opposite


class EssentialCondition(NamedTuple):
    """One component of u equals the same component of `value` on `facets`: a Dirichlet condition or a support."""

    facets: FacetSet
    component: int
    value: Expression


class NaturalCondition(NamedTuple):
    """σ·n + αu = g on `facets`: a Neumann or Robin condition, a traction or a pressure."""

    facets: FacetSet
    #: g, or for a pressure the number p in g = −p·n.
    value: Expression
    #: α, for a Robin condition.
    alpha: Expression | None = None
    is_pressure: bool = False


def assign_facets(mesh: Mesh, **conditions: ExpressionLike | None) -> dict[str, list[tuple[FacetSet, ExpressionLike]]]:
    """For each kind of condition, such as `dirichlet`, the sets of facets that it holds on, with the data of each.

    A mapping names its boundaries. A plain value holds on all of the boundary that no mapping names.
    """
    assigned = {kind: list(_named_boundaries(mesh, data)) for kind, data in conditions.items()}
    plain = {kind: data for kind, data in conditions.items() if data is not None and not isinstance(data, Mapping)}
    if len(plain) > 1:
        raise InputError(f"{' and '.join(plain)} each claim the whole boundary. Name the parts that they hold on.")
    for kind, data in plain.items():
        named = [facets for pairs in assigned.values() for facets, _ in pairs]
        rest = _rest_of_boundary(mesh, named)
        if not len(rest.cells):
            raise InputError(f"The other conditions leave no boundary for {kind}. Name the part that it holds on.")
        assigned[kind].append((rest, data))
    return assigned


def refuse_overlap(
    mesh: Mesh, essential: Sequence[EssentialCondition], natural: Sequence[NaturalCondition], components: int
) -> None:
    """Refuse a natural condition on a facet where every component of u is given, since it would have no effect."""
    for load in natural:
        is_given = np.zeros((components, len(load.facets.cells)), bool)
        for support in essential:
            is_given[support.component] |= load.facets.is_in(support.facets, mesh)
            if is_given.all(axis=0).any():
                raise InputError(
                    f"u is given on {support.facets.name} and a flux or load on {load.facets.name}, which share "
                    "facets. Keep one condition on each facet."
                )


def refuse_pressure_inside(mesh: Mesh, facets: FacetSet) -> None:
    """Refuse a pressure on facets between two cells. They have no outer normal to give its direction."""
    opposite_corners = np.argsort(mesh.cells[facets.cells])[np.arange(len(facets.cells)), facets.opposite]
    is_inside = mesh.neighbours[facets.cells, opposite_corners] >= 0
    if is_inside.any():
        where = place(mesh.points[facets.nodes(mesh)[is_inside.argmax()]].mean(axis=0))
        raise InputError(
            f"The pressure on {facets.name} has no direction at {where}, since cells lie on both sides. "
            "Inside the mesh, give a traction."
        )


def _named_boundaries(mesh: Mesh, data: ExpressionLike | None) -> Iterator[tuple[FacetSet, ExpressionLike]]:
    """Each boundary that a mapping names, alone or in a tuple, with its data. Other data name none."""
    if not isinstance(data, Mapping):
        return
    for key, value in data.items():
        names = key if isinstance(key, tuple) else (key,)
        for name in names:
            yield FacetSet.of(mesh, repr(name), mesh.boundary(name)), value


def _rest_of_boundary(mesh: Mesh, named: Sequence[FacetSet]) -> FacetSet:
    """The facets of the boundary that are in none of `named`."""
    whole = FacetSet.of(mesh, "the boundary", mesh.boundary_facets)
    is_left = np.ones(len(whole.cells), bool)
    for facets in named:
        is_left &= ~whole.is_in(facets, mesh)
    return FacetSet(whole.name, whole.cells[is_left], whole.opposite[is_left])
