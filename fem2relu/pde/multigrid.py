"""Krylov iteration, preconditioned by algebraic multigrid."""

import scipy.sparse as sp

from fem2relu.arrays import Floats, Ints
from fem2relu.pde.equation import Equation


def multigrid(
    equation: Equation, matrix: sp.csr_array, load: Floats, free: Ints, rtol: float, max_iterations: int
) -> tuple[Floats | None, int]:
    """The values of the `free` unknowns, or None if they did not converge, and the number of iterations."""
    import pyamg

    history = []
    x, info = pyamg.smoothed_aggregation_solver(matrix[free][:, free]).solve(
        load[free], tol=rtol, maxiter=max_iterations, accel="cg", residuals=history, return_info=True
    )
    return (None if info else x), len(history) - 1
