"""Local refinement by longest edges (Rivara; Plaza and Carey), which keeps cells from growing thin."""

from bisect import bisect_right
from itertools import combinations

import numpy as np

from fem2relu.fem.mesh import Mesh
from fem2relu.fem.refinement.draft import Edges, MeshBeingRefined
from fem2relu.support.arrays import Bools, Ints


def bisected(mesh: Mesh, cells: Ints, max_nodes: int | None = None) -> Mesh:
    """`mesh` with `cells` cut in two, or as many of the first of them as `max_nodes` allows."""
    draft = MeshBeingRefined(mesh)
    ends = Edges.among(mesh.cells).ends
    edges = Edges(ends[np.argsort(-draft.lengths(ends), kind="stable")])
    of_cells = edges.within(mesh.cells)
    longest, groups = of_cells[cells].min(axis=1), _groups(of_cells, mesh.dim + 1)

    def marked(count: int) -> Bools:
        return _closure(longest[:count], groups, len(ends))

    chosen = marked(len(cells))
    if max_nodes is not None and chosen.sum() > (room := max_nodes - len(mesh.points)):
        chosen = marked(bisect_right(range(1, len(cells)), room, key=lambda count: marked(count).sum()))
    draft.split(edges.ends[chosen])
    return draft.finished()


def _groups(of_cells: Ints, corners: int) -> list[tuple[Ints, Ints]]:
    """The edges of each face from triangles up, as columns, and the longest of them."""
    pairs = list(combinations(range(corners), 2))
    faces = [face for size in range(3, corners + 1) for face in combinations(range(corners), size)]
    groups = [of_cells.T[[pairs.index(pair) for pair in combinations(face, 2)]] for face in faces]
    return [(edges, edges.min(axis=0)) for edges in groups]


def _closure(first: Ints, groups: list[tuple[Ints, Ints]], count: int) -> Bools:
    """The least set of edges that holds `first` and, with any edge of a face, its longest."""
    marked, size = np.zeros(count, bool), 0
    marked[first] = True
    while size < (size := int(marked.sum())):
        for edges, longest in groups:
            marked[longest[marked[edges].any(axis=0)]] = True
    return marked
