"""Continuous finite-element functions of any degree."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.errors import InputError
from fem2relu.fem import bernstein
from fem2relu.fem.expression import Expression, ExpressionLike, Sampler, located
from fem2relu.fem.mesh import Mesh
from fem2relu.fem.space import DegreeGroup, Space
from fem2relu.support.arrays import Bools, Floats, Ints, batches, frozen
from fem2relu.support.checks import as_floats


class Bubbles(NamedTuple):
    """The terms Σ coefficients[σ, j] · B_α(hats of nodes[σ]), α = exponents[j], on faces of one size and degree."""

    faces: Ints  #: (f,): rows of `u.space.faces.nodes(corners)`
    nodes: Ints  #: (f, corners), rising along each row
    exponents: Ints  #: (m, corners): each row has all entries ≥ 1 and sums to the degree
    coefficients: Floats  #: (f, m, components)


class FEFunction:
    """u = Σ values[w] · φ_w, plus Bernstein bubbles on the faces where the degree is above 1.

    `values` has shape (nodes,) or (nodes, k); tensors are flattened. `names` has one name for each component.
    """

    def __init__(
        self, mesh: Mesh, values: ArrayLike, *, names: Sequence[str] | None = None, notes: Sequence[str] = ()
    ) -> None:
        self._set(Space(mesh), values, names, notes)

    @classmethod
    def from_coefficients(
        cls, space: Space, coefficients: ArrayLike, *, names: Sequence[str] | None = None, notes: Sequence[str] = ()
    ) -> Self:
        """The function with one coefficient, or one row of k, for each unknown of `space`."""
        u = cls.__new__(cls)
        u._set(space, coefficients, names, notes)
        return u

    @staticmethod
    def from_skfem(basis: Any, dofs: ArrayLike, *, names: Sequence[str] | None = None) -> "FEFunction":
        """The function that `dofs` stand for in a scikit-fem basis of continuous Lagrange elements on simplices."""
        from fem2relu.fem.scikit import from_skfem

        return from_skfem(basis, dofs, names)

    def _set(self, space: Space, values: ArrayLike, names: Sequence[str] | None, notes: Sequence[str]) -> None:
        self.space, self.mesh, self.degree, self.notes = space, space.mesh, space.degree, tuple(notes)
        given = _checked_values(values, space)
        self._shape = () if given.ndim == 1 else (given[0].size,)
        # The last row stays zero, for the shape functions that a cell lacks.
        self._table = frozen(np.concatenate([given.reshape(space.size, -1), np.zeros((1, given[0].size))]))
        self.names = None if names is None else (names,) if isinstance(names, str) else tuple(map(str, names))
        if self.names is not None and len(self.names) != self.components:
            raise InputError(f"There are {len(self.names)} names for {self.components} components. Give one for each.")

    @property
    def components(self) -> int:
        return self._table.shape[1]

    @property
    def coefficients(self) -> Floats:
        """One entry, or one row of k, for each unknown of `space`. The nodal values come first."""
        return self._table[:-1].reshape(-1, *self._shape)

    @property
    def values(self) -> Floats:
        """The values at the nodes, (nodes,) or (nodes, k)."""
        return self.coefficients[: len(self.mesh.points)]

    def bubbles(self) -> Iterator[Bubbles]:
        """Everything beyond the linear interpolant, face by face."""
        for modes in self.space.modes():
            yield Bubbles(modes.faces, modes.nodes, modes.exponents, self._table[modes.unknowns])

    def local(self, unknowns: Ints) -> Floats:
        """(..., k): the coefficients of these unknowns, as a block of the space lists them."""
        return self._table.take(unknowns, axis=0)

    def __call__(self, x: ArrayLike) -> Floats:
        """(n,) or (n, k): the values at points (n, d). NaN outside the mesh."""
        return self.evaluate(*self.mesh.locate(x))

    def gradient(self, x: ArrayLike) -> Floats:
        """(n, d) or (n, k, d). NaN outside the mesh; on a face, that of one adjacent cell."""
        return self.evaluate_gradient(*self.mesh.locate(x))

    def evaluate(self, cells: ArrayLike, barycentric: ArrayLike) -> Floats:
        """The values at barycentric coordinates (n, d + 1) in `cells`, with corners as `mesh.cells` orders them."""
        values = np.empty((np.size(cells), self.components))
        for rows, _, exponents, local, weights in self._pieces(cells, barycentric):
            shapes = weights if self.degree == 1 else bernstein.basis(exponents, weights).T
            values[rows] = np.einsum("nm,nmk->nk", shapes, local)
        return values.reshape(-1, *self._shape)

    def evaluate_gradient(self, cells: ArrayLike, barycentric: ArrayLike) -> Floats:
        """The gradients at barycentric coordinates (n, d + 1) in `cells`."""
        dim = self.mesh.dim
        gradients = np.empty((np.size(cells), self.components, dim))
        for rows, held, exponents, local, weights in self._pieces(cells, barycentric):
            # Differences of nodal values keep their digits in a tiny cell, where the gradients of hats are huge.
            along = local[:, 1 : dim + 1] - local[:, :1]
            directions = self.mesh.gradients[held] if self.degree == 1 else self.space.directions(held)
            if self.degree > 1:
                along += np.einsum("imn,nmk->nik", bernstein.slopes(exponents[dim + 1 :], weights), local[:, dim + 1 :])
            gradients[rows] = np.einsum("nik,nid->nkd", along, directions[:, 1:])
        gradients[np.asarray(cells) < 0] = np.nan
        return gradients.reshape(-1, *self._shape, dim)

    def tabulate(self, block: DegreeGroup, barycentric: Floats) -> Floats:
        """(c, q, k): the values at the same q points in each cell or facet of `block`, with corners in rising order."""
        shapes = bernstein.basis(block.exponents, barycentric)
        return np.tensordot(self.local(block.unknowns), shapes, (1, 0)).swapaxes(1, 2)

    def tabulate_gradient(self, block: DegreeGroup, barycentric: Floats) -> Floats:
        """(c, q, k, d): the gradients, likewise."""
        local, dim = self.local(block.unknowns), self.mesh.dim
        local[:, : dim + 1] -= local[:, :1].copy()
        along = np.tensordot(local, bernstein.slopes(block.exponents, barycentric), (1, 1))
        return (along.swapaxes(2, 3) @ self.space.directions(block.cells)[:, None, 1:]).swapaxes(1, 2)

    def integral(self) -> Floats:
        """∫u over the mesh: a number, or one for each component."""
        return (self.space.integrals() @ self.coefficients)[()]

    def norm(self, norm: str = "l2") -> float:
        """The size of u in "l2", "h1", "h1-semi" or "max"."""
        return self.error(0, norm)

    def error(self, exact: ExpressionLike, norm: str = "l2", *, gradient: ExpressionLike | None = None) -> float:
        """The distance to `exact` in "l2", "h1", "h1-semi" or "max". See `distance`."""
        from fem2relu.fem.norms import distance

        return distance(self, exact, self.mesh, norm, gradient=gradient)

    def _pieces(self, cells: Any, barycentric: Any) -> Iterator[tuple[Any, Ints, Ints, Floats, Floats]]:
        """Batches of points: their rows, cells, shape functions, coefficients and matching coordinates."""
        cells = np.asarray(cells)
        barycentric = np.broadcast_to(barycentric, (len(cells), self.mesh.dim + 1))
        if self.degree == 1:
            hats = np.eye(self.mesh.dim + 1, dtype=int)
            for part in batches(len(cells), len(hats) * self.components):
                corners = self.mesh.cells.take(cells[part], axis=0)
                yield part, cells[part], hats, self.local(corners), barycentric[part]
            return
        cells = cells.clip(min=0)
        for block, held, rows in self.space.by_degree(cells):
            for part in batches(len(held), len(block.exponents) * self.components):
                here = cells[held[part]]
                weights = barycentric[held[part, None], self.space.faces.order[here]]
                yield held[part], here, block.exponents, self.local(block.unknowns.take(rows[part], axis=0)), weights

    def __repr__(self) -> str:
        lowest = self.space.degrees.min()
        degree = f"degree {self.degree}" if lowest == self.degree else f"degrees {lowest} to {self.degree}"
        components = f", {self.components} components" if self._shape else ""
        return f"FEFunction({degree}, {self.space.size:,} unknowns{components}, on {self.mesh!r})"


def interpolate(
    mesh: Mesh, f: ExpressionLike, degree: ArrayLike = 1, *, names: Sequence[str] | None = None
) -> FEFunction:
    """The function of `degree`, a number or one for each cell, that equals `f` at the nodes and inside each face.

    `f` is a number, a formula, a function of points (n, d), a list of these, or another FEFunction.
    """
    space = Space(mesh, degree)
    if isinstance(f, FEFunction) and f.mesh.cells is mesh.cells:
        return fitted(space, f.values, f.evaluate, names=names or f.names)
    return FEFunction.from_coefficients(space, interpolant(space, Expression(f, mesh, "The function")), names=names)


def interpolant(space: Space, field: Expression, wanted: Bools | None = None) -> Floats:
    """The coefficients that interpolate `field`: all of them, or those `wanted` on a closed set of faces."""
    mesh = space.mesh
    nodes = np.arange(len(mesh.points)) if wanted is None else np.flatnonzero(wanted[: len(mesh.points)])
    found = field.at(mesh.points[nodes], space.faces.hosts(1)[0][nodes] if field.parts else None)
    nodal = np.zeros((len(mesh.points), *found.shape[1:]))
    nodal[nodes] = found
    return _fit(space, nodal, lambda cells, weights: field.at(located(mesh, cells, weights), cells), wanted)


def fitted(space: Space, nodal: Floats, sample: Sampler, **labels: Any) -> FEFunction:
    """The interpolant of the values `nodal` at the nodes and `sample(cells, barycentric)` inside the faces."""
    return FEFunction.from_coefficients(space, _fit(space, nodal, sample, None), **labels)


def _fit(space: Space, nodal: Floats, sample: Sampler, wanted: Bools | None) -> Floats:
    """From the edges upward, each face's bubbles make up what the smaller faces leave at its points."""
    table = np.zeros((space.size, *nodal.shape[1:]))
    table[: len(nodal)] = nodal
    for modes in space.modes():
        count, corners = modes.exponents.shape
        chosen = slice(None) if wanted is None else wanted[modes.unknowns[:, 0]]
        hosts, local = (column[modes.faces[chosen]] for column in space.faces.hosts(corners))
        inside = bernstein.bubble_points(corners, int(modes.exponents[0].sum()))
        matrix = bernstein.basis(modes.exponents, inside).T
        lower, unknowns = FEFunction.from_coefficients(space, table), modes.unknowns[chosen]
        for part in batches(len(hosts), count):
            spots = np.take_along_axis(space.faces.order[hosts[part]], space.faces.local(corners)[local[part]], axis=1)
            weights = (inside @ np.eye(space.mesh.dim + 1)[spots]).reshape(len(spots) * count, -1)
            cells, shape = np.repeat(hosts[part], count), (len(spots), count, -1)
            gap = sample(cells, weights).reshape(shape) - lower.evaluate(cells, weights).reshape(shape)
            found = np.linalg.solve(matrix, gap.swapaxes(0, 1).reshape(count, -1))
            table[unknowns[part].T] = found.reshape(count, len(spots), *table.shape[1:])
    return table


def _checked_values(values: ArrayLike, space: Space) -> Floats:
    mesh = space.mesh
    if isinstance(values, str) or callable(values):
        raise InputError("FEFunction takes an array of nodal values. For a formula or function, use interpolate.")
    given = as_floats(values, "Nodal values")
    if given.shape[:1] != (space.size,) or not given.size:
        unit = "node" if space.degree == 1 else "unknown"
        by_cell = " These look like values on cells, which are not continuous." * (
            given.shape[:1] == (len(mesh.cells),)
        )
        raise InputError(
            f"The values have shape {given.shape}. Give one value or one row for each of the {space.size:,} {unit}s."
            + by_cell
        )
    if not np.isfinite(given).all():
        where = np.argwhere(~np.isfinite(given))[0]
        at = mesh.origin.node(where[0], mesh.points) if where[0] < len(mesh.points) else "a point between nodes"
        raise InputError(f"The value at {at} is {given[tuple(where)]}. Every value must be finite.")
    return given
