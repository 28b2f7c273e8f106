"""Tensor-product splines on uniform knots, and quasi-interpolation."""

from dataclasses import dataclass
from functools import cache
from math import ceil, prod
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.interpolate import BSpline

from fem2relu.approximate.sampling import Grid, TargetFunction
from fem2relu.geometry.boxes import Box
from fem2relu.support.arrays import Floats, Ints
from fem2relu.support.jit import kernel

# The weight of the coefficients' roughness in a local fit. Without it, the splines that barely reach into the box would
# get huge coefficients. A larger one makes the fit follow the samples less closely.
_ROUGHNESS_PENALTY = 1e-2


class PlateauHeights(NamedTuple):
    """The coefficients of a spline less the least of them, as its ReLU network holds them."""

    #: (splines along the first axis, splines along the other axes together)
    matrix: sparse.coo_array
    #: Whether each row is given as its change from the row k + 1 before, which is the last of the same colour.
    as_changes: bool
    least: float
    #: The largest coefficient less the least.
    spread: float
    #: (d,): a bound on the change between neighbouring coefficients along each axis.
    slopes: Floats


@dataclass(frozen=True, eq=False)
class SplineSpace:
    """The splines Π_j N_k(z_j − i_j) that meet a box, with z = (x − origin) / spacing and N_k supported on [0, k]."""

    box: Box
    order: int
    #: (d,): the number of cells along each axis of the box.
    cells: Ints

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of splines along each axis."""
        return tuple((self.cells + self.order - 1).tolist())

    @property
    def spacing(self) -> Floats:
        """(d,): the distance between knots."""
        return self.box.sides / self.cells

    @property
    def origin(self) -> Floats:
        """(d,): where the support of the first spline starts, k − 1 cells before the box."""
        return self.box.low - (self.order - 1) * self.spacing

    def basis_along(self, axis: int, x: Floats) -> sparse.csr_array:
        """(n, splines along the axis): their values at n coordinates in the box. Each row has k entries."""
        return _basis((x - self.box.low[axis]) / self.spacing[axis], self.cells[axis], self.order)

    def __str__(self) -> str:
        return f"splines of order {self.order} on {' × '.join(f'{n:,}' for n in self.cells)} cells"


@dataclass(frozen=True, eq=False)
class Spline(SplineSpace):
    """A function in a spline space."""

    #: An array of the space's `shape`.
    coefficients: Floats

    def at(self, x: Floats) -> Floats:
        """(n,): the values at points (n, d) in the box."""
        if not len(x):
            return np.empty(0)
        bases = [self.basis_along(axis, coordinates) for axis, coordinates in enumerate(x.T)]
        factors = np.stack([basis.data.reshape(-1, self.order) for basis in bases], axis=1)
        firsts = np.ravel_multi_index([basis.indices[:: self.order] for basis in bases], self.shape)
        steps = np.ravel_multi_index(tuple(np.indices((self.order,) * self.box.dim, sparse=True)), self.shape)
        values = np.empty(len(x))
        _sum_tensor_products(self.coefficients.ravel(), firsts, steps.ravel(), factors, np.empty(steps.size), values)
        return values

    def on(self, grid: Grid) -> Floats:
        """The values on a grid in the box, in an array of its shape."""
        return _along_axes([self.basis_along(axis, x) for axis, x in enumerate(grid)], self.coefficients)

    def heights(self) -> PlateauHeights:
        values = self.coefficients
        slopes = np.array([abs(np.diff(values, axis=axis)).max() for axis in range(values.ndim)])
        least = float(values.min())
        matrix = sparse.coo_array(values.reshape(len(values), -1) - least)
        return PlateauHeights(matrix, as_changes=False, least=least, spread=float(np.ptp(values)), slopes=slopes)


def quasi_interpolant(f: TargetFunction, order: int, cells: Ints) -> Spline:
    """The spline with each coefficient from a least-squares fit to samples of f nearby, all inside the box.

    The fit is local and reproduces polynomials of degree below `order`, so the error is O(h^s) for every s ≤ order.
    """
    rules = [quasi_interpolation(int(n), order) for n in cells]
    sample_intervals = np.array([rule.shape[1] - 1 for rule in rules])
    samples = f.on(f.box.grid(sample_intervals))
    return Spline(f.box, order, cells, _along_axes(rules, samples))


def quasi_interpolation(cells: int, order: int) -> sparse.csr_array:
    """(splines, samples): the map to the coefficients along one axis, from evenly spaced samples that include its ends.

    Each coefficient is fitted on a window of 2k cells around its spline, moved inward at the ends. So all rows have
    equally many entries, in consecutive columns.
    """
    window_cells = min(cells, 2 * order)
    samples_per_cell = _samples_per_cell(cells, order)
    local = _local_fit(window_cells, order, samples_per_cell)
    window_splines, window_samples = local.shape

    splines = np.arange(cells + order - 1)
    first_cells = np.clip(splines - window_splines // 2, 0, cells - window_cells)
    weights = local[splines - first_cells]
    columns = samples_per_cell * first_cells[:, None] + np.arange(window_samples)
    indptr = np.arange(len(splines) + 1) * window_samples
    shape = len(splines), samples_per_cell * cells + 1
    return sparse.csr_array((weights.ravel(), columns.ravel(), indptr), shape=shape)


def fit_samples(cells: Ints, order: int) -> int:
    """The size of the largest grid that a fit on these cells (d,) takes, for its coefficients or for its error."""
    for_coefficients = prod(_samples_per_cell(n, order) * n + 1 for n in cells.tolist())
    return int(max(for_coefficients, prod(2 * n + 2 for n in cells.tolist())))


def _samples_per_cell(cells: int, order: int) -> int:
    """Even a window of one cell must have more samples than splines."""
    return max(2, ceil(order / cells))


@cache
def _local_fit(cells: int, order: int, samples_per_cell: int) -> Floats:
    """(splines, samples): the least-squares fit on a window of this many cells."""
    values = _basis(np.arange(samples_per_cell * cells + 1) / samples_per_cell, cells, order).toarray()
    samples, splines = values.shape
    # Differences of order k vanish on the coefficients of polynomials, so those are still reproduced.
    roughness = np.diff(np.eye(splines), order, axis=0) * _ROUGHNESS_PENALTY / 2**order
    fit = np.linalg.pinv(np.vstack([values, roughness]))[:, :samples]
    # Constants are the bulk of a smooth function on a few cells, so they are reproduced to the last bit.
    return fit + (1 - fit.sum(axis=1, keepdims=True)) / samples


def _basis(t: Floats, cells: int, order: int) -> sparse.csr_array:
    """(n, splines): the k splines that can be non-zero at each t in [0, cells]."""
    knots = np.arange(1.0 - order, cells + order)
    return BSpline.design_matrix(t, knots, order - 1, extrapolate=True)


def _along_axes(matrices: list[sparse.csr_array], values: Floats) -> Floats:
    """The array with matrix j applied along its axis j. Each turn works on the first axis, and moves it to the end."""
    for matrix in matrices:
        values = (matrix @ values.reshape(len(values), -1)).T.reshape(*values.shape[1:], -1)
    return values


@kernel
def _sum_tensor_products(
    coefficients: Floats, firsts: Ints, steps: Ints, factors: Floats, sums: Floats, values: Floats
) -> None:
    """Fill `values` (n,) with the sum of k^d coefficients, each times one of the `factors` (n, d, k) along each axis.

    Those of point i are at `firsts[i] + steps`, with the last axis running fastest. `sums` has room for them.
    Summing out one axis at a time takes k^d products, where scipy's NdBSpline takes d times as many.
    """
    count, dim, order = factors.shape
    for point in range(count):
        for entry in range(len(steps)):
            sums[entry] = coefficients[firsts[point] + steps[entry]]
        length = len(steps)
        for axis in range(dim):
            length //= order
            for entry in range(length):
                total = 0.0
                for spline in range(order):
                    total += factors[point, axis, spline] * sums[spline * length + entry]
                sums[entry] = total
        values[point] = sums[0]
