"""The blocks of a CalculiX .frd file: its nodes, its elements, and each step of each field, as text or binary.

A block starts with a line of fixed columns, such as "    2C" and its counts. In text, each of its records starts with
-1 and goes on in lines that start with -2, and -3 ends it. Binary records follow the header without any mark.
"""

import mmap
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fem2relu.errors import FileError
from fem2relu.io.contents.raw_mesh import Stored
from fem2relu.io.formats.number_streams import BinaryStream, NumberColumns, NumberStream, TextStream
from fem2relu.io.formats.text_numbers import integers, reals
from fem2relu.io.reading import check_size, mapped, truncated
from fem2relu.support.arrays import Ints

#: The shape and the number of nodes of each type of element.
_ELEMENT_TYPES = {
    1: ("hexahedron", 8),
    2: ("wedge", 6),
    3: ("tetra", 4),
    4: ("hexahedron", 20),
    5: ("wedge", 15),
    6: ("tetra", 10),
    7: ("triangle", 3),
    8: ("triangle", 6),
    9: ("quad", 4),
    10: ("quad", 8),
    11: ("line", 2),
    12: ("line", 3),
}
#: The keys of the blocks, and of the other lines that are read.
NODES, ELEMENTS, RESULTS = b"2C", b"3C", b"100C"
_MATERIAL = b"    1UMAT"
_END = b" 9999"
#: The encodings: text with node numbers of 5 columns or of 10, and binary in single or double precision.
_SHORT, _LONG, _SINGLE, _DOUBLE = range(4)
#: The columns of a block's first line.
_TIME, _COUNT, _ENCODING = slice(12, 24), slice(24, 36), slice(73, 75)
#: The columns of the lines that name a field or a component, and those that mark a component which has no numbers.
_NAME, _IS_DERIVED = slice(5, 13), slice(33, 38)
#: An element's record has its number, type, group and material before its nodes.
ELEMENT_HEADER = 4
_LINE = re.compile(rb"([^\n]*)\n?")
#: A number as Windows writes it, with an exponent of three digits that leaves no blank before the next.
_WINDOWS_NUMBER = re.compile(rb"(\d\.\d{5}E[-+]\d{3})")
# Enough bytes to hold the first number of a block.
_FIRST_RECORD_BYTES = 80


class FrdBlock(NamedTuple):
    """What the header of a block says, and where its records lie in the file."""

    key: bytes
    rows: int
    encoding: int
    start: int
    end: int
    #: Of results only: the field, its components, and the time, which is a frequency or a factor in some analyses.
    name: str = ""
    component_names: tuple[str, ...] = ()
    time: float = 0

    @property
    def is_text(self) -> bool:
        return self.encoding <= _LONG

    def nodal_rows(self, path: Path) -> tuple[Ints, Stored]:
        """The node numbers (rows,) of a block of nodes or results, and their coordinates or values (rows, width)."""
        stream: NumberStream
        if self.is_text:
            text = self._body(path).replace(b"\n -1", b"\n").replace(b"\n -2", b"\n")
            if _WINDOWS_NUMBER.search(text, 0, _FIRST_RECORD_BYTES):
                text = _WINDOWS_NUMBER.sub(rb" \1", text).replace(b"- ", b"-")
            # A minus sign takes the place of the blank before a number.
            stream = TextStream(reals(text.replace(b"-", b" -").replace(b"E -", b"E-")), self._title)
        else:
            stream = BinaryStream(self._body(path), "<", self._title)
        numbers, values = stream.records(self.rows, NumberColumns("i4"), self.real_columns)
        stream.check_end()
        return numbers.ravel(), values

    def element_records(self, path: Path) -> tuple[Ints, Ints]:
        """All numbers of a block of elements, and (rows,): where the record of each starts among them."""
        body = self._body(path)
        if not self.is_text:
            words = np.frombuffer(body, "<i4").astype(np.int64)
            return words, np.fromiter(_record_starts(words.data, self.rows), np.int64)[:-1]
        if self.encoding == _SHORT:
            body = re.sub(rb"(?m)^ -\d|.{5}", rb"\g<0> ", body)
        numbers = integers(body)
        numbers = numbers[numbers != -2]
        starts = np.flatnonzero(numbers == -1)
        return np.delete(numbers, starts), starts - np.arange(len(starts))

    @property
    def real_columns(self) -> NumberColumns:
        """The coordinates or values in a record of nodes or results."""
        return NumberColumns("f4" if self.encoding == _SINGLE else "f8", len(self.component_names) or 3)

    @property
    def _title(self) -> str:
        return f"a step of {self.name!r}" if self.name else "the block of nodes"

    def _body(self, path: Path) -> bytes:
        with path.open("rb") as stream:
            stream.seek(self.start)
            return b"\n" * self.is_text + stream.read(self.end - self.start)


def read_blocks(path: Path) -> tuple[list[FrdBlock], dict[int, str]]:
    """The blocks in the file's order, and the name of each material by its number."""
    blocks = []
    materials = {}
    with mapped(path) as data:
        position = 0
        while position < len(data):
            line, position = _line_at(data, position)
            if line.startswith(_END):
                break
            if line.startswith(_MATERIAL):
                materials[int(line[9:14])] = line[14:].decode(errors="replace").strip()
            elif line[:6].strip() in (NODES, ELEMENTS, RESULTS):
                blocks.append(_block(data, line, position))
                position = blocks[-1].end
            elif line.startswith((b" -1", b" -2")):
                raise ValueError("a record stands outside any block")
    return blocks, materials


def _line_at(data: mmap.mmap, position: int) -> tuple[bytes, int]:
    """The line that starts at `position`, and where the next one does."""
    found = _LINE.match(data, position)
    assert found
    return found[1], found.end()


def _block(data: mmap.mmap, first_line: bytes, position: int) -> FrdBlock:
    """The block with this first line, whose next line starts at `position`."""
    if position == len(data):
        raise truncated("it ends in the header of a block")
    key = first_line[:6].strip()
    block = FrdBlock(key, int(first_line[_COUNT]), int(first_line[_ENCODING].strip() or _SHORT), position, position)
    if block.rows < 0 or not _SHORT <= block.encoding <= _DOUBLE:
        raise ValueError(f"a block has {block.rows} records in the format {block.encoding}")
    check_size(**{"cells" if key == ELEMENTS else "points": block.rows})
    if key == RESULTS:
        block = _with_names(data, block._replace(time=float(first_line[_TIME])))

    if block.is_text:
        end = data.find(b"\n -3", block.start - 1) + 1
    elif key == ELEMENTS:
        # No element has more than 20 nodes.
        words = data[block.start : block.start + 4 * (ELEMENT_HEADER + 20) * block.rows]
        *_, word_count = _record_starts(np.frombuffer(words, "<i4", len(words) // 4).astype(int).data, block.rows)
        end = block.start + 4 * word_count
    else:
        end = block.start + block.rows * (4 + block.real_columns.width * np.dtype(block.real_columns.dtype).itemsize)
    if not block.start <= end <= len(data):
        raise truncated("it ends inside a block")
    return block._replace(end=end)


def _with_names(data: mmap.mmap, block: FrdBlock) -> FrdBlock:
    """A block of results with what its further lines say: -4 names the field, and each -5 a component."""
    field_line, position = _line_at(data, block.start)
    names = []
    while data[position : position + 3] == b" -5":
        line, position = _line_at(data, position)
        if line[_IS_DERIVED].strip() != b"1":
            names.append(line[_NAME].decode(errors="replace").strip())
    if not (field_line.startswith(b" -4") and names):
        raise truncated("a block of results does not name its field and components")
    name = field_line[_NAME].decode(errors="replace").strip()
    return block._replace(name=name, component_names=tuple(names), start=position)


def shape_and_size(element_type: int) -> tuple[str, int]:
    """The shape and the number of nodes of the elements of one type."""
    if element_type not in _ELEMENT_TYPES:
        raise FileError(f"elements of type {element_type} are not supported. Use CalculiX's solids, shells or beams.")
    return _ELEMENT_TYPES[element_type]


def _record_starts(words: memoryview, count: int) -> Iterator[int]:
    """Where each of `count` binary records of elements starts, and last where they end."""
    start = 0
    for _ in range(count):
        if start + ELEMENT_HEADER > len(words):
            raise truncated("it ends inside the block of elements")
        yield start
        start += ELEMENT_HEADER + shape_and_size(words[start + 1])[1]
    yield start
