"""Solving the linear system: sparse LU where that is quicker, and algebraic multigrid otherwise."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import splu

from fem2relu import progress
from fem2relu.arrays import Floats
from fem2relu.errors import InputError, SolveError
from fem2relu.fem.space import Space
from fem2relu.pde.assembly import System
from fem2relu.pde.equation import Equation
from fem2relu.pde.multigrid import multigrid

METHODS = ("auto", "direct", "multigrid")

#: By dimension: up to how many unknowns LU is the first choice, and up to how many it takes over if multigrid fails.
_DIRECT_FIRST = {1: np.inf, 2: 30_000}
_DIRECT_FIRST_ABOVE_2D = 4_000
_DIRECT_AT_MOST = {1: np.inf, 2: 2_000_000}
_DIRECT_AT_MOST_ABOVE_2D = 120_000

#: A solution by LU is refused if a step of iterative refinement still moves it by this much.
_ROUNDING_AT_MOST = 1e-5


class Solved(NamedTuple):
    coefficients: Floats
    method: str
    iterations: int


@dataclass(frozen=True)
class Solver:
    """Multigrid stops when its estimate of the error, the preconditioned residual, has fallen to `rtol`."""

    method: str = "auto"
    rtol: float = 1e-10
    max_iterations: int = 500

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise InputError(f"There is no solver {self.method!r}. Choose from: {', '.join(METHODS)}.")
        if not isinstance(self.rtol, float) or not 0 < self.rtol < 1:
            raise InputError(f"rtol must be a number between 0 and 1, not {self.rtol!r}.")
        if not isinstance(self.max_iterations, int) or self.max_iterations < 1:
            raise InputError(f"max_iterations must be a whole number from 1, not {self.max_iterations!r}.")

    def __call__(self, equation: Equation, space: Space, system: System) -> Solved:
        x, free = system.values.flatten(), np.flatnonzero(~system.fixed)
        load = system.load.ravel() - system.matrix @ x
        if not (np.isfinite(load).all() and np.isfinite(system.matrix.data).all()):
            raise SolveError("The linear system overflows. State the problem in units that keep its numbers moderate.")
        size = abs(load[free]).max(initial=0)
        method, iterations = "direct", 0
        if size:
            progress.stage(f"solving for {len(free):,} unknowns")
            for method in self._methods(space, len(free)):
                if method == "direct":
                    found, iterations = _direct(system.matrix[free][:, free], load[free] / size), 0
                else:
                    found, iterations = multigrid(
                        equation, system.matrix, load / size, free, self.rtol, self.max_iterations
                    )
                if found is not None:
                    x[free] = size * found
                    break
            else:
                raise SolveError(
                    f"Multigrid did not converge to {self.rtol:g} in {iterations} iterations. Look for very thin cells "
                    'or extreme coefficients, raise max_iterations, or use solver="direct".'
                )
        return Solved(x.reshape(system.values.shape), method, iterations)

    def _methods(self, space: Space, unknowns: int) -> tuple[str, ...]:
        dim = space.mesh.dim
        if self.method != "auto":
            return (self.method,)
        if unknowns <= _DIRECT_FIRST.get(dim, _DIRECT_FIRST_ABOVE_2D):
            return ("direct",)
        return (
            ("multigrid", "direct")
            if unknowns <= _DIRECT_AT_MOST.get(dim, _DIRECT_AT_MOST_ABOVE_2D)
            else ("multigrid",)
        )


def _direct(matrix: sp.csr_array, load: Floats) -> Floats:
    singular = SolveError(
        "The linear system is singular to working precision. A negative reaction may be at an eigenvalue, or the "
        "coefficients or cell sizes may differ by too much."
    )
    diagonal = abs(matrix.diagonal())
    scale = sp.diags_array(1 / np.sqrt(np.where(diagonal > 0, diagonal, 1)))
    try:
        factors = splu((scale @ matrix @ scale).tocsc(), "MMD_AT_PLUS_A", 1e-3, options={"SymmetricMode": True})
    except RuntimeError as error:
        raise singular from error
    x = np.zeros(len(load))
    for _ in range(3):
        x += (step := scale @ factors.solve(scale @ (load - matrix @ x)))
    if not abs(step).max() <= _ROUNDING_AT_MOST * abs(x).max():
        raise singular
    return x
