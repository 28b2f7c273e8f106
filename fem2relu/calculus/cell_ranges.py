"""Enclose a compiled network in each cell, by the Bernstein coefficients of the polynomial that it stands for there.

A polynomial lies between its least and its greatest coefficient. The coefficients come from the network's values at a
few points inside the cell. Those are off by at most the error bound, and the enclosure is widened by what that can do.
"""

from collections.abc import Callable
from functools import cache, reduce
from typing import NamedTuple

import numpy as np

from fem2relu.fem import bernstein
from fem2relu.geometry.mapped_cells import CellPoints, MappedCells
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.network.network import Network
from fem2relu.network.nodal import nodal_degree
from fem2relu.support.arrays import EPS, Floats, Ints

# The points keep this share of a cell from its sides, or 4 bands of a jump if that is more, up to the limit.
_LEAST_INSET = 2.0**-10
_MOST_INSET = 2.0**-4
# A bubble raises the degree inside a cell by up to this much over that along its edges.
_MOST_BUBBLE_DEGREES = 3
# `net(x)` needs about this many values a call to run at full speed. They take 2 MiB.
_VALUES_AT_ONCE = 1 << 18


class CellRanges(NamedTuple):
    """In each cell, the network and its polynomial of this degree lie between low and high, (cells, k) each."""

    low: Floats
    high: Floats
    degree: int


class _BernsteinFit(NamedTuple):
    """How the m coefficients of a polynomial follow from its values."""

    #: (m + 1, axes): the points. The last one tests the fit.
    points: Floats
    #: (m, m): from the values at the others to the coefficients.
    to_coefficients: Floats
    #: (m,): from the same values to that at the last.
    to_test: Floats

    @classmethod
    def of(cls, points: Floats, polynomials: Floats) -> "_BernsteinFit":
        """`polynomials`, (m, m + 1), are the Bernstein basis at the points."""
        inverse = np.linalg.inv(polynomials[:, :-1].T)
        return cls(points, inverse, polynomials[:, -1] @ inverse)


def simplex_ranges(net: Network, mesh: SortedMesh) -> CellRanges | None:
    """The ranges in the simplices of a mesh or its margin. None if the network is no polynomial there."""

    def positions(cells: Ints, barycentric: Floats) -> Floats:
        corners = mesh.points[mesh.cells[cells]]
        return corners[:, :1] + barycentric @ (corners - corners[:, :1])

    degree = nodal_degree(net.info)
    found = _enclosed(net, len(mesh.cells), positions, _simplex_fit(mesh.dim, degree, _inset(net)))
    return found and CellRanges(*found, degree)


def mapped_ranges(net: Network, mesh: MappedCells) -> CellRanges | None:
    """The ranges in cells of any shape. None if the network is no polynomial of their reference coordinates."""
    on_simplices = all(element.simplex_dim == element.dim for element in mesh.elements)

    def positions(cells: Ints, points: Floats) -> Floats:
        of_points = cells.repeat(len(points))
        tiled = np.tile(points, (len(cells), 1))
        places = CellPoints(of_points, tiled[:, 1:].copy()) if on_simplices else mesh.from_box(of_points, tiled)
        return mesh.positions(places)

    least = net.info.degree or 0
    for degree in range(least, least + _MOST_BUBBLE_DEGREES + 1):
        fit = (_simplex_fit if on_simplices else _box_fit)(mesh.cell_dim, degree, _inset(net))
        if found := _enclosed(net, mesh.num_cells, positions, fit):
            return CellRanges(*found, degree)
    return None


def _inset(net: Network) -> float:
    return float(np.clip(4 * (net.info.band or 0.0), _LEAST_INSET, _MOST_INSET))


def _enclosed(
    net: Network, num_cells: int, positions: Callable[[Ints, Floats], Floats], fit: _BernsteinFit
) -> tuple[Floats, Floats] | None:
    """(cells, k) twice: the lower and the upper bounds. None if the fit fails its test in some cell."""
    assert net.error_budget is not None
    low, high = np.empty((2, num_cells, net.num_outputs))
    magnification = abs(fit.to_coefficients).sum(axis=1).max()
    cells_at_once = 1 + _VALUES_AT_ONCE // (len(fit.points) * net.num_outputs)
    for start in range(0, num_cells, cells_at_once):
        cells = np.arange(start, min(start + cells_at_once, num_cells))
        x = positions(cells, fit.points).reshape(-1, net.num_inputs)
        # A row for each point, which makes the sums over the points one matrix product.
        values = net(x).reshape(len(cells), len(fit.points), -1).transpose(1, 0, 2).copy()
        noise = net.error_budget.by_output + len(fit.points) * EPS * abs(values).max(axis=0)
        misses = abs(np.tensordot(fit.to_test, values[:-1], 1) - values[-1])
        if not (misses <= (1 + abs(fit.to_test).sum()) * noise).all():
            return None
        coefficients = np.tensordot(fit.to_coefficients, values[:-1], 1)
        low[cells] = coefficients.min(axis=0) - (1 + magnification) * noise
        high[cells] = coefficients.max(axis=0) + (1 + magnification) * noise
    return low, high


@cache
def _simplex_fit(dim: int, degree: int, inset: float) -> _BernsteinFit:
    """For polynomials of a total degree. The points are barycentric."""
    exponents = bernstein.all_exponents(dim + 1, degree)
    nodes = exponents / degree if degree else np.full((1, dim + 1), 1 / (dim + 1))
    test = _irregular(dim + 1)
    points = inset + (1 - (dim + 1) * inset) * np.vstack([nodes, test / test.sum()])
    return _BernsteinFit.of(points, bernstein.basis(exponents, points))


@cache
def _box_fit(dim: int, degree: int, inset: float) -> _BernsteinFit:
    """For polynomials of a degree along each axis. The points lie in the unit box."""
    # Where a face of the box has collapsed, the distance from a side is the product of two of the box's coordinates.
    inset = min(np.sqrt(inset), 2 * _MOST_INSET)
    steps = np.linspace(inset, 1 - inset, degree + 1) if degree else np.array([0.5])
    points = np.vstack([steps[np.indices((degree + 1,) * dim).reshape(dim, -1).T], _irregular(dim)])
    exponents = bernstein.all_exponents(2, degree)
    along_axes = [bernstein.basis(exponents, bernstein.from_reference(column[:, None])) for column in points.T]
    return _BernsteinFit.of(points, reduce(lambda a, b: (a[:, None] * b).reshape(-1, len(points)), along_axes))


def _irregular(count: int) -> Floats:
    """(count,): numbers between 0.3 and 0.7 that lie on no lattice."""
    return 0.3 + 0.4 * (np.sqrt(np.arange(2, count + 2) + np.pi) % 1)
