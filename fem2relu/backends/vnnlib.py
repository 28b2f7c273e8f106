"""VNN-LIB properties whose answer is known."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.errors import InputError
from fem2relu.geometry.boxes import Box
from fem2relu.network.network import Network
from fem2relu.support.arrays import Floats
from fem2relu.support.checks import output_number, positive_number
from fem2relu.support.files import PathLike, replacing
from fem2relu.verification.extrema import extrema


@dataclass(frozen=True)
class Property:
    """The file asks for a point of the box where the output reaches `threshold`. `expected` is the right answer."""

    path: str
    threshold: float
    expected: Literal["sat", "unsat"]
    #: The exact maximum or minimum, and a point that attains it: a counterexample, if the answer is "sat".
    extremum: float
    point: tuple[float, ...]


def to_vnnlib(
    net: Network,
    path: PathLike,
    box: ArrayLike,
    *,
    bound: Literal["max", "min"] = "max",
    holds: bool = True,
    margin: float = 1e-3,
    output: int | str = 0,
) -> Property:
    """Write the claim that an output stays below a threshold on `box`, or above it with `bound="min"`.

    The threshold lies `margin` times the output's size on the box from the exact extreme, on the side where the claim
    `holds` or fails. As is usual, the file states the claim's negation, so one that holds is "unsat".
    """
    if bound not in ("max", "min"):
        raise InputError(f'bound must be "max" or "min", not {bound!r}.')
    positive_number(margin, "margin")
    found = extrema(net, box, output=output)
    extremum, point, sign = (found.max, found.argmax, 1) if bound == "max" else (found.min, found.argmin, -1)
    rounding, size = net.error_bound or 0.0, max(abs(found.min), abs(found.max))
    gap = margin * (size if size > rounding else 1.0)
    if not 2 * rounding < gap:
        raise InputError(
            f"A margin of {margin:g} puts the threshold {gap:.2g} from the extreme, and rounding may move the network "
            f"by {rounding:.2g}. Give a margin that is well above that."
        )
    threshold = extremum + sign * (gap if holds else -gap)
    made = Property(str(path), threshold, "unsat" if holds else "sat", extremum, tuple(point.tolist()))
    goal = f"({'>=' if bound == 'max' else '<='} Y_{output_number(output, net.names, net.num_outputs)}"
    lines = [
        f"; The exact {bound}imum is {extremum!r}, at {made.point}. The answer is {made.expected}.",
        *_declarations(np.array(Box.of(box, net.num_inputs)), net.num_outputs),
        f"(assert {goal} {_decimal(threshold)}))",
    ]
    with replacing(path) as scratch:
        scratch.write_text("\n".join(lines) + "\n", encoding="ascii")
    return made


def _declarations(bounds: Floats, outputs: int) -> list[str]:
    lines = [f"(declare-const X_{j} Real)" for j in range(bounds.shape[1])]
    lines += [f"(declare-const Y_{k} Real)" for k in range(outputs)]
    for j, (low, high) in enumerate(bounds.T):
        lines += [f"(assert (>= X_{j} {_decimal(low)}))", f"(assert (<= X_{j} {_decimal(high)}))"]
    return lines


def _decimal(value: float) -> str:
    """Every digit, and no exponent, which the format does not have."""
    return np.format_float_positional(value, trim="0")
