"""Nastran bulk data. Property numbers become numbered groups."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fem2relu.errors import FileError
from fem2relu.geometry.cell_blocks import CellBlock
from fem2relu.io.contents.fields import FileContents, Snapshot
from fem2relu.io.contents.grouping import rows_of_each
from fem2relu.io.contents.markers import positions_by_value
from fem2relu.io.contents.raw_mesh import NO_INDICES, PhysicalGroup, RawMesh
from fem2relu.io.formats.coordinate_systems import known_precision
from fem2relu.io.formats.file_numbers import FileNumbers
from fem2relu.io.formats.nastran_cards import BulkData
from fem2relu.io.formats.nastran_deck import NastranDeck
from fem2relu.io.formats.nastran_grids import read_grids
from fem2relu.io.reading import check_size, mapped
from fem2relu.support.arrays import Ints
from fem2relu.support.text import listed


class _ElementCard(NamedTuple):
    """The layout of a card whose field 0 is the element's number, and field 1 most often that of its property."""

    shape: str
    #: The fields of the grid points, those of the corners first.
    fields: Sequence[int]
    #: The numbers of grid points that such an element may have. The fields of the others are blank.
    sizes: Sequence[int]


def _elements(names: str, shape: str, *sizes: int) -> dict[str, _ElementCard]:
    return dict.fromkeys(names.split(), _ElementCard(shape, range(2, 2 + max(sizes)), sizes))


_ELEMENTS = {
    **_elements("CROD CTUBE CBAR CBEAM CBEND", "line", 2),
    **_elements("CBEAM3", "line", 2, 3),
    "CONROD": _ElementCard("line", (1, 2), (2,)),
    **_elements("CTRIA3 CTRIAR CTRAX3 CPLSTN3 CPLSTS3", "triangle", 3),
    **_elements("CTRIA6 CTRIAX CTRAX6 CPLSTN6 CPLSTS6", "triangle", 3, 6),
    # Its grid points go round the triangle.
    "CTRIAX6": _ElementCard("triangle", (2, 4, 6, 3, 5, 7), (3, 6)),
    **_elements("CQUAD4 CQUADR CSHEAR CQUADX4 CPLSTN4 CPLSTS4", "quad", 4),
    **_elements("CQUAD8 CQUADX8 CPLSTN8 CPLSTS8", "quad", 4, 8),
    **_elements("CQUAD CQUAD9 CQUADX", "quad", 4, 8, 9),
    **_elements("CTETRA", "tetra", 4, 10),
    # The last size of these is gmsh's, which writes the nodes on the faces and in the centre too.
    **_elements("CPYRAM CPYRA", "pyramid", 5, 13, 14),
    **_elements("CPENTA", "wedge", 6, 15, 18),
    **_elements("CHEXA", "hexahedron", 8, 20, 27),
}
#: The other cards that define cells, or that make, copy or move grid points and elements.
_REFUSED = re.compile(
    r"C(TRI|TRA|TRM|TRP|TRS|TAXI|TPST|QUAD|QD|QAXI|QPST|TET|HEX|PENT|PYR|WEDG|IHEX|IF|AXIF|FLUID|SLOT|RAC[23]D|GASK|GEN)"
    r"|EGRID|GRIDG|INSTNCE|RELOC|=|/"
)
#: The cards that may be elements of other kinds, such as springs, masses and rigid bars. A note lists them.
_OTHER_ELEMENTS = re.compile(r"C(?!ORD|END)|R(BE|BAR|ROD|TRPLT|SPLINE|JOINT)")
#: An element that is indented so far that it would pass for a continuation.
_INDENTED = re.compile(rf"\n {{8,}}({'|'.join(_ELEMENTS)})[ ,*]+\d".encode())
# Enough of a file's start to hold the comment that names its writer.
_HEADER_BYTES = 200


def read(path: Path) -> FileContents:
    """The mesh, with the file's own numbers for its nodes and cells."""
    deck = NastranDeck(path)
    notes = _check_end(path, deck)
    text = deck.text()
    if indented := _INDENTED.search(text):
        place = deck.place(text.count(b"\n", 0, indented.end()))
        raise FileError(f"{indented[1].decode()} in {place} is indented like a continuation. Start it in column 1.")
    bulk = BulkData(text, deck.place)
    _check_names(bulk)
    names = [name for name in _ELEMENTS if name in bulk.cards]
    # The ids of the cells follow the order of their cards.
    all_cards = np.sort(np.concatenate([NO_INDICES, *(bulk.cards[name] for name in names)]))
    check_size(points=len(bulk.cards["GRID"]), cells=len(all_cards))
    points, grids, error = read_grids(bulk)

    numbers = bulk.integers(all_cards, 0)
    properties = bulk.integers(all_cards, 1)
    cell_blocks: list[CellBlock] = []
    for name in names:
        ids = np.searchsorted(all_cards, bulk.cards[name])
        cell_blocks += _cell_blocks(bulk, name, grids, ids, numbers[ids])
        if name == "CONROD":
            properties[ids] = 0
    groups = [PhysicalGroup("", number, ids) for number, ids in positions_by_value(properties).items() if number]
    if others := sorted(name for name in bulk.cards if _OTHER_ELEMENTS.match(name) and name not in _ELEMENTS):
        notes.append(f"Left out cards that define no cell: {listed(others)}.")
    if deck.outside:
        files = dict.fromkeys(file.name for file in deck.outside)
        notes.append(f"Left out the lines before BEGIN BULK or after ENDDATA, as Nastran does, in {listed(files)}.")
    cell_data = {"nastran:ref": properties} if groups else {}
    mesh = RawMesh(points, cell_blocks, groups, grids.numbers, numbers, cell_data=cell_data, notes=tuple(notes))
    mesh = replace(mesh, precision=known_precision(points, cell_blocks, error))
    return FileContents.of_snapshot(Snapshot(mesh, {}), deck.includes.paths)


def _check_end(path: Path, deck: NastranDeck) -> list[str]:
    """Refuse a deck that lacks the ENDDATA that it should have. Returns a note if it lacks one and may.

    A file that is meant to be included has neither BEGIN BULK nor ENDDATA. gmsh writes only the second, and pyNastran
    often only the first.
    """
    if deck.has_end:
        return []
    with mapped(path) as data:
        header = data[:_HEADER_BYTES]
    if (deck.has_start or b"Created by Gmsh" in header) and b"$pyNastran" not in header:
        raise FileError("ENDDATA is missing, so the file may be truncated. If it is whole, add a last line ENDDATA.")
    return ["The bulk data has no ENDDATA, so it was read to the end of the file."]


def _check_names(bulk: BulkData) -> None:
    """Refuse bulk data in which passing over the cards that are not read could lose a part of the mesh."""
    for name, cards in bulk.cards.items():
        first_word = re.split(r"[ *]", name)[0]
        if name in _ELEMENTS or name == "GRID":
            continue
        if first_word in _ELEMENTS or (first_word in ("GRID", "GRDSET") and first_word != name):
            raise bulk.error(cards[0], "its fields are not in columns of 8. Align them, or put commas between them.")
        if name[:1].isdigit() or name[:1] in "-.":
            raise bulk.error(cards[0], "this is no card. If it continues the line above, start it with a + or a comma.")
        if _REFUSED.match(name):
            raise bulk.error(
                cards[0],
                "this card is not supported. Write the mesh out in full, with cards such as GRID and CTETRA.",
            )
    if "GRID" not in bulk.cards:
        raise FileError("there is no GRID card, so this is no Nastran mesh. Give the file that has the bulk data.")


def _cell_blocks(bulk: BulkData, name: str, grids: FileNumbers, ids: Ints, numbers: Ints) -> Iterator[CellBlock]:
    """The elements of one name, in a block for each number of grid points. `ids` and `numbers` are theirs."""
    shape, fields, sizes = _ELEMENTS[name]
    cards = bulk.cards[name]
    bulk.check_continuations(cards)
    field_count = bulk.field_counts(cards).max()
    table = np.zeros((len(cards), len(fields)), np.int64)
    for column, field in enumerate(fields):
        if field < field_count:
            table[:, column] = bulk.integers(cards, field)

    is_given = table != 0
    counts = is_given.sum(axis=1)
    lacks_corner = ~is_given[:, : sizes[0]].all(axis=1)
    if lacks_corner.any():
        raise bulk.error(cards[lacks_corner][0], f"it has fewer than {sizes[0]} corners. Add the rest.")
    has_gaps = ~np.isin(counts, sizes) | (is_given[:, 1:] > is_given[:, :-1]).any(axis=1)
    if has_gaps.any():
        raise bulk.error(
            cards[has_gaps][0], "elements with only some of their midside nodes are not supported. Give all or none."
        )
    for size, rows in rows_of_each(counts):
        yield CellBlock(shape, grids.nodes_of(table[rows, :size], numbers[rows]), ids[rows])
