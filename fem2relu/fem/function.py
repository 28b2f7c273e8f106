"""Finite-element functions as users make and measure them: continuous ones on simplices, and any others by cells."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.errors import InputError
from fem2relu.fem.cell_expansion import CellExpansion, check_mesh_of_cells
from fem2relu.fem.cell_mesh import CellMesh
from fem2relu.fem.continuity import averaged_values, jumping_cells
from fem2relu.fem.conversion import Subdivision, lagrange_values, on_simplices, subdivision
from fem2relu.fem.expansion import BasisExpansion
from fem2relu.fem.expression import Expression, ExpressionLike
from fem2relu.fem.interpolation import CellSampler, fit_coefficients, interpolant
from fem2relu.fem.mesh import Mesh
from fem2relu.fem.norms import cell_integral, distance
from fem2relu.fem.space import Space
from fem2relu.support.arrays import Bools, Floats, Ints, frozen
from fem2relu.support.checks import as_floats, as_texts, component_names

if TYPE_CHECKING:
    from skfem import CellBasis


class Bubbles(NamedTuple):
    """The terms Σ coefficients[σ, j] · B_α(hats of nodes[σ]), α = exponents[j], on faces σ of one size and degree."""

    faces: Ints  #: (f,): rows of `u.space.faces.nodes(corners)`
    nodes: Ints  #: (f, corners), rising along each row
    exponents: Ints  #: (m, corners): each row has all entries ≥ 1 and sums to the degree
    coefficients: Floats  #: (f, m, components)


class FEFunction(BasisExpansion):
    """u = Σ values[w] · φ_w over the hats φ_w, plus Bernstein bubbles on the faces where the degree is above 1.

    `values` has shape (nodes,) or (nodes, k); tensors are flattened. `names` has one name for each component, and
    `notes` tell what was done to make the function. Call u on points (n, d) to evaluate it.
    """

    #: The file's own field, if this one was made from it by `split=True`. `compile` counts the change in its bound.
    split_from: "CellFunction | None" = None

    def __init__(
        self, mesh: Mesh, values: ArrayLike, *, names: Sequence[str] | None = None, notes: Sequence[str] = ()
    ) -> None:
        self._initialise(Space(mesh), values, names, notes)

    @classmethod
    def from_coefficients(
        cls, space: Space, coefficients: ArrayLike, *, names: Sequence[str] | None = None, notes: Sequence[str] = ()
    ) -> Self:
        """The function with one coefficient, or one row of k, for each unknown of `space`."""
        u = cls.__new__(cls)
        u._initialise(space, coefficients, names, notes)
        return u

    @staticmethod
    def from_cells(mesh: Mesh | CellMesh, values: ArrayLike, *, names: Sequence[str] | None = None) -> "CellFunction":
        """The field that is constant on each cell, from `values` of shape (cells,) or (cells, k)."""
        check_mesh_of_cells(mesh)
        given = as_floats(values, "The values")
        count = len(mesh.cells)
        if given.shape[:1] != (count,) or not given.size:
            raise InputError(
                f"The values have shape {given.shape}. Give one value or one row for each of the {count:,} cells."
            )
        rows = given[:, None] if given.ndim == 1 else given.reshape(count, 1, -1)
        return CellFunction(mesh, np.split(rows, mesh.mapped.starts[1:-1]), names=names)

    @staticmethod
    def from_skfem(
        basis: "CellBasis", dofs: ArrayLike, *, names: Sequence[str] | None = None
    ) -> "FEFunction | CellFunction":
        """The function that `dofs` stand for in a scikit-fem basis. The fields of a composite lie side by side.

        It is a `CellFunction` if it jumps, or if its cells are not straight simplices.
        """
        # scikit-fem takes long to import.
        from fem2relu.fem.scikit import field_from_skfem

        u, notes = field_from_skfem(basis, dofs)
        if isinstance(u, BasisExpansion):
            return FEFunction.from_coefficients(u.space, u.coefficients, names=names, notes=notes)
        values = [array.reshape(*array.shape[:2], *u.value_shape) for array in u.cell_values]
        return CellFunction(u.mesh, values, names=names, notes=notes)

    def _initialise(
        self, space: Space, coefficients: ArrayLike, names: Sequence[str] | None, notes: Sequence[str]
    ) -> None:
        super().__init__(space, coefficients)
        self.names = component_names(names, self.components)
        self.notes = as_texts(notes, "notes")

    def averaged(self) -> Self:
        """The function itself, since it has no jump to average."""
        return self

    def by_cells(self) -> "CellFunction":
        """The same function, given cell by cell. The two sides of a crack are joined, and it jumps there."""
        check_mesh_of_cells(self.mesh)
        values = lagrange_values(self, np.arange(len(self.mesh.cells)), self.degree)
        shaped = values.reshape(*values.shape[:2], *self._shape)
        return CellFunction(self.mesh.joined, [shaped], names=self.names, notes=self.notes)

    def bubbles(self) -> Iterator[Bubbles]:
        """Everything beyond the linear interpolant, face by face."""
        for modes in self.space.modes():
            yield Bubbles(modes.faces, modes.nodes, modes.exponents, self.coefficients_of(modes.unknowns))

    def norm(self, norm: str = "l2") -> float:
        """The size of u in "l2", "h1", "h1-semi" or "max"."""
        return self.error(0, norm)

    def error(self, exact: ExpressionLike, norm: str = "l2", *, gradient: ExpressionLike | None = None) -> float:
        """The distance to `exact` in "l2", "h1", "h1-semi" or "max". See `distance`."""
        return distance(self, exact, self.mesh, norm, gradient=gradient)

    def __repr__(self) -> str:
        lowest = self.space.degrees.min()
        degree = f"degree {self.degree}" if lowest == self.degree else f"degrees {lowest} to {self.degree}"
        components = f", {self.components} components" if self._shape else ""
        return f"FEFunction({degree}, {self.space.size:,} unknowns{components}, on {self.mesh!r})"


class CellFunction(CellExpansion):
    """A field with the shape functions of its own cells, which may have any shape. It may jump from cell to cell.

    `read_function` and `FEFunction.from_cells` make these. Call u on points (n, d) to evaluate it.
    """

    #: As in `FEFunction`.
    split_from: "CellFunction | None" = None

    def __init__(
        self,
        mesh: Mesh | CellMesh,
        values: Sequence[ArrayLike],
        *,
        names: Sequence[str] | None = None,
        notes: Sequence[str] = (),
    ) -> None:
        super().__init__(mesh, values)
        self.names = component_names(names, self.components)
        self.notes = as_texts(notes, "notes")

    @cached_property
    def jumps(self) -> Bools:
        """(cells,): marks the cells that touch a jump."""
        return frozen(jumping_cells(self))

    @cached_property
    def values(self) -> Floats:
        """At degree 0 the value on each cell, and else that at each node of the mesh: on a jump, that of one side."""
        if self.degree == 0:
            return frozen(np.concatenate(self.cell_values).reshape(-1, *self.value_shape))
        values = np.empty((len(self.mesh.points), self.components))
        for block, cell_block in enumerate(self.mapped.cell_blocks):
            shapes = self.elements[block].values(self.mapped.elements[block].nodes)
            is_nodal = shapes.shape[0] == shapes.shape[1]
            values[cell_block.nodes] = self.cell_values[block] if is_nodal else shapes @ self.cell_values[block]
        return frozen(values.reshape(-1, *self.value_shape))

    def averaged(self) -> "FEFunction | CellFunction":
        """The continuous field that has at each node the mean of the cells there. A note says how much that changes.

        On straight simplices that conform, it is an `FEFunction`.
        """
        values, changes = averaged_values(self)
        low, high = self.rough_range()
        shares = changes / np.where(high > low, high - low, 1.0)
        worst = shares.argmax()
        change = f"it by up to {changes[worst]:.3g}, which is {100 * shares[worst]:.3g}% of its range"
        note = f"Averaged the field at its nodes. That changed {change if changes.any() else 'nothing'}."
        shaped = [array.reshape(*array.shape[:2], *self.value_shape) for array in values]
        averaged = CellFunction(self.mesh, shaped, names=self.names, notes=(*self.notes, note))
        simplices = subdivision(averaged) if isinstance(self.mesh, Mesh) else None
        return averaged if simplices is None else averaged.on_simplices(simplices)

    def integral(self) -> Floats:
        """∫u over the cells: a number, or one for each component."""
        return cell_integral(self).reshape(self.value_shape)[()]

    def norm(self, norm: str = "l2") -> float:
        """The size of u in "l2", "h1", "h1-semi" or "max". Jumps add nothing to the gradient."""
        return self.error(0, norm)

    def error(self, exact: ExpressionLike, norm: str = "l2", *, gradient: ExpressionLike | None = None) -> float:
        """The distance to `exact` in "l2", "h1", "h1-semi" or "max". See `distance`."""
        return distance(self, exact, self.mesh, norm, gradient=gradient)

    def on_simplices(self, simplices: Subdivision) -> FEFunction:
        """The same function on a subdivision of its cells, if it has no jump."""
        expansion = on_simplices(self, simplices)
        return FEFunction.from_coefficients(expansion.space, expansion.coefficients, names=self.names, notes=self.notes)

    def __repr__(self) -> str:
        components = f", {self.components} components" if self.value_shape else ""
        return f"CellFunction(degree {self.degree}{components}, on {self.mesh!r})"


def interpolate(
    mesh: Mesh, f: ExpressionLike, degree: ArrayLike = 1, *, names: Sequence[str] | None = None
) -> FEFunction:
    """The function of `degree`, a number or one for each cell, that equals `f` at the nodes and inside each face.

    `f` is a number, a formula, a function of points (n, d), a list of these, or another finite-element function.
    """
    space = Space(mesh, degree)
    if isinstance(f, FEFunction) and f.mesh.cells is mesh.cells:  # On the same cells, no point has to be located.
        return fitted(space, f.values, f.evaluate, names=f.names if names is None else names)
    coefficients = interpolant(space, Expression(f, mesh, "The function"))
    if not isinstance(f, CellFunction):
        return FEFunction.from_coefficients(space, coefficients, names=names)
    note = "Where the field jumps, each node took the value of one side. Use averaged() first for their mean."
    notes = [*f.notes, note] if f.jumps.any() else f.notes
    return FEFunction.from_coefficients(space, coefficients, names=f.names if names is None else names, notes=notes)


def fitted(
    space: Space,
    nodal_values: Floats,
    sample: CellSampler,
    *,
    names: Sequence[str] | None = None,
    notes: Sequence[str] = (),
) -> FEFunction:
    """The function in `space` that interpolates `nodal_values`, and `sample(cells, barycentric)` inside the faces."""
    coefficients = fit_coefficients(space, nodal_values, sample)
    return FEFunction.from_coefficients(space, coefficients, names=names, notes=notes)
