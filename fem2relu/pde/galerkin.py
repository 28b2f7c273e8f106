"""One Galerkin solve: assemble, see what holds each body, and solve the linear system."""

from typing import NamedTuple

import numpy as np

from fem2relu.errors import SolveError
from fem2relu.fem.space import Space
from fem2relu.pde.assembly import LinearSystem, assemble
from fem2relu.pde.equation import Equation
from fem2relu.pde.integration import Integrator
from fem2relu.pde.linear_solver import LinearSolver, PreparedSystem
from fem2relu.pde.nullspace import LooseSystem, loose_bodies
from fem2relu.pde.pressure import PressureField
from fem2relu.pde.solution import Solution
from fem2relu.support.arrays import Floats
from fem2relu.support.text import counted, stage

# From this contrast on, the rounding of u may hide the flux in the stiff material.
_FLUX_HIDING_CONTRAST = 1e8
# A solution is refused if the likely error of integrating the load can move it by this share of its size.
_MAX_QUADRATURE_EFFECT = 0.05


class Solved(NamedTuple):
    """A solution, with the system that can be solved again for other loads."""

    u: Solution
    prepared: PreparedSystem


def solve_in(space: Space, equation: Equation, solver: LinearSolver) -> Solved:
    """The Galerkin solution of `equation` in `space`."""
    stage("assembling")
    return solve_with(Integrator(equation, space), solver)


def solve_with(integrator: Integrator, solver: LinearSolver) -> Solved:
    """The Galerkin solution for the equation and the space of `integrator`."""
    system = assemble(integrator)
    equation = system.equation
    notes = list(equation.notes)
    body_of_node = loose_bodies(system)
    if body_of_node is None:
        prepared = PreparedSystem(system, solver)
        x = prepared.solve(system.load)
        _require_known_net_load(prepared, x)
    else:
        loose = LooseSystem(system, body_of_node, solver)
        x = loose.solve()
        prepared = loose.pinned
        if not equation.is_elasticity:
            notes.append("Nothing fixes the level of u, so its mean on each body is zero.")
        elif loose.num_motions:
            notes.append(
                f"The supports leave {counted(loose.num_motions, 'rigid motion')} free. u has no share of them."
            )
    if system.traits.convection_dominates:
        notes.append(
            f"Convection dominates (cell Péclet number up to {system.traits.peclet:.3g}), so streamline diffusion was "
            "added. Layers thinner than a cell are smeared."
        )
    return Solved(_solution(system, x, prepared, notes), prepared)


def _solution(system: LinearSystem, x: Floats, prepared: PreparedSystem, notes: list[str]) -> Solution:
    equation = system.equation
    without_spare_row = system.coefficients(x)[:-1]
    coefficients = without_spare_row if equation.is_elasticity else without_spare_row[:, 0]
    u = Solution.from_coefficients(system.space, coefficients, names=equation.names, notes=notes)
    u.integrator = system.integrator
    u.pressure = None if system.pressure is None else PressureField(system.pressure, x[system.first_pressure_row :])
    u.solver = prepared.method
    u.iterations = prepared.iterations
    hides_flux = _FLUX_HIDING_CONTRAST < system.traits.contrast < np.inf
    u.soft_modulus = system.traits.least_modulus if hides_flux else None
    return u


def _require_known_net_load(prepared: PreparedSystem, x: Floats) -> None:
    """Refuse a solution whose level hangs on a net load that is within the error of integrating rough data."""
    system = prepared.system
    if not (system.traits.has_loose_parts and system.load.any() and system.integrator.load_error()):
        return
    sizes = abs(system.load)
    effect = system.size_of(prepared.rough_response(system.integrator.load_error() * sizes / sizes.sum()))
    if effect > _MAX_QUADRATURE_EFFECT * system.size_of(x):
        raise SolveError(
            "A part is barely held, and its loads nearly cancel, so the error of integrating them decides its level. "
            "Hold it more firmly, or not at all, or let the mesh follow the jumps of the loads."
        )
