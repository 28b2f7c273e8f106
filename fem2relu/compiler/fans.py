"""Hats by fans: any patch, in d + 1 layers.

For a face σ, a corner z of σ and one cell T around σ, the base,

    N(σ, z) = ρ(λ_z^T(x) − Σ_y λ_z^T(y) · N(σ ∪ {y}, y)),

where y runs over the corners of the cells around σ that are not in T. Then φ_w = N({w}, w). Working from the hats
inward builds only the neurons that some hat needs, each once.
"""

from itertools import combinations

import numpy as np

from fem2relu.arrays import Ints, Lists
from fem2relu.compiler.bases import ClosedMesh, Faces, Ring, choose_base, gather_ring, preferences
from fem2relu.compiler.family import Family
from fem2relu.compiler.frame import Frame
from fem2relu.compiler.ghosts import Ghosts, ghost_boxes
from fem2relu.compiler.shortcuts import with_shortcuts
from fem2relu.geometry.barycentric import barycentric_maps, corner_of, steepness
from fem2relu.geometry.triangulation import Triangulation
from fem2relu.kernels import Axes, few, kernel, raw
from fem2relu.network.drafts import Chain, Draft, amplification


def fan_hats(grid: Triangulation, ghosts: Ghosts, frame: Frame) -> Family:
    """The hats of all nodes but those that no ghost closes."""
    mesh = _closed_mesh(grid, ghosts, frame)
    nodes = np.delete(np.arange(len(grid.points), dtype=np.int32), ghosts.unclosed)
    sizes = np.zeros(len(grid.points), np.int64)
    sizes[ghosts.closed] = np.diff(ghosts.starts)
    stars = Lists.joined([grid.stars, Lists.of(sizes, np.arange(mesh.real_cells, len(mesh.cells)))])
    around = stars.take(nodes) if len(ghosts.unclosed) else stars
    faces = Faces(nodes[:, None].astype(np.uint32), _unsigned(around))
    ring = Ring.empty(len(mesh.points), 2 + grid.dim * int(stars.sizes.max()))
    chain: Chain = []
    cells: list[Lists] = []
    for _ in range(grid.dim + 1):
        cells.insert(0, _signed(faces.around))
        draft, faces = _layer(mesh, faces, ring)
        chain.insert(0, draft)
    rim = np.searchsorted(nodes, ghosts.closed)
    return Family(nodes, chain, 1.5 * amplification(chain, frame.reach), rim, ghost_boxes(ghosts), cells)


def _closed_mesh(grid: Triangulation, ghosts: Ghosts, frame: Frame) -> ClosedMesh:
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


def _layer(mesh: ClosedMesh, faces: Faces, ring: Ring) -> tuple[Draft, Faces]:
    """The neurons of `faces`, and the larger faces that they read."""
    (count, size), dim, entries = faces.nodes.shape, mesh.points.shape[1], len(faces.around.items)
    most = entries - count if size <= dim else 0  # a face has no more corners off its base than other cells
    links = Lists(np.zeros(count + 1, np.int64), np.empty(most, np.int32))
    draft = Draft(np.empty((count, dim)), faces.nodes[:, 0].astype(np.int32), float(size == 1), links, np.empty(most))
    around = Lists(np.zeros(most + 1, np.int64), np.empty(entries * (dim + 1 - size) + 1, np.uint32))
    inner = Faces(np.empty((most, size + 1), np.uint32), around)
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
        both = Lists.joined([_signed(around), further])
        return draft, Faces(inner.nodes, _unsigned(both))
    return draft, inner


def _signed(lists: Lists) -> Lists:
    return Lists(lists.starts, lists.items.view(np.int32))


def _unsigned(lists: Lists) -> Lists:
    return Lists(lists.starts, lists.items.view(np.uint32))


def _codes(dim: int, size: int) -> Ints:
    """A number for each face of a cell with `size` corners, as a bit mask, and each corner of that face."""
    codes = np.full((1 << (dim + 1), dim + 1), -1)
    for n, face in enumerate(combinations(range(dim + 1), size)):
        codes[sum(1 << k for k in face), list(face)] = n * size + np.arange(size)
    return codes


@kernel
def _expand(
    mesh: ClosedMesh, faces: Faces, ring: Ring, codes: Ints, known: Ints, draft: Draft, inner: Faces, axes: Axes
) -> int:
    """Fill in the draft and the inner faces, and return their number. `known` finds one by its first cell."""
    dim, size, found, links = len(axes), faces.nodes.shape[1], 0, 0
    place, cursors, starts = raw(ring.place), raw(ring.cursors), raw(inner.around.starts)
    for f in range(len(faces.nodes)):
        count, base = 0, faces.around.items[faces.around.starts[f]]
        if size <= dim:
            count = gather_ring(mesh, faces, f, ring, axes)
            base = choose_base(mesh, faces, f, ring, count, axes)
        corner, before = corner_of(mesh.cells, base, faces.nodes[f, size - 1], axes), found
        for j in range(dim):
            draft.slopes[f, j] = mesh.maps[base, corner, j]
        for r in range(size, count):
            cursors[r], y, first, mask = -1, raw(ring.nodes)[r], raw(ring.firsts)[r], 0
            if raw(ring.coefficients)[r] == 0:
                continue
            for k in range(dim + 1):
                mask |= ((place[mesh.cells[first, k]] < size) | (mesh.cells[first, k] == y)) << k
            key = first * known.shape[1] + codes[mask, corner_of(mesh.cells, first, y, axes)]
            # Real and ghost cells around one face make a neuron that belongs to one hat alone.
            private = first < mesh.real_cells <= raw(ring.lasts)[r]
            neuron = -1 if private else raw(known)[key]
            if neuron < 0:
                neuron, cursors[r], starts[found + 1] = found, starts[found], starts[found] + raw(ring.counts)[r]
                for k in range(size):
                    few()
                    inner.nodes[found, k] = faces.nodes[f, k]
                inner.nodes[found, size] = y
                found += 1
                if not private:
                    raw(known)[key] = neuron
            raw(draft.links.items)[links], raw(draft.weights)[links] = neuron, -raw(ring.coefficients)[r]
            links += 1
        draft.links.starts[f + 1] = links
        for n in range(faces.around.starts[f], faces.around.starts[f + 1] if found > before else 0):
            cell = raw(faces.around.items)[n]
            for k in range(dim + 1):
                r = place[mesh.cells[cell, k]]
                # A cell that no new face wants goes to the spare last entry.
                raw(inner.around.items)[cursors[r] if cursors[r] >= 0 else len(inner.around.items) - 1] = cell
                cursors[r] += cursors[r] >= 0
    return found
