"""Data that jump from cell to cell: a point on a facet takes the value of the cell that it is counted to."""

import numpy as np

from fem2relu.fem.cell_expansion import CellExpansion
from fem2relu.fem.mesh import Mesh, barycentric_in_cells
from fem2relu.geometry.mapped_cells import CellPoints
from fem2relu.support.arrays import EPS, Floats, Ints

# A point on a jump moves this share of its coordinates into its cell: more than locating it allows for rounding.
_CLEARANCE = 32 * EPS
# But it moves by no more than this in barycentric coordinates, however small the cell.
_MOST_CLEARANCE = 1e-2
# A barycentric coordinate below this is a zero that was rounded.
_ON_A_FACE = 1e-9


class CellData:
    """A field that is given cell by cell, as data on `mesh`, which need not be its own."""

    def __init__(self, u: CellExpansion, mesh: Mesh) -> None:
        self._u = u
        self._mesh = mesh
        #: Whether it has the very cells of the mesh, so that no point has to be located.
        self.is_on_cells = u.has_cells_of(mesh)
        #: Whether it may change inside a cell of the mesh.
        self.varies = u.degree > 0 or not self.is_on_cells

    def __call__(self, points: Floats, cells: Ints | None = None) -> Floats:
        """(n,) or (n, k): the values at points (n, d), as seen from their `cells`, (n,), if those are given."""
        if cells is None:
            return self._u(points)
        if not self.is_on_cells:
            return self._u(_moved_inward(self._mesh, points, cells, np.arange(len(cells))))
        places = CellPoints(cells, barycentric_in_cells(self._mesh, points, cells)[:, 1:])
        return self._u.evaluate(places).reshape(-1, *self._u.value_shape)


def beside_cracks(mesh: Mesh, points: Floats, cells: Ints) -> Floats:
    """(n, d): the points, with those on a crack moved a few roundings into their `cells`, (n,). A tip stays."""
    rows = np.flatnonzero(mesh.touches_crack[cells].any(axis=1))
    barycentric = barycentric_in_cells(mesh, points[rows], cells[rows])
    on_crack = (barycentric * mesh.touches_crack[cells[rows]]).sum(axis=1) > _ON_A_FACE
    return _moved_inward(mesh, points, cells, rows[on_crack])


def _moved_inward(mesh: Mesh, points: Floats, cells: Ints, rows: Ints) -> Floats:
    """(n, d): the points, with those of `rows` that lie on a facet of their `cells`, (n,), moved just inside."""
    corners = mesh.points[mesh.cells[cells[rows]]]
    steepness = mesh.sorted.steepness[mesh.sorted.cell_rank[cells[rows]]]
    clearances = np.minimum(_CLEARANCE * abs(corners).max(axis=(1, 2)) * steepness, _MOST_CLEARANCE)
    is_on_facet = barycentric_in_cells(mesh, points[rows], cells[rows]).min(axis=1) < clearances
    moved = points.copy()
    moved[rows] += ((mesh.dim + 1) * clearances * is_on_facet)[:, None] * (corners.mean(axis=1) - points[rows])
    return moved
