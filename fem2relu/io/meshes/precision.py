"""Which simplices are curved or flat beyond the rounding of their points."""

from itertools import combinations

import numpy as np

from fem2relu.fem.validation import FLAT
from fem2relu.geometry.barycentric import barycentric_maps, steepness
from fem2relu.io.contents.raw_mesh import CellBlock
from fem2relu.io.contents.reference_cells import reference_nodes
from fem2relu.support.arrays import EPS, Bools, Floats, Ints

# A node that is off its place by less than this share of its cell is always in place; by more than that, never.
_ALWAYS_STRAIGHT = 1e-8
_NEVER_STRAIGHT = 1e-3
# Corners can be in line only if the cell's shortest edge is this many times its height.
_IN_LINE_ASPECT = 1e3
# Keeps the quotient finite if all points are at the origin.
_LEAST_COORDINATE_SIZE = 1e-200
# Bounds the temporary arrays to some megabytes.
_CELLS_A_BATCH = 1 << 16


def curved_cells(points: Floats, simplices: CellBlock, precision: float) -> Bools:
    """(cells,): marks the simplices with a node farther from its evenly spaced place than rounding explains."""
    corner_count = simplices.dim + 1
    weights = reference_nodes(simplices.shape, simplices.size)[corner_count:]
    curved = np.zeros(len(simplices.ids), bool)
    if not len(weights):
        return curved
    for start in range(0, len(curved), _CELLS_A_BATCH):
        batch = slice(start, start + _CELLS_A_BATCH)
        nodes = points[simplices.nodes[batch].T]  # (nodes, cells, d)
        coordinate_size = abs(nodes[0]).max(axis=1)
        nodes -= nodes[0].copy()
        corners = nodes[:corner_count]
        cell_size = abs(corners).max(axis=0).max(axis=1)
        deviation = abs(nodes[corner_count:] - np.tensordot(weights, corners, 1)).max(axis=0).max(axis=1)
        # Both the node and the corners that place it were rounded.
        rounding = 2 * precision * (coordinate_size + cell_size)
        curved[batch] = deviation > np.clip(rounding, _ALWAYS_STRAIGHT * cell_size, _NEVER_STRAIGHT * cell_size)
    return curved


def flat_cells(points: Floats, cells: Ints, precision: float) -> Bools:
    """(cells,): marks the simplices that `Mesh` calls flat, and those whose corners are in line within `precision`.

    A thin cell of a boundary layer has a short edge. It is never taken for one whose corners are in line.
    """
    flat = np.zeros(len(cells), bool)
    rounding = precision * max(abs(points).max(), _LEAST_COORDINATE_SIZE)
    for start in range(0, len(cells), _CELLS_A_BATCH):
        batch = cells[start : start + _CELLS_A_BATCH]
        maps, _ = barycentric_maps(points, batch)
        inverse_heights = steepness(maps)
        # Comparisons are negated where NaN, which a cell without any volume gives, must count as flat.
        suspects = np.flatnonzero(~(inverse_heights < FLAT / rounding))
        corners = points[batch[suspects].T]  # (corners, suspects, d)
        shortest_edges = edge_lengths(corners).min(axis=0)
        gradients = maps[suspects, :-1]
        with np.errstate(invalid="ignore"):
            # How much a barycentric coordinate changes for each unit of relative error in the corners.
            sensitivity = np.einsum("ckj,cj->ck", abs(gradients), abs(corners).max(axis=0)).max(axis=1)
            height_is_rounding = precision * sensitivity > 0.5
            in_line = height_is_rounding & (inverse_heights[suspects] * shortest_edges > _IN_LINE_ASPECT)
        flat[start + suspects] = ~(EPS * sensitivity < FLAT) | in_line
    return flat


def edge_lengths(corners: Floats) -> Floats:
    """(pairs, cells): the distance between every two corners, given as (corners, cells, d)."""
    return np.array([np.linalg.norm(start - end, axis=1) for start, end in combinations(corners, 2)])
