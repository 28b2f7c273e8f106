"""The arrays in which the kernels change a mesh and the polynomials on it.

Points are filled up with zeros to three coordinates, so that one compiled kernel serves 1D to 3D.
"""

from typing import NamedTuple

import numpy as np

from fem2relu.fem.bernstein_kernel import CORNERS, BernsteinTable
from fem2relu.geometry.adjacency import scrambled
from fem2relu.support.arrays import Bools, Floats, Ints
from fem2relu.support.jit import inlined, kernel

AXES = 3
#: An operation that would pass one of these limits is not made.
MOST_CELLS = 192
MOST_UNKNOWNS = 200
_MOST_SAMPLES = 8192
#: A power of two, and several times the coefficients of the largest cavity.
HASH_SLOTS = 16_384

#: The entries of `ChangingMesh.counts`.
NODES, CELLS, DRAWS = range(3)


class Nodes(NamedTuple):
    """The nodes of a mesh, with what limits their changes. Each array has one row for each."""

    #: (nodes, 3)
    points: Floats
    on_wall: Bools
    #: How far the boundary at the node has moved outward, at most, and how far it may.
    growth: Floats
    room: Floats
    #: How far the finished boundary must lie outside the one that the mesh began with: for curved cells to be
    #: covered, and for the true wall and rounded points to be.
    bulge: Floats
    uncertainty: Floats
    #: The least quality of a new cell at the node. See `cavity.build_cone`.
    least_quality: Floats
    #: The share of an edge by which the node tries to move next.
    step: Floats

    def take(self, rows: Ints) -> "Nodes":
        """Copies of these rows."""
        return Nodes._make(array[rows] for array in self)


class ChangingMesh(NamedTuple):
    """A mesh with a continuous function on it. The arrays have spare rows, and removed cells stay in them."""

    nodes: Nodes
    #: (cells, d + 1), of positive orientation. A removed cell begins with −1.
    cells: Ints
    #: (cells, m, k): the Bernstein coefficients in each cell.
    coefficients: Floats
    #: Corner j of cell c has the number 4c + j. Those at one node form a list, linked both ways, that ends with −1.
    first_corner: Ints
    next_corner: Ints
    previous_corner: Ints
    #: The nodes and the cells in use, and the random numbers drawn.
    counts: Ints


class FitSamples(NamedTuple):
    """Points at which the function is compared with its target, in a linked list for each cell."""

    #: (samples, 3)
    x: Floats
    #: (samples, k) twice: the target, and the target less the function.
    values: Floats
    residuals: Floats
    #: (samples,): the simplex of the first mesh that holds each, or −1 for one that stays in place when a node moves.
    hosts: Ints
    #: (k,): 1 over the error that is allowed.
    scales: Floats
    #: (cells,) and (samples,)
    first: Ints
    following: Ints


class Cavity(NamedTuple):
    """Room for the cells that one operation removes, and for the cone from its apex that replaces them."""

    #: (4,): the numbers of old cells, new cells and wall planes, and 1 if the nodes of `face` vanish.
    counts: Ints
    #: (2,): the edge, or twice the node, that the operation removes.
    face: Ints
    #: (3,) twice: where the apex lies, and room for a sample that moves with it.
    apex: Floats
    moved: Floats
    old: Ints
    #: (old,): a new cell that came from each old one, or 0.
    successors: Ints
    #: (new, 4) and (new,): the nodes of the new cells; the corner of an old cell that the apex has replaced in each.
    cells: Ints
    origins: Ints
    #: (new, 5, 3): their barycentric maps, with corner 0 in the last row.
    maps: Floats
    #: (planes, 2, 3): the outer unit normal and a point of each boundary facet that the operation changes.
    planes: Floats

    @classmethod
    def empty(cls) -> "Cavity":
        return cls(
            counts=np.zeros(4, np.int64),
            face=np.zeros(2, np.int64),
            apex=np.zeros(AXES),
            moved=np.zeros(AXES),
            old=np.zeros(MOST_CELLS, np.int64),
            successors=np.zeros(MOST_CELLS, np.int64),
            cells=np.zeros((2 * MOST_CELLS, CORNERS), np.int64),
            origins=np.zeros(2 * MOST_CELLS, np.int64),
            maps=np.zeros((2 * MOST_CELLS, CORNERS + 1, AXES)),
            planes=np.zeros((CORNERS * MOST_CELLS, 2, AXES)),
        )


#: The entries of `Cavity.counts`.
OLD, NEW, PLANES, VANISHES = range(4)


class LocalFit(NamedTuple):
    """Room for the least-squares problem of one cavity."""

    table: BernsteinTable
    #: (3,): the numbers of unknowns and of samples, and the stamp of the hash table's current entries.
    counts: Ints
    #: A hash table from the place of a coefficient to its row of `values`.
    keys: Ints
    stamps: Ints
    rows: Ints
    #: (rows, k): first the unknown coefficients, and from row MOST_UNKNOWNS on those that the cavity's outside fixes.
    values: Floats
    #: (new, m): the row of each coefficient of each new cell.
    slots: Ints
    #: (new, m) and (new,): which coefficients of each new cell are unknown, and how many.
    free: Ints
    num_free: Ints
    #: (samples,) twice: the number of each sample of the cavity, and the new cell that holds it.
    samples: Ints
    homes: Ints
    #: Their places, hosts and targets after the operation, as in `FitSamples`.
    x: Floats
    hosts: Ints
    targets: Floats
    #: (samples, m) and (samples, k)
    basis: Floats
    residuals: Floats
    #: The normal equations.
    matrix: Floats
    sides: Floats

    @classmethod
    def empty(cls, dim: int, degree: int, components: int) -> "LocalFit":
        table = BernsteinTable.of(dim, degree)
        size = len(table.factors)
        return cls(
            table=table,
            counts=np.zeros(3, np.int64),
            keys=np.zeros(HASH_SLOTS, np.int64),
            stamps=np.zeros(HASH_SLOTS, np.int64),
            rows=np.zeros(HASH_SLOTS, np.int64),
            values=np.zeros((MOST_UNKNOWNS + 2 * MOST_CELLS * size, components)),
            slots=np.zeros((2 * MOST_CELLS, size), np.int64),
            free=np.zeros((2 * MOST_CELLS, size), np.int64),
            num_free=np.zeros(2 * MOST_CELLS, np.int64),
            samples=np.zeros(_MOST_SAMPLES, np.int64),
            homes=np.zeros(_MOST_SAMPLES, np.int64),
            x=np.zeros((_MOST_SAMPLES, AXES)),
            hosts=np.zeros(_MOST_SAMPLES, np.int64),
            targets=np.zeros((_MOST_SAMPLES, components)),
            basis=np.zeros((_MOST_SAMPLES, size)),
            residuals=np.zeros((_MOST_SAMPLES, components)),
            matrix=np.zeros((MOST_UNKNOWNS, MOST_UNKNOWNS)),
            sides=np.zeros((MOST_UNKNOWNS, components)),
        )


#: The entries of `LocalFit.counts`.
UNKNOWNS, SAMPLES, STAMP = range(3)


@kernel
def link_all(mesh: ChangingMesh, samples: FitSamples, homes: Ints) -> None:
    """Fill the lists, which must be empty. Sample i lies in the cell homes[i]."""
    for cell in range(mesh.counts[CELLS]):
        link_cell(mesh, cell)
    for sample in range(len(homes) - 1, -1, -1):
        samples.following[sample] = samples.first[homes[sample]]
        samples.first[homes[sample]] = sample


@inlined
def link_cell(mesh: ChangingMesh, cell: int) -> None:
    """Enter the cell in the lists of its nodes."""
    for j in range(mesh.cells.shape[1]):
        corner = CORNERS * cell + j
        following = mesh.first_corner[mesh.cells[cell, j]]
        mesh.first_corner[mesh.cells[cell, j]] = corner
        mesh.previous_corner[corner] = -1
        mesh.next_corner[corner] = following
        if following >= 0:
            mesh.previous_corner[following] = corner


@inlined
def remove_cell(mesh: ChangingMesh, cell: int) -> None:
    """Take the cell out of the lists of its nodes, and mark it as removed."""
    for j in range(mesh.cells.shape[1]):
        previous = mesh.previous_corner[CORNERS * cell + j]
        following = mesh.next_corner[CORNERS * cell + j]
        if previous >= 0:
            mesh.next_corner[previous] = following
        else:
            mesh.first_corner[mesh.cells[cell, j]] = following
        if following >= 0:
            mesh.previous_corner[following] = previous
    mesh.cells[cell, 0] = -1


@inlined
def has_node(cells: Ints, cell: int, node: int) -> bool:
    """Whether the node is a corner of the cell."""
    found = False
    for j in range(cells.shape[1]):
        found |= cells[cell, j] == node
    return found


@inlined
def draw(mesh: ChangingMesh, count: int) -> int:
    """A random number below `count`. The sequence is the same in every run."""
    mesh.counts[DRAWS] += 1
    return scrambled(mesh.counts[DRAWS]) % count
