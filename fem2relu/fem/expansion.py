"""A space with coefficients for its basis, and the evaluation of their sum.

Interpolation, norms and the bridge to scikit-fem work on this. `FEFunction` builds on them all.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.errors import InputError
from fem2relu.fem import bernstein
from fem2relu.fem.space import DegreeGroup, Space
from fem2relu.support.arrays import Floats, Ints, batches, frozen
from fem2relu.support.checks import as_floats


class _PointsInCells(NamedTuple):
    """n of the points to evaluate at, in cells with one table of m shape functions."""

    rows: slice | Ints  #: where they stand among all points
    cells: Ints  #: (n,)
    exponents: Ints  #: (m, d + 1); the hats come first
    coefficients: Floats  #: (n, m, components)
    barycentric: Floats  #: (n, d + 1), with the corners in the order of the hats


class BasisExpansion:
    """u = Σ_i coefficients[i] · (basis function i of `space`), with k components.

    `coefficients` has the shape (space.size,) or (space.size, k); tensors are flattened. They are checked and copied.
    """

    def __init__(self, space: Space, coefficients: ArrayLike) -> None:
        self.space = space
        self.mesh = space.mesh
        self.degree = space.degree
        given = _checked_coefficients(coefficients, space)
        components = given[0].size
        #: The shape of one value: () or (k,).
        self._shape = () if given.ndim == 1 else (components,)
        #: (size + 1, k). The last row is zero, for the shape functions that a cell lacks.
        self._table = frozen(np.concatenate([given.reshape(space.size, -1), np.zeros((1, components))]))

    @property
    def components(self) -> int:
        """The number k of components, which is 1 for a scalar function."""
        return self._table.shape[1]

    @property
    def coefficients(self) -> Floats:
        """One entry, or one row of k, for each unknown of `space`. The nodal values come first."""
        return self._table[:-1].reshape(-1, *self._shape)

    @property
    def values(self) -> Floats:
        """The values at the nodes, (nodes,) or (nodes, k)."""
        return self.coefficients[: len(self.mesh.points)]

    def rough_range(self) -> tuple[Floats, Floats]:
        """(k,) twice: the least and the greatest nodal value, moved outward by the largest bubble's coefficient."""
        nodal, bubbles = np.split(self._table, [len(self.mesh.points)])
        swing = np.array([abs(column).max() for column in bubbles.T])
        return nodal.min(axis=0) - swing, nodal.max(axis=0) + swing

    def coefficients_of(self, unknowns: Ints) -> Floats:
        """(..., k): the coefficients of `unknowns` (...), as a `DegreeGroup` lists them."""
        return self._table.take(unknowns, axis=0)

    def __call__(self, x: ArrayLike) -> Floats:
        """(n,) or (n, k): the values at points (n, d). NaN outside the mesh."""
        cells, barycentric = self.mesh.locate(x)
        return self.evaluate(cells, barycentric)

    def gradient(self, x: ArrayLike) -> Floats:
        """(n, d) or (n, k, d): the gradients at points (n, d). NaN outside the mesh; on a face, those of one cell."""
        cells, barycentric = self.mesh.locate(x)
        return self.evaluate_gradient(cells, barycentric)

    def evaluate(self, cells: ArrayLike, barycentric: ArrayLike) -> Floats:
        """(n,) or (n, k): the values at coordinates (n, d + 1) in `cells`, with corners as `mesh.cells` orders them."""
        values = np.empty((np.size(cells), self.components))
        for batch in self._point_batches(cells, barycentric):
            shapes = batch.barycentric if self.degree == 1 else bernstein.basis(batch.exponents, batch.barycentric).T
            values[batch.rows] = np.einsum("nm,nmk->nk", shapes, batch.coefficients)
        return values.reshape(-1, *self._shape)

    def evaluate_gradient(self, cells: ArrayLike, barycentric: ArrayLike) -> Floats:
        """(n, d) or (n, k, d): the gradients at coordinates (n, d + 1) in `cells`. NaN where the cell is −1."""
        dim = self.mesh.dim
        gradients = np.empty((np.size(cells), self.components, dim))
        for batch in self._point_batches(cells, barycentric):
            nodal_values = batch.coefficients[:, : dim + 1]
            # Differences of nodal values keep their digits in a tiny cell, where the gradients of hats are huge.
            along_edges = nodal_values[:, 1:] - nodal_values[:, :1]
            if self.degree == 1:
                hat_gradients = self.mesh.gradients[batch.cells]
            else:
                hat_gradients = self.space.barycentric_gradients(batch.cells)
                bubble_slopes = bernstein.slopes(batch.exponents[dim + 1 :], batch.barycentric)
                along_edges += np.einsum("imn,nmk->nik", bubble_slopes, batch.coefficients[:, dim + 1 :])
            gradients[batch.rows] = np.einsum("nik,nid->nkd", along_edges, hat_gradients[:, 1:])
        gradients[np.asarray(cells) < 0] = np.nan
        return gradients.reshape(-1, *self._shape, dim)

    def tabulate(self, group: DegreeGroup, barycentric: Floats) -> Floats:
        """(c, q, k): the values at the same q points in each cell or facet of `group`, with corners in rising order."""
        shapes = bernstein.basis(group.exponents, barycentric)
        return np.tensordot(self.coefficients_of(group.unknowns), shapes, (1, 0)).swapaxes(1, 2)

    def tabulate_gradient(self, group: DegreeGroup, barycentric: Floats) -> Floats:
        """(c, q, k, d): the gradients at the same q points in each cell of `group`, with corners in rising order."""
        coefficients = self.coefficients_of(group.unknowns)
        # As in `evaluate_gradient`, only differences of nodal values enter.
        coefficients[:, : self.mesh.dim + 1] -= coefficients[:, :1].copy()
        slopes = bernstein.slopes(group.exponents, barycentric)
        along_edges = np.tensordot(coefficients, slopes, (1, 1)).swapaxes(2, 3)  # (c, k, q, d)
        hat_gradients = self.space.barycentric_gradients(group.cells)
        return (along_edges @ hat_gradients[:, None, 1:]).swapaxes(1, 2)

    def integral(self) -> Floats:
        """∫u over the mesh: a number, or one for each component."""
        return (self.space.integrals() @ self.coefficients)[()]

    def _point_batches(self, cells: ArrayLike, barycentric: ArrayLike) -> Iterator[_PointsInCells]:
        """The points in batches that fit the cache. A point of cell −1 gets the coefficients of some other cell."""
        cells = np.asarray(cells)
        num_corners = self.mesh.dim + 1
        barycentric = np.broadcast_to(barycentric, (len(cells), num_corners))
        if self.degree == 1:
            # Hats need no rising order of the corners, and so no degree groups.
            hats = np.eye(num_corners, dtype=int)
            for rows in batches(len(cells), num_corners * self.components):
                nodes = self.mesh.cells.take(cells[rows], axis=0)
                yield _PointsInCells(rows, cells[rows], hats, self.coefficients_of(nodes), barycentric[rows])
            return
        cells = cells.clip(min=0)
        for group, entries, group_rows in self.space.by_degree(cells):
            for batch in batches(len(entries), len(group.exponents) * self.components):
                chosen = entries[batch]
                their_cells = cells[chosen]
                coefficients = self.coefficients_of(group.unknowns.take(group_rows[batch], axis=0))
                in_rising_order = barycentric[chosen[:, None], self.space.faces.order[their_cells]]
                yield _PointsInCells(chosen, their_cells, group.exponents, coefficients, in_rising_order)


def _checked_coefficients(coefficients: ArrayLike, space: Space) -> Floats:
    """`coefficients` as float64, if they are finite and have a row for each unknown of `space`."""
    mesh = space.mesh
    if isinstance(coefficients, str) or callable(coefficients):
        raise InputError("FEFunction takes an array of nodal values. For a formula or function, use interpolate.")
    given = as_floats(coefficients, "Nodal values")
    if given.shape[:1] != (space.size,) or not given.size:
        unit = "node" if space.degree == 1 else "unknown"
        message = (
            f"The values have shape {given.shape}. Give one value or one row for each of the {space.size:,} {unit}s."
        )
        if given.shape[:1] == (len(mesh.cells),):
            message += " These look like values on cells, which are not continuous. Use FEFunction.from_cells."
        raise InputError(message)
    if not np.isfinite(given).all():
        index = tuple(np.argwhere(~np.isfinite(given))[0])
        unknown = index[0]
        where = mesh.origin.node(unknown, mesh.points) if unknown < len(mesh.points) else "a point between nodes"
        raise InputError(f"The value at {where} is {given[index]}. Every value must be finite.")
    return given
