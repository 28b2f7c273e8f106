"""How wide the margin should be at each boundary node."""

from typing import NamedTuple

import numpy as np

from fem2relu.compiler.margin.front import Front
from fem2relu.geometry.boxes import bounding_boxes
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.geometry.topology import first_equal
from fem2relu.support.arrays import Floats

# By dimension, the margin's share of the mean height of the cells at a node. A thinner one has steeper hats, which
# cost digits, and a thicker one folds at re-entrant corners.
_SHARE_OF_HEIGHT = {1: 1 / 2, 2: 1 / 4, 3: 1 / 4}
# Facets that meet at a larger angle form an edge of the domain, and no curved wall. An octagon turns by 45°.
_LARGEST_BEND = np.radians(50)
# The margin takes in points that are off by this many roundings of float32, or of the mesh's own file.
_ROUNDINGS = 4
# A margin may shrink to this share of the thinnest cell at its node. Its rounding grows as 1 / width².
_LEAST_SHARE = 1 / 256


class Widths(NamedTuple):
    """For each boundary node of the sorted mesh."""

    wanted: Floats
    #: Where there is no room for this, the node has no margin.
    least: Floats


def widths_of(mesh: SortedMesh, asked: float | None, degree: int, precision: float) -> Widths:
    """The width `asked` for, or one that covers the true curved wall and the rounding of points on the wall.

    `precision` is the relative precision of the mesh's coordinates.
    """
    stars = mesh.stars.take(mesh.boundary_nodes)
    heights = 1 / np.linalg.norm(mesh.gradients[stars.items], axis=2).max(axis=1)
    thinnest = np.minimum.reduceat(heights, stars.starts[:-1])
    if asked is not None:
        wanted = np.full(stars.length, asked)
    else:
        # A polynomial grows the faster outside its cell, the higher its degree.
        share = _SHARE_OF_HEIGHT[mesh.dim] * min(1.0, 2 / degree)
        of_cells = share * np.add.reduceat(heights, stars.starts[:-1]) / stars.sizes
        of_facets = wall_uncertainty(mesh, precision)
        facets = mesh.boundary_stars.take(mesh.boundary_nodes)
        wanted = np.maximum(of_cells, np.maximum.reduceat(of_facets[facets.items], facets.starts[:-1]))
    return Widths(wanted, _LEAST_SHARE * np.minimum(thinnest, wanted))


def wall_uncertainty(mesh: SortedMesh, precision: float) -> Floats:
    """(boundary facets,): how far outside each a point of the true wall may lie, once it has been rounded."""
    return np.maximum(2 * _sagittas(mesh), _roundings(mesh, precision))


def _roundings(mesh: SortedMesh, precision: float) -> Floats:
    """(boundary facets,): how far rounding may move a point of each, but no more than the size of its cell.

    A taller margin cell would magnify the field's slope, and with it the rounding on the mesh itself.
    """
    low, high = np.hsplit(bounding_boxes(mesh.points, mesh.cells[mesh.boundary.cells]), 2)
    rounding = max(precision, float(np.finfo(np.float32).eps)) * np.maximum(abs(low), abs(high)).max(axis=1)
    return np.minimum(_ROUNDINGS * rounding, (high - low).max(axis=1))


def _sagittas(mesh: SortedMesh) -> Floats:
    """(boundary facets,): about how far a smooth wall through the nodes bulges out over each.

    On a circle, a chord of length L that turns by θ into the next has the sagitta L·θ/8. A facet adds that up over
    its ridges, with its own height over the ridge for L. That gives 1 to 2 times the true sagitta on spheres and
    cylinders too.
    """
    dim = mesh.dim
    front = Front.of(mesh)
    if dim == 1:
        return np.zeros(len(front.facets))
    others = np.array([np.delete(np.arange(dim), k) for k in range(dim)])
    ridges = front.facets[:, others].reshape(-1, dim - 1)
    first = first_equal(ridges)
    second = np.flatnonzero(first != np.arange(len(first)))
    ridge = np.concatenate([first[second], second])
    facet = ridge // dim
    neighbour = np.concatenate([second, first[second]]) // dim

    bend = np.arccos(np.einsum("rd,rd->r", front.normals[facet], front.normals[neighbour]).clip(-1, 1))
    # From the ridge to the facet's other corner.
    corners = mesh.points[ridges[ridge]]
    across = mesh.points[front.facets.ravel()[ridge]] - corners[:, 0]
    if dim == 3:
        along = corners[:, 1] - corners[:, 0]
        across -= along * (np.einsum("rd,rd->r", across, along) / np.einsum("rd,rd->r", along, along))[:, None]
    convex = np.einsum("rd,rd->r", across, front.normals[neighbour]) < 0
    bulges = np.where(convex & (bend < _LARGEST_BEND), bend * np.linalg.norm(across, axis=1) / 8, 0.0)
    return np.bincount(facet, bulges, len(front.facets)).astype(float)
