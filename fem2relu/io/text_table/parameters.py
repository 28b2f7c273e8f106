"""Columns of parameters: beside the coordinates of points, or beside the names of result files."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fem2relu.errors import FileError
from fem2relu.io.text_table.cells import MISSING, comment_text, filled_lines, is_number, python_number, split_cells
from fem2relu.io.text_table.columns import ColumnChoice, choose_columns
from fem2relu.io.text_table.header import TableHeader, find_header
from fem2relu.io.text_table.names import is_label
from fem2relu.io.text_table.numbers import parse_cells
from fem2relu.io.text_table.rows import TableRows
from fem2relu.io.text_table.summary_rows import is_total_label
from fem2relu.support.text import listed, suggestion

_FILE_COLUMN = re.compile(r"(.*[\s_-])?(files?|file[\s_-]?name|path|results?)", re.IGNORECASE)
# Beside the words that label points, these label the rows of a sweep.
_CASE_COLUMN = re.compile(r"#|(case|run|sample|job|design)[\s_#.-]*", re.IGNORECASE)


class ParameterTable(NamedTuple):
    """A row for each result file."""

    #: The names of the files, as the table has them.
    files: list[str]
    #: Under the name of each parameter, its value for each file.
    columns: dict[str, list[float]]
    #: What was passed over, as sentences.
    notes: list[str]


def is_time_name(name: str) -> bool:
    return name == "t" or name.lower() == "time"


def column_of(name: str, names: Sequence[str], others: Sequence[str] = ()) -> int | None:
    """The column of a parameter: by its exact name, else a word in any letter case, and for t or time by either.

    Single letters such as t and T differ. A column with exactly the name of one of the `others` is left to that.
    """
    loose = [column for column, own in enumerate(names) if own not in others]
    for matches in (
        [column for column, own in enumerate(names) if own == name],
        [column for column in loose if names[column].lower() == name.lower() and len(name) > 1],
        [column for column in loose if is_time_name(names[column]) and is_time_name(name)],
    ):
        if len(matches) > 1:
            raise FileError(f"the header names {name} twice. Rename one of those columns.")
        if matches:
            return matches[0]
    return None


def choose_with_parameters(header: TableHeader, axes: Sequence[str], parameters: Sequence[str]) -> ColumnChoice:
    """The columns of the coordinates and then of the `parameters`, which a header must name if there is one."""
    found = [column_of(name, header.names, parameters) for name in parameters]
    wanted = ", ".join([*axes, *parameters])
    is_unnamed = not header.names or (header.is_tentative and all(column is None for column in found))
    if is_unnamed and len(header.first_cells) >= len(axes) + len(parameters):
        return ColumnChoice(None, notes=[f"Took the columns as {wanted}."])
    columns = [column for column in found if column is not None]
    if len(columns) < len(parameters):
        missing = parameters[found.index(None)]
        raise FileError(
            f"no column is named {missing}.{suggestion(missing, header.names)} Name one for each input ({wanted}), or "
            f"give all points one value with --at {missing}=VALUE."
        )
    others = [column for column in range(len(header.names)) if column not in columns]
    cells = _filled_up(header.first_cells, header)
    rest = header._replace(names=[header.names[j] for j in others], first_cells=[cells[j] for j in others])
    choice = choose_columns(rest, axes)
    of_axes = others if choice.columns is None else [others[j] for j in choice.columns]
    return choice._replace(columns=[*of_axes, *columns])


def parameter_table(text: str, wanted: Sequence[str]) -> ParameterTable:
    """The files and the `wanted` parameters of a table. By default, all columns of numbers that label no rows.

    A name for time may have no column, since the files may hold series. It is then passed over.
    """
    lines = text.split("\n")
    if "\0" in lines[0]:
        raise FileError("this is not text in UTF-8. Save the table as CSV.")
    header = find_header(lines, dim=2)
    names = header.names
    if not names:
        raise FileError(
            "the table has no header, or no rows below it. Name the columns in a first row, such as file,k,speed, "
            "and give a row for each result file."
        )
    wanted = [name for name in wanted if not is_time_name(name) or column_of(name, names, wanted) is not None]
    file_column = _file_column(names, _filled_up(header.first_cells, header))
    columns = [_required_column(name, names, wanted) for name in wanted] or _number_columns(lines, header, file_column)

    table = TableRows(lines, header, columns)
    rows = []
    files = []
    for row in table:
        file = _cells_of(row.line.text, header)[file_column]
        if is_total_label(file) and "." not in file:
            table.pass_over_summary(row.line.number)
        elif not file or not np.isfinite([float(python_number(text)) for text in row.coordinates]).all():
            raise row.line.error(f"has {'a value that is not finite' if file else 'no file'}. Correct or remove it.")
        else:
            rows.append(row)
            files.append(file)
    if not rows:
        raise FileError("the table has no rows. Give one for each result file.")
    values = parse_cells([text for row in rows for text in row.coordinates], [row.line.position for row in rows], table)
    if wanted:
        return ParameterTable(files, dict(zip(wanted, values.T.tolist(), strict=True)), table.notes())

    varying = np.flatnonzero(np.ptp(values, axis=0)).tolist() or range(len(columns))
    taken = {names[columns[j]]: values[:, j].tolist() for j in varying}
    others = [name for column, name in enumerate(names) if name and name not in taken and column != file_column]
    notes = [f"Took {listed(taken)} as parameters, and left out {listed(others)}."] if others else []
    return ParameterTable(files, taken, [*table.notes(), *notes])


def _cells_of(line: str, header: TableHeader) -> list[str]:
    """The cell of a line under each name."""
    return _filled_up(split_cells(line, header.delimiter), header)


def _filled_up(cells: list[str], header: TableHeader) -> list[str]:
    return (cells + [""] * len(header.names))[: len(header.names)]


def _file_column(names: Sequence[str], cells: Sequence[str]) -> int:
    """The one column that is named as for files, or else the one whose first cell is text, or has a suffix."""
    texts = [column for column, cell in enumerate(cells) if cell and not (is_number(cell) or MISSING.fullmatch(cell))]
    named = [column for column, name in enumerate(names) if _FILE_COLUMN.fullmatch(name)]
    with_suffix = [column for column in texts if re.search(r"\.[A-Za-z]\w*$", cells[column])]
    for candidates in [column for column in named if column in texts], with_suffix, named, texts:
        if len(candidates) == 1:
            return candidates[0]
    raise FileError(f"the header ({', '.join(names)}) does not show which column has the files. Name that one 'file'.")


def _required_column(name: str, names: Sequence[str], wanted: Sequence[str]) -> int:
    column = column_of(name, names, wanted)
    if column is None:
        raise FileError(f"no column is named {name!r}.{suggestion(name, names)} The columns are {listed(names)}.")
    return column


def _number_columns(lines: Sequence[str], header: TableHeader, file_column: int) -> list[int]:
    """The columns that label no rows, and have a number in at least half of them. Their other cells are faults."""
    rows = [
        _cells_of(line.text, header) for line in filled_lines(lines, header.start) if comment_text(line.text) is None
    ]
    columns = []
    for column, name in enumerate(header.names):
        has_numbers = 2 * sum(is_number(cells[column]) for cells in rows) >= len(rows)
        if has_numbers and column != file_column and not (is_label(name) or _CASE_COLUMN.fullmatch(name)):
            columns.append(_required_column(name, header.names, header.names))
    if not columns:
        raise FileError("no column has numbers. Give one for each parameter, or name it with --input.")
    return columns
