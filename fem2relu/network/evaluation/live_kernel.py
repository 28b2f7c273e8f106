"""The kernel of the live pass. It runs the rows of the live neurons, for as many points as fill a SIMD vector.

The sums run in the order of the plain pass, so both give the same bits, unless a neuron that is not live is off zero
by rounding, or a square is taken in closed form.

Derivatives are taken in forward mode. A point has one lane for its value, and then one for each *tangent*, which is
the derivative along one axis. With ui for a unit's value at point i, the lanes of its slot hold, if they are eight,

    for values            u0  u1     u2     u3  u4     u5     u6  u7
    for gradients in 2D   u0  ∂u0/∂x ∂u0/∂y u1  ∂u1/∂x ∂u1/∂y -   -

The number of tangents comes as `tangents`, a tuple of that many zeros, so each number is compiled on its own.
"""

from fem2relu.network.activations import IDENTITY, RELU, store_activated, value_and_slope
from fem2relu.network.evaluation.live_sets import NO_ROOM, LocatedPoints, collect_live
from fem2relu.network.evaluation.live_tables import LONG_ROW, LiveTables, LongRows
from fem2relu.network.evaluation.pools import ALL_LANES, collect_pool, fill_masks, next_points
from fem2relu.network.evaluation.slots import (
    END_OF_LIST,
    FIRST_INPUT_SLOT,
    ONE_SLOT,
    SINK_SLOT,
    LiveSet,
    assign_slots,
    release_slots,
)
from fem2relu.network.evaluation.workspaces import LiveWorkspace
from fem2relu.network.graph import NeuronRows
from fem2relu.support.arrays import Floats
from fem2relu.support.intrinsics import no_unroll, pointer
from fem2relu.support.jit import StaticDim, inlined, kernel
from fem2relu.support.vectors import lanes_of, masked, plus, scaled, store

#: At its kink, ρ counts as on if its input rises along the direction (1, t, t², ...), with this t. It solves
#: cos t = t, and so is transcendental: in any dimension that direction lies in no plane with a rational normal.
TIE_BREAK = 0.7390851332151607


@kernel
def evaluate(
    tables: LiveTables,
    output_bias: Floats,
    pooling: bool,
    points: LocatedPoints,
    first_axis: int,
    tangents: StaticDim,
    work: LiveWorkspace,
    result: Floats,
) -> int:
    """Run a network's live neurons at n points, and write its k outputs or their derivatives into `result`.

    `tables` has the weights and the index, and `output_bias` (k,) the last layer's bias. With an empty `tangents`,
    `result` is (n, k, 1) and gets the values. With t zeros there, it is (n, k, t) and gets the derivatives along the t
    axes from `first_axis` on. With `pooling`, points of different cells may share a SIMD vector: see `pools`.

    The live neurons are collected once for each run of points with equal keys, that is, in the same index regions. So
    such points should be adjacent. Return how many points are done. That is fewer than n if `work` has no room for the
    live neurons of the next one, and the caller then goes on with a larger workspace.
    """
    index = tables.index_lists
    live = work.live
    lanes_per_point = 1 + len(tangents)
    points_per_vector = lanes_of(work.values) // lanes_per_point
    _set_constant_lanes(work.values, live.num_inputs, first_axis, lanes_per_point)
    start = 0
    while start < len(points.x):
        stop, pooled = next_points(index.regions, points, start, points_per_vector, pooling)
        if pooled:
            count = collect_pool(index, points.keys[start:stop, 0], points.lists, live, work.scratch)
        else:
            count = collect_live(index, points, start, live)
        if count == NO_ROOM:
            break
        assign_slots(live, count, tables.rows)
        if pooled:
            fill_masks(index, points.keys[start:stop, 0], points.lists, lanes_per_point, live, count, work.masks)
        while start < stop:
            num_points = min(stop - start, points_per_vector)
            _load_inputs(points.x, start, num_points, lanes_per_point, work.values)
            _run_live_neurons(tables.rows, tables.long_rows, output_bias, tangents, pooled, work)
            _store_outputs(work.values, live.num_inputs, start, num_points, tangents, result)
            start += num_points
        release_slots(live, count)
    return start


@inlined
def _set_constant_lanes(values: Floats, num_inputs: int, first_axis: int, lanes_per_point: int) -> None:
    """Fill in what is the same at all points: the factor of the biases, and the derivatives of the inputs."""
    for lane in range(lanes_of(values)):
        no_unroll()
        lane_in_point = lane % lanes_per_point
        pointer(values)[ONE_SLOT * lanes_of(values) + lane] = lane_in_point == 0
        axis_of_tangent = first_axis + lane_in_point - 1
        for axis in range(num_inputs):
            no_unroll()
            pointer(values)[(FIRST_INPUT_SLOT + axis) * lanes_of(values) + lane] = axis == axis_of_tangent


@inlined
def _load_inputs(x: Floats, start: int, num_points: int, lanes_per_point: int, values: Floats) -> None:
    """Copy `num_points` points from x[start] on into the slots of the inputs, each into its first lane."""
    num_inputs = x.shape[1]
    for point in range(num_points):
        lane = point * lanes_per_point
        first_coordinate = (start + point) * num_inputs
        for axis in range(num_inputs):
            no_unroll()
            pointer(values)[(FIRST_INPUT_SLOT + axis) * lanes_of(values) + lane] = pointer(x)[first_coordinate + axis]


@inlined
def _store_outputs(
    values: Floats, num_inputs: int, start: int, num_points: int, tangents: StaticDim, result: Floats
) -> None:
    """Copy the outputs' derivatives, or with no tangents their values, into `num_points` rows from result[start] on."""
    num_outputs = result.shape[1]
    lanes_per_point = 1 + len(tangents)
    first_wanted, num_wanted = (1, len(tangents)) if len(tangents) else (0, 1)
    for point in range(num_points):
        for output in range(num_outputs):
            slot = FIRST_INPUT_SLOT + num_inputs + output
            source = slot * lanes_of(values) + point * lanes_per_point + first_wanted
            target = ((start + point) * num_outputs + output) * num_wanted
            for lane in range(num_wanted):
                no_unroll()
                pointer(result)[target + lane] = pointer(values)[source + lane]


@inlined
def _run_live_neurons(
    rows: NeuronRows, long_rows: LongRows, output_bias: Floats, tangents: StaticDim, pooled: bool, work: LiveWorkspace
) -> None:
    """From the slots of the inputs, compute those of the live neurons in turn, and so those of the outputs."""
    live = work.live
    values = work.values
    neurons = pointer(live.neurons)
    slot_of = pointer(live.slot_of)
    indptr = pointer(rows.indptr)
    _store_biases(rows, output_bias, live, values)
    for axis in range(live.num_inputs):
        no_unroll()
        _add_to_long_rows(long_rows, axis, FIRST_INPUT_SLOT + axis, live, values)
    n = 0
    while neurons[n] != END_OF_LIST:
        neuron = neurons[n]
        slot = live.first_slot + n
        total = scaled(1.0, values, slot)
        row_start, row_stop = indptr[neuron], indptr[neuron + 1]
        if row_stop - row_start <= LONG_ROW or not long_rows.is_long[neuron]:
            for entry in range(row_start, row_stop):
                no_unroll()
                total = plus(total, scaled(pointer(rows.data)[entry], values, slot_of[pointer(rows.indices)[entry]]))
        kind, order = pointer(rows.codes)[2 * neuron], pointer(rows.codes)[2 * neuron + 1]
        if len(tangents):
            store(values, slot, total)
            _activate_with_tangents(values, slot, tangents, kind, order)
        else:
            store_activated(values, slot, total, kind, order)
        if pooled and pointer(work.masks)[n] != ALL_LANES:
            store(values, slot, masked(scaled(1.0, values, slot), pointer(work.masks)[n]))
        _add_to_long_rows(long_rows, live.num_inputs + neuron, slot, live, values)
        n += 1


@inlined
def _store_biases(rows: NeuronRows, output_bias: Floats, live: LiveSet, values: Floats) -> None:
    """Set the slot of each output and of each live neuron to its bias."""
    for output in range(len(output_bias)):
        no_unroll()
        store(values, FIRST_INPUT_SLOT + live.num_inputs + output, scaled(output_bias[output], values, ONE_SLOT))
    n = 0
    neurons = pointer(live.neurons)
    while neurons[n] != END_OF_LIST:
        store(values, live.first_slot + n, scaled(pointer(rows.bias)[neurons[n]], values, ONE_SLOT))
        n += 1


@inlined
def _add_to_long_rows(long_rows: LongRows, unit: int, slot: int, live: LiveSet, values: Floats) -> None:
    """Add the terms of a unit, whose values are in `slot`, to the slots of the long rows that read it."""
    indptr = pointer(long_rows.indptr)
    for entry in range(indptr[unit], indptr[unit + 1]):
        no_unroll()
        # A row that is not live has ZERO_SLOT, which must stay zero. `max` diverts its term with no branch.
        target = max(pointer(live.slot_of)[pointer(long_rows.targets)[entry]], SINK_SLOT)
        term = scaled(pointer(long_rows.data)[entry], values, slot)
        store(values, target, plus(scaled(1.0, values, target), term))


@inlined
def _activate_with_tangents(values: Floats, slot: int, tangents: StaticDim, kind: int, order: int) -> None:
    """Apply an activation to each point's value in values[slot], and multiply its tangents by the slope there."""
    lanes = pointer(values)
    num_tangents = len(tangents)
    lanes_per_point = 1 + num_tangents
    for point in range(lanes_of(values) // lanes_per_point):
        value_lane = slot * lanes_of(values) + point * lanes_per_point
        value = lanes[value_lane]
        if kind == RELU:
            # The value decides whether ρ is on, or at the kink the derivative along (1, t, t², ...), by Horner's rule.
            rise = value
            if value == 0:
                for tangent in range(num_tangents):
                    rise = rise * TIE_BREAK + lanes[value_lane + num_tangents - tangent]
            lanes[value_lane] = max(value, 0.0)
            # No branch, since the processor cannot predict which neurons are on.
            slope = 1.0 * (rise > 0)
        elif kind == IDENTITY:
            slope = 1.0
        else:
            lanes[value_lane], slope = value_and_slope(kind, order, value)
        for tangent in range(num_tangents):
            lanes[value_lane + 1 + tangent] *= slope
