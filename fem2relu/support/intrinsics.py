"""Operations for kernels that are written in LLVM's own terms. This is the only file that generates LLVM code.

Besides four hints for the optimiser, it has SIMD vectors: eight float64 numbers, one for each point, that the
processor works on at once. numba leaves loops that short unvectorised. Vectors are the rows of (rows, LANES) arrays.
"""

from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, cast

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from fem2relu.support.arrays import Floats
from fem2relu.support.jit import inlined

#: The numbers in a SIMD vector. They fill one cache line.
LANES = 8

_Arguments = ParamSpec("_Arguments")
_INT32 = ir.IntType(32)
_LLVM_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class _VectorType(types.Type):
    """numba's type of a SIMD vector."""


_VECTOR = _VectorType("Vector")
extending.register_model(_VectorType)(
    lambda manager, kind: extending.models.PrimitiveModel(manager, kind, _LLVM_VECTOR)
)


def _intrinsic(define: Callable[Concatenate[Any, _Arguments], Any]) -> Callable[_Arguments, Any]:
    """`define` takes numba's typing context and the types of the arguments. It returns a signature and a generator."""
    return cast(Any, extending.intrinsic(define))


@_intrinsic
def pointer(_: Any, array: Any) -> Any:
    """A contiguous array as a bare pointer to its first entry. Indexing that skips the test for negative indices."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.make_array(array)(context, builder, args[0]).data

    return types.CPointer(array.dtype)(array), generate


@_intrinsic
def no_unroll(_: Any) -> Any:
    """Marks a loop that runs only a few times. Unrolled, it would be mispredicted at several exits, not one."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        # LLVM unrolls no loop that holds a call, and a call of empty assembly costs nothing.
        builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)

    return types.void(), generate


@_intrinsic
def either(_: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """One of two integers, with no branch, for a condition that the processor cannot predict."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        integer = args[1].type
        # Empty assembly hides that the mask is all ones or all zeros. LLVM would make a branch of it again.
        hidden = ir.FunctionType(integer, [integer])
        mask = builder.asm(hidden, "", "=r,0", [builder.sext(args[0], integer)], side_effect=False)
        return builder.xor(args[2], builder.and_(builder.xor(args[1], args[2]), mask))

    return types.intp(types.boolean, types.intp, types.intp), generate


@_intrinsic
def prefetch(_: Any, start: Any, index: Any) -> Any:
    """Begin to load start[index] into the cache, for a pointer `start`, so that several loads wait at once."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        byte_pointer = ir.IntType(8).as_pointer()
        kind = ir.FunctionType(ir.VoidType(), [byte_pointer, _INT32, _INT32, _INT32])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        address = builder.bitcast(builder.gep(args[0], [args[1]]), byte_pointer)
        # LLVM's codes for: to read, into all levels of the cache, as data.
        builder.call(hint, [address, _INT32(0), _INT32(3), _INT32(1)])

    return types.void(start, types.intp), generate


@inlined
def prefetch_row(table: Floats, row: int, length: int) -> None:
    """Begin to load a row of a contiguous table whose rows have this length."""
    for column in range(0, length - 1, LANES):
        prefetch(pointer(table), row * length + column)
    prefetch(pointer(table), (row + 1) * length - 1)


def zero_vectors(rows: int) -> Floats:
    """(rows, LANES) zeros, with each row in one cache line."""
    room = np.zeros((rows + 1) * LANES)
    skip = -room.ctypes.data % (room.itemsize * LANES) // room.itemsize
    return room[skip : skip + rows * LANES].reshape(rows, LANES)


def _row_address(context: Any, builder: Any, array_type: Any, array: Any, row: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.gep(builder.bitcast(data, _LLVM_VECTOR.as_pointer()), [row])


@_intrinsic
def scaled(_: Any, weight: Any, vectors: Any, row: Any) -> Any:
    """The vector weight * vectors[row]."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        in_first_lane = builder.insert_element(_LLVM_VECTOR(None), args[0], _INT32(0))
        in_all_lanes = builder.shuffle_vector(in_first_lane, in_first_lane, ir.VectorType(_INT32, LANES)(None))
        loaded = builder.load(_row_address(context, builder, vectors, args[1], args[2]), align=8)
        return builder.fmul(in_all_lanes, loaded)

    return _VECTOR(types.float64, vectors, types.intp), generate


@_intrinsic
def plus(_: Any, a: Any, b: Any) -> Any:
    """The vector a + b."""
    return _VECTOR(_VECTOR, _VECTOR), lambda context, builder, signature, args: builder.fadd(*args)


@_intrinsic
def rectified(_: Any, vector: Any) -> Any:
    """ρ of each lane of a vector. NaN stays NaN."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        zeros = _LLVM_VECTOR(None)
        return builder.select(builder.fcmp_ordered("<", args[0], zeros), zeros, args[0])

    return _VECTOR(_VECTOR), generate


@_intrinsic
def store(_: Any, vectors: Any, row: Any, vector: Any) -> Any:
    """Set vectors[row] = vector."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _row_address(context, builder, vectors, args[0], args[1]), align=8)

    return types.void(vectors, types.intp, _VECTOR), generate
