"""Finding the header of a table and the start of its rows, below any titles and comments."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from fem2relu.errors import FileError
from fem2relu.io.text_table.cells import (
    COMMA_ADVICE,
    DELIMITERS,
    MISSING,
    TableLine,
    comment_text,
    filled_lines,
    filled_width,
    guess_delimiter,
    is_number,
    is_unit,
    split_cells,
)
from fem2relu.io.text_table.names import axis_of, direction_of, vectors_among
from fem2relu.support.text import counted

# How many titles, and how many lines in all, may stand above the first row. Each is tried with every delimiter.
_MOST_TITLES = 100
_MOST_LINES = 10_000
# No more characters of a title are searched for the names of axes.
_LONGEST_TITLE = 500

# As in "x [m]" or "x (mm)", but not "position (x)".
_BRACKETED_UNIT = re.compile(r" ?[\[(](?![xyzXYZ][\])])[^\[\]()]*[\])]")
# As in "# columns: x y".
_CAPTION = re.compile(r"^\w+: ")
_STARTS_WITH_DIGIT = re.compile(r"\W*\d")
# These words show that "# x and y" is a sentence, and names no three columns.
_SENTENCE_WORD = re.compile("and|or|in|of|is|are|the|then|to|for|with|at|vs")
_Y_BEFORE_X = re.compile(r"(?:(?!\bx\b).)*?\b[yz]\b(?=.*\bx\b)", re.IGNORECASE)
# 0,5 may be one number or two.
_TWO_INTEGERS = re.compile(r" *-?\d+,\d+ *")


class TableHeader(NamedTuple):
    """What the top of a table says about its rows."""

    #: The name of each column, without its unit. Empty if the table has no header.
    names: list[str]
    #: Whether the names may be just the words of a title or a comment, which happen to be as many as the columns.
    is_tentative: bool
    delimiter: str | None
    #: The cells of the first line that looks like a point.
    first_cells: list[str]
    #: The lines above the header, or above the rows if there is none.
    titles: list[TableLine]
    #: The position of the first line below both.
    start: int


def find_header(lines: Sequence[str], dim: int) -> TableHeader:
    """The header of a table of points with `dim` coordinates.

    That is the last line above the rows that names an axis, or else the one just above them that has as many cells.
    """
    top = _top_lines(lines)
    named = _last_line_with_axes(top)
    header = _header_without_axes(top) if named is None else _header_with_axes(top, named)
    if dim == 1 and not header.names:
        _refuse_two_integers(lines, header.start)
    return header


def _top_lines(lines: Sequence[str]) -> list[TableLine]:
    """The lines among which the header and the first row must be."""
    top = []
    num_uncommented = 0
    for line in filled_lines(lines):
        top.append(line)
        num_uncommented += not _is_comment(line)
        if num_uncommented > _MOST_TITLES or len(top) > _MOST_LINES:
            break
    return top


def header_names(line: str) -> tuple[list[str], str | None]:
    """The cells of a line less its comment mark and units, by the delimiter that shows the most axes; and that one."""

    def count_axes(delimiter: str | None) -> int:
        return sum(1 for name in _names(line, delimiter) if axis_of(name))

    delimiter = max((guess_delimiter(_bare(line)), *DELIMITERS), key=count_axes)
    return _names(line, delimiter), delimiter


def _bare(line: str) -> str:
    """The line without its comment mark and the units in brackets."""
    comment = comment_text(line)
    if comment is not None:
        line = _CAPTION.sub("", comment.lstrip(" "))
    return _BRACKETED_UNIT.sub("", line)


def _names(line: str, delimiter: str | None) -> list[str]:
    return split_cells(_bare(line), delimiter)


def _is_comment(line: TableLine) -> bool:
    return comment_text(line.text) is not None


def _last_line_with_axes(top: Sequence[TableLine]) -> int | None:
    """Its place in `top`. Under such a line, one with a number is a row. Above it, only one of numbers alone is."""
    found = None
    for i, line in enumerate(top):
        names, delimiter = header_names(line.text)
        are_numbers = [is_number(name) for name in names if name]
        if any(are_numbers):
            if not _is_comment(line) and (found is not None or all(are_numbers)):
                break
        elif any(map(axis_of, names)):
            # A comment takes the place of an earlier header only if that is a comment too, and it begins with an axis.
            is_remark = found is not None and _is_comment(line) and not (_is_comment(top[found]) and axis_of(names[0]))
            if not is_remark and not (delimiter is None and _is_sentence(names)):
                found = i
    return found


def _is_sentence(words: Sequence[str]) -> bool:
    return any(map(_SENTENCE_WORD.fullmatch, words))


def _header_with_axes(top: Sequence[TableLine], named: int) -> TableHeader:
    line = top[named]
    names, header_delimiter = header_names(line.text)
    first_row = _first_row(top[named + 1 :])
    if filled_width(names) == 1:
        # One column has no delimiter, whatever commas it holds.
        delimiter = None
    elif header_delimiter and header_delimiter in first_row.text:
        delimiter = header_delimiter
    else:
        delimiter = guess_delimiter(first_row.text)
    cells = split_cells(first_row.text, delimiter)
    if _is_comment(line) and not names[0] and len(names) > len(cells):
        # The mark is followed by a tab, say, and has no column of its own.
        names = names[1:]
    names = names[: filled_width(names)]

    width = filled_width(cells)
    if header_delimiter is None and width < len(names) and not any(map(axis_of, names[width:])):
        # Spaces part the header, so a name such as "wall temperature" counts twice. Leading axes are still in place.
        last_axis = max(column for column, name in enumerate(names) if axis_of(name))
        if all(map(axis_of, names[:last_axis])):
            names = names[:width]
    is_short = header_delimiter != delimiter and len(cells) < len(names)
    if width > len(names) or is_short:
        raise first_row.error(f"has {counted(width, 'column')}, but the header has {len(names)}. {COMMA_ADVICE}")
    return TableHeader(names, False, delimiter, cells, list(top[:named]), line.end)


def _header_without_axes(top: Sequence[TableLine]) -> TableHeader:
    # A title may hold a number, so a line of numbers alone shows the delimiter best.
    plain_rows = (line for line in top if all(is_number(cell) for cell in _own_cells(line) if cell))
    sample = next(plain_rows, None) or _first_row(top)
    delimiter = guess_delimiter(sample.text)
    first_row = next((line for line in top if _may_be_row(line, delimiter)), sample)
    cells = split_cells(first_row.text, delimiter)

    above = top[: top.index(first_row)]
    titles = [line for line in above if not _is_comment(line) and not _is_units(line, delimiter)]
    last_title = titles[-1].position if titles else -1
    comments = [line for line in above if _is_comment(line) and line.position > last_title]
    for line in [*titles[-1:], *reversed(comments)]:
        for separator in (delimiter, None):
            names = _names(line.text, separator)
            fits = filled_width(cells) <= filled_width(names) <= len(cells)
            if fits and not any(map(is_number, names)) and not (separator is None and _is_sentence(names)):
                is_tentative = separator is None or _is_comment(line)
                titles = [title for title in titles if title.position < line.position]
                return TableHeader(names[: filled_width(names)], is_tentative, delimiter, cells, titles, line.end)
    for line in above:
        _refuse_other_order(line)
    return TableHeader([], False, delimiter, cells, titles, titles[-1].end if titles else 0)


def _refuse_other_order(title: TableLine) -> None:
    """Refuse a line that is no header, if it speaks of the coordinates and does not begin with x."""
    names, _ = header_names(title.text)
    directions = [direction for direction in map(direction_of, names) if direction is not None]
    is_misordered = directions != sorted(directions) or any(vector.get("x") != 0 for vector in vectors_among(names))
    if (is_misordered and not _is_sentence(names)) or _Y_BEFORE_X.match(title.text[:_LONGEST_TITLE]):
        raise title.error("may name the coordinates, but is no header of these rows. Give each column one name.")


def _own_cells(line: TableLine) -> list[str]:
    """The cells of a line, by the delimiter that it shows itself."""
    return split_cells(line.text, guess_delimiter(line.text))


def _first_row(lines: Sequence[TableLine]) -> TableLine:
    """The first line with a number. One that begins like a comment, as with the name #1, counts only if all do."""
    comments = [line for line in lines if _is_comment(line)]
    others = [line for line in lines if not _is_comment(line)]
    for line in others:
        if _is_row_with_number(line):
            return line
    # A comment's mark is followed by a space far more often than that of a name.
    for line in sorted(comments, key=lambda comment: (comment_text(comment.text) or "")[:1].isspace()):
        if _is_row_with_number(line):
            return line
    if others:
        return others[0]
    raise FileError("there are no points. Give one point to a row.")


def _is_row_with_number(line: TableLine) -> bool:
    return any(map(is_number, _own_cells(line)))


def _may_be_row(line: TableLine, delimiter: str | None) -> bool:
    """Whether a line above which there is no header must be taken for a row, be it a broken one."""
    if _is_comment(line):
        return False
    cells = [cell for cell in split_cells(line.text, delimiter) if cell]
    has_digits = any(map(is_number, cells)) or bool(_STARTS_WITH_DIGIT.match(line.text))
    return has_digits or all(MISSING.fullmatch(cell) for cell in cells)


def _is_units(line: TableLine, delimiter: str | None) -> bool:
    cells = [cell for cell in split_cells(line.text, delimiter) if cell]
    return 2 * sum(map(is_unit, cells)) > len(cells)


def _refuse_two_integers(lines: Sequence[str], start: int) -> None:
    """Refuse a table for one input whose every row is like 0,5."""
    rows = (line for line in filled_lines(lines, start) if not _is_comment(line))
    first = next(rows, None)
    if first and _TWO_INTEGERS.fullmatch(first.text) and all(_TWO_INTEGERS.fullmatch(line.text) for line in rows):
        raise first.error(f"may hold one number or two. {COMMA_ADVICE}")
