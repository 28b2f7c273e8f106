"""SIMD vectors for kernels: float64 numbers, one for each point, that the processor works on at once.

numba leaves loops that short unvectorised. Vectors are the rows of arrays from `zero_vectors`. Their number of lanes
is part of the array's type, so a kernel is compiled once for narrow vectors and once for wide ones.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from fem2relu.support.arrays import Floats
from fem2relu.support.intrinsics import intrinsic

#: The numbers in a narrow vector. They fill one cache line.
LANES = 8
#: Those in a wide one. It takes several registers, which share the cost of reading each weight and each index.
WIDE_LANES = 32

_INT32 = ir.IntType(32)


class _VectorType(types.Type):
    """numba's type of a SIMD vector."""

    def __init__(self, lanes: int) -> None:
        super().__init__(f"Vector{lanes}")
        self.in_llvm = ir.VectorType(ir.DoubleType(), lanes)


extending.register_model(_VectorType)(
    lambda manager, kind: extending.models.PrimitiveModel(manager, kind, kind.in_llvm)
)


def zero_vectors(rows: int, *, wide: bool = False) -> Floats:
    """Zeros that begin at a cache line: (rows, LANES), or for wide vectors (rows, WIDE_LANES / LANES, LANES)."""
    size = rows * (WIDE_LANES if wide else LANES)
    room = np.zeros(size + LANES)
    skip = -room.ctypes.data % (room.itemsize * LANES) // room.itemsize
    return room[skip : skip + size].reshape((rows, -1, LANES) if wide else (rows, LANES))


def _row_type(array_type: Any) -> _VectorType:
    return _VectorType(LANES if array_type.ndim == 2 else WIDE_LANES)


def _row_address(context: Any, builder: Any, array_type: Any, array: Any, row: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.gep(builder.bitcast(data, _row_type(array_type).in_llvm.as_pointer()), [row])


def _in_all_lanes(builder: Any, number: Any, lanes: int) -> Any:
    in_first_lane = builder.insert_element(ir.VectorType(number.type, lanes)(None), number, _INT32(0))
    return builder.shuffle_vector(in_first_lane, in_first_lane, ir.VectorType(_INT32, lanes)(None))


def _lanewise(name: str) -> Callable[..., Any]:
    """The generator for one of LLVM's functions of a vector."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = args[0].type
        kind = ir.FunctionType(vector, [vector])
        return builder.call(
            cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{vector.count}f64"), args
        )

    return generate


@intrinsic
def lanes_of(_: Any, vectors: Any) -> Any:
    """The number of lanes in each row of `vectors`, as a constant."""
    lanes = _row_type(vectors).in_llvm.count
    return types.intp(vectors), lambda context, builder, signature, args: context.get_constant(types.intp, lanes)


@intrinsic
def filled(_: Any, vector: Any, number: Any) -> Any:
    """A vector as wide as the given one, with this number in every lane."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _in_all_lanes(builder, args[1], args[0].type.count)

    return vector(vector, types.float64), generate


@intrinsic
def scaled(_: Any, weight: Any, vectors: Any, row: Any) -> Any:
    """The vector weight * vectors[row]."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        loaded = builder.load(_row_address(context, builder, vectors, args[1], args[2]), align=8)
        return builder.fmul(_in_all_lanes(builder, args[0], loaded.type.count), loaded)

    return _row_type(vectors)(types.float64, vectors, types.intp), generate


@intrinsic
def store(_: Any, vectors: Any, row: Any, vector: Any) -> Any:
    """Set vectors[row] = vector."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _row_address(context, builder, vectors, args[0], args[1]), align=8)

    return types.void(vectors, types.intp, _row_type(vectors)), generate


@intrinsic
def plus(_: Any, a: Any, b: Any) -> Any:
    """The vector a + b."""
    return a(a, a), lambda context, builder, signature, args: builder.fadd(*args)


@intrinsic
def minus(_: Any, a: Any, b: Any) -> Any:
    """The vector a − b."""
    return a(a, a), lambda context, builder, signature, args: builder.fsub(*args)


@intrinsic
def times(_: Any, a: Any, b: Any) -> Any:
    """The product of two vectors, lane by lane."""
    return a(a, a), lambda context, builder, signature, args: builder.fmul(*args)


@intrinsic
def smaller(_: Any, a: Any, b: Any) -> Any:
    """The smaller of two vectors, lane by lane. A NaN in `a` stays."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", args[1], args[0]), args[1], args[0])

    return a(a, a), generate


@intrinsic
def absolute(_: Any, vector: Any) -> Any:
    """The size of each lane of a vector."""
    return vector(vector), _lanewise("fabs")


@intrinsic
def floored(_: Any, vector: Any) -> Any:
    """Each lane of a vector, rounded down to a whole number."""
    return vector(vector), _lanewise("floor")


@intrinsic
def rectified(_: Any, vector: Any) -> Any:
    """ρ of each lane of a vector. NaN stays NaN."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        zeros = vector.in_llvm(None)
        return builder.select(builder.fcmp_ordered("<", args[0], zeros), zeros, args[0])

    return vector(vector), generate


@intrinsic
def masked(_: Any, vector: Any, mask: Any) -> Any:
    """The vector with zero in each lane j for which bit j of `mask` is not set."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = vector.in_llvm.count
        bits = ir.VectorType(args[1].type, lanes)([1 << lane for lane in range(lanes)])
        is_kept = builder.icmp_unsigned("==", builder.and_(_in_all_lanes(builder, args[1], lanes), bits), bits)
        return builder.select(is_kept, args[0], vector.in_llvm(None))

    return vector(vector, types.int64), generate
