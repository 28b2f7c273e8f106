"""The parts of an Abaqus deck, each laid out where its instances stand."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fem2relu.geometry.cell_blocks import CellBlock
from fem2relu.io.formats.abaqus_cards import AbaqusCard, name_key, unquoted
from fem2relu.io.formats.abaqus_elements import AbaqusElementType
from fem2relu.io.formats.abaqus_tables import AbaqusTables, read_tables
from fem2relu.io.formats.coordinate_systems import cosine_and_sine
from fem2relu.io.reading import check_size, truncated
from fem2relu.support.arrays import Floats
from fem2relu.support.text import listed


class AbaqusInstance(NamedTuple):
    """One copy of a part. The model outside all parts is the instance without a name."""

    name: str
    cards: list[AbaqusCard]
    tables: AbaqusTables
    #: (points, 3): where they stand in the model.
    points: Floats
    #: The position of its first point, and the id of its first cell, in the whole mesh.
    first_point: int
    first_id: int

    def cell_blocks(self) -> list[tuple[AbaqusElementType, CellBlock]]:
        """The cells, in the numbering of the whole mesh."""
        return [
            (kind, CellBlock(shape, nodes + self.first_point, ids + self.first_id))
            for kind, (shape, nodes, ids) in self.tables.cell_blocks
        ]


@dataclass
class _AbaqusScope:
    """The cards of a part, of an instance with those of its part, or of the model."""

    name: str
    cards: list[AbaqusCard] = field(default_factory=list)
    #: The *Instance card, if there is one.
    placement: AbaqusCard | None = None


def instances_of(cards: list[AbaqusCard]) -> tuple[list[AbaqusInstance], list[str]]:
    """Each instance, or each part if there is none, and last the model. Also notes on what was left out."""
    scopes, notes = _scopes(cards)
    tables_by_cards: dict[tuple[AbaqusCard, ...], AbaqusTables] = {}
    all_tables = []
    for scope in scopes:
        key = tuple(card for card in scope.cards if card.keyword in ("SYSTEM", "NODE", "ELEMENT"))
        if key not in tables_by_cards:
            tables_by_cards[key] = read_tables(key)
            notes += tables_by_cards[key].notes
        all_tables.append(tables_by_cards[key])
    check_size(
        points=sum(len(tables.nodes) for tables in all_tables), cells=sum(len(tables.elements) for tables in all_tables)
    )
    instances = []
    first_point = first_id = 0
    for scope, tables in zip(scopes, all_tables, strict=True):
        points = _placed(tables.points, scope.placement) if scope.placement else tables.points
        instances.append(AbaqusInstance(scope.name, scope.cards, tables, points, first_point, first_id))
        first_point += len(tables.nodes)
        first_id += len(tables.elements)
    return instances, list(dict.fromkeys(notes))


def _scopes(cards: list[AbaqusCard]) -> tuple[list[_AbaqusScope], list[str]]:
    """The cards sorted into instances, or parts if there are none, and the model. Also a note on unused parts."""
    parts: dict[str, _AbaqusScope] = {}
    instances: dict[str, _AbaqusScope] = {}
    used_parts = set()
    model = current = _AbaqusScope("")
    unclosed: list[str] = []
    for card in cards:
        if card.keyword.startswith("END"):
            if unclosed[-1:] != [card.keyword.removeprefix("END")]:
                raise card.error("this closes nothing that is open. Check the keywords above it.")
            unclosed.pop()
            current = model
        elif card.keyword == "ASSEMBLY":
            unclosed.append(card.keyword)
        elif card.keyword == "PART":
            unclosed.append(card.keyword)
            current = _new_scope(card, parts)
        elif card.keyword == "INSTANCE":
            unclosed.append(card.keyword)
            part = name_key(card.required("PART"))
            if part not in parts:
                raise card.error(f"no part {card.parameters['PART']!r} is defined above. Add it, or correct the name.")
            used_parts.add(part)
            current = _new_scope(card, instances)
            current.cards += parts[part].cards
            current.placement = card
        else:
            current.cards.append(card)
    if unclosed:
        raise truncated(f"*END {unclosed[-1]} is missing")
    unused = [part.name for key, part in parts.items() if instances and key not in used_parts]
    notes = [f"Left out parts that have no instance: {listed(unused)}."] if unused else []
    return [*(instances or parts).values(), model], notes


def _new_scope(card: AbaqusCard, scopes: dict[str, _AbaqusScope]) -> _AbaqusScope:
    """The part or instance that `card` opens, which is added to `scopes`."""
    name = card.required("NAME")
    if name_key(name) in scopes:
        raise card.error(f"the name {name!r} is used twice. Give each {card.keyword.lower()} its own.")
    return scopes.setdefault(name_key(name), _AbaqusScope(unquoted(name)))


def _placed(points: Floats, card: AbaqusCard) -> Floats:
    """A part's points (n, 3), moved by the rows of an *Instance card.

    A translation comes first. A rotation has two points on its axis, and an angle.
    """
    rows = card.number_rows(whole=False)
    for size, row in zip(rows.sizes, rows.table(width=7), strict=True):
        start, end, degrees = row[:3], row[3:6], row[6]
        if size <= 3:
            points = points + start
        elif degrees:
            if (start == end).all():
                raise card.error("the two points on the axis of the rotation are the same. Correct them.")
            points = start + _rotated(points - start, (end - start) / np.linalg.norm(end - start), degrees)
    return points


def _rotated(points: Floats, axis: Floats, degrees: Floats) -> Floats:
    """The points (n, 3) turned about the unit vector `axis`, by Rodrigues' formula."""
    cosine, sine = cosine_and_sine(degrees)
    along = np.outer(points @ axis, axis)
    return along + cosine * (points - along) + sine * np.cross(axis, points)
