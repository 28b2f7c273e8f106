"""Barycentric coordinates λ_0, ..., λ_d of points in simplices.

`maps` is always the (cells, d + 2, d) array of the cells' barycentric maps, the affine maps from x to λ.
maps[c, k] is ∇λ_k on cell c for k ≤ d, and maps[c, d + 1] is the cell's corner 0. So

    λ_k(x) = [k = 0] + maps[c, k] · (x − maps[c, d + 1]).

Measuring from a corner keeps the coordinates accurate in a tiny cell far from the origin.
"""

from math import factorial

import numpy as np

from fem2relu.support.arrays import EPS, Floats, Ints
from fem2relu.support.jit import StaticDim, inlined, kernel


def barycentric_maps(points: Floats, cells: Ints) -> tuple[Floats, Floats]:
    """The maps (cells, d + 2, d) and the volumes (cells,). A flat cell has gradients that are not finite."""
    dim = points.shape[1]
    maps = np.empty((len(cells), dim + 2, dim))
    determinants = np.empty(len(cells))
    system = np.empty((dim, 2 * dim + 1))
    _solve_for_maps(points, cells, maps, determinants, system, (0,) * dim)
    return maps, determinants / factorial(dim)


def coordinates(maps: Floats, cells: Ints, x: Floats) -> Floats:
    """(n, d + 1): the barycentric coordinates of x[i] in the cell numbered cells[i], or NaN where that is −1."""
    dim = x.shape[1]
    result = np.full((len(x), dim + 1), np.nan)
    _fill_coordinates(maps, cells.astype(np.int32, copy=False), x, result, (0,) * dim)
    return result


def flatness(maps: Floats, corners: Floats) -> Floats:
    """(cells,): how much rounding the corners (cells, d + 1, d) could change a λ_k. Not finite for a flat cell."""
    gradients = maps[:, :-1]
    coordinate_sizes = abs(corners).max(axis=1)
    with np.errstate(invalid="ignore"):
        return EPS * np.einsum("ckj,cj->ck", abs(gradients), coordinate_sizes).max(axis=1)


def steepness(maps: Floats) -> Floats:
    """(cells,): the largest 1-norm of a ∇λ_k, which is about 1 over the least height. Infinite for a flat cell."""
    result = np.empty(len(maps))
    _fill_steepness(maps, result, (0,) * maps.shape[2])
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
    """The 1-norm of ∇λ_k on `cell`."""
    total = 0.0
    for j in range(len(static_dim)):
        total += abs(maps[cell, k, j])
    return total


@inlined
def corner_of(cells: Ints, cell: int, node: int, static_dim: StaticDim) -> int:
    """The k with cells[cell, k] == node, or −1."""
    corner = -1
    # Returning early would be a branch that the processor cannot predict.
    for k in range(len(static_dim) + 1):
        corner = k if cells[cell, k] == node else corner
    return corner


@kernel
def _solve_for_maps(
    points: Floats, cells: Ints, maps: Floats, determinants: Floats, system: Floats, static_dim: StaticDim
) -> None:
    """Fill in each cell's map, and |det E| for the matrix E whose rows are its edges from corner 0.

    E ∇λ_k is how λ_k changes along those edges: all −1 for k = 0, and a unit vector otherwise. `system` (d, 2d + 1) is
    room for E beside these d + 1 right-hand sides. On a thin cell, cofactors would lose digits, and so would taking
    ∇λ_0 as minus the sum of the others.
    """
    dim = len(static_dim)
    for cell in range(len(cells)):
        for row in range(dim):
            maps[cell, dim + 1, row] = points[cells[cell, 0], row]
            for j in range(dim):
                system[row, j] = points[cells[cell, row + 1], j] - points[cells[cell, 0], j]
                system[row, dim + 1 + j] = 1.0 if row == j else 0.0
            system[row, dim] = -1.0

        determinants[cell] = _eliminate(system, static_dim)

        for row in range(dim - 1, -1, -1):
            for k in range(dim + 1):
                value = system[row, dim + k]
                for j in range(row + 1, dim):
                    value -= system[row, j] * maps[cell, k, j]
                maps[cell, k, row] = value / system[row, row]


@inlined
def _eliminate(system: Floats, static_dim: StaticDim) -> float:
    """Make the first d columns of `system` upper triangular, with row pivoting, and return their |det|."""
    dim = len(static_dim)
    determinant = 1.0
    for column in range(dim):
        pivot = column
        for row in range(column + 1, dim):
            pivot = row if abs(system[row, column]) > abs(system[pivot, column]) else pivot
        for j in range(2 * dim + 1):
            system[column, j], system[pivot, j] = system[pivot, j], system[column, j]
        determinant *= system[column, column]
        for row in range(column + 1, dim):
            factor = system[row, column] / system[column, column]
            for j in range(2 * dim + 1):
                system[row, j] -= factor * system[column, j]
    return abs(determinant)


@kernel
def _fill_coordinates(maps: Floats, cells: Ints, x: Floats, result: Floats, static_dim: StaticDim) -> None:
    """Set result[i] to the coordinates of x[i] in cells[i], unless that is −1."""
    for i in range(len(x)):
        if cells[i] >= 0:
            for k in range(len(static_dim) + 1):
                result[i, k] = coordinate(maps, cells[i], k, x, i, static_dim)


@kernel
def _fill_steepness(maps: Floats, result: Floats, static_dim: StaticDim) -> None:
    """Set result[cell] to the cell's largest slope. A slope that is NaN counts as infinite."""
    for cell in range(len(maps)):
        result[cell] = 0.0
        for k in range(len(static_dim) + 1):
            value = slope(maps, cell, k, static_dim)
            result[cell] = max(result[cell], value) if value < np.inf else np.inf
