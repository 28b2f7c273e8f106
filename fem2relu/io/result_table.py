"""Writing values at points as CSV or as a .npy array, and knowing such a file again.

Neither format has a place for the name of its writer, and a user's own table may look just like these. So each file
uses one freedom of its format in a way that no other program does, and that changes nothing for a reader.
"""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from fem2relu.support.arrays import Floats
from fem2relu.support.files import PathLike, replacing
from fem2relu.support.terminal import printable

# Rows are formatted in chunks of a few megabytes: few enough calls to cost nothing, and little memory.
_ROWS_PER_CHUNK = 1 << 16

# A spreadsheet runs a cell that begins with one of these as a formula. An apostrophe in front keeps it text.
_FORMULA_STARTS = ("=", "+", "-", "@")
# A spreadsheet's delimiter, where spaces or quotes and then the start of a formula follow.
_DELIMITER_BEFORE_FORMULA = re.compile(r'([,;])(?=[\s"]*[=+\-@])')

# The mark of a text table: the last finite number of its first row has an exponent of four digits, as in 0.5e+0000.
_ONLY_NOT_FINITE_FOLLOW = r"(?=(?:[,\t](?:nan|-?inf))*\r?\n)"
_LAST_FINITE_NUMBER = re.compile(rf"(?<=\d)(?:e(?P<exponent>[-+]\d+))?{_ONLY_NOT_FINITE_FOLLOW}")
# A header, any rows that have no digit, and then the marked row.
_MARKED_START = re.compile(rf"[^\n]*\n[^\d]*+[^\n]*\de[-+]0\d\d\d{_ONLY_NOT_FINITE_FOLLOW}".encode())

# The mark of an array: its header is padded with spaces until the data begin at this byte. The format allows any
# multiple of 64, and numpy takes the least, which is 128.
_NPY_DATA_START = 448
# The signature and the version 1.0, and then the length of the header in two bytes.
_NPY_START = b"\x93NUMPY\x01\x00" + (_NPY_DATA_START - 10).to_bytes(2, "little")


def write_array(path: PathLike, values: Floats) -> None:
    """Write a .npy file of float64."""
    values = np.ascontiguousarray(values, "<f8")
    header = _NPY_START + f"{{'descr': '<f8', 'fortran_order': False, 'shape': {values.shape}, }}".encode()
    with replacing(path) as scratch, scratch.open("wb") as file:
        file.write(header.ljust(_NPY_DATA_START - 1) + b"\n")
        file.write(values.data)


def is_marked_array(start: bytes) -> bool:
    """Whether `write_array` wrote the file that begins with these bytes."""
    return start.startswith(_NPY_START + b"{'descr': '<f8'")


def write_table(path: PathLike, columns: Sequence[str], rows: Floats) -> None:
    """Write `rows` under the names `columns`: with tabs in a .tsv file, else with commas."""
    delimiter = "\t" if Path(path).suffix.lower() == ".tsv" else ","
    chunks = format_table(columns, rows, delimiter)
    header, first_rows = next(chunks), next(chunks, "")
    first_rows = _LAST_FINITE_NUMBER.sub(lambda end: f"e{int(end['exponent'] or 0):+05d}", first_rows, count=1)
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        file.writelines([header, first_rows])
        file.writelines(chunks)


def is_marked_table(start: bytes) -> bool:
    """Whether `write_table` wrote the file that begins with these bytes."""
    return _MARKED_START.match(start) is not None


def format_table(columns: Sequence[str], rows: Floats, delimiter: str = ",") -> Iterator[str]:
    """CSV text: the header, then chunks of whole lines. Every number reads back exactly, and every name stays text."""
    header = io.StringIO()
    csv.writer(header, delimiter=delimiter, lineterminator="\n").writerow(map(_as_plain_text, columns))
    yield header.getvalue()
    # One template for a whole chunk keeps the loop over the numbers out of Python.
    line_template = delimiter.join(["%r"] * len(columns)) + "\n"
    for start in range(0, len(rows), _ROWS_PER_CHUNK):
        chunk = rows[start : start + _ROWS_PER_CHUNK]
        yield (line_template * len(chunk)) % tuple(chunk.ravel().tolist())


def _as_plain_text(name: str) -> str:
    """The name with no control character, and with an apostrophe wherever a spreadsheet would see a formula begin."""
    name = printable(name)
    if name.lstrip().startswith(_FORMULA_STARTS):
        name = "'" + name
    # A spreadsheet that expects another delimiter would find cells inside the name.
    return _DELIMITER_BEFORE_FORMULA.sub(r"\1'", name)
