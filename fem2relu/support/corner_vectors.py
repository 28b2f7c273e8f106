"""SIMD vectors of four float64 for kernels: the values of a function at the corners of a tetrahedron or a rectangle.

They are the rows of contiguous arrays (n, 4). Kernels may add and subtract them, and scale one from the left.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from fem2relu.support.intrinsics import intrinsic

#: The numbers in a vector.
NUM_CORNERS = 4

_IN_LLVM = ir.VectorType(ir.DoubleType(), NUM_CORNERS)
_INT32 = ir.IntType(32)


class _CornerVectorType(types.Type):
    """numba's type of these vectors."""


extending.register_model(_CornerVectorType)(
    lambda manager, kind: extending.models.PrimitiveModel(manager, kind, _IN_LLVM)
)
_VECTOR = _CornerVectorType("CornerVector")


def _shuffled(builder: Any, vector: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT32, NUM_CORNERS)(lanes))


def _everywhere(builder: Any, number: Any) -> Any:
    return _shuffled(builder, builder.insert_element(_IN_LLVM(None), number, _INT32(0)), [0] * NUM_CORNERS)


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """That of the row args[1] of the array args[0]."""
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.gep(builder.bitcast(data, _IN_LLVM.as_pointer()), [args[1]])


def _call(builder: Any, name: str, args: Any) -> Any:
    kind = ir.FunctionType(_IN_LLVM, [_IN_LLVM] * len(args))
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v4f64"), args)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _smaller(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _reduction(join: Callable[[Any, Any, Any], Any]) -> Callable[..., Any]:
    """The generator that joins the four lanes of a vector into one number."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = join(builder, args[0], _shuffled(builder, args[0], [2, 3, 0, 1]))
        return builder.extract_element(join(builder, pairs, _shuffled(builder, pairs, [1, 0, 3, 2])), _INT32(0))

    return generate


def _define(operation: Any, left: Any, generate: Callable[..., Any]) -> None:
    """Let kernels apply an operator to something of the type `left` and a vector."""
    extending.type_callable(operation)(lambda context: lambda a, b: _VECTOR if (a, b) == (left, _VECTOR) else None)
    extending.lower_builtin(operation, left, _VECTOR)(
        lambda context, builder, signature, args: generate(builder, *args)
    )


_define(operator.add, _VECTOR, lambda builder, a, b: builder.fadd(a, b))
_define(operator.sub, _VECTOR, lambda builder, a, b: builder.fsub(a, b))
_define(operator.mul, types.float64, lambda builder, a, b: builder.fmul(_everywhere(builder, a), b))


@intrinsic
def constant(_: Any, number: Any) -> Any:
    """The vector with this number at each corner."""
    return _VECTOR(types.float64), lambda context, builder, signature, args: _everywhere(builder, args[0])


@intrinsic
def read(_: Any, vectors: Any, row: Any) -> Any:
    """The vector vectors[row]."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=8)

    return _VECTOR(vectors, types.intp), generate


@intrinsic
def write(_: Any, vectors: Any, row: Any, vector: Any) -> Any:
    """Set vectors[row] = vector."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args), align=8)

    return types.void(vectors, types.intp, _VECTOR), generate


@intrinsic
def fused(_: Any, factor: Any, a: Any, b: Any) -> Any:
    """The vector factor · a + b, rounded once."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, "fma", [_everywhere(builder, args[0]), args[1], args[2]])

    return _VECTOR(types.float64, _VECTOR, _VECTOR), generate


@intrinsic
def sizes(_: Any, vector: Any) -> Any:
    """The absolute value at each corner."""
    return _VECTOR(_VECTOR), lambda context, builder, signature, args: _call(builder, "fabs", args)


@intrinsic
def larger(_: Any, a: Any, b: Any) -> Any:
    """The larger of two vectors, corner by corner."""
    return _VECTOR(_VECTOR, _VECTOR), lambda context, builder, signature, args: _larger(builder, *args)


@intrinsic
def highest(_: Any, vector: Any) -> Any:
    """The greatest of the four numbers."""
    return types.float64(_VECTOR), _reduction(_larger)


@intrinsic
def lowest(_: Any, vector: Any) -> Any:
    """The least of the four numbers."""
    return types.float64(_VECTOR), _reduction(_smaller)


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the four numbers."""
    return types.float64(_VECTOR), _reduction(lambda builder, a, b: builder.fadd(a, b))
