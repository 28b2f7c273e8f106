"""Second solves, for the problems on which an ordinary mesh can be wrong by far more than its cells suggest.

Each has a cheap sign. Only if that shows is the problem solved again in another way, and the two solutions compared.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fem2relu.errors import SolveError
from fem2relu.fem.space import Space, one_degree_higher
from fem2relu.pde.equation import Equation
from fem2relu.pde.galerkin import Solved, solve_in, solve_with
from fem2relu.pde.linear_solver import LinearSolver, likely_cause
from fem2relu.pde.linear_solver.accuracy import MAX_RELATIVE_ROUNDING
from fem2relu.pde.problems import Problem
from fem2relu.pde.solution import Solution
from fem2relu.support.arrays import Bools, Floats
from fem2relu.support.text import place

# A solution is refused if the second differs from it by this share, and gets a note from the smaller share on.
_REFUSED_DIFFERENCE = 0.2
_NOTED_DIFFERENCE = 0.02
# A problem counts as amplifying errors from this factor on.
_AMPLIFYING = 10
# From this `_eigenvalue_error` on, a wave has fewer than about ten cells.
_SHORT_WAVES = 0.1
# A barrier that changes the energy by this factor is grave, even if the values at the nodes of a coarse mesh hide it.
_GRAVE_ENERGY_RATIO = 1.5


class Doubt(NamedTuple):
    """A reason to think that a solution is off by about `difference` of its size."""

    difference: float
    #: Sentences that give the cause and the way out.
    text: str

    @property
    def is_grave(self) -> bool:
        return not self.difference < _REFUSED_DIFFERENCE


class CrossChecked(NamedTuple):
    """A solution, and the doubts about it that are worth telling."""

    u: Solution
    doubts: list[Doubt]

    @property
    def is_refused(self) -> bool:
        return any(doubt.is_grave for doubt in self.doubts)

    def accepted(self) -> Solution:
        """The solution, with a note for each doubt. Refuses it if one is grave."""
        for doubt in self.doubts:
            if doubt.is_grave:
                raise SolveError(doubt.text)
            self.u.notes += (doubt.text,)
        return self.u


def cross_checked(solved: Solved, problem: Problem, solver: LinearSolver) -> CrossChecked:
    """The solution of `solved`, or a better one that the checks have found."""
    u, about_stiff_parts = _thin_stiff_parts(solved.u, problem, solver)
    doubts = (*_amplified_errors(solved, solver), *_thin_soft_parts(solved.u, solver), *about_stiff_parts)
    return CrossChecked(u, [doubt for doubt in doubts if not doubt.difference < _NOTED_DIFFERENCE])


def _amplified_errors(solved: Solved, solver: LinearSolver) -> Iterator[Doubt]:
    """Near an eigenvalue, with short waves or against a flow, the equation multiplies the error of the mesh."""
    u = solved.u
    amplification = max(_resonance(solved), _upstream_growth(solved))
    has_short_waves = _eigenvalue_error(solved) > _SHORT_WAVES
    if amplification < _AMPLIFYING and not has_short_waves:
        return
    finer = solve_in(one_degree_higher(u.space), u.equation, solver).u
    difference = u.error(finer) / (max(u.norm(), finer.norm()) or 1)
    advice = f"the next degree changes the solution by {difference:.0%}. Raise the degree or refine the mesh."
    if amplification < _AMPLIFYING:
        yield Doubt(difference, f"The negative reaction makes waves that are only a few cells long, and {advice}")
    else:
        cause = likely_cause(solved.prepared.system)
        yield Doubt(difference, f"The problem amplifies errors about {amplification:.0e} times, and {advice} {cause}")


def _resonance(solved: Solved) -> float:
    """λ / |λ + c| for the eigenvalue λ that counts most in u. Zero if the mesh has that eigenvalue right."""
    u, prepared = solved
    system = prepared.system
    if not (system.traits.has_negative_reaction and u.coefficients.any()):
        return 0.0
    x = np.append(u.coefficients, 0)
    nodal_values = x * (np.arange(len(x)) < system.num_hat_rows)
    # With bubbles alone, the coefficients stand in for the values.
    weighted = system.anchoring * (nodal_values if nodal_values.any() else x)
    amplification = system.size_of(prepared.rough_response(weighted)) / system.size_of(x)
    return amplification if amplification * _eigenvalue_error(solved) > _NOTED_DIFFERENCE else 0.0


def _eigenvalue_error(solved: Solved) -> float:
    """About −c·h² / a for a negative reaction c, which is the relative error of an eigenvalue at degree 1."""
    system = solved.prepared.system
    if not system.traits.has_negative_reaction:
        return 0.0
    return float((-system.anchoring / system.row_sizes(system.matrix))[: system.num_hat_rows].max())


def _upstream_growth(solved: Solved) -> float:
    """How many times larger a unit source makes u than it would if the inflow were held."""
    u, prepared = solved
    system = prepared.system
    traits = system.traits
    is_constant = not (np.ptp(u.values) or u.coefficients[len(u.values) :].any())
    if traits.domain_peclet < np.log(_AMPLIFYING) or is_constant:
        return 0.0
    # With the inflow held, u is at most what diffusion allows. Where the flow sweeps through, it is less by the Péclet
    # number.
    least_modulus = max(traits.least_modulus, traits.largest_modulus / _AMPLIFYING**2)
    usual = u.mesh.sorted.extent**2 / least_modulus
    if traits.convection_dominates and _has_open_inflow(u.equation):
        usual /= traits.domain_peclet
    unit_source = np.append(u.space.integrals(), 0)
    # The system's condition bounds the response, and spares most problems this solve.
    if prepared.condition * (unit_source / system.row_sizes(system.matrix)).max() < _AMPLIFYING * usual:
        return 0.0
    return system.size_of(prepared.rough_response(unit_source)) / usual


def _has_open_inflow(equation: Equation) -> bool:
    """Whether the flow enters through a facet on which u is not given."""
    assert equation.convection is not None
    mesh = equation.mesh
    cells, corners = np.nonzero(mesh.neighbours < 0)
    nodes = mesh.cells[cells][np.arange(mesh.dim + 1) != corners[:, None]].reshape(-1, mesh.dim)
    velocity = equation.convection.at(mesh.points[nodes].mean(axis=1), cells)
    inward = mesh.gradients[cells, corners]
    inflow = np.einsum("fd,fd->f", velocity, inward) / np.linalg.norm(inward, axis=1)
    is_given = equation.is_given_at_nodes()[nodes].all(axis=1)
    return bool((inflow[~is_given] > abs(velocity).max() / _AMPLIFYING).any())


def _thin_soft_parts(u: Solution, solver: LinearSolver) -> Iterator[Doubt]:
    """A cell has the arithmetic mean of its material, and so does not feel a barrier that runs through it.

    The harmonic mean feels it in full. Whatever that changes is in doubt.
    """
    is_thin = _where_means_differ(u, u.integrator.has_thin_soft_part)
    if not is_thin.any():
        return
    harmonic = solve_with(u.integrator.softened(is_thin), solver).u
    difference = _difference_away_from(is_thin, u, harmonic.values)
    lower, higher = sorted(v.error_estimate().energy for v in (u, harmonic))
    if difference > _NOTED_DIFFERENCE and higher > _GRAVE_ENERGY_RATIO * lower:
        difference = max(difference, 1 - lower / higher)
    yield _doubt_about_thin_part(u, is_thin, "soft", difference)


def _thin_stiff_parts(u: Solution, problem: Problem, solver: LinearSolver) -> CrossChecked:
    """With the arithmetic mean, a stiff part stiffens all of its cell. With the harmonic mean, it hardly counts.

    The first is right for a fibre along the flux, and the second for a grain. A finer mesh shows which is nearer.
    """
    is_thin = _where_means_differ(u, u.integrator.has_thin_stiff_part)
    if not is_thin.any():
        return CrossChecked(u, [])
    harmonic = solve_with(u.integrator.softened(is_thin), solver).u
    if _difference_away_from(is_thin, u, harmonic.values) < _NOTED_DIFFERENCE:
        return CrossChecked(u, [])

    fine = u.mesh.refined(1)
    parents, _ = u.mesh.locate(fine.points[fine.cells].mean(axis=1))
    halved = solve_in(Space(fine, u.space.degrees[parents]), problem.on(fine), solver).u
    # The cells that are too stiff are half as wide there, and so is their error. The old nodes come first.
    extrapolated = 2 * halved.values[: len(u.values)] - u.values
    nearer = min(u, harmonic, key=lambda v: _difference_away_from(is_thin, v, extrapolated))
    difference = _difference_away_from(is_thin, nearer, extrapolated)
    return CrossChecked(nearer, [_doubt_about_thin_part(u, is_thin, "stiff", difference)])


def _where_means_differ(u: Solution, has_thin_part: Bools) -> Bools:
    """(cells,): those of the marked cells in which the material's harmonic mean is well below the arithmetic one."""
    if not has_thin_part.any():
        return has_thin_part
    return has_thin_part & (u.integrator.harmonic_over_arithmetic < 1 - _REFUSED_DIFFERENCE)


def _difference_away_from(is_thin: Bools, u: Solution, values: Floats) -> float:
    """How far nodal `values` are from u, beside its range, at the nodes that belong to no cell of `is_thin` (cells,).

    On a coarse mesh there may be few of those, so it is at least the difference at a typical node.
    """
    is_away = np.ones(len(values), bool)
    is_away[u.mesh.cells[is_thin]] = False
    changes = abs(values - u.values).reshape(len(values), -1).max(axis=1)
    variation = np.ptp(u.values, axis=0).max() + MAX_RELATIVE_ROUNDING * abs(u.values).max()
    return float(max(changes[is_away].max(initial=0), np.median(changes)) / (variation or 1))


def _doubt_about_thin_part(u: Solution, is_thin: Bools, kind: str, difference: float) -> Doubt:
    mesh = u.mesh
    worst_cell = np.where(is_thin, u.integrator.harmonic_over_arithmetic, np.inf).argmin()
    where = place(mesh.points[mesh.cells[worst_cell]].mean(axis=0))
    text = (
        f"{u.equation.material.parameters[0].what} has a {kind} part near {where} that is thinner than the cells, and "
        f"may change the solution by {min(difference, 1):.0%}. Give that part cells of its own, or refine adaptively."
    )
    return Doubt(difference, text)
