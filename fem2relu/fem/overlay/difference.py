"""The largest difference of two fields, from all pairs of their cells whose boxes meet."""

from typing import NamedTuple

import numpy as np

from fem2relu.errors import InputError
from fem2relu.fem.bernstein_kernel import CORNERS, BernsteinTable, from_lattice, lattice
from fem2relu.fem.function import CellFunction, FEFunction
from fem2relu.fem.overlay.clipping import MOST_PARTS, ClippingRoom, PartBounds, bound_pairs
from fem2relu.fem.overlay.polynomials import PolynomialField, cell_polynomials
from fem2relu.geometry.box_tree import BoxTree
from fem2relu.geometry.contact import pairs_of
from fem2relu.support.arrays import EPS, Floats

#: Cells that overlap by less than this share of the size of their coordinates only touch.
TOUCHING = 4096 * EPS
# The roundings of one value, before they are amplified on the way to Bernstein coefficients.
_ROUNDINGS = 64
# Where a field has to be fitted by polynomials, `largest_difference` aims at this share of its range.
_FITTING_SHARE = 1e-7


class Difference(NamedTuple):
    """What the overlay tells of |u − v|."""

    #: (cells of v, k): bounds on what each cell has in common with the mesh of u. The largest of each component is
    #: sharp to a few parts in a thousand, and so is any that is notable.
    bounds: Floats
    #: (n, d) and (n, k): points where the difference is notable and larger than nearby, and u there.
    points: Floats
    values: Floats


def largest_difference(u: FEFunction | CellFunction, v: FEFunction | CellFunction) -> Floats:
    """(k,): a bound on |u − v| on the common part of their meshes, which must have cells of full dimension.

    It is sharp where the cells are straight. Elsewhere it adds the errors of fitting them by polynomials.
    """
    return cell_differences(u, v, np.full(u.components, np.inf)).max(axis=0)


def cell_differences(u: FEFunction | CellFunction, v: FEFunction | CellFunction, notable: Floats) -> Floats:
    """(simplices, k): such bounds in the simplices that are, or cover, the cells of v. Sharp above `notable`."""
    fields = []
    for field in (u, v):
        if field.mesh.dim > CORNERS - 1 or field.mesh.mapped.cell_dim < field.mesh.dim:
            raise InputError("Fields on different meshes are compared in 1D to 3D, and not on surfaces or lines.")
        low, high = field.rough_range()
        fields.append(cell_polynomials(field, _FITTING_SHARE * (high - low)))
    of_u, of_v = fields
    found = difference(of_u, _on_own_simplices(of_v), notable)
    return found.bounds + of_v.errors.max(axis=0)


def difference(u: PolynomialField, v: PolynomialField, notable: Floats, divisions: int = 1) -> Difference:
    """The bounds, and places where the difference passes `notable`, (k,). The cells of `v` must be simplices.

    Each of them is cut into bins, `divisions` along an edge, and gives the worst point of each.
    """
    dim = u.dim
    degree = max(u.degree, v.degree)
    to_coefficients = from_lattice(dim, degree)
    components = len(notable)
    sizes = sum(abs(field.coefficients).max(axis=(0, 1)) for field in (u, v))
    rounding = _ROUNDINGS * EPS * abs(to_coefficients).sum(axis=1).max() * sizes
    num_bins = len(v.frames) * divisions**dim
    found = PartBounds(
        bounds=np.zeros((len(v.frames), components)),
        seen=np.zeros(components),
        negligible=rounding,
        notable=np.maximum(notable, rounding),
        divisions=divisions,
        excess=np.ones(num_bins),
        places=np.zeros((num_bins, CORNERS)),
        sources=np.full(num_bins, -1),
    )
    room = ClippingRoom(
        of_u=BernsteinTable.of(dim, u.degree),
        of_v=BernsteinTable.of(dim, v.degree),
        lattice=lattice(dim, degree),
        from_lattice=to_coefficients,
        parts=np.zeros((MOST_PARTS, CORNERS, 2 * CORNERS)),
        halvings=np.zeros(MOST_PARTS, np.int64),
        zeros=np.zeros(CORNERS),
        place=np.zeros(CORNERS),
        basis=np.empty((1, len(to_coefficients))),
        differences=np.empty((components, len(to_coefficients))),
        bounds=np.empty(components),
    )
    roundings = TOUCHING * np.einsum("ckd,cd->ck", abs(v.frames[:, :-1]), abs(v.corners).max(axis=1))
    for run, met in BoxTree.over(v.boxes).batches(u.boxes):
        simplices, cells = pairs_of(run, met)
        bound_pairs(u, v, roundings, simplices.astype(np.int64), cells.astype(np.int64), found, room)

    bins = np.flatnonzero(found.sources >= 0)
    points = np.einsum("nc,ncd->nd", found.places[bins, : dim + 1], v.corners[bins // divisions**dim])
    return Difference(found.bounds + rounding, points, u.values(found.sources[bins], points))


def _on_own_simplices(field: PolynomialField) -> PolynomialField:
    """The same polynomials, with each covering simplex as a cell."""
    if len(field.corners) == len(field.frames):
        return field
    dim = field.dim
    x = lattice(dim, field.degree) @ field.corners
    values = field.values(field.owners.repeat(x.shape[1]), x.reshape(-1, dim)).reshape(*x.shape[:2], -1)
    cells = np.arange(field.corners.size // dim).reshape(-1, dim + 1)
    coefficients = from_lattice(dim, field.degree) @ values
    return PolynomialField.on_simplices(field.corners.reshape(-1, dim), cells, field.degree, coefficients)
