"""Opening a seam into a thin gap. A network is continuous, so it needs room to pass from one side to the other."""

import numpy as np

from fem2relu.geometry.barycentric import barycentric_maps
from fem2relu.geometry.topology import first_equal
from fem2relu.io.meshes.coincident import CoincidentPoints
from fem2relu.support.arrays import EPS, Floats, Ints

#: Each side of a crack moves back by this share of the height of its cells. A wider gap would change the mesh more,
#: and a narrower one would make the network steeper across it.
CRACK_GAP = 1e-6

# Far from the origin a point moves by at least this share of its coordinates, so that the move survives rounding.
_LEAST_MOVE = 64 * EPS
# A point's direction is good once it makes an angle with at least this cosine with the normal of each of its facets.
_LEAST_COSINE = 0.1
# The search for such a direction stops here. The sharper a kink in the crack, the more rounds it takes.
_ROUNDS = 100


def opened_points(points: Floats, cells: Ints, coincident: CoincidentPoints) -> Floats:
    """A copy of `points` in which each point on a seam has moved a little way into its own simplices `cells`."""
    cells = cells[coincident.on_seam[cells].any(axis=1)]
    maps, _ = barycentric_maps(points, cells)
    # The gradient of a barycentric coordinate points inward from the opposite facet, and its length is 1 / height.
    gradients = maps[:, :-1]
    inverse_heights = np.linalg.norm(gradients, axis=2)
    directions = _directions_away_from_seam(points, cells, coincident.first, gradients / inverse_heights[..., None])

    steepest = np.zeros(len(points))
    np.maximum.at(steepest, cells, inverse_heights.max(axis=1, keepdims=True))
    moving = np.flatnonzero(coincident.on_seam & directions.any(axis=1))
    distances = np.maximum(CRACK_GAP / steepest[moving], _LEAST_MOVE * abs(points[moving]).max(axis=1))
    moved = points.copy()
    moved[moving] += directions[moving] * (distances / np.linalg.norm(directions[moving], axis=1))[:, None]
    return moved


def _directions_away_from_seam(points: Floats, cells: Ints, first: Ints, inward_normals: Floats) -> Floats:
    """(points, d): for each node of `cells`, a direction that leads inward from all of its facets on the seam.

    `inward_normals` (cells, d + 1, d) belong to the facets opposite each corner. `first` is that of `CoincidentPoints`.
    """
    dim = points.shape[1]
    facet_corners = [np.delete(np.arange(dim + 1), opposite) for opposite in range(dim + 1)]
    facets = cells[:, facet_corners].reshape(-1, dim)
    # A facet is on the seam if more cells have a facet in its place than have its very nodes.
    same_nodes = first_equal(facets)
    same_place = first_equal(first[facets])
    on_seam = np.bincount(same_place)[same_place] > np.bincount(same_nodes)[same_nodes]
    # One row for each node of each such facet.
    nodes = facets[on_seam].ravel()
    normals = np.repeat(inward_normals.reshape(-1, dim)[on_seam], dim, axis=0)

    # Where bodies touch only at a node or an edge there is no facet to move away from: head for the cells' centres.
    directions = np.zeros_like(points)
    np.add.at(directions, cells, points[cells].mean(axis=1, keepdims=True) - points[cells])
    directions[nodes] = 0
    # The perceptron rule: add each normal that the direction does not yet follow.
    for _ in range(_ROUNDS):
        along_normal = np.einsum("nd,nd->n", directions[nodes], normals)
        too_flat = along_normal <= _LEAST_COSINE * np.linalg.norm(directions[nodes], axis=1)
        np.add.at(directions, nodes[too_flat], normals[too_flat])
    return directions
