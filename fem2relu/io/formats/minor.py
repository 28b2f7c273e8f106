"""The formats that are taken as meshio reads them, with checks for the files that it misreads or hangs on."""

import io
import mmap
import re
from pathlib import Path
from typing import TypeVar

from fem2relu.errors import Fem2ReluError, FileError
from fem2relu.io.contents.fields import FileContents
from fem2relu.io.formats.declared import check_count
from fem2relu.io.formats.from_meshio import meshio_contents
from fem2relu.io.formats.meshio_adapter import MeshioMesh, meshio_complaints, read_with_meshio
from fem2relu.io.reading import check_size, mapped, text_of, truncated
from fem2relu.support.text import listed

#: The part of each format that meshio reads. A file that it fails on may well be valid, so the error says this.
_SCOPES = {
    "ansys": "Fluent meshes that list the nodes of each cell",
    "avsucd": "AVS UCD text of one step with linear cells",
    "cgns": "the CGNS files of tetrahedra that meshio writes",
    "flac3d": "FLAC3D grids of the usual zones and faces",
    "h5m": "MOAB files of edges, triangles and tetrahedra",
    "hmf": "the HMF files that meshio writes",
    "obj": "OBJ files with as many normals and texture points as vertices, or none",
    "off": "OFF text of triangles without colours",
    "permas": "PERMAS files with single blanks between numbers, and no comments within tables",
    "ply": "PLY files of vertices and faces",
    "stl": "STL files of triangles",
    "ugrid": "UGRID files whose names tell their encoding, as in wing.b8.ugrid",
}
#: What meshio would misread or take too much memory for, and the way out.
_MISREAD = {
    # Section 13 holds faces. meshio writes the nodes of each cell instead, which Fluent never does.
    "ansys": (rb"\((?:20|30)?13\s*\(", "Fluent's cells are given by their faces. Export the mesh as .vtu or .inp."),
    # It makes a table as long as the largest number of a zone or face.
    "flac3d": (
        rb"\n[ \t]*[ZF]\w*[ \t]+\w+[ \t]+\d{9}",
        "zones with numbers of nine digits are not read. Renumber them.",
    ),
    "obj": (rb"\nf[ \t][^\n#]*-\d", "vertices are counted from the end. Export the file with absolute indices."),
    "permas": (rb"(?is)\n\$COOR.*\n\$COOR", "there are several $COOR tables. Join them."),
}
#: The counts that meshio takes memory for. Those of Fluent are hexadecimal.
_COUNTS = {
    "ansys": rb"\((?:20|30)?1[02]\s*\(\s*\w+\s+\w+\s+([\da-fA-F]+)",
    "avsucd": rb"\A(?:\s*#.*\n)*\s*(\d+)\s+(\d+)",
    "off": rb"OFF(?:\s*#.*\n)*\s*(\d+)\s+(\d+)",
    "ply": rb"element +\w+ +(\d+)",
    "ugrid": rb"\A" + rb"\s*(\d+)\s" * 7,
}
#: The readers that loop for ever at the end of a truncated file, by the kind of stream that they take.
_READ_TEXT_STREAMS = ("off",)
_READ_BYTE_STREAMS = ("ply", "ansys")
#: The formats whose faces need not be convex. meshio calls any with four corners a quad.
_OF_POLYGONS = ("obj", "off", "ply")
#: The keywords that end the text files of these formats.
_LAST_KEYWORDS = {"permas": b"$fin", "stl": b"endsolid"}
#: A set of PERMAS, up to the next keyword. The group is its first line.
_PERMAS_SET = re.compile(r"^[ \t]*\$((?:NSET|ESET|SFSET|SURFACE)\b.*)[^$]*", re.IGNORECASE | re.MULTILINE)

# Enough of a file's end to tell text from binary data, and to hold its last keyword.
_TAIL_BYTES = 1000
# Enough of a file to hold its header.
_HEADER_BYTES = 10_000
# A reader that finishes looks at the end of the file only a few times.
_MOST_EMPTY_READS = 100

_Data = TypeVar("_Data", str, bytes)


def read(path: Path, format_name: str) -> FileContents:
    """The contents of a file in the format that meshio's package `format_name` reads."""
    with mapped(path) as data:
        _check(data, format_name)
        header = data[:_HEADER_BYTES]
    try:
        with meshio_complaints() as complaints:
            mesh = _parsed(path, format_name)
        if format_name in _OF_POLYGONS:
            for cells in mesh.cells:
                cells.type = "polygon" if cells.type == "quad" else cells.type
        contents = meshio_contents(mesh)
    except (Fem2ReluError, MemoryError, PermissionError):
        raise
    except Exception as error:
        raise _out_of_scope(format_name) from error
    # Whole numbers past 64 bits come as Python's objects.
    if contents.text_arrays:
        raise _out_of_scope(format_name)
    if format_name == "ply" and (declared := re.search(rb"element face (\d+)", header)):
        check_count("faces", int(declared[1]), sum(len(cells.data) for cells in mesh.cells))
    notes = [f"meshio, which read the file, said: {complaint}" for complaint in complaints]
    if format_name == "permas" and (sets := _PERMAS_SET.findall(text_of(path))):
        notes.append(f"Left out the sets, which are not read from PERMAS files: {listed(map(str.strip, sets))}.")
    return contents.with_notes(*notes)


def _check(data: mmap.mmap, format_name: str) -> None:
    """Refuse a file that is cut off, that declares more than it can hold, or that meshio would misread."""
    tail = data[-_TAIL_BYTES:]
    last_keyword = _LAST_KEYWORDS.get(format_name)
    if last_keyword and tail.isascii() and b"\0" not in tail and last_keyword not in tail.lower():
        raise truncated(f"{last_keyword.decode()} is missing")
    if format_name in _COUNTS:
        words = [word for found in re.finditer(_COUNTS[format_name], data) for word in found.groups()]
        count = max((int(word, 16 if format_name == "ansys" else 10) for word in words), default=0)
        check_size(cells=count)
        if count > len(data):
            raise truncated(f"it declares {count:,} points or cells, but is far too small to hold them")
    if format_name in _MISREAD and re.search(_MISREAD[format_name][0], data):
        raise FileError(_MISREAD[format_name][1])


def _out_of_scope(format_name: str) -> FileError:
    return FileError(
        f"of this format, only {_SCOPES[format_name]} can be read. This file is of another kind, or it is cut off. "
        "Export the mesh as .vtu or as gmsh's .msh."
    )


def _parsed(path: Path, format_name: str) -> MeshioMesh:
    """meshio's mesh. The readers that could hang are given a stream that stops them."""
    if format_name == "permas":
        # meshio keeps no set, and fails on most.
        return read_with_meshio(format_name, io.StringIO(_PERMAS_SET.sub("", text_of(path))))
    if format_name in _READ_BYTE_STREAMS:
        with _EndGuardedBytes(io.FileIO(path)) as stream:
            return read_with_meshio(format_name, stream)
    if format_name in _READ_TEXT_STREAMS:
        with _EndGuardedText(path.open("rb"), encoding="utf-8-sig", errors="replace") as text_stream:
            return read_with_meshio(format_name, text_stream)
    return read_with_meshio(format_name, str(path))


class _EndGuard:
    """Makes a stream raise once it has been read at its end many times in a row."""

    _empty_reads = 0

    def _counted(self, data: _Data) -> _Data:
        self._empty_reads = 0 if data else self._empty_reads + 1
        if self._empty_reads > _MOST_EMPTY_READS:
            raise truncated("it ends inside a table")
        return data


class _EndGuardedBytes(_EndGuard, io.BufferedReader):
    def read(self, size: int | None = -1, /) -> bytes:
        return self._counted(super().read(size))

    def readline(self, size: int | None = -1, /) -> bytes:
        return self._counted(super().readline(size))


class _EndGuardedText(_EndGuard, io.TextIOWrapper):
    def read(self, size: int | None = -1, /) -> str:
        return self._counted(super().read(size))

    def readline(self, size: int = -1, /) -> str:  # type: ignore[override]  # as in TextIOWrapper itself
        return self._counted(super().readline(size))
