"""Finding the coordinates in a text table, whatever its delimiter, decimal mark, header and other columns.

Empty rows and comments are passed over. Every other row gives a point or an error: none is dropped.
A cell here is one entry of the table. A delimiter of None stands for any run of spaces.
"""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from fem2relu.errors import FileError
from fem2relu.io.reading import check_size
from fem2relu.support.arrays import Floats
from fem2relu.support.text import counted

# How far down a header may stand, below titles and comments.
_HEADER_LINES = 100
# Binary files and UTF-16 show a zero byte well within this many characters.
_SNIFFED_CHARACTERS = 4096
# An error quotes at most this much of a cell, and this many names of a header.
_QUOTED_CHARACTERS = 40
_QUOTED_NAMES = 20

# In order of preference. The comma is last, since beside any other it is a decimal mark.
_DELIMITERS = ";\t|,"
# A row of only these is empty: spaces, delimiters, quotes, and the Ctrl-Z that ends a DOS file.
_FILLER = " \t\xa0,;|\"'\x1a"

_COMMENT = re.compile(
    r"""\s* (
        % | // | \#
        (?!                             # A spreadsheet's broken cell is no comment:
            [A-Z/0]+ [!?]               #   #DIV/0! or #NAME?,
          | N/[AV]                      #   #N/A, which is #N/V in German,
          | \#* [,;\t] \s* [-\d.]       #   or ##### from a narrow column, before another number.
        )
    )""",
    re.VERBOSE,
)
_NUMBER = re.compile(
    r"""[-+−]? (                        # The second minus is the typographic one.
        (\d+ [.,]? \d* | [.,] \d+)      # 2, 2.5, 2,5 or .5,
        ([ed] [-+−]? \d+)?              # perhaps with an exponent, which Fortran writes as D-3.
      | nan | inf
    )""",
    re.VERBOSE | re.IGNORECASE,
)
# Turns all that `_NUMBER` matches into what `float` reads.
_TO_PYTHON_NUMBER = str.maketrans({",": ".", "−": "-", "d": "e", "D": "e"})
# 1,234 may be a thousand and more, or a little over 1.
_MAYBE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2},\d{3}")
# 0,5 may be one number or two.
_TWO_INTEGERS = re.compile(r" *-?\d+,\d+ *")
_DECIMAL_COMMA = re.compile(r"\d,\d")
# In 0.5,2 and 2,0.5 the comma can only be a delimiter.
_COMMA_BESIDE_DECIMAL_POINT = re.compile(r"\.\d*,|,\d*\.")
_STARTS_WITH_DIGIT = re.compile(r"\W*\d")
_QUOTED_TEXT = re.compile(r'"[^"]*"')

# Metres, bare or with the prefix centi, milli, kilo or micro.
_METRES = r"[cmkuµ]?m"
# As in "x [m]" or "x (mm)".
_BRACKETED_UNIT = re.compile(r" *[\[(][^\])]*[\])]")
# A line of units under the header has a bracket or a metric length.
_UNITS_LINE = re.compile(rf"[\[(]|\b{_METRES}\b")
_COORDINATE_WORD = r"(?:pos(?:ition)?|coord(?:inate)?s?|points?|loc(?:ation)?)"
_AXIS_NAME = re.compile(
    rf"""
    (?: {_COORDINATE_WORD} [ _:.-]? )?                              # Perhaps a word, as in pos_x,
    (?P<letter> [xyz] )                                             # then the axis,
    (?: [ _/-]* (?: {_COORDINATE_WORD} | {_METRES} | in | ft) )?    # and perhaps more, as in x-coordinate or x/mm.
    | {_COORDINATE_WORD} [ _:] (?P<number> [012] )                  # Or a number, as in ParaView's points:0.
    """,
    re.VERBOSE,
)

_COMMA_ADVICE = "If commas are decimal marks, separate the columns with semicolons; else name each column in a header."


class TextTable:
    """The rows of a table, with its header and delimiter found. Errors name the line, and leave the file to callers."""

    def __init__(self, text: str) -> None:
        if "\0" in text[:_SNIFFED_CHARACTERS]:
            raise FileError("this is not text in UTF-8. Save the table as CSV, or the array as .npy.")
        check_size(points=text.count("\n"))
        self._lines = text.split("\n")
        self._start, self._header = _find_header(self._lines)
        self._first_row = next((line for _, line in self._rows()), "")
        if not self._first_row:
            raise FileError("there are no points. Give one point to a row.")
        self._delimiter = _choose_delimiter(self._header, self._first_row)

    def coordinates(self, axes: str) -> Floats:
        """One row for each point, with columns that depend on the header. `axes` are those wanted, such as "xz".

        If the header names just these axes, the columns are they. If it names more, they are x, y and z, with zeros
        for one that is missing. If it names none, or `axes` is empty, they are all the columns that are not empty.
        """
        names = self._header.names
        first_cells = _split(self._first_row, self._delimiter)
        first_width = _filled_width(first_cells)
        if names and first_width > len(names):
            raise self._error(0, f"has {first_width} columns, but the header has {len(names)}. {_COMMA_ADVICE}")
        if len(axes) == 1 and not names and all(_TWO_INTEGERS.fullmatch(line) for _, line in self._rows()):
            raise self._error(0, f"may hold one number or two. {_COMMA_ADVICE}")

        axis_columns = _axis_columns(names, axes)
        if axis_columns:
            columns = list(axis_columns.values())
        else:
            columns = [column for column in range(first_width) if first_cells[column] or not self._is_empty(column)]
        width = max(len(names), first_width)
        try:
            table = self._read_at_once(columns, width)
        except ValueError:
            table = self._read_row_by_row(columns, width)

        if len(axis_columns) <= len(axes):
            return table
        xyz = np.zeros((len(table), 3))
        xyz[:, ["xyz".index(axis) for axis in axis_columns]] = table
        return xyz

    def _rows(self) -> Iterator[tuple[int, str]]:
        """The lines that must give a point, each after its number in the file, counted from 1."""
        for number, line in enumerate(islice(self._lines, self._start, None), self._start + 1):
            content = line.strip(_FILLER)
            if content and not _COMMENT.match(content):
                yield number, line

    def _is_empty(self, column: int) -> bool:
        """Whether no row has anything in this column."""
        rows = (_split(line, self._delimiter) for _, line in self._rows())
        return not any(column < len(cells) and cells[column] for cells in rows)

    def _read_at_once(self, columns: list[int], width: int) -> Floats:
        """As `_read_row_by_row`, and ten times as fast. It raises ValueError for a table with anything unusual."""
        lines = self._lines[self._start :]
        text = "\n".join(lines)
        if any(mark in text for mark in ("#", "%", "//")):
            raise ValueError("there may be comments")
        if self._delimiter == ";" and "." not in text:
            lines = text.replace(",", ".").split("\n")
        # The other columns are read too, as one letter each, so that numpy checks the width of every row.
        record_type = [(str(column), float if column in columns else "U1") for column in range(width)]
        records = np.loadtxt(lines, record_type, delimiter=self._delimiter, comments=None, quotechar='"', ndmin=1)
        if len(records) != len(lines) - lines.count(""):
            raise ValueError("a quote may have swallowed some lines")
        return np.column_stack([records[str(column)] for column in columns])

    def _read_row_by_row(self, columns: list[int], width: int) -> Floats:
        """(rows, len(columns)): the numbers in these columns of a table that has `width` columns in all."""
        # A row may leave out its last cells, unless only spaces part them: then no one can tell which is missing.
        least_width = max(columns) + 1 if self._delimiter else width
        texts = []
        for row, (_, line) in enumerate(self._rows()):
            cells = _split(line, self._delimiter)
            if len(cells) < least_width or any(cells[width:]):
                found = counted(_filled_width(cells), "column")
                raise self._error(row, f"has {found}, but the table has {width}. Correct or remove it.")
            texts += [cells[column] for column in columns]
        self._refuse_other_than_numbers(texts, len(columns))
        self._refuse_ambiguous_commas(texts, len(columns))
        numbers = "\n".join(texts).translate(_TO_PYTHON_NUMBER).split("\n")
        return np.array(numbers, float).reshape(-1, len(columns))

    def _refuse_other_than_numbers(self, texts: list[str], per_row: int) -> None:
        """`texts` are the cells that are wanted, row after row."""
        for i, text in enumerate(texts):
            if not _NUMBER.fullmatch(text):
                found = repr(text[:_QUOTED_CHARACTERS]) if text else "an empty cell"
                raise self._error(i // per_row, f"has {found} where a number belongs. Correct or remove it.")

    def _refuse_ambiguous_commas(self, texts: list[str], per_row: int) -> None:
        """A comma is a decimal mark, unless there are decimal points too, or it could always separate thousands."""
        with_comma = [i for i, text in enumerate(texts) if "," in text]
        if not with_comma:
            return
        # Spreadsheets write semicolons where the comma is the decimal mark.
        maybe_thousands = self._delimiter != ";" and all(_MAYBE_THOUSANDS.fullmatch(texts[i]) for i in with_comma)
        if maybe_thousands or any("." in text for text in texts):
            first = with_comma[0]
            advice = "Write all numbers with a decimal point, and without separators of thousands."
            raise self._error(first // per_row, f"has {texts[first]!r}, whose comma is ambiguous. {advice}")

    def _error(self, row: int, fault: str) -> FileError:
        """The error for one of `_rows`, counted from 0, under its line number."""
        line_number, _ = next(islice(self._rows(), row, None))
        return FileError(f"line {line_number} {fault}")


class _TableHeader(NamedTuple):
    #: The name of each column, without its unit. Empty if the table has no header.
    names: list[str]
    delimiter: str | None


def _find_header(lines: list[str]) -> tuple[int, _TableHeader]:
    """The index of the line where the rows start, and the header: the last line above them that names an axis."""
    header = _TableHeader([], None)
    start = None
    for i, line in enumerate(lines[:_HEADER_LINES]):
        cells, delimiter = _split_as_header(line)
        is_number = [bool(_NUMBER.fullmatch(cell)) for cell in cells if cell]
        is_comment = bool(_COMMENT.match(line))
        # Under a header, a comment that does not begin with an axis is a sentence that happens to mention one.
        is_remark = is_comment and header.names and not (cells and _axis_of(cells[0]))
        if any(map(_axis_of, cells)) and not any(is_number) and not is_remark:
            header = _TableHeader(cells[: _filled_width(cells)], delimiter)
            start = None
        elif is_comment or not is_number:
            continue
        elif any(is_number) or _STARTS_WITH_DIGIT.match(line):
            # This is the first row, unless it is a title that holds a number. Only a later header can show that.
            if start is None:
                start = i
            if header.names or all(is_number):
                break
        elif header.names and not _UNITS_LINE.search(line):
            # Other text under a header is a broken row, and is reported as one.
            return i, header
    if start is None:
        start = min(len(lines), _HEADER_LINES)
    return start, header


def _split_as_header(line: str) -> tuple[list[str], str | None]:
    """The cells of a line less its comment mark and units, by the delimiter that shows the most axes; and that one."""
    text = _BRACKETED_UNIT.sub("", line.lstrip("#%/ "))

    def count_axes(delimiter: str | None) -> int:
        return sum(1 for cell in _split(text, delimiter) if _axis_of(cell))

    delimiter = max((_guess_delimiter(text), *_DELIMITERS), key=count_axes)
    return _split(text, delimiter), delimiter


def _axis_of(name: str) -> str:
    """The axis "x", "y" or "z" that a column's name stands for, or "" for any other column."""
    match = _AXIS_NAME.fullmatch(name.lower().strip("'"))
    if match is None:
        return ""
    return match["letter"] or "xyz"[int(match["number"])]


def _axis_columns(names: list[str], axes: str) -> dict[str, int]:
    """The column of each axis that the header names, with `axes` first. Empty if it names none, or `axes` is empty."""
    named_axes = [_axis_of(name) for name in names]
    if not any(named_axes) or not axes:
        return {}
    for axis in "xyz":
        count = named_axes.count(axis)
        if count > 1 or (count == 0 and axis in axes):
            raise FileError(
                f"the header ({', '.join(names[:_QUOTED_NAMES])}) names {axis} {'twice' if count else 'nowhere'}. "
                f"Name one column for each input: {', '.join(axes)}."
            )
    return {axis: named_axes.index(axis) for axis in axes + "xyz" if axis in named_axes}


def _choose_delimiter(header: _TableHeader, first_row: str) -> str | None:
    """The delimiter of the rows: that of the header if they use it too, and else a guess from the first."""
    if len(header.names) == 1:
        # One column has no delimiter, whatever commas it holds.
        return None
    if header.delimiter and header.delimiter in first_row:
        return header.delimiter
    return _guess_delimiter(first_row)


def _guess_delimiter(line: str) -> str | None:
    """The first of `_DELIMITERS` that the line has outside quotes, unless spaces part its numbers."""
    unquoted = _QUOTED_TEXT.sub("0", line).strip(" ")
    if _is_parted_by_spaces(unquoted):
        return None
    return next((delimiter for delimiter in _DELIMITERS if delimiter in unquoted.strip()), None)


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


def _split(line: str, delimiter: str | None) -> list[str]:
    """The cells of a line, without their quotes and the spaces around them."""
    if delimiter is None:
        line = " ".join(line.split())
    reader = csv.reader([line], delimiter=delimiter or " ", skipinitialspace=True)
    return [cell.strip() for cell in next(reader, [])]


def _filled_width(cells: list[str]) -> int:
    """The number of cells up to the last one that is not empty."""
    return max((i + 1 for i, cell in enumerate(cells) if cell), default=0)
