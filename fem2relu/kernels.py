"""How numba kernels are compiled and spread over threads."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

Kernel = Callable[..., Any]

# A tuple of d zeros. Its length is part of its type, so a kernel that takes one has its loops over the axes unrolled.
Axes = tuple[int, ...]

_OPTIONS: dict[str, Any] = {
    "_nrt": False,
    "cache": True,
    "nogil": True,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}


def kernel(function: Kernel) -> Kernel:
    """Compile a loop that works in arrays given to it. Without reference counts, calls between kernels are free."""
    return numba.njit(function, **_OPTIONS)


def step(function: Kernel, inline: bool = True) -> Kernel:
    """Compile a part of a kernel, which only kernels call."""
    options: dict[str, Any] = _OPTIONS | {"cache": False, "no_cpython_wrapper": True, "forceinline": inline}
    return numba.njit(function, **options)


def rare_step(function: Kernel) -> Kernel:
    """A step that is kept out of its callers, so that their common path stays short."""
    return step(function, inline=False)


def operation(define: Kernel) -> Kernel:
    """An operation for kernels that is written in LLVM's own terms."""
    return intrinsic(define)


@operation
def raw(_: Any, array: Any) -> Any:
    """A contiguous array as a bare pointer. Indexing it skips the test for negative indices."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.make_array(array)(context, builder, args[0]).data

    return numba.types.CPointer(array.dtype)(array), generate


@operation
def few(_: Any) -> Any:
    """Marks a loop that runs only a few times. Unrolled, it would be mispredicted at several exits, not one."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        # LLVM unrolls no loop that holds a call, and a call of empty assembly costs nothing.
        builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)

    return numba.types.void(), generate


@operation
def prefetch(_: Any, pointer: Any, at: Any) -> Any:
    """Start loading pointer[at] into the cache, so that several loads wait for memory at once."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        byte, number = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [byte, number, number, number])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, [builder.bitcast(builder.gep(args[0], [args[1]]), byte), number(0), number(3), number(1)])

    return numba.types.void(pointer, numba.types.intp), generate


def thread_count(count: int, grain: int) -> int:
    """How many threads `count` items are worth, with `grain` for each. NUMBA_NUM_THREADS or numba sets the most."""
    return min(count // grain, numba.get_num_threads()) if count >= 2 * grain else 1


def spread(work: Callable[..., object], parts: Iterable[Sequence[Any]]) -> None:
    """Call `work(*part)` for each part, each in a thread.

    Plain threads are safe under fork and under the caller's own threads; numba's threading layers are not.
    """
    first, *rest = parts
    with ThreadPoolExecutor(len(rest) + 1) as pool:
        others = [pool.submit(work, *part) for part in rest]
        work(*first)
    for other in others:
        other.result()
