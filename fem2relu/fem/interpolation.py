"""The coefficients that interpolate given values: at the nodes, and at `bernstein.bubble_points` inside each face."""

from collections.abc import Callable, Iterator

import numpy as np

from fem2relu.fem import bernstein
from fem2relu.fem.expansion import BasisExpansion
from fem2relu.fem.expression import Expression, points_in_cells
from fem2relu.fem.space import FaceModes, Space
from fem2relu.support.arrays import EPS, Bools, Floats, Ints, batches

#: From cells (n,) and barycentric coordinates (n, d + 1), in the order of `mesh.cells`, to values (n, ...).
CellSampler = Callable[[Ints, Floats], Floats]

# Each degree doubles what the rounding of the samples does to the coefficients. Above degree 12 that hides from the
# compiler which degree a function really has. So these degrees are tried first.
_TRIED_DEGREES = (1, 2, 4, 8, 12)
# An interpolant that is off by this share of its size in a cell is off only by rounding.
_ROUNDING = 256 * EPS


def interpolant(space: Space, expression: Expression, hosts: Ints | None = None) -> Floats:
    """(space.size, ...): the coefficients that interpolate `expression`.

    `hosts` (space.size,) may give a cell for the unknowns of some faces and of all their smaller faces, and −1 for the
    others, which then stay zero. Data that jump are read in that cell. Without `hosts`, any cell at the face serves.
    """
    mesh = space.mesh
    num_nodes = len(mesh.points)
    if hosts is None:
        nodes = np.arange(num_nodes)
        cells_at_nodes = space.faces.hosts(1)[0] if expression.needs_cells else None
    else:
        nodes = np.flatnonzero(hosts[:num_nodes] >= 0)
        cells_at_nodes = hosts[nodes]
    values = expression.at(mesh.points[nodes], cells_at_nodes)
    nodal_values = np.zeros((num_nodes, *values.shape[1:]))
    nodal_values[nodes] = values

    def sample(cells: Ints, barycentric: Floats) -> Floats:
        return expression.at(points_in_cells(mesh, cells, barycentric), cells)

    wanted = None if hosts is None else hosts >= 0
    return fit_coefficients(space, nodal_values, sample, wanted, hosts)


def fit_coefficients(
    space: Space, nodal_values: Floats, sample: CellSampler, wanted: Bools | None = None, hosts: Ints | None = None
) -> Floats:
    """(space.size, ...): the coefficients that interpolate `nodal_values` (nodes, ...), and `sample` inside the faces.

    `wanted` (space.size,) may mark the unknowns of some faces. The bubbles of the others stay zero.
    With it, `hosts` (space.size,) may give the cell in which to sample each.
    """
    if wanted is None and space.degrees.min() == space.degree > max(_TRIED_DEGREES):
        for degree in _TRIED_DEGREES:
            lower_space = Space(space.mesh, degree)
            lower = BasisExpansion(lower_space, _fitted_face_by_face(lower_space, nodal_values, sample))
            if _interpolates(lower, space, sample):
                return _elevated(lower, space).reshape(space.size, *nodal_values.shape[1:])
    return _fitted_face_by_face(space, nodal_values, sample, wanted, hosts)


def _fitted_face_by_face(
    space: Space, nodal_values: Floats, sample: CellSampler, wanted: Bools | None = None, hosts: Ints | None = None
) -> Floats:
    """From the edges upward, each face's bubbles make up what its smaller faces leave."""
    coefficients = np.zeros((space.size, *nodal_values.shape[1:]))
    coefficients[: len(nodal_values)] = nodal_values
    for modes in space.modes():
        if wanted is not None:
            is_wanted = wanted[modes.unknowns[:, 0]]
            modes = FaceModes(
                modes.faces[is_wanted], modes.nodes[is_wanted], modes.exponents, modes.unknowns[is_wanted]
            )
        bubbles_at_points = bernstein.basis(modes.exponents, _points_of(modes)).T
        for rows, _, residuals in _residuals(BasisExpansion(space, coefficients), space, modes, sample, hosts):
            num_faces, num_bubbles, _ = residuals.shape
            solution = np.linalg.solve(bubbles_at_points, residuals.swapaxes(0, 1).reshape(num_bubbles, -1))
            coefficients[modes.unknowns[rows].T] = solution.reshape(num_bubbles, num_faces, *coefficients.shape[1:])
    return coefficients


def _points_of(modes: FaceModes) -> Floats:
    """(bubbles, corners): the barycentric points at which these faces are sampled."""
    return bernstein.bubble_points(modes.exponents.shape[1], int(modes.exponents[0].sum()))


def _hosts_of(space: Space, modes: FaceModes, given_hosts: Ints | None) -> tuple[Ints, Ints]:
    """(f,) each: the cell in which each face of `modes` is sampled, and the face's row of `faces.local` there."""
    corners = modes.nodes.shape[1]
    if given_hosts is None:
        hosts, local_faces = space.faces.hosts(corners)
        return hosts[modes.faces], local_faces[modes.faces]
    hosts = given_hosts[modes.unknowns[:, 0]]
    return hosts, (space.faces.of_cells(corners)[hosts] == modes.faces[:, None]).argmax(axis=1)


def _residuals(
    u: BasisExpansion, space: Space, modes: FaceModes, sample: CellSampler, given_hosts: Ints | None = None
) -> Iterator[tuple[Ints, Ints, Floats]]:
    """`sample` less u at the points of the faces of `modes`, which belong to `space`.

    They come in batches of f faces: their rows (f,) in `modes`, a cell (f,) that has each, and (f, bubbles, k) values.
    """
    face_points = _points_of(modes)
    num_bubbles, corners = face_points.shape
    hosts, local_faces = _hosts_of(space, modes, given_hosts)
    cell_corners = np.eye(space.mesh.dim + 1)

    for group, entries, group_rows in u.space.by_degree(hosts):
        for number, local_face in enumerate(space.faces.local(corners)):
            chosen = np.flatnonzero(local_faces[entries] == number)
            if not len(chosen):
                continue
            # These faces lie alike in their cells, so one table of the face's shape functions serves them all.
            has_trace = ~np.delete(group.exponents, local_face, axis=1).any(axis=1)
            shapes = bernstein.basis(group.exponents[has_trace][:, local_face], face_points)
            for batch in batches(len(chosen), num_bubbles):
                rows = entries[chosen[batch]]
                coefficients = u.coefficients_of(group.unknowns[group_rows[chosen[batch]]][:, has_trace])
                values = np.tensordot(coefficients, shapes, (1, 0)).swapaxes(1, 2)
                # Where each face's corners stand in the row of `mesh.cells` of its host.
                columns = space.faces.order[hosts[rows, None], local_face]
                cells = np.repeat(hosts[rows], num_bubbles)
                barycentric = (face_points @ cell_corners[columns]).reshape(len(cells), -1)
                yield rows, hosts[rows], sample(cells, barycentric).reshape(values.shape) - values


def _interpolates(u: BasisExpansion, space: Space, sample: CellSampler) -> bool:
    """Whether u equals `sample` to rounding at all the points that determine a function in `space`."""
    (group,) = u.space.degree_groups
    allowed = _ROUNDING * abs(u.coefficients_of(group.unknowns)).max(axis=1)
    batches_of_faces = (batch for modes in space.modes() for batch in _residuals(u, space, modes, sample))
    return all((abs(residuals).max(axis=1) <= allowed[cells]).all() for _, cells, residuals in batches_of_faces)


def _elevated(u: BasisExpansion, space: Space) -> Floats:
    """(space.size, k): the coefficients of u in a space of higher degree. Each has one degree in all cells."""
    (group,) = u.space.degree_groups
    (higher_group,) = space.degree_groups
    corners = space.mesh.dim + 1
    # The hats stay. A bubble of the higher degree is one of its Bernstein polynomials, and takes that coefficient.
    polynomials = bernstein.all_exponents(corners, space.degree)
    row_of = {tuple(exponents): row for row, exponents in enumerate(polynomials.tolist())}
    rows = [row_of[tuple(exponents)] for exponents in higher_group.exponents[corners:].tolist()]
    matrix = bernstein.elevation(group.exponents[corners:], space.degree)[rows]

    coefficients = np.empty((space.size, u.components))
    coefficients[: len(space.mesh.points)] = u.values.reshape(-1, u.components)
    for batch in batches(len(group.cells), len(rows) * u.components):
        bubbles = u.coefficients_of(group.unknowns[batch, corners:].T)
        coefficients[higher_group.unknowns[batch, corners:].T] = np.tensordot(matrix, bubbles, 1)
    return coefficients
