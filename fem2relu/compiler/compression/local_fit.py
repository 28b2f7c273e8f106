"""The unknowns and the samples of a cavity's new cells: setting them up, and putting the result into the mesh.

The new polynomials agree with the outside on the cavity's outer facets. `minimax` chooses their other coefficients.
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
