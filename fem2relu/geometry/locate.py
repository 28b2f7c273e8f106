"""The kernels of point location: walk from a nearby cell, and search where the boundary blocks the way."""

import numpy as np

from fem2relu.geometry.barycentric import coordinate
from fem2relu.support.arrays import EPS, Bools, Floats, Ints
from fem2relu.support.intrinsics import pointer, prefetch
from fem2relu.support.jit import StaticDim, inlined, kernel

MAX_STEPS = 64
AHEAD = 8


@inlined
def blur(maps: Floats, cell: int, k: int, x: Floats, i: int, static_dim: StaticDim) -> float:
    """How far the rounding of x[i] and of the corners may move λ_k."""
    dim = len(static_dim)
    total = 1.0
    for j in range(dim):
        total += abs(maps[cell, k, j]) * (abs(x[i, j]) + abs(maps[cell, dim + 1, j]))
    return 2 * EPS * total


@kernel
def walk(maps: Floats, neighbours: Ints, x: Floats, order: Ints, cells: Ints, static_dim: StaticDim) -> int:
    """Replace each starting cell by the cell that holds the point, or by −1 where the walk leaves the mesh.

    Move those lost points to the front of `order`, and return their number.
    """
    lost = 0
    for n in range(len(order)):
        i, ahead = order[n], order[min(n + AHEAD, len(order) - 1)]
        prefetch(pointer(x), ahead * len(static_dim))
        prefetch(pointer(cells), ahead)
        cell, cells[i] = cells[i], -1
        for _ in range(MAX_STEPS):
            worst, least = 0, coordinate(maps, cell, 0, x, i, static_dim)
            for k in range(1, len(static_dim) + 1):
                value = coordinate(maps, cell, k, x, i, static_dim)
                worst, least = (k, value) if value < least else (worst, least)
            if least >= -4 * EPS:
                cells[i] = cell
                break
            cell = neighbours[cell, worst]
            if cell < 0:
                break
        order[lost] = i
        lost += cells[i] < 0
    return lost


@kernel
def choose(
    maps: Floats,
    boxes: Floats,
    x: Floats,
    starts: Ints,
    candidates: Ints,
    cells: Ints,
    inside: Bools,
    static_dim: StaticDim,
) -> None:
    """Give each point the candidate that holds it best, allowing for the rounding of the point.

    `inside` allows only for the rounding of this test, which is less in a small cell far from the origin.
    """
    dim = len(static_dim)
    for i in range(len(x)):
        best, cells[i] = -np.inf, -1
        for n in range(starts[i], starts[i + 1]):
            cell, least = candidates[n], np.inf
            for k in range(dim + 1):
                value, own = coordinate(maps, cell, k, x, i, static_dim), 0.0
                for j in range(dim):
                    own += 8 * EPS * abs(maps[cell, k, j]) * (boxes[cell, dim + j] - boxes[cell, j])
                least = min(
                    least, value / own if value >= -max(own, 2 * blur(maps, cell, k, x, i, static_dim)) else -np.inf
                )
            if least > best:
                best, cells[i] = least, cell
        inside[i] = best >= -1


@kernel
def move_inward(
    maps: Floats, points: Floats, corners: Ints, cells: Ints, clearances: Floats, x: Floats, static_dim: StaticDim
) -> None:
    """Move each point toward its cell's centre until no coordinate is below a clearance or lost in rounding."""
    dim = len(static_dim)
    for i in range(len(x)):
        cell, share = cells[i], 0.0
        if cell < 0:
            continue
        clearance = 0.0
        for k in range(dim + 1):
            clearance = max(clearance, clearances[corners[cell, k]])
        for k in range(dim + 1):
            wanted = clearance + 8 * blur(maps, cell, k, x, i, static_dim)
            if coordinate(maps, cell, k, x, i, static_dim) < wanted:
                share = max(share, min(wanted, 1 / (dim + 1)))
        if share > 0:
            for j in range(dim):
                shift = 0.0
                for k in range(dim + 1):
                    shift += points[corners[cell, k], j] - x[i, j]
                x[i, j] += share * shift
