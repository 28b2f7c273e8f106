"""Each kind of file that a command writes, and the mark in its contents by which it is known again."""

import re
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from fem2relu.cli import unmarked_outputs
from fem2relu.cli.unmarked_outputs import UnmarkedForm

# A mark lies within this many bytes of one end of its file. The header of a table of many outputs comes before it.
_END_BYTES = 1 << 20


class OutputKind(NamedTuple):
    #: As in "this file is no network".
    name: str
    #: Whether the first and the last bytes of a file, joined, show the mark.
    is_marked: Callable[[bytes], object]
    #: Turns the bytes of a new file into those with the mark. None if its writer has put the mark in.
    with_mark: Callable[[bytes], bytes] | None = None
    #: None if this kind has always had its mark.
    unmarked: UnmarkedForm | None = None


def output_kind(command: str, path: Path) -> OutputKind:
    """What a command, such as "eval", writes under this name."""
    by_suffix, otherwise = _KINDS[command]
    return by_suffix.get(path.suffix.lower(), otherwise)


def file_ends(path: Path) -> bytes:
    """The bytes of a file, less the middle of a long one."""
    with path.open("rb") as file:
        start = file.read(_END_BYTES)
        file.seek(max(len(start), path.stat().st_size - _END_BYTES))
        return start + file.read()


def _starts_with(pattern: bytes) -> Callable[[bytes], object]:
    return re.compile(pattern, re.DOTALL).match


def _is_marked_table(ends: bytes) -> bool:
    from fem2relu.io.result_table import is_marked_table

    return is_marked_table(ends)


def _is_marked_array(ends: bytes) -> bool:
    from fem2relu.io.result_table import is_marked_array

    return is_marked_array(ends)


def _xml_kind(name: str, root: str, command: str, unmarked: UnmarkedForm) -> OutputKind:
    """An XML file, with a comment after its `root` element."""
    comment = f"<!-- written by fem2relu {command} -->\n"
    ending = f"</{root}>\n{comment}".encode()
    return OutputKind(
        name,
        lambda ends: ends.replace(b"\r", b"").endswith(ending),
        lambda data: data.rstrip() + b"\n" + comment.encode(),
        unmarked,
    )


_VTK_TITLE = b"written by fem2relu eval"
_PICTURE = "picture that fem2relu drew"
_PICTURE_MARK = b"written by fem2relu plot"
_PDF_END = b"%" + _PICTURE_MARK + b"\nstartxref"
# The signature and the IHDR chunk of a PNG file come first, and so do the signature and the JFIF segment of a JPEG.
_PNG_HEADER_BYTES = 33
_JPEG_HEADER_BYTES = 20


def _with_vtk_title(data: bytes) -> bytes:
    """The second line of a legacy file is free text."""
    version, _, rest = data.split(b"\n", 2)
    return b"\n".join([version, _VTK_TITLE, rest])


def _with_pdf_comment(data: bytes) -> bytes:
    """A comment before the last keyword moves no object, so the table of their places stays right."""
    before, _, after = data.rpartition(b"startxref")
    return before + _PDF_END + after


def _raster_kind(insertion: bytes, position: int) -> OutputKind:
    """A picture that gets `insertion` after its first `position` bytes."""
    return OutputKind(
        _PICTURE,
        lambda ends: ends.startswith(insertion, position),
        lambda data: data[:position] + insertion + data[position:],
        unmarked_outputs.RASTER,
    )


def _png_chunk(chunk_type: bytes, contents: bytes) -> bytes:
    return len(contents).to_bytes(4) + chunk_type + contents + zlib.crc32(chunk_type + contents).to_bytes(4)


def _jpeg_comment(text: bytes) -> bytes:
    """The length of a segment counts its own two bytes."""
    return b"\xff\xfe" + (len(text) + 2).to_bytes(2) + text


# A network that is cut off or damaged is still known, so that it can be compiled again.
_NETWORK = OutputKind("network that fem2relu saved", _starts_with(rb'.{8}\{"__metadata__":\{"fem2relu":'))
_SOLUTION = _xml_kind("solution that fem2relu solve saved", "VTKFile", "solve", unmarked_outputs.SOLUTION)

_TABLE = OutputKind("table that fem2relu eval wrote", _is_marked_table, unmarked=unmarked_outputs.TABLE)
_ARRAY = OutputKind("array that fem2relu eval wrote", _is_marked_array, unmarked=unmarked_outputs.ARRAY)
_VTU_COPY = _xml_kind("mesh that fem2relu eval wrote", "VTKFile", "eval", unmarked_outputs.MESH_COPY)
_VTK_COPY = _VTU_COPY._replace(is_marked=_starts_with(rb"# vtk [^\n]*\n" + _VTK_TITLE), with_mark=_with_vtk_title)

# The version of the format, and then the name of the producer, as fields of a protocol buffer.
_ONNX = OutputKind("model that fem2relu exported", _starts_with(rb"\x08.\x12\x08fem2relu"))
_C = OutputKind("C file that fem2relu exported", _starts_with(rb"/\* [^\n]* written by fem2relu export"))
_VNNLIB = OutputKind(
    "property that fem2relu exported", _starts_with(rb"(;[^\n]*\n)*; The exact m..imum is [^\n]* The answer is ")
)

_PNG = _raster_kind(_png_chunk(b"tEXt", b"Source\0" + _PICTURE_MARK), _PNG_HEADER_BYTES)
_JPEG = _raster_kind(_jpeg_comment(_PICTURE_MARK), _JPEG_HEADER_BYTES)
_SVG = _xml_kind(_PICTURE, "svg", "plot", unmarked_outputs.VECTOR_PICTURE)
# An editor of PDF files appends to them, so the mark counts only at the very end.
_PDF = OutputKind(
    _PICTURE, re.compile(_PDF_END + rb"\s+\d+\s+%%EOF\s*\Z").search, _with_pdf_comment, unmarked_outputs.VECTOR_PICTURE
)

#: For each command that writes: its kinds by suffix, and the kind under any other name.
_KINDS: dict[str, tuple[dict[str, OutputKind], OutputKind]] = {
    "solve": ({".vtu": _SOLUTION, ".onnx": _ONNX}, _NETWORK),
    "compile": ({".onnx": _ONNX}, _NETWORK),
    "eval": ({".npy": _ARRAY, ".vtu": _VTU_COPY, ".vtk": _VTK_COPY}, _TABLE),
    "export": ({".vnnlib": _VNNLIB, ".c": _C, ".h": _C}, _ONNX),
    "plot": ({".jpg": _JPEG, ".jpeg": _JPEG, ".svg": _SVG, ".pdf": _PDF}, _PNG),
}
