"""Krylov iteration, preconditioned by algebraic multigrid.

The hats are part of the basis at every degree. So the bubbles are smoothed on the finest level, and multigrid proper
sees only a matrix of degree 1, where it works best.
"""

from collections.abc import Callable

import numpy as np
import pyamg
import scipy.sparse as sp
from pyamg.relaxation.relaxation import gauss_seidel
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import LinearOperator, bicgstab, cg, spilu

from fem2relu.pde.assembly import System
from fem2relu.pde.equation import Equation
from fem2relu.pde.lu import ROUNDING_AT_MOST, unit_diagonal
from fem2relu.support.arrays import Bools, Floats, Ints

Cycle = Callable[[Floats], Floats]
#: Improves x in place, given the right-hand side and the direction of the sweep.
Smoother = Callable[[Floats, Floats, str], None]

_SETTINGS = {
    "presmoother": ("gauss_seidel", {"sweep": "forward"}),
    "postsmoother": ("gauss_seidel", {"sweep": "backward"}),
    "max_coarse": 500,
    "max_levels": 30,
    "coarse_solver": "splu",
}


class Multigrid:
    """A solver for the rows and columns of a system that are not fixed."""

    def __init__(self, equation: Equation, system: System) -> None:
        matrix, fixed = system.matrix, system.fixed
        self._equation, k, nodes = equation, fixed.shape[1], len(equation.mesh.points)
        self.iterations = 0
        self._order = _banded_order(matrix, fixed)
        self._free = ~fixed.ravel()[self._order]
        self._matrix = _restricted(matrix, self._order, self._free)
        hats = np.flatnonzero(self._order < nodes * k)
        self._precondition: Cycle
        if len(hats) == len(self._order):
            self._precondition = self._cycle(self._matrix, hats)
        else:
            smoother = (_incomplete_lu if system.peclet > 1 else _gauss_seidel)(self._matrix)
            coarse = self._cycle(self._matrix[hats][:, hats], hats)
            self._precondition = _with_bubbles(self._matrix, hats, coarse, smoother)

    def solve(self, load: Floats, rtol: float, max_iterations: int) -> Floats | None:
        """The solution, with zeros where it is fixed, or None if it did not converge.

        A small residual can hide a large error where coefficients differ widely. So the iteration starts again from the
        true residual until a cycle on it, which estimates the error, is small too or has stopped falling.
        """
        matrix, b = self._matrix, load[self._order] * self._free
        krylov = cg if _is_symmetric(matrix) else bicgstab
        cycle = LinearOperator(matrix.shape, self._precondition, dtype=float)
        x, residual, goal, error = np.zeros(len(b)), b, rtol, np.inf
        while self.iterations < max_iterations:
            size, left = np.linalg.norm(residual), max_iterations - self.iterations
            step, failed = krylov(matrix, residual / size, rtol=goal, maxiter=left, M=cycle, callback=self._count)
            x += size * step
            residual = b - matrix @ x
            previous, error = error, abs(self._precondition(residual)).max() / abs(x).max()
            stalled = not error < previous / 4
            if error <= rtol or (stalled and not failed and error <= ROUNDING_AT_MOST):
                solution = np.zeros(len(load))
                solution[self._order] = x * self._free
                return solution
            if stalled:
                break
            goal = min(0.1 * rtol / error, 0.01)
        return None

    def _count(self, _: Floats) -> None:
        self.iterations += 1

    def _cycle(self, matrix: sp.csr_array, rows: Ints) -> Cycle:
        equation, k = self._equation, self._equation.components
        if not len(rows):
            return np.copy
        if k == 1:
            flat = equation.mesh.dim < 3
            levels = pyamg.ruge_stuben_solver(
                matrix,
                strength=("classical", {"theta": 0.35, "norm": "min"}),
                CF=("RS", {"second_pass": flat}),
                interpolation="classical" if flat else "direct",
                **_SETTINGS,
            )
        else:
            motions = equation.motions(equation.mesh.points)
            motions = motions.reshape(-1, motions.shape[2])[self._order[rows]] * self._free[rows, None]
            levels = pyamg.smoothed_aggregation_solver(
                matrix.tobsr((k, k)), motions, smooth="energy", improve_candidates=None, **_SETTINGS
            )
        return levels.aspreconditioner().matvec


def _is_symmetric(matrix: sp.csr_array) -> bool:
    probe = np.random.default_rng(0).random(matrix.shape[0])
    return bool((abs(matrix @ probe - probe @ matrix) <= 1e-10 * abs(matrix.diagonal())).all())


def _banded_order(matrix: sp.csr_array, fixed: Bools) -> Ints:
    """The rows of the unknowns with a free component, with neighbours near each other, which suits the cache."""
    k = fixed.shape[1]
    # The spare last unknown may touch all others, which would make the ordering take quadratic time.
    order = reverse_cuthill_mckee(matrix[:-k:k, :-k:k], symmetric_mode=True)
    return (order[~fixed[order].all(axis=1), None] * k + np.arange(k)).ravel()


def _restricted(matrix: sp.csr_array, order: Ints, free: Bools) -> sp.csr_array:
    """A fixed component of a node that can still slide keeps its diagonal entry, so that nodes remain whole blocks."""
    matrix = matrix[order][:, order]
    if not free.all():
        rows = np.repeat(np.arange(len(order)), np.diff(matrix.indptr))
        matrix.data *= (free[rows] & free[matrix.indices]) | (rows == matrix.indices)
    matrix.eliminate_zeros()
    matrix.sort_indices()
    return matrix


def _with_bubbles(matrix: sp.csr_array, hats: Ints, coarse: Cycle, smooth: Smoother) -> Cycle:
    rows = matrix[hats]

    def cycle(b: Floats) -> Floats:
        x = np.zeros(len(b))
        smooth(x, b, "forward")
        x[hats] += coarse(b[hats] - rows @ x)
        smooth(x, b, "backward")
        return x

    return cycle


def _gauss_seidel(matrix: sp.csr_array) -> Smoother:
    return lambda x, b, sweep: gauss_seidel(matrix, x, b, sweep=sweep)


def _incomplete_lu(matrix: sp.csr_array) -> Smoother:
    """Where convection dominates, Gauss–Seidel diverges on the bubbles."""
    scale = unit_diagonal(matrix)
    scaled = (scale @ matrix @ scale).tocsc()
    factors = spilu(scaled, drop_tol=0.01, drop_rule="basic", permc_spec="NATURAL", diag_pivot_thresh=0)

    def smooth(x: Floats, b: Floats, _: str) -> None:
        x += scale @ factors.solve(scale @ (b - matrix @ x))

    return smooth
