"""A gmsh file as its sections, such as $Nodes ... $EndNodes, which can then be read in any order."""

import codecs
import mmap
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from fem2relu.errors import FileError
from fem2relu.io.formats.meshio_adapter import GmshLayout, gmsh_layout
from fem2relu.io.reading import mapped, truncated
from fem2relu.support.arrays import Floats, Ints

#: The next line that is not blank. The cap on its length keeps binary data from being searched to its end.
_NEXT_LINE = re.compile(rb"\s*(\S[^\n]{0,80})\n?")
#: The sections that start a file of version 1.
_VERSION_1_SECTIONS = ("$NOD", "$NOE")


class GmshSection(NamedTuple):
    """Where the body of one section lies in the file."""

    #: Without the $.
    name: str
    start: int
    end: int


class GmshFile:
    """An open gmsh file, with the places of its sections and its layout."""

    def __init__(self, path: Path, stream: BinaryIO) -> None:
        self.path = path
        self.stream = stream
        #: By name, in the file's order. A name that the file lacks gives an empty list.
        self.sections: defaultdict[str, list[GmshSection]] = defaultdict(list)
        with mapped(path) as data:
            for section in _sections(data):
                self.sections[section.name].append(section)
        self.layout = self._read_layout()

    def seek(self, name: str) -> BinaryIO:
        """The stream, moved to the body of the only section of this name."""
        if not self.sections[name]:
            raise FileError(f"there is no ${name} section, so the file is truncated or holds no mesh. Save it again.")
        if len(self.sections[name]) > 1:
            raise FileError(f"there are several ${name} sections. Open the file in gmsh, and export it again.")
        self.stream.seek(self.sections[name][0].start)
        return self.stream

    def read_count(self, name: str) -> int:
        """The number of nodes or elements that the section of this name declares at its start."""
        stream = self.seek(name)
        if self.layout.version == "2":
            return int(stream.readline())
        # In version 4 the number of blocks comes first.
        separator = " " if self.layout.is_text else ""
        return int(np.fromfile(stream, f"u{self.layout.word_size}", count=2, sep=separator)[1])

    def _read_layout(self) -> GmshLayout:
        """The $MeshFormat section, with the version as "2", "4.0" or "4.1"."""
        layout = gmsh_layout(self.seek("MeshFormat"))
        if layout.version.startswith("2"):
            return layout._replace(version="2")
        if layout.version == "4":
            # gmsh writes this for 4.0, and others for 4.1, whose nodes start with four numbers in place of two.
            is_4_1 = layout.is_text and len(self.seek("Nodes").readline().split()) == 4
            return layout._replace(version="4.1" if is_4_1 else "4.0")
        if layout.version not in ("4.0", "4.1"):
            raise FileError(f"version {layout.version} of gmsh's format is not read. Export version 4.1 or 2.2.")
        return layout


def _sections(data: mmap.mmap) -> Iterator[GmshSection]:
    """The sections of a file, once each is known to be closed."""
    position = len(codecs.BOM_UTF8) if data[:3] == codecs.BOM_UTF8 else 0
    while opening := _NEXT_LINE.match(data, position):
        line = opening[1].strip().decode(errors="replace")
        if not re.fullmatch(r"\$\w*", line) or line in _VERSION_1_SECTIONS:
            raise FileError(
                f"{line[:30]!r} starts no section of gmsh's format 2.2 or 4.1. Export the mesh as one of these."
            )
        name = line.removeprefix("$")
        closing = f"$End{name}".encode()
        end = data.find(closing, opening.end())
        if end < 0:
            raise truncated(f"it ends inside {line}")
        yield GmshSection(name, opening.end(), end)
        position = end + len(closing)


def read_tagged_rows(stream: BinaryIO, is_text: bool, count: int, width: int) -> tuple[Floats, Ints]:
    """Read `count` records of a tag and `width` real numbers. Returns the numbers (count, width) and the tags."""
    if is_text:
        table = np.fromfile(stream, count=count * (1 + width), sep=" ").reshape(count, 1 + width)
        return table[:, 1:], table[:, 0].astype(np.int64)
    # The reshape fails if the file has fewer records.
    records = np.fromfile(stream, [("tag", "i4"), ("row", "f8", (width,))], count).reshape(count)
    return records["row"], records["tag"].astype(np.int64)
