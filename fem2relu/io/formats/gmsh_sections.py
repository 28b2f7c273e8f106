"""A gmsh file as its sections, such as $Nodes ... $EndNodes, which can then be read in any order."""

import mmap
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fem2relu.errors import FileError
from fem2relu.io.contents.raw_mesh import Stored
from fem2relu.io.formats.number_streams import BYTE_ORDERS, BinaryStream, NumberStream, TextStream
from fem2relu.io.formats.text_numbers import NoNumberError, integers, reals
from fem2relu.io.reading import mapped, truncated

#: A line that opens a section, perhaps after a byte order mark. gmsh passes over other lines between sections.
_OPENING = re.compile(rb"(?:\A(?:\xef\xbb\xbf)?|\n)[ \t]*\$(\w*)[^\n]{0,80}\n?")
#: The version, 0 for text or 1 for binary, and the bytes of a count. A binary file goes on with the number 1.
_FORMAT = re.compile(rb"\s*(\d[\d.]*)[ \t]+([01])[ \t]+([48])[ \t\r]*\n(.{0,4})", re.DOTALL)
#: The sections that start a file of version 1.
_VERSION_1_SECTIONS = ("NOD", "NOE")
# Enough bytes to hold the counts at the start of a section.
_HEADER_BYTES = 200


class GmshSection(NamedTuple):
    """Where the body of one section lies in the file."""

    #: Without the $.
    name: str
    start: int
    end: int


class GmshChapter:
    """A $MeshFormat section and those that follow it. gmsh appends a view to a file as a further chapter."""

    def __init__(self, path: Path, sections: list[GmshSection]) -> None:
        self.path = path
        self._sections = sections
        found = _FORMAT.match(self.body(self.only("MeshFormat")))
        if found is None or (found[2] == b"1" and found[4] not in BYTE_ORDERS):
            raise FileError("$MeshFormat does not give a version, a type and a size, as in 4.1 0 8. Correct it.")
        #: "<" or ">" in a binary file, and empty in text.
        self.byte_order = BYTE_ORDERS[found[4]] if found[2] == b"1" else ""
        #: The type of a count in version 4.
        self.size_type = f"i{int(found[3])}"
        #: "2", "4.0" or "4.1".
        self.version = self._version(found[1].decode())

    def named(self, *names: str) -> list[GmshSection]:
        """The sections that have one of these names, in the file's order."""
        return [section for section in self._sections if section.name in names]

    def only(self, name: str) -> GmshSection:
        """The section of this name, of which there must be one."""
        sections = self.named(name)
        if not sections:
            raise FileError(f"there is no ${name} section, so the file is truncated or holds no mesh. Save it again.")
        if len(sections) > 1:
            raise FileError(f"there are several ${name} sections. Open the file in gmsh, and export it again.")
        return sections[0]

    def body(self, section: GmshSection) -> bytes:
        with self.path.open("rb") as stream:
            stream.seek(section.start)
            return stream.read(section.end - section.start)

    def head(self, section: GmshSection) -> bytes:
        """The start of a section's body."""
        return self.body(section._replace(end=min(section.end, section.start + _HEADER_BYTES)))

    def first_line(self, section: GmshSection) -> tuple[list[int], GmshSection]:
        """The whole numbers on the first line of a section, and the rest of the section."""
        head = self.head(section)
        line, line_end, rest = head.lstrip().partition(b"\n")
        with self._located(section, head):
            numbers = integers(head.removesuffix(line_end + rest)).tolist() if line else []
        return numbers, section._replace(start=section.start + len(head) - len(rest))

    def stream(self, section: GmshSection, *, whole: bool = False) -> NumberStream:
        """The numbers of a section. Text is parsed faster if all of them are `whole`."""
        if self.byte_order:
            return BinaryStream(self.body(section), self.byte_order, f"${section.name}")
        return TextStream(self.words(section, whole=whole), f"${section.name}")

    def words(self, section: GmshSection, *, whole: bool = False) -> Stored:
        """The numbers of a text section, or a binary one as 4-byte integers, of which a real number takes two."""
        body = self.body(section)
        if self.byte_order:
            return np.frombuffer(body, f"{self.byte_order}i4", len(body) // 4)
        with self._located(section, body):
            return integers(body) if whole else reals(body)

    @contextmanager
    def _located(self, section: GmshSection, text: bytes) -> Iterator[None]:
        """Add the line to an error about a word in `text`, which starts where the section does."""
        try:
            yield
        except NoNumberError as error:
            if b"np.float" in text:
                raise FileError(
                    "the values are written as np.float64(...), as meshio 5.3.5 does under NumPy 2. "
                    "Write the file with binary=True, or as .vtu."
                ) from error
            line = self.body(GmshSection("", 0, section.start)).count(b"\n") + error.line + 1
            raise FileError(f"${section.name} in line {line}: {error}") from error

    def _version(self, given: str) -> str:
        if given.startswith("2"):
            return "2"
        if given == "4":
            # gmsh writes this for 4.0, and others for 4.1, whose nodes start with four numbers in place of two.
            nodes = [] if self.byte_order else self.named("Nodes")
            return "4.1" if nodes and len(self.first_line(nodes[0])[0]) == 4 else "4.0"
        if given not in ("4.0", "4.1"):
            raise FileError(f"version {given} of gmsh's format is not read. Export version 4.1 or 2.2.")
        return given


def read_chapters(path: Path) -> list[GmshChapter]:
    """The chapters of a file, of which there is at least one."""
    sections: list[list[GmshSection]] = [[]]
    has_format = False
    with mapped(path) as data:
        for section in _sections(data):
            if section.name == "MeshFormat":
                if has_format:
                    sections.append([])
                has_format = True
            sections[-1].append(section)
    if not has_format:
        raise FileError("there is no $MeshFormat, so this is not gmsh's format 2.2 or 4.1. Export the mesh as one.")
    return [GmshChapter(path, own) for own in sections]


def _sections(data: mmap.mmap) -> Iterator[GmshSection]:
    """The sections of a file, once each is known to be closed."""
    position = 0
    while opening := _OPENING.search(data, position):
        name = opening[1].decode()
        if b"\r" in opening[0].rstrip():
            raise FileError("its lines end in a carriage return alone, which gmsh does not read. Save it with LF.")
        if name in _VERSION_1_SECTIONS:
            raise FileError("version 1 of gmsh's format is not read. Export version 4.1 or 2.2.")
        if name.startswith("End"):
            raise FileError(f"${name} closes no section. Add the line that opens it, or save the file again.")
        closing = f"$End{name}".encode()
        end = data.find(closing, opening.end())
        if end < 0:
            raise truncated(f"it ends inside ${name}")
        yield GmshSection(name, opening.end(), end)
        position = end + len(closing)
