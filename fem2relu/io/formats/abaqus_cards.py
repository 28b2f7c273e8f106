"""An Abaqus input file as keyword cards, with its includes in place and its parts laid out as instances."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from meshio.abaqus._abaqus import get_param_map

from fem2relu.errors import FileError, LimitError
from fem2relu.io.reading import check_file, explained, text_of, truncated
from fem2relu.support.arrays import Floats

MAX_INCLUDES = 200

_MESH_KEYWORDS = ("NODE", "ELEMENT", "NSET", "ELSET", "SURFACE", "PART", "INSTANCE")
_GENERATORS = ("NGEN", "NFILL", "NCOPY", "NMAP", "ELGEN", "ELCOPY", "SYSTEM")


class Card(NamedTuple):
    keyword: str
    options: dict[str, str]
    body: str

    @property
    def rows(self) -> list[list[str]]:
        rows = ([word.strip().strip('"') for word in line.split(",")] for line in self.body.splitlines())
        return [words for row in rows if (words := list(filter(None, row)))]


class Instance(NamedTuple):
    """The cards of one copy of a part. The model outside all parts is the instance without a name."""

    name: str
    cards: list[Card]
    #: A translation; then, if any, two points on an axis and an angle about it in degrees.
    placement: list[list[str]]

    def placed(self, points: Floats) -> Floats:
        for numbers in (np.array(row, float) for row in self.placement):
            if len(numbers) <= 3:
                points = points + np.pad(numbers, (0, 3 - len(numbers)))
            else:
                from scipy.spatial.transform import Rotation

                start, axis, angle = numbers[:3], numbers[3:6] - numbers[:3], numbers[6]
                turn = Rotation.from_rotvec(angle * axis / np.linalg.norm(axis), degrees=True)
                points = turn.apply(points - start) + start
        return points


def cards_of(path: Path, sources: list[Path]) -> list[Card]:
    """`sources` gains every file that is included."""
    text = "\n" + re.sub(r"^[ \t]*\*\*.*\n?", "", _with_includes(path, sources), flags=re.MULTILINE)
    pieces = re.split(r"\n[ \t]*\*([A-Za-z](?:.*,[ \t]*\n(?=[ \t]*[A-Za-z]+[ \t]*=))*.*)", text)
    cards = []
    for line, body in zip(pieces[1::2], pieces[2::2], strict=True):
        keyword = re.sub(r"\s", "", line.partition(",")[0]).upper()
        given = get_param_map(line) if keyword in _MESH_KEYWORDS else {}
        options = {key: (value or "").strip('"') for key, value in given.items()}
        if (keyword in _GENERATORS and body.strip()) or (keyword == "NODE" and options.get("SYSTEM", "R") != "R"):
            raise FileError(f"*{line.strip()} makes or moves nodes or elements. Write the mesh out in full.")
        cards.append(Card(keyword, options, body))
    return cards


def _with_includes(path: Path, sources: list[Path]) -> str:
    def include(found: re.Match[str]) -> str:
        sources.append(other := path.parent / found[3].strip().strip('"').replace("\\", "/"))
        if len(sources) > MAX_INCLUDES:
            raise LimitError(f"there are more than {MAX_INCLUDES} includes. Does a file include itself?")
        with explained(other):
            check_file(other)
        card = "" if found[2].upper() == "INCLUDE" else found[1] + found[4] + "\n"
        return card + _with_includes(other, sources) + "\n"

    pattern = r"^[ \t]*(\*(INCLUDE|NODE|ELEMENT)[ \t]*(?:,.*)?),[ \t]*INPUT[ \t]*=([^,\n]*)(.*)"
    return re.sub(pattern, include, text_of(path), flags=re.MULTILINE | re.IGNORECASE)


def instances_of(cards: list[Card]) -> list[Instance]:
    """Each instance, or each part where there is no assembly, and last the model that may refer to them."""
    parts: dict[str, Instance] = {}
    instances, model = [], Instance("", [], [])
    current, unclosed = model, []
    for card in cards:
        if card.keyword in ("PART", "INSTANCE", "ASSEMBLY"):
            unclosed.append(card.keyword)
        if card.keyword == "PART":
            current = parts[card.options["NAME"].upper()] = Instance(card.options["NAME"], [], [])
        elif card.keyword == "INSTANCE":
            current = Instance(card.options["NAME"], [*parts[card.options["PART"].upper()].cards], card.rows)
            instances.append(current)
        elif card.keyword in ("ENDPART", "ENDINSTANCE", "ENDASSEMBLY"):
            unclosed.remove(card.keyword.removeprefix("END"))
            current = model
        else:
            current.cards.append(card)
    if unclosed:
        raise truncated(f"*END {unclosed[-1]} is missing")
    return [*(instances or parts.values()), model]
