"""What a solve returns."""

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.errors import SolveError
from fem2relu.fem.function import FEFunction
from fem2relu.pde.equation import Equation
from fem2relu.pde.error_estimator import ErrorEstimate, estimate_error
from fem2relu.pde.integration import Integrator
from fem2relu.pde.pressure import PressureField
from fem2relu.support.arrays import EPS, Bools, Floats, Ints
from fem2relu.support.checks import as_points

# A flux is given if rounding changes it by less than this share of its size, or of the flux in the softest material.
_FLUX_ROUNDING = 1e-3
# The squares of a function below this size may vanish in float64.
_LEAST_ESTIMATED_SIZE = 1e-100


class Solution(FEFunction):
    """A finite-element function that knows its equation, and how it was found."""

    integrator: Integrator
    pressure: PressureField | None  #: of nearly incompressible cells
    solver: str  #: "direct" or "multigrid"
    iterations: int  #: of multigrid; 0 for the direct solver
    #: The least modulus of the material, if it is so far below the largest that rounding may hide a flux.
    soft_modulus: float | None

    @property
    def equation(self) -> Equation:
        return self.integrator.equation

    def flux(self, x: ArrayLike) -> Floats:
        """A∇u at points (n, d), as (n, d), or in elasticity the stress, as (n, d, d).

        It is NaN outside the mesh, and in a material so much stiffer than another that the rounding of u hides it.
        """
        dim = self.mesh.dim
        cells, barycentric = self.mesh.locate(x)
        gradients = self.evaluate_gradient(cells, barycentric)
        flux = np.full((len(cells), self.components, dim), np.nan)
        inside = np.flatnonzero(cells >= 0)
        if len(inside):
            points, cells = as_points(x, dim)[inside], cells[inside]
            flux[inside] = self.equation.material.flux(points, cells, gradients.reshape(flux.shape)[inside])
            if self.pressure is not None:
                rising = np.take_along_axis(barycentric[inside], self.space.faces.order[cells], axis=1)
                flux[inside] += np.multiply.outer(self.pressure.evaluate(cells, rising), np.eye(dim))
            flux[inside[self._is_lost_in_rounding(points, cells, flux[inside])]] = np.nan
        return flux.reshape(gradients.shape)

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

    def _is_lost_in_rounding(self, points: Floats, cells: Ints, flux: Floats) -> Bools:
        """(n,): whether the last digit of the nodal values changes the `flux` (n, k, d) at each point by too much."""
        if self.soft_modulus is None:
            return np.zeros(len(cells), bool)

        def largest(array: Floats) -> Floats:
            return abs(array).reshape(len(cells), -1).max(axis=1)

        mesh = self.mesh
        moduli = largest(self.equation.material.moduli(points, cells))
        rounding = EPS * moduli * largest(self.values[mesh.cells[cells]]) * largest(mesh.gradients[cells])
        soft_flux = self.soft_modulus * abs(self.values).max() / np.ptp(mesh.points, axis=0).max()
        return rounding > _FLUX_ROUNDING * np.maximum(largest(flux), soft_flux)
