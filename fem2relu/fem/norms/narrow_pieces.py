"""Pieces that are small enough for the narrow features of a formula, which samples of whole cells would miss."""

from collections.abc import Sequence
from math import sqrt

import numpy as np

from fem2relu.fem.expression import Expression
from fem2relu.fem.intervals import Enclosure
from fem2relu.fem.narrow_features import SPAN, Doubts, doubts_on_boxes, resolved
from fem2relu.fem.norms.difference import SquaredDifference
from fem2relu.fem.norms.pieces import CellPieces, cell_dim, joined
from fem2relu.fem.norms.points import points_in_pieces
from fem2relu.support.arrays import Floats, Ints, batches

# What one piece hides is let pass below this share of the norm. In a squared integral that is 1e-6 for each piece.
_NEGLIGIBLE_SHARE = 1e-3


def around_narrow_features(difference: SquaredDifference, pieces: CellPieces, square: float) -> CellPieces | None:
    """`pieces`, halved where a formula may hide what matters beside the squared norm found so far. None if nowhere."""
    formulas = difference.formulas
    if not formulas:
        return None
    dim = cell_dim(difference.mesh)
    negligible = _NEGLIGIBLE_SHARE * sqrt(square) / difference.factor

    def doubts_of(pieces: CellPieces) -> Doubts:
        table = np.empty((2, len(pieces.cells)))
        for rows in batches(len(pieces.cells), 2**dim * dim):
            table[:, rows] = _weighted_doubts(difference, formulas, pieces.take(rows), negligible)
        return Doubts(*table)

    by_halvings = resolved(pieces, dim, doubts_of)
    return joined(by_halvings, dim) if len(by_halvings) > 1 else None


def _weighted_doubts(
    difference: SquaredDifference, formulas: Sequence[Expression], pieces: CellPieces, negligible: float
) -> Doubts:
    """What the formulas may hide in each piece, as its own norm there."""
    num_corners = cell_dim(difference.mesh) + 1
    at_corners = points_in_pieces(difference.mesh, pieces, np.eye(num_corners))
    corners = at_corners.x.reshape(len(pieces.cells), num_corners, -1)
    low, high = corners.min(axis=1), corners.max(axis=1)

    def bounds(low: Floats, high: Floats, rows: Ints, span: float = SPAN) -> Enclosure:
        each = [formula.bounds(low, high, pieces.cells[rows], np.full(len(rows), span))[:3] for formula in formulas]
        return Enclosure(*np.concatenate(each, axis=1))

    doubts = doubts_on_boxes(bounds, low, high)
    if difference.norm == "max" or not doubts.rough.any():
        return doubts.weighted(1.0, negligible)
    sides = (high - low).max(axis=1)
    weights = np.sqrt(pieces.volumes * np.broadcast_to(at_corners.densities, len(at_corners.x))[::num_corners])
    if difference.norm == "l2":
        return doubts.weighted(weights, negligible)
    # Probes on both sides of a steep layer show its values, but not its slope. Unlike a jump, it is smooth on any span.
    is_layer = bounds(low, high, np.arange(len(low)), np.inf).roughness.max(axis=0) == 0
    doubts = doubts._replace(unseen=np.where(is_layer, doubts.rough, doubts.unseen))
    return doubts.weighted(weights * (1 + 1 / sides), negligible)
