"""Carrying a file's physical groups over to the clean mesh, as its named regions and boundaries."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fem2relu.fem.mesh import Mesh
from fem2relu.fem.origin import Origin
from fem2relu.geometry.cell_blocks import CellBlock
from fem2relu.geometry.topology import facet_hosts, first_equal
from fem2relu.io.contents.grouping import distinct_indices, rows_by_number
from fem2relu.io.contents.raw_mesh import NO_INDICES, PhysicalGroup
from fem2relu.support.arrays import Floats, Ints, offsets
from fem2relu.support.text import counted, listed

#: Groups, each with its cells, facets or nodes in the clean mesh.
_GroupMembers = list[tuple[PhysicalGroup, Ints]]


class CleanNumbering(NamedTuple):
    """What the cells and points of a file have become in the clean mesh. −1 stands for a point that is gone."""

    #: (cells,): the id of the file's cell that each cell of the clean mesh is, or was cut from.
    cell_ids: Ints
    #: (repeated cells, 2): the id of each, and that of the cell that stands for it.
    repeated_ids: Ints
    #: The file's cells of one dimension less, as simplices with the clean mesh's node numbers.
    facets: Sequence[CellBlock]
    #: The node of the clean mesh that each point of the file has become.
    node_of_point: Ints


def mesh_with_groups(
    points: Floats,
    cells: Ints,
    origin: Origin,
    groups: Sequence[PhysicalGroup],
    numbering: CleanNumbering,
    *,
    cracks: bool,
) -> Mesh:
    """The validated mesh, in which groups of cells are regions, and groups of facets or of nodes are boundaries."""
    cell_groups, facet_groups, node_groups = _members(groups, numbering)
    facet_groups, notes = _without_false_facets(facet_groups, cells, len(points))
    regions = {name: distinct_indices(members) for name, members in _by_name(cell_groups).items()}
    boundaries = {name: _distinct_facets(facets) for name, facets in _by_name(facet_groups).items()}
    mesh = Mesh(points, cells, boundaries=boundaries, regions=regions, origin=origin, cracks=cracks)

    node_sets = {}
    for name, nodes in _by_name(node_groups).items():
        # Meshers give a region's name to the set of its nodes too.
        repeats_region = name in regions and np.isin(cells[regions[name]], nodes).all()
        if name not in boundaries and not repeats_region:
            node_sets[name] = nodes
    mesh = _with_node_sets(mesh, node_sets)

    names = dict.fromkeys(group.name for group in groups if group.name)
    left_out = [name for name in names if name not in mesh.boundaries and name not in regions]
    if left_out:
        notes.append(f"Left out groups that hold no cell or facet of the mesh: {listed(left_out)}.")
    mesh.origin = replace(
        origin,
        region_numbers=_names_by_number(cell_groups),
        boundary_numbers=_names_by_number(node_groups + facet_groups),
        notes=(*origin.notes, *notes),
    )
    return mesh


def _members(
    groups: Sequence[PhysicalGroup], numbering: CleanNumbering
) -> tuple[_GroupMembers, _GroupMembers, _GroupMembers]:
    """The groups that have cells in the clean mesh, those that have facets, and those that have nodes."""
    if not groups:
        return [], [], []
    all_facets = np.concatenate([facets.nodes for facets in numbering.facets] or [NO_INDICES[:, None]])
    facet_ids = np.concatenate([facets.ids for facets in numbering.facets] or [NO_INDICES])
    all_ids = [numbering.cell_ids, numbering.repeated_ids, facet_ids, *(group.cells for group in groups)]
    id_count = 1 + max(int(ids.max(initial=0)) for ids in all_ids)
    cells_by_id = rows_by_number(numbering.cell_ids, id_count)
    originals_by_id = rows_by_number(numbering.repeated_ids[:, 0], id_count)
    facets_by_id = rows_by_number(facet_ids, id_count)

    cell_groups = []
    facet_groups = []
    node_groups = []
    for group in groups:
        originals = numbering.repeated_ids[originals_by_id.take(group.cells).items, 1]
        cell_groups.append((group, cells_by_id.take(np.r_[group.cells, originals]).items))
        facets = all_facets[facets_by_id.take(group.cells).items]
        facet_groups.append((group, facets[(facets >= 0).all(axis=1)]))
        exists = (group.nodes >= 0) & (group.nodes < len(numbering.node_of_point))
        nodes = numbering.node_of_point[group.nodes[exists]]
        node_groups.append((group, nodes[nodes >= 0]))
    return _not_empty(cell_groups), _not_empty(facet_groups), _not_empty(node_groups)


def _without_false_facets(groups: _GroupMembers, cells: Ints, node_count: int) -> tuple[_GroupMembers, list[str]]:
    """The groups without the rows that are no facet of any cell, such as a beam across a plate, and a note on those."""
    if not groups:
        return groups, []
    hosts, _ = facet_hosts(cells, np.concatenate([facets for _, facets in groups]), node_count)
    if (hosts >= 0).all():
        return groups, []
    are_facets = np.split(hosts >= 0, offsets([len(facets) for _, facets in groups])[1:-1])
    marked = [(group, facets, is_facet) for (group, facets), is_facet in zip(groups, are_facets, strict=True)]
    names = dict.fromkeys(group.label for group, _, is_facet in marked if not is_facet.all())
    note = f"Left out {counted((hosts < 0).sum(), 'element')} of {listed(names)} that no cell has as a facet."
    return _not_empty([(group, facets[is_facet]) for group, facets, is_facet in marked]), [note]


def _not_empty(groups: _GroupMembers) -> _GroupMembers:
    return [(group, members) for group, members in groups if len(members)]


def _with_node_sets(mesh: Mesh, node_sets: Mapping[str, Ints]) -> Mesh:
    """The mesh with a boundary for each set: the boundary facets that have all their nodes in it, if there are any."""
    selectors = {}
    for name, nodes in node_sets.items():
        chosen = np.isin(mesh.boundary_facets, nodes).all(axis=1)
        if chosen.any():
            selectors[name] = lambda _midpoints, chosen=chosen: chosen
    return mesh.with_boundaries(selectors) if selectors else mesh


def _by_name(groups: _GroupMembers) -> dict[str, Ints]:
    """The members of all groups of each name, end to end."""
    by_name = defaultdict(list)
    for group, members in groups:
        by_name[group.label].append(members)
    return {name: np.concatenate(members) for name, members in by_name.items()}


def _names_by_number(groups: _GroupMembers) -> dict[int, str]:
    return {group.number: group.label for group, _ in groups if group.number is not None}


def _distinct_facets(facets: Ints) -> Ints:
    """The first of the rows that have the same nodes in any order."""
    # `first_equal` takes time in proportion to the highest node number, so the nodes are renumbered from 0.
    _, renumbered = np.unique(facets, return_inverse=True)
    return facets[first_equal(renumbered.reshape(facets.shape)) == np.arange(len(facets))]
