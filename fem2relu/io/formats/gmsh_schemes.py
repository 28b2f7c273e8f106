"""The interpolation schemes of gmsh, by which the numbers on an element can be coefficients in any polynomial basis."""

from collections.abc import Iterator

import numpy as np

from fem2relu.geometry.cell_blocks import CellBlock
from fem2relu.geometry.reference_cells import in_reference_order, reference_nodes
from fem2relu.io.formats.gmsh_sections import GmshChapter
from fem2relu.io.formats.number_streams import TextStream, take
from fem2relu.io.formats.text_numbers import reals
from fem2relu.support.arrays import Floats

_TRIANGLE = [(0, 0), (1, 0), (0, 1)]
_SQUARE = [(-1, -1), (1, -1), (1, 1), (-1, 1)]
#: gmsh's number for each shape, and the corners of its reference element. A pyramid's basis is not polynomial.
_REFERENCE_CELLS: dict[str, tuple[int, list[tuple[int, ...]]]] = {
    "line": (2, [(-1,), (1,)]),
    "triangle": (3, [*_TRIANGLE]),
    "quad": (4, [*_SQUARE]),
    "tetra": (5, [*((u, v, 0) for u, v in _TRIANGLE), (0, 0, 1)]),
    "wedge": (7, [(u, v, w) for w in (-1, 1) for u, v in _TRIANGLE]),
    "hexahedron": (8, [(u, v, w) for w in (-1, 1) for u, v in _SQUARE]),
}
# The monomial form of a basis of order 10 loses about half of the digits. Another basis is off by tenths.
_TOLERANCE = 1e-4


def is_nodal(chapter: GmshChapter, scheme: str, points: Floats, cell_block: CellBlock) -> bool:
    """Whether, in the scheme of this name, the numbers on these cells are the values at their nodes.

    So they are if the scheme does not say otherwise.
    """
    if cell_block.shape not in _REFERENCE_CELLS:
        return True
    topology, corners = _REFERENCE_CELLS[cell_block.shape]
    for coefficients, exponents in _bases(chapter, scheme, topology):
        if coefficients.shape != (cell_block.size, len(exponents)):
            return False
        places = reference_nodes(cell_block.shape, cell_block.size) @ corners
        monomials = (places[:, None] ** exponents[:, : cell_block.dim]).prod(axis=2)
        # Each basis function must be 1 at its own node of the first cell, and 0 at the others.
        nodes = in_reference_order(points, cell_block.shape, cell_block.nodes)[0]
        if not np.allclose(monomials @ coefficients.T, nodes[:, None] == cell_block.nodes[0], atol=_TOLERANCE):
            return False
    return True


def _bases(chapter: GmshChapter, scheme: str, topology: int) -> Iterator[tuple[Floats, Floats]]:
    """A scheme's basis for one shape: the coefficients (functions, monomials) and the exponents (monomials, d)."""
    for section in chapter.named("InterpolationScheme"):
        name, _, body = chapter.body(section).lstrip().partition(b"\n")
        if name.strip().strip(b'"').decode(errors="replace") != scheme:
            continue
        stream = TextStream(reals(body), "$InterpolationScheme")
        for _ in range(take(stream, "i4", 1)[0]):
            own_topology, matrix_count = take(stream, "i4", 2).tolist()
            matrices = []
            for _ in range(matrix_count):
                rows, columns = take(stream, "i4", 2).tolist()
                matrices.append(take(stream, "f8", rows * columns).reshape(rows, columns))
            if own_topology == topology:
                yield matrices[0], matrices[1]
