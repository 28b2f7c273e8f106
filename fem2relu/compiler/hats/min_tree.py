"""Hats on convex patches: φ_w = ρ(min_T λ_w^T) over the cells T at w.

That formula leaks out of the patch of a boundary node. So each boundary facet at w adds a fence to the minimum: the
plane 1 + K·h, where h is the coordinate that vanishes on the facet. The hat is unchanged on its patch, and ends in a
collar.
"""

from typing import NamedTuple

import numpy as np

from fem2relu.builders.minmax import min_trees
from fem2relu.compiler.hats.assemble import Assessment, Hats, assemble
from fem2relu.compiler.hats.fan import fan_groups
from fem2relu.compiler.hats.index import HatGroup
from fem2relu.compiler.input_origin import InputOrigins
from fem2relu.compiler.margin.extended_mesh import ExtendedMesh
from fem2relu.fem.convexity import patch_defects
from fem2relu.geometry.barycentric import barycentric_maps, corner_of
from fem2relu.geometry.boxes import bounding_boxes, enclosing
from fem2relu.geometry.contact import pairs_of, touching
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.geometry.topology import connected_nodes
from fem2relu.network.info import Info
from fem2relu.support.arrays import EPS, Floats, Ints
from fem2relu.support.jit import StaticDim, inlined, kernel
from fem2relu.support.ragged import Ragged

# A plane is compared with this many of its node's planes, which finds all repeats on grids and keeps the time linear.
_COMPARED_PLANES = 128
# Only planes whose slopes agree to this share are tested further for being equal to rounding.
_SIMILAR = 1e-6
# A refusal names at most this many nodes, since an unstructured mesh may have thousands.
_NAMED_NODES = 5


class _Patches(NamedTuple):
    """What the planes of the hats are made from."""

    points: Floats
    cells: Ints
    maps: Floats
    #: The cells at each node.
    stars: Ragged
    #: Node w has the slopes fences[fence_starts[w]:fence_starts[w + 1]].
    fence_starts: Ints
    fences: Floats
    coordinate_size: Floats


def assess(mesh: ExtendedMesh, goal: float, *, explain: bool) -> Assessment:
    """It suits a mesh whose patches are all convex, to rounding."""
    defects, let_pass = patch_defects(mesh.own.sorted, stop_early=True)
    if not defects.any():
        return Assessment(True, "the mesh is locally convex", let_pass)
    if not explain:
        return Assessment(False, "the mesh is not locally convex")
    nodes = mesh.own.convexity().nonconvex_nodes
    named = ", ".join(mesh.own.origin.node(node, mesh.own.points) for node in nodes[:_NAMED_NODES])
    more = f" and {len(nodes) - _NAMED_NODES:,} more" if len(nodes) > _NAMED_NODES else ""
    return Assessment(False, f"min trees need a locally convex mesh, but the patch is not convex at {named}{more}")


def build(mesh: ExtendedMesh, origins: InputOrigins, assessment: Assessment) -> Hats:
    """One tree for each node. Above 1D a margin makes patches that are not convex, so the nodes at it take fans."""
    whole = mesh.whole.sorted
    nodes = np.arange(len(whole.points))
    reason = assessment.reason
    if mesh.margin is None or whole.dim == 1:
        groups = [_min_tree_hats(whole, nodes, origins)]
    else:
        at_margin = nodes >= len(mesh.own.points)
        at_margin[mesh.own.sorted.boundary_nodes] = True
        fans, remark = fan_groups(mesh, nodes[at_margin], origins)
        # So few fans are run whole, like the trees, and need no block for each cell.
        groups = [group._replace(cells=None) for group in fans]
        if not at_margin.all():
            groups.insert(0, _min_tree_hats(whole, nodes[~at_margin], origins))
        reason += f"; the nodes at its margin take fans{remark}"
    return assemble(whole, groups, origins, Info("min-tree", reason, degree=1), assessment.defect)


def _min_tree_hats(mesh: SortedMesh, nodes: Ints, origins: InputOrigins) -> HatGroup:
    """The hats of rising nodes with convex patches. They include all of the boundary's, or none."""
    outer = np.flatnonzero(mesh.boundary_stars.sizes[nodes])
    fences: Floats = np.empty((0, mesh.dim))
    collars: Floats = np.empty((0, 2 * mesh.dim))
    if len(outer):
        fences, collars = _fences(mesh, mesh.boundary_nodes)
    patches = _Patches(
        mesh.points, mesh.cells, mesh.maps, mesh.stars, mesh.boundary_stars.starts, fences, origins.coordinate_size
    )
    slopes = np.empty((len(mesh.stars.items) + len(fences), mesh.dim))
    sizes = np.empty(len(nodes), np.int64)
    rounding = np.empty(len(nodes))
    count = _list_planes(patches, nodes, slopes, sizes, rounding, mesh.static_dim)
    rounding *= 1 + np.ceil(np.log2(sizes))  # Each level of a tree rounds once more.
    return HatGroup(nodes, min_trees(slopes[:count], sizes, nodes, 1.0), rounding, outer, collars)


def _fences(mesh: SortedMesh, nodes: Ints) -> tuple[Floats, Floats]:
    """The slopes K·∇h for each boundary facet at each of these boundary nodes, and a box around each node's hat.

    With c inside the patch and K = 1 / (ε·h(c)), the hat stays within the patch stretched about c by 1 + ε.
    """
    patches = mesh.stars.take(nodes)
    corners = mesh.points[mesh.cells[patches.items]] - mesh.points[nodes][patches.owners, None]
    inward = np.add.reduceat(corners.mean(axis=1), patches.starts[:-1]) / patches.sizes[:, None]
    centres = mesh.points[nodes] + inward
    spokes = corners - inward[patches.owners, None]
    stretch = _stretch_clear_of_other_bodies(mesh, patches, centres, spokes)

    facets = mesh.boundary_stars.take(nodes)
    normals = mesh.gradients[mesh.boundary.cells[facets.items], mesh.boundary.corners[facets.items]]
    depths = np.einsum("fj,fj->f", normals, inward[facets.owners]) * stretch[facets.owners]
    boxes = bounding_boxes(*_stretched(centres, spokes, stretch, patches.owners))
    return normals / depths[:, None], enclosing(boxes, patches.starts)


def _stretched(centres: Floats, spokes: Floats, stretch: Floats, owners: Ints) -> tuple[Floats, Ints]:
    """The points and cells of stretched patches. Cell i has its corners at spokes[i] from centres[owners[i]]."""
    corners = centres[owners, None] + (1 + stretch[owners, None, None]) * spokes
    count, size, dim = corners.shape
    return corners.reshape(-1, dim), np.arange(count * size, dtype=np.int32).reshape(count, size)


def _stretch_clear_of_other_bodies(mesh: SortedMesh, patches: Ragged, centres: Floats, spokes: Floats) -> Floats:
    """(patches,): ε for each, from 1, halved until the stretched patch meets no other body."""
    stretch = np.ones(len(centres))
    bodies, body = connected_nodes(mesh.cells, len(mesh.points))
    if bodies == 1:
        return stretch
    patch_of = patches.owners
    pending = np.arange(len(spokes))
    while len(pending):
        owners = patch_of[pending]
        points, cells = _stretched(centres, spokes[pending], stretch, owners)
        maps = barycentric_maps(points, cells)[0]
        all_points = np.vstack([points, mesh.points])
        facets = mesh.boundary.nodes + np.int32(len(points))
        blocked = np.zeros(len(centres), bool)
        for run, found in mesh.boundary_tree.batches(bounding_boxes(points, cells)):
            cell, facet = pairs_of(run, found)
            foreign = body[mesh.boundary.nodes[facet, 0]] != body[mesh.cells[patches.items[pending[cell]], 0]]
            cell, facet = cell[foreign], facet[foreign]
            blocked[owners[cell[touching(all_points, facets, cells, maps, (facet, cell))]]] = True
        blocked &= stretch > EPS
        stretch[blocked] /= 2
        pending = pending[blocked[owners]]
    return stretch


@kernel
def _list_planes(
    patches: _Patches, nodes: Ints, slopes: Floats, sizes: Ints, rounding: Floats, static_dim: StaticDim
) -> int:
    """Write the slopes of each node's planes, those of its cells and then its fences, without repeats.

    Also write how many each node has, and the rounding of its steepest in units of eps. Return the number of all.
    """
    dim = len(static_dim)
    count = 0
    for hat in range(len(nodes)):
        w = nodes[hat]
        first = count
        cells = patches.stars.starts[w + 1] - patches.stars.starts[w]
        fences = patches.fence_starts[w + 1] - patches.fence_starts[w]
        size_row = min(w, len(patches.coordinate_size) - 1)
        rounding[hat] = 0.0
        for n in range(cells + fences):
            if n < cells:
                cell = patches.stars.items[patches.stars.starts[w] + n]
                corner = corner_of(patches.cells, cell, w, static_dim)
                for j in range(dim):
                    slopes[count, j] = patches.maps[cell, corner, j]
            else:
                for j in range(dim):
                    slopes[count, j] = patches.fences[patches.fence_starts[w] + n - cells, j]
            plane_rounding = 0.0
            for j in range(dim):
                plane_rounding += abs(slopes[count, j]) * patches.coordinate_size[size_row, j]
            rounding[hat] = max(rounding[hat], plane_rounding)
            count += not _is_repeat(patches, w, slopes, first, count, EPS * plane_rounding, static_dim)
        sizes[hat] = count - first
    return count


@inlined
def _is_repeat(
    patches: _Patches, w: int, slopes: Floats, first: int, plane: int, rounding: float, static_dim: StaticDim
) -> bool:
    """Whether `plane` equals one of the earlier planes of hat w, from `first` on, to `rounding` on the whole patch."""
    size = 0.0
    for j in range(len(static_dim)):
        size += abs(slopes[plane, j])
    for other in range(first, min(plane, first + _COMPARED_PLANES)):
        gap = 0.0
        for j in range(len(static_dim)):
            gap += abs(slopes[plane, j] - slopes[other, j])
        if gap == 0 or (gap <= _SIMILAR * size and _agree(patches, w, slopes, plane, other, rounding, static_dim)):
            return True
    return False


@inlined
def _agree(patches: _Patches, w: int, slopes: Floats, a: int, b: int, rounding: float, static_dim: StaticDim) -> bool:
    """Whether planes a and b through the tip of hat w differ by at most twice `rounding` at the nodes of its patch."""
    points = patches.points
    for n in range(patches.stars.starts[w], patches.stars.starts[w + 1]):
        for k in range(len(static_dim) + 1):
            node = patches.cells[patches.stars.items[n], k]
            gap = 0.0
            for j in range(len(static_dim)):
                gap += (slopes[a, j] - slopes[b, j]) * (points[node, j] - points[w, j])
            if abs(gap) > 2 * rounding:
                return False
    return True
