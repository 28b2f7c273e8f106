"""Halving every edge, by Freudenthal's rule: 2^d children of equal volume, in a bounded number of shapes."""

from functools import cache
from itertools import product

import numpy as np

from fem2relu.fem.refinement.mesh_being_refined import MeshBeingRefined, Subsimplices, edges_of, require_room
from fem2relu.geometry.topology import local_faces
from fem2relu.support.arrays import Floats, Ints
from fem2relu.support.checks import whole_number

# Even one interval is past the limit of cells by then. This refuses a huge count before 2^count is computed.
_MAX_TIMES = 30
# The rule cuts a tetrahedron's inner octahedron along the diagonal between the midpoints of edges 02 and 13.
# These orders of the corners pick each of the three diagonals.
_CORNER_ORDERS = np.array([[0, 1, 2, 3], [0, 1, 3, 2], [0, 2, 1, 3]])
# The given order wins a tie up to rounding, so that a structured mesh keeps its pattern.
_HANDICAPS = np.array([1 - 1e-9, 1, 1])


def halve_edges(mesh: MeshBeingRefined, times: int) -> None:
    """Halve every edge of `mesh`, `times` times."""
    times = whole_number(times, "times", 0, _MAX_TIMES)
    require_room(len(mesh.cells.nodes) * 2 ** (mesh.dim * times))
    if mesh.dim == 3:
        mesh.cells = mesh.cells._replace(nodes=_ordered_for_shortest_diagonal(mesh.points, mesh.cells.nodes))
    elif mesh.dim > 3:
        # Neighbours cut a shared tetrahedron alike only if they order its corners alike.
        mesh.cells = mesh.cells._replace(nodes=np.sort(mesh.cells.nodes))
        mesh.facets = mesh.facets._replace(nodes=np.sort(mesh.facets.nodes))
    for _ in range(times):
        edges = mesh.edge_table(mesh.cells.nodes)
        midpoints = mesh.add_nodes(edges.nodes)
        mesh.cells = _children_of(mesh.cells, midpoints[edges.numbers])
        mesh.facets = _children_of(mesh.facets, midpoints[edges.find(edges_of(mesh.facets.nodes))])


def child_corners(num_corners: int) -> Floats:
    """(children, corners, corners): the corners of each child of a simplex, in its barycentric coordinates."""
    corners = np.eye(num_corners)
    midpoints = corners[local_faces(num_corners, 2)].mean(axis=1)
    return np.vstack([corners, midpoints])[_local_children(num_corners)]


def _children_of(simplices: Subsimplices, midpoints: Ints) -> Subsimplices:
    """The children of each simplex in turn. `midpoints` (n, edges of a simplex) are the nodes on its edges."""
    num_corners = simplices.nodes.shape[1]
    children = _local_children(num_corners)
    nodes = np.hstack([simplices.nodes, midpoints])[:, children]
    return Subsimplices(nodes.reshape(-1, num_corners), np.repeat(simplices.parents, len(children)))


@cache
def _local_children(num_corners: int) -> Ints:
    """(children, corners): each child's corners, as places among the parent's corners followed by its midpoints.

    Let (i, j) be the midpoint of the corners i ≤ j. A child's corners are a path from some (0, m) to (m, d) on which
    each move raises either i or j by one.
    """
    edges = local_faces(num_corners, 2)
    place = np.diag(np.arange(num_corners))
    place[edges[:, 0], edges[:, 1]] = num_corners + np.arange(len(edges))
    children = []
    for raises_i in product((0, 1), repeat=num_corners - 1):
        i = np.cumsum([0, *raises_i])
        j = i[-1] + np.arange(num_corners) - i
        children.append(place[i, j])
    return np.array(children)


def _ordered_for_shortest_diagonal(points: Floats, cells: Ints) -> Ints:
    """(cells, 4): the tetrahedra, with their corners ordered so that the rule cuts along the shortest diagonal."""
    # In the new order, twice the diagonal is corner 0 − corner 1 + corner 2 − corner 3.
    signs = np.array([1, -1, 1, -1])[np.argsort(_CORNER_ORDERS)]
    lengths = np.linalg.norm(signs @ points[cells], axis=2)
    shortest = (lengths * _HANDICAPS).argmin(axis=1)
    return np.take_along_axis(cells, _CORNER_ORDERS[shortest], axis=1)
