"""The interpolation schemes of gmsh, by which the numbers on an element can be coefficients in any polynomial basis."""

import numpy as np

from fem2relu.errors import FileError
from fem2relu.geometry.cell_blocks import CellBlock
from fem2relu.geometry.elements import element_of
from fem2relu.geometry.reference_cells import reference_corners
from fem2relu.io.contents.cell_polynomials import CellPolynomials, reference_columns
from fem2relu.io.formats.gmsh_sections import GmshChapter
from fem2relu.io.formats.number_streams import TextStream, take
from fem2relu.io.formats.text_numbers import as_integers, reals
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


def polynomials(
    chapter: GmshChapter, name: str, scheme: str, points: Floats, cell_block: CellBlock, numbers: Floats
) -> CellPolynomials:
    """What the `numbers` (cells, n, components) of the view `name` mean, in the scheme of this name.

    Without a scheme they are the values at all nodes, at the corners, or on the whole cell.
    """
    shape = cell_block.shape
    count = numbers.shape[1]
    corner_count = len(reference_corners(shape, cell_block.size))
    matrices = _matrices(chapter, scheme, shape)
    if matrices is None and count in (1, cell_block.size):
        return CellPolynomials(cell_block, numbers)
    if matrices is None and count == corner_count:
        return CellPolynomials(cell_block, numbers, element_of(shape, corner_count).values)
    if matrices is None or matrices[0].shape != (count, len(matrices[1])):
        raise FileError(
            f"{name!r} has {count} numbers on each {shape} of {cell_block.size} nodes, and no interpolation scheme "
            "that fits them. Save the view with its scheme, or on a mesh of its own order."
        )
    coefficients = matrices[0][:, matrices[0].any(axis=0)]
    exponents = as_integers(matrices[1][matrices[0].any(axis=0), : cell_block.dim])

    def monomials(reference: Floats) -> Floats:
        places = element_of(shape, corner_count).values(reference) @ _REFERENCE_CELLS[shape][1]
        return (places[:, None] ** exponents).prod(axis=2)

    if count == cell_block.size:
        at_nodes = monomials(element_of(shape, count).nodes) @ coefficients.T
        if np.allclose(at_nodes, np.eye(count)[reference_columns(points, cell_block)], atol=_TOLERANCE):
            return CellPolynomials(cell_block, numbers)
    return CellPolynomials(cell_block, coefficients.T @ numbers, monomials)


def _matrices(chapter: GmshChapter, scheme: str, shape: str) -> tuple[Floats, Floats] | None:
    """A scheme's basis for one shape: the coefficients (functions, monomials) and the exponents (monomials, d)."""
    if shape not in _REFERENCE_CELLS:
        return None
    for section in chapter.named("InterpolationScheme"):
        name, _, body = chapter.body(section).lstrip().partition(b"\n")
        if name.strip().strip(b'"').decode(errors="replace") != scheme:
            continue
        stream = TextStream(reals(body), "$InterpolationScheme")
        for _ in range(take(stream, "i4", 1)[0]):
            topology, matrix_count = take(stream, "i4", 2).tolist()
            matrices = []
            for _ in range(matrix_count):
                rows, columns = take(stream, "i4", 2).tolist()
                matrices.append(take(stream, "f8", rows * columns).reshape(rows, columns))
            if topology == _REFERENCE_CELLS[shape][0]:
                return matrices[0], matrices[1]
    return None
