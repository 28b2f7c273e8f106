"""Choosing the columns that hold the coordinates."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fem2relu.errors import FileError
from fem2relu.io.text_table.cells import MISSING, filled_width, is_number, python_number
from fem2relu.io.text_table.header import TableHeader
from fem2relu.io.text_table.names import axis_of, direction_of, is_angle, is_label, is_sequence, is_time, vectors_among
from fem2relu.support.arrays import Floats

# An error quotes at most this many names of a header.
_QUOTED_NAMES = 20
# Fewer whole numbers than this count up by chance.
_LEAST_COUNT = 3


class ColumnChoice(NamedTuple):
    #: The columns of the coordinates, in the order of the axes. None stands for all that are not empty.
    columns: list[int] | None
    #: The axis of each, if the header tells them. The wanted ones come first.
    axes: Sequence[str] = ()
    notes: Sequence[str] = ()


def choose_columns(header: TableHeader, axes: Sequence[str]) -> ColumnChoice:
    """The columns for the wanted `axes`: by their names, or else in the table's order if no name speaks against it."""
    names = header.names
    plain_names = [axis_of(name) or name.lower() for name in names]
    # Past three dimensions, other programs have no agreed names for the columns.
    if set(axes) <= set(plain_names) or (len(axes) <= 3 and any(map(axis_of, names))):
        return _by_names(names, plain_names, axes)

    data = [column for column in range(len(names)) if not _tells_rows_apart(header, column)]
    vectors = [vector for vector in vectors_among(names) if set(axes) <= vector.keys()]
    # Beside enough other columns of numbers, a pair such as ux, uy is more likely a result.
    if len(vectors) == 1 and len(set(data) - set(vectors[0].values())) < len(axes):
        letters = {column: letter for letter, column in vectors[0].items()}
        choice = _by_names(names, [letters.get(column, "") for column in range(len(names))], axes)
        return choice._replace(notes=_assumed(names, choice.columns or [], axes))

    says_something = vectors or len(data) < len(names) or sum(direction_of(name) is not None for name in names) > 1
    if not names or (header.is_tentative and not says_something and not is_sequence(sorted(names))):
        return ColumnChoice(None)
    columns = _in_order(names, data, axes)
    if columns is None:
        raise _unclear(names, "does not show which columns are the coordinates", axes)
    return ColumnChoice(columns, notes=_assumed(names, columns, axes) if len(columns) == len(axes) else ())


def _by_names(names: Sequence[str], plain_names: Sequence[str], axes: Sequence[str]) -> ColumnChoice:
    """The column of each of `axes`, and of any other of x, y and z, where `plain_names` has each once."""
    others = [axis for axis in "xyz" if axis not in axes and axis in plain_names and len(axes) < 3]
    found = [*axes, *others]
    for axis in found:
        count = plain_names.count(axis)
        if count != 1:
            raise _unclear(names, f"names {axis} {'twice' if count else 'nowhere'}", axes)
    return ColumnChoice([plain_names.index(axis) for axis in found], found)


def _tells_rows_apart(header: TableHeader, column: int) -> bool:
    """Whether the column holds labels or times, by its name or by its first cell."""
    name = header.names[column]
    cell = header.first_cells[column] if column < len(header.first_cells) else ""
    is_text = any(map(str.isalpha, cell[:1] + cell[-1:])) and not is_number(cell) and not MISSING.fullmatch(cell)
    is_fraction = is_number(cell) and not float(python_number(cell)).is_integer()
    return (is_label(name) and not is_fraction) or is_time(name) or (is_text and direction_of(name) is None)


def _in_order(names: Sequence[str], data: list[int], axes: Sequence[str]) -> list[int] | None:
    """The columns to take in their order, of which `data` are those with no labels. None if that is not safe."""
    # Time may be one of four or more inputs.
    if is_sequence(names) or len(names) == 1 or len(names) == len(axes) > 3:
        data = list(range(len(names)))
    data_names = [names[column] for column in data]
    if len(data) < len(axes) or _is_misordered(data_names, axes) or len(set(data_names)) < len(data_names):
        return None
    if any(map(is_angle, data_names)):
        return None
    if len(names) == len(axes):
        return data
    # Among more columns than inputs, the names must point to the coordinates.
    return data if is_sequence(data_names) or None not in map(direction_of, data_names) or len(data) == 1 else None


def _is_misordered(names: Sequence[str], axes: Sequence[str]) -> bool:
    """Whether the names hint at another order than that of `axes`, as "north, east" and "x2, x1" do."""
    if is_sequence(sorted(names)):
        return not is_sequence(names)
    directions = [direction_of(name) for name in names]
    hints = [direction for direction in directions if direction is not None]
    first_is_not_x = len(names) > 1 and axes[0] == "x" and directions[0] not in (None, 0)
    return hints != sorted(hints) or first_is_not_x or 0 in directions[1:]


def _assumed(names: Sequence[str], columns: Sequence[int], axes: Sequence[str]) -> list[str]:
    taken = ", ".join(f"{names[column]!r} as {axis}" for column, axis in zip(columns, axes, strict=False))
    return [f"Took {taken}."]


def _unclear(names: Sequence[str], fault: str, axes: Sequence[str]) -> FileError:
    shown = ", ".join(names[: min(filled_width(names), _QUOTED_NAMES)])
    return FileError(f"the header ({shown}) {fault}. Name one column for each input: {', '.join(axes)}.")


def refuse_row_numbers(table: Floats, axes: Sequence[str]) -> None:
    """Refuse unnamed columns, more than `axes`, if the first may number the rows and the last be a coordinate.

    A last column that is constant would else be taken for the z of a flat mesh.
    """
    if "".join(axes) not in ("x", "xy") or table.shape[1] > 3 or np.ptp(table[:, -1]) != 0:
        return
    first = table[:, 0]
    is_numbering = bool((first == first.round()).all() and first.min() >= 0) and len(np.unique(first)) == len(first)
    counts_up = len(first) >= _LEAST_COUNT and bool((np.diff(first) == 1).all())
    if is_numbering and (counts_up or table[0, -1] != 0):
        raise FileError(
            f"the first of the {table.shape[1]} columns may number the rows, or be x. "
            f"Name the columns in a header, such as id,{','.join(axes)} or {','.join('xyz'[: table.shape[1]])}."
        )
