"""Simplices that cover the inputs for which a network is meant: the common part of its meshes and of a box."""

from itertools import combinations

import numpy as np

from fem2relu.calculus.conditions import conditions_of
from fem2relu.calculus.output_ranges import input_box
from fem2relu.geometry.barycentric import coordinates
from fem2relu.geometry.boxes import Box
from fem2relu.geometry.grids import grid_simplices, points_of
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.network.network import Network
from fem2relu.support.arrays import EPS, Floats, Ints
from fem2relu.verification.extremes.affine_pieces import simplices_of
from fem2relu.verification.extremes.vertices import meeting

# Without a mesh, the grid has a box for this many neurons, as a compiled network has about a node for them.
_NEURONS_A_BOX = 32
# A box is widened by this share of its coordinates, which is more than the rounding of a cut. So it is never flat.
_WIDENING = 8 * EPS
# A simplex is cut by a cell's side only if it passes that by this share of the cell. Meshes often share their boundary.
_TOUCHING = 1e-12


def covering_simplices(net: Network, box: Box | None) -> Floats:
    """(n, d + 1, d): their corners. The bands beside jumps are left out, and curved cells are refused.

    They reach beyond the set where a mesh or a condition concerns other values than the inputs themselves.
    """
    limits = _limits(net, box)
    meshes = [simplices_of(chart) for chart in net.charts if chart.embedding is None]
    if not meshes:
        along_axis = 1 + int((net.num_neurons / _NEURONS_A_BOX) ** (1 / limits.dim))
        grid = limits.grid(np.where(limits.sides > 0, along_axis, 1))
        return points_of(grid)[grid_simplices(grid)[0]]

    finest, *others = sorted(meshes, key=lambda mesh: -len(mesh.cells))
    corners = finest.points[finest.cells[meeting(finest.cell_tree, limits)]]
    corners += (limits.dim + 1) * (net.info.band or 0.0) * (corners.mean(axis=1, keepdims=True) - corners)
    for mesh in others:
        corners = _within_mesh(corners, mesh)
    widening = _WIDENING * abs(corners).max(axis=(0, 1), initial=0)
    heights = np.concatenate([corners - limits.low + widening, limits.high + widening - corners], axis=2)
    return _positive_parts(corners, heights)


def _limits(net: Network, box: Box | None) -> Box:
    """The part of `box` that the network's conditions on its inputs allow. Without one, the network's own box."""
    low, high = np.array(input_box(net) if box is None else box)
    for condition in conditions_of(net):
        if condition.reader is None:
            np.maximum.at(low, condition.inputs, condition.box.low)
            np.minimum.at(high, condition.inputs, condition.box.high)
    return Box(low, high)


def _within_mesh(corners: Floats, mesh: SortedMesh) -> Floats:
    """Simplices that fill the part of these which lies in a mesh. Only those near its boundary are cut."""
    boxes = np.hstack([corners.min(axis=1), corners.max(axis=1)])
    is_near = np.zeros(len(corners), bool)
    is_near[mesh.boundary_tree.meeting(boxes).owners] = True
    whole = corners[~is_near & (mesh.locate(corners.mean(axis=1)) >= 0)]
    cells = mesh.cell_tree.meeting(boxes[is_near])
    paired = corners[is_near][cells.owners]
    heights = np.stack([coordinates(mesh.maps, cells.items, corner.copy()) for corner in paired.swapaxes(0, 1)], axis=1)
    heights[abs(heights) < _TOUCHING] = 0
    return np.concatenate([whole, _positive_parts(paired, heights)])


def _positive_parts(corners: Floats, heights: Floats) -> Floats:
    """Simplices that fill the parts of these where m affine functions, given as (n, d + 1, m), are positive."""
    dim = corners.shape[2]
    table = np.concatenate([corners, heights], axis=2)
    table = table[(heights.max(axis=1) > 0).all(axis=1)]
    for column in range(dim, table.shape[2]):
        for start, end in combinations(range(dim + 1), 2):
            crossed = np.flatnonzero(np.sign(table[:, start, column]) * np.sign(table[:, end, column]) < 0)
            table = _cut(table, crossed, start, end, column)
        table = table[table[:, :, column].max(axis=1) > 0]
    return np.ascontiguousarray(table[:, :, :dim])


def _cut(table: Floats, rows: Ints, start: int, end: int, column: int) -> Floats:
    """Split these rows of `table`, (n, d + 1, columns), where a column is zero on the edge between two corners."""
    at_start, at_end = table[rows, start], table[rows, end]
    crossing = at_start + (at_start[:, [column]] / (at_start - at_end)[:, [column]]) * (at_end - at_start)
    crossing[:, column] = 0
    other_parts = table[rows]
    other_parts[:, start] = table[rows, end] = crossing
    return np.concatenate([table, other_parts])
