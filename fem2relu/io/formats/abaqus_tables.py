"""The nodes and elements of one part of an Abaqus deck."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fem2relu.errors import FileError
from fem2relu.geometry.cell_blocks import CellBlock, merged_blocks
from fem2relu.io.contents.raw_mesh import NO_INDICES
from fem2relu.io.formats.abaqus_cards import AbaqusCard, name_key
from fem2relu.io.formats.abaqus_elements import AbaqusElementType, element_type, is_discrete
from fem2relu.io.formats.coordinate_systems import LocalFrame, from_cylindrical, orthonormal_axes
from fem2relu.io.formats.file_numbers import FileNumbers
from fem2relu.io.formats.text_numbers import as_integers
from fem2relu.support.arrays import Floats, Ints
from fem2relu.support.text import counted, listed

# A node has its number, three coordinates and perhaps a normal.
_LONGEST_NODE_ROW = 7


class AbaqusTables(NamedTuple):
    """What the *Node and *Element cards of one part define. Points and cell ids count from 0 within it."""

    #: (points, 3)
    points: Floats
    #: The coordinates on the cards, before any system is applied.
    written: Floats
    nodes: FileNumbers
    elements: FileNumbers
    cell_blocks: list[tuple[AbaqusElementType, CellBlock]]
    #: The points or cells of each *Node or *Element card.
    members: dict[AbaqusCard, Ints]
    notes: list[str]


def read_tables(cards: Sequence[AbaqusCard]) -> AbaqusTables:
    """What these *System, *Node and *Element cards define. Of a node that is given again, the last place counts."""
    written, points, numbers_by_card = _nodes(cards)
    given = FileNumbers(np.concatenate([NO_INDICES, *numbers_by_card.values()]))
    nodes = FileNumbers(np.delete(given.numbers, given.superseded))
    members = {card: nodes.positions(numbers) for card, numbers in numbers_by_card.items()}
    notes = []
    if len(moved := np.unique(given.contradicted(points))):
        notes.append(f"Took the last definition of {counted(len(moved), 'node{} with several', f'node {moved[0]}')}.")

    blocks_by_type: dict[AbaqusElementType, list[CellBlock]] = {}
    element_numbers: list[Ints] = [NO_INDICES]
    discrete_types = []
    first_id = 0
    for card in (card for card in cards if card.keyword == "ELEMENT"):
        name = name_key(card.required("TYPE"))
        if is_discrete(name):
            discrete_types.append(name)
            members[card] = NO_INDICES
            continue
        kind, numbers, cells = _elements(card, name, notes)
        members[card] = first_id + np.arange(len(numbers))
        first_id += len(numbers)
        element_numbers.append(numbers)
        blocks_by_type.setdefault(kind, []).append(CellBlock(kind.shape, nodes.nodes_of(cells, numbers), members[card]))
    if discrete_types:
        notes.append(f"Left out elements that have no extent: {listed(dict.fromkeys(discrete_types))}.")

    elements = FileNumbers(np.concatenate(element_numbers))
    if len(repeated := elements.numbers[elements.superseded]):
        raise FileError(f"element {repeated[0]} is defined twice. Give each element its own number.")
    cell_blocks = [(kind, merged) for kind, alike in blocks_by_type.items() for merged in merged_blocks(alike)]
    kept = np.delete(points, given.superseded, axis=0)
    return AbaqusTables(kept, written, nodes, elements, cell_blocks, members, notes)


def _nodes(cards: Sequence[AbaqusCard]) -> tuple[Floats, Floats, dict[AbaqusCard, Ints]]:
    """The points (n, 3) of all *Node cards as written, the same in their part's system, and each card's numbers."""
    written: list[Floats] = [np.empty((0, 3))]
    points = written.copy()
    numbers = {}
    frame = None
    for card in cards:
        if card.keyword == "SYSTEM":
            frame = _frame(card)
        elif card.keyword == "NODE":
            numbers[card], coordinates = _node_rows(card)
            local = _rectangular(card, coordinates)
            written.append(coordinates)
            points.append(frame.to_global(local) if frame else local)
    return np.vstack(written), np.vstack(points), numbers


def _node_rows(card: AbaqusCard) -> tuple[Ints, Floats]:
    """The numbers (n,) and the coordinates (n, 3) on a *Node card."""
    rows = card.number_rows(whole=False)
    table = rows.table(width=4)
    numbers = as_integers(table[:, 0])
    if len(too_long := numbers[rows.sizes > _LONGEST_NODE_ROW]):
        raise card.error(f"the row of node {too_long[0]} has too many numbers. Is a keyword line missing above it?")
    return numbers, table[:, 1:]


def _rectangular(card: AbaqusCard, coordinates: Floats) -> Floats:
    """The coordinates (n, 3) on a *Node card, as rectangular ones."""
    system = card.choice("SYSTEM", ("RECTANGULAR", "CYLINDRICAL"), default="R")
    if system not in ("RECTANGULAR", "CYLINDRICAL"):
        raise card.error(f"SYSTEM={system} is not supported. Give rectangular or cylindrical coordinates.")
    return from_cylindrical(coordinates) if system == "CYLINDRICAL" else coordinates


def _frame(card: AbaqusCard) -> LocalFrame | None:
    """The system of a *System card, or None if it has no data and so returns to the global one.

    The first row has the origin, and perhaps a point on the x axis. A second has a point in the xy plane.
    """
    rows = card.number_rows(whole=False)
    table = rows.table(width=6)
    if not len(table):
        return None
    origin = table[0, :3]
    if rows.sizes[0] <= 3:
        return LocalFrame(origin, np.eye(3))
    x_axis = table[0, 3:] - origin
    if len(table) > 1:
        axes = orthonormal_axes(x_axis, table[1, :3] - origin)
    else:
        # The z axis stays as it is.
        axes = orthonormal_axes(x_axis * [1, 1, 0], np.cross([0, 0, 1], x_axis))
    if axes is None:
        raise card.error("its points are in line, so they define no axes. Correct them.")
    return LocalFrame(origin, axes)


def _elements(card: AbaqusCard, type_name: str, notes: list[str]) -> tuple[AbaqusElementType, Ints, Ints]:
    """The type of an *Element card, the elements' numbers, and their node numbers (n, size) with the corners first."""
    kind = element_type(type_name)
    if kind is None:
        raise card.error(f"elements of type {type_name} are not supported. Use continuum elements, such as C3D4.")
    table = _element_rows(card, kind, notes)
    numbers, cells = table[:, 0], table[:, 1:]
    if kind.size == 27 and not cells.all():
        raise card.error(f"{type_name} elements that lack some nodes are not supported. Use C3D20.")
    # Abaqus lists the middle node of a line between its ends.
    return kind, numbers, cells[:, [0, 2, 1]] if (kind.shape, kind.size) == ("line", 3) else cells


def _element_rows(card: AbaqusCard, kind: AbaqusElementType, notes: list[str]) -> Ints:
    """(elements, 1 + size): the number and the nodes of each element, which starts a line and may take several."""
    rows = card.number_rows(whole=True)
    width = 1 + kind.size
    # A beam may have one more node, which only orients its cross-section.
    if kind.family == "beam" and np.isin(rows.sizes, (width, width + 1)).all():
        return rows.table(width)
    if len(rows.sizes) and rows.sizes.min() == rows.sizes.max() > width:
        # The solvers do so too, which lets a user change the type of quadratic elements to a linear one.
        notes.append(f"Took only the first {kind.size} nodes of the {kind.name} elements, whose rows have more.")
        return rows.table(width)
    ends = np.arange(0, len(rows.numbers), width) + width
    ends_a_line = np.isin(ends, rows.starts)
    if not ends_a_line.all():
        number = rows.numbers[ends[ends_a_line.argmin()] - width]
        raise card.error(
            f"element {number} does not have the {kind.size} nodes of type {kind.name}. "
            "Correct its row or the type, or see whether the file is cut off."
        )
    return rows.numbers.reshape(-1, width)
