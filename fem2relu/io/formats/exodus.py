"""Exodus II, whose arrays netCDF4 reads. meshio would give the first step, and no side sets or block names."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np

from fem2relu.errors import FileError
from fem2relu.io.meshes.cells import SIDES
from fem2relu.io.meshes.contents import CellBlock, Contents, Part, RawMesh, Series, Snapshot, numbered
from fem2relu.io.meshes.markers import Sides, with_sides
from fem2relu.io.reading import check_size, truncated
from fem2relu.support.arrays import Ints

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


def read(path: Path) -> Contents:
    _check_length(path)
    with _opened(path) as file:
        check_size(points=_count(file, "num_nodes"), cells=_count(file, "num_elem"))
        mesh = _mesh(file)
        times = tuple(np.ma.filled(file["time_whole"][:], np.nan).tolist()) if "time_whole" in file.variables else ()
        names = _names(file, "name_nod_var", _count(file, "num_nod_var")) if times else []
        by_cell = _names(file, "name_elem_var", _count(file, "num_elem_var"))

    def series(index: int, name: str) -> Series:
        def load(step: int) -> Snapshot:
            with _opened(path) as file:
                packed = "vals_nod_var" in file.variables
                values = file["vals_nod_var"][step, index] if packed else file[f"vals_nod_var{index + 1}"][step]
            return Snapshot(mesh, {name: values})

        return Series(1, False, times, load)

    names = [name or f"variable {index + 1}" for index, name in enumerate(names)]
    return Contents(mesh, {name: series(index, name) for index, name in enumerate(names)}, dict.fromkeys(by_cell, 1))


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    # Given a relative name such as "http://...", netCDF would fetch it.
    with netCDF4.Dataset(path.absolute()) as file:
        file.set_auto_chartostring(False)
        yield file


def _check_length(path: Path) -> None:
    """netCDF reads zeros past the end of a classic file. SciPy's reader, which maps it, does notice."""
    from scipy.io import netcdf_file

    with path.open("rb") as stream:
        magic = stream.read(4)
    try:
        if magic in (b"CDF\x01", b"CDF\x02"):
            netcdf_file(path, mmap=True).close()
        elif magic == b"CDF\x05":
            # From memory, netCDF refuses to read past the end.
            with netCDF4.Dataset("memory", memory=path.read_bytes()) as file:
                for variable in (variable for variable in file.variables.values() if variable.size):
                    variable[(-1,) * variable.ndim]
    except (ValueError, IndexError, TypeError, OSError, RuntimeError) as error:
        raise truncated("it is shorter than its header says") from error


def _count(file: Any, dimension: str) -> int:
    return len(file.dimensions.get(dimension, ()))


def _numbers(file: Any, name: str, count: int) -> Ints:
    return np.ma.getdata(file[name][:]).astype(np.int64) if name in file.variables else np.arange(count) + 1


def _names(file: Any, name: str, count: int) -> list[str]:
    if name not in file.variables:
        return [""] * count
    rows = np.ma.filled(file[name][:], b"")
    return [row.tobytes().partition(b"\0")[0].decode(errors="replace").strip() for row in rows]


def _sets(file: Any, prefix: str, dimension: str, variable: str) -> Iterator[tuple[int, str, int]]:
    """The position from 1, the name and the number of each block or set that is not empty."""
    count = _count(file, dimension)
    labels = zip(
        _names(file, f"{prefix}_names", count), _numbers(file, f"{prefix}_prop1", count).tolist(), strict=False
    )
    for i, (name, number) in enumerate(labels, 1):
        if f"{variable}{i}" in file.variables:
            yield i, name, number


def _mesh(file: Any) -> RawMesh:
    axes = [f"coord{axis}" for axis in "xyz" if f"coord{axis}" in file.variables]
    points = np.ma.filled(np.ma.column_stack([file[axis][:] for axis in axes]) if axes else file["coord"][:].T, np.nan)
    listed = list(_sets(file, "eb", "num_el_blk", "connect"))
    kinds = [file[f"connect{i}"].elem_type.upper() for i, _, _ in listed]
    tables = [_numbers(file, f"connect{i}", 0) - 1 for i, _, _ in listed]
    blocks = numbered([(_shape(kind), table) for kind, table in zip(kinds, tables, strict=True)])
    parts = [Part(name, number, block.ids) for (_, name, number), block in zip(listed, blocks, strict=True)]
    for i, name, number in _sets(file, "ns", "num_node_sets", "node_ns"):
        parts.append(Part(name, number, nodes=_numbers(file, f"node_ns{i}", 0) - 1))
    numbers = _numbers(file, "node_num_map", len(points)), _numbers(file, "elem_num_map", sum(map(len, tables)))
    return with_sides(RawMesh(points, blocks, parts, *numbers), _sides(file, blocks, kinds))


def _sides(file: Any, blocks: list[CellBlock], kinds: list[str]) -> Iterator[Sides]:
    sets = [
        (Part(name, number), _numbers(file, f"elem_ss{i}", 0) - 1, _numbers(file, f"side_ss{i}", 0))
        for i, name, number in _sets(file, "ss", "num_side_sets", "elem_ss")
    ]
    for kind, block in zip(kinds, blocks, strict=True):
        own = [(ids >= block.ids[0]) & (ids <= block.ids[-1]) for _, ids, _ in sets]
        used = {side for mask, (_, _, sides) in zip(own, sets, strict=True) for side in np.unique(sides[mask])}
        # The first two sides of a shell are its faces. Cubit takes a triangle in space for a shell; libMesh does not.
        in_space = block.shape == "triangle" and _count(file, "num_dim") == 3
        shell = block.dim == 2 and ("SHELL" in kind or (in_space and bool(used & {4, 5} or not used & {1, 2})))
        for mask, (part, ids, sides) in zip(own, sets, strict=True):
            for side, corners in enumerate(SIDES.get(block.shape, ()), 3 if shell else 1):
                yield Sides(part, block, ids[mask & (sides == side)] - block.ids[0], corners)


def _shape(kind: str) -> str:
    for pattern, shape in _SHAPES.items():
        if re.match(pattern, kind):
            return shape
    raise FileError(f"{kind} elements are not supported. In ParaView, apply Tetrahedralize, and save as .vtu.")
