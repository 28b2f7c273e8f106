"""Solving a problem on a given mesh: the public functions, the driver behind them, and the solution they return."""

from collections.abc import Mapping
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from fem2relu.fem.expression import ExpressionLike
from fem2relu.fem.function import FEFunction
from fem2relu.fem.mesh import Mesh
from fem2relu.fem.space import Space
from fem2relu.pde.assembly import LinearSystem, assemble
from fem2relu.pde.equation import Equation
from fem2relu.pde.error_estimator import estimate_error
from fem2relu.pde.linear_solver import LinearSolution, LinearSolver, SolverOptions
from fem2relu.pde.nullspace import is_pure_neumann, require_held, solve_pure_neumann
from fem2relu.pde.problems import Problem, problem_from
from fem2relu.support.arrays import Floats
from fem2relu.support.checks import as_points
from fem2relu.support.text import stage


class Solution(FEFunction):
    """A finite-element function that knows its equation, and how it was found."""

    equation: Equation
    solver: str  #: "direct" or "multigrid"
    iterations: int  #: of multigrid; 0 for the direct solver

    def flux(self, x: ArrayLike) -> Floats:
        """A∇u at points (n, d), as (n, d), or in elasticity the stress, as (n, d, d). NaN outside the mesh."""
        points = as_points(x, self.mesh.dim)
        cells, barycentric = self.mesh.locate(points)
        gradients = self.evaluate_gradient(cells, barycentric)
        by_component = gradients.reshape(len(points), self.components, self.mesh.dim)
        flux = np.full(by_component.shape, np.nan)
        inside = cells >= 0
        if inside.any():
            flux[inside] = self.equation.material.flux(points[inside], cells[inside], by_component[inside])
        return flux.reshape(gradients.shape)

    def estimated_error(self) -> float:
        """The residual estimate of the error in the energy norm, relative to that norm of u."""
        return estimate_error(self.equation, self).relative


def solve(
    mesh: Mesh,
    *,
    source: ExpressionLike = 0,
    diffusion: ExpressionLike = 1,
    convection: ExpressionLike = 0,
    reaction: ExpressionLike = 0,
    dirichlet: ExpressionLike | None = None,
    neumann: ExpressionLike | None = None,
    robin: ExpressionLike | None = None,
    degree: ArrayLike = 1,
    **options: Unpack[SolverOptions],
) -> Solution:
    """Solve −∇·(A∇u) + b·∇u + cu = f, with A = `diffusion`, b = `convection`, c = `reaction` and f = `source`.

    Each is a number, a formula, a function of points (n, d), or a mapping from regions to those.
    The conditions are u = g, A∇u·n = g, and A∇u·n + αu = g given as (α, g). Each maps boundaries to its data, or is one
    value for all of the boundary that no other names. The rest is insulated. If nothing holds u, its mean is zero.
    `options` are `solver` ("auto", "direct" or "multigrid"), `rtol` and `max_iterations`.
    """
    terms = {"source": source, "diffusion": diffusion, "convection": convection, "reaction": reaction}
    conditions = {"dirichlet": dirichlet, "neumann": neumann, "robin": robin}
    return solve_from_keywords(mesh, degree, {**terms, **conditions, **options})


def solve_elasticity(
    mesh: Mesh,
    *,
    young: ExpressionLike,
    poisson: ExpressionLike,
    body_force: ExpressionLike = 0,
    displacement: ExpressionLike | None = None,
    traction: ExpressionLike | None = None,
    pressure: ExpressionLike | None = None,
    plane: str | None = None,
    degree: ArrayLike = 1,
    **options: Unpack[SolverOptions],
) -> Solution:
    """The displacement of an isotropic, linearly elastic body. In 2D, `plane` is "strain" (the default) or "stress".

    Data and `options` are as for `solve`. A component of a `displacement` that is None is left free.
    """
    terms = {"young": young, "poisson": poisson, "body_force": body_force, "plane": plane}
    conditions = {"displacement": displacement, "traction": traction, "pressure": pressure}
    return solve_from_keywords(mesh, degree, {**terms, **conditions, **options})


def solve_from_keywords(mesh: Mesh, degree: ArrayLike, keywords: Mapping[str, object]) -> Solution:
    """Solve the problem that the keywords of `solve` or of `solve_elasticity` state."""
    space = Space(mesh, degree)
    problem, solver = problem_and_solver(keywords)
    return solve_in(space, problem, solver)


def problem_and_solver(keywords: Mapping[str, Any]) -> tuple[Problem, LinearSolver]:
    """The problem and the solver that the keywords of `solve` or of `solve_elasticity` describe."""
    options = {key: value for key, value in keywords.items() if key in SolverOptions.__optional_keys__}
    data = {key: value for key, value in keywords.items() if key not in options}
    return problem_from(data), LinearSolver(**options)


def solve_in(space: Space, problem: Problem, solver: LinearSolver) -> Solution:
    """The Galerkin solution of `problem` in `space`."""
    # With one BLAS thread the digits are the same whatever the number of cores.
    # Overflow needs no warning, since what is not finite is refused.
    with threadpool_limits(1, "blas"), np.errstate(all="ignore"):
        equation = problem.on(space.mesh)
        stage("assembling")
        system = assemble(equation, space)
        x, method, iterations = _solve_system(equation, space, system, solver)

    without_spare_row = x[:-1]
    coefficients = without_spare_row if equation.is_elasticity else without_spare_row[:, 0]
    u = Solution.from_coefficients(space, coefficients, names=equation.names, notes=_notes(equation, system))
    u.equation = equation
    u.solver = method
    u.iterations = iterations
    return u


def _solve_system(equation: Equation, space: Space, system: LinearSystem, solver: LinearSolver) -> LinearSolution:
    """The unique solution of `system`, or for a pure Neumann problem the one with mean zero."""
    if not is_pure_neumann(equation, system):
        require_held(equation, system)
        return solver.solve(equation, space, system)

    solutions: list[LinearSolution] = []

    def solve_and_record(pinned: LinearSystem) -> Floats:
        solutions.append(solver.solve(equation, space, pinned))
        return solutions[-1].coefficients

    x = solve_pure_neumann(equation, space, system, solve_and_record)
    return LinearSolution(x, solutions[0].method, sum(solution.iterations for solution in solutions))


def _notes(equation: Equation, system: LinearSystem) -> list[str]:
    """The choices that were made for the user, as sentences."""
    notes = list(equation.notes)
    if is_pure_neumann(equation, system):
        notes.append("Nothing fixes the level of u, so its mean on each body is zero.")
    if system.convection_dominates:
        notes.append(
            f"Convection dominates (cell Péclet number up to {system.peclet:.3g}), so streamline diffusion was added. "
            "Layers thinner than a cell are smeared."
        )
    return notes
