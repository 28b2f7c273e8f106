"""The difference of two functions that jump at nearly the same place, such as a step and a network's steep ramp.

It lies in a sliver that no quadrature meets. So random chords of the pieces are bisected toward the jump, and a random
point in each half that is left behind stands for that half. The mean is an unbiased estimate, however thin the sliver.
"""

from typing import NamedTuple

import numpy as np

from fem2relu.fem.cell_mesh import CellMesh
from fem2relu.fem.mesh import Mesh
from fem2relu.fem.norms.difference import Operand, SquaredDifference
from fem2relu.fem.norms.pieces import CellPieces, cell_dim
from fem2relu.fem.norms.points import PointsInPieces, points_in_pieces
from fem2relu.support.arrays import Floats, Ints

# With this share of them near the jumps, a few thousand chords cross one, which gives the norm to a few percent.
_CHORDS = 1 << 14
_SHARE_NEAR_JUMPS = 0.75
# A chord of a small piece is then shorter than the rounding of its ends.
_BISECTIONS = 44
# Half of a chord has half of a smooth function's change. If it has more than this share, it may hold a jump.
_SHARE_OF_JUMP = 0.75
# A change that stays together for this many bisections is too thin for quadrature.
_BISECTIONS_OF_JUMP = 8
# A change below this share of the values is their rounding.
_LEAST_JUMP = 1e-10


class AcrossJumps(NamedTuple):
    """Estimates for a squared difference."""

    integral: float
    maximum: float


class _Chords(NamedTuple):
    """Segments starts + t · directions, t in [0, 1], in the barycentric coordinates (n, d + 1) of n pieces."""

    mesh: Mesh | CellMesh
    pieces: CellPieces
    starts: Floats
    directions: Floats

    def points(self, rows: Ints, t: Floats) -> PointsInPieces:
        in_piece = self.starts[rows] + t[:, None] * self.directions[rows]
        return points_in_pieces(self.mesh, self.pieces.take(rows), in_piece.clip(0, 1)[:, None])

    def values(self, side: Operand, rows: Ints, t: Floats) -> Floats:
        """(n, k): the values of one of the two functions."""
        return side.values(self.points(rows, t)).reshape(len(rows), -1)


class _Stretches(NamedTuple):
    """Intervals of t that together cover each chord once. Each array is (n,)."""

    chords: Ints
    starts: Floats
    lengths: Floats


def across_jumps(difference: SquaredDifference, pieces: CellPieces) -> AcrossJumps:
    """The integral and the maximum of a squared difference of values. Both are zero if no jump is found."""
    rng = np.random.default_rng(0)
    chosen = _spread_over(pieces.volumes)
    chords = _random_chords(difference.mesh, pieces.take(chosen), rng)
    for side in difference.exact, difference.u:
        stretches = _bisected(chords, side, _BISECTIONS_OF_JUMP)
        with_jump = chosen[stretches.chords[stretches.lengths == 0.5**_BISECTIONS_OF_JUMP]]
        if len(with_jump):
            break
    else:
        return AcrossJumps(0.0, 0.0)

    # Now most chords go where jumps were seen. Pieces with consecutive numbers are mostly neighbours, and count too.
    families = np.arange(len(pieces.cells)) // 2 ** cell_dim(difference.mesh)
    near_jump = pieces.volumes * np.isin(families, families[with_jump])
    shares = _SHARE_NEAR_JUMPS * near_jump / near_jump.sum()
    shares += (1 - _SHARE_NEAR_JUMPS) * pieces.volumes / pieces.volumes.sum()
    chosen = _spread_over(shares)
    chords = _random_chords(difference.mesh, pieces.take(chosen), rng)
    rows, starts, lengths = _bisected(chords, side, _BISECTIONS)
    points = chords.points(rows, starts + lengths * rng.random(len(rows)))
    squares, _ = difference.at(points)
    volumes_of_chords = pieces.volumes[chosen] / (shares[chosen] * _CHORDS)
    return AcrossJumps(float((volumes_of_chords[rows] * lengths * points.densities) @ squares), float(squares.max()))


def _spread_over(shares: Floats) -> Ints:
    """(chords,): the piece of each chord, so that each piece gets its share of them."""
    so_far = np.cumsum(shares)
    return np.searchsorted(so_far, (np.arange(_CHORDS) + 0.5) / _CHORDS * so_far[-1])


def _random_chords(mesh: Mesh | CellMesh, pieces: CellPieces, rng: np.random.Generator) -> _Chords:
    """A chord of each piece, in a random direction through a random point.

    A random point of such a chord is again spread evenly over the piece, so its mean estimates that of the piece.
    """
    dim = cell_dim(mesh)
    through = rng.dirichlet(np.ones(dim + 1), len(pieces.cells))
    directions = rng.normal(size=through.shape)
    directions -= directions.mean(axis=1, keepdims=True)
    # A chord ends where the first of its coordinates reaches zero.
    to_zero = -through / directions
    back = to_zero.max(axis=1, where=directions > 0, initial=-np.inf, keepdims=True)
    forth = to_zero.min(axis=1, where=directions < 0, initial=np.inf, keepdims=True)
    pieces = pieces._replace(corners=pieces.all_corners(dim))
    return _Chords(mesh, pieces, through + back * directions, (forth - back) * directions)


def _bisected(chords: _Chords, side: Operand, times: int) -> _Stretches:
    """The chords, each halved up to this many times toward a jump of `side`, for as long as there seems to be one."""
    # The chords that are still bisected, the starts of their stretches with the jump, and the values at both ends.
    rows = np.arange(len(chords.starts))
    starts = np.zeros(len(rows))
    at_start, at_end = chords.values(side, rows, starts), chords.values(side, rows, starts + 1)
    length = 1.0
    left_behind = []
    while len(rows) and length > 0.5**times:
        half = length / 2
        at_middle = chords.values(side, rows, starts + half)
        first, second = abs(at_middle - at_start).max(axis=1), abs(at_end - at_middle).max(axis=1)
        least = np.maximum(_SHARE_OF_JUMP * (first + second), _LEAST_JUMP * abs(at_middle).max(axis=1))
        has_jump = np.maximum(first, second) > least
        is_in_second = second > first
        left_behind.append((rows, starts + half * (has_jump & ~is_in_second), np.where(has_jump, half, length)))

        rows, starts = rows[has_jump], (starts + half * is_in_second)[has_jump]
        at_start = np.where(is_in_second[:, None], at_middle, at_start)[has_jump]
        at_end = np.where(is_in_second[:, None], at_end, at_middle)[has_jump]
        length = half
    left_behind.append((rows, starts, np.full(len(rows), length)))
    return _Stretches(*map(np.concatenate, zip(*left_behind, strict=True)))
