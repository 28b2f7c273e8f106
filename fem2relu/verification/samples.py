"""Where to test. Points are made from barycentric coordinates, so the reference needs no point location."""

from itertools import permutations
from typing import NamedTuple

import numpy as np

from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.support.arrays import EPS, Floats, Ints
from fem2relu.support.jit import StaticDim, kernel

THINNEST_CELLS = 16
# How far toward a corner the points go that look for an error that is largest there.
NEAR_CORNER = 0.9


class Samples(NamedTuple):
    x: Floats
    #: In the triangulation's numbering.
    cells: Ints
    weights: Floats

    @classmethod
    def at(cls, grid: SortedMesh, cells: Ints, weights: Floats) -> "Samples":
        """The points nearest to these coordinates that floating point has, with their true coordinates."""
        samples = cls(np.empty((len(cells), grid.dim)), cells.astype(np.int32), np.array(weights, order="C"))
        _place(grid.points, grid.cells, grid.maps, samples, grid.static_dim)
        return samples


def interior(count: int, dim: int, rng: np.random.Generator) -> Floats:
    """Coordinates spread evenly over a cell. Being random, they miss the dyadic points where products are exact."""
    return rng.dirichlet(np.ones(dim + 1), count)


def scattered(grid: SortedMesh, count: int, rng: np.random.Generator) -> Samples:
    """On or near nodes and faces, and in interiors, with more in the thinnest cells and on the boundary."""
    dim, rim, thin = grid.dim, count // 3, count // 8
    facets = rng.integers(len(grid.boundary.cells), size=rim)
    thinnest = np.argpartition(-grid.steepness, min(THINNEST_CELLS, len(grid.cells) - 1))[:THINNEST_CELLS]
    anywhere = rng.integers(len(grid.cells), size=count - rim - thin)
    cells = np.concatenate([grid.boundary.cells[facets], rng.choice(thinnest, thin), anywhere])
    weights = interior(count, dim, rng)
    weights[np.arange(rim), grid.boundary.corners[facets]] = 0
    kept = rng.integers(1, dim + 2, size=(count, 1))
    kept[::2] = dim + 1
    # A small change of a weight may show only in a strip as thin as the change, so faces are approached at all scales.
    dropped = np.argsort(np.argsort(-weights, axis=1), axis=1) >= kept
    weights[dropped] *= 10 ** rng.uniform(-18, 0, dropped.sum())
    return Samples.at(grid, cells, weights / weights.sum(axis=1, keepdims=True))


def in_cells(grid: SortedMesh, cells: Ints, rng: np.random.Generator) -> Samples:
    """One point inside each of `cells`."""
    return Samples.at(
        grid, cells, np.resize(interior(min(len(cells), 1021), grid.dim, rng), (len(cells), grid.dim + 1))
    )


def near_corners(grid: SortedMesh, rng: np.random.Generator) -> Samples:
    """A point near each corner of each cell."""
    size = grid.dim + 1
    cells = np.repeat(np.arange(len(grid.cells)), size)
    corners = np.tile(np.eye(size), (len(grid.cells), 1))
    return Samples.at(grid, cells, NEAR_CORNER * corners + (1 - NEAR_CORNER) * interior(len(cells), grid.dim, rng))


def on_edges(grid: SortedMesh, rng: np.random.Generator) -> Samples:
    """A point near each end of each edge. Many neurons have their kinks there."""
    ends = np.array(list(permutations(range(grid.dim + 1), 2)))
    nodes = grid.cells[:, ends].astype(np.int64)
    first = np.unique(nodes[:, :, 0] * len(grid.points) + nodes[:, :, 1], return_index=True)[1]
    cells, edges = np.divmod(first, len(ends))
    share, corners = rng.uniform(0, 2 * (1 - NEAR_CORNER), (len(cells), 1)), np.eye(grid.dim + 1)[ends[edges]]
    return Samples.at(grid, cells, (1 - share) * corners[:, 0] + share * corners[:, 1])


def at_nodes(grid: SortedMesh) -> Samples:
    cells = grid.stars.items[grid.stars.starts[:-1]]
    return Samples.at(grid, cells, 1.0 * (grid.cells[cells] == np.arange(len(cells))[:, None]))


def far_away(grid: SortedMesh, count: int, rng: np.random.Generator) -> Floats:
    """Points on a box around the mesh that no collar reaches."""
    low, high = grid.bounds
    directions = rng.normal(size=(count, grid.dim))
    return (low + high) / 2 + 3 * np.linalg.norm(high - low) * directions / abs(directions).max(axis=1, keepdims=True)


@kernel
def _place(points: Floats, cells: Ints, maps: Floats, samples: Samples, static_dim: StaticDim) -> None:
    """Rounding must not push a point out of its cell, so one on a face first moves in by that much. Nodes are exact."""
    dim, weights = len(static_dim), samples.weights
    for i in range(len(weights)):
        cell, main = samples.cells[i], 0
        for k in range(dim + 1):
            main = k if weights[i, k] > weights[i, main] else main
        corner, rest = cells[cell, main], 0.0
        for k in range(dim + 1 if weights[i, main] < 1 else 0):
            blur = 0.0
            for j in range(dim):
                blur += 2 * EPS * abs(maps[cell, k, j]) * (abs(points[corner, j]) + abs(points[cells[cell, k], j]))
            weights[i, k] = max(weights[i, k], min(blur, 0.5 / dim))
            rest += weights[i, k] if k != main else 0.0
        weights[i, main] = 1 - rest
        for j in range(dim):
            offset = 0.0
            for k in range(dim + 1):
                offset += weights[i, k] * (points[cells[cell, k], j] - points[corner, j])
            samples.x[i, j] = offset
        for j in range(dim):
            offset = samples.x[i, j]
            samples.x[i, j] += points[corner, j]
            for k in range(dim + 1):
                weights[i, k] += maps[cell, k, j] * (samples.x[i, j] - points[corner, j] - offset)
