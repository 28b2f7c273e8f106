"""The integral of a field that is given cell by cell, by a Gauss rule on the unit box."""

import numpy as np
from numpy.polynomial.legendre import leggauss

from fem2relu.fem.cell_expansion import CellExpansion
from fem2relu.fem.norms.points import spanned_volumes
from fem2relu.geometry.elements import Element
from fem2relu.geometry.grids import points_of
from fem2relu.support.arrays import Floats, batches

# The area of a curved surface is the root of a polynomial. These further points along each axis give it nine digits.
_POINTS_FOR_A_ROOT = 6


def cell_integral(u: CellExpansion) -> Floats:
    """(k,): the integral over all cells. It is exact, except on surfaces and lines that are curved."""
    mapped = u.mapped
    total = np.zeros(u.components)
    for block, (geometry, element) in enumerate(zip(mapped.elements, u.elements, strict=True)):
        is_affine = geometry.total_degree == 1
        # Along an axis, the Jacobian of the map from the box has a degree below m times that of the map.
        count = (element.order + geometry.dim * geometry.order + 1) // 2
        count += _POINTS_FOR_A_ROOT * (mapped.cell_dim < mapped.dim and not is_affine)
        reference, weights = _box_rule(geometry, count)
        shapes = element.values(reference)
        slopes = geometry.gradients(reference[:1] if is_affine else reference)
        for rows in batches(len(u.cell_values[block]), slopes.size):
            _, nodes = mapped.local_nodes(block, rows)
            jacobians = slopes.reshape(-1, geometry.size) @ nodes
            volumes = spanned_volumes(jacobians.reshape(-1, geometry.dim, mapped.dim)).reshape(len(nodes), -1)
            total += np.tensordot((volumes * weights) @ shapes, u.cell_values[block][rows], 2)
    return total


def _box_rule(element: Element, count: int) -> tuple[Floats, Floats]:
    """The reference coordinates (q, m) and the weights (q,) of the rule with `count` points along each axis."""
    roots, weights = leggauss(count)
    box = points_of([(1 + roots) / 2] * element.dim)
    reference = element.from_box(box)
    # Collapsing the box only scales each coordinate, by a factor that depends on the later ones.
    collapse = (reference / box).prod(axis=1)
    return reference, collapse * points_of([weights / 2] * element.dim).prod(axis=1)
