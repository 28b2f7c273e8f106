"""Reading the numbers of a text or of binary data in order, so that one parser serves both forms of a format.

No count is trusted: each is held against what is left before any memory is taken for it.
"""

from itertools import accumulate, pairwise
from typing import NamedTuple, Protocol

import numpy as np

from fem2relu.errors import FileError
from fem2relu.io.contents.raw_mesh import Stored
from fem2relu.io.formats.text_numbers import as_integers

#: The byte order of a binary file, by the four bytes in which it has the number 1.
BYTE_ORDERS = {b"\1\0\0\0": "<", b"\0\0\0\1": ">"}


class NumberColumns(NamedTuple):
    """Neighbouring numbers of one type in a record."""

    #: As a binary file has them, such as "i4" or "f8". Whole numbers are returned as int64.
    dtype: str
    width: int = 1


class NumberStream(Protocol):
    def records(self, count: int, *columns: NumberColumns) -> list[Stored]:
        """The next `count` records, as an array (count, width) for each of `columns`."""

    def check_end(self) -> None:
        """Refuse numbers that are left over, since they would be lost."""


def take(stream: NumberStream, dtype: str, count: int) -> Stored:
    """(count,): the next numbers of a stream, which have one type."""
    return stream.records(count, NumberColumns(dtype))[0].ravel()


def miscounted(name: str, comparison: str) -> FileError:
    """The error for a part of a file that has "fewer" or "more" numbers than it declares."""
    return FileError(
        f"{name} has {comparison} numbers than its counts say, so the file is truncated or damaged. "
        "Correct the counts, or write it again."
    )


class TextStream:
    """The numbers of a text, which the part `name` of a file holds."""

    def __init__(self, numbers: Stored, name: str) -> None:
        self._rest = numbers
        self._name = name

    def records(self, count: int, *columns: NumberColumns) -> list[Stored]:
        tables, self._rest = _cut(self._rest, count, [int(width) for _, width in columns], self._name)
        pairs = zip(columns, tables, strict=True)
        return [table if dtype.startswith("f") else as_integers(table) for (dtype, _), table in pairs]

    def check_end(self) -> None:
        if len(self._rest):
            raise miscounted(self._name, "more")


class BinaryStream:
    """The numbers in the bytes `data` of the part `name` of a file, in the byte order "<" or ">"."""

    def __init__(self, data: bytes | memoryview, byte_order: str, name: str) -> None:
        self._rest: Stored = np.frombuffer(data, np.uint8)
        self._byte_order = byte_order
        self._name = name

    def records(self, count: int, *columns: NumberColumns) -> list[Stored]:
        byte_counts = [int(width) * np.dtype(dtype).itemsize for dtype, width in columns]
        tables, self._rest = _cut(self._rest, count, byte_counts, self._name)
        return [
            table.view(self._byte_order + dtype).astype(dtype if dtype.startswith("f") else np.int64, copy=False)
            for (dtype, _), table in zip(columns, tables, strict=True)
        ]

    def check_end(self) -> None:
        if self._rest.tobytes().strip():
            raise miscounted(self._name, "more")


def _cut(items: Stored, count: int, widths: list[int], name: str) -> tuple[list[Stored], Stored]:
    """The first `count` records of `items`, as an array (count, width) for each of `widths`, and the other items."""
    size = int(count) * sum(widths)
    if min(count, *widths) < 0 or size > len(items):
        raise miscounted(name, "fewer")
    table = items[:size].reshape(count, sum(widths))
    return [table[:, start:end] for start, end in pairwise(accumulate(widths, initial=0))], items[size:]
