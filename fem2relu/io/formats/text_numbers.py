"""Numbers in text, parsed many at a time. A word that is no number is refused by name."""

import re
from typing import NamedTuple

import numpy as np

from fem2relu.errors import FileError
from fem2relu.io.contents.raw_mesh import Stored
from fem2relu.support.arrays import Bools, Floats, Ints, offsets, runs

#: The start of an exponent as Fortran also writes it: 1.5D-3 and 1.5-3 both stand for 1.5E-3.
_FORTRAN_EXPONENT = re.compile(rb"(?<=[\d.])(?:[dD]|(?=[-+]))")
_NO_INTEGER = re.compile(rb"(?<!\S)(?![-+]?\d+(?!\S))\S+")
_NO_REAL = re.compile(rb"(?<!\S)(?![-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|nan|inf)(?!\S))\S+", re.IGNORECASE)
# A word of binary data can have any length.
_LONGEST_QUOTE = 30
# Up to here, float64 holds every whole number.
_LARGEST_EXACT = 2**53


class NoNumberError(FileError):
    """A word stands where a number belongs. A reader can catch this to add the place."""

    word: str = ""
    #: Counted from 0, within the text that was parsed.
    line: int = 0

    @classmethod
    def of(cls, word: str, line: int = 0, *, whole: bool) -> "NoNumberError":
        """The error for this word. The constructor takes only a message, since `explained` calls it with one."""
        error = cls(f"{word!r} stands where a {'whole number' if whole else 'number'} belongs. Correct it.")
        error.word = word
        error.line = line
        return error


class NumberRows(NamedTuple):
    """The numbers on the lines of a text that are not blank."""

    #: All of them, end to end.
    numbers: Stored
    #: (rows + 1,): where each row starts in `numbers`, and where the last one ends.
    starts: Ints

    @property
    def sizes(self) -> Ints:
        return np.diff(self.starts)

    def table(self, width: int) -> Stored:
        """(rows, width): the first numbers of each row, with zeros after those of a shorter one."""
        if (self.sizes == width).all():
            return self.numbers.reshape(-1, width)
        present = np.arange(width) < self.sizes[:, None]
        table = np.zeros(present.shape, self.numbers.dtype)
        table[present] = self.numbers[runs(self.starts[:-1], self.sizes.clip(max=width))]
        return table


def integers(text: bytes) -> Ints:
    """The whole numbers in `text`, between which there is white space."""
    return _parsed(text, int(np.count_nonzero(_word_starts(text))), whole=True)


def reals(text: bytes) -> Floats:
    """The numbers in `text`, between which there is white space."""
    return _parsed(text, int(np.count_nonzero(_word_starts(text))), whole=False)


def number_rows(text: bytes, *, whole: bool) -> NumberRows:
    """The numbers in `text`, line by line: as int64 if they must be `whole`, and else as float64."""
    word_starts = np.flatnonzero(_word_starts(text))
    line_ends = np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n"))
    sizes = np.diff(np.searchsorted(word_starts, line_ends), prepend=0, append=len(word_starts))
    return NumberRows(_parsed(text, len(word_starts), whole), offsets(sizes[sizes > 0]))


def as_integers(numbers: Stored) -> Ints:
    """Numbers that were parsed among reals, but must be whole, as int64."""
    if numbers.dtype.kind == "f":
        # Negated, so that NaN is refused too.
        wrong = ~(abs(numbers) <= _LARGEST_EXACT) | (numbers != np.rint(numbers))
        if wrong.any():
            raise NoNumberError.of(f"{numbers[wrong][0]:g}", whole=True)
    return numbers.astype(np.int64, copy=False)


def _word_starts(text: bytes) -> Bools:
    """(bytes,): marks the first byte of each word."""
    in_word = np.frombuffer(b" " + text, np.uint8) > ord(" ")
    return in_word[1:] > in_word[:-1]


def _parsed(text: bytes, count: int, whole: bool) -> Stored:
    """The numbers of a text that has `count` words."""
    numbers = _parsed_or_none(text, count, whole)
    if numbers is None and not whole:
        text = _FORTRAN_EXPONENT.sub(b"E", text)
        numbers = _parsed_or_none(text, count, whole)
    if numbers is not None:
        return numbers
    found = (_NO_INTEGER if whole else _NO_REAL).search(text)
    if found is None:
        raise NoNumberError.of("a control character", whole=whole)
    word = found[0][:_LONGEST_QUOTE].decode(errors="replace")
    raise NoNumberError.of(word, text.count(b"\n", 0, found.start()), whole=whole)


def _parsed_or_none(text: bytes, count: int, whole: bool) -> Stored | None:
    """The `count` numbers of a text, or None if one of its words is no number."""
    # At such a word NumPy raises from version 2.3. Before, it stops there, and so misses the 0 that is appended.
    try:
        numbers = np.fromstring(text + b" 0", np.int64 if whole else np.float64, sep=" ")
    except ValueError:
        return None
    return numbers[:-1] if len(numbers) == count + 1 else None
