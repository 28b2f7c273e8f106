"""The other formats of meshio, through each one's own reader: `meshio.read` prints and ends the process."""

import io
import re
from pathlib import Path
from typing import Any

from meshio import _helpers

from fem2relu.errors import FileError
from fem2relu.io.formats.from_meshio import snapshot_of
from fem2relu.io.meshes.contents import Contents
from fem2relu.io.reading import check_file, check_last_number, explained, mapped, truncated

#: These readers wait for ever at the end of a truncated file, and take a stream of text or of bytes.
_TEXT_STREAMS, _BYTE_STREAMS = ("tecplot", "off"), ("mdpa", "ply", "ansys")
_LAST_WORDS = {"permas": b"$fin", "stl": b"endsolid"}


def read(path: Path, kind: str = "") -> Contents:
    kind = kind or _helpers._filetypes_from_path(path)[0]
    reader, sources = _helpers.reader_map[kind], ()
    if kind == "tetgen":
        sources = _tetgen_pair(path)
    with mapped(path) as data:
        tail, is_text = data[-100:], data[-1000:].isascii() and b"\0" not in data[-1000:]
        if is_text and _LAST_WORDS.get(kind, b"") not in data[-1000:].lower():
            raise truncated(f"{_LAST_WORDS[kind].decode()} is missing")
        faces = re.search(rb"element face (\d+)", data[:10_000]) if kind == "ply" else None
        if kind == "tecplot" and len(re.findall(rb"\n\s*ZONE\b", data, re.IGNORECASE)) > 1:
            raise FileError("there are several zones. Write each to a file of its own, or save as .vtu in ParaView.")
    if kind in _TEXT_STREAMS + _BYTE_STREAMS:
        with _Bytes(io.FileIO(path)) as stream:
            mesh = reader(stream if kind in _BYTE_STREAMS else _Text(stream, "utf-8-sig", "replace"))
    else:
        mesh = reader(str(path))
    if faces and int(faces[1]) != sum(map(len, mesh.cells)):
        raise truncated("some of its faces are missing")
    if is_text:
        check_last_number(tail.decode(), *[] if mesh.point_data else [len(mesh.points)])
    return Contents.of(snapshot_of(mesh))._replace(sources=sources)


def _tetgen_pair(path: Path) -> Any:
    pair = path.with_suffix(".node"), path.with_suffix(".ele")
    for file in pair:
        with explained(file):
            check_file(file)
            with mapped(file) as data:
                if not re.search(rb"^[ \t]*\d", data, re.MULTILINE):
                    raise truncated("it has only comments")
    return pair


class _Impatient:
    """A stream that raises once it has been read at its end many times."""

    _empty_reads = 0

    def read(self, *size: Any) -> Any:
        return self._counted(super().read(*size))  # type: ignore[misc]

    def readline(self, *size: Any) -> Any:
        return self._counted(super().readline(*size))  # type: ignore[misc]

    def _counted(self, data: Any) -> Any:
        self._empty_reads = 0 if data else self._empty_reads + 1
        if self._empty_reads > 100:
            raise truncated("it ends inside a table")
        return data


class _Bytes(_Impatient, io.BufferedReader):
    pass


class _Text(_Impatient, io.TextIOWrapper):
    pass
