"""Boxes, grids in them, and a user's function on one."""

from collections.abc import Iterable, Sequence
from itertools import permutations

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.errors import InputError
from fem2relu.fem.expression import Expression, ExpressionLike
from fem2relu.fem.mesh import Mesh
from fem2relu.fem.origin import Origin
from fem2relu.geometry.boxes import Box
from fem2relu.support.arrays import EPS, Floats, Ints

#: The coordinates along each axis of a tensor grid.
Grid = Sequence[Floats]

POINTS_A_CALL = 1 << 20


class Target:
    """A number, a formula in the coordinates `axes`, or a function of points (n, d), with one finite value a point."""

    def __init__(self, data: ExpressionLike, box: Box, what: str, axes: str = "") -> None:
        self.box, self.what = box, what
        # Only the number and the names of its axes are taken from the mesh.
        mesh = Mesh(*simplices([np.arange(2.0)] * box.dim)[:2], origin=Origin(axes=axes))
        self.at = Expression(data, mesh, what, shapes=[()]).at

    def on(self, grid: Grid) -> Floats:
        values = np.empty([len(x) for x in grid])
        rows = max(1, POINTS_A_CALL // values[0].size)
        for start in range(0, len(values), rows):
            part = values[start : start + rows]
            part[:] = self.at(points_of([grid[0][start : start + rows], *grid[1:]])).reshape(part.shape)
        return values


def points_of(grid: Grid) -> Floats:
    return np.stack(np.meshgrid(*grid, indexing="ij", copy=False), axis=-1).reshape(-1, len(grid))


def points_at(grid: Grid, where: Iterable[Ints]) -> Floats:
    return np.column_stack([x[i] for x, i in zip(grid, where, strict=True)])


def shares(grid: Grid) -> Grid:
    """The length that each coordinate stands for in the trapezoidal rule."""
    return [np.diff(np.concatenate([x[:1], (x[:-1] + x[1:]) / 2, x[-1:]])) for x in grid]


def integral(values: Floats, grid: Grid) -> float:
    for lengths in reversed(shares(grid)):
        values = values @ lengths
    return float(values)


def simplices(grid: Grid) -> tuple[Floats, Ints, Ints]:
    """The grid's points, d! simplices for each of its boxes, and the place (n, d) of each simplex's box."""
    shape, dim = [len(x) for x in grid], len(grid)
    paths = [np.tri(dim + 1, dim, -1, int)[:, order] for order in permutations(range(dim))]
    places = np.argwhere(np.ones(np.subtract(shape, 1)))
    corners = (places[:, None, None] + np.array(paths)).reshape(-1, dim)
    cells = np.ravel_multi_index(tuple(corners.T), shape).reshape(-1, dim + 1)
    return points_of(grid), cells, places.repeat(len(paths), axis=0)


def box_of(given: ArrayLike, least: int = 1) -> Box:
    """The box of a theorem, from a pair (low, high) for each of `least` to 3 axes. It must have a volume."""
    box = Box.of(given, range(least, 4))
    if not (box.sides > 2**20 * EPS * np.maximum(abs(box.low), abs(box.high))).all():
        raise InputError(f"The box {list(box.pairs)} needs finite ends, with each low clearly below its high.")
    return box


def jittered(box: Box, cells: Ints) -> Grid:
    """Both ends of each axis, and one random coordinate in each cell, which no periodic error can hide from."""
    rng = np.random.default_rng(0)
    return [np.concatenate([x[:1], rng.uniform(x[:-1], x[1:]), x[-1:]]) for x in box.grid(cells)]
