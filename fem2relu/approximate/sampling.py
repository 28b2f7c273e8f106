"""Sample a user's function on tensor-product grids in its box, and integrate the samples."""

from collections.abc import Callable, Iterable, Sequence
from math import prod

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.errors import InputError
from fem2relu.fem.expression import Expression, ExpressionLike
from fem2relu.fem.formula import Formula
from fem2relu.fem.intervals import Enclosure
from fem2relu.fem.mesh import Mesh
from fem2relu.fem.narrow_features import SPAN
from fem2relu.fem.validation import MAX_DIM
from fem2relu.geometry.boxes import Box
from fem2relu.geometry.grids import points_of
from fem2relu.support.arrays import EPS, Floats, Ints
from fem2relu.support.text import axis_names

#: A tensor-product grid, as its rising coordinates along each axis.
Grid = Sequence[Floats]

#: The smallest grid on which an error is estimated has 4^d points. With more axes, those would be too many.
MAX_AXES = 12
#: Up to this dimension a grid has many coordinates along each axis. Beyond it, they are too few to integrate or search.
MAX_FINE_DIM = 3

#: A user's function gets about this many points at a time, which keeps each of its temporary arrays to 8 MiB.
POINTS_PER_CALL = 1 << 20

# An error is estimated from at least this many samples, which take a few milliseconds.
_LEAST_SAMPLES = 1 << 16
# An integral from this many scattered points is right to about a percent.
_SCATTERED_SAMPLES = 1 << 14

# A side must span this many floating-point numbers, so that even the finest cells have distinct ends.
_LEAST_SIDE = 2**20 * EPS


class TargetFunction:
    """The function to approximate on `box`: a number, a formula, or a callable on points (n, d).

    `what` names it in messages. `axes` are the names of a formula's coordinates, if not the usual ones.
    """

    def __init__(self, data: ExpressionLike, box: Box, what: str, axes: Sequence[str] = ()) -> None:
        self.box = box
        self.what = what
        if isinstance(data, str):
            try:
                data = Formula(data, axes or axis_names(box.dim))
            except InputError as error:
                raise InputError(f"{what}: {error}") from None
        # An expression checks a finite-element function against the dimension of a mesh. Any one simplex will do.
        dim = min(box.dim, MAX_DIM)
        simplex = Mesh(np.tri(dim + 1, dim, -1), np.arange(dim + 1)[None])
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
        # A call takes one coordinate of each axis before this one, some of its own, and all of the later axes.
        axis = next(axis for axis in range(len(grid)) if prod(values.shape[axis + 1 :]) <= POINTS_PER_CALL)
        rows_per_call = POINTS_PER_CALL // prod(values.shape[axis + 1 :])
        for leading in np.ndindex(values.shape[:axis]):
            for start in range(0, values.shape[axis], rows_per_call):
                part = *(slice(i, i + 1) for i in leading), slice(start, start + rows_per_call)
                points = points_of([*(x[rows] for x, rows in zip(grid, part, strict=False)), *grid[axis + 1 :]])
                values[part] = self.at(points).reshape(values[part].shape)
        return values


def box_to_sample(given: ArrayLike, least_dim: int = 1, most_dim: int = MAX_AXES) -> Box:
    """The box with a pair (low, high) for each of `least_dim` to `most_dim` axes. It must have a volume."""
    box = Box.of(given, range(least_dim, most_dim + 1))
    if not (box.sides > _LEAST_SIDE * coordinate_sizes(box)).all():
        raise InputError(f"The box {list(box.pairs)} needs finite ends, with each low clearly below its high.")
    return box


def coordinate_sizes(box: Box) -> Floats:
    """(d,): the largest size of a coordinate in the box, along each axis. Points are rounded by EPS times this."""
    return np.maximum(abs(box.low), abs(box.high))


def random_grid(box: Box, cells: Ints | None = None, samples: int = _LEAST_SAMPLES) -> Grid:
    """A grid on which to estimate a norm: the ends of each axis, and at least two random coordinates in each cell.

    It has about this many `samples`, or more. No error that repeats from cell to cell can hide from it. Equal arguments
    give equal grids.
    """
    cells = np.ones(box.dim, int) if cells is None else cells
    wanted_per_cell = (samples / cells.prod()) ** (1 / box.dim)
    # With many axes, rounding up and adding the ends would multiply the samples.
    coordinates_per_cell = max(2, int(np.ceil(wanted_per_cell) if box.dim <= MAX_FINE_DIM else wanted_per_cell - 1))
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


def integral_on_box(function: Callable[[Floats], Floats], box: Box) -> float:
    """An estimate of the integral of a function of points (n, d): on a random grid, or above 3D at scattered points."""
    if box.dim > MAX_FINE_DIM:
        points = np.random.default_rng(0).uniform(box.low, box.high, (_SCATTERED_SAMPLES, box.dim))
        return box.volume * float(function(points).mean())
    grid = random_grid(box)
    return integral(function(points_of(grid)).reshape([len(x) for x in grid]), grid)
