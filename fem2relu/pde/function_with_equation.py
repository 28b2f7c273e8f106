"""The part of a `Solution` from which its flux is computed."""

from fem2relu.fem.function import FEFunction
from fem2relu.pde.equation import Equation
from fem2relu.pde.integration import Integrator
from fem2relu.pde.pressure import PressureField


class FunctionWithEquation(FEFunction):
    """A finite-element function, with the equation that it solves."""

    integrator: Integrator
    pressure: PressureField | None  #: of nearly incompressible cells
    #: The least modulus of the material, if it is so far below the largest that rounding may hide a flux.
    soft_modulus: float | None

    @property
    def equation(self) -> Equation:
        return self.integrator.equation
