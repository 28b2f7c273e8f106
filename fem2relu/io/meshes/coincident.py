"""Points that lie in the same place: copies made by storage, or the two sides of a seam."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from fem2relu.geometry.barycentric import barycentric_maps
from fem2relu.geometry.topology import first_equal
from fem2relu.io.meshes.cells import corners
from fem2relu.io.meshes.contents import CellBlock
from fem2relu.support.arrays import EPS, Bools, Floats, Ints

#: Points coincide within this share of their shortest edge, or within the stored precision up to `_NEVER` of it.
_ALWAYS, _NEVER = 1e-7, 1e-3
#: Each side of a crack moves back by this share of the height of its cells.
HAIRLINE = 1e-6
# No grid has two points in a plane across this direction.
_SKEW = (0.6931471805599453, 0.5772156649015329, 0.4316624790355400)


class Twins(NamedTuple):
    #: For each point, the first one in the same place.
    first: Ints
    #: Marks the points that share their place for a reason other than storage.
    seam: Bools


def find_twins(points: Floats, blocks: Sequence[CellBlock], pieces: Ints | None, precision: float) -> Twins | None:
    """None if no two points coincide. Every point must belong to a cell."""
    along = np.einsum("nd,d->n", points, _SKEW[: points.shape[1]])
    order = np.argsort(along)
    first = np.arange(len(points))
    level = np.flatnonzero(np.diff(along[order]) == 0)
    if len(level):
        same = np.zeros(len(points) - 1, bool)
        same[level] = (points[order[level]] == points[order[level + 1]]).all(axis=1)
        starts = np.flatnonzero(np.r_[True, ~same])
        first[order] = np.repeat(np.minimum.reduceat(order, starts), np.diff(starts, append=len(order)))
        order = first[order[starts]]
    first = _first_nearby(points, blocks, precision, order, np.diff(along[order]), first)[first]
    if (first == np.arange(len(points))).all():
        return None
    return Twins(first, _on_seams(blocks, pieces, first))


def _first_nearby(
    points: Floats, blocks: Sequence[CellBlock], precision: float, order: Ints, gaps: Floats, first: Ints
) -> Ints:
    """For each of the distinct points `order`, whose shadows on a line are `gaps` apart, the first within reach."""
    sizes = [abs(column[b.nodes[:, 0]] - column[b.nodes[:, 1]]).max() for b in blocks for column in points.T]
    widest = max(4 * precision * abs(points).max(), 2 * _ALWAYS * max(sizes))
    close = gaps <= widest
    suspects, leaders = order[np.r_[close, False] | np.r_[False, close]], np.arange(len(points))
    if not len(suspects):
        return leaders
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial import KDTree

    tree = KDTree(points[suspects], balanced_tree=False, compact_nodes=False)
    suspects = np.sort(suspects[np.isfinite(tree.query(tree.data, [2], distance_upper_bound=widest)[0][:, 0])])
    if not len(suspects):
        return leaders
    x, edges = points[suspects], _shortest_edges(points, blocks, first, suspects)
    reach = np.clip(4 * precision * abs(x).max(axis=1), _ALWAYS * edges, _NEVER * edges)
    distances, others = KDTree(x).query(x, 12, distance_upper_bound=widest)
    rows, columns = np.nonzero(distances <= np.minimum(reach[:, None], np.r_[reach, 0][others]))
    links = coo_array((np.ones(len(rows), bool), (rows, others[rows, columns])), shape=(len(x),) * 2)
    groups = connected_components(links, directed=False)[1]
    leaders[suspects] = suspects[np.unique(groups, return_index=True)[1][groups]]
    return leaders


def _shortest_edges(points: Floats, blocks: Sequence[CellBlock], first: Ints, nodes: Ints) -> Floats:
    """The least distance between two corners of a cell at each of `nodes`. Collapsed edges do not count."""
    shortest, wanted = np.full(len(points), np.inf), np.zeros(len(points), bool)
    wanted[nodes] = True
    for block in blocks:
        cells = first[block.nodes]
        cells = cells[wanted[cells].any(axis=1)]
        x = points[cells[:, : len(corners(block.shape, cells.shape[1]))].T]
        lengths = np.array([np.linalg.norm(a - b, axis=1) for a, b in combinations(x, 2)])
        lengths[lengths <= 16 * EPS * np.maximum(abs(x[0]).max(axis=1), lengths.max(axis=0))] = np.inf
        np.minimum.at(shortest, cells.ravel(), np.repeat(lengths.min(axis=0), cells.shape[1]))
    return np.nan_to_num(shortest[nodes], posinf=0)


def _on_seams(blocks: Sequence[CellBlock], pieces: Ints | None, first: Ints) -> Bools:
    """A place is on a seam if one piece has two points there, unless no two cells of that piece share a point."""
    pieces = np.zeros(len(first), np.int64) if pieces is None else pieces
    uses = sum(np.bincount(block.nodes.ravel(), minlength=len(first)) for block in blocks)
    connected = np.bincount(pieces, np.greater(uses, 1)) > 0
    doubled = np.flatnonzero((np.bincount(first)[first] > 1) & connected[pieces])
    keys = np.sort(first[doubled] * len(connected) + pieces[doubled])
    seam = np.zeros(len(first), bool)
    seam[keys[1:][keys[1:] == keys[:-1]] // len(connected)] = True
    for block in blocks if seam.any() else ():
        # Two points of one cell in the same place are a collapsed edge.
        cells = block.nodes[seam[first[block.nodes]].sum(axis=1) > 1]
        for a, b in combinations(cells.T, 2):
            seam[first[a[(first[a] == first[b]) & (a != b)]]] = False
    return seam[first]


def opened(points: Floats, cells: Ints, twins: Twins) -> Floats:
    """The points with each one on a seam moved a hairline into its own cells, away from the facets of the seam."""
    dim = points.shape[1]
    cells = cells[twins.seam[cells].any(axis=1)]
    inward = barycentric_maps(points, cells)[0][:, :-1]
    steepness = np.linalg.norm(inward, axis=2)
    facets = cells[:, [np.delete(np.arange(dim + 1), k) for k in range(dim + 1)]].reshape(-1, dim)
    own, placed = first_equal(facets), first_equal(twins.first[facets])
    on_seam = np.bincount(placed)[placed] > np.bincount(own)[own]
    nodes = facets[on_seam].ravel()
    normals = np.repeat((inward / steepness[..., None]).reshape(-1, dim)[on_seam], dim, axis=0)

    # Where bodies touch only at a node or an edge there is no facet to move away from: head for the cells' centres.
    direction = np.zeros_like(points)
    np.add.at(direction, cells, points[cells].mean(axis=1, keepdims=True) - points[cells])
    direction[nodes] = 0
    for _ in range(100):
        behind = np.einsum("nd,nd->n", direction[nodes], normals) <= 0.1 * np.linalg.norm(direction[nodes], axis=1)
        np.add.at(direction, nodes[behind], normals[behind])

    steepest = np.zeros(len(points))
    np.maximum.at(steepest, cells, steepness.max(axis=1, keepdims=True))
    moving = np.flatnonzero(twins.seam & direction.any(axis=1))
    distance = np.maximum(HAIRLINE / steepest[moving], 64 * EPS * abs(points[moving]).max(axis=1))
    moved = points.copy()
    moved[moving] += direction[moving] * (distance / np.linalg.norm(direction[moving], axis=1))[:, None]
    return moved
