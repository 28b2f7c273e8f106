"""The simplices of a tensor-product grid."""

from collections.abc import Sequence
from itertools import permutations

import numpy as np

from fem2relu.support.arrays import Floats, Ints


def grid_simplices(grid: Sequence[Floats]) -> tuple[Ints, Ints]:
    """The cells (n, d + 1) that split each box of a grid into d! simplices, and the position (n, d) of each one's box.

    The grid is its coordinates along each axis, and its points count with the last axis running fastest. A simplex is a
    path from the lowest corner of its box to the highest, one axis at a time.
    """
    dim = len(grid)
    shape = [len(x) for x in grid]
    paths = np.array([np.tri(dim + 1, dim, -1, int)[:, order] for order in permutations(range(dim))])
    boxes = np.argwhere(np.ones(np.subtract(shape, 1)))
    corners = (boxes[:, None, None] + paths).reshape(-1, dim)
    cells = np.ravel_multi_index(tuple(corners.T), shape).reshape(-1, dim + 1)
    return cells, boxes.repeat(len(paths), axis=0)


def points_of(grid: Sequence[Floats]) -> Floats:
    """(n, d): all points of the grid, with the last axis running fastest."""
    return np.stack(np.meshgrid(*grid, indexing="ij", copy=False), axis=-1).reshape(-1, len(grid))
