"""What the name of a column says about it."""

import re
from collections import defaultdict
from collections.abc import Sequence

from fem2relu.io.text_table.cells import LENGTH_UNIT

_COORDINATE_WORD = r"(?:pos(?:ition)?|coord(?:inate)?s?|points?|loc(?:ation)?)"
_AXIS_NAME = re.compile(
    rf"""
    (?: {_COORDINATE_WORD} [\s_:.-]? )?                             # Perhaps a word, as in pos_x,
    (?P<letter> [xyz] )                                             # then the axis,
    (?: [\s_/-]* {_COORDINATE_WORD} )?                              # and perhaps more, as in x-coordinate
    (?: [\s_/-]* {LENGTH_UNIT} )?                                   # or x/mm.
    | {_COORDINATE_WORD} [ _:] (?P<number> [012] )                  # Or a number, as in ParaView's points:0.
    """,
    re.VERBOSE,
)
# Only so many characters of a name are searched for the letter of an axis, since each find costs a copy of it.
_LONGEST_NAME = 200
# The words of node_id, "Probe No." and NodeID, and the digits of X1.
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+")

# The last words of names of columns that tell rows apart.
_LABEL_WORD = re.compile("no|nr|num|number|index|idx|node|point|probe|sensor|station|name|label|tag|row|unnamed")
_TIME_NAME = re.compile("t|time|step|frame")
_ANGLE_WORD = re.compile("theta|phi|angle|azimuth|θ|φ")

# Words for the first, the second and the third direction.
_DIRECTION_WORDS = (
    "x e east easting lon long lng longitude horizontal width abscissa rechtswert r radius xi",
    "y n north northing lat latitude ordinate hochwert eta",
    "z h vertical height depth elevation elev altitude alt zeta",
)
_DIRECTIONS = {word: direction for direction, words in enumerate(_DIRECTION_WORDS) for word in words.split()}


def axis_of(name: str) -> str:
    """The axis "x", "y" or "z" that a name plainly stands for, or "" for any other."""
    match = _AXIS_NAME.fullmatch(name.lower().strip("'"))
    if match is None:
        return ""
    return match["letter"] or "xyz"[int(match["number"])]


def vectors_among(names: Sequence[str]) -> list[dict[str, int]]:
    """Each set of names that differ only in the letter of an axis, as the column of each letter.

    id, Y1, X1, T gives [{"y": 1, "x": 2}].
    """
    by_other_letters: dict[tuple[str, str], dict[str, int]] = defaultdict(dict)
    for column, name in enumerate(map(str.lower, names)):
        for letter in re.finditer("[xyz]", name[:_LONGEST_NAME]):
            by_other_letters[name[: letter.start()], name[letter.end() :]][letter[0]] = column
    return [columns for columns in by_other_letters.values() if len(columns) > 1]


def is_label(name: str) -> bool:
    """Whether the column names or numbers the rows. pandas and R leave that one without a name."""
    words = [word for word in _words(name) if not word.isdecimal()]
    if not words:
        return not name.isdecimal()
    return bool(_LABEL_WORD.fullmatch(words[-1])) or words[-1].endswith("id")


def is_time(name: str) -> bool:
    return bool(_TIME_NAME.fullmatch(name.lower()))


def is_angle(name: str) -> bool:
    return any(map(_ANGLE_WORD.fullmatch, _words(name)))


def is_sequence(names: Sequence[str]) -> bool:
    """Whether only the last character changes, and counts up, as in x1, x2, x3 or a, b."""
    if len(names) < 2 or not names[0]:
        return False
    stem, first = names[0][:-1], ord(names[0][-1])
    return all(name[:-1] == stem and name and ord(name[-1]) == first + i for i, name in enumerate(names))


def direction_of(name: str) -> int | None:
    """0, 1 or 2 if the name hints at x, y or z, as "easting" and "yval" do."""
    hints = [*_words(name), *re.findall("^[xyz]", name.lower())]
    return next((_DIRECTIONS[hint] for hint in hints if hint in _DIRECTIONS), None)


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]
