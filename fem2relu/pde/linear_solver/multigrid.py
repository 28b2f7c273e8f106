"""Krylov iteration, preconditioned by the multigrid `cycle`."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import LinearOperator, bicgstab, cg

from fem2relu.pde.assembly import LinearSystem
from fem2relu.pde.linear_solver.accuracy import MAX_RELATIVE_ROUNDING, InaccurateError, has_one_signed_modes
from fem2relu.pde.linear_solver.cycle import Preconditioner, cycle_for_u, with_pressure
from fem2relu.support.arrays import EPS, Bools, Floats, Ints

# Asymmetry below this share of the diagonal is taken for the rounding of assembly.
_SYMMETRY_TOLERANCE = 1e-10

# A restart aims this far below the error that is asked for, so that one restart is usually enough.
_RESTART_MARGIN = 0.1
# It asks for at least this fall of the residual. If the error then falls by less than _LEAST_GAIN, it has stalled.
_LOOSEST_RESTART_RTOL = 0.01
_LEAST_GAIN = 4
# An iteration that stalls at a hundred times its aim is down to rounding, if that error is within these limits.
_STALLED_ERRORS = (1e-6, 1e-2)

# Up to this contrast, times exp(Péclet number of the domain), one cycle is close enough to the inverse to estimate it.
_BENIGN_CONTRAST = 1e4
# Otherwise an estimate iterates until its residual is this small beside the rows. A soft mode that the iteration has
# missed keeps its share of the load. If modes have one sign, that is all of the load in some row. If not, it is the
# random share of about one row, which is seldom below the second limit.
_LARGEST_RESIDUAL = 0.5
_RESIDUAL_NORM = 0.01


class Multigrid:
    """An `Inverse` of the free part of `matrix`, which is that of `system` in some basis.

    It keeps the rows of each unknown that has a free component. So the k rows of a node on a roller stay together, as
    the blocks that aggregation needs.
    """

    method = "multigrid"

    def __init__(self, system: LinearSystem, matrix: sp.csr_array, max_iterations: int) -> None:
        self._system = system
        self._max_iterations = max_iterations
        #: The rows of the system that are kept, in their order here, and whether each is free.
        self._rows = _banded_rows(system, matrix)
        self._is_free = ~system.is_fixed[self._rows]
        self._matrix = _restricted(matrix, self._rows, self._is_free)
        # PyAMG compares entries with fixed thresholds, and prints about those past 1e15. So they are scaled to 1.
        self._scales = _scales(system, matrix)[self._rows]
        self._matrix.data *= self._scales[0] ** 2 if system.schur is None else _entry_scales(self._matrix, self._scales)
        self._krylov = cg if system.schur is None and _is_symmetric(self._matrix) else bicgstab
        try:
            self._cycle = LinearOperator(self._matrix.shape, self._preconditioner(), dtype=float)
        except RuntimeError as error:  # SuperLU met a zero pivot.
            raise InaccurateError from error
        self.iterations = 0

    def solve(self, load: Floats, rtol: float) -> Floats:
        """(n,): the solution for `load`, with an estimated error of `rtol` or down to rounding.

        A small residual can hide a large error where coefficients differ widely. So the iteration starts again from
        the true residual until a cycle on it, which estimates the error, is small too or has stopped falling.
        """
        right_side = self._gathered(load)
        x = np.zeros(len(right_side))
        if not right_side.any():
            return self._scattered(x)
        last_iteration = self.iterations + self._max_iterations
        residual = right_side
        krylov_rtol = rtol
        error = np.inf
        while self.iterations < last_iteration:
            step, has_converged = self._iterate(residual, krylov_rtol, last_iteration - self.iterations, self._count)
            x += step
            residual = right_side - self._matrix @ x

            previous_error = error
            error = abs(self._cycled(residual)).max() / abs(x).max()
            has_stalled = not error < previous_error / _LEAST_GAIN  # True for NaN too.
            if error <= rtol or (has_stalled and has_converged and error <= np.clip(100 * rtol, *_STALLED_ERRORS)):
                return self._scattered(x)
            if has_stalled:
                break
            krylov_rtol = min(_RESTART_MARGIN * rtol / error, _LOOSEST_RESTART_RTOL)
        raise InaccurateError

    def approach(self, load: Floats, rtol: float) -> Floats:
        x, has_converged = self._iterate(self._gathered(load), rtol, self._max_iterations, self._count)
        if not has_converged:
            raise InaccurateError
        return self._scattered(x)

    def estimate(self, load: Floats, row_sizes: Floats) -> Floats:
        """One cycle where that is known to do, or else a short iteration. Infinite if that finds no solution."""
        traits = self._system.traits
        right_side = self._gathered(load)
        if not traits.has_negative_reaction and traits.contrast * np.exp(traits.domain_peclet) <= _BENIGN_CONTRAST:
            return self._scattered(self._cycled(right_side))

        weights = self._is_free / (row_sizes[self._rows] * self._scales)
        norm, limit = (np.inf, _LARGEST_RESIDUAL) if has_one_signed_modes(self._system) else (2, _RESIDUAL_NORM)
        limit *= np.median(abs(right_side * weights)[self._is_free])
        estimate = np.full(len(right_side), np.inf)

        def stop_if_known(x: Floats) -> None:
            is_ill_conditioned = not EPS * abs(x * self._scales).max() < MAX_RELATIVE_ROUNDING
            if is_ill_conditioned or np.linalg.norm((right_side - self._matrix @ x) * weights, norm) <= limit:
                estimate[:] = x
                raise StopIteration

        with suppress(StopIteration):
            self._iterate(right_side, EPS, self._max_iterations, stop_if_known)
        return self._scattered(estimate)

    def _iterate(
        self, right_side: Floats, rtol: float, max_iterations: int, after_each: Callable[[Floats], None]
    ) -> tuple[Floats, bool]:
        """The Krylov method's solution, and whether its residual has fallen by `rtol`."""
        size = abs(right_side).max() or 1.0
        try:
            x, failed = self._krylov(
                self._matrix,
                right_side / size,
                rtol=rtol,
                maxiter=max_iterations,
                M=self._cycle,
                callback=lambda x: after_each(size * x),
            )
        except RuntimeError as error:  # SuperLU met a zero pivot on the coarsest level.
            raise InaccurateError from error
        return size * x, not failed

    def _cycled(self, right_side: Floats) -> Floats:
        try:
            return self._cycle @ right_side
        except RuntimeError as error:
            raise InaccurateError from error

    def _count(self, _: Floats) -> None:
        self.iterations += 1

    def _gathered(self, load: Floats) -> Floats:
        """The kept rows of `load`, scaled."""
        return np.where(self._is_free, load[self._rows] * self._scales, 0)

    def _scattered(self, x: Floats) -> Floats:
        """The vector of the system for x."""
        solution = np.zeros(len(self._system.load))
        solution[self._rows] = np.where(self._is_free, x * self._scales, 0)
        return solution

    def _preconditioner(self) -> Preconditioner:
        system = self._system
        if system.schur is None:
            return cycle_for_u(system, self._matrix, self._rows, self._is_free)
        count = np.count_nonzero(self._rows < system.first_pressure_row)
        for_u = cycle_for_u(system, self._matrix[:count, :count], self._rows[:count], self._is_free[:count])
        pressures = self._rows[count:] - system.first_pressure_row
        schur = system.schur[pressures][:, pressures]
        schur.data *= _entry_scales(schur, self._scales[count:])
        return with_pressure(for_u, self._matrix[:count, count:], schur)


def _scales(system: LinearSystem, matrix: sp.csr_array) -> Floats:
    """(n,): the factor of each row and column. It is one power of two for all of u, which keeps its rigid motions."""
    sizes = system.row_sizes(matrix)
    of_u = slice(system.first_pressure_row)
    sizes[of_u] = 4.0 ** np.ceil(np.log2(sizes[of_u][~system.is_fixed[of_u]].max(initial=np.finfo(float).tiny)) / 2)
    return 1 / np.sqrt(sizes)


def _entry_scales(matrix: sp.csr_array, scales: Floats) -> Floats:
    """For each stored entry, the product of the `scales` of its row and its column."""
    return np.repeat(scales, np.diff(matrix.indptr)) * scales[matrix.indices]


def _is_symmetric(matrix: sp.csr_array) -> bool:
    """Whether the matrix and its transpose agree on a random vector, which is far cheaper than transposing."""
    probe = np.random.default_rng(0).random(matrix.shape[0])
    asymmetry = abs(matrix @ probe - probe @ matrix)
    return bool((asymmetry <= _SYMMETRY_TOLERANCE * abs(matrix.diagonal())).all())


def _banded_rows(system: LinearSystem, matrix: sp.csr_array) -> Ints:
    """All k rows of each unknown that has a free component, then the free pressures.

    Neighbours come near each other, which suits the cache.
    """
    k = system.equation.components
    first_pressure = system.first_pressure_row
    # The spare last unknown is left out. It may touch all others, which would make the ordering take quadratic time.
    first_components = matrix[: first_pressure - k : k, : first_pressure - k : k]
    unknowns = reverse_cuthill_mckee(first_components, symmetric_mode=True)
    kept = unknowns[~system.is_fixed[:first_pressure].reshape(-1, k)[unknowns].all(axis=1)]
    pressures = first_pressure + np.flatnonzero(~system.is_fixed[first_pressure:])
    return np.append(kept[:, None] * k + np.arange(k), pressures)


def _restricted(matrix: sp.csr_array, rows: Ints, is_free: Bools) -> sp.csr_array:
    """These rows and columns of the matrix. One that is not free keeps only its diagonal entry."""
    matrix = matrix[rows][:, rows]
    if not is_free.all():
        entry_rows = np.repeat(np.arange(len(rows)), np.diff(matrix.indptr))
        entry_columns = matrix.indices
        matrix.data *= (is_free[entry_rows] & is_free[entry_columns]) | (entry_rows == entry_columns)
    matrix.eliminate_zeros()
    matrix.sort_indices()
    return matrix
