"""The quasi-interpolant of a level set function, kept only in a band around its zeros.

The coefficients lie in square tiles. Only tiles near a zero are computed, so time and memory follow the size of the
surface and not of the box. Any other tile is one of two constants, with the right sign.
"""

from dataclasses import dataclass, replace
from math import prod

import numpy as np
from scipy import ndimage, sparse

from fem2relu.approximate.boxes import POINTS_A_CALL, Target
from fem2relu.approximate.splines import Heights, Knots, basis, quasi_interpolation
from fem2relu.errors import LimitError
from fem2relu.support.arrays import Floats, Ints

# Coefficients along the side of a tile, by dimension.
TILE = 32, 32, 16
MAX_SAMPLES = 1 << 28
LEAST_PROBES = 1 << 16


@dataclass(frozen=True, eq=False)
class Band(Knots):
    #: The page of each tile. Page 0 is the negative constant and page 1 the positive.
    table: Ints
    pages: Floats

    def at(self, x: Floats) -> Floats:
        z, order = (x - self.box.low) / self.step, self.order
        rows = [basis(t, n, order) for t, n in zip(z.T, self.cells, strict=True)]
        values = self._gathered([row.indices.reshape(-1, order) for row in rows])
        for row in reversed(rows):
            values = np.einsum("n...k,nk->n...", values, row.data.reshape(-1, order))
        return values

    def near_zero_only(self, margin: float) -> "Band":
        """The same spline wherever it is within `margin` of zero. A few cells from there, it is a constant."""
        halo, dim = self.order - 1, self.box.dim
        values = self._gathered(self._runs(np.argwhere(self.table > 1), halo, halo))
        window, inner = (1, *[2 * halo + 1] * dim), (slice(None), *[slice(halo, -halo)] * dim)
        above, below = (ndimage.minimum_filter(sign * values > margin, window)[inner] for sign in (1, -1))
        kept = values[inner][~(above | below)]
        low, high = kept.min(initial=-2 * margin), kept.max(initial=2 * margin)
        return replace(self, pages=_paged(low, high, np.where(above, high, np.where(below, low, values[inner]))))

    def heights(self) -> Heights:
        """As steps along the first axis, of which there are none inside a constant."""
        used = self.pages[np.unique(self.table)]
        period, least, spread = self.order + 1, float(used.min()), float(np.ptp(used))
        changing = self.table > 1
        changing[1:] |= self.table[1:] != self.table[:-1]
        changing[0] = True
        tiles = np.argwhere(changing)
        values = self._gathered(self._runs(tiles, period, 0)[:1] + self._runs(tiles, 0, 0)[1:]) - least
        values[tiles[:, 0] == 0, :period] = 0
        steps = values[:, period:] - values[:, :-period]
        tile, *within = steps.nonzero()
        places = tiles[tile] * self.pages.shape[1] + np.column_stack(within)
        real = (places < self.shape).all(axis=1)
        where = np.divmod(np.ravel_multi_index(tuple(places[real].T), self.shape), prod(self.shape[1:]))
        matrix = sparse.coo_array((steps[steps != 0][real], where), (self.shape[0], prod(self.shape[1:])))
        return Heights(matrix, True, least, spread, np.full(self.box.dim, spread))

    def _runs(self, tiles: Ints, before: int, after: int) -> list[Ints]:
        """Along each axis, the coefficients of each tile and of a halo."""
        side = self.pages.shape[1]
        runs = side * tiles.T[:, :, None] + np.arange(-before, side + after)
        return [np.clip(run, 0, count - 1) for run, count in zip(runs, self.shape, strict=True)]

    def _gathered(self, runs: list[Ints]) -> Floats:
        tiles, within = zip(*(np.divmod(run, self.pages.shape[1]) for run in _crossed(runs)), strict=True)
        return self.pages[self.table[tiles], *within]


def band_of(f: Target, order: int, cells: Ints) -> Band:
    knots, side = Knots(f.box, order, cells), TILE[f.box.dim - 1]
    table = _signs(f, knots, side)
    tiles = np.argwhere(table > 1)
    table[table > 1] = 2 + np.arange(len(tiles))
    rules, places = zip(*(_tile_rules(knots, axis, side) for axis in range(f.box.dim)), strict=True)
    samples = prod(x.shape[1] for x in places)
    if len(tiles) * samples > MAX_SAMPLES:
        raise LimitError(
            f"{f.what} would take {len(tiles) * samples:,} samples near its zeros; the limit is {MAX_SAMPLES:,}. "
            "Ask for less accuracy, or for a higher order if it is smooth."
        )
    pages, batch = np.empty((len(tiles), *[side] * f.box.dim)), max(1, POINTS_A_CALL // samples)
    for start in range(0, len(tiles), batch):
        some = tiles[start : start + batch].T
        points = np.stack(np.broadcast_arrays(*_crossed([x[n] for x, n in zip(places, some, strict=True)])), axis=-1)
        values = f.at(points.reshape(-1, f.box.dim))
        for rule, n in zip(rules, some, strict=True):
            values = (rule[n] @ values.reshape(len(n), rule.shape[2], -1)).swapaxes(1, 2)
        pages[start : start + batch] = values.reshape(-1, *pages.shape[1:])
    size = abs(pages).max(initial=0) or 1.0
    return Band(f.box, order, cells, table, _paged(-size, size, pages))


def _signs(f: Target, knots: Knots, side: int) -> Ints:
    """For each tile: 0 if f is negative on and around its supports, 1 if positive, and 2 if it comes near zero."""
    counts = -(-np.array(knots.shape) // side)
    probes = max(5, int((LEAST_PROBES / counts.prod()) ** (1 / len(counts))))
    grid = []
    for count, origin, step, low, high in zip(counts, knots.origin, knots.step, *knots.box, strict=True):
        ends = (side * np.arange(count) + reach for reach in (-knots.order, side + 2 * knots.order))
        first, last = (np.clip(origin + step * z, low, high) for z in ends)
        grid.append(np.linspace(first, last, probes, axis=1).ravel())
    values = f.on(grid).reshape([n for count in counts for n in (count, probes)])
    least, most = (extreme(values, axis=tuple(range(1, values.ndim, 2))) for extreme in (np.min, np.max))
    slack = (most - least) / (probes - 1)
    return np.where(least > slack, 1, np.where(most < -slack, 0, 2))


def _tile_rules(knots: Knots, axis: int, side: int) -> tuple[Floats, Floats]:
    """For each tile along an axis, its part of the quasi-interpolation as a dense matrix, and where that samples."""
    rule = quasi_interpolation(int(knots.cells[axis]), knots.order)
    rows = np.minimum(np.arange(-(-rule.shape[0] // side) * side), rule.shape[0] - 1).reshape(-1, side)
    columns, weights = (entries.reshape(rule.shape[0], -1)[rows] for entries in (rule.indices, rule.data))
    first = columns[:, :1, :1]
    dense = np.zeros((*rows.shape, (columns - first).max() + 1))
    np.put_along_axis(dense, columns - first, weights, axis=2)
    places = np.linspace(knots.box.low[axis], knots.box.high[axis], rule.shape[1])
    return dense, places.take(first[:, 0] + np.arange(dense.shape[2]), mode="clip")


def _crossed(runs: list[Ints]) -> list[Ints]:
    """Arrays (n, length) for each axis, shaped to broadcast to (n, length, …, length)."""
    return [np.expand_dims(run, [1 + j for j in range(len(runs)) if j != axis]) for axis, run in enumerate(runs)]


def _paged(low: float, high: float, pages: Floats) -> Floats:
    return np.concatenate([np.full((1, *pages.shape[1:]), value) for value in (low, high)] + [pages])
