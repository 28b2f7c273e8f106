"""Finding the features of a formula that are narrower than the distance between samples.

Interval arithmetic bounds the formula on each of some boxes or simplices. Where those bounds pass what a few probes
show, something may be hidden, and the part is halved until it shows or the bounds shrink. Only formulas have bounds.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple, Protocol, Self, TypeVar

import numpy as np

from fem2relu.fem.intervals import Enclosure
from fem2relu.geometry.unit_box import box_grid
from fem2relu.support.arrays import Bools, Floats, Ints, frozen

#: A few samples follow exp(t) or sin(t) on a range of t that is this wide.
SPAN = 4.0

# So many halvings leave parts of 1e-12 of their first size, whose points float64 still tells apart.
_MAX_HALVINGS = 40
# A round makes at most this many parts, which take some tens of milliseconds. Past that, some stand for the others.
_MAX_CHILDREN = 1 << 14
# A jump or a pole never goes away, but may share its part with a feature. It is halved this often, in this many parts.
_BLIND_HALVINGS = 12
_MAX_BLIND_PARTS = 1024
# The probes near the corners lie about this share of a side inside the box. A feature on a node is then not taken for
# one that fills the box.
_PROBE_INSET = 0.03

#: The bounds (entries, n) of a function on the boxes from `low` to `high` (n, d), which lie in these rows (n,).
Bounds = Callable[[Floats, Floats, Ints], Enclosure]


class Doubts(NamedTuple):
    """How much samples may miss in each of n parts. Zero stands for too little to matter."""

    #: (n,): by the roughness of the function. A jump has that too.
    rough: Floats
    #: (n,): by how far its bounds pass its values at the probes. It is infinite at a pole.
    unseen: Floats

    def weighted(self, weights: Floats | float, negligible: float) -> "Doubts":
        """These times `weights`, with zero for what is then `negligible`."""
        return Doubts(*(np.where(weights * amounts > negligible, weights * amounts, 0) for amounts in self))


class Parts(Protocol):
    """n boxes or simplices, each with the volume that it stands for."""

    @property
    def volumes(self) -> Floats: ...
    def take(self, rows: Ints | Bools) -> Self: ...
    def halved(self, dim: int) -> Self: ...
    def _replace(self, *, volumes: Floats) -> Self: ...


PartsT = TypeVar("PartsT", bound=Parts)


def doubts_on_boxes(bounds: Bounds, low: Floats, high: Floats) -> Doubts:
    """The doubts, in the function's own unit, on the boxes from `low` to `high` (n, d)."""
    whole = bounds(low, high, np.arange(len(low)))
    roughness = whole.roughness.max(axis=0)
    unseen = np.zeros(len(low))
    rows = np.flatnonzero(roughness)
    if len(rows):
        probes = probes_in_boxes(low[rows], high[rows])
        # As boxes of no size, probes may lie where the function is not defined. They then show nothing.
        x = probes.reshape(-1, low.shape[1])
        values = bounds(x, x, rows.repeat(probes.shape[1]))
        shape = -1, *probes.shape[:2]
        with np.errstate(invalid="ignore"):
            above = whole.high[:, rows] - values.low.reshape(shape).max(axis=2)
            below = values.high.reshape(shape).min(axis=2) - whole.low[:, rows]
        unseen[rows] = np.fmin(np.fmax(above, below), whole.roughness[:, rows]).max(axis=0).clip(0)
    return Doubts(roughness, unseen)


def probes_in_boxes(low: Floats, high: Floats) -> Floats:
    """(n, 2^d + 1, d): a point near each corner of the boxes from `low` to `high` (n, d), and one near the centre."""
    return low[:, None] + _probe_pattern(low.shape[1]) * (high - low)[:, None]


def resolved(parts: PartsT, dim: int, doubts_of: Callable[[PartsT], Doubts]) -> list[PartsT]:
    """`parts` of dimension `dim`, halved until nothing is in doubt. Entry i has those that were halved i times.

    A long thin feature may take too many. Some are then drawn by lot, and their volumes grow to stand for the rest.
    """
    rng = np.random.default_rng(0)
    finished = []
    for halvings in range(_MAX_HALVINGS):
        rough, unseen = doubts_of(parts)
        is_hiding = (unseen > 0) & np.isfinite(unseen)
        is_blind = (rough > 0) & ~is_hiding
        if halvings >= _BLIND_HALVINGS or np.count_nonzero(is_blind) > _MAX_BLIND_PARTS:
            is_blind[:] = False
        finished.append(parts.take(~is_hiding & ~is_blind))
        if not (is_hiding | is_blind).any():
            return finished

        chances = 1.0 * is_blind
        chances[is_hiding] = _chances(unseen[is_hiding], _MAX_CHILDREN // 2**dim)
        chosen = _drawn(chances, rng)
        parts = parts.take(chosen)._replace(volumes=parts.volumes[chosen] / chances[chosen]).halved(dim)
    return [*finished, parts]


def _chances(amounts: Floats, count: int) -> Floats:
    """(n,): chances of at most 1 that add up to about `count`, and are higher for the larger of the `amounts`.

    Half is shared evenly, since bounds can be wrong by any factor.
    """
    if len(amounts) <= count:
        return np.ones(len(amounts))
    shares = amounts / amounts.max()
    return np.minimum(count / 2 * (1 / len(amounts) + shares / shares.sum()), 1)


def _drawn(chances: Floats, rng: np.random.Generator) -> Ints:
    """The rising numbers of the parts that win at these `chances` (n,). Each size of chance gets its fair share."""
    # Ties are broken at random, since the children of successive parts repeat one pattern.
    order = np.lexsort([rng.random(len(chances)), chances])
    wins_so_far = np.floor(rng.random() + np.cumsum(chances[order]))
    return np.sort(order[(np.diff(wins_so_far, prepend=0) > 0) | (chances[order] == 1)])


@cache
def _probe_pattern(dim: int) -> Floats:
    """(2^d + 1, d): the probes of the unit box. They are shifted at random, so that no diagonal holds two of them."""
    regular = np.vstack([abs(box_grid(2, dim) - _PROBE_INSET), np.full(dim, 0.5)])
    return frozen(regular + _PROBE_INSET * np.random.default_rng(0).uniform(-0.5, 0.5, regular.shape))
