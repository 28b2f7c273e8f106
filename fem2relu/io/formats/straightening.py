"""Straight quadratic simplices in decks whose coordinates no longer show how coarsely they were written."""

from collections.abc import Iterable

import numpy as np

from fem2relu.geometry.cell_blocks import CellBlock
from fem2relu.geometry.reference_cells import reference_nodes, simplex_degree
from fem2relu.io.contents.rounding import stored_rounding
from fem2relu.support.arrays import Floats

# A node and the ends of its edge are each off by the error, and turning them mixes three coordinates.
_ERRORS = 4
# A node that is off its place by more than this share of its cell was put there.
_NEVER_STRAIGHT = 1e-3


def written_error(points: Floats) -> float:
    """A bound on the rounding error of coordinates (n, 3) that are as a file gives them."""
    return float(stored_rounding(points).error(abs(points).max(initial=0))) if len(points) else 0.0


def straightened(points: Floats, cell_blocks: Iterable[CellBlock], error: float) -> Floats:
    """The points with the midside nodes of simplices in the middle of their edges, if all are there within `error`.

    The clean-up tells rounding from curvature by the digits of the coordinates. It cannot once those were transformed,
    or if their number depends on the sign.
    """
    result = points
    for cell_block in cell_blocks:
        if simplex_degree(cell_block.shape, cell_block.size) != 2:
            continue
        corners, midside_nodes = np.hsplit(cell_block.nodes, [cell_block.dim + 1])
        middles = reference_nodes(cell_block.shape, cell_block.size)[cell_block.dim + 1 :] @ points[corners]
        deviations = abs(points[midside_nodes] - middles).max(axis=(1, 2))
        sizes = np.ptp(points[corners], axis=1).max(axis=1)
        if not (deviations <= np.minimum(_ERRORS * error, _NEVER_STRAIGHT * sizes)).all():
            return points
        result = result.copy()
        result[midside_nodes] = middles
    return result
