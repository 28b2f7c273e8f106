"""Solving on meshes that are fitted to the solution: by bisection where the error is large, or by hp layers."""

from math import factorial

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.errors import InputError, LimitError, ToleranceError
from fem2relu.fem.expression import ExpressionLike, points_in_cells
from fem2relu.fem.function import FEFunction, fitted
from fem2relu.fem.hp import compute_in_hp_space, singular_ends
from fem2relu.fem.mesh import Mesh, bisected
from fem2relu.fem.refinement.singularities import Singularities, found_corners, given_corners
from fem2relu.fem.space import Space, check_mesh
from fem2relu.fem.validation import MAX_CELLS
from fem2relu.pde.cross_checks import cross_checked
from fem2relu.pde.equation import Equation
from fem2relu.pde.error_estimator import ErrorEstimate
from fem2relu.pde.galerkin import Solved, solve_in
from fem2relu.pde.point_loads import with_nodes_at
from fem2relu.pde.solution import Solution
from fem2relu.pde.solve import default_degree, numerical_settings, problem_and_solver
from fem2relu.support.arrays import Bools, Floats, Ints
from fem2relu.support.checks import positive_number, whole_number
from fem2relu.support.text import place, stage

#: Dörfler's marking: each round refines the fewest cells that hold this share of the squared estimate.
#: A larger share takes fewer rounds, and more nodes for the same error.
BULK_SHARE = 0.5
#: Without `max_nodes`, a tolerance that needs more unknowns than this is refused.
MAX_UNKNOWNS = 2_000_000

# An estimate below this is mostly rounding, so refinement stops there.
_LEAST_TOL = 1e-12
# A mesh with this share of `max_nodes` is final. A whole solve for the last few nodes would gain next to nothing.
_FULL_SHARE = 0.99
# A cell is not cut below this share of its coordinates, where its edges keep half the digits of float64. Near the
# origin it is not cut below the second share of the domain's extent, which ends the refinement at a singularity there.
_LEAST_SHARE_OF_COORDINATES = 1e-8
_LEAST_SHARE_OF_DOMAIN = 1e-14
# A forecast of the unknowns needed is trusted only from this many on, since a coarse mesh may just be missing a layer.
# It is rough even then, so it must pass the limit by the second factor.
_LEAST_UNKNOWNS_TO_FORECAST = MAX_UNKNOWNS // 100
_FORECAST_MARGIN = 10
# In 3D a point load takes thousands of cells, on which higher degrees than this would take many minutes.
_HIGHEST_DEGREE_WITH_POINT_LOADS = 4


@numerical_settings()
def solve_adaptive(
    mesh: Mesh,
    *,
    max_nodes: int | None = None,
    tol: float | None = None,
    degree: int | None = None,
    **problem: ExpressionLike | None,
) -> Solution:
    """Solve on meshes that follow the error, up to `max_nodes` nodes or an estimated error `tol`, whichever is first.

    The estimate is relative, in the energy norm. `problem` has the keywords of `solve` or of `solve_elasticity`.
    The `degree` is by default 1, and 2 in elasticity.
    """
    check_mesh(mesh)
    if max_nodes is None and tol is None:
        raise InputError("Adaptive refinement needs a goal. Give max_nodes, tol or both.")
    if tol is not None:
        tol = _checked_tol(tol)
    if max_nodes is not None:
        max_nodes = _checked_max_nodes(max_nodes, mesh, is_only_goal=tol is None)
    statement, solver = problem_and_solver(problem)
    degree = default_degree(statement) if degree is None else whole_number(degree, "degree", least=1)

    rounds = 0
    while True:
        solved = solve_in(Space(mesh, degree), statement.on(mesh), solver)
        u = solved.u
        estimate = u.error_estimate()
        stage(f"adapting: {len(mesh.points):,} nodes, estimated error {estimate.relative:.2g}")
        if estimate.relative <= (tol or _LEAST_TOL):
            checked = cross_checked(solved, statement, solver)
            if not checked.is_refused:
                return _with_summary(checked.accepted(), rounds, estimate, tol)
        if max_nodes is not None and len(mesh.points) >= _FULL_SHARE * max_nodes:
            break

        is_smallest = _is_too_small_to_cut(mesh, estimate)
        if tol is not None and max_nodes is None:
            _require_few_enough_unknowns(u, estimate, tol)
            _require_reducible_error(mesh, estimate, is_smallest, tol)
        finer = bisected(mesh, _marked_cells(estimate, is_smallest), max_nodes)
        if finer is mesh:
            break
        mesh = finer
        rounds += 1
    return _with_summary(cross_checked(solved, statement, solver).accepted(), rounds, estimate, tol)


def _with_summary(u: Solution, rounds: int, estimate: ErrorEstimate, tol: float | None) -> Solution:
    """`u`, with a note on how far adaptivity has come."""
    missed = f", which is above the {tol:g} asked for" if tol is not None and estimate.relative > tol else ""
    u.notes += (
        f"Adapted in {rounds} rounds to {len(u.mesh.points):,} nodes. "
        f"The estimated relative error in the energy norm is {estimate.relative:.2g}{missed}.",
    )
    return u


def _checked_tol(tol: float) -> float:
    tol = positive_number(tol, "tol", below=1)
    if tol < _LEAST_TOL:
        raise InputError(f"tol is a relative error, from {_LEAST_TOL:g} to below 1, not {tol!r}.")
    return tol


def _checked_max_nodes(max_nodes: float, mesh: Mesh, is_only_goal: bool) -> int | None:
    """`max_nodes` as an int. It may be given as a float, such as 1e5. Beside a tolerance, a huge one is no limit."""
    count = int(positive_number(max_nodes, "max_nodes"))
    # A grid has d! cells for each node.
    most_nodes = MAX_CELLS // factorial(mesh.dim)
    if count > most_nodes:
        if is_only_goal:
            raise LimitError(f"max_nodes is {count:,}, past the limit of {most_nodes:,} in {mesh.dim}D. Ask for fewer.")
        return None
    if count < len(mesh.points):
        raise InputError(f"max_nodes is {max_nodes}, but the mesh starts with {len(mesh.points):,} nodes. Give more.")
    return count


def _is_too_small_to_cut(mesh: Mesh, estimate: ErrorEstimate) -> Bools:
    """(cells,): whether each cell is as small as float64 allows where it lies."""
    coordinate_sizes = abs(mesh.points[mesh.cells[:, 0]]).max(axis=1)
    extent = mesh.sorted.extent
    least_diameters = np.maximum(_LEAST_SHARE_OF_COORDINATES * coordinate_sizes, _LEAST_SHARE_OF_DOMAIN * extent)
    return estimate.diameters < least_diameters


def _marked_cells(estimate: ErrorEstimate, is_smallest: Bools) -> Ints:
    """The fewest cells that hold the bulk of the error in those that can still be cut, with the worst first."""
    squares = estimate.squares * ~is_smallest
    if not squares.any():
        return np.empty(0, np.int64)
    worst_first = np.argsort(-squares, kind="stable")
    last = np.searchsorted(np.cumsum(squares[worst_first]), BULK_SHARE * squares.sum())
    return worst_first[: last + 1]


def _require_few_enough_unknowns(u: Solution, estimate: ErrorEstimate, tol: float) -> None:
    """Refuse a tolerance that is past the limit even if the error falls at its best rate, like unknowns^(−p/d)."""
    unknowns = u.coefficients.size
    needed = unknowns * (estimate.relative / tol) ** (u.mesh.dim / u.degree)
    is_hopeless = unknowns > _LEAST_UNKNOWNS_TO_FORECAST and needed > _FORECAST_MARGIN * MAX_UNKNOWNS
    if unknowns > MAX_UNKNOWNS or is_hopeless:
        raise ToleranceError(
            f"The estimated error is {estimate.relative:.2g} with {unknowns:,} unknowns, so {tol:g} would take about "
            f"{needed:.0e}, past the limit of {MAX_UNKNOWNS:,}. Raise the degree or tol, or give max_nodes."
        )


def _require_reducible_error(mesh: Mesh, estimate: ErrorEstimate, is_smallest: Bools, tol: float) -> None:
    """Refuse a tolerance that the cells which cannot be cut exceed on their own."""
    if estimate.squares[is_smallest].sum() > tol**2 * estimate.energy:
        worst_cell = (estimate.squares * is_smallest).argmax()
        raise ToleranceError(
            f"The error at {place(mesh.points[mesh.cells[worst_cell, 0]])} stays above {tol:g} however small the "
            "cells are. If boundary values jump there, u has no finite energy; give max_nodes instead."
        )


@numerical_settings()
def solve_hp(
    mesh: Mesh,
    levels: int = 8,
    *,
    corners: ArrayLike | None = None,
    ratio: float | None = None,
    **problem: ExpressionLike | None,
) -> Solution:
    """Solve on `levels` layers toward each of `corners`, each `ratio` times the last, with degrees to match.

    Without `corners`, the layers go to where the boundary turns, its condition changes or materials meet, to point
    loads, and in 3D to re-entrant edges; milder corners get fewer.
    `problem` has the keywords of `solve` or of `solve_elasticity`.
    """
    statement, solver = problem_and_solver(problem)
    check_mesh(mesh)
    point_loads = statement.on(mesh).point_loads
    if point_loads is not None and corners is None:
        mesh = with_nodes_at(mesh, point_loads.points)
    singularities = _singularities(statement.on(mesh)) if corners is None else given_corners(mesh, corners)
    solves: list[Solved] = []

    def solve_and_keep(space: Space) -> FEFunction:
        if point_loads is not None and mesh.dim > 2:
            space = Space(space.mesh, np.minimum(space.degrees, _HIGHEST_DEGREE_WITH_POINT_LOADS))
        solves[:] = [solve_in(space, statement.on(space.mesh), solver)]
        return _with_finite_energy(solves[0].u)

    compute_in_hp_space(mesh, singularities, levels, ratio, solve_and_keep)
    return cross_checked(solves[0], statement, solver).accepted()


def _with_finite_energy(u: Solution) -> FEFunction:
    """What the degrees are chosen for: u, damped toward its point loads, where no degree would follow it."""
    loads = u.equation.point_loads
    if loads is None:
        return u
    mesh = u.mesh

    def damped(values: Floats, points: Floats) -> Floats:
        return (values.T * loads.damping(points, mesh)).T

    def sample(cells: Ints, barycentric: Floats) -> Floats:
        return damped(u.evaluate(cells, barycentric), points_in_cells(mesh, cells, barycentric))

    return fitted(u.space, damped(u.values, mesh.points), sample)


def _singularities(equation: Equation) -> Singularities:
    """Where the solution may be singular: in 1D at the ends, else at the corners of the domain and of each material."""
    mesh = equation.mesh
    parameters = equation.material.parameters
    if mesh.dim == 1:
        data = (*parameters, equation.source, equation.convection, equation.reaction)
        return singular_ends(mesh, [expression for expression in data if expression is not None])

    no_facets = np.empty((0, mesh.dim), int)
    fixed_facets = np.concatenate([no_facets, *(condition.facets.nodes(mesh) for condition in equation.essential)])
    singularities = found_corners(mesh, fixed=fixed_facets)
    for parameter in parameters:
        for region in parameter.regions():
            singularities = singularities.joined(found_corners(mesh, region))
    if equation.point_loads is not None:
        singularities = singularities.joined(given_corners(mesh, equation.point_loads.points))
    return singularities
