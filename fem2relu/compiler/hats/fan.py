"""Hats by fans: the hat φ_w of a node w with any patch, convex or not, in d + 1 hidden layers.

There is a neuron N(σ, z) for a face σ (a node, an edge, ..., a cell) and a corner z of σ. On the cells around σ it
equals the hat of z, so φ_w = N({w}, w). Take one of those cells, the *base* T, and let λ_z^T be the barycentric
coordinate of z in T, continued as an affine function. That is right on T. On the other cells it is too large by its
value at each corner y that T lacks, times the hat of y. So

    N(σ, z) = ρ(λ_z^T(x) − Σ_y λ_z^T(y) · N(σ ∪ {y}, y)),

where y runs over the *ring*, the corners of the cells around σ, less those of T. The *inner* neurons N(σ ∪ {y}, y) have
larger faces and lie one layer earlier. If σ is a cell, the sum is empty: those neurons are the first layer.

The layers are built from the last to the first, so that only the neurons that some hat needs are made, each once. The
cells must surround σ, so the patch of a boundary node is first closed by `ghosts`. See docs/constructions.md.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from fem2relu.builders.planes import PlaneLayer, PlaneLayers, sensitivity
from fem2relu.compiler.hats.assemble import Assessment, Hats, assemble
from fem2relu.compiler.hats.cell_max import ROUNDINGS_PER_PLANE, maximum_hats
from fem2relu.compiler.hats.fan_bases import ClosedMesh, FanNeurons, Ring, choose_base, gather_ring, preferences
from fem2relu.compiler.hats.fan_shortcuts import with_shortcuts
from fem2relu.compiler.hats.ghosts import Ghosts, ghost_boxes, place_ghosts
from fem2relu.compiler.hats.index import HatGroup
from fem2relu.compiler.input_origin import InputOrigins
from fem2relu.compiler.margin.extended_mesh import ExtendedMesh
from fem2relu.geometry.barycentric import barycentric_maps, corner_of, steepness
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.network.info import Info
from fem2relu.support.arrays import Ints
from fem2relu.support.intrinsics import no_unroll, pointer
from fem2relu.support.jit import StaticDim, inlined, kernel
from fem2relu.support.ragged import Ragged


class _KnownNeurons(NamedTuple):
    """The neurons N(σ, z) that one layer has so far, found through the first cell around σ."""

    #: (2^(d + 1), d + 1): a column of `table` for each σ, as a bit mask of that cell's corners, and each z.
    columns: Ints
    #: (cells, columns): the neuron, or −1.
    table: Ints

    @classmethod
    def empty(cls, mesh: ClosedMesh, size: int) -> "_KnownNeurons":
        """For faces with `size` corners."""
        corners = mesh.cells.shape[1]
        columns = np.full((1 << corners, corners), -1)
        for n, face in enumerate(combinations(range(corners), size)):
            columns[sum(1 << k for k in face), list(face)] = n * size + np.arange(size)
        return cls(columns, np.full((len(mesh.cells), columns.max() + 1), -1, np.int32))


def assess(mesh: ExtendedMesh, goal: float, *, explain: bool) -> Assessment:
    """It suits any mesh."""
    return Assessment(True)


def build(mesh: ExtendedMesh, origins: InputOrigins, assessment: Assessment) -> Hats:
    """The hats of all nodes."""
    whole = mesh.whole.sorted
    groups, remark = fan_groups(mesh, np.arange(len(whole.points)), origins)
    return assemble(whole, groups, origins, Info("fan", assessment.reason + remark, degree=1))


def fan_groups(extended: ExtendedMesh, nodes: Ints, origins: InputOrigins) -> tuple[list[HatGroup], str]:
    """The hats of rising nodes that include the boundary's, and a remark for `info.reason`.

    Each is a fan, but a maximum over cells at a node that no ghost closes.
    """
    mesh = extended.whole.sorted
    ghosts = place_ghosts(extended)
    unclosed = len(ghosts.unclosed)
    closed = np.delete(nodes, np.searchsorted(nodes, ghosts.unclosed)).astype(np.int32)
    groups = [_fan_hats(mesh, closed, ghosts, origins)] if len(closed) else []
    if not unclosed:
        return groups, ""
    remark = f"; no ghost point closes {unclosed:,} nodes, which take a maximum over cells"
    return [*groups, maximum_hats(mesh, ghosts.unclosed, origins)], remark


def _fan_hats(mesh: SortedMesh, nodes: Ints, ghosts: Ghosts, origins: InputOrigins) -> HatGroup:
    """The hats of rising nodes whose patches are closed, with or without a ghost."""
    closed_mesh = _closed_mesh(mesh, ghosts, origins)
    ghost_counts = np.zeros(len(mesh.points), np.int64)
    ghost_counts[ghosts.closed] = np.diff(ghosts.starts)
    ghost_cells = Ragged.of(ghost_counts, np.arange(len(mesh.cells), len(closed_mesh.cells)))
    stars = Ragged.joined([mesh.stars, ghost_cells])
    # A ring has the hat's node, at most d more for each cell, and one spare entry.
    ring = Ring.empty(len(closed_mesh.points), 2 + mesh.dim * int(stars.sizes.max()))

    around = stars.take(nodes) if len(nodes) < stars.length else stars
    neurons = FanNeurons(nodes[:, None].astype(np.uint32), _viewed(around, np.uint32))
    layers: PlaneLayers = []
    cells: list[Ragged] = []
    for _ in range(mesh.dim + 1):
        cells.insert(0, _viewed(neurons.around, np.int32))
        layer, neurons = _layer(closed_mesh, neurons, ring)
        layers.insert(0, layer)
    rounding = ROUNDINGS_PER_PLANE * sensitivity(layers, origins.coordinate_size)
    return HatGroup(nodes, layers, rounding, np.searchsorted(nodes, ghosts.closed), ghost_boxes(ghosts), cells)


def _closed_mesh(mesh: SortedMesh, ghosts: Ghosts, origins: InputOrigins) -> ClosedMesh:
    ghost_maps = barycentric_maps(ghosts.points, ghosts.cells)[0]
    return ClosedMesh(
        points=ghosts.points,
        cells=np.concatenate([mesh.cells, ghosts.cells]).view(np.uint32),
        maps=np.concatenate([mesh.maps, ghost_maps]),
        steepness=np.concatenate([mesh.steepness, steepness(ghost_maps)]),
        preference=np.concatenate([preferences(mesh), np.zeros(len(ghost_maps))]),
        real_cells=len(mesh.cells),
        coordinate_size=origins.coordinate_size,
    )


def _layer(mesh: ClosedMesh, neurons: FanNeurons, ring: Ring) -> tuple[PlaneLayer, FanNeurons]:
    """The layer of `neurons`, and the neurons of larger faces that they read."""
    count, size = neurons.nodes.shape
    dim = mesh.points.shape[1]
    listed_cells = len(neurons.around.items)
    # A face has no more nodes off its base than it has other cells.
    most_links = listed_cells - count if size <= dim else 0
    layer = PlaneLayer.allocate(count, dim, most_links)._replace(height=float(size == 1))
    layer.anchors[:] = neurons.nodes[:, 0]
    # Each cell around a face is around one larger face for each of its other corners. One entry is spare.
    around = Ragged(np.zeros(most_links + 1, np.int64), np.empty(listed_cells * (dim + 1 - size) + 1, np.uint32))
    inner = FanNeurons(np.empty((most_links, size + 1), np.uint32), around)
    known = _KnownNeurons.empty(mesh, size + 1)

    found = _fill_layer(mesh, neurons, ring, known, layer, inner, (0,) * dim)
    links = layer.links.starts[-1]
    _shorten(layer.links.items, links)
    _shorten(layer.weights, links)
    _shorten(inner.nodes, found)
    _shorten(around.items, around.starts[found])
    _shorten(around.starts, found + 1)
    if size == dim > 1:
        layer, further = with_shortcuts(layer, mesh, neurons, inner, known.table)
        # A first neuron reads its plane from the first cell of its list, so the further cells come after that.
        both = Ragged.joined([_viewed(around, np.int32), further])
        inner = FanNeurons(inner.nodes, _viewed(both, np.uint32))
    return layer, inner


def _shorten(array: np.ndarray, length: int) -> None:
    """Cut an array in place, which frees the rest. A slice would keep it, and a copy would need it twice."""
    array.resize((length, *array.shape[1:]), refcheck=False)


def _viewed(lists: Ragged, dtype: type[np.int32] | type[np.uint32]) -> Ragged:
    return Ragged(lists.starts, lists.items.view(dtype))


@kernel
def _fill_layer(
    mesh: ClosedMesh,
    neurons: FanNeurons,
    ring: Ring,
    known: _KnownNeurons,
    layer: PlaneLayer,
    inner: FanNeurons,
    static_dim: StaticDim,
) -> int:
    """Write the plane and the links of each of `neurons`, and the `inner` neurons that they read. Return how many."""
    dim = len(static_dim)
    size = neurons.nodes.shape[1]
    found = 0
    links = 0
    for neuron in range(len(neurons.nodes)):
        ring_length = 0
        base = neurons.around.items[neurons.around.starts[neuron]]
        if size <= dim:
            ring_length = gather_ring(mesh, neurons, neuron, ring, static_dim)
            base = choose_base(mesh, neurons, neuron, ring, ring_length, static_dim)
        z = corner_of(mesh.cells, base, neurons.nodes[neuron, size - 1], static_dim)
        for j in range(dim):
            layer.slopes[neuron, j] = mesh.maps[base, z, j]

        found_before = found
        for r in range(size, ring_length):
            pointer(ring.cursors)[r] = -1
            if pointer(ring.coefficients)[r] == 0:
                continue
            key = _key(mesh, ring, r, size, known, static_dim)
            # Real and ghost cells around one face make a neuron that belongs to one hat alone.
            private = pointer(ring.first_cells)[r] < mesh.real_cells <= pointer(ring.last_cells)[r]
            linked = -1 if private else pointer(known.table)[key]
            if linked < 0:
                linked = found
                found += 1
                _add_inner(neurons, neuron, ring, r, inner, linked)
                if not private:
                    pointer(known.table)[key] = linked
            pointer(layer.links.items)[links] = linked
            pointer(layer.weights)[links] = -pointer(ring.coefficients)[r]
            links += 1
        layer.links.starts[neuron + 1] = links
        if found > found_before:
            _list_cells(mesh, neurons, neuron, ring, inner, static_dim)
    return found


@inlined
def _key(mesh: ClosedMesh, ring: Ring, r: int, size: int, known: _KnownNeurons, static_dim: StaticDim) -> int:
    """The flat place in `known.table` of N(σ ∪ {y}, y), for σ the first `size` nodes of the ring and y its r-th."""
    y = pointer(ring.nodes)[r]
    cell = pointer(ring.first_cells)[r]
    face = 0
    for k in range(len(static_dim) + 1):
        face |= ((pointer(ring.place)[mesh.cells[cell, k]] < size) | (mesh.cells[cell, k] == y)) << k
    return cell * known.table.shape[1] + known.columns[face, corner_of(mesh.cells, cell, y, static_dim)]


@inlined
def _add_inner(neurons: FanNeurons, neuron: int, ring: Ring, r: int, inner: FanNeurons, new: int) -> None:
    """Make inner neuron `new` from the face of `neuron` and the r-th node of its ring, with room for its cells."""
    size = neurons.nodes.shape[1]
    for k in range(size):
        no_unroll()
        inner.nodes[new, k] = neurons.nodes[neuron, k]
    inner.nodes[new, size] = pointer(ring.nodes)[r]
    starts = pointer(inner.around.starts)
    pointer(ring.cursors)[r] = starts[new]
    starts[new + 1] = starts[new] + pointer(ring.counts)[r]


@inlined
def _list_cells(
    mesh: ClosedMesh, neurons: FanNeurons, neuron: int, ring: Ring, inner: FanNeurons, static_dim: StaticDim
) -> None:
    """Put each cell around the face of `neuron` into the lists of the new inner neurons at its other corners."""
    cursors = pointer(ring.cursors)
    # To avoid a branch, a cell that no new neuron wants is written to the spare last entry.
    spare = len(inner.around.items) - 1
    for n in range(neurons.around.starts[neuron], neurons.around.starts[neuron + 1]):
        cell = pointer(neurons.around.items)[n]
        for k in range(len(static_dim) + 1):
            r = pointer(ring.place)[mesh.cells[cell, k]]
            pointer(inner.around.items)[cursors[r] if cursors[r] >= 0 else spare] = cell
            cursors[r] += cursors[r] >= 0
