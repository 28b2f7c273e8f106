"""The cells of a scikit-fem basis, in their order and with their reference coordinates."""

import numpy as np
import skfem

from fem2relu.errors import MeshError
from fem2relu.fem import bernstein
from fem2relu.fem.cell_mesh import CellMesh
from fem2relu.fem.mesh import Mesh
from fem2relu.geometry.cell_blocks import CellBlock
from fem2relu.geometry.elements import element_of
from fem2relu.geometry.reference_cells import SIMPLICES, dimension
from fem2relu.geometry.topology import Faces
from fem2relu.support.arrays import EPS, Ints

_SHAPES = {
    skfem.refdom.RefLine: "line",
    skfem.refdom.RefTri: "triangle",
    skfem.refdom.RefQuad: "quad",
    skfem.refdom.RefTet: "tetra",
    skfem.refdom.RefWedge: "wedge",
    skfem.refdom.RefHex: "hexahedron",
}
# A node of a straight cell may be off its place by this share of the cell's size, and this share of its coordinates.
_STRAIGHTNESS = 1e-9
_NODE_ROUNDING = 8 * EPS


def mesh_of(basis: skfem.CellBasis) -> Mesh | CellMesh:
    """A `Mesh` if the cells are straight simplices, and else a `CellMesh`."""
    skfem_mesh = basis.mesh
    shape = _SHAPES[skfem_mesh.elem.refdom]
    # The classes of periodic meshes have DG in their names.
    if dimension(shape) != len(skfem_mesh.p) or "DG" in repr(type(skfem_mesh)):
        raise MeshError(f"A {type(skfem_mesh).__name__} is periodic, or does not fill its space. Use a plain mesh.")
    if shape in SIMPLICES and _is_straight(skfem_mesh):
        return _simplex_mesh(basis)
    return _cell_mesh(basis, shape)


def cells_of(basis: skfem.CellBasis) -> Ints:
    """(cells,): the numbers of the cells of the basis in its mesh."""
    return np.arange(basis.mesh.nelements) if basis.tind is None else np.asarray(basis.tind)


def _cell_mesh(basis: skfem.CellBasis, shape: str) -> CellMesh:
    """The cells with all their nodes. Those in one place, as on a crack, are joined."""
    theirs = basis.mesh.elem.doflocs
    ours = element_of(shape, len(theirs)).nodes
    order = np.linalg.norm(ours[:, None] - theirs, axis=2).argmin(axis=1)
    cells = cells_of(basis)
    nodes = basis.mesh.dofs.element_dofs[order].T[cells]
    points = basis.mesh.doflocs.T
    _, first_nodes, places = np.unique(points, axis=0, return_index=True, return_inverse=True)
    used, new_nodes = np.unique(first_nodes[places][nodes], return_inverse=True)
    return CellMesh(points[used], [CellBlock(shape, new_nodes.reshape(nodes.shape), cells)])


def _simplex_mesh(basis: skfem.CellBasis) -> Mesh:
    """The cells with the nodes that they use, and the named parts among them. Nodes that are doubled form a crack."""
    skfem_mesh = basis.mesh
    is_on_subdomain = basis.tind is not None
    chosen = cells_of(basis)
    skfem_cells = skfem_mesh.t.T[chosen]
    is_used = np.bincount(skfem_cells.ravel(), minlength=skfem_mesh.p.shape[1]) > 0
    new_number = np.cumsum(is_used) - 1
    points = skfem_mesh.p.T[is_used]
    cells = new_number[skfem_cells]

    faces = Faces(cells, len(points))
    boundaries = {}
    for name, numbers in (skfem_mesh.boundaries or {}).items():
        skfem_facets = skfem_mesh.facets.T[numbers]
        facets = new_number[skfem_facets[is_used[skfem_facets].all(axis=1)]]
        # A facet may have all its nodes in a subdomain, and yet belong to none of its cells.
        boundaries[name] = facets[faces.find(facets) >= 0] if is_on_subdomain else facets
    subdomains = skfem_mesh.subdomains or {}
    regions = {name: np.flatnonzero(np.isin(chosen, members)) for name, members in subdomains.items()}
    return Mesh(points, cells, boundaries=boundaries, regions=regions, cracks=True)


def _is_straight(skfem_mesh: skfem.Mesh) -> bool:
    """Whether every node of these simplices is where its cell's corners would put it."""
    if skfem_mesh.elem.maxdeg == 1:
        return True
    nodes = skfem_mesh.doflocs.T[skfem_mesh.dofs.element_dofs.T]  # (cells, nodes of a cell, d)
    corners = nodes[:, : len(skfem_mesh.t)]
    straight_nodes = bernstein.from_reference(skfem_mesh.elem.doflocs) @ corners
    cell_sizes = np.ptp(corners, axis=1).max(axis=1)
    slack = _STRAIGHTNESS * cell_sizes + _NODE_ROUNDING * abs(corners).max(axis=(1, 2))
    return bool((abs(nodes - straight_nodes).max(axis=(1, 2)) <= slack).all())
