"""Is this a conforming mesh? Every test is relative to the cells at hand, so no scale or grading is refused."""

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.errors import LimitError
from fem2relu.fem.origin import Origin
from fem2relu.geometry.barycentric import coordinates, flatness
from fem2relu.geometry.boxes import bounding_boxes, widened
from fem2relu.geometry.contact import pairs_of, touching
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.support.arrays import EPS, Floats, Ints, frozen
from fem2relu.support.checks import as_floats
from fem2relu.support.text import place

MAX_DIM = 6
MAX_CELLS = 50_000_000
# Squares and volumes of lengths in this range neither overflow nor vanish in 1D to 3D.
MAX_LENGTH = 1e90
# A cell is flat if rounding its corners could change its height by this share.
FLAT = 1 / 16

_REMESH = "Remesh so that neighbouring cells share whole faces."


def checked_arrays(points: ArrayLike, cells: ArrayLike, origin: Origin) -> tuple[Floats, Ints]:
    """Read-only copies of the arrays, once their shapes, numbers and indices are in order."""
    x, table = as_floats(points, "The points"), _as_table(cells, origin)
    x = x[:, None] if x.ndim == 1 else x
    if x.ndim != 2 or table.ndim != 2 or not table.size or table.shape[1] != x.shape[1] + 1:
        raise origin.error(
            f"points of shape {x.shape} and cells of shape {table.shape} are no simplicial mesh. Give points as (n, d) "
            "and at least one cell as (m, d + 1): transpose scikit-fem's arrays, and drop the z column of a flat mesh."
        )
    if not 1 <= x.shape[1] <= MAX_DIM or len(table) > MAX_CELLS:
        raise LimitError(
            f"The mesh has {len(table):,} cells in {x.shape[1]} dimensions. The limits are {MAX_CELLS:,} and {MAX_DIM}."
        )
    if table.min() < 0 or table.max() >= len(x):
        cell, corner = np.argwhere((table < 0) | (table >= len(x)))[0]
        raise origin.error(
            f"{origin.cell(cell)} refers to point {table[cell, corner]}, but there are {len(x)} points. "
            "Indices must count from 0."
        )
    if not abs(x).max() <= MAX_LENGTH:
        node = int(np.argmin((abs(x) <= MAX_LENGTH).all(axis=1)))
        raise origin.error(f"{origin.node(node, x)} is not finite, or past {MAX_LENGTH:g}. Correct its coordinates.")
    return frozen(np.array(x, order="C")), frozen(np.array(table, np.int64, order="C"))


def _as_table(cells: ArrayLike, origin: Origin) -> Ints:
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "iu":
        return cells
    numbers = as_floats(cells, "The cells")
    if not (np.isfinite(numbers) & (numbers == np.rint(numbers))).all():
        raise origin.error("the cells must hold whole numbers: the indices of their corners in the points.")
    return numbers.astype(np.int64)


def validated(points: Floats, cells: Ints, origin: Origin) -> SortedMesh:
    """The triangulation of a mesh that has no unused node, no flat cell, no overlap and no hanging node."""
    grid = SortedMesh(points, cells)
    if len(grid.points) < len(points):
        raise origin.error(
            f"{origin.node(int(grid.node_rank.argmin()), points)} belongs to no cell. "
            "Remove such points, as read_mesh does."
        )
    _refuse_flat_cells(grid, origin)
    if (clash := grid.adjacency[1])[0] >= 0:
        raise _overlap(
            grid, origin, clash[0], clash[1], "they lie on the same side of a shared face, so one is folded or repeated"
        )
    _refuse_hanging_nodes(grid, origin, points)
    _refuse_overlaps(grid, origin)
    return grid


def _refuse_flat_cells(grid: SortedMesh, origin: Origin) -> None:
    suspects = np.flatnonzero(~(EPS * abs(grid.points).max() * grid.steepness < FLAT) | (grid.steepness > MAX_LENGTH))
    blur = flatness(grid.maps[suspects], grid.points[grid.cells[suspects]])
    flat = suspects[~(blur < FLAT) | (grid.steepness[suspects] > MAX_LENGTH)]
    if len(flat):
        first = flat[grid.cell_order[flat].argmin()]
        more = f" So are {len(flat) - 1:,} more." if len(flat) > 1 else ""
        raise origin.error(
            f"{origin.cell(grid.cell_order[first])} near {_near(grid, first)} is degenerate: it has no volume, within "
            f"rounding.{more} Remove such cells, or remesh."
        )


def _refuse_hanging_nodes(grid: SortedMesh, origin: Origin, points: Floats) -> None:
    """Find a boundary node that lies on a boundary facet of which it is no corner, within the stored precision."""
    boundary, nodes = grid.boundary, grid.boundary_nodes
    x, stars = grid.points[nodes], grid.stars.take(nodes)
    # Coarse storage must not make neighbours of a fine mesh count as touching.
    height = 1 / np.maximum.reduceat(grid.steepness[stars.items], stars.starts[:-1])
    slack = np.minimum(4 * origin.precision * abs(x).max(axis=1), 1e-3 * height)
    for run, found in grid.boundary_tree.batches(widened(np.hstack([x, x]), slack)):
        near, facets = pairs_of(run, found)
        foreign = (boundary.nodes[facets] != nodes[near, None]).all(axis=1)
        near, facets = near[foreign], facets[foreign]
        cells, rows = boundary.cells[facets], np.arange(len(near))
        weights = coordinates(grid.maps, cells, x[near])
        blur = np.minimum(slack[near, None] * abs(grid.gradients[cells]).sum(axis=2), 1e-3)
        off = rows, boundary.corners[facets]
        hanging = np.flatnonzero((weights >= -blur).all(axis=1) & (weights[off] <= blur[off]))
        if len(hanging):
            n = hanging[0]
            node, corner = origin.node(grid.node_order[nodes[near[n]]], points), weights[n].argmax()
            if (weights[n] > blur[n]).sum() == 1:
                twin = origin.node(grid.node_order[grid.cells[cells[n], corner]], points)
                raise origin.error(
                    f"{node} and {twin} coincide, so the mesh does not conform. Join them, as read_mesh does."
                )
            face = "an edge" if (weights[n] > blur[n]).sum() == 2 else "a face"
            raise origin.error(
                f"hanging {node} lies inside {face} of {origin.cell(grid.cell_order[cells[n]])}, "
                f"so the mesh does not conform. {_REMESH}"
            )


def _refuse_overlaps(grid: SortedMesh, origin: Origin) -> None:
    """With no folds, the number of cells over a point changes only at the boundary, so an overlap reaches it."""
    facets = grid.boundary.nodes
    for run, found in grid.cell_tree.batches(bounding_boxes(grid.points, facets)):
        pairs = pairs_of(run, found)
        for n in touching(grid.points, facets, grid.cells, grid.maps, pairs)[:1]:
            cause = "they meet in more than a shared face, so the mesh does not conform"
            raise _overlap(grid, origin, grid.boundary.cells[pairs[0][n]], pairs[1][n], cause)


def _overlap(grid: SortedMesh, origin: Origin, a: int, b: int, cause: str) -> Exception:
    first, second = sorted(grid.cell_order[[a, b]])
    return origin.error(
        f"{origin.cell(first)} and {origin.cell(second)} overlap near {_near(grid, a)}: {cause}. {_REMESH}"
    )


def _near(grid: SortedMesh, cell: int) -> str:
    return place(grid.points[grid.cells[cell]].mean(axis=0))
