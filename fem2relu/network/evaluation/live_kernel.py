"""The kernel of live evaluation. It runs the rows of a region's live neurons on that region's points, a pack at a time.

Each live neuron gets a slot, and every other one reads as slot 0, which holds zeros. The sums run in the order of the
plain pass, so both give the same bits unless a neuron that is not live is off zero by rounding.

At degree p most live neurons are in one block that many cells share. Points that would leave a pack part empty are
then pooled: they run together, and each neuron is set to zero in the lanes of the points where it is not live.
"""

from typing import NamedTuple

from fem2relu.network.activations import IDENTITY, RELU, store_activated, value_and_slope
from fem2relu.network.evaluation.live_sets import LAST, collect_live, collect_pool, last_block, same_keys
from fem2relu.network.layers import PackedCSR
from fem2relu.support.arrays import Floats, Ints
from fem2relu.support.intrinsics import LANES, no_unroll, plus, pointer, prefetch, scaled, store
from fem2relu.support.jit import StaticDim, inlined, kernel
from fem2relu.support.ragged import Ragged

# A row with more entries is read from the side of its live inputs, as is the last layer.
LONG_ROW = 64

# At a kink, a neuron counts as on if it rises along (1, t, t², ...), which no plane of a mesh is likely to contain.
TIE_BREAK = 0.7548776662466927

# The slots: zeros, the factor of each bias, a sink for rows that are not live, then inputs, outputs and live neurons.
ZERO, ONE, SINK, INPUTS = range(4)

ALL_LANES = (1 << LANES) - 1


class Columns(NamedTuple):
    """The long rows by columns. Columns and rows both count the inputs first, then all neurons, then the outputs."""

    indptr: Ints
    rows: Ints
    data: Floats
    #: Whether each layer has a long row.
    present: Ints


class Workspace(NamedTuple):
    #: The slot of each input, neuron and output.
    slot_of: Ints
    #: The live neurons, and room to merge them.
    live: Ints
    merged: Ints
    #: In a pool, a bit for each lane in which each live neuron is live.
    masks: Ints
    values: Floats


@kernel
def evaluate(
    rows: PackedCSR,
    columns: Columns,
    output_bias: Floats,
    blocks: Ragged,
    regions: Ragged,
    always: Ints,
    pooling: bool,
    lists: Ragged,
    keys: Ints,
    x: Floats,
    work: Workspace,
    first_axis: int,
    along: StaticDim,
    result: Floats,
) -> int:
    """Fill result[i, k, 0] with output k at x[i], or result[i, k] with len(along) derivatives from `first_axis` on.

    A point takes one lane, then one for each tangent. Points with equal keys should be adjacent. Return how many
    points were done before the workspace ran out of room.
    """
    inputs, outputs, tangents = x.shape[1], len(output_bias), len(along)
    width, stride = max(tangents, 1), tangents + 1
    slot_of, live, lanes = pointer(work.slot_of), pointer(work.live), pointer(work.values)
    for lane in range(LANES):
        work.values[ONE, lane] = lane % stride == 0
        for j in range(inputs):
            no_unroll()
            work.values[INPUTS + j, lane] = lane % stride == 1 + j - first_axis
    start, at_once = 0, LANES // stride
    while start < len(x):
        stop, pooled = _next_points(regions, keys, start, at_once, pooling)
        if pooled:
            count = collect_pool(blocks, regions, always, keys[start:stop, 0], work.live, work.merged, work.masks)
        else:
            count = collect_live(blocks, regions, always, lists, keys, start, work.live, work.merged)
        if count < 0:
            break
        live[count] = LAST
        for n in range(count):
            no_unroll()
            neuron = live[n]
            slot_of[inputs + neuron], entry = INPUTS + inputs + outputs + n, pointer(rows.indptr)[neuron]
            prefetch(pointer(rows.indices), entry)
            prefetch(pointer(rows.data), entry)
            prefetch(pointer(rows.bias), neuron)
        if pooled:
            for n in range(count):
                work.masks[n] = 0
            _mask(blocks, regions, always, keys[start:stop, 0], stride, inputs, work)
        while start < stop:
            points = min(stop - start, at_once)
            for p in range(points):
                for j in range(inputs):
                    no_unroll()
                    lanes[(INPUTS + j) * LANES + p * stride] = pointer(x)[(start + p) * inputs + j]
            _run(rows, columns, output_bias, inputs, work, along, pooled)
            for p in range(points):
                for k in range(outputs):
                    lane = (INPUTS + inputs + k) * LANES + p * stride + min(tangents, 1)
                    for t in range(width):
                        no_unroll()
                        pointer(result)[((start + p) * outputs + k) * width + t] = lanes[lane + t]
            start += points
        for n in range(count):
            no_unroll()
            slot_of[inputs + live[n]] = ZERO
    return start


@inlined
def _next_points(regions: Ragged, keys: Ints, start: int, at_once: int, pooling: bool) -> tuple[int, bool]:
    """Where the points that run together end, and whether they are a pool of several regions."""
    stop = start + 1
    while stop < len(keys) and same_keys(keys, start, stop):
        stop += 1
    shared = last_block(regions, keys[start, 0]) if pooling else -1
    if shared < 0:
        return stop, False
    if stop - start >= at_once:
        return stop - (stop - start) % at_once, False
    alone = stop
    while stop < min(len(keys), start + at_once) and last_block(regions, keys[stop, 0]) == shared:
        stop += 1
    return stop, bool(stop > alone)


@inlined
def _mask(blocks: Ragged, regions: Ragged, always: Ints, pool: Ints, stride: int, inputs: int, work: Workspace) -> None:
    """Give each live neuron of a pool the lanes of the points that list it. The masks start from zero."""
    for p in range(len(pool)):
        for b in range(regions.starts[pool[p]], regions.starts[pool[p] + 1] - 1):
            _mark(blocks, regions.items[b], ((1 << stride) - 1) << (p * stride), inputs, work)
    for b in range(len(always) + 1):
        _mark(blocks, always[b] if b < len(always) else last_block(regions, pool[0]), ALL_LANES, inputs, work)


@inlined
def _mark(blocks: Ragged, block: int, lanes: int, inputs: int, work: Workspace) -> None:
    first_slot = work.slot_of[inputs + work.live[0]]
    for k in range(blocks.starts[block], blocks.starts[block + 1]):
        no_unroll()
        pointer(work.masks)[pointer(work.slot_of)[inputs + pointer(blocks.items)[k]] - first_slot] |= lanes


@inlined
def _run(
    rows: PackedCSR, columns: Columns, output_bias: Floats, inputs: int, work: Workspace, along: StaticDim, pooled: bool
) -> None:
    slot_of, live, values = pointer(work.slot_of), pointer(work.live), work.values
    first, indptr, indices, data = pointer(rows.first), pointer(rows.indptr), pointer(rows.indices), pointer(rows.data)
    depth, first_slot = len(rows.first) - 1, INPUTS + inputs + len(output_bias)
    before, n = 0, 0
    for layer in range(depth):
        below, beyond, begun = inputs + first[layer - 1] if layer else 0, first[layer + 1], n
        kind, order, long_rows = (
            pointer(rows.codes)[2 * layer],
            pointer(rows.codes)[2 * layer + 1],
            pointer(columns.present)[layer],
        )
        if long_rows:
            while live[n] < beyond:
                store(values, first_slot + n, scaled(pointer(rows.bias)[live[n]], values, ONE))
                n += 1
            _push(columns, inputs, work, layer, before, begun)
        before = n = begun
        while live[n] < beyond:
            start, stop, slot = indptr[live[n]], indptr[live[n] + 1], first_slot + n
            if stop - start > LONG_ROW:
                total = scaled(1.0, values, slot)
            else:
                total = scaled(pointer(rows.bias)[live[n]], values, ONE)
                for e in range(start, stop):
                    no_unroll()
                    total = plus(total, scaled(data[e], values, slot_of[below + indices[e]]))
            if len(along):
                store(values, slot, total)
                _activate_with_tangents(values, slot, along, kind, order)
            else:
                store_activated(values, slot, total, kind, order)
            if pooled and pointer(work.masks)[n] != ALL_LANES:
                mask = pointer(work.masks)[n]
                for lane in range(LANES):
                    pointer(values)[slot * LANES + lane] = (
                        pointer(values)[slot * LANES + lane] if mask >> lane & 1 else 0.0
                    )
            n += 1
    for k in range(len(output_bias)):
        no_unroll()
        store(values, INPUTS + inputs + k, scaled(output_bias[k], values, ONE))
    _push(columns, inputs, work, depth, before, n)


@inlined
def _push(columns: Columns, inputs: int, work: Workspace, layer: int, start: int, stop: int) -> None:
    """Add live neurons `start` to `stop`, or the inputs for layer 0, into the long rows that read them."""
    slot_of, indptr, values = pointer(work.slot_of), pointer(columns.indptr), work.values
    for n in range(start, stop if layer else inputs):
        column = inputs + pointer(work.live)[n] if layer else n
        for e in range(indptr[column], indptr[column + 1]):
            no_unroll()
            target = max(slot_of[pointer(columns.rows)[e]], SINK)
            term = scaled(pointer(columns.data)[e], values, slot_of[column])
            store(values, target, plus(scaled(1.0, values, target), term))


@inlined
def _activate_with_tangents(values: Floats, slot: int, along: StaticDim, kind: int, order: int) -> None:
    lanes, tangents = pointer(values), len(along)
    for point in range(LANES // (tangents + 1)):
        at = slot * LANES + point * (tangents + 1)
        value = rise = lanes[at]
        if kind == RELU:
            if value == 0:
                for t in range(tangents):
                    rise = rise * TIE_BREAK + lanes[at + tangents - t]
            lanes[at], slope = max(value, 0.0), 1.0 * (rise > 0)
        elif kind == IDENTITY:
            slope = 1.0
        else:
            lanes[at], slope = value_and_slope(kind, order, value)
        for t in range(tangents):
            lanes[at + 1 + t] *= slope
