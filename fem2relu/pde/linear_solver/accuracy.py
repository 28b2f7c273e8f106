"""A solution that is right, or none: the checks around an approximate inverse, whichever method it comes from.

A small residual proves nothing, and nor does a small last correction: once rounding has pinned a part of the
solution, every later step leaves it where it is. So one more solve first shows how far the rounding of the matrix can
move the solution. For most systems that is negligible. For the others:

1. A problem with a known answer shows whether iterative refinement reaches every part of the solution.
2. The solution is refined, with residuals that are free of the matrix's rounding.
3. Two more solves show how far the rounding of those residuals, and so of the data, can still move it.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Protocol

import numpy as np
import scipy.sparse as sp

from fem2relu.pde.assembly import LinearSystem
from fem2relu.pde.linear_solver.accurate_product import AccurateProduct
from fem2relu.pde.linear_solver.islands import IslandBasis
from fem2relu.support.arrays import EPS, Floats

#: A solution is refused if rounding can move it by more than this share of its size, which leaves four digits.
MAX_RELATIVE_ROUNDING = 1e-4
# If the rounding of the matrix can move it by no more than this share, it is taken as it comes. The estimate assumes
# the worst signs, and the true error is mostly a hundred times smaller.
_HARMLESS_ROUNDING = 1e-6

# Each step of refinement asks an iterative method for this accuracy.
_STEP_RTOL = 1e-4
# Refinement must at least halve the error in each step, and so many steps then gain twelve digits.
_LEAST_GAIN = 2
_MAX_STEPS = 40
# Refinement ends at steps of this share of the solution, a little above the rounding of its values.
_SETTLED = 1e-14
# A random error has about this share in any one mode of ten million unknowns, times 1e-4 for bad luck.
_LEAST_SHARE_OF_A_MODE = 3e-8


class InaccurateError(Exception):
    """This method cannot vouch for a solution. `rounding` is how far rounding can move it, if that is the reason."""

    def __init__(self, rounding: float = np.inf) -> None:
        self.rounding = rounding


class Inverse(Protocol):
    """An approximate inverse of the free part of a matrix. Its results are zero in the fixed rows."""

    method: str
    iterations: int

    def solve(self, load: Floats, rtol: float) -> Floats:
        """(n,): the solution for `load`, to `rtol` or down to rounding. May raise `InaccurateError`."""

    def approach(self, load: Floats, rtol: float) -> Floats:
        """(n,): the same, except that only the residual need fall by `rtol`. May raise `InaccurateError`."""

    def estimate(self, load: Floats, row_sizes: Floats) -> Floats:
        """(n,): the same to about one digit, for a `load` whose entries have about the `row_sizes`."""


class CheckedInverse:
    """Solves `system` by `inverse`, which belongs to its matrix in `basis`. Raises `InaccurateError` if it cannot."""

    def __init__(self, system: LinearSystem, basis: IslandBasis, inverse: Inverse, rtol: float) -> None:
        self._system = system
        self._basis = basis
        self.inverse = inverse
        self._rtol = rtol
        self._rng = np.random.default_rng(0)
        #: The iterations that went into solutions, without those of the checks.
        self.iterations = 0

    @property
    def condition(self) -> float:
        """An estimate of Skeel's condition number. Infinite if there are islands."""
        return np.inf if len(self._basis.pins) else self._matrix_rounding / EPS

    def solve(self, load: Floats, fixed_values: Floats) -> Floats:
        """(n,): the solution for this `load` and these `fixed_values`, right to `MAX_RELATIVE_ROUNDING` at worst."""
        if EPS * self.condition <= _HARMLESS_ROUNDING:
            x, rounding = self._plain_solution(load, fixed_values)
            if rounding <= _HARMLESS_ROUNDING:
                return x
        if not self._refinement_converges:
            raise InaccurateError
        return self._refined_solution(load, fixed_values)

    @cached_property
    def _units(self) -> tuple[Floats, Floats]:
        """(n,) each: the size of each unknown where u is about 1, and the sizes of the terms in each row then."""
        system = self._system
        matrix = system.matrix
        entry_sizes = sp.csr_array((abs(matrix.data), matrix.indices, matrix.indptr), matrix.shape)
        units = np.ones(len(system.load))
        if system.schur is not None:
            pressures = slice(system.first_pressure_row, None)
            units[pressures] = 0
            units[pressures] = (entry_sizes @ units)[pressures] / system.schur.diagonal()
        return units, entry_sizes @ units

    @cached_property
    def _matrix_rounding(self) -> float:
        """How far the rounding of the entries can move a solution of size 1. This is Skeel's condition times 1e-16."""
        _, row_sizes = self._units
        if has_one_signed_modes(self._system):
            signs = np.ones(len(row_sizes))
        else:
            # Scaled like this, a random load has as much of any one mode as the worst signs would give it.
            signs = np.sqrt(len(row_sizes)) * self._rng.standard_normal(len(row_sizes))
        return self._system.size_of(self.inverse.estimate(row_sizes * signs, row_sizes)) * EPS

    def _plain_solution(self, load: Floats, fixed_values: Floats) -> tuple[Floats, float]:
        """The solution by the stored matrix, and the share of its size by which rounding may have moved it."""
        system = self._system
        right_side = (load - system.matrix @ fixed_values) * ~system.is_fixed
        step = self._counted_solve(right_side, self._rtol)
        x = fixed_values + step
        size = system.size_of(x)
        if size == 0:
            return x, 0.0
        units, row_sizes = self._units
        rounding = self._matrix_rounding * max(1, np.fmax.reduce(abs(x) / units) / size)
        if self.inverse.method == "direct":
            # This makes up for the growth of the factors.
            correction = self.inverse.solve(load - system.matrix @ x, self._rtol)
            return x + correction, np.max([rounding, system.size_of(correction) / size])
        # The solution itself shows a soft mode that the load excites, even if the estimate has missed it.
        scaled = abs(step) / size
        energy_rounding = EPS * (row_sizes @ (scaled**2 / np.fmax(units, EPS)))
        energy = scaled @ abs(right_side / size)
        return x, max(rounding, energy_rounding / energy)

    @cached_property
    def _product(self) -> AccurateProduct:
        return AccurateProduct(self._system)

    @cached_property
    def _refinement_converges(self) -> bool:
        """Whether refinement leads from a random start to the solution for no load, which is zero."""
        system = self._system
        zeros = np.zeros(len(system.load))
        v = zeros.copy()
        start = system.coefficients(v)
        start += 1 + self._rng.standard_normal(start.shape)
        v[system.is_fixed] = 0
        return any(self._size(v) < _LEAST_SHARE_OF_A_MODE for _ in self._steps(v, zeros, self.inverse.approach))

    def _refined_solution(self, load: Floats, fixed_values: Floats) -> Floats:
        v = fixed_values.copy()
        last_step = np.inf
        for last_step in self._steps(v, load, self._counted_solve):
            if last_step <= _SETTLED * self._size(v):
                break
        size = self._size(v)
        error = np.max([last_step, self._data_rounding(v, load)])
        if not error <= MAX_RELATIVE_ROUNDING * size:
            raise InaccurateError(error / size)
        return np.where(self._system.is_fixed, fixed_values, self._basis.expanded(v))

    def _steps(self, v: Floats, load: Floats, solve: Callable[[Floats, float], Floats]) -> Iterator[float]:
        """Refine v in place, and yield the size of each step, until two steps in a row have gained too little."""
        basis = self._basis
        previous = np.inf
        poor_steps = 0
        for _ in range(_MAX_STEPS):
            residual = load - self._product(basis.deformation(v)) - basis.forces @ v[basis.pins]
            step = solve(basis.tested(residual), _STEP_RTOL)
            v += step
            size = self._size(step)
            yield size
            poor_steps = 0 if size < previous / _LEAST_GAIN else poor_steps + 1
            if poor_steps == 2:
                return
            previous = size

    def _data_rounding(self, v: Floats, load: Floats) -> float:
        """How far the rounding of the terms of the residual can move the solution v, if their signs are the worst.

        The response to random signs is mostly the softest mode, and its signs are then taken for the worst.
        """
        basis = self._basis
        sizes = abs(load) + self._product.term_sizes(basis.deformation(v)) + abs(basis.forces) @ abs(v[basis.pins])
        rounding = EPS * basis.tested(sizes, signed=False)
        softest_mode = self.inverse.solve(rounding * self._rng.standard_normal(len(v)), _STEP_RTOL)
        worst_response = self.inverse.solve(rounding * np.sign(softest_mode), _STEP_RTOL)
        return max(self._size(softest_mode), self._size(worst_response))

    def _size(self, v: Floats) -> float:
        return self._system.size_of(self._basis.expanded(v))

    def _counted_solve(self, load: Floats, rtol: float) -> Floats:
        before = self.inverse.iterations
        x = self.inverse.solve(load, rtol)
        self.iterations += self.inverse.iterations - before
        return x


def has_one_signed_modes(system: LinearSystem) -> bool:
    """Whether the equation has a maximum principle. Its softest modes then have one sign."""
    return system.equation.components == 1 and not system.traits.has_negative_reaction
