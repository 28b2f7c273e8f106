"""The mesh of an Exodus II file: its blocks of elements, and its sets of sides, nodes and elements."""

import re
from typing import NamedTuple

import numpy as np
from netCDF4 import Dataset

from fem2relu.errors import FileError
from fem2relu.geometry.cell_blocks import CellBlock
from fem2relu.geometry.reference_cells import SIDES
from fem2relu.geometry.topology import first_equal
from fem2relu.io.contents.markers import CellSides, with_sides
from fem2relu.io.contents.raw_mesh import PhysicalGroup, Polyhedra, RawMesh, Stored
from fem2relu.io.formats.declared import check_corners
from fem2relu.io.formats.file_numbers import FileNumbers
from fem2relu.io.formats.vtk_cells import polygon_blocks
from fem2relu.io.formats.vtk_polyhedra import lists_with_ends
from fem2relu.support.arrays import Ints
from fem2relu.support.ragged import Ragged
from fem2relu.support.text import counted

#: The shape of the elements whose type starts with each pattern. The first match counts.
_SHAPES = {
    "SPH|CIR": "vertex",
    "BAR|BEA|TRU|EDG|ROD|LINE|SPRING": "line",
    "TRI": "triangle",
    "QUA": "quad",
    "TET": "tetra",
    "PYR": "pyramid",
    "WED": "wedge",
    "HEX": "hexahedron",
}
#: The shape of a shell, by its number of nodes. In a plane, one of three nodes is a line.
_SHELL_SHAPES = {2: "line", 3: "triangle", 6: "triangle", 7: "triangle", 4: "quad", 8: "quad", 9: "quad"}


class _ElementBlock(NamedTuple):
    #: In capitals.
    element_type: str
    ids: Ints
    #: One, or for polygons one for each size.
    cell_blocks: list[CellBlock]
    polyhedra: Polyhedra | None = None


class _SideSet(NamedTuple):
    group: PhysicalGroup
    #: For each side in the set: the id of its cell, and its number in that cell, from 1.
    ids: Ints
    sides: Ints


def count_of(file: Dataset, dimension: str) -> int:
    """The length of a netCDF dimension. Exodus leaves out those of length 0."""
    return len(file.dimensions.get(dimension, ()))


def _integers(file: Dataset, name: str, default_count: int = 0) -> Ints:
    """An array of integers, or 1 to `default_count` if the file leaves it out."""
    if name not in file.variables:
        return np.arange(default_count) + 1
    return np.ma.getdata(file[name][:]).astype(np.int64)


def names_in(file: Dataset, name: str, default_count: int) -> list[str]:
    """A table of characters as a list of names, or `default_count` empty ones if the file leaves it out."""
    if name not in file.variables:
        return [""] * default_count
    rows = np.ma.filled(file[name][:], b"")
    return [row.tobytes().partition(b"\0")[0].decode(errors="replace").strip() for row in rows]


def _groups(file: Dataset, prefix: str, dimension: str, table: str) -> dict[int, PhysicalGroup]:
    """The name and number of each block or set that is not empty, by the position from 1 that ends its arrays' names.

    `prefix` starts the arrays of names and numbers, `dimension` counts the groups, and `table` lists their members.
    """
    count = count_of(file, dimension)
    names = names_in(file, f"{prefix}_names", count)
    numbers = _integers(file, f"{prefix}_prop1", count).tolist()
    return {
        position: PhysicalGroup(name, number)
        for position, (name, number) in enumerate(zip(names, numbers, strict=False), 1)
        if f"{table}{position}" in file.variables and file[f"{table}{position}"].size
    }


def read_mesh(file: Dataset) -> tuple[RawMesh, dict[int, Ints]]:
    """The mesh, with a group for each block and set. Also the cell ids of each block, by its position from 1."""
    points = _points(file)
    space_dim = count_of(file, "num_dim")
    element_blocks = _groups(file, "eb", "num_el_blk", "connect") | _groups(file, "eb", "num_el_blk", "facconn")
    faces = _faces(file)
    blocks: dict[int, _ElementBlock] = {}
    cell_count = 0
    for position in sorted(element_blocks):
        blocks[position] = _element_block(file, position, cell_count, faces)
        cell_count += len(blocks[position].ids)
    groups = [group._replace(cells=blocks[position].ids) for position, group in sorted(element_blocks.items())]
    for position, group in _groups(file, "ns", "num_node_sets", "node_ns").items():
        groups.append(group._replace(nodes=_integers(file, f"node_ns{position}") - 1))
    node_numbers = _integers(file, "node_num_map", len(points))
    cell_numbers = _integers(file, "elem_num_map", cell_count)
    block_names = {group.label for group in element_blocks.values()}
    for position, group in _groups(file, "els", "num_elem_sets", "elem_els").items():
        # A number means a block, so a set of elements is known by its name alone.
        name = group.name if group.name and group.name not in block_names else f"set_{group.number}"
        ids = _integers(file, f"elem_els{position}") - 1
        groups.append(PhysicalGroup(name, cells=ids[(ids >= 0) & (ids < len(cell_numbers))]))

    side_sets = [
        _SideSet(group, _integers(file, f"elem_ss{position}") - 1, _integers(file, f"side_ss{position}"))
        for position, group in _groups(file, "ss", "num_side_sets", "elem_ss").items()
    ]
    sides: list[CellSides] = []
    shells: list[PhysicalGroup] = []
    for block in blocks.values():
        for cell_block in block.cell_blocks:
            own_sides, own_shells = _sides_in_block(side_sets, cell_block, block.element_type, space_dim)
            sides += own_sides
            shells += own_shells
    polyhedra = Polyhedra.joined([block.polyhedra for block in blocks.values() if block.polyhedra is not None])
    if polyhedra is not None:
        sides += _faces_in_sets(side_sets, polyhedra)
    cell_blocks = [cell_block for block in blocks.values() for cell_block in block.cell_blocks]
    mesh = RawMesh(points, cell_blocks, groups + shells, node_numbers, cell_numbers, polyhedra=polyhedra)
    found = sum(len(own.rows) for own in sides) + sum(len(group.cells) for group in shells)
    if missing := sum(len(side_set.ids) for side_set in side_sets) - found:
        mesh = mesh.with_notes(f"Left out {counted(missing, 'member')} of side sets whose element has no such side.")
    return with_sides(mesh, sides), {position: block.ids for position, block in blocks.items()}


def _element_block(file: Dataset, position: int, first_id: int, faces: Ragged) -> _ElementBlock:
    """The block at a position from 1. Its elements are polyhedra of `faces`, polygons, or of one shape."""
    if f"facconn{position}" in file.variables and f"connect{position}" not in file.variables:
        faces_of_cells = _lists(file, f"facconn{position}", f"ebepecnt{position}")
        ids = first_id + np.arange(faces_of_cells.length)
        return _ElementBlock("NFACED", ids, [], Polyhedra.using(ids, faces_of_cells, faces))
    element_type = file[f"connect{position}"].elem_type.upper()
    if element_type == "NSIDED":
        polygons = _lists(file, f"connect{position}", f"ebepecnt{position}")
        ids = first_id + np.arange(polygons.length)
        return _ElementBlock(element_type, ids, polygon_blocks(polygons, ids))
    nodes = _integers(file, f"connect{position}") - 1
    ids = first_id + np.arange(len(nodes))
    cell_block = CellBlock(_shape(element_type, nodes.shape[-1], count_of(file, "num_dim")), nodes, ids)
    check_corners([cell_block])
    return _ElementBlock(element_type, ids, [cell_block])


def _faces(file: Dataset) -> Ragged:
    """The nodes of the faces of all face blocks, which polyhedra refer to."""
    positions = _groups(file, "fa", "num_fa_blk", "fbconn")
    return Ragged.stacked([Ragged.empty(0), *(_lists(file, f"fbconn{i}", f"fbepecnt{i}") for i in positions)])


def _lists(file: Dataset, name: str, sizes_name: str) -> Ragged:
    """The rows of a table of indices, or the lists of a flat array whose sizes another one gives. They count from 0."""
    items = _integers(file, name) - 1
    sizes = _integers(file, sizes_name) if items.ndim == 1 else np.full(len(items), items.shape[1])
    return lists_with_ends(items.ravel(), np.cumsum(sizes))


def _faces_in_sets(side_sets: list[_SideSet], polyhedra: Polyhedra) -> list[CellSides]:
    """The members of side sets that are faces of polyhedra. Each is given as the whole of a polygon."""
    rows_by_id = FileNumbers(polyhedra.ids)
    members = []
    for group, ids, sides in side_sets:
        rows = rows_by_id.positions(ids)
        exists = (rows >= 0) & (sides > 0) & (sides <= polyhedra.faces_of_cells.sizes[rows])
        faces = polyhedra.faces_of_cells.items[polyhedra.faces_of_cells.starts[rows[exists]] + sides[exists] - 1]
        for cell_block in polygon_blocks(polyhedra.nodes_of_faces.take(faces), ids[exists]):
            members.append(CellSides(group, cell_block, np.arange(len(cell_block.ids)), None))
    return members


def _points(file: Dataset) -> Stored:
    """(points, d), from an array for each coordinate or from one array for all. Missing entries are NaN."""
    columns = [file[name][:] for name in ("coordx", "coordy", "coordz") if name in file.variables]
    return np.ma.filled(np.ma.column_stack(columns) if columns else file["coord"][:].T, np.nan)


def _shape(element_type: str, size: int, space_dim: int) -> str:
    """The shape of the elements of a type in capitals, which have `size` nodes."""
    if element_type.startswith("SHE") and size in _SHELL_SHAPES:
        return "line" if (size, space_dim) == (3, 2) else _SHELL_SHAPES[size]
    for pattern, shape in _SHAPES.items():
        if re.match(pattern, element_type):
            return shape
    raise FileError(f"{element_type} elements are not supported. In ParaView, apply Tetrahedralize, and save as .vtu.")


def _sides_in_block(
    side_sets: list[_SideSet], cell_block: CellBlock, element_type: str, space_dim: int
) -> tuple[list[CellSides], list[PhysicalGroup]]:
    """The members of all side sets in one block: the sides of its cells, and the shells whose faces are in them."""
    rows_by_id = FileNumbers(cell_block.ids)
    own_sets = []
    for group, ids, sides in side_sets:
        in_block = rows_by_id.positions(ids) >= 0
        own_sets.append(_SideSet(group, ids[in_block], sides[in_block]))
    first_side = 3 if _is_shell(cell_block, element_type, space_dim, own_sets) else 1
    edges = [(corner, (corner + 1) % cell_block.size) for corner in range(cell_block.size)]
    corners_of_sides = edges if element_type == "NSIDED" else SIDES.get(cell_block.shape, ())
    cell_sides = [
        CellSides(group, cell_block, rows_by_id.positions(ids[sides == side]), corners)
        for group, ids, sides in own_sets
        for side, corners in enumerate(corners_of_sides, first_side)
    ]
    faces = [group._replace(cells=ids[(sides > 0) & (sides < first_side)]) for group, ids, sides in own_sets]
    # The number of a side set must not pass for that of a block of shells.
    return cell_sides, [
        PhysicalGroup(own.name or f"side_set_{own.number}", cells=own.cells) for own in faces if len(own.cells)
    ]


def _is_shell(cell_block: CellBlock, element_type: str, space_dim: int, side_sets: list[_SideSet]) -> bool:
    """Whether sides 1 and 2 of these cells are their two faces, so that their edges or ends count from 3."""
    if "SHELL" in element_type:
        return True
    if cell_block.shape != "triangle" or element_type == "NSIDED" or space_dim != 3:
        return False
    # Cubit takes a triangle in space for a shell, and libMesh does not. Only the sides in use tell them apart.
    used_sides = {side for side_set in side_sets for side in np.unique(side_set.sides).tolist()}
    if used_sides != {3}:
        return bool(used_sides & {4, 5}) or not used_sides & {1, 2}
    # Side 3 is the first edge of a shell, and else the last. It is the one that lies on the boundary more often.
    first = first_equal(cell_block.nodes[:, SIDES["triangle"]].reshape(-1, 2))
    is_free = (np.bincount(first)[first] == 1).reshape(-1, 3)
    free_counts = is_free[np.concatenate([side_set.ids for side_set in side_sets]) - cell_block.ids[0]].sum(axis=0)
    return bool(free_counts[0] >= free_counts[2])
