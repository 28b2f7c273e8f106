"""The activations: their names, and how kernels compute them.

Each layer names its own: "relu", "relu2" (ρ²) and higher powers, "tanh", "sigmoid", "softplus", "gelu",
"sigmoidal2" and higher, or "identity". "sigmoidal<q>" is x^q / (1 + e^−x), a smooth sigmoidal function of order q.
"gelu" is x · Φ(x), with the normal distribution function Φ itself and no approximation of it.
"""

import math
import re
from typing import Any, NamedTuple

import numpy as np

from fem2relu.errors import InputError
from fem2relu.support.arrays import Floats
from fem2relu.support.intrinsics import no_unroll, pointer
from fem2relu.support.jit import inlined, outlined
from fem2relu.support.vectors import absolute, filled, floored, lanes_of, minus, plus, rectified, smaller, store, times

#: The kinds of activation. POWER is ρ^q from q = 2 on. No layer has the last two, which `shortening` puts in place of
#: q levels of folds. SQUARE is 0 below 0, the broken line through the parabola at the multiples of 2^−q up to 1, and
#: 2t − 1 beyond. EVEN_SQUARE is that of |t|.
IDENTITY, RELU, POWER, TANH, SIGMOIDAL, SIGMOID, SOFTPLUS, GELU, SQUARE, EVEN_SQUARE = range(10)

#: The names of the smooth activations that have no order, by their kinds. Array libraries have them under these names.
SMOOTH_NAMES = {TANH: "tanh", SIGMOID: "sigmoid", SOFTPLUS: "softplus", GELU: "gelu"}

_WITHOUT_ORDER = {"identity": IDENTITY, "relu": RELU} | {name: kind for kind, name in SMOOTH_NAMES.items()}
# An order from 1 to 99 follows the name. "relu1" is left out, so that ρ has one spelling.
_WITH_ORDER = re.compile(r"(relu(?!1$)|sigmoidal)([1-9][0-9]?)")

# Beyond these bounds 1 / (1 + e^−x) rounds to 1 and to 0, and exp is ten times slower.
_SIGMOID_IS_ONE = 40
_SIGMOID_IS_ZERO = -746


class ActivationCode(NamedTuple):
    """An activation as two integers, which kernels can read."""

    kind: int
    #: The exponent q of a POWER or a SIGMOIDAL, the levels of a square, and else 1.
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
        f'There is no activation {name!r}. Choose "relu", "relu2", "relu3" and so on, "tanh", "sigmoid", '
        '"softplus", "gelu", "sigmoidal2", "sigmoidal3" and so on, or "identity".'
    )


@outlined
def value_and_slope(kind: int, order: int, x: float) -> tuple[float, float]:
    """The value and the derivative at x of an activation other than IDENTITY and RELU."""
    if kind >= SQUARE:
        return _square_and_slope(kind, float(1 << order), x)
    if kind == TANH:
        value = math.tanh(x)
        return value, 1 - value * value
    if kind == SIGMOID:
        value = _sigmoid(x)
        return value, value * (1 - value)
    if kind == SOFTPLUS:
        return (0.0 if x < 0 else x) + math.log1p(math.exp(-abs(x))), _sigmoid(x)
    if kind == GELU:
        below = math.erfc(-x / math.sqrt(2)) / 2
        return x * below, below + x * math.exp(-x * x / 2) / math.sqrt(2 * math.pi)
    lower_power = 1.0
    for _ in range(order - 1):
        no_unroll()
        lower_power *= x
    if kind == POWER:
        return (0.0, 0.0) if x < 0 else (lower_power * x, order * lower_power)
    sigmoid = _sigmoid(x)
    return lower_power * x * sigmoid, lower_power * sigmoid * (order + x * (1 - sigmoid))


@inlined
def _sigmoid(x: float) -> float:
    """1 / (1 + e^−x)."""
    if x > _SIGMOID_IS_ONE:
        return 1.0
    return 0.0 if x < _SIGMOID_IS_ZERO else 1 / (1 + math.exp(-x))


@inlined
def _square_and_slope(kind: int, steps: float, x: float) -> tuple[float, float]:
    """The value and the derivative at x of a SQUARE or an EVEN_SQUARE, whose broken line has this many steps."""
    t = abs(x) if kind == EVEN_SQUARE else max(x, 0.0)
    within = min(t, 1.0)
    step = 1 / steps
    knot = np.floor(within * steps) * step
    slope = 2 * knot + step
    value = knot * knot + slope * (within - knot) + 2 * (t - within)
    return value, (slope if t <= 1 else 2.0) * (np.sign(x) if t > 0 else 0.0)


@inlined
def _squares(kind: int, steps: float, vector: Any) -> Any:
    """The value of `_square_and_slope` in each lane of a SIMD vector."""
    t = absolute(vector) if kind == EVEN_SQUARE else rectified(vector)
    within = smaller(t, filled(t, 1.0))
    step = filled(t, 1 / steps)
    knot = times(floored(times(within, filled(t, steps))), step)
    slope = plus(plus(knot, knot), step)
    beyond = minus(t, within)
    return plus(plus(times(knot, knot), times(slope, minus(within, knot))), plus(beyond, beyond))


@inlined
def store_activated(vectors: Floats, row: int, vector: Any, kind: int, order: int) -> None:
    """Set vectors[row] to the activation of each lane of a SIMD vector."""
    if kind == RELU:
        store(vectors, row, rectified(vector))
    elif kind >= SQUARE:
        store(vectors, row, _squares(kind, float(1 << order), vector))
    else:
        store(vectors, row, vector)
        if kind != IDENTITY:
            _activate_lanes(pointer(vectors), row * lanes_of(vectors), lanes_of(vectors), kind, order)


@outlined
def _activate_lanes(lanes: Any, start: int, count: int, kind: int, order: int) -> None:
    """Apply an activation other than ρ in place, to `count` numbers from `start` on at the pointer `lanes`."""
    for lane in range(start, start + count):
        no_unroll()
        lanes[lane] = value_and_slope(kind, order, lanes[lane])[0]
