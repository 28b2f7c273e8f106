"""Choose a plane that halves a list of regions, and halve it. A region that the plane cuts is in both halves."""

from typing import NamedTuple

import numpy as np

from fem2relu.geometry.polytopes import Polytopes, corners_of
from fem2relu.geometry.unit_box import box_grid
from fem2relu.support.arrays import EPS, Floats, Ints
from fem2relu.support.jit import StaticDim, inlined, kernel
from fem2relu.support.ragged import Ragged

# A cut is chosen among the upper bounds of so many regions, by its effect on so many.
_CUTS_TRIED = 12
_REGIONS_COUNTED = 48
# Besides the axes, the sides of so many regions give directions to try.
_REGIONS_ASKED = 2
# The height of a point along a direction is known to this share of its terms.
_HEIGHT_ROUNDING = 32 * EPS
# `corners_of` merges corners that are nearer than a tenth of this share of their polytope.
_CORNER_SLACK = 1e-5


class RegionShapes(NamedTuple):
    """What is known of where n regions lie. Each is inside its box, and inside the convex hull of any corners."""

    #: (n, 2m)
    boxes: Floats
    #: (n, corners, m). Without corners there are no hulls, and all cuts are along the axes.
    corners: Floats
    #: As in `Polytopes`, and the distance up to which a region reaches.
    anchors: Floats
    hulls: Floats
    level: float

    @classmethod
    def of_boxes(cls, boxes: Floats) -> "RegionShapes":
        none = np.empty((len(boxes), 0, boxes.shape[1] // 2))
        return cls(boxes, none, np.empty((0, 0)), none, 0.0)

    @classmethod
    def of_polytopes(cls, polytopes: Polytopes, level: float) -> "RegionShapes":
        """The sets within the boxes that are at most the distance `level` from the polytopes."""
        anchors = polytopes.anchors
        boxes = polytopes.boxes
        normals = polytopes.hulls[:, :, :-1]
        gaps = level - polytopes.hulls[:, :, -1:]
        dim = anchors.shape[1]
        corners = np.where(box_grid(2, dim) > 0, boxes[:, None, dim:], boxes[:, None, :dim])

        # `corners_of` needs polytopes of about unit size. In the frames of these factors they have it.
        slopes = normals / np.where(gaps > 0, gaps, np.inf)
        factors = np.asarray(np.linalg.qr(slopes, mode="r"))
        rows = np.flatnonzero((gaps > 0).all(axis=(1, 2)) & factors.diagonal(axis1=1, axis2=2).all(axis=1))
        frames = np.linalg.inv(factors[rows])
        in_frames, is_bounded = corners_of(np.insert(slopes[rows] @ frames, dim, -1.0, axis=2))
        offsets = (1 + _CORNER_SLACK) * in_frames @ frames.swapaxes(1, 2)
        corners[rows[is_bounded]] = (anchors[rows, None] + offsets)[is_bounded]
        return cls(boxes, corners, anchors, polytopes.hulls, level)


def best_cuts(shapes: RegionShapes, items: Ints, starts: Ints, sizes: Ints) -> Floats:
    """(lists, m + 1): a plane, as in `PlaneTree`, that halves each list items[starts[i]:starts[i] + sizes[i]]."""
    dim = shapes.boxes.shape[1] // 2
    planes = np.zeros((len(starts), dim + 1))
    _choose_cuts(shapes, items, starts, sizes, planes, np.empty((1, dim)), np.empty((2, _REGIONS_COUNTED)), (0,) * dim)
    return planes


def middle_cuts(rooms: Floats) -> Floats:
    """(n, m + 1): the plane across the longest side of each of the boxes `rooms`."""
    low, high = np.hsplit(rooms, 2)
    normals = np.eye(low.shape[1])[(high - low).argmax(axis=1)]
    return np.column_stack([normals, (normals * (low + high)).sum(axis=1) / 2])


def halved(
    shapes: RegionShapes, items: Ints, starts: Ints, sizes: Ints, rooms: Floats, planes: Floats
) -> tuple[Ragged, Floats]:
    """The halves 2i and 2i + 1 of each list, and their rooms. A list's *room* is a box around the points it serves."""
    dim = planes.shape[1] - 1
    halves = Ragged(np.zeros(2 * len(starts) + 1, np.int64), np.empty(2 * sizes.sum() + 1, np.int32))
    _halve(shapes, items, starts, sizes, planes, halves, (0,) * dim)

    # Each half is where its signed plane is not above its threshold, and no term can pass what the others leave it.
    signed = np.stack([planes, -planes], axis=1).reshape(-1, dim + 1)
    normals = signed[:, :dim]
    low, high = np.hsplit(np.repeat(rooms, 2, axis=0), 2)
    least_terms = np.minimum(normals * low, normals * high)
    rounding = _HEIGHT_ROUNDING * (abs(normals) * np.maximum(-low, high)).sum(axis=1)
    left = (signed[:, dim] + rounding - least_terms.sum(axis=1))[:, None] + least_terms
    with np.errstate(over="ignore"):
        bounds = np.clip(left / np.where(normals == 0, 1.0, normals), low, high)
    rooms = np.hstack([np.where(normals < 0, bounds, low), np.where(normals > 0, bounds, high)])
    return in_rooms(shapes, halves, rooms), rooms


def in_rooms(shapes: RegionShapes, lists: Ragged, rooms: Floats) -> Ragged:
    """The lists, which are used up, less the regions whose hulls show that they miss the room."""
    if shapes.hulls.size:
        _keep_in_rooms(shapes, lists, rooms, (0,) * (rooms.shape[1] // 2))
    return Ragged(lists.starts, lists.items[: lists.starts[-1]])


@kernel
def _keep_in_rooms(shapes: RegionShapes, lists: Ragged, rooms: Floats, static_dim: StaticDim) -> None:
    """Shorten each list in place. A region goes if its distance is too large even with each plane at its least."""
    dim = len(static_dim)
    kept = start = 0
    for i in range(len(rooms)):
        for n in range(start, lists.starts[i + 1]):
            region = lists.items[n]
            distance = 0.0
            for side in range(shapes.hulls.shape[1]):
                least = shapes.hulls[region, side, dim]
                for j in range(dim):
                    slope = shapes.hulls[region, side, j]
                    anchor = shapes.anchors[region, j]
                    term = min(slope * (rooms[i, j] - anchor), slope * (rooms[i, dim + j] - anchor))
                    least += term - _HEIGHT_ROUNDING * abs(term)
                distance += max(least, 0.0)
            lists.items[kept] = region
            kept += distance <= shapes.level
        start = lists.starts[i + 1]
        lists.starts[i + 1] = kept


@inlined
def _span(
    shapes: RegionShapes, region: int, axis: int, normals: Floats, i: int, static_dim: StaticDim
) -> tuple[float, float]:
    """The least and the greatest height of a region along an axis, or if that is m or more, along normals[i]."""
    dim = len(static_dim)
    if axis < dim:
        return shapes.boxes[region, axis], shapes.boxes[region, dim + axis]
    low = np.inf
    high = -np.inf
    rounding = 0.0
    for corner in range(shapes.corners.shape[1]):
        height = 0.0
        for j in range(dim):
            height += normals[i, j] * shapes.corners[region, corner, j]
        low, high = min(low, height), max(high, height)
    for j in range(dim):
        rounding += _HEIGHT_ROUNDING * abs(normals[i, j]) * max(-shapes.boxes[region, j], shapes.boxes[region, dim + j])
    return low - rounding, high + rounding


@kernel
def _choose_cuts(
    shapes: RegionShapes,
    items: Ints,
    starts: Ints,
    sizes: Ints,
    planes: Floats,
    normal: Floats,
    seen: Floats,
    static_dim: StaticDim,
) -> None:
    """For each list, set the plane that leaves the shortest halves.

    `normal`, (1, m), and `seen` are room for a direction, and for the spans of a sample along it. Only upper bounds
    are tried: lowering a cut to the next one makes neither half longer.
    """
    dim = len(static_dim)
    sides = shapes.hulls.shape[1]
    for i in range(len(starts)):
        count = min(sizes[i], _REGIONS_COUNTED)
        tries = min(count, _CUTS_TRIED)
        least = np.inf
        for axis in range(dim + _REGIONS_ASKED * sides):
            for j in range(dim):
                normal[0, j] = j == axis
                if axis >= dim:
                    asked = items[starts[i] + (1 + (axis - dim) // sides) * sizes[i] // (_REGIONS_ASKED + 1)]
                    normal[0, j] = shapes.hulls[asked, (axis - dim) % sides, j]
            for n in range(count):
                region = items[starts[i] + int(n * (sizes[i] / count))]
                seen[0, n], seen[1, n] = _span(shapes, region, axis, normal, 0, static_dim)
            for trial in range(tries):
                cut = seen[1, trial * count // tries]
                below = above = 0
                for n in range(count):
                    below += seen[0, n] <= cut
                    above += seen[1, n] > cut
                # The longer half counts twice, and a cut that does not shorten it comes last.
                longer = max(below, above)
                cost = 2 * longer + min(below, above) + count * (longer == count)
                if cost < least:
                    least = cost
                    planes[i, dim] = cut
                    for j in range(dim):
                        planes[i, j] = normal[0, j]


@kernel
def _halve(
    shapes: RegionShapes,
    items: Ints,
    starts: Ints,
    sizes: Ints,
    planes: Floats,
    halves: Ragged,
    static_dim: StaticDim,
) -> None:
    """Fill list 2i of `halves` with the regions of list i that reach down to its plane, and 2i + 1 with those above."""
    dim = len(static_dim)
    count = 0
    for i in range(len(starts)):
        cut = planes[i, dim]
        # A plane across an axis is held against the regions' boxes, and any other against their corners.
        axis = dim
        nonzero = 0
        for j in range(dim):
            axis = j if planes[i, j] == 1 else axis
            nonzero += planes[i, j] != 0
        axis = axis if nonzero == 1 else dim
        for side in range(2):
            for n in range(starts[i], starts[i] + sizes[i]):
                low, high = _span(shapes, items[n], axis, planes, i, static_dim)
                halves.items[count] = items[n]
                count += high > cut if side else low <= cut
            halves.starts[2 * i + side + 1] = count
