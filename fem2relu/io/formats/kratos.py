"""The .mdpa of Kratos. Sub-model parts become named groups.

A section stands between lines such as "Begin Nodes" and "End Nodes". Comments start with //.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fem2relu.errors import FileError
from fem2relu.geometry.cell_blocks import CellBlock
from fem2relu.io.contents.fields import FileContents
from fem2relu.io.contents.raw_mesh import NO_INDICES, PhysicalGroup, RawMesh
from fem2relu.io.formats.file_numbers import FileNumbers
from fem2relu.io.formats.text_numbers import as_integers, integers, number_rows
from fem2relu.io.reading import check_size, text_of, truncated
from fem2relu.support.arrays import Ints
from fem2relu.support.text import listed

#: The shape of the cells of each dimension, by their number of nodes.
_SHAPES = {
    1: {1: "vertex", 2: "line", 3: "line"},
    2: {1: "vertex", 2: "line", 3: "triangle", 6: "triangle", 4: "quad", 8: "quad", 9: "quad"},
    3: {1: "vertex", 2: "line", 3: "triangle", 4: "tetra", 10: "tetra", 5: "pyramid", 13: "pyramid"}
    | {6: "wedge", 15: "wedge", 8: "hexahedron", 20: "hexahedron", 27: "hexahedron"},
}
#: The words in the name of a type that tell its dimension. Else that is the space's, or one less for a condition.
_DIMENSIONS = {"Line(?!ar)|Beam|Truss|Cable": 1, "Triangle|Quadrilateral|Surface|Membrane|(?<!Solid)Shell": 2}
_DIMENSIONS |= {"Tetrahedra|Hexahedra|Prism|Pyramid": 3}
#: The tables of cells, each with numbers of its own, and how many numbers in a row come before the nodes.
_CELL_TABLES = {"Elements": 2, "Conditions": 2, "Geometries": 1}


class _KratosSection(NamedTuple):
    keyword: str
    #: What follows the keyword, such as the type of the elements.
    name: str
    #: The sub-model part that it stands in, as in Walls.Top. Empty outside them.
    part: str
    #: The text up to the next Begin or End.
    body: bytes


def read(path: Path) -> FileContents:
    """The elements, conditions and geometries as one mesh."""
    sections = list(_sections(text_of(path).encode()))
    rows = number_rows(b"".join(own.body for own in sections if own.keyword == "Nodes"), whole=False)
    if not len(rows.sizes) or (rows.sizes != 4).any():
        raise FileError("there is no table of Nodes with a number and three coordinates in each row. Correct it.")
    check_size(points=len(rows.sizes))
    points = rows.table(4)[:, 1:]
    nodes = FileNumbers(as_integers(rows.table(1).ravel()))
    nodes.refuse_moved_nodes(points)

    cell_blocks: list[CellBlock] = []
    groups = []
    cell_numbers: list[Ints] = [NO_INDICES]
    for keyword, first_node in _CELL_TABLES.items():
        first_id = sum(map(len, cell_numbers))
        for section in sections:
            if section.keyword == keyword and section.body.strip():
                shape, table = _cells(section, first_node)
                ids = sum(map(len, cell_numbers)) + np.arange(len(table))
                cell_blocks.append(CellBlock(shape, nodes.nodes_of(table[:, first_node:], table[:, 0]), ids))
                cell_numbers.append(table[:, 0])
        numbers = FileNumbers(np.concatenate(cell_numbers)[first_id:])
        groups += [PhysicalGroup(part, cells=first_id + own) for part, own in _members(sections, keyword, numbers)]
    # A part lists the nodes of its cells too.
    with_cells = {group.name for group in groups}
    groups += [
        PhysicalGroup(part, nodes=own) for part, own in _members(sections, "Nodes", nodes) if part not in with_cells
    ]

    data = [
        section.name for section in sections if section.keyword in ("NodalData", "ElementalData", "ConditionalData")
    ]
    notes = (f"Left out the data that the solver starts from: {listed(data)}.",) if data else ()
    return FileContents(
        RawMesh(points, cell_blocks, groups, nodes.numbers, np.concatenate(cell_numbers), notes=notes), {}
    )


def _sections(text: bytes) -> Iterator[_KratosSection]:
    """Each section, once all are known to be closed."""
    _, *pieces = re.split(rb"\n[ \t]*(Begin|End)[ \t]+(\w+)(.*)", b"\n" + re.sub(rb"//.*", b"", text))
    unclosed: list[tuple[str, str]] = []
    for start in range(0, len(pieces), 4):
        word, keyword, name = (piece.strip().decode() for piece in pieces[start : start + 3])
        if word == "Begin":
            unclosed.append((keyword, name))
            part = ".".join(own for kind, own in unclosed if kind == "SubModelPart")
            yield _KratosSection(keyword, name, part, pieces[start + 3] + b"\n")
        elif not unclosed or unclosed.pop()[0] != keyword:
            raise FileError(f"End {keyword} closes nothing that is open. Check the lines above it.")
    if unclosed:
        raise truncated(f"End {unclosed[-1][0]} is missing")


def _cells(section: _KratosSection, first_node: int) -> tuple[str, Ints]:
    """The shape of the cells of a section such as "Elements Element2D3N", and its rows."""
    rows = number_rows(section.body, whole=True)
    width = int(rows.sizes[0])
    if (rows.sizes != width).any():
        raise FileError(f"the rows of {section.keyword} {section.name} differ in length. Correct them.")
    space_dim = 2 if "2D" in section.name else 3
    named = [dim for words, dim in _DIMENSIONS.items() if re.search(words, section.name)]
    dim = named[0] if named else space_dim - (section.keyword == "Conditions")
    if width - first_node not in _SHAPES[dim]:
        raise FileError(f"{section.name} with {width - first_node} nodes is not supported. Use Lagrange elements.")
    return _SHAPES[dim][width - first_node], rows.table(width)


def _members(sections: list[_KratosSection], keyword: str, numbers: FileNumbers) -> Iterator[tuple[str, Ints]]:
    """Each sub-model part that lists Nodes, Elements, Conditions or Geometries, and their positions in `numbers`."""
    for section in sections:
        if section.keyword == f"SubModelPart{keyword}" and section.body.strip():
            positions = numbers.positions(integers(section.body))
            yield section.part, positions[positions >= 0]
