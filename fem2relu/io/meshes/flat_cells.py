"""Which cells have no volume, within the rounding of their points."""

import numpy as np

from fem2relu.fem.validation import FLAT
from fem2relu.geometry.barycentric import barycentric_maps, steepness
from fem2relu.geometry.cell_blocks import CellBlock
from fem2relu.geometry.elements import MAX_NODES, element_of
from fem2relu.geometry.reference_cells import SIMPLICES, reference_nodes
from fem2relu.io.meshes.file_cells import POLYTOPES, cell_corners
from fem2relu.io.meshes.precision import edge_lengths
from fem2relu.support.arrays import EPS, Bools, Floats, Ints, batches

# Corners can be in line only if the cell's shortest edge is this many times its height.
_IN_LINE_ASPECT = 1e3
# Keeps the quotient finite if all points are at the origin.
_LEAST_COORDINATE_SIZE = 1e-200
# Bounds the temporary arrays to some megabytes.
_CELLS_PER_BATCH = 1 << 16


def flat_cells(points: Floats, cell_block: CellBlock, precision: float) -> Bools:
    """(cells,): marks those without volume. Polygons and polyhedra are judged only by their pieces, so none is marked.

    The nodes are in the order of `reference_nodes`. A twisted cell is not flat, though its signed volume may be zero.
    """
    if cell_block.shape in POLYTOPES:
        return np.zeros(len(cell_block.ids), bool)
    corners = cell_corners(cell_block)
    if cell_block.shape == SIMPLICES[points.shape[1]]:
        flat = _flat_simplices(points, corners.nodes, precision)
    else:
        # Other cells are dropped only if they are flat in double precision. The centre rules out most of them.
        precision = EPS
        flat = _is_flat_at(points, corners, np.full((1, corners.size), 1 / corners.size), precision)
        flat[flat] = _is_flat_at(points, corners.select(flat), np.eye(corners.size), precision)
    if flat.any() and corners.size < cell_block.size <= MAX_NODES and cell_block.shape != "pyramid":
        # A curved cell may bulge out from corners that are in line.
        at_nodes = reference_nodes(cell_block.shape, cell_block.size)
        flat[flat] = _is_flat_at(points, cell_block.select(flat), at_nodes, precision)
    return flat


def _flat_simplices(points: Floats, cells: Ints, precision: float) -> Bools:
    """(cells,): marks the simplices that `Mesh` calls flat, and those whose corners are in line within `precision`.

    A thin cell of a boundary layer has a short edge. It is never taken for one whose corners are in line.
    """
    flat = np.zeros(len(cells), bool)
    rounding = precision * max(abs(points).max(), _LEAST_COORDINATE_SIZE)
    for start in range(0, len(cells), _CELLS_PER_BATCH):
        batch = cells[start : start + _CELLS_PER_BATCH]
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


def _is_flat_at(points: Floats, cell_block: CellBlock, places: Floats, precision: float) -> Bools:
    """(cells,): marks those whose least height is lost in rounding at all `places`, which are weights of corners."""
    element = element_of(cell_block.shape, cell_block.size)
    slopes = element.gradients(places @ element.linear.nodes)
    flat = np.empty(len(cell_block.ids), bool)
    for rows in batches(len(flat), len(places) * cell_block.size):
        nodes = np.array([column[cell_block.nodes[rows].T] for column in points.T])  # (d, size, cells)
        sizes = abs(nodes).max(axis=(0, 1)).clip(min=_LEAST_COORDINATE_SIZE)
        edges = np.tensordot(slopes, (nodes - nodes[:, :1]) / sizes, (2, 1))  # (places, m, d, cells)
        volumes, largest_sides = _volumes_and_sides(edges)
        flat[rows] = (FLAT * volumes <= precision * largest_sides).all(axis=0)
    return flat


def _volumes_and_sides(edges: Floats) -> tuple[Floats, Floats]:
    """(places, cells) twice: the volume that `edges` (places, m, d, cells) span, and a bound on its largest side."""
    lengths = np.sqrt((edges**2).sum(axis=2))
    if edges.shape[1] == 1:
        return lengths[:, 0], np.ones_like(lengths[:, 0])
    first, second = edges[:, 0], edges[:, 1]
    if edges.shape[2] == 2:
        return abs(first[:, 0] * second[:, 1] - first[:, 1] * second[:, 0]), lengths.max(axis=1)
    normals = np.cross(first, second, axis=1)
    if edges.shape[1] == 2:
        return np.sqrt((normals**2).sum(axis=1)), lengths.max(axis=1)
    return abs((normals * edges[:, 2]).sum(axis=1)), (lengths * np.roll(lengths, 1, axis=1)).max(axis=1)
