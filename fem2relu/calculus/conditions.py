"""The set of inputs on which a network is right, as conditions that it carries in `info.conditions`.

A square needs 0 ≤ x ≤ 1. Behind x ↦ 2x it needs 0 ≤ 2x ≤ 1, and behind a maximum 0 ≤ max(x, y) ≤ 1. So a condition
has a small network of its own, which computes from the input what the square gets.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from fem2relu.errors import InputError
from fem2relu.geometry.boxes import Box
from fem2relu.network.layers import Layer
from fem2relu.network.network import Network
from fem2relu.support.arrays import EPS, Bools, Floats, Ints

#: A condition as JSON data, which is how `Info` holds and saves it.
ConditionData = Mapping[str, Any]

# A value that is meant to lie on a side of a box may miss it by this share of its size.
_ROUNDING = 64 * EPS


@dataclass(frozen=True, eq=False)
class Condition:
    """One part of a network is right only where reader(x[inputs]) lies in `box`."""

    #: What that part is, such as "product".
    part: str
    #: The numbers of the network's inputs that matter.
    inputs: Ints
    #: None if the part reads those inputs themselves.
    reader: Network | None
    box: Box
    #: A value may leave the box by this share of its side, before the part's error grows much past its bound.
    slack: float

    def values(self, x: Floats) -> Floats:
        """(n, box.dim): what the part gets at the network's inputs x, (n, d)."""
        read = x[:, self.inputs]
        return read if self.reader is None else self.reader(read).reshape(len(x), self.box.dim)

    @property
    def limits(self) -> Box:
        """The box with its slack."""
        low, high = self.box
        allowance = self.slack * self.box.sides + _ROUNDING * np.maximum(abs(low), abs(high))
        return Box(low - allowance, high + allowance)

    def holds(self, x: Floats) -> Bools:
        """(n,): whether the values at each of the network's inputs x, (n, d), lie in the box itself."""
        values = self.values(x)
        return np.all((values >= self.box.low) & (values <= self.box.high), axis=1)

    def allows(self, x: Floats, precision: float) -> Bools:
        """(n,): as `holds`, but with the slack, and with room for the relative `precision` of the values."""
        values = self.values(x)
        low, high = self.limits
        room = precision * np.maximum(abs(low), abs(high))
        return np.all((values >= low - room) & (values <= high + room), axis=1)

    def as_data(self) -> ConditionData:
        return {
            "part": self.part,
            "inputs": self.inputs.tolist(),
            "layers": [_layer_as_data(layer) for layer in self.reader.layers] if self.reader else [],
            "box": np.transpose(self.box).tolist(),
            "slack": self.slack,
        }


def within_box(part: str, box: Box, slack: float) -> tuple[ConditionData]:
    """The `info.conditions` of a network that is right on a box of its inputs."""
    return (Condition(part, np.arange(box.dim), None, box, float(slack)).as_data(),)


def conditions_of(net: Network) -> list[Condition]:
    """The conditions that a network carries. They may come from a file, so they are checked."""
    try:
        return [_from_data(data, net.num_inputs) for data in net.info.conditions]
    except (LookupError, TypeError, ValueError, OverflowError) as error:
        raise InputError(f"The network's info.conditions are not valid ({error}). Build the network again.") from error


def conditions_side_by_side(nets: Sequence[Network], first_inputs: Ints) -> tuple[ConditionData, ...]:
    """The different conditions of all networks, where network n reads the inputs from first_inputs[n] on."""
    distinct = {}
    for net, first_input in zip(nets, first_inputs.tolist(), strict=True):
        for condition in conditions_of(net) if net.info.conditions else ():
            data = {**condition.as_data(), "inputs": (condition.inputs + first_input).tolist()}
            distinct[json.dumps(data)] = data
    return tuple(distinct.values())


def _from_data(data: ConditionData, num_inputs: int) -> Condition:
    inputs = np.arange(num_inputs)[np.array(data["inputs"], int).ravel()]
    reader = Network([_layer_from_data(layer) for layer in data["layers"]]) if data["layers"] else None
    box = Box.of(data["box"], reader.num_outputs if reader else len(inputs))
    return Condition(str(data["part"]), inputs, reader, box, float(data["slack"]))


def _layer_as_data(layer: Layer) -> Mapping[str, Any]:
    weight, bias, activation = layer
    return {
        "columns": int(weight.shape[1]),
        "indptr": weight.indptr.tolist(),
        "indices": weight.indices.tolist(),
        "data": weight.data.tolist(),
        "bias": bias.tolist(),
        "activation": activation,
    }


def _layer_from_data(data: Mapping[str, Any]) -> tuple[sparse.csr_array, list[float], str]:
    shape = len(data["bias"]), data["columns"]
    weight = sparse.csr_array((data["data"], data["indices"], data["indptr"]), shape=shape, dtype=float)
    return weight, data["bias"], data["activation"]
