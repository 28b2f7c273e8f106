"""Choosing a degree at which an elastic body does not lock in bending.

Elements of a low degree cannot bend without shearing. Where a body is slender beside its cells, that shear takes most
of the energy, and the body comes out many times too stiff. Nearly incompressible materials are left to `pressure`.
"""

import numpy as np

from fem2relu.errors import SolveError
from fem2relu.fem.quadrature import rule
from fem2relu.fem.space import Space, one_degree_higher
from fem2relu.pde.equation import Equation
from fem2relu.pde.galerkin import Solved, solve_in
from fem2relu.pde.linear_solver import LinearSolver
from fem2relu.pde.solution import Solution

#: Degree 1 is too stiff in almost any bending.
DEFAULT_DEGREE = 2
# The default rises up to this degree, at which even a plate with cells 100 times as wide as thick is right to 1%.
_HIGHEST_DEFAULT = 5
# A degree will do if the next one changes the displacement by less than this share.
_SETTLED = 0.03
# A degree is refused if the next one changes it by this share. The body is then five times too stiff.
_LOCKED = 0.8
# Below this `_false_shear` no second solve is made. On beams, plates and blocks degree 2 was then within 3%, and
# degree 1 within 15%.
_HARMLESS_SHEAR = 0.9
# With this factor, the spread of u over the size of its gradient is about the length of a cantilever.
_LENGTH_FACTOR = 8


def solve_without_locking(space: Space, equation: Equation, solver: LinearSolver, *, may_rise: bool) -> Solved:
    """The solution in `space`, or if that locks and the degree `may_rise`, in the first higher space that does not."""
    solved = solve_in(space, equation, solver)
    while _false_shear(solved.u) > _HARMLESS_SHEAR:
        u = solved.u
        higher = solve_in(one_degree_higher(u.space), equation, solver)
        change = np.linalg.norm(higher.u.values - u.values) / max(map(np.linalg.norm, (u.values, higher.u.values)))
        if not change > _SETTLED:
            break
        if may_rise and u.degree < _HIGHEST_DEFAULT:
            solved = higher
            continue
        text = (
            f"Degree {u.degree} is too stiff on these cells: the next degree changes the displacement by {change:.0%}. "
            + ("Refine the mesh along the body." if may_rise else "Leave out the degree, raise it, or refine the mesh.")
        )
        if change > _LOCKED:
            raise SolveError(text)
        u.notes += (text,)
        break
    if solved.u.degree > space.degree:
        solved.u.notes += (f"Degree {solved.u.degree} was taken, since lower ones are too stiff in bending.",)
    return solved


def _false_shear(u: Solution) -> float:
    """About the shear that bending forces on the cells, over the true strain.

    If u bends over a length L, cells of size h and degree p have a false shear of (h/L)^p times their rotation.
    """
    mesh = u.mesh
    if mesh.dim == 1:
        return 0.0
    centroid = rule(mesh.dim, 1).points
    scale = abs(u.values).max() or 1.0
    gradients = u.evaluate_gradient(np.arange(len(mesh.cells)), centroid) / scale
    turns = mesh.volumes * ((gradients - gradients.swapaxes(1, 2)) ** 2).sum(axis=(1, 2))
    strains = mesh.volumes * ((gradients + gradients.swapaxes(1, 2)) ** 2).sum(axis=(1, 2))
    if not turns.any():
        return 0.0
    deviations = (u.values[mesh.cells[:, 0]] - u.values.mean(axis=0)) / scale
    length = _LENGTH_FACTOR * np.sqrt(mesh.volumes @ (deviations**2).sum(axis=1) / (turns.sum() + strains.sum()))
    sizes = np.linalg.norm(mesh.points[mesh.cells[:, 1:]] - mesh.points[mesh.cells[:, :1]], axis=2).max(axis=1)
    return float(np.sqrt(turns @ (sizes / length) ** (2 * u.space.degrees) / strains.sum()))
