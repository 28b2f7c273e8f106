"""Any field as one polynomial of x for each cell, with simplices that cover the cell and a bound on the rest."""

from functools import cache, reduce
from typing import NamedTuple

import numpy as np
from scipy.spatial import ConvexHull

from fem2relu.fem import bernstein
from fem2relu.fem.bernstein_kernel import from_lattice, lattice
from fem2relu.fem.function import CellFunction, FEFunction
from fem2relu.geometry.barycentric import barycentric_maps, coordinates
from fem2relu.geometry.elements import Element
from fem2relu.geometry.unit_box import box_grid, lobatto_points
from fem2relu.support.arrays import Floats, Ints, batches, frozen

# Up to this degree a polynomial on a simplex is taken as it is. Evenly spaced points lose a digit every three degrees.
_HIGHEST_EXACT_DEGREE = 12
# Other cells are fitted, up to this degree. A fit of degree 4 on a curved hexahedron takes 729 points.
_HIGHEST_FITTED_DEGREE = {1: 8, 2: 6, 3: 4}
# A cone has no volume if its edges, scaled to about length 1, span less than this. That is their rounding.
_FLAT_CONE = 1e-14


class PolynomialField(NamedTuple):
    """In each cell, the field is within `errors` of a polynomial of x. It has k components."""

    degree: int
    #: (cells, d + 2, d): the barycentric map of a simplex for each cell, its *frame*. A simplex is its own frame.
    frames: Floats
    #: (cells, m, k): the Bernstein coefficients in the frame.
    coefficients: Floats
    #: (cells, k)
    errors: Floats
    #: (simplices, d + 1, d): the corners of simplices that cover the cells, and (simplices,) the cell of each.
    corners: Floats
    owners: Ints
    #: (simplices, 2d): the box around each.
    boxes: Floats

    @classmethod
    def on_simplices(cls, points: Floats, cells: Ints, degree: int, coefficients: Floats) -> "PolynomialField":
        """The field that has these Bernstein coefficients on the simplices themselves."""
        frames, _ = barycentric_maps(points, cells.astype(np.int32))
        errors = np.zeros((len(cells), coefficients.shape[2]))
        corners = points[cells]
        return cls(
            degree, frames, np.ascontiguousarray(coefficients), errors, corners, np.arange(len(cells)), _boxes(corners)
        )

    @property
    def dim(self) -> int:
        return self.frames.shape[2]

    def values(self, cells: Ints, x: Floats) -> Floats:
        """(n, k): the polynomial of cells[i] at x[i], which may lie outside that cell."""
        exponents = bernstein.all_exponents(self.dim + 1, self.degree)
        values = np.empty((len(x), self.coefficients.shape[2]))
        for rows in batches(len(x), self.coefficients[0].size):
            basis = bernstein.basis(exponents, coordinates(self.frames, cells[rows], x[rows]))
            values[rows] = np.einsum("mn,nmk->nk", basis, self.coefficients.take(cells[rows], axis=0))
        return values


def cell_polynomials(u: FEFunction | CellFunction, negligible: Floats) -> PolynomialField:
    """The field on cells of full dimension. If it must be fitted, the degree rises till errors are `negligible`."""
    if isinstance(u, FEFunction) and u.degree > _HIGHEST_EXACT_DEGREE:
        u = u.by_cells()
    if isinstance(u, FEFunction):
        points = lattice(u.mesh.dim, u.degree)
        count = len(u.mesh.cells)
        values = u.evaluate(np.arange(count).repeat(len(points)), np.tile(points, (count, 1)))
        return _through_lattice(u, u.degree, values.reshape(count, len(points), -1))
    degree = max(1, *(element.total_degree for element in u.elements))
    if u.mesh.cells.shape[1] == u.mesh.dim + 1 and degree <= _HIGHEST_EXACT_DEGREE:
        reference = lattice(u.mesh.dim, degree)[:, 1:]
        by_block = [
            element.values(reference) @ values for element, values in zip(u.elements, u.cell_values, strict=True)
        ]
        return _through_lattice(u, degree, np.concatenate(by_block))

    corners, owners = _covering_simplices(u)
    boxes = _boxes(corners)
    for degree in range(1, _HIGHEST_FITTED_DEGREE[u.mesh.dim] + 1):
        fitted = PolynomialField(degree, *_fits(u, degree), corners, owners, boxes)
        if (fitted.errors <= negligible).all():
            break
    return fitted


def _control_points(u: CellFunction, block: int, rows: Ints) -> Floats:
    """(rows, n, d): points whose convex hull holds each of these cells of a block."""
    element = u.mapped.elements[block]
    first, nodes = u.mapped.local_nodes(block, rows)
    count = element.order + 1
    return first[:, None] + (_from_grid(count, element.dim) @ element.on_grid(count).T) @ nodes


def _through_lattice(u: FEFunction | CellFunction, degree: int, values: Floats) -> PolynomialField:
    """The field on straight simplices, from its `values` (cells, m, k) on their lattices."""
    return PolynomialField.on_simplices(u.mesh.points, u.mesh.cells, degree, from_lattice(u.mesh.dim, degree) @ values)


def _fits(u: CellFunction, degree: int) -> tuple[Floats, Floats, Floats]:
    """The frames, coefficients and errors of least-squares fits in all cells.

    Each cell is an image of the unit box. There the misfit is a polynomial, which its Bernstein coefficients bound.
    """
    dim = u.mesh.dim
    exponents = bernstein.all_exponents(dim + 1, degree)
    frames = np.empty((u.mapped.num_cells, dim + 2, dim))
    coefficients = np.empty((len(frames), len(exponents), u.components))
    errors = np.empty((len(frames), u.components))
    for block, element in enumerate(u.mapped.elements):
        count = max(degree * element.order, u.elements[block].order) + 1
        reference = element.from_box(box_grid(count, dim))
        map_shapes = element.values(reference)
        field_shapes = u.elements[block].values(reference)
        to_frame = _frame_corners(element, reference) @ map_shapes
        all_rows = np.arange(len(u.cell_values[block]))
        for batch in batches(len(all_rows), 1 + len(reference) * len(exponents) // 16):
            cells = u.mapped.starts[block] + all_rows[batch]
            first, nodes = u.mapped.local_nodes(block, batch)
            frames[cells] = _maps_of(first[:, None] + to_frame @ nodes)
            x = (first[:, None] + map_shapes @ nodes).reshape(-1, dim)
            basis = bernstein.basis(exponents, coordinates(frames, cells.repeat(len(reference)), x))
            basis = basis.reshape(len(exponents), len(cells), -1).swapaxes(0, 1)
            # The polynomials sum to 1, so an offset can stay out of the normal equations.
            offsets = u.cell_values[block][batch, :1]
            values = field_shapes @ (u.cell_values[block][batch] - offsets)
            solved = np.linalg.solve(basis @ basis.swapaxes(1, 2), basis @ values)
            coefficients[cells] = offsets + solved
            errors[cells] = abs(_from_grid(count, dim) @ (values - basis.swapaxes(1, 2) @ solved)).max(axis=1)
    return frames, coefficients, errors


def _frame_corners(element: Element, reference: Floats) -> Floats:
    """(d + 1, n): the matrix that takes the images of n reference points to a simplex around the best affine cell."""
    reach = element.linear.nodes.sum(axis=1).max()
    corners = np.vstack([np.zeros(element.dim), reach * np.eye(element.dim)])
    return bernstein.from_reference(corners) @ np.linalg.pinv(bernstein.from_reference(reference))


def _covering_simplices(u: CellFunction) -> tuple[Floats, Ints]:
    """The corners of simplices that cover the cells, and the cell of each.

    The cones from a cell's centre over its triangulated sides fill all space. Each ends past the control points.
    """
    dim = u.mesh.dim
    corners = []
    owners = []
    for block, entries, rows in u.mapped.by_block(np.arange(u.mapped.num_cells)):
        linear = u.mapped.elements[block].linear
        vertices = u.mesh.points[u.mapped.cell_blocks[block].nodes[rows, : linear.size]]
        centres = vertices.mean(axis=1, keepdims=True)
        controls = _control_points(u, block, rows) - centres
        facets = ConvexHull(linear.nodes).simplices if dim > 1 else [[0], [1]]
        for facet in facets:
            spokes = vertices[:, facet] - centres
            # A cell whose corners coincide has cones with no volume.
            is_solid = abs(np.linalg.det(spokes / abs(spokes).max(axis=(1, 2), keepdims=True))) > _FLAT_CONE
            spokes = spokes[is_solid]
            reach = (controls[is_solid] @ np.linalg.solve(spokes, np.ones((len(spokes), dim, 1)))).max(axis=1)
            corners.append(np.concatenate([centres[is_solid], centres[is_solid] + reach[:, None] * spokes], axis=1))
            owners.append(entries[is_solid])
    return np.concatenate(corners), np.concatenate(owners)


def _boxes(corners: Floats) -> Floats:
    """(n, 2d): the box around each simplex."""
    by_corner = list(corners.swapaxes(0, 1))
    return np.hstack([reduce(np.minimum, by_corner), reduce(np.maximum, by_corner)])


def _maps_of(corners: Floats) -> Floats:
    """(n, d + 2, d): the barycentric maps of simplices with these corners, (n, d + 1, d)."""
    count, size, dim = corners.shape
    maps, _ = barycentric_maps(corners.reshape(-1, dim), np.arange(count * size, dtype=np.int32).reshape(count, size))
    return maps


@cache
def _from_grid(count: int, dim: int) -> Floats:
    """The matrix that takes values on `box_grid(count, dim)` to tensor-product Bernstein coefficients."""
    on_line = bernstein.basis(
        bernstein.all_exponents(2, count - 1), bernstein.from_reference(lobatto_points(count)[:, None])
    )
    return frozen(reduce(np.kron, [np.linalg.inv(on_line.T)] * dim))
