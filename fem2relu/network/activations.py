"""Activations. A layer names its own: "relu", "relu2" (ρ²) and higher powers, "tanh", "sigmoidal2" and higher, or
"identity". "sigmoidal<q>" is x^q / (1 + e^−x), a smooth sigmoidal function of order q.
"""

import math
import re
from typing import Any, NamedTuple

from fem2relu.errors import InputError
from fem2relu.support.arrays import Floats
from fem2relu.support.intrinsics import LANES, no_unroll, pointer, rectified, store
from fem2relu.support.jit import inlined, outlined

IDENTITY, RELU, POWER, TANH, SIGMOIDAL = range(5)

_PLAIN = {"identity": IDENTITY, "relu": RELU, "tanh": TANH}
_WITH_ORDER = re.compile(r"(relu(?!1$)|sigmoidal)([1-9][0-9]?)")


class ActivationCode(NamedTuple):
    kind: int
    order: int


def parse_activation(name: str) -> ActivationCode:
    if isinstance(name, str):
        if name in _PLAIN:
            return ActivationCode(_PLAIN[name], 1)
        if match := _WITH_ORDER.fullmatch(name):
            return ActivationCode(POWER if match[1] == "relu" else SIGMOIDAL, int(match[2]))
    raise InputError(
        f'There is no activation {name!r}. Choose "relu", "relu2", "relu3" and so on, "tanh", '
        '"sigmoidal2", "sigmoidal3" and so on, or "identity".'
    )


@outlined
def value_and_slope(kind: int, order: int, x: float) -> tuple[float, float]:
    """An activation other than the identity and ρ, and its derivative."""
    if kind == TANH:
        value = math.tanh(x)
        return value, 1 - value * value
    lower = 1.0
    for _ in range(order - 1):
        no_unroll()
        lower *= x
    if kind == POWER:
        return (0.0, 0.0) if x < 0 else (lower * x, order * lower)
    # Beyond these bounds the gate rounds to 1 or 0, and exp is ten times slower.
    gate = 1.0 if x > 40 else 0.0 if x < -746 else 1 / (1 + math.exp(-x))
    return lower * x * gate, lower * gate * (order + x * (1 - gate))


@inlined
def store_activated(packs: Floats, row: int, pack: Any, kind: int, order: int) -> None:
    if kind == RELU:
        store(packs, row, rectified(pack))
    else:
        store(packs, row, pack)
        _activate_lanes(pointer(packs), row * LANES, kind, order)


@outlined
def _activate_lanes(lanes: Any, start: int, kind: int, order: int) -> None:
    for at in range(start, start + LANES if kind != IDENTITY else 0):
        no_unroll()
        lanes[at] = value_and_slope(kind, order, lanes[at])[0]
