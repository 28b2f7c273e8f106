"""Claims about a network whose answer is known, in VNN-LIB, the format that verifiers of networks read."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.errors import InputError
from fem2relu.geometry.boxes import Box
from fem2relu.network.network import Network
from fem2relu.support.checks import flag, one_of, output_number, positive_number
from fem2relu.support.files import PathLike, replacing
from fem2relu.verification.extremes.affine_pieces import rounding_of
from fem2relu.verification.extremes.driver import Extrema, affine_extrema


@dataclass(frozen=True)
class VnnlibProperty:
    """The file asks for a point of the box where the output reaches `threshold`. `expected` is the right answer."""

    path: str
    threshold: float
    expected: Literal["sat", "unsat"]
    #: The exact maximum or minimum, and a point that attains it: a counterexample, if the answer is "sat".
    extremum: float
    point: tuple[float, ...]


class _Declarations(NamedTuple):
    """The lines that declare a network, and what assertions then call each of its inputs and outputs."""

    lines: list[str]
    inputs: list[str]
    outputs: list[str]


def _declare_scalars(num_inputs: int, num_outputs: int) -> _Declarations:
    """Version 1.0 has a variable for each number."""
    inputs = [f"X_{axis}" for axis in range(num_inputs)]
    outputs = [f"Y_{column}" for column in range(num_outputs)]
    return _Declarations([f"(declare-const {name} Real)" for name in inputs + outputs], inputs, outputs)


def _declare_tensors(num_inputs: int, num_outputs: int) -> _Declarations:
    """Version 2.0 has the tensors of the dense ONNX file, for one point. The type `real` fits a file of any dtype."""
    lines = [
        "(vnnlib-version <2.0>)",
        "(declare-network field",
        f"    (declare-input X real [1,{num_inputs}])",
        f"    (declare-output Y real [1,{num_outputs}])",
        ")",
    ]
    inputs = [f"X[0,{axis}]" for axis in range(num_inputs)]
    outputs = [f"Y[0,{column}]" for column in range(num_outputs)]
    return _Declarations(lines, inputs, outputs)


_DECLARATIONS = {"1.0": _declare_scalars, "2.0": _declare_tensors}


def to_vnnlib(
    net: Network,
    path: PathLike,
    box: ArrayLike,
    *,
    bound: Literal["max", "min"] = "max",
    holds: bool = True,
    margin: float = 1e-3,
    output: int | str = 0,
    version: Literal["1.0", "2.0"] = "1.0",
) -> VnnlibProperty:
    """Write the claim that an output stays below a threshold on `box`, or above it with `bound="min"`.

    The threshold lies `margin` times the output's size on the box from the exact extreme, on the side where the claim
    `holds` or fails. As is usual, the file states the claim's negation, so one that holds is "unsat". A parser of one
    `version` of the format refuses the other.
    """
    one_of(bound, "bound", ("max", "min"))
    declare = _DECLARATIONS[one_of(version, "VNN-LIB version", _DECLARATIONS)]
    holds = flag(holds, "holds")
    margin = positive_number(margin, "margin")
    found = affine_extrema(net, box, output=output)
    column = output_number(output, net.names, net.num_outputs)
    distance = _threshold_distance(found, margin, rounding_of(net.output(column)))
    beyond_extreme = distance if holds else -distance
    expected: Literal["sat", "unsat"] = "unsat" if holds else "sat"
    if bound == "max":
        claim = VnnlibProperty(str(path), found.max + beyond_extreme, expected, found.max, tuple(found.argmax.tolist()))
    else:
        claim = VnnlibProperty(str(path), found.min - beyond_extreme, expected, found.min, tuple(found.argmin.tolist()))

    relation = ">=" if bound == "max" else "<="
    declared = declare(net.num_inputs, net.num_outputs)
    lines = [f"; The exact {bound}imum is {claim.extremum!r}, at {claim.point}. The answer is {expected}."]
    lines += declared.lines
    for variable, (low, high) in zip(declared.inputs, Box.of(box, net.num_inputs).pairs, strict=True):
        lines.append(_assertion(variable, ">=", low))
        lines.append(_assertion(variable, "<=", high))
    lines.append(_assertion(declared.outputs[column], relation, claim.threshold))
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
