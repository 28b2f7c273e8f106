"""Finding the coordinates in a text table, whatever its delimiter, decimal mark, header and other columns.

Empty rows and comments are passed over. Every other row gives a point or an error: none is dropped.
"""

import csv
import re
from collections.abc import Iterator
from itertools import islice

import numpy as np

from fem2relu.errors import FileError
from fem2relu.io.reading import check_size
from fem2relu.support.arrays import Floats
from fem2relu.support.text import counted

#: How far down a header may stand, below titles and comments.
_TOP = 100
_DELIMITERS = ";\t|,"
_FILLER = " \t\xa0,;|\"'\x1a"
# A spreadsheet's #DIV/0!, #N/A or ##### is a broken cell, not a comment.
_COMMENT = re.compile(r"\s*(#(?![A-Z/0]+[!?]|N/[AV]|#*[,;\t]\s*[-\d.])|%|//)")
_NUMBER = re.compile(r"[-+−]?((\d+[.,]?\d*|[.,]\d+)([ed][-+−]?\d+)?|nan|inf)", re.IGNORECASE)
_UNIT = re.compile(r" *[\[(][^\])]*[\])]")
_COORDINATE = r"(?:pos(?:ition)?|coord(?:inate)?s?|points?|loc(?:ation)?)"
_AXIS = re.compile(
    rf"(?:{_COORDINATE}[ _:.-]?)?([xyz])(?:[ _/-]*(?:{_COORDINATE}|[cmkuµ]?m|in|ft))?|{_COORDINATE}[ _:]([012])"
)


class TextTable:
    def __init__(self, text: str) -> None:
        if "\0" in text[:4096]:
            raise FileError("this is not text in UTF-8. Save the table as CSV, or the array as .npy.")
        check_size(points=text.count("\n"))
        self._lines = text.split("\n")
        self._start, self.header, delimiter = _header(self._lines)
        self._first = next((line for _, line in self._rows()), "")
        if not self._first:
            raise FileError("there are no points. Give one point to a row.")
        self._delimiter = delimiter if delimiter and delimiter in self._first else _delimiter(self._first)
        # One column has no delimiter, whatever commas it holds.
        self._delimiter = None if len(self.header) == 1 else self._delimiter

    def coordinates(self, axes: str) -> Floats:
        """The columns `axes` if the header names just those; x, y and z if it names more; else all columns."""
        first = _fields(self._first, self._delimiter)
        if self.header and _filled(first) > len(self.header):
            raise self._error(0, f"has {_filled(first)} columns, but the header has {len(self.header)}. {_COMMAS}")
        if len(axes) == 1 and not self.header and all(re.fullmatch(r" *-?\d+,\d+ *", row) for _, row in self._rows()):
            raise self._error(0, f"may hold one number or two. {_COMMAS}")
        named = _named_columns(self.header, axes)
        columns = list(named.values()) or [i for i in range(_filled(first)) if first[i] or not self._is_empty(i)]
        width = max(len(self.header), _filled(first))
        try:
            table = self._at_once(columns, width)
        except ValueError:
            table = self._row_by_row(columns, width)
        if len(named) <= len(axes):
            return table
        full = np.zeros((len(table), 3))
        full[:, ["xyz".index(axis) for axis in named]] = table
        return full

    def _rows(self) -> Iterator[tuple[int, str]]:
        """The lines that must give a point, with their numbers."""
        for number, line in enumerate(islice(self._lines, self._start, None), self._start + 1):
            if (bare := line.strip(_FILLER)) and not _COMMENT.match(bare):
                yield number, line

    def _is_empty(self, column: int) -> bool:
        return not any(any(_fields(line, self._delimiter)[column : column + 1]) for _, line in self._rows())

    def _at_once(self, columns: list[int], width: int) -> Floats:
        """Ten times as fast, for a table with nothing unusual in it."""
        lines = self._lines[self._start :]
        text = "\n".join(lines)
        if any(mark in text for mark in ("#", "%", "//")):
            raise ValueError("there may be comments")
        if self._delimiter == ";" and "." not in text:
            lines = text.replace(",", ".").split("\n")
        kinds = [(str(column), float if column in columns else "U1") for column in range(width)]
        table = np.loadtxt(lines, kinds, delimiter=self._delimiter, comments=None, quotechar='"', ndmin=1)
        if len(table) != len(lines) - lines.count(""):
            raise ValueError("a quote may have swallowed some lines")
        return np.column_stack([table[str(column)] for column in columns])

    def _row_by_row(self, columns: list[int], width: int) -> Floats:
        cells = []
        for i, (_, line) in enumerate(self._rows()):
            row = _fields(line, self._delimiter)
            if any(row[width:]) or len(row) <= max(columns) or (not self._delimiter and len(row) < width):
                found = counted(_filled(row), "column")
                raise self._error(i, f"has {found}, but the table has {width}. Correct or remove it.")
            cells += [row[column] for column in columns]
        if bad := [i for i, text in enumerate(cells) if not _NUMBER.fullmatch(text)][:1]:
            found = repr(cells[bad[0]][:40]) if cells[bad[0]] else "an empty cell"
            raise self._error(bad[0] // len(columns), f"has {found} where a number belongs. Correct or remove it.")
        self._refuse_thousands(cells, len(columns))
        plain = "\n".join(cells).translate(str.maketrans(",−dD", ".-ee"))
        return np.array(plain.split("\n"), float).reshape(-1, len(columns))

    def _refuse_thousands(self, cells: list[str], width: int) -> None:
        """A comma is a decimal mark, unless there are decimal points too, or it could always separate thousands."""
        commas = [i for i, text in enumerate(cells) if "," in text]
        grouping = self._delimiter != ";" and all(re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", cells[i]) for i in commas)
        if commas and (grouping or any("." in text for text in cells)):
            advice = "Write all numbers with a decimal point, and without separators of thousands."
            raise self._error(commas[0] // width, f"has {cells[commas[0]]!r}, whose comma is ambiguous. {advice}")

    def _error(self, row: int, fault: str) -> FileError:
        return FileError(f"line {next(islice(self._rows(), row, None))[0]} {fault}")


_COMMAS = "If commas are decimal marks, separate the columns with semicolons; else name each column in a header."


def _delimiter(line: str) -> str | None:
    """None means any run of spaces."""
    bare = re.sub(r'"[^"]*"', "0", line).strip(" ")
    if re.fullmatch(r"\S*\d,\d\S*( +\S*\d,?\d*)+|\S*\d( +\S*\d(,\d\S*)?)+", bare) and not re.search(
        r"\.\d*,|,\d*\.", bare
    ):
        return None
    return next((mark for mark in _DELIMITERS if mark in bare.strip()), None)


def _fields(line: str, delimiter: str | None) -> list[str]:
    line = line if delimiter else " ".join(line.split())
    return [text.strip() for text in next(csv.reader([line], delimiter=delimiter or " ", skipinitialspace=True), [])]


def _filled(row: list[str]) -> int:
    """The number of cells up to the last one that is not empty."""
    return max((i + 1 for i, text in enumerate(row) if text), default=0)


def _header(lines: list[str]) -> tuple[int, list[str], str | None]:
    """Where the rows start; and the names and delimiter of the header, the last line on top that names an axis."""
    header: list[str] = []
    start, delimiter = None, None
    for i, line in enumerate(lines[:_TOP]):
        bare = _UNIT.sub("", line.lstrip("#%/ "))
        mark = max((_delimiter(bare), *_DELIMITERS), key=lambda mark: sum(map(bool, map(_axis, _fields(bare, mark)))))
        names = _fields(bare, mark)
        numeric = [bool(_NUMBER.fullmatch(name)) for name in names if name]
        comment = _COMMENT.match(line)
        # A comment may be a sentence that happens to mention x.
        if not any(numeric) and any(map(_axis, names)) and not (comment and header and not _axis(names[0])):
            start, header, delimiter = None, names[: _filled(names)], mark
        elif numeric and not comment and (any(numeric) or re.match(r"\W*\d", line)):
            # A title may hold a number too. It is one only if a header follows.
            start = i if start is None else start
            if header or all(numeric):
                break
        elif numeric and not comment and header and not re.search(r"[\[(]|\b[cmkuµ]?m\b", line):
            return i, header, delimiter
    return min(len(lines), _TOP) if start is None else start, header, delimiter


def _axis(name: str) -> str:
    found = _AXIS.fullmatch(name.lower().strip("'"))
    return "" if not found else found[1] or "xyz"[int(found[2])]


def _named_columns(header: list[str], axes: str) -> dict[str, int]:
    """The column of each coordinate in the header, those of `axes` first."""
    found = [_axis(name) for name in header]
    if not any(found) or not axes:
        return {}
    for axis in "xyz":
        if found.count(axis) > 1 or (axis in axes and axis not in found):
            fault = "twice" if axis in found else "nowhere"
            raise FileError(
                f"the header ({', '.join(header[:20])}) names {axis} {fault}. "
                f"Name one column for each input: {', '.join(axes)}."
            )
    return {axis: found.index(axis) for axis in dict.fromkeys(axes + "xyz") if axis in found}
