"""The bulk data of a Nastran deck as one text, with its includes in place and without its control sections."""

import re
from bisect import bisect_right
from pathlib import Path
from typing import NamedTuple

from fem2relu.errors import FileError
from fem2relu.io.formats.includes import Includes
from fem2relu.io.reading import text_of

#: OptiStruct starts comments with # and // too.
_COMMENT = re.compile(r"\$.*|\n(?:#|//).*")
#: The lines that are no cards. The name of an included file may go on over several lines.
_STATEMENT = re.compile(
    r"""\n[ \t]*(?:
        INCLUDE[ \t]*(?:'(?P<quoted>[^']*)'|"(?P<double_quoted>[^"]*)"|(?P<bare>[^\n$]*))
        | BEGIN[ \t,]*(?P<section>[^\n$]*)
        | (?P<end>ENDDATA)
    ).*""",
    re.VERBOSE | re.IGNORECASE,
)
_BEGIN_BULK = re.compile(r"\n[ \t]*BEGIN[ \t]*BULK", re.IGNORECASE)
#: A line outside the bulk data that may hold a part of the mesh.
_MESH_LINE = re.compile(r"\n(?:INCLUDE|(?:GRID|C(?:TRIA|QUAD|TETRA|PYRA|PENTA|HEXA)\w*)[ \t,*]+\d)", re.IGNORECASE)
_TAB_COLUMNS = 8


class _Stretch(NamedTuple):
    """Consecutive lines of one file."""

    path: Path
    #: The number of the first in that file, and its position from 0 in the bulk data.
    line_in_file: int
    line_in_bulk: int
    text: str


class NastranDeck:
    """The lines between BEGIN BULK and ENDDATA. A file of bulk data alone needs neither."""

    def __init__(self, path: Path) -> None:
        self.includes = Includes(path)
        self._stretches: list[_Stretch] = []
        self._line_count = 0
        self.has_start = False
        self.has_end = False
        #: The files that have cards or includes before BEGIN BULK or after ENDDATA, where they add nothing.
        self.outside: list[Path] = []
        self._append_file(path)

    def text(self) -> bytes:
        """The bulk data in capitals, without tabs and comments, and with a byte for each column."""
        text = "".join(stretch.text for stretch in self._stretches)
        text = _COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), text)
        if "\t" in text:
            text = text.expandtabs(_TAB_COLUMNS)
        return text.encode("ascii", "replace").upper()

    def place(self, line: int) -> str:
        """A line of `text`, counted from 0, as messages name it."""
        stretch = self._stretches[bisect_right(self._stretches, line, key=lambda stretch: stretch.line_in_bulk) - 1]
        return self.includes.place(stretch.path, stretch.line_in_file + line - stretch.line_in_bulk)

    def _append_file(self, path: Path) -> None:
        """Add the bulk data of one file, up to the end of the deck."""
        # Each line starts with a line end, and so the empty line before the first counts as number 0.
        text = "\n" + text_of(path)
        start = 0
        if not self.has_start and (begin := _BEGIN_BULK.search(text)):
            # What comes before is executive and case control, whose includes are not needed.
            start = begin.start()
            self._append(path, 0, text[:start])
        line_number = text.count("\n", 0, start)
        for statement in _STATEMENT.finditer(text, start):
            self._append(path, line_number, text[start : statement.start()])
            line_number += text.count("\n", start, statement.end())
            start = statement.end()
            self._follow(statement, self.includes.place(path, line_number))
            if self.has_end:
                if _MESH_LINE.search(text, start):
                    self.outside.append(path)
                return
        self._append(path, line_number, text[start:])

    def _append(self, path: Path, line_number: int, text: str) -> None:
        self._stretches.append(_Stretch(path, line_number, self._line_count, text + "\n"))
        self._line_count += text.count("\n") + 1

    def _follow(self, statement: re.Match[str], place: str) -> None:
        """Do what a line that is no card says."""
        if statement["end"]:
            self.has_end = True
        elif statement["section"] is None:
            name = statement["quoted"] or statement["double_quoted"] or statement["bare"] or ""
            with self.includes.entered("".join(line.strip() for line in name.splitlines())) as included:
                self._append_file(included)
        elif statement["section"].strip().upper() != "BULK":
            raise FileError(
                f"{place} starts the section {statement['section'].strip()!r}. Superelements and modules have numbers "
                "and coordinates of their own, and are not supported. Export the model as one section of bulk data."
            )
        elif not self.has_start:
            self.has_start = True
            self.outside += [stretch.path for stretch in self._stretches if _MESH_LINE.search(stretch.text)]
            self._stretches.clear()
            self._line_count = 0
