"""The TOML table of a problem file: reading it, and checking its keys and the types of its values."""

import math
import re
import tomllib
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from fem2relu.errors import FileError, InputError, LimitError
from fem2relu.fem.formula import names_in
from fem2relu.pde.problems import ELASTICITY_KEYWORDS, SCALAR_KEYWORDS
from fem2relu.support.files import PathLike
from fem2relu.support.text import suggestion

#: In characters. It is far more than anyone types, and a mesh given by mistake is not read whole.
MAX_LENGTH = 1_000_000

#: The keys that hold the data of the problem: numbers, formulas, or tables of these by region or boundary.
DATA_KEYS = (*SCALAR_KEYWORDS, *ELASTICITY_KEYWORDS)
# Those among them that hold lists of points with values.
_POINT_KEYS = ("point_sources", "point_loads")
# The other plain keys, and the keys of each [section], with the types of their values.
_SETTINGS: dict[str, type] = {"mesh": str, "degree": int, "split": bool, "seams": str}
_SECTIONS: dict[str, dict[str, type]] = {
    "refine": {
        "uniform": int,
        "graded": int,
        "hp": int,
        "corners": list,
        "ratio": float,
        "max_nodes": int,
        "tol": float,
    },
    "solver": {"method": str, "rtol": float, "max_iterations": int},
    "network": {
        "construction": str,
        "tol": float,
        "norm": str,
        "activation": str,
        "margin": float,
        "dtype": str,
        "max_layers": int,
        "compress": bool,
        "max_weights": int,
    },
}
_TOP_LEVEL_KEYS = (*_SETTINGS, *DATA_KEYS, "constants", "sweep", *_SECTIONS)
#: The keys of [sweep] that name no constant.
SAMPLING_KEYS: dict[str, type] = {"leave_one_out": float, "max_samples": int}

_TYPE_NAMES = {int: "a whole number", float: "a number", str: "text in quotes", bool: "true or false", list: "a list"}
# Python's integers have no limit, and one above about 1e308 would overflow when it becomes a float.
_INTEGER_LIMIT = 1e300
# A message quotes this many characters of a line, which is about one line of a terminal.
_QUOTED_LENGTH = 100


def read_table(path: PathLike) -> dict[str, Any]:
    """The contents of a problem file, with its keys and the types of its values checked."""
    text = _read_text(path)
    try:
        return checked_table(tomllib.loads(text))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (ValueError, RecursionError) as error:
        raise FileError(
            f"{path}: is not valid TOML: {error}.{_quoted_line(text, error)} Write key = value, with formulas and "
            'names in "straight quotes", a point in decimals and / in paths.'
        ) from error


def checked_table(table: Mapping[str, object]) -> dict[str, Any]:
    """A copy of `table` in which each value has the type that its key asks for. Refuses unknown keys."""
    checked: dict[str, Any] = {}
    for key, value in table.items():
        _require_known(key, _TOP_LEVEL_KEYS, where="")
        if key in _SETTINGS:
            checked[key] = _checked_setting(value, _SETTINGS[key], key)
        elif key in _POINT_KEYS:
            checked[key] = _checked_points(value, key)
        elif key in DATA_KEYS:
            checked[key] = _checked_data(value, key)
        elif not isinstance(value, Mapping):
            example = next(iter(_SECTIONS[key])) if key in _SECTIONS else "name"
            raise InputError(f"{key} must be a table. Write [{key}], and under it lines such as {example} = ...")
        elif key == "constants":
            _refuse_misplaced_keys(value, table)
            checked[key] = {name: _checked_scalar(entry, f"constants.{name}") for name, entry in value.items()}
        elif key == "sweep":
            checked[key] = _checked_sweep(value)
        else:
            checked[key] = _checked_section(value, key)
    return checked


def refuse_unused_constants(path: PathLike, table: Mapping[str, Any], overrides: Mapping[str, Any]) -> None:
    """Refuse a constant that no formula of the file or of its `overrides` uses. It may be a key in the wrong place."""
    used: set[str] = set()
    for key in ("constants", *DATA_KEYS):
        used |= _names_used([table.get(key), overrides.get(key)], f"{path}: {key}")
    for name in [*table.get("constants", ()), *(name for name in table.get("sweep", ()) if name not in SAMPLING_KEYS)]:
        if name not in used:
            hint = suggestion(name, _TOP_LEVEL_KEYS)
            advice = f"{hint} That key belongs above the first [table]." if hint else " Use it, or remove it."
            raise InputError(f"{path}: no formula uses the constant {name!r}.{advice}")


def _names_used(data: object, where: str) -> set[str]:
    """The names in all formulas of `data`. Messages begin with `where`."""
    if isinstance(data, Mapping | list):
        entries = data.values() if isinstance(data, Mapping) else data
        return set().union(*(_names_used(entry, where) for entry in entries))
    try:
        return names_in(data) if isinstance(data, str) else set()
    except InputError as error:
        raise InputError(f"{where}: {error}") from None


def _read_text(path: PathLike) -> str:
    """The text of a UTF-8 file of at most `MAX_LENGTH` characters, without a byte-order mark."""
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(MAX_LENGTH + 1)
    except OSError as error:
        raise FileError(f"{path}: cannot be read ({error.strerror}). Check the name and the folder.") from error
    except UnicodeDecodeError as error:
        raise FileError(f"{path}: is not UTF-8 text, as TOML must be. Save it with that encoding.") from error
    if len(text) > MAX_LENGTH:
        raise LimitError(f"{path}: a problem file may have at most {MAX_LENGTH:,} characters.")
    return text


def _quoted_line(text: str, error: Exception) -> str:
    """A sentence, with a leading space, that quotes the line which the parser's error names. Empty if it names none."""
    line_number = re.search(r"at line (\d+)", str(error))
    if line_number is None:
        return ""
    line = text.split("\n")[int(line_number[1]) - 1]
    return f" The line reads {line[:_QUOTED_LENGTH]!r}."


def _require_known(key: str, known: Collection[str], where: str) -> None:
    """Refuse a key that is not `known` in this place. The message says where it belongs, or offers a spelling."""
    if key in known:
        return
    right_places = [f"under [{section}]" for section, keys in _SECTIONS.items() if key in keys]
    if key in _TOP_LEVEL_KEYS:
        right_places.append("above the first [table]")
    hint = f" It belongs {' or '.join(right_places)}." if right_places else suggestion(key, known)
    raise InputError(f"There is no key {key!r}{where}.{hint} The keys are: {', '.join(known)}.")


def _refuse_misplaced_keys(constants: Collection[str], table: Mapping[str, object]) -> None:
    """Refuse a top-level key that stands only among the constants, where it would be ignored.

    In TOML every line after [constants] belongs to that table, so a line added at the end of a file can land there.
    """
    for key in _TOP_LEVEL_KEYS:
        if key in constants and key not in table:
            raise InputError(f"{key!r} stands under [constants]. Move it above the first [table], or rename it.")


def _checked_section(entries: Mapping[str, object], section: str) -> dict[str, object]:
    types = _SECTIONS[section]
    for key in entries:
        _require_known(key, types, where=f" under [{section}]")
    return {key: _checked_setting(value, types[key], f"{section}.{key}") for key, value in entries.items()}


def _checked_sweep(entries: Mapping[str, object]) -> dict[str, object]:
    """The range or the first values of at least one constant, and perhaps the keys that say when to stop."""
    checked: dict[str, object] = {}
    for key, value in entries.items():
        if key in SAMPLING_KEYS:
            checked[key] = _checked_setting(value, SAMPLING_KEYS[key], f"sweep.{key}")
        elif isinstance(value, list | tuple) and len(value) > 1:
            checked[key] = [_checked_setting(entry, float, f"Each entry of sweep.{key}") for entry in value]
        else:
            hint = " A tol belongs under [network]." if key == "tol" else suggestion(key, SAMPLING_KEYS)
            raise InputError(f"sweep.{key} must be the range of a constant, such as [1, 10], not {value!r}.{hint}")
    if checked.keys() <= SAMPLING_KEYS.keys():
        raise InputError("[sweep] names no constant. Add a line such as k = [1, 10], or remove the section.")
    return checked


def _checked_setting(value: object, wanted: type, where: str) -> object:
    """A value of the `wanted` type. A number may stand in quotes, and a whole number may be written like 1e5."""
    if wanted in (int, float) and isinstance(value, str):
        with suppress(ValueError):
            value = float(value)
    if wanted is int and type(value) is float and value.is_integer():
        return int(value)
    # Types are compared exactly, since a bool is an instance of int.
    allowed = (float, int) if wanted is float else (wanted,)
    if type(value) not in allowed:
        raise InputError(f"{where} must be {_TYPE_NAMES[wanted]}, not {value!r}.")
    return _checked_array(value, where) if wanted in (float, list) else value


def _checked_data(value: object, where: str) -> object:
    """A number, formula, vector or matrix, or a table of these by region or boundary."""
    if isinstance(value, Mapping):
        return {name: _checked_array(entry, f"{where}.{name}") for name, entry in value.items()}
    return _checked_array(value, where)


def _checked_points(value: object, where: str) -> list[object]:
    """A list of pairs [point, value]. Each may be given as a table with the keys `at` and `value` instead."""
    pairs = []
    for entry in value if isinstance(value, list) else [value]:
        if isinstance(entry, Mapping):
            for key in entry:
                _require_known(key, ("at", "value"), where=f" under [[{where}]]")
            entry = [entry[key] for key in ("at", "value") if key in entry]
        if not (isinstance(entry, list) and len(entry) == 2):
            raise InputError(
                f"Each entry of {where} needs a point and a value, as in {{ at = [0.5, 0.5], value = ... }}."
            )
        pairs.append(_checked_array(entry, where))
    return pairs


def _checked_array(value: object, where: str, max_nesting: int = 2) -> object:
    """A number or a formula, or lists of them that nest no deeper than a matrix."""
    if isinstance(value, list | tuple) and max_nesting > 0:
        return [_checked_array(entry, where, max_nesting - 1) for entry in value]
    return _checked_scalar(value, where)


def _checked_scalar(value: object, where: str) -> object:
    """A finite number, or the text of a formula."""
    is_integer = type(value) is int and abs(value) < _INTEGER_LIMIT
    is_finite_float = type(value) is float and math.isfinite(value)
    if is_integer or is_finite_float or isinstance(value, str):
        return value
    advice = ' Put a name that holds a dot in quotes, as "a.b".' if isinstance(value, Mapping) else ""
    raise InputError(f"{where} must be a finite number, a formula in quotes or a list of these, not {value!r}.{advice}")
