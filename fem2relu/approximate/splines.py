"""Tensor-product splines on uniform knots, and quasi-interpolation."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import sparse
from scipy.interpolate import BSpline, NdBSpline

from fem2relu.approximate.boxes import Box, Grid, Target
from fem2relu.arrays import Floats, Ints

# Splines that barely reach into the box would get huge coefficients without this weight on their roughness.
PENALTY = 1e-3


@dataclass(frozen=True, eq=False)
class Spline:
    """Σ coefficients[i] Π_j N_k(z_j − i_j), with z = (x − origin) / step and N_k the cardinal B-spline on [0, k]."""

    box: Box
    order: int
    coefficients: Floats

    @property
    def cells(self) -> Ints:
        return np.subtract(self.coefficients.shape, self.order - 1)

    @property
    def step(self) -> Floats:
        return self.box.sides / self.cells

    @property
    def origin(self) -> Floats:
        return self.box.low - (self.order - 1) * self.step

    def at(self, x: Floats) -> Floats:
        knots = tuple(_knots(n, self.order) for n in self.cells)
        return NdBSpline(knots, self.coefficients, self.order - 1)((x - self.box.low) / self.step)

    def on(self, grid: Grid) -> Floats:
        axes = zip(grid, self.box.low, self.step, self.cells, strict=True)
        return _along_axes([_basis((x - low) / h, n, self.order) for x, low, h, n in axes], self.coefficients)

    def __str__(self) -> str:
        return f"splines of order {self.order} on {' × '.join(f'{n:,}' for n in self.cells)} cells"


def quasi_interpolant(f: Target, order: int, cells: Ints) -> Spline:
    """Each coefficient from a least-squares fit to samples nearby, all inside the box.

    The fit is local and reproduces polynomials of degree below `order`, so the error is O(h^s) for every s ≤ order.
    """
    rules = [quasi_interpolation(int(n), order) for n in cells]
    samples = f.on(f.box.grid(np.array([rule.shape[1] - 1 for rule in rules])))
    return Spline(f.box, order, _along_axes(rules, samples))


def quasi_interpolation(cells: int, order: int) -> sparse.csr_array:
    """The map from evenly spaced samples to coefficients, along one axis."""
    window, rate = min(cells, 2 * order), max(2, -(-order // cells))
    local, rows = _local_fit(window, order, rate), np.arange(cells + order - 1)
    starts = np.clip(rows - len(local) // 2, 0, cells - window)
    columns = rate * starts[:, None] + np.arange(local.shape[1])
    entries = local[rows - starts].ravel(), columns.ravel(), np.arange(len(rows) + 1) * local.shape[1]
    return sparse.csr_array(entries, shape=(len(rows), rate * cells + 1))


@cache
def _local_fit(cells: int, order: int, rate: int) -> Floats:
    basis = _basis(np.arange(rate * cells + 1) / rate, cells, order).toarray()
    roughness = np.diff(np.eye(basis.shape[1]), order, axis=0) * PENALTY / 2**order
    fit = np.linalg.pinv(np.vstack([basis, roughness]))[:, : len(basis)]
    # Constants are the bulk of a smooth function on a few cells, so they are reproduced to the last bit.
    return fit + (1 - fit.sum(axis=1, keepdims=True)) / len(basis)


def _knots(cells: int, order: int) -> Floats:
    return np.arange(1.0 - order, cells + order)


def _basis(z: Floats, cells: int, order: int) -> sparse.csr_array:
    return BSpline.design_matrix(z, _knots(cells, order), order - 1, extrapolate=True)


def _along_axes(matrices: list[sparse.csr_array], values: Floats) -> Floats:
    for matrix in matrices:
        values = (matrix @ values.reshape(len(values), -1)).T.reshape(*values.shape[1:], -1)
    return values
