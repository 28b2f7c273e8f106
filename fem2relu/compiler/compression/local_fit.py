"""The polynomials of a cavity's new cells: they agree with the outside, and make the largest residual small.

A sample's *error* is its largest residual over what is allowed. The *objective* is the sum of the errors' q-th powers,
which is smooth and convex, and for a large q near to the maximum. Here q is 2 to the power of `squarings`.
"""

import numpy as np

from fem2relu.compiler.compression.arrays import (
    AXES,
    CELLS,
    HASH_SLOTS,
    MOST_UNKNOWNS,
    NEW,
    OLD,
    SAMPLES,
    STAMP,
    UNKNOWNS,
    Cavity,
    ChangingMesh,
    FitSamples,
    LocalFit,
    link_cell,
    remove_cell,
)
from fem2relu.compiler.compression.cavity import is_outer_facet
from fem2relu.compiler.compression.field_values import FieldTables, fill_value, walk_to
from fem2relu.fem.bernstein_kernel import CORNERS, fill_basis
from fem2relu.geometry.adjacency import scrambled
from fem2relu.support.arrays import Floats, Ints
from fem2relu.support.intrinsics import no_unroll
from fem2relu.support.jit import inlined, outlined

#: What a step of `improve` starts from: nothing, the residuals before the operation, or those of the last step.
AFRESH, FROM_OLD, FROM_LAST = range(3)

# Errors are cut off here, so that their powers stay finite.
_LARGEST_ERROR = 1e4
# In a Newton step each sample has at least this share of the largest weight, so that none is sacrificed.
_LEAST_WEIGHT = 0.01
# Added to the diagonal, relative to its largest entry. A coefficient that no sample sees then stays as it is.
_DAMPING = 1e-10


@inlined
def error_of(residuals: Floats, sample: int, scales: Floats) -> float:
    """The largest of the sample's residuals, each over what is allowed."""
    largest = 0.0
    for component in range(len(scales)):
        no_unroll()
        size = abs(residuals[sample, component]) * scales[component]
        largest = max(largest, size) if size < _LARGEST_ERROR else _LARGEST_ERROR
    return largest


@inlined
def _power(error: float, squarings: int) -> float:
    """The error to the power 2^squarings."""
    for _ in range(squarings):
        no_unroll()
        error *= error
    return error


@outlined
def old_errors(samples: FitSamples, cavity: Cavity, squarings: int) -> tuple[float, float, int]:
    """The objective of the cavity as it is, its largest error, and the sample that has it or −1."""
    objective = 0.0
    largest = 0.0
    worst = -1
    for i in range(cavity.counts[OLD]):
        sample = samples.first[cavity.old[i]]
        while sample >= 0:
            error = error_of(samples.residuals, sample, samples.scales)
            objective += _power(error, squarings)
            if error > largest:
                largest = error
                worst = sample
            sample = samples.following[sample]
    return objective, largest, worst


@outlined
def set_up(mesh: ChangingMesh, samples: FitSamples, cavity: Cavity, fit: LocalFit, field: FieldTables) -> bool:
    """Number the coefficients of the new cells, and hand them the samples. False if either are too many."""
    if not (_number_coefficients(mesh, cavity, fit) and _take_samples(samples, cavity, fit)):
        return False
    corners = mesh.cells.shape[1]
    node = cavity.face[0]
    if node == cavity.face[1] and not _is_same(cavity.apex, mesh.nodes.points[node]):
        _carry_samples(mesh.nodes.points[node], cavity, fit, field, corners)
    _locate_samples(cavity, fit, corners)
    return True


@outlined
def improve(samples: FitSamples, fit: LocalFit, start: int, squarings: int) -> tuple[float, float]:
    """One step of least squares, or of Newton's method on the objective. Returns that, and the largest error."""
    count = fit.counts[UNKNOWNS]
    if count:
        if start != FROM_LAST:
            _fill_residuals(fit)
        _assemble(samples, fit, start, squarings)
        _solve(fit.matrix, fit.sides, count)
        for row in range(count):
            for component in range(fit.values.shape[1]):
                fit.values[row, component] += fit.sides[row, component]
    _fill_residuals(fit)
    objective = 0.0
    largest = 0.0
    for i in range(fit.counts[SAMPLES]):
        error = error_of(fit.residuals, i, samples.scales)
        objective += _power(error, squarings)
        largest = max(largest, error)
    return objective, largest


@outlined
def commit(mesh: ChangingMesh, samples: FitSamples, cavity: Cavity, fit: LocalFit, apex: int) -> None:
    """Put the new cells in the place of the old. Afterwards the cavity lists them as its old cells."""
    for i in range(cavity.counts[OLD]):
        remove_cell(mesh, cavity.old[i])
        samples.first[cavity.old[i]] = -1
    for axis in range(AXES):
        mesh.nodes.points[apex, axis] = cavity.apex[axis]
    for new in range(cavity.counts[NEW]):
        if new >= cavity.counts[OLD]:
            cavity.old[new] = mesh.counts[CELLS]
            mesh.counts[CELLS] += 1
        cell = cavity.old[new]
        for j in range(mesh.cells.shape[1]):
            mesh.cells[cell, j] = cavity.cells[new, j]
        link_cell(mesh, cell)
        for i in range(mesh.coefficients.shape[1]):
            _copy(fit.values[fit.slots[new, i]], mesh.coefficients[cell, i])
    cavity.counts[OLD] = cavity.counts[NEW]
    for i in range(fit.counts[SAMPLES] - 1, -1, -1):
        sample = fit.samples[i]
        cell = cavity.old[fit.homes[i]]
        samples.following[sample] = samples.first[cell]
        samples.first[cell] = sample
        samples.hosts[sample] = fit.hosts[i]
        _copy(fit.x[i], samples.x[sample])
        _copy(fit.targets[i], samples.values[sample])
        _copy(fit.residuals[i], samples.residuals[sample])


@inlined
def _copy(source: Floats, target: Floats) -> None:
    """Copy a short vector, sooner than an assignment to a slice does."""
    for i in range(len(source)):
        no_unroll()
        target[i] = source[i]


@inlined
def _number_coefficients(mesh: ChangingMesh, cavity: Cavity, fit: LocalFit) -> bool:
    """Give each coefficient of the new cells its row of `fit.values`. False if too many are unknown.

    Those on the outer facets are fixed. The others are unknown, and start from the old cell's in the same place.
    """
    corners = mesh.cells.shape[1]
    exponents = fit.table.exponents
    fit.counts[STAMP] += 1
    fixed = MOST_UNKNOWNS
    for n in range(cavity.counts[OLD]):
        cell = cavity.old[n]
        for corner in range(corners):
            if not is_outer_facet(mesh.cells, cavity, cell, corner):
                continue
            for i in range(len(exponents)):
                if exponents[i, corner] == 0 and _row_of(fit, mesh.cells, cell, i, fixed) == fixed:
                    _copy(mesh.coefficients[cell, i], fit.values[fixed])
                    fixed += 1
    unknowns = 0
    for new in range(cavity.counts[NEW]):
        fit.num_free[new] = 0
        for i in range(len(exponents)):
            row = _row_of(fit, cavity.cells, new, i, unknowns)
            if row == unknowns:
                _copy(mesh.coefficients[cavity.origins[new] // CORNERS, i], fit.values[row])
                unknowns += 1
                if unknowns == MOST_UNKNOWNS:
                    return False
            fit.slots[new, i] = row
            if row < MOST_UNKNOWNS:
                fit.free[new, fit.num_free[new]] = i
                fit.num_free[new] += 1
    fit.counts[UNKNOWNS] = unknowns
    return True


@inlined
def _row_of(fit: LocalFit, cells: Ints, cell: int, polynomial: int, row_if_new: int) -> int:
    """The row of a cell's coefficient. Cells share one if it has the same exponent at each node."""
    key = 0
    for j in range(CORNERS):
        if fit.table.exponents[polynomial, j]:
            key += fit.table.exponents[polynomial, j] * scrambled(cells[cell, j])
    slot = key % HASH_SLOTS
    while fit.stamps[slot] == fit.counts[STAMP]:
        if fit.keys[slot] == key:
            return int(fit.rows[slot])
        slot = (slot + 1) % HASH_SLOTS
    fit.stamps[slot] = fit.counts[STAMP]
    fit.keys[slot] = key
    fit.rows[slot] = row_if_new
    return row_if_new


@inlined
def _take_samples(samples: FitSamples, cavity: Cavity, fit: LocalFit) -> bool:
    """Copy the samples of the old cells, each with its cell's successor as a first guess of its home."""
    count = 0
    for n in range(cavity.counts[OLD]):
        sample = samples.first[cavity.old[n]]
        while sample >= 0:
            if count == len(fit.samples):
                return False
            fit.samples[count] = sample
            fit.homes[count] = cavity.successors[n]
            fit.hosts[count] = samples.hosts[sample]
            _copy(samples.x[sample], fit.x[count])
            _copy(samples.values[sample], fit.targets[count])
            count += 1
            sample = samples.following[sample]
    fit.counts[SAMPLES] = count
    return True


@inlined
def _carry_samples(before: Floats, cavity: Cavity, fit: LocalFit, field: FieldTables, corners: int) -> None:
    """Let the samples keep their barycentric coordinates, as a node moves from `before` to the apex.

    If they stayed, any move would seem to gain, by taking the corner and its large error away from them.
    """
    coordinates = fit.table.powers[1]
    moved = cavity.moved
    for i in range(fit.counts[SAMPLES]):
        if fit.hosts[i] < 0:
            continue
        home = fit.homes[i]
        corner = cavity.origins[home] % CORNERS
        # The node's coordinate in the old cell is a multiple of the apex's in the new one.
        _depth(cavity.maps, home, before, corners, coordinates)
        at_node = coordinates[corner]
        _depth(cavity.maps, home, fit.x[i], corners, coordinates)
        for axis in range(AXES):
            moved[axis] = fit.x[i, axis] + coordinates[corner] / at_node * (cavity.apex[axis] - before[axis])
        host = walk_to(field, fit.hosts[i], moved)
        if host >= 0:
            fit.hosts[i] = host
            _copy(moved, fit.x[i])
            fill_value(field, host, moved, fit.targets[i])


@inlined
def _locate_samples(cavity: Cavity, fit: LocalFit, corners: int) -> None:
    """Find the new cell of each sample, and the polynomials' values there."""
    coordinates = fit.table.powers[1]
    for i in range(fit.counts[SAMPLES]):
        depth = _depth(cavity.maps, fit.homes[i], fit.x[i], corners, coordinates)
        if depth < 0:
            for new in range(cavity.counts[NEW]):
                found = _depth(cavity.maps, new, fit.x[i], corners, coordinates)
                if found > depth:
                    depth = found
                    fit.homes[i] = new
                    if depth >= 0:
                        break
            _depth(cavity.maps, fit.homes[i], fit.x[i], corners, coordinates)
        fill_basis(fit.table, fit.basis, i)


@inlined
def _depth(maps: Floats, cell: int, x: Floats, corners: int, coordinates: Floats) -> float:
    """Write the barycentric coordinates of x in a new cell, and return the least."""
    dx = x[0] - maps[cell, CORNERS, 0]
    dy = x[1] - maps[cell, CORNERS, 1]
    dz = x[2] - maps[cell, CORNERS, 2]
    least = np.inf
    for j in range(CORNERS):
        value = (1.0 if j == 0 else 0.0) + maps[cell, j, 0] * dx + maps[cell, j, 1] * dy + maps[cell, j, 2] * dz
        coordinates[j] = value
        least = min(least, value if j < corners else np.inf)
    return least


@inlined
def _is_same(a: Floats, b: Floats) -> bool:
    """Whether two points are equal."""
    return bool(a[0] == b[0] and a[1] == b[1] and a[2] == b[2])


@outlined
def _fill_residuals(fit: LocalFit) -> None:
    """Set each sample's residuals from the present coefficients."""
    for i in range(fit.counts[SAMPLES]):
        home = fit.homes[i]
        for component in range(fit.values.shape[1]):
            no_unroll()
            residual = fit.targets[i, component]
            for j in range(fit.basis.shape[1]):
                no_unroll()
                residual -= fit.basis[i, j] * fit.values[np.uint64(fit.slots[home, j]), component]
            fit.residuals[i, component] = residual


@inlined
def _assemble(samples: FitSamples, fit: LocalFit, start: int, squarings: int) -> None:
    """The lower triangle and the right sides of the normal equations for the change of the unknowns.

    Newton's step for Σ |r|^q is the least-squares step with weights |r|^(q − 2) that takes 1/(q − 1) of each r away.
    All components share the weights, so the fit is one linear map of the target.
    """
    components = fit.values.shape[1]
    for row in range(fit.counts[UNKNOWNS]):
        fit.matrix[row, : row + 1] = 0.0
        fit.sides[row] = 0.0
    reference = samples.residuals if start == FROM_OLD else fit.residuals
    largest = 1e-100
    for i in range(fit.counts[SAMPLES]):
        largest = max(largest, error_of(reference, fit.samples[i] if start == FROM_OLD else i, samples.scales))
    for i in range(fit.counts[SAMPLES]):
        at = fit.samples[i] if start == FROM_OLD else i
        weight = 1.0
        kept = 0.0
        if start != AFRESH:
            # The small addend keeps the division below finite.
            share = error_of(reference, at, samples.scales) / largest + 1e-4
            curvature = _power(share, squarings) / share**2
            weight = curvature + _LEAST_WEIGHT
            kept = 1 - curvature / (weight * ((1 << squarings) - 1))
        home = fit.homes[i]
        for a in range(fit.num_free[home]):
            no_unroll()
            row = fit.slots[home, fit.free[home, a]]
            factor = weight * fit.basis[i, fit.free[home, a]]
            for component in range(components):
                no_unroll()
                fit.sides[row, component] += factor * (fit.residuals[i, component] - kept * reference[at, component])
            for b in range(a + 1):
                no_unroll()
                column = fit.slots[home, fit.free[home, b]]
                fit.matrix[max(row, column), min(row, column)] += factor * fit.basis[i, fit.free[home, b]]


@inlined
def _solve(matrix: Floats, sides: Floats, count: int) -> None:
    """Replace the first `count` rows of `sides` by the solution, through Cholesky's factor."""
    damping = 1e-100
    for i in range(count):
        damping = max(damping, _DAMPING * matrix[i, i])
    for i in range(count):
        for j in range(i + 1):
            total = matrix[i, j]
            for n in range(j):
                total -= matrix[i, n] * matrix[j, n]
            matrix[i, j] = total / matrix[j, j] if j < i else np.sqrt(max(total, 0.0) + damping)
    for component in range(sides.shape[1]):
        for i in range(count):
            for n in range(i):
                sides[i, component] -= matrix[i, n] * sides[n, component]
            sides[i, component] /= matrix[i, i]
        for i in range(count - 1, -1, -1):
            sides[i, component] /= matrix[i, i]
            for n in range(i):
                sides[n, component] -= matrix[i, n] * sides[i, component]
