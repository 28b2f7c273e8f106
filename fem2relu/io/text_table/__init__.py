"""Finding the coordinates in a text table, whatever its delimiter, decimal mark, header and other columns.

No library refuses what is ambiguous, as this must: every row gives a point or an error, unless it is plainly no point,
and no column is taken on a guess that its name contradicts.

header.py finds where the rows begin, columns.py chooses the coordinates, rows.py tells rows from other lines, and
numbers.py reads them. They draw on cells.py, names.py and summary_rows.py. parameters.py finds other inputs by name.
A cell here is one entry of the table. Errors name the line, and leave the file to callers.
"""

from collections.abc import Sequence

import numpy as np

from fem2relu.errors import FileError
from fem2relu.io.reading import check_size
from fem2relu.io.text_table.columns import choose_columns, refuse_row_numbers
from fem2relu.io.text_table.header import find_header
from fem2relu.io.text_table.numbers import read_numbers
from fem2relu.io.text_table.parameters import choose_with_parameters
from fem2relu.io.text_table.rows import TableRows
from fem2relu.support.arrays import Floats


def table_coordinates(text: str, axes: Sequence[str], parameters: Sequence[str] = ()) -> tuple[Floats, list[str]]:
    """A row for each point of the table, and notes on what was assumed or passed over. `axes` are those wanted.

    If the table has just these axes, the columns are they. If its header names more, they are x, y and z, with zeros
    for one that is missing. If it has no header, they are all the columns that are not empty. Any `parameters`
    come last.
    """
    check_size(points=text.count("\n"))
    lines = text.split("\n")
    if "\0" in lines[0]:
        raise FileError("this is not text in UTF-8. Save the table as CSV, or the array as .npy.")
    header = find_header(lines, len(axes) + len(parameters))
    choice = choose_with_parameters(header, axes, parameters) if parameters else choose_columns(header, axes)
    rows = TableRows(lines, header, choice.columns)
    table = read_numbers(rows, text)
    notes = [*choice.notes, *rows.notes()]

    num_coordinates = table.shape[1] - len(parameters)
    if choice.columns is None and num_coordinates > len(axes):
        refuse_row_numbers(table[:, :num_coordinates], axes)
    if len(choice.axes) <= len(axes):
        return table, notes
    xyz = np.zeros((len(table), 3))
    xyz[:, ["xyz".index(axis) for axis in choice.axes]] = table[:, :num_coordinates]
    return np.hstack([xyz, table[:, num_coordinates:]]), notes
