"""The kernel that finds which neurons fire at each point, and the weights between them.

A neuron fires if it is live and its ρ is on. At a kink, that is decided along the direction of `net.gradient`.
"""

from typing import NamedTuple

import numpy as np

from fem2relu.network.activations import IDENTITY, POWER, RELU, value_and_slope
from fem2relu.network.evaluation.live_kernel import LONG_ROW, TIE_BREAK, Columns
from fem2relu.network.evaluation.live_sets import LAST, collect_live, same_keys
from fem2relu.network.layers import PackedCSR
from fem2relu.support.arrays import Floats, Ints
from fem2relu.support.intrinsics import no_unroll, pointer, prefetch
from fem2relu.support.jit import inlined, kernel
from fem2relu.support.ragged import Ragged

DONE, WORKSPACE_FULL, TABLES_FULL = range(3)


class Steps(NamedTuple):
    """One layer at all points. Place i starts as the bias of neuron `rows[i]`. Then each step adds to the place
    `targets[s]` the weight `entries[s]` times the place `sources[s]` of the layer below.

    In the last layer a step's target is a point, `rows[s]` is its output, and the weights count column by column.
    """

    rows: Ints
    targets: Ints
    sources: Ints
    entries: Ints


class Workspace(NamedTuple):
    """Slot 0 stands for all neurons that are not live. Then come the inputs, and the live neurons in order."""

    slot_of: Ints
    live: Ints
    merged: Ints
    #: For each slot: its value, its rise along the direction that breaks ties, and its place, or −1 if it is off.
    values: Floats
    rises: Floats
    places: Ints

    @classmethod
    def of(cls, inputs: int, neurons: int, room: int) -> "Workspace":
        slot_of, (values, rises) = np.zeros(inputs + neurons, np.int32), np.zeros((2, 1 + inputs + room))
        slot_of[:inputs], rises[1 : 1 + inputs] = 1 + np.arange(inputs), TIE_BREAK ** np.arange(inputs)
        live, merged = np.empty((2, room), np.int32)
        return cls(slot_of, live, merged, values, rises, np.full(len(values), -1))


@kernel
def find_firing(
    rows: PackedCSR,
    columns: Columns,
    blocks: Ragged,
    regions: Ragged,
    always: Ints,
    lists: Ragged,
    keys: Ints,
    x: Floats,
    order: Ints,
    work: Workspace,
    tables: Steps,
    starts: Ints,
) -> int:
    """Fill a row of `tables` for each hidden layer, and starts[i, layer] with the first place and step of x[i].

    x[i] is point order[i] of the batch. `columns` holds the numbers of the weights in place of their values.
    """
    inputs, count, outcome = x.shape[1], 0, DONE
    slot_of, live = pointer(work.slot_of), pointer(work.live)
    for i in range(len(x)):
        if i == 0 or not same_keys(keys, i - 1, i):
            _forget(work, inputs, count)
            count = collect_live(blocks, regions, always, lists, keys, i, work.live, work.merged)
            if count < 0:
                return WORKSPACE_FULL
            live[count] = LAST
            for n in range(count):
                no_unroll()
                slot_of[inputs + live[n]], entry = 1 + inputs + n, pointer(rows.indptr)[live[n]]
                prefetch(pointer(rows.indices), entry)
                prefetch(pointer(rows.data), entry)
                prefetch(pointer(rows.bias), live[n])
        for j in range(inputs):
            no_unroll()
            work.values[1 + j], work.places[1 + j] = x[i, j], order[i] * inputs + j
        if not _run(rows, columns, inputs, work, tables, starts, i):
            outcome = TABLES_FULL
            break
    _forget(work, inputs, count)
    return outcome


@inlined
def _forget(work: Workspace, inputs: int, count: int) -> None:
    for n in range(count):
        no_unroll()
        pointer(work.slot_of)[inputs + pointer(work.live)[n]] = 0


@inlined
def _run(rows: PackedCSR, columns: Columns, inputs: int, work: Workspace, tables: Steps, starts: Ints, i: int) -> bool:
    """Return whether the tables had room. Each row is written down, and kept if its neuron turns out to fire."""
    slot_of, live, places = pointer(work.slot_of), pointer(work.live), pointer(work.places)
    values, rises, first, indptr = pointer(work.values), pointer(work.rises), pointer(rows.first), pointer(rows.indptr)
    room, before, n = tables.rows.shape[1], 0, 0
    for layer in range(len(rows.codes)):
        below, beyond, begun = inputs + first[layer - 1] if layer else 0, first[layer + 1], n
        kind, order, long_rows = (
            pointer(rows.codes)[2 * layer],
            pointer(rows.codes)[2 * layer + 1],
            pointer(columns.present)[layer],
        )
        cursor, row = 2 * (i * starts.shape[1] + layer), layer * room
        place, at = pointer(starts)[cursor], row + pointer(starts)[cursor + 1]
        if long_rows:
            _sum_long_rows(rows, columns, inputs, work, layer, before, begun)
        while live[n] < beyond:
            if max(place + row, at + LONG_ROW) >= row + room:
                return False
            start, stop, slot, kept = indptr[live[n]], indptr[live[n] + 1], 1 + inputs + n, at
            value, rise = pointer(rows.bias)[live[n]], 0.0
            if stop - start > LONG_ROW:
                value, rise, stop = values[slot], rises[slot], start
            for e in range(start, stop):
                no_unroll()
                source, weight = slot_of[below + pointer(rows.indices)[e]], pointer(rows.data)[e]
                value, rise = value + weight * values[source], rise + weight * rises[source]
                at = _note(tables, at, place, places[source], e)
            fires = (value > 0) | ((value == 0) & (rise > 0)) | ((kind != RELU) & (kind != POWER))
            if kind != RELU and kind != IDENTITY:
                value, slope = value_and_slope(kind, order, value)
                rise *= slope
            values[slot], rises[slot], places[slot] = value * fires, rise * fires, (place + 1) * fires - 1
            pointer(tables.rows)[row + place] = live[n]
            place, at, n = place + fires, kept + (at - kept) * fires, n + 1
        if long_rows:
            at = _note_long_rows(columns, inputs, work, layer, before, begun, tables, at, row + room)
            if at < 0:
                return False
        starts[i + 1, layer, 0], starts[i + 1, layer, 1], before = place, at - row, begun
    return True


@inlined
def _note(tables: Steps, at: int, target: int, source: int, entry: int) -> int:
    """Write a step, and move on unless one of its ends is off."""
    pointer(tables.targets)[at], pointer(tables.sources)[at], pointer(tables.entries)[at] = target, source, entry
    return at + ((target | source) >= 0)


@inlined
def _sum_long_rows(
    rows: PackedCSR, columns: Columns, inputs: int, work: Workspace, layer: int, start: int, stop: int
) -> None:
    """Add live neurons `start` to `stop`, or the inputs for layer 0, into the long rows that read them."""
    values, rises, n = pointer(work.values), pointer(work.rises), stop
    while work.live[n] < rows.first[layer + 1]:
        values[1 + inputs + n], rises[1 + inputs + n], n = rows.bias[work.live[n]], 0.0, n + 1
    for n in range(start, stop if layer else inputs):
        column = inputs + work.live[n] if layer else n
        for e in range(columns.indptr[column], columns.indptr[column + 1]):
            no_unroll()
            target, source, weight = work.slot_of[columns.rows[e]], work.slot_of[column], rows.data[columns.data[e]]
            if target:
                values[target] += weight * values[source]
                rises[target] += weight * rises[source]


@inlined
def _note_long_rows(
    columns: Columns, inputs: int, work: Workspace, layer: int, start: int, stop: int, tables: Steps, at: int, end: int
) -> int:
    """Write the steps of `_sum_long_rows`. Return where they end, or −1 if that is past `end`."""
    for n in range(start, stop if layer else inputs):
        column = inputs + work.live[n] if layer else n
        for e in range(columns.indptr[column], columns.indptr[column + 1]):
            if at == end:
                return -1
            target, source = work.slot_of[columns.rows[e]], work.slot_of[column]
            at = _note(tables, at, work.places[target], work.places[source], columns.data[e])
    return at
