"""Problem files: TOML whose keys are those of `solve`, read and checked."""

import math
import re
import tomllib
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import fields
from typing import Any

from fem2relu.errors import FileError, InputError, LimitError
from fem2relu.pde.problems import Elasticity, Elliptic
from fem2relu.support.files import PathLike
from fem2relu.support.text import suggestion

MAX_LENGTH = 1_000_000

_KINDS = {int: "a whole number", float: "a number", str: "text in quotes", bool: "true or false", list: "a list"}
_SETTINGS: dict[str, type] = {"mesh": str, "degree": int, "split": bool, "seams": str}
_SECTIONS: dict[str, dict[str, type]] = {
    "refine": {
        "uniform": int, "graded": int, "hp": int, "corners": list, "ratio": float, "max_nodes": int, "tol": float
    },
    "solver": {"method": str, "rtol": float, "max_iterations": int},
    "network": {"construction": str, "tol": float, "norm": str, "activation": str},
}  # fmt: skip
DATA_KEYS = [field.name for kind in (Elliptic, Elasticity) for field in fields(kind)]
_TOP_LEVEL = [*_SETTINGS, *DATA_KEYS, "constants", *_SECTIONS]


def read_table(path: PathLike) -> dict[str, Any]:
    """The contents of a problem file, with its keys and the kinds of its values checked."""
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(MAX_LENGTH + 1)
    except OSError as error:
        raise FileError(f"{path}: cannot be read ({error.strerror}). Check the name and the folder.") from error
    except UnicodeDecodeError as error:
        raise FileError(f"{path}: is not UTF-8 text, as TOML must be. Save it with that encoding.") from error
    if len(text) > MAX_LENGTH:
        raise LimitError(f"{path}: a problem file may have at most {MAX_LENGTH:,} characters.")
    try:
        return checked_table(tomllib.loads(text))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (ValueError, RecursionError) as error:
        number = re.search(r"at line (\d+)", str(error))
        line = " The line reads " + repr(text.split("\n")[int(number[1]) - 1][:100]) + "." if number else ""
        raise FileError(
            f"{path}: is not valid TOML: {error}.{line} Write key = value, with formulas and names in "
            '"straight quotes", a point in decimals and / in paths.'
        ) from error


def checked_table(table: Mapping[str, Any]) -> dict[str, Any]:
    checked: dict[str, Any] = {}
    for key, value in table.items():
        _require_known(key, _TOP_LEVEL, "")
        if key == "constants" and isinstance(value, Mapping):
            _refuse_misplaced(value, table)
        if key in _SETTINGS:
            checked[key] = _typed(value, _SETTINGS[key], key)
        elif key in DATA_KEYS:
            checked[key] = _data(value, key)
        elif not isinstance(value, Mapping):
            example = next(iter(_SECTIONS.get(key, ["name"])))
            raise InputError(f"{key} must be a table. Write [{key}], and under it lines such as {example} = ...")
        elif key == "constants":
            checked[key] = {name: _data(entry, f"constants.{name}", depth=3) for name, entry in value.items()}
        else:
            for name in value:
                _require_known(name, _SECTIONS[key], f" under [{key}]")
            checked[key] = {name: _typed(entry, _SECTIONS[key][name], f"{key}.{name}") for name, entry in value.items()}
    return checked


def _require_known(key: str, known: Collection[str], where: str) -> None:
    if key in known:
        return
    homes = [f"under [{name}]" for name, keys in _SECTIONS.items() if key in keys]
    homes += ["above the first [table]"] * (key in _TOP_LEVEL)
    hint = f" It belongs {' or '.join(homes)}." if homes else suggestion(key, known)
    raise InputError(f"There is no key {key!r}{where}.{hint} The keys are: {', '.join(known)}.")


def _refuse_misplaced(names: Collection[str], table: Mapping[str, Any]) -> None:
    """In TOML, a line after a [table] belongs to it. Among constants it would be lost without a trace."""
    for name in _TOP_LEVEL:
        if name in names and name not in table:
            raise InputError(f"{name!r} stands under [constants]. Move it above the first [table], or rename it.")


def _typed(value: Any, kind: type, where: str) -> Any:
    if kind in (int, float) and isinstance(value, str):
        with suppress(ValueError):
            value = float(value)
    if kind is int and type(value) is float and value.is_integer():  # such as max_nodes = 1e5
        return int(value)
    if type(value) is not kind and (kind, type(value)) != (float, int):
        raise InputError(f"{where} must be {_KINDS[kind]}, not {value!r}.")
    return _data(value, where) if kind in (float, list) else value


def _data(value: Any, where: str, depth: int = 0) -> Any:
    """A number, a formula, a vector or matrix of these, or one table of them by name."""
    if isinstance(value, Mapping) and depth == 0:
        return {name: _data(entry, f"{where}.{name}", 1) for name, entry in value.items()}
    if isinstance(value, list | tuple) and depth < 3:
        return [_data(entry, where, max(depth, 1) + 1) for entry in value]
    if isinstance(value, str) or (type(value) is int and abs(value) < 1e300):
        return value
    if type(value) is float and math.isfinite(value):
        return value
    advice = ' Put a name that holds a dot in quotes, as "a.b".' if isinstance(value, Mapping) else ""
    raise InputError(f"{where} must be a finite number, a formula in quotes or a list of these, not {value!r}.{advice}")
