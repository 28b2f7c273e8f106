"""Continuous piecewise polynomials with a degree for each cell, and the numbering of their unknowns.

The basis is the hat of each node, then the Bernstein bubbles of each edge, triangle and tetrahedron. A face takes
the least degree of the cells around it. Corners are always taken in rising order, so neighbours agree on a face.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import combinations
from math import comb
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.errors import InputError, LimitError
from fem2relu.fem.bernstein import bubble_exponents
from fem2relu.fem.mesh import Mesh
from fem2relu.geometry.topology import Faces
from fem2relu.support.arrays import Floats, Ints, frozen, offsets

#: Past this degree the Bernstein basis loses more to rounding than the degree gains.
MAX_DEGREE = 24
MAX_CELL_UNKNOWNS = 10**9


class Modes(NamedTuple):
    """The bubbles of all faces with one number of corners and one degree."""

    faces: Ints  #: (f,): rows of `space.faces.nodes(corners)`
    nodes: Ints  #: (f, corners), rising along each row
    exponents: Ints  #: (m, corners): each row α has all α_i ≥ 1 and sums to the degree
    unknowns: Ints  #: (f, m)


class DegreeGroup(NamedTuple):
    """Cells of one degree, or one facet of each, with one table of shape functions."""

    degree: int
    cells: Ints  #: (c,)
    exponents: Ints  #: (m, corners), over the corners in rising order; the hats come first
    unknowns: Ints  #: (c, m); `space.size` where a cell lacks that shape function

    @property
    def nodes(self) -> Ints:
        return self.unknowns[:, : self.exponents.shape[1]]

    def part(self, rows: slice | Ints) -> "DegreeGroup":
        return self._replace(cells=self.cells[rows], unknowns=self.unknowns[rows])


class Space:
    """The functions that are continuous on `mesh` and have `degree`, a number or one for each cell."""

    def __init__(self, mesh: Mesh, degree: ArrayLike = 1) -> None:
        if not isinstance(mesh, Mesh):
            raise InputError(f"Expected a Mesh, not {type(mesh).__name__}. Use read_mesh or Mesh(points, cells).")
        self.mesh = mesh
        self.degrees = _checked_degrees(degree, mesh)
        self.degree = int(np.max(degree))
        self.faces = Faces(mesh.cells, len(mesh.points))
        self.size = len(mesh.points)
        self._face_degrees: dict[int, Ints] = {}
        self._starts: dict[int, Ints] = {}
        for corners in range(2, min(self.degree, mesh.dim + 1) + 1):
            around = self.faces.of_cells(corners)
            degrees = np.full(len(self.faces.nodes(corners)), self.degree)
            if self.degrees.min() < self.degree:
                np.minimum.at(degrees, around.ravel(), np.repeat(self.degrees, around.shape[1]))
            counts = np.array([comb(q, corners - 1) for q in range(self.degree)])[degrees - 1]
            self._face_degrees[corners], self._starts[corners] = degrees, self.size + offsets(counts)
            self.size += int(counts.sum())

    def modes(self) -> Iterator[Modes]:
        """All bubbles, from edges upward."""
        for corners, degrees in self._face_degrees.items():
            for degree in _distinct(degrees[degrees >= corners]):
                faces, exponents = np.flatnonzero(degrees == degree), bubble_exponents(corners, degree)
                unknowns = self._starts[corners][faces, None] + np.arange(len(exponents))
                yield Modes(faces, self.faces.nodes(corners)[faces], exponents, unknowns)

    @cached_property
    def degree_groups(self) -> tuple[DegreeGroup, ...]:
        return tuple(self._block(degree) for degree in _distinct(self.degrees))

    def by_degree(self, cells: Ints) -> Iterator[tuple[DegreeGroup, Ints, Ints]]:
        """For each block: which entries of `cells` it holds, and their rows in it."""
        if len(self.degree_groups) == 1:
            yield self.degree_groups[0], np.arange(len(cells)), cells
            return
        degrees = self.degrees[cells]
        for block in self.degree_groups:
            if len(held := np.flatnonzero(degrees == block.degree)):
                yield block, held, np.searchsorted(block.cells, cells[held])

    def traces(self, cells: Ints, opposite: Ints) -> Iterator[tuple[DegreeGroup, int]]:
        """The shape functions on the facets of `cells` that face their corners `opposite`, counted in rising order."""
        for block, held, rows in self.by_degree(cells):
            for corner in np.unique(opposite[held]).tolist():
                alive, chosen = block.exponents[:, corner] == 0, block.part(rows[opposite[held] == corner])
                exponents = np.delete(block.exponents[alive], corner, axis=1)
                yield DegreeGroup(block.degree, chosen.cells, exponents, chosen.unknowns[:, alive]), corner

    def directions(self, cells: Ints) -> Floats:
        """(cells, d + 1, d): the gradients of the barycentric coordinates, with the corners in rising order."""
        rows = cells[:, None] * (self.mesh.dim + 1) + self.faces.order.take(cells, axis=0)
        return self.mesh.gradients.reshape(-1, self.mesh.dim).take(rows, axis=0)

    def integrals(self) -> Floats:
        """The integral of each basis function. That of B_α on a cell is its volume over binom(|α| + d, d)."""
        total, dim = np.zeros(self.size + 1), self.mesh.dim
        for block in self.degree_groups:
            shares = self.mesh.volumes[block.cells, None] / [comb(q + dim, dim) for q in block.exponents.sum(axis=1)]
            total += np.bincount(block.unknowns.ravel(), shares.ravel(), len(total))
        return total[:-1]

    def _block(self, degree: int) -> DegreeGroup:
        cells, width = np.flatnonzero(self.degrees == degree), self.mesh.dim + 1
        exponents, unknowns = [np.eye(width, dtype=np.int64)], [self.faces.corners[cells]]
        for corners, degrees in self._face_degrees.items():
            around = self.faces.of_cells(corners)[cells]
            for faces, local in zip(around.T, combinations(range(width), corners), strict=True):
                found, starts = degrees[faces], self._starts[corners][faces]
                for q in _distinct(found[found >= corners]):
                    bubbles = bubble_exponents(corners, q)
                    exponents.append(bubbles @ exponents[0][list(local)])
                    unknowns.append(np.where(found[:, None] == q, starts[:, None] + np.arange(len(bubbles)), self.size))
        return DegreeGroup(degree, cells, np.vstack(exponents), np.concatenate(unknowns, axis=1, dtype=np.int32))


def _distinct(degrees: Ints) -> list[int]:
    return np.flatnonzero(np.bincount(degrees)).tolist()


def _checked_degrees(degree: ArrayLike, mesh: Mesh) -> Ints:
    degrees, count = np.asarray(degree), len(mesh.cells)
    if degrees.dtype.kind not in "iu" or degrees.shape not in ((), (count,)) or degrees.min() < 1:
        given = f", not {degree!r}" if degrees.ndim == 0 else ""
        raise InputError(f"The degree must be a whole number from 1, or one for each of the {count:,} cells{given}.")
    if degrees.max() > MAX_DEGREE:
        raise LimitError(f"Degree {degrees.max()} is past the limit of {MAX_DEGREE}. Refine the mesh instead.")
    if count * comb(int(degrees.max()) + mesh.dim, mesh.dim) > MAX_CELL_UNKNOWNS:
        raise LimitError(
            f"Degree {degrees.max()} on {count:,} cells is past the limit of {MAX_CELL_UNKNOWNS:,} shape functions. "
            "Lower the degree or coarsen the mesh."
        )
    return np.broadcast_to(frozen(degrees.astype(np.int64)), count)
