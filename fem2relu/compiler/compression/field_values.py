"""The field's value at a point that has moved a little, for the kernels."""

from typing import NamedTuple

import numpy as np

from fem2relu.fem.bernstein_kernel import BernsteinTable, fill_basis
from fem2relu.support.arrays import Floats, Ints
from fem2relu.support.intrinsics import no_unroll
from fem2relu.support.jit import inlined

# A walk that takes longer has gone round in a circle, or the point has moved too far for this to pay.
_MOST_STEPS = 200
# A point this far outside a simplex, in its coordinates, is taken to lie in it.
_SLACK = 1e-9


class FieldTables(NamedTuple):
    """The first mesh, and the polynomials of the field's cells. See `PolynomialField`."""

    #: (simplices, d + 2, d), (simplices, d + 1) and (simplices,)
    maps: Floats
    neighbours: Ints
    parents: Ints
    frames: Floats
    coefficients: Floats
    table: BernsteinTable
    #: (1, m): room for the polynomials at one point.
    basis: Floats


@inlined
def walk_to(field: FieldTables, simplex: int, x: Floats) -> int:
    """The simplex that holds x, by a walk from another. −1 if that leaves the mesh."""
    coordinates = field.table.powers[1]
    for _ in range(_MOST_STEPS):
        facet = _fill_coordinates(field.maps, simplex, x, coordinates)
        if coordinates[facet] >= -_SLACK:
            return simplex
        simplex = field.neighbours[simplex, facet]
        if simplex < 0:
            break
    return -1


@inlined
def fill_value(field: FieldTables, simplex: int, x: Floats, value: Floats) -> None:
    """Write the k components of the field at x, which lies in this simplex."""
    cell = field.parents[simplex]
    _fill_coordinates(field.frames, cell, x, field.table.powers[1])
    fill_basis(field.table, field.basis, 0)
    for component in range(len(value)):
        no_unroll()
        total = 0.0
        for i in range(field.basis.shape[1]):
            no_unroll()
            total += field.basis[0, i] * field.coefficients[cell, i, component]
        value[component] = total


@inlined
def _fill_coordinates(maps: Floats, cell: int, x: Floats, coordinates: Floats) -> int:
    """Write the barycentric coordinates of x, and return the corner of the least."""
    dim = maps.shape[2]
    least = np.inf
    corner = 0
    for j in range(dim + 1):
        no_unroll()
        value = 1.0 if j == 0 else 0.0
        for axis in range(dim):
            no_unroll()
            value += maps[cell, j, axis] * (x[axis] - maps[cell, dim + 1, axis])
        coordinates[j] = value
        if value < least:
            least = value
            corner = j
    return corner
