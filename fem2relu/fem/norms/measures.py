"""The integral of a squared difference, by quadrature that subdivides where it is singular, and its maximum."""

import numpy as np

from fem2relu.errors import ToleranceError
from fem2relu.fem.bernstein_kernel import lattice
from fem2relu.fem.norms.difference import SquaredDifference
from fem2relu.fem.norms.pieces import CellPieces, cell_dim
from fem2relu.fem.norms.points import points_in_pieces
from fem2relu.fem.quadrature import rule
from fem2relu.support.arrays import Floats, Ints
from fem2relu.support.text import place

# Subdivision ends when two rules agree to this share of the whole integral, which is enough for any table of errors.
_AGREEMENT = 1e-4
# After the first round, each may use only this part of the agreement, since the rounds add up.
_ROUNDS_SHARING = 10
# These bound the work at a singularity that is barely integrable, or not at all.
_MAX_ROUNDS = 200
_MAX_EXTRA_PIECES = 20_000
# A round has stalled if the disagreement keeps this share of its size.
_STALLED = 0.8
# Disagreements that are independent add up like a Euclidean norm. Below this share of the integral they are let pass.
_RIPPLE_AGREEMENT = 0.01
# Their sum is then within this many times that norm. At a singular line they have one sign, and it is far larger.
_RIPPLE_SUM = 4
# A singular line or plane meets about half of the children of the pieces along it, and so fewer than this share.
_RIPPLE_SHARE = 0.85
# The gains of successive rounds form a geometric series if their ratios agree to this share of what those lack of 1.
_SAME_RATIO = 0.1
# From this ratio on, the series cannot be told from one that diverges.
_DIVERGENT_RATIO = 0.995

# The search for a maximum has this many rounds, and so ends in pieces of 1/512 the size of a cell.
_ZOOMS = 10
# Each zoom makes about this many pieces.
_PIECES_PER_ZOOM = 64


def integral(difference: SquaredDifference, pieces: CellPieces, degree: int) -> float:
    """The integral over `pieces`. Each round halves those on which two rules disagree most."""
    dim = cell_dim(difference.mesh)
    # The error of degree p is mostly a polynomial of degree p + 1, and already the rough rule integrates its square.
    rough = rule(dim, 2 * degree + 2)
    fine = rule(dim, 2 * degree + 4)
    settled = 0.0  # The integral over the pieces that are not halved any more.
    totals = []
    rounding = 0.0
    previous_disagreement = np.inf
    room = _MAX_EXTRA_PIECES + len(pieces.cells)
    for depth in range(_MAX_ROUNDS):
        integrals, of_rounding = pieces.volumes * difference.on_pieces(pieces, fine.points, fine.weights)
        rough_integrals, _ = pieces.volumes * difference.on_pieces(pieces, rough.points, rough.weights)
        disagreements = integrals - rough_integrals
        total = settled + integrals.sum()
        totals.append(total)
        rounding = max(rounding, of_rounding.sum())

        allowed = _AGREEMENT * total + rounding
        if depth > 0:
            allowed /= _ROUNDS_SHARING
        doubtful = _worst_first(abs(disagreements), allowed)
        has_stalled = abs(disagreements).sum() > _STALLED * previous_disagreement
        if not len(doubtful) or (has_stalled and total > 0 and _is_ripple(disagreements / total, len(doubtful), dim)):
            return total

        # A round fills at most half of the room that is left.
        most = room // 2 ** (dim + 1)
        if len(doubtful) > most or depth + 1 == _MAX_ROUNDS:
            limit = _limit_of(totals)
            if limit == np.inf:
                raise _divergence(difference, pieces.take(doubtful[:1]))
            if limit is not None or not most:
                return limit or total
            doubtful = doubtful[:most]

        previous_disagreement = abs(disagreements[doubtful]).sum()
        settled = total - integrals[doubtful].sum()
        pieces = pieces.take(doubtful).halved(dim)
        room -= len(pieces.cells)
    return total


def _is_ripple(disagreements: Floats, num_doubtful: int, dim: int) -> bool:
    """Whether disagreements, as shares of the integral, come from a fine ripple such as a sawtooth's error.

    Halving never settles that. But it spreads over more pieces than a singularity does, and its errors cancel.
    """
    length = np.linalg.norm(disagreements)
    is_everywhere = num_doubtful > _RIPPLE_SHARE * len(disagreements)
    cancels = abs(disagreements.sum()) < _RIPPLE_SUM * length
    return bool(num_doubtful > 4**dim and length < _RIPPLE_AGREEMENT and (is_everywhere or cancels))


def _limit_of(totals: list[float]) -> float | None:
    """Where the totals tend, if their last gains form a geometric series, as they do at a singularity like r^α."""
    gains = np.diff(totals[-4:])
    if len(gains) < 3 or not (gains > 0).all():
        return None
    earlier, ratio = gains[1:] / gains[:-1]
    if min(earlier, ratio) > _DIVERGENT_RATIO and abs(ratio / earlier - 1) < 1 - _DIVERGENT_RATIO:
        return np.inf
    if ratio < _DIVERGENT_RATIO and abs(ratio - earlier) < _SAME_RATIO * (1 - ratio):
        return totals[-1] + gains[-1] * ratio / (1 - ratio)
    return None


def _divergence(difference: SquaredDifference, worst: CellPieces) -> ToleranceError:
    corners = cell_dim(difference.mesh) + 1
    (centre,) = points_in_pieces(difference.mesh, worst, np.full((1, corners), 1 / corners)).x
    return ToleranceError(
        f"The {difference.norm} norm seems to be infinite: its integral keeps growing toward {place(centre)}. "
        "Choose a weaker norm, or a domain that leaves out that place."
    )


def _worst_first(errors: Floats, allowed: float) -> Ints:
    """The fewest places in `errors` without which the rest add up to at most `allowed`, by falling error."""
    order = np.argsort(errors)
    return order[np.cumsum(errors[order]) > allowed][::-1]


def maximum(difference: SquaredDifference, pieces: CellPieces, degree: int) -> float:
    """The largest square found on an even lattice in each piece, and then in the children of the worst pieces."""
    dim = cell_dim(difference.mesh)
    # Twice as fine as the lattice that determines a polynomial of the next degree.
    points = lattice(dim, 2 * degree + 2)
    num_kept = _PIECES_PER_ZOOM // 2**dim + 1
    largest = 0.0
    for _ in range(_ZOOMS):
        peaks, _ = difference.on_pieces(pieces, points)
        largest = max(largest, float(peaks.max()))
        pieces = pieces.take(np.argsort(peaks)[-num_kept:]).halved(dim)
    return largest
