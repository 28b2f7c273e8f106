"""What a solve returns."""

import numpy as np

from fem2relu.errors import SolveError
from fem2relu.fem.function import CellFunction
from fem2relu.pde.error_estimator import ErrorEstimate, estimate_error
from fem2relu.pde.flux import flux_of, stress_of
from fem2relu.pde.function_with_equation import FunctionWithEquation

# The squares of a function below this size may vanish in float64.
_LEAST_ESTIMATED_SIZE = 1e-100


class Solution(FunctionWithEquation):
    """A finite-element function that knows its equation, and how it was found."""

    solver: str  #: "direct" or "multigrid"
    iterations: int  #: of multigrid; 0 for the direct solver

    @property
    def flux(self) -> CellFunction:
        """The field A∇u, or in elasticity the stress tensor. At points (n, d) it gives (n, d), or (n, d, d).

        It is NaN outside the mesh, and in a material so much stiffer than another that the rounding of u hides it.
        """
        return flux_of(self)

    @property
    def stress(self) -> CellFunction:
        """The field of the stresses xx, yy, zz, xy, yz and xz. Plane strain has the first four; plane stress no zz."""
        return stress_of(self)

    def estimated_error(self) -> float:
        """The residual estimate of the error in the energy norm, relative to that norm of u."""
        return self.error_estimate().relative

    def error_estimate(self) -> ErrorEstimate:
        """The same, cell by cell."""
        with np.errstate(all="ignore"):
            estimate = estimate_error(self.integrator, self, self.pressure)
        has_underflown = estimate.energy == 0 and 0 < abs(self.values).max() < _LEAST_ESTIMATED_SIZE
        if has_underflown or not np.isfinite(estimate.squares.sum() + estimate.energy):
            raise SolveError("The energy of u is out of range. State the problem in units that keep it moderate.")
        return estimate
