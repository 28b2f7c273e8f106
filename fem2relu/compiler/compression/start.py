"""The mesh that coarsening starts from: simplices that fill the field's cells, cut apart wherever it jumps."""

from typing import NamedTuple

import numpy as np

from fem2relu.fem.conforming import conforming
from fem2relu.fem.function import CellFunction, FEFunction
from fem2relu.fem.mesh import Mesh
from fem2relu.fem.overlay import PolynomialField
from fem2relu.geometry.cell_blocks import CellBlock
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.geometry.topology import connected_nodes
from fem2relu.support.arrays import Floats, Ints

# A continuous function misses a jump by half of it. So one up to this multiple of the allowed error is bridged.
_BRIDGED_JUMP = 0.75
# Several such jumps around one node may add up to this multiple.
_BRIDGED_SPREAD = 1.2


class Start(NamedTuple):
    """Simplices that meet in whole faces, but for cracks."""

    mesh: SortedMesh
    #: (simplices,): the field's cell that each lies in.
    parents: Ints


def start_of(u: FEFunction | CellFunction, polynomials: PolynomialField, allowed: Floats) -> Start:
    """The start for a field with these polynomials. Jumps that are small beside `allowed`, (k,), are not cut."""
    start = Start(u.mesh.sorted, u.mesh.sorted.cell_order) if isinstance(u.mesh, Mesh) else _simplices_of(u)
    return _cut_at_jumps(start, polynomials, allowed) if isinstance(u, CellFunction) and u.jumps.any() else start


def determinants(points: Floats, cells: Ints) -> Floats:
    """(cells,): d! times the volume of each simplex, with the sign of its orientation."""
    return np.linalg.det(points[cells[:, 1:]] - points[cells[:, :1]])


def _simplices_of(u: FEFunction | CellFunction) -> Start:
    mapped = u.mesh.mapped
    corner_blocks = [
        CellBlock(element.shape, cell_block.nodes[:, : element.linear.size], np.arange(rows.start, rows.stop))
        for cell_block, element, rows in zip(mapped.cell_blocks, mapped.elements, mapped.block_rows, strict=True)
    ]
    cut = conforming(mapped.points, corner_blocks, u.mesh.origin, cracks=True)
    (simplices,) = cut.cell_blocks
    mesh = SortedMesh(cut.points, simplices.nodes)
    return Start(mesh, simplices.ids[mesh.cell_order])


def _cut_at_jumps(start: Start, polynomials: PolynomialField, allowed: Floats) -> Start:
    """The same simplices, with a node of its own for each side of a jump."""
    mesh = start.mesh
    size = mesh.dim + 1
    x = mesh.points[mesh.cells.ravel()]
    values = polynomials.values(start.parents.repeat(size), x) / np.where(allowed > 0, allowed, 1.0)

    # Corners are numbered cell by cell. Those of one node in two neighbours are linked if their values agree.
    cells, facets = np.nonzero(mesh.neighbours > np.arange(len(mesh.cells))[:, None])
    neighbours = mesh.neighbours[cells, facets]
    pairs, here, there = np.nonzero(mesh.cells[cells, :, None] == mesh.cells[neighbours, None, :])
    links = np.column_stack([size * cells[pairs] + here, size * neighbours[pairs] + there])
    links = links[abs(values[links[:, 0]] - values[links[:, 1]]).max(axis=1) <= _BRIDGED_JUMP]

    count, nodes = connected_nodes(links, len(x))
    low = np.full((count, len(allowed)), np.inf)
    high = -low
    np.minimum.at(low, nodes, values)
    np.maximum.at(high, nodes, values)
    count, nodes = connected_nodes(links[(high - low).max(axis=1)[nodes[links[:, 0]]] <= _BRIDGED_SPREAD], len(x))
    points = np.empty((count, mesh.dim))
    points[nodes] = x
    cut = SortedMesh(points, nodes.reshape(-1, size))
    return Start(cut, start.parents[cut.cell_order])
