"""The shape functions of Lagrange and serendipity cells, in the order of `reference_nodes`. They are those of VTK.

A reference cell is a product of simplices: a wedge is a triangle times a line. Its *reference coordinates* are the
barycentric coordinates of each factor but the first. A pyramid is the cube, with its top collapsed to the apex.
The *forms* are all barycentric coordinates of all factors, so the cell is where no form is negative. Each node has a
*primitive*, a product of powers of the forms, and the shape functions are the combinations that are 1 at one node only.
"""

from dataclasses import dataclass
from functools import cache
from itertools import product
from math import prod

import numpy as np

from fem2relu.errors import LimitError, MeshError
from fem2relu.geometry.reference_cells import reference_nodes
from fem2relu.geometry.unit_box import box_grid
from fem2relu.support.arrays import Floats, Ints, batches

_SQUARE = [(0, 0), (1, 0), (1, 1), (0, 1)]
_TRIANGLE = [(0, 0), (1, 0), (0, 1)]
#: For each shape, the dimensions of its factors and the reference coordinates of its corners.
_REFERENCE_CELLS: dict[str, tuple[tuple[int, ...], list[tuple[int, ...]]]] = {
    "line": ((1,), [(0,), (1,)]),
    "triangle": ((2,), [*_TRIANGLE]),
    "quad": ((1, 1), [*_SQUARE]),
    "tetra": ((3,), [(0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1)]),
    "wedge": ((2, 1), [(*base, height) for height in (0, 1) for base in _TRIANGLE]),
    "hexahedron": ((1, 1, 1), [(*base, height) for height in (0, 1) for base in _SQUARE]),
    "pyramid": ((1, 1, 1), [*((*base, 0) for base in _SQUARE), (0, 0, 1)]),
}
#: The shapes that have shape functions.
SHAPES = tuple(_REFERENCE_CELLS)
# The pyramids on whose shape functions programs agree, by their number of nodes.
_PYRAMIDS = (1, 5, 13, 14, 30)
# A pyramid's first four forms are those of its base. The next is 1 less the height, which is zero at the apex.
_OF_BASE = slice(4)
_BELOW_APEX = 4
# At a node of degree 1 or 2, a form is either zero but for rounding, or far above this.
_ZERO_FORM = 1e-9
#: The most nodes of a cell: degree 24 in 2D, and 9 on hexahedra. The tables grow with the square of this.
MAX_NODES = 1000


@dataclass(frozen=True, eq=False)
class Element:
    """The shape functions of the cell with `size` nodes. With one node, that is the constant."""

    shape: str
    #: (forms, m + 1): the slopes and the constant of each.
    forms: Floats
    #: (primitives, forms): the powers in each primitive.
    exponents: Ints
    #: (size, m): the reference coordinates of the nodes.
    nodes: Floats
    #: (primitives, size): row i has the coefficient of primitive i in each shape function.
    to_primitives: Floats
    #: The degree along an edge, and the highest along an axis of the unit box.
    degree: int
    order: int

    def __reduce__(self) -> tuple[object, tuple[str, int]]:
        """Elements are told apart by identity, so a pickle holds only the name of the one that is shared."""
        return element_of, (self.shape, self.size)

    @property
    def dim(self) -> int:
        return self.nodes.shape[1]

    @property
    def size(self) -> int:
        return len(self.nodes)

    @property
    def simplex_dim(self) -> int:
        """The dimension of the cell's first factor. The others are lines."""
        return _REFERENCE_CELLS[self.shape][0][0]

    @property
    def linear(self) -> "Element":
        """The element of the same shape with nodes at the corners alone."""
        return element_of(self.shape, len(_REFERENCE_CELLS[self.shape][1]))

    @property
    def total_degree(self) -> int:
        """The degree as polynomials of the reference coordinates: 2 for the bilinear quad."""
        return int(self.exponents.sum(axis=1).max()) if self.size > 1 else 0

    def values(self, reference: Floats) -> Floats:
        """(n, size): each shape function at each point, (n, m)."""
        if self._is_high_lagrange:
            return prod(self._lagrange_factors(reference)[0], start=np.ones(1))
        return _primitives(self.forms, self.exponents, reference) @ self.to_primitives

    def gradients(self, reference: Floats) -> Floats:
        """(n, m, size): their derivatives by the reference coordinates."""
        slopes = np.zeros((len(reference), self.dim, len(self.exponents)))
        if self._is_high_lagrange:
            factors, derivatives = self._lagrange_factors(reference)
            for k, form in enumerate(self.forms):
                slopes += form[:-1, None] * prod(factors[:k] + factors[k + 1 :], start=derivatives[k])[:, None]
            return slopes
        for powers, form, unit in zip(self.exponents.T, self.forms, np.eye(len(self.forms), dtype=int), strict=True):
            by_form = powers * _primitives(self.forms, np.maximum(self.exponents - unit, 0), reference)
            slopes += form[:-1, None] * by_form[:, None]
        return slopes @ self.to_primitives

    def from_box(self, box: Floats) -> Floats:
        """(n, m): the reference coordinates of points of the unit box. Each simplex is a box with collapsed faces."""
        reference = np.array(box, float)
        for axis in range(1, self.simplex_dim):
            reference[:, :axis] *= 1 - box[:, axis, None]
        return reference

    def on_grid(self, count: int) -> Floats:
        """(size, count^m): the shape functions on a grid of the unit box."""
        return self.values(self.from_box(box_grid(count, self.dim))).T

    @property
    def box_corners(self) -> Ints:
        """(2^m,): the corner of the cell that each corner of the unit box becomes."""
        return self.linear.on_grid(2).argmax(axis=0)

    @property
    def _is_high_lagrange(self) -> bool:
        """Whether each shape function is one product. At degree 24, the sum of primitives keeps only five digits."""
        return self.degree > 2 and self.shape != "pyramid"

    def _lagrange_factors(self, reference: Floats) -> tuple[list[Floats], list[Floats]]:
        """For each form λ, (n, size) twice: its factor in each shape function, and the derivative of that by λ.

        For the power a, the factor is the binomial coefficient of degree · λ over a.
        """
        scaled = self.degree * (self.forms[:, :-1] @ reference.T + self.forms[:, -1:])
        values = np.ones((*scaled.shape, self.degree + 1))
        derivatives = np.zeros_like(values)
        for a in range(self.degree):
            values[..., a + 1] = values[..., a] * (scaled - a) / (a + 1)
            derivatives[..., a + 1] = (derivatives[..., a] * (scaled - a) + self.degree * values[..., a]) / (a + 1)
        powers = list(enumerate(self.exponents.T))
        return [values[k][:, a] for k, a in powers], [derivatives[k][:, a] for k, a in powers]


@cache
def element_of(shape: str, size: int) -> Element:
    """The element of cells with this shape and this number of nodes."""
    if size > MAX_NODES:
        raise LimitError(f"{shape} cells of {size:,} nodes are past the limit of {MAX_NODES:,}. Lower their degree.")
    if shape not in SHAPES or (shape == "pyramid" and size not in _PYRAMIDS):
        raise MeshError(f"{shape} cells of {size} nodes have no shape functions. Export linear or quadratic cells.")
    factors, corners = _REFERENCE_CELLS[shape]
    forms = _forms(factors)
    if size == 1:
        centre = np.mean(corners, axis=0)[None]
        return Element(shape, forms, np.zeros((1, len(forms)), int), centre, np.ones((1, 1)), 0, 0)

    weights = reference_nodes(shape, size)
    nodes = weights @ np.array(corners, float)
    if shape == "pyramid":
        below_apex = 1 - nodes[:, 2:]
        nodes[:, :2] = np.divide(nodes[:, :2], below_apex, out=np.full((size, 2), 0.5), where=below_apex > 0)
    degree = int(np.isclose(weights[:, :2].sum(axis=1), 1).sum()) - 1
    exponents = _exponents(shape, nodes @ forms[:, :-1].T + forms[:, -1], degree)
    # High powers are tiny everywhere, so each primitive is scaled before the matrix is inverted.
    basis = np.diag(1 / _primitives(forms, exponents, nodes).max(axis=0))
    if (shape, size) == ("pyramid", 13):
        exponents, basis = _serendipity_pyramid(exponents)
    to_primitives = basis @ np.linalg.inv(_primitives(forms, exponents, nodes) @ basis)
    starts = np.cumsum([0, *factors])[:-1] + np.arange(len(factors))
    order = int(np.add.reduceat(exponents, starts, axis=1).max())
    return Element(shape, forms, exponents, nodes, to_primitives, degree, order)


def _forms(factors: tuple[int, ...]) -> Floats:
    """(forms, m + 1): for each factor, 1 less the sum of its coordinates, and then each of them."""
    unit = np.eye(sum(factors) + 1)
    forms = []
    for coordinates in np.split(unit[:-1], np.cumsum(factors)[:-1]):
        forms += [unit[-1] - coordinates.sum(axis=0), *coordinates]
    return np.array(forms)


def _exponents(shape: str, at_nodes: Floats, degree: int) -> Ints:
    """(size, forms): the powers in each node's primitive, given the values of the forms there, (size, forms)."""
    if degree <= 2 and (shape, len(at_nodes)) != ("pyramid", 14):
        # The product of the forms that are not zero at a node is the bubble of its edge, face or cell.
        exponents = (at_nodes > _ZERO_FORM).astype(np.int64)
        if shape == "pyramid":
            exponents[exponents[:, _BELOW_APEX] == 0, _OF_BASE] = 0
        return exponents
    powers = at_nodes * degree
    if shape == "pyramid":
        # The square of nodes that lies j layers below the apex has degree j.
        powers[:, _OF_BASE] *= at_nodes[:, _BELOW_APEX, None]
    return np.rint(powers).astype(np.int64)


def _serendipity_pyramid(exponents: Ints) -> tuple[Ints, Floats]:
    """The 14 primitives of the pyramid with 13 nodes, and (14, 13): the combinations that VTK's shape functions span.

    The bubble of each edge of the base falls off as the square of the height, and has twice the cell's bubble added.
    """
    on_base_edge = exponents[:, _OF_BASE].sum(axis=1) == 3
    exponents[on_base_edge, _BELOW_APEX] = 2
    return np.vstack([exponents, np.ones_like(exponents[0])]), np.vstack([np.eye(len(exponents)), 2 * on_base_edge])


def _primitives(forms: Floats, exponents: Ints, reference: Floats) -> Floats:
    """(n, primitives): each product of powers of the forms, at each point."""
    result = np.ones((len(reference), len(exponents)))
    for rows in batches(len(reference), len(exponents)):
        at_points = reference[rows] @ forms[:, :-1].T + forms[:, -1]
        for form, power in product(range(len(forms)), range(exponents.max())):
            result[rows, exponents[:, form] > power] *= at_points[:, form, None]
    return result
