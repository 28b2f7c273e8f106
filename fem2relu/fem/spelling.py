"""Hints for misspelt names."""

from collections.abc import Iterable
from difflib import get_close_matches


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the closest known name in any letter case, with a leading space, or nothing."""
    spellings = {name.lower(): name for name in known}
    close = get_close_matches(word.lower(), spellings, 1)
    return f" Did you mean {spellings[close[0]]!r}?" if close else ""
