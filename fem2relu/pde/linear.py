"""Solving the linear system: sparse LU where that is quicker, and algebraic multigrid otherwise."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fem2relu.errors import InputError, SolveError
from fem2relu.fem.space import Space
from fem2relu.pde.assembly import System
from fem2relu.pde.equation import Equation
from fem2relu.pde.lu import solve_by_lu
from fem2relu.support.arrays import Floats
from fem2relu.support.text import stage

METHODS = ("auto", "direct", "multigrid")


class _Limits(NamedTuple):
    """Up to how many unknowns LU is used."""

    first: float
    #: From `hard_degree` on, or where convection dominates, multigrid needs many iterations.
    if_hard: float
    hard_degree: int
    #: The layers of hp form chains, which LU fills in little, and their thin cells stall multigrid.
    if_hp: float
    #: After multigrid has failed.
    rescue: float

    def chosen(self, space: Space, peclet: float) -> float:
        if len(space.degree_groups) > 1:
            return self.if_hp
        return self.if_hard if space.degree >= self.hard_degree or peclet > 1 else self.first


_LU_LIMITS = {
    1: _Limits(np.inf, np.inf, 1, np.inf, np.inf),
    2: _Limits(20_000, 1_000_000, 6, 2_000_000, 2_000_000),
    3: _Limits(4_000, 40_000, 5, 400_000, 150_000),
}


class Solved(NamedTuple):
    coefficients: Floats
    method: str
    iterations: int


@dataclass(frozen=True)
class Solver:
    """Multigrid stops when its estimate of the error, relative to the solution, is `rtol` or down to rounding."""

    method: str = "auto"
    rtol: float = 1e-9
    max_iterations: int = 500

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise InputError(f"There is no solver {self.method!r}. Choose from: {', '.join(METHODS)}.")
        if not isinstance(self.rtol, float) or not 0 < self.rtol < 1:
            raise InputError(f"rtol must be a number between 0 and 1, not {self.rtol!r}.")
        if not isinstance(self.max_iterations, int) or self.max_iterations < 1:
            raise InputError(f"max_iterations must be a whole number from 1, not {self.max_iterations!r}.")

    def __call__(self, equation: Equation, space: Space, system: System) -> Solved:
        matrix, free, shape = system.matrix, np.flatnonzero(~system.fixed), system.fixed.shape
        x = system.values.flatten()
        load = system.load.ravel() - matrix @ x
        size, limits = abs(load[free]).max(initial=0), _LU_LIMITS[min(space.mesh.dim, 3)]
        if not (np.isfinite(matrix.data).all() and size / abs(matrix.data).max() < 1e290):
            raise SolveError("The linear system overflows. State the problem in units that keep its numbers moderate.")
        is_large = len(free) > limits.chosen(space, system.peclet)
        stage(f"solving for {len(free):,} unknowns")
        if size and (self.method == "multigrid" or (self.method == "auto" and is_large)):
            found, iterations = self._iterate(equation, system, load / size)
            if found is not None:
                return Solved((x + size * found).reshape(shape), "multigrid", iterations)
            if self.method == "multigrid" or len(free) > limits.rescue:
                raise SolveError(
                    f"Multigrid did not converge to {self.rtol:g} in {iterations} iterations. Look for very thin cells "
                    'or extreme coefficients, raise max_iterations, or use the "direct" solver.'
                )
        if size:
            x[free] = size * solve_by_lu(matrix[free][:, free], load[free] / size)
        return Solved(x.reshape(shape), "direct", 0)

    def _iterate(self, equation: Equation, system: System, load: Floats) -> tuple[Floats | None, int]:
        from fem2relu.pde.multigrid import Multigrid

        try:
            multigrid = Multigrid(equation, system)
            return multigrid.solve(load, self.rtol, self.max_iterations), multigrid.iterations
        except RuntimeError:  # SuperLU met a zero pivot, in the smoother or on the coarsest level.
            return None, 0
