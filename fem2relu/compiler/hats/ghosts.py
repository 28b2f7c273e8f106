"""Ghost points. One closes the patch of a boundary node, with a ghost cell on each boundary facet at that node."""

from typing import NamedTuple

import numpy as np

from fem2relu.compiler.margin.extended_mesh import ExtendedMesh
from fem2relu.geometry.barycentric import barycentric_maps, flatness
from fem2relu.geometry.boxes import bounding_boxes, enclosing
from fem2relu.geometry.contact import pairs_of, touching
from fem2relu.geometry.outward import outward_directions
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.support.arrays import EPS, Bools, Floats, Ints
from fem2relu.support.ragged import Ragged

# The least cosine between a ghost's direction and the normals at its node. In 3D a saddle corner may open by a hair.
# A ghost there would be nearly flat, while a maximum over cells stays steady.
_LEAST_COSINE = {1: 64 * EPS, 2: 64 * EPS, 3: 1e-2}
# The same by plain angles, for the nodes of a margin at which the measure of the cells finds no direction.
_LEAST_EUCLIDEAN_COSINE = 0.05
# A ghost cell is too flat if rounding could change its barycentric coordinates by this much.
_TOO_FLAT = 1e-2
# A ghost lies at most this many times as far out as the node's largest cell is long.
_LONGEST_STEP = 2.0


class Ghosts(NamedTuple):
    """The ghost points and ghost cells of a mesh."""

    #: The boundary nodes that a ghost closes, rising.
    closed: Ints
    #: Those that no ghost can close.
    unclosed: Ints
    #: The mesh's points, then the ghost of each closed node.
    points: Floats
    #: The ghost cells, node by node, with the ghost as the last corner.
    cells: Ints
    #: (closed + 1,): where the cells of each closed node start.
    starts: Ints


def place_ghosts(extended: ExtendedMesh) -> Ghosts:
    """A ghost for each boundary node that can have one. It starts half an edge out, and comes in until it is clear."""
    mesh = extended.whole.sorted
    nodes = mesh.boundary_nodes
    steps = _first_steps(mesh, nodes)
    # The cells of a margin can be far from the shape of its surface, and then their measure misleads.
    misled = np.flatnonzero(np.isnan(steps[:, 0]) & (nodes >= len(extended.own.points)))
    if len(misled):
        steps[misled] = _euclidean_steps(mesh, nodes[misled])
    closed = np.isfinite(steps.sum(axis=1))
    pending = np.flatnonzero(closed)
    while len(pending):
        flat, blocked = _faults(mesh, _ghosts(mesh, nodes[pending], steps[pending], nodes[:0]))
        closed[pending[flat]] = False
        pending = pending[blocked & ~flat]
        steps[pending] /= 2
    return _ghosts(mesh, nodes[closed], steps[closed], nodes[~closed])


def ghost_boxes(ghosts: Ghosts) -> Floats:
    """(closed, 2d): a box around the ghost cells of each closed node."""
    return enclosing(bounding_boxes(ghosts.points, ghosts.cells), ghosts.starts)


def _ghosts(mesh: SortedMesh, closed: Ints, steps: Floats, unclosed: Ints) -> Ghosts:
    """The ghosts that lie at these steps (closed, d) from their nodes."""
    facets = mesh.boundary_stars.take(closed)
    cells = np.column_stack([mesh.boundary.nodes[facets.items], facets.owners + np.int32(len(mesh.points))])
    return Ghosts(closed, unclosed, np.vstack([mesh.points, mesh.points[closed] + steps]), cells, facets.starts)


def _first_steps(mesh: SortedMesh, nodes: Ints) -> Floats:
    """(nodes, d): for each boundary node a step that leaves through all its boundary facets, or NaN.

    Lengths and angles are measured along the edges of the node's largest cell. So ghost cells are shaped like their
    real neighbours, and a stretched mesh loses no more digits than its thinness forces.
    """
    edges, duals = _local_bases(mesh, nodes)
    facets = mesh.boundary_stars.take(nodes)
    owners = facets.owners
    cells = mesh.boundary.cells[facets.items]
    normals = np.einsum("fij,fj->fi", edges[owners], -mesh.gradients[cells, mesh.boundary.corners[facets.items]])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)

    # From the node to each corner of the cells behind its facets.
    spokes = (mesh.points[mesh.cells[cells]] - mesh.points[nodes][owners, None]) @ duals[owners].swapaxes(1, 2)
    away_from_cells = -np.add.reduceat(spokes.sum(axis=1), facets.starts[:-1])
    directions = outward_directions(normals, facets.starts, away_from_cells, _LEAST_COSINE[mesh.dim])
    lengths = np.linalg.norm(spokes, axis=2)
    shortest = np.minimum.reduceat(np.where(lengths > 0, lengths, np.inf).min(axis=1), facets.starts[:-1])
    steps = np.einsum("wi,wij->wj", directions * (shortest / 2)[:, None], edges)
    # Among many slivers, the spokes can be thousands of times the edges by that measure.
    longest_edges = np.linalg.norm(edges, axis=2).max(axis=1)
    return steps * np.minimum(1, _LONGEST_STEP * longest_edges / np.linalg.norm(steps, axis=1))[:, None]


def _euclidean_steps(mesh: SortedMesh, nodes: Ints) -> Floats:
    """(nodes, d): as `_first_steps`, but by plain angles. A step is as long as the node's cells are high."""
    facets = mesh.boundary_stars.take(nodes)
    inward = mesh.gradients[mesh.boundary.cells[facets.items], mesh.boundary.corners[facets.items]]
    heights = 1 / np.linalg.norm(inward, axis=1)
    normals = -inward * heights[:, None]
    guesses = np.add.reduceat(normals, facets.starts[:-1])
    directions = outward_directions(normals, facets.starts, guesses, _LEAST_EUCLIDEAN_COSINE)
    return directions * (np.add.reduceat(heights, facets.starts[:-1]) / facets.sizes)[:, None]


def _local_bases(mesh: SortedMesh, nodes: Ints) -> tuple[Floats, Floats]:
    """(nodes, d, d) twice: the edges from each node in its largest cell, and the rows that measure along them."""
    stars = mesh.stars.take(nodes)
    largest = stars.items[np.lexsort((-mesh.volumes[stars.items], stars.owners))[stars.starts[:-1]]]
    others = mesh.cells[largest] != nodes[:, None]
    shape = (-1, mesh.dim, mesh.dim)
    edges = mesh.points[mesh.cells[largest][others]].reshape(shape) - mesh.points[nodes, None]
    return edges, mesh.gradients[largest][others].reshape(shape)


def _faults(mesh: SortedMesh, ghosts: Ghosts) -> tuple[Bools, Bools]:
    """For each ghost, whether a cell of it is flat, and whether one touches a boundary facet of other nodes."""
    maps = barycentric_maps(ghosts.points, ghosts.cells)[0]
    sound = flatness(maps, ghosts.points[ghosts.cells]) < _TOO_FLAT
    flat = np.logical_or.reduceat(~sound, ghosts.starts[:-1])
    blocked = np.zeros(len(flat), bool)
    facets = mesh.boundary.nodes
    ghost_of = Ragged(ghosts.starts, ghosts.cells).owners
    for run, found in mesh.boundary_tree.batches(bounding_boxes(ghosts.points, ghosts.cells)):
        cell, facet = pairs_of(run, found)
        foreign = (facets[facet] != ghosts.closed[ghost_of[cell], None]).all(axis=1)
        cell, facet = cell[foreign], facet[foreign]
        blocked[ghost_of[cell[touching(ghosts.points, facets, ghosts.cells, maps, (facet, cell))]]] = True
    return flat, blocked
