"""Phrases for notes and errors."""

from collections.abc import Iterable
from itertools import islice


def counted(count: int, noun: str, first: str = "") -> str:
    """As in "3 unused points (the first is node 7)". A plural s goes at the end of `noun`, or in place of {}."""
    noun = (noun if "{}" in noun else noun + "{}").format("" if count == 1 else "s")
    return f"{count:,} {noun}" + f" ({'' if count == 1 else 'the first is '}{first})" * bool(first)


def listed(names: Iterable[str], most: int = 30) -> str:
    quoted = [repr(name) for name in islice(names, most + 1)]
    return ", ".join(quoted[:most]) + " and more" * (len(quoted) > most)
