"""The only module that touches meshio, and so the only one to check when meshio's version changes.

The readers need two things that meshio's public interface lacks: its parsers for single sections of a file, and a way
to hear its warnings, which it prints. A few of its tables also miss entries. Patching `meshio` would change it for
every other user in the process. So its source is imported a second time, under a name of our own, and only that copy
is changed.
"""

import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, module_from_spec
from io import IOBase
from pathlib import Path
from types import ModuleType
from typing import IO, Protocol
from xml.etree.ElementTree import Element

from fem2relu.io.contents.raw_mesh import Stored
from fem2relu.support.arrays import Ints

#: Blocks of cells, each as meshio's name for their type, such as "triangle6", and their nodes (cells, size).
TypedCells = list[tuple[str, Ints]]


class MeshioCells(Protocol):
    """One block of cells of a `MeshioMesh`."""

    type: str
    data: Ints


class MeshioMesh(Protocol):
    """The attributes of `meshio.Mesh` that are used here. Cell data and cell sets have an array for each block."""

    points: Stored
    cells: list[MeshioCells]
    point_data: dict[str, Stored]
    cell_data: dict[str, list[Stored]]
    point_sets: dict[str, Ints]
    cell_sets: dict[str, list[Ints | None]]


# ---- The private copy ----

_COPY = "_fem2relu_meshio"
_importing = threading.Lock()
_complaints: ContextVar[list[str] | None] = ContextVar("complaints", default=None)


def _meshio(name: str) -> ModuleType:
    """A module of the private copy, such as "gmsh.main"."""
    with _importing:
        _start_copy()
        return import_module(f"{_COPY}.{name}")


@cache
def _start_copy() -> None:
    """Register an empty package with meshio's folder, and change its common modules before any format imports them.

    meshio's modules import each other by relative names, so they stay within the copy. Its __init__.py is not run,
    since that would import every format.
    """
    original = find_spec("meshio")
    if original is None:
        raise ModuleNotFoundError("meshio is not installed", name="meshio")
    spec = ModuleSpec(_COPY, loader=None, is_package=True)
    spec.submodule_search_locations = original.submodule_search_locations
    sys.modules[_COPY] = module_from_spec(spec)
    vars(import_module(f"{_COPY}._common")).update(info=_complain, warn=_complain, error=_complain)
    # meshio parses these cells, but then fails to look up their dimension.
    import_module(f"{_COPY}._mesh").topological_dimension.update(wedge15=3, pyramid13=3, triangle7=2)
    # It lacks only the names of these MED cells.
    med_types = import_module(f"{_COPY}.med._med").med_to_meshio_type
    med_types.update(TR7="triangle7", QU9="quad9", P18="wedge18", H27="hexahedron27")


def _complain(text: str, highlight: bool = True) -> None:
    """Stands in for the functions with which meshio prints."""
    complaints = _complaints.get()
    if complaints is not None:
        complaints.append(text)


@contextmanager
def meshio_complaints() -> Iterator[list[str]]:
    """A list that collects the warnings of the calls that this thread makes meanwhile. Otherwise they are dropped."""
    complaints: list[str] = []
    token = _complaints.set(complaints)
    try:
        yield complaints
    finally:
        _complaints.reset(token)


# ---- Whole files ----


def read_with_meshio(format_name: str, source: str | Path | IOBase) -> MeshioMesh:
    """The result of one format's own reader, such as that of "su2". `meshio.read` would print and end the process."""
    return _meshio(format_name).read(source)


def write_with_meshio(
    format_name: str,
    path: Path,
    points: Stored,
    cells: TypedCells,
    point_data: Mapping[str, Stored],
    cell_data: Mapping[str, list[Stored]],
) -> None:
    """Write a file with one format's own writer. `cell_data` has an array for each block of `cells`."""
    _meshio(format_name).write(path, _meshio("_mesh").Mesh(points, cells, point_data, cell_data))


def read_binary_medit(stream: IO[bytes]) -> MeshioMesh:
    """A .meshb file. The public reader would take it for text unless its name ends in a small b."""
    return _meshio("medit._medit").read_binary_buffer(stream)


def read_med(stream: IOBase) -> tuple[MeshioMesh, dict[int, list[str]], dict[int, list[str]]]:
    """A MED file, the names of the groups of each family of cells, and those of each family of nodes."""
    mesh = _meshio("med").read(stream)
    return mesh, mesh.cell_tags, mesh.point_tags


# ---- Types of cells ----


def typed_cells(cell_blocks: Sequence[MeshioCells]) -> TypedCells:
    return [(cell_block.type, cell_block.data) for cell_block in cell_blocks]


def nodes_per_cell(cell_type: str) -> int | None:
    """The number of nodes of a type of cell, or None if that is unknown or varies."""
    return _meshio("_common").num_nodes_per_cell.get(cell_type)


def vtk_cell_type(number: int) -> str | None:
    """meshio's name for the cells that VTK gives this number, or None."""
    voxel = 11
    return "voxel" if number == voxel else _meshio("_vtk_common").vtk_to_meshio_type.get(number)


def xdmf_cell_type(topology_type: str) -> str | None:
    """meshio's name for the cells of an XDMF TopologyType in any letter case, or "mixed", or None."""
    cell_types = _meshio("xdmf.common").xdmf_to_meshio_type | {"Polygon": "polygon", "Mixed": "mixed"}
    return {name.lower(): cell_type for name, cell_type in cell_types.items()}.get(topology_type.lower())


def xdmf_mixed_cells(numbers: Ints) -> TypedCells:
    """The cells of a Mixed topology, whose `numbers` give each cell's type and then its nodes."""
    return typed_cells(_meshio("xdmf.common").translate_mixed_cells(numbers))


# ---- Parts of files ----


def vtu_array(item: Element, compressor: str | None, header_type: str, byte_order: str | None) -> Stored:
    """The numbers in a DataArray element of format "ascii" or "binary". The rest are attributes of the file's root."""
    reader_class = _meshio("vtu._vtu").VtuReader
    # The constructor would parse a whole file.
    reader = reader_class.__new__(reader_class)
    reader.compression = compressor
    reader.header_type = header_type
    reader.byte_order = byte_order
    return reader.read_data(item)


def vtu_number_size(number_type: str) -> int:
    """The bytes of one number of a type such as "UInt32"."""
    return _meshio("vtu._vtu").vtu_to_numpy_type[number_type].itemsize
