"""How numba kernels are compiled and spread over threads."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import numba

Kernel = Callable[..., Any]

# A tuple of d zeros. Its length is part of its type, so a kernel that takes one has its loops over the axes unrolled.
Axes = tuple[int, ...]

_OPTIONS: dict[str, Any] = {"cache": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Kernel) -> Kernel:
    """Compile a loop that works in arrays given to it. Without reference counts, calls between kernels are free."""
    return numba.njit(function, _nrt=False, **_OPTIONS)  # type: ignore[call-overload]


def allocating_kernel(function: Kernel) -> Kernel:
    """Compile a loop that makes arrays of its own."""
    return numba.njit(function, **_OPTIONS)


def step(function: Kernel) -> Kernel:
    """Compile a part of a kernel, which only kernels call."""
    options = _OPTIONS | {"cache": False, "no_cpython_wrapper": True, "forceinline": True}
    return numba.njit(function, _nrt=False, **options)  # type: ignore[call-overload]


def spread(work: Callable[[int, int], object], count: int, grain: int) -> None:
    """Call `work(start, stop)` on parts of range(count), one a thread, each at least `grain` long.

    Plain threads are safe under fork and under the caller's own threads; numba's threading layers are not.
    NUMBA_NUM_THREADS or `numba.set_num_threads` sets their number.
    """
    parts = min(count // grain, numba.get_num_threads()) if count >= 2 * grain else 1
    if parts == 1:
        work(0, count)
        return
    with ThreadPoolExecutor(parts) as pool:
        list(pool.map(lambda ends: work(*ends), pairwise(count * i // parts for i in range(parts + 1))))
