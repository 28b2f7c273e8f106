"""The snapshots of one space as plain vectors, and a bound on the field that such a vector stands for."""

from functools import cache, reduce
from typing import TypeAlias

import numpy as np

from fem2relu.fem import bernstein
from fem2relu.fem.function import CellFunction, FEFunction
from fem2relu.geometry.elements import Element
from fem2relu.geometry.unit_box import lobatto_points
from fem2relu.support.arrays import Floats, batches, offsets

AnyFunction: TypeAlias = FEFunction | CellFunction


class SimplexUnknowns:
    """The coefficients of the continuous functions in the space of `u`."""

    def __init__(self, u: FEFunction) -> None:
        self.space = u.space
        self.mesh = u.mesh
        self.size = u.space.size

    def of(self, u: AnyFunction) -> Floats | None:
        """(size, k): the unknowns of `u`, or None if it lies in another space."""
        if not isinstance(u, FEFunction):
            return None
        own = self.mesh.points, self.mesh.cells, self.space.degrees
        given = u.mesh.points, u.mesh.cells, u.space.degrees
        is_same = all(a is b or np.array_equal(a, b) for a, b in zip(own, given, strict=True))
        return u.coefficients.reshape(self.size, -1) if is_same else None

    def function(self, unknowns: Floats) -> FEFunction:
        """The function of k components with these unknowns, (size, k)."""
        return FEFunction.from_coefficients(self.space, unknowns)

    def bound(self, unknowns: Floats) -> float:
        """A bound on the size of the field with these unknowns, (size,): its largest Bernstein coefficient."""
        if self.space.degree == 1:
            return float(abs(unknowns).max())
        with_zero = np.append(unknowns, 0.0)
        return max(
            _largest_product(with_zero[group.unknowns], bernstein.elevation(group.exponents, group.degree).T)
            for group in self.space.degree_groups
        )


class CellUnknowns:
    """The values at each cell's own nodes, block after block, of the fields with the cells and elements of `u`."""

    def __init__(self, u: CellFunction) -> None:
        self._u = u
        self.mesh = u.mesh
        self._starts = offsets([values[:, :, 0].size for values in u.cell_values])
        self.size = int(self._starts[-1])

    def of(self, u: AnyFunction) -> Floats | None:
        """(size, k): the unknowns of `u`, or None if it has other cells, or shape functions beyond these."""
        if len(u.mesh.cells) != len(self.mesh.cells):
            return None
        by_cells = u if isinstance(u, CellFunction) else u.by_cells()
        if not self._u.has_cells_of(by_cells.mesh):
            return None
        blocks = []
        for own, given, values in zip(self._u.elements, by_cells.elements, by_cells.cell_values, strict=True):
            if given.size > own.size or given.degree > own.degree:
                return None
            at_own_nodes = values if given is own else given.values(own.nodes) @ values
            blocks.append(at_own_nodes.reshape(-1, u.components))
        return np.concatenate(blocks)

    def function(self, unknowns: Floats) -> CellFunction:
        """The function of k components with these unknowns, (size, k)."""
        return CellFunction(self.mesh, self._by_block(unknowns))

    def bound(self, unknowns: Floats) -> float:
        """A bound on the size of the field with these unknowns, (size,): its largest Bernstein coefficient."""
        blocks = zip(self._by_block(unknowns), self._u.elements, strict=True)
        return max(_largest_product(values, _to_bernstein(element)) for values, element in blocks)

    def _by_block(self, unknowns: Floats) -> list[Floats]:
        """(cells, nodes, ...) for each block, from `unknowns`, (size, ...)."""
        blocks = zip(np.split(unknowns, self._starts[1:-1]), self._u.elements, strict=True)
        return [block.reshape(-1, element.size, *unknowns.shape[1:]) for block, element in blocks]


Unknowns: TypeAlias = SimplexUnknowns | CellUnknowns


def unknowns_like(u: AnyFunction) -> Unknowns:
    """The unknowns of the space of `u`."""
    return SimplexUnknowns(u) if isinstance(u, FEFunction) else CellUnknowns(u)


@cache
def _to_bernstein(element: Element) -> Floats:
    """(size, coefficients): the matrix from nodal values to Bernstein coefficients on the unit box."""
    if element.degree <= 1:
        return np.eye(element.size)
    points = lobatto_points(element.order + 1)
    on_line = bernstein.basis(bernstein.all_exponents(2, element.order), np.column_stack([1 - points, points]))
    return element.on_grid(element.order + 1) @ reduce(np.kron, [np.linalg.inv(on_line)] * element.dim)


def _largest_product(rows: Floats, matrix: Floats) -> float:
    """The largest entry of |rows @ matrix|."""
    return max(float(abs(rows[batch] @ matrix).max()) for batch in batches(len(rows), matrix.shape[1]))
