"""Continuous piecewise polynomials with a degree for each cell, and the numbering of their unknowns.

The basis is the hat of each node, then the Bernstein bubbles of each edge, triangle and tetrahedron. A face takes
the least degree of the cells around it. Corners are always taken in rising order, so neighbours agree on a face.

A face of degree q has the bubbles B_α with |α| = q. A shape function is a basis function on one cell.
"""

from collections.abc import Iterator
from functools import cached_property
from math import comb
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.errors import InputError, LimitError
from fem2relu.fem.bernstein import bubble_exponents
from fem2relu.fem.mesh import Mesh
from fem2relu.geometry.reference_cells import MAX_DEGREE
from fem2relu.geometry.topology import Faces
from fem2relu.support.arrays import Floats, Ints, frozen, offsets

#: The most shape functions of all cells together. Their unknowns are listed as int32, in 4 GB.
MAX_SHAPE_FUNCTIONS = 10**9


class FaceModes(NamedTuple):
    """The m bubbles on each of the f faces with one number of corners and one degree."""

    faces: Ints  #: (f,): rows of `space.faces.nodes(corners)`
    nodes: Ints  #: (f, corners), rising along each row
    exponents: Ints  #: (m, corners): each row α has all α_i ≥ 1 and sums to the degree
    unknowns: Ints  #: (f, m)


class DegreeGroup(NamedTuple):
    """c cells of one degree, or one facet of each, with one table of the m shape functions that any of them has."""

    degree: int
    cells: Ints  #: (c,)
    exponents: Ints  #: (m, corners), over the corners in rising order; the hats come first
    unknowns: Ints  #: (c, m); `space.size` where a cell lacks that shape function

    @property
    def nodes(self) -> Ints:
        """(c, corners): the nodes of each cell or facet, rising. They are the unknowns of its hats."""
        return self.unknowns[:, : self.exponents.shape[1]]

    def part(self, rows: slice | Ints) -> "DegreeGroup":
        """The group of only these rows of `cells`."""
        return self._replace(cells=self.cells[rows], unknowns=self.unknowns[rows])


class _FaceUnknowns(NamedTuple):
    """The bubbles of all faces with one number of corners."""

    degrees: Ints  #: (faces,)
    starts: Ints  #: (faces + 1,): face i has the unknowns from starts[i] up to starts[i + 1]


class Space:
    """The functions that are continuous on `mesh` and have `degree`, a number or one for each cell."""

    def __init__(self, mesh: Mesh, degree: ArrayLike = 1) -> None:
        check_mesh(mesh)
        self.mesh = mesh
        #: (cells,): the degree of each.
        self.degrees = _checked_degrees(degree, mesh)
        #: The highest degree.
        self.degree = int(np.max(degree))
        self.faces = Faces(mesh.cells, len(mesh.points))
        #: The number of unknowns.
        self.size = len(mesh.points)
        #: By the number of corners. A face has bubbles only if its degree is at least that number.
        self._face_unknowns: dict[int, _FaceUnknowns] = {}
        for corners in range(2, min(self.degree, mesh.dim + 1) + 1):
            degrees = self._face_degrees(corners)
            bubbles_by_degree = np.array([comb(q - 1, corners - 1) for q in range(1, self.degree + 1)])
            starts = self.size + offsets(bubbles_by_degree[degrees - 1])
            self._face_unknowns[corners] = _FaceUnknowns(degrees, starts)
            self.size = int(starts[-1])

    def modes(self) -> Iterator[FaceModes]:
        """All bubbles, from those of edges upward."""
        for corners, (degrees, starts) in self._face_unknowns.items():
            for degree in _distinct(degrees[degrees >= corners]):
                faces = np.flatnonzero(degrees == degree)
                exponents = bubble_exponents(corners, degree)
                unknowns = starts[faces, None] + np.arange(len(exponents))
                yield FaceModes(faces, self.faces.nodes(corners)[faces], exponents, unknowns)

    @cached_property
    def degree_groups(self) -> tuple[DegreeGroup, ...]:
        """All cells, grouped by rising degree."""
        return tuple(self._degree_group(degree) for degree in _distinct(self.degrees))

    def by_degree(self, cells: Ints) -> Iterator[tuple[DegreeGroup, Ints, Ints]]:
        """(group, entries, rows) for each group with some of `cells`, such that cells[entries] == group.cells[rows]."""
        if len(self.degree_groups) == 1:
            yield self.degree_groups[0], np.arange(len(cells)), cells
            return
        degrees = self.degrees[cells]
        for group in self.degree_groups:
            entries = np.flatnonzero(degrees == group.degree)
            if len(entries):
                yield group, entries, np.searchsorted(group.cells, cells[entries])

    def traces(self, cells: Ints, opposite: Ints) -> Iterator[tuple[DegreeGroup, int]]:
        """The shape functions on the facet of each of `cells` that faces its corner `opposite`, in rising order.

        They come as (group of facets, corner), for each degree and each opposite corner.
        """
        for group, entries, rows in self.by_degree(cells):
            corners = opposite[entries]
            for corner in np.unique(corners).tolist():
                chosen = group.part(rows[corners == corner])
                has_trace = group.exponents[:, corner] == 0
                exponents = np.delete(group.exponents[has_trace], corner, axis=1)
                yield DegreeGroup(group.degree, chosen.cells, exponents, chosen.unknowns[:, has_trace]), corner

    def barycentric_gradients(self, cells: Ints) -> Floats:
        """(cells, d + 1, d): the gradients of the barycentric coordinates, with the corners in rising order."""
        dim = self.mesh.dim
        rows = cells[:, None] * (dim + 1) + self.faces.order.take(cells, axis=0)
        return self.mesh.gradients.reshape(-1, dim).take(rows, axis=0)

    def integrals(self) -> Floats:
        """(size,): the integral of each basis function. That of B_α on a cell is its volume over binom(|α| + d, d)."""
        dim = self.mesh.dim
        # The extra entry collects the shape functions that cells lack.
        total = np.zeros(self.size + 1)
        for group in self.degree_groups:
            divisors = [comb(degree + dim, dim) for degree in group.exponents.sum(axis=1)]
            on_cells = self.mesh.volumes[group.cells, None] / divisors
            total += np.bincount(group.unknowns.ravel(), on_cells.ravel(), len(total))
        return total[:-1]

    def _face_degrees(self, corners: int) -> Ints:
        """(faces,): for each face with this many corners, the least degree of the cells around it."""
        degrees = np.full(len(self.faces.nodes(corners)), self.degree)
        if self.degrees.min() < self.degree:
            of_cells = self.faces.of_cells(corners)
            np.minimum.at(degrees, of_cells.ravel(), np.repeat(self.degrees, of_cells.shape[1]))
        return degrees

    def _degree_group(self, degree: int) -> DegreeGroup:
        """The cells of `degree`. Each local face brings the bubbles of every degree that it has in some cell."""
        cells = np.flatnonzero(self.degrees == degree)
        hats = np.eye(self.mesh.dim + 1, dtype=np.int64)
        exponents: list[Ints] = [hats]
        unknowns = [self.faces.corners[cells]]
        for corners, (all_degrees, all_starts) in self._face_unknowns.items():
            of_cells = self.faces.of_cells(corners)[cells]
            for faces, local_face in zip(of_cells.T, self.faces.local(corners), strict=True):
                degrees = all_degrees[faces]
                starts = all_starts[faces]
                for face_degree in _distinct(degrees[degrees >= corners]):
                    bubbles = bubble_exponents(corners, face_degree)
                    exponents.append(bubbles @ hats[local_face])
                    numbers = starts[:, None] + np.arange(len(bubbles))
                    unknowns.append(np.where(degrees[:, None] == face_degree, numbers, self.size))
        return DegreeGroup(degree, cells, np.vstack(exponents), np.concatenate(unknowns, axis=1, dtype=np.int32))


def check_mesh(mesh: object) -> None:
    """Refuse what is not a `Mesh`."""
    if not isinstance(mesh, Mesh):
        raise InputError(f"Expected a Mesh, not {type(mesh).__name__}. Use read_mesh or Mesh(points, cells).")


def one_degree_higher(space: Space) -> Space:
    """The space on the same mesh with the next degree in each cell, up to `MAX_DEGREE`."""
    return Space(space.mesh, np.minimum(space.degrees + 1, MAX_DEGREE))


def _distinct(degrees: Ints) -> list[int]:
    """The different degrees, rising."""
    return np.flatnonzero(np.bincount(degrees)).tolist()


def _checked_degrees(degree: ArrayLike, mesh: Mesh) -> Ints:
    """(cells,): the read-only degree of each cell, from one for all or one for each."""
    count = len(mesh.cells)
    wanted = f"The degree must be a whole number from 1, or one for each of the {count:,} cells"
    try:
        degrees = np.asarray(degree)
    except ValueError:  # Lists of unequal lengths.
        raise InputError(f"{wanted}.") from None
    if degrees.dtype.kind not in "iu" or degrees.shape not in ((), (count,)) or degrees.min() < 1:
        raise InputError(f"{wanted}, not {degree!r:.80}." if degrees.ndim == 0 else f"{wanted}.")
    highest = int(degrees.max())
    if highest > MAX_DEGREE:
        raise LimitError(f"Degree {highest} is past the limit of {MAX_DEGREE}. Refine the mesh instead.")
    if count * comb(highest + mesh.dim, mesh.dim) > MAX_SHAPE_FUNCTIONS:
        raise LimitError(
            f"Degree {highest} on {count:,} cells is past the limit of {MAX_SHAPE_FUNCTIONS:,} shape functions. "
            "Lower the degree or coarsen the mesh."
        )
    return np.broadcast_to(frozen(degrees.astype(np.int64)), count)
