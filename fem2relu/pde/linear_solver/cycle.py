"""The multigrid cycle that preconditions the Krylov iteration.

The hats are part of the basis at every degree. So the bubbles are smoothed on the finest level, and multigrid proper
sees only a matrix of degree 1, where it works best.

Each matrix here has some `rows` of the system, in that order, and `is_free` tells which of them are not fixed.
"""

from collections.abc import Callable

import numpy as np
import pyamg
import scipy.sparse as sp
from pyamg.relaxation.relaxation import gauss_seidel
from scipy.sparse.linalg import spilu, splu

from fem2relu.pde.assembly import LinearSystem
from fem2relu.pde.element_terms import system_rows
from fem2relu.support.arrays import Bools, Floats, Ints

#: Gives an approximate solution for a right-hand side.
Preconditioner = Callable[[Floats], Floats]
#: Improves x in place, given x, the right-hand side and the direction of the sweep, "forward" or "backward".
Smoother = Callable[[Floats, Floats, str], None]

_PYAMG_OPTIONS = {
    # Opposite sweeps make the cycle symmetric, as conjugate gradients need, at half the cost of two symmetric sweeps.
    "presmoother": ("gauss_seidel", {"sweep": "forward"}),
    "postsmoother": ("gauss_seidel", {"sweep": "backward"}),
    # A level this small is cheaper to factorize than to coarsen, and there are enough levels to get down to it.
    "max_coarse": 500,
    "max_levels": 30,
    "coarse_solver": "splu",
}
# A negative entry is a strong connection from this share of the most negative one in its row. The value is tuned: a
# higher one gives sparser coarse levels and more iterations.
_STRENGTH_THRESHOLD = 0.35
# Incomplete LU drops entries below this share. A lower one smooths better, and costs more fill.
_DROP_TOLERANCE = 0.01
# PyAMG's classical interpolation prints if a denominator cancels. That takes an indefinite matrix, or one whose row
# sums are mere rounding, as from this contrast on.
_CANCELLING_CONTRAST = 1e10
# A cell is thin if a cube of its least height has less than this share of its volume. For a regular one it is above 1.
_THIN_CELL = 1 / 30
# The thinnest cells, up to this share of all, are solved for exactly. More would join up, and fill in their factors.
_MOST_THIN_CELLS = 0.1


def cycle_for_u(system: LinearSystem, matrix: sp.csr_array, rows: Ints, is_free: Bools) -> Preconditioner:
    """A V-cycle on the hats, between two sweeps over all rows if there are bubbles too."""
    hats = np.flatnonzero(rows < system.num_hat_rows)
    if len(hats) == len(rows):
        return _v_cycle(system, matrix, rows, is_free)
    if system.traits.convection_dominates:  # Gauss–Seidel would diverge on the bubbles.
        smoother = _incomplete_lu(matrix)
    else:
        smoother = _gauss_seidel(matrix, np.flatnonzero(_is_in_thin_cell(system)[rows]))
    return _two_level_cycle(matrix, hats, _v_cycle(system, matrix[hats][:, hats], rows[hats], is_free[hats]), smoother)


def with_pressure(for_u: Preconditioner, coupling: sp.csr_array, schur: sp.csr_array) -> Preconditioner:
    """A sweep on the pressure's Schur complement, and then the cycle for u with the forces of that pressure."""
    count = coupling.shape[0]

    def cycle(right_side: Floats) -> Floats:
        pressure = np.zeros(schur.shape[0])
        gauss_seidel(schur, pressure, -right_side[count:], sweep="symmetric")
        return np.concatenate([for_u(right_side[:count] - coupling @ pressure), pressure])

    return cycle


def _v_cycle(system: LinearSystem, matrix: sp.csr_array, rows: Ints, is_free: Bools) -> Preconditioner:
    """PyAMG's cycle for a `matrix` of degree 1."""
    if not len(rows):
        return np.copy
    k = system.equation.components
    if k == 1:
        hierarchy = _classical_hierarchy(matrix, system)
    else:
        near_nullspace = system.equation.rigid_motions().reshape(system.num_hat_rows, -1)[rows] * is_free[:, None]
        hierarchy = pyamg.smoothed_aggregation_solver(
            matrix.tobsr((k, k)), near_nullspace, smooth="energy", improve_candidates=None, **_PYAMG_OPTIONS
        )
    return hierarchy.aspreconditioner().matvec


def _classical_hierarchy(matrix: sp.csr_array, system: LinearSystem) -> pyamg.MultilevelSolver:
    """Ruge–Stüben multigrid.

    In 2D a second pass with classical interpolation halves the iterations. In 3D it saves few, and more than doubles
    the entries of the hierarchy.
    """
    is_planar = system.space.mesh.dim < 3
    may_cancel = system.traits.has_negative_reaction or system.traits.contrast > _CANCELLING_CONTRAST
    return pyamg.ruge_stuben_solver(
        matrix,
        strength=("classical", {"theta": _STRENGTH_THRESHOLD, "norm": "min"}),
        CF=("RS", {"second_pass": is_planar}),
        interpolation="classical" if is_planar and not may_cancel else "direct",
        **_PYAMG_OPTIONS,
    )


def _is_in_thin_cell(system: LinearSystem) -> Bools:
    """(n,): whether each row of the system belongs to one of the thinnest cells."""
    mesh = system.space.mesh
    steepness = np.sqrt(np.einsum("ckd,ckd->kc", mesh.gradients, mesh.gradients, order="C").max(axis=0))
    fullness = 1 / (steepness * mesh.volumes ** (1 / mesh.dim)) ** mesh.dim
    is_thin = fullness < _THIN_CELL
    is_in_thin_cell = np.zeros(len(system.load), bool)
    if is_thin.any():
        is_thin &= fullness < np.quantile(fullness, _MOST_THIN_CELLS)
        for group in system.space.degree_groups:
            is_in_thin_cell[system_rows(group.unknowns[is_thin[group.cells]], system.equation.components)] = True
    return is_in_thin_cell


def _two_level_cycle(matrix: sp.csr_array, hats: Ints, on_hats: Preconditioner, smooth: Smoother) -> Preconditioner:
    """Smooth all rows, correct the rows `hats` from their residual, and smooth again."""
    hat_rows = matrix[hats]

    def cycle(right_side: Floats) -> Floats:
        x = np.zeros(len(right_side))
        smooth(x, right_side, "forward")
        x[hats] += on_hats(right_side[hats] - hat_rows @ x)
        smooth(x, right_side, "backward")
        return x

    return cycle


def _gauss_seidel(matrix: sp.csr_array, together: Ints) -> Smoother:
    """Gauss–Seidel, with an exact solve for the rows `together`. A thin cell ties them too tightly for single steps."""
    their_rows = matrix[together]
    factors = splu(their_rows[:, together].tocsc(), "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})

    def smooth(x: Floats, right_side: Floats, sweep: str) -> None:
        if sweep == "forward":
            gauss_seidel(matrix, x, right_side, sweep=sweep)
        x[together] += factors.solve(right_side[together] - their_rows @ x)
        if sweep == "backward":
            gauss_seidel(matrix, x, right_side, sweep=sweep)

    return smooth


def _incomplete_lu(matrix: sp.csr_array) -> Smoother:
    """A smoother that corrects x by incomplete factors, made in the given order of the rows. It has no direction."""
    scaling = sp.diags_array(1 / np.sqrt(abs(matrix.diagonal())))
    scaled = (scaling @ matrix @ scaling).tocsc()
    factors = spilu(scaled, drop_tol=_DROP_TOLERANCE, drop_rule="basic", permc_spec="NATURAL", diag_pivot_thresh=0)

    def smooth(x: Floats, right_side: Floats, sweep: str) -> None:
        x += scaling @ factors.solve(scaling @ (right_side - matrix @ x))

    return smooth
