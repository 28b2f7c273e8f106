"""Where x is measured from, and what that means for rounding.

A hat's value is off by about eps · |x| / h in a cell of height h. On a mesh graded toward x0, a first layer that
splits x into ρ(x − x0) and ρ(x0 − x) makes that eps · |x − x0| / h. It costs a layer and d weights a neuron.
"""

from typing import NamedTuple

import numpy as np

from fem2relu.geometry.boxes import bounding_boxes
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.support.arrays import EPS, Floats

# The estimate of a finished network is about this many times that of its worst cell.
AMPLIFICATION = 16
WORTHWHILE_GAIN = 10


class Frame(NamedTuple):
    #: The point that a first layer splits x at, or None.
    origin: Floats | None
    #: The size of the numbers that stand for x, along each axis: one row for the whole mesh, or one for each node.
    reach: Floats


def choose_frame(grid: SortedMesh, goal: float) -> Frame:
    """Split x only if rounding would pass `goal` otherwise, and the split does much better."""
    low, high = grid.bounds
    reach = np.maximum(np.maximum(abs(low), abs(high)), high - low)
    # Cells that are well within the goal stay so, wherever x is split.
    thin = np.flatnonzero(grid.steepness * (WORTHWHILE_GAIN * AMPLIFICATION * EPS * reach.max()) > goal)
    slopes, corners = abs(grid.gradients[thin]).max(axis=1), grid.points[grid.cells[thin]]
    noise = slopes @ reach
    if AMPLIFICATION * EPS * noise.max(initial=0) <= goal:
        return Frame(None, reach[None])
    candidates = corners[noise.argmax()]
    worst = [np.einsum("cj,cj->c", slopes, abs(corners - origin).max(axis=1)).max() for origin in candidates]
    if WORTHWHILE_GAIN * min(worst) > noise.max():
        return Frame(None, reach[None])
    origin = candidates[np.argmin(worst)]
    boxes = bounding_boxes(abs(grid.points - origin), grid.cells)[:, grid.dim :]
    return Frame(origin, np.maximum.reduceat(boxes[grid.stars.items], grid.stars.starts[:-1]))


def offset_ratio(grid: SortedMesh) -> float:
    """How many digits the mesh's own coordinates lose by lying far from the origin, as a factor."""
    low, high = grid.bounds
    return max(1.0, float(np.maximum(abs(low), abs(high)).max() / (high - low).max()))
