"""Local convexity: is the patch of each node, the union of its cells, convex?"""

from dataclasses import dataclass

import numpy as np

from fem2relu.geometry.barycentric import corner_of
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.support.arrays import EPS, Floats, Ints, frozen
from fem2relu.support.jit import StaticDim, kernel


@dataclass(frozen=True, eq=False, repr=False)
class Convexity:
    #: The nodes whose patch is not convex, in rising order.
    nonconvex_nodes: Ints
    #: For every node, how far a corner of its patch lies beyond a side of the patch, in heights of that side's cell.
    #: Zero where the patch is convex to rounding.
    defects: Floats

    @property
    def locally_convex(self) -> bool:
        return not len(self.nonconvex_nodes)

    def __repr__(self) -> str:
        if self.locally_convex:
            return "Convexity(locally convex)"
        share = f"{len(self.nonconvex_nodes):,} of {len(self.defects):,}"
        return f"Convexity({share} patches are not convex, by up to {self.defects.max():.3g} cell heights)"


def convexity(grid: SortedMesh) -> Convexity:
    defects = patch_defects(grid, stop_early=False)[0][grid.node_rank]
    return Convexity(frozen(np.flatnonzero(defects)), frozen(defects))


def patch_defects(grid: SortedMesh, *, stop_early: bool) -> tuple[Floats, float]:
    """The defect of each node in the grid's numbering, and the largest that was let pass as rounding."""
    defects, seen = np.zeros(len(grid.points)), np.full(len(grid.points), -1)
    around = np.empty((grid.dim * grid.stars.sizes.max(), grid.dim))
    arrays = grid.points, grid.cells, grid.maps, grid.neighbours, *grid.stars
    return defects, _defects(*arrays, stop_early, defects, seen, around, grid.static_dim)


@kernel
def _defects(
    points: Floats,
    cells: Ints,
    maps: Floats,
    neighbours: Ints,
    starts: Ints,
    stars: Ints,
    stop_early: bool,
    defects: Floats,
    seen: Ints,
    around: Floats,
    static_dim: StaticDim,
) -> float:
    """A patch is convex if all its corners lie inside each of its sides: those opposite w, and the boundary at w."""
    dim, passed = len(static_dim), 0.0
    for w in range(len(points)):
        count, reach, seen[w] = 0, 0.0, w
        for n in range(starts[w], starts[w + 1]):
            for k in range(dim + 1):
                y = cells[stars[n], k]
                if seen[y] != w:
                    seen[y] = w
                    for j in range(dim):
                        around[count, j] = points[y, j] - points[w, j]
                        reach = max(reach, abs(points[y, j]), abs(points[w, j]))
                    count += 1
        for n in range(starts[w], starts[w + 1]):
            cell = stars[n]
            own = corner_of(cells, cell, w, static_dim)
            for k in range(dim + 1):
                if k != own and neighbours[cell, k] >= 0:
                    continue
                excess, blur = 0.0, 0.0
                for y in range(count):
                    value = 1.0 if k == own else 0.0
                    for j in range(dim):
                        value += maps[cell, k, j] * around[y, j]
                    excess = max(excess, -value)
                for j in range(dim):
                    blur += 8 * EPS * reach * abs(maps[cell, k, j])
                if excess > blur:
                    defects[w] = max(defects[w], excess)
                else:
                    passed = max(passed, excess)
        if stop_early and defects[w] > 0:
            break
    return passed
