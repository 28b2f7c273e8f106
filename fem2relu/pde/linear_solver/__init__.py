"""Solving a linear system: by sparse LU where that is quicker, and by algebraic multigrid otherwise.

Either gives an approximate inverse, in the basis of `islands`. `accuracy` turns that into a solution that is right.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, TypedDict

import numpy as np

from fem2relu.errors import SolveError
from fem2relu.pde.assembly import OVERFLOW, LinearSystem
from fem2relu.pde.linear_solver.accuracy import MAX_RELATIVE_ROUNDING, CheckedInverse, InaccurateError, Inverse
from fem2relu.pde.linear_solver.islands import IslandBasis
from fem2relu.pde.linear_solver.lu import SparseLU
from fem2relu.support.arrays import Floats
from fem2relu.support.checks import one_of, positive_number, whole_number
from fem2relu.support.text import stage

METHODS = ("auto", "direct", "multigrid")

# The largest load over the largest matrix entry. The solution can exceed that by the condition number, and this
# leaves it 18 of the decades of float64.
_MAX_SOLUTION_SCALE = 1e290
# The accuracy that a rough response asks of multigrid.
_ROUGH_RTOL = 1e-3
# From these on, a refusal names convection or the material as its likely cause.
_LEAST_HARMFUL_PECLET = 5
_LEAST_HARMFUL_CONTRAST = 1e6


class _LULimits(NamedTuple):
    """Up to how many free unknowns "auto" takes LU. Each limit trades LU's fill against multigrid's iterations."""

    usual: float
    #: From `high_degree` on, or where convection dominates, multigrid needs many iterations.
    slow_multigrid: float
    high_degree: int
    #: The layers of hp form chains, which LU fills in little, and their thin cells stall multigrid.
    several_degrees: float
    after_multigrid_failed: float

    def first_try(self, system: LinearSystem) -> float:
        """The limit for this system, before anything has been tried."""
        if len(system.space.degree_groups) > 1:
            return self.several_degrees
        if system.space.degree >= self.high_degree or system.traits.convection_dominates:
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


class LinearSolver:
    """Checked `SolverOptions`."""

    def __init__(self, solver: str = "auto", rtol: float = 1e-9, max_iterations: int = 500) -> None:
        self.method = one_of(solver, "solver", METHODS)
        self.rtol = positive_number(rtol, "rtol", below=1)
        self.max_iterations = whole_number(max_iterations, "max_iterations", least=1)

    def methods_for(self, system: LinearSystem) -> list[str]:
        """The methods to try, in order. "auto" falls back on LU if it can."""
        if self.method != "auto":
            return [self.method]
        limits = _LU_LIMITS[min(system.space.mesh.dim, 3)]
        num_free = np.count_nonzero(~system.is_fixed)
        if num_free <= limits.first_try(system):
            return ["direct"]
        return ["multigrid", "direct"] if num_free <= limits.after_multigrid_failed else ["multigrid"]


class PreparedSystem:
    """`system`, to be solved for one load or for several. The work that they share is done once."""

    def __init__(self, system: LinearSystem, solver: LinearSolver) -> None:
        self.system = system
        self._solver = solver
        self._methods = solver.methods_for(system)
        self._checked: CheckedInverse | None = None

    @property
    def method(self) -> str:
        """The method that has run, "direct" or "multigrid"."""
        return "direct" if self._checked is None else self._checked.inverse.method

    @property
    def iterations(self) -> int:
        """Those that multigrid has spent on the solutions."""
        return 0 if self._checked is None else self._checked.iterations

    @property
    def condition(self) -> float:
        """An estimate of Skeel's condition number, once a method has run."""
        return 1.0 if self._checked is None else self._checked.condition

    def solve(self, load: Floats) -> Floats:
        """(n,): the solution for `load` with the system's fixed values. Refuses one that may not be right."""
        system = self.system
        if (x := _evident_solution(system, load)) is not None:
            return x
        # The methods get data of size 1, so that the units of the problem cannot overflow their sums of squares.
        scale = max(abs(load).max() / system.row_sizes(system.matrix).max(), abs(system.fixed_values).max())
        if not scale < _MAX_SOLUTION_SCALE:
            raise SolveError(OVERFLOW)
        # A power of two changes no digit.
        scale = 2.0 ** np.frexp(scale)[1]
        stage(f"solving for {np.count_nonzero(~system.is_fixed):,} unknowns")
        x = scale * self._by_some_method(lambda checked: checked.solve(load / scale, system.fixed_values / scale))
        if not np.isfinite(x).all():
            raise SolveError(OVERFLOW)
        return x

    def rough_response(self, load: Floats) -> Floats:
        """(n,): the solution for `load` that is zero where x is fixed, to a digit or two and unchecked."""

        def respond(checked: CheckedInverse) -> Floats:
            return self._basis.expanded(checked.inverse.solve(self._basis.tested(load), _ROUGH_RTOL))

        return self._by_some_method(respond)

    @cached_property
    def _basis(self) -> IslandBasis:
        return IslandBasis(self.system)

    def _by_some_method(self, work: Callable[[CheckedInverse], Floats]) -> Floats:
        """What `work` gives with the first method that does not fail."""
        while True:
            try:
                if self._checked is None:
                    self._checked = CheckedInverse(self.system, self._basis, self._inverse(), self._solver.rtol)
                return work(self._checked)
            except InaccurateError as error:
                self._checked = None
                if len(self._methods) == 1:
                    raise SolveError(self._refusal(error)) from None
                del self._methods[0]

    def _inverse(self) -> Inverse:
        if self._methods[0] == "direct":
            return SparseLU(self.system, self._basis.matrix)
        # Small problems never wait for PyAMG to load.
        from fem2relu.pde.linear_solver.multigrid import Multigrid

        return Multigrid(self.system, self._basis.matrix, self._solver.max_iterations)

    def _refusal(self, error: InaccurateError) -> str:
        cause = likely_cause(self.system)
        if np.isfinite(error.rounding):
            return (
                f"The problem is nearly singular: rounding alone can move the solution by {error.rounding:.1g} of its "
                f"size, past the limit of {MAX_RELATIVE_ROUNDING:g}. {cause}"
            )
        if self._methods[0] == "direct":
            return f"The linear system is singular to working precision. {cause}"
        return (
            f"Multigrid did not converge to {self._solver.rtol:g} in {self._solver.max_iterations} iterations, or "
            f'it stalled. Raise max_iterations, or use the "direct" solver. {cause}'
        )


def likely_cause(system: LinearSystem) -> str:
    """A sentence on what may make `system` ill conditioned, and on the way out."""
    traits = system.traits
    if traits.has_negative_reaction:
        return "The negative reaction may be at an eigenvalue, where there is no unique solution. Move it away."
    if traits.domain_peclet > _LEAST_HARMFUL_PECLET:
        return (
            "With convection, u must be given where the flow enters, or diffusion must reach there. "
            "Give the inflow a Dirichlet or Robin condition."
        )
    if traits.contrast > _LEAST_HARMFUL_CONTRAST:
        least = max(traits.least_modulus, 0)
        return f"The moduli range from {least:.2g} to {traits.largest_modulus:.2g}. Bring them closer together."
    rubber = "" if system.pressure is None else "a Poisson's ratio that is all but 0.5, "
    return f"Look for {rubber}a part that is barely held, a very slender body or very thin cells."


def _evident_solution(system: LinearSystem, load: Floats) -> Floats | None:
    """The solution if nothing is free, or if it is a constant because nothing drives it. Else None.

    A constant is the solution however ill conditioned the system is.
    """
    is_free = ~system.is_fixed
    if not is_free.any():
        return system.fixed_values
    if load[is_free].any():
        return None
    x = np.zeros(len(load))
    if system.equation.components == 1 and not system.anchoring.any():
        x[: system.num_hat_rows] = system.fixed_values[system.is_fixed.argmax()]
    return x if np.array_equal(x[system.is_fixed], system.fixed_values[system.is_fixed]) else None
