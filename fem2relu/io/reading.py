"""What stands between the libraries that parse and the caller: no output, no exit, and errors that name the cause."""

import mmap
import re
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from fem2relu.errors import Fem2ReluError, FileError, LimitError, MissingExtraError
from fem2relu.fem.validation import MAX_CELLS

MAX_BYTES = 8 << 30
MAX_POINTS = 50_000_000
MAX_VALUES = 500_000_000

_complaints: ContextVar[list[str] | None] = ContextVar("complaints", default=None)


def truncated(where: str) -> FileError:
    return FileError(f"the file is truncated: {where}. Copy or write it again.")


def check_size(*, points: int = 0, cells: int = 0, values: int = 0) -> None:
    """Refuse counts past the limits. Readers call this with the counts in a header, before they read the arrays."""
    limits = {"points": (points, MAX_POINTS), "cells": (cells, MAX_CELLS), "values": (values, MAX_VALUES)}
    for what, (count, limit) in limits.items():
        if count > limit:
            raise LimitError(f"{count:,} {what} are past the limit of {limit:,}. Use a part of it, or a coarser mesh.")


def check_file(path: Path) -> None:
    if path.is_dir():
        raise FileError("this is a folder. Give a mesh file.")
    if not path.is_file():
        raise FileError("the file was not found. Check its name, and keep files that belong together in place.")
    if (size := path.stat().st_size) > MAX_BYTES:
        raise LimitError(f"the file has {size:,} bytes, past the limit of {MAX_BYTES:,}. Export a part of it.")
    with path.open("rb") as file:
        start = file.read(256)
    if not start.strip() and size < 256:
        raise FileError("the file is empty. Write it again.")
    if start.startswith(b"version https://git-lfs"):
        raise FileError("this is a Git LFS pointer, not the data. Fetch it with: git lfs pull")
    if start.lstrip().lower().startswith((b"<!doctype html", b"<html")):
        raise FileError("this is a web page, not the data. Download the raw file.")
    if start.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise FileError("this is UTF-16 text. Save it as UTF-8.")


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Keep the parsers quiet, and make whatever they raise an error that starts with `path`."""
    try:
        with meshio_complaints(), warnings.catch_warnings(action="ignore"):
            yield
    except MissingExtraError:
        raise
    except Fem2ReluError as error:
        raise type(error)(f"{path}: {error}") from error
    except MemoryError as error:
        raise LimitError(f"{path}: the counts in the file need more memory than there is. Is it damaged?") from error
    except Exception as error:
        if isinstance(error, OSError) and error.errno and error.errno > 1:
            raise FileError(f"{path}: cannot be read ({error.strerror}). Check the file and its rights.") from error
        reason = " ".join(str(error).split())[:200] or type(error).__name__
        raise FileError(
            f"{path}: the file is truncated or damaged, or not the {path.suffix} format that is read here ({reason}). "
            "Write it again, best as .vtu or as gmsh's .msh."
        ) from error


@contextmanager
def meshio_complaints() -> Iterator[list[str]]:
    """Collect the warnings that meshio would print in this thread."""
    _prepare_meshio()
    complaints: list[str] = []
    token = _complaints.set(complaints)
    try:
        yield complaints
    finally:
        _complaints.reset(token)


@cache
def _prepare_meshio() -> None:
    from meshio import _common, _mesh

    loud = _common.Console

    def console(**options: Any) -> Any:
        complaints = _complaints.get()
        if complaints is None:
            return loud(**options)
        return SimpleNamespace(print=lambda text, **_: complaints.append(re.sub(r"\[/?\w+\]|Warning:", "", text)))

    # Redirecting stderr instead would also swallow what other threads write there.
    _common.Console = console
    # meshio reads these cells, but then fails to look up their dimension.
    _mesh.topological_dimension.update(wedge15=3, pyramid13=3, triangle7=2)


@contextmanager
def mapped(path: Path) -> Iterator[mmap.mmap]:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        yield data


def text_of(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig", errors="replace")


@contextmanager
def as_file(text: str, suffix: str) -> Iterator[str]:
    """The name of a scratch file that holds `text`. meshio's readers need real files."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "mesh" + suffix)
        path.write_text(text, encoding="ascii", errors="replace")
        yield str(path)


def check_last_number(tail: str, largest: float = float("inf")) -> None:
    """Refuse text that stops in a number to which more digits could belong: one that is at most `largest`."""
    last = re.search(r"[-+.\d][-+.\deE]*\Z", tail[-100:])
    if last and not (last[0].isdigit() and 10 * int(last[0]) > largest):
        raise FileError(
            f"the file stops in the number {last[0]}, with no line end, so it may be truncated. "
            "If it is whole, add a line end."
        )
