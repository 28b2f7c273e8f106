"""From the passes and their schedule to the layers."""

from collections import defaultdict
from itertools import count
from math import ceil

import numpy as np

from fem2relu.builders.circuit import Circuit, stack
from fem2relu.compiler.mlp.gates import Coordinates
from fem2relu.compiler.mlp.slots import Entrants, PassBuilder, Slots
from fem2relu.errors import ToleranceError
from fem2relu.network.layers import Layer
from fem2relu.support.arrays import Ints, power_of_two_above


def assemble(slots: Slots, builders: list[PassBuilder], starts: Ints, dtype: str) -> list[Layer]:
    """The layers from x to the field. All their weights are numbers of the type `dtype`."""
    lows, highs = np.hsplit(slots.footprints.outer, 2)
    low = lows.min(axis=0)
    high = highs.max(axis=0)
    circuit = Circuit(len(low))
    # A ρ² layer passes x only to within a rounding of its size, so then it is measured from the middle.
    centre = slots.has_squares * (low / 2 + high / 2).astype(dtype).astype(float)
    unit = power_of_two_above(np.maximum(centre - low, high - centre)).max()
    x = Coordinates(circuit.inputs, centre, unit, dtype)
    winner = _in_turn(slots, builders, x) if slots.has_squares else _side_by_side(slots, builders, starts, x)
    return [_rounded(Layer(*layer), dtype) for layer in circuit.lowered(slots.output(winner)).layers]


def _side_by_side(slots: Slots, builders: list[PassBuilder], starts: Ints, x: Coordinates) -> Entrants:
    """The winner of one pool, which each pass joins in the first round after its last layer."""
    period = len(slots.pool.widths)
    arrivals = defaultdict(list)
    for builder, start in zip(builders, starts.tolist(), strict=True):
        entrants = builder.entrants(x, start)
        circuit = entrants[0].circuit
        first_round = ceil(entrants[-1].depth / period)
        arrivals[first_round].append(tuple(circuit.carried(signal, period * first_round) for signal in entrants))
    components = len(entrants[0]) // builder.placement.packed.num_slots

    pool: list[Entrants] = []
    for number in count(min(arrivals)):
        joined = _joined(pool + arrivals.pop(number, []))
        if not arrivals and len(joined[0]) == components:
            break
        pool = [slots.round(joined)]
    return joined


def _in_turn(slots: Slots, builders: list[PassBuilder], x: Coordinates) -> Entrants:
    """The winner, if each pass starts only when the pool has shrunk to one entrant."""
    pool: list[Entrants] = []
    for builder in builders:
        entrants = builder.entrants(x, pool[0][0].depth if pool else 0)
        components = len(entrants[0]) // builder.placement.packed.num_slots
        joined = _joined([*pool, entrants])
        while len(joined[0]) > components:
            joined = slots.round(joined)
        pool = [joined]
    return pool[0]


def _joined(parts: list[Entrants]) -> Entrants:
    return tuple(stack(signals) for signals in zip(*parts, strict=True))


def _rounded(layer: Layer, dtype: str) -> Layer:
    """The layer with its weights rounded to `dtype`."""
    if dtype == "float64":
        return layer
    weight = layer.weight.copy()
    with np.errstate(over="ignore"):
        weight.data = weight.data.astype(dtype).astype(float)
        bias = layer.bias.astype(dtype).astype(float)
    if not (np.isfinite(weight.data).all() and np.isfinite(bias).all()):
        raise ToleranceError(f'The sizes of the cells differ too much for {dtype}. Use dtype="float64".')
    weight.eliminate_zeros()
    return Layer(weight, bias, layer.activation)
