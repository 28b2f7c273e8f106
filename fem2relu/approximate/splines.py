"""Tensor-product splines on uniform knots, and quasi-interpolation."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.interpolate import BSpline, NdBSpline

from fem2relu.approximate.boxes import Grid, Target
from fem2relu.geometry.boxes import Box
from fem2relu.support.arrays import Floats, Ints

# Splines that barely reach into the box would get huge coefficients without this weight on their roughness.
PENALTY = 1e-2


class Heights(NamedTuple):
    """Coefficients less the `least`, with a row for each place along the first axis."""

    matrix: sparse.coo_array
    #: Whether each row is given as its change from the row k + 1 before, which is the last of the same colour.
    as_steps: bool
    least: float
    spread: float
    #: The largest change between neighbours along each axis.
    slopes: Floats


@dataclass(frozen=True, eq=False)
class Knots:
    """The splines Π_j N_k(z_j − i_j) that meet a box, with z = (x − origin) / step and N_k supported on [0, k]."""

    box: Box
    order: int
    cells: Ints

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple((self.cells + self.order - 1).tolist())

    @property
    def step(self) -> Floats:
        return self.box.sides / self.cells

    @property
    def origin(self) -> Floats:
        return self.box.low - (self.order - 1) * self.step

    def __str__(self) -> str:
        return f"splines of order {self.order} on {' × '.join(f'{n:,}' for n in self.cells)} cells"


@dataclass(frozen=True, eq=False)
class Spline(Knots):
    coefficients: Floats

    def at(self, x: Floats) -> Floats:
        knots = tuple(_knots(n, self.order) for n in self.cells)
        return NdBSpline(knots, self.coefficients, self.order - 1)((x - self.box.low) / self.step)

    def on(self, grid: Grid) -> Floats:
        axes = zip(grid, self.box.low, self.step, self.cells, strict=True)
        return _along_axes([basis((x - low) / h, n, self.order) for x, low, h, n in axes], self.coefficients)

    def heights(self) -> Heights:
        values = self.coefficients
        slopes = np.array([abs(np.diff(values, axis=axis)).max() for axis in range(values.ndim)])
        matrix = sparse.coo_array(values.reshape(len(values), -1) - values.min())
        return Heights(matrix, False, float(values.min()), float(np.ptp(values)), slopes)


def quasi_interpolant(f: Target, order: int, cells: Ints) -> Spline:
    """Each coefficient from a least-squares fit to samples nearby, all inside the box.

    The fit is local and reproduces polynomials of degree below `order`, so the error is O(h^s) for every s ≤ order.
    """
    rules = [quasi_interpolation(int(n), order) for n in cells]
    samples = f.on(f.box.grid(np.array([rule.shape[1] - 1 for rule in rules])))
    return Spline(f.box, order, cells, _along_axes(rules, samples))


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
    values = basis(np.arange(rate * cells + 1) / rate, cells, order).toarray()
    roughness = np.diff(np.eye(values.shape[1]), order, axis=0) * PENALTY / 2**order
    fit = np.linalg.pinv(np.vstack([values, roughness]))[:, : len(values)]
    # Constants are the bulk of a smooth function on a few cells, so they are reproduced to the last bit.
    return fit + (1 - fit.sum(axis=1, keepdims=True)) / len(values)


def _knots(cells: int, order: int) -> Floats:
    return np.arange(1.0 - order, cells + order)


def basis(z: Floats, cells: int, order: int) -> sparse.csr_array:
    """The k splines that can be non-zero at each z in [0, cells]."""
    return BSpline.design_matrix(z, _knots(cells, order), order - 1, extrapolate=True)


def _along_axes(matrices: list[sparse.csr_array], values: Floats) -> Floats:
    for matrix in matrices:
        values = (matrix @ values.reshape(len(values), -1)).T.reshape(*values.shape[1:], -1)
    return values
