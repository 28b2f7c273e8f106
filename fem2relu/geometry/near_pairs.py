"""The pairs of faces of a mesh that may meet in more than a shared face, without trying all pairs.

Bounding boxes tell nearly all pairs apart. But the boxes of the cells around one node or edge all overlap. Such a crowd
is cut in two along the plane of one of its own facets, again and again, as in a binary space partition. Two faces on
opposite sides can meet only in that facet, and there only in the face that they share.
"""

from collections.abc import Iterator
from math import isqrt
from typing import NamedTuple

import numpy as np

from fem2relu.geometry.box_tree import BoxTree
from fem2relu.geometry.boxes import bounding_boxes, widened
from fem2relu.geometry.contact import pairs_of
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.support.arrays import EPS, Bools, Floats, Ints

# A cut takes about as long as testing this many pairs for each query and for each target, and this many in any case.
_PAIRS_PER_QUERY = 64
_PAIRS_PER_TARGET = 16
_PAIRS_PER_CUT = 1 << 15
# The planes of this many cells are tried for a cut, on this many of the queries and of the targets.
_TRIED_CELLS = 8
_TRIED_FACES = 64
# A cut must leave at most this share of all pairs, and put at most this share of the faces on both sides.
_MOST_PAIRS_LEFT = 0.75
_MOST_ON_BOTH_SIDES = 0.2
# A node this near a plane, as a share of the coordinates, may lie on either side. That is twice what `contact` allows.
_ROUNDING = 8 * EPS


class FacesToPair(NamedTuple):
    """Two lists of faces of a mesh, as rows of nodes."""

    mesh: SortedMesh
    #: (q, k), and (q,): how far from each query a target still counts as near.
    queries: Ints
    slack: Floats
    #: (t, m), and (t,): a cell that has each target.
    targets: Ints
    hosts: Ints

    def sides(self, queries: Ints, targets: Ints, cells: Ints, corners: Ints) -> tuple[Bools, Bools]:
        """The `_sides` of some queries and of some targets, given by their numbers."""
        of_queries = _sides(self.mesh, self.queries[queries], self.slack[queries], cells, corners)
        return of_queries, _sides(self.mesh, self.targets[targets], np.zeros(len(targets)), cells, corners)


def near_pairs(faces: FacesToPair, tree: BoxTree) -> Iterator[tuple[Ints, Ints]]:
    """Batches (query numbers, target numbers) with all pairs that are near beyond their shared face, and some others.

    `tree` is over the boxes of the targets. A pair may come more than once.
    """
    query_boxes = widened(bounding_boxes(faces.mesh.points, faces.queries), faces.slack)
    if not _is_crowded(query_boxes, tree):
        yield from (pairs_of(run, found) for run, found in tree.batches(query_boxes))
        return

    rng = np.random.default_rng(0)
    crowds: list[tuple[Ints, Ints]] = [(np.arange(len(faces.queries)), np.arange(len(faces.targets)))]
    while crowds:
        queries, targets = crowds.pop()
        boxes = query_boxes[queries]
        own_tree = BoxTree.over(tree.nodes[targets])
        halves = _halves(faces, queries, targets, rng) if _is_crowded(boxes, own_tree) else None
        if halves is not None:
            crowds += halves
            continue
        for run, found in own_tree.batches(boxes):
            query_places, target_places = pairs_of(run, found)
            yield queries[query_places].astype(np.int32), targets[target_places].astype(np.int32)


def _is_crowded(query_boxes: Floats, tree: BoxTree) -> bool:
    """Whether so many boxes meet that a cut would pay, as estimated from the root of the number of queries."""
    num_queries = len(query_boxes)
    num_targets = int(tree.levels[1])
    cost_of_cut = _PAIRS_PER_QUERY * num_queries + _PAIRS_PER_TARGET * num_targets + _PAIRS_PER_CUT
    if num_queries * num_targets <= cost_of_cut:
        return False
    stride = isqrt(num_queries)
    return stride * len(tree.meeting(query_boxes[stride // 2 :: stride].copy()).items) > cost_of_cut


def _halves(
    faces: FacesToPair, queries: Ints, targets: Ints, rng: np.random.Generator
) -> list[tuple[Ints, Ints]] | None:
    """The queries and the targets on each side of the best of a few planes, or None if that gains too little."""
    num_corners = faces.mesh.dim + 1
    cells = faces.hosts[rng.choice(targets, _TRIED_CELLS)].repeat(num_corners)
    corners = np.tile(np.arange(num_corners), _TRIED_CELLS)
    tried = faces.sides(rng.choice(queries, _TRIED_FACES), rng.choice(targets, _TRIED_FACES), cells, corners)
    best = [_pairs_left(*tried).argmin()]

    of_queries, of_targets = faces.sides(queries, targets, cells[best], corners[best])
    on_both_sides = (of_queries.sum() + of_targets.sum()) / (len(queries) + len(targets)) - 1
    if _pairs_left(of_queries, of_targets)[0] > _MOST_PAIRS_LEFT or on_both_sides > _MOST_ON_BOTH_SIDES:
        return None
    halves = [(queries[of_queries[side, 0]], targets[of_targets[side, 0]]) for side in range(2)]
    return [(queries, targets) for queries, targets in halves if len(queries) and len(targets)]


def _pairs_left(of_queries: Bools, of_targets: Bools) -> Floats:
    """(planes,): the share of all pairs that lie on a common side, from the `_sides` of the queries and the targets."""
    return (of_queries.mean(axis=2) * of_targets.mean(axis=2)).sum(axis=0)


def _sides(mesh: SortedMesh, faces: Ints, slack: Floats, cells: Ints, corners: Ints) -> Bools:
    """(2, planes, faces): whether each face reaches to the inner and to the outer side of each plane.

    A plane is that of the facet of one of `cells` opposite one of `corners`. The facet's own nodes count for neither
    side, and any other node within `slack` (faces,) of the plane for both. A face of the facet itself is on both.
    """
    # The subscripts are the plane, the node of a face, the face and the axis.
    x = mesh.points[faces.T]
    gradients = mesh.gradients[cells, corners]
    facets = mesh.cells[cells[:, None], (corners[:, None] + np.arange(1, mesh.dim + 1)) % (mesh.dim + 1)]
    anchors = mesh.points[facets[:, 0]]
    heights = np.einsum("pnfj,pj->pnf", x - anchors[:, None, None], gradients)
    coordinate_size = max(abs(x).max(), abs(mesh.points[facets]).max())
    tolerances = abs(gradients).sum(axis=1)[:, None, None] * (slack + _ROUNDING * coordinate_size)

    is_foreign = (facets.T[:, :, None, None] != faces.T).all(axis=0)
    is_inner = (is_foreign & (heights >= -tolerances)).any(axis=1)
    is_outer = (is_foreign & (heights <= tolerances)).any(axis=1)
    return np.stack([is_inner | ~is_outer, is_outer | ~is_inner])
