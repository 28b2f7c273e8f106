"""How numba compiles the kernels, and how they are spread over threads.

A kernel is a loop that works in arrays given to it. It allocates nothing and checks no bounds.
"""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numba

from fem2relu.support.kernel_cache import keep_on_disk

#: The dimension d as a tuple of d zeros. Its length is part of its type, so numba compiles a kernel that takes one
#: for each d, with the loops over coordinates and corners unrolled.
StaticDim = tuple[int, ...]

_Function = TypeVar("_Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {
    # Without reference counts, passing an array from one kernel to another is free.
    "_nrt": False,
    "nogil": True,
    # Division by zero gives inf or NaN, and costs no test.
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}
# A function that Python never calls compiles faster without the wrapper for that.
_HELPER_OPTIONS: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True}
_INLINE_OPTIONS: dict[str, Any] = _HELPER_OPTIONS | {"forceinline": True}


def kernel(function: _Function) -> _Function:
    """Compile a loop that Python calls, on first use. The machine code is kept on disk."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    keep_on_disk(dispatcher)
    return dispatcher


def summing_kernel(function: _Function) -> _Function:
    """Like `kernel`, but sums may be taken in any order, which lets long ones run in SIMD lanes."""
    dispatcher = numba.njit(**_OPTIONS, fastmath={"reassoc", "contract"})(function)
    keep_on_disk(dispatcher)
    return dispatcher


def inlined(function: _Function) -> _Function:
    """Compile a function that only kernels call, into each of its callers."""
    return _one_version_per_type(numba.njit(**_INLINE_OPTIONS)(function))


def merged(function: _Function) -> _Function:
    """Make a function part of its one caller before compiling, as each level of calls optimises all below it."""
    return numba.njit(**_HELPER_OPTIONS, inline="always")(function)


def outlined(function: _Function) -> _Function:
    """Compile a function that kernels seldom call. It stays out of its callers, so their common path is short."""
    return _one_version_per_type(numba.njit(**_HELPER_OPTIONS)(function))


def _one_version_per_type(dispatcher: Any) -> Any:
    """numba would compile a function again for each constant that it is called with. LLVM folds those anyway."""
    template_for = dispatcher.get_call_template
    dispatcher.get_call_template = lambda args, named: template_for(tuple(map(numba.types.unliteral, args)), named)
    return dispatcher


def thread_count(count: int, grain: int) -> int:
    """How many threads `count` items are worth, with `grain` for each. NUMBA_NUM_THREADS or numba sets the most."""
    return min(count // grain, _most_threads()) if count >= 2 * grain else 1


def _most_threads() -> int:
    """Asking numba for its number would start its OpenMP threads, which resets the number that torch was given."""
    try:
        numba.threading_layer()
    except ValueError:
        return int(numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]
    return int(numba.get_num_threads())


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
