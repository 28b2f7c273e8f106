"""The coefficients that interpolate given values: at the nodes, and at `bernstein.bubble_points` inside each face."""

from collections.abc import Callable

import numpy as np

from fem2relu.fem import bernstein
from fem2relu.fem.expansion import BasisExpansion
from fem2relu.fem.expression import Expression, points_in_cells
from fem2relu.fem.space import FaceModes, Space
from fem2relu.support.arrays import Bools, Floats, Ints, batches

#: From cells (n,) and barycentric coordinates (n, d + 1), in the order of `mesh.cells`, to values (n, ...).
CellSampler = Callable[[Ints, Floats], Floats]


def interpolant(space: Space, expression: Expression, wanted: Bools | None = None) -> Floats:
    """(space.size, ...): the coefficients that interpolate `expression`.

    `wanted` (space.size,) may mark the unknowns of some faces and of all their smaller faces. The others stay zero.
    """
    mesh = space.mesh
    num_nodes = len(mesh.points)
    nodes = np.arange(num_nodes) if wanted is None else np.flatnonzero(wanted[:num_nodes])
    cells_at_nodes = None
    if expression.is_by_region:
        hosts, _ = space.faces.hosts(1)
        cells_at_nodes = hosts[nodes]
    values = expression.at(mesh.points[nodes], cells_at_nodes)
    nodal_values = np.zeros((num_nodes, *values.shape[1:]))
    nodal_values[nodes] = values

    def sample(cells: Ints, barycentric: Floats) -> Floats:
        return expression.at(points_in_cells(mesh, cells, barycentric), cells)

    return fit_coefficients(space, nodal_values, sample, wanted)


def fit_coefficients(space: Space, nodal_values: Floats, sample: CellSampler, wanted: Bools | None = None) -> Floats:
    """(space.size, ...): the coefficients that interpolate `nodal_values` (nodes, ...), and `sample` inside the faces.

    From the edges upward, each face's bubbles make up what its smaller faces leave. `wanted` is as in `interpolant`.
    """
    coefficients = np.zeros((space.size, *nodal_values.shape[1:]))
    coefficients[: len(nodal_values)] = nodal_values
    for modes in space.modes():
        if wanted is not None:
            is_wanted = wanted[modes.unknowns[:, 0]]
            modes = FaceModes(
                modes.faces[is_wanted], modes.nodes[is_wanted], modes.exponents, modes.unknowns[is_wanted]
            )
        _fit_bubbles(space, modes, sample, coefficients)
    return coefficients


def _fit_bubbles(space: Space, modes: FaceModes, sample: CellSampler, coefficients: Floats) -> None:
    """Fill in the `coefficients` of `modes`, once those of all smaller faces are there."""
    num_bubbles, corners = modes.exponents.shape
    face_points = bernstein.bubble_points(corners, int(modes.exponents[0].sum()))
    bubbles_at_points = bernstein.basis(modes.exponents, face_points).T
    so_far = BasisExpansion(space, coefficients)
    hosts, local_faces = space.faces.hosts(corners)
    cell_corners = np.eye(space.mesh.dim + 1)

    for batch in batches(len(modes.faces), num_bubbles):
        faces = modes.faces[batch]
        # Where each face's corners stand in the row of `mesh.cells` of its host.
        columns = space.faces.order[hosts[faces, None], space.faces.local(corners)[local_faces[faces]]]
        cells = np.repeat(hosts[faces], num_bubbles)
        barycentric = (face_points @ cell_corners[columns]).reshape(len(cells), -1)

        by_face = (len(faces), num_bubbles, -1)
        residuals = sample(cells, barycentric).reshape(by_face) - so_far.evaluate(cells, barycentric).reshape(by_face)
        solution = np.linalg.solve(bubbles_at_points, residuals.swapaxes(0, 1).reshape(num_bubbles, -1))
        coefficients[modes.unknowns[batch].T] = solution.reshape(num_bubbles, len(faces), *coefficients.shape[1:])
