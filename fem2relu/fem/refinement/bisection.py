"""Local refinement by longest edges (Rivara; Plaza and Carey), which keeps cells from growing thin.

A face that is cut at all is cut at its longest edge first. Here edges are numbered by falling length, so the longest
of some edges is the one with the least number.
"""

from bisect import bisect_right
from itertools import combinations
from typing import NamedTuple

import numpy as np

from fem2relu.fem.refinement.mesh_being_refined import MeshBeingRefined
from fem2relu.support.arrays import Bools, Ints


class _FaceEdges(NamedTuple):
    """The edges of the same local face, a triangle or higher, in every cell."""

    #: (edges of the face, cells)
    edges: Ints
    #: (cells,)
    longest: Ints


def bisect_cells(mesh: MeshBeingRefined, cells: Ints, max_nodes: int | None = None) -> None:
    """Cut the `cells` of `mesh` at their longest edges, and other cells as needed to keep good shapes.

    With `max_nodes`, only as many of the first of `cells` are cut as keep the mesh within that many nodes.
    """
    table = mesh.edge_table(mesh.cells.nodes)
    order = mesh.longest_first(table.nodes)
    rank = np.empty_like(order)
    rank[order] = np.arange(len(order))
    cell_edges = rank[table.numbers]
    longest = cell_edges[cells].min(axis=1)
    faces = _face_edges(cell_edges, mesh.dim + 1)

    def edges_to_cut(num_cells: int) -> Bools:
        return _closure(longest[:num_cells], faces, len(order))

    is_cut = edges_to_cut(len(cells))
    room = np.inf if max_nodes is None else max_nodes - len(mesh.points)
    if is_cut.sum() > room:
        most_cells = bisect_right(range(1, len(cells)), room, key=lambda count: edges_to_cut(count).sum())
        is_cut = edges_to_cut(most_cells)
    mesh.split(table.nodes[order[is_cut]])


def _face_edges(cell_edges: Ints, num_corners: int) -> list[_FaceEdges]:
    """The edges of each local face from triangles up, out of those of the cells, (cells, edges of a cell)."""
    local_edges = list(combinations(range(num_corners), 2))
    faces = []
    for size in range(3, num_corners + 1):
        for corners in combinations(range(num_corners), size):
            columns = [local_edges.index(edge) for edge in combinations(corners, 2)]
            edges = cell_edges.T[columns]
            faces.append(_FaceEdges(edges, edges.min(axis=0)))
    return faces


def _closure(seeds: Ints, faces: list[_FaceEdges], num_edges: int) -> Bools:
    """(edges,): the least set of edges that holds `seeds` and, with any edge of a face, that face's longest."""
    is_marked = np.zeros(num_edges, bool)
    is_marked[seeds] = True
    previous_count = 0
    while (count := is_marked.sum()) > previous_count:
        previous_count = count
        for face in faces:
            has_marked_edge = is_marked[face.edges].any(axis=0)
            is_marked[face.longest[has_marked_edge]] = True
    return is_marked
