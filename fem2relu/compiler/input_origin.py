"""Where x is measured from, and what that means for rounding.

A hat's value is off by about eps · |x| / h in a cell of height h. A first layer that splits x into ρ(x − x0) and
ρ(x0 − x) makes that eps · |x − x0| / h. It costs a layer and d weights a neuron. One x0 serves a mesh that is graded
toward one point. Thin cells elsewhere take their own nodes as further origins, at 2d neurons a layer for each.
"""

from typing import NamedTuple

import numpy as np

from fem2relu.geometry.boxes import bounding_boxes
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.support.arrays import EPS, Floats, Ints

# The estimated rounding of a finished network is about this many times that of its worst cell.
_AMPLIFICATION = 16
# A split must gain a digit to be worth its layer.
_WORTHWHILE_GAIN = 10
# Further origins are a last resort, for which a smaller gain will do.
_WORTHWHILE_LOCAL_GAIN = 4


class InputOrigins(NamedTuple):
    #: (origins, d): the points at which a first layer splits x, or None.
    split_at: Floats | None
    #: int32: the origin of the planes that are anchored at each node, (nodes,), or (1,) if all use the first.
    origin_of: Ints
    #: The size of the numbers that stand for x, along each axis: (1, d) for the whole mesh, or (nodes, d).
    coordinate_size: Floats


def choose_origins(mesh: SortedMesh, goal: float) -> InputOrigins:
    """Split x at one node, only if a hat's rounding would pass `goal` otherwise, and the split does much better."""
    low, high = mesh.bounds
    size = np.maximum(np.maximum(abs(low), abs(high)), high - low)
    unsplit = InputOrigins(None, np.zeros(1, np.int32), size[None])
    # Cells that are well within the goal stay so, wherever x is split.
    thin = np.flatnonzero(mesh.steepness * (_WORTHWHILE_GAIN * _AMPLIFICATION * EPS * size.max()) > goal)
    slopes = abs(mesh.gradients[thin]).max(axis=1)
    rounding = slopes @ size
    if _AMPLIFICATION * EPS * rounding.max(initial=0) <= goal:
        return unsplit

    corners = mesh.points[mesh.cells[thin]]
    # x is split at a corner of the worst cell: the one that leaves the least rounding in all thin cells.
    candidates = corners[rounding.argmax()]
    worst = [np.einsum("cj,cj->c", slopes, abs(corners - point).max(axis=1)).max() for point in candidates]
    if _WORTHWHILE_GAIN * min(worst) > rounding.max():
        return unsplit
    return _split_at(mesh, candidates[np.argmin(worst)])


def with_local_origins(mesh: SortedMesh, origins: InputOrigins, nodes: Ints) -> InputOrigins:
    """The origins, with each of `nodes` as a further one for the planes that are anchored at it."""
    if not len(nodes):
        return origins
    low, high = mesh.bounds
    first = low / 2 + high / 2 if origins.split_at is None else origins.split_at[0]
    coordinate_size = _split_at(mesh, first).coordinate_size
    coordinate_size[nodes] = _patch_extents(mesh, nodes)
    origin_of = np.zeros(len(mesh.points), np.int32)
    origin_of[nodes] = 1 + np.arange(len(nodes))
    return InputOrigins(np.vstack([first, mesh.points[nodes]]), origin_of, coordinate_size)


def gain_from_local_origins(mesh: SortedMesh, origins: InputOrigins, nodes: Ints) -> bool:
    """Whether the hat of any of these nodes would have much less rounding with the node as its origin."""
    stars = mesh.stars.take(nodes)
    slopes = np.maximum.reduceat(abs(mesh.gradients[stars.items]).max(axis=1), stars.starts[:-1])
    present = origins.coordinate_size[np.minimum(nodes, len(origins.coordinate_size) - 1)]
    local = _patch_extents(mesh, nodes)
    return bool((slopes * present).sum(axis=1).max() > _WORTHWHILE_LOCAL_GAIN * (slopes * local).sum(axis=1).max())


def offset_ratio(mesh: SortedMesh) -> float:
    """The factor by which the mesh's coordinates are coarser for lying far from the origin. It is at least 1."""
    low, high = mesh.bounds
    return max(1.0, float(np.maximum(abs(low), abs(high)).max() / (high - low).max()))


def _split_at(mesh: SortedMesh, point: Floats) -> InputOrigins:
    in_cells = bounding_boxes(abs(mesh.points - point), mesh.cells)[:, mesh.dim :]
    in_patches = np.maximum.reduceat(in_cells[mesh.stars.items], mesh.stars.starts[:-1])
    return InputOrigins(point[None], np.zeros(1, np.int32), in_patches)


def _patch_extents(mesh: SortedMesh, nodes: Ints) -> Floats:
    """(nodes, d): how far the patch of each reaches from it, along each axis."""
    stars = mesh.stars.take(nodes)
    spokes = mesh.points[mesh.cells[stars.items]] - mesh.points[nodes][stars.owners, None]
    return np.maximum.reduceat(abs(spokes).max(axis=1), stars.starts[:-1])
