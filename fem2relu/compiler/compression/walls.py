"""How far a coarse mesh may reach beyond the boundary of the field's mesh, and how far it must."""

import numpy as np

from fem2relu.compiler.compression.arrays import Nodes
from fem2relu.compiler.compression.start import Start, determinants
from fem2relu.fem.function import CellFunction, FEFunction
from fem2relu.fem.mesh import Mesh
from fem2relu.fem.overlay.difference import TOUCHING
from fem2relu.geometry.barycentric import coordinates
from fem2relu.geometry.outward import outward_directions
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.support.arrays import Floats, Ints, batches

#: A curved boundary may move outward by this share of the diagonal of the mesh's box.
OUTLINE_SHARE = 0.005
# It takes at most this share of the way to the wall opposite, which may come toward it.
_SHARE_OF_GAP = 1 / 4
# That wall is sought at distances that halve so often, and then fall more quickly, down to touching.
_HALVINGS = 10
_QUICK_STEPS = 5
# A cell's bulge is measured at so many points along each axis for each order of its map. Those count that lie over
# the facet, or beside it by this share. The facet is lifted by a multiple, which also makes up for the points missed.
_POINTS_PER_ORDER = 4
_BESIDE = 0.1
_BULGE_FACTOR = 2
# A node cannot be lifted off facets that are nearly opposite to each other.
_LEAST_COSINE = 0.02
# Nor may lifting leave a cell less than this share of its volume.
_LEAST_VOLUME_SHARE = 0.1


def room_outside(mesh: SortedMesh, needed: float) -> Floats:
    """(boundary facets,): how far each may move outward. That is 0 on a crack, and in the open at least `needed`."""
    low, high = mesh.bounds
    widest = max(OUTLINE_SHARE * np.hypot.reduce(high - low), needed) / _SHARE_OF_GAP
    halved = widest / 2.0 ** np.arange(_HALVINGS)
    touching = min(TOUCHING * abs(mesh.points).max(), halved[-1] / 2)
    distances = np.append(halved, np.geomspace(halved[-1], touching, _QUICK_STEPS + 1)[1:])

    centres = mesh.points[mesh.boundary.nodes].mean(axis=1)
    normals = outer_normals(mesh)
    gaps = np.zeros(len(centres))
    is_free = np.ones(len(centres), bool)
    for distance in distances[::-1]:
        is_free[is_free] = mesh.locate(centres[is_free] + distance * normals[is_free]) < 0
        gaps[is_free] = distance
    return _SHARE_OF_GAP * gaps


def bulges(u: FEFunction | CellFunction, start: Start) -> Floats:
    """(boundary facets,): how far each must move outward to cover its cell, if that is curved or warped."""
    mesh = start.mesh
    heights = np.zeros(len(mesh.boundary.cells))
    if isinstance(u, FEFunction) or isinstance(u.mesh, Mesh):
        return heights
    for block, entries, rows in u.mapped.by_block(start.parents[mesh.boundary.cells]):
        element = u.mapped.elements[block]
        shapes = element.on_grid(_POINTS_PER_ORDER * element.order + 1).T
        for batch in batches(len(rows), 1 + len(shapes) // 8):
            facets = entries[batch]
            first, nodes = u.mapped.local_nodes(block, rows[batch])
            heights[facets] = _heights_over(mesh, facets, first[:, None] + shapes @ nodes)
    return np.where(heights > TOUCHING * abs(mesh.points).max(), _BULGE_FACTOR * heights, 0.0)


def _heights_over(mesh: SortedMesh, facets: Ints, x: Floats) -> Floats:
    """(facets,): the greatest height of those of the points, (facets, n, d), that lie over each boundary facet."""
    cells = mesh.boundary.cells[facets]
    opposite = mesh.boundary.corners[facets]
    in_cells = coordinates(mesh.maps, cells.repeat(x.shape[1]), x.reshape(-1, mesh.dim)).reshape(*x.shape[:2], -1)
    rows = np.arange(len(facets))
    heights = -in_cells[rows, :, opposite] / np.hypot.reduce(abs(mesh.gradients[cells, opposite]), axis=1)[:, None]
    in_cells[rows, :, opposite] = 0.0
    return np.asarray(np.where(in_cells.min(axis=2) > -_BESIDE, heights, 0.0).max(axis=1))


def outer_normals(mesh: SortedMesh) -> Floats:
    """(boundary facets, d): unit vectors."""
    gradients = mesh.gradients[mesh.boundary.cells, mesh.boundary.corners]
    return -gradients / np.hypot.reduce(abs(gradients), axis=1, keepdims=True)


def lifted_points(nodes: Nodes, mesh: SortedMesh, widths: Floats) -> Floats | None:
    """(nodes, d): the points, such that each boundary facet has moved out by the `widths` of its nodes.

    `mesh` is made from `nodes`. None if there is no room for that, or if a cell would collapse.
    """
    chosen = mesh.boundary_nodes[widths[mesh.node_order[mesh.boundary_nodes]] > 0]
    given = mesh.node_order[chosen]
    points = nodes.points[:, : mesh.dim].copy()
    if not len(chosen):
        return points
    facets = mesh.boundary_stars.take(chosen)
    normals = outer_normals(mesh)[facets.items]
    directions = outward_directions(normals, facets.starts, normals[facets.starts[:-1]], _LEAST_COSINE)
    if np.isnan(directions).any():
        return None
    cosines = np.minimum.reduceat(np.einsum("fd,fd->f", normals, directions[facets.owners]), facets.starts[:-1])
    points[given] += directions * (widths[given] / cosines)[:, None]
    cells = mesh.node_order[mesh.cells]
    shrinkage = determinants(points, cells) / determinants(nodes.points[:, : mesh.dim], cells)
    has_room = (widths[given] <= nodes.room[given]).all()
    return points if has_room and (shrinkage > _LEAST_VOLUME_SHARE).all() else None
