"""What every reader of an input file needs: limits of size, text and its numbers, and clear errors.

The messages raised here do not name the file. `explained` puts its path in front.
"""

import mmap
import re
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import cast

import numpy as np
from numpy.typing import NDArray

from fem2relu.errors import Fem2ReluError, FileError, LimitError, MissingExtraError
from fem2relu.fem.validation import MAX_CELLS

# The limits keep a file, and each array that is read from it, within the memory of a workstation:
# the points take 1.2 GB as float64, and the values 4 GB.
MAX_BYTES = 8 << 30
MAX_POINTS = 50_000_000
MAX_VALUES = 500_000_000

# Enough of a file's start to tell a web page or a pointer from data.
_START_BYTES = 256
# A parser may quote a whole line of the file in its error, and a line of binary data can have any length.
_LONGEST_REASON = 200


def check_size(*, points: int = 0, cells: int = 0, values: int = 0) -> None:
    """Refuse counts past the limits. Readers call this with the counts in a header, before they read the arrays."""
    limits = {"points": (points, MAX_POINTS), "cells": (cells, MAX_CELLS), "values": (values, MAX_VALUES)}
    for what, (count, limit) in limits.items():
        if count > limit:
            raise LimitError(f"{count:,} {what} are past the limit of {limit:,}. Use a part of it, or a coarser mesh.")


def check_file(path: Path) -> None:
    """Refuse a file that is missing, empty or too large, or that a failed download left in place of the data."""
    if path.is_dir():
        raise FileError("this is a folder. Give a mesh file.")
    if not path.is_file():
        raise FileError("the file was not found. Check its name, and keep files that belong together in place.")
    size = path.stat().st_size
    if size > MAX_BYTES:
        raise LimitError(f"the file has {size:,} bytes, past the limit of {MAX_BYTES:,}. Export a part of it.")
    with path.open("rb") as file:
        start = file.read(_START_BYTES)
    if not start.strip() and size < _START_BYTES:
        raise FileError("the file is empty. Write it again.")
    if start.startswith(b"version https://git-lfs"):
        raise FileError("this is a Git LFS pointer, not the data. Fetch it with: git lfs pull")
    if start.lstrip().lower().startswith((b"<!doctype html", b"<html")):
        raise FileError("this is a web page, not the data. Download the raw file.")
    if start.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise FileError("this is UTF-16 text. Save it as UTF-8.")


def truncated(evidence: str) -> FileError:
    """The error for a file that is cut off. `evidence` says how that shows, such as "ENDDATA is missing"."""
    return FileError(f"the file is truncated: {evidence}. Copy or write it again.")


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Hide the parsers' warnings, and turn whatever they raise into an error of ours that starts with `path`."""
    try:
        with _warnings_ignored_in_this_thread():
            yield
    except MissingExtraError:
        raise
    except Fem2ReluError as error:
        raise type(error)(f"{path}: {error}") from error
    except MemoryError as error:
        raise LimitError(f"{path}: the counts in the file need more memory than there is. Is it damaged?") from error
    except Exception as error:
        # HDF5 and netCDF report damage as an OSError too, but with no number or one below 2.
        if isinstance(error, OSError) and error.errno and error.errno > 1:
            raise FileError(f"{path}: cannot be read ({error.strerror}). Check the file and its rights.") from error
        reason = " ".join(str(error).split())[:_LONGEST_REASON] or type(error).__name__
        raise FileError(
            f"{path}: the file is truncated or damaged, or not the {path.suffix} format that is read here ({reason}). "
            "Write it again, best as .vtu or as gmsh's .msh."
        ) from error


class _PatternPerThread(threading.local):
    """Stands in for the regular expression of a warnings filter. It matches nothing until a thread sets `match`."""

    match: Callable[[str], object] = re.compile("(?!)").match


@contextmanager
def _warnings_ignored_in_this_thread() -> Iterator[None]:
    """Add a filter that ignores every warning of the calling thread, and take it out again afterwards.

    `warnings.catch_warnings` would silence all threads, and for good if two threads left it in the wrong order.
    """
    pattern = _PatternPerThread()
    pattern.match = re.compile("").match
    entry = ("ignore", pattern, Warning, None, 0)
    filters = cast(list[object], warnings.filters)
    filters.insert(0, entry)
    try:
        yield
    finally:
        # Another thread may have reset the filters meanwhile.
        with suppress(ValueError):
            filters.remove(entry)


@contextmanager
def mapped(path: Path) -> Iterator[mmap.mmap]:
    """The bytes of a file, to search without loading all of them."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        yield data


def beside(path: Path, name: str) -> Path:
    """The file that `path` refers to by `name`, which may have been written on Windows."""
    return path.parent / name.replace("\\", "/")


def text_number_type(code: str) -> str:
    """The type in which to read text of the NumPy type `code`. Whole numbers get 64 bits, so that none wraps around."""
    return code if code[0] == "f" or code == "u8" else "i8"


def numbers_in(text: str, code: str) -> NDArray[np.number]:
    """The numbers, with white space between them, of an array of the NumPy type `code`, such as "f4"."""
    if not text or text.isspace():
        return np.empty(0, code)
    return np.fromstring(text, text_number_type(code), sep=" ")


def text_of(path: Path) -> str:
    """The text of a file, read as UTF-8, without a byte order mark."""
    return path.read_text(encoding="utf-8-sig", errors="replace")
