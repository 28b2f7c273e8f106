"""The difference of two functions at points in pieces of cells: of their values, their gradients or both."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fem2relu.errors import InputError
from fem2relu.fem.cell_expansion import CellExpansion
from fem2relu.fem.cell_mesh import CellMesh
from fem2relu.fem.expansion import BasisExpansion
from fem2relu.fem.expression import Expression, ExpressionLike
from fem2relu.fem.mesh import Mesh
from fem2relu.fem.norms.pieces import CellPieces
from fem2relu.fem.norms.points import PointsInPieces, points_in_pieces
from fem2relu.fem.space import DegreeGroup, Space
from fem2relu.support.arrays import EPS, Bools, Floats, Ints, batches

# A difference below this share of u, in the same component, may be the rounding of evaluating u.
_ROUNDING = 256 * EPS

# The spacing of central differences is the distance to the cell's boundary over this, which trades the error of the
# formula against rounding. But it is at least this share of the coordinates, so that the points differ in float64.
_SPACINGS_TO_BOUNDARY = 64
_LEAST_SPACING = 4 * EPS
# Where rounding passes this share of a derivative, as on a large offset, spacings wider by these factors are tried.
_DERIVATIVE_ROUNDING = 1e-9
_WIDENINGS = 16 ** np.arange(1, 5)


class _ExpansionOperand(NamedTuple):
    """A finite-element function on the very cells that are integrated over, so that no point has to be located."""

    u: BasisExpansion
    #: A gradient that is given in place of its own.
    gradient: Expression | None

    @property
    def is_free(self) -> bool:
        """Whether it may be anything but a polynomial in each cell."""
        return self.gradient is not None

    def values(self, at: PointsInPieces) -> Floats:
        """(n, ...): the values at the points."""
        if at.pieces.corners is None:
            return _in_whole_cells(self.u.space, self.u.tabulate, at)
        return self.u.evaluate(at.cells, at.in_cell)

    def gradients(self, at: PointsInPieces) -> Floats:
        """(n, ..., d): the gradients at the points."""
        if self.gradient is not None:
            return self.gradient.at(at.x, at.cells)
        if at.pieces.corners is None:
            return _in_whole_cells(self.u.space, self.u.tabulate_gradient, at)
        return self.u.evaluate_gradient(at.cells, at.in_cell)


class _CellOperand(NamedTuple):
    """The same for a field that is given cell by cell. Its gradient is that inside each cell, whatever the jumps."""

    u: CellExpansion
    gradient: Expression | None

    @property
    def is_free(self) -> bool:
        """Whether it may be anything but a polynomial in each cell."""
        return self.gradient is not None

    def values(self, at: PointsInPieces) -> Floats:
        """(n, k): the values at the points."""
        return at.combined(self.u.elements, self._nodal, slopes=False)

    def gradients(self, at: PointsInPieces) -> Floats:
        """(n, ..., d): the gradients at the points."""
        if self.gradient is not None:
            return self.gradient.at(at.x, at.cells)
        return np.einsum("nmk,nmd->nkd", at.combined(self.u.elements, self._nodal, slopes=True), at.reference_gradients)

    def _nodal(self, block: int, rows: Ints) -> Floats:
        return self.u.cell_values[block][rows]


def _in_whole_cells(space: Space, tabulate: Callable[[DegreeGroup, Floats], Floats], at: PointsInPieces) -> Floats:
    """(n, numbers a point): what `tabulate` gives for each degree group, put back into the order of the pieces."""
    tables = []
    pieces = []
    for group, entries, rows in space.by_degree(at.pieces.cells):
        tables.append(tabulate(group.part(rows), at.in_piece))
        pieces.append(entries)
    return np.concatenate(tables)[np.argsort(np.concatenate(pieces))].reshape(len(at.x), -1)


class _ExpressionOperand(NamedTuple):
    """Any other function, with its gradient if that is known."""

    expression: Expression
    gradient: Expression | None
    #: Whether the pieces are as small as its features, so that central differences must be shorter than they are.
    follows_pieces: bool = False

    @property
    def is_free(self) -> bool:
        """Whether it may be anything but a polynomial in each cell."""
        return self.expression.varies or self.gradient is not None

    def values(self, at: PointsInPieces) -> Floats:
        """(n, ...): the values at the points."""
        return self.expression.at(at.x, at.cells)

    def gradients(self, at: PointsInPieces) -> Floats:
        """(n, ..., d): the gradients at the points."""
        if self.gradient is not None:
            return self.gradient.at(at.x, at.cells)
        if self.expression.varies:
            return self._central_differences(at)
        return np.zeros((*self.values(at).shape, at.mesh.dim))

    def _central_differences(self, at: PointsInPieces) -> Floats:
        """(n, k, d): differences of fourth order. They keep clear of the cell's boundary, where kinks lie."""
        room = at.to_boundary()
        if self.follows_pieces:
            in_pieces = at.x.reshape(len(at.pieces.cells), -1, at.mesh.dim)
            room = np.minimum(room, np.ptp(in_pieces, axis=1).max(axis=1).repeat(in_pieces.shape[1]))
        spacing = np.maximum(room / _SPACINGS_TO_BOUNDARY, _LEAST_SPACING * abs(at.x).max(axis=1))
        # A power of two is added to the coordinates with next to no rounding.
        spacing = np.exp2(np.floor(np.log2(spacing)))
        derivatives, rounding = self._differences(at.x, at.cells, spacing)
        if self.expression.is_by_region:  # A region's formula need not be defined beyond its cells.
            return derivatives

        # A wider spacing rounds less. It is taken if it stays in the mesh, and agrees to the rounding of the last.
        sizes = abs(derivatives).max(axis=(0, 2))
        rows = np.arange(len(at.x))
        for factor in _WIDENINGS:
            rows = rows[((rounding[rows] > _DERIVATIVE_ROUNDING * sizes) & (sizes > 0)).any(axis=1)]
            rows = rows[_stays_inside(at.mesh, at.x[rows], factor * spacing[rows])] if len(rows) else rows
            if not len(rows):
                break
            wider, wider_rounding = self._differences(at.x[rows], at.cells[rows], factor * spacing[rows])
            agrees = abs(wider - derivatives[rows]).max(axis=2) <= rounding[rows]
            derivatives[rows] = np.where(agrees[:, :, None], wider, derivatives[rows])
            # A component that disagrees is finished.
            rounding[rows] = wider_rounding * agrees
        return derivatives

    def _differences(self, x: Floats, cells: Ints, spacing: Floats) -> tuple[Floats, Floats]:
        """The derivatives (n, k, d) at x from differences with `spacing` (n,), and their rounding (n, k)."""
        spacing = spacing[:, None]

        def shifted(shift: Floats) -> Floats:
            return self.expression.at(x + shift, cells).reshape(len(x), -1)

        derivatives = []
        for axis in np.eye(x.shape[1]):
            far_left, left, right, far_right = (shifted(n * spacing * axis) for n in (-2, -1, 1, 2))
            derivatives.append((8 * (right - left) - (far_right - far_left)) / (12 * spacing))
        return np.stack(derivatives, axis=2), 2 * EPS * abs(left) / spacing


def _stays_inside(mesh: Mesh | CellMesh, x: Floats, spacing: Floats) -> Bools:
    """(n,): whether the mesh holds all points of the differences at x with `spacing` (n,)."""
    shifts = [n * axis for axis in np.eye(mesh.dim) for n in (-2, -1, 1, 2)]
    cells = mesh.sorted if isinstance(mesh, Mesh) else mesh.mapped
    return np.all([cells.locate(x + spacing[:, None] * shift) >= 0 for shift in shifts], axis=0)


Operand = _ExpansionOperand | _CellOperand | _ExpressionOperand


def is_on_cells(f: object, mesh: Mesh | CellMesh) -> bool:
    """Whether `f` is a finite-element function on the very cells of `mesh`."""
    if isinstance(f, CellExpansion):
        return f.has_cells_of(mesh)
    return isinstance(f, BasisExpansion) and f.mesh.cells is mesh.cells


def operand(f: ExpressionLike, gradient: ExpressionLike | None, mesh: Mesh | CellMesh, what: str) -> Operand:
    """`f` as one side of a difference. Without `gradient`, its own method of that name serves, if it has one."""
    expression = Expression(f, mesh, what)
    if gradient is None and not is_on_cells(f, mesh):
        gradient = getattr(f, "gradient", None)
    gradient_expression = None if gradient is None else Expression(gradient, mesh, f"{what}'s gradient")
    if isinstance(f, BasisExpansion) and is_on_cells(f, mesh):
        return _ExpansionOperand(f, gradient_expression)
    if isinstance(f, CellExpansion) and is_on_cells(f, mesh):
        return _CellOperand(f, gradient_expression)
    return _ExpressionOperand(expression, gradient_expression)


class SquaredDifference(NamedTuple):
    """The sum of the squares of the values, the gradients or both of factor · (u − exact), as `norm` asks."""

    mesh: Mesh | CellMesh
    u: Operand
    exact: Operand
    norm: str
    #: A power of two that keeps the squares within the range of float64.
    factor: float = 1.0

    @property
    def formulas(self) -> list[Expression]:
        """The sides that vary and have bounds."""
        expressions = [side.expression for side in (self.u, self.exact) if isinstance(side, _ExpressionOperand)]
        return [each for each in expressions if each.varies and not each.has_python_function]

    def following_pieces(self) -> "SquaredDifference":
        """The same for pieces that are as small as the features of its formulas."""
        u, exact = (
            side._replace(follows_pieces=True) if isinstance(side, _ExpressionOperand) else side
            for side in (self.u, self.exact)
        )
        return self._replace(u=u, exact=exact)

    def on_pieces(self, pieces: CellPieces, points: Floats, weights: Floats | None = None) -> Floats:
        """(2, pieces): the squares, and their part that may be rounding, at the barycentric `points` (q, d + 1).

        They are summed over each piece with `weights` (q,). Without weights, the largest is taken.
        """
        result = np.empty((2, len(pieces.cells)))
        for rows in batches(len(pieces.cells), points.size):
            at = points_in_pieces(self.mesh, pieces.take(rows), points)
            if weights is None:
                result[:, rows] = self.at(at).reshape(2, -1, len(points)).max(axis=2)
            else:
                result[:, rows] = (self.at(at) * at.densities).reshape(2, -1, len(points)) @ weights
        return result

    def at(self, points: PointsInPieces) -> Floats:
        """(2, n): the squares, and their part that may be rounding."""
        squares = np.zeros((2, len(points.x)))
        if self.norm != "h1-semi":
            self._add(squares, self.u.values(points), self.exact.values(points), "values")
        if self.norm in ("h1", "h1-semi"):
            u, exact = (points.along_cells(side.gradients(points)) for side in (self.u, self.exact))
            self._add(squares, u, exact, "gradients")
        return squares

    def _add(self, squares: Floats, u: Floats, exact: Floats, what: str) -> None:
        """Add those of these values at n points to `squares` (2, n). A zero `exact` may have any shape."""
        u = u.reshape(len(u), -1)
        exact = exact.reshape(len(exact), -1)
        if u.shape != exact.shape and exact.any():
            raise InputError(
                f"The function's {what} have {u.shape[1]} components, not {exact.shape[1]}. "
                f"Give the exact {what} with as many."
            )
        difference = u - exact if u.shape == exact.shape else u
        rounding = np.minimum(abs(difference), _ROUNDING * abs(u))
        for row, sizes in zip(squares, (difference, rounding), strict=True):
            scaled = sizes if self.factor == 1 else self.factor * sizes
            row += np.einsum("ni,ni->n", scaled, scaled)
