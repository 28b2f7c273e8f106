"""The size of a function in each cell, and an estimate of what rounding in the network does to it there.

The slope of a function in a cell is the root mean square of its gradient by the barycentric coordinates, taken within
their plane. It does not depend on the shape of the cell.
"""

from typing import NamedTuple

import numpy as np

from fem2relu.fem import bernstein
from fem2relu.fem.function import FEFunction
from fem2relu.fem.quadrature import rule
from fem2relu.fem.space import DegreeGroup
from fem2relu.support.arrays import EPS, Floats, batches

# A face neuron is off by about this much for each dimension: it adds up to d + 1 hats and subtracts as many colour
# sums. This and the next are models of rounding, not bounds.
_FACE_NEURON_ROUNDING = 2 * EPS
# The relative rounding error of a plane's gradient, which takes a few operations to compute and to apply.
_GRADIENT_ROUNDING = 4 * EPS
# Up to this many shape functions, their table at the points of an exact rule stays below 100 MB.
_FEW_SHAPE_FUNCTIONS = 500


class SizeAndRounding(NamedTuple):
    """Each is (cells, components). Maxima are taken over samples, so they never overstate the function's size."""

    #: The largest |u|.
    peak: Floats
    #: The mean of u² + |∇u|², or zero if gradients were not asked for.
    h1_density: Floats
    #: The error of the value that rounding in the hats and in the face neurons causes.
    value_rounding: Floats
    #: The slope of that error. It is complete only if gradients were asked for.
    slope_rounding: Floats


def size_and_rounding(u: FEFunction, hat_rounding: Floats, *, with_gradients: bool) -> SizeAndRounding:
    """Measure `u` at the corners and quadrature points of each cell. `hat_rounding` (nodes,) is each hat's error."""
    measured = SizeAndRounding(*np.zeros((len(SizeAndRounding._fields), len(u.mesh.cells), u.components)))
    for group in u.space.degree_groups:
        _measure_group(u, group, hat_rounding, with_gradients, measured)
    if with_gradients:
        measured.slope_rounding[:] += _hat_gradient_rounding(u, measured.h1_density)
    return measured


def _measure_group(
    u: FEFunction, group: DegreeGroup, hat_rounding: Floats, with_gradients: bool, measured: SizeAndRounding
) -> None:
    """Fill in the rows of `measured` for the cells of one degree.

    In the subscripts, i is a corner, q a point, d a coordinate, and n a pair of a cell and a component. n comes last,
    where numpy's maxima over the other indices are fast.
    """
    dim = u.mesh.dim
    corners = dim + 1
    # Only the H¹ norm needs exact means. Maxima do with as many points as shape functions, which in 3D is 1/7 as many.
    is_exact = with_gradients or len(group.exponents) <= _FEW_SHAPE_FUNCTIONS
    points, weights = rule(dim, 2 * group.degree if is_exact else group.degree)
    # The corners count for the maxima, but have no weight in the means.
    points = np.vstack([points, np.eye(corners)])
    weights = np.append(weights, np.zeros(corners))
    shape_values = bernstein.basis(group.exponents, points).T
    bubble_partials = np.stack([bernstein.derivatives(group.exponents[corners:], points, i).T for i in range(corners)])

    for batch in batches(len(group.cells), len(points) * u.components):
        cells = group.cells[batch]
        by_cell = (len(cells), u.components)
        coefficients = u.coefficients_of(group.unknowns[batch].T).reshape(len(group.exponents), -1)
        nodal = coefficients[:corners]
        bubbles = coefficients[corners:]
        values = shape_values @ coefficients
        partials = bubble_partials @ bubbles
        measured.peak[cells] = abs(values).max(axis=0).reshape(by_cell)

        # An error in hat i changes u by that error times ∂u/∂λ_i.
        corner_rounding = hat_rounding[group.nodes[batch].T].repeat(u.components, axis=1)
        in_linear_part = (corner_rounding * abs(nodal)).sum(axis=0)
        in_bubbles = np.einsum("iqn,in->qn", abs(partials), corner_rounding)
        # The bubbles of a face sum to at most p times their largest coefficient times the face neuron.
        in_faces = _FACE_NEURON_ROUNDING * dim * group.degree * abs(bubbles).max(axis=0, initial=0)
        measured.value_rounding[cells] = (in_linear_part + in_bubbles.max(axis=0) + in_faces).reshape(by_cell)
        # Differentiating the partial derivatives, of degree p − 1, multiplies them by about that.
        measured.slope_rounding[cells] = ((weights @ in_bubbles) * (group.degree - 1) + in_faces).reshape(by_cell)

        if with_gradients:
            along_edges = partials[1:] - partials[0] + (nodal[1:] - nodal[0])[:, None]
            hat_gradients = u.space.barycentric_gradients(cells)[:, 1:].repeat(u.components, axis=0)
            gradients = np.einsum("iqn,nid->dqn", along_edges, hat_gradients)
            measured.h1_density[cells] = (weights @ (values**2 + (gradients**2).sum(axis=0))).reshape(by_cell)


def _hat_gradient_rounding(u: FEFunction, h1_density: Floats) -> Floats:
    """(cells, components): the slope of the error that rounding in the gradients of the hats causes.

    Unlike the error in their values, it does not grow with the distance from the origin.
    """
    mesh = u.mesh
    cell_steepness = abs(mesh.gradients).max(axis=(1, 2))
    patch_steepness = np.zeros(len(mesh.points))
    np.maximum.at(patch_steepness, mesh.cells.ravel(), cell_steepness.repeat(mesh.dim + 1))

    # A hat is a sum of planes that cancel, so in all its cells it has the rounding of its steepest plane.
    steepest_planes = patch_steepness[:, None] * abs(u.values.reshape(-1, u.components))
    from_cancellation = steepest_planes[mesh.cells].sum(axis=1) / cell_steepness[:, None]
    # The barycentric gradients of a thin cell are off in proportion to its length over its height.
    cell_lengths = np.ptp(mesh.points[mesh.cells], axis=1).sum(axis=1)
    from_thin_cells = cell_lengths[:, None] * np.sqrt(h1_density)
    return _GRADIENT_ROUNDING * (from_cancellation + from_thin_cells)
