"""A field on another mesh of its domain. Where that is curved, each mesh reaches a little beyond the other."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from fem2relu.fem.cell_mesh import CellMesh
from fem2relu.fem.expression import points_in_cells
from fem2relu.fem.function import FEFunction, fitted
from fem2relu.fem.mesh import Mesh
from fem2relu.fem.space import Space
from fem2relu.support.arrays import Floats, Ints
from fem2relu.surrogates.unknowns import AnyFunction

# The way from outside to the boundary is sought toward the centres of so many cells, and halved so many times.
_NEAR_CELLS = 4
_HALVINGS = 20
# On a crack, a node is read this share of the way into one of its cells, so that it gets the value of its own side.
_OFF_CRACKS = 1e-9


class BoundaryGap(NamedTuple):
    """How far one mesh reaches beyond another."""

    distance: float
    #: The most that such a distance is of the larger of the two meshes' cells there, and the node at which it is.
    share: float
    point: Floats


def interpolant_in(space: Space, u: AnyFunction) -> FEFunction:
    """The function of `space` that interpolates `u`, which goes on along its tangents beyond its own mesh."""
    mesh = space.mesh
    inset = _OFF_CRACKS * mesh.has_cracks

    def sample(cells: Ints, barycentric: Floats) -> Floats:
        return _continued(u, points_in_cells(mesh, cells, (1 - inset) * barycentric + inset / (mesh.dim + 1)))

    cells, corners = np.divmod(np.unique(mesh.cells, return_index=True)[1], mesh.dim + 1)
    nodal_values = sample(cells, np.eye(mesh.dim + 1)[corners]) if inset else _continued(u, mesh.points)
    return fitted(space, nodal_values, sample)


def gap_beyond(mesh: Mesh | CellMesh, other: Mesh | CellMesh) -> BoundaryGap:
    """How far the corners of the cells of `other` lie outside `mesh`."""
    corners = other.mapped.box_corners
    sizes = np.zeros(len(other.points))
    np.maximum.at(sizes, corners, other.mapped.sizes[:, None])
    nodes = np.unique(corners)
    nodes = nodes[_cells_at(mesh, other.points[nodes]) < 0]
    if not len(nodes):
        return BoundaryGap(0.0, 0.0, other.points[0])
    x = other.points[nodes]
    on_boundary = _nearby_inside(mesh, x)
    distances = np.linalg.norm(x - on_boundary, axis=1)
    shares = distances / np.maximum(sizes[nodes], mesh.mapped.sizes[_cells_at(mesh, on_boundary)])
    return BoundaryGap(float(distances.max()), float(shares.max()), x[shares.argmax()])


def _continued(u: AnyFunction, x: Floats) -> Floats:
    """(n, k): the values at the points x. Outside the mesh, those of the tangent at a point of its boundary nearby."""
    values = u(x).reshape(len(x), -1)
    if len(outside := np.flatnonzero(np.isnan(values[:, 0]))):
        near = _nearby_inside(u.mesh, x[outside])
        slopes = u.gradient(near).reshape(len(near), u.components, -1)
        values[outside] = u(near).reshape(len(near), -1) + np.einsum("nkd,nd->nk", slopes, x[outside] - near)
    return values


def _nearby_inside(mesh: Mesh | CellMesh, x: Floats) -> Floats:
    """(n, d): for each of the points x outside the mesh, about the nearest point in it."""
    mapped = mesh.mapped
    cells = np.flatnonzero(mapped.is_open.any(axis=1))
    centres = mapped.positions(mapped.from_box(cells, np.full((len(cells), mapped.cell_dim), 0.5)))
    count = min(_NEAR_CELLS, len(cells))
    inside = centres[KDTree(centres).query(x, list(range(1, count + 1)))[1].ravel()]
    outside = x.repeat(count, axis=0)
    for _ in range(_HALVINGS):
        middles = (inside + outside) / 2
        is_inside = _cells_at(mesh, middles) >= 0
        inside[is_inside] = middles[is_inside]
        outside[~is_inside] = middles[~is_inside]
    candidates = inside.reshape(len(x), count, -1)
    return candidates[np.arange(len(x)), np.linalg.norm(candidates - x[:, None], axis=2).argmin(axis=1)]


def _cells_at(mesh: Mesh | CellMesh, x: Floats) -> Ints:
    """(n,): the cell that holds each point, or −1."""
    return mesh.locate(x)[0] if isinstance(mesh, Mesh) else mesh.mapped.locate(x)
