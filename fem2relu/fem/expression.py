"""What users give as data: numbers, formulas, Python functions, or one of these for each region."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.errors import InputError
from fem2relu.fem.cell_expansion import CellExpansion
from fem2relu.fem.cell_mesh import CellMesh
from fem2relu.fem.expansion import BasisExpansion
from fem2relu.fem.formula import Formula
from fem2relu.fem.intervals import Enclosure
from fem2relu.fem.jumping_data import CellData, beside_cracks
from fem2relu.fem.mesh import Mesh
from fem2relu.fem.parsed_data import Interpolated, ParsedData, enclosures, is_constant, leaves, sample
from fem2relu.support.arrays import Floats, Ints
from fem2relu.support.checks import as_floats
from fem2relu.support.text import axis_names, place

ExpressionLike = ArrayLike | str | Callable[[Floats], ArrayLike] | Sequence[Any] | Mapping[Any, Any]
#: The shape of the value at one point: () for a number, (k,) for a vector, and so on.
Shape = tuple[int, ...]

# Formulas know the coordinates x, y, z and w, also in more dimensions.
_NAMED_AXES = 4
# An array with a row for each node is taken for nodal values, unless it is so short that it may well be one vector.
_LONGEST_VECTOR = 4


def axes_of(mesh: Mesh | CellMesh) -> str:
    """The names that formulas use for the mesh's coordinates, one letter each, such as "xy"."""
    return "".join(axis_names(min(mesh.dim, _NAMED_AXES), mesh.origin.axes))


def points_in_faces(corners: Floats, barycentric: Floats) -> Floats:
    """(faces, q, d): the same q points `barycentric` (q, k) in each face with the `corners` (faces, k, d).

    They are measured from corner 0, so a coordinate that all corners share is kept exactly.
    """
    num_faces, num_corners, dim = corners.shape
    # One large product is several times quicker than a small one for each face.
    start_and_edges = corners.reshape(num_faces, num_corners * dim).T.copy()
    start_and_edges.reshape(num_corners, dim, num_faces)[1:] -= start_and_edges[:dim]
    factors = np.zeros((num_corners, dim, len(barycentric), dim))
    for axis in range(dim):
        factors[0, axis, :, axis] = 1
        factors[1:, axis, :, axis] = barycentric[:, 1:].T
    return (start_and_edges.T @ factors.reshape(num_corners * dim, -1)).reshape(num_faces, len(barycentric), dim)


def points_in_cells(mesh: Mesh, cells: Ints, barycentric: Floats) -> Floats:
    """(n, d): the point with the coordinates barycentric[i] in cells[i].

    Each is measured from its nearest corner, so it keeps its digits near that corner.
    """
    corners = mesh.points.take(mesh.cells.take(cells, axis=0), axis=0)
    nearest = corners[np.arange(len(cells)), barycentric.argmax(axis=1)]
    return nearest + np.einsum("nk,nkd->nd", barycentric, corners - nearest[:, None])


class Expression:
    """`data` on `mesh`, checked to be finite and, if `shapes` are given, to have one of them at each point.

    `what` starts the messages, as in "The source". Data by region are a mapping, in which later regions override
    earlier ones. They must cover every cell, unless there is a `default` for the others.
    """

    def __init__(
        self,
        data: ExpressionLike,
        mesh: Mesh | CellMesh,
        what: str,
        shapes: Sequence[Shape] = (),
        default: ExpressionLike | None = None,
    ) -> None:
        self.what = what
        self._mesh = mesh
        self._shapes = shapes
        #: The value, if it is the same everywhere and not given by region.
        self.constant: Floats | None = None
        #: For data by region, the expression of each.
        self._of_regions: list[Expression] = []
        if isinstance(data, Mapping):
            #: (cells,): which of those holds in each cell.
            self._region_of_cell = self._add_regions(data, default)
            return
        #: The meshes of the finite-element functions in the data.
        self._field_meshes: list[Mesh | CellMesh] = []
        self._data = self._parsed(data)
        if is_constant(self._data):
            self.constant = self.at(mesh.points[:1])[0]

    @property
    def is_by_region(self) -> bool:
        """Whether it is given for each region."""
        return bool(self._of_regions)

    @property
    def needs_cells(self) -> bool:
        """Whether it may jump between cells, so that `at` must be told the cell of each point."""
        if self.is_by_region or any(isinstance(leaf, CellData) for leaf in leaves(self._data)):
            return True
        return isinstance(self._mesh, Mesh) and self._mesh.has_cracks and self.varies

    @property
    def is_zero(self) -> bool:
        """Whether it is given as the constant zero everywhere."""
        if self.is_by_region:
            return all(expression.is_zero for expression in self._of_regions)
        return self.constant is not None and not self.constant.any()

    @property
    def varies(self) -> bool:
        """Whether it may change inside a cell."""
        if self.is_by_region:
            return any(expression.varies for expression in self._of_regions)
        return any(leaf.varies if isinstance(leaf, CellData) else not is_constant(leaf) for leaf in leaves(self._data))

    @property
    def is_piecewise_polynomial(self) -> bool:
        """Whether it is known to be a polynomial on each cell: a constant, or a function on this very mesh."""
        if self.is_by_region:
            return all(expression.is_piecewise_polynomial for expression in self._of_regions)
        if isinstance(self._data, CellData):
            return self._data.is_on_cells
        is_on_mesh = isinstance(self._data, BasisExpansion) and self._data.mesh.cells is self._mesh.cells
        return is_on_mesh or not self.varies

    @property
    def has_python_function(self) -> bool:
        """Whether a part of it is known only by its values at points, and so has no bounds."""
        if self.is_by_region:
            return any(expression.has_python_function for expression in self._of_regions)
        return any(callable(entry) and not isinstance(entry, Formula) for entry in leaves(self._data))

    def foreign_meshes(self) -> list[Mesh | CellMesh]:
        """The meshes of the fields in it that have other cells than its own mesh."""
        if self.is_by_region:
            return [mesh for expression in self._of_regions for mesh in expression.foreign_meshes()]
        return [mesh for mesh in self._field_meshes if mesh.cells is not self._mesh.cells]

    def regions(self) -> list[Ints]:
        """The cells of each region that has data of its own. Empty unless the data are by region."""
        if not self.is_by_region:
            return []
        return [np.flatnonzero(self._region_of_cell == region) for region in np.unique(self._region_of_cell)]

    def at(self, points: Floats, cells: Ints | None = None) -> Floats:
        """(n, ...): the values at points (n, d). Where it jumps, they are those in the `cells` (n,) of the points."""
        if self.is_by_region:
            assert cells is not None
            return self._at_by_region(points, cells)
        if cells is not None and isinstance(self._mesh, Mesh) and self._mesh.has_cracks and self.varies:
            points = beside_cracks(self._mesh, points, cells)
        values = self._in_allowed_shape(sample(self._data, points, self.what, cells))
        if not np.isfinite(values).all():
            index = tuple(np.argwhere(~np.isfinite(values))[0])
            where = "" if is_constant(self._data) else f" at {place(points[index[0]])}"
            raise InputError(f"{self.what} is {values[index]}{where}. Give data that are finite on the mesh.")
        return values

    def on(self, corners: Floats, barycentric: Floats, cells: Ints) -> Floats:
        """(faces, q, ...): the values at the points of `points_in_faces`, for faces that lie in `cells` (faces,)."""
        points = points_in_faces(corners, barycentric)
        num_faces, points_per_face, dim = points.shape
        cells_of_points = np.repeat(cells, points_per_face) if self.needs_cells else None
        values = self.at(points.reshape(-1, dim), cells_of_points)
        return values.reshape(num_faces, points_per_face, *values.shape[1:])

    def bounds(self, low: Floats, high: Floats, cells: Ints, span: Floats) -> Enclosure:
        """Bounds (entries, n) on the boxes from `low` to `high` (n, d), each counted to one of `cells` (n,).

        `span` (n,) is as in `IntervalArithmetic`. Those of a Python function are infinite. Beside regions with several
        entries, a single one stands for all of them.
        """
        if self.is_by_region:
            by_region = [
                (rows, expression.bounds(low[rows], high[rows], cells[rows], span[rows]))
                for expression, rows in self._rows_by_region(cells)
            ]
            table = np.empty((3, max(len(bounds.low) for _, bounds in by_region), len(cells)))
            for rows, bounds in by_region:
                table[:, :, rows] = bounds[:3]
            return Enclosure(*table)

        if self.has_python_function:
            entries = [Enclosure(*np.array([-np.inf, np.inf, np.inf]))]
        else:
            entries = [entry for leaf in leaves(self._data) for entry in enclosures(leaf, low, high, span)]
        table = np.empty((3, len(entries), len(cells)))
        for row, entry in enumerate(entries):
            table[0, row], table[1, row], table[2, row] = entry[:3]
        return Enclosure(*table)

    def _parsed(self, data: Any) -> ParsedData:
        """`data` with each text as a `Formula`, and numbers as arrays."""
        if isinstance(data, str):
            try:
                return Formula(data, axes_of(self._mesh))
            except InputError as error:
                raise InputError(f"{self.what}: {error}") from None
        if isinstance(data, list | tuple) and not all(isinstance(entry, int | float) for entry in data):
            return [self._parsed(entry) for entry in data]
        if isinstance(data, BasisExpansion | CellExpansion):
            return self._parsed_field(data)
        if callable(data):
            return data
        if data is None:
            raise InputError(f"{self.what} is None. Give a number, a formula or a function.")
        array = as_floats(data, self.what)
        if not array.size:
            raise InputError(f"{self.what} is empty. Give a number, a formula or a function for each component.")
        if array.shape[:1] == (len(self._mesh.points),) and len(array) > _LONGEST_VECTOR:
            raise InputError(f"{self.what} looks like values at the nodes. Pass FEFunction(mesh, values).")
        return array

    def _parsed_field(self, field: BasisExpansion | CellExpansion) -> ParsedData:
        """A finite-element function as data. One that may jump is evaluated cell by cell."""
        if field.mesh.dim != self._mesh.dim:
            raise InputError(f"{self.what} is a field in {field.mesh.dim}D, but the mesh is {self._mesh.dim}D.")
        self._field_meshes.append(field.mesh)
        if isinstance(field, CellExpansion) and not isinstance(field, Interpolated) and isinstance(self._mesh, Mesh):
            return CellData(field, self._mesh)
        return field

    def _in_allowed_shape(self, values: Floats) -> Floats:
        """`values` (n, ...) in one of the allowed shapes.

        A single number also stands for a vector or matrix of one entry, and the constant 0 for a zero of any shape.
        """
        shape = values.shape[1:]
        if not self._shapes or shape in self._shapes:
            return values
        # A field keeps the entries of a matrix in one row.
        if isinstance(self._data, CellData | BasisExpansion | CellExpansion):
            for allowed in self._shapes:
                if prod(allowed) == prod(shape):
                    return values.reshape(-1, *allowed)
        if prod(shape) == 1:
            is_zero = is_constant(self._data) and not values.any()
            for allowed in self._shapes:
                if is_zero or prod(allowed) == 1:
                    numbers = values.reshape(-1, *[1] * len(allowed))
                    return np.broadcast_to(numbers, (len(values), *allowed))
        allowed_shapes = " or ".join(map(_describe, self._shapes))
        raise InputError(f"{self.what} must be {allowed_shapes} at each point, not {_describe(shape)}.")

    def _add_regions(self, data: Mapping[str | int, ExpressionLike], default: ExpressionLike | None) -> Ints:
        """List the expression of each region, and `default` if it is needed. Return which holds in each cell."""
        mesh = self._mesh
        if not isinstance(mesh, Mesh):
            raise InputError(
                f"{self.what} is given by region, but this mesh has no regions. Use FEFunction.from_cells."
            )
        region_of_cell = np.full(len(mesh.cells), -1)
        for key, value in data.items():
            region_of_cell[mesh.region(key)] = len(self._of_regions)
            self._of_regions.append(Expression(value, mesh, f"{self.what} in {key!r}", self._shapes, default))

        is_uncovered = region_of_cell < 0
        if is_uncovered.any():
            if default is None:
                names = [repr(name) for name, cells in mesh.regions.items() if is_uncovered[cells].any()]
                where = ", ".join(names) or f"{mesh.origin.cell(int(is_uncovered.argmax()))}, which is in no region"
                raise InputError(f"{self.what} has no value in {where}. Give one for every region.")
            region_of_cell[is_uncovered] = len(self._of_regions)
            self._of_regions.append(Expression(default, mesh, self.what, self._shapes))
        return region_of_cell

    def _rows_by_region(self, cells: Ints) -> Iterator[tuple["Expression", Ints]]:
        """The expression of each region that has some of `cells` (n,), and the places of those."""
        regions = self._region_of_cell[cells]
        for region in np.flatnonzero(np.bincount(regions)):
            yield self._of_regions[region], np.flatnonzero(regions == region)

    def _at_by_region(self, points: Floats, cells: Ints) -> Floats:
        """(n, ...): the value at each point of the expression of its cell's region."""
        by_region = [
            (expression.what, rows, expression.at(points[rows], cells[rows]))
            for expression, rows in self._rows_by_region(cells)
        ]
        shape = max((values.shape[1:] for _, _, values in by_region), key=len)
        all_values = np.empty((len(points), *shape))
        for what, rows, values in by_region:
            if values.ndim == 1 and len(shape) == 2:  # Beside matrices, a number is that multiple of the identity.
                values = values[:, None, None] * np.eye(*shape)
            if values.shape[1:] != shape:
                raise InputError(f"{what} must be {_describe(shape)}, as in the other regions.")
            all_values[rows] = values
        return all_values


def _describe(shape: Shape) -> str:
    """The shape of a value in words, such as "a vector of 3"."""
    if not shape:
        return "a number"
    sizes = " by ".join(map(str, shape))
    return f"a {sizes} matrix" if len(shape) == 2 else f"a vector of {sizes}"
