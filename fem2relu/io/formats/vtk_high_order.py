"""VTK's Bézier cells, and its Lagrange cells with a degree for each axis, as Lagrange cells of one degree.

Such a cell is a product of simplices, each with a degree. Its *lattice* has a row for each node, in VTK's order: the
node's steps along each reference coordinate.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from math import comb, prod

import numpy as np

from fem2relu.errors import FileError
from fem2relu.fem import bernstein
from fem2relu.geometry.cell_blocks import CellBlock
from fem2relu.geometry.elements import element_of
from fem2relu.geometry.reference_cells import MAX_DEGREE, simplex_nodes
from fem2relu.io.contents.other_nodes import NodeChange
from fem2relu.io.contents.raw_mesh import Stored
from fem2relu.support.arrays import Floats, Ints

#: The shape of each type of Bézier cell, and of each Lagrange cell that may have a degree for each axis.
BEZIER_SHAPES = {75: "line", 76: "triangle", 77: "quad", 78: "tetra", 79: "hexahedron", 80: "wedge"}
SWEPT_LAGRANGE_SHAPES = {30: "quad", 31: "wedge", 70: "quad", 72: "hexahedron", 73: "wedge"}
#: The degrees along the axes of the quadratic-linear quad and wedge, whose types imply them.
IMPLIED_DEGREES = {30: (2, 1, 1), 31: (2, 2, 1)}
#: The dimensions of the simplices that each shape is the product of.
FACTORS = {"line": (1,), "triangle": (2,), "tetra": (3,), "quad": (1, 1), "wedge": (2, 1), "hexahedron": (1, 1, 1)}


def has_mixed_degrees(types: Ints, degrees: Stored) -> Stored:
    """(cells,): marks the Lagrange cells whose `degrees` (cells, 3) differ between their axes."""
    is_mixed = np.zeros(len(types), bool)
    for vtk_type, shape in SWEPT_LAGRANGE_SHAPES.items():
        is_mixed |= (types == vtk_type) & (np.ptp(degrees[:, : sum(FACTORS[shape])], axis=1) > 0)
    return is_mixed


def refuse_rational_cells(cell_block: CellBlock, weights: Stored) -> None:
    """Raise for a Bézier cell whose control points differ in their `weights` (points,)."""
    rational = np.flatnonzero(np.ptp(weights.ravel()[cell_block.nodes], axis=1) != 0)
    if len(rational):
        raise FileError(
            f"cell {cell_block.ids[rational[0]]} is a rational Bézier cell, with RationalWeights, and only "
            "polynomial cells are supported. In ParaView, apply Tessellate, and save the result."
        )


def node_changes(
    points: Stored, cell_block: CellBlock, degrees: Stored | None, is_bezier: bool
) -> Iterator[NodeChange]:
    """How these cells become Lagrange cells of their highest degree. `degrees` is (cell ids, 3), if the file has it."""
    shape = cell_block.shape
    factors = FACTORS[shape]
    if degrees is None or len(factors) == 1:
        sizes = {_size(factors, [degree] * len(factors)): degree for degree in range(1, MAX_DEGREE + 1)}
        of_cells = np.full((len(cell_block.ids), len(factors)), sizes.get(cell_block.size, 0))
    else:
        of_cells = degrees[cell_block.ids][:, np.cumsum(factors) - 1].astype(np.int64)
    for own in np.unique(of_cells, axis=0).tolist():
        cells = cell_block.select((of_cells == own).all(axis=1))
        if min(own) < 1 or _size(factors, own) != cells.size:
            raise FileError(
                f"cell {cells.ids[0]} is a {shape} of {cells.size} nodes, which fit no degrees that the file gives. "
                "Write HigherOrderDegrees with the cells, or apply Tessellate in ParaView."
            )
        element = element_of(shape, _size(factors, [max(own)] * len(factors)))
        lattice = vtk_lattice(shape, own, is_old=shape == "hexahedron" and _is_old(points[cells.nodes], own))
        weights = _bernstein(factors, own, lattice, element.nodes)
        if not is_bezier:
            weights = weights @ np.linalg.inv(_bernstein(factors, own, lattice, lattice / np.repeat(own, factors)))
        yield NodeChange(cells, weights)


def _size(factors: Sequence[int], degrees: Sequence[int]) -> int:
    return prod(comb(dim + degree, dim) for dim, degree in zip(factors, degrees, strict=True))


def _bernstein(factors: Sequence[int], degrees: Sequence[int], lattice: Ints, reference: Floats) -> Floats:
    """(n, nodes): the Bernstein polynomial of each node of the lattice, at the reference coordinates (n, m)."""
    values = np.ones((len(reference), len(lattice)))
    cuts = np.cumsum(factors)[:-1]
    for degree, steps, places in zip(degrees, np.hsplit(lattice, cuts), np.hsplit(reference, cuts), strict=True):
        exponents = np.column_stack([degree - steps.sum(axis=1), steps])
        values *= bernstein.basis(exponents, bernstein.from_reference(places)).T
    return values


def vtk_lattice(shape: str, degrees: Sequence[int], is_old: bool) -> Ints:
    """(size, m): the lattice with a degree for each factor. A hexahedron that `is_old` has that of VTK before 9.1."""
    if len(degrees) == 1:
        return simplex_nodes(FACTORS[shape][0] + 1, degrees[0])[:, 1:]
    if shape == "wedge":
        base = [tuple(steps) for steps in simplex_nodes(3, degrees[0])[:, 1:].tolist()]
        rim = base[: 3 * degrees[0]]
        inside = sorted(base[len(rim) :], key=lambda steps: steps[::-1])
        return np.array(_swept(rim[:3], _in_parts(rim[3:], 3), inside, degrees[1], quads_first=False))
    p, q = degrees[:2]
    corners = [(0, 0), (p, 0), (p, q), (0, q)]
    along_x, along_y = range(1, p), range(1, q)
    edges = [list(product(*ranges)) for ranges in ((along_x, [0]), ([p], along_y), (along_x, [q]), ([0], along_y))]
    inside = [(i, j) for j in along_y for i in along_x]
    if shape == "quad":
        return np.array([*corners, *(steps for edge in edges for steps in edge), *inside])
    lattice = np.array(_swept(corners, edges, inside, degrees[2], quads_first=True))
    if is_old:
        third, fourth = _last_upright_edges(degrees)
        lattice[third], lattice[fourth] = lattice[fourth].copy(), lattice[third].copy()
    return lattice


_Steps = tuple[int, ...]


def _in_parts(items: list[_Steps], count: int) -> list[list[_Steps]]:
    size = len(items) // count
    return [items[i * size : (i + 1) * size] for i in range(count)]


def _swept(
    corners: Sequence[_Steps], edges: Sequence[Sequence[_Steps]], inside: Sequence[_Steps], top: int, quads_first: bool
) -> list[_Steps]:
    """The lattice of a wedge or hexahedron, from the nodes of its base and the degree `top` of its height."""

    def layers(base: Sequence[_Steps], heights: Sequence[int]) -> list[_Steps]:
        return [(*steps, height) for height in heights for steps in base]

    ends, between = (0, top), range(1, top)
    lattice = layers(corners, ends) + layers([steps for edge in edges for steps in edge], ends)
    lattice += [steps for corner in corners for steps in layers([corner], between)]
    # A hexahedron lists the faces across x, and then those across y.
    under_sides = [edges[i] for i in (3, 1, 0, 2)] if quads_first else edges
    sides = [steps for edge in under_sides for steps in layers(edge, between)]
    lattice += sides + layers(inside, ends) if quads_first else layers(inside, ends) + sides
    return lattice + layers(inside, between)


def _last_upright_edges(degrees: Sequence[int]) -> tuple[slice, slice]:
    """The nodes of the last two upright edges of a hexahedron. Before VTK 9.1 these came in the other order."""
    count = degrees[2] - 1
    start = 4 * (degrees[0] + degrees[1]) + 2 * count
    return slice(start, start + count), slice(start + count, start + 2 * count)


def _is_old(nodes: Stored, degrees: Sequence[int]) -> bool:
    """Whether hexahedra whose nodes lie at `nodes` (cells, size, d) have the order of VTK before 9.1."""
    third, fourth = _last_upright_edges(degrees)
    across = nodes[:, [2, 6]].sum(axis=1) - nodes[:, [3, 7]].sum(axis=1)
    return bool(np.einsum("cnd,cd->", nodes[:, third] - nodes[:, fourth], across) < 0)
