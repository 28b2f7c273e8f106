"""Sets of nodes in the formats that let one have the name or number of an unrelated set of facets."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from fem2relu.geometry.cell_blocks import merged_blocks
from fem2relu.io.contents.raw_mesh import PhysicalGroup, RawMesh
from fem2relu.support.arrays import Ints


def with_node_sets_apart(mesh: RawMesh) -> RawMesh:
    """The mesh in which a set of nodes is called "Top.nodes" if the facets called "Top" have other nodes.

    Both would name a boundary, and the facets would hide the nodes.
    """
    node_sets = defaultdict(list)
    for group in mesh.groups:
        if len(group.nodes):
            node_sets[group.label].append(group.nodes)
    cell_sets = defaultdict(list)
    for group in mesh.groups:
        for name in {group.label, str(group.number)} & node_sets.keys():
            if len(group.cells):
                cell_sets[name].append(group.cells)
    if not cell_sets:
        return mesh

    dim = mesh.dim
    facets = merged_blocks(cell_block for cell_block in mesh.cell_blocks if cell_block.dim == dim - 1)

    def differ(name: str) -> bool:
        ids = np.concatenate(cell_sets[name])
        nodes: list[Ints] = [block.nodes[np.isin(block.ids, ids)].ravel() for block in facets]
        return any(map(len, nodes)) and len(np.setxor1d(np.concatenate(nodes), np.concatenate(node_sets[name]))) > 0

    hidden = [name for name in cell_sets if differ(name)]
    groups = [
        PhysicalGroup(f"{group.label}.nodes", nodes=group.nodes)
        if len(group.nodes) and group.label in hidden
        else group
        for group in mesh.groups
    ]
    notes = [
        f"The set of nodes {name!r} is called {name + '.nodes'!r}, since other facets have its name." for name in hidden
    ]
    return replace(mesh, groups=groups, notes=(*mesh.notes, *notes))
