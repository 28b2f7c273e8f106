"""The syntax of Nastran bulk data, for all cards of one name at a time.

A line has a head and then eight fields of 8 columns, or four of 16 if the head has a *, or fields between commas. A
head that is blank or starts with + or * continues the card above. After the fields, a marker may name the next head.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fem2relu.errors import FileError
from fem2relu.io.contents.grouping import rows_of_each
from fem2relu.io.contents.raw_mesh import Stored
from fem2relu.io.formats.text_numbers import NoNumberError, integers, reals
from fem2relu.support.arrays import Bools, Floats, Ints, offsets

# The columns of a head, of a marker and of a small field.
_SMALL = 8
# No card that is read has more lines than a CHEXA in large fields.
_MOST_LINES = 8
# A comma within this many columns makes the fields of a line free.
_FREE_COLUMNS = 10
# A free field may have any width, but no number needs more than this.
_WIDEST_FIELD = 64
_BLANK = ord(" ")


class _FieldSpans(NamedTuple):
    """Where some fields lie in the text. A blank one may be empty."""

    starts: Ints
    ends: Ints


class BulkData:
    """The cards in a text in capitals, without tabs and comments. A card is known by the index of its first line."""

    def __init__(self, text: bytes, place: Callable[[int], str]) -> None:
        """`place` names a line of the text, which is counted from 0, for messages."""
        self._place = place
        self._bytes = np.frombuffer(text + b"\n".ljust(_WIDEST_FIELD + 1), np.uint8)
        ends = np.flatnonzero(self._bytes == ord("\n"))
        starts = np.r_[0, ends[:-1] + 1]
        #: The lines that are not blank, and where each starts and ends.
        self._line_numbers = np.flatnonzero(np.maximum.reduceat(self._bytes, starts) > _BLANK)
        self._starts, self._ends = starts[self._line_numbers], ends[self._line_numbers]

        #: The places of all commas, with one more past the text. Each line has a run of them.
        self._commas = np.append(np.flatnonzero(self._bytes == ord(",")), len(self._bytes))
        self._first_comma = np.searchsorted(self._commas, self._starts)
        self._comma_counts = np.searchsorted(self._commas, self._ends) - self._first_comma
        self._is_free = (self._comma_counts > 0) & (self._commas[self._first_comma] < self._starts + _FREE_COLUMNS)

        head_ends = np.where(self._is_free, self._commas[self._first_comma], self._ends)
        self._heads = self._words(_FieldSpans(self._starts, np.minimum(head_ends, self._starts + _SMALL)))
        self._is_large = np.strings.find(self._heads, b"*") >= 0
        continues = np.isin(self._heads.astype("S1"), [b"", b"+", b"*"])
        #: The first line of each card, and last the number of lines.
        self._card_starts = np.append(np.flatnonzero(~continues), len(continues))
        #: The fields of all lines are counted end to end, and this is where those of each line start.
        self._first_fields = offsets(self._fields_per_line())
        #: The cards of each name, in the order of the text.
        self.cards = self._cards_by_name()

    def error(self, card: int, text: str) -> FileError:
        """The error for the card that starts at this line."""
        name = self._heads[card].decode()
        return FileError(f"{name!r} in {self._place(self._line_numbers[card])}: {text}")

    def integers(self, cards: Ints, field: int, blank: int = 0) -> Ints:
        """(cards,): one field of each card, counted from 0 after the name, with `blank` where it is blank."""
        return self._numbers(cards, field, blank, integers)

    def reals(self, cards: Ints, field: int) -> Floats:
        """(cards,): one field of each card, counted from 0 after the name, with 0 where it is blank."""
        return self._numbers(cards, field, 0.0, reals)

    def are_short(self, cards: Ints, field: int) -> bool:
        """Whether this field of all the cards has no more characters than a small one."""
        return bool((np.strings.str_len(self._words(self._spans(cards, field))) <= _SMALL).all())

    def field_counts(self, cards: Ints) -> Ints:
        """(cards,): the number of fields that the lines of each card have room for."""
        return self._first_fields[self._next_cards(cards)] - self._first_fields[cards]

    def check_continuations(self, cards: Ints) -> None:
        """Refuse a card that is followed by the continuation of another one, which old decks may put anywhere."""
        counts = self._next_cards(cards) - cards
        for offset in range(1, min(counts.max(initial=0), _MOST_LINES)):
            continued = cards[counts > offset]
            lines = continued + offset
            markers = np.strings.lstrip(self._words(self._marker_spans(lines - 1)), b"+* ")
            heads = np.strings.lstrip(self._heads[lines], b"+* ")
            differ = (markers != b"") & (heads != b"") & ~np.strings.startswith(markers, heads)
            if differ.any():
                raise self.error(
                    continued[differ][0],
                    "the line below it continues another card, which is not supported. Put each card's lines together.",
                )

    def _next_cards(self, cards: Ints) -> Ints:
        return self._card_starts[np.searchsorted(self._card_starts, cards, side="right")]

    def _fields_per_line(self) -> Ints:
        """(lines,): the number of fields of each. A free line may go on for as many fields as several others."""
        counts = np.where(self._is_large, 4, 8)
        long = np.flatnonzero(self._is_free & (self._comma_counts > counts))
        given = self._comma_counts[long]
        last_words = self._words(_FieldSpans(self._commas[self._first_comma[long] + given - 1] + 1, self._ends[long]))
        ends_in_number = np.strings.isdigit(last_words) | (np.strings.find(last_words, b".") >= 0)
        # One field too many is the marker, unless it is a number.
        given -= (given == counts[long] + 1) & ~ends_in_number
        line_counts = (given + counts[long] - 1) // counts[long]
        counts[long] *= line_counts
        return counts

    def _cards_by_name(self) -> dict[str, Ints]:
        """The cards of each name. A * is no part of a name, nor is the underscore after meshio's quadratic solids."""
        cards = self._card_starts[:-1]
        by_name = defaultdict(list)
        # The eight bytes of a head are compared as one number.
        for _, rows in rows_of_each(self._heads[cards].astype(f"S{_SMALL}").view(np.int64)):
            by_name[self._heads[cards[rows[0]]].rstrip(b"*_ ").decode()].append(cards[rows])
        return {name: np.sort(np.concatenate(alike)) for name, alike in by_name.items()}

    def _spans(self, cards: Ints, field: int) -> _FieldSpans:
        """Where one field of each card lies."""
        counted = self._first_fields[cards] + field
        lines = cards if field < 4 else np.searchsorted(self._first_fields, counted, side="right") - 1
        is_present = lines < self._next_cards(cards)
        lines = np.where(is_present, lines, cards)
        starts, ends = self._spans_in_lines(lines, counted - self._first_fields[lines])
        return _FieldSpans(np.where(is_present, starts, ends), ends)

    def _marker_spans(self, lines: Ints) -> _FieldSpans:
        """Where the marker after the fields of each line lies."""
        starts, ends = self._spans_in_lines(lines, np.diff(self._first_fields)[lines])
        return _FieldSpans(starts, np.minimum(ends, starts + _SMALL))

    def _spans_in_lines(self, lines: Ints, fields: Ints) -> _FieldSpans:
        """Where one field of each line lies, counted from 0 after its head."""
        widths = np.where(self._is_large[lines], 2 * _SMALL, _SMALL)
        starts = self._starts[lines] + _SMALL + fields * widths
        ends = starts + widths
        if (is_free := self._is_free[lines]).any():
            comma = self._first_comma[lines] + fields
            starts = np.where(is_free, self._commas.take(comma, mode="clip") + 1, starts)
            ends = np.where(is_free, self._commas.take(comma + 1, mode="clip"), ends)
        line_ends = self._ends[lines]
        return _FieldSpans(np.minimum(starts, line_ends), np.minimum(ends, line_ends))

    def _characters(self, spans: _FieldSpans) -> Stored:
        """(fields, width) bytes: the text of each field, followed by at least one blank."""
        lengths = np.minimum(spans.ends - spans.starts, _WIDEST_FIELD)
        width = lengths.max(initial=0) + 1
        characters = sliding_window_view(self._bytes, width)[spans.starts]
        characters[np.arange(width) >= lengths[:, None]] = _BLANK
        return characters

    def _words(self, spans: _FieldSpans) -> Stored:
        """(fields,) byte strings: the text of each field, without blanks around it."""
        characters = self._characters(spans)
        return np.strings.strip(characters.view(f"S{characters.shape[1]}").ravel())

    def _numbers(self, cards: Ints, field: int, blank: float, parse: Callable[[bytes], Stored]) -> Stored:
        spans = self._spans(cards, field)
        characters = self._characters(spans)
        is_blank: Bools = characters.max(axis=1, initial=0) <= _BLANK
        characters[:, -1] = ord("\n")
        try:
            given = parse(characters.tobytes())
        except NoNumberError as error:
            raise self.error(cards[error.line], f"in field {field + 1} after the name, {error}") from error
        if len(given) != np.count_nonzero(~is_blank):
            row = np.argmax(np.strings.find(self._words(spans), b" ") >= 0)
            raise self.error(cards[row], "a field has a blank in it. Keep each to its columns, or put commas between.")
        numbers = np.full(len(cards), blank)
        numbers[~is_blank] = given
        return numbers
