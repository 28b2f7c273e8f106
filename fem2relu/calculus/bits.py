"""Multiplication by bit extraction."""

from fem2relu.builders.circuit import Circuit
from fem2relu.errors import InputError
from fem2relu.network.error_budget import ErrorBudget, ErrorTerm
from fem2relu.network.info import Info
from fem2relu.network.network import Network
from fem2relu.support.arrays import EPS
from fem2relu.support.checks import positive_number, whole_number

MAX_BITS = 48


def bit_product(bits: int, gap: float = 2.0**-53) -> Network:
    """(x, y) ↦ Σ 2^−i x_i y over the first `bits` binary digits x_i of x: within 2^−bits of x y on [0, 1]².

    A ReLU step is a ramp, so the bound does not hold where x is less than `gap` below a multiple of 2^−bits. There
    the error can be of order one. Every multiple of `gap` is safe if `gap` is a power of two, as the default is.
    """
    bits, gap = whole_number(bits, "bits", 1, MAX_BITS), positive_number(gap, "gap")
    if not 2.0**-53 <= gap < 0.5**bits:
        raise InputError(f"With {bits} bits the gap must be at least 2^-53 and below 2^-{bits}, not {gap:g}.")
    circuit = Circuit(2, nonnegative=True)
    rest, y, total = circuit.inputs[0], circuit.inputs[1], circuit.constant(0)
    for place in range(bits):
        bit = (1 - (0.5 - rest).relu() / (gap * 2**place)).relu()
        rest = 2 * rest.relu() - bit
        # A bit times y in [0, 1] is ρ(y + bit − 1).
        total = (total.relu() if place else total) + (y + bit - 1).relu() / 2 ** (place + 1)
    note = f"The error bound holds on [0, 1]², except where x is less than {gap:g} below a multiple of 2^-{bits}."
    info = Info(
        construction="bit product",
        error_budget=ErrorBudget.of(ErrorTerm.of("bits", 0.5**bits + bits * EPS, proved=True, holds_on="the box")),
        notes=(note,),
    )
    return Network(circuit.lowered(total).layers, info=info)
