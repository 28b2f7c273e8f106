"""Solving with hp elements, which converge exponentially in spite of corners."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.fem.hp import approximated, singular_ends
from fem2relu.fem.mesh import Mesh
from fem2relu.fem.refinement.corners import Singularities, found_corners, given_corners
from fem2relu.fem.space import Space
from fem2relu.pde.boundary import part_nodes
from fem2relu.pde.equation import Equation
from fem2relu.pde.solving import Solution, solve_on, stated


def solve_hp(
    mesh: Mesh, levels: int = 8, *, corners: ArrayLike | None = None, ratio: float | None = None, **problem: Any
) -> Solution:
    """Solve on `levels` layers toward each of `corners`, each `ratio` times the last, with degrees to match.

    Without `corners`, the layers go to where the boundary turns, its condition changes or materials meet, and in 3D
    to re-entrant edges; milder corners get fewer. `problem` has the keywords of `solve` or of `solve_elasticity`.
    """
    statement, solver = stated(problem)
    equation = statement.on(Space(mesh).mesh)
    singular = _singularities(equation) if corners is None else given_corners(mesh, corners)
    return approximated(mesh, singular, levels, ratio, lambda space: solve_on(space, statement, solver))


def _singularities(equation: Equation) -> Singularities:
    mesh, material = equation.mesh, equation.material
    if mesh.dim == 1:
        fields = (*material.fields, equation.source, equation.convection, equation.reaction)
        return singular_ends(mesh, filter(None, fields))
    fixed = np.concatenate([np.empty((0, mesh.dim), int), *(part_nodes(mesh, part) for part, _, _ in equation.fixed)])
    singular = found_corners(mesh, fixed=fixed)
    for cells in (cells for field in material.fields for cells in field.regions()):
        singular = singular.joined(found_corners(mesh, cells))
    return singular
