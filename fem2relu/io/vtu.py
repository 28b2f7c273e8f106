"""A finite-element function as a VTU file for ParaView, in Lagrange cells of its own degree."""

from pathlib import Path

import numpy as np

from fem2relu.errors import FileError, InputError
from fem2relu.fem.expression import axes_of, located
from fem2relu.fem.function import FEFunction
from fem2relu.fem.space import Space
from fem2relu.support.arrays import Floats, Ints
from fem2relu.support.files import PathLike, replacing

#: By dimension, the cells of degree 1, of degree 2 and of any degree.
_CELLS = {
    1: ("line", "line3", "VTK_LAGRANGE_CURVE"),
    2: ("triangle", "triangle6", "VTK_LAGRANGE_TRIANGLE"),
    3: ("tetra", "tetra10", "VTK_LAGRANGE_TETRAHEDRON"),
}
#: By number of corners, the edges and triangles of a simplex in VTK's order.
_FACES: dict[int, list[tuple[int, ...]]] = {
    2: [],
    3: [(0, 1), (1, 2), (2, 0)],
    4: [(0, 1), (1, 2), (2, 0), (0, 3), (1, 3), (2, 3), (0, 1, 3), (2, 3, 1), (0, 3, 2), (0, 2, 1)],
}


def check_solution_path(path: PathLike) -> None:
    if Path(path).suffix.lower() != ".vtu":
        raise FileError(f"{path}: a solution is written as VTU. End the name in .vtu.")


def write_solution(u: FEFunction, path: PathLike) -> None:
    """Write u as the point field "u", exactly. A displacement gets three components, for ParaView to warp by."""
    import meshio

    check_solution_path(path)
    mesh = u.mesh
    if mesh.dim > 3:
        raise InputError(f"VTU files hold up to three dimensions, not {mesh.dim}.")
    lattice = _lattice(mesh.dim + 1, u.degree)
    nodes = _numbered(Space(mesh, u.degree), lattice)
    cells, rows = np.divmod(np.unique(nodes, return_index=True)[1], len(lattice))
    weights, axes = lattice[rows] / u.degree, axes_of(mesh)
    values = u.evaluate(cells, weights)
    if u.names == tuple(f"u{axis}" for axis in axes):
        values = _in_space(values, axes)
    block = (_CELLS[mesh.dim][min(u.degree, 3) - 1], nodes)
    with replacing(path) as scratch:
        meshio.vtu.write(scratch, meshio.Mesh(_in_space(located(mesh, cells, weights), axes), [block], {"u": values}))


def _in_space(vectors: Floats, axes: str) -> Floats:
    return vectors @ np.eye(3)[["xyz".index(axis) for axis in axes]]


def _lattice(corners: int, degree: int) -> Ints:
    """The nodes of a Lagrange simplex times its degree, in VTK's order: corners, faces, then the inside."""
    eye = np.eye(corners, dtype=np.int64)
    if degree <= 0:
        return 0 * eye[: int(degree == 0)]
    faces = [*_FACES[corners], tuple(range(corners))]
    return np.vstack([degree * eye, *(_inside(len(face), degree) @ eye[list(face)] for face in faces)])


def _inside(corners: int, degree: int) -> Ints:
    if corners == 2:
        return np.column_stack([np.arange(degree - 1, 0, -1), np.arange(1, degree)])
    return _lattice(corners, degree - corners) + 1


def _numbered(space: Space, lattice: Ints) -> Ints:
    """(cells, nodes): a number for each node that neighbouring cells agree on. It is that of the matching unknown."""
    (block,) = space.degree_groups
    digits = (space.degree + 1) ** np.arange(lattice.shape[1])
    column = np.zeros(digits[-1] * space.degree + 1, np.int64)
    column[block.exponents @ digits * (space.degree // block.exponents.sum(axis=1))] = np.arange(len(lattice))
    return np.take_along_axis(block.unknowns, column[digits[np.argsort(space.faces.order)] @ lattice.T], axis=1)
