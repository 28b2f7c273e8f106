"""Simplices inside the cells of a mesh, made by halving.

In a `CellMesh` they are simplices of the reference cells, which the cells' maps carry into space.
"""

from collections.abc import Sequence
from math import factorial
from typing import NamedTuple

import numpy as np

from fem2relu.fem import bernstein
from fem2relu.fem.cell_mesh import CellMesh
from fem2relu.fem.mesh import Mesh
from fem2relu.fem.refinement.uniform import child_corners
from fem2relu.geometry.elements import Element
from fem2relu.geometry.grids import grid_simplices, points_of
from fem2relu.support.arrays import Bools, Floats, Ints

# Each halving takes a bit of the points' barycentric coordinates. This leaves them enough to tell the children apart.
_MAX_HALVINGS = 40


class CellPieces(NamedTuple):
    """n simplices, each inside one cell."""

    #: (n,)
    cells: Ints
    #: (n,): in a `CellMesh`, those in the reference cell.
    volumes: Floats
    #: (n, d + 1, d + 1): each corner in barycentric coordinates over the cell's corners in rising order.
    #: None if the pieces are whole cells. In a `CellMesh`, all but the first are the reference coordinates.
    corners: Floats | None

    @classmethod
    def whole(cls, mesh: Mesh | CellMesh) -> "CellPieces":
        """The cells themselves, or the fewest simplices that fill them. Those that lie alike follow each other."""
        if isinstance(mesh, Mesh):
            return cls(np.arange(len(mesh.cells)), mesh.volumes, None)
        mapped = mesh.mapped
        cells = []
        corners = []
        for element, rows in zip(mapped.elements, mapped.block_rows, strict=True):
            for simplex in _reference_simplices(element):
                cells.append(np.arange(rows.start, rows.stop))
                barycentric = bernstein.from_reference(simplex)
                corners.append(np.broadcast_to(barycentric, (rows.stop - rows.start, *barycentric.shape)))
        volumes = np.full(sum(map(len, cells)), 1 / factorial(mapped.cell_dim))
        return cls(np.concatenate(cells), volumes, np.concatenate(corners))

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


def cell_dim(mesh: Mesh | CellMesh) -> int:
    """The dimension of the cells, and so of their pieces. On a surface it is less than that of the points."""
    return mesh.dim if isinstance(mesh, Mesh) else mesh.mapped.cell_dim


def _reference_simplices(element: Element) -> Floats:
    """(simplices, m + 1, m): the corners of simplices of one volume that fill a reference cell."""
    if element.linear.size == element.dim + 1:
        return element.linear.nodes[None]
    # With the first axis reversed, the box is cut along the plane that bounds a wedge.
    grid: list[Floats] = [np.array([1.0, 0.0]), *[np.array([0.0, 1.0])] * (element.dim - 1)]
    simplices = points_of(grid)[grid_simplices(grid)[0]]
    return simplices[(simplices.mean(axis=1) @ element.forms[:, :-1].T + element.forms[:, -1] > 0).all(axis=1)]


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
    return joined([*finished, pieces], dim)


def joined(parts: Sequence[CellPieces], dim: int) -> CellPieces:
    """All pieces of `parts`, in their order."""
    columns = [(part.cells, part.volumes, part.all_corners(dim)) for part in parts]
    return CellPieces(*map(np.concatenate, zip(*columns, strict=True)))
