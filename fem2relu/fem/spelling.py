"""Hints for misspelt names."""

from collections.abc import Iterable
from difflib import get_close_matches


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the closest known name, with a leading space, or nothing if none is close."""
    close = get_close_matches(word.lower(), list(known), 1)
    return f" Did you mean {close[0]!r}?" if close else ""
