"""Where cells touch without sharing their nodes: nodes inside edges and faces, and edges that cross."""

from typing import NamedTuple

import numpy as np

from fem2relu.fem.conforming.sides import DistinctSides, GrowingPoints, edges_around, following
from fem2relu.fem.cracks import are_tied
from fem2relu.fem.origin import Origin
from fem2relu.geometry.box_tree import BoxTree
from fem2relu.geometry.boxes import bounding_boxes, widened
from fem2relu.geometry.buckets import sort_into_buckets
from fem2relu.geometry.cell_blocks import CellBlock
from fem2relu.geometry.contact import pairs_of
from fem2relu.geometry.mapped_cells import MappedCells
from fem2relu.geometry.reference_cells import SIDE_SHAPES, reference_corners
from fem2relu.geometry.topology import FaceTable, connected_nodes
from fem2relu.support.arrays import Floats, Ints, runs
from fem2relu.support.ragged import Ragged
from fem2relu.support.text import place

# A node may miss its edge by this many units of the stored precision. That is more than a `Mesh` takes for hanging.
_STORED_ROUNDINGS = 16
# As shares of the shortest edge at the node, it may always miss by the first of these, which covers what meshers
# lose in computing it, and never by more than the second, however coarse the storage.
_LEAST_SLACK = 1e-9
_MOST_SLACK = 2e-3


class NodesOnFaces(NamedTuple):
    """n pairs of an edge or a face, and a node that lies on it."""

    faces: Ints
    nodes: Ints
    #: (n, 1 or 2): where, among the face's `reference_corners`.
    places: Floats


class Chains(NamedTuple):
    """The nodes along some edges: the first end of each and those inside it, but not the second end."""

    nodes: Ragged
    #: (items,): how far along its edge each lies, from 0.
    positions: Floats


class Contacts:
    """The nodes that hang on the open sides of cells. In 3D, nodes are added to `growing` where their edges cross.

    With `cracks`, only tied nodes count. Else all do, and bodies that touch but have no node in common are refused.
    """

    def __init__(self, growing: GrowingPoints, sides: DistinctSides, origin: Origin, cracks: bool) -> None:
        self._growing = growing
        self._origin = origin
        self._cracks = cracks
        points = growing.points
        all_edges = edges_around(sides.corners)
        _, self._bodies = connected_nodes(all_edges, len(points))
        self._slack = _slack(points, all_edges, origin.precision)

        #: The corners of the open sides.
        self.faces = sides.corners.take(sides.open)
        self._nodes = np.unique(self.faces.items)
        self._open_edges = FaceTable(edges_around(self.faces), len(points))
        self._in_edges = self._nodes_on(Ragged.rows(self._open_edges.nodes))
        #: (n,): the nodes that hang.
        self.hanging: Ints = np.unique(self._in_edges.nodes)
        #: The number of places where two edges cross.
        self.num_crossings = 0
        if points.shape[1] == 3:
            self.num_crossings = 0 if cracks else self._add_crossings()
            #: The nodes that lie on each of `faces` in 3D, but not at a corner.
            self.on_faces = self._nodes_on(self.faces)
            self.hanging = np.union1d(self.hanging, self.on_faces.nodes[self.on_faces.nodes < len(points)])

    def chains(self, edges: Ints) -> Chains:
        """The nodes along `edges`, (e, 2), which may be any edges of the cells."""
        found = self._in_edges
        order = np.lexsort((found.places[:, 0], found.faces))
        # The appended count is that of an edge that is not open, and has the number −1.
        counts = np.append(np.bincount(found.faces, minlength=len(self._open_edges.nodes)), 0)
        numbers = self._open_edges.find(edges)
        inner = Ragged.of(counts[numbers], runs((np.cumsum(counts) - counts)[numbers], counts[numbers]))

        # An edge of the table runs from its lower node.
        is_reversed = (edges[:, 0] > edges[:, 1])[inner.owners]
        mirrored = (inner.starts[:-1] + inner.starts[1:] - 1)[inner.owners] - np.arange(len(inner.items))
        rows = order[np.where(is_reversed, inner.items[mirrored], inner.items)]
        nodes = Ragged.joined([Ragged.rows(edges[:, :1]), Ragged.of(inner.sizes, found.nodes[rows])])
        positions = np.where(is_reversed, 1 - found.places[rows, 0], found.places[rows, 0])
        return Chains(nodes, np.insert(positions, inner.starts[:-1], 0))

    def segments(self, edges: Ints) -> tuple[Ints, Ints]:
        """The parts (s, 2) of `edges`, (e, 2), between the nodes on them, and the edge (s,) of each."""
        chains = self.chains(edges).nodes
        ends = chains.items[following(chains)]
        ends[chains.starts[1:] - 1] = edges[:, 1]
        return np.column_stack([chains.items, ends]), chains.owners

    def _nodes_on(self, corners: Ragged) -> NodesOnFaces:
        """The nodes of open sides that lie on these edges or faces, and not in the place of one of their corners."""
        points = self._growing.points
        face_dim = 2 if (corners.sizes > 2).any() else 1
        parts = [NodesOnFaces(np.empty(0, int), np.empty(0, int), np.empty((0, face_dim)))]
        for size in np.unique(corners.sizes):
            faces = np.flatnonzero(corners.sizes == size)
            table = corners.take(faces).items.reshape(-1, size)
            mapped = MappedCells(points, [CellBlock(SIDE_SHAPES[size], table, faces)])
            x = points[self._nodes]
            for met in mapped.encounters(x, _STORED_ROUNDINGS * self._origin.precision, slack=2 * _LEAST_SLACK):
                nodes = self._nodes[met.rows]
                is_foreign = (table[met.places.cells] != nodes[:, None]).all(axis=1)
                near = np.flatnonzero(is_foreign & (met.distances <= self._slack[nodes]))
                to_corners = np.linalg.norm(points[table[met.places.cells[near]]] - x[met.rows[near], None], axis=2)
                chosen = near[to_corners.min(axis=1) > self._slack[nodes[near]]]
                at = met.places.take(chosen)
                places = mapped.elements[0].values(at.reference) @ reference_corners(SIDE_SHAPES[size], size)
                parts.append(NodesOnFaces(faces[at.cells], nodes[chosen], places))
        found = NodesOnFaces(*map(np.concatenate, zip(*parts, strict=True)))
        if not self._cracks:
            self._refuse_strangers(corners, found)
            return found
        is_tied = are_tied(corners, found.faces, found.nodes, self._open_edges.nodes, len(points))
        return NodesOnFaces(found.faces[is_tied], found.nodes[is_tied], found.places[is_tied])

    def _refuse_strangers(self, corners: Ragged, found: NodesOnFaces) -> None:
        """Refuse a node that lies on another body. Nothing tells whether the two are bonded, or only in contact."""
        is_stranger = self._bodies[found.nodes] != self._bodies[corners.items[corners.starts[found.faces]]]
        if is_stranger.any():
            where = place(self._growing.points[found.nodes[is_stranger.argmax()]])
            raise self._origin.error(
                f"two bodies touch at {where}, but their meshes match nowhere: they have no node in common. If they "
                'are one body, fuse them and remesh. If not, declare a crack with --seams crack (seams="crack").'
            )

    def _add_crossings(self) -> int:
        """Make a node wherever two open edges cross, and return how many there are."""
        points = self._growing.points
        segments = FaceTable(self.segments(self._open_edges.nodes)[0], len(points)).nodes
        ends, weights = _crossings(points, segments, self._slack[segments].max(axis=1))
        if len(ends):
            added = self._growing.add(Ragged.rows(ends), weights.ravel())
            self._nodes = np.append(self._nodes, added)
            self._slack = np.append(self._slack, self._slack[ends].max(axis=1))
            self._bodies = np.append(self._bodies, self._bodies[ends[:, 0]])
            self._open_edges = FaceTable(self._open_edges.nodes, len(self._slack))
            self._in_edges = self._nodes_on(Ragged.rows(self._open_edges.nodes))
        return len(ends)


def _slack(points: Floats, edges: Ints, precision: float) -> Floats:
    """(nodes,): how far each node may be from an edge or a face that it is meant to lie on."""
    lengths = np.linalg.norm(points[edges[:, 0]] - points[edges[:, 1]], axis=1)
    shortest = np.full(len(points), lengths.max())
    for ends in edges.T:
        np.minimum.at(shortest, ends, lengths)
    # A node near the origin lies on an edge whose ends were rounded by more than it was.
    sizes = np.maximum(abs(points).max(axis=1), np.ptp(points[edges[:, 0]], axis=0).max())
    return (_STORED_ROUNDINGS * precision * sizes).clip(_LEAST_SLACK * shortest, _MOST_SLACK * shortest)


def _crossings(points: Floats, segments: Ints, slack: Floats) -> tuple[Ints, Floats]:
    """(n, 4) twice: the ends of the pairs of `segments`, (s, 2), that cross in space, and their weights in that place.

    Two cross if they pass within the lesser of their `slack`, (s,), of each other.
    """
    order, _ = sort_into_buckets(points[segments].sum(axis=1))
    segments, slack = segments[order], slack[order]
    boxes = widened(bounding_boxes(points, segments), slack)
    all_ends = []
    all_weights = []
    for run, found in BoxTree.over(boxes).batches(boxes):
        one, other = pairs_of(run, found)
        one, other = one[one < other], other[one < other]
        are_apart = (segments[one, :, None] != segments[other, None]).all(axis=(1, 2))
        one, other = one[are_apart], other[are_apart]
        ends = np.hstack([segments[one], segments[other]])

        # The nearest points of the two lines are a + s (b − a) and c + t (d − c). Parallel lines give NaN.
        a, b, c, d = points[ends.T]
        normals = np.cross(b - a, d - c)
        with np.errstate(divide="ignore", invalid="ignore"):
            normals /= (normals**2).sum(axis=1, keepdims=True)
            s = (np.cross(c - a, d - c) * normals).sum(axis=1)
            t = (np.cross(c - a, b - a) * normals).sum(axis=1)
            gaps = np.linalg.norm(a - c + s[:, None] * (b - a) - t[:, None] * (d - c), axis=1)
            weights = np.column_stack([1 - s, s, 1 - t, t])
            to_ends = weights * np.linalg.norm([b - a, d - c], axis=2).T.repeat(2, axis=1)
        allowed = np.minimum(slack[one], slack[other])
        crosses = (gaps <= allowed) & (to_ends > allowed[:, None]).all(axis=1)
        all_ends.append(ends[crosses])
        all_weights.append(weights[crosses])
    return np.concatenate(all_ends), np.concatenate(all_weights)
