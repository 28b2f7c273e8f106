"""Geometric refinement: layers of cells that shrink by a fixed ratio toward corners and edges.

A layer is added by cutting every edge that leaves a singular node, at `ratio` of its length from that node.
The error at a singularity r^λ is about ratio^(λ · layers), so each singularity gets the layers that make these equal.
"""

from typing import NamedTuple

import numpy as np

from fem2relu.errors import LimitError
from fem2relu.fem.refinement.mesh_being_refined import MeshBeingRefined
from fem2relu.fem.refinement.singularities import Singularities
from fem2relu.geometry.topology import FaceTable
from fem2relu.support.arrays import Bools, Floats, Ints
from fem2relu.support.checks import positive_number, whole_number
from fem2relu.support.text import place

# More than the 332 halvings that take an edge of length 1 down to `_SHORTEST_EDGE`.
MAX_LEVELS = 400
# The shortest edge, relative to its distance from the origin, whose length float64 still holds to about three digits.
_RESOLUTION = 1e-13
# The shortest edge even at the origin. The volume of a tetrahedron that small does not yet underflow.
_SHORTEST_EDGE = 1e-100
# Wider angles at a corner are cut before the layers repeat them. That takes in right angles, and spares those of 60°.
_WIDE_ANGLE = np.radians(80)
# Two rounds cut a nearly straight angle into four.
_WIDE_ANGLE_ROUNDS = 2
# A number of layers that is whole but for the rounding of an angle is not rounded up.
_LAYER_SLACK = 1e-3


class GradingDepths(NamedTuple):
    """How far the layers of a graded mesh go."""

    #: (cells,): how far down its layers each cell lies, from 0 outside them to 1 at the singularity.
    of_cells: Floats
    #: The size of the innermost layer at the worst singularity, over that of the cells that it was cut from.
    shrinking: float


def add_layers(
    mesh: MeshBeingRefined, singular: Singularities, levels: int, ratio: float, least_error: float = 0
) -> GradingDepths:
    """Grade `mesh` with `levels` layers toward the worst singularity, and fewer toward milder ones.

    There are no more layers than bring the error at a singularity down to `least_error`.
    """
    levels = whole_number(levels, "levels", 0, MAX_LEVELS)
    ratio = positive_number(ratio, "The ratio of the layers", below=1)
    worst = min(singular.at_corners.min(), singular.along_edges.min(initial=np.inf))
    error_exponent = 0.0
    if np.isfinite(worst):
        if least_error:
            useful_levels = int(np.ceil(np.log(least_error) / np.log(ratio) / worst))
            levels = min(levels, useful_levels)
        error_exponent = levels * worst

    grader = _Grader(mesh, ratio, error_exponent)
    grader.toward_corners(singular.at_corners)
    if len(singular.edges):
        grader.toward_edges(singular.edges, singular.along_edges)
    return GradingDepths(grader.depths[mesh.cells.nodes].min(axis=1), ratio**levels)


class _Grader:
    """Adds layers to `mesh` until the error at each singularity is ratio^error_exponent."""

    def __init__(self, mesh: MeshBeingRefined, ratio: float, error_exponent: float) -> None:
        self._mesh = mesh
        self._ratio = ratio
        self._error_exponent = error_exponent
        #: (nodes,): how far down its layers each node lies, from 0 to 1.
        self.depths = np.zeros(len(mesh.points))
        #: (nodes, 2): the ends of the coarse edge that each node lies on, or (−1, −1). Coarse node i has (i, i).
        self._coarse_edges = np.repeat(np.arange(len(mesh.points))[:, None], 2, axis=1)

    def toward_corners(self, exponents: Floats) -> None:
        """Add the layers around the coarse nodes with finite `exponents` (nodes,)."""
        num_layers = _rounded_up(self._error_exponent / exponents)
        # No edge can shrink toward both of its ends.
        between_corners = self._edges_with(num_layers > 0, marked_ends=2)
        self._split(between_corners, 0.5, np.zeros(len(between_corners)))
        for _ in range(_WIDE_ANGLE_ROUNDS):
            wide = self._edges_across_wide_angles(np.flatnonzero(num_layers))
            self._split(wide, 0.5, np.zeros(len(wide)))
        self._cut_layers(num_layers)

    def toward_edges(self, edges: Ints, exponents: Floats) -> None:
        """Add the layers around the coarse `edges` (e, 2) with `exponents` (e,). Cells shrink only across an edge."""
        singular = FaceTable(edges, len(self._mesh.points))
        # A node on none of the edges finds −1, and so infinity.
        at_nodes = np.append(exponents, np.inf)[singular.find_given(self._coarse_edges)]
        np.minimum.at(at_nodes, edges, exponents[:, None])
        # Near a corner the cells start small, and need fewer layers.
        num_layers = _rounded_up(self._error_exponent / at_nodes * (1 - self.depths))

        between_singular = self._edges_with(num_layers > 0, marked_ends=2)
        is_along = singular.find(self._coarse_edges_under(between_singular)) >= 0
        across = between_singular[~is_along]
        self._split(across, 0.5, self.depths[across].min(axis=1))
        self._cut_layers(num_layers)

    def _cut_layers(self, num_layers: Ints) -> None:
        """Cut the edges that leave node i for a node that is not singular, num_layers[i] times over."""
        first_depths = self.depths.copy()
        for layer in range(1, num_layers.max() + 1):
            is_tip = np.zeros(len(self._mesh.points), bool)
            is_tip[: len(num_layers)] = num_layers >= layer
            edges = self._edges_with(is_tip, marked_ends=1)
            starts_at_tip = is_tip[edges[:, :1]]
            edges = np.where(starts_at_tip, edges, edges[:, ::-1])
            self._require_resolved(edges, layer)
            tips = edges[:, 0]
            depths = first_depths[tips] + (1 - first_depths[tips]) * layer / num_layers[tips]
            self._split(edges, self._ratio, depths)
        self.depths[np.flatnonzero(num_layers)] = 1

    def _split(self, edges: Ints, ratio: float, depths: Floats) -> None:
        """Cut `edges` (e, 2), the longest first, with new nodes of these `depths` (e,)."""
        order = self._mesh.longest_first(edges)
        self._mesh.split(edges[order], ratio)
        self._coarse_edges = np.vstack([self._coarse_edges, self._coarse_edges_under(edges[order])])
        self.depths = np.append(self.depths, depths[order])

    def _edges_with(self, is_marked: Bools, marked_ends: int) -> Ints:
        """(e, 2): the edges with exactly 1 or 2 ends that `is_marked` (nodes,) marks."""
        cells = self._mesh.cells.nodes
        edges = self._mesh.edge_table(cells[is_marked[cells].any(axis=1)]).nodes
        return edges[is_marked[edges].sum(axis=1) == marked_ends]

    def _edges_across_wide_angles(self, corners: Ints) -> Ints:
        """(e, 2): the edges that span a wide angle in some cell, as seen from one of the nodes `corners`."""
        points = self._mesh.points
        cells = self._mesh.cells.nodes
        num_corners = cells.shape[1]
        rows, columns = np.nonzero(np.isin(cells, corners))
        tips = cells[rows, columns]
        other_columns = (columns[:, None] + np.arange(1, num_corners)) % num_corners
        others = cells[rows[:, None], other_columns]

        rays = points[others] - points[tips[:, None]]
        rays /= np.linalg.norm(rays, axis=2, keepdims=True)
        is_wide = rays @ rays.swapaxes(1, 2) < np.cos(_WIDE_ANGLE)
        row, first, second = np.nonzero(np.triu(is_wide, 1))
        return self._mesh.edge_table(np.column_stack([others[row, first], others[row, second]])).nodes

    def _coarse_edges_under(self, edges: Ints) -> Ints:
        """(e, 2): the coarse edge that each of `edges` (e, 2) lies on, or (−1, −1)."""
        # It lies on one if the coarse edges of its two ends have just two nodes between them.
        coarse_nodes = self._coarse_edges[edges].reshape(-1, 4)
        low, high = coarse_nodes.min(axis=1, keepdims=True), coarse_nodes.max(axis=1, keepdims=True)
        has_two_nodes = ((coarse_nodes == low) | (coarse_nodes == high)).all(axis=1, keepdims=True)
        return np.where(has_two_nodes & (low >= 0), np.hstack([low, high]), -1)

    def _require_resolved(self, edges: Ints, layer: int) -> None:
        """Refuse to cut `edges` (e, 2) near their first ends, if float64 could not hold the short pieces."""
        tips = self._mesh.points[edges[:, 0]]
        lengths = self._ratio * self._mesh.lengths(edges)
        is_too_short = lengths < np.maximum(_RESOLUTION * abs(tips).max(axis=1), _SHORTEST_EDGE)
        if is_too_short.any():
            first = is_too_short.argmax()
            raise LimitError(
                f"Layer {layer} at {place(tips[first])} would have cells of {lengths[first]:.1e}, "
                "which is too small for float64 there. Use fewer levels, or move that corner to the origin."
            )


def _rounded_up(num_layers: Floats) -> Ints:
    return np.ceil(num_layers - _LAYER_SLACK).astype(np.int64)
