"""Hats by fans: any patch, in d + 1 layers.

For a face σ, a corner z of σ and one cell T around σ, the base,

    N(σ, z) = ρ(λ_z^T(x) − Σ_y λ_z^T(y) · N(σ ∪ {y}, y)),

where y runs over the corners of the cells around σ that are not in T. Then φ_w = N({w}, w). Working from the hats
inward builds only the neurons that some hat needs, each once.
"""

from itertools import combinations

import numpy as np

from fem2relu.builders.planes import PlaneLayer, PlaneLayers, amplification
from fem2relu.compiler.hats.fan_bases import ClosedMesh, FanNeurons, Ring, choose_base, gather_ring, preferences
from fem2relu.compiler.hats.fan_shortcuts import with_shortcuts
from fem2relu.compiler.hats.ghosts import Ghosts, ghost_boxes
from fem2relu.compiler.hats.group import HatGroup
from fem2relu.compiler.input_origin import Frame
from fem2relu.geometry.barycentric import barycentric_maps, corner_of, steepness
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.support.arrays import Ints
from fem2relu.support.intrinsics import no_unroll, pointer
from fem2relu.support.jit import StaticDim, kernel
from fem2relu.support.ragged import Ragged


def fan_hats(grid: SortedMesh, ghosts: Ghosts, frame: Frame) -> HatGroup:
    """The hats of all nodes but those that no ghost closes."""
    mesh = _closed_mesh(grid, ghosts, frame)
    nodes = np.delete(np.arange(len(grid.points), dtype=np.int32), ghosts.unclosed)
    sizes = np.zeros(len(grid.points), np.int64)
    sizes[ghosts.closed] = np.diff(ghosts.starts)
    stars = Ragged.joined([grid.stars, Ragged.of(sizes, np.arange(mesh.real_cells, len(mesh.cells)))])
    around = stars.take(nodes) if len(ghosts.unclosed) else stars
    faces = FanNeurons(nodes[:, None].astype(np.uint32), _unsigned(around))
    ring = Ring.empty(len(mesh.points), 2 + grid.dim * int(stars.sizes.max()))
    chain: PlaneLayers = []
    cells: list[Ragged] = []
    for _ in range(grid.dim + 1):
        cells.insert(0, _signed(faces.around))
        draft, faces = _layer(mesh, faces, ring)
        chain.insert(0, draft)
    rim = np.searchsorted(nodes, ghosts.closed)
    return HatGroup(nodes, chain, 1.5 * amplification(chain, frame.reach), rim, ghost_boxes(ghosts), cells)


def _closed_mesh(grid: SortedMesh, ghosts: Ghosts, frame: Frame) -> ClosedMesh:
    maps = barycentric_maps(ghosts.points, ghosts.cells)[0]
    return ClosedMesh(
        ghosts.points,
        np.concatenate([grid.cells, ghosts.cells]).view(np.uint32),
        np.concatenate([grid.maps, maps]),
        np.concatenate([grid.steepness, steepness(maps)]),
        np.concatenate([preferences(grid), np.zeros(len(maps))]),
        len(grid.cells),
        frame.reach,
    )


def _layer(mesh: ClosedMesh, faces: FanNeurons, ring: Ring) -> tuple[PlaneLayer, FanNeurons]:
    """The neurons of `faces`, and the larger faces that they read."""
    (count, size), dim, entries = faces.nodes.shape, mesh.points.shape[1], len(faces.around.items)
    most = entries - count if size <= dim else 0  # a face has no more corners off its base than other cells
    links = Ragged(np.zeros(count + 1, np.int64), np.empty(most, np.int32))
    draft = PlaneLayer(
        np.empty((count, dim)), faces.nodes[:, 0].astype(np.int32), float(size == 1), links, np.empty(most)
    )
    around = Ragged(np.zeros(most + 1, np.int64), np.empty(entries * (dim + 1 - size) + 1, np.uint32))
    inner = FanNeurons(np.empty((most, size + 1), np.uint32), around)
    codes = _codes(dim, size + 1)
    known = np.full((len(mesh.cells), codes.max() + 1), -1, np.int32)
    found = _expand(mesh, faces, ring, codes, known, draft, inner, (0,) * dim)
    for array, length in (links.items, links.starts[-1]), (draft.weights, links.starts[-1]), (inner.nodes, found):
        array.resize((length, *array.shape[1:]), refcheck=False)
    around.items.resize(around.starts[found], refcheck=False)
    around.starts.resize(found + 1, refcheck=False)
    if size == dim > 1:
        draft, further = with_shortcuts(draft, mesh, faces, inner, known)
        # A first neuron reads its plane from the first cell of its list.
        both = Ragged.joined([_signed(around), further])
        return draft, FanNeurons(inner.nodes, _unsigned(both))
    return draft, inner


def _signed(lists: Ragged) -> Ragged:
    return Ragged(lists.starts, lists.items.view(np.int32))


def _unsigned(lists: Ragged) -> Ragged:
    return Ragged(lists.starts, lists.items.view(np.uint32))


def _codes(dim: int, size: int) -> Ints:
    """A number for each face of a cell with `size` corners, as a bit mask, and each corner of that face."""
    codes = np.full((1 << (dim + 1), dim + 1), -1)
    for n, face in enumerate(combinations(range(dim + 1), size)):
        codes[sum(1 << k for k in face), list(face)] = n * size + np.arange(size)
    return codes


@kernel
def _expand(
    mesh: ClosedMesh,
    faces: FanNeurons,
    ring: Ring,
    codes: Ints,
    known: Ints,
    draft: PlaneLayer,
    inner: FanNeurons,
    static_dim: StaticDim,
) -> int:
    """Fill in the draft and the inner faces, and return their number. `known` finds one by its first cell."""
    dim, size, found, links = len(static_dim), faces.nodes.shape[1], 0, 0
    place, cursors, starts = pointer(ring.place), pointer(ring.cursors), pointer(inner.around.starts)
    for f in range(len(faces.nodes)):
        count, base = 0, faces.around.items[faces.around.starts[f]]
        if size <= dim:
            count = gather_ring(mesh, faces, f, ring, static_dim)
            base = choose_base(mesh, faces, f, ring, count, static_dim)
        corner, before = corner_of(mesh.cells, base, faces.nodes[f, size - 1], static_dim), found
        for j in range(dim):
            draft.slopes[f, j] = mesh.maps[base, corner, j]
        for r in range(size, count):
            cursors[r], y, first, mask = -1, pointer(ring.nodes)[r], pointer(ring.firsts)[r], 0
            if pointer(ring.coefficients)[r] == 0:
                continue
            for k in range(dim + 1):
                mask |= ((place[mesh.cells[first, k]] < size) | (mesh.cells[first, k] == y)) << k
            key = first * known.shape[1] + codes[mask, corner_of(mesh.cells, first, y, static_dim)]
            # Real and ghost cells around one face make a neuron that belongs to one hat alone.
            private = first < mesh.real_cells <= pointer(ring.lasts)[r]
            neuron = -1 if private else pointer(known)[key]
            if neuron < 0:
                neuron, cursors[r], starts[found + 1] = found, starts[found], starts[found] + pointer(ring.counts)[r]
                for k in range(size):
                    no_unroll()
                    inner.nodes[found, k] = faces.nodes[f, k]
                inner.nodes[found, size] = y
                found += 1
                if not private:
                    pointer(known)[key] = neuron
            pointer(draft.links.items)[links], pointer(draft.weights)[links] = neuron, -pointer(ring.coefficients)[r]
            links += 1
        draft.links.starts[f + 1] = links
        for n in range(faces.around.starts[f], faces.around.starts[f + 1] if found > before else 0):
            cell = pointer(faces.around.items)[n]
            for k in range(dim + 1):
                r = place[mesh.cells[cell, k]]
                # A cell that no new face wants goes to the spare last entry.
                pointer(inner.around.items)[cursors[r] if cursors[r] >= 0 else len(inner.around.items) - 1] = cell
                cursors[r] += cursors[r] >= 0
    return found
