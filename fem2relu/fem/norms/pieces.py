"""Simplices inside the cells of a mesh, made by halving, and points in them."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from fem2relu.fem.expression import points_in_cells, points_in_faces
from fem2relu.fem.mesh import Mesh
from fem2relu.fem.refinement.uniform import child_corners
from fem2relu.support.arrays import Bools, Floats, Ints

# Each halving takes a bit of the points' barycentric coordinates. This leaves them enough to tell the children apart.
_MAX_HALVINGS = 40


class CellPieces(NamedTuple):
    """n simplices, each inside one cell."""

    #: (n,)
    cells: Ints
    #: (n,)
    volumes: Floats
    #: (n, d + 1, d + 1): each corner in barycentric coordinates over the cell's corners in rising order.
    #: None if the pieces are whole cells.
    corners: Floats | None

    @classmethod
    def whole(cls, mesh: Mesh) -> "CellPieces":
        """The cells themselves."""
        return cls(np.arange(len(mesh.cells)), mesh.volumes, None)

    def take(self, rows: slice | Ints | Bools) -> "CellPieces":
        """Only these pieces."""
        return CellPieces(self.cells[rows], self.volumes[rows], None if self.corners is None else self.corners[rows])

    def halved(self, dim: int) -> "CellPieces":
        """The 2^d children of each piece."""
        children = child_corners(dim + 1)
        corners = (children @ self.all_corners(dim)[:, None]).reshape(-1, dim + 1, dim + 1)
        return CellPieces(self.cells.repeat(len(children)), self.volumes.repeat(len(children)) / 2**dim, corners)

    def all_corners(self, dim: int) -> Floats:
        """`corners`, also for whole cells."""
        return np.tile(np.eye(dim + 1), (len(self.cells), 1, 1)) if self.corners is None else self.corners


def pieces_between(mesh: Mesh, points: Floats) -> CellPieces:
    """Pieces that fill the mesh, and are halved until none holds more of `points` (n, d) than it has corners."""
    dim = mesh.dim
    pieces = CellPieces.whole(mesh)
    holders, in_holder = mesh.locate(points)
    holders, in_holder = holders[holders >= 0], in_holder[holders >= 0]
    if np.bincount(holders).max(initial=0) <= dim + 1:
        return pieces

    in_holder = np.take_along_axis(in_holder, np.argsort(mesh.cells[holders]), axis=1)
    to_children = np.linalg.inv(child_corners(dim + 1))
    finished = []
    for _ in range(_MAX_HALVINGS):
        is_crowded = np.bincount(holders, minlength=len(pieces.cells)) > dim + 1
        if not is_crowded.any():
            break
        finished.append(pieces.take(~is_crowded))
        pieces = pieces.take(is_crowded).halved(dim)

        # Each point of a crowded piece goes to the child in which it lies deepest.
        goes_on = is_crowded[holders]
        in_children = in_holder[goes_on] @ to_children
        children = in_children.min(axis=2).argmax(axis=0)
        in_holder = in_children[children, np.arange(len(children))]
        holders = (np.cumsum(is_crowded) - 1)[holders[goes_on]] * len(to_children) + children
    parts = [(part.cells, part.volumes, part.all_corners(dim)) for part in (*finished, pieces)]
    return CellPieces(*map(np.concatenate, zip(*parts, strict=True)))


class PointsInPieces:
    """q barycentric points in each of p pieces, one piece after the other: n points in all.

    `in_piece` is (q, d + 1) for the same points in each. Unless the pieces are whole cells, it may be (p, q, d + 1).
    """

    def __init__(self, mesh: Mesh, pieces: CellPieces, in_piece: Floats) -> None:
        self.mesh = mesh
        self.pieces = pieces
        self.in_piece = in_piece
        #: (n,)
        self.cells = np.repeat(pieces.cells, in_piece.shape[-2])
        if pieces.corners is None:
            corners = mesh.points[np.sort(mesh.cells[pieces.cells])]
            self.x = points_in_faces(corners, in_piece).reshape(-1, mesh.dim)
        else:
            self.x = points_in_cells(mesh, self.cells, self.in_cell)

    @cached_property
    def in_cell(self) -> Floats:
        """(n, d + 1): the barycentric coordinates in the cells, with the corners as `mesh.cells` orders them."""
        rising_corners = np.eye(self.mesh.dim + 1)[np.argsort(self.mesh.cells[self.pieces.cells])]
        corners = rising_corners if self.pieces.corners is None else self.pieces.corners @ rising_corners
        return (self.in_piece @ corners).reshape(len(self.cells), -1)
