"""How exactly a file stored its points."""

from itertools import combinations

import numpy as np

from fem2relu.geometry.cell_blocks import CellBlock
from fem2relu.io.contents.raw_mesh import RawMesh, Stored
from fem2relu.io.contents.rounding import Rounding, stored_rounding, type_precision
from fem2relu.support.arrays import Floats

# The sizes of the cells and of the coordinates are judged from about this many.
_SAMPLED_CELLS = 200
_SAMPLED_POINTS = 1000
# Nobody rounds points by more than this share of a typical cell. Digits that suggest so are those of an exact grid.
_COARSEST_ROUNDING = 0.1
# Text of this many digits loses nothing.
_LOSSLESS_DIGITS = 16


def coordinate_rounding(raw: RawMesh, cell_block: CellBlock) -> tuple[Rounding, float]:
    """The rounding of the points that a block of cells uses, and their relative precision."""
    rounding, precision = _rounding_in_digits(raw.points, cell_block)
    if raw.precision is None:
        return rounding, precision
    # The reader's figure is a share of the largest coordinate, so it holds for small ones as fixed decimals do.
    error = raw.precision * float(abs(raw.points).max(initial=0, where=np.isfinite(raw.points)))
    last_place = max(rounding.last_place, 2 * error)
    return Rounding(rounding.epsilon, rounding.digits or _LOSSLESS_DIGITS, last_place), max(precision, raw.precision)


def _rounding_in_digits(stored: Stored, cell_block: CellBlock) -> tuple[Rounding, float]:
    """As `coordinate_rounding`, as far as the number type and the digits of the points show it."""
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


def edge_lengths(corners: Floats) -> Floats:
    """(pairs, cells): the distance between every two corners, given as (corners, cells, d)."""
    return np.array([np.linalg.norm(start - end, axis=1) for start, end in combinations(corners, 2)])
