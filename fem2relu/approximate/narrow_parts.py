"""Small boxes around what a formula hides between the points of a grid. A Python function has none."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fem2relu.approximate.sampling import Grid, TargetFunction, points_at
from fem2relu.fem.intervals import Enclosure, less
from fem2relu.fem.narrow_features import Doubts, doubts_on_boxes, probes_in_boxes, resolved
from fem2relu.geometry.boxes import Box
from fem2relu.geometry.grids import points_of
from fem2relu.geometry.unit_box import box_grid
from fem2relu.support.arrays import Bools, Floats, Ints

# The search starts from at most this many boxes, whose bounds take some milliseconds.
_MAX_FIRST_BOXES = 1 << 14
# The full search cuts a box into 2^d, and probes each at 2^d points. Beyond this dimension that is too slow.
_MAX_SEARCHED_DIM = 4
# There, this many boxes are followed through this many halvings of each axis, which leaves 1e-6 of it.
_FOLLOWED_BOXES = 1 << 10
_FOLLOWED_HALVINGS = 20
# After each round through the axes, this many of them give a probe.
_PROBED_BOXES = 32


class Probes(NamedTuple):
    """n points, each of which stands for a small volume."""

    points: Floats  #: (n, d)
    volumes: Floats  #: (n,)
    #: (n, d): the sides of the box that each lies in.
    sides: Floats

    def take(self, rows: Ints | Bools) -> "Probes":
        return Probes(self.points[rows], self.volumes[rows], self.sides[rows])


class _SmallBoxes(NamedTuple):
    """n boxes, as `Parts`."""

    low: Floats  #: (n, d)
    high: Floats  #: (n, d)
    volumes: Floats  #: (n,)

    @classmethod
    def filling(cls, box: Box, cells: Ints) -> "_SmallBoxes":
        """The cells (d,) of a box, or blocks of them if they are too many."""
        while cells.prod() > _MAX_FIRST_BOXES:
            cells = (cells + 1) // 2
        grid = box.grid(cells)
        low, high = points_of([x[:-1] for x in grid]), points_of([x[1:] for x in grid])
        return cls(low, high, np.full(len(low), box.volume / len(low)))

    def take(self, rows: Ints | Bools) -> "_SmallBoxes":
        return _SmallBoxes(self.low[rows], self.high[rows], self.volumes[rows])

    def halved(self, dim: int) -> "_SmallBoxes":
        is_upper = box_grid(2, dim) > 0
        low, high = self.low[:, None], self.high[:, None]
        middle = (low + high) / 2
        return _SmallBoxes(
            np.where(is_upper, middle, low).reshape(-1, dim),
            np.where(is_upper, high, middle).reshape(-1, dim),
            self.volumes.repeat(2**dim) / 2**dim,
        )

    def halved_along(self, axis: int) -> "_SmallBoxes":
        """The lower half of each box, and then the upper half of each."""
        low, high = np.tile(self.low, (2, 1)), np.tile(self.high, (2, 1))
        count = len(self.low)
        high[:count, axis] = low[count:, axis] = (self.low[:, axis] + self.high[:, axis]) / 2
        return _SmallBoxes(low, high, np.tile(self.volumes, 2) / 2)


def narrow_probes(f: TargetFunction, cells: Ints, negligible: float, by_volume: bool) -> Probes:
    """Points that show what f hides inside these cells (d,), unless its height is `negligible`.

    With `by_volume`, its height times the volume of its box must be so. Above 4D they show only what stands out most.
    """
    if f.has_bounds and f.box.dim > _MAX_SEARCHED_DIM:
        return _probes_of_widest_bounds(f)
    return _probes(f, f.bounds, cells, negligible, by_volume)


def hidden_parts(level_set: TargetFunction, grid: Grid, negligible: float) -> Probes:
    """Points at which `level_set` has another sign than at all points of the grid nearby.

    They fill the specks and thin strips that the grid misses, down to a `negligible` volume. Above 4D there are none.
    """

    def bounds_of_sign(low: Floats, high: Floats) -> Enclosure:
        return less(level_set.bounds(low, high), Enclosure.exactly(0))

    dim = len(grid)
    probes = _probes(level_set, bounds_of_sign, np.ones(dim, int), negligible, by_volume=True)
    if not len(probes.points):
        return probes
    is_negative = level_set.at(probes.points) < 0
    negative_on_grid = level_set.on(grid) < 0
    after = positions_after(grid, probes.points)
    last = np.array(negative_on_grid.shape)[:, None] - 1
    # The points of the grid's cell and of its neighbours count. The bulge of a wide part is then not taken for a speck.
    is_hidden = np.ones(len(is_negative), bool)
    for shift in np.ndindex((4,) * dim):
        is_hidden &= negative_on_grid[*np.clip(after + np.array(shift)[:, None] - 2, 0, last)] != is_negative
    return probes.take(is_hidden)


def positions_after(grid: Grid, points: Floats) -> Ints:
    """(d, n): the upper corner of the grid's cell that holds each of the points (n, d)."""
    return np.array([np.searchsorted(x, along).clip(1, len(x) - 1) for x, along in zip(grid, points.T, strict=True)])


def cell_corners(grid: Grid, points: Floats) -> tuple[Floats, Floats]:
    """(n, d) each: the lowest and the highest corner of the grid's cell that holds each of the points (n, d)."""
    after = positions_after(grid, points)
    return points_at(grid, after - 1), points_at(grid, after)


def _probes(
    f: TargetFunction, bounds: Callable[[Floats, Floats], Enclosure], cells: Ints, negligible: float, by_volume: bool
) -> Probes:
    """The probes of all boxes that come from halving the cells, where `bounds` leave doubts."""
    dim = f.box.dim
    no_boxes = _SmallBoxes(np.empty((0, dim)), np.empty((0, dim)), np.empty(0))

    def doubts_of(boxes: _SmallBoxes) -> Doubts:
        doubts = doubts_on_boxes(lambda low, high, _: bounds(low, high), boxes.low, boxes.high)
        return doubts.weighted(boxes.volumes if by_volume else 1.0, negligible)

    is_searched = f.has_bounds and dim <= _MAX_SEARCHED_DIM
    halved = resolved(_SmallBoxes.filling(f.box, cells), dim, doubts_of)[1:] if is_searched else []
    low, high, volumes = map(np.concatenate, zip(no_boxes, *halved, strict=True))
    points = probes_in_boxes(low, high)
    count = points.shape[1]
    return Probes(points.reshape(-1, dim), volumes.repeat(count) / count, (high - low).repeat(count, axis=0))


def _probes_of_widest_bounds(f: TargetFunction) -> Probes:
    """The centres of boxes of each size on which the bounds of a formula are widest.

    Halving a box halves the range of what is smooth in it, while that of a narrow feature stays. So such boxes lead.
    """
    boxes = _SmallBoxes.filling(f.box, np.ones(f.box.dim, int))
    probed = []
    for _ in range(_FOLLOWED_HALVINGS):
        for axis in range(f.box.dim):
            boxes = boxes.halved_along(axis)
            widths = np.broadcast_to(f.bounds(boxes.low, boxes.high).width, (1, len(boxes.low)))[0]
            boxes = boxes.take(np.argsort(-widths, kind="stable")[:_FOLLOWED_BOXES])
        probed.append(boxes.take(np.arange(_PROBED_BOXES)))
    low, high, volumes = map(np.concatenate, zip(*probed, strict=True))
    return Probes((low + high) / 2, volumes, high - low)
