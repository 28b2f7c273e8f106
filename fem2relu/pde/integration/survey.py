"""Finding the cells or facets on which quadrature cannot follow the data.

A formula is bounded by interval arithmetic, which misses nothing however narrow. A Python function can only be
sampled, as densely as a fixed budget allows. A field on another mesh is also sampled in each of its own small cells.
"""

from functools import cache
from math import factorial
from typing import NamedTuple

import numpy as np

from fem2relu.fem.cell_mesh import CellMesh
from fem2relu.fem.expression import Expression, points_in_cells, points_in_faces
from fem2relu.fem.intervals import Enclosure, IntervalArithmetic
from fem2relu.fem.mesh import Mesh
from fem2relu.fem.refinement.uniform import child_corners
from fem2relu.geometry.boxes import bounding_boxes
from fem2relu.support.arrays import EPS, Bools, Floats, Ints, batches, frozen, runs
from fem2relu.support.ragged import Ragged

#: A Python function is sampled on about this many pieces of a line, a surface and a volume, at d + 2 points each.
SAMPLED_PIECES = {1: 2**11, 2: 2**15, 3: 2**16}
#: At most this many landmarks are kept. So many belong to a feature that is wide enough to be found without them.
MAX_LANDMARKS = 5000

# Roughness on a piece is let pass if it could change the integral of the data's size by no more than this share. A
# material needs less, since the cells cannot follow its narrow parts anyway.
_NEGLIGIBLE_SHARE = 1e-6
_NEGLIGIBLE_SHARE_OF_A_MATERIAL = 1e-4
# A jump that cuts a simplex parts its corners. They are sampled this near, which is clear of a mesh file's rounding.
_NEAR_CORNERS = 0.999
# Formulas are first bounded on runs of this many neighbouring cells. On a fine mesh that clears smooth data at once.
_RUN = 64
# The samples of a piece count as smooth if they bend by less than this share of their range.
_SMOOTH_BEND = 0.25
# A cell of another mesh can hide between the samples of a piece if it has less than this share of its volume.
_SMALL_CELL = 0.5
# Data count as narrow where they exceed by this factor what holds throughout some cell nearby.
_NARROW_FACTOR = 2


class Simplices(NamedTuple):
    """The n cells of a mesh, or n of its facets."""

    mesh: Mesh
    nodes: Ints  #: (n, corners), rising along each row
    cells: Ints  #: (n,): the cell that each is, or belongs to
    volumes: Floats  #: (n,); for facets, the areas
    span: Floats  #: (n,): what the rule of each can follow, as in `IntervalArithmetic`

    @property
    def dim(self) -> int:
        return self.nodes.shape[1] - 1


class SizeBounds(NamedTuple):
    """Of data on n simplices: the least and the largest size, and the roughness. Each is that of the largest entry."""

    least: Floats
    largest: Floats
    roughness: Floats


class Landmarks(NamedTuple):
    """Points at which samples have stood out. They keep a narrow feature from being lost between later samples."""

    points: Floats  #: (m, d)
    sizes: Floats  #: (m,): the size of the data there
    #: (m,) each: those of the piece on which each was found.
    roughness: Floats
    volumes: Floats

    def heaviest(self, least_weight: float = 0.0) -> "Landmarks":
        """Those whose roughness times volume is above `least_weight`, and at most `MAX_LANDMARKS`."""
        weights = self.roughness * self.volumes
        rows = np.argsort(-weights)[: min(MAX_LANDMARKS, np.count_nonzero(weights > least_weight))]
        return Landmarks(self.points[rows], self.sizes[rows], self.roughness[rows], self.volumes[rows])


class Integrand(NamedTuple):
    """Data whose integral must come out right. A material is also surveyed as its inverse, where barriers stand out."""

    expression: Expression
    is_material: bool = False
    is_inverse: bool = False

    @property
    def negligible_share(self) -> float:
        return _NEGLIGIBLE_SHARE_OF_A_MATERIAL if self.is_material else _NEGLIGIBLE_SHARE

    def entries(self, corners: Floats, barycentric: Floats, cells: Ints) -> Floats:
        """(entries, q, n): the values at the `barycentric` points (q, corners) of n simplices."""
        x = points_in_faces(corners, barycentric)
        values = self.expression.at(x.reshape(-1, x.shape[2]), np.repeat(cells, len(barycentric)))
        entries = np.ascontiguousarray(values.reshape(*x.shape[:2], -1).T)
        return 1 / entries[_diagonal(len(entries))] if self.is_inverse else entries

    def bounded(self, low: Floats, high: Floats, cells: Ints, span: Floats) -> SizeBounds:
        """What is certain on the boxes from `low` to `high` (n, d). It is infinite at a pole or a Python function."""
        bounds = self.expression.bounds(low, high, cells, span)
        if self.is_inverse:
            rows = _diagonal(len(bounds.low))
            diagonal = Enclosure(bounds.low[rows], bounds.high[rows], bounds.roughness[rows])
            bounds = IntervalArithmetic(span).inverse(diagonal)
        return SizeBounds(bounds.least_size.max(axis=0), bounds.largest_size.max(axis=0), bounds.roughness.max(axis=0))


def _diagonal(num_entries: int) -> slice:
    """The diagonal among the entries of a square matrix."""
    return slice(None, None, round(num_entries**0.5) + 1)


def probe_points(num_corners: int, outward: float = _NEAR_CORNERS) -> Floats:
    """(corners + 1, corners): the centroid of a simplex, then a point `outward` of the way to each corner."""
    return np.vstack([np.zeros(num_corners), outward * (np.eye(num_corners) - 1 / num_corners)]) + 1 / num_corners


def sampled_bounds(entries: Floats) -> tuple[SizeBounds, Ints, Floats]:
    """What the `entries` (entries, q, n) at the `probe_points` of n simplices suggest.

    Also returns which of the q samples stands out most on each simplex, and the size of the data there.
    """
    ranges = entries.max(axis=1) - entries.min(axis=1)
    bends = abs(entries[:, 1:].sum(axis=1) - (entries.shape[1] - 1) * entries[:, 0])
    roughness = np.where(bends > _SMOOTH_BEND * ranges, np.minimum(bends, ranges), 0).max(axis=0)
    sizes = abs(entries).max(axis=0)
    least, largest, mean = sizes.min(axis=0), sizes.max(axis=0), sizes.mean(axis=0)
    outstanding_sizes = np.where(largest - mean > mean - least, largest, least)
    return SizeBounds(least, largest, roughness), (sizes == outstanding_sizes).argmax(axis=0), outstanding_sizes


def surprises(sizes: Floats, least: Floats, largest: Floats) -> Floats:
    """By how much `sizes` lie further from a range of samples than a smooth function would. Negative if they do not."""
    # A smooth function leaves the range of its samples by about that range again.
    return abs(sizes - (least + largest) / 2) - 2 * (largest - least)


class Survey(NamedTuple):
    """An integrand on all of some `Simplices`."""

    integrand: Integrand
    bounds: SizeBounds
    #: For a Python function.
    landmarks: Landmarks | None = None

    def narrow_cells(self, mesh: Mesh) -> Ints:
        """The cells in which the data exceed what fills any cell nearby. An interface of wide parts has none."""
        rough = np.flatnonzero(self.bounds.roughness)
        filling = self.bounds.largest.copy()
        entries = self.integrand.entries(mesh.points[mesh.cells[rough]], probe_points(mesh.dim + 1), rough)
        filling[rough] = sampled_bounds(entries)[0].least
        neighbours = np.where(mesh.neighbours[rough] < 0, rough[:, None], mesh.neighbours[rough])
        # So many steps across facets lead about three cells away, past those whose boxes an interface cuts.
        for _ in range(2 * mesh.dim + 2):
            filling[rough] = np.maximum(filling[rough], filling[neighbours].max(axis=1))
        return rough[self.bounds.largest[rough] > _NARROW_FACTOR * filling[rough]]


def survey(integrand: Integrand, simplices: Simplices) -> Survey | None:
    """Where `integrand` is rough on `simplices`, or None if it is smooth on all of them."""
    if integrand.expression.is_piecewise_polynomial or simplices.dim == 0:
        return None
    if integrand.expression.has_python_function:
        found = _sampled_survey(integrand, simplices)
    else:
        found = Survey(integrand, _bounds_by_runs(integrand, simplices))
    return found if found.bounds.roughness.any() else None


def _bounds_by_runs(integrand: Integrand, simplices: Simplices) -> SizeBounds:
    """The bounds on each simplex. Where a whole run of neighbours is smooth enough, they are those of the run."""
    mesh = simplices.mesh
    count = len(simplices.cells)
    table = np.empty((3, count))

    def bounded(boxes: Floats, rows: Ints, span: Floats) -> SizeBounds:
        low, high = np.hsplit(boxes, 2)
        return integrand.bounded(low, high, simplices.cells[rows], span)

    def drop_negligible_roughness() -> None:
        least, _, roughness = table
        roughness[roughness * simplices.volumes <= integrand.negligible_share * (least @ simplices.volumes)] = 0

    doubtful = np.arange(count)
    if count > _RUN**2 and simplices.dim == mesh.dim:
        regions = integrand.expression.regions()
        along_curve = [cells[np.argsort(mesh.sorted.cell_rank[cells])] for cells in regions] or [mesh.sorted.cell_order]
        # The last run of each region is filled up with its last cell.
        run_cells = np.vstack(
            [np.pad(cells, (0, -len(cells) % _RUN), "edge").reshape(-1, _RUN) for cells in along_curve]
        )
        boxes = bounding_boxes(mesh.points, simplices.nodes.take(run_cells, axis=0).reshape(len(run_cells), -1))
        on_runs = bounded(boxes, run_cells[:, 0], simplices.span[run_cells].min(axis=1))
        for row, values in zip(table, on_runs, strict=True):
            row[run_cells] = values[:, None]
        drop_negligible_roughness()
        doubtful = np.flatnonzero(table[2])
    for batch in batches(len(doubtful), simplices.nodes.shape[1] * mesh.dim):
        rows = doubtful[batch]
        table[:, rows] = bounded(bounding_boxes(mesh.points, simplices.nodes[rows]), rows, simplices.span[rows])
    drop_negligible_roughness()
    return SizeBounds(*table)


def _sampled_survey(integrand: Integrand, simplices: Simplices) -> Survey:
    """The bounds that samples suggest, on pieces of about equal volume. Beside a rough simplex all are rough."""
    dim = simplices.dim
    wanted_pieces = SAMPLED_PIECES[min(dim, 3)] * simplices.volumes / simplices.volumes.sum()
    halvings = np.rint(np.log2(wanted_pieces) / dim).clip(0).astype(int)
    least, largest, roughness = table = np.zeros((3, len(halvings)))
    total = 0.0
    # Each entry has the simplices of some landmarks, and then the four arrays of their `Landmarks`.
    rough_pieces: list[tuple[Ints, Floats, Floats, Floats, Floats]] = []
    for times in np.flatnonzero(np.bincount(halvings)).tolist():
        chosen = np.flatnonzero(halvings == times)
        pattern = _sampling_pattern(dim + 1, times)
        num_pieces = 2 ** (dim * times)
        for batch in batches(len(chosen), len(pattern) * simplices.mesh.dim):
            rows = chosen[batch]
            corners = simplices.mesh.points.take(simplices.nodes[rows], axis=0)
            entries = integrand.entries(corners, pattern, simplices.cells[rows])
            # A column for each piece: the first of every simplex, then the second, and so on.
            bounds, outstanding, sizes = sampled_bounds(entries.reshape(len(entries), dim + 2, -1))
            least[rows] = bounds.least.reshape(num_pieces, -1).min(axis=0)
            largest[rows] = bounds.largest.reshape(num_pieces, -1).max(axis=0)
            volumes = np.tile(simplices.volumes[rows] / num_pieces, num_pieces)
            total += volumes @ bounds.least

            rough = np.flatnonzero(bounds.roughness)
            piece, simplex = np.divmod(rough, len(rows))
            points = np.einsum("nk,nkd->nd", pattern[outstanding[rough] * num_pieces + piece], corners[simplex])
            rough_pieces.append((rows[simplex], points, sizes[rough], bounds.roughness[rough], volumes[rough]))

    piece_volumes = simplices.volumes / 2 ** (dim * halvings)
    for foreign in integrand.expression.foreign_meshes():
        owners, points, volumes = _in_smaller_cells(foreign, simplices, piece_volumes)
        if len(owners):
            sizes = abs(integrand.entries(points[:, None], np.ones((1, 1)), simplices.cells[owners])).max(axis=(0, 1))
            amounts = surprises(sizes, least[owners], largest[owners])
            rough_pieces.append((owners, points, sizes, amounts, volumes))
            np.maximum.at(largest, owners[amounts > 0], sizes[amounts > 0])

    owners, *columns = map(np.concatenate, zip(*rough_pieces, strict=True))
    landmarks = Landmarks(*columns)
    negligible = integrand.negligible_share * total
    matters = landmarks.roughness * landmarks.volumes > negligible
    np.maximum.at(roughness, owners[matters], landmarks.roughness[matters])
    roughness[_beside(simplices, owners[matters]) & (roughness == 0)] = roughness.max()
    return Survey(integrand, SizeBounds(*table), landmarks.heaviest(negligible))


def _in_smaller_cells(
    foreign: Mesh | CellMesh, simplices: Simplices, piece_volumes: Floats
) -> tuple[Ints, Floats, Floats]:
    """A point for each cell of another mesh that could hide between the samples of pieces with these volumes, (n,).

    Returns the simplex (m,) of each point, the points (m, d), and about the volumes (m,) that they stand for.
    """
    mesh = simplices.mesh
    nodes = np.where(foreign.cells < 0, foreign.cells[:, :1], foreign.cells)
    low, high = np.hsplit(bounding_boxes(foreign.points, nodes), 2)
    # The thinnest sides of its box count, as a thin cell hides as well as a small one.
    volumes = np.sort(high - low, axis=1)[:, : simplices.dim].prod(axis=1) / factorial(simplices.dim)
    small = np.flatnonzero(volumes < _SMALL_CELL * piece_volumes.max())
    cells, barycentric = mesh.locate(foreign.points[nodes[small]].mean(axis=1))

    # A cell may have several of the facets. Each point moves onto them, away from the opposite corner.
    found, rows = _matches(cells, simplices.cells)
    is_corner = (mesh.cells[cells[found], :, None] == simplices.nodes[rows, None]).any(axis=2)
    weights = barycentric[found].clip(EPS) * is_corner
    points = points_in_cells(mesh, cells[found], weights / weights.sum(axis=1, keepdims=True))
    return rows, points, volumes[small[found]]


def _matches(first: Ints, second: Ints) -> tuple[Ints, Ints]:
    """All pairs (i, j) with first[i] == second[j]."""
    order = np.argsort(second)
    starts, stops = np.searchsorted(second, [first, first + 1], sorter=order)
    matches = Ragged.of(stops - starts, order[runs(starts, stops - starts)])
    return matches.owners, matches.items


def _beside(simplices: Simplices, rows: Ints) -> Bools:
    """(n,): whether each simplex shares a node with one of `rows`."""
    if not len(rows):
        return np.zeros(len(simplices.nodes), bool)
    return np.isin(simplices.nodes, simplices.nodes[rows]).sum(axis=1) > 0


@cache
def _sampling_pattern(num_corners: int, halvings: int) -> Floats:
    """((corners + 1) · pieces, corners): the first probe point of each piece of a halved simplex, then the second..."""
    pieces = np.eye(num_corners)[None]
    for _ in range(halvings):
        pieces = (child_corners(num_corners) @ pieces[:, None]).reshape(-1, num_corners, num_corners)
    # Halfway to the corners, the points of all pieces together are spread about evenly. Each piece's are shifted at
    # random, since a thin strip could pass between the lines of a lattice.
    shifts = (np.random.default_rng(0).dirichlet(np.ones(num_corners), len(pieces)) - 1 / num_corners) / 4
    points = (probe_points(num_corners, 0.5) + shifts[:, None]) @ pieces
    return frozen(points.swapaxes(0, 1).reshape(-1, num_corners))
