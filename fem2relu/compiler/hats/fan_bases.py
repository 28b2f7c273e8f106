"""Choosing the base of each neuron of a fan: a cell that shares many neurons, unless it would amplify rounding."""

from typing import NamedTuple

import numpy as np

from fem2relu.geometry.barycentric import corner_of, slope
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.support.arrays import EPS, Floats, Ints
from fem2relu.support.intrinsics import no_unroll, pointer
from fem2relu.support.jit import StaticDim, inlined, kernel
from fem2relu.support.ragged import Ragged

# The preferred base is kept unless each corner around the face adds this many times the noise of the thinnest cell.
UNSTEADY = 4.0
MOST_TRIED = 64
# A cell is a common base for its corners only if it has this share of the volume of the largest cell at each.
STOUT = 0.1


class ClosedMesh(NamedTuple):
    """The mesh followed by its ghost points and ghost cells. Numbers are unsigned, which numba indexes faster."""

    points: Floats
    cells: Ints
    maps: Floats
    steepness: Floats
    #: Of the cells around a face, the one with the highest is the preferred base.
    preference: Floats
    real_cells: int
    reach: Floats


class FanNeurons(NamedTuple):
    """The neurons N(σ, z) of one layer: σ with z last, and the cells around σ in rising order."""

    nodes: Ints
    around: Ragged


class Ring(NamedTuple):
    """Room for the corners y of the cells around one face, those of the face first."""

    #: For each node of the mesh, its place in the ring, if `nodes` confirms it.
    place: Ints
    nodes: Ints
    #: The number of cells that hold y, the first and the last of them, and the steepest.
    counts: Ints
    firsts: Ints
    lasts: Ints
    steepness: Floats
    #: λ_z at y in the base, or 0 where rounding cannot tell it from 0.
    coefficients: Floats
    #: Where the next cell goes in the list of the face that y adds, or −1.
    cursors: Ints

    @classmethod
    def empty(cls, nodes: int, room: int) -> "Ring":
        members, counts, firsts, lasts = np.empty((4, room), np.uint32)
        place, cursors = np.zeros(nodes, np.uint32), np.empty(room, np.int64)
        return cls(place, members, counts, firsts, lasts, np.empty(room), np.empty(room), cursors)


def preferences(grid: SortedMesh) -> Floats:
    """Large cells first, and before all a set of cells that share no corner.

    An edge needs no neurons if the bases of both its ends hold it, so a base common to all its corners saves most.
    """
    preference = grid.volumes.copy()
    _prefer_disjoint(grid.cells, preference, np.zeros(len(grid.points)), grid.static_dim)
    return preference


@kernel
def _prefer_disjoint(cells: Ints, volumes: Floats, largest: Floats, static_dim: StaticDim) -> None:
    for c in range(len(cells)):
        for k in range(len(static_dim) + 1):
            largest[cells[c, k]] = max(largest[cells[c, k]], volumes[c])
    for c in range(len(cells)):
        bar = 0.0
        for k in range(len(static_dim) + 1):
            bar = max(bar, largest[cells[c, k]])
        if volumes[c] >= STOUT * bar:
            volumes[c] *= 2 / STOUT
            for k in range(len(static_dim) + 1):
                largest[cells[c, k]] = np.inf


@inlined
def gather_ring(mesh: ClosedMesh, faces: FanNeurons, f: int, ring: Ring, static_dim: StaticDim) -> int:
    """Fill the ring of face f, and return its length."""
    count, place, nodes = faces.nodes.shape[1], pointer(ring.place), pointer(ring.nodes)
    for r in range(count):
        no_unroll()
        place[faces.nodes[f, r]], nodes[r], ring.cursors[r] = r, faces.nodes[f, r], -1
    for n in range(faces.around.starts[f], faces.around.starts[f + 1]):
        cell = pointer(faces.around.items)[n]
        for k in range(len(static_dim) + 1):
            y = mesh.cells[cell, k]
            # Without branches, which would be mispredicted: a new corner is made ready, and kept only if y is new.
            pointer(ring.counts)[count], pointer(ring.firsts)[count], pointer(ring.steepness)[count] = 0, cell, 0.0
            nodes[count] = y
            r = min(place[y], count)
            r = r if nodes[r] == y else count
            place[y], count = r, count + (r == count)
            pointer(ring.counts)[r] += 1
            pointer(ring.lasts)[r], pointer(ring.steepness)[r] = (
                cell,
                max(pointer(ring.steepness)[r], mesh.steepness[cell]),
            )
    return count


@inlined
def _weigh(
    mesh: ClosedMesh, faces: FanNeurons, f: int, ring: Ring, count: int, base: int, static_dim: StaticDim
) -> float:
    """Write the ring's coefficients for this base, and return the rounding noise that they lead to."""
    size, anchor, blur = faces.nodes.shape[1], faces.nodes[f, 0], 0.0
    corner = np.uint32(corner_of(mesh.cells, base, faces.nodes[f, size - 1], static_dim))
    for j in range(len(static_dim)):
        blur += EPS * abs(mesh.maps[base, corner, j]) * mesh.reach[min(anchor, len(mesh.reach) - 1), j]
    noise = slope(mesh.maps, base, corner, static_dim)
    for r in range(size, count):
        no_unroll()
        y, value = pointer(ring.nodes)[r], 1.0 * (size == 1)
        for j in range(len(static_dim)):
            value += mesh.maps[base, corner, j] * (mesh.points[y, j] - mesh.points[anchor, j])
        value *= (abs(value) > blur) & (corner_of(mesh.cells, base, y, static_dim) < 0)
        pointer(ring.coefficients)[r] = value
        noise += abs(value) * pointer(ring.steepness)[r]
    return noise


@inlined
def choose_base(mesh: ClosedMesh, faces: FanNeurons, f: int, ring: Ring, count: int, static_dim: StaticDim) -> int:
    """The preferred cell or, where that is unsteady, the steadiest. Its coefficients are left in the ring."""
    around, start, stop = pointer(faces.around.items), faces.around.starts[f], faces.around.starts[f + 1]
    best, thinnest = around[start], 0.0
    for n in range(start, stop):
        no_unroll()
        best = around[n] if mesh.preference[around[n]] > mesh.preference[best] else best
        thinnest = max(thinnest, mesh.steepness[around[n]])
    base, least, n, settled = best, np.inf, start, False
    while True:
        noise = _weigh(mesh, faces, f, ring, count, base, static_dim)
        if settled or (n == start and noise <= UNSTEADY * thinnest * (count - faces.nodes.shape[1])):
            return base
        best, least = (base, noise) if noise < least else (best, least)
        settled = n >= stop
        base, n = best if settled else around[n], n + 1 + (stop - start) // MOST_TRIED
