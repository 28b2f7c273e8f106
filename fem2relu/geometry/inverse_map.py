"""The kernel that finds the reference coordinates of a point in a cell, by Newton's method on the cell's map.

For a surface or a line in space it finds the nearest point, since each step solves a least-squares problem.
"""

from typing import NamedTuple

import numpy as np

from fem2relu.geometry.elements import Element
from fem2relu.support.arrays import EPS, Floats, Ints
from fem2relu.support.intrinsics import no_unroll
from fem2relu.support.jit import inlined, kernel

# Newton's method takes about five steps. Where a face has collapsed, it gains only one bit a step.
_MOST_STEPS = 50
# A step in reference coordinates below this leaves an error of about its square.
_LAST_STEP = 1e-9
# No form may fall below this. Further out, a curved cell's map folds over.
_LEAST_FORM = -0.125
# A point that is held at that limit, while it moves by less than this for this many steps, lies outside.
_SETTLED = 1e-2
_MOST_STEPS_HELD = 4

# The workspace is laid out for 3D, so that one kernel with loops of fixed length serves all dimensions.
# A column of the least-squares problem has three coordinates, and then three entries for the damping.
_FIRST_DAMPING = 3
_COLUMN_LENGTH = 6
# Where the step stands beside the triangular factor.
_STEP = 3


class Preimages(NamedTuple):
    """For each of n pairs of a point and a cell, where the point lies in the cell."""

    #: (n, m)
    reference: Floats
    #: (n,): about how far the point is from the cell, or 0 inside.
    distances: Floats
    #: (n,): the least form. It is the depth inside the cell as a share of the cell, and negative outside.
    depths: Floats
    #: (n,): how far the image of `reference` is from the point.
    residuals: Floats


class _CellShape(NamedTuple):
    """What the kernel needs of an `Element`."""

    forms: Floats
    exponents: Ints
    simplex_dim: int
    is_curved: bool


class _NewtonWorkspace(NamedTuple):
    #: (4, 6): a row for each of the m derivatives of the map, which become orthonormal, and then for the residual.
    columns: Floats
    #: (3, 4): the triangular factor of the derivatives, and then the step.
    triangle: Floats
    #: (forms,)
    forms: Floats
    #: (4,): a primitive and its derivatives, or a row of a solution.
    scratch: Floats


def preimages(element: Element, coefficients: Floats, cells: Ints, offsets: Floats, starts: Floats) -> Preimages:
    """Invert the maps of `cells`, (n,), at the points `offsets`, (n, d), from the reference coordinates `starts`.

    `coefficients`, (all cells, primitives, d), are those of the primitives in each map. Points and maps are
    measured from the same place in each cell.
    """
    count = len(cells)
    found = Preimages(np.array(starts, order="C"), np.empty(count), np.empty(count), np.empty(count))
    work = _NewtonWorkspace(
        columns=np.zeros((4, _COLUMN_LENGTH)),
        triangle=np.zeros((3, _STEP + 1)),
        forms=np.zeros(len(element.forms)),
        scratch=np.zeros(4),
    )
    cells = cells.astype(np.int64)
    shape = _CellShape(element.forms, element.exponents, element.simplex_dim, is_curved=element.order > 1)
    _invert(shape, coefficients, cells, offsets, work, found)
    return found


@kernel
def _invert(
    shape: _CellShape,
    coefficients: Floats,
    cells: Ints,
    offsets: Floats,
    work: _NewtonWorkspace,
    found: Preimages,
) -> None:
    """Fill in `found`, whose reference coordinates come as the starting points. See `preimages`."""
    forms, exponents, simplex_dim, is_curved = shape
    dim = forms.shape[1] - 1
    for i in range(len(cells)):
        reference = found.reference[i]
        steps_held = 0
        for _ in range(_MOST_STEPS):
            _evaluate_forms(forms, reference, work.forms)
            _linearise(forms, exponents, coefficients[cells[i]], offsets[i], work)
            # Damping by the residual keeps a step within the cell's width, however thin that is beside its bulge.
            damping = is_curved * np.sqrt(_dot(work.columns, dim, dim))
            for axis in range(dim):
                work.columns[axis, _FIRST_DAMPING + axis] = damping
            found.residuals[i] = _least_squares(work, dim)
            longest = 0.0
            for axis in range(dim):
                no_unroll()
                work.scratch[axis] = reference[axis]
                reference[axis] += work.triangle[axis, _STEP]
                longest = max(longest, abs(work.triangle[axis, _STEP]))
            if _hold_near_cell(reference, simplex_dim):
                moved = 0.0
                for axis in range(dim):
                    no_unroll()
                    moved = max(moved, abs(reference[axis] - work.scratch[axis]))
                steps_held += moved < _SETTLED
            if not (longest > _LAST_STEP and steps_held <= _MOST_STEPS_HELD):
                break
        _evaluate_forms(forms, reference, work.forms)
        if not longest <= _LAST_STEP:
            # The linear model has not been borne out, so the residual is measured.
            _linearise(forms, exponents, coefficients[cells[i]], offsets[i], work)
            found.residuals[i] = np.sqrt(_dot(work.columns, dim, dim))
            _least_squares(work, dim)
        found.depths[i] = np.inf
        found.distances[i] = found.residuals[i]
        for form in range(len(forms)):
            no_unroll()
            found.depths[i] = min(found.depths[i], work.forms[form])
            if work.forms[form] < 0:
                found.distances[i] = max(found.distances[i], -work.forms[form] / _steepness(forms[form], work, dim))


@inlined
def _evaluate_forms(forms: Floats, reference: Floats, values: Floats) -> None:
    """Set `values` to the forms at a point."""
    for form in range(len(forms)):
        no_unroll()
        values[form] = forms[form, len(reference)]
        for axis in range(len(reference)):
            no_unroll()
            values[form] += forms[form, axis] * reference[axis]


@inlined
def _linearise(forms: Floats, exponents: Ints, coefficients: Floats, target: Floats, work: _NewtonWorkspace) -> None:
    """Fill `work.columns` with the map's derivatives and with `target` less the map, at the point of `work.forms`."""
    dim = forms.shape[1] - 1
    columns = work.columns
    slopes = work.scratch
    for j in range(_COLUMN_LENGTH):
        columns[0, j] = columns[1, j] = columns[2, j] = columns[3, j] = 0.0
    for j in range(len(target)):
        no_unroll()
        columns[dim, j] = target[j]
    for primitive in range(len(exponents)):
        value = 1.0
        slopes[0] = slopes[1] = slopes[2] = 0.0
        for form in range(len(forms)):
            no_unroll()
            for _ in range(exponents[primitive, form]):
                no_unroll()
                for axis in range(dim):
                    no_unroll()
                    slopes[axis] = slopes[axis] * work.forms[form] + value * forms[form, axis]
                value *= work.forms[form]
        slopes[dim] = -value
        for row in range(dim + 1):
            no_unroll()
            for j in range(len(target)):
                no_unroll()
                columns[row, j] += slopes[row] * coefficients[primitive, j]


@inlined
def _dot(columns: Floats, a: int, b: int) -> float:
    """The inner product of two rows."""
    total = 0.0
    for j in range(_COLUMN_LENGTH):
        total += columns[a, j] * columns[b, j]
    return total


@inlined
def _least_squares(work: _NewtonWorkspace, dim: int) -> float:
    """Put Newton's step in the last column of `work.triangle`, by Gram–Schmidt. Return the residual that it leaves.

    An axis along which the cell has collapsed takes no step.
    """
    columns = work.columns
    triangle = work.triangle
    size = np.sqrt(_dot(columns, 0, 0) + _dot(columns, dim - 1, dim - 1))
    for a in range(dim):
        no_unroll()
        length = np.sqrt(_dot(columns, a, a))
        triangle[a, a] = length if length > EPS * size else np.inf
        for j in range(_COLUMN_LENGTH):
            columns[a, j] /= triangle[a, a]
        for b in range(a + 1, dim + 1):
            no_unroll()
            overlap = _dot(columns, a, b)
            triangle[a, b if b < dim else _STEP] = overlap
            for j in range(_COLUMN_LENGTH):
                columns[b, j] -= overlap * columns[a, j]
    for a in range(dim - 1, -1, -1):
        no_unroll()
        for b in range(a + 1, dim):
            no_unroll()
            triangle[a, _STEP] -= triangle[a, b] * triangle[b, _STEP]
        triangle[a, _STEP] /= triangle[a, a]
    return np.sqrt(_dot(columns, dim, dim))


@inlined
def _steepness(form: Floats, work: _NewtonWorkspace, dim: int) -> float:
    """The length of a form's gradient in space, from the triangular factor. Infinite across a collapsed face."""
    solution = work.scratch
    total = 0.0
    for a in range(dim):
        no_unroll()
        solution[a] = form[a]
        for b in range(a):
            no_unroll()
            solution[a] -= work.triangle[b, a] * solution[b]
        if solution[a] != 0 and work.triangle[a, a] == np.inf:
            return np.inf
        solution[a] /= work.triangle[a, a]
        total += solution[a] ** 2
    return np.sqrt(total)


@inlined
def _hold_near_cell(reference: Floats, simplex_dim: int) -> bool:
    """Move a point until no form is below the limit, and return whether it had to move.

    Each factor of the cell moves alone. So in a thin, curved cell, the far too long first steps across it do not hold
    up those along it.
    """
    has_moved = False
    total = 0.0
    for axis in range(len(reference)):
        no_unroll()
        highest = np.inf if axis < simplex_dim else 1 - _LEAST_FORM
        held = min(max(reference[axis], _LEAST_FORM), highest)
        has_moved |= held != reference[axis]
        reference[axis] = held
        total += (held - _LEAST_FORM) * (axis < simplex_dim)
    room = 1 - (simplex_dim + 1) * _LEAST_FORM
    for axis in range(simplex_dim if total > room else 0):
        no_unroll()
        reference[axis] = _LEAST_FORM + (reference[axis] - _LEAST_FORM) * room / total
    return has_moved or total > room
