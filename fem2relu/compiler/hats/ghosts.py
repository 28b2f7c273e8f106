"""Ghost points. One closes the patch of a boundary node, with a ghost cell on each boundary facet at that node."""

from typing import NamedTuple

import numpy as np

from fem2relu.geometry.barycentric import barycentric_maps, flatness
from fem2relu.geometry.boxes import bounding_boxes, enclosing
from fem2relu.geometry.contact import pairs_of, touching
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.support.arrays import EPS, Bools, Floats, Ints
from fem2relu.support.jit import kernel
from fem2relu.support.ragged import Ragged

ITERATIONS = 200
# In 3D a saddle corner may open by a hair. A ghost there would be nearly flat, while a maximum over cells stays steady.
NARROWEST = 1e-2
# A ghost cell is too flat if rounding could change its coordinates by this much.
FLAT = 1e-2


class Ghosts(NamedTuple):
    #: The boundary nodes that a ghost closes, and those that none can.
    closed: Ints
    unclosed: Ints
    #: The mesh's points, then the ghost of each closed node.
    points: Floats
    #: The ghost cells, node by node, with the ghost as the last corner. Those of closed[i] start at starts[i].
    cells: Ints
    starts: Ints


def place_ghosts(grid: SortedMesh) -> Ghosts:
    """Each ghost starts half an edge out, and is drawn in until its cells touch no real one."""
    rim = grid.boundary_nodes
    steps = _first_steps(grid, rim)
    closed = np.isfinite(steps.sum(axis=1))
    active = np.flatnonzero(closed)
    while len(active):
        flat, blocked = _try(grid, _ghosts(grid, rim[active], steps[active], rim[:0]))
        closed[active[flat]] = False
        active = active[blocked & ~flat]
        steps[active] /= 2
    return _ghosts(grid, rim[closed], steps[closed], rim[~closed])


def _ghosts(grid: SortedMesh, nodes: Ints, steps: Floats, unclosed: Ints) -> Ghosts:
    facets = grid.boundary_stars.take(nodes)
    cells = np.column_stack([grid.boundary.nodes[facets.items], facets.owners + np.int32(len(grid.points))])
    return Ghosts(nodes, unclosed, np.vstack([grid.points, grid.points[nodes] + steps]), cells, facets.starts)


def _first_steps(grid: SortedMesh, rim: Ints) -> Floats:
    """For each boundary node a step that leaves through all its boundary facets, or NaN.

    Lengths and angles are measured along the edges of the node's largest cell. So ghost cells are shaped like their
    real neighbours, and a stretched mesh loses no more digits than its thinness forces.
    """
    facets, stars, dim = grid.boundary_stars.take(rim), grid.stars.take(rim), grid.dim
    largest = stars.items[np.lexsort((-grid.volumes[stars.items], stars.owners))[stars.starts[:-1]]]
    others = grid.cells[largest] != rim[:, None]
    edges = grid.points[grid.cells[largest][others]].reshape(-1, dim, dim) - grid.points[rim, None]
    duals = grid.gradients[largest][others].reshape(-1, dim, dim)

    cells, owners = grid.boundary.cells[facets.items], facets.owners
    normals = np.einsum("fij,fj->fi", edges[owners], -grid.gradients[cells, grid.boundary.corners[facets.items]])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    spokes = (grid.points[grid.cells[cells]] - grid.points[rim][owners, None]) @ duals[owners].swapaxes(1, 2)
    outward = -np.add.reduceat(spokes.sum(axis=1), facets.starts[:-1])
    _directions(normals, facets.starts, NARROWEST if dim == 3 else 64 * EPS, outward, np.empty(dim))
    lengths = np.linalg.norm(spokes, axis=2)
    shortest = np.minimum.reduceat(np.where(lengths > 0, lengths, np.inf).min(axis=1), facets.starts[:-1])
    return np.einsum("wi,wij->wj", outward * (shortest / 2)[:, None], edges)


def _try(grid: SortedMesh, ghosts: Ghosts) -> tuple[Bools, Bools]:
    """For each ghost, whether a cell of it is flat, and whether one touches the boundary where it should not."""
    maps = barycentric_maps(ghosts.points, ghosts.cells)[0]
    flat = np.logical_or.reduceat(~(flatness(maps, ghosts.points[ghosts.cells]) < FLAT), ghosts.starts[:-1])
    facets, blocked = grid.boundary.nodes, np.zeros(len(flat), bool)
    owners = Ragged(ghosts.starts, ghosts.cells).owners
    for run, found in grid.boundary_tree.batches(bounding_boxes(ghosts.points, ghosts.cells)):
        cell, facet = pairs_of(run, found)
        foreign = (facets[facet] != ghosts.closed[owners[cell], None]).all(axis=1)
        cell, facet = cell[foreign], facet[foreign]
        blocked[owners[cell[touching(ghosts.points, facets, ghosts.cells, maps, (facet, cell))]]] = True
    return flat, blocked


def ghost_boxes(ghosts: Ghosts) -> Floats:
    """A box around the ghost cells of each closed node."""
    return enclosing(bounding_boxes(ghosts.points, ghosts.cells), ghosts.starts)


@kernel
def _directions(normals: Floats, starts: Ints, narrowest: float, directions: Floats, trial: Floats) -> None:
    """Replace each guess by a unit vector that has a product above `narrowest` with its node's normals, or by NaN.

    The best is the point of the normals' convex hull nearest to 0. Gilbert's iteration runs toward it from their mean.
    """
    dim = normals.shape[1]
    for w in range(len(directions)):
        best = narrowest
        for j in range(dim):
            trial[j], directions[w, j] = directions[w, j], np.nan
        for iteration in range(ITERATIONS):
            square, least, worst = 0.0, np.inf, 0
            for j in range(dim):
                square += trial[j] ** 2
            for n in range(starts[w], starts[w + 1]):
                product = 0.0
                for j in range(dim):
                    product += normals[n, j] * trial[j]
                if product < least:
                    least, worst = product, n
            if least > best * np.sqrt(square):
                best = least / np.sqrt(square)
                for j in range(dim):
                    directions[w, j] = trial[j] / np.sqrt(square)
            if iteration == 0:
                for j in range(dim):
                    trial[j] = 0.0
                    for n in range(starts[w], starts[w + 1]):
                        trial[j] += normals[n, j] / (starts[w + 1] - starts[w])
            elif square < EPS or best * best > square / 4:
                break
            else:
                share = min(1.0, (square - least) / (square - 2 * least + 1))
                for j in range(dim):
                    trial[j] += share * (normals[worst, j] - trial[j])
