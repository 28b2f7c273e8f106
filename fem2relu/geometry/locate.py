"""The kernels of point location: walk from a nearby cell, and choose among candidates where the walk fails."""

import numpy as np

from fem2relu.geometry.barycentric import coordinate
from fem2relu.support.arrays import EPS, Bools, Floats, Ints
from fem2relu.support.intrinsics import either, pointer, prefetch, prefetch_row
from fem2relu.support.jit import StaticDim, inlined, kernel

# A walk can go round in a circle, or cross a great many thin cells. Past this many, a search is left to find the cell.
_MAX_CELLS_PER_WALK = 64
# The maps of this many walks fit the processor's first cache.
_WALKS_AT_ONCE = 128
# A walk ends in a cell where no λ_k is below this. At 0, rounding could send a point on a facet back and forth.
_LEAST_COORDINATE = -4 * EPS
# λ_k is computed to this share of the sizes of its d terms, with room for the rounding of ∇λ_k.
_EVALUATION_ROUNDING = 8 * EPS
# A point counts as on a cell up to this many times `_point_rounding`, since it may itself be the result of a sum.
_ROUNDINGS_OUTSIDE = 2
# A moved point gets this many times `_point_rounding` inside, so that it is still inside once it is rounded again.
_ROUNDINGS_INSIDE = 8


@inlined
def _point_rounding(maps: Floats, cell: int, k: int, x: Floats, i: int, static_dim: StaticDim) -> float:
    """How far the rounding of x[i] and of the cell's corners may move λ_k."""
    dim = len(static_dim)
    total = 1.0
    for j in range(dim):
        total += abs(maps[cell, k, j]) * (abs(x[i, j]) + abs(maps[cell, dim + 1, j]))
    return 2 * EPS * total


@kernel
def walk(maps: Floats, neighbours: Ints, x: Floats, cells: Ints, lost: Ints, static_dim: StaticDim) -> tuple[int, int]:
    """Walk from cells[i] to the cell that holds x[i], always across the facet of the least λ_k.

    cells[i] becomes that cell, or −1 if the walk meets the boundary or takes too long. The numbers of those points go
    to the front of `lost`, (n,). Return their count, and how many cells all walks have visited.

    The points of a group take one step each in turn. So each cell's map is on its way from memory while the others
    step, and no branch depends on a point.
    """
    ends = pointer(cells)
    num_lost = 0
    visited = 0
    for start in range(0, len(x), _WALKS_AT_ONCE):
        stop = min(start + _WALKS_AT_ONCE, len(x))
        # The points that are still walking are listed in the part of `lost` that is free.
        walking = pointer(lost[num_lost:])
        count = stop - start
        for n in range(count):
            walking[n] = start + n
            _prefetch_cell(maps, neighbours, ends[start + n], static_dim)
        for _ in range(_MAX_CELLS_PER_WALK):
            visited += count
            for n in range(count):
                i = walking[n]
                cell = _next_cell(maps, neighbours, ends[i], x, i, static_dim)
                _prefetch_cell(maps, neighbours, cell, static_dim)
                walking[n] = either((cell != ends[i]) & (cell >= 0), i, -1)
                ends[i] = cell
            count = _without_negative(walking, count)
            if not count:
                break
        for n in range(count):
            ends[walking[n]] = -1
        for i in range(start, stop):
            pointer(lost)[num_lost] = i
            num_lost += ends[i] < 0
    return num_lost, visited


@inlined
def _without_negative(items: Ints, count: int) -> int:
    """Close up items[:count] over those that are negative, with no branch. Return how many are left."""
    kept = 0
    for n in range(count):
        item = items[n]
        items[kept] = item
        kept += item >= 0
    return kept


@inlined
def _next_cell(maps: Floats, neighbours: Ints, cell: int, x: Floats, i: int, static_dim: StaticDim) -> int:
    """`cell` if it holds x[i], and otherwise its neighbour across the facet of the least λ_k, or −1."""
    dim = len(static_dim)
    least = coordinate(maps, cell, 0, x, i, static_dim)
    least_corner = 0
    for k in range(1, dim + 1):
        value = coordinate(maps, cell, k, x, i, static_dim)
        least_corner = either(value < least, k, least_corner)
        least = min(least, value)
    across = pointer(neighbours)[cell * (dim + 1) + least_corner]
    return either(least >= _LEAST_COORDINATE, cell, across)


@inlined
def _prefetch_cell(maps: Floats, neighbours: Ints, cell: int, static_dim: StaticDim) -> None:
    """Begin to load what a step from `cell` reads."""
    dim = len(static_dim)
    prefetch_row(maps, cell, (dim + 2) * dim)
    prefetch(pointer(neighbours), cell * (dim + 1))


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
    """Set cells[i] to the one of candidates[starts[i]:starts[i + 1]] that x[i] lies deepest in, or to −1.

    A cell is accepted if the point is in it up to the rounding of the point's coordinates. inside[i] tells whether it
    is in it even up to the rounding of evaluating λ, which is far less in a small cell far from the origin.
    `boxes` are the cells' bounding boxes.
    """
    for i in range(len(x)):
        cells[i] = -1
        best_depth = -np.inf
        for n in range(starts[i], starts[i + 1]):
            depth = _depth(maps, boxes, candidates[n], x, i, static_dim)
            if depth > best_depth:
                best_depth = depth
                cells[i] = candidates[n]
        inside[i] = best_depth >= -1


@inlined
def _depth(maps: Floats, boxes: Floats, cell: int, x: Floats, i: int, static_dim: StaticDim) -> float:
    """The least λ_k of `cell` at x[i], each in units of the rounding of its evaluation. −∞ if clearly outside."""
    dim = len(static_dim)
    depth = np.inf
    for k in range(dim + 1):
        value = coordinate(maps, cell, k, x, i, static_dim)
        unit = 0.0
        for j in range(dim):
            unit += _EVALUATION_ROUNDING * abs(maps[cell, k, j]) * (boxes[cell, dim + j] - boxes[cell, j])
        allowance = max(unit, _ROUNDINGS_OUTSIDE * _point_rounding(maps, cell, k, x, i, static_dim))
        depth = min(depth, value / unit if value >= -allowance else -np.inf)
    return depth


@kernel
def move_inward(
    maps: Floats, points: Floats, corners: Ints, cells: Ints, clearances: Floats, x: Floats, static_dim: StaticDim
) -> None:
    """Move x[i] toward the centre of cells[i], until each λ_k is above the clearance and clear of rounding.

    A cell's clearance is the largest of `clearances` (nodes,) at its nodes corners[cell]. Points of cell −1 stay.
    Adding t · Σ_k (corner k − x) to x lifts a λ_k from 0 to t, and reaches the centre at t = 1 / (d + 1).
    """
    dim = len(static_dim)
    for i in range(len(x)):
        cell = cells[i]
        if cell < 0:
            continue
        clearance = 0.0
        for k in range(dim + 1):
            clearance = max(clearance, clearances[corners[cell, k]])
        t = 0.0
        for k in range(dim + 1):
            wanted = clearance + _ROUNDINGS_INSIDE * _point_rounding(maps, cell, k, x, i, static_dim)
            if coordinate(maps, cell, k, x, i, static_dim) < wanted:
                t = max(t, min(wanted, 1 / (dim + 1)))
        if t > 0:
            for j in range(dim):
                toward_corners = 0.0
                for k in range(dim + 1):
                    toward_corners += points[corners[cell, k], j] - x[i, j]
                x[i, j] += t * toward_corners
