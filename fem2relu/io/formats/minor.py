"""The formats that are taken as meshio reads them, with checks for the cut-off files that it misreads or hangs on."""

import io
import re
from pathlib import Path
from typing import TypeVar

from fem2relu.errors import FileError
from fem2relu.io.contents.fields import FileContents
from fem2relu.io.formats.from_meshio import cell_count_of, snapshot_of
from fem2relu.io.formats.meshio_adapter import MeshioMesh, read_with_meshio
from fem2relu.io.reading import check_file, check_last_number, explained, mapped, truncated

#: The readers that loop for ever at the end of a truncated file, by the kind of stream that they take.
_READ_TEXT_STREAMS = ("tecplot", "off")
_READ_BYTE_STREAMS = ("mdpa", "ply", "ansys")
#: The keywords that end the text files of these formats.
_LAST_KEYWORDS = {"permas": b"$fin", "stl": b"endsolid"}

# Enough of a file's end to tell text from binary data, and to hold its last keyword.
_TAIL_BYTES = 1000
# Enough of a PLY file to hold its header.
_HEADER_BYTES = 10_000
# A reader that finishes looks at the end of the file only a few times.
_MOST_EMPTY_READS = 100

_Data = TypeVar("_Data", str, bytes)


def read(path: Path, format_name: str) -> FileContents:
    """The contents of a file in the format that meshio's package `format_name` reads."""
    sources = _tetgen_files(path) if format_name == "tetgen" else []
    with mapped(path) as data:
        header = data[:_HEADER_BYTES]
        tail = data[-_TAIL_BYTES:]
        if format_name == "tecplot" and len(re.findall(rb"\n\s*ZONE\b", data, re.IGNORECASE)) > 1:
            raise FileError("there are several zones. Write each to a file of its own, or save as .vtu in ParaView.")
    is_text = tail.isascii() and b"\0" not in tail
    last_keyword = _LAST_KEYWORDS.get(format_name)
    if is_text and last_keyword and last_keyword not in tail.lower():
        raise truncated(f"{last_keyword.decode()} is missing")

    mesh = _parsed(path, format_name)
    if format_name == "ply":
        declared = re.search(rb"element face (\d+)", header)
        if declared and int(declared[1]) != cell_count_of(mesh):
            raise truncated("some of its faces are missing")
    if is_text and mesh.point_data:
        check_last_number(tail.decode())
    elif is_text:
        # Without fields, the last number is a node of the last cell.
        check_last_number(tail.decode(), largest=len(mesh.points))
    return FileContents.of_snapshot(snapshot_of(mesh), sources)


def _parsed(path: Path, format_name: str) -> MeshioMesh:
    """meshio's mesh. The readers that could hang are given a stream that stops them."""
    if format_name in _READ_BYTE_STREAMS:
        with _EndGuardedBytes(io.FileIO(path)) as stream:
            return read_with_meshio(format_name, stream)
    if format_name in _READ_TEXT_STREAMS:
        with _EndGuardedText(path.open("rb"), encoding="utf-8-sig", errors="replace") as text_stream:
            return read_with_meshio(format_name, text_stream)
    return read_with_meshio(format_name, str(path))


def _tetgen_files(path: Path) -> list[Path]:
    """The .node and .ele files that make one TetGen mesh, once both are known to hold a table."""
    files = [path.with_suffix(".node"), path.with_suffix(".ele")]
    for file in files:
        with explained(file):
            check_file(file)
            with mapped(file) as data:
                if not re.search(rb"^[ \t]*\d", data, re.MULTILINE):
                    raise truncated("it has only comments")
    return files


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
