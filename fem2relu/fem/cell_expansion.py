"""A field that is given cell by cell, by the values at each cell's own nodes, and its evaluation.

`CellFunction` builds on this, as `FEFunction` does on `BasisExpansion`.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.errors import InputError
from fem2relu.fem.cell_mesh import CellMesh
from fem2relu.fem.mesh import Mesh
from fem2relu.geometry.cell_blocks import CellBlock
from fem2relu.geometry.elements import element_of
from fem2relu.geometry.mapped_cells import MAX_SPACE_DIM, CellPoints
from fem2relu.support.arrays import Floats, frozen
from fem2relu.support.checks import as_floats, as_points, precision_of
from fem2relu.support.text import counted


class CellExpansion:
    """In each cell, u = Σ_i values[i] · (shape function i), with k components. Cells may disagree where they meet.

    `values` has an array for each block of `mesh.mapped`, of shape (cells, size) or (cells, size, k). Its `size` picks
    the shape functions, which need not be those of the cell's map: 1 gives a constant on each cell.
    """

    def __init__(self, mesh: Mesh | CellMesh, values: Sequence[ArrayLike]) -> None:
        check_mesh_of_cells(mesh)
        self.mesh = mesh
        self.mapped = mesh.mapped
        given = _checked_arrays(values, mesh.mapped.cell_blocks)
        #: The shape of one value: () or (k,).
        self.value_shape = given[0].shape[2:]
        #: For each block, (cells, size, k).
        self.cell_values = tuple(frozen(np.array(array.reshape(*array.shape[:2], -1), order="C")) for array in given)
        #: The shape functions of the field in each block.
        self.elements = tuple(
            element_of(cell_block.shape, array.shape[1])
            for cell_block, array in zip(self.mapped.cell_blocks, given, strict=True)
        )
        self._refuse_values_that_are_not_finite()

    @property
    def components(self) -> int:
        """The number k of components, which is 1 for a scalar function."""
        return self.cell_values[0].shape[2]

    @property
    def degree(self) -> int:
        """The highest degree along an edge: 0 for a value on each cell, and 1 for a bilinear field."""
        return max(element.degree for element in self.elements)

    def rough_range(self) -> tuple[Floats, Floats]:
        """(k,) twice: the least and the greatest value at a node."""
        return self._nodal_range

    def has_cells_of(self, mesh: Mesh | CellMesh) -> bool:
        """Whether its cells are those of `mesh`, in the same order and with their nodes in the same order."""
        own = self.mesh
        if own.cells is mesh.cells:
            return True
        if own.dim != mesh.dim or own.cells.shape != mesh.cells.shape or self.mapped.elements != mesh.mapped.elements:
            return False
        return np.array_equal(own.points[own.cells], mesh.points[mesh.cells])

    def __call__(self, x: ArrayLike) -> Floats:
        """(n,) or (n, k): the values at points (n, d). NaN outside the mesh. On a jump, the value of one side."""
        return self.evaluate(self._find(x)).reshape(-1, *self.value_shape)

    def gradient(self, x: ArrayLike) -> Floats:
        """(n, d) or (n, k, d): the gradients at points (n, d), in one cell. On a surface they lie along it."""
        return self.evaluate_gradient(self._find(x)).reshape(-1, *self.value_shape, self.mesh.dim)

    def evaluate(self, places: CellPoints) -> Floats:
        """(n, k): the values at points in cells. NaN where the cell is −1."""
        values = np.full((len(places.cells), self.components), np.nan)
        for block, entries, rows in self.mapped.by_block(places.cells):
            nodal = self.cell_values[block][rows]
            shapes = self.elements[block].values(places.reference[entries])
            values[entries] = nodal[:, 0] + np.einsum("ns,nsk->nk", shapes, nodal - nodal[:, :1])
        return values

    def evaluate_gradient(self, places: CellPoints) -> Floats:
        """(n, k, d): the gradients at points in cells. NaN where the cell is −1."""
        gradients = np.full((len(places.cells), self.components, self.mesh.dim), np.nan)
        for block, entries, rows in self.mapped.by_block(places.cells):
            nodal = self.cell_values[block][rows]
            slopes = self.elements[block].gradients(places.reference[entries]) @ (nodal - nodal[:, :1])
            gradients[entries] = (np.linalg.pinv(self.mapped.jacobians(places.take(entries))) @ slopes).swapaxes(1, 2)
        return gradients

    def _find(self, x: ArrayLike) -> CellPoints:
        if isinstance(self.mesh, Mesh):
            cells, barycentric = self.mesh.locate(x)
            return CellPoints(cells, barycentric[:, 1:])
        return self.mapped.find(as_points(x, self.mesh.dim), precision_of(x))

    @cached_property
    def _nodal_range(self) -> tuple[Floats, Floats]:
        columns = [[array[:, :, column] for array in self.cell_values] for column in range(self.components)]
        low = np.array([min(part.min() for part in parts) for parts in columns])
        high = np.array([max(part.max() for part in parts) for parts in columns])
        return low, high

    def _refuse_values_that_are_not_finite(self) -> None:
        for first_cell, array in zip(self.mapped.starts, self.cell_values, strict=False):
            if not np.isfinite(array).all():
                index = tuple(np.argwhere(~np.isfinite(array))[0])
                cell = self.mesh.origin.cell(first_cell + index[0])
                raise InputError(f"The value in {cell} is {array[index]}. Every value must be finite.")


def check_mesh_of_cells(mesh: object) -> None:
    """Refuse what cannot carry a field that is given cell by cell."""
    if not isinstance(mesh, Mesh | CellMesh):
        raise InputError(f"Expected a Mesh, not {type(mesh).__name__}. Use read_mesh or Mesh(points, cells).")
    if mesh.dim > MAX_SPACE_DIM:
        raise InputError(f"Fields on cells work in 1D to {MAX_SPACE_DIM}D, and this mesh is {mesh.dim}D.")


def _checked_arrays(values: Sequence[ArrayLike], cell_blocks: Sequence[CellBlock]) -> list[Floats]:
    """`values` as an array (cells, size) or (cells, size, k) for each block, all with the same k."""
    if not (isinstance(values, Sequence) and len(values) == len(cell_blocks)):
        raise InputError(
            f"The values must be a list of {counted(len(cell_blocks), 'array')}, one for each kind of cell. "
            "For one value on each cell, use FEFunction.from_cells."
        )
    arrays = [as_floats(array, "The values") for array in values]
    for array, cell_block in zip(arrays, cell_blocks, strict=True):
        count = len(cell_block.nodes)
        if array.ndim not in (2, 3) or len(array) != count or not array.size or array.shape[2:] != arrays[0].shape[2:]:
            raise InputError(
                f"The values of the {cell_block.shape} cells have shape {array.shape}. Give ({count}, nodes) or "
                f"({count}, nodes, k), with the same k for all kinds of cell."
            )
    return arrays
