"""Make `CellGuesses`: a cell near each bucket of a grid."""

import numpy as np

from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.network.plan.location.grids import boxes_by_bucket, bucket_centres, grid_over
from fem2relu.network.plan.location.tables import NO_CELL, CellGuesses
from fem2relu.support.arrays import Floats, Ints

# More buckets shorten the walks, but each takes time to locate.
_BUCKETS_PER_CELL = 2


def guesses_for(meshes: list[SortedMesh], boxes: Floats, outer: Ints) -> CellGuesses:
    """The guesses for the cells of the meshes, end to end. `outer` are those at the boundary of their mesh."""
    grid = grid_over(boxes, _BUCKETS_PER_CELL * len(boxes))
    cells = np.append(meshes[0].locate(bucket_centres(grid)), NO_CELL).astype(np.int64)
    # A bucket whose centre is not in the mesh can only meet the mesh at its boundary, or the margin.
    near = boxes_by_bucket(grid, boxes[outer])
    beside = np.flatnonzero((cells < 0) & (near.sizes > 0))
    cells[beside] = outer[near.items[near.starts[beside]]]
    return CellGuesses(grid, cells, None, None)
