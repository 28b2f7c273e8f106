"""Cutting cells or facets into pieces, until a simple rule follows the data on each piece or the piece is negligible.

No piece ever follows a jump. But the cuts fall at random places near the middle of edges, so the errors of the pieces
along a jump are independent and cancel, even where it is flat. The seed is fixed, so equal inputs give equal digits.
"""

from functools import cache
from math import factorial
from typing import NamedTuple, Protocol

import numpy as np

from fem2relu.errors import LimitError
from fem2relu.fem import bernstein
from fem2relu.fem.expression import Expression, points_in_faces
from fem2relu.fem.quadrature import rule
from fem2relu.pde.integration.survey import (
    MAX_LANDMARKS,
    Landmarks,
    Simplices,
    Survey,
    probe_points,
    sampled_bounds,
    surprises,
)
from fem2relu.support.arrays import Bools, Floats, Ints, batches, runs
from fem2relu.support.text import place

# The order of the rule on a piece, for the data alone, and the span that it follows to about 1e-5.
_PIECE_ORDER = 4
_PIECE_SPAN = 1.0
_SMOOTH_PIECE_ERROR = 1e-5
# The rule gains orders for the shape functions until the next term of their Taylor series on the piece is below this.
_NEGLIGIBLE_TERM = 1e-4

# The most pieces that one round cuts, in a first try and in a second. The second takes seconds.
_CUTS_PER_ROUND = (2**14, 2**18)
# The first try is kept if its relative error is below the first of these, and the second if it is below the second.
_ENOUGH = (2e-3, 1e-2)
# The cells cannot follow a material that is this narrow, so its integral need not be as exact.
_ENOUGH_FOR_A_MATERIAL = (5e-2, 1e-1)
# While there are fewer pieces than this, a round spends its time in Python, so it cuts them several times.
_FEW_PIECES = 256
# A pole on no more pieces than this is taken for a point, and followed to the end. On more, samples take over.
_MAX_POLE_PIECES = 512
# A pole that is this share of a box away counts as inside it. Bounds of a quotient such as sin(x)/x are far too wide
# there to be of use.
_BESIDE_POLE = 1e-6
# A piece is not cut below this share of its coordinates or of its cell. Its points then keep five digits of its size.
_LEAST_SIZE = 1e-11
# A cut falls this far from the middle of an edge at most, as a share of the edge.
_JITTER = 0.15
# A piece looks at this many of the nearest landmarks.
_LANDMARKS_PER_PIECE = 3
# A feature with fewer landmarks than this was only glimpsed by the survey.
_FEW_LANDMARKS = 200
# Landmarks on its far slopes, with less than this share of the greatest weight, would only screen those on its top.
_LIGHT_LANDMARK = 1e-5


class PointFunction(Protocol):
    """Data as a function of points (n, d), and of the cell (n,) that each is counted to."""

    def __call__(self, points: Floats, cells: Ints, /) -> Floats: ...


class SimplexPieces(NamedTuple):
    """n simplices, each inside one of some `Simplices`, which is its owner."""

    owners: Ints  #: (n,)
    corners: Floats  #: (n, k, d)
    barycentric: Floats  #: (n, k, k): the corners again, in the owner's coordinates
    shares: Floats  #: (n,): of the owner's volume

    @classmethod
    def whole(cls, simplices: Simplices, rows: Ints) -> "SimplexPieces":
        """These simplices, uncut."""
        identities = np.tile(np.eye(simplices.dim + 1), (len(rows), 1, 1))
        return cls(rows, simplices.mesh.points[simplices.nodes[rows]], identities, np.ones(len(rows)))

    @classmethod
    def joined(cls, parts: list["SimplexPieces"]) -> "SimplexPieces":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, rows: slice | Ints | Bools) -> "SimplexPieces":
        return SimplexPieces(self.owners[rows], self.corners[rows], self.barycentric[rows], self.shares[rows])

    def bisected(self, rng: np.random.Generator) -> "SimplexPieces":
        """Two pieces for each, parted near the middle of its longest edge."""
        count, num_corners, _ = self.corners.shape
        starts, ends = np.triu_indices(num_corners, 1)
        edges = self.corners[:, ends] - self.corners[:, starts]
        longest = np.einsum("ned,ned->ne", edges, edges).argmax(axis=1)
        start, end = starts[longest], ends[longest]
        rows = np.arange(count)
        along = 0.5 + _JITTER * (2 * rng.random(size=(count,)) - 1)

        def halves(corners: Floats) -> Floats:
            cut = corners[rows, start] + along[:, None] * (corners[rows, end] - corners[rows, start])
            both = np.concatenate([corners, corners])
            both[rows, end] = both[count + rows, start] = cut
            return both

        shares = np.concatenate([self.shares * along, self.shares * (1 - along)])
        return SimplexPieces(np.tile(self.owners, 2), halves(self.corners), halves(self.barycentric), shares)


class CutSimplices:
    """The pieces of those `simplices` on which some of the surveyed data need them."""

    def __init__(self, simplices: Simplices, surveys: list[Survey]) -> None:
        self.simplices = simplices
        #: By rising owner.
        self.pieces = SimplexPieces.whole(simplices, np.empty(0, int))
        #: (simplices,): whether the data are unbounded on each.
        self.has_pole = np.zeros(len(simplices.cells), bool)
        #: For each formula that is unbounded: the pieces on which it is, and the whole integral of its size.
        self.poles: dict[Expression, tuple[SimplexPieces, float]] = {}
        #: For each survey's expression, the likely error of its integral.
        self.errors = {survey.integrand.expression: self._resolve(survey) for survey in surveys}
        self.pieces = self.pieces.take(np.argsort(self.pieces.owners, kind="stable"))
        #: (simplices,): whether each has pieces.
        self.is_cut = np.bincount(self.pieces.owners, minlength=len(simplices.cells)) > 0

    def projected(self, function: PointFunction, rows: Ints, degree: int, order: int) -> Floats:
        """(rows, q, ...): the polynomials of `degree` closest in L² to `function`, at the points of a rule of `order`.

        So that rule gives the true integral of `function` times any polynomial of `degree`. The `rows` must be cut.
        """
        exponents = bernstein.all_exponents(self.simplices.dim + 1, degree)
        by_owner = np.argsort(rows)
        starts, stops = np.searchsorted(self.pieces.owners, [rows[by_owner], rows[by_owner] + 1])
        pieces = self.pieces.take(runs(starts, stops - starts))
        orders = _piece_orders(pieces, degree)
        moments = None
        for piece_order in np.unique(orders).tolist():
            points, weights = rule(self.simplices.dim, piece_order)
            chosen = np.flatnonzero(orders == piece_order)
            for batch in batches(len(chosen), len(points) * len(exponents)):
                some = pieces.take(chosen[batch])
                x = points_in_faces(some.corners, points)
                values = function(x.reshape(-1, x.shape[2]), np.repeat(self.simplices.cells[some.owners], len(points)))
                shapes = bernstein.basis(exponents, (points @ some.barycentric).reshape(-1, points.shape[1]))
                weighted = values.reshape(*x.shape[:2], -1) * np.outer(some.shares, weights)[..., None]
                on_pieces = shapes.reshape(-1, *x.shape[:2]).swapaxes(0, 1) @ weighted  # (pieces, polynomials, entries)
                if moments is None:
                    moments = np.zeros((len(rows), *on_pieces.shape[1:]))
                owners, firsts = np.unique(some.owners, return_index=True)
                moments[by_owner[np.searchsorted(rows, owners, sorter=by_owner)]] += np.add.reduceat(on_pieces, firsts)
        assert moments is not None
        to_orthonormal, to_values = _projection(self.simplices.dim, degree, order)
        return (to_values @ (to_orthonormal @ moments)).reshape(len(rows), -1, *values.shape[1:])

    def _resolve(self, survey: Survey) -> float:
        """Cut further for the data of `survey`, and return the likely error of their integral."""
        simplices = self.simplices
        is_new = survey.bounds.roughness > 0
        is_new[self.pieces.owners] = False
        start = SimplexPieces.joined([self.pieces, SimplexPieces.whole(simplices, np.flatnonzero(is_new))])
        tolerances = _ENOUGH_FOR_A_MATERIAL if survey.integrand.is_material else _ENOUGH
        for most_cuts, enough in zip(_CUTS_PER_ROUND, tolerances, strict=True):
            cutting = _Cutting(survey, simplices, start, most_cuts)
            if survey.landmarks is not None and len(survey.landmarks.sizes) < _FEW_LANDMARKS:
                cutting = cutting.revisited(survey, most_cuts)
            error, total = cutting.error_and_total(enough)
            # Samples of a Python function prove nothing, so they are no ground for a refusal.
            if error <= enough * total or survey.landmarks is not None:
                self.pieces = cutting.pieces.take(cutting.pieces.shares < 1)
                self.has_pole[cutting.pieces.owners[cutting.is_pole]] = True
                if survey.landmarks is None and cutting.is_pole.any():
                    self.poles[survey.integrand.expression] = cutting.pieces.take(cutting.is_pole), total
                return error
        worst = cutting.pieces.corners[cutting.doubts.argmax()].mean(axis=0)
        raise LimitError(
            f"{survey.integrand.expression.what} has a feature near {place(worst)} that is too thin to integrate. "
            "Widen it, give it cells of its own, or state it as a point source or as a condition on a named interface."
        )


class _Cutting:
    """One try at subdividing `pieces` for one integrand, with at most `most_cuts` in each round."""

    def __init__(self, survey: Survey, simplices: Simplices, pieces: SimplexPieces, most_cuts: int) -> None:
        self._integrand = survey.integrand
        self._simplices = simplices
        self._landmarks = survey.landmarks
        self._follows_poles = True
        self._may_have_poles = survey.landmarks is None
        #: A lower bound of the integral of the data's size, on all but the pieces that are still being cut.
        self._total = float(np.delete(survey.bounds.least * simplices.volumes, pieces.owners).sum())
        rng = np.random.default_rng(len(pieces.owners))
        negligible = 0.0
        finished = []
        while len(pieces.owners):
            least, doubts, is_pole = self._assessed(pieces)
            negligible = max(negligible, self._integrand.negligible_share * (self._total + least.sum()))
            if np.count_nonzero(doubts > negligible) > most_cuts:
                negligible = np.partition(doubts, -most_cuts - 1)[-most_cuts - 1]
            self._follows_poles &= int(is_pole.sum()) <= _MAX_POLE_PIECES
            is_tiny = self._is_tiny(pieces)
            is_done = is_tiny | ((doubts <= negligible) & ~(is_pole & self._follows_poles))
            if self._landmarks is not None:
                is_pole = is_tiny
            finished.append((pieces.take(is_done), doubts[is_done], is_pole[is_done]))
            self._total += least[is_done].sum()
            pieces = pieces.take(~is_done).bisected(rng)
            # The first cuts are single ones, as data that a cell nearly follows need no more.
            while len(finished) > 2 * simplices.dim and 0 < len(pieces.owners) < _FEW_PIECES:
                pieces = pieces.bisected(rng)
        all_pieces, all_doubts, all_poles = zip(*finished, strict=True)
        self.pieces = SimplexPieces.joined(list(all_pieces))
        #: (pieces,): whether the data are unbounded on each.
        self.is_pole = np.concatenate(all_poles)
        #: (pieces,): the most by which the integral over each can be off. A pole has no such bound, and counts as 0,
        #: as do the tiny pieces beside it.
        is_beside_pole = self._is_tiny(self.pieces) & np.isin(self.pieces.owners, self.pieces.owners[self.is_pole])
        self.doubts = np.where(self.is_pole | is_beside_pole, 0, np.concatenate(all_doubts))

    def revisited(self, survey: Survey, most_cuts: int) -> "_Cutting":
        """A second cutting of these pieces. Those that were finished before a peak was found may hold a part of it."""
        assert self._landmarks is not None
        weights = self._landmarks.roughness * self._landmarks.volumes
        informed = survey._replace(landmarks=self._landmarks.heaviest(_LIGHT_LANDMARK * weights.max()))
        return _Cutting(informed, self._simplices, self.pieces, most_cuts)

    def error_and_total(self, enough: float) -> tuple[float, float]:
        """The standard deviation of the integral, and the integral of the data's size.

        Both are first taken from the bounds. If their ratio is above `enough`, samples sharpen them.
        """
        points, weights = rule(self._simplices.dim, _PIECE_ORDER)
        doubts = self.doubts
        one_sample = doubts / len(points)

        def error(integrals: Floats) -> float:
            # What no sample has hit is unlikely to weigh more than three samples do.
            scatter = np.hypot.reduce(np.sqrt(one_sample) * np.sqrt(np.minimum(integrals, doubts / 4)))
            return float(np.hypot(scatter, 3 * one_sample.max()))

        total = self._total
        likely_error = error(doubts)
        if likely_error > enough * total:
            integrals = np.zeros(len(doubts))
            rough = np.flatnonzero(doubts)
            for batch in batches(len(rough), points.size):
                some = self.pieces.take(rough[batch])
                sizes = abs(self._integrand.entries(some.corners, points, self._simplices.cells[some.owners]))
                integrals[rough[batch]] = weights @ sizes.max(axis=0) * self._volumes(some)
            total += integrals.sum()
            likely_error = error(integrals)
        return likely_error + _SMOOTH_PIECE_ERROR * total * (self.pieces.shares < 1).any(), total

    def _assessed(self, pieces: SimplexPieces) -> tuple[Floats, Floats, Bools]:
        """For each piece: the least integral of the data's size, the most that it can be off, and if it has a pole."""
        cells = self._simplices.cells[pieces.owners]
        span = np.where(pieces.shares == 1, self._simplices.span[pieces.owners], _PIECE_SPAN)
        least, _, roughness = self._integrand.bounded(*_boxes(pieces), cells, span)
        is_unbounded = np.isinf(roughness)
        if self._may_have_poles:
            low, high = _boxes(pieces)
            widening = _BESIDE_POLE * (high - low)
            is_unbounded |= np.isinf(self._integrand.bounded(low - widening, high + widening, cells, span).roughness)
            self._may_have_poles = bool(is_unbounded.any())
        if is_unbounded.any():
            least[is_unbounded], roughness[is_unbounded] = self._sampled(pieces.take(is_unbounded))
        volumes = self._volumes(pieces)
        return volumes * least, volumes * roughness, is_unbounded & (self._landmarks is None)

    def _sampled(self, pieces: SimplexPieces) -> tuple[Floats, Floats]:
        """The least size and the roughness on each piece, as samples and landmarks suggest. Adds new landmarks."""
        points = probe_points(self._simplices.dim + 1)
        entries = self._integrand.entries(pieces.corners, points, self._simplices.cells[pieces.owners])
        (least, largest, roughness), outstanding, sizes = sampled_bounds(entries)
        if self._landmarks is None:
            return least, roughness

        # Only Python functions need it, and it takes long to import.
        from scipy.spatial import KDTree

        known = self._landmarks
        low, high = _boxes(pieces)
        distances, nearest = KDTree(known.points).query((low + high) / 2, _LANDMARKS_PER_PIECE)
        is_near = distances < np.linalg.norm(high - low, axis=1, keepdims=True)
        nearest = nearest.clip(max=len(known.sizes) - 1)
        volumes = self._volumes(pieces)
        unexplained = surprises(known.sizes[nearest], least[:, None], largest[:, None])
        # A piece that is coarser than the samples which found a landmark cannot overrule them.
        is_coarser = volumes[:, None] >= known.volumes[nearest]
        nearby_roughness = np.maximum(unexplained, known.roughness[nearest] * is_coarser) * is_near

        rough = np.flatnonzero(roughness)[: MAX_LANDMARKS - len(known.sizes)]
        new_points = np.einsum("nk,nkd->nd", points[outstanding[rough]], pieces.corners[rough])
        found = Landmarks(new_points, sizes[rough], roughness[rough], volumes[rough])
        self._landmarks = Landmarks(*map(np.concatenate, zip(known, found, strict=True)))
        return least, np.maximum(roughness, nearby_roughness.max(axis=1))

    def _volumes(self, pieces: SimplexPieces) -> Floats:
        return pieces.shares * self._simplices.volumes[pieces.owners]

    def _is_tiny(self, pieces: SimplexPieces) -> Bools:
        """(pieces,): whether each is too small to be cut."""
        low, high = _boxes(pieces)
        is_small_in_space = (high - low).max(axis=1) < _LEAST_SIZE * abs(high).max(axis=1)
        return is_small_in_space | (pieces.shares < _LEAST_SIZE**self._simplices.dim)


def _boxes(pieces: SimplexPieces) -> tuple[Floats, Floats]:
    """(n, d) each: the lower and upper ends of the box around each piece."""
    by_corner = np.ascontiguousarray(pieces.corners.swapaxes(0, 1))
    return by_corner.min(axis=0), by_corner.max(axis=0)


def _piece_orders(pieces: SimplexPieces, degree: int) -> Ints:
    """(pieces,): the order of a rule for the data times a polynomial of `degree`, which is flat on a small piece."""
    sizes = abs(pieces.barycentric[:, 1:] - pieces.barycentric[:, :1]).reshape(len(pieces.shares), -1).max(axis=1)
    orders = np.full(len(sizes), _PIECE_ORDER)
    for n in range(1, degree + 1):
        orders += (degree * sizes / 2) ** n / factorial(n) > _NEGLIGIBLE_TERM
    return orders


@cache
def _projection(dim: int, degree: int, order: int) -> tuple[Floats, Floats]:
    """Two matrices that lead from the means of f·B_α to the projection of f, at the points of the rule of `order`.

    The first gives its coefficients in an orthonormal basis. Their product would lose digits at a high degree.
    """
    points, weights = rule(dim, order)
    weighted_basis = bernstein.basis(bernstein.all_exponents(dim + 1, degree), points) * np.sqrt(weights)
    left, singular_values, right = np.linalg.svd(weighted_basis, full_matrices=False)
    return left.T / singular_values[:, None], right.T / np.sqrt(weights)[:, None]
