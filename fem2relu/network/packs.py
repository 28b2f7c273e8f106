"""Arithmetic on packs: rows of eight numbers, one for each point, that the processor treats as one vector.

numba leaves loops this short unvectorised, so the three operations that matter are given to LLVM as vector code.
Each takes C-contiguous arrays of shape (rows, LANES).
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from fem2relu.arrays import Floats
from fem2relu.kernels import step
from fem2relu.network.activations import IDENTITY, RELU, value_and_slope

LANES = 8

_PACK = ir.VectorType(ir.DoubleType(), LANES)


def empty_packs(rows: int) -> Floats:
    """Room for `rows` packs, each in one cache line."""
    raw = np.empty((rows + 1) * LANES)
    skip = -raw.ctypes.data % (8 * LANES) // 8
    return raw[skip : skip + rows * LANES].reshape(rows, LANES)


def _address(context: Any, builder: Any, kind: Any, array: Any, row: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.gep(builder.bitcast(data, _PACK.as_pointer()), [row])


def _broadcast(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_PACK(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


@intrinsic
def fill(_: Any, packs: Any, row: Any, value: Any) -> Any:
    """packs[row] = value"""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(_broadcast(builder, args[2]), _address(context, builder, packs, *args[:2]), align=8)

    return types.void(packs, types.intp, types.float64), generate


@intrinsic
def add_scaled(_: Any, target: Any, row: Any, source: Any, column: Any, weight: Any) -> Any:
    """target[row] += weight * source[column]"""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        to, of = _address(context, builder, target, *args[:2]), _address(context, builder, source, *args[2:4])
        term = builder.fmul(_broadcast(builder, args[4]), builder.load(of, align=8))
        builder.store(builder.fadd(builder.load(to, align=8), term), to, align=8)

    return types.void(target, types.intp, source, types.intp, types.float64), generate


@intrinsic
def rectify(_: Any, packs: Any, row: Any) -> Any:
    """packs[row] = ρ(packs[row]), keeping NaN"""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        at = _address(context, builder, packs, *args)
        value = builder.load(at, align=8)
        builder.store(builder.select(builder.fcmp_ordered("<", value, _PACK(None)), _PACK(None), value), at, align=8)

    return types.void(packs, types.intp), generate


@step
def activate(packs: Floats, row: int, kind: int, order: int) -> None:
    if kind == RELU:
        rectify(packs, row)  # type: ignore[call-arg]
    elif kind != IDENTITY:
        for lane in range(LANES):
            packs[row, lane] = value_and_slope(kind, order, packs[row, lane])[0]
