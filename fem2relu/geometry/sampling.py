"""Points in a mesh, made from barycentric coordinates. Their cells are known without any search."""

from typing import NamedTuple

import numpy as np

from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.support.arrays import EPS, Floats, Ints
from fem2relu.support.jit import StaticDim, inlined, kernel


class MeshPoints(NamedTuple):
    """Points with their cells and their barycentric coordinates there."""

    #: (n, d)
    x: Floats
    #: (n,) int32, in the numbering of the sorted mesh.
    cells: Ints
    #: (n, d + 1)
    barycentric: Floats

    @classmethod
    def at(cls, mesh: SortedMesh, cells: Ints, barycentric: Floats) -> "MeshPoints":
        """The points of floating point that are nearest to these coordinates and lie in `cells`.

        The result's coordinates are those of the rounded points. A point at a node is exactly that node.
        """
        points = cls(np.empty((len(cells), mesh.dim)), cells.astype(np.int32), np.array(barycentric, order="C"))
        _place(mesh.points, mesh.cells, mesh.maps, points, mesh.static_dim)
        return points

    def part(self, rows: slice) -> "MeshPoints":
        return MeshPoints(self.x[rows], self.cells[rows], self.barycentric[rows])


def random_barycentric(count: int, dim: int, rng: np.random.Generator, concentration: float = 1.0) -> Floats:
    """(count, d + 1): random coordinates, spread evenly over a cell. A `concentration` below 1 favours its faces."""
    return rng.dirichlet(np.full(dim + 1, concentration), count)


def random_points(
    mesh: SortedMesh, cells: Ints, rng: np.random.Generator, *, concentration: float = 1.0, period: int | None = None
) -> MeshPoints:
    """A random point in each of `cells`. A `concentration` below 1 favours the faces and corners of each.

    With a `period`, only that many rows of coordinates are drawn, and then repeated. That is faster for many points.
    """
    drawn = len(cells) if period is None else min(len(cells), period)
    barycentric = random_barycentric(drawn, mesh.dim, rng, concentration)
    return MeshPoints.at(mesh, cells, np.resize(barycentric, (len(cells), mesh.dim + 1)))


@kernel
def _place(nodes: Floats, cells: Ints, maps: Floats, points: MeshPoints, static_dim: StaticDim) -> None:
    """Fill in `points.x` (n, d) from `points.cells` and `points.barycentric`, and change the latter to match exactly.

    `nodes` (nodes, d), `cells` (cells, d + 1) and `maps` are those of the sorted mesh. For each point:

    1. Coordinates near 0 are raised by what rounding may take off them, so that x will lie in its cell.
    2. x is summed as an offset from the corner with the largest coordinate, so it keeps its digits in a tiny cell.
    3. Adding that corner rounds x. The barycentric coordinates move with it, by their gradients in `maps`.
    """
    dim = len(static_dim)
    barycentric = points.barycentric
    for i in range(len(barycentric)):
        cell = points.cells[i]
        nearest = 0
        for k in range(dim + 1):
            if barycentric[i, k] > barycentric[i, nearest]:
                nearest = k
        origin = cells[cell, nearest]

        # Rounding must not push a point out of its cell, so one on a face moves in by that much. Nodes are exact.
        others = 0.0
        if barycentric[i, nearest] < 1:
            for k in range(dim + 1):
                rounding = _coordinate_rounding(nodes, cells, maps, cell, k, origin, static_dim)
                # However coarse the points are, this leaves half for the nearest corner.
                barycentric[i, k] = max(barycentric[i, k], min(rounding, 0.5 / dim))
                if k != nearest:
                    others += barycentric[i, k]
        barycentric[i, nearest] = 1 - others

        # x first holds the offset from the origin. The coordinates may change only once that is complete.
        for j in range(dim):
            offset = 0.0
            for k in range(dim + 1):
                offset += barycentric[i, k] * (nodes[cells[cell, k], j] - nodes[origin, j])
            points.x[i, j] = offset
        for j in range(dim):
            offset = points.x[i, j]
            points.x[i, j] += nodes[origin, j]
            moved_by = points.x[i, j] - nodes[origin, j] - offset
            for k in range(dim + 1):
                barycentric[i, k] += maps[cell, k, j] * moved_by


@inlined
def _coordinate_rounding(
    nodes: Floats, cells: Ints, maps: Floats, cell: int, k: int, origin: int, static_dim: StaticDim
) -> float:
    """How much λ_k of `cell` may change when a point that is measured from the node `origin` is rounded.

    That takes about four operations an axis, each off by ε/2 of numbers as large as the nodes' coordinates.
    """
    rounding = 0.0
    for j in range(len(static_dim)):
        coordinate_size = abs(nodes[origin, j]) + abs(nodes[cells[cell, k], j])
        rounding += 2 * EPS * abs(maps[cell, k, j]) * coordinate_size
    return rounding
