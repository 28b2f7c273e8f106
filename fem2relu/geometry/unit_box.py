"""Polynomials on the unit box [0, 1]^m, by their values on a tensor-product grid of Chebyshev–Lobatto points.

Every reference cell is an image of the box, with some faces collapsed. So one set of tables serves all shapes.
Grid points are numbered with the last axis running fastest. Face 2a of the box is b_a = 0, and face 2a + 1 is b_a = 1.
"""

from functools import cache, reduce

import numpy as np

from fem2relu.support.arrays import Floats, Ints, frozen


@cache
def lobatto_points(count: int) -> Floats:
    """(count,): rising points from 0 to 1. A single one is the middle."""
    if count == 1:
        return frozen(np.array([0.5]))
    return frozen((1 + np.sin(np.linspace(-np.pi / 2, np.pi / 2, count))) / 2)


@cache
def box_grid(count: int, dim: int) -> Floats:
    """(count^dim, dim): the grid with `count` points along each axis."""
    return frozen(lobatto_points(count)[np.indices((count,) * dim).reshape(dim, -1).T])


@cache
def face_points(count: int, dim: int) -> Ints:
    """(2 dim, count^(dim − 1)): the points of the grid on each face of the box."""
    numbers = np.arange(count**dim).reshape((count,) * dim)
    return frozen(np.array([numbers.take(end, axis).ravel() for axis in range(dim) for end in (0, -1)]))


@cache
def resampling(count: int, new_count: int, dim: int) -> Floats:
    """(count^dim, new_count^dim): the matrix that takes a row of values on one grid to those on the other."""
    return frozen(reduce(np.kron, [_interpolation(count, lobatto_points(new_count))] * dim))


@cache
def restriction(count: int, dim: int, axis: int, half: int) -> Floats:
    """(count^dim, count^dim): the matrix that takes a row of values on the grid to those on half 0 or 1 of an axis."""
    factors: list[Floats] = [np.eye(count)] * dim
    factors[axis] = _interpolation(count, (half + lobatto_points(count)) / 2)
    return frozen(reduce(np.kron, factors))


def evaluation(count: int, points: Floats) -> Floats:
    """(count^dim, n): the matrix that takes a row of values on the grid to those at any points, (n, dim)."""
    matrix = np.ones((1, len(points)))
    for coordinates in points.T:
        matrix = (matrix[:, None] * _interpolation(count, coordinates)).reshape(-1, len(points))
    return matrix


def grid_count(values: Floats, dim: int) -> int:
    """The number of points along an axis, for `values` (..., count^dim) on a grid."""
    return round(values.shape[-1] ** (1 / dim))


def steps_along(values: Floats, dim: int, axis: int) -> Floats:
    """(..., steps): the differences between neighbours along an axis, for `values` (..., count^dim) on a grid."""
    count = grid_count(values, dim)
    lines = values.reshape(*values.shape[:-1], count**axis, count, count ** (dim - 1 - axis))
    return np.diff(lines, axis=-2).reshape(*values.shape[:-1], (count - 1) * count ** (dim - 1))


def _interpolation(count: int, points: Floats) -> Floats:
    """(count, points): each Lagrange polynomial of the Lobatto points, at `points`."""
    nodes = lobatto_points(count)
    others = nodes[np.nonzero(~np.eye(count, dtype=bool))[1].reshape(count, count - 1)]
    return ((points - others[:, :, None]) / (nodes[:, None] - others)[:, :, None]).prod(axis=1)
