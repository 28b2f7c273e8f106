"""Which lines below the header are rows. Only what is plainly no point is passed over."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fem2relu.io.text_table.cells import (
    NUMBER,
    TableLine,
    comment_text,
    filled_lines,
    filled_width,
    is_number,
    is_unit,
    split_cells,
)
from fem2relu.io.text_table.header import TableHeader, header_names
from fem2relu.io.text_table.names import axis_of
from fem2relu.io.text_table.summary_rows import is_summary_label
from fem2relu.support.text import counted

# An error quotes at most this much of a cell.
_QUOTED_CHARACTERS = 40
# The rest of a name such as #1 or # 12.
_NUMBER_OF_PROBE = re.compile(r" ?\d+")

_COMMENTED_POINT = "comment{} with a point"
_UNITS = "row{} of units"
_SUMMARY = "row{} of totals or other statistics"


class TableRow(NamedTuple):
    line: TableLine
    coordinates: list[str]
    #: As `TableRows.labels` gives them.
    labels: str


def _axes_among(names: Sequence[str]) -> list[str]:
    return [axis for axis in map(axis_of, names) if axis]


class TableRows:
    """The rows under a header, of which `columns` are wanted. None stands for all columns that are not empty."""

    def __init__(self, lines: list[str], header: TableHeader, columns: list[int] | None) -> None:
        self.lines = lines
        self._header = header
        self.delimiter = header.delimiter
        self.width = max(len(header.names), filled_width(header.first_cells))
        self.columns = self._filled_columns() if columns is None else columns
        self._other_columns = sorted(set(range(self.width)) - set(self.columns))
        #: The numbers of the lines that look like points and were passed over, by what they are.
        self._passed_over: dict[str, set[int]] = defaultdict(set)
        for title in header.titles:
            if self._is_point(split_cells(title.text, self.delimiter)) and comment_text(title.text) is None:
                raise title.error("looks like a point, but stands above the header. Move or remove it.")

    def pass_over_summary(self, line_number: int) -> None:
        self._passed_over[_SUMMARY].add(line_number)

    def notes(self) -> list[str]:
        """What has been passed over so far, although it holds numbers."""
        return [
            f"Passed over {counted(len(numbers), what, f'line {min(numbers)}')}."
            for what, numbers in self._passed_over.items()
        ]

    def _filled_columns(self) -> list[int]:
        """The columns in which some row has something. With nothing but comments, that is taken to be the first."""
        empty = set(range(self.width))
        for line in filled_lines(self.lines, self._header.start):
            if comment_text(line.text) is None:
                empty -= {column for column, cell in enumerate(split_cells(line.text, self.delimiter)) if cell}
                if not empty:
                    break
        return sorted(set(range(self.width)) - empty) or [0]

    def __iter__(self) -> Iterator[TableRow]:
        """Each point, and each row with numbers that may turn out to sum the points up. A broken row is refused."""
        self._passed_over.clear()
        is_first = True
        # A row may leave out its last cells, unless only spaces part them: then no one can tell which is missing.
        least_width = max(self.columns) + 1 if self.delimiter else self.width
        for line in filled_lines(self.lines, self._header.start):
            if self.passes_over_as_comment(line.position, line.text):
                continue
            cells = split_cells(line.text, self.delimiter)
            fits = len(cells) >= least_width and not any(cells[self.width :])
            coordinates = [cells[column] for column in self.columns] if fits else []
            if fits and all(map(NUMBER.fullmatch, coordinates)):
                if "\n" in line.text:
                    self._refuse_swallowed_rows(line)
                is_first = False
                yield TableRow(line, coordinates, self.labels(cells) if self._other_columns else "")
            elif not self._is_no_row(line, cells, is_first):
                raise line.error(f"{self._fault(cells, coordinates)}. Correct or remove it.")

    def _fault(self, cells: list[str], coordinates: list[str]) -> str:
        """Why a row is no point. It has no `coordinates` if its cells do not fit the table."""
        if not coordinates:
            return f"has {counted(filled_width(cells), 'column')}, but the table has {self.width}"
        text = next(text for text in coordinates if not is_number(text))
        return f"has {repr(text[:_QUOTED_CHARACTERS]) if text else 'an empty cell'} where a number belongs"

    def labels(self, cells: Sequence[str]) -> str:
        """The cells that hold no coordinate and are not empty, with tabs between them."""
        labels = [cells[column] for column in self._other_columns if column < len(cells) and cells[column]]
        return "\t".join(labels)

    def _coordinates(self, cells: Sequence[str]) -> list[str]:
        return [cells[column] if column < len(cells) else "" for column in self.columns]

    def _is_point(self, cells: Sequence[str]) -> bool:
        return filled_width(cells) <= self.width and all(map(is_number, self._coordinates(cells)))

    def passes_over_as_comment(self, position: int, line: str) -> bool:
        """Whether the line at this position is a comment. One that holds a point is noted."""
        comment = comment_text(line)
        if comment is None or self._is_named_like_comment(split_cells(line, self.delimiter)):
            return False
        self._check_comment(TableLine(position, line), comment)
        return True

    def _is_named_like_comment(self, cells: Sequence[str]) -> bool:
        """Whether a line that begins with the mark of a comment is a row with a name such as #1 or %A."""
        name = comment_text(cells[0])
        if 0 in self.columns or name is None:
            return False
        if _NUMBER_OF_PROBE.fullmatch(name):
            return True
        if name[:1].isspace() or (self.delimiter is None and not name):
            return False
        # Spaces part the words of a remark too, so there it takes more than one number to show a row.
        return any(map(is_number, self._coordinates(cells))) if self.delimiter else self._is_point(cells)

    def _check_comment(self, line: TableLine, comment: str) -> None:
        """Note a comment with a point, and refuse the header of a second table that has another order."""
        cells = split_cells(comment, self.delimiter)
        # With no header, the comment may be a name such as #1 before the coordinates.
        if self._is_point(cells) or self._is_point(cells[1:]):
            self._passed_over[_COMMENTED_POINT].add(line.number)
            return
        names, _ = header_names(line.text)
        axes = _axes_among(names)
        in_use = _axes_among(self._header.names) or sorted(axes)
        if len(names) == self.width and sorted(axes) == sorted(in_use) and axes != in_use:
            raise line.error("names the columns in another order than above it. Give each table a file of its own.")

    def _is_no_row(self, line: TableLine, cells: list[str], is_first: bool) -> bool:
        """Whether a line that is no point is the header again, the units below it, or a summary such as "Total: 3"."""
        if self._is_header(line.text):
            return True
        if self._is_units(cells) and (is_first or self._is_header(self.lines[line.position - 1])):
            self._passed_over[_UNITS].add(line.number)
            return True
        if is_summary_label(next((cell for cell in cells if cell), "")):
            self.pass_over_summary(line.number)
            return True
        return False

    def _is_header(self, line: str) -> bool:
        """The header comes again where two files were joined."""
        names, _ = header_names(line)
        return bool(self._header.names) and names[: filled_width(names)] == self._header.names

    def _is_units(self, cells: list[str]) -> bool:
        if self.delimiter is None and len(cells) != self.width:
            # Between spaces, a column with no unit has no cell.
            return any(map(is_unit, cells)) and not any(map(is_number, cells))
        # A dash stands for no unit. But in a row that has a name, it stands for a missing number.
        has_no_name = bool(self._header.names) and (cells[0].lower() in ("", "-", "unit", "units") or is_unit(cells[0]))
        return all(is_unit(cell) or (cell == "-" and has_no_name) for cell in self._coordinates(cells))

    def _refuse_swallowed_rows(self, line: TableLine) -> None:
        """Two stray quotes, such as marks for "ditto", make one row of all the lines between them."""
        own_lines = line.text.replace('"', "").split("\n")
        rows = [split_cells(own_line, self.delimiter) for own_line in own_lines]
        if sum(len(cells) >= self.width and self._is_point(cells) for cells in rows) > 1:
            raise line.error(f"opens a quote that takes in the points up to line {line.end}. Remove the quotes.")
