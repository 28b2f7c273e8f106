"""Named boundaries and regions, carried from the file's cells and points to those of the clean mesh."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fem2relu.fem.mesh import Mesh
from fem2relu.fem.origin import Origin
from fem2relu.geometry.topology import first_equal
from fem2relu.io.meshes.contents import NOTHING, CellBlock, Part
from fem2relu.support.arrays import Floats, Ints
from fem2relu.support.ragged import Ragged
from fem2relu.support.text import listed


@dataclass(frozen=True)
class Parts:
    """Each part of the file with its cells, with its facets, and with its nodes, where it has any."""

    regions: list[tuple[Part, Ints]]
    boundaries: list[tuple[Part, Ints]]
    node_sets: list[tuple[Part, Ints]]
    names: list[str]

    def mesh(self, points: Floats, cells: Ints, origin: Origin) -> Mesh:
        """The mesh with its parts. A set of nodes names the boundary facets that have all their nodes in it."""
        regions = {name: _distinct(members) for name, members in _by_name(self.regions).items()}
        boundaries = {name: _distinct_rows(facets) for name, facets in _by_name(self.boundaries).items()}
        mesh = Mesh(points, cells, boundaries=boundaries, regions=regions, origin=origin)
        sets = {name: nodes for name, nodes in _by_name(self.node_sets).items() if name not in boundaries}
        # Meshers give a region's name to the set of its nodes too.
        whole = [name for name in sets if name in regions and np.isin(cells[regions[name]], sets[name]).all()]
        sets = {name: nodes for name, nodes in sets.items() if name not in whole}
        masks = {name: np.isin(mesh.boundary_facets, nodes).all(axis=1) for name, nodes in sets.items()}
        if tests := {name: lambda _, mask=mask: mask for name, mask in masks.items() if mask.any()}:
            mesh = mesh.with_boundaries(tests)
        lost = [name for name in self.names if name not in mesh.boundaries and name not in regions]
        notes = [f"Left out groups that hold no cell or facet of the mesh: {listed(lost)}."] if lost else []
        mesh.origin = replace(
            origin,
            region_numbers=_numbers(self.regions),
            boundary_numbers=_numbers(self.node_sets + self.boundaries),
            notes=(*origin.notes, *notes),
        )
        return mesh


def named_parts(parts: Sequence[Part], ids: Ints, fate: Ints, facets: Sequence[CellBlock], node_of: Ints) -> Parts:
    """Simplex i comes from the file's cell ids[i] and becomes cell fate[i]; point j becomes node_of[j]. −1 is none."""
    found = Parts([], [], [], list(dict.fromkeys(part.name for part in parts if part.name)))
    if not parts:
        return found
    rows = np.concatenate([block.nodes for block in facets] or [NOTHING[:, None]])
    facet_ids = np.concatenate([block.ids for block in facets] or [NOTHING])
    count = 1 + max(table.max(initial=0) for table in (ids, facet_ids, *(part.cells for part in parts)))
    cells_of, facets_of = (
        Ragged.of(np.bincount(owners, minlength=count), np.argsort(owners, kind="stable"))
        for owners in (ids, facet_ids)
    )
    for part in parts:
        cells, sides, nodes = fate[cells_of.take(part.cells).items], rows[facets_of.take(part.cells).items], part.nodes
        nodes = node_of[nodes[(nodes >= 0) & (nodes < len(node_of))]]
        members = cells[cells >= 0], sides[(sides >= 0).all(axis=1)], nodes[nodes >= 0]
        for kind, some in zip((found.regions, found.boundaries, found.node_sets), members, strict=True):
            if len(some):
                kind.append((part, some))
    return found


def _name(part: Part) -> str:
    return part.name or str(part.number)


def _by_name(parts: list[tuple[Part, Ints]]) -> dict[str, Ints]:
    groups = defaultdict(list)
    for part, members in parts:
        groups[_name(part)].append(members)
    return {name: np.concatenate(members) for name, members in groups.items()}


def _numbers(parts: list[tuple[Part, Ints]]) -> dict[int, str]:
    return {part.number: _name(part) for part, _ in parts if part.number is not None}


def _distinct(members: Ints) -> Ints:
    members = np.sort(members)
    return members[np.r_[True, members[1:] != members[:-1]]]


def _distinct_rows(facets: Ints) -> Ints:
    small = np.unique(facets, return_inverse=True)[1].reshape(facets.shape)
    return facets[first_equal(small) == np.arange(len(facets))]
