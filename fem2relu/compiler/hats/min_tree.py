"""Hats on convex patches: φ_w = ρ(min_T λ_w^T) over the cells T at w.

That formula leaks out of the patch of a boundary node. So each boundary plane at w adds the plane 1 + K·h to the
minimum, where h is the coordinate that vanishes on it. The hat is unchanged on its patch, and ends in a collar.
"""

import numpy as np

from fem2relu.builders.minmax import min_trees
from fem2relu.compiler.hats.group import HatGroup
from fem2relu.compiler.input_origin import Frame
from fem2relu.geometry.barycentric import barycentric_maps, corner_of
from fem2relu.geometry.boxes import bounding_boxes, enclosing
from fem2relu.geometry.contact import pairs_of, touching
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.geometry.topology import connected_nodes
from fem2relu.support.arrays import EPS, Floats, Ints
from fem2relu.support.jit import StaticDim, inlined, kernel
from fem2relu.support.ragged import Ragged

# A plane is compared with this many of its node's planes, which finds all repeats on grids.
COMPARED = 128


def min_tree_hats(grid: SortedMesh, frame: Frame) -> HatGroup:
    """All hats of a locally convex mesh."""
    nodes, rim = np.arange(len(grid.points)), grid.boundary_nodes
    fences, boxes = _collars(grid, rim)
    slopes = np.empty((len(grid.stars.items) + len(fences), grid.dim))
    sizes, noise = np.empty(len(nodes), np.int64), np.empty(len(nodes))
    mesh = grid.points, grid.cells, grid.maps, *grid.stars
    count = _planes(*mesh, grid.boundary_stars.starts, fences, frame.reach, slopes, sizes, noise, grid.static_dim)
    noise *= 1 + np.ceil(np.log2(sizes))
    return HatGroup(nodes, min_trees(slopes[:count], sizes, nodes, 1.0), noise, rim, boxes)


def _collars(grid: SortedMesh, rim: Ints) -> tuple[Floats, Floats]:
    """The slopes K·∇h for each boundary facet at each node, and a box around each boundary hat.

    With c inside the patch and K = 1 / (ε·h(c)), the hat stays within the patch stretched about c by 1 + ε.
    """
    patches, facets = grid.stars.take(rim), grid.boundary_stars.take(rim)
    corners = grid.points[grid.cells[patches.items]] - grid.points[rim][patches.owners, None]
    inward = np.add.reduceat(corners.mean(axis=1), patches.starts[:-1]) / patches.sizes[:, None]
    spokes, centres = corners - inward[patches.owners, None], grid.points[rim] + inward
    stretch = _clear_of_other_bodies(grid, patches, centres, spokes)
    normals = grid.gradients[grid.boundary.cells[facets.items], grid.boundary.corners[facets.items]]
    depths = np.einsum("fj,fj->f", normals, inward[facets.owners]) * stretch[facets.owners]
    boxes = enclosing(bounding_boxes(*_stretched(centres, spokes, stretch, patches.owners)), patches.starts)
    return normals / depths[:, None], boxes


def _stretched(centres: Floats, spokes: Floats, stretch: Floats, owners: Ints) -> tuple[Floats, Ints]:
    corners = centres[owners, None] + (1 + stretch[owners, None, None]) * spokes
    count, size, dim = corners.shape
    return corners.reshape(-1, dim), np.arange(count * size, dtype=np.int32).reshape(count, size)


def _clear_of_other_bodies(grid: SortedMesh, patches: Ragged, centres: Floats, spokes: Floats) -> Floats:
    """ε for each patch: 1, halved until the stretched patch meets no other body."""
    stretch = np.ones(len(centres))
    bodies, body = connected_nodes(grid.cells, len(grid.points))
    active, all_owners = np.arange(len(spokes) if bodies > 1 else 0), patches.owners
    while len(active):
        owners = all_owners[active]
        points, cells = _stretched(centres, spokes[active], stretch, owners)
        maps, blocked = barycentric_maps(points, cells)[0], np.zeros(len(centres), bool)
        both, facets = np.vstack([points, grid.points]), grid.boundary.nodes + np.int32(len(points))
        for run, found in grid.boundary_tree.batches(bounding_boxes(points, cells)):
            cell, facet = pairs_of(run, found)
            foreign = body[grid.boundary.nodes[facet, 0]] != body[grid.cells[patches.items[active[cell]], 0]]
            cell, facet = cell[foreign], facet[foreign]
            blocked[owners[cell[touching(both, facets, cells, maps, (facet, cell))]]] = True
        blocked &= stretch > EPS
        stretch[blocked] /= 2
        active = active[blocked[owners]]
    return stretch


@kernel
def _planes(
    points: Floats,
    cells: Ints,
    maps: Floats,
    starts: Ints,
    stars: Ints,
    fence_starts: Ints,
    fences: Floats,
    reach: Floats,
    slopes: Floats,
    sizes: Ints,
    noise: Floats,
    static_dim: StaticDim,
) -> int:
    """List the slopes of each node's planes, without repeats. Return their number."""
    dim, count = len(static_dim), 0
    for w in range(len(points)):
        first, own, noise[w] = count, starts[w + 1] - starts[w], 0.0
        for n in range(own + fence_starts[w + 1] - fence_starts[w]):
            cell, size, blur = stars[starts[w] + min(n, own - 1)], 0.0, 0.0
            corner = corner_of(cells, cell, w, static_dim)
            for j in range(dim):
                slopes[count, j] = maps[cell, corner, j] if n < own else fences[fence_starts[w] + n - own, j]
                blur += abs(slopes[count, j]) * reach[min(w, len(reach) - 1), j]
                size += abs(slopes[count, j])
            noise[w], new = max(noise[w], blur), True
            for other in range(first, min(count, first + COMPARED)):
                gap = 0.0
                for j in range(dim):
                    gap += abs(slopes[count, j] - slopes[other, j])
                if gap <= 1e-6 * size:
                    new &= not _agree(points, cells, starts, stars, w, slopes, count, other, EPS * blur, static_dim)
            count += new
        sizes[w] = count - first
    return count


@inlined
def _agree(
    points: Floats,
    cells: Ints,
    starts: Ints,
    stars: Ints,
    w: int,
    slopes: Floats,
    a: int,
    b: int,
    blur: float,
    static_dim: StaticDim,
) -> bool:
    """Whether two planes through the tip of hat w differ by no more than `blur` on its patch."""
    gap = 0.0
    for j in range(len(static_dim)):
        gap += abs(slopes[a, j] - slopes[b, j])
    for n in range(starts[w], starts[w + 1] if gap else 0):
        for k in range(len(static_dim) + 1):
            gap = 0.0
            for j in range(len(static_dim)):
                gap += (slopes[a, j] - slopes[b, j]) * (points[cells[stars[n], k], j] - points[w, j])
            if abs(gap) > 2 * blur:
                return False
    return True
