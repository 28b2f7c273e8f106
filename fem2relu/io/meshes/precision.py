"""How exactly a file stored its points, and which of its simplices are flat within that rounding."""

from itertools import combinations

import numpy as np

from fem2relu.fem.validation import FLAT
from fem2relu.geometry.barycentric import barycentric_maps, steepness
from fem2relu.geometry.cell_blocks import CellBlock
from fem2relu.io.contents.raw_mesh import Stored
from fem2relu.io.contents.rounding import Rounding, stored_rounding, type_precision
from fem2relu.support.arrays import EPS, Bools, Floats, Ints

# The sizes of the cells and of the coordinates are judged from about this many.
_SAMPLED_CELLS = 200
_SAMPLED_POINTS = 1000
# Nobody rounds points by more than this share of a typical cell. Digits that suggest so are those of an exact grid.
_COARSEST_ROUNDING = 0.1
# Corners can be in line only if the cell's shortest edge is this many times its height.
_IN_LINE_ASPECT = 1e3
# Keeps the quotient finite if all points are at the origin.
_LEAST_COORDINATE_SIZE = 1e-200
# Bounds the temporary arrays to some megabytes.
_CELLS_A_BATCH = 1 << 16


def coordinate_rounding(stored: Stored, cell_block: CellBlock) -> tuple[Rounding, float]:
    """The rounding of the points that a block of cells uses, and their relative precision."""
    rounding = stored_rounding(stored)
    exact = Rounding(type_precision(stored))
    if rounding == exact:
        return exact, exact.precision
    edges = stored[cell_block.nodes[:: len(cell_block.ids) // _SAMPLED_CELLS + 1, :2].T].astype(float)
    # Points that are not finite or too large are refused later.
    with np.errstate(all="ignore"):
        coordinate_sizes = abs(edges).max(axis=(0, 2))
        (lengths,) = edge_lengths(edges)
        guesses = (rounding, Rounding(rounding.epsilon))
        likely = (
            guess for guess in guesses if np.median(guess.error(coordinate_sizes) / lengths) <= _COARSEST_ROUNDING
        )
        rounding = next(likely, exact)
        if rounding.digits is None:
            return rounding, rounding.precision
        # Far from the origin all points begin with the same digit. The higher that is, the less a last digit weighs.
        sizes = abs(stored[:: len(stored) // _SAMPLED_POINTS + 1]).max(axis=1).astype(float)
        return rounding, float(np.fmin(rounding.precision, (rounding.error(sizes) / sizes).max()))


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
