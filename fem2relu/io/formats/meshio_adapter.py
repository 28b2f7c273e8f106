"""The only module that touches meshio, and so the only one to check when meshio's version changes.

meshio prints its warnings, and a few entries of its tables are missing or wrong. Patching `meshio` would change it for
every other user in the process. So its source is imported a second time, under a name of our own, and only that copy
is changed.
"""

import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, module_from_spec
from io import IOBase
from pathlib import Path
from types import ModuleType
from typing import Protocol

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
    field_data: dict[str, Stored]
    point_sets: dict[str, Ints]
    cell_sets: dict[str, list[Ints | None]]


# ---- The private copy ----

_COPY = "_fem2relu_meshio"
_importing = threading.Lock()
_complaints: ContextVar[list[str] | None] = ContextVar("complaints", default=None)


def _meshio(name: str) -> ModuleType:
    """A module of the private copy, such as "ply"."""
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
    # It would round the coordinates in a text file to single precision.
    import_module(f"{_COPY}.ugrid._ugrid").file_types["ascii"]["float_type"] = "d"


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
    """The result of one format's own reader, such as that of "ply". `meshio.read` would print and end the process."""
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
