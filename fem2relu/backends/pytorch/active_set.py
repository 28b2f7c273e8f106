"""The kernel that finds the active set at each point, and lists the weights between its neurons.

A neuron is active if it is live and its ρ is on. At a kink, that is decided along the same direction as in
`net.gradient`. The kernel follows the live kernel of `network.evaluation`, with one point at a time.
"""

from typing import NamedTuple

import numpy as np

from fem2relu.backends.pytorch.layer_tables import LONG_ROW, LayerTables, LongLayerRows, activation_of, first_unit_below
from fem2relu.network.activations import IDENTITY, POWER, RELU, value_and_slope
from fem2relu.network.evaluation.live_kernel import TIE_BREAK
from fem2relu.network.evaluation.live_sets import NO_ROOM, LocatedPoints, collect_live, same_keys
from fem2relu.network.evaluation.slots import (
    FIRST_INPUT_SLOT,
    ZERO_SLOT,
    LiveSet,
    assign_slots,
    release_slots,
    unit_in_slot,
)
from fem2relu.network.layers import PackedCSR, PackedLayers
from fem2relu.support.arrays import Floats, Ints
from fem2relu.support.intrinsics import no_unroll, pointer
from fem2relu.support.jit import inlined, kernel

#: How `find_active_sets` can end.
DONE, WORKSPACE_FULL, TABLES_FULL = range(3)

#: The two columns of `starts`: where a point's positions begin in a gather table, and where its terms do.
POSITIONS, TERMS = range(2)

# The position of a neuron that is not active.
_INACTIVE = -1


class GatherTable(NamedTuple):
    """How to compute one layer at all points of a batch, by gathering and adding. All four arrays are int32.

    The values of a layer are one flat array, with a *position* for each active neuron at each point. Below the first
    layer, that array is the points, flattened. A *term* is one weight times one value of the layer below:

        sums = bias[rows]
        sums[targets] += weight[entries] * below[sources]

    The last layer has `rows` for each term too, and adds that term to output `rows` of the point `targets`. Its
    `entries` count through its own weights, column by column.
    """

    #: (positions,): the hidden neuron at each position.
    rows: Ints
    #: (terms,): the position that each term adds to.
    targets: Ints
    #: (terms,): the position in the layer below that it reads.
    sources: Ints
    #: (terms,): its weight, as an entry of the packed hidden layers.
    entries: Ints


class ActiveSetWorkspace(NamedTuple):
    """The arrays that one call of `find_active_sets` works in."""

    live: LiveSet
    #: (slots,): the value of each slot at the point in hand.
    values: Floats
    #: (slots,): its derivative along the direction that breaks ties.
    rises: Floats
    #: (slots,): its position among the values of its layer, or −1 if it is not active.
    positions: Ints

    @classmethod
    def of(cls, hidden: PackedLayers, capacity: int) -> "ActiveSetWorkspace":
        """A workspace for fewer than `capacity` live neurons at a point."""
        live = LiveSet.of(int(hidden.inputs), hidden.num_neurons, 0, capacity)
        values, rises = np.zeros((2, live.num_slots))
        rises[FIRST_INPUT_SLOT : live.first_slot] = TIE_BREAK ** np.arange(hidden.inputs)
        return cls(live, values, rises, np.full(live.num_slots, _INACTIVE))


@kernel
def find_active_sets(
    tables: LayerTables, points: LocatedPoints, order: Ints, work: ActiveSetWorkspace, gather: GatherTable, starts: Ints
) -> int:
    """Fill in the gather tables of all hidden layers. Return DONE, WORKSPACE_FULL or TABLES_FULL.

    Each array of `gather` is (hidden layers, capacity). `starts` is (n + 1, layers, 2) and comes as zeros; starts[i, l]
    becomes the first position and the first term of point i in layer l. Point i is point order[i] of the user's batch.
    `tables.long_rows.data` holds the entry of each weight in `tables.rows`, in place of the weight.
    """
    live = work.live
    count = 0
    outcome = DONE
    for i in range(len(points.x)):
        if i == 0 or not same_keys(points.keys, i - 1, i):
            release_slots(live, count)
            count = collect_live(tables.index_lists, points, i, live)
            if count == NO_ROOM:
                return WORKSPACE_FULL
            assign_slots(live, count, tables.rows)
        for axis in range(live.num_inputs):
            no_unroll()
            work.values[FIRST_INPUT_SLOT + axis] = points.x[i, axis]
            work.positions[FIRST_INPUT_SLOT + axis] = order[i] * live.num_inputs + axis
        if not _list_point(tables.rows, tables.long_rows, i, work, gather, starts):
            outcome = TABLES_FULL
            break
    release_slots(live, count)
    return outcome


@inlined
def _list_point(
    rows: PackedCSR, long_rows: LongLayerRows, i: int, work: ActiveSetWorkspace, gather: GatherTable, starts: Ints
) -> bool:
    """Append point i to the gather table of each hidden layer, and fill in starts[i + 1]. False if one is full."""
    live = work.live
    num_layers = starts.shape[1]
    # The slots of the layer below, and the first live neuron of the present layer as a place in `live.neurons`.
    slots_below = FIRST_INPUT_SLOT, FIRST_INPUT_SLOT + live.num_inputs
    start = 0
    for layer in range(len(rows.codes)):
        has_long_rows = pointer(long_rows.counts)[layer] > 0
        if has_long_rows:
            _sum_long_rows(rows, long_rows, layer, start, slots_below, work)
        in_starts = 2 * (i * num_layers + layer)
        position = pointer(starts)[in_starts + POSITIONS]
        term = pointer(starts)[in_starts + TERMS]
        stop, position, term = _list_layer(rows, layer, start, position, term, work, gather)
        if has_long_rows and term != NO_ROOM:
            term = _list_long_rows(long_rows, layer, slots_below, term, work, gather)
        if term == NO_ROOM:
            return False
        starts[i + 1, layer, POSITIONS] = position
        starts[i + 1, layer, TERMS] = term
        slots_below = live.first_slot + start, live.first_slot + stop
        start = stop
    return True


@inlined
def _list_layer(
    rows: PackedCSR, layer: int, start: int, position: int, term: int, work: ActiveSetWorkspace, gather: GatherTable
) -> tuple[int, int, int]:
    """Compute a layer's live neurons, from live.neurons[start] on, and append the active ones with their short rows.

    Return where those live neurons end, the next free position, and the next free term or NO_ROOM.
    The slots of long rows must hold their sums already.
    """
    live = work.live
    neurons = pointer(live.neurons)
    values = pointer(work.values)
    rises = pointer(work.rises)
    positions = pointer(work.positions)
    indptr = pointer(rows.indptr)
    first_input = first_unit_below(rows, layer, live.num_inputs)
    layer_end = pointer(rows.first)[layer + 1]
    kind, order = activation_of(rows, layer)
    never_off = (kind != RELU) & (kind != POWER)
    capacity = gather.rows.shape[1]
    n = start
    while neurons[n] < layer_end:
        if max(position, term + LONG_ROW) >= capacity:
            return n, position, NO_ROOM
        neuron = neurons[n]
        slot = live.first_slot + n
        row_start, row_stop = indptr[neuron], indptr[neuron + 1]
        end_of_terms = term
        if row_stop - row_start > LONG_ROW:
            value = values[slot]
            rise = rises[slot]
        else:
            value = pointer(rows.bias)[neuron]
            rise = 0.0
            for entry in range(row_start, row_stop):
                no_unroll()
                source = pointer(live.slot_of)[first_input + pointer(rows.indices)[entry]]
                weight = pointer(rows.data)[entry]
                value += weight * values[source]
                rise += weight * rises[source]
                end_of_terms = _append_term(gather, layer, end_of_terms, position, positions[source], entry)
        active = (value > 0) | ((value == 0) & (rise > 0)) | never_off
        if kind != RELU and kind != IDENTITY:
            value, slope = value_and_slope(kind, order, value)
            rise *= slope

        # The processor cannot predict which neurons are active, so `active` is a factor here and not a branch.
        # Every neuron is written to the table, and the next one overwrites it unless it is active.
        values[slot] = value * active
        rises[slot] = rise * active
        positions[slot] = _INACTIVE + (position - _INACTIVE) * active
        pointer(gather.rows)[layer * capacity + position] = neuron
        position += active
        term += (end_of_terms - term) * active
        n += 1
    return n, position, term


@inlined
def _append_term(gather: GatherTable, layer: int, term: int, target: int, source: int, entry: int) -> int:
    """Write a term into a layer's table. Return the next free term, which is the same one if an end is not active."""
    at = layer * gather.rows.shape[1] + term
    pointer(gather.targets)[at] = target
    pointer(gather.sources)[at] = source
    pointer(gather.entries)[at] = entry
    # One test with no branch: the bitwise or is negative if either position is.
    both_active = (target | source) >= 0
    return term + both_active


@inlined
def _sum_long_rows(
    rows: PackedCSR,
    long_rows: LongLayerRows,
    layer: int,
    start: int,
    sources: tuple[int, int],
    work: ActiveSetWorkspace,
) -> None:
    """Put the sums of a layer's live long rows into their slots, from the slots in the range `sources`.

    The layer's live neurons begin at live.neurons[start].
    """
    live = work.live
    values = pointer(work.values)
    rises = pointer(work.rises)
    n = start
    while live.neurons[n] < rows.first[layer + 1]:
        values[live.first_slot + n] = rows.bias[live.neurons[n]]
        rises[live.first_slot + n] = 0.0
        n += 1
    for source in range(sources[0], sources[1]):
        unit = unit_in_slot(live, source)
        for long_entry in range(long_rows.indptr[unit], long_rows.indptr[unit + 1]):
            no_unroll()
            target = live.slot_of[long_rows.targets[long_entry]]
            if target != ZERO_SLOT:
                weight = rows.data[long_rows.data[long_entry]]
                values[target] += weight * values[source]
                rises[target] += weight * rises[source]


@inlined
def _list_long_rows(
    long_rows: LongLayerRows,
    layer: int,
    sources: tuple[int, int],
    term: int,
    work: ActiveSetWorkspace,
    gather: GatherTable,
) -> int:
    """Append the terms that `_sum_long_rows` added between active neurons. Return the next free term, or NO_ROOM."""
    live = work.live
    capacity = gather.rows.shape[1]
    for source in range(sources[0], sources[1]):
        unit = unit_in_slot(live, source)
        for long_entry in range(long_rows.indptr[unit], long_rows.indptr[unit + 1]):
            if term == capacity:
                return NO_ROOM
            target = live.slot_of[long_rows.targets[long_entry]]
            entry = long_rows.data[long_entry]
            term = _append_term(gather, layer, term, work.positions[target], work.positions[source], entry)
    return term
