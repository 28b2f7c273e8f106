"""Distances between functions on a mesh, by quadrature that subdivides cells where the integrand is singular."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fem2relu.errors import InputError
from fem2relu.fem import bernstein
from fem2relu.fem.expansion import BasisExpansion
from fem2relu.fem.expression import Expression, ExpressionLike, points_in_cells, points_in_faces
from fem2relu.fem.mesh import Mesh
from fem2relu.fem.quadrature import rule
from fem2relu.fem.refinement.uniform import child_corners
from fem2relu.fem.space import DegreeGroup, Space
from fem2relu.support.arrays import EPS, Floats, Ints, batches
from fem2relu.support.checks import one_of

NORMS = ("l2", "h1", "h1-semi", "max")

# Subdivision ends when two rules agree to this share of the whole integral, which is enough for any table of errors.
_AGREEMENT = 1e-4
# It also ends when they agree to this share of the norm of u, squared, since the rest is the rounding of evaluating u.
_ROUNDING = 1e4 * EPS
# After the first round, each may use only this part of the agreement, since the rounds add up.
_ROUNDS_SHARING = 10
# These bound the work at a singularity that is barely integrable, or not at all.
_MAX_ROUNDS = 200
_MAX_EXTRA_PIECES = 20_000
# A round has stalled if the disagreement keeps this share of its size.
_STALLED = 0.8
# Disagreements that are independent add up like a Euclidean norm. Below this share of the integral they are let pass.
_RIPPLE_AGREEMENT = 0.01

# The search for a maximum has this many rounds, and so ends in pieces of 1/512 the size of a cell.
_ZOOMS = 10
# Each zoom makes about this many pieces.
_PIECES_A_ZOOM = 64

# The spacing of central differences is the distance to the cell's boundary over this, which trades the error of the
# formula against rounding. But it is at least this share of the coordinates, so that the points differ in float64.
_SPACINGS_TO_BOUNDARY = 64
_LEAST_SPACING = 4 * EPS


def distance(
    u: ExpressionLike,
    exact: ExpressionLike,
    mesh: Mesh,
    norm: str = "l2",
    *,
    gradient: ExpressionLike | None = None,
    degree: int | None = None,
) -> float:
    """‖u − exact‖ on `mesh` in "l2", "h1", "h1-semi" or "max". Components count together, as one Euclidean length.

    Either may be a finite-element function, a network, a formula or a function of points. The `gradient` of `exact` is
    its own method if it has one, and a central difference otherwise. `degree` is that of u, if it is no FEFunction.
    The maximum is found by sampling every cell and zooming in on the worst, so it is a lower bound.
    """
    norm = one_of(str(norm).lower(), "norm", NORMS)
    difference = _SquaredDifference(
        mesh, _operand(u, None, mesh, "The function"), _operand(exact, gradient, mesh, "The exact solution"), norm
    )
    degree = degree or max(getattr(u, "degree", 1), getattr(exact, "degree", 1))
    whole_cells = _CellPieces(np.arange(len(mesh.cells)), None)
    measure = _maximum if norm == "max" else _integral
    return float(np.sqrt(measure(difference, whole_cells, degree)))


class _CellPieces(NamedTuple):
    """n simplices, each inside one cell."""

    #: (n,)
    cells: Ints
    #: (n, d + 1, d + 1): each corner in barycentric coordinates over the cell's corners in rising order.
    #: None if the pieces are whole cells.
    corners: Floats | None

    def take(self, rows: slice | Ints) -> "_CellPieces":
        """Only these pieces."""
        return _CellPieces(self.cells[rows], None if self.corners is None else self.corners[rows])

    def halved(self, dim: int) -> "_CellPieces":
        """The 2^d children of each piece."""
        children = child_corners(dim + 1)
        parents = np.tile(np.eye(dim + 1), (len(self.cells), 1, 1)) if self.corners is None else self.corners
        corners = (children @ parents[:, None]).reshape(-1, dim + 1, dim + 1)
        return _CellPieces(np.repeat(self.cells, len(children)), corners)


class _PointsInPieces:
    """The same barycentric points `in_piece` (q, d + 1) in each piece, one piece after the other: n points in all."""

    def __init__(self, mesh: Mesh, pieces: _CellPieces, in_piece: Floats) -> None:
        self.mesh = mesh
        self.pieces = pieces
        self.in_piece = in_piece
        #: (n,)
        self.cells = np.repeat(pieces.cells, len(in_piece))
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


class _ExpansionOperand(NamedTuple):
    """A finite-element function on the very cells that are integrated over, so that no point has to be located."""

    u: BasisExpansion

    def values(self, at: _PointsInPieces) -> Floats:
        """(n, ...): the values at the points."""
        if at.pieces.corners is None:
            return _in_whole_cells(self.u.space, self.u.tabulate, at)
        return self.u.evaluate(at.cells, at.in_cell)

    def gradients(self, at: _PointsInPieces) -> Floats:
        """(n, ..., d): the gradients at the points."""
        if at.pieces.corners is None:
            return _in_whole_cells(self.u.space, self.u.tabulate_gradient, at)
        return self.u.evaluate_gradient(at.cells, at.in_cell)


def _in_whole_cells(space: Space, tabulate: Callable[[DegreeGroup, Floats], Floats], at: _PointsInPieces) -> Floats:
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

    def values(self, at: _PointsInPieces) -> Floats:
        """(n, ...): the values at the points."""
        return self.expression.at(at.x, at.cells)

    def gradients(self, at: _PointsInPieces) -> Floats:
        """(n, ..., d): the gradients at the points."""
        if self.gradient is not None:
            return self.gradient.at(at.x, at.cells)
        if self.expression.varies:
            return self._central_differences(at)
        return np.zeros((*self.values(at).shape, at.mesh.dim))

    def _central_differences(self, at: _PointsInPieces) -> Floats:
        """(n, k, d): differences of fourth order. They keep clear of the cell's boundary, where kinks lie."""
        inverse_heights = np.linalg.norm(at.mesh.gradients[at.pieces.cells], axis=2)
        to_boundary = (at.in_cell / np.repeat(inverse_heights, len(at.in_piece), axis=0)).min(axis=1)
        spacing = np.maximum(to_boundary / _SPACINGS_TO_BOUNDARY, _LEAST_SPACING * abs(at.x).max(axis=1))
        # A power of two is added to the coordinates with next to no rounding.
        spacing = np.exp2(np.floor(np.log2(spacing)))[:, None]

        def shifted(shift: Floats) -> Floats:
            return self.expression.at(at.x + shift, at.cells).reshape(len(at.x), -1)

        derivatives = []
        for axis in np.eye(at.mesh.dim):
            far_left, left, right, far_right = (shifted(n * spacing * axis) for n in (-2, -1, 1, 2))
            derivatives.append((8 * (right - left) - (far_right - far_left)) / (12 * spacing))
        return np.stack(derivatives, axis=2)


_Operand = _ExpansionOperand | _ExpressionOperand


def _operand(f: ExpressionLike, gradient: ExpressionLike | None, mesh: Mesh, what: str) -> _Operand:
    """`f` as one side of a difference. Without `gradient`, its own method of that name serves, if it has one."""
    expression = Expression(f, mesh, what)
    if gradient is None:
        gradient = getattr(f, "gradient", None)
    gradient_expression = None if gradient is None else Expression(gradient, mesh, f"{what}'s gradient")
    if isinstance(f, BasisExpansion) and f.mesh.cells is mesh.cells:
        return _ExpansionOperand(f)
    return _ExpressionOperand(expression, gradient_expression)


class _SquaredDifference(NamedTuple):
    """The sum of the squares of the values, the gradients or both of u − exact, as `norm` asks."""

    mesh: Mesh
    u: _Operand
    exact: _Operand
    norm: str

    def on_pieces(self, pieces: _CellPieces, points: Floats, weights: Floats | None = None) -> Floats:
        """(2, pieces): the squares of u − exact and of u alone, over the barycentric `points` (q, d + 1) of each piece.

        They are summed with `weights` (q,). Without weights, the largest is taken.
        """
        result = np.empty((2, len(pieces.cells)))
        for rows in batches(len(pieces.cells), points.size):
            at = _PointsInPieces(self.mesh, pieces.take(rows), points)
            squares = np.zeros((2, len(at.x)))
            if self.norm != "h1-semi":
                _add_squares(squares, self.u.values(at), self.exact.values(at), "values")
            if self.norm in ("h1", "h1-semi"):
                _add_squares(squares, self.u.gradients(at), self.exact.gradients(at), "gradients")
            by_piece = squares.reshape(2, -1, len(points))
            result[:, rows] = by_piece.max(axis=2) if weights is None else by_piece @ weights
        return result


def _add_squares(squares: Floats, u: Floats, exact: Floats, what: str) -> None:
    """Add |u − exact|² and |u|² at n points to the rows of `squares` (2, n). A zero `exact` may have any shape."""
    u = u.reshape(len(u), -1)
    exact = exact.reshape(len(exact), -1)
    if u.shape != exact.shape and exact.any():
        raise InputError(f"The function's {what} have {u.shape[1]} components, not {exact.shape[1]}.")
    difference = u - exact if u.shape == exact.shape else u
    squares[0] += np.einsum("ni,ni->n", difference, difference)
    squares[1] += np.einsum("ni,ni->n", u, u)


def _integral(difference: _SquaredDifference, pieces: _CellPieces, degree: int) -> float:
    """The integral over the whole cells `pieces`. Each round halves the pieces on which two rules disagree most."""
    mesh = difference.mesh
    dim = mesh.dim
    # The error of degree p is mostly a polynomial of degree p + 1, and already the rough rule integrates its square.
    rough = rule(dim, 2 * degree + 2)
    fine = rule(dim, 2 * degree + 4)
    settled = 0.0  # The integral over the pieces that are not halved any more.
    rounding = 0.0
    previous_disagreement = np.inf
    room = _MAX_EXTRA_PIECES + len(pieces.cells)
    for depth in range(_MAX_ROUNDS):
        volumes = mesh.volumes[pieces.cells] / 2.0 ** (dim * depth)
        integrals, integrals_of_u = volumes * difference.on_pieces(pieces, fine.points, fine.weights)
        rough_integrals, _ = volumes * difference.on_pieces(pieces, rough.points, rough.weights)
        disagreements = abs(integrals - rough_integrals)
        total = settled + integrals.sum()
        rounding = max(rounding, _ROUNDING**2 * integrals_of_u.sum())

        allowed = _AGREEMENT * total + rounding
        if depth > 0:
            allowed /= _ROUNDS_SHARING
        # A round fills at most half of the room that is left.
        doubtful = _worst_first(disagreements, allowed)[: room // 2 ** (dim + 1)]
        # Halving never settles a fine ripple, such as a sawtooth's error. But that spreads over more pieces than a
        # singular point does, and its errors are random and cancel.
        has_stalled = disagreements.sum() > _STALLED * previous_disagreement
        is_ripple = has_stalled and len(doubtful) > 4**dim and np.linalg.norm(disagreements) < _RIPPLE_AGREEMENT * total
        if is_ripple or not len(doubtful):
            break

        previous_disagreement = disagreements[doubtful].sum()
        settled = total - integrals[doubtful].sum()
        pieces = pieces.take(doubtful).halved(dim)
        room -= len(pieces.cells)
    return total


def _worst_first(errors: Floats, allowed: float) -> Ints:
    """The fewest places in `errors` without which the rest add up to at most `allowed`, by falling error."""
    order = np.argsort(errors)
    return order[np.cumsum(errors[order]) > allowed][::-1]


def _maximum(difference: _SquaredDifference, pieces: _CellPieces, degree: int) -> float:
    """The largest square found on an even lattice in each piece, and then in the children of the worst pieces."""
    dim = difference.mesh.dim
    # Twice as fine as the lattice that determines a polynomial of the next degree.
    divisions = 2 * degree + 2
    lattice = bernstein.all_exponents(dim + 1, divisions) / divisions
    num_kept = _PIECES_A_ZOOM // 2**dim + 1
    largest = 0.0
    for _ in range(_ZOOMS):
        peaks, _ = difference.on_pieces(pieces, lattice)
        largest = max(largest, peaks.max())
        pieces = pieces.take(np.argsort(peaks)[-num_kept:]).halved(dim)
    return largest
