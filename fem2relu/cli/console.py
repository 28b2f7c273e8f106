"""Printing a report as text or as JSON. Text is never read as markup, since names in it come from users' files."""

import json
import math
import sys
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, is_dataclass
from pathlib import PurePath
from typing import NamedTuple

from rich.console import Console
from rich.text import Text

from fem2relu.support.terminal import printable

#: The styles of a row's label.
GOOD = "bold green"
BAD = "bold red"
NOTICE = "bold yellow"

#: A report lists at most this many names or layers, so that it fits on a screen.
MOST_LISTED = 12

# The spaces between the longest label and the text.
_GAP = 2
# On a narrower terminal, text runs over rather than being wrapped word by word.
_LEAST_TEXT_WIDTH = 40


class ReportRow(NamedTuple):
    """One entry of a report."""

    label: str
    #: One line, or a list of them. A line end within one comes from a user's file, and is spelt out.
    text: str | list[str]
    style: str = "bold"


class _PipeAwareConsole(Console):
    def on_broken_pipe(self) -> None:
        """rich would exit with status 1, which here means a failed verification."""
        raise BrokenPipeError


stdout = _PipeAwareConsole(soft_wrap=True)
stderr = _PipeAwareConsole(soft_wrap=True, stderr=True)


def escaped(text: str, style: str = "") -> Text:
    """One line of text that cannot steer the terminal."""
    return Text(printable(text), style)


def print_lines(text: str) -> None:
    """Print what Python has formatted in several lines, such as a traceback, on standard error."""
    for line in text.removesuffix("\n").split("\n"):
        stderr.print(escaped(line))


def short_list(names: Sequence[str]) -> str:
    """As in "a, b, c and 40 more"."""
    shown = ", ".join(names[:MOST_LISTED])
    return f"{shown} and {len(names) - MOST_LISTED:,} more" if len(names) > MOST_LISTED else shown


def print_rows(rows: Iterable[ReportRow], console: Console = stdout) -> None:
    """Print labels on the left and text on the right. Lines are wrapped on a terminal only."""
    rows = list(rows)
    indent = max(len(row.label) for row in rows) + _GAP
    width = max(console.width - indent, _LEAST_TEXT_WIDTH) if console.is_terminal else sys.maxsize
    line_break = "\n" + " " * indent
    for row in rows:
        lines = []
        for line in [row.text] if isinstance(row.text, str) else row.text:
            lines += textwrap.wrap(printable(line), width, break_on_hyphens=False)
        label = escaped(row.label.ljust(indent), row.style)
        console.print(Text.assemble(label, line_break.join(lines)))


def print_json(report: object) -> None:
    """Print one JSON object: indented on a terminal, and on one line otherwise."""
    print(json.dumps(_json_data(report), indent=2 if stdout.is_terminal else None, allow_nan=False))


def _json_data(value: object) -> object:
    """`value` as strict JSON data. Records become objects, and a number that is not finite becomes null."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, PurePath):
        return str(value)
    if hasattr(value, "as_dict"):
        return _json_data(value.as_dict())
    if is_dataclass(value):
        return {field.name: _json_data(getattr(value, field.name)) for field in fields(value)}
    if hasattr(value, "_asdict"):
        return _json_data(value._asdict())
    if isinstance(value, Mapping):
        return {str(key): _json_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_json_data(item) for item in value]
    if hasattr(value, "dtype"):
        import numpy as np

        array = np.asarray(value)
        return np.where(np.isfinite(array), array, np.array(None)).tolist()
    return value
