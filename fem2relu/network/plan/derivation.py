"""From a network's weights and index to its evaluation plan."""

from weakref import WeakKeyDictionary

import numpy as np

from fem2relu.network.chart import Chart
from fem2relu.network.graph import NeuronGraph
from fem2relu.network.index import AnyChart, Index
from fem2relu.network.network import Network
from fem2relu.network.plan.grouping import GroupBuilder
from fem2relu.network.plan.hat_pieces import hat_pieces
from fem2relu.network.plan.location import locator_of
from fem2relu.network.plan.ownership import (
    ChartRegions,
    OwnNeurons,
    beside_colour_sums,
    listed_neurons,
    marks_by_palette,
    palettes_of,
    shared_units,
    with_ancestors,
)
from fem2relu.network.plan.relabelling import relabelled, without_cells
from fem2relu.network.plan.tables import (
    ANY_PALETTE,
    CELLS,
    OVERLAPS,
    SHARED,
    CellGroups,
    EvaluationPlan,
    NeuronGroup,
    PlanChart,
    in_32_bits,
    with_arrays,
)
from fem2relu.network.shortening import shortened
from fem2relu.network.tent_chart import TentChart
from fem2relu.support.arrays import Ints
from fem2relu.support.ragged import Ragged

# While its terms are summed, each has about this many numbers: places, weights, values and products.
_NUMBERS_PER_TERM = 4
# Looking up weights by palette takes time too, so the groups must shrink to this share of their cost.
_WORTH_RELABELLING = 0.75

# A plan lives as long as its network, so that several exports derive it once.
_plans: WeakKeyDictionary[Network, dict[bool, EvaluationPlan]] = WeakKeyDictionary()


def plan_of(net: Network, *, relabel: bool = False) -> EvaluationPlan:
    """The plan of any network. Without an index all neurons are shared, and a point costs all weights.

    With `relabel` it has `CellGroups`, where those save work.
    """
    relabel = relabel and _has_colours_of_one_family(net)
    plans = _plans.setdefault(net, {})
    if relabel not in plans:
        plans[relabel] = _derived(net, relabel)
    return plans[relabel]


def _derived(net: Network, relabel: bool) -> EvaluationPlan:
    index = net.index or Index.everything(net.hidden.num_neurons)
    pieces = net.pieces
    regions = [_by_family(chart, with_cells=pieces is None) for chart in index.charts]
    groups, palettes, in_cells = _groups_and_palettes(net, index, regions, relabel)

    locators = [with_arrays(locator_of(chart), in_32_bits) for chart in index.charts]
    first_cells = np.cumsum([1, *(each.cells.length for each in regions)]).tolist()
    first_overlaps = np.cumsum([1, *(each.overlaps.length for each in regions)]).tolist()
    charts = tuple(map(PlanChart, locators, first_cells, first_overlaps))

    has_tents = any(locator.has_tents for locator in locators)
    of_one_overlap = _cost(groups, OVERLAPS)
    searches = sum(locator.cell_cost + has_tents * locator.overlap_cost for locator in locators)
    cost = searches + _cost(groups, SHARED) + len(charts) * _cost(groups, CELLS) + has_tents * of_one_overlap
    overlap_cost = cost + sum(locator.overlap_cost + locator.most_overlaps * of_one_overlap for locator in locators)
    if pieces is not None:
        pieces = np.vstack([np.zeros(pieces.shape[1]), pieces])
        cost += pieces.shape[1]
    if in_cells is not None:
        cost += _cost(in_cells.groups, SHARED) - _cost(groups, SHARED)
        groups = without_cells(groups)
    return EvaluationPlan(
        int(net.num_inputs), net.num_outputs, charts, has_tents, groups, pieces, palettes, cost, overlap_cost, in_cells
    )


def _by_family(chart: AnyChart, with_cells: bool) -> ChartRegions:
    """The regions of a chart. Unless `with_cells`, its cells list no blocks."""
    num_cells = chart.num_cells if isinstance(chart, Chart) else 0
    cells = chart.regions.take(np.arange(num_cells)) if with_cells else Ragged.empty(num_cells)
    return ChartRegions(cells, chart.regions.take(np.arange(num_cells, chart.regions.length)))


def _groups_and_palettes(
    net: Network, index: Index, regions: list[ChartRegions], relabel: bool
) -> tuple[tuple[NeuronGroup, ...], tuple[Ints, Ints], CellGroups | None]:
    """Those of a plan for all neurons that these regions list, and for those that are always live."""
    cells = Ragged.stacked([Ragged.empty(1), *(each.cells for each in regions)])
    overlaps = Ragged.stacked([Ragged.empty(1), *(each.overlaps for each in regions)])
    is_used = np.zeros(index.blocks.length, bool)
    is_used[np.concatenate([cells.items, overlaps.items, index.always])] = True
    used = Ragged.of(index.blocks.sizes * is_used, index.blocks.take(np.flatnonzero(is_used)).items)
    # A cell lists the block of its colours last. If a colour has just one node, its sum must stay apart from that hat.
    closed = np.unique(cells.items[cells.starts[1:][cells.sizes > 0] - 1]) if relabel else None
    graph, blocks = shortened(NeuronGraph.of(net.hidden, net.last), used, squares=net.index is not None, closed=closed)
    blocks = blocks.shifted(graph.inputs)
    rows = graph.rows_by_unit()

    is_always_live = np.ones(len(rows.bias), bool)
    is_always_live[graph.inputs : graph.inputs + graph.num_neurons] = False
    is_always_live[blocks.take(index.always).items] = True
    is_shared = shared_units(rows, blocks, regions, is_always_live)
    if relabel and len(cells.items):
        is_shared = shared_units(rows, blocks, regions, is_shared | beside_colour_sums(rows, blocks, is_shared))

    hats = None
    is_of_cells = ~is_shared
    if len(cells.items) and _is_compiled(net, index):
        hats = hat_pieces(rows, blocks, cells, index.hat_chart, is_shared)
    if hats:
        is_of_cells[: hats.end] = hats.is_hat[: hats.end]
    of_cells = listed_neurons(blocks, cells, is_of_cells)
    families = {
        CELLS: OwnNeurons(of_cells, np.ones(len(of_cells.items), bool)),
        OVERLAPS: with_ancestors(listed_neurons(blocks, overlaps, ~is_shared), rows, is_shared),
    }

    # A collar box lists the blocks of several sets of colours.
    has_colours = np.full(cells.length + overlaps.length, _is_compiled(net, index))
    has_colours[cells.length :] &= any(isinstance(chart, TentChart) for chart in index.charts)
    palettes, masks = palettes_of(blocks, Ragged.stacked([cells, overlaps]), has_colours, is_shared)
    masks[is_always_live] = ANY_PALETTE
    builder = GroupBuilder(rows, graph.inputs, graph.num_outputs, is_shared, masks, families, hats)
    groups = builder.groups()
    in_cells = None
    if relabel and (hats or isinstance(index.charts[0], TentChart)):
        # The shared units before the hats only carry x, and each cell lists them in a block of its own.
        is_common = is_always_live | (np.arange(len(is_shared)) < (hats.end if hats else 0))
        cell_palettes, marks = marks_by_palette(blocks, cells if hats else overlaps, is_shared & ~is_common)
        needs = {n: marks[:, units].toarray() | is_common[units] for n, units in builder.shared_units().items()}
        narrow = relabelled(groups, needs, cell_palettes, CELLS if hats else OVERLAPS)
        if _cost(narrow, SHARED) <= _WORTH_RELABELLING * _cost(groups, SHARED):
            in_cells = CellGroups(narrow, in_32_bits(cell_palettes))
    return groups, (palettes[: cells.length], palettes[cells.length :]), in_cells


def _has_colours_of_one_family(net: Network) -> bool:
    """Whether it was compiled on tents alone, or on hats alone at a degree above 1."""
    if net.index is None or not _is_compiled(net, net.index) or net.pieces is not None:
        return False
    (chart,) = net.index.charts
    return isinstance(chart, TentChart) or (net.info.degree != 1 and not chart.tents)


def _is_compiled(net: Network, index: Index) -> bool:
    """Whether it stands for a finite-element function on the one chart of its index."""
    return net.info.degree is not None and len(index.charts) == 1 and index.charts[0].embedding is None


def _cost(groups: tuple[NeuronGroup, ...], owner: int) -> int:
    """About how many numbers the groups of this owner hold for a point or a pair: their values, and the longest sum."""
    owned = [group for group in groups if group.owner == owner]
    terms = [group.fixed.sources.size for group in owned if group.fixed]
    terms += [own.most for group in owned for own in group.own]
    for group in groups:
        terms += [
            each.rows.shape[1] * each.weights.shape[1] for each in group.added if groups[each.source].owner == owner
        ]
    return sum(group.width for group in owned) + _NUMBERS_PER_TERM * max(terms, default=0)
