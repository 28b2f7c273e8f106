"""Points in the pieces of cells, and what the cells' maps do there."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from fem2relu.fem.cell_mesh import CellMesh
from fem2relu.fem.expression import points_in_cells, points_in_faces
from fem2relu.fem.mesh import Mesh
from fem2relu.fem.norms.pieces import CellPieces, cell_dim
from fem2relu.geometry.elements import Element
from fem2relu.support.arrays import Floats, Ints


class PointsInPieces(ABC):
    """q barycentric points in each of p pieces, one piece after the other: n points in all.

    `in_piece` is (q, m + 1) for the same points in each. Unless the pieces are whole cells, it may be (p, q, m + 1).
    """

    mesh: Mesh | CellMesh
    #: (n, d)
    x: Floats

    def __init__(self, pieces: CellPieces, in_piece: Floats) -> None:
        self.pieces = pieces
        self.in_piece = in_piece
        #: (n,)
        self.cells = np.repeat(pieces.cells, in_piece.shape[-2])

    @property
    @abstractmethod
    def in_cell(self) -> Floats:
        """(n, m + 1): the barycentric coordinates in the cells, with the corners as `mesh.cells` orders them."""

    @property
    @abstractmethod
    def densities(self) -> Floats | float:
        """(n,): the volume in space for each unit of the pieces' `volumes`."""

    @property
    @abstractmethod
    def reference_gradients(self) -> Floats:
        """(n, m, d): the gradients of the reference coordinates."""

    @abstractmethod
    def to_boundary(self) -> Floats:
        """(n,): about how far each point is from the boundary of its cell."""

    def along_cells(self, vectors: Floats) -> Floats:
        """(n, ..., d): the part of `vectors` that is tangent to the cells."""
        return vectors

    def combined(self, elements: Sequence[Element], nodal: Callable[[int, Ints], Floats], slopes: bool) -> Floats:
        """(n, k): the field with the shape functions `elements`, or (n, m, k): its `slopes` by reference coordinates.

        `nodal(block, rows)` gives its values (c, size, k) in some cells of a block.
        """
        reference = self.in_cell[:, 1:].reshape(len(self.pieces.cells), self.in_piece.shape[-2], -1)
        is_alike = (reference == reference[0]).all()
        parts = []
        for block, entries, rows in self.mesh.mapped.by_block(self.pieces.cells):
            element = elements[block]
            # Points that lie alike in all pieces share one table of the shape functions.
            at = reference[:1] if is_alike else reference[entries]
            table = (element.gradients if slopes else element.values)(at.reshape(-1, element.dim))
            values = nodal(block, rows)
            result = table.reshape(len(at), -1, element.size) @ (values - values[:, :1])
            parts.append((entries, result if slopes else values[:, :1] + result))
        order = np.argsort(np.concatenate([entries for entries, _ in parts]))
        results = np.concatenate([result for _, result in parts])[order]
        return results.reshape(len(self.cells), *([reference.shape[2]] if slopes else []), -1)


class _PointsInSimplices(PointsInPieces):
    mesh: Mesh

    def __init__(self, mesh: Mesh, pieces: CellPieces, in_piece: Floats) -> None:
        super().__init__(pieces, in_piece)
        self.mesh = mesh
        if pieces.corners is None:
            corners = mesh.points[np.sort(mesh.cells[pieces.cells])]
            self.x = points_in_faces(corners, in_piece).reshape(-1, mesh.dim)
        else:
            self.x = points_in_cells(mesh, self.cells, self.in_cell)

    @cached_property
    def in_cell(self) -> Floats:
        rising_corners = np.eye(self.mesh.dim + 1)[np.argsort(self.mesh.cells[self.pieces.cells])]
        corners = rising_corners if self.pieces.corners is None else self.pieces.corners @ rising_corners
        return (self.in_piece @ corners).reshape(len(self.cells), -1)

    @property
    def densities(self) -> float:
        return 1.0

    @property
    def reference_gradients(self) -> Floats:
        return self.mesh.gradients[self.cells, 1:]

    def to_boundary(self) -> Floats:
        inverse_heights = np.linalg.norm(self.mesh.gradients[self.pieces.cells], axis=2)
        return (self.in_cell / inverse_heights.repeat(self.in_piece.shape[-2], axis=0)).min(axis=1)


class _PointsInMappedCells(PointsInPieces):
    def __init__(self, mesh: CellMesh, pieces: CellPieces, in_piece: Floats) -> None:
        super().__init__(pieces, in_piece)
        self.mesh = mesh
        self.x = self.combined(mesh.mapped.elements, self._nodes, slopes=False)

    @cached_property
    def in_cell(self) -> Floats:
        return (self.in_piece @ self.pieces.all_corners(cell_dim(self.mesh))).reshape(len(self.cells), -1)

    @property
    def densities(self) -> Floats:
        return spanned_volumes(self._jacobians)

    @cached_property
    def reference_gradients(self) -> Floats:
        return _dual_vectors(self._jacobians)

    def to_boundary(self) -> Floats:
        distances = np.empty(len(self.cells))
        for block, entries, _ in self.mesh.mapped.by_block(self.cells):
            forms = self.mesh.mapped.elements[block].forms
            steepness = np.linalg.norm(forms[:, :-1] @ self.reference_gradients[entries], axis=2)
            distances[entries] = ((self.in_cell[entries, 1:] @ forms[:, :-1].T + forms[:, -1]) / steepness).min(axis=1)
        return distances

    def along_cells(self, vectors: Floats) -> Floats:
        if cell_dim(self.mesh) == self.mesh.dim:
            return vectors
        rows = vectors.reshape(len(vectors), -1, self.mesh.dim)
        return (rows @ self._jacobians.swapaxes(1, 2) @ self.reference_gradients).reshape(vectors.shape)

    @cached_property
    def _jacobians(self) -> Floats:
        return self.combined(self.mesh.mapped.elements, self._nodes, slopes=True)

    def _nodes(self, block: int, rows: Ints) -> Floats:
        return self.mesh.points[self.mesh.mapped.cell_blocks[block].nodes[rows]]


def points_in_pieces(mesh: Mesh | CellMesh, pieces: CellPieces, in_piece: Floats) -> PointsInPieces:
    """The `PointsInPieces` of either kind of mesh."""
    if isinstance(mesh, Mesh):
        return _PointsInSimplices(mesh, pieces, in_piece)
    return _PointsInMappedCells(mesh, pieces, in_piece)


def spanned_volumes(edges: Floats) -> Floats:
    """(n,): the length, area or volume that the rows of each of `edges`, (n, m, d), span."""
    _, count, dim = edges.shape
    padded = np.pad(edges, ((0, 0), (0, 0), (0, 3 - dim)))
    spanned = padded[:, 0] if count == 1 else np.cross(padded[:, 0], padded[:, 1])
    return abs(np.einsum("nd,nd->n", spanned, padded[:, 2])) if count == 3 else np.linalg.norm(spanned, axis=1)


def _dual_vectors(edges: Floats) -> Floats:
    """(n, m, d): in the span of the rows of each of `edges`, (n, m, d), the basis that is dual to them."""
    if edges.shape[1] == edges.shape[2]:
        return np.linalg.inv(edges).swapaxes(1, 2)
    return np.linalg.solve(edges @ edges.swapaxes(1, 2), edges)
