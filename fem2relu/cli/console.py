"""Writing to the terminal. Text is never read as markup, since names in it come from users' files."""

import json
import math
import re
import sys
import textwrap
from collections.abc import Iterable, Mapping
from dataclasses import fields, is_dataclass
from pathlib import PurePath
from typing import Any, NamedTuple

from rich.console import Console
from rich.text import Text

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class Row(NamedTuple):
    """One entry of a report."""

    label: str
    text: str
    style: str = "bold"


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """rich would exit with status 1, which here means a failed verification."""
        raise BrokenPipeError


out, err = _Console(soft_wrap=True), _Console(soft_wrap=True, stderr=True)


def plain(text: str, style: str = "") -> Text:
    """The text with its control characters spelt out, so that it cannot steer the terminal."""
    return Text(_CONTROL.sub(lambda match: repr(match[0])[1:-1], text), style)


def print_rows(rows: Iterable[Row], console: Console = out) -> None:
    """Labels on the left and text on the right. Lines are wrapped on a terminal only."""
    rows = list(rows)
    indent = max(len(row.label) for row in rows) + 2
    width = max(console.width - indent, 40) if console.is_terminal else sys.maxsize
    for label, text, style in rows:
        lines = [part for line in text.split("\n") for part in textwrap.wrap(line, width, break_on_hyphens=False)]
        console.print(Text.assemble(plain(label.ljust(indent), style), plain(f"\n{' ' * indent}".join(lines))))


def print_json(report: object) -> None:
    print(json.dumps(_json_data(report), indent=2 if out.is_terminal else None, allow_nan=False))


def _json_data(value: Any) -> Any:
    """Strict JSON: a number that is not finite becomes null."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None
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

        return np.where(np.isfinite(value), value, np.array(None)).tolist()
    return str(value) if isinstance(value, PurePath) else value
