"""The numbers in the rows of a table: all at once if it is plain, and else row by row."""

import re

import numpy as np

from fem2relu.errors import FileError
from fem2relu.io.text_table.cells import TableLine, is_empty, python_number, split_cells
from fem2relu.io.text_table.rows import TableRow, TableRows
from fem2relu.io.text_table.summary_rows import is_total_label, mentions_summary, summarises
from fem2relu.support.arrays import Bools, Floats

# 1,234 may be a thousand and more, or a little over 1.
_MAYBE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2},\d{3}")
# Only so many rows at the end are compared with all the rows above them, which keeps the time linear.
_MOST_SUMMARIES = 20


def read_numbers(rows: TableRows, text: str) -> Floats:
    """(points, columns): the wanted cells of each row that is a point. `text` is that of the whole table."""
    first = next(iter(rows), None)
    if first is None:
        raise FileError("there are no points. Give one point to a row, and a header if they have names such as #1.")
    try:
        return _read_at_once(rows, first, text)
    except ValueError:
        return _read_row_by_row(rows)


def _read_at_once(rows: TableRows, first: TableRow, text: str) -> Floats:
    """As `_read_row_by_row`, and ten times as fast. It raises ValueError for a table with anything unusual."""
    start = first.line.position
    lines = rows.lines[start:]
    offset = start + sum(map(len, rows.lines[:start]))
    if any(text.find(mark, offset) >= 0 for mark in ("#", "%", "//")):
        lines = [line for position, line in enumerate(lines, start) if not rows.passes_over_as_comment(position, line)]
    # A spreadsheet often ends in empty rows.
    while is_empty(lines[-1]):
        lines.pop()
    if _may_have_summaries(first.labels, rows.labels(split_cells(lines[-1], rows.delimiter))):
        raise ValueError("there may be totals")
    shows_decimal_comma = any("," in cell and not _MAYBE_THOUSANDS.fullmatch(cell) for cell in first.coordinates)
    has_decimal_commas = rows.delimiter == ";" or (shows_decimal_comma and rows.delimiter != ",")
    if has_decimal_commas and "." not in (body := "\n".join(lines)):
        lines = body.replace(",", ".").split("\n")
    # The other columns are read too, as one letter each, so that numpy checks the width of every row.
    types = dict.fromkeys(rows.columns, "f8")
    record_type = [(str(column), types.get(column, "U1")) for column in range(rows.width)]
    records = np.loadtxt(lines, record_type, delimiter=rows.delimiter, comments=None, quotechar='"', ndmin=1)
    if len(records) != len(lines) - lines.count(""):
        raise ValueError("a quoted cell has several lines")
    return np.column_stack([records[str(column)] for column in rows.columns])


def _read_row_by_row(rows: TableRows) -> Floats:
    """(points, columns): the numbers of the rows that sum up no others."""
    # Flat lists of numbers and text take a fraction of the memory that a list of rows would.
    positions = []
    labels = []
    texts = []
    for row in rows:
        positions.append(row.line.position)
        labels.append(row.labels)
        texts += row.coordinates
    table = parse_cells(texts, positions, rows)
    if not _may_have_summaries(labels[0], labels[-1]):
        return table

    is_summary = _summaries(table, texts, labels)
    for row_index in np.flatnonzero(is_summary):
        rows.pass_over_summary(positions[row_index] + 1)
    last_point = np.flatnonzero(~is_summary)[-1]
    if last_point > 0 and any(map(is_total_label, labels[last_point].split("\t"))):
        line = TableLine(positions[last_point], "")
        raise line.error("is called a total, but is not the sum of the rows. Remove it, or rename the point.")
    return table[~is_summary]


def parse_cells(texts: list[str], positions: list[int], rows: TableRows) -> Floats:
    """(lines, columns): the numbers that the wanted cells stand for, which come line after line."""
    per_row = len(rows.columns)
    ambiguous = _first_ambiguous_comma(texts, rows.delimiter)
    if ambiguous is not None:
        advice = "Write all numbers with a decimal point, and without separators of thousands."
        line = TableLine(positions[ambiguous // per_row], "")
        raise line.error(f"has {texts[ambiguous]!r}, whose comma is ambiguous. {advice}")
    return np.array(python_number("\n".join(texts)).split("\n"), float).reshape(-1, per_row)


def _first_ambiguous_comma(texts: list[str], delimiter: str | None) -> int | None:
    """A comma is a decimal mark, unless there are decimal points too, or it could always separate thousands."""
    with_comma = [i for i, text in enumerate(texts) if "," in text]
    if not with_comma:
        return None
    # Spreadsheets write semicolons where the comma is the decimal mark.
    maybe_thousands = delimiter != ";" and all(_MAYBE_THOUSANDS.fullmatch(texts[i]) for i in with_comma)
    return with_comma[0] if maybe_thousands or any("." in text for text in texts) else None


def _may_have_summaries(first_labels: str, last_labels: str) -> bool:
    """Summaries stand at one end of a table, and only a table with those has subtotals."""
    return mentions_summary(f"{first_labels}\t{last_labels}") or (bool(first_labels) and not last_labels)


def _summaries(table: Floats, texts: list[str], labels: list[str]) -> Bools:
    """(rows,): marks those that are a statistic of all the points, or of the group just above them.

    `texts` are the numbers of `table` as the file has them, row after row.
    """
    count, per_row = table.shape
    suspects = [i for i, label in enumerate(labels) if mentions_summary(label)]
    if not labels[-1] and all(labels[:-1]):
        suspects.append(count - 1)
    is_summary = np.zeros(count, bool)
    for previous, i in zip([-1, *suspects], suspects, strict=False):
        groups = [table[previous + 1 : i]]
        if i >= count - _MOST_SUMMARIES:
            groups.append(table[:i][~is_summary[:i]])
        if i == 0 and is_total_label(labels[0].partition("\t")[0]):
            groups.append(np.delete(table, suspects, axis=0))
        is_summary[i] = any(summarises(labels[i], texts[i * per_row : (i + 1) * per_row], group) for group in groups)
    return is_summary
