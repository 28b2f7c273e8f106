"""Finding the points that lie in the same place, and telling mere copies from the two sides of a seam.

A file has copies of a point if it was written cell by cell or in pieces. Any other doubled point is on a seam: a crack,
or two bodies that the mesher did not fuse.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from fem2relu.geometry.cell_blocks import CellBlock
from fem2relu.io.contents.rounding import Rounding
from fem2relu.io.meshes.file_cells import corner_count
from fem2relu.io.meshes.precision import edge_lengths
from fem2relu.support.arrays import EPS, Bools, Floats, Ints

# Points closer than this share of their shortest edge always coincide; farther than that, never.
_ALWAYS_COINCIDENT = 1e-7
_NEVER_COINCIDENT = 1e-3
# Where a file is known to hold copies, the limit is wider. Nodes of degree 10 are still farther apart than this.
_NEVER_A_COPY = 2e-2
# In between, they may differ by this many roundings, which allows for a few operations before they were stored.
_ROUNDINGS = 4
# Each piece or cell computes its own copy of a node, so in the number type those differ by this many times more.
_COMPUTED_COPY = 3
# An edge of fewer roundings than this joins two copies of one corner.
_COLLAPSED_EDGE = 16 * EPS
# Each point is linked to this many others at most. More copies of a point still end up together, through chains.
_NEIGHBOURS = 12
# Points are sorted along this direction. Its components have no simple ratios, so that no two points of a grid have
# the same projection. Its length is about 1.
_SORT_DIRECTION = (0.6931471805599453, 0.5772156649015329, 0.4316624790355400)


class CoincidentPoints(NamedTuple):
    """Which points of a mesh share their place."""

    #: (points,): the lowest-numbered point in the same place, which for most points is the point itself.
    first: Ints
    #: (points,): marks the points on a seam, on either side of it.
    on_seam: Bools


def find_coincident(
    points: Floats, cell_blocks: Sequence[CellBlock], pieces: Ints | None, rounding: Rounding
) -> CoincidentPoints | None:
    """The points that coincide within their `rounding`, or None if none do. Every point must be in a cell.

    `pieces` gives the piece that each point was written with.
    """
    has_copies = pieces is not None or sum(cell_block.nodes.size for cell_block in cell_blocks) == len(points)
    if has_copies:
        rounding = rounding._replace(epsilon=_COMPUTED_COPY * rounding.epsilon)
    projections = np.einsum("nd,d->n", points, _SORT_DIRECTION[: points.shape[1]])
    first, distinct = _exact_copies(points, projections)
    radius = _search_radius(points, cell_blocks, rounding)
    suspects = _points_with_neighbours(points, distinct, projections, radius)
    if len(suspects):
        shortest_edges = _shortest_edges(points, cell_blocks, first, suspects)
        sizes = abs(points[suspects]).max(axis=1)
        # A copy that was computed from a cell's corners has their rounding, even if it lies at the origin.
        slack = _ROUNDINGS * rounding.error(np.maximum(sizes, shortest_edges) if has_copies else sizes)
        most = _NEVER_A_COPY if has_copies else _NEVER_COINCIDENT
        tolerances = np.clip(slack, _ALWAYS_COINCIDENT * shortest_edges, most * shortest_edges)
        first_nearby = np.arange(len(points))
        first_nearby[suspects] = suspects[_first_of_cluster(points[suspects], tolerances, radius)]
        first = first_nearby[first]
    if (first == np.arange(len(points))).all():
        return None
    return CoincidentPoints(first, _on_seams(cell_blocks, pieces, first))


def _exact_copies(points: Floats, projections: Floats) -> tuple[Ints, Ints]:
    """For each point the first one that equals it, and the list of those first points, sorted by `projections`."""
    order = np.argsort(projections)
    first = np.arange(len(points))
    ties = np.flatnonzero(np.diff(projections[order]) == 0)
    if not len(ties):
        return first, order
    starts_run = np.ones(len(points), bool)
    starts_run[ties + 1] = (points[order[ties]] != points[order[ties + 1]]).any(axis=1)
    run_starts = np.flatnonzero(starts_run)
    first_of_run = np.minimum.reduceat(order, run_starts)
    first[order] = np.repeat(first_of_run, np.diff(run_starts, append=len(order)))
    return first, first_of_run


def _search_radius(points: Floats, cell_blocks: Sequence[CellBlock], rounding: Rounding) -> float:
    """A distance beyond which no two points coincide."""
    # The first edge of a cell is no shorter than its shortest, and at most √3 < 2 times its extent along one axis.
    longest_extent = max(
        abs(column[cell_block.nodes[:, 0]] - column[cell_block.nodes[:, 1]]).max()
        for cell_block in cell_blocks
        for column in points.T
    )
    return max(_ROUNDINGS * float(rounding.error(abs(points).max())), 2 * _ALWAYS_COINCIDENT * longest_extent)


def _points_with_neighbours(points: Floats, distinct: Ints, projections: Floats, radius: float) -> Ints:
    """Those of the points `distinct`, which are sorted by projection, that have another within `radius`. Sorted."""
    # Close points have close projections. That rules out most points without a tree.
    close_to_next = np.diff(projections[distinct]) <= radius
    candidates = distinct[np.r_[close_to_next, False] | np.r_[False, close_to_next]]
    if not len(candidates):
        return candidates
    from scipy.spatial import KDTree

    # The tree serves one query, so it is built the quick way. The nearest point to each is itself.
    tree = KDTree(points[candidates], balanced_tree=False, compact_nodes=False)
    second_nearest, _ = tree.query(tree.data, k=[2], distance_upper_bound=radius)
    return np.sort(candidates[np.isfinite(second_nearest[:, 0])])


def _first_of_cluster(points: Floats, tolerances: Floats, radius: float) -> Ints:
    """(points,): the first point to which each is linked by a chain of points within both their `tolerances`."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial import KDTree

    distances, neighbours = KDTree(points).query(points, k=_NEIGHBOURS, distance_upper_bound=radius)
    # The tree gives a missing neighbour the index len(points).
    neighbour_tolerances = np.r_[tolerances, 0][neighbours]
    rows, columns = np.nonzero(distances <= np.minimum(tolerances[:, None], neighbour_tolerances))
    links = coo_array((np.ones(len(rows), bool), (rows, neighbours[rows, columns])), shape=(len(points), len(points)))
    _, clusters = connected_components(links, directed=False)
    _, first_members = np.unique(clusters, return_index=True)
    return first_members[clusters]


def _shortest_edges(points: Floats, cell_blocks: Sequence[CellBlock], first: Ints, nodes: Ints) -> Floats:
    """(nodes,): the least distance between two corners of a cell at each of `nodes`, or at a copy of it.

    Collapsed edges do not count. A node that has no other edge gets 0.
    """
    shortest = np.full(len(points), np.inf)
    wanted = np.zeros(len(points), bool)
    wanted[nodes] = True
    for cell_block in cell_blocks:
        cells = first[cell_block.nodes]
        cells = cells[wanted[cells].any(axis=1)]
        if not len(cells):
            continue
        corners = points[cells[:, : corner_count(cell_block)].T]
        lengths = edge_lengths(corners)
        scale = np.maximum(abs(corners[0]).max(axis=1), lengths.max(axis=0))
        lengths[lengths <= _COLLAPSED_EDGE * scale] = np.inf
        np.minimum.at(shortest, cells.ravel(), np.repeat(lengths.min(axis=0), cell_block.size))
    return np.nan_to_num(shortest[nodes], posinf=0)


def _on_seams(cell_blocks: Sequence[CellBlock], pieces: Ints | None, first: Ints) -> Bools:
    """(points,): marks the points in a place where one piece has two points.

    Pieces that were written cell by cell, so that no two of their cells share a point, have no seams.
    """
    point_count = len(first)
    if pieces is None:
        pieces = np.zeros(point_count, np.int64)
    uses = sum(np.bincount(cell_block.nodes.ravel(), minlength=point_count) for cell_block in cell_blocks)
    piece_shares_points = np.bincount(pieces, weights=np.greater(uses, 1)) > 0
    piece_count = len(piece_shares_points)
    is_doubled = np.bincount(first)[first] > 1
    candidates = np.flatnonzero(is_doubled & piece_shares_points[pieces])

    # A place is known by its first point. One key stands for a place and a piece.
    keys = np.sort(first[candidates] * piece_count + pieces[candidates])
    repeated_keys = keys[1:][keys[1:] == keys[:-1]]
    place_on_seam = np.zeros(point_count, bool)
    if not len(repeated_keys):
        return place_on_seam
    place_on_seam[repeated_keys // piece_count] = True

    # Two points of one cell in the same place are a collapsed edge, and no seam.
    for cell_block in cell_blocks:
        cells = cell_block.nodes[place_on_seam[first[cell_block.nodes]].sum(axis=1) > 1]
        for start, end in combinations(cells.T, 2):
            collapsed = (first[start] == first[end]) & (start != end)
            place_on_seam[first[start[collapsed]]] = False
    return place_on_seam[first]
