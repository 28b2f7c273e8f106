"""Exodus II, whose arrays netCDF4 reads. meshio would give the first step, and no side sets or block names."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from netCDF4 import Dataset

from fem2relu.errors import FileError
from fem2relu.io.contents.fields import FieldSeries, FileContents, Snapshot
from fem2relu.io.contents.markers import CellSides, with_sides
from fem2relu.io.contents.raw_mesh import CellBlock, PhysicalGroup, RawMesh, Stored, numbered_blocks
from fem2relu.io.contents.reference_cells import SIDES
from fem2relu.io.reading import check_size, truncated
from fem2relu.support.arrays import Ints

#: The shape of the elements whose type starts with each pattern. The first match counts.
_SHAPES = {
    "SPH|CIR": "vertex",
    "BAR|BEA|TRU|EDG|ROD|SHELL2$": "line",
    "TRI|SHELL[36]$": "triangle",
    "QUA|SHE": "quad",
    "TET": "tetra",
    "PYR": "pyramid",
    "WED": "wedge",
    "HEX": "hexahedron",
}

# The netCDF library must not be entered by two threads at once, even for different files.
_netcdf_lock = threading.Lock()


class _SideSet(NamedTuple):
    group: PhysicalGroup
    #: For each side in the set: the id of its cell, and its number in that cell, from 1.
    ids: Ints
    sides: Ints


def read(path: Path) -> FileContents:
    """The mesh with its blocks and sets, and the nodal variables. Their steps are read when they are asked for."""
    _check_length(path)
    with _opened(path) as file:
        check_size(points=_count(file, "num_nodes"), cells=_count(file, "num_elem"))
        mesh = _mesh(file)
        times = tuple(np.ma.filled(file["time_whole"][:], np.nan).tolist()) if "time_whole" in file.variables else ()
        nodal_names = _names(file, "name_nod_var", _count(file, "num_nod_var")) if times else []
        cell_names = _names(file, "name_elem_var", _count(file, "num_elem_var"))

    def load(name: str, variable: int, step: int) -> Snapshot:
        return Snapshot(mesh, {name: _nodal_values(path, variable, step)})

    fields = {}
    for variable, given_name in enumerate(nodal_names):
        name = given_name or f"variable {variable + 1}"
        fields[name] = FieldSeries(components=1, whole_numbers=False, times=times, load=partial(load, name, variable))
    return FileContents(mesh, fields, dict.fromkeys(cell_names, 1))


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
            netcdf_file(path, mmap=True).close()
        elif magic == b"CDF\x05":
            # SciPy does not read this version. From memory, netCDF refuses to read a last entry that is not there.
            with _netcdf_lock, Dataset("memory", memory=path.read_bytes()) as file:
                for variable in file.variables.values():
                    if variable.size:
                        variable[(-1,) * variable.ndim]
    except (ValueError, IndexError, TypeError, OSError, RuntimeError) as error:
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
        if f"{table}{position}" in file.variables
    }


def _mesh(file: Dataset) -> RawMesh:
    """The mesh, with a group for each element block, node set and side set."""
    points = _points(file)
    element_blocks = _groups(file, "eb", "num_el_blk", "connect")
    element_types = [file[f"connect{position}"].elem_type.upper() for position in element_blocks]
    tables = [_integers(file, f"connect{position}") - 1 for position in element_blocks]
    cell_blocks = numbered_blocks(list(zip(map(_shape, element_types), tables, strict=True)))
    groups = [
        group._replace(cells=cell_block.ids)
        for group, cell_block in zip(element_blocks.values(), cell_blocks, strict=True)
    ]
    for position, group in _groups(file, "ns", "num_node_sets", "node_ns").items():
        groups.append(group._replace(nodes=_integers(file, f"node_ns{position}") - 1))
    node_numbers = _integers(file, "node_num_map", len(points))
    cell_numbers = _integers(file, "elem_num_map", sum(map(len, tables)))

    side_sets = [
        _SideSet(group, _integers(file, f"elem_ss{position}") - 1, _integers(file, f"side_ss{position}"))
        for position, group in _groups(file, "ss", "num_side_sets", "elem_ss").items()
    ]
    sides: list[CellSides] = []
    for element_type, cell_block in zip(element_types, cell_blocks, strict=True):
        sides += _sides_in_block(side_sets, cell_block, element_type, _count(file, "num_dim"))
    return with_sides(RawMesh(points, cell_blocks, groups, node_numbers, cell_numbers), sides)


def _points(file: Dataset) -> Stored:
    """(points, d), from an array for each coordinate or from one array for all. Missing entries are NaN."""
    columns = [file[name][:] for name in ("coordx", "coordy", "coordz") if name in file.variables]
    return np.ma.filled(np.ma.column_stack(columns) if columns else file["coord"][:].T, np.nan)


def _shape(element_type: str) -> str:
    for pattern, shape in _SHAPES.items():
        if re.match(pattern, element_type):
            return shape
    raise FileError(f"{element_type} elements are not supported. In ParaView, apply Tetrahedralize, and save as .vtu.")


def _sides_in_block(
    side_sets: list[_SideSet], cell_block: CellBlock, element_type: str, space_dim: int
) -> Iterator[CellSides]:
    """The members of all side sets that are sides of the cells of one block."""
    first_id, last_id = cell_block.ids[0], cell_block.ids[-1]
    own_sets = []
    for group, ids, sides in side_sets:
        in_block = (ids >= first_id) & (ids <= last_id)
        own_sets.append(_SideSet(group, ids[in_block], sides[in_block]))
    used_sides = {side for side_set in own_sets for side in np.unique(side_set.sides).tolist()}
    first_side = 3 if _is_shell(cell_block, element_type, space_dim, used_sides) else 1
    for group, ids, sides in own_sets:
        for side, corners in enumerate(SIDES.get(cell_block.shape, ()), first_side):
            yield CellSides(group, cell_block, ids[sides == side] - first_id, corners)


def _is_shell(cell_block: CellBlock, element_type: str, space_dim: int, used_sides: set[int]) -> bool:
    """Whether sides 1 and 2 of these cells are their two faces, so that their edges count from 3."""
    if cell_block.dim != 2:
        return False
    if "SHELL" in element_type:
        return True
    # Cubit takes a triangle in space for a shell, and libMesh does not. Only the numbers in use tell them apart.
    if cell_block.shape == "triangle" and space_dim == 3:
        return bool(used_sides & {4, 5}) or not used_sides & {1, 2}
    return False
