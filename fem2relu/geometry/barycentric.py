"""Barycentric coordinates.

A cell's map is a (d + 2, d) array: the gradients of its d + 1 coordinates, then its first corner. Measuring from a
corner keeps the coordinates accurate in a tiny cell far from the origin.
"""

from math import factorial

import numpy as np

from fem2relu.support.arrays import EPS, Floats, Ints
from fem2relu.support.jit import StaticDim, inlined, kernel


def barycentric_maps(points: Floats, cells: Ints) -> tuple[Floats, Floats]:
    """The map and the volume of each cell. A flat cell has gradients that are not finite."""
    dim = points.shape[1]
    maps, volumes = np.empty((len(cells), dim + 2, dim)), np.empty(len(cells))
    _invert(points, cells, maps, volumes, np.empty((dim, 2 * dim + 1)), (0,) * dim)
    volumes /= factorial(dim)
    return maps, volumes


def coordinates(maps: Floats, cells: Ints, x: Floats) -> Floats:
    """The coordinates of x[i] in cells[i]; NaN where that is −1."""
    result = np.full((len(x), x.shape[1] + 1), np.nan)
    _coordinates(maps, cells.astype(np.int32, copy=False), x, result, (0,) * x.shape[1])
    return result


def flatness(maps: Floats, corners: Floats) -> Floats:
    """For each cell, how much rounding its corners (cells, d + 1, d) could change a coordinate. NaN if it is flat."""
    with np.errstate(invalid="ignore"):
        return EPS * np.einsum("ckj,cj->ck", abs(maps[:, :-1]), abs(corners).max(axis=1)).max(axis=1)


def steepness(maps: Floats) -> Floats:
    """For each cell, the largest 1-norm of a gradient: about 1 over its least height."""
    result = np.empty(len(maps))
    _steepness(maps, result, (0,) * maps.shape[2])
    return result


@inlined
def coordinate(maps: Floats, cell: int, k: int, x: Floats, i: int, static_dim: StaticDim) -> float:
    """λ_k of `cell` at x[i]."""
    dim = len(static_dim)
    value = 1.0 if k == 0 else 0.0
    for j in range(dim):
        value += maps[cell, k, j] * (x[i, j] - maps[cell, dim + 1, j])
    return value


@inlined
def slope(maps: Floats, cell: int, k: int, static_dim: StaticDim) -> float:
    """The 1-norm of the gradient of λ_k."""
    total = 0.0
    for j in range(len(static_dim)):
        total += abs(maps[cell, k, j])
    return total


@inlined
def corner_of(cells: Ints, cell: int, node: int, static_dim: StaticDim) -> int:
    """The place of `node` in `cell`, or −1."""
    place = -1
    for k in range(len(static_dim) + 1):
        place = k if cells[cell, k] == node else place
    return place


@kernel
def _invert(points: Floats, cells: Ints, maps: Floats, volumes: Floats, work: Floats, static_dim: StaticDim) -> None:
    """Solve for each gradient by elimination with pivoting.

    On a thin cell, cofactors would lose digits, and so would taking ∇λ_0 as minus the sum of the others.
    """
    dim = len(static_dim)
    for c in range(len(cells)):
        for r in range(dim):
            maps[c, dim + 1, r] = points[cells[c, 0], r]
            for j in range(dim):
                work[r, j] = points[cells[c, r + 1], j] - points[cells[c, 0], j]
                work[r, dim + 1 + j] = 1.0 if r == j else 0.0
            work[r, dim] = -1.0
        volume = 1.0
        for p in range(dim):
            best = p
            for r in range(p + 1, dim):
                best = r if abs(work[r, p]) > abs(work[best, p]) else best
            for j in range(2 * dim + 1):
                work[p, j], work[best, j] = work[best, j], work[p, j]
            volume *= work[p, p]
            for r in range(p + 1, dim):
                factor = work[r, p] / work[p, p]
                for j in range(2 * dim + 1):
                    work[r, j] -= factor * work[p, j]
        volumes[c] = abs(volume)
        for p in range(dim - 1, -1, -1):
            for k in range(dim + 1):
                value = work[p, dim + k]
                for j in range(p + 1, dim):
                    value -= work[p, j] * maps[c, k, j]
                maps[c, k, p] = value / work[p, p]


@kernel
def _coordinates(maps: Floats, cells: Ints, x: Floats, result: Floats, static_dim: StaticDim) -> None:
    for i in range(len(x)):
        if cells[i] >= 0:
            for k in range(len(static_dim) + 1):
                result[i, k] = coordinate(maps, cells[i], k, x, i, static_dim)


@kernel
def _steepness(maps: Floats, result: Floats, static_dim: StaticDim) -> None:
    for c in range(len(maps)):
        result[c] = 0.0
        for k in range(len(static_dim) + 1):
            value = slope(maps, c, k, static_dim)
            result[c] = max(result[c], value) if value < np.inf else np.inf
