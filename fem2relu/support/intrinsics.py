"""Operations for kernels that are written in LLVM's own terms: hints for the optimiser and the processor.

Only this file, `vectors` and `corner_vectors` generate LLVM code.
"""

from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, cast

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from fem2relu.support.arrays import Floats
from fem2relu.support.jit import inlined

_FLOATS_PER_CACHE_LINE = 8

_Arguments = ParamSpec("_Arguments")
_INT32 = ir.IntType(32)


def intrinsic(define: Callable[Concatenate[Any, _Arguments], Any]) -> Callable[_Arguments, Any]:
    """`define` takes numba's typing context and the types of the arguments. It returns a signature and a generator."""
    return cast(Any, extending.intrinsic(define))


@intrinsic
def pointer(_: Any, array: Any) -> Any:
    """A contiguous array as a bare pointer to its first entry. Indexing that skips the test for negative indices."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.make_array(array)(context, builder, args[0]).data

    return types.CPointer(array.dtype)(array), generate


@intrinsic
def no_unroll(_: Any) -> Any:
    """Marks a loop that runs only a few times. Unrolled, it would be mispredicted at several exits, not one."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        # LLVM unrolls no loop that holds a call, and a call of empty assembly costs nothing.
        builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)

    return types.void(), generate


@intrinsic
def either(_: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """One of two integers, with no branch, for a condition that the processor cannot predict."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        integer = args[1].type
        # Empty assembly hides that the mask is all ones or all zeros. LLVM would make a branch of it again.
        hidden = ir.FunctionType(integer, [integer])
        mask = builder.asm(hidden, "", "=r,0", [builder.sext(args[0], integer)], side_effect=False)
        return builder.xor(args[2], builder.and_(builder.xor(args[1], args[2]), mask))

    return types.intp(types.boolean, types.intp, types.intp), generate


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a · b + c, rounded once."""
    signature = types.float64(types.float64, types.float64, types.float64)
    return signature, lambda context, builder, signature, args: builder.fma(*args)


@intrinsic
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
    for column in range(0, length - 1, _FLOATS_PER_CACHE_LINE):
        prefetch(pointer(table), row * length + column)
    prefetch(pointer(table), (row + 1) * length - 1)
