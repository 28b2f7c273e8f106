"""`chart.contains` in the array operations of the evaluation plan, at a cost that does not grow with the mesh.

As in `network.plan.location.tables`, y is the input in the mesh's m coordinates. It may be off the mesh by its *slack*
along each axis, which is ROUNDINGS_OFF · precision · max(|y_j|, extents[j]).
"""

from functools import reduce
from operator import add, and_, mul
from typing import NamedTuple

import numpy as np

from fem2relu.backends.outline import CurvedSides, DomainOutline
from fem2relu.geometry.boxes import bounding_boxes, widened
from fem2relu.geometry.mapped_cells import MappedCells
from fem2relu.geometry.polytopes import Polytopes
from fem2relu.geometry.sorted_mesh import ROUNDINGS_OFF, SortedMesh
from fem2relu.network.index import AnyChart
from fem2relu.network.plan.location import Locator, find_cells
from fem2relu.network.plan.location.cells import placed
from fem2relu.network.plan.location.cuts import RegionShapes
from fem2relu.network.plan.location.derivation import hull_table, region_lists
from fem2relu.network.plan.location.lookup import by_list_size, dot, in_mesh, leaf_at, leaves_where, listed
from fem2relu.network.plan.location.overlaps import hull_planes
from fem2relu.network.plan.location.tables import BoxLists
from fem2relu.network.plan.operations import Array, Operations
from fem2relu.network.tent_chart import TentChart
from fem2relu.support.arrays import EPS, Floats, Ints

_FLOAT32 = float(np.finfo(np.float32).eps)
# The sides of pieces are only known to a few roundings.
_LEAST_PIECE_PRECISION = 4 * EPS
# What a point's list of pieces says before any curved side is looked at.
_OUTSIDE, _IN_CURVED_HULL, _INSIDE = range(3)


class WallSearch(NamedTuple):
    """The boundary facets of a mesh with a margin.

    A point of the margin counts as inside if it is within its slack of a facet's box, and if in that facet's cell each
    λ_k is at least −Σ_j |∂_j λ_k| · slack_j.
    """

    lists: BoxLists
    #: (facets, 2m) and (facets,)
    boxes: Floats
    cells: Ints


class SideSearch(NamedTuple):
    """The curved sides of pieces. With v = y − anchor and z = frame · v, side s has at y the height

    planes[s] · (v, 1) + Σ_t factors[s, t] · Π_a z_a^exponents[a, t].
    """

    #: (pieces, most sides): the curved sides of each piece, filled up with side 0, which is zero everywhere.
    of_pieces: Ints
    #: (pieces, m + axes·m): the anchor, then the rows of the frame.
    frames: Floats
    #: (sides, m + 1), (sides, terms) and (axes, terms)
    planes: Floats
    factors: Floats
    exponents: Ints
    degree: int
    #: About how many numbers the test of one piece holds.
    cost: int


class PieceSearch(NamedTuple):
    """The pieces of a `DomainOutline`. A point is inside if, for one piece, no plane or side is above its *reach*.

    That is the length of its slack, or `most_reach` if that is less.
    """

    lists: BoxLists
    #: As `TentSearch.hulls`.
    hulls: Floats
    #: None if all sides are flat.
    curved: SideSearch | None
    most_reach: float
    #: About how many numbers the test of one hull holds.
    cost: int


class InsideTables(NamedTuple):
    """The tables of `contains`. Without `pieces`, a point is inside if it has a cell of the mesh, or `walls` say so."""

    #: The chart's, less its collars and tents.
    locator: Locator
    walls: WallSearch | None
    pieces: PieceSearch | None
    #: (m,): the sides of the box around the mesh.
    extents: Floats
    #: No point counts as finer than the first precision, and the lists serve none that is coarser than the second.
    finest: float
    coarsest: float


def outline_of(chart: AnyChart, locator: Locator, coarsest: float = _FLOAT32) -> InsideTables:
    """The tables that say which points a chart contains, for points with at least the precision `coarsest`."""
    locator = locator._replace(collars=None, tents=None, has_tents=False, most_overlaps=1)
    low, high = chart.mesh.bounds
    if isinstance(chart, TentChart):
        finest = max(chart.mesh.precision, _LEAST_PIECE_PRECISION)
    else:
        finest = chart.margin.precision if chart.margin else EPS
    coarsest = max(coarsest, finest)
    share = ROUNDINGS_OFF * coarsest
    most_slack = share / (1 - share) * np.max([-low, high, high - low], axis=0)

    walls = pieces = None
    if isinstance(chart, TentChart):
        pieces = _piece_search(chart.mesh, most_slack)
    elif chart.margin:
        walls = _wall_search(chart.mesh, most_slack)
    return InsideTables(locator, walls, pieces, high - low, float(finest), float(coarsest))


def contains(ops: Operations, outline: InsideTables, x: Array, precision: float) -> Array:
    """(n,): whether each of the finite inputs x, (n, d), lies in the mesh, or is off it only by its `precision`."""
    if precision > outline.coarsest:
        raise ValueError(f"These tables serve precisions up to {outline.coarsest:g}. Give outline_of {precision:g}.")
    x = ops.detached(x)
    precision = max(precision, outline.finest)
    if outline.pieces is not None:
        return _in_pieces(ops, outline, outline.pieces, x, precision)
    assert outline.locator.cells is not None
    cells = find_cells(ops, outline.locator, x)
    in_margin = cells >= outline.locator.cells.num_mesh_cells
    inside = (cells >= 0) & ~in_margin
    if outline.walls is None or precision <= EPS:
        return inside
    return inside | _near_walls(ops, outline, outline.walls, x, in_margin, precision)


def _wall_search(mesh: SortedMesh, most_slack: Floats) -> WallSearch:
    boxes = bounding_boxes(mesh.points, mesh.boundary.nodes)
    lists = region_lists(RegionShapes.of_boxes(boxes + np.concatenate([-most_slack, most_slack])))
    return WallSearch(lists, boxes, mesh.boundary.cells.astype(np.int64))


def _piece_search(mesh: MappedCells, most_slack: Floats) -> PieceSearch:
    anchors, hulls, curved, boxes = DomainOutline.of(mesh)
    most_reach = float(mesh.sizes.max())
    reach = min(float(np.linalg.norm(most_slack)), most_reach)
    lists = region_lists(RegionShapes.of_boxes(widened(boxes, reach)))
    table = hull_table(Polytopes(anchors, hulls, boxes))
    return PieceSearch(lists, table, _side_search(anchors, curved) if curved else None, most_reach, 2 * table.shape[1])


def _side_search(anchors: Floats, curved: CurvedSides) -> SideSearch:
    """The sides, with one list of terms for all."""
    sides, places = np.nonzero(curved.factors)
    every_term = np.vstack([np.zeros_like(curved.exponents[0, 0]), curved.exponents[sides, places]])
    exponents, terms = np.unique(every_term, axis=0, return_inverse=True)
    factors = np.zeros((len(curved.factors), len(exponents)))
    factors[sides, terms.ravel()[1:]] = curved.factors[sides, places]
    return SideSearch(
        of_pieces=curved.of_pieces.astype(np.int64),
        frames=np.hstack([anchors, curved.frames.reshape(len(anchors), -1)]),
        planes=curved.planes,
        factors=factors,
        exponents=np.ascontiguousarray(exponents.T, np.int64),
        degree=int(exponents.max()),
        cost=(len(exponents) + 8) * (2 * curved.of_pieces.shape[1] + 3),
    )


def _slack(ops: Operations, outline: InsideTables, y: list[Array], precision: float) -> list[Array]:
    sizes = [ops.maximum(ops.apply("abs", column), outline.extents[j]) for j, column in enumerate(y)]
    return [ROUNDINGS_OFF * precision * size for size in sizes]


def _any(ops: Operations, masks: Array) -> Array:
    """(n,): whether a row of (n, k) has a true entry."""
    return ops.reduce("max", ops.to_index(masks), 1) > 0


def _near_walls(
    ops: Operations, outline: InsideTables, walls: WallSearch, x: Array, among: Array, precision: float
) -> Array:
    """(n,): whether each input is marked by `among`, and within its slack of the boundary."""
    locator = outline.locator
    dim = outline.locator.dim
    assert locator.cells is not None
    walk = locator.cells.walk

    def near(width: int, x: Array, leaves: Array) -> Array:
        y = [column[:, None] for column in in_mesh(ops, locator, x)]
        slack = _slack(ops, outline, y, precision)
        facets, is_listed = listed(ops, walls.lists, leaves, width)
        bounds = ops.take_columns(walls.boxes, facets)
        tests = [(bounds[j] <= y[j] + slack[j]) & (y[j] - slack[j] <= bounds[dim + j]) for j in range(dim)]
        cells = ops.take(walls.cells, facets)
        slopes = [ops.apply("abs", column) for column in ops.take_columns(walk.maps, cells)[: (dim + 1) * dim]]
        for k, coordinate in enumerate(placed(ops, walk, y, cells)[0]):
            tests.append(coordinate >= -dot(slopes[k * dim : (k + 1) * dim], slack))
        return ops.to_index(_any(ops, reduce(and_, tests, is_listed)))

    leaves = leaves_where(ops, locator, walls.lists, x, among)
    return by_list_size(ops, walls.lists, near, x, leaves, ops.full([ops.length(x)], 0), 3 * locator.cell_cost) > 0


def _in_pieces(ops: Operations, outline: InsideTables, search: PieceSearch, x: Array, precision: float) -> Array:
    """(n,): whether each input is within its reach of a piece."""
    lists = search.lists
    curved = search.curved

    def is_within_reach(heights: Array, y: list[Array]) -> Array:
        # In units of the most reach, the squares neither overflow nor vanish.
        slack = [each / search.most_reach for each in _slack(ops, outline, y, precision)]
        heights = ops.clip(heights / search.most_reach, 0.0, 2.0)
        return heights * heights <= ops.clip(dot(slack, slack), None, 1.0)

    def in_hulls(width: int, y: list[Array], leaves: Array) -> tuple[Array, Array]:
        y = [column[:, None] for column in y]
        pieces, is_listed = listed(ops, lists, leaves, width)
        return pieces, is_listed & is_within_reach(reduce(ops.maximum, hull_planes(ops, search.hulls, y, pieces)), y)

    def by_hulls(width: int, x: Array, leaves: Array) -> Array:
        pieces, holds = in_hulls(width, in_mesh(ops, outline.locator, x), leaves)
        if curved is None:
            return _INSIDE * ops.to_index(_any(ops, holds))
        is_flat = ops.take(curved.of_pieces[:, 0], pieces) < 1
        return ops.reduce("max", ops.to_index(holds) + ops.to_index(holds & is_flat), 1)

    def by_sides(x: Array, leaves: Array) -> Array:
        assert curved is not None
        y = in_mesh(ops, outline.locator, x)
        pieces, holds = in_hulls(lists.longest, y, leaves)
        owners = ops.arange(ops.length(x))[:, None] + 0 * pieces
        pairs = ops.chosen(ops.reshape(holds, [-1]))
        pieces, holds, owners = (ops.take(ops.reshape(each, [-1]), pairs) for each in (pieces, holds, owners))
        y = [ops.take(column, owners) for column in y]
        holds = holds & is_within_reach(_highest_side(ops, curved, y, pieces, holds), y)
        counts = ops.add_at(ops.length(x), owners, ops.where(holds, ops.full([ops.length(owners)], 1.0), 0.0))
        return _INSIDE * ops.to_index(counts > 0.0)

    leaves = leaf_at(ops, lists, in_mesh(ops, outline.locator, x))
    states = by_list_size(ops, lists, by_hulls, x, leaves, ops.full([ops.length(x)], _OUTSIDE), search.cost)
    if curved is not None:
        in_doubt = (states > _OUTSIDE) & (states < _INSIDE)
        states = ops.where_needed(in_doubt, by_sides, [x, leaves], states, lists.longest * (search.cost + curved.cost))
    return states > _IN_CURVED_HULL


def _highest_side(ops: Operations, curved: SideSearch, y: list[Array], pieces: Array, in_hull: Array) -> Array:
    """(p,): the greatest height of a curved side of each piece at its point, if that is `in_hull`."""
    dim = len(y)
    columns = ops.take_columns(curved.frames, pieces)
    # Far from its piece, a polynomial could overflow.
    offsets = [ops.where(in_hull, column - anchor, 0.0) for column, anchor in zip(y, columns[:dim], strict=True)]
    along_axes = []
    for axis, at in enumerate(range(dim, len(columns), dim)):
        z = dot(columns[at : at + dim], offsets)[None, :]
        powers = [ops.full([1, ops.length(pieces)], 1.0)]
        for _ in range(curved.degree):
            powers.append(powers[-1] * z)
        along_axes.append(ops.take(ops.concatenate(powers, 0), curved.exponents[axis]))
    monomials = ops.transpose(reduce(mul, along_axes))

    sides = ops.take(curved.of_pieces, pieces)
    *slopes, constants = ops.take_columns(curved.planes, sides)
    higher = ops.reduce("sum", ops.take(curved.factors, sides) * monomials[:, None, :], 2)
    parts = dot(slopes, [offset[:, None] for offset in offsets]), constants, higher
    return ops.reduce("max", reduce(add, parts), 1)
