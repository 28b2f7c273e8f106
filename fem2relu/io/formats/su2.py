"""SU2 meshes. Their markers become named groups.

A line such as NPOIN= 4 gives a count, and that many rows follow. Points count from 0 in the order of their rows.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fem2relu.errors import FileError
from fem2relu.geometry.cell_blocks import CellBlock
from fem2relu.io.contents.fields import FileContents
from fem2relu.io.contents.grouping import rows_of_each
from fem2relu.io.contents.raw_mesh import PhysicalGroup, RawMesh
from fem2relu.io.formats.declared import check_count
from fem2relu.io.formats.text_numbers import NumberRows, integers, number_rows
from fem2relu.io.reading import check_size, text_of, truncated

#: The shape and the number of nodes of each type of element, which is VTK's.
_CELLS = {
    1: ("vertex", 1),
    3: ("line", 2),
    5: ("triangle", 3),
    9: ("quad", 4),
    10: ("tetra", 4),
    12: ("hexahedron", 8),
    13: ("wedge", 6),
    14: ("pyramid", 5),
}


class _Su2Section(NamedTuple):
    keyword: str
    #: What follows the equals sign.
    value: bytes
    #: The rows up to the next keyword.
    body: bytes

    @property
    def declared(self) -> int:
        """The count. NPOIN may have a second one, of the points that a process owns."""
        counts = integers(self.value)
        if not len(counts):
            raise truncated(f"{self.keyword} has no count")
        return int(counts[0])

    def rows(self, *, whole: bool) -> NumberRows:
        rows = number_rows(self.body, whole=whole)
        check_count(f"rows after {self.keyword}", self.declared, len(rows.sizes))
        return rows


def read(path: Path) -> FileContents:
    """The mesh, with a group for each marker."""
    sections = list(_sections(text_of(path).encode()))

    def named(keyword: str) -> list[_Su2Section]:
        return [section for section in sections if section.keyword == keyword]

    if len(named("NPOIN")) > 1:
        raise FileError("there are several zones. Write each to a file of its own.")
    tables = named("NELEM") + named("MARKER_ELEMS")
    check_size(points=sum(own.declared for own in named("NPOIN")), cells=sum(own.declared for own in tables))
    for keyword in ("NDIME", "NELEM", "NPOIN"):
        if len(named(keyword)) != 1:
            raise FileError(
                f"there is not one line {keyword}=, so the file is truncated or no SU2 mesh. Write it again."
            )
    names = [section.value.strip().decode() for section in named("MARKER_TAG")]
    check_count("markers", sum(section.declared for section in named("NMARK")), len(names))
    check_count("markers", len(names), len(tables) - 1)

    dim = named("NDIME")[0].declared
    rows = named("NPOIN")[0].rows(whole=False)
    if dim not in (1, 2, 3) or rows.sizes.min(initial=dim) < dim:
        raise FileError(f"NDIME is {dim}, but must be the number of coordinates of each point. Correct it.")
    cell_blocks: list[CellBlock] = []
    groups = []
    first_id = 0
    for marker, section in enumerate(tables):
        cell_blocks += _cell_blocks(section, first_id)
        if marker:
            groups.append(PhysicalGroup(names[marker - 1], marker, first_id + np.arange(section.declared)))
        first_id += section.declared
    return FileContents(RawMesh(rows.table(dim), cell_blocks, groups), {})


def _sections(text: bytes) -> Iterator[_Su2Section]:
    """Each line with an equals sign, and the rows below it. Comments start with %."""
    text = re.sub(rb"%.*", b"", text)
    lines = list(re.finditer(rb"=(.*)", text))
    starts = [text.rfind(b"\n", 0, line.start()) + 1 for line in lines]
    for line, start, end in zip(lines, starts, [*starts[1:], len(text)], strict=False):
        yield _Su2Section(text[start : line.start()].strip().decode().upper(), line[1], text[line.end() : end])


def _cell_blocks(section: _Su2Section, first_id: int) -> Iterator[CellBlock]:
    """The cells of one table. A row has a type, the nodes, and perhaps the cell's own index."""
    rows = section.rows(whole=True)
    for cell_type, own in rows_of_each(rows.numbers[rows.starts[:-1]]):
        if cell_type not in _CELLS:
            raise FileError(f"elements of type {cell_type} are not supported. Export linear elements.")
        shape, size = _CELLS[cell_type]
        if len(short := own[rows.sizes[own] <= size]):
            raise truncated(f"row {short[0] + 1} after {section.keyword} has fewer than the {size} nodes of its type")
        yield CellBlock(shape, rows.numbers[rows.starts[own, None] + 1 + np.arange(size)], first_id + own)
