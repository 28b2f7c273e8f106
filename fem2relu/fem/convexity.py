"""Local convexity: is the patch of each node, the union of its cells, convex?

It is if all its nodes lie on the inner side of each facet that bounds it. Those are the facets opposite the node, and
the facets at the node that lie on the boundary of the mesh.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fem2relu.geometry.barycentric import corner_of
from fem2relu.geometry.extreme_points import least_values
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.support.arrays import EPS, Floats, Ints, frozen
from fem2relu.support.jit import StaticDim, inlined, kernel
from fem2relu.support.ragged import Ragged

# A node that is meant to lie in the plane of a facet may be off by this share of the coordinates' size, since it, the
# facet's own nodes and the evaluation are all rounded.
_ROUNDING = 8 * EPS
# A hub is a node with more neighbours than this. Testing each of them against each facet would be slower than a search.
_MAX_SPOKES = 8192
# What the kernel leaves as the defect of a hub.
_HUB = -1.0


@dataclass(frozen=True, eq=False, repr=False)
class Convexity:
    """Which patches of a mesh are not convex, and by how much."""

    #: The nodes whose patch is not convex, in rising order.
    nonconvex_nodes: Ints
    #: (nodes,): how far a node of the patch lies beyond a facet that bounds the patch, in heights of that facet's cell.
    #: Zero where the patch is convex to rounding.
    defects: Floats

    @property
    def locally_convex(self) -> bool:
        """Whether every patch is convex."""
        return not len(self.nonconvex_nodes)

    def __repr__(self) -> str:
        if self.locally_convex:
            return "Convexity(locally convex)"
        share = f"{len(self.nonconvex_nodes):,} of {len(self.defects):,}"
        return f"Convexity({share} patches are not convex, by up to {self.defects.max():.3g} cell heights)"


class _PatchArrays(NamedTuple):
    """The attributes of a `SortedMesh` that the kernel reads."""

    points: Floats
    cells: Ints
    maps: Floats
    neighbours: Ints
    stars: Ragged


def convexity(mesh: SortedMesh) -> Convexity:
    """The convexity of all patches, with the nodes numbered as they were given."""
    sorted_defects, _ = patch_defects(mesh, stop_early=False)
    defects = sorted_defects[mesh.node_rank]
    return Convexity(frozen(np.flatnonzero(defects)), frozen(defects))


def patch_defects(mesh: SortedMesh, *, stop_early: bool) -> tuple[Floats, float]:
    """The defects (nodes,) in the sorted numbering, and the largest defect that was taken for rounding.

    With `stop_early`, the search ends at the first patch that is not convex.
    """
    arrays = _PatchArrays(mesh.points, mesh.cells, mesh.maps, mesh.neighbours, mesh.stars)
    defects = np.zeros(len(mesh.points))
    seen_from = np.full(len(mesh.points), -1)
    spokes = np.empty((mesh.dim * mesh.stars.sizes.max(), mesh.dim))
    largest_rounding = _fill_defects(arrays, stop_early, defects, seen_from, spokes, mesh.static_dim)

    hubs = np.flatnonzero(defects == _HUB)
    defects[hubs] = 0.0
    for hub in hubs.tolist():
        if stop_early and defects.any():
            break
        of_facets, rounding = _defects_at_hub(mesh, hub)
        defects[hub] = of_facets.max(where=of_facets > rounding, initial=0.0)
        largest_rounding = of_facets.max(where=of_facets <= rounding, initial=largest_rounding)
    return defects, largest_rounding


def _defects_at_hub(mesh: SortedMesh, hub: int) -> tuple[Floats, Floats]:
    """For each facet that bounds the hub's patch: the largest −λ_k at a node of the patch, and its rounding."""
    cells = mesh.stars.row(hub)
    is_own_corner = mesh.cells[cells] == hub
    bounds_patch = is_own_corner | (mesh.neighbours[cells] < 0)
    gradients = mesh.gradients[cells][bounds_patch]
    patch_points = mesh.points[np.unique(mesh.cells[cells])]
    rounding = _ROUNDING * abs(patch_points).max() * abs(gradients).sum(axis=1)
    least = least_values(patch_points - mesh.points[hub], gradients, rounding / 2)
    return -(is_own_corner[bounds_patch] + least), rounding


@kernel
def _fill_defects(
    mesh: _PatchArrays, stop_early: bool, defects: Floats, seen_from: Ints, spokes: Floats, static_dim: StaticDim
) -> float:
    """Set defects[node] to the largest −λ_k of a bounding facet at a node of the patch, if that is beyond rounding.

    Return the largest that was not. A hub is only marked. `seen_from` and `spokes` are room for `_gather_spokes`.
    """
    dim = len(static_dim)
    largest_rounding = 0.0
    for node in range(len(mesh.points)):
        num_spokes, coordinate_size = _gather_spokes(mesh, node, seen_from, spokes, static_dim)
        if num_spokes > _MAX_SPOKES:
            defects[node] = _HUB
            continue
        for n in range(mesh.stars.starts[node], mesh.stars.starts[node + 1]):
            cell = mesh.stars.items[n]
            own_corner = corner_of(mesh.cells, cell, node, static_dim)
            for k in range(dim + 1):
                is_inside_patch = k != own_corner and mesh.neighbours[cell, k] >= 0
                if is_inside_patch:
                    continue
                defect = 0.0
                for spoke in range(num_spokes):
                    value = 1.0 if k == own_corner else 0.0
                    for j in range(dim):
                        value += mesh.maps[cell, k, j] * spokes[spoke, j]
                    defect = max(defect, -value)
                rounding = 0.0
                for j in range(dim):
                    rounding += _ROUNDING * coordinate_size * abs(mesh.maps[cell, k, j])
                if defect > rounding:
                    defects[node] = max(defects[node], defect)
                else:
                    largest_rounding = max(largest_rounding, defect)
        if stop_early and defects[node] > 0:
            break
    return largest_rounding


@inlined
def _gather_spokes(
    mesh: _PatchArrays, node: int, seen_from: Ints, spokes: Floats, static_dim: StaticDim
) -> tuple[int, float]:
    """Write the vectors from `node` to the other nodes of its patch into the first rows of `spokes`.

    Return their number, and the size of the patch's largest coordinate. seen_from[i] is the last node that listed i.
    """
    dim = len(static_dim)
    count = 0
    coordinate_size = 0.0
    seen_from[node] = node
    for n in range(mesh.stars.starts[node], mesh.stars.starts[node + 1]):
        for k in range(dim + 1):
            other = mesh.cells[mesh.stars.items[n], k]
            if seen_from[other] != node:
                seen_from[other] = node
                for j in range(dim):
                    spokes[count, j] = mesh.points[other, j] - mesh.points[node, j]
                    coordinate_size = max(coordinate_size, abs(mesh.points[other, j]), abs(mesh.points[node, j]))
                count += 1
    return count, coordinate_size
