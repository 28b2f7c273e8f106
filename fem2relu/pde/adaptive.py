"""Solve, estimate, mark and refine, until the mesh has enough nodes or the estimated error is small enough."""

from numbers import Real
from typing import Any

import numpy as np

from fem2relu.errors import InputError, ToleranceError
from fem2relu.fem.mesh import Mesh
from fem2relu.fem.refinement import bisected
from fem2relu.fem.space import Space
from fem2relu.pde.estimator import Estimate, estimate
from fem2relu.pde.solving import Solution, solve_on, stated
from fem2relu.support.arrays import Ints
from fem2relu.support.text import place, stage

#: Dörfler's marking: each round refines the fewest cells that hold this share of the squared estimate.
BULK = 0.5
#: Without `max_nodes`, a tolerance that needs more unknowns than this is refused.
MAX_UNKNOWNS = 2_000_000
_ROUNDING = 1e-12


def solve_adaptive(
    mesh: Mesh, *, max_nodes: int | None = None, tol: float | None = None, degree: int = 1, **problem: Any
) -> Solution:
    """Solve on meshes that follow the error, up to `max_nodes` nodes or an estimated error `tol`, whichever is first.

    The estimate is relative, in the energy norm. `problem` has the keywords of `solve` or of `solve_elasticity`.
    """
    _require_goal(mesh, max_nodes, tol)
    statement = stated(problem)
    limit, rounds = None if max_nodes is None else int(max_nodes), 0
    while True:
        u = solve_on(Space(mesh, degree), *statement)
        errors = estimate(u.equation, u)
        stage(f"adapting: {len(mesh.points):,} nodes, estimated error {errors.relative:.2g}")
        if errors.relative <= max(tol or 0, _ROUNDING) or (limit and len(mesh.points) >= 0.99 * limit):
            break
        if tol and not limit:
            _require_reachable(u, errors.relative, tol)
        if (finer := bisected(mesh, _marked(mesh, errors, None if limit else tol), limit)) is mesh:
            break
        mesh, rounds = finer, rounds + 1
    missed = f", which is above the {tol:g} asked for" if tol and errors.relative > tol else ""
    u.notes += (
        f"Adapted in {rounds} rounds to {len(mesh.points):,} nodes. "
        f"The estimated relative error in the energy norm is {errors.relative:.2g}{missed}.",
    )
    return u


def _marked(mesh: Mesh, errors: Estimate, tol: float | None) -> Ints:
    """The worst cells first. Cells that float64 cannot cut further are left, so they must not hold more than `tol`."""
    first = mesh.points[mesh.cells[:, 0]]
    spent = errors.diameters < np.maximum(1e-8 * abs(first).max(axis=1), 1e-14 * np.ptp(mesh.points, axis=0).max())
    if tol and errors.squares[spent].sum() > tol**2 * errors.energy:
        raise ToleranceError(
            f"The error at {place(first[(errors.squares * spent).argmax()])} stays above {tol:g} however small the "
            "cells are. If boundary values jump there, u has no finite energy; give max_nodes instead."
        )
    squares = errors.squares * ~spent
    order = np.argsort(-squares, kind="stable")
    return order[: np.searchsorted(np.cumsum(squares[order]), BULK * squares.sum()) + squares.any()]


def _require_goal(mesh: Mesh, max_nodes: int | None, tol: float | None) -> None:
    if max_nodes is None and tol is None:
        raise InputError("Adaptive refinement needs a goal. Give max_nodes, tol or both.")
    if tol is not None and not (isinstance(tol, Real) and _ROUNDING <= tol < 1):
        raise InputError(f"tol is a relative error, from {_ROUNDING:g} to below 1, not {tol!r}.")
    if max_nodes is not None and not (isinstance(max_nodes, Real) and len(mesh.points) <= max_nodes < 2**31):
        raise InputError(f"max_nodes is {max_nodes!r}, but the mesh starts with {len(mesh.points):,} nodes. Give more.")


def _require_reachable(u: Solution, error: float, tol: float) -> None:
    """At best the error falls like unknowns^(−p/d). A coarse mesh may just be missing a layer, so it is not judged."""
    unknowns = u.coefficients.size
    needed = unknowns * (error / tol) ** (u.mesh.dim / u.degree)
    if unknowns > MAX_UNKNOWNS or (unknowns > MAX_UNKNOWNS / 100 and needed > 10 * MAX_UNKNOWNS):
        raise ToleranceError(
            f"The estimated error is {error:.2g} with {unknowns:,} unknowns, so {tol:g} would take about {needed:.0e}, "
            f"past the limit of {MAX_UNKNOWNS:,}. Raise the degree or tol, or give max_nodes."
        )
