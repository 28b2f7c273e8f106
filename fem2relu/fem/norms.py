"""Distances between functions on a mesh, by quadrature that subdivides cells where the integrand is singular."""

from typing import Any, NamedTuple

import numpy as np

from fem2relu.arrays import EPS, Floats, Ints
from fem2relu.errors import InputError
from fem2relu.fem import bernstein
from fem2relu.fem.batches import batches
from fem2relu.fem.fields import Data, Field, located
from fem2relu.fem.function import FEFunction
from fem2relu.fem.mesh import Mesh
from fem2relu.fem.quadrature import rule
from fem2relu.fem.refinement.uniform import child_corners

NORMS = ("l2", "h1", "h1-semi", "max")

#: Subdivision ends when two rules agree this well on the whole integral, or after this many rounds or pieces.
_AGREEMENT = 1e-4
_ROUNDS = 200
_PIECES = 20_000


def distance(
    u: Any, exact: Data, mesh: Mesh, norm: str = "l2", *, gradient: Data | None = None, degree: int | None = None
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


class _Side:
    """Values and gradients at barycentric points, as (n, k) and (n, k, d)."""

    def __init__(self, f: Any, gradient: Data | None, mesh: Mesh, what: str) -> None:
        self._mesh = mesh
        self._own = f if isinstance(f, FEFunction) and f.mesh.cells is mesh.cells else None
        self._field = Field(f, mesh, what)
        gradient = getattr(f, "gradient", None) if gradient is None else gradient
        self._gradient = None if gradient is None else Field(gradient, mesh, f"{what}'s gradient")

    def values(self, cells: Ints, weights: Floats, x: Floats) -> Floats:
        return (self._own.evaluate(cells, weights) if self._own else self._field.at(x, cells)).reshape(len(x), -1)

    def gradients(self, cells: Ints, weights: Floats, x: Floats) -> Floats:
        if self._own:
            found = self._own.evaluate_gradient(cells, weights)
        elif self._gradient:
            found = self._gradient.at(x, cells)
        else:
            found = self._differences(cells, weights, x) if self._field.varies else np.zeros(x.shape)
        if found[0].size % x.shape[1]:
            raise InputError(f"The gradient must have {x.shape[1]} entries for each component at each point.")
        return found.reshape(len(x), -1, x.shape[1])

    def _differences(self, cells: Ints, weights: Floats, x: Floats) -> Floats:
        """Fourth order, with steps far shorter than the way to the cell's boundary, where kinks and corners lie."""
        clearance = (weights / np.linalg.norm(self._mesh.gradients[cells], axis=2)).min(axis=1)
        step = np.exp2(np.floor(np.log2(np.maximum(clearance / 64, 4 * EPS * abs(x).max(axis=1)))))[:, None]
        slopes = []
        for axis in np.eye(x.shape[1]):
            a, b, c, d = (self._field.at(x + n * step * axis, cells).reshape(len(x), -1) for n in (-2, -1, 1, 2))
            slopes.append((8 * (c - b) - (d - a)) / (12 * step))
        return np.stack(slopes, axis=2)


class _Pieces(NamedTuple):
    """Simplices inside cells."""

    cells: Ints
    corners: Floats | None  #: (n, d + 1, d + 1), barycentric; None for whole cells

    def halved(self, rows: Ints, dim: int) -> "_Pieces":
        children = child_corners(dim + 1)
        parents = np.tile(np.eye(dim + 1), (len(rows), 1, 1)) if self.corners is None else self.corners[rows]
        corners = (children @ parents[:, None]).reshape(-1, dim + 1, dim + 1)
        return _Pieces(np.repeat(self.cells[rows], len(children)), corners)


class _Gap(NamedTuple):
    mesh: Mesh
    sides: tuple[_Side, _Side]
    norm: str

    def reduced(self, pieces: _Pieces, points: Floats, weights: Floats | None) -> Floats:
        """(2, pieces): the squares of the difference and of u itself, summed with `weights` or else maximized."""
        found = np.empty((2, len(pieces.cells)))
        for part in batches(len(pieces.cells), points.size):
            cells = pieces.cells[part]
            inside = np.tile(points, (len(cells), 1)) if pieces.corners is None else points @ pieces.corners[part]
            squares = self._squares(np.repeat(cells, len(points)), inside.reshape(-1, points.shape[1]))
            squares = squares.reshape(2, len(cells), -1)
            found[:, part] = squares.max(axis=2) if weights is None else squares @ weights
        return found

    def _squares(self, cells: Ints, weights: Floats) -> Floats:
        x, total = located(self.mesh, cells, weights), np.zeros((2, len(cells)))
        for take in [_Side.values] * (self.norm != "h1-semi") + [_Side.gradients] * self.norm.startswith("h1"):
            u, exact = (take(side, cells, weights, x) for side in self.sides)
            if u.shape != exact.shape and (exact.shape[1] > 1 or exact.any()):
                raise InputError(f"The function has {u.shape[1]} components, but the exact one has {exact.shape[1]}.")
            for row, term in zip(total, (u - exact, u), strict=True):
                row += np.einsum("ni,ni->n", *[term.reshape(len(x), -1)] * 2)
        return total


def _integral(gap: _Gap, pieces: _Pieces, degree: int) -> float:
    dim = gap.mesh.dim
    rough, fine = rule(dim, 2 * degree + 2), rule(dim, 2 * degree + 4)
    settled = floor = 0.0
    room = _PIECES + len(pieces.cells)
    for depth in range(_ROUNDS):
        volumes = gap.mesh.volumes[pieces.cells] / 2.0 ** (dim * depth)
        parts, sizes = volumes * gap.reduced(pieces, *fine)
        doubts = abs(parts - volumes * gap.reduced(pieces, *rough)[0])
        total, floor = settled + parts.sum(), max(floor, (1e4 * EPS) ** 2 * sizes.sum())
        order = np.argsort(doubts)
        # Each round may settle only a share of the allowance, since there can be many rounds.
        allowed = (_AGREEMENT * total + floor) / (1 if depth == 0 else 10)
        doubtful = order[np.cumsum(doubts[order]) > allowed][::-1][: room >> (dim + 1)]
        if not len(doubtful):
            break
        settled, pieces = total - parts[doubtful].sum(), pieces.halved(doubtful, dim)
        room -= len(pieces.cells)
    return total


def _maximum(gap: _Gap, pieces: _Pieces, degree: int) -> float:
    dim, worst = gap.mesh.dim, 0.0
    lattice = bernstein.all_exponents(dim + 1, 2 * degree + 2) / (2 * degree + 2)
    for _ in range(10):
        peaks = gap.reduced(pieces, lattice, None)[0]
        worst, pieces = max(worst, peaks.max()), pieces.halved(np.argsort(peaks)[-32:], dim)
    return worst
