"""The kernels of live evaluation. They read a region's live neurons out of the weights into a short program, once,
and run it on all points in that region.

A program keeps its values in slots: the inputs, the live neurons in order, then the outputs. A step adds a weight times
one slot to another. The sums run in the order of the plain pass, so both give the same bits.
"""

from typing import NamedTuple

from fem2relu.arrays import Floats, Ints, Lists
from fem2relu.kernels import kernel, step
from fem2relu.network.activations import IDENTITY, RELU, value_and_slope
from fem2relu.network.layers import Rows
from fem2relu.network.packs import LANES, activate, add_scaled, fill

# A row with more entries is read from the side of its live inputs, as is the last layer.
LONG_ROW = 64

# At a kink, a neuron counts as on if it rises along this direction, which no plane of a mesh is likely to contain.
TIE_BREAK = 0.7548776662466927


class Columns(NamedTuple):
    """The long rows by columns. Columns and rows both count the inputs first, then all neurons, then the outputs."""

    indptr: Ints
    rows: Ints
    data: Floats
    #: Whether each layer has a long row.
    present: Ints


class Program(NamedTuple):
    #: 1 + the slot of each input, neuron and output; 0 for the neurons that are not live.
    slot_of: Ints
    #: The live neurons, and room to merge them.
    live: Ints
    merged: Ints
    #: For the inputs and each layer: where its slots and its steps end.
    ends: Ints
    bias: Floats
    targets: Ints
    sources: Ints
    weights: Floats
    values: Floats


@step
def _merge(blocks: Lists, block: int, program: Program, count: int) -> int:
    """Add a block to the `count` live neurons. Return their new number, or −1 if there is no room."""
    live, merged, items = program.live, program.merged, blocks.items
    b, stop = blocks.starts[block], blocks.starts[block + 1]
    if count < 0 or count + stop - b > len(live):
        return -1
    if b == stop:
        return count
    keep = count
    while keep > 0 and live[keep - 1] >= items[b]:
        keep -= 1
        merged[keep] = live[keep]
    a, total = keep, keep
    while a < count and b < stop:
        mine, theirs = merged[a], items[b]
        live[total] = min(mine, theirs)
        a, b, total = a + (mine <= theirs), b + (theirs <= mine), total + 1
    while a < count:
        live[total], a, total = merged[a], a + 1, total + 1
    while b < stop:
        live[total], b, total = items[b], b + 1, total + 1
    return total


@step
def collect_live(
    blocks: Lists, regions: Lists, always: Ints, lists: Lists, keys: Ints, i: int, program: Program
) -> int:
    """List the live neurons of point i. Return their number, or −1 if there is no room."""
    count = 0
    for n in range(keys.shape[1]):
        key = keys[i, n]
        start, stop = (0, 1) if key >= 0 else (lists.starts[-1 - key], lists.starts[-key])
        for r in range(start, stop):
            region = key if key >= 0 else lists.items[r]
            for b in range(regions.starts[region], regions.starts[region + 1]):
                count = _merge(blocks, regions.items[b], program, count)
    for b in range(len(always)):
        count = _merge(blocks, always[b], program, count)
    return count


@step
def write_program(rows: Rows, columns: Columns, output_bias: Floats, inputs: int, count: int, program: Program) -> bool:
    """Write the program of the `count` live neurons. Return whether there was room."""
    slot_of, live, ends = program.slot_of, program.live, program.ends
    targets, sources, weights = program.targets, program.sources, program.weights
    depth, room = len(rows.first) - 1, len(weights)
    n, steps, fits = 0, 0, True
    for k in range(len(output_bias)):
        slot_of[inputs + len(rows.bias) + k] = 1 + inputs + count + k
        program.bias[inputs + count + k] = output_bias[k]
    for layer in range(depth + 1):
        below = inputs + rows.first[layer - 1] if layer else 0
        while fits and layer < depth and n < count and live[n] < rows.first[layer + 1]:
            neuron, slot = live[n], inputs + n
            slot_of[inputs + neuron], program.bias[slot] = inputs + n + 1, rows.bias[neuron]
            start, stop = rows.indptr[neuron], rows.indptr[neuron + 1]
            n += 1
            fits = steps + LONG_ROW <= room
            if fits and stop - start <= LONG_ROW:
                for e in range(start, stop):
                    source = slot_of[below + rows.indices[e]]
                    targets[steps], sources[steps], weights[steps] = slot, source - 1, rows.data[e]
                    steps += source > 0
        if columns.present[layer]:
            for source in range(ends[layer - 1, 0] if layer else 0, ends[layer, 0]):
                column = inputs + live[source - inputs] if layer else source
                start, stop = columns.indptr[column], columns.indptr[column + 1]
                fits = fits and steps + stop - start <= room
                for e in range(start, stop if fits else start):
                    target = slot_of[columns.rows[e]]
                    targets[steps], sources[steps], weights[steps] = target - 1, source, columns.data[e]
                    steps += target > 0
        ends[layer + 1, 0], ends[layer + 1, 1] = inputs + n + (len(output_bias) if layer == depth else 0), steps
    for k in range(n):
        slot_of[inputs + live[k]] = 0
    return fits


@step
def _run(codes: Ints, program: Program, tangents: int) -> None:
    """Run the program on the inputs in its first slots. A point takes one lane, then one for each tangent."""
    values, ends = program.values, program.ends
    for layer in range(len(codes) + 1):
        start, stop = ends[layer, 0], ends[layer + 1, 0]
        for slot in range(start, stop):
            if tangents:
                fill(values, slot, 0.0)
                for lane in range(0, LANES - tangents, tangents + 1):
                    values[slot, lane] = program.bias[slot]
            else:
                fill(values, slot, program.bias[slot])
        for s in range(ends[layer, 1], ends[layer + 1, 1]):
            add_scaled(values, program.targets[s], values, program.sources[s], program.weights[s])
        kind, order = (codes[layer, 0], codes[layer, 1]) if layer < len(codes) else (IDENTITY, 1)
        if not tangents:
            for slot in range(start, stop):
                activate(values, slot, kind, order)
        elif kind != IDENTITY:
            for slot in range(start, stop):
                for lane in range(0, LANES - tangents, tangents + 1):
                    _activate_with_tangents(values, slot, lane, tangents, kind, order)


@step
def _activate_with_tangents(values: Floats, slot: int, lane: int, tangents: int, kind: int, order: int) -> None:
    value = values[slot, lane]
    if kind == RELU:
        rise = value
        if value == 0:
            for t in range(tangents, 0, -1):
                rise = rise * TIE_BREAK + values[slot, lane + t]
        values[slot, lane], slope = max(value, 0.0), 1.0 * (rise > 0)
    else:
        values[slot, lane], slope = value_and_slope(kind, order, value)
    for t in range(1, tangents + 1):
        values[slot, lane + t] *= slope


@kernel
def evaluate(
    rows: Rows,
    columns: Columns,
    output_bias: Floats,
    blocks: Lists,
    regions: Lists,
    always: Ints,
    lists: Lists,
    keys: Ints,
    x: Floats,
    program: Program,
    first_axis: int,
    tangents: int,
    result: Floats,
) -> int:
    """Fill result[i, k, 0] with output k at x[i], or result[i, k, :tangents] with its derivatives from `first_axis` on.

    Points with equal keys should be adjacent. Return how many were done before the program ran out of room.
    """
    inputs, values, stride = x.shape[1], program.values, tangents + 1
    start = 0
    while start < len(x):
        count = collect_live(blocks, regions, always, lists, keys, start, program)
        if count < 0 or not write_program(rows, columns, output_bias, inputs, count, program):
            return start
        stop = start + 1
        while stop < len(x) and same_keys(keys, start, stop):
            stop += 1
        while start < stop:
            points = min(stop - start, LANES // stride)
            for j in range(inputs):
                fill(values, j, 0.0 if tangents else x[start, j])
                for p in range(0 if tangents else 1, points):
                    values[j, p * stride] = x[start + p, j]
                    if 0 <= j - first_axis < tangents:
                        values[j, p * stride + 1 + j - first_axis] = 1.0
            _run(rows.codes, program, tangents)
            for p in range(points):
                for k in range(len(output_bias)):
                    for t in range(result.shape[2]):
                        result[start + p, k, t] = values[inputs + count + k, p * stride + min(tangents, 1) + t]
            start += points
    return start


@step
def same_keys(keys: Ints, a: int, b: int) -> bool:
    same = True
    for n in range(keys.shape[1]):
        same &= keys[a, n] == keys[b, n]
    return same
