"""Writing VTK files for ParaView: any mesh with fields, or a finite-element function in Lagrange cells."""

import os
from html import escape
from pathlib import Path
from urllib.parse import quote

import numpy as np

from fem2relu.errors import FileError, InputError
from fem2relu.fem.expression import axes_of, points_in_cells
from fem2relu.fem.function import CellFunction, FEFunction
from fem2relu.fem.space import Space
from fem2relu.geometry.cell_blocks import CellBlock, numbered_blocks
from fem2relu.geometry.reference_cells import SIMPLICES, reference_corners, simplex_nodes
from fem2relu.io.contents.fields import Snapshot
from fem2relu.io.contents.raw_mesh import RawMesh
from fem2relu.io.formats.meshio_adapter import write_with_meshio
from fem2relu.io.lagrange_cells import lagrange_cells
from fem2relu.support.arrays import Floats, Ints
from fem2relu.support.files import PathLike, replacing

#: The shapes and sizes of the quadratic cells whose nodes all readers here give in VTK's order.
_QUADRATIC_CELLS = {("line", 3), ("triangle", 6), ("quad", 8), ("quad", 9), ("tetra", 10)}
#: meshio's names for VTK's cells of any degree.
_LAGRANGE_TYPES = {
    "line": "VTK_LAGRANGE_CURVE",
    "triangle": "VTK_LAGRANGE_TRIANGLE",
    "tetra": "VTK_LAGRANGE_TETRAHEDRON",
    "quad": "VTK_LAGRANGE_QUADRILATERAL",
    "wedge": "VTK_LAGRANGE_WEDGE",
    "hexahedron": "VTK_LAGRANGE_HEXAHEDRON",
}


def write_snapshot(path: PathLike, snapshot: Snapshot) -> None:
    """Write a mesh with three coordinates and its fields, as .vtu or as legacy .vtk by the suffix of `path`.

    Cells must have their nodes in VTK's order. Those without a `plain_cell_type` must be Lagrange cells.
    """
    format_name = Path(path).suffix.lower().removeprefix(".")
    escaped = _xml_name if format_name == "vtu" else _legacy_name
    mesh = snapshot.mesh
    cells = [
        (plain_cell_type(cell_block) or _LAGRANGE_TYPES[cell_block.shape], cell_block.nodes)
        for cell_block in mesh.cell_blocks
    ]
    point_data = {escaped(name): values for name, values in snapshot.values.items()}
    cell_data = {
        escaped(name): [values[cell_block.ids] for cell_block in mesh.cell_blocks]
        for name, values in mesh.cell_data.items()
        if cells
    }
    with replacing(path) as scratch:
        write_with_meshio(format_name, scratch, mesh.points, cells, point_data, cell_data)


def plain_cell_type(cell_block: CellBlock) -> str | None:
    """meshio's name for linear cells, and for the quadratic ones that are written as they were read. Else None."""
    if cell_block.size == len(reference_corners(cell_block.shape, cell_block.size)):
        return cell_block.shape
    if (cell_block.shape, cell_block.size) in _QUADRATIC_CELLS:
        return f"{cell_block.shape}{cell_block.size}"
    return None


def _xml_name(name: str) -> str:
    """A field's name as the ASCII text of an XML attribute. meshio escapes nothing."""
    return escape(_printable(name)).encode("ascii", "xmlcharrefreplace").decode()


def _legacy_name(name: str) -> str:
    """A field's name as the one word that a legacy file allows. VTK decodes %20 and the like."""
    return quote(_printable(name), safe="[]@")


def _printable(name: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in name)


def check_solution_path(path: PathLike) -> None:
    """Refuse a path that `write_solution` would refuse."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"The path must be a text or a Path, not {type(path).__name__}.")
    if Path(path).suffix.lower() != ".vtu":
        raise FileError(f"{path}: a solution is written as VTU. End the name in .vtu.")


def write_solution(u: FEFunction | CellFunction, path: PathLike) -> None:
    """Write u as the field "u", exactly. A solved displacement gets three components, for ParaView to warp by.

    A value on each cell becomes cell data. Any other field that jumps gives each cell points of its own.
    """
    if not isinstance(u, FEFunction | CellFunction):
        raise InputError(f"write_solution takes a finite-element function and then a path, not {type(u).__name__}.")
    check_solution_path(path)
    write_snapshot(path, _by_cells(u) if isinstance(u, CellFunction) else _on_shared_nodes(u))


def _by_cells(u: CellFunction) -> Snapshot:
    points, cell_blocks, values = lagrange_cells(u, shares_nodes=u.degree == 0 or not u.jumps.any())
    points = _in_3d(points, axes_of(u.mesh))
    if u.degree == 0:
        return Snapshot(RawMesh(points, cell_blocks, cell_data={"u": u.values}), {})
    return Snapshot(RawMesh(points, cell_blocks), {"u": values})


def _on_shared_nodes(u: FEFunction) -> Snapshot:
    mesh = u.mesh
    if mesh.dim > 3:
        raise InputError(f"VTU files hold up to three dimensions, not {mesh.dim}.")
    lattice = simplex_nodes(mesh.dim + 1, u.degree)
    nodes = _shared_node_numbers(Space(mesh, u.degree), lattice)

    # Each node is evaluated in the first cell that has it.
    _, first_uses = np.unique(nodes, return_index=True)
    cells, local_nodes = np.divmod(first_uses, len(lattice))
    barycentric = lattice[local_nodes] / u.degree
    axes = axes_of(mesh)
    points = _in_3d(points_in_cells(mesh, cells, barycentric), axes)
    values = u.evaluate(cells, barycentric)
    is_displacement = u.names == tuple(f"u{axis}" for axis in axes)
    if is_displacement:
        values = _in_3d(values, axes)

    lagrange_mesh = RawMesh(points, numbered_blocks([(SIMPLICES[mesh.dim], nodes)]))
    return Snapshot(lagrange_mesh, {"u": values})


def _in_3d(vectors: Floats, axes: str) -> Floats:
    """(n, 3): vectors (n, d) whose components lie along `axes`, such as "xz", with zeros along the others."""
    return vectors @ np.eye(3)[["xyz".index(axis) for axis in axes]]


def _shared_node_numbers(space: Space, lattice: Ints) -> Ints:
    """(cells, nodes): a number for each row of `lattice` in each cell, on which neighbouring cells agree.

    The node α / degree gets the number of the unknown whose Bernstein polynomial has the exponents α.
    """
    (group,) = space.degree_groups
    # The hats have exponents of sum 1. Times the degree, they are the corners of the lattice.
    exponents = group.exponents * (space.degree // group.exponents.sum(axis=1, keepdims=True))
    # A row of exponents is looked up by reading it as the digits of one number.
    place_values = (space.degree + 1) ** np.arange(lattice.shape[1])
    column_by_key = np.zeros(place_values[-1] * space.degree + 1, np.int64)
    column_by_key[exponents @ place_values] = np.arange(len(lattice))
    # The space takes the corners of each cell in rising order, and the lattice in the mesh's order.
    corner_ranks = np.argsort(space.faces.order)
    keys = place_values[corner_ranks] @ lattice.T
    return np.take_along_axis(group.unknowns, column_by_key[keys], axis=1)
