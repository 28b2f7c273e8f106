"""The arrays of an evaluation plan.

The neurons of the shortened network are of two sorts. The few *shared* ones, such as the outputs, colour sums and their
products, are computed at every point. Each of the others is an *own* neuron of some index regions, and is computed
once for each *pair* of a point and such a region that holds it. Own neurons add their terms to the shared ones.

Index regions come in two *families*. A point lies in at most one *cell* of each chart, and in any number of the
*overlapping* regions, which are collar boxes and tents. Each family numbers its regions from 1, chart after chart.
Its region 0 stands for none, and has no neurons.

At degree p and for tents, a region needs only the shared neurons of its own colours: its *palette*. The array program
computes all of them anyway, which keeps its shapes fixed, unless the plan has `CellGroups`. C skips the others.

Neurons are computed in *groups*, each of which reads only earlier ones. The values of a shared group are (width,
points), and those of an own group (pairs, width). Where a group reads several, their places are counted end to end.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fem2relu.network.plan.location import Locator
from fem2relu.network.plan.operations import Array

#: The owners of a group: nobody, the cells, or the overlapping regions.
SHARED, CELLS, OVERLAPS = range(3)

#: The palette of a region at which any shared neuron may matter. Those of the others are the numbers below it.
FULL_PALETTE = 62
#: The mask of a neuron that matters everywhere.
ANY_PALETTE = (2 << FULL_PALETTE) - 1

_Tree = TypeVar("_Tree")


class ByPalette(NamedTuple):
    """In `CellGroups`, this may stand for the steps, the biases or the fixed weights of a shared group."""

    #: (palettes, ...): what each palette has.
    table: Array


class FixedTerms(NamedTuple):
    """What a shared group reads of shared groups. Neurons with fewer terms have weights of 0."""

    reads: tuple[int, ...]
    #: (terms, width): the place of each term's source, and its weight.
    sources: Array
    weights: Array


class OwnTerms(NamedTuple):
    """What an own group reads of groups that are all shared, or all of its own family."""

    reads: tuple[int, ...]
    #: (regions + 1,): region r has the entries starts[r]:starts[r + 1]. Entry 0 is in none, and has the weight 0.
    starts: Array
    #: The most entries of any region.
    most: int
    #: (entries,): the place in the group that each term adds to, the place of its source, and its weight.
    targets: Array
    sources: Array
    weights: Array


class AddedTerms(NamedTuple):
    """What one own group adds to a shared group. The terms of a neuron are stored once, however many regions own it."""

    source: int
    #: (regions, the source's width): the row below that each own neuron has. Row 0 has only weights of 0.
    rows: Array
    #: (rows, terms): the place in the shared group that each term adds to, and its weight.
    targets: Array
    weights: Array


class NeuronGroup(NamedTuple):
    """Neurons with one kind of activation, whose argument is the sum of all that they have of the following."""

    owner: int
    width: int
    #: As in `ActivationCode`. A square has its levels in `steps`.
    kind: int
    order: int
    #: (width,): 2^levels for each square, or None.
    steps: Array = None
    #: (width,), for a shared group. An own neuron has its bias as a term that reads the constant 1.
    bias: Array = None
    fixed: FixedTerms | None = None
    added: tuple[AddedTerms, ...] = ()
    own: tuple[OwnTerms, ...] = ()
    #: For the hats of the cells, as `EvaluationPlan.pieces` with a neuron of the group in place of an output.
    pieces: Array = None
    #: (width,), for a shared group: bit p is set if the neuron matters in the regions with the palette p.
    masks: Array = None


class PlanChart(NamedTuple):
    """How to find the index regions of one chart, and where they stand among those of all."""

    locator: Locator
    #: What its locator's numbers, from 0, are raised by to give those of each family.
    first_cell: int
    first_overlap: int


class CellGroups(NamedTuple):
    """Narrower groups, which a point in a cell of a plan's one chart runs in place of the others.

    If that chart has only tents, they serve each point that does not lie in several.
    """

    groups: tuple[NeuronGroup, ...]
    #: (regions,): the row of each `ByPalette` that a cell or a tent has.
    palettes: Array


class EvaluationPlan(NamedTuple):
    """A network as plain arrays. Floats are float64, and integers are signed and of any width."""

    inputs: int
    outputs: int
    charts: tuple[PlanChart, ...]
    #: Whether any chart has tents.
    has_tents: bool
    #: Group 0 is shared, and holds the inputs and then the constant 1. The last one holds the outputs.
    groups: tuple[NeuronGroup, ...]
    #: (cells, d + k·(d + 1)) if the network is affine in each cell of its one chart, and no group belongs to the
    #: cells; else None. A row has a point, and then for each output its value there and its slopes.
    pieces: Array
    #: (regions,) for the cells and for the overlapping regions: the palette of each.
    palettes: tuple[Array, Array]
    #: About how many numbers a point holds at a time, and how many one that lies in overlapping regions does.
    cost: int
    overlap_cost: int
    #: With these, `groups` serves only the other points.
    in_cells: CellGroups | None = None


def with_arrays(tree: _Tree, convert: Callable[[Any], Any]) -> _Tree:
    """A plan, or any part of one, with each numpy array converted. They are visited in a fixed order."""
    if isinstance(tree, np.ndarray):
        return convert(tree)
    if not isinstance(tree, tuple):
        return tree
    parts = [with_arrays(part, convert) for part in tree]
    return type(tree)(*parts) if hasattr(tree, "_fields") else tuple(parts)  # type: ignore[return-value]


def in_32_bits(table: np.ndarray) -> np.ndarray:
    """A table of int64 as int32 if it fits, which halves what a look-up reads. Any other table stays as it is."""
    if table.dtype == np.int64 and abs(table).max(initial=0) <= np.iinfo(np.int32).max:
        return table.astype(np.int32)
    return table
