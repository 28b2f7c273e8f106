"""Where the edges of one mesh cross the facets of another. With the nodes, those are the vertices of their overlay."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from fem2relu.geometry.barycentric import coordinates
from fem2relu.geometry.boxes import bounding_boxes
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.support.arrays import Floats

# A crossing counts if it misses its cell by up to this share. A point too many does no harm.
_SLACK = 1e-9


def edge_crossings(mesh: SortedMesh, other: SortedMesh) -> Iterator[Floats]:
    """Batches (n, d) of the points at which an edge of `mesh` enters or leaves a cell of `other`."""
    pairs = np.sort(mesh.cells[:, list(combinations(range(mesh.dim + 1), 2))].reshape(-1, 2)).astype(np.int64)
    edges = np.column_stack(np.divmod(np.unique(pairs[:, 0] * len(mesh.points) + pairs[:, 1]), len(mesh.points)))
    for rows, cells in other.cell_tree.batches(bounding_boxes(mesh.points, edges.astype(np.int32))):
        starts, ends = mesh.points[edges[rows][cells.owners].T]
        at_start = coordinates(other.maps, cells.items, starts)
        at_end = coordinates(other.maps, cells.items, ends)
        # An edge crosses the plane of a facet where that coordinate changes its sign.
        pair, facet = np.nonzero(at_start * at_end < 0)
        along = (at_start[pair, facet] / (at_start[pair, facet] - at_end[pair, facet]))[:, None]
        in_cell = (at_start[pair] + along * (at_end - at_start)[pair]).min(axis=1) >= -_SLACK
        yield (starts[pair] + along * (ends - starts)[pair])[in_cell]
