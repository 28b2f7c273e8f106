"""Distances between functions on a mesh, by quadrature that subdivides cells where the integrand is singular."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fem2relu.errors import InputError
from fem2relu.fem import bernstein
from fem2relu.fem.expression import Expression, ExpressionLike, Sampler, located, places
from fem2relu.fem.function import FEFunction
from fem2relu.fem.mesh import Mesh
from fem2relu.fem.quadrature import rule
from fem2relu.fem.refinement.uniform import child_corners
from fem2relu.fem.space import DegreeGroup
from fem2relu.support.arrays import EPS, Floats, Ints, batches

NORMS = ("l2", "h1", "h1-semi", "max")

#: Subdivision ends when two rules agree this well on the whole integral, or after this many rounds or pieces.
_AGREEMENT = 1e-4
_ROUNDS = 200
_PIECES = 20_000


def distance(
    u: Any,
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
    if (kind := str(norm).lower()) not in NORMS:
        raise InputError(f"There is no norm {norm!r}. Choose from: {', '.join(NORMS)}.")
    sides = _Side(u, None, mesh, "The function"), _Side(exact, gradient, mesh, "The exact solution")
    gap, degree = _Gap(mesh, sides, kind), degree or max(getattr(f, "degree", 1) for f in (u, exact))
    whole = _Pieces(np.arange(len(mesh.cells)), None)
    return float(np.sqrt(_maximum(gap, whole, degree) if kind == "max" else _integral(gap, whole, degree)))


class _Pieces(NamedTuple):
    """Simplices inside cells."""

    cells: Ints
    corners: Floats | None  #: (n, d + 1, d + 1), barycentric over the cell's corners in rising order; None if whole

    def part(self, rows: slice | Ints) -> "_Pieces":
        return _Pieces(self.cells[rows], None if self.corners is None else self.corners[rows])

    def halved(self, dim: int) -> "_Pieces":
        children = child_corners(dim + 1)
        parents = np.tile(np.eye(dim + 1), (len(self.cells), 1, 1)) if self.corners is None else self.corners
        return _Pieces(
            np.repeat(self.cells, len(children)), (children @ parents[:, None]).reshape(-1, dim + 1, dim + 1)
        )


class _Samples:
    """The same barycentric `points` in each piece, one piece after the other."""

    def __init__(self, mesh: Mesh, pieces: _Pieces, points: Floats) -> None:
        self.mesh, self.pieces, self.points = mesh, pieces, points
        self.cells = np.repeat(pieces.cells, len(points))
        if pieces.corners is None:
            self.x = places(mesh.points[np.sort(mesh.cells[pieces.cells])], points).reshape(-1, mesh.dim)
        else:
            self.x = located(mesh, self.cells, self.barycentric)

    @cached_property
    def barycentric(self) -> Floats:
        """In the mesh's own order of corners."""
        ranks = np.eye(self.mesh.dim + 1)[np.argsort(self.mesh.cells[self.pieces.cells])]
        corners = ranks if self.pieces.corners is None else self.pieces.corners @ ranks
        return (self.points @ corners).reshape(len(self.cells), -1)


class _Side:
    """The values and the gradients of one of the two functions, as (n, k) and (n, k · d)."""

    def __init__(self, f: Any, gradient: ExpressionLike | None, mesh: Mesh, what: str) -> None:
        self._own = f if isinstance(f, FEFunction) and f.mesh.cells is mesh.cells else None
        self._field = Expression(f, mesh, what)
        gradient = getattr(f, "gradient", None) if gradient is None else gradient
        self._gradient = None if gradient is None else Expression(gradient, mesh, f"{what}'s gradient")

    def values(self, at: _Samples) -> Floats:
        if self._own:
            return self._of_own(at, self._own.tabulate, self._own.evaluate)
        return self._field.at(at.x, at.cells).reshape(len(at.x), -1)

    def gradients(self, at: _Samples) -> Floats:
        if self._own:
            return self._of_own(at, self._own.tabulate_gradient, self._own.evaluate_gradient)
        if not self._gradient:
            return self._differences(at) if self._field.varies else np.repeat(0 * self.values(at), at.mesh.dim, axis=1)
        return self._gradient.at(at.x, at.cells).reshape(len(at.x), -1)

    def _of_own(self, at: _Samples, tabulate: Callable[[DegreeGroup, Floats], Floats], evaluate: Sampler) -> Floats:
        assert self._own
        if at.pieces.corners is not None:
            return evaluate(at.cells, at.barycentric).reshape(len(at.x), -1)
        blocks = list(self._own.space.by_degree(at.pieces.cells))
        table = np.concatenate([tabulate(block.part(rows), at.points) for block, _, rows in blocks])
        return table[np.argsort(np.concatenate([held for _, held, _ in blocks]))].reshape(len(at.x), -1)

    def _differences(self, at: _Samples) -> Floats:
        """Fourth order, with steps far shorter than the way to the cell's boundary, where kinks and corners lie."""
        x, steepness = at.x, np.linalg.norm(at.mesh.gradients[at.pieces.cells], axis=2)
        clearance = (at.barycentric / np.repeat(steepness, len(at.points), axis=0)).min(axis=1)
        step = np.exp2(np.floor(np.log2(np.maximum(clearance / 64, 4 * EPS * abs(x).max(axis=1)))))[:, None]
        slopes = []
        for axis in np.eye(x.shape[1]):
            a, b, c, d = (self._field.at(x + n * step * axis, at.cells).reshape(len(x), -1) for n in (-2, -1, 1, 2))
            slopes.append((8 * (c - b) - (d - a)) / (12 * step))
        return np.stack(slopes, axis=2).reshape(len(x), -1)


class _Gap(NamedTuple):
    mesh: Mesh
    sides: tuple[_Side, _Side]
    norm: str

    def reduced(self, pieces: _Pieces, points: Floats, weights: Floats | None) -> Floats:
        """(2, pieces): the squares of the difference and of u itself, summed with `weights` or else maximized."""
        found = np.empty((2, len(pieces.cells)))
        for rows in batches(len(pieces.cells), points.size):
            squares = self._squares(_Samples(self.mesh, pieces.part(rows), points)).reshape(2, -1, len(points))
            found[:, rows] = squares.max(axis=2) if weights is None else squares @ weights
        return found

    def _squares(self, at: _Samples) -> Floats:
        total = np.zeros((2, len(at.x)))
        for take in [_Side.values] * (self.norm != "h1-semi") + [_Side.gradients] * self.norm.startswith("h1"):
            u, exact = (take(side, at) for side in self.sides)
            if u.shape != exact.shape and exact.any():
                raise InputError(f"The function's {take.__name__} have {u.shape[1]} components, not {exact.shape[1]}.")
            for row, term in zip(total, (u - exact if u.shape == exact.shape else u, u), strict=True):
                row += np.einsum("ni,ni->n", term, term)
        return total


def _integral(gap: _Gap, pieces: _Pieces, degree: int) -> float:
    dim = gap.mesh.dim
    rough, fine = rule(dim, 2 * degree + 2), rule(dim, 2 * degree + 4)
    settled = floor = 0.0
    room, before = _PIECES + len(pieces.cells), np.inf
    for depth in range(_ROUNDS):
        volumes = gap.mesh.volumes[pieces.cells] / 2.0 ** (dim * depth)
        parts, sizes = volumes * gap.reduced(pieces, *fine)
        doubts = abs(parts - volumes * gap.reduced(pieces, *rough)[0])
        total, floor = settled + parts.sum(), max(floor, (1e4 * EPS) ** 2 * sizes.sum())
        order = np.argsort(doubts)
        # Each round may settle only a share of the allowance, since there can be many rounds.
        allowed = (_AGREEMENT * total + floor) / (1 if depth == 0 else 10)
        doubtful = order[np.cumsum(doubts[order]) > allowed][::-1][: room >> (dim + 1)]
        # Subdividing never settles a fine ripple, such as a sawtooth's error. But its doubts are random, and cancel.
        is_ripple = doubts.sum() > 0.8 * before and len(doubtful) > 4**dim and np.linalg.norm(doubts) < 0.01 * total
        if is_ripple or not len(doubtful):
            break
        before = doubts[doubtful].sum()
        settled, pieces = total - parts[doubtful].sum(), pieces.part(doubtful).halved(dim)
        room -= len(pieces.cells)
    return total


def _maximum(gap: _Gap, pieces: _Pieces, degree: int) -> float:
    dim, worst = gap.mesh.dim, 0.0
    lattice = bernstein.all_exponents(dim + 1, 2 * degree + 2) / (2 * degree + 2)
    for _ in range(10):
        peaks = gap.reduced(pieces, lattice, None)[0]
        worst, pieces = max(worst, peaks.max()), pieces.part(np.argsort(peaks)[-(64 >> dim) - 1 :]).halved(dim)
    return worst
