"""The quasi-interpolant of a level set function, kept only in a band around its zeros.

The coefficients lie in square tiles. Only tiles near a zero are computed, so time and memory follow the size of the
surface and not of the box. Any other tile is one of two constants, with the right sign.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil, prod
from typing import NamedTuple, TypeVar

import numpy as np
from scipy import ndimage, sparse

from fem2relu.approximate.sampling import POINTS_PER_CALL, Grid, TargetFunction
from fem2relu.approximate.splines import PlateauHeights, SplineSpace, quasi_interpolation
from fem2relu.errors import LimitError
from fem2relu.geometry.grids import points_of
from fem2relu.support.arrays import Bools, Floats, Ints

# The coefficients along the side of a tile, by dimension. Small tiles follow the surface closely, but each also samples
# a border of about k cells around it.
_TILE_SIDE = {1: 32, 2: 32, 3: 16}
# The most samples for one fit. It limits the time, and the pages to a few hundred MiB.
MAX_SAMPLES = 1 << 28
# The sign of a tile is judged from at least this many probes along each side, and this many in all tiles together.
_LEAST_PROBES_PER_SIDE = 5
_LEAST_PROBES = 1 << 16

# The pages of the two constants. Those of the computed tiles follow.
_NEGATIVE, _POSITIVE, _FIRST_COMPUTED = range(3)

_Numbers = TypeVar("_Numbers", Ints, Floats)


@dataclass(frozen=True, eq=False)
class BandSpline(SplineSpace):
    """A spline with its coefficients in tiles. A page holds those of one tile, or of all tiles of one constant."""

    #: (tiles along each axis): the number of each tile's page.
    page_of_tile: Ints
    #: (pages, side, …, side). Tiles at the upper ends of the axes reach past the last spline.
    pages: Floats

    @property
    def tile_side(self) -> int:
        return self.pages.shape[1]

    def at(self, x: Floats) -> Floats:
        """(n,): the values at points (n, d) in the box."""
        bases = [self.basis_along(axis, coordinates) for axis, coordinates in enumerate(x.T)]
        values = self._coefficients([basis.indices.reshape(-1, self.order) for basis in bases])
        for basis in reversed(bases):
            values = np.einsum("n...k,nk->n...", values, basis.data.reshape(-1, self.order))
        return values

    @property
    def size(self) -> float:
        """The largest size of a coefficient."""
        return float(self.pages.max())

    def on(self, grid: Grid) -> Floats:
        """The values on a grid in the box, in an array of its shape."""
        return self.at(points_of(grid)).reshape([len(x) for x in grid])

    def near_zero_only(self, margin: float) -> "BandSpline":
        """The same spline wherever it is within `margin` of zero. A few cells from there, it is a constant."""
        halo = self.order - 1
        tiles = np.argwhere(self.page_of_tile >= _FIRST_COMPUTED)
        with_halo = self._coefficients(self._positions(tiles, halo, halo))
        window = (1,) + (2 * halo + 1,) * self.box.dim
        without_halo = (slice(None),) + (slice(halo, -halo),) * self.box.dim
        is_below, is_above = (mask[without_halo] for mask in far_from_zero(with_halo, margin, window))
        return replace(self, pages=_pages(*flattened(with_halo[without_halo], is_below, is_above, margin)))

    def heights(self) -> PlateauHeights:
        """The coefficients as changes along the first axis, of which there are none inside a constant."""
        used = self.pages[np.unique(self.page_of_tile)]
        least = float(used.min())
        spread = float(np.ptp(used))

        # A constant tile has changes only where it follows another page, or nothing.
        has_changes = self.page_of_tile >= _FIRST_COMPUTED
        has_changes[1:] |= self.page_of_tile[1:] != self.page_of_tile[:-1]
        has_changes[0] = True
        tiles = np.argwhere(has_changes)
        period = self.order + 1
        positions = self._positions(tiles, 0, 0)
        positions[0] = self._positions(tiles, period, 0)[0]
        values = self._coefficients(positions) - least
        # The first spline of each colour changes from zero.
        values[tiles[:, 0] == 0, :period] = 0
        changes = values[:, period:] - values[:, :-period]

        tile, *within_tile = changes.nonzero()
        splines = tiles[tile] * self.tile_side + np.column_stack(within_tile)
        exists = (splines < self.shape).all(axis=1)
        shape = self.shape[0], prod(self.shape[1:])
        rows_and_columns = np.unravel_index(np.ravel_multi_index(tuple(splines[exists].T), self.shape), shape)
        matrix = sparse.coo_array((changes[changes != 0][exists], rows_and_columns), shape)
        return PlateauHeights(matrix, as_changes=True, least=least, spread=spread, slopes=np.full(self.box.dim, spread))

    def _positions(self, tiles: Ints, before: int, after: int) -> list[Ints]:
        """For each axis, (n, before + side + after): the splines of n tiles (n, d) and next to them, kept in range."""
        positions = self.tile_side * tiles.T[:, :, None] + np.arange(-before, self.tile_side + after)
        return [np.clip(along, 0, count - 1) for along, count in zip(positions, self.shape, strict=True)]

    def _coefficients(self, positions: Sequence[Ints]) -> Floats:
        """(n, m_1, …, m_d): the coefficients of n small grids of splines, from positions (n, m_j) along each axis."""
        split = [np.divmod(along, self.tile_side) for along in _crossed(positions)]
        tiles, within_tile = zip(*split, strict=True)
        return self.pages[self.page_of_tile[tiles], *within_tile]


class _TileRules(NamedTuple):
    """The quasi-interpolation along one axis, tile by tile."""

    #: (tiles, side, samples): the coefficients of each tile from its samples.
    matrices: Floats
    #: (tiles, samples): where those are taken.
    coordinates: Floats


class FlattenedCoefficients(NamedTuple):
    """Coefficients of which those far from zero are one of two constants."""

    low: float
    high: float
    values: Floats


def far_from_zero(coefficients: Floats, margin: float, window: tuple[int, ...]) -> tuple[Bools, Bools]:
    """Whether all coefficients in the window around each are below −margin, and whether all are above margin.

    If the window holds all that share a cell with it, a coefficient can then be replaced by any other on that side.
    """
    return ndimage.minimum_filter(coefficients < -margin, window), ndimage.minimum_filter(coefficients > margin, window)


def flattened(coefficients: Floats, is_below: Bools, is_above: Bools, margin: float) -> FlattenedCoefficients:
    """Those that are `far_from_zero` become the least or the greatest of the others, and stay beyond the margin."""
    kept = coefficients[~(is_above | is_below)]
    low, high = kept.min(initial=-2 * margin), kept.max(initial=2 * margin)
    return FlattenedCoefficients(low, high, np.where(is_above, high, np.where(is_below, low, coefficients)))


def band_spline(f: TargetFunction, order: int, cells: Ints) -> BandSpline:
    """The quasi-interpolant of f in the tiles where f comes near zero, and a constant of f's sign in the others."""
    space = SplineSpace(f.box, order, cells)
    dim = f.box.dim
    side = _TILE_SIDE[dim]
    page_of_tile = _tile_signs(f, space, side)
    is_near_zero = page_of_tile == _FIRST_COMPUTED
    tiles = np.argwhere(is_near_zero)
    page_of_tile[is_near_zero] += np.arange(len(tiles))

    rules = [_tile_rules(space, axis, side) for axis in range(dim)]
    samples_per_tile = prod(rule.coordinates.shape[1] for rule in rules)
    if len(tiles) * samples_per_tile > MAX_SAMPLES:
        raise LimitError(
            f"{f.what} would take {len(tiles) * samples_per_tile:,} samples near its zeros; the limit is "
            f"{MAX_SAMPLES:,}. Ask for less accuracy, or for a higher order if it is smooth."
        )
    computed = np.empty((len(tiles),) + (side,) * dim)
    tiles_per_call = max(1, POINTS_PER_CALL // samples_per_tile)
    for start in range(0, len(tiles), tiles_per_call):
        some = slice(start, start + tiles_per_call)
        computed[some] = _tile_coefficients(f, rules, tiles[some]).reshape(computed[some].shape)
    size = abs(computed).max(initial=0) or 1.0
    return BandSpline(f.box, order, cells, page_of_tile, _pages(-size, size, computed))


def _tile_coefficients(f: TargetFunction, rules: Sequence[_TileRules], tiles: Ints) -> Floats:
    """The coefficients of n tiles (n, d), tile after tile with the last axis running fastest."""
    coordinates = [rule.coordinates[along] for rule, along in zip(rules, tiles.T, strict=True)]
    points = np.stack(np.broadcast_arrays(*_crossed(coordinates)), axis=-1)
    values = f.at(points.reshape(-1, f.box.dim))
    # Each turn works on the first axis of each tile, and moves it to the end.
    for rule, along in zip(rules, tiles.T, strict=True):
        samples = rule.coordinates.shape[1]
        values = (rule.matrices[along] @ values.reshape(len(tiles), samples, -1)).swapaxes(1, 2)
    return values


def _tile_signs(f: TargetFunction, space: SplineSpace, side: int) -> Ints:
    """(tiles along each axis): _NEGATIVE or _POSITIVE where f keeps that sign around the tile, else _FIRST_COMPUTED."""
    counts = [ceil(splines / side) for splines in space.shape]
    probes = max(_LEAST_PROBES_PER_SIDE, int((_LEAST_PROBES / prod(counts)) ** (1 / len(counts))))
    grid = []
    for axis, count in enumerate(counts):
        # The supports of a tile span side + k cells. The probes reach k cells further each way, to take in its samples.
        z_ends = side * np.arange(count) + np.array([[-space.order], [side + 2 * space.order]])
        ends = space.origin[axis] + space.spacing[axis] * z_ends
        first, last = np.clip(ends, f.box.low[axis], f.box.high[axis])
        grid.append(np.linspace(first, last, probes, axis=1).ravel())

    # (tiles, probes) for the first axis, then the same for the next.
    values = f.on(grid).reshape([length for count in counts for length in (count, probes)])
    probe_axes = tuple(range(1, values.ndim, 2))
    least, most = values.min(axis=probe_axes), values.max(axis=probe_axes)
    # Between the probes, f may pass these by about its change from one probe to the next.
    slack = (most - least) / (probes - 1)
    return np.select([least > slack, most < -slack], [_POSITIVE, _NEGATIVE], _FIRST_COMPUTED)


def _tile_rules(space: SplineSpace, axis: int, side: int) -> _TileRules:
    """The quasi-interpolation along an axis, cut into a dense matrix for each tile."""
    rule = quasi_interpolation(int(space.cells[axis]), space.order)
    splines, samples = rule.shape
    # The last tile is filled up with copies of the last spline.
    rows = np.minimum(np.arange(ceil(splines / side) * side), splines - 1).reshape(-1, side)
    # Both are (tiles, side, entries of a row).
    columns = rule.indices.reshape(splines, -1)[rows]
    weights = rule.data.reshape(splines, -1)[rows]

    first_columns = columns[:, 0, 0]
    columns_in_tile = columns - first_columns[:, None, None]
    samples_per_tile = columns_in_tile.max() + 1
    matrices = np.zeros((len(rows), side, samples_per_tile))
    np.put_along_axis(matrices, columns_in_tile, weights, axis=2)
    coordinates = np.linspace(space.box.low[axis], space.box.high[axis], samples)
    return _TileRules(matrices, coordinates.take(first_columns[:, None] + np.arange(samples_per_tile), mode="clip"))


def _crossed(arrays: Sequence[_Numbers]) -> list[_Numbers]:
    """One array (n, m_j) for each axis j, shaped so that together they broadcast to (n, m_1, …, m_d)."""
    axes = range(len(arrays))
    return [np.expand_dims(array, [1 + j for j in axes if j != axis]) for axis, array in enumerate(arrays)]


def _pages(negative: float, positive: float, computed: Floats) -> Floats:
    """All pages: those of the two constants, and then the computed ones."""
    shape = 1, *computed.shape[1:]
    return np.concatenate([np.full(shape, negative), np.full(shape, positive), computed])
