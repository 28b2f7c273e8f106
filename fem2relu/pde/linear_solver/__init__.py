"""Solving a linear system: by sparse LU where that is quicker, and by algebraic multigrid otherwise."""

from typing import NamedTuple, TypedDict

import numpy as np

from fem2relu.errors import SolveError
from fem2relu.fem.space import Space
from fem2relu.pde.assembly import LinearSystem
from fem2relu.pde.equation import Equation
from fem2relu.pde.linear_solver.lu import solve_by_lu
from fem2relu.support.arrays import Floats
from fem2relu.support.checks import one_of, positive_number, whole_number
from fem2relu.support.text import stage

METHODS = ("auto", "direct", "multigrid")

# The largest load over the largest matrix entry. The solution can exceed that by the condition number, and this
# leaves it 18 of the decades of float64.
_MAX_SOLUTION_SCALE = 1e290


class _LULimits(NamedTuple):
    """Up to how many free unknowns "auto" takes LU. Each limit trades LU's fill against multigrid's iterations."""

    usual: float
    #: From `high_degree` on, or where convection dominates, multigrid needs many iterations.
    slow_multigrid: float
    high_degree: int
    #: The layers of hp form chains, which LU fills in little, and their thin cells stall multigrid.
    several_degrees: float
    after_multigrid_failed: float

    def first_try(self, space: Space, system: LinearSystem) -> float:
        """The limit for this system, before anything has been tried."""
        if len(space.degree_groups) > 1:
            return self.several_degrees
        if space.degree >= self.high_degree or system.convection_dominates:
            return self.slow_multigrid
        return self.usual


# By dimension. In 1D the factors have no fill, so LU always wins.
_LU_LIMITS = {
    1: _LULimits(np.inf, slow_multigrid=np.inf, high_degree=1, several_degrees=np.inf, after_multigrid_failed=np.inf),
    2: _LULimits(20e3, slow_multigrid=1e6, high_degree=6, several_degrees=2e6, after_multigrid_failed=2e6),
    3: _LULimits(4e3, slow_multigrid=40e3, high_degree=5, several_degrees=400e3, after_multigrid_failed=150e3),
}


class SolverOptions(TypedDict, total=False):
    """The keywords with which users set the linear solver."""

    #: "auto", "direct" or "multigrid".
    solver: str
    #: Multigrid stops when its estimate of the error, relative to the solution, is `rtol` or down to rounding.
    rtol: float | np.floating
    max_iterations: int | np.integer


class LinearSolution(NamedTuple):
    coefficients: Floats  #: (unknowns + 1, k), the fixed ones included
    method: str  #: "direct" or "multigrid"
    iterations: int  #: 0 for "direct"


class LinearSolver:
    """Checked `SolverOptions`, and the choice between the two methods."""

    def __init__(self, solver: str = "auto", rtol: float = 1e-9, max_iterations: int = 500) -> None:
        self.method = one_of(solver, "solver", METHODS)
        self.rtol = positive_number(rtol, "rtol", below=1)
        self.max_iterations = whole_number(max_iterations, "max_iterations", least=1)

    def solve(self, equation: Equation, space: Space, system: LinearSystem) -> LinearSolution:
        """Solve `system`, which was assembled from `equation` in `space`. "auto" falls back on LU if it can."""
        matrix = system.matrix
        shape = system.load.shape
        free = np.flatnonzero(~system.is_fixed)
        x = system.fixed_values.flatten()
        load = system.load.ravel() - matrix @ x
        # Both methods get a load of size 1, so that the units of the problem cannot overflow their sums of squares.
        scale = abs(load[free]).max(initial=0)
        if not (np.isfinite(matrix.data).all() and scale / abs(matrix.data).max() < _MAX_SOLUTION_SCALE):
            raise SolveError("The linear system overflows. State the problem in units that keep its numbers moderate.")
        stage(f"solving for {len(free):,} unknowns")
        if scale == 0:
            return LinearSolution(x.reshape(shape), "direct", 0)

        limits = _LU_LIMITS[min(space.mesh.dim, 3)]
        is_large = len(free) > limits.first_try(space, system)
        if self.method == "multigrid" or (self.method == "auto" and is_large):
            correction, iterations = self._try_multigrid(equation, system, load / scale)
            if correction is not None:
                return LinearSolution((x + scale * correction).reshape(shape), "multigrid", iterations)
            if self.method == "multigrid" or len(free) > limits.after_multigrid_failed:
                raise SolveError(
                    f"Multigrid did not converge to {self.rtol:g} in {iterations} iterations. Look for very thin cells "
                    'or extreme coefficients, raise max_iterations, or use the "direct" solver.'
                )
        x[free] = scale * solve_by_lu(matrix[free][:, free], load[free] / scale)
        return LinearSolution(x.reshape(shape), "direct", 0)

    def _try_multigrid(self, equation: Equation, system: LinearSystem, load: Floats) -> tuple[Floats | None, int]:
        """The solution for `load` that is zero where x is fixed, or None on failure, and the number of iterations."""
        # Small problems never wait for PyAMG to load.
        from fem2relu.pde.linear_solver.multigrid import Multigrid

        try:
            multigrid = Multigrid(equation, system)
            solution = multigrid.solve(load, self.rtol, self.max_iterations)
        except RuntimeError:  # SuperLU met a zero pivot, in the smoother or on the coarsest level.
            return None, 0
        return solution, multigrid.iterations
