"""An Abaqus input file as keyword cards, with its includes in place and its parts laid out as instances."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fem2relu.errors import FileError, LimitError
from fem2relu.io.formats.meshio_adapter import abaqus_options
from fem2relu.io.reading import check_file, explained, text_of, truncated
from fem2relu.support.arrays import Floats

#: Stops a file that includes itself before Python's limit on recursion does.
MAX_INCLUDES = 200

#: The cards whose options are parsed. Those of the others can hold anything, and are not needed.
_MESH_KEYWORDS = ("NODE", "ELEMENT", "NSET", "ELSET", "SURFACE", "PART", "INSTANCE")
#: The cards that make or move nodes or elements by a rule.
_GENERATING_KEYWORDS = ("NGEN", "NFILL", "NCOPY", "NMAP", "ELGEN", "ELCOPY", "SYSTEM")

_COMMENT_LINE = re.compile(r"^[ \t]*\*\*.*\n?", re.MULTILINE)
#: A line that starts with *, with the lines that continue it: after a final comma, a line that starts with "name=".
_KEYWORD_LINE = re.compile(r"\n[ \t]*\*([A-Za-z](?:.*,[ \t]*\n(?=[ \t]*[A-Za-z]+[ \t]*=))*.*)")
#: A keyword line with the option INPUT, which takes the card's body from another file.
_INCLUDING_LINE = re.compile(
    r"^[ \t]*(?P<before>\*(?P<keyword>INCLUDE|NODE|ELEMENT)[ \t]*(?:,.*)?)"
    r",[ \t]*INPUT[ \t]*=(?P<file>[^,\n]*)(?P<after>.*)",
    re.MULTILINE | re.IGNORECASE,
)


class AbaqusCard(NamedTuple):
    """A keyword line such as "*Element, type=C3D4", and the lines of data below it."""

    #: In capitals, without spaces.
    keyword: str
    #: By name in capitals. An option without a value has an empty one.
    options: dict[str, str]
    body: str

    @property
    def rows(self) -> list[list[str]]:
        """The words of each line of the body, without empty words and empty lines."""
        rows = []
        for line in self.body.splitlines():
            words = [word.strip().strip('"') for word in line.split(",")]
            if any(words):
                rows.append([word for word in words if word])
        return rows


class AbaqusInstance(NamedTuple):
    """The cards of one copy of a part. The model outside all parts is the instance without a name."""

    name: str
    cards: list[AbaqusCard]
    #: A translation; then, if any, two points on an axis and an angle about it in degrees.
    placement: list[list[str]]

    def placed(self, points: Floats) -> Floats:
        """The part's points (n, 3), moved to where this instance stands."""
        for row in self.placement:
            numbers = np.array(row, float)
            if len(numbers) <= 3:
                points = points + np.pad(numbers, (0, 3 - len(numbers)))
            else:
                points = _rotated(points, start=numbers[:3], end=numbers[3:6], degrees=numbers[6])
        return points


def _rotated(points: Floats, start: Floats, end: Floats, degrees: float) -> Floats:
    """The points turned about the axis from `start` to `end`."""
    from scipy.spatial.transform import Rotation

    axis = end - start
    rotation = Rotation.from_rotvec(degrees * axis / np.linalg.norm(axis), degrees=True)
    return rotation.apply(points - start) + start


def read_cards(path: Path) -> tuple[list[AbaqusCard], list[Path]]:
    """The cards of a file and of all that it includes, and the paths of the included files."""
    included: list[Path] = []
    text = _COMMENT_LINE.sub("", _text_with_includes(path, included))
    lines_and_bodies = _KEYWORD_LINE.split("\n" + text)[1:]
    cards = [_card(line, body) for line, body in zip(lines_and_bodies[::2], lines_and_bodies[1::2], strict=True)]
    return cards, included


def _card(line: str, body: str) -> AbaqusCard:
    """The card with this keyword line. One that would change the mesh in a way that is not followed is refused."""
    keyword = re.sub(r"\s", "", line.partition(",")[0]).upper()
    given = abaqus_options(line) if keyword in _MESH_KEYWORDS else {}
    options = {name: (value or "").strip('"') for name, value in given.items()}
    generates = keyword in _GENERATING_KEYWORDS and body.strip()
    not_rectangular = keyword == "NODE" and options.get("SYSTEM", "R") != "R"
    if generates or not_rectangular:
        raise FileError(f"*{line.strip()} makes or moves nodes or elements. Write the mesh out in full.")
    return AbaqusCard(keyword, options, body)


def _text_with_includes(path: Path, included: list[Path]) -> str:
    """The file's text with that of the files it includes in place. Their paths are appended to `included`."""

    def expanded(line: re.Match[str]) -> str:
        """What takes the place of one keyword line with the option INPUT."""
        other = path.parent / line["file"].strip().strip('"').replace("\\", "/")
        included.append(other)
        if len(included) > MAX_INCLUDES:
            raise LimitError(f"there are more than {MAX_INCLUDES} includes. Does a file include itself?")
        with explained(other):
            check_file(other)
        text = _text_with_includes(other, included) + "\n"
        if line["keyword"].upper() == "INCLUDE":
            return text
        return f"{line['before']}{line['after']}\n{text}"

    return _INCLUDING_LINE.sub(expanded, text_of(path))


def instances_of(cards: list[AbaqusCard]) -> list[AbaqusInstance]:
    """Each instance, or each part where there is no assembly, and last the model that may refer to them."""
    parts: dict[str, AbaqusInstance] = {}
    instances = []
    model = AbaqusInstance("", [], [])
    current = model
    unclosed = []
    for card in cards:
        if card.keyword in ("PART", "INSTANCE", "ASSEMBLY"):
            unclosed.append(card.keyword)
        if card.keyword == "PART":
            current = AbaqusInstance(card.options["NAME"], [], [])
            parts[current.name.upper()] = current
        elif card.keyword == "INSTANCE":
            part = parts[card.options["PART"].upper()]
            current = AbaqusInstance(card.options["NAME"], list(part.cards), card.rows)
            instances.append(current)
        elif card.keyword in ("ENDPART", "ENDINSTANCE", "ENDASSEMBLY"):
            unclosed.remove(card.keyword.removeprefix("END"))
            current = model
        else:
            current.cards.append(card)
    if unclosed:
        raise truncated(f"*END {unclosed[-1]} is missing")
    return [*(instances or parts.values()), model]
