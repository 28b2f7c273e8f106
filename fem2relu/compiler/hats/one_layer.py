"""In 1D one hidden layer is enough: a hat is a sum of three ρ(x − knot). Its terms cancel, so it suits small meshes."""

import numpy as np
from scipy import sparse

from fem2relu.compiler.hats.ghosts import ghost_boxes, place_ghosts
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.network.index import Chart, Index
from fem2relu.network.info import NodalBasis
from fem2relu.network.layers import PackedLayers, checked_layer
from fem2relu.support.arrays import EPS
from fem2relu.support.ragged import Ragged

LARGEST_ROUNDING = 1e-10


def one_layer(grid: SortedMesh, goal: float) -> tuple[PackedLayers, Index, NodalBasis] | None:
    """The hidden layer, its index and the hats, or None if rounding would pass 1e-10 or `goal`."""
    low, high = grid.bounds
    # The terms are as large as length / h, and their errors add up like random numbers.
    rounding = EPS * float(12 * (high - low)[0] * np.linalg.norm(grid.steepness))
    rounding += EPS * float(2 * max(abs(low[0]), abs(high[0])) * grid.steepness.max())
    if rounding > min(goal, LARGEST_ROUNDING):
        return None
    ghosts = place_ghosts(grid)
    knots = ghosts.points[:, 0]
    rank = np.argsort(np.argsort(knots, kind="stable"))
    # Each hat has two sides: from its tip to the other end of a cell, or to its ghost.
    tips, feet = np.concatenate([grid.cells, grid.cells[:, ::-1], ghosts.cells]).T
    slopes = 1 / abs(knots[feet] - knots[tips])
    rounding += EPS * float(12 * (high - low)[0] * slopes.max())
    if len(ghosts.unclosed) or rounding > min(goal, LARGEST_ROUNDING):
        return None
    entries = np.concatenate([slopes, -slopes]), (np.tile(grid.node_order[tips], 2), rank[np.concatenate([feet, tips])])
    matrix = sparse.csr_array(entries, shape=(len(grid.points), len(knots)))
    layer = checked_layer(np.ones((len(knots), 1)), -np.sort(knots), "relu", "the hidden layer")
    boxes, everywhere = ghost_boxes(ghosts), np.full(len(grid.points), rounding)
    chart = Chart(grid, boxes, Ragged.empty(len(grid.cells) + len(boxes)), everywhere)
    index = Index(Ragged.rows(np.arange(len(knots))[None]), (chart,), np.zeros(1, np.int32))
    return PackedLayers.of(1, [layer]), index, NodalBasis(matrix, everywhere)
