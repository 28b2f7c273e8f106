"""A network's arrays in the order in which the loops of `runtime/` read them. Those files describe each field."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fem2relu.backends.containment import InsideTables, outline_of
from fem2relu.network.activations import parse_activation
from fem2relu.network.index import AnyChart
from fem2relu.network.network import Network
from fem2relu.network.plan.location import Locator
from fem2relu.network.plan.tables import CELLS, OVERLAPS, SHARED, EvaluationPlan, NeuronGroup, PlanChart
from fem2relu.support.arrays import EPS, Floats, Ints, offsets, runs

#: The numbers that the inner loops take at once, so that a compiler can use SIMD.
LANES = 8


class DenseLayer(NamedTuple):
    """A full matrix, inputs by neurons, with the neurons filled up to a multiple of LANES."""

    inputs: int
    width: int
    kind: int
    order: int
    weights: Floats
    bias: Floats


class DenseLayers(NamedTuple):
    """All layers of a network that is `info.dense`."""

    layers: tuple[DenseLayer, ...]

    @classmethod
    def of(cls, net: Network) -> "DenseLayers":
        """In the network's own number type."""
        layers = []
        for weight, bias, activation in net.layers:
            spare = -len(bias) % LANES
            weights = np.pad(weight.T.astype(net.info.dtype).toarray(), [(0, 0), (0, spare)])
            padded_bias = np.pad(bias.astype(net.info.dtype), (0, spare))
            layers.append(
                DenseLayer(len(weights), len(padded_bias), *parse_activation(activation), weights, padded_bias)
            )
        return cls(tuple(layers))


class ChartOutlines(NamedTuple):
    """What tells the points inside each chart's mesh."""

    charts: tuple[InsideTables, ...]

    @classmethod
    def of(cls, charts: Sequence[AnyChart], locators: Sequence[Locator]) -> "ChartOutlines":
        """For points in float64. Walls matter only if the mesh's own file was less precise."""
        outlines = (outline_of(chart, locator, EPS) for chart, locator in zip(charts, locators, strict=True))
        return cls(tuple(each._replace(walls=None) if each.finest <= EPS else each for each in outlines))


class RegionTerms(NamedTuple):
    """`OwnTerms` whose sources are places among all neurons of one owner."""

    reads_shared: bool
    starts: Ints
    targets: Ints
    sources: Ints
    weights: Floats


class RegionSums(NamedTuple):
    """`AddedTerms`, with the owner and the places of the group that adds them."""

    owner: int
    first: int
    width: int
    rows: Ints
    targets: Ints
    weights: Floats
    terms: int


class NeuronStage(NamedTuple):
    """A `NeuronGroup` whose sources are places among all neurons of one owner, and whose rows are not filled up."""

    owner: int
    first: int
    width: int
    kind: int
    order: int
    steps: Floats | None
    bias: Floats | None
    masks: Ints | None
    starts: Ints
    sources: Ints
    weights: Floats
    added: tuple[RegionSums, ...]
    own: tuple[RegionTerms, ...]
    pieces: Floats | None


class StagedPlan(NamedTuple):
    """An `EvaluationPlan` with a stage for each group after that of the inputs."""

    charts: tuple[PlanChart, ...]
    stages: tuple[NeuronStage, ...]
    pieces: Floats | None
    cell_palettes: Ints
    overlap_palettes: Ints
    #: The places of all shared groups, and of those of the larger family.
    shared_width: int
    own_width: int

    @classmethod
    def of(cls, plan: EvaluationPlan) -> "StagedPlan":
        widths = dict.fromkeys((SHARED, CELLS, OVERLAPS), 0)
        firsts = []
        for group in plan.groups:
            firsts.append(widths[group.owner])
            widths[group.owner] += group.width
        stages = tuple(_stage(plan.groups, firsts, number) for number in range(1, len(firsts)))
        own_width = max(1, widths[CELLS], widths[OVERLAPS])
        return cls(plan.charts, stages, plan.pieces, *plan.palettes, widths[SHARED], own_width)


def _stage(groups: tuple[NeuronGroup, ...], firsts: list[int], number: int) -> NeuronStage:
    """One of the groups, each of which has its places from its entry of `firsts` on."""
    group = groups[number]

    def places(reads: tuple[int, ...]) -> Ints:
        return runs(np.array([firsts[read] for read in reads]), np.array([groups[read].width for read in reads]))

    sources = np.zeros((group.width, 0), int)
    weights = np.zeros((group.width, 0))
    if group.fixed:
        sources = places(group.fixed.reads)[group.fixed.sources.T]
        weights = group.fixed.weights.T
    is_term = weights != 0
    added = tuple(
        RegionSums(groups[source].owner, firsts[source], groups[source].width, rows, targets, factors, targets.shape[1])
        for source, rows, targets, factors in group.added
    )
    own = tuple(
        RegionTerms(
            groups[each.reads[0]].owner == SHARED,
            each.starts,
            each.targets,
            places(each.reads)[each.sources],
            each.weights,
        )
        for each in group.own
    )
    return NeuronStage(
        owner=group.owner,
        first=firsts[number],
        width=group.width,
        kind=group.kind,
        order=group.order,
        steps=group.steps,
        bias=group.bias,
        masks=group.masks,
        starts=offsets(is_term.sum(axis=1)),
        sources=sources[is_term],
        weights=weights[is_term],
        added=added,
        own=own,
        pieces=group.pieces,
    )
