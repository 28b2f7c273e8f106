"""Solving a problem on a given mesh."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from fem2relu.fem.expression import ExpressionLike
from fem2relu.fem.function import FEFunction
from fem2relu.fem.mesh import Mesh
from fem2relu.fem.space import Space
from fem2relu.pde.assembly import System, assemble
from fem2relu.pde.bodies import require_held
from fem2relu.pde.equation import Equation
from fem2relu.pde.floating import solve_floating
from fem2relu.pde.linear import Solved, Solver
from fem2relu.pde.problems import Problem, problem_from
from fem2relu.support.arrays import Floats
from fem2relu.support.checks import as_points
from fem2relu.support.text import stage


class Solution(FEFunction):
    """A finite-element function that knows its equation, and how it was found."""

    equation: Equation
    solver: str  #: "direct" or "multigrid"
    iterations: int

    def flux(self, x: ArrayLike) -> Floats:
        """A∇u, of shape (n, d), or in elasticity the stress, (n, d, d). NaN outside the mesh."""
        points = as_points(x, self.mesh.dim)
        cells, barycentric = self.mesh.locate(points)
        flux = self.evaluate_gradient(cells, barycentric)
        if (inside := cells >= 0).any():
            table = flux.reshape(len(points), self.components, -1)
            table[inside] = self.equation.material.flux(points[inside], cells[inside], table[inside])
        return flux

    def estimated_error(self) -> float:
        """The residual estimate of the error in the energy norm, relative to that norm of u."""
        from fem2relu.pde.estimator import estimate

        return estimate(self.equation, self).relative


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
    **options: Any,
) -> Solution:
    """Solve −∇·(A∇u) + b·∇u + cu = f, with A = `diffusion`, b = `convection`, c = `reaction` and f = `source`.

    Each is a number, a formula, a function of points (n, d), or a mapping from regions to those.
    The conditions are u = g, A∇u·n = g, and A∇u·n + αu = g given as (α, g). Each maps boundaries to its data, or is one
    value for all of the boundary that no other names. The rest is insulated. If nothing holds u, its mean is zero.
    `options` are `solver` ("auto", "direct" or "multigrid"), `rtol` and `max_iterations`.
    """
    terms = {"source": source, "diffusion": diffusion, "convection": convection, "reaction": reaction}
    conditions = {"dirichlet": dirichlet, "neumann": neumann, "robin": robin}
    return solve_with(mesh, degree, terms | conditions | options)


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
    **options: Any,
) -> Solution:
    """The displacement of an isotropic, linearly elastic body. In 2D, `plane` is "strain" (the default) or "stress".

    Data and `options` are as for `solve`. A component of a `displacement` that is None is left free.
    """
    terms = {"young": young, "poisson": poisson, "body_force": body_force, "plane": plane}
    conditions = {"displacement": displacement, "traction": traction, "pressure": pressure}
    return solve_with(mesh, degree, terms | conditions | options)


def solve_with(mesh: Mesh, degree: ArrayLike, keywords: dict[str, Any]) -> Solution:
    return solve_on(Space(mesh, degree), *stated(keywords))


def stated(keywords: dict[str, Any]) -> tuple[Problem, Solver]:
    """The problem and the solver that a user's keywords describe."""
    settings = {"solver": "method", "rtol": "rtol", "max_iterations": "max_iterations"}
    problem = problem_from({key: value for key, value in keywords.items() if key not in settings})
    return problem, Solver(**{name: keywords[key] for key, name in settings.items() if key in keywords})


def solve_on(space: Space, problem: Problem, solver: Solver) -> Solution:
    """The Galerkin solution of `problem` in `space`. Its digits do not depend on the number of threads."""
    with threadpool_limits(1, "blas"), np.errstate(all="ignore"):  # What is not finite is refused.
        return _solution(space, problem, solver)


def _solution(space: Space, problem: Problem, solver: Solver) -> Solution:
    equation = problem.on(space.mesh)
    stage("assembling")
    system = assemble(equation, space)
    runs: list[Solved] = []

    def run(system: System) -> Floats:
        runs.append(solver(equation, space, system))
        return runs[-1].coefficients

    notes = list(equation.notes)
    if equation.names or equation.fixed or system.tied.any():
        require_held(equation, system.tied)
        x = run(system)
    else:
        x = solve_floating(equation, space, system, run)
        notes.append("Nothing fixes the level of u, so its mean on each body is zero.")
    if system.peclet > 1:
        notes.append(
            f"Convection dominates (cell Péclet number up to {system.peclet:.3g}), so streamline diffusion was added. "
            "Layers thinner than a cell are smeared."
        )
    u = Solution.from_coefficients(space, x[:-1] if equation.names else x[:-1, 0], names=equation.names, notes=notes)
    u.equation, u.solver, u.iterations = equation, runs[0].method, sum(done.iterations for done in runs)
    return u
