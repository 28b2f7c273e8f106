"""The words and arrays of a legacy .vtk file, one after the other. Its arrays are text, or binary and big-endian."""

import re
from mmap import mmap
from typing import BinaryIO
from urllib.parse import unquote

import numpy as np

from fem2relu.errors import FileError
from fem2relu.io.contents.raw_mesh import NO_INDICES, Stored
from fem2relu.io.reading import check_size, text_number_type, truncated

#: NumPy's code for each type of number, by its name in lower case. VTK writes its ids with 32 bits.
_NUMBER_TYPES = {
    "bit": "u1",
    "char": "i1",
    "signed_char": "i1",
    "unsigned_char": "u1",
    "short": "i2",
    "unsigned_short": "u2",
    "int": "i4",
    "unsigned_int": "u4",
    "vtkidtype": "i4",
    "long": "i8",
    "unsigned_long": "u8",
    "float": "f4",
    "double": "f8",
} | {f"vtktype{name}{8 * size}": f"{name[0]}{size}" for name in ("int", "uint") for size in (1, 2, 4, 8)}
TEXT_TYPES = ("string", "utf8_string", "variant")

# VTK allows 256 characters in a word, which may be escaped. The cap keeps binary data from being taken for one.
_WORD = re.compile(rb"\s*(\S{1,1000})")
_LINE = re.compile(rb"([^\n]*)\n?")
_LAST_COUNT = re.compile(rb"[ \t]+\d+[ \t\r]*(\n|LOOKUP_TABLE)", re.IGNORECASE)
#: The bytes that give the length of a binary string, by the first two bits.
_LENGTH_BYTES = (8, 4, 2, 1)


class LegacyStream:
    """A position in a file, from which each method reads on."""

    def __init__(self, file: BinaryIO, data: mmap) -> None:
        """`data` are the bytes of `file`."""
        self._file = file
        self._data = data
        self._position = 0
        self.is_text = True
        #: The names of the components of the array that was read last, if it has any.
        self.component_names: tuple[str, ...] = ()

    def line(self) -> str:
        """The rest of the current line."""
        found = _LINE.match(self._data, self._position)
        assert found
        self._position = found.end()
        return found[1].decode(errors="replace").strip()

    def keyword(self) -> str:
        """The next word in capitals, or nothing at the end of the file."""
        found = _WORD.match(self._data, self._position)
        if not found:
            return ""
        self._position = found.end()
        return found[1].decode(errors="replace").upper()

    def accept(self, keyword: str) -> bool:
        """Whether `keyword` comes next. Only then is it read."""
        start = self._position
        if self.keyword() == keyword:
            return True
        self._position = start
        return False

    def word(self) -> str:
        """The next word of a header. VTK writes a space in a name as %20."""
        found = _WORD.match(self._data, self._position)
        if not found:
            raise truncated("it ends in the header of an array")
        self._position = found.end()
        return unquote(found[1].decode(errors="replace"))

    def count(self) -> int:
        count = int(self.word())
        if count < 0:
            raise ValueError(f"a count is {count}")
        return count

    def optional_count(self, default: int) -> int:
        """The count that may end the current line."""
        return self.count() if _LAST_COUNT.match(self._data, self._position) else default

    def array(self, count: int, type_name: str, components: int = 1) -> Stored:
        """The `count` numbers after the header that was just read. Text is passed over, and gives no numbers."""
        check_size(values=count)
        type_name = type_name.lower()
        numbers: Stored
        if type_name in TEXT_TYPES:
            self._skip_strings(count, one_per_line=self.is_text or type_name == "variant")
            numbers = NO_INDICES
        elif type_name not in _NUMBER_TYPES:
            raise FileError(f"arrays of the type {type_name!r} are not read. In ParaView, save the data as .vtu.")
        elif self.is_text:
            numbers = self._text_numbers(count, _NUMBER_TYPES[type_name])
        elif type_name == "bit":
            numbers = np.unpackbits(self._binary_numbers((count + 7) // 8, "u1"))[:count]
        else:
            numbers = self._binary_numbers(count, _NUMBER_TYPES[type_name])
        self.component_names = self._read_metadata(components) if self.accept("METADATA") else ()
        return numbers

    def _check_room(self, count: int, byte_count: int) -> None:
        if byte_count > len(self._data) - self._position:
            raise truncated(f"it ends within an array of {count:,} values")

    def _text_numbers(self, count: int, code: str) -> Stored:
        # Each number takes at least a space and a digit.
        self._check_room(count, 2 * count)
        if not count:
            return np.empty(0, code)
        self._file.seek(self._position)
        numbers = np.fromfile(self._file, text_number_type(code), count, sep=" ")
        self._position = self._file.tell()
        if len(numbers) < count and not self.keyword():
            raise truncated(f"it ends after {len(numbers):,} of the {count:,} values of an array")
        if len(numbers) < count:
            raise ValueError(f"an array has {len(numbers):,} of its {count:,} values")
        return numbers

    def _binary_numbers(self, count: int, code: str) -> Stored:
        self.line()
        byte_count = count * np.dtype(code).itemsize
        self._check_room(count, byte_count)
        self._file.seek(self._position)
        self._position += byte_count
        return np.fromfile(self._file, ">" + code, count).astype(code)

    def _skip_strings(self, count: int, one_per_line: bool) -> None:
        self.line()
        for _ in range(count):
            self._check_room(count, 1)
            if one_per_line:
                self.line()
                continue
            width = _LENGTH_BYTES[self._data[self._position] >> 6]
            length = int.from_bytes(self._data[self._position : self._position + width]) % (1 << 8 * width - 2)
            self._check_room(count, width + length)
            self._position += width + length

    def _read_metadata(self, components: int) -> tuple[str, ...]:
        """The names of the components. Notes end in an empty line, but a component without a name has one too."""
        names: tuple[str, ...] = ()
        self.line()
        while line := self.line():
            if line.upper() == "COMPONENT_NAMES":
                self._check_room(components, components)
                names = tuple(unquote(self.line()) for _ in range(components))
        return names
