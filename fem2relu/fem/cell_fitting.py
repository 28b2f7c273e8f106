"""Polynomials, cell by cell, for a field that can be sampled in each cell. Their degree is found by measuring."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fem2relu.geometry.elements import MAX_NODES, Element, element_of
from fem2relu.geometry.mapped_cells import MappedCells
from fem2relu.geometry.reference_cells import MAX_DEGREE, lagrange_size
from fem2relu.support.arrays import Floats, Ints

#: From cells (c,) and reference coordinates (q, m) to the values (c, q, k) at those points in each cell.
CellTabulator = Callable[[Ints, Floats], Floats]

# Degrees are tried on this many cells, before one of them is fitted in all.
_TRIED_CELLS = 64
# If other cells prove worse, the search is repeated with those, up to this many times in all.
_ROUNDS = 3
# Where no degree is good enough, the lowest is taken whose error is within this factor of the least.
_NEARLY_THE_LEAST = 4
# Samples are drawn this far toward the centre: on a side, data may jump, and at a corner a cell's map may degenerate.
_INSET = 1e-3
# The error of evenly spaced nodes is largest at about this share of their spacing from a corner.
_WORST_PLACE = 0.3
# A point of the unit box that is no node of any degree, and on no plane of symmetry.
_GENERIC_POINT = np.array([0.4142, 0.3660, 0.4472])
# The degree stops rising where all values would take more than 2 GB.
_MOST_VALUES = 2**28
# A call of the tabulator gets about this many points. Some take a time for each call that grows with the whole mesh.
_POINTS_PER_CALL = 2**19


class CellFit(NamedTuple):
    """The polynomials that were fitted."""

    #: (cells, size, k): their values at the nodes of `element`.
    values: Floats
    element: Element
    #: (k,): about how far each component is from the field, at most.
    errors: Floats


def generic_values(mapped: MappedCells, tabulate: CellTabulator) -> Floats:
    """(cells, k): the field at one point of each cell, where no symmetry makes it vanish."""
    point = _generic_point(mapped.elements[0])
    return np.concatenate([tabulate(cells, point)[:, 0] for cells in _batches(np.arange(mapped.num_cells), 1)])


def fit_by_cells(
    mapped: MappedCells, tabulate: CellTabulator, allowed: Floats, lowest: int = 0, highest: int = MAX_DEGREE
) -> CellFit:
    """The interpolant of the least degree that misses no component by more than `allowed`, (k,), or else the best.

    The cells have one shape, which is not the pyramid.
    """
    shape = mapped.elements[0].shape
    most_nodes = min(MAX_NODES, _MOST_VALUES // (mapped.num_cells * len(allowed)))
    degrees = [lowest, *(p for p in range(lowest + 1, highest + 1) if lagrange_size(shape, p) <= most_nodes)]
    allowed = np.maximum(allowed, np.finfo(float).tiny)
    all_cells = np.arange(mapped.num_cells)
    tried = all_cells[:: mapped.num_cells // _TRIED_CELLS + 1]
    fit = None
    for _ in range(_ROUNDS):
        element = _least_element(shape, degrees, tabulate, tried, allowed)
        if fit is not None and fit.element is element:
            break
        values, errors = _interpolated(element, tabulate, all_cells)
        fit = CellFit(values, element, errors.max(axis=0))
        if (fit.errors <= allowed).all():
            break
        tried = np.union1d(tried, np.argsort(_excess(errors, allowed))[-_TRIED_CELLS:])
    assert fit is not None
    return fit


def _least_element(shape: str, degrees: list[int], tabulate: CellTabulator, cells: Ints, allowed: Floats) -> Element:
    """The first of the elements of these degrees that is good enough in `cells`, or else nearly the best."""
    excesses = []
    for degree in degrees:
        element = element_of(shape, lagrange_size(shape, degree))
        excesses.append(_excess(_interpolated(element, tabulate, cells)[1], allowed).max())
        if excesses[-1] <= 1:
            return element
    chosen = np.argmax(np.array(excesses) <= _NEARLY_THE_LEAST * min(excesses))
    return element_of(shape, lagrange_size(shape, degrees[chosen]))


def _excess(errors: Floats, allowed: Floats) -> Floats:
    """(cells,): how many times its `allowed` error the worst component has, of `errors` (cells, k)."""
    with np.errstate(over="ignore"):
        return (errors / allowed).max(axis=1)


def _interpolated(element: Element, tabulate: CellTabulator, cells: Ints) -> tuple[Floats, Floats]:
    """The values (c, size, k) of the interpolant at the nodes of `element`, and its errors (c, k) at a few points."""
    inside = _generic_point(element)
    corners = element.linear.nodes
    samples = element.nodes + _INSET * (corners.mean(axis=0) - element.nodes)
    share = _INSET if element.size == 1 else element.dim * _WORST_PLACE / element.degree
    probes = np.vstack([inside, corners + share * (inside - corners)])
    to_nodes = np.linalg.inv(element.values(samples))
    to_probes = element.values(probes) @ to_nodes

    values = []
    errors = []
    for batch in _batches(cells, element.size + len(probes)):
        table = tabulate(batch, np.vstack([samples, probes]))
        # Differences keep the digits of a field with a large offset.
        at_samples, at_probes = np.split(table - table[:, :1], [element.size], axis=1)
        values.append(table[:, :1] + to_nodes @ at_samples)
        errors.append(abs(to_probes @ at_samples - at_probes).max(axis=1))
    return np.concatenate(values), np.concatenate(errors)


def _generic_point(element: Element) -> Floats:
    """(1, m): the reference coordinates of `_GENERIC_POINT`."""
    return element.from_box(_GENERIC_POINT[None, : element.dim])


def _batches(cells: Ints, points_per_cell: int) -> list[Ints]:
    return np.array_split(cells, len(cells) * points_per_cell // _POINTS_PER_CALL + 1)
