"""Halving every edge, by Freudenthal's rule: 2^d children of equal volume, in a bounded number of shapes."""

from functools import cache
from itertools import product

import numpy as np

from fem2relu.fem.mesh import Mesh
from fem2relu.fem.refinement.draft import Edges, MeshBeingRefined, Simplices, require_count, require_room
from fem2relu.support.arrays import Floats, Ints

#: The orders of a tetrahedron's corners that pick each diagonal of its inner octahedron.
_DIAGONALS = np.array([[0, 1, 2, 3], [0, 1, 3, 2], [0, 2, 1, 3]])


def refined(mesh: Mesh, times: int = 1) -> Mesh:
    require_count(times, "The number of refinements", 30)
    require_room(len(mesh.cells) << (mesh.dim * int(times)))
    draft = MeshBeingRefined(mesh)
    if mesh.dim == 3:
        draft.cells = Simplices.of(_along_shortest_diagonal(mesh.points, mesh.cells))
    elif mesh.dim > 3:  # Neighbours cut a shared tetrahedron alike only if they order its corners alike.
        draft.cells, draft.facets = (Simplices.of(np.sort(nodes)) for nodes, _ in (draft.cells, draft.facets))
    for _ in range(times):
        edges = Edges.among(draft.cells.nodes)
        middles = draft.add_nodes(edges.ends)
        draft.cells, draft.facets = _halved(draft.cells, edges, middles), _halved(draft.facets, edges, middles)
    return draft.finished()


def child_corners(corners: int) -> Floats:
    """(children, corners, corners): the barycentric coordinates of each child's corners."""
    eye, (first, second) = np.eye(corners), np.triu_indices(corners, 1)
    return np.vstack([eye, (eye[first] + eye[second]) / 2])[_children(corners)]


def _halved(simplices: Simplices, edges: Edges, middles: Ints) -> Simplices:
    nodes, parents = simplices
    children = _children(nodes.shape[1])
    nodes = np.hstack([nodes, middles.take(edges.within(nodes), mode="clip")])
    return Simplices(nodes[:, children].reshape(-1, children.shape[1]), np.repeat(parents, len(children)))


@cache
def _children(corners: int) -> Ints:
    """The children as rows over the parent's corners followed by its edges' midpoints.

    A child is a path of midpoints (i, j) from (0, j₀) to (j₀, d), in which each step raises i or j.
    """
    number = np.diag(np.arange(corners))
    number[np.triu_indices(corners, 1)] = corners + np.arange(corners * (corners - 1) // 2)
    children = []
    for steps in product((0, 1), repeat=corners - 1):
        i = np.cumsum([0, *steps])
        children.append(number[i, i[-1] + np.arange(corners) - i])
    return np.array(children)


def _along_shortest_diagonal(points: Floats, cells: Ints) -> Ints:
    """Freudenthal's rule joins the midpoints of edges 02 and 13. A tie keeps the order, and so a grid's pattern."""
    lengths = np.linalg.norm(np.array([1, -1, 1, -1])[np.argsort(_DIAGONALS)] @ points[cells], axis=2)
    return np.take_along_axis(cells, _DIAGONALS[(lengths * [1 - 1e-9, 1, 1]).argmin(axis=1)], axis=1).astype(np.int64)
