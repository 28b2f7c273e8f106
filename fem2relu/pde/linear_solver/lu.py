"""The direct solver: sparse LU, checked by iterative refinement."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import SuperLU, splu

from fem2relu.errors import LimitError, SolveError
from fem2relu.support.arrays import Floats

#: A solution is refused if rounding alone moves it by more than this share of its size, which leaves four digits.
MAX_RELATIVE_ROUNDING = 1e-4

# The first step solves and the second refines. What the third still changes is rounding.
_STEPS = 3
# The diagonal entry is the pivot unless it is below this share of the largest in its column. A larger share would be
# more stable, but each exchange of rows adds fill.
_PIVOT_THRESHOLD = 1e-3

_SINGULAR = (
    "The linear system is singular to working precision. Check whether a negative reaction is at an eigenvalue, and "
    "whether coefficients or cell sizes differ by too much."
)


def solve_by_lu(matrix: sp.csr_array, load: Floats) -> Floats:
    """(n,): the x with matrix · x = load. Refuses a matrix that is singular to working precision."""
    scaling = diagonal_scaling(matrix)
    factors = _factorized(matrix, scaling)
    x = np.zeros(len(load))
    for _ in range(_STEPS):
        residual = load - matrix @ x
        step = scaling @ factors.solve(scaling @ residual)
        x += step
    has_settled = abs(step).max() <= MAX_RELATIVE_ROUNDING * abs(x).max()  # False for NaN too.
    if not has_settled:
        raise SolveError(_SINGULAR)
    return x


def diagonal_scaling(matrix: sp.csr_array) -> sp.dia_array:
    """The diagonal S that gives S·matrix·S a diagonal of ±1. Pivots then stay on it, however the cells are graded."""
    diagonal = abs(matrix.diagonal())
    return sp.diags_array(1 / np.sqrt(np.where(diagonal > 0, diagonal, 1)))


def _factorized(matrix: sp.csr_array, scaling: sp.dia_array) -> SuperLU:
    """The factors of S·matrix·S, in the minimum-degree order that suits a symmetric pattern."""
    try:
        return splu(
            (scaling @ matrix @ scaling).tocsc(),
            permc_spec="MMD_AT_PLUS_A",
            diag_pivot_thresh=_PIVOT_THRESHOLD,
            options={"SymmetricMode": True},
        )
    except MemoryError as error:
        raise LimitError(
            f'LU ran out of memory on {matrix.shape[0]:,} unknowns. Use the "multigrid" solver.'
        ) from error
    except RuntimeError as error:
        raise SolveError(_SINGULAR) from error
