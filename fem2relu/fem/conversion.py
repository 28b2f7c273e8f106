"""Between the two forms of a field: continuous on conforming simplices, and given cell by cell."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fem2relu.errors import MeshError
from fem2relu.fem.cell_expansion import CellExpansion
from fem2relu.fem.cell_mesh import CellMesh
from fem2relu.fem.expansion import BasisExpansion
from fem2relu.fem.interpolation import fit_coefficients
from fem2relu.fem.mesh import Mesh
from fem2relu.fem.space import Space
from fem2relu.geometry.cell_blocks import CellBlock
from fem2relu.geometry.elements import Element
from fem2relu.geometry.mapped_cells import CellPoints
from fem2relu.geometry.reference_cells import MAX_DEGREE, simplex_nodes
from fem2relu.geometry.splitting import split_cells, with_centres
from fem2relu.support.arrays import Floats, Ints


class Subdivision(NamedTuple):
    """Conforming simplices that fill the affine cells of a mesh."""

    mesh: Mesh
    #: (simplices,): the cell that each lies in.
    parents: Ints
    #: (simplices, d + 1, d): the reference coordinates there of its corners.
    corners: Floats

    def places(self, simplices: Ints, barycentric: Floats) -> CellPoints:
        """Points of simplices, (n,) and (n, d + 1), as points of their cells."""
        return CellPoints(self.parents[simplices], np.einsum("nc,ncm->nm", barycentric, self.corners[simplices]))


def subdivision(u: CellExpansion) -> Subdivision | None:
    """The simplices through the corners of the cells, if all cells are affine and they conform. Else None."""
    mapped = u.mapped
    if isinstance(u.mesh, Mesh):
        corners = np.broadcast_to(mapped.elements[0].nodes, (mapped.num_cells, mapped.dim + 1, mapped.dim))
        return Subdivision(u.mesh, np.arange(mapped.num_cells), corners)
    is_polynomial = all(element.shape != "pyramid" and element.total_degree <= MAX_DEGREE for element in u.elements)
    if not (is_polynomial and mapped.cell_dim == mapped.dim and np.isfinite(mapped.unevenness).all()):
        return None
    try:
        mesh, simplices = corner_simplices(u.mesh)
    except MeshError:
        return None
    corners = np.empty((*simplices.nodes.shape, mapped.dim))
    for block, entries, rows in mapped.by_block(simplices.ids):
        own_corners = mapped.cell_blocks[block].nodes[rows, None, : mapped.elements[block].linear.size]
        is_corner = simplices.nodes[entries, :, None] == own_corners
        corners[entries] = mapped.elements[block].nodes[is_corner.argmax(axis=2)]
    return Subdivision(mesh, simplices.ids, corners)


def corner_simplices(cell_mesh: CellMesh) -> tuple[Mesh, CellBlock]:
    """The mesh of straight simplices through the corners of the cells, and the same in the numbering of `cell_mesh`.

    A solid that is strongly warped gets a node at its centre. If the simplices do not conform, the error is a
    `MeshError`.
    """
    mapped = cell_mesh.mapped
    corner_blocks = [
        CellBlock(element.shape, cell_block.nodes[:, : element.linear.size], np.arange(rows.start, rows.stop))
        for cell_block, element, rows in zip(mapped.cell_blocks, mapped.elements, mapped.block_rows, strict=True)
    ]
    (simplices,), centres = split_cells(mapped.points, corner_blocks)
    used, cells = np.unique(simplices.nodes, return_inverse=True)
    points = with_centres(mapped.points, centres)[used]
    origin = cell_mesh.origin
    assert origin.cell_numbers is not None
    # Messages name a centre by a corner of its cell.
    named_after = np.concatenate([np.arange(len(mapped.points)), *(around[:, 0] for around in centres)])[used]
    node_numbers = named_after if origin.node_numbers is None else origin.node_numbers[named_after]
    origin = replace(origin, node_numbers=node_numbers, cell_numbers=origin.cell_numbers[simplices.ids])
    return Mesh(points, cells.reshape(simplices.nodes.shape), origin=origin), simplices


def on_simplices(u: CellExpansion, simplices: Subdivision) -> BasisExpansion:
    """The same field on the simplices, if it is continuous. It has the total degree of each cell's shape functions."""
    mesh = simplices.mesh
    degrees = np.repeat([max(element.total_degree, 1) for element in u.elements], np.diff(u.mapped.starts))
    space = Space(mesh, degrees[simplices.parents])

    def sample(cells: Ints, barycentric: Floats) -> Floats:
        return u.evaluate(simplices.places(cells, barycentric))

    corner_of_node = np.empty(len(mesh.points), np.int64)
    corner_of_node[mesh.cells.ravel()] = np.arange(mesh.cells.size)
    cells, corners = np.divmod(corner_of_node, mesh.dim + 1)
    coefficients = fit_coefficients(space, sample(cells, np.eye(mesh.dim + 1)[corners]), sample)
    return BasisExpansion(space, coefficients.reshape(-1, *u.value_shape))


def lagrange_values(u: BasisExpansion, cells: Ints, degree: int) -> Floats:
    """(cells, size, k): the values of a function at the evenly spaced nodes of this degree in some of its cells."""
    nodes = simplex_nodes(u.mesh.dim + 1, degree) / degree
    values = u.evaluate(cells.repeat(len(nodes)), np.tile(nodes, (len(cells), 1)))
    return values.reshape(len(cells), len(nodes), u.components)


def reference_slopes(element: Element, values: Floats) -> Floats:
    """(cells, k): about the most that a field changes for a step of 1 along all reference axes together.

    `values`, (cells, size, k), are those at the element's nodes.
    """
    slopes = np.tensordot(element.gradients(element.linear.nodes), values - values[:, :1], (2, 1))
    return abs(slopes).sum(axis=1).max(axis=0)
