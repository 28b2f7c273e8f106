"""The syntax of Abaqus and CalculiX input: a file and all that it includes, as keyword cards.

Letter case and blanks mean nothing outside quotes, and keywords, parameters and their values may be cut short.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path

from fem2relu.errors import FileError
from fem2relu.io.formats.includes import Includes
from fem2relu.io.formats.text_numbers import NoNumberError, NumberRows, number_rows
from fem2relu.io.reading import text_of

#: The keywords that are read, each with the parameters that are followed.
_PARAMETERS = {
    "INCLUDE": "INPUT",
    "PART": "NAME",
    "ENDPART": "",
    "ASSEMBLY": "NAME",
    "ENDASSEMBLY": "",
    "INSTANCE": "NAME PART",
    "ENDINSTANCE": "",
    "SYSTEM": "",
    "NODE": "INPUT NSET SYSTEM",
    "ELEMENT": "INPUT ELSET TYPE",
    "NSET": "INPUT NSET ELSET GENERATE INSTANCE INTERNAL UNSORTED",
    "ELSET": "INPUT ELSET GENERATE INSTANCE INTERNAL UNSORTED",
    "SURFACE": "NAME TYPE COMBINE CROP INTERNAL",
}
#: The parameters that make or reorder nodes, or take them from a file that is no deck. Others leave the mesh as it is.
_REFUSED_PARAMETERS = {
    "INCLUDE": "PASSWORD",
    "INSTANCE": "INSTANCE LIBRARY",
    "ELEMENT": "OFFSET SOLIDELEMENTNUMBERING",
}
#: The keywords that make or move nodes or elements by a rule that is not followed here.
_REFUSED = (
    *("NGEN", "NFILL", "NCOPY", "NMAP", "ELGEN", "ELCOPY"),
    *("IMPORT", "IMPERFECTION", "PARAMETERSHAPEVARIATION", "SYMMETRICMODELGENERATION"),
)
#: *PARAMETER is a keyword of its own, and not short for a longer one.
_KEYWORDS = (*_PARAMETERS, *_REFUSED, "PARAMETER")
# Fewer letters do not tell a keyword from the hundreds that are not listed here, or a parameter from a set's name.
_SHORTEST_WORD = 3
# One wrong letter in ELEMENT gives a likeness of 0.86. Distinct keywords and parameters are less alike.
_MISSPELT = 0.85

#: The words between commas, which may have commas in quotes.
_WORD = re.compile(r'(?:"[^"\n]*"|[^,])+')
_BLANKS_OUTSIDE_QUOTES = re.compile(r'"([^"]*)"|\s+')
_BLANK_FIELD = re.compile(rb",(?=[ \t]*,[ \t,]*[^\s,])")
_LEADING_COMMA = re.compile(rb"\n[ \t]*,")
_NEXT_LINE = re.compile(r"\n(?:[ \t]*\*\*.*\n)*(.*)")


@dataclass(eq=False)
class AbaqusCard:
    """A keyword line such as "*Element, type=C3D4", and the lines of data below it."""

    #: In full, in capitals and without blanks.
    keyword: str
    #: By full name in capitals. The values are as written, and empty for a parameter that has none.
    parameters: dict[str, str]
    #: Such as "line 7 of mesh.inp".
    place: str
    #: The stretches of data between comments and includes.
    texts: list[str] = field(default_factory=list)

    def error(self, text: str) -> FileError:
        return FileError(f"*{self.keyword} in {self.place}: {text}")

    def required(self, parameter: str) -> str:
        """The value of a parameter that must have one."""
        if not self.parameters.get(parameter):
            raise self.error(f"the parameter {parameter} is missing. Add it.")
        return self.parameters[parameter]

    def choice(self, parameter: str, choices: Collection[str], default: str) -> str:
        """The one of `choices` that a parameter's value stands for, or else that value in capitals."""
        value = name_key(self.parameters.get(parameter) or default)
        return _completed(value, choices) or value

    def word_rows(self) -> list[list[str]]:
        """The words of each line that is not blank, as written. Empty words are left out."""
        lines = "\n".join(self.texts).split("\n")
        return [[word.strip() for word in _WORD.findall(line) if word.strip()] for line in lines if line.strip()]

    def number_rows(self, *, whole: bool) -> NumberRows:
        """The numbers on each line. A blank field before the last number of a line is 0."""
        text = "\n".join(["", *self.texts]).encode()
        text = _BLANK_FIELD.sub(b",0", _LEADING_COMMA.sub(b"\n0,", text))
        try:
            return number_rows(text.replace(b",", b" "), whole=whole)
        except NoNumberError as error:
            if error.word.startswith("<"):
                raise self.error(
                    f"{error.word} is a *PARAMETER, and those are not evaluated. Give the .pes file that Abaqus "
                    "writes with their values, renamed to .inp."
                ) from error
            row = text.split(b"\n")[error.line].decode().strip()
            raise self.error(f"in the row {row[:80]!r}, {error}") from error


def name_key(word: str) -> str:
    """A name in the form in which Abaqus compares it: in capitals, and without quotes or the blanks outside them."""
    return _BLANKS_OUTSIDE_QUOTES.sub(r"\1", word).upper()


def unquoted(word: str) -> str:
    return word.replace('"', "")


def read_cards(includes: Includes) -> list[AbaqusCard]:
    """The cards of a deck that describe its mesh."""
    cards = [AbaqusCard("", {}, "")]
    _append_cards(includes.main, includes, cards)
    return [card for card in cards if card.keyword in _PARAMETERS]


def _append_cards(path: Path, includes: Includes, cards: list[AbaqusCard]) -> None:
    """Add the cards of one file. Data before its first keyword continue the last of `cards`."""
    for data, line_number, line in _data_and_keyword_lines(text_of(path)):
        cards[-1].texts.append(data)
        if not line:
            continue
        card = _card(line, includes.place(path, line_number))
        if card.keyword != "INCLUDE":
            cards.append(card)
        if card.keyword == "INCLUDE" or card.parameters.get("INPUT"):
            with includes.entered(unquoted(card.required("INPUT"))) as included:
                _append_cards(included, includes, cards)


def _data_and_keyword_lines(text: str) -> Iterator[tuple[str, int, str]]:
    """Each stretch of data, the number of the line after it, and that line without its * if it is a keyword line."""
    data_start = 0
    line_number = 1
    for star in re.finditer(r"\*(\*|[ \t]*[A-Za-z]).*", text):
        line_start = text.rfind("\n", 0, star.start()) + 1
        if line_start < data_start or text[line_start : star.start()].strip():
            continue
        data = text[data_start:line_start]
        line_number += data.count("\n")
        line = "" if star[1] == "*" else star[0][1:]
        data_start = star.end()
        while (following := _NEXT_LINE.match(text, data_start)) and _continues(line, following[1]):
            line += following[1]
            data_start = following.end()
        yield data, line_number, line
        line_number += text.count("\n", line_start, data_start)
    yield text[data_start:], line_number, ""


def _continues(line: str, following: str) -> bool:
    """Whether `following` is more of a keyword line.

    To Abaqus a final comma says so. But CalculiX ignores that comma, so the next line must start with a parameter.
    """
    if not line.rstrip().endswith(",") or following.lstrip().startswith("*"):
        return False
    word = name_key(following.partition(",")[0])
    parameters = _PARAMETERS.get(_keyword(line.partition(",")[0]), "").split()
    return "=" in word or (len(word) >= _SHORTEST_WORD and _completed(word, parameters) is not None)


def _card(line: str, place: str) -> AbaqusCard:
    """The card with this keyword line. One that would change the mesh in a way that is not followed is refused."""
    first_word, *words = _WORD.findall(line)
    card = AbaqusCard(_keyword(first_word), {}, place)
    if card.keyword in _REFUSED:
        raise card.error(
            "this keyword makes or moves nodes or elements, and is not supported. Write the mesh out in full, "
            "as Abaqus/CAE does with a file that it has imported."
        )
    if card.keyword not in _PARAMETERS:
        if meant := _misspelt(card.keyword):
            raise card.error(f"there is no such keyword. Did you mean *{meant}?")
        return card
    for word in filter(str.strip, words):
        name, _, value = word.partition("=")
        card.parameters[_parameter(card, name_key(name))] = value.strip()
    return card


def _parameter(card: AbaqusCard, word: str) -> str:
    """The parameter of this card that a word in capitals stands for."""
    known = _PARAMETERS[card.keyword].split()
    if parameter := _completed(word, known):
        return parameter
    if refused := _completed(word, _REFUSED_PARAMETERS.get(card.keyword, "").split()):
        raise card.error(f"the parameter {refused} is not supported. Write the mesh out in full, without it.")
    if meant := [name for name in known if name.startswith(word)] or get_close_matches(word, known, 1, _MISSPELT):
        raise card.error(f"there is no parameter {word!r}. Did you mean {' or '.join(meant)}?")
    return word


def _keyword(word: str) -> str:
    """The keyword that the first word of a line stands for."""
    key = name_key(word)
    return (len(key) >= _SHORTEST_WORD and _completed(key, _KEYWORDS)) or key


@lru_cache
def _misspelt(keyword: str) -> str | None:
    """The keyword of the mesh that an unknown one is close to. Passing over such a card could lose its cells."""
    meant = [name for name in _PARAMETERS if keyword.startswith(name) and "=" in keyword]
    return next(iter(meant or get_close_matches(keyword, _PARAMETERS, 1, _MISSPELT)), None)


def _completed(word: str, names: Collection[str]) -> str | None:
    """The one of `names` that is `word`, or else the only one that starts with it."""
    matches = [word] if word in names else [name for name in names if name.startswith(word)]
    return matches[0] if len(matches) == 1 else None
