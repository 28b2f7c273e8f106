"""From cells to tents: fit the sides and the values of each piece, and halve those that no polynomial fits."""

from collections import deque
from collections.abc import Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fem2relu.compiler.tents.demands import FIT_SHARE, PRODUCT_SHARE, Demands, whole_cells
from fem2relu.compiler.tents.frames import LocalFrames
from fem2relu.compiler.tents.least_squares import MAX_DEGREE, SMALLEST_ERROR, fit_polynomials, monomial_exponents
from fem2relu.compiler.tents.pieces import Pieces
from fem2relu.compiler.tents.sides import fit_sides
from fem2relu.fem.function import CellFunction
from fem2relu.geometry.buckets import sort_into_buckets
from fem2relu.geometry.polytopes import Polytopes, corners_of
from fem2relu.network.tent_chart import SUPPORT
from fem2relu.support.arrays import EPS, Bools, Floats, Ints
from fem2relu.support.text import place

# Beyond this degree, halving a piece takes fewer weights. A field keeps its own, up to these in 1D to 3D.
_USUAL_DEGREE = 6
_HIGHEST_DEGREES = (MAX_DEGREE, MAX_DEGREE, 9)
# A cell is halved at most this often along one path. That takes the apex of a pyramid down to 1e-9 of its size.
_MOST_HALVINGS = 32
# Halving makes a piece ever more like an affine one. If its sides do not enclose it by then, it is degenerate.
_ENCLOSED_BY = 12
# Even with no room for more pieces, a tent may not stand for its neighbour over more than this share of itself.
_MOST_OVERLAP = 1 / 8
# The terms above degree 2 may add up to this many times the field. The network then rounds by about 1e-9 of it.
_LARGEST_SWING = 1e4
# A slope that changes a plane by less than this share over its tent is rounding, and costs no weight.
_NEGLIGIBLE_SLOPE = 4 * EPS


class PieceLimit(NamedTuple):
    """How many pieces the cells may become: this many for each, and this many more in all."""

    per_cell: int
    spare: int


class TentPolynomials(NamedTuple):
    """n polynomials: constants + slopes · (x − the tent's anchor) + higher · (monomials of its local coordinates)."""

    #: (n,): the tent of each, rising.
    tents: Ints
    #: (n,) and (n, d)
    constants: Floats
    slopes: Floats
    #: (n, monomials), with a column for each row of `monomial_exponents`.
    higher: sparse.csr_array
    #: (n,): the error that its products may add to each.
    product_errors: Floats

    @classmethod
    def joined(cls, parts: Sequence["TentPolynomials"], first_tents: Ints, ranks: Ints) -> "TentPolynomials":
        """Those of all parts, where tent i of part p gets the number ranks[first_tents[p] + i]."""
        tents = ranks[np.concatenate([first + part.tents for first, part in zip(first_tents, parts, strict=False)])]
        order = np.argsort(tents, kind="stable")
        constants, slopes, errors = (
            np.concatenate([getattr(part, name) for part in parts])[order]
            for name in ("constants", "slopes", "product_errors")
        )
        higher = sparse.vstack([part.higher for part in parts], format="csr")[order]
        return cls(tents[order], constants, slopes, higher, errors)


class Tents(NamedTuple):
    """t tents with k components, for the field (u − offsets) / scales of their `Demands`."""

    #: (t,): the cell that each belongs to.
    cells: Ints
    #: Their anchors and their flat sides. A tent's support is where no side is above SUPPORT.
    polytopes: Polytopes
    #: (t, 2^d, d): the corners of each support, measured from the anchor.
    corners: Floats
    #: (t, m, d): the local coordinates are frames · (x − anchor), and lie in [−1, 1] on the support.
    frames: Floats
    curved_sides: TentPolynomials
    #: k for each tent.
    values: TentPolynomials
    #: (t, k): the most that a value differs from its constant on the support.
    swings: Floats
    #: (t, k): a bound on each value's slope along a local coordinate, on the piece itself.
    slopes: Floats
    #: (t, k) twice: the estimated error of each polynomial, and what its sides add by reaching into the neighbours.
    fit_errors: Floats
    side_errors: Floats
    #: (t,) twice, as `overlap_shares` and `widths` in `Sides`.
    overlap_shares: Floats
    widths: Floats

    @property
    def degrees(self) -> Ints:
        """(t,): the highest degree in each tent's values and sides, and at least 1."""
        of_monomials = monomial_exponents(self.frames.shape[1]).sum(axis=1)
        degrees = np.ones(len(self.cells), np.int64)
        for each in (self.values, self.curved_sides):
            np.maximum.at(degrees, each.tents.repeat(np.diff(each.higher.indptr)), of_monomials[each.higher.indices])
        return degrees

    @classmethod
    def joined(cls, parts: Sequence["Tents"]) -> "Tents":
        """The tents of all parts, along a space-filling curve."""
        order, _ = sort_into_buckets(np.concatenate([part.polytopes.anchors for part in parts]))
        first_tents = np.cumsum([0, *(len(part.cells) for part in parts)])
        ranks = np.argsort(order)

        def joined(name: str) -> Any:
            return np.concatenate([attrgetter(name)(part) for part in parts]).take(order, axis=0)

        others: dict[str, Any] = {
            "polytopes": Polytopes(joined("polytopes.anchors"), joined("polytopes.hulls"), joined("polytopes.boxes")),
            "curved_sides": TentPolynomials.joined([part.curved_sides for part in parts], first_tents, ranks),
            "values": TentPolynomials.joined([part.values for part in parts], first_tents, ranks),
        }
        return cls(*(others[name] if name in others else joined(name) for name in cls._fields))


def fit_tents(u: CellFunction, demands: Demands, limit: PieceLimit) -> Tents:
    """Tents that meet the demands, or that come as near as the limit on their number allows."""
    parts = []
    for pieces in whole_cells(u, demands.offsets, demands.scales):
        element = u.elements[int(np.searchsorted(u.mapped.starts, pieces.cells[0], "right")) - 1]
        most_degree = int(np.clip(element.total_degree, _USUAL_DEGREE, _HIGHEST_DEGREES[pieces.dim - 1]))
        # The further pieces that this batch of cells may become.
        room = len(pieces.cells) * (limit.per_cell - 1 + limit.spare / u.mapped.num_cells)
        waiting = deque([(pieces, 0)])
        while waiting:
            pieces, halvings = waiting.popleft()
            may_halve = room >= len(pieces.cells) and halvings < _MOST_HALVINGS
            fit = _Fit(pieces, demands, most_degree, element.order + 1, may_halve)
            if not may_halve or halvings >= _ENCLOSED_BY:
                _refuse_shapeless(u, pieces, fit.has_support)
            to_halve = ~fit.is_good & may_halve
            parts.append(fit.tents(np.flatnonzero(~to_halve)))
            if to_halve.any():
                room -= to_halve.sum()
                waiting.extend((batch, halvings + 1) for batch in pieces.take(to_halve).halved().in_batches())
    return Tents.joined(parts)


def _refuse_shapeless(u: CellFunction, pieces: Pieces, has_support: Bools) -> None:
    if not has_support.all():
        row = has_support.argmin()
        raise u.mesh.origin.error(
            f"{u.mesh.origin.cell(pieces.cells[row])} near {place(pieces.anchors[row])} is too distorted for its sides "
            "to enclose it. Remesh there, or pass --split (split=True)."
        )


class _Fit:
    """The sides and the values of some pieces, in their local coordinates."""

    def __init__(self, pieces: Pieces, demands: Demands, most_degree: int, field_degree: int, may_halve: bool) -> None:
        self._pieces = pieces
        self._demands = demands
        self._frames = LocalFrames.of(pieces)
        self._sides = fit_sides(pieces, self._frames, demands, field_degree)
        at_support = self._sides.hulls.copy()
        at_support[:, :, -1] -= SUPPORT * at_support.any(axis=2)
        self._corners, is_bounded = corners_of(at_support)
        # Where the hull is far larger than the piece, the terms of a curved side cancel to nothing but their rounding.
        side_rounding = EPS * self._on_support(self._sides.higher, pieces.dim + 1, least_degree=2)
        are_computable = (side_rounding <= self._sides.product_errors).all(axis=1)
        #: (c,): whether the sides of each piece enclose it, at least roughly.
        self.has_support: Bools = is_bounded & are_computable & (self._sides.overlap_shares <= _MOST_OVERLAP)

        # Pieces that will be halved for their sides need no good fit of their values.
        is_final = (self._sides.are_exact & self.has_support) | (not may_halve)
        aims = np.where(is_final, FIT_SHARE * demands.aims[pieces.cells], np.inf)[:, None]
        allowed = np.broadcast_to(aims, pieces.fields.shape[:2])
        self._values = fit_polynomials(self._frames.z[:, : pieces.dim], pieces.fields, allowed, most_degree)
        # Halving cannot undo the rounding of the nodal values.
        floors = SMALLEST_ERROR * abs(pieces.fields).max(axis=2)
        is_near = (self._values.errors <= np.maximum(allowed, floors)).all(axis=1)
        # Halving does shrink the terms of high degree, whose size over the whole support sets the network's rounding.
        is_tame = self._on_support(self._values.coefficients, 0, least_degree=3).max(axis=1) <= _LARGEST_SWING
        #: (c,): whether each piece meets the demands.
        self.is_good: Bools = is_near & is_tame & self._sides.are_exact & self.has_support

    def _on_support(self, coefficients: Floats, first_monomial: int, least_degree: int) -> Floats:
        """(c, n): the sizes of the terms from `least_degree` on, on the support, for coefficients (c, n, monomials)."""
        dim = self._pieces.dim
        exponents = monomial_exponents(dim)[first_monomial:][: coefficients.shape[2]]
        stretches = abs(self._corners[:, :, :dim]).max(axis=1).clip(min=1)
        sizes = np.exp(np.log(stretches) @ exponents.T) * (exponents.sum(axis=1) >= least_degree)
        return np.einsum("cnm,cm->cn", abs(coefficients), sizes)

    def tents(self, rows: Ints) -> Tents:
        """The tents of these pieces. Their local coordinates are shrunk until the whole support fits in [−1, 1]."""
        dim = self._pieces.dim
        cells = self._pieces.cells[rows]
        anchors = self._frames.anchors[rows]
        matrices = self._frames.matrices[rows]
        corners = np.linalg.solve(matrices, self._corners[rows].swapaxes(1, 2)).swapaxes(1, 2)
        stretches = abs(self._corners[rows, :, :dim]).max(axis=1)
        in_space = _InSpace(matrices, abs(corners).max(axis=1), stretches)
        # The boxes allow for the rounding of the corners.
        pad = 16 * EPS * self._demands.coordinate_sizes[cells]
        boxes = np.hstack([anchors + corners.min(axis=1) - pad, anchors + corners.max(axis=1) + pad])

        sides = self._sides
        is_curved = sides.product_errors[rows] > 0
        curved = in_space.polynomials(sides.planes[rows], sides.higher[rows], sides.product_errors[rows], is_curved)

        coefficients = self._values.coefficients[rows]
        planes = np.zeros((*coefficients.shape[:2], matrices.shape[1] + 1))
        # A fit has its constant first, and a plane has it last.
        planes[:, :, [-1, *range(dim)]] = coefficients[:, :, : dim + 1]
        every = np.ones(coefficients.shape[:2], bool)
        product_errors = PRODUCT_SHARE * self._demands.aims[cells, None] * every
        values = in_space.polynomials(planes, coefficients[:, :, dim + 1 :], product_errors, every)
        swings = np.einsum("ckm,cm->ck", abs(planes[:, :, :dim]), stretches)
        degrees = monomial_exponents(dim)[: coefficients.shape[2]].sum(axis=1)
        return Tents(
            cells=cells,
            polytopes=Polytopes(anchors, in_space.planes(sides.hulls[rows]), boxes),
            corners=corners,
            frames=in_space.slopes(np.eye(dim, matrices.shape[1]) / stretches[:, :, None]),
            curved_sides=curved,
            values=values,
            swings=swings + abs(values.higher).sum(axis=1).reshape(swings.shape),
            slopes=abs(coefficients) @ degrees * stretches.max(axis=1, keepdims=True),
            fit_errors=self._values.errors[rows],
            side_errors=2 * sides.overlaps[rows, None] * self._demands.steepness[cells],
            overlap_shares=sides.overlap_shares[rows],
            widths=sides.widths[rows],
        )


class _InSpace(NamedTuple):
    """Turns functions of the pieces' local coordinates into those of x and of the tents' local coordinates."""

    #: (c, d, d), as in `LocalFrames`.
    matrices: Floats
    #: (c, d): how far each support reaches from its anchor.
    extents: Floats
    #: (c, m): a piece's local coordinates over its tent's.
    stretches: Floats

    def slopes(self, local: Floats) -> Floats:
        """(c, n, d): slopes along x, from those along the local coordinates."""
        slopes = local @ self.matrices
        changes = abs(slopes) * self.extents[:, None]
        return np.where(changes > _NEGLIGIBLE_SLOPE * changes.max(axis=2, keepdims=True), slopes, 0.0)

    def planes(self, local: Floats) -> Floats:
        """(c, n, d + 1): the same for slopes with a constant after them."""
        return np.concatenate([self.slopes(local[:, :, :-1]), local[:, :, -1:]], axis=2)

    def polynomials(self, planes: Floats, higher: Floats, product_errors: Floats, wanted: Bools) -> TentPolynomials:
        """Those that `wanted`, (c, n), marks among polynomials with these planes and terms above degree 1."""
        dim = self.stretches.shape[1]
        exponents = monomial_exponents(dim)
        tents, _ = np.nonzero(wanted)
        terms = sparse.csr_array(higher[wanted])
        columns = terms.indices + (dim + 1)
        factors = np.exp(np.log(self.stretches) @ exponents[: dim + 1 + higher.shape[2]].T)
        data = terms.data * factors[tents.repeat(np.diff(terms.indptr)), columns]
        in_space = self.planes(planes)[wanted]
        terms = sparse.csr_array((data, columns, terms.indptr), (len(tents), len(exponents)))
        return TentPolynomials(tents, in_space[:, -1], in_space[:, :-1], terms, product_errors[wanted])
