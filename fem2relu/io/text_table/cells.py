"""Lines and their cells: delimiters, quotes, comments, numbers and units.

A delimiter of None stands for any run of spaces.
"""

import csv
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fem2relu.errors import FileError

#: In order of preference. The comma is last, since beside any other it is a decimal mark.
DELIMITERS = ";\t|,"
COMMA_ADVICE = "If commas are decimal marks, separate the columns with semicolons; else name each column in a header."

NUMBER = re.compile(
    r"""[-+−]? (                        # The second minus is the typographic one.
        (\d++ [.,]? \d*+ | [.,] \d+)    # 2, 2.5, 2,5 or .5,
        ([ed] [-+−]? \d+)?              # perhaps with an exponent, which Fortran writes as D-3.
      | nan | inf(inity)?
    )""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
# Turns all that `NUMBER` matches into what `float` reads.
_TO_PYTHON_NUMBER = str.maketrans({",": ".", "−": "-", "d": "e", "D": "e"})

# What a spreadsheet shows in a broken cell, in any language.
_BROKEN_CELL = r"""\# (
    [^\s\#,;|a-z]+ [!?]     # #DIV/0!, #NAME? or #¡REF!,
  | N/?[ABDV] \b            # or #N/A.
)"""
#: What programs write in place of a number that they do not have.
MISSING = re.compile(rf"(?i: n/?a | null | none | missing ) | [-?.] | \#{{3,}} | {_BROKEN_CELL}", re.VERBOSE)

_COMMENT_MARK = re.compile(
    rf"""\s* (?! {_BROKEN_CELL} | \#{{3,}} [,;\t|] \s* [-\d.\#] )   # A column that is too narrow shows #####.
    (\#+ | %+ | //)""",
    re.VERBOSE,
)
# A row of only these is empty: spaces, delimiters, quotes, and the Ctrl-Z that ends a DOS file.
_FILLER = " \t\xa0,;|\"'\x1a"
# A rule, as under the header of a table in Markdown or from a database, or the fence around one that was pasted.
_RULE = re.compile(r"(?=[-=+|:,;\s]*+\Z).*(---|===).*|```\w*\s*")

#: The unit of a length. Any other unit is known by its brackets.
LENGTH_UNIT = (
    r"(?: [cdmknuµμ]?m | in(?:ch(?:es)?)? | ft | feet | (?:centi|milli|kilo|micro)?met(?:er|re)s? | microns? )"
)
_UNIT = re.compile(
    rf"{LENGTH_UNIT} | deg(rees?)? | ° | [\[(] (1 | (?![-+]?[.,]?\d) .*) [\])]", re.VERBOSE | re.IGNORECASE
)

_DECIMAL_COMMA = re.compile(r"\d,\d")
# In 0.5,2 and 2,0.5 the comma can only be a delimiter.
_COMMA_BESIDE_DECIMAL_POINT = re.compile(r"\.\d*+,|,\d*+\.")
_QUOTED_TEXT = re.compile(r'"[^"]*"')

# Inside quotes, a quote is doubled.
_INSIDE_QUOTES = r'(?:[^"]|"")*+'
_QUOTED_CELL = re.compile(rf'(?<![^\s,;|])"{_INSIDE_QUOTES}(?P<end>"?)')
_END_OF_QUOTED_CELL = re.compile(rf'{_INSIDE_QUOTES}(?P<end>"?)')


class TableLine(NamedTuple):
    """One line of a file, or several if a quoted cell holds line breaks."""

    #: Of the first, counted from 0.
    position: int
    text: str

    @property
    def number(self) -> int:
        """As an editor counts."""
        return self.position + 1

    @property
    def end(self) -> int:
        """The position of the line after it."""
        return self.position + self.text.count("\n") + 1

    def error(self, fault: str) -> FileError:
        return FileError(f"line {self.number} {fault}")


def filled_lines(lines: Sequence[str], start: int = 0) -> Iterator[TableLine]:
    """The lines from position `start` on, but for empty rows and rules."""
    position = start
    while position < len(lines):
        text = lines[position]
        last = _last_line_of_row(lines, position) if text.count('"') % 2 else position
        if last > position:
            text = "\n".join(lines[position : last + 1])
        if not is_empty(text):
            yield TableLine(position, text)
        position = last + 1


def is_empty(line: str) -> bool:
    return not line.strip(_FILLER) or _RULE.fullmatch(line) is not None


def _last_line_of_row(lines: Sequence[str], first: int) -> int:
    """The position of the line that closes all quoted cells of the line at `first`.

    A quote that nothing closes at the end of a cell is a stray one. The row then ends with its first line.
    """
    if not _ends_inside_quotes(lines[first]) or comment_text(lines[first]) is not None:
        return first
    for last in range(first + 1, len(lines)):
        inside = _END_OF_QUOTED_CELL.match(lines[last])
        if inside is None or not inside["end"]:
            continue
        rest = lines[last][inside.end() :]
        if rest[:1] not in DELIMITERS + " ":
            break
        if not _ends_inside_quotes(rest):
            return last
    return first


def _ends_inside_quotes(text: str) -> bool:
    return any(not cell["end"] for cell in _QUOTED_CELL.finditer(text))


def comment_text(line: str) -> str | None:
    """What follows the mark of a comment, or None if the line begins with no such mark."""
    mark = _COMMENT_MARK.match(line)
    return line[mark.end() :] if mark else None


def split_cells(line: str, delimiter: str | None) -> list[str]:
    """The cells of a line, without their quotes and the spaces around them."""
    if '"' not in line:
        return [cell.strip() for cell in line.split(delimiter)]
    line = " ".join(line.split()) if delimiter is None else line.replace("\n", " ")
    reader = csv.reader([line], delimiter=delimiter or " ", skipinitialspace=True)
    try:
        return [cell.strip() for cell in next(reader, [])]
    except csv.Error as error:
        raise FileError(f"a cell has more than {csv.field_size_limit():,} characters. Is a quote missing?") from error


def filled_width(cells: Sequence[str]) -> int:
    """The number of cells up to the last one that is not empty."""
    return max((i + 1 for i, cell in enumerate(cells) if cell), default=0)


def is_number(cell: str) -> bool:
    return NUMBER.fullmatch(cell) is not None


def python_number(text: str) -> str:
    """The text, with each number in it spelt as `float` reads it."""
    return text.translate(_TO_PYTHON_NUMBER)


def is_unit(cell: str) -> bool:
    """Whether the cell could be the unit of a coordinate, such as mm or [-]."""
    return _UNIT.fullmatch(cell) is not None


def guess_delimiter(line: str) -> str | None:
    """The first of `DELIMITERS` that the line has outside quotes, unless spaces part its numbers."""
    unquoted = _QUOTED_TEXT.sub("0", line).strip(" ")
    if _is_parted_by_spaces(unquoted):
        return None
    return next((delimiter for delimiter in DELIMITERS if delimiter in unquoted.strip()), None)


def _is_parted_by_spaces(line: str) -> bool:
    """Whether the line is numbers with spaces between them, so that its commas are decimal marks.

    That holds for "0,5 0,25" and "2 0,25". It does not for "2, 3", "0.5,2 3" or "0,5 left".
    """
    words = [word for word in line.split(" ") if word]
    has_other_whitespace = words != line.split()
    if len(words) < 2 or has_other_whitespace or _COMMA_BESIDE_DECIMAL_POINT.search(line):
        return False
    first, *others = words
    if _DECIMAL_COMMA.search(first) and all(_ends_in_digit(word.removesuffix(",")) for word in others):
        return True
    return _ends_in_digit(first) and all(_ends_in_digit(word) or _DECIMAL_COMMA.search(word) for word in others)


def _ends_in_digit(word: str) -> bool:
    return word[-1:].isdecimal()
