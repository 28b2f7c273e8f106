"""Medit's .mesh and .meshb. The references of the cells become numbered groups.

A file is a row of keywords. A table has a count, and then rows that each end in a reference.
"""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fem2relu.errors import FileError
from fem2relu.geometry.cell_blocks import numbered_blocks
from fem2relu.io.contents.fields import FileContents, Snapshot
from fem2relu.io.contents.raw_mesh import NO_INDICES, RawMesh, Stored
from fem2relu.io.formats.number_streams import BYTE_ORDERS, BinaryStream, NumberColumns, NumberStream, TextStream, take
from fem2relu.io.formats.text_numbers import integers, reals
from fem2relu.io.reading import check_size, text_of, truncated
from fem2relu.support.arrays import Ints

#: The shape and the number of nodes of the cells in each table that is read.
_CELLS = {
    "Edges": ("line", 2),
    "EdgesP2": ("line", 3),
    "Triangles": ("triangle", 3),
    "TrianglesP2": ("triangle", 6),
    "Quadrilaterals": ("quad", 4),
    "QuadrilateralsQ2": ("quad", 9),
    "Tetrahedra": ("tetra", 4),
    "TetrahedraP2": ("tetra", 10),
    "Pyramids": ("pyramid", 5),
    "Prisms": ("wedge", 6),
    "Hexahedra": ("hexahedron", 8),
    "HexahedraQ2": ("hexahedron", 27),
}
#: The other names that old programs give two of those tables.
_SYNONYMS = {"Hexaedra": "Hexahedra", "Pentahedra": "Prisms"}
#: Polygons, polyhedra, the other cells of higher order, and the tables that change the order of their nodes.
_REFUSED = re.compile(rf"Polygons|Polyhedra|HigherOrder|({'|'.join(_CELLS)})[PQ]\d(Ordering)?")
#: The keywords by their numbers in a binary file. Of those that are refused, only the kind matters.
_KEYWORDS = {
    **dict(enumerate(("Dimension", "Vertices", "Edges", "Triangles", "Quadrilaterals", "Tetrahedra"), 3)),
    9: "Prisms",
    10: "Hexahedra",
    49: "Pyramids",
    46: "Polyhedra",
    47: "Polygons",
    54: "End",
    24: "TrianglesP2",
    25: "EdgesP2",
    27: "QuadrilateralsQ2",
    30: "TetrahedraP2",
    33: "HexahedraQ2",
    **dict.fromkeys((*range(86, 94), *range(96, 104), *range(127, 155)), "HigherOrder"),
}

#: A keyword, its numbers, and the types of its whole and real numbers.
_Section = tuple[str, NumberStream, str, str]


def read(path: Path) -> FileContents:
    """The mesh in a text or binary file."""
    dim = 0
    points = np.empty((0, 3))
    point_references = NO_INDICES
    tables = []
    references: list[Ints] = [NO_INDICES]
    sections = _binary_sections(path) if path.suffix.lower() == ".meshb" else _text_sections(path)
    for keyword, stream, integer, real in sections:
        if keyword == "Dimension":
            dim = int(take(stream, "i4", 1)[0])
            continue
        count = int(take(stream, integer, 1)[0])
        if keyword == "Vertices":
            check_size(points=count)
            if dim not in (1, 2, 3) or len(points):
                raise FileError("there must be a Dimension of 2 or 3, and then one table of Vertices. Correct that.")
            points, point_references = stream.records(count, NumberColumns(real, dim), NumberColumns(integer))
        else:
            check_size(cells=count)
            shape, size = _CELLS[keyword]
            nodes, own_references = stream.records(count, NumberColumns(integer, size), NumberColumns(integer))
            tables.append((shape, nodes - 1))
            references.append(own_references.ravel())
        stream.check_end()
    cell_data = {"medit:ref": np.concatenate(references)}
    numbers = (np.arange(len(points)) + 1, np.arange(len(cell_data["medit:ref"])) + 1)
    mesh = RawMesh(points, numbered_blocks(tables), (), *numbers, cell_data=cell_data)
    return FileContents.of_snapshot(Snapshot(mesh, {"medit:ref": point_references.ravel()}))


def _is_read(keyword: str) -> bool:
    """Whether a section is needed. One that holds cells and cannot be read is refused."""
    if keyword not in _CELLS and _REFUSED.fullmatch(keyword):
        raise FileError(
            "polygons, polyhedra and most cells of higher order are not read from Medit files, "
            f"and this one has {keyword} cells. Save the mesh as gmsh's .msh."
        )
    return keyword in ("Dimension", "Vertices", *_CELLS)


def _text_sections(path: Path) -> Iterator[_Section]:
    """The sections that are needed. Text keeps all its digits, whichever version it declares."""
    text = text_of(path)
    if text.lstrip().startswith("MFEM"):
        raise FileError("this is MFEM's own format, not Medit's. Save it with PrintVTK or ParaViewDataCollection.")
    _, *keywords_and_bodies = re.split(rb"\n[ \t]*([A-Za-z]\w*)", b"\n" + re.sub(rb"#.*", b"", text.encode()))
    spellings = {name.lower(): _SYNONYMS.get(name, name) for name in (*_KEYWORDS.values(), *_SYNONYMS)}
    keywords = [spellings.get(word.lower(), word) for word in map(bytes.decode, keywords_and_bodies[::2])]
    bodies = keywords_and_bodies[1::2]
    if "Vertices" not in keywords:
        raise FileError("there is no table of Vertices, so this is no Medit mesh. Give the file that has them.")
    if keywords[-1] != "End" and not bodies[-1].strip():
        raise truncated(f"it ends in {keywords[-1]!r}")
    for keyword, body in zip(keywords, bodies, strict=True):
        if _is_read(keyword):
            numbers = integers(body) if keyword in _CELLS else reals(body)
            yield _by_length(keyword, numbers), TextStream(numbers, keyword), "i8", "f8"


def _by_length(keyword: str, numbers: Stored) -> str:
    """The keyword that fits the length of a table. gmsh writes quadratic quads and hexahedra under the linear one."""
    quadratic = f"{keyword}Q2"
    if quadratic in _CELLS and len(numbers) and len(numbers) == 1 + int(numbers[0]) * (_CELLS[quadratic][1] + 1):
        return quadratic
    return keyword


def _binary_sections(path: Path) -> Iterator[_Section]:
    """The sections that are needed. Each starts with the number of its keyword and the place of the next section."""
    data = memoryview(path.read_bytes())
    byte_order = BYTE_ORDERS.get(bytes(data[:4]), "")
    version = int(take(BinaryStream(data[4:], byte_order, "the header"), "i4", 1)[0])
    if not byte_order or version not in (1, 2, 3, 4):
        raise FileError("this is not version 1 to 4 of Medit's binary format. If it is text, call it .mesh.")
    real = "f4" if version == 1 else "f8"
    place_bytes = 4 if version < 3 else 8
    integer = "i4" if version < 4 else "i8"
    start = 8
    while start + 4 <= len(data):
        header = BinaryStream(data[start:], byte_order, "the header of a keyword")
        keyword = _KEYWORDS.get(int(take(header, "i4", 1)[0]), "")
        if keyword == "End":
            take(header, f"i{place_bytes}", 1)
            return
        body_start = start + 4 + place_bytes
        start = int(take(header, f"i{place_bytes}", 1)[0])
        if start < body_start:
            raise ValueError("a keyword points backwards")
        if _is_read(keyword):
            yield keyword, BinaryStream(data[body_start:start], byte_order, keyword), integer, real
    raise truncated("its End keyword is missing")
