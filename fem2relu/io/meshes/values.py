"""From values at a file's points to a function on the clean mesh."""

from collections.abc import Sequence

import numpy as np

from fem2relu.fem import bernstein
from fem2relu.fem.function import FEFunction, fitted
from fem2relu.fem.space import Space
from fem2relu.io.meshes.cells import SIMPLICES, order_of, reference_nodes
from fem2relu.io.meshes.cleaning import Cleaned
from fem2relu.io.meshes.coincident import Twins
from fem2relu.io.meshes.contents import Stored
from fem2relu.io.meshes.precision import stored_precision, type_precision
from fem2relu.io.meshes.splitting import with_centres
from fem2relu.support.arrays import Floats, Ints
from fem2relu.support.checks import as_floats
from fem2relu.support.text import counted, place


def checked_values(cleaned: Cleaned, name: str, stored: Stored) -> Floats:
    """(points, components): the field at the points in use, once it is known to be finite and continuous."""
    used = stored[cleaned.used].reshape(len(cleaned.used), -1)
    values = as_floats(used, f"{cleaned.origin.name}: the values of {name!r}")
    for bad, fault in ((np.ma.getmaskarray(used), "missing"), (~np.isfinite(values), "not finite")):
        if bad.any():
            nodes = np.flatnonzero(bad.any(axis=1))
            where = counted(len(nodes), "node", cleaned.origin.node(nodes[0], cleaned.points))
            raise cleaned.origin.error(
                f"{name!r} is {fault} at {where}. Give it a finite value at every node, or export only the cells "
                "on which it has one."
            )
    if cleaned.twins:
        _refuse_jumps(cleaned, cleaned.twins, name, values, np.ma.getdata(used))
    return with_centres(values, cleaned.centres)


def _refuse_jumps(cleaned: Cleaned, twins: Twins, name: str, values: Floats, stored: Stored) -> None:
    size, spread = abs(values).max(), np.ptp(values, axis=0).max()
    rounding = max(16 * type_precision(stored) * size, min(2 * stored_precision(stored) * size, 1e-4 * spread))
    # Points that are joined without being equal may differ by as much as the field changes over that distance.
    apart = abs(cleaned.points[: len(values)] - cleaned.points[twins.first]).max(axis=1)
    excess = abs(values - values[twins.first]).max(axis=1) - rounding - 1e-10 * spread
    if (excess[apart > 0] > 0).any():
        excess -= spread * np.minimum(apart / cleaned.mesh.volumes.min() ** (1 / cleaned.mesh.dim), 1e-4)
    if excess[worst := excess.argmax()] <= 0:
        return
    first = twins.first[worst]
    remedy = (
        'If the seam is a crack, pass --seams crack (seams="crack").'
        if twins.seam[worst]
        else "Project or average it onto continuous elements first."
    )
    raise cleaned.origin.error(
        f"{name!r} is discontinuous, and a network cannot jump: it is {place(values[first])} at "
        f"{cleaned.origin.node(first, cleaned.points)}, but {place(values[worst])} at the coincident "
        f"{cleaned.origin.node(worst, cleaned.points)}. {remedy}"
    )


def function_on(cleaned: Cleaned, values: Floats, names: Sequence[str], notes: Sequence[str]) -> FEFunction:
    """The function of the cells' own degree that takes `values` at all of their points."""
    mesh, shape, size = cleaned.mesh, SIMPLICES[cleaned.mesh.dim], cleaned.cells.shape[1]
    values = values[:, 0] if values.shape[1] == 1 else values
    degree = order_of(shape, size) or 1
    if degree == 1:
        return FEFunction(mesh, values[cleaned.nodes], names=names, notes=notes)
    exponents = bernstein.all_exponents(mesh.dim + 1, degree)
    lagrange = np.linalg.inv(bernstein.basis(exponents, reference_nodes(shape, size)))

    def sample(cells: Ints, barycentric: Floats) -> Floats:
        shapes = lagrange @ bernstein.basis(exponents, barycentric)
        return np.einsum("mn,nm...->n...", shapes, values[cleaned.cells[cells]])

    return fitted(Space(mesh, degree), values[cleaned.nodes], sample, names=names, notes=notes)
