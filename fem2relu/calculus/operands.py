"""The operands of the algebra: networks, and numbers with one entry or one for each output."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from fem2relu.errors import InputError
from fem2relu.network.network import Network
from fem2relu.support.arrays import Floats
from fem2relu.support.checks import as_floats
from fem2relu.support.text import listed

#: A network, or finite numbers of shape (1,) or (k,).
Operand: TypeAlias = Network | Floats


def checked_operands(given: Sequence[object], job: str) -> tuple[list[Operand], int]:
    """The operands of a `job` such as "sum", and the outputs of its result. A single output stands for all."""
    operands = [each if isinstance(each, Network) else _numbers(each, job) for each in given]
    nets = networks_among(operands)
    if not nets:
        raise InputError(f"A {job} needs at least one Network. Compile a function first.")
    for n, net in enumerate(nets, 1):
        if net.num_inputs != nets[0].num_inputs:
            raise InputError(
                f"Network 1 has {nets[0].num_inputs} inputs, but network {n} has {net.num_inputs}. A {job} needs the "
                "same in each. calculus.concatenate(net, calculus.affine(np.eye(2, 3))) makes a network of 2 inputs "
                "ignore a third. For separate inputs, join them by calculus.full_parallel and pick its outputs."
            )
    if len(named := sorted({net.input_names for net in nets if net.info.input_names})) > 1:
        raise InputError(
            f"One network has the inputs {listed(named[0])}, and another {listed(named[1])}. If they mean the same, "
            "rename them: net.with_info(input_names=...)."
        )
    counts = [output_count(each) for each in operands]
    outputs = max(counts)
    for n, count in enumerate(counts, 1):
        if count not in (1, outputs):
            raise InputError(
                f"Part {counts.index(outputs) + 1} has {outputs} outputs, but part {n} has {count}. A {job} needs the "
                "same number in each, or a single one. Pick outputs as in net[0]."
            )
    return operands, outputs


def networks_among(operands: Sequence[object]) -> list[Network]:
    return [each for each in operands if isinstance(each, Network)]


def output_count(operand: Operand) -> int:
    return operand.num_outputs if isinstance(operand, Network) else len(operand)


def shared_names(nets: Sequence[Network], outputs: int) -> tuple[str, ...] | None:
    """The names of a result: those of its one network, or those on which all its vector fields agree."""
    names = {net.names for net in nets if net.num_outputs == outputs}
    return names.pop() if len(names) == 1 and (outputs > 1 or len(nets) == 1) else None


def _numbers(given: object, job: str) -> Floats:
    if given is None or callable(given) or isinstance(given, str):
        raise InputError(
            f"A {job} takes a Network, a number or a vector, not {type(given).__name__}. Compile a function first."
        )
    numbers = np.atleast_1d(as_floats(given, f"The numbers in a {job}"))  # type: ignore[arg-type]
    if numbers.ndim != 1 or not len(numbers):
        raise InputError(
            f"The numbers in a {job} have shape {numbers.shape}. Give one, or one for each output. For a matrix, use "
            "calculus.concatenate(calculus.affine(matrix), net)."
        )
    if not np.isfinite(numbers).all():
        raise InputError(f"A number in a {job} is {numbers[~np.isfinite(numbers)][0]}. Give finite numbers.")
    return numbers
