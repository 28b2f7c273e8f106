"""The evaluation program: from points to outputs, in the `Operations` of any array library.

Every point pays for its cells and for one tent. The few that lie in a collar, or in several tents, are computed again
with all their index regions.
"""

from collections.abc import Sequence
from functools import partial

from fem2relu.network.plan.location import find_cells, moved_inward, overlapping
from fem2relu.network.plan.neurons import RegionPairs, affine_values, run_groups
from fem2relu.network.plan.operations import Array, Operations
from fem2relu.network.plan.tables import CELLS, OVERLAPS, EvaluationPlan

# In place of a point's one overlapping region, which is 0 for none.
_SEVERAL = -1


def evaluate(ops: Operations, plan: EvaluationPlan, x: Array, *, differentiable: bool = False) -> Array:
    """(n, k): the outputs at the finite points x, (n, d), of which there is at least one.

    If it is `differentiable`, its derivatives on a face or at a node are those in one adjacent cell. Otherwise they
    may be wrong there, and the values are the same.
    """
    cells = [find_cells(ops, chart.locator, ops.detached(x)) for chart in plan.charts]
    if not differentiable or plan.pieces is not None or not any(chart.locator.num_cells for chart in plan.charts):
        return _outputs(ops, plan, x, cells)

    # On a face many neurons sit at their kinks. So the derivatives are taken a little inside, and the value is mended.
    given = moved = ops.detached(x)
    for chart, own_cells in zip(plan.charts, cells, strict=True):
        moved = moved_inward(ops, chart.locator, moved, own_cells)
    has_moved = ops.reduce("max", ops.apply("abs", moved - given), 1) > 0
    new_cells = cells
    if len(plan.charts) > 1:
        # The move into one chart's cell may have left that of another.
        new_cells = [
            ops.where_needed(has_moved, partial(find_cells, ops, chart.locator), [moved], own, chart.locator.cell_cost)
            for chart, own in zip(plan.charts, cells, strict=True)
        ]
    inside = _outputs(ops, plan, x + (moved - given), new_cells)
    on_faces = ops.where_needed(
        has_moved,
        lambda points, *their_cells: _outputs(ops, plan, points, their_cells),
        [given, *cells],
        ops.detached(inside),
        plan.cost,
    )
    return ops.detached(on_faces) + (inside - ops.detached(inside))


def _outputs(ops: Operations, plan: EvaluationPlan, x: Array, cells: Sequence[Array]) -> Array:
    """(n, k): the outputs at points that lie in these cells, (n,) for each chart, with −1 for none."""
    if not plan.charts:
        return run_groups(ops, plan.groups, x, {})

    def in_all_regions(points: Array, *their_cells: Array) -> Array:
        regions = _overlapping_regions(ops, plan, points, their_cells)
        flat = ops.reshape(regions, (-1,))
        places = ops.chosen(flat > 0)
        pairs = RegionPairs(ops.take(_point_of_each(ops, points, regions.shape[1]), places), ops.take(flat, places))
        of_cells = _cell_pairs(ops, plan, points, their_cells) if plan.in_cells is None else {}
        return run_groups(ops, plan.groups, points, of_cells | {OVERLAPS: pairs})

    only = _only_overlapping_region(ops, plan, x, cells)
    if plan.has_tents:
        pairs = RegionPairs(ops.arange(ops.length(x)), ops.clip(only, 0, None))
        if plan.in_cells is None:
            usual = run_groups(ops, plan.groups, x, _cell_pairs(ops, plan, x, cells) | {OVERLAPS: pairs})
        else:
            palettes = ops.take(plan.in_cells.palettes, pairs.regions)
            usual = run_groups(ops, plan.in_cells.groups, x, {OVERLAPS: pairs}, palettes)
        return ops.where_needed(only == _SEVERAL, in_all_regions, [x, *cells], usual, plan.overlap_cost)

    if plan.in_cells is not None:
        palettes = ops.take(plan.in_cells.palettes, cells[0] + 1)
        usual = run_groups(ops, plan.in_cells.groups, x, _cell_pairs(ops, plan, x, cells), palettes)
    elif plan.pieces is None:
        usual = run_groups(ops, plan.groups, x, _cell_pairs(ops, plan, x, cells))
    else:
        usual = affine_values(ops, plan.pieces, cells[0] + 1, x)
        usual = ops.where_needed(
            cells[0] < 0, lambda points: run_groups(ops, plan.groups, points, {}), [x], usual, plan.cost
        )
    return ops.where_needed(only != 0, in_all_regions, [x, *cells], usual, plan.overlap_cost)


def _only_overlapping_region(ops: Operations, plan: EvaluationPlan, x: Array, cells: Sequence[Array]) -> Array:
    """(n,): the overlapping region that holds each point, 0 if there is none, or _SEVERAL."""

    def search(points: Array, *their_cells: Array) -> Array:
        regions = _overlapping_regions(ops, plan, points, their_cells)
        last = ops.reduce("max", regions, 1)
        return ops.where(ops.reduce("sum", regions, 1) == last, last, _SEVERAL)

    if plan.has_tents:
        return search(x, *cells)
    is_outside = cells[0] < 0
    for own_cells in cells[1:]:
        is_outside = is_outside | (own_cells < 0)
    cost = sum(chart.locator.overlap_cost for chart in plan.charts)
    return ops.where_needed(is_outside, search, [ops.detached(x), *cells], ops.full((ops.length(x),), 0), cost)


def _overlapping_regions(ops: Operations, plan: EvaluationPlan, x: Array, cells: Sequence[Array]) -> Array:
    """(n, most): those of all charts that hold each point, filled up with 0."""
    found = [
        _in_family(ops, overlapping(ops, chart.locator, ops.detached(x), own_cells), chart.first_overlap)
        for chart, own_cells in zip(plan.charts, cells, strict=True)
    ]
    return ops.concatenate(found, 1)


def _cell_pairs(ops: Operations, plan: EvaluationPlan, x: Array, cells: Sequence[Array]) -> dict[int, RegionPairs]:
    """A pair for each point and chart, if the cells have neurons."""
    if not any(group.owner == CELLS for group in plan.groups):
        return {}
    regions = [_in_family(ops, own, chart.first_cell)[:, None] for chart, own in zip(plan.charts, cells, strict=True)]
    return {CELLS: RegionPairs(_point_of_each(ops, x, len(regions)), ops.reshape(ops.concatenate(regions, 1), (-1,)))}


def _in_family(ops: Operations, regions: Array, first: int) -> Array:
    """A locator's numbers, with −1 for none, as those of the family."""
    return ops.where(regions < 0, 0, regions + first)


def _point_of_each(ops: Operations, x: Array, times: int) -> Array:
    """(n × times,): the number of each point, so many times in a row."""
    return ops.reshape(ops.arange(ops.length(x))[:, None] + ops.full((1, times), 0), (-1,))
