"""Boxes, grids in them, and a user's function on one."""

from collections.abc import Iterable, Sequence
from itertools import permutations
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.arrays import EPS, Floats, Ints, as_floats
from fem2relu.errors import InputError
from fem2relu.fem.fields import Data, Field
from fem2relu.fem.mesh import Mesh
from fem2relu.fem.origin import Origin

#: The coordinates along each axis of a tensor grid.
Grid = Sequence[Floats]

POINTS_A_CALL = 1 << 20


class Box(NamedTuple):
    low: Floats
    high: Floats

    @classmethod
    def of(cls, given: ArrayLike, least: int = 1) -> "Box":
        pairs = np.atleast_2d(as_floats(given, "The box"))
        if pairs.ndim != 2 or pairs.shape[1] != 2 or not least <= len(pairs) <= 3:
            raise InputError(
                f"The box must be a pair (low, high) for each of {least} to 3 axes, such as [(0, 1), (0, 1)], "
                f"not an array of shape {pairs.shape}."
            )
        low, high = pairs.T.copy()
        if not (np.isfinite(pairs).all() and (high - low > 2**20 * EPS * abs(pairs).max(axis=1)).all()):
            raise InputError(f"The box {pairs.tolist()} needs finite ends, with each low clearly below its high.")
        return cls(low, high)

    @property
    def dim(self) -> int:
        return len(self.low)

    @property
    def sides(self) -> Floats:
        return self.high - self.low

    @property
    def volume(self) -> float:
        return float(self.sides.prod())

    @property
    def pairs(self) -> tuple[tuple[float, float], ...]:
        return tuple(zip(self.low.tolist(), self.high.tolist(), strict=True))

    def grid(self, cells: Ints) -> Grid:
        return [np.linspace(low, high, n + 1) for low, high, n in zip(self.low, self.high, cells, strict=True)]

    def jittered(self, cells: Ints) -> Grid:
        """Both ends of each axis, and one random coordinate in each cell, which no periodic error can hide from."""
        rng = np.random.default_rng(0)
        return [np.concatenate([x[:1], rng.uniform(x[:-1], x[1:]), x[-1:]]) for x in self.grid(cells)]


class Target:
    """A number, a formula in the coordinates `axes`, or a function of points (n, d), with one finite value a point."""

    def __init__(self, data: Data, box: Box, what: str, axes: str = "") -> None:
        self.box, self.what = box, what
        # Only the number and the names of its axes are taken from the mesh.
        mesh = Mesh(*simplices([np.arange(2.0)] * box.dim)[:2], origin=Origin(axes=axes))
        self.at = Field(data, mesh, what, shapes=[()]).at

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
