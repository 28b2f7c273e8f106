"""Legacy .vtk files. Those that meshio cannot read whole go to VTK."""

import re
from dataclasses import replace
from math import prod
from pathlib import Path
from urllib.parse import unquote

import meshio

from fem2relu.errors import FileError
from fem2relu.io.formats import vtk_own
from fem2relu.io.formats.from_meshio import snapshot_of
from fem2relu.io.meshes.contents import Contents, Snapshot
from fem2relu.io.reading import check_last_number, check_size, mapped, meshio_complaints, truncated

_LAST_HEADER = re.compile(
    rb"\n((?:LOOKUP_TABLE|SCALARS|VECTORS|NORMALS|TENSORS|POINTS|OFFSETS|CONNECTIVITY) [ -~]*"
    rb"|\S+ \d+ [1-9]\d* [a-z]\w*)(?<!inf)(?<!nan)\s*\Z"
)


def read(path: Path) -> Contents:
    return Contents.of(snapshot(path))


def snapshot(path: Path) -> Snapshot:
    cells = _declared_cells(path)
    try:
        with meshio_complaints() as complaints:
            mesh = meshio.vtk.read(path)
        if complaints or cells not in (None, sum(map(len, mesh.cells))):
            raise ValueError(*complaints or ["some cells are missing"])
    except MemoryError:
        raise
    except Exception as error:
        return vtk_own.snapshot(path, f"this file, which is truncated or more than meshio reads ({error}),")
    raw, values = snapshot_of(mesh)
    cell_data = {unquote(name): array for name, array in raw.cell_data.items()}
    return Snapshot(replace(raw, cell_data=cell_data), {unquote(name): array for name, array in values.items()})


def _declared_cells(path: Path) -> int | None:
    """The number of cells of an unstructured grid, once the file's counts and its end are in order."""
    with mapped(path) as data:
        if not data[:100].startswith(b"# vtk DataFile"):
            raise FileError("the first line is not '# vtk DataFile Version'. Remove a byte order mark or other text.")
        pattern = rb"\n(POINTS|CELL_TYPES|DIMENSIONS|POINT_DATA)((?: +\d+)+)"
        counts = {key.decode(): prod(map(int, numbers.split())) for key, numbers in re.findall(pattern, data)}
        check_size(points=counts.get("POINTS", counts.get("DIMENSIONS", 0)), cells=counts.get("CELL_TYPES", 0))
        # Where an array's header is the last line, VTK returns whatever was in its memory.
        if header := _LAST_HEADER.search(data[-300:]):
            raise truncated(f"it ends in {header[1].decode(errors='replace')!r}")
        if "POINT_DATA" in counts and re.search(rb"\n\s*ASCII", data[:1000], re.IGNORECASE):
            check_last_number(data[-100:].decode(errors="replace"))
    return counts.get("CELL_TYPES")
