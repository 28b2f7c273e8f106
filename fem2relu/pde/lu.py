"""The direct solver: sparse LU, checked by iterative refinement."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import splu

from fem2relu.errors import LimitError, SolveError
from fem2relu.support.arrays import Floats

#: A solution is refused if rounding alone moves it by more than this share of its size.
ROUNDING_AT_MOST = 1e-4

_SINGULAR = (
    "The linear system is singular to working precision. Check whether a negative reaction is at an eigenvalue, and "
    "whether coefficients or cell sizes differ by too much."
)


def unit_diagonal(matrix: sp.csr_array) -> sp.dia_array:
    """The S that gives S·matrix·S a diagonal of ±1. Pivots then stay on it, however the cells are graded."""
    diagonal = abs(matrix.diagonal())
    return sp.diags_array(1 / np.sqrt(np.where(diagonal > 0, diagonal, 1)))


def solve_by_lu(matrix: sp.csr_array, load: Floats) -> Floats:
    scale = unit_diagonal(matrix)
    try:
        factors = splu((scale @ matrix @ scale).tocsc(), "MMD_AT_PLUS_A", 1e-3, options={"SymmetricMode": True})
    except MemoryError as error:
        raise LimitError(f'LU ran out of memory on {len(load):,} unknowns. Use the "multigrid" solver.') from error
    except RuntimeError as error:
        raise SolveError(_SINGULAR) from error
    x = np.zeros(len(load))
    for _ in range(3):
        x += (step := scale @ factors.solve(scale @ (load - matrix @ x)))
    if not abs(step).max() <= ROUNDING_AT_MOST * abs(x).max():
        raise SolveError(_SINGULAR)
    return x
