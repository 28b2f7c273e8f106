"""Where x is measured from, and what that means for rounding.

A hat's value is off by about eps · |x| / h in a cell of height h. On a mesh graded toward x0, a first layer that
splits x into ρ(x − x0) and ρ(x0 − x) makes that eps · |x − x0| / h. It costs a layer and d weights a neuron.
"""

from typing import NamedTuple

import numpy as np

from fem2relu.geometry.boxes import bounding_boxes
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.support.arrays import EPS, Floats

# The estimated rounding of a finished network is about this many times that of its worst cell.
_AMPLIFICATION = 16
# A split must gain a digit to be worth its layer.
_WORTHWHILE_GAIN = 10


class InputOrigin(NamedTuple):
    #: (d,): the point at which a first layer splits x, or None.
    split_at: Floats | None
    #: The size of the numbers that stand for x, along each axis: (1, d) for the whole mesh, or (nodes, d).
    coordinate_size: Floats


def choose_origin(mesh: SortedMesh, goal: float) -> InputOrigin:
    """Split x only if a hat's rounding would pass `goal` otherwise, and the split does much better."""
    low, high = mesh.bounds
    size = np.maximum(np.maximum(abs(low), abs(high)), high - low)
    unsplit = InputOrigin(None, size[None])
    # Cells that are well within the goal stay so, wherever x is split.
    thin = np.flatnonzero(mesh.steepness * (_WORTHWHILE_GAIN * _AMPLIFICATION * EPS * size.max()) > goal)
    slopes = abs(mesh.gradients[thin]).max(axis=1)
    rounding = slopes @ size
    if _AMPLIFICATION * EPS * rounding.max(initial=0) <= goal:
        return unsplit

    corners = mesh.points[mesh.cells[thin]]
    candidates = corners[rounding.argmax()]
    worst = [np.einsum("cj,cj->c", slopes, abs(corners - point).max(axis=1)).max() for point in candidates]
    if _WORTHWHILE_GAIN * min(worst) > rounding.max():
        return unsplit
    split_at = candidates[np.argmin(worst)]
    in_cells = bounding_boxes(abs(mesh.points - split_at), mesh.cells)[:, mesh.dim :]
    return InputOrigin(split_at, np.maximum.reduceat(in_cells[mesh.stars.items], mesh.stars.starts[:-1]))


def offset_ratio(mesh: SortedMesh) -> float:
    """The factor by which the mesh's coordinates are coarser for lying far from the origin. It is at least 1."""
    low, high = mesh.bounds
    return max(1.0, float(np.maximum(abs(low), abs(high)).max() / (high - low).max()))
