"""Python's data as C literals. Nothing but numbers and escaped text passes from a network into its source file."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple, TextIO

import numpy as np

from fem2relu.support.arrays import Floats, Ints

# C99 promises lines of 4095 characters.
_NUMBERS_PER_LINE = 8
_NUMBERS_AT_ONCE = 1 << 16

_STRUCT = re.compile(r"typedef struct \{([^{}]*)\} (\w+);")
_FIELD = re.compile(r"^\s*(?:const )?(\w+) (\*?)(\w+);", re.MULTILINE)


class _StructField(NamedTuple):
    type_name: str
    is_pointer: bool
    name: str


class TableWriter:
    """Writes named tuples as constants of the structs that a C source declares under the names of their classes.

    A struct takes only the fields that it has. `x_count` is the length of the field `x`, and `x_columns` that of its
    rows. An array, a named tuple or a plain tuple of those becomes a constant of its own, which the field points to.
    None becomes a null pointer.
    """

    def __init__(self, source: str) -> None:
        self._structs = {
            name: [_StructField(kind, bool(star), field) for kind, star, field in _FIELD.findall(body)]
            for body, name in _STRUCT.findall(source)
        }
        self._definitions: list[tuple[str, str | Ints | Floats]] = []
        #: Each constant by the identity of its object, which is kept alive so that no other takes it.
        self._names: dict[int, tuple[str, object]] = {}

    @property
    def num_entries(self) -> int:
        """Those of all arrays."""
        return sum(contents.size for _, contents in self._definitions if isinstance(contents, np.ndarray))

    def define(self, name: str, value: tuple[Any, ...]) -> None:
        """Add a constant with this name."""
        self._definitions.append((f"{type(value).__name__} {name}", self._initialiser(value)))

    def write(self, file: TextIO) -> None:
        """Write all constants, each after those that it points to."""
        for declaration, contents in self._definitions:
            file.write(f"static const {declaration} = ")
            file.writelines([contents] if isinstance(contents, str) else _array_text(contents))
            file.write(";\n")

    def _initialiser(self, value: tuple[Any, ...]) -> str:
        parts = []
        for field in self._structs[type(value).__name__]:
            if field.name.endswith("_count"):
                text = str(len(getattr(value, field.name.removesuffix("_count"))))
            elif field.name.endswith("_columns"):
                text = str(getattr(value, field.name.removesuffix("_columns")).shape[1])
            elif field.is_pointer:
                text = self._pointer(field.type_name, getattr(value, field.name))
            else:
                text = repr((float if field.type_name == "double" else int)(getattr(value, field.name)))
            parts.append(f".{field.name} = {text}")
        return "{" + ", ".join(parts) + "}"

    def _pointer(self, type_name: str, value: Any) -> str:
        """The name of a C array with this value. A single struct is an array of one."""
        if value is None or not len(value):
            return "NULL"
        if id(value) not in self._names:
            contents = value
            if not isinstance(value, np.ndarray):
                structs = [value] if hasattr(value, "_fields") else value
                contents = "{" + ",\n".join(map(self._initialiser, structs)) + "}"
            name = f"table{len(self._definitions)}"
            self._definitions.append((f"{type_name} {name}[]", contents))
            self._names[id(value)] = name, value
        return self._names[id(value)][0]


def string_literal(text: str) -> str:
    """A C string of the text's bytes in UTF-8. All but letters and digits are in octal, so none can end the string."""
    data = text.encode(errors="replace")
    return '"' + "".join(chr(byte) if bytes([byte]).isalnum() else f"\\{byte:03o}" for byte in data) + '"'


def _array_text(array: Ints | Floats) -> Iterator[str]:
    """The initialiser of an array, in parts. A float has the fewest digits that give it back exactly."""
    numbers = array.ravel().astype(np.int8) if array.dtype == bool else array.ravel()
    # Nine digits tell all float32 apart. The suffix keeps them from being rounded twice.
    number = "%.8ef," if array.dtype == np.float32 else "%r,"
    yield "{\n"
    for start in range(0, len(numbers), _NUMBERS_AT_ONCE):
        part = tuple(numbers[start : start + _NUMBERS_AT_ONCE].tolist())
        lines, rest = divmod(len(part), _NUMBERS_PER_LINE)
        text = ((number * _NUMBERS_PER_LINE + "\n") * lines + number * rest) % part
        yield text.replace("0.00000000e+00f", "0") if array.dtype == np.float32 else text
    yield "}"
