"""Hats by fans: any patch, in d + 1 layers.

For a face σ, a corner z of σ and one cell T around σ, the base,

    N(σ, z) = ρ(λ_z^T(x) − Σ_y λ_z^T(y) · N(σ ∪ {y}, y)),

where y runs over the corners of the cells around σ that are not in T. Then φ_w = N({w}, w). Working from the hats
inward builds only the neurons that some hat needs, each once.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from fem2relu.arrays import EPS, Floats, Ints, Lists
from fem2relu.compiler.family import Family
from fem2relu.compiler.frame import Frame
from fem2relu.compiler.ghosts import Ghosts, ghost_boxes
from fem2relu.geometry.barycentric import barycentric_maps, corner_of, slope, steepness
from fem2relu.geometry.triangulation import Triangulation
from fem2relu.kernels import Axes, kernel, step
from fem2relu.network.drafts import Chain, Draft, amplification

# The preferred base is kept unless it amplifies rounding this many times more than the thinnest cell does.
UNSTEADY = 8.0
MOST_BASES_TRIED = 64


class ClosedMesh(NamedTuple):
    """The mesh followed by its ghost points and ghost cells."""

    points: Floats
    cells: Ints
    maps: Floats
    steepness: Floats
    #: The cell with the highest is the base. Faces that agree on a base share more neurons.
    preference: Floats
    real_cells: int
    reach: Floats


class Faces(NamedTuple):
    """The neurons N(σ, z) of one layer: σ with z last, and the cells around σ in rising order."""

    nodes: Ints
    around: Lists


class Ring(NamedTuple):
    """Room for the corners y around one face."""

    #: For each node of the mesh, its place in the ring, if `nodes` confirms it.
    place: Ints
    nodes: Ints
    #: The number of cells that hold y, the first and last of them, and where the next goes in its list, or −1.
    cells: Ints
    steepness: Floats


def fan_hats(grid: Triangulation, ghosts: Ghosts, frame: Frame) -> Family:
    """The hats of all nodes but those that no ghost closes."""
    mesh = _closed_mesh(grid, ghosts, frame)
    nodes = np.delete(np.arange(len(grid.points), dtype=np.int32), ghosts.unclosed)
    sizes = np.zeros(len(grid.points), np.int64)
    sizes[ghosts.closed] = np.diff(ghosts.starts)
    stars = Lists.joined([grid.stars, Lists.of(sizes, np.arange(mesh.real_cells, len(mesh.cells)))])
    faces = Faces(nodes[:, None].copy(), stars.take(nodes) if len(ghosts.unclosed) else stars)
    room = 1 + grid.dim * int(stars.sizes.max())
    ring = Ring(
        np.zeros(len(mesh.points), np.int32), np.empty(room, np.int32), np.empty((room, 4), int), np.empty(room)
    )
    chain: Chain = []
    cells: list[Lists] = []
    for _ in range(grid.dim + 1):
        cells.insert(0, faces.around)
        draft, faces = _layer(mesh, faces, ring)
        chain.insert(0, draft)
    rim = np.searchsorted(nodes, ghosts.closed)
    return Family(nodes, chain, 1.5 * amplification(chain, frame.reach), rim, ghost_boxes(ghosts), cells)


def _closed_mesh(grid: Triangulation, ghosts: Ghosts, frame: Frame) -> ClosedMesh:
    maps = barycentric_maps(ghosts.points, ghosts.cells)[0]
    return ClosedMesh(
        ghosts.points,
        np.concatenate([grid.cells, ghosts.cells]),
        np.concatenate([grid.maps, maps]),
        np.concatenate([grid.steepness, steepness(maps)]),
        np.concatenate([grid.volumes, np.zeros(len(maps))]),
        len(grid.cells),
        frame.reach,
    )


def _layer(mesh: ClosedMesh, faces: Faces, ring: Ring) -> tuple[Draft, Faces]:
    """The neurons of `faces`, and the larger faces that they read."""
    (count, size), dim, entries = faces.nodes.shape, mesh.points.shape[1], len(faces.around.items)
    most = entries - count  # around a face there are no more corners off the base than other cells
    links = Lists(np.zeros(count + 1, np.int64), np.empty(most, np.int32))
    draft = Draft(np.empty((count, dim)), faces.nodes[:, 0].copy(), float(size == 1), links, np.empty(most))
    around = Lists(np.zeros(most + 1, np.int64), np.empty(entries * (dim + 1 - size), np.int32))
    inner = Faces(np.empty((most, size + 1), np.int32), around)
    codes = _codes(dim, size + 1)
    known = np.full((len(mesh.cells), codes.max() + 1), -1, np.int32)
    found = _expand(mesh, faces, ring, codes, known, draft, inner, (0,) * dim)
    for array, length in (links.items, links.starts[-1]), (draft.weights, links.starts[-1]), (inner.nodes, found):
        array.resize((length, *array.shape[1:]), refcheck=False)
    around.items.resize(around.starts[found], refcheck=False)
    around.starts.resize(found + 1, refcheck=False)
    return draft, inner


def _codes(dim: int, size: int) -> Ints:
    """A number for each face of a cell with `size` corners, as a bit mask, and each corner of that face."""
    codes = np.full((1 << (dim + 1), dim + 1), -1)
    for n, face in enumerate(combinations(range(dim + 1), size)):
        codes[sum(1 << k for k in face), list(face)] = n * size + np.arange(size)
    return codes


@step
def _gather_ring(mesh: ClosedMesh, faces: Faces, f: int, ring: Ring, axes: Axes) -> int:
    """List the corners of the cells around face f, those of the face first. Return their number."""
    count = faces.nodes.shape[1]
    for r in range(count):
        ring.place[faces.nodes[f, r]], ring.nodes[r], ring.cells[r, 3] = r, faces.nodes[f, r], -1
    for n in range(faces.around.starts[f], faces.around.starts[f + 1]):
        cell = faces.around.items[n]
        for k in range(len(axes) + 1):
            y = mesh.cells[cell, k]
            r = ring.place[y]
            if r >= count or ring.nodes[r] != y:
                r, count = count, count + 1
                ring.place[y], ring.nodes[r], ring.steepness[r] = r, y, 0.0
                ring.cells[r, 0], ring.cells[r, 1], ring.cells[r, 3] = 0, cell, -1
            ring.cells[r, 0] += 1
            ring.cells[r, 2], ring.steepness[r] = cell, max(ring.steepness[r], mesh.steepness[cell])
    return count


@step
def _coefficient(mesh: ClosedMesh, faces: Faces, f: int, base: int, corner: int, y: int, axes: Axes) -> float:
    """λ_z^base at node y, or 0 where rounding cannot tell it from 0."""
    anchor = faces.nodes[f, 0]
    value, blur = 1.0 if faces.nodes.shape[1] == 1 else 0.0, 0.0
    for j in range(len(axes)):
        value += mesh.maps[base, corner, j] * (mesh.points[y, j] - mesh.points[anchor, j])
        blur += abs(mesh.maps[base, corner, j]) * mesh.reach[min(anchor, len(mesh.reach) - 1), j]
    return value if abs(value) > EPS * blur else 0.0


@step
def _choose_base(mesh: ClosedMesh, faces: Faces, f: int, ring: Ring, count: int, axes: Axes) -> int:
    """The preferred cell or, where that would amplify rounding much, the steadiest."""
    size, start, stop = faces.nodes.shape[1], faces.around.starts[f], faces.around.starts[f + 1]
    best, thinnest = faces.around.items[start], 0.0
    for n in range(start, stop):
        cell = faces.around.items[n]
        best, thinnest = (
            cell if mesh.preference[cell] > mesh.preference[best] else best,
            max(thinnest, mesh.steepness[cell]),
        )
    base, least, n = best, np.inf, start
    while stop - start > 1:
        corner = corner_of(mesh.cells, base, faces.nodes[f, size - 1], axes)
        cost = slope(mesh.maps, base, corner, axes)
        for r in range(size, count):
            cost += abs(_coefficient(mesh, faces, f, base, corner, ring.nodes[r], axes)) * ring.steepness[r]
        if cost < least:
            best, least = base, cost
        if n >= stop or (n == start and cost <= UNSTEADY * thinnest * (count - size)):
            break
        base, n = faces.around.items[n], n + 1 + (stop - start) // MOST_BASES_TRIED
    return best


@kernel
def _expand(
    mesh: ClosedMesh, faces: Faces, ring: Ring, codes: Ints, known: Ints, draft: Draft, inner: Faces, axes: Axes
) -> int:
    """Fill in the draft and the inner faces, and return their number. `known` finds one by its first cell."""
    dim, size, found, links = len(axes), faces.nodes.shape[1], 0, 0
    for f in range(len(faces.nodes)):
        count = _gather_ring(mesh, faces, f, ring, axes) if size <= dim else 0
        base = _choose_base(mesh, faces, f, ring, count, axes)
        corner, before = corner_of(mesh.cells, base, faces.nodes[f, size - 1], axes), found
        for j in range(dim):
            draft.slopes[f, j] = mesh.maps[base, corner, j]
        for r in range(size, count):
            y, first = ring.nodes[r], ring.cells[r, 1]
            if corner_of(mesh.cells, base, y, axes) >= 0:
                continue
            coefficient = _coefficient(mesh, faces, f, base, corner, y, axes)
            if coefficient == 0:
                continue
            mask = 0
            for k in range(dim + 1):
                place = ring.place[mesh.cells[first, k]]
                mask |= ((place < size) | (place == r)) << k
            code = codes[mask, corner_of(mesh.cells, first, y, axes)]
            # Real and ghost cells around one face make a neuron that belongs to one hat alone.
            private = first < mesh.real_cells <= ring.cells[r, 2]
            neuron = -1 if private else known[first, code]
            if neuron < 0:
                neuron, ring.cells[r, 3] = found, inner.around.starts[found]
                inner.around.starts[found + 1] = inner.around.starts[found] + ring.cells[r, 0]
                for k in range(size):
                    inner.nodes[found, k] = faces.nodes[f, k]
                inner.nodes[found, size] = y
                found += 1
                if not private:
                    known[first, code] = neuron
            draft.links.items[links], draft.weights[links] = neuron, -coefficient
            links += 1
        draft.links.starts[f + 1] = links
        for n in range(faces.around.starts[f], faces.around.starts[f + 1] if found > before else 0):
            cell = faces.around.items[n]
            for k in range(dim + 1):
                r = ring.place[mesh.cells[cell, k]]
                if ring.cells[r, 3] >= 0:
                    inner.around.items[ring.cells[r, 3]] = cell
                    ring.cells[r, 3] += 1
    return found
