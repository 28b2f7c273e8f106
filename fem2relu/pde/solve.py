"""Solving a problem on a given mesh: the public functions, and the driver behind them."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from fem2relu.errors import InputError
from fem2relu.fem.expression import ExpressionLike
from fem2relu.fem.mesh import Mesh
from fem2relu.fem.space import Space
from fem2relu.pde.cross_checks import cross_checked
from fem2relu.pde.galerkin import solve_in
from fem2relu.pde.linear_solver import LinearSolver, SolverOptions
from fem2relu.pde.locking import DEFAULT_DEGREE, solve_without_locking
from fem2relu.pde.problems import ELASTICITY_KEYWORDS, ElasticityProblem, Problem, problem_from
from fem2relu.pde.solution import Solution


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
    point_sources: ExpressionLike | None = None,
    degree: ArrayLike = 1,
    **options: Unpack[SolverOptions],
) -> Solution:
    """Solve −∇·(A∇u) + b·∇u + cu = f, with A = `diffusion`, b = `convection`, c = `reaction` and f = `source`.

    Each is a number, a formula, a function of points (n, d), or a mapping from regions to those.
    The conditions are u = g, A∇u·n = g, and A∇u·n + αu = g given as (α, g). Each maps boundaries to its data, or is one
    value for all of the boundary that no other names. The rest is insulated. If nothing holds u, its mean is zero.
    `point_sources` is a list of pairs (point, q), each of which adds q·δ(x − point) to f.
    `options` are `solver` ("auto", "direct" or "multigrid"), `rtol` and `max_iterations`.
    """
    for keyword in options:
        if keyword in ELASTICITY_KEYWORDS:
            raise InputError(f"{keyword!r} belongs to elasticity. Use solve_elasticity.")
    terms = {"source": source, "diffusion": diffusion, "convection": convection, "reaction": reaction}
    conditions = {"dirichlet": dirichlet, "neumann": neumann, "robin": robin, "point_sources": point_sources}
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
    point_loads: ExpressionLike | None = None,
    plane: str | None = None,
    degree: ArrayLike | None = None,
    **options: Unpack[SolverOptions],
) -> Solution:
    """The displacement of an isotropic, linearly elastic body. In 2D, `plane` is "strain" (the default) or "stress".

    Data and `options` are as for `solve`. A component of a `displacement` that is None is left free. `point_loads`
    is a list of pairs (point, force). The `degree` is by default 2, or higher if the body would lock in bending.
    """
    terms = {"young": young, "poisson": poisson, "body_force": body_force, "plane": plane}
    conditions = {"displacement": displacement, "traction": traction, "pressure": pressure, "point_loads": point_loads}
    return solve_from_keywords(mesh, degree, {**terms, **conditions, **options})


def solve_from_keywords(mesh: Mesh, degree: ArrayLike | None, keywords: Mapping[str, object]) -> Solution:
    """Solve the problem that the keywords of `solve` or `solve_elasticity` state. `degree` may be None."""
    problem, solver = problem_and_solver(keywords)
    space = Space(mesh, default_degree(problem) if degree is None else degree)
    with numerical_settings():
        equation = problem.on(mesh)
        if equation.is_elasticity:
            solved = solve_without_locking(space, equation, solver, may_rise=degree is None)
        else:
            solved = solve_in(space, equation, solver)
        return cross_checked(solved, problem, solver).accepted()


def default_degree(problem: Problem) -> int:
    return DEFAULT_DEGREE if isinstance(problem, ElasticityProblem) else 1


def problem_and_solver(keywords: Mapping[str, Any]) -> tuple[Problem, LinearSolver]:
    """The problem and the solver that the keywords of `solve` or of `solve_elasticity` describe."""
    options = {key: value for key, value in keywords.items() if key in SolverOptions.__optional_keys__}
    data = {key: value for key, value in keywords.items() if key not in options}
    return problem_from(data), LinearSolver(**options)


@contextmanager
def numerical_settings() -> Iterator[None]:
    """What every solve runs under.

    With one BLAS thread the digits are the same whatever the number of cores. Overflow needs no warning, since what is
    not finite is refused.
    """
    with threadpool_limits(1, "blas"), np.errstate(all="ignore"):
        yield
