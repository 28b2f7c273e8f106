"""From a chart to its `Locator`."""

import numpy as np

from fem2relu.geometry.boxes import bounding_boxes
from fem2relu.geometry.polytopes import Polytopes
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.network.chart import Chart
from fem2relu.network.index import AnyChart
from fem2relu.network.plan.location.box_lists import lists_over
from fem2relu.network.plan.location.cuts import RegionShapes
from fem2relu.network.plan.location.guesses import planned_walk
from fem2relu.network.plan.location.tables import (
    BoxLists,
    CellSearch,
    CellWalk,
    CollarSearch,
    InputMap,
    Locator,
    TentSearch,
)
from fem2relu.network.tent_chart import SUPPORT
from fem2relu.support.arrays import EPS, Floats, Ints
from fem2relu.support.jit import StaticDim, kernel

# A point may be off its cell by this share of the cell's coordinates, and λ_k is computed to this share of its terms.
_ROUNDING = 8 * EPS
# A walk ends in the margin only this many allowances inside a cell.
_MARGIN_ALLOWANCES = 16
# However few the boxes, their lists may take this many items.
_LEAST_ROOM = 1 << 14


def locator_of(chart: AnyChart) -> Locator:
    """The tables that locate points in the index regions of a chart."""
    dim = chart.mesh.dim
    cells = collars = tents = None
    if isinstance(chart, Chart):
        cells = _cell_search(chart)
        if len(chart.collars):
            collars = CollarSearch(
                region_lists(RegionShapes.of_boxes(chart.collars)), np.ascontiguousarray(chart.collars)
            )
    if chart.tents:
        lists = region_lists(RegionShapes.of_polytopes(chart.tents, SUPPORT))
        tents = TentSearch(lists, hull_table(chart.tents), len(collars.boxes) if collars else 0)

    grids = [part.lists.grid for part in (cells, collars, tents) if part]
    far = 2 * max(abs(np.array([grid.low, grid.low + grid.shape / grid.scale])).max() for grid in grids)
    most_overlaps = max(1, sum(part.lists.longest for part in (collars, tents) if part))
    return Locator(
        dim=dim,
        embedding=_input_map(*chart.embedding) if chart.embedding else None,
        far=float(far),
        cells=cells,
        collars=collars,
        tents=tents,
        num_cells=len(cells.allowances) if cells else 0,
        has_tents=tents is not None,
        most_overlaps=most_overlaps,
        cell_cost=(dim + 3) ** 2 if cells else 1,
        overlap_cost=most_overlaps * (4 + (tents.hulls.shape[1] + 3 * dim if tents else 2 * dim)),
    )


def region_lists(shapes: RegionShapes) -> BoxLists:
    """The lists for regions that overlap, of which the longest is as short as their memory allows."""
    count, _, dim = shapes.corners.shape
    # So many boxes meet at a corner of a grid.
    short = 2 ** min(dim, 3)
    return lists_over(shapes, 2 * count, short, _LEAST_ROOM + 8 * short * count, level=True)


def hull_table(polytopes: Polytopes) -> Floats:
    """The polytopes in the layout of `TentSearch.hulls`."""
    return np.hstack([polytopes.anchors, polytopes.hulls.reshape(len(polytopes), -1)])


def _input_map(matrix: Floats, offset: Floats) -> InputMap:
    largest = float(np.finfo(float).max / 2 / max(1.0, abs(matrix).sum(axis=1).max()))
    return InputMap(np.array(matrix, order="C"), np.array(offset), np.linalg.pinv(matrix).copy(), largest)


def _cell_search(chart: Chart) -> CellSearch:
    """The tables of the cells of a mesh, and then of its margin."""
    parts = [(chart.mesh, chart.clearances), *([chart.margin[:2]] if chart.margin else [])]
    meshes = [mesh for mesh, _ in parts]
    dim = chart.mesh.dim
    own = len(chart.mesh.cells)
    count = sum(len(mesh.cells) for mesh in meshes)
    boxes = np.concatenate([bounding_boxes(mesh.points, mesh.cells) for mesh in meshes])
    maps = np.empty((count, (dim + 2) * dim + 1))
    allowances = np.empty((count, dim + 1))
    interiors = np.empty((count, dim + 1))
    for (mesh, clearances), rows in zip(parts, (slice(own), slice(own, None)), strict=False):
        given = mesh.points, mesh.cells, mesh.maps, chart.past_ramps(clearances)
        _fill_rows(*given, boxes[rows], maps[rows], allowances[rows], interiors[rows], mesh.static_dim)
    maps[own:, -1] = _MARGIN_ALLOWANCES * allowances[own:].max(axis=1)

    # These lists are seldom read, so they may be long. The boxes of a simplex mesh overlap more in each dimension.
    cells_per_bucket = 1.6 * 5 ** (dim - 1)
    short = 6 * 7 ** (dim - 1)
    most_items = _LEAST_ROOM + 2 * dim**2 * count
    lists = lists_over(RegionShapes.of_boxes(boxes), count / cells_per_bucket, short, most_items)
    centres = chart.mesh.maps[:, -1] + interiors[:own, :dim]
    walk, guesses = planned_walk(chart.mesh, CellWalk(maps, _neighbours(meshes), 0, 0), centres, boxes, lists.usual)
    return CellSearch(walk, guesses, lists, allowances, interiors, own)


def _neighbours(meshes: list[SortedMesh]) -> Ints:
    """`CellWalk.neighbours` for a mesh and perhaps its margin, which are joined where they have the same facet."""
    neighbours = np.concatenate([mesh.neighbours for mesh in meshes], dtype=np.int64)
    own = len(meshes[0].cells)
    neighbours[own:] += own
    cells = np.concatenate([mesh.boundary.cells + own * number for number, mesh in enumerate(meshes)])
    corners = np.concatenate([mesh.boundary.corners for mesh in meshes])
    neighbours[cells, corners] = cells

    # The sorted coordinates of a facet's corners do not depend on their order. A false match only misleads a walk.
    places = np.concatenate([np.sort(mesh.points[mesh.boundary.nodes], axis=1) for mesh in meshes])
    places = places.reshape(len(cells), -1)
    order = np.argsort((places * np.random.default_rng(0).random(places.shape[1])).sum(axis=1))
    pairs = np.flatnonzero((places[order[1:]] == places[order[:-1]]).all(axis=1))
    for one, other in (order[pairs], order[pairs + 1]), (order[pairs + 1], order[pairs]):
        neighbours[cells[one], corners[one]] = cells[other]
    return neighbours


@kernel
def _fill_rows(
    points: Floats,
    cells: Ints,
    mesh_maps: Floats,
    clearances: Floats,
    boxes: Floats,
    maps: Floats,
    allowances: Floats,
    interiors: Floats,
    static_dim: StaticDim,
) -> None:
    """Fill in each cell's row of `maps`, `allowances` and `interiors`, and widen its bounding box by rounding."""
    dim = len(static_dim)
    for cell in range(len(cells)):
        least_rounding = np.inf
        interiors[cell, dim] = 0.0
        for k in range(dim + 1):
            # The sizes of the terms that rounding acts on: in the sum for λ_k, and in the point's own coordinates.
            of_sum = 0.0
            of_point = 0.5
            for j in range(dim):
                low, high = boxes[cell, j], boxes[cell, dim + j]
                maps[cell, k * dim + j] = mesh_maps[cell, k, j]
                of_sum += abs(mesh_maps[cell, k, j]) * (high - low)
                of_point += abs(mesh_maps[cell, k, j]) * max(-low, high)
            allowances[cell, k] = _ROUNDING * max(of_sum, of_point)
            least_rounding = min(least_rounding, _ROUNDING * of_sum)
            interiors[cell, dim] = max(interiors[cell, dim], clearances[cells[cell, k]])
        maps[cell, (dim + 2) * dim] = -least_rounding

        size = 0.0
        for j in range(dim):
            corner = mesh_maps[cell, dim + 1, j]
            maps[cell, (dim + 1) * dim + j] = corner
            edges = 0.0
            for k in range(1, dim + 1):
                edges += points[cells[cell, k], j] - corner
            interiors[cell, j] = edges / (dim + 1)
            size = max(size, -boxes[cell, j], boxes[cell, dim + j])
        for j in range(dim):
            boxes[cell, j] -= _ROUNDING * size
            boxes[cell, dim + j] += _ROUNDING * size
