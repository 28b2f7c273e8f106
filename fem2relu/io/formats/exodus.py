"""Exodus II, whose arrays netCDF4 reads. meshio would give the first step, and no side sets or block names."""

import io
import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from math import prod
from pathlib import Path
from typing import NamedTuple

import numpy as np
from netCDF4 import Dataset

from fem2relu.errors import FileError
from fem2relu.geometry.cell_blocks import CellBlock, numbered_blocks
from fem2relu.geometry.reference_cells import SIDES
from fem2relu.geometry.topology import first_equal
from fem2relu.io.contents.field_names import ON_CELLS, distinct_names
from fem2relu.io.contents.fields import FieldSeries, FileContents, Snapshot
from fem2relu.io.contents.markers import CellSides, with_sides
from fem2relu.io.contents.raw_mesh import PhysicalGroup, RawMesh, Stored
from fem2relu.io.formats.declared import check_corners, check_stored
from fem2relu.io.formats.node_sets import with_node_sets_apart
from fem2relu.io.reading import check_size, truncated
from fem2relu.support.arrays import Ints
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

# The netCDF library must not be entered by two threads at once, even for different files.
_netcdf_lock = threading.Lock()


class _SideSet(NamedTuple):
    group: PhysicalGroup
    #: For each side in the set: the id of its cell, and its number in that cell, from 1.
    ids: Ints
    sides: Ints


class _BoundedReads(io.BufferedReader):
    """Takes no more memory for a read than the file has bytes, whatever length a damaged header asks for."""

    def read(self, size: int | None = -1, /) -> bytes:
        return super().read(size and min(size, os.fstat(self.fileno()).st_size))


def read(path: Path) -> FileContents:
    """The mesh with its blocks and sets, and the nodal variables. Their steps are read when they are asked for."""
    _check_length(path)
    with _opened(path) as file:
        check_size(points=_count(file, "num_nodes"), cells=_count(file, "num_elem"))
        for variable in file.variables.values():
            # Of a variable through time, one step is read.
            shape = variable.shape[variable.dimensions[:1] == ("time_step",) :]
            check_stored(path, prod(shape) * np.dtype(variable.dtype).itemsize)
        check_stored(path, _count(file, "time_step") * np.dtype(float).itemsize)
        mesh = with_node_sets_apart(_mesh(file))
        times = tuple(np.ma.filled(file["time_whole"][:], np.nan).tolist()) if "time_whole" in file.variables else ()
        nodal_names = _names(file, "name_nod_var", _count(file, "num_nod_var")) if times else []
        cell_names = _names(file, "name_elem_var", _count(file, "num_elem_var"))

    def load(name: str, variable: int, step: int) -> Snapshot:
        return Snapshot(mesh, {name: _nodal_values(path, variable, step)})

    # Exodus cuts names to 32 characters by default, which can make them equal.
    names = distinct_names(name or f"variable {index}" for index, name in enumerate(nodal_names, 1))
    fields = {
        name: FieldSeries(components=1, whole_numbers=False, times=times, load=partial(load, name, index))
        for index, name in enumerate(names)
    }
    return FileContents(
        mesh,
        fields
        | {name + ON_CELLS: FieldSeries.unusable(f"{name!r} is given per cell.", 1, "cells") for name in cell_names},
    )


@contextmanager
def _opened(path: Path) -> Iterator[Dataset]:
    # Given a relative name such as "http://...", netCDF would fetch it.
    with _netcdf_lock, Dataset(path.absolute()) as file:
        file.set_auto_chartostring(False)
        yield file


def _check_length(path: Path) -> None:
    """Refuse a classic netCDF file that is cut off. netCDF itself would read zeros past its end."""
    from scipy.io import netcdf_file

    with path.open("rb") as stream:
        magic = stream.read(4)
    try:
        if magic in (b"CDF\x01", b"CDF\x02"):
            # SciPy's reader maps every variable, and so notices.
            with _BoundedReads(io.FileIO(path)) as bounded:
                netcdf_file(bounded, mmap=True).close()
        elif magic == b"CDF\x05":
            # SciPy does not read this version. From memory, netCDF refuses to read a last entry that is not there.
            with _netcdf_lock, Dataset("memory", memory=path.read_bytes()) as file:
                for variable in file.variables.values():
                    if variable.size:
                        variable[(-1,) * variable.ndim]
    except (ValueError, LookupError, TypeError, OSError, RuntimeError) as error:
        raise truncated("it is shorter than its header says") from error


def _nodal_values(path: Path, variable: int, step: int) -> Stored:
    """(points,): one step of the nodal variable at a position from 0. Older files pack all variables into one array."""
    with _opened(path) as file:
        if "vals_nod_var" in file.variables:
            return file["vals_nod_var"][step, variable]
        return file[f"vals_nod_var{variable + 1}"][step]


def _count(file: Dataset, dimension: str) -> int:
    """The length of a netCDF dimension. Exodus leaves out those of length 0."""
    return len(file.dimensions.get(dimension, ()))


def _integers(file: Dataset, name: str, default_count: int = 0) -> Ints:
    """An array of integers, or 1 to `default_count` if the file leaves it out."""
    if name not in file.variables:
        return np.arange(default_count) + 1
    return np.ma.getdata(file[name][:]).astype(np.int64)


def _names(file: Dataset, name: str, default_count: int) -> list[str]:
    """A table of characters as a list of names, or `default_count` empty ones if the file leaves it out."""
    if name not in file.variables:
        return [""] * default_count
    rows = np.ma.filled(file[name][:], b"")
    return [row.tobytes().partition(b"\0")[0].decode(errors="replace").strip() for row in rows]


def _groups(file: Dataset, prefix: str, dimension: str, table: str) -> dict[int, PhysicalGroup]:
    """The name and number of each block or set that is not empty, by the position from 1 that ends its arrays' names.

    `prefix` starts the arrays of names and numbers, `dimension` counts the groups, and `table` lists their members.
    """
    count = _count(file, dimension)
    names = _names(file, f"{prefix}_names", count)
    numbers = _integers(file, f"{prefix}_prop1", count).tolist()
    return {
        position: PhysicalGroup(name, number)
        for position, (name, number) in enumerate(zip(names, numbers, strict=False), 1)
        if f"{table}{position}" in file.variables and file[f"{table}{position}"].size
    }


def _mesh(file: Dataset) -> RawMesh:
    """The mesh, with a group for each element block, node set and side set."""
    points = _points(file)
    element_blocks = _groups(file, "eb", "num_el_blk", "connect")
    element_types = [file[f"connect{position}"].elem_type.upper() for position in element_blocks]
    tables = [_integers(file, f"connect{position}") - 1 for position in element_blocks]
    space_dim = _count(file, "num_dim")
    cell_blocks = numbered_blocks(
        [(_shape(kind, table.shape[-1], space_dim), table) for kind, table in zip(element_types, tables, strict=True)]
    )
    check_corners(cell_blocks)
    groups = [
        group._replace(cells=cell_block.ids)
        for group, cell_block in zip(element_blocks.values(), cell_blocks, strict=True)
    ]
    for position, group in _groups(file, "ns", "num_node_sets", "node_ns").items():
        groups.append(group._replace(nodes=_integers(file, f"node_ns{position}") - 1))
    node_numbers = _integers(file, "node_num_map", len(points))
    cell_numbers = _integers(file, "elem_num_map", sum(map(len, tables)))
    block_names = {group.name or str(group.number) for group in element_blocks.values()}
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
    faces: list[PhysicalGroup] = []
    for element_type, cell_block in zip(element_types, cell_blocks, strict=True):
        own_sides, own_faces = _sides_in_block(side_sets, cell_block, element_type, space_dim)
        sides += own_sides
        faces += own_faces
    mesh = RawMesh(points, cell_blocks, groups + faces, node_numbers, cell_numbers)
    found = sum(len(own.rows) for own in sides) + sum(len(group.cells) for group in faces)
    if missing := sum(len(side_set.ids) for side_set in side_sets) - found:
        mesh = mesh.with_notes(f"Left out {counted(missing, 'member')} of side sets whose element has no such side.")
    return with_sides(mesh, sides)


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
    first_id, last_id = cell_block.ids[0], cell_block.ids[-1]
    own_sets = []
    for group, ids, sides in side_sets:
        in_block = (ids >= first_id) & (ids <= last_id)
        own_sets.append(_SideSet(group, ids[in_block], sides[in_block]))
    first_side = 3 if _is_shell(cell_block, element_type, space_dim, own_sets) else 1
    cell_sides = [
        CellSides(group, cell_block, ids[sides == side] - first_id, corners)
        for group, ids, sides in own_sets
        for side, corners in enumerate(SIDES.get(cell_block.shape, ()), first_side)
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
    if cell_block.shape != "triangle" or space_dim != 3:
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
