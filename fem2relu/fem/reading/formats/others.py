"""The other formats of meshio, through each one's own reader: `meshio.read` prints and ends the process."""

from pathlib import Path

from meshio import _helpers

from fem2relu.fem.reading.contents import Contents
from fem2relu.fem.reading.formats.from_meshio import snapshot_of


def read(path: Path, kind: str = "") -> Contents:
    kind = kind or _helpers._filetypes_from_path(path)[0]
    return Contents.of(snapshot_of(_helpers.reader_map[kind](str(path))))
