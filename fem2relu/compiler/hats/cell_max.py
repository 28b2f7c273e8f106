"""Hats at nodes that no ghost point can close: saddle corners, and cells that touch only in a node or an edge.

For each cell T at w,

    ψ_T = ρ(λ_w − K · Σ_{y ≠ w} ρ(−λ_y))

equals φ_w on T, and stays below it on the rest of the mesh once K is large enough. So φ_w = max_T ψ_T.
"""

import numpy as np

from fem2relu.builders.minmax import max_trees
from fem2relu.builders.planes import PlaneLayer, amplification
from fem2relu.compiler.hats.group import HatGroup
from fem2relu.compiler.input_origin import Frame
from fem2relu.geometry.barycentric import coordinate, corner_of
from fem2relu.geometry.boxes import bounding_boxes, enclosing
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.support.arrays import EPS, Floats, Ints
from fem2relu.support.intrinsics import no_unroll
from fem2relu.support.jit import StaticDim, inlined, kernel
from fem2relu.support.ragged import Ragged

# From this K on, ψ_T vanishes outside the hull of T's far facet and its mirror image in w.
LEAST_K = 2.0
# Cutting a tetrahedron's corners by three planes, pair by pair, gives at most 8, 24 and then 168 points.
MOST_POINTS = 168


def maximum_hats(grid: SortedMesh, nodes: Ints, frame: Frame) -> HatGroup:
    stars, dim = grid.stars.take(nodes), grid.dim
    tips, cells = nodes[stars.owners].astype(np.int32), stars.items
    own = grid.cells[cells] == tips[:, None]
    boxes = bounding_boxes(grid.points, grid.cells[cells][~own].reshape(-1, dim))
    mirrored = 2 * np.tile(grid.points[tips], 2) - np.roll(boxes, dim, axis=1)
    boxes = enclosing(np.stack([boxes, mirrored], axis=1).reshape(-1, 2 * dim), 2 * np.arange(len(tips) + 1))

    # The support of ψ_T is convex, so it reaches a cell beyond the patch only through the patch or a boundary facet.
    # It is also open, so facets that only touch its box are left out.
    k, work = np.full(len(tips), LEAST_K), np.empty((MOST_POINTS, dim + 2))
    mesh = grid.points, grid.cells, grid.maps, frame.reach
    _raise(*mesh, tips, cells, grid.cells, grid.stars.starts, grid.stars.items, tips, k, work, grid.static_dim)
    for run, near in grid.boundary_tree.batches(np.nextafter(boxes, np.roll(boxes, dim, axis=1))):
        rows = np.arange(near.length, dtype=np.int32)
        _raise(*mesh, tips[run], cells[run], grid.boundary.nodes, *near, rows, k[run], work, grid.static_dim)

    keys = 2 * ((dim + 1) * cells.astype(np.int64)[:, None] + np.arange(dim + 1)) + own
    planes, links = np.unique(keys, return_inverse=True)
    cell, corner, rising = np.unravel_index(planes, (len(grid.cells), dim + 1, 2))
    slopes = grid.gradients[cell, corner] * (2 * rising[:, None] - 1)
    sides = PlaneLayer.of_planes(slopes, grid.cells[cell, corner - 1])
    weights = np.where(own, 1.0, -k[:, None]).ravel()
    parts = PlaneLayer(np.zeros((len(tips), dim)), tips, 0.0, Ragged.rows(links.reshape(own.shape)), weights)
    noise = 1.5 * np.maximum.reduceat(amplification([sides, parts], frame.reach), stars.starts[:-1])
    chain = [sides, parts, *max_trees(stars.sizes, dim)]
    return HatGroup(nodes, chain, noise, np.arange(len(nodes)), enclosing(boxes, stars.starts))


@kernel
def _raise(
    points: Floats,
    cells: Ints,
    maps: Floats,
    reach: Floats,
    tips: Ints,
    parts: Ints,
    simplices: Ints,
    starts: Ints,
    others: Ints,
    rows: Ints,
    k: Floats,
    work: Floats,
    static_dim: StaticDim,
) -> None:
    """Raise k[i] until ψ of cell parts[i] stays below the hat of tips[i] on the simplices in list rows[i].

    A row of `work` is a point: its coordinates in the cell, with λ_w − φ_w for λ_w, then the rounding of that.
    """
    dim, size = len(static_dim), simplices.shape[1]
    for i in range(len(tips)):
        cell = parts[i]
        own = corner_of(cells, cell, tips[i], static_dim)
        for n in range(starts[rows[i]], starts[rows[i] + 1]):
            above = False
            for v in range(size):
                no_unroll()
                node = simplices[others[n], v]
                shared = corner_of(cells, cell, node, static_dim)
                for c in range(dim + 1):
                    work[v, c] = (
                        coordinate(maps, cell, c, points, node, static_dim) if shared < 0 else 1.0 * (c == shared)
                    )
                work[v, own] -= node == tips[i]
                work[v, dim + 1] = 0.0
                for j in range(dim if shared < 0 else 0):
                    far = max(reach[min(tips[i], len(reach) - 1), j], abs(points[node, j] - points[tips[i], j]))
                    work[v, dim + 1] += 2 * EPS * abs(maps[cell, own, j]) * far
                above |= work[v, own] > work[v, dim + 1]
            if above and not _held_down(work, size, own, k[i], static_dim):
                k[i] = max(k[i], 1.25 * _least_k(work, size, own, static_dim))


@inlined
def _held_down(work: Floats, count: int, own: int, k: float, static_dim: StaticDim) -> bool:
    """A quick proof that K is enough: the sides that the whole simplex lies beyond pull each corner below the hat."""
    dim, beyond, held = len(static_dim), 0, True
    for c in range(dim + 1):
        highest = -np.inf
        for v in range(count):
            no_unroll()
            highest = max(highest, work[v, c])
        beyond |= ((highest <= 0) & (c != own)) << c
    for v in range(count):
        no_unroll()
        excess = work[v, own]
        for c in range(dim + 1):
            excess += k * work[v, c] * ((beyond >> c) & 1)
        held &= excess <= work[v, dim + 1]
    return held


@inlined
def _least_k(work: Floats, count: int, own: int, static_dim: StaticDim) -> float:
    """The largest (λ_w − φ_w) / Σρ(−λ_y) on a simplex. It is taken where the planes λ_y = 0 cut it into pieces."""
    dim, least = len(static_dim), 0.0
    for c in range(dim + 1):
        total = count
        for a in range(count if c != own else 0):
            for b in range(count if work[a, c] > 0 else 0):
                if work[b, c] < 0:
                    share = work[a, c] / (work[a, c] - work[b, c])
                    for j in range(dim + 2):
                        work[total, j] = work[a, j] + share * (work[b, j] - work[a, j])
                    work[total, c] = 0.0
                    total += 1
        count = total
    for a in range(count):
        if work[a, own] > work[a, dim + 1]:
            outside = 0.0
            for c in range(dim + 1):
                outside += max(-work[a, c], 0.0) if c != own else 0.0
            least = max(least, work[a, own] / max(outside, EPS))
    return least
