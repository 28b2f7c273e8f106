"""How exactly a file stored its numbers."""

import numpy as np

from fem2relu.io.meshes.contents import Stored
from fem2relu.support.arrays import EPS


def type_precision(values: Stored) -> float:
    return max(float(np.finfo(values.dtype).eps), EPS) if values.dtype.kind == "f" else EPS


def stored_precision(values: Stored) -> float:
    """The relative precision of the array's type or, if coarser, of the single precision or text it went through.

    Text of 6 to 14 digits is recognised by many of its numbers using all of them. Shorter numbers count as exact.
    Round numbers can look like rounded ones, so every tolerance made from this is also capped by the cells.
    """
    sample = np.ravel(values[:: len(values) // 100 + 1])[:1000].astype(float)
    digits = [len(f"{x:.14e}".partition("e")[0].strip("-0")) - 1 for x in sample if np.isfinite(x) and x != round(x)]
    most = max(digits, default=0)
    if most > 12 and np.array_equal(sample, sample.clip(-1e38, 1e38).astype(np.float32)):
        return float(np.finfo(np.float32).eps)
    rounded = 6 <= most <= 14 and sum(count >= most - 1 for count in digits) >= len(digits) / 4
    return max(type_precision(values), 5 * 10.0**-most if rounded else 0)
