"""Arithmetic on packs: eight numbers, one for each point, that the processor holds as one vector.

numba leaves loops this short unvectorised, so the few operations that matter are given to LLVM as vector code.
Packs are stored in C-contiguous arrays of shape (rows, LANES).
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import models, register_model

from fem2relu.arrays import Floats
from fem2relu.kernels import few, operation, rare_step, raw, step
from fem2relu.network.activations import IDENTITY, RELU, value_and_slope

LANES = 8

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class _PackType(types.Type):
    pass


_PACK = _PackType("Pack")
register_model(_PackType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def zero_packs(rows: int) -> Floats:
    """`rows` packs, each in one cache line."""
    room = np.zeros((rows + 1) * LANES)
    skip = -room.ctypes.data % (8 * LANES) // 8
    return room[skip : skip + rows * LANES].reshape(rows, LANES)


def _address(context: Any, builder: Any, kind: Any, array: Any, row: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [row])


@operation
def scaled(_: Any, weight: Any, packs: Any, row: Any) -> Any:
    """weight * packs[row]"""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), args[0], ir.IntType(32)(0))
        weights = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))
        return builder.fmul(weights, builder.load(_address(context, builder, packs, *args[1:]), align=8))

    return _PACK(types.float64, packs, types.intp), generate


@operation
def plus(_: Any, a: Any, b: Any) -> Any:
    return _PACK(_PACK, _PACK), lambda context, builder, signature, args: builder.fadd(*args)


@operation
def rectified(_: Any, pack: Any) -> Any:
    """ρ, keeping NaN."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", args[0], _VECTOR(None)), _VECTOR(None), args[0])

    return _PACK(_PACK), generate


@operation
def store(_: Any, packs: Any, row: Any, pack: Any) -> Any:
    """packs[row] = pack"""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, packs, *args[:2]), align=8)

    return types.void(packs, types.intp, _PACK), generate


@step
def store_activated(packs: Floats, row: int, pack: Any, kind: int, order: int) -> None:
    if kind == RELU:
        store(packs, row, rectified(pack))
    else:
        store(packs, row, pack)
        _activate_lanes(raw(packs), row * LANES, kind, order)


@rare_step
def _activate_lanes(lanes: Any, start: int, kind: int, order: int) -> None:
    for at in range(start, start + LANES if kind != IDENTITY else 0):
        few()
        lanes[at] = value_and_slope(kind, order, lanes[at])[0]
