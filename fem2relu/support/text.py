"""What the library says: phrases for notes and errors, small tables, and the log of the stages of long work."""

import logging
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from html import escape
from itertools import islice
from math import ceil, floor, log10

#: The library never prints. The command line listens to this logger, and shows what it hears.
log = logging.getLogger("fem2relu")


def stage(text: str) -> None:
    """Say what is being done now, such as "verifying"."""
    log.info(text)


def counted(count: int, noun: str, first: str = "") -> str:
    """As in "3 unused points (the first is node 7)". A plural s goes at the end of `noun`, or in place of {}."""
    template = noun if "{}" in noun else noun + "{}"
    phrase = f"{count:,} {template.format('' if count == 1 else 's')}"
    if not first:
        return phrase
    return f"{phrase} ({first})" if count == 1 else f"{phrase} (the first is {first})"


def listed(names: Iterable[str], most: int = 30) -> str:
    """The first `most` names in quotes, with commas between them, and "and more" if there are more."""
    quoted = [repr(name) for name in islice(names, most + 1)]
    shown = ", ".join(quoted[:most])
    return f"{shown} and more" if len(quoted) > most else shown


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the closest known name in any letter case, with a leading space, or nothing."""
    spellings = {name.lower(): name for name in known}
    close = get_close_matches(word.lower(), spellings, 1)
    return f" Did you mean {spellings[close[0]]!r}?" if close else ""


def place(point: Iterable[float]) -> str:
    """A point as messages show it, such as "(0.31, 0.5)"."""
    return f"({', '.join(f'{coordinate:.10g}' for coordinate in point)})"


def axis_names(dim: int, axes: str = "") -> tuple[str, ...]:
    """The names of `dim` coordinates: the letters of `axes` if given, else x, y, z and w, and beyond 4D x0, x1, ..."""
    if axes:
        return tuple(axes)
    return tuple("xyzw"[:dim]) if dim <= 4 else tuple(f"x{j}" for j in range(dim))


def text_table(title: str, rows: Sequence[Sequence[str]]) -> str:
    """A title above right-aligned columns, for `repr`."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join([title, *("  ".join(map(str.rjust, row, widths)) for row in rows)])


def html_table(title: str, rows: Sequence[Sequence[str]]) -> str:
    """The same table for notebooks. No text becomes markup."""
    body = "".join(f"<tr>{''.join(f'<td>{escape(cell)}</td>' for cell in row)}</tr>" for row in rows)
    return f"<table><caption>{escape(title)}</caption>{body}</table>"


def rounded_up(number: float) -> float:
    """A number of two digits that is at least 0.1% larger, so that asking for it as a tolerance succeeds."""
    unit = 10.0 ** (floor(log10(number)) - 1)
    return ceil(1.001 * number / unit) * unit
