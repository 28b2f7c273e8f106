"""Claims about a network whose answer is known, in VNN-LIB, the format that verifiers of networks read."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.errors import InputError
from fem2relu.geometry.boxes import Box
from fem2relu.network.network import Network
from fem2relu.support.checks import one_of, output_number, positive_number
from fem2relu.support.files import PathLike, replacing
from fem2relu.verification.extrema import Extrema, extrema


@dataclass(frozen=True)
class VnnlibProperty:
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
) -> VnnlibProperty:
    """Write the claim that an output stays below a threshold on `box`, or above it with `bound="min"`.

    The threshold lies `margin` times the output's size on the box from the exact extreme, on the side where the claim
    `holds` or fails. As is usual, the file states the claim's negation, so one that holds is "unsat".
    """
    one_of(bound, "bound", ("max", "min"))
    margin = positive_number(margin, "margin")
    found = extrema(net, box, output=output)
    distance = _threshold_distance(found, margin, net.error_bound or 0.0)
    beyond_extreme = distance if holds else -distance
    expected: Literal["sat", "unsat"] = "unsat" if holds else "sat"
    if bound == "max":
        claim = VnnlibProperty(str(path), found.max + beyond_extreme, expected, found.max, tuple(found.argmax.tolist()))
    else:
        claim = VnnlibProperty(str(path), found.min - beyond_extreme, expected, found.min, tuple(found.argmin.tolist()))

    relation = ">=" if bound == "max" else "<="
    column = output_number(output, net.names, net.num_outputs)
    lines = [
        f"; The exact {bound}imum is {claim.extremum!r}, at {claim.point}. The answer is {expected}.",
        *(f"(declare-const X_{axis} Real)" for axis in range(net.num_inputs)),
        *(f"(declare-const Y_{k} Real)" for k in range(net.num_outputs)),
    ]
    for axis, (low, high) in enumerate(Box.of(box, net.num_inputs).pairs):
        lines.append(_assertion(f"X_{axis}", ">=", low))
        lines.append(_assertion(f"X_{axis}", "<=", high))
    lines.append(_assertion(f"Y_{column}", relation, claim.threshold))
    with replacing(path) as scratch:
        scratch.write_text("\n".join(lines) + "\n", encoding="ascii")
    return claim


def _threshold_distance(found: Extrema, margin: float, rounding: float) -> float:
    """`margin` times the output's size on the box, or times 1 if the output is zero up to `rounding`."""
    size = max(abs(found.min), abs(found.max))
    distance = margin * (size if size > rounding else 1.0)
    # The extreme found here and the value that a verifier computes may each be off by the rounding.
    if not 2 * rounding < distance:
        raise InputError(
            f"A margin of {margin:g} puts the threshold {distance:.2g} from the extreme, and rounding may move the "
            f"network by {rounding:.2g}. Give a margin that is well above that."
        )
    return distance


def _assertion(variable: str, relation: str, value: float) -> str:
    """As in "(assert (>= X_0 0.25))". The number has every digit, and no exponent, which the format does not have."""
    return f"(assert ({relation} {variable} {np.format_float_positional(value, trim='0')}))"
