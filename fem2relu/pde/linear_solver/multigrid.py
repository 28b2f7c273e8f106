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

from fem2relu.pde.assembly import LinearSystem
from fem2relu.pde.equation import Equation
from fem2relu.pde.linear_solver.lu import MAX_RELATIVE_ROUNDING, diagonal_scaling
from fem2relu.support.arrays import Bools, Floats, Ints

#: Gives an approximate solution for a right-hand side.
Preconditioner = Callable[[Floats], Floats]
#: Improves x in place, given x, the right-hand side and the direction of the sweep, "forward" or "backward".
Smoother = Callable[[Floats, Floats, str], None]

_PYAMG_OPTIONS = {
    # Opposite sweeps make the cycle symmetric, as conjugate gradients need, at half the cost of two symmetric sweeps.
    "presmoother": ("gauss_seidel", {"sweep": "forward"}),
    "postsmoother": ("gauss_seidel", {"sweep": "backward"}),
    # A level this small is cheaper to factorize than to coarsen, and there are enough levels to get down to it.
    "max_coarse": 500,
    "max_levels": 30,
    "coarse_solver": "splu",
}
# A negative entry is a strong connection from this share of the most negative one in its row. The value is tuned: a
# higher one gives sparser coarse levels and more iterations.
_STRENGTH_THRESHOLD = 0.35
# Incomplete LU drops entries below this share. A lower one smooths better, and costs more fill.
_DROP_TOLERANCE = 0.01
# Asymmetry below this share of the diagonal is taken for the rounding of assembly.
_SYMMETRY_TOLERANCE = 1e-10

# A restart aims this far below the error that is asked for, so that one restart is usually enough.
_RESTART_MARGIN = 0.1
# It asks for at least this fall of the residual. If the error then falls by less than _LEAST_GAIN, it has stalled.
_LOOSEST_RESTART_RTOL = 0.01
_LEAST_GAIN = 4


class Multigrid:
    """A solver for the part of a system that is not fixed.

    It keeps the rows of each unknown that has a free component. So the k rows of a node on a roller stay together, as
    the blocks that aggregation needs.
    """

    def __init__(self, equation: Equation, system: LinearSystem) -> None:
        self._equation = equation
        #: The rows of the system that are kept, in their order here, and whether each is free.
        self._rows = _banded_rows(system)
        self._is_free = ~system.is_fixed.ravel()[self._rows]
        self._matrix = _restricted(system.matrix, self._rows, self._is_free)
        self._precondition = self._preconditioner(system)
        self.iterations = 0

    def solve(self, load: Floats, rtol: float, max_iterations: int) -> Floats | None:
        """The solution for `load`, or None if it did not converge. Both have an entry for each row of the system.

        A small residual can hide a large error where coefficients differ widely. So the iteration starts again from the
        true residual until a cycle on it, which estimates the error, is small too or has stopped falling.
        """
        matrix = self._matrix
        krylov = cg if _is_symmetric(matrix) else bicgstab
        cycle = LinearOperator(matrix.shape, self._precondition, dtype=float)
        right_side = load[self._rows] * self._is_free

        x = np.zeros(len(right_side))
        residual = right_side
        krylov_rtol = rtol
        error = np.inf
        while self.iterations < max_iterations:
            residual_norm = np.linalg.norm(residual)
            step, failed = krylov(
                matrix,
                residual / residual_norm,
                rtol=krylov_rtol,
                maxiter=max_iterations - self.iterations,
                M=cycle,
                callback=self._count_iteration,
            )
            x += residual_norm * step
            residual = right_side - matrix @ x

            previous_error = error
            error = abs(self._precondition(residual)).max() / abs(x).max()
            has_stalled = not error < previous_error / _LEAST_GAIN  # True for NaN too.
            is_down_to_rounding = has_stalled and not failed and error <= MAX_RELATIVE_ROUNDING
            if error <= rtol or is_down_to_rounding:
                solution = np.zeros(len(load))
                solution[self._rows] = x * self._is_free
                return solution
            if has_stalled:
                return None
            krylov_rtol = min(_RESTART_MARGIN * rtol / error, _LOOSEST_RESTART_RTOL)
        return None

    def _count_iteration(self, _: Floats) -> None:
        self.iterations += 1

    def _preconditioner(self, system: LinearSystem) -> Preconditioner:
        """A V-cycle on the hats, between two sweeps over all rows if there are bubbles too."""
        matrix = self._matrix
        num_hat_rows = len(self._equation.mesh.points) * self._equation.components
        hats = np.flatnonzero(self._rows < num_hat_rows)
        if len(hats) == len(self._rows):
            return self._v_cycle(matrix, hats)
        # Where convection dominates, Gauss–Seidel diverges on the bubbles.
        smoother = _incomplete_lu(matrix) if system.convection_dominates else _gauss_seidel(matrix)
        on_hats = self._v_cycle(matrix[hats][:, hats], hats)
        return _two_level_cycle(matrix, hats, on_hats, smoother)

    def _v_cycle(self, matrix: sp.csr_array, hats: Ints) -> Preconditioner:
        """PyAMG's cycle for the `matrix` of degree 1, whose rows are the kept rows at the positions `hats`."""
        if not len(hats):
            return np.copy
        k = self._equation.components
        if k == 1:
            hierarchy = _classical_hierarchy(matrix, self._equation.mesh.dim)
        else:
            motions = self._equation.rigid_motions()
            motions_by_row = motions.reshape(-1, motions.shape[2])
            near_nullspace = motions_by_row[self._rows[hats]] * self._is_free[hats, None]
            hierarchy = pyamg.smoothed_aggregation_solver(
                matrix.tobsr((k, k)), near_nullspace, smooth="energy", improve_candidates=None, **_PYAMG_OPTIONS
            )
        return hierarchy.aspreconditioner().matvec


def _classical_hierarchy(matrix: sp.csr_array, dim: int) -> pyamg.MultilevelSolver:
    """Ruge–Stüben multigrid.

    In 2D a second pass with classical interpolation halves the iterations. In 3D it saves few, and more than doubles
    the entries of the hierarchy.
    """
    return pyamg.ruge_stuben_solver(
        matrix,
        strength=("classical", {"theta": _STRENGTH_THRESHOLD, "norm": "min"}),
        CF=("RS", {"second_pass": dim < 3}),
        interpolation="classical" if dim < 3 else "direct",
        **_PYAMG_OPTIONS,
    )


def _is_symmetric(matrix: sp.csr_array) -> bool:
    """Whether the matrix and its transpose agree on a random vector, which is far cheaper than transposing."""
    probe = np.random.default_rng(0).random(matrix.shape[0])
    asymmetry = abs(matrix @ probe - probe @ matrix)
    return bool((asymmetry <= _SYMMETRY_TOLERANCE * abs(matrix.diagonal())).all())


def _banded_rows(system: LinearSystem) -> Ints:
    """All k rows of each unknown that has a free component, with neighbours near each other, which suits the cache."""
    k = system.is_fixed.shape[1]
    # The spare last unknown is left out. It may touch all others, which would make the ordering take quadratic time.
    first_components = system.matrix[:-k:k, :-k:k]
    unknowns = reverse_cuthill_mckee(first_components, symmetric_mode=True)
    kept = unknowns[~system.is_fixed[unknowns].all(axis=1)]
    return (kept[:, None] * k + np.arange(k)).ravel()


def _restricted(matrix: sp.csr_array, rows: Ints, is_free: Bools) -> sp.csr_array:
    """These rows and columns of the matrix. One that is not free keeps only its diagonal entry."""
    matrix = matrix[rows][:, rows]
    if not is_free.all():
        entry_rows = np.repeat(np.arange(len(rows)), np.diff(matrix.indptr))
        entry_columns = matrix.indices
        matrix.data *= (is_free[entry_rows] & is_free[entry_columns]) | (entry_rows == entry_columns)
    matrix.eliminate_zeros()
    matrix.sort_indices()
    return matrix


def _two_level_cycle(matrix: sp.csr_array, hats: Ints, on_hats: Preconditioner, smooth: Smoother) -> Preconditioner:
    """Smooth all rows, correct the rows `hats` from their residual, and smooth again."""
    hat_rows = matrix[hats]

    def cycle(right_side: Floats) -> Floats:
        x = np.zeros(len(right_side))
        smooth(x, right_side, "forward")
        x[hats] += on_hats(right_side[hats] - hat_rows @ x)
        smooth(x, right_side, "backward")
        return x

    return cycle


def _gauss_seidel(matrix: sp.csr_array) -> Smoother:
    def smooth(x: Floats, right_side: Floats, sweep: str) -> None:
        gauss_seidel(matrix, x, right_side, sweep=sweep)

    return smooth


def _incomplete_lu(matrix: sp.csr_array) -> Smoother:
    """A smoother that corrects x by incomplete factors, made in the given order of the rows. It has no direction."""
    scaling = diagonal_scaling(matrix)
    scaled = (scaling @ matrix @ scaling).tocsc()
    factors = spilu(scaled, drop_tol=_DROP_TOLERANCE, drop_rule="basic", permc_spec="NATURAL", diag_pivot_thresh=0)

    def smooth(x: Floats, right_side: Floats, sweep: str) -> None:
        x += scaling @ factors.solve(scaling @ (right_side - matrix @ x))

    return smooth
