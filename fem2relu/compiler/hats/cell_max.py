"""Hats at nodes that no ghost point can close: saddle corners, and cells that touch only in a node or an edge.

For each cell T at w, the tent

    ψ_T = ρ(λ_w − K · Σ_{y ≠ w} ρ(−λ_y))

equals φ_w on T, and stays below it on the rest of the mesh once K is large enough. So φ_w = max_T ψ_T.
In 4D there are no ghosts, and a mesh that is not locally convex takes these hats at all its nodes.
"""

from typing import NamedTuple

import numpy as np

from fem2relu.builders.minmax import max_trees
from fem2relu.builders.planes import PlaneLayer, sensitivity
from fem2relu.compiler.hats.assemble import Assessment, Hats, assemble
from fem2relu.compiler.hats.index import HatGroup
from fem2relu.compiler.input_origin import InputOrigins
from fem2relu.compiler.margin.extended_mesh import ExtendedMesh
from fem2relu.geometry.barycentric import coordinate, corner_of
from fem2relu.geometry.boxes import bounding_boxes, enclosing
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.network.info import Info
from fem2relu.support.arrays import EPS, Floats, Ints
from fem2relu.support.intrinsics import no_unroll
from fem2relu.support.jit import StaticDim, inlined, kernel
from fem2relu.support.ragged import Ragged

# From this K on, ψ_T vanishes outside the hull of T's far facet and its mirror image in w.
_LEAST_K = 2.0
# K is taken this much above the least that will do, so that rounding cannot lift a tent above the hat.
_SPARE_K = 1.25
# By dimension: the most points after cutting a simplex's corners by d planes, each of which adds n²/4 to n points.
_MOST_POINTS = {1: 3, 2: 11, 3: 168, 4: 53_591}
# A plane's slopes, its bias and its sum each round. Trials put that at this many eps · |x| · |slope|.
ROUNDINGS_PER_PLANE = 1.5


class _HatTents(NamedTuple):
    """The tents ψ_T of some hats, hat after hat."""

    #: (tents,): the node w.
    tips: Ints
    #: (tents,): the cell T.
    cells: Ints
    #: (tents,): K.
    steepness: Floats


class _MeshArrays(NamedTuple):
    points: Floats
    cells: Ints
    maps: Floats
    coordinate_size: Floats


def assess(mesh: ExtendedMesh, goal: float, *, explain: bool) -> Assessment:
    """It suits any mesh."""
    return Assessment(True)


def build(mesh: ExtendedMesh, origins: InputOrigins, assessment: Assessment) -> Hats:
    """The hats of all nodes."""
    whole = mesh.whole.sorted
    group = maximum_hats(whole, np.arange(len(whole.points)), origins)
    return assemble(whole, [group], origins, Info("cell-max", assessment.reason, degree=1))


def maximum_hats(mesh: SortedMesh, nodes: Ints, origins: InputOrigins) -> HatGroup:
    """The hats of these nodes, in ⌈log2 k⌉ + 3 layers for at most k cells at a node."""
    stars = mesh.stars.take(nodes)
    tents = _HatTents(nodes[stars.owners].astype(np.int32), stars.items, np.full(len(stars.items), _LEAST_K))
    supports = _supports(mesh, tents)
    _steepen(mesh, tents, supports, origins.coordinate_size)
    layers = _tent_layers(mesh, tents)
    rounding = np.maximum.reduceat(sensitivity(layers, origins.coordinate_size), stars.starts[:-1])
    layers += max_trees(stars.sizes, mesh.dim)
    collars = enclosing(supports, stars.starts)
    return HatGroup(nodes, layers, ROUNDINGS_PER_PLANE * rounding, np.arange(len(nodes)), collars)


def least_steepness(mesh: SortedMesh, tips: Ints, cells: Ints) -> Floats:
    """(tents,): about the least K with which the tent of each cell, at its node in `tips`, stays below that hat."""
    tents = _HatTents(tips.astype(np.int32), cells.astype(np.int32), np.full(len(tips), _LEAST_K))
    _steepen(mesh, tents, _supports(mesh, tents), np.zeros((1, mesh.dim)))
    return tents.steepness


def _supports(mesh: SortedMesh, tents: _HatTents) -> Floats:
    """(tents, 2d): a box around each tent's far facet and that facet's mirror image in the tip."""
    dim = mesh.dim
    corners = mesh.cells[tents.cells]
    far = bounding_boxes(mesh.points, corners[corners != tents.tips[:, None]].reshape(-1, dim))
    mirrored = 2 * np.tile(mesh.points[tents.tips], 2) - np.roll(far, dim, axis=1)
    return enclosing(np.stack([far, mirrored], axis=1).reshape(-1, 2 * dim), 2 * np.arange(len(far) + 1))


def _steepen(mesh: SortedMesh, tents: _HatTents, supports: Floats, coordinate_size: Floats) -> None:
    """Raise each tent's K until it stays below its hat on the whole mesh.

    A tent's support is convex, so it reaches a cell beyond the patch only through the patch or a boundary facet.
    """
    arrays = _MeshArrays(mesh.points, mesh.cells, mesh.maps, coordinate_size)
    work = np.empty((_MOST_POINTS[mesh.dim], mesh.dim + 2))
    _steepen_on(arrays, tents, mesh.cells, mesh.stars, tents.tips, work, mesh.static_dim)
    # The support is also open, so facets that only touch its box are left out.
    shrunk = np.nextafter(supports, np.roll(supports, mesh.dim, axis=1))
    for run, near in mesh.boundary_tree.batches(shrunk):
        some = _HatTents(tents.tips[run], tents.cells[run], tents.steepness[run])
        lists = np.arange(near.length, dtype=np.int32)
        _steepen_on(arrays, some, mesh.boundary.nodes, near, lists, work, mesh.static_dim)


def _tent_layers(mesh: SortedMesh, tents: _HatTents) -> list[PlaneLayer]:
    """A layer with ρ(λ_w) and each ρ(−λ_y), which the tents of one cell share, and then the layer of the tents."""
    corners = mesh.dim + 1
    is_tip = mesh.cells[tents.cells] == tents.tips[:, None]
    keys = 2 * (corners * tents.cells.astype(np.int64)[:, None] + np.arange(corners)) + is_tip
    distinct, links = np.unique(keys, return_inverse=True)
    cell, corner, rising = np.unravel_index(distinct, (len(mesh.cells), corners, 2))
    slopes = mesh.gradients[cell, corner] * (2 * rising[:, None] - 1)
    sides = PlaneLayer.of_planes(slopes, anchors=mesh.cells[cell, corner - 1])
    weights = np.where(is_tip, 1.0, -tents.steepness[:, None]).ravel()
    flat = np.zeros((len(tents.tips), mesh.dim))
    return [sides, PlaneLayer(flat, tents.tips, 0.0, Ragged.rows(links.reshape(is_tip.shape)), weights)]


@kernel
def _steepen_on(
    mesh: _MeshArrays, tents: _HatTents, simplices: Ints, near: Ragged, lists: Ints, work: Floats, static_dim: StaticDim
) -> None:
    """Raise the K of tent i until it stays below its hat on the rows of `simplices` that list lists[i] of `near` names.

    A row of `work` is a point: its d + 1 coordinates in T, with the excess λ_w − φ_w in place of λ_w, and then the
    rounding of that excess.
    """
    dim = len(static_dim)
    size = simplices.shape[1]
    for i in range(len(tents.tips)):
        tip = corner_of(mesh.cells, tents.cells[i], tents.tips[i], static_dim)
        for n in range(near.starts[lists[i]], near.starts[lists[i] + 1]):
            above = False
            for v in range(size):
                no_unroll()
                _write_point(mesh, tents.cells[i], tip, simplices[near.items[n], v], work, v, static_dim)
                above |= work[v, tip] > work[v, dim + 1]
            if above and not _held_down(work, size, tip, tents.steepness[i], static_dim):
                tents.steepness[i] = max(tents.steepness[i], _SPARE_K * _least_k(work, size, tip, static_dim))


@inlined
def _write_point(
    mesh: _MeshArrays, cell: int, tip: int, node: int, work: Floats, row: int, static_dim: StaticDim
) -> None:
    """Write `node` into a row of `work`, for the tent of `cell` at its corner `tip`. The cell's own nodes are exact."""
    dim = len(static_dim)
    w = mesh.cells[cell, tip]
    shared = corner_of(mesh.cells, cell, node, static_dim)
    work[row, dim + 1] = 0.0
    if shared >= 0:
        for c in range(dim + 1):
            work[row, c] = 1.0 * (c == shared and node != w)
        return
    for c in range(dim + 1):
        work[row, c] = coordinate(mesh.maps, cell, c, mesh.points, node, static_dim)
    size_row = min(w, len(mesh.coordinate_size) - 1)
    for j in range(dim):
        size = max(mesh.coordinate_size[size_row, j], abs(mesh.points[node, j] - mesh.points[w, j]))
        work[row, dim + 1] += 2 * EPS * abs(mesh.maps[cell, tip, j]) * size


@inlined
def _held_down(work: Floats, count: int, tip: int, k: float, static_dim: StaticDim) -> bool:
    """A quick proof that K is enough: the sides that all `count` points lie beyond pull each of them below the hat."""
    dim = len(static_dim)
    beyond = 0  # a bit for each such side
    for c in range(dim + 1):
        highest = -np.inf
        for v in range(count):
            no_unroll()
            highest = max(highest, work[v, c])
        beyond |= ((highest <= 0) & (c != tip)) << c
    held = True
    for v in range(count):
        no_unroll()
        excess = work[v, tip]
        for c in range(dim + 1):
            excess += k * work[v, c] * ((beyond >> c) & 1)
        held &= excess <= work[v, dim + 1]
    return held


@inlined
def _least_k(work: Floats, count: int, tip: int, static_dim: StaticDim) -> float:
    """The largest (λ_w − φ_w) / Σρ(−λ_y) on the simplex of `count` points.

    It is taken at a corner of one of the pieces into which the planes λ_y = 0 cut the simplex.
    """
    dim = len(static_dim)
    for c in range(dim + 1):
        if c != tip:
            count = _add_crossings(work, count, c)
    least = 0.0
    for a in range(count):
        if work[a, tip] > work[a, dim + 1]:
            outside = 0.0
            for c in range(dim + 1):
                if c != tip:
                    outside += max(-work[a, c], 0.0)
            least = max(least, work[a, tip] / max(outside, EPS))
    return least


@inlined
def _add_crossings(work: Floats, count: int, c: int) -> int:
    """Append the points where the segments between the first `count` cross λ_c = 0. Return the new number of points."""
    total = count
    for a in range(count):
        if work[a, c] <= 0:
            continue
        for b in range(count):
            if work[b, c] < 0:
                share = work[a, c] / (work[a, c] - work[b, c])
                for j in range(work.shape[1]):
                    work[total, j] = work[a, j] + share * (work[b, j] - work[a, j])
                work[total, c] = 0.0
                total += 1
    return total
