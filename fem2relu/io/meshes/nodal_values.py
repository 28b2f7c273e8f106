"""From the values at a file's points to a function on the clean mesh."""

from collections.abc import Sequence

import numpy as np

from fem2relu.fem import bernstein
from fem2relu.fem.function import FEFunction, fitted
from fem2relu.fem.space import Space
from fem2relu.geometry.reference_cells import SIMPLICES, reference_nodes, simplex_degree
from fem2relu.geometry.splitting import with_centres
from fem2relu.io.contents.raw_mesh import Stored
from fem2relu.io.contents.rounding import MOST_EXCUSED, jump_tolerance
from fem2relu.io.meshes.cleaning import CleanedMesh
from fem2relu.io.meshes.coincident import CoincidentPoints
from fem2relu.io.meshes.straightness import node_places
from fem2relu.support.arrays import Bools, Floats, Ints
from fem2relu.support.checks import as_floats
from fem2relu.support.text import counted, place

# Uneven nodes may amplify the errors of their values this many times more than even ones do.
_MOST_AMPLIFIED = 1e4
# Bounds the temporary arrays to some megabytes, or to one cell of a very high degree.
_MATRIX_ENTRIES_A_BATCH = 1 << 17


def checked_values(cleaned: CleanedMesh, name: str, stored: Stored) -> Floats:
    """(points, components): the field `stored` at `cleaned.points`, once it is known to be finite and continuous."""
    in_use = stored[cleaned.used].reshape(len(cleaned.used), -1)
    values = as_floats(in_use, f"{cleaned.origin.name}: the values of {name!r}")
    _refuse_values(cleaned, name, np.ma.getmaskarray(in_use), "missing")
    _refuse_values(cleaned, name, ~np.isfinite(values), "not finite")
    if cleaned.joined:
        _refuse_jumps(cleaned, cleaned.joined, name, values, np.ma.getdata(in_use))
    return with_centres(values, cleaned.centres)


def _refuse_values(cleaned: CleanedMesh, name: str, faulty: Bools, fault: str) -> None:
    """Raise if `faulty` (points, components) marks any value."""
    if faulty.any():
        points = np.flatnonzero(faulty.any(axis=1))
        where = counted(len(points), "node", cleaned.origin.node(points[0], cleaned.points))
        raise cleaned.origin.error(
            f"{name!r} is {fault} at {where}. Give it a finite value at every node, or export only the cells "
            "on which it has one."
        )


def _refuse_jumps(cleaned: CleanedMesh, joined: CoincidentPoints, name: str, values: Floats, stored: Stored) -> None:
    """Raise if `values` differ at two joined points by more than the rounding of `stored` explains."""
    excess = abs(values - values[joined.first]) - jump_tolerance(stored)

    # Points that are joined without being equal may differ by as much as the field can change over that distance.
    gaps = abs(cleaned.points[: len(values)] - cleaned.points[joined.first]).max(axis=1)
    if (excess[gaps > 0] > 0).any():
        smallest_cell = cleaned.mesh.volumes.min() ** (1 / cleaned.mesh.dim)
        excess -= np.outer(np.minimum(gaps / smallest_cell, MOST_EXCUSED), np.ptp(values, axis=0))

    if excess.max() <= 0:
        return
    worst = int(excess.max(axis=1).argmax())
    first = joined.first[worst]
    if joined.on_seam[worst]:
        remedy = 'If the seam is a crack, pass --seams crack (seams="crack").'
    else:
        remedy = "Project or average it onto continuous elements first."
    raise cleaned.origin.error(
        f"{name!r} is discontinuous, and a network cannot jump: it is {place(values[first])} at "
        f"{cleaned.origin.node(first, cleaned.points)}, but {place(values[worst])} at the coincident "
        f"{cleaned.origin.node(worst, cleaned.points)}. {remedy}"
    )


def function_on(cleaned: CleanedMesh, values: Floats, names: Sequence[str], notes: Sequence[str]) -> FEFunction:
    """The function of the cells' own degree that takes `values` (points, components) at `cleaned.points`."""
    mesh = cleaned.mesh
    if values.shape[1] == 1:
        values = values[:, 0]
    shape = SIMPLICES[mesh.dim]
    size = cleaned.cell_points.shape[1]
    degree = simplex_degree(shape, size) or 1
    if degree == 1:
        return FEFunction(mesh, values[cleaned.node_points], names=names, notes=notes)

    space = Space(mesh, degree)
    exponents = bernstein.all_exponents(mesh.dim + 1, degree)
    # Row i holds the Bernstein polynomials at reference node i.
    even_matrix = bernstein.basis(exponents, reference_nodes(shape, size)).T
    cell_values = values[cleaned.cell_points].reshape(len(mesh.cells), size, -1)
    if cleaned.uneven_points is None:
        by_node = cell_values.swapaxes(0, 1)
        coefficients = np.linalg.solve(even_matrix, by_node.reshape(size, -1)).reshape(by_node.shape).swapaxes(0, 1)
    else:
        _refuse_unshared_nodes(cleaned, space)
        coefficients = _through_uneven_nodes(cleaned, cleaned.uneven_points, exponents, cell_values, even_matrix)

    def evaluate(cells: Ints, barycentric: Floats) -> Floats:
        """(cells, components): the function at one point in each cell."""
        return np.einsum("mn,nmk->nk", bernstein.basis(exponents, barycentric), coefficients[cells])

    return fitted(space, values[cleaned.node_points], evaluate, names=names, notes=notes)


def _refuse_unshared_nodes(cleaned: CleanedMesh, space: Space) -> None:
    """Raise unless neighbouring cells have the same nodes on their common face, where jumps are sought."""
    if np.count_nonzero(np.bincount(cleaned.cell_points.ravel())) != space.size:
        raise cleaned.origin.error(
            "neighbouring cells have their nodes at different places on a common face, so a field may jump there. "
            "Interpolate it onto continuous Lagrange elements first."
        )


def _through_uneven_nodes(
    cleaned: CleanedMesh, points: Floats, exponents: Ints, cell_values: Floats, even_matrix: Floats
) -> Floats:
    """(cells, size, components): the Bernstein coefficients of the polynomials that take `cell_values` at the nodes."""
    size, corner_count = exponents.shape
    coefficients = np.empty_like(cell_values)
    # Random values of size 1 are interpolated too. Their coefficients show how much the nodes amplify errors.
    probe = np.random.default_rng(0).uniform(-1, 1, size)
    most_amplified = _MOST_AMPLIFIED * abs(np.linalg.solve(even_matrix, probe)).max()
    batch_size = _MATRIX_ENTRIES_A_BATCH // size**2 + 1
    for start in range(0, len(cell_values), batch_size):
        batch = slice(start, start + batch_size)
        places = node_places(points, cleaned.cell_points[batch])
        matrices = bernstein.basis(exponents, places.reshape(-1, corner_count)).T.reshape(-1, size, size)
        right_sides = np.dstack([cell_values[batch], np.broadcast_to(probe, (len(places), size))])
        try:
            solutions = np.linalg.solve(matrices, right_sides)
            amplified = abs(solutions[..., -1]).max(axis=1)
        except np.linalg.LinAlgError:
            amplified = np.where(np.linalg.slogdet(matrices).sign == 0, np.inf, 0)
        if not amplified.max() <= most_amplified:
            cell = cleaned.mesh.origin.cell(start + int(amplified.argmax()))
            raise cleaned.origin.error(
                f"the nodes of {cell} lie so that their values determine no polynomial. "
                "Interpolate the field onto ordinary Lagrange elements first."
            )
        coefficients[batch] = solutions[..., :-1]
    return coefficients
