"""Sharing points out among threads by where they lie.

If each thread took a part of a random batch, each would read the weights of every cell. So space is cut into parallel
slabs that hold about equally many points, and each thread takes one slab.
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from fem2relu.network.evaluation.live_kernel import TIE_BREAK
from fem2relu.support.arrays import Floats, Ints
from fem2relu.support.intrinsics import no_unroll, pointer
from fem2relu.support.jit import kernel, spread, thread_count

# The fewest points that a thread is started for. They take about a millisecond, well above the cost of starting it.
POINTS_PER_THREAD = 1 << 13
# The cuts are quantiles of about this many points, which gets each thread's share right to about 1% of the batch.
_SAMPLED_POINTS = 2000


def in_slabs(work: Callable[[Floats, Ints | None], None], x: Floats) -> None:
    """Call `work(x[rows], rows)` in a thread for each slab of the points x, (n, d). One thread is `work(x, None)`."""
    threads = thread_count(len(x), POINTS_PER_THREAD)
    if threads == 1:
        work(x, None)
        return
    # The cuts are oblique, so that they also divide points that all lie on one coordinate line or plane.
    normal = TIE_BREAK ** np.arange(x.shape[1])
    sample = x[:: 1 + len(x) // _SAMPLED_POINTS]
    with np.errstate(all="ignore"):
        heights = np.sort(np.nan_to_num(sample @ normal))
    cuts = heights[np.arange(1, threads) * len(heights) // threads]

    def run_slab(low: float, high: float) -> None:
        selected = np.empty_like(x)
        rows = np.empty(len(x), np.int32)
        if count := _select_slab(x, normal, low, high, selected, rows):
            work(selected[:count], rows[:count])

    spread(run_slab, pairwise([-np.inf, *cuts, np.inf]))


@kernel
def _select_slab(x: Floats, normal: Floats, low: float, high: float, selected: Floats, rows: Ints) -> int:
    """Copy the points with low ≤ x · normal < high into `selected`, and their numbers into `rows`. Return how many.

    A height x · normal that is not finite counts as 0, so every point is in exactly one slab.
    """
    dim = x.shape[1]
    count = 0
    for i in range(len(x)):
        rows[count] = i
        height = 0.0
        for axis in range(dim):
            no_unroll()
            coordinate = pointer(x)[i * dim + axis]
            pointer(selected)[count * dim + axis] = coordinate
            height += coordinate * normal[axis]
        height = height if np.isfinite(height) else 0.0
        # Each point is copied, and the next overwrites it if it is outside. A branch here would be unpredictable.
        count += (low <= height) & (height < high)
    return count
