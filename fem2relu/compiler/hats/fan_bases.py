"""Choosing the base of each neuron of a fan: a cell that shares many neurons, unless it would amplify rounding."""

from typing import Any, NamedTuple

import numpy as np

from fem2relu.geometry.barycentric import corner_of, slope
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.support.arrays import EPS, Floats, Ints
from fem2relu.support.intrinsics import no_unroll, pointer
from fem2relu.support.jit import StaticDim, inlined, kernel, outlined
from fem2relu.support.ragged import Ragged

# The preferred base is kept unless each node of the ring adds this many times the rounding of the thinnest cell.
# A lower value buys accuracy with weights.
_UNSTEADY = 4.0
# At most about this many cells are tried in its place, evenly picked, so that the time stays linear at any valence.
_MOST_TRIED = 64
# A cell is a common base for its corners only if it has this share of the volume of the largest cell at each.
_STOUT = 0.1


class ClosedMesh(NamedTuple):
    """The mesh followed by its ghost points and ghost cells. Numbers are unsigned, which numba indexes faster."""

    points: Floats
    cells: Ints
    maps: Floats
    steepness: Floats
    #: (cells,): of the cells around a face, the one with the highest is the preferred base.
    preference: Floats
    #: The number of cells before the first ghost cell.
    real_cells: int
    #: See `InputOrigins`.
    coordinate_size: Floats


class FanNeurons(NamedTuple):
    """The neurons N(σ, z) of one layer."""

    #: (neurons, corners of σ): the nodes of σ, with the hat's node first and z last.
    nodes: Ints
    #: The cells around each σ, rising.
    around: Ragged


class Ring(NamedTuple):
    """Room for the ring of one face: the corners y of the cells around it, with those of the face first.

    All arrays but `place` have an entry for each node of the ring.
    """

    #: (nodes of the mesh,): the place of each in the ring. An entry is stale unless `nodes` confirms it.
    place: Ints
    nodes: Ints
    #: The number of cells around the face that hold y.
    counts: Ints
    #: The first and the last of those cells.
    first_cells: Ints
    last_cells: Ints
    #: The largest steepness among them.
    steepness: Floats
    #: λ_z at y in the base, or 0 where rounding cannot tell it from 0.
    coefficients: Floats
    #: Where the next cell goes in the list of the new neuron N(σ ∪ {y}, y), or −1 if that is not new.
    cursors: Ints

    @classmethod
    def empty(cls, mesh_nodes: int, room: int) -> "Ring":
        nodes, counts, first_cells, last_cells = np.empty((4, room), np.uint32)
        steepness, coefficients = np.empty((2, room))
        place = np.zeros(mesh_nodes, np.uint32)
        return cls(place, nodes, counts, first_cells, last_cells, steepness, coefficients, np.empty(room, np.int64))


def preferences(mesh: SortedMesh) -> Floats:
    """(cells,): high for large cells, and highest for a set of stout cells that share no corner.

    An edge needs no neurons if the bases of both its ends hold it, so a base common to all its corners saves most.
    """
    preference = mesh.volumes.copy()
    _prefer_disjoint(mesh.cells, preference, np.zeros(len(mesh.points)), mesh.static_dim)
    return preference


@kernel
def _prefer_disjoint(cells: Ints, volumes: Floats, largest: Floats, static_dim: StaticDim) -> None:
    """Pick stout cells without common corners greedily, and raise their `volumes` above all their neighbours'.

    `largest` comes as zeros. It holds the largest volume at each node, and infinity once the node is taken.
    """
    corners = len(static_dim) + 1
    for cell in range(len(cells)):
        for k in range(corners):
            largest[cells[cell, k]] = max(largest[cells[cell, k]], volumes[cell])
    for cell in range(len(cells)):
        rival = 0.0
        for k in range(corners):
            rival = max(rival, largest[cells[cell, k]])
        if volumes[cell] >= _STOUT * rival:
            volumes[cell] *= 2 / _STOUT
            for k in range(corners):
                largest[cells[cell, k]] = np.inf


@inlined
def gather_ring(mesh: ClosedMesh, neurons: FanNeurons, neuron: int, ring: Ring, static_dim: StaticDim) -> int:
    """Fill the ring of a neuron's face, and return its length."""
    place = pointer(ring.place)
    nodes = pointer(ring.nodes)
    length = neurons.nodes.shape[1]
    for r in range(length):
        no_unroll()
        place[neurons.nodes[neuron, r]] = r
        nodes[r] = neurons.nodes[neuron, r]
        ring.cursors[r] = -1
    for n in range(neurons.around.starts[neuron], neurons.around.starts[neuron + 1]):
        cell = pointer(neurons.around.items)[n]
        for k in range(len(static_dim) + 1):
            y = mesh.cells[cell, k]
            # Without branches, which would be mispredicted: a new entry is made ready, and kept only if y is new.
            pointer(ring.counts)[length] = 0
            pointer(ring.first_cells)[length] = cell
            pointer(ring.steepness)[length] = 0.0
            nodes[length] = y
            r = min(place[y], length)
            r = r if nodes[r] == y else length
            place[y] = r
            length += r == length
            pointer(ring.counts)[r] += 1
            pointer(ring.last_cells)[r] = cell
            pointer(ring.steepness)[r] = max(pointer(ring.steepness)[r], mesh.steepness[cell])
    return length


@inlined
def choose_base(
    mesh: ClosedMesh, neurons: FanNeurons, neuron: int, ring: Ring, length: int, static_dim: StaticDim
) -> int:
    """The preferred cell or, where that is unsteady, the steadiest. Its coefficients are left in the ring."""
    around = pointer(neurons.around.items)
    start, stop = neurons.around.starts[neuron], neurons.around.starts[neuron + 1]
    best = around[start]
    thinnest = 0.0
    for n in range(start, stop):
        no_unroll()
        best = around[n] if mesh.preference[around[n]] > mesh.preference[best] else best
        thinnest = max(thinnest, mesh.steepness[around[n]])
    least = _weigh_base(mesh, neurons, neuron, ring, length, best, static_dim)
    if least <= _UNSTEADY * thinnest * (length - neurons.nodes.shape[1]):
        return best
    return _steadiest_base(mesh, neurons, neuron, ring, length, best, least, static_dim)


@outlined
def _steadiest_base(
    mesh: ClosedMesh,
    neurons: FanNeurons,
    neuron: int,
    ring: Ring,
    length: int,
    best: int,
    least: float,
    static_dim: StaticDim,
) -> int:
    """The base with the least rounding, given that of `best`. Its coefficients are left in the ring."""
    start, stop = neurons.around.starts[neuron], neurons.around.starts[neuron + 1]
    for n in range(start, stop, 1 + (stop - start) // _MOST_TRIED):
        rounding = _weigh_base(mesh, neurons, neuron, ring, length, neurons.around.items[n], static_dim)
        if rounding < least:
            best = neurons.around.items[n]
            least = rounding
    _weigh_base(mesh, neurons, neuron, ring, length, best, static_dim)
    return best


@inlined
def _weigh_base(
    mesh: ClosedMesh, neurons: FanNeurons, neuron: int, ring: Ring, length: int, base: int, static_dim: StaticDim
) -> float:
    """Write the ring's coefficients for this base. Return the neuron's rounding with them, in units of eps · |x|."""
    dim = len(static_dim)
    size = neurons.nodes.shape[1]
    anchor = neurons.nodes[neuron, 0]
    z: Any = np.uint32(corner_of(mesh.cells, base, neurons.nodes[neuron, size - 1], static_dim))
    size_row = min(anchor, len(mesh.coordinate_size) - 1)
    negligible = 0.0
    for j in range(dim):
        negligible += EPS * abs(mesh.maps[base, z, j]) * mesh.coordinate_size[size_row, j]
    rounding = slope(mesh.maps, base, z, static_dim)
    for r in range(size, length):
        no_unroll()
        y = pointer(ring.nodes)[r]
        value = 1.0 * (size == 1)  # λ_z at the anchor, which is z only in the hat itself
        for j in range(dim):
            value += mesh.maps[base, z, j] * (mesh.points[y, j] - mesh.points[anchor, j])
        value *= (abs(value) > negligible) & (corner_of(mesh.cells, base, y, static_dim) < 0)
        pointer(ring.coefficients)[r] = value
        rounding += abs(value) * pointer(ring.steepness)[r]
    return rounding
