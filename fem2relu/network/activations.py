"""The activations: their names, and how kernels compute them.

Each layer names its own: "relu", "relu2" (ρ²) and higher powers, "tanh", "sigmoidal2" and higher, or "identity".
"sigmoidal<q>" is x^q / (1 + e^−x), a smooth sigmoidal function of order q.
"""

import math
import re
from typing import Any, NamedTuple

from fem2relu.errors import InputError
from fem2relu.support.arrays import Floats
from fem2relu.support.intrinsics import LANES, no_unroll, pointer, rectified, store
from fem2relu.support.jit import inlined, outlined

#: The kinds of activation. POWER is ρ^q from q = 2 on.
IDENTITY, RELU, POWER, TANH, SIGMOIDAL = range(5)

_WITHOUT_ORDER = {"identity": IDENTITY, "relu": RELU, "tanh": TANH}
# An order from 1 to 99 follows the name. "relu1" is left out, so that ρ has one spelling.
_WITH_ORDER = re.compile(r"(relu(?!1$)|sigmoidal)([1-9][0-9]?)")

# Beyond these bounds 1 / (1 + e^−x) rounds to 1 and to 0, and exp is ten times slower.
_SIGMOID_IS_ONE = 40
_SIGMOID_IS_ZERO = -746


class ActivationCode(NamedTuple):
    """An activation as two integers, which kernels can read."""

    kind: int
    #: The exponent q of a POWER or a SIGMOIDAL, and else 1.
    order: int


def parse_activation(name: str) -> ActivationCode:
    """The code of a name: (POWER, 3) for "relu3". An unknown name is an `InputError`."""
    if isinstance(name, str):
        if name in _WITHOUT_ORDER:
            return ActivationCode(_WITHOUT_ORDER[name], 1)
        if match := _WITH_ORDER.fullmatch(name):
            kind = POWER if match[1] == "relu" else SIGMOIDAL
            return ActivationCode(kind, int(match[2]))
    raise InputError(
        f'There is no activation {name!r}. Choose "relu", "relu2", "relu3" and so on, "tanh", '
        '"sigmoidal2", "sigmoidal3" and so on, or "identity".'
    )


@outlined
def value_and_slope(kind: int, order: int, x: float) -> tuple[float, float]:
    """The value and the derivative at x of an activation of the kind POWER, TANH or SIGMOIDAL."""
    if kind == TANH:
        value = math.tanh(x)
        return value, 1 - value * value
    lower_power = 1.0
    for _ in range(order - 1):
        no_unroll()
        lower_power *= x
    if kind == POWER:
        return (0.0, 0.0) if x < 0 else (lower_power * x, order * lower_power)
    if x > _SIGMOID_IS_ONE:
        sigmoid = 1.0
    elif x < _SIGMOID_IS_ZERO:
        sigmoid = 0.0
    else:
        sigmoid = 1 / (1 + math.exp(-x))
    return lower_power * x * sigmoid, lower_power * sigmoid * (order + x * (1 - sigmoid))


@inlined
def store_activated(vectors: Floats, row: int, vector: Any, kind: int, order: int) -> None:
    """Set vectors[row] to the activation of each lane of a SIMD vector."""
    if kind == RELU:
        store(vectors, row, rectified(vector))
    else:
        store(vectors, row, vector)
        _activate_lanes(pointer(vectors), row * LANES, kind, order)


@outlined
def _activate_lanes(lanes: Any, start: int, kind: int, order: int) -> None:
    """Apply an activation other than ρ in place, to the LANES numbers from `start` on at the pointer `lanes`."""
    if kind == IDENTITY:
        return
    for lane in range(start, start + LANES):
        no_unroll()
        lanes[lane] = value_and_slope(kind, order, lanes[lane])[0]
