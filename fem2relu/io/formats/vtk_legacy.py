"""Legacy .vtk files. Those that meshio cannot read whole go to the VTK library."""

import re
from dataclasses import replace
from math import prod
from pathlib import Path
from urllib.parse import unquote

from fem2relu.errors import FileError
from fem2relu.io.contents.fields import FileContents, Snapshot
from fem2relu.io.formats.from_meshio import cell_count_of, snapshot_of
from fem2relu.io.formats.meshio_adapter import MeshioMesh, meshio_complaints, read_with_meshio
from fem2relu.io.formats.vtk_library import read_with_vtk
from fem2relu.io.reading import check_last_number, check_size, mapped, truncated

#: A keyword and the counts after it, as in "DIMENSIONS 3 4 5".
_COUNTS = re.compile(rb"\n(POINTS|CELL_TYPES|DIMENSIONS|POINT_DATA)((?: +\d+)+)")
#: The header of an array as the last line: either a keyword, or a field's "name components rows type".
#: A line of data that ends in inf or nan could pass for the second.
_FINAL_HEADER = re.compile(
    rb"\n((?:LOOKUP_TABLE|SCALARS|VECTORS|NORMALS|TENSORS|POINTS|OFFSETS|CONNECTIVITY) [ -~]*"
    rb"|\S+ \d+ [1-9]\d* [a-z]\w*)(?<!inf)(?<!nan)\s*\Z"
)
# VTK allows 256 characters in a title or a name. So these hold the first three lines, and the last line if a header.
_HEAD_BYTES = 1000
_TAIL_BYTES = 300


def read(path: Path) -> FileContents:
    return FileContents.of_snapshot(read_legacy_snapshot(path))


def read_legacy_snapshot(path: Path) -> Snapshot:
    """The mesh and fields of a legacy file."""
    declared_cells = _checked_counts(path).get("CELL_TYPES")
    try:
        mesh = _read_whole(path, declared_cells)
    except MemoryError:
        raise
    except Exception as error:
        return read_with_vtk(path, f"this file, which is truncated or more than meshio reads ({error}),")
    raw, values = snapshot_of(mesh)
    # VTK writes a space in a name as %20.
    cell_data = {unquote(name): array for name, array in raw.cell_data.items()}
    return Snapshot(replace(raw, cell_data=cell_data), {unquote(name): array for name, array in values.items()})


def _read_whole(path: Path, declared_cells: int | None) -> MeshioMesh:
    """meshio's mesh, or an error if it has skipped anything."""
    with meshio_complaints() as complaints:
        mesh = read_with_meshio("vtk", path)
    if complaints:
        raise ValueError(*complaints)
    if declared_cells not in (None, cell_count_of(mesh)):
        raise ValueError("some cells are missing")
    return mesh


def _checked_counts(path: Path) -> dict[str, int]:
    """The count after each keyword of `_COUNTS`, once those and the file's start and end are known to be in order."""
    with mapped(path) as data:
        head = data[:_HEAD_BYTES]
        tail = data[-_TAIL_BYTES:]
        if not head.startswith(b"# vtk DataFile"):
            raise FileError("the first line is not '# vtk DataFile Version'. Remove a byte order mark or other text.")
        counts = {keyword.decode(): prod(map(int, numbers.split())) for keyword, numbers in _COUNTS.findall(data)}
    check_size(points=counts.get("POINTS", counts.get("DIMENSIONS", 0)), cells=counts.get("CELL_TYPES", 0))
    # Where an array's header is the last line, VTK returns whatever was in its memory.
    if header := _FINAL_HEADER.search(tail):
        raise truncated(f"it ends in {header[1].decode(errors='replace')!r}")
    if "POINT_DATA" in counts and re.search(rb"\n\s*ASCII", head, re.IGNORECASE):
        check_last_number(tail.decode(errors="replace"))
    return counts
