"""The cells of the margin: prisms wherever a node can step outward, and cones at the nodes that are left."""

from typing import NamedTuple

import numpy as np

from fem2relu.compiler.margin.cones import lay_cones
from fem2relu.compiler.margin.prisms import lay_prisms
from fem2relu.compiler.margin.widths import Widths
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.support.arrays import Floats, Ints


class MarginCells(NamedTuple):
    """Cells that conform to the mesh and to each other. They use the sorted mesh's numbers, and new nodes follow."""

    #: (new nodes, d)
    points: Floats
    #: (new nodes,): the boundary node that each has stepped from.
    feet: Ints
    #: (cells, d + 1) int32
    cells: Ints
    #: (cells,): the boundary facet that each lies over. The feet of the cell's corners are corners of that facet.
    bases: Ints
    #: The boundary nodes that the margin does not enclose.
    open_nodes: Ints


def margin_cells(mesh: SortedMesh, widths: Widths) -> MarginCells:
    """The margin of a mesh in 1D to 3D."""
    advance, moved = lay_prisms(mesh, widths)
    front = advance.front
    feet = [moved]
    cells = [advance.cells]
    bases = [advance.bases]
    if mesh.dim > 1 and len(moved) < len(mesh.boundary_nodes):
        for advance, nodes in lay_cones(mesh, front, widths):
            front = advance.front
            feet.append(nodes)
            cells.append(advance.cells)
            bases.append(advance.bases)
    first_new = len(mesh.points)
    return MarginCells(
        points=front.points[first_new:],
        feet=np.concatenate(feet),
        cells=np.concatenate(cells),
        bases=np.concatenate(bases),
        open_nodes=np.unique(front.facets[front.facets < first_new]),
    )
