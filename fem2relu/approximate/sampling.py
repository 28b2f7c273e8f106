"""Sample a user's function on tensor-product grids in its box, and integrate the samples."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.errors import InputError
from fem2relu.fem.expression import Expression, ExpressionLike
from fem2relu.fem.intervals import Enclosure
from fem2relu.fem.mesh import Mesh
from fem2relu.fem.narrow_features import SPAN
from fem2relu.fem.origin import Origin
from fem2relu.geometry.boxes import Box
from fem2relu.geometry.grids import points_of
from fem2relu.support.arrays import EPS, Floats, Ints

#: A tensor-product grid, as its rising coordinates along each axis.
Grid = Sequence[Floats]

#: A user's function gets about this many points at a time, which keeps each of its temporary arrays to 8 MiB.
POINTS_PER_CALL = 1 << 20

# An error is estimated from at least this many samples, which take a few milliseconds.
_LEAST_SAMPLES = 1 << 16

# A side must span this many floating-point numbers, so that even the finest cells have distinct ends.
_LEAST_SIDE = 2**20 * EPS


class TargetFunction:
    """The function to approximate on `box`: a number, a formula, or a callable on points (n, d).

    `what` names it in messages. `axes` are the letters of a formula's coordinates, if not x, y and z.
    """

    def __init__(self, data: ExpressionLike, box: Box, what: str, axes: str = "") -> None:
        self.box = box
        self.what = what
        # An expression takes the number and the names of its axes from a mesh. Any one simplex will do.
        corners = np.tri(box.dim + 1, box.dim, -1)
        simplex = Mesh(corners, np.arange(box.dim + 1)[None], origin=Origin(axes=axes))
        self._expression = Expression(data, simplex, what, shapes=[()])

    @property
    def has_bounds(self) -> bool:
        """Whether it is a number or a formula. A Python function is known only by its samples."""
        return not self._expression.has_python_function

    def bounds(self, low: Floats, high: Floats) -> Enclosure:
        """Its bounds (1, n) on the boxes from `low` to `high` (n, d)."""
        return self._expression.bounds(low, high, np.zeros(len(low), int), np.full(len(low), SPAN))

    def at(self, x: Floats) -> Floats:
        """(n,): the values at points (n, d). A value that is not finite is refused."""
        return self._expression.at(x)

    def on(self, grid: Grid) -> Floats:
        """The values on a grid, in an array of its shape."""
        values = np.empty([len(x) for x in grid])
        rows_per_call = max(1, POINTS_PER_CALL // values[0].size)
        for start in range(0, len(values), rows_per_call):
            rows = slice(start, start + rows_per_call)
            points = points_of([grid[0][rows], *grid[1:]])
            values[rows] = self.at(points).reshape(values[rows].shape)
        return values


def box_to_sample(given: ArrayLike, least_dim: int = 1) -> Box:
    """The box with a pair (low, high) for each of `least_dim` to 3 axes. It must have a volume."""
    box = Box.of(given, range(least_dim, 4))
    if not (box.sides > _LEAST_SIDE * coordinate_sizes(box)).all():
        raise InputError(f"The box {list(box.pairs)} needs finite ends, with each low clearly below its high.")
    return box


def coordinate_sizes(box: Box) -> Floats:
    """(d,): the largest size of a coordinate in the box, along each axis. Points are rounded by EPS times this."""
    return np.maximum(abs(box.low), abs(box.high))


def random_grid(box: Box, cells: Ints | None = None) -> Grid:
    """A grid on which to estimate a norm: the ends of each axis, and at least two random coordinates in each cell.

    No error that repeats from cell to cell can hide from it. Equal arguments give equal grids.
    """
    cells = np.ones(box.dim, int) if cells is None else cells
    coordinates_per_cell = max(2, int(np.ceil((_LEAST_SAMPLES / cells.prod()) ** (1 / box.dim))))
    rng = np.random.default_rng(0)
    return [np.concatenate([x[:1], rng.uniform(x[:-1], x[1:]), x[-1:]]) for x in box.grid(cells * coordinates_per_cell)]


def points_at(grid: Grid, positions: Iterable[Ints]) -> Floats:
    """(n, d): the points of the grid with these positions (d, n) along its axes."""
    return np.column_stack([x[i] for x, i in zip(grid, positions, strict=True)])


def trapezoid_weights(grid: Grid) -> list[Floats]:
    """For each axis, the length that each coordinate stands for in the trapezoidal rule."""
    return [np.diff(np.concatenate([x[:1], (x[:-1] + x[1:]) / 2, x[-1:]])) for x in grid]


def integral(values: Floats, grid: Grid) -> float:
    """The integral of values on a grid, by the trapezoidal rule."""
    for weights in reversed(trapezoid_weights(grid)):
        values = values @ weights
    return float(values)
