"""Checks of what users pass in. Each returns the value in the form that the code works with, or says what is wrong."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from importlib import import_module
from math import inf
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from fem2relu.errors import InputError, LimitError, MissingExtraError
from fem2relu.support.arrays import EPS, Floats
from fem2relu.support.text import listed

#: The modules that each optional extra installs.
_EXTRAS = {"torch": ("torch",), "onnx": ("onnx", "onnxruntime"), "jax": ("jax",), "dask": ("distributed",)}


def as_floats(values: ArrayLike, what: str) -> Floats:
    """`values` as float64. Masked entries become NaN. Complex numbers and text are refused."""
    if type(values) is np.ndarray and values.dtype == np.float64:
        return values
    try:
        array = np.asanyarray(values)
        if array.dtype.kind in "biufO":
            return np.asarray(np.ma.filled(array.astype(np.float64, copy=False), np.nan))
    except (TypeError, ValueError, OverflowError, RuntimeError) as error:
        raise InputError(f"{what} must be an array of real numbers: {error}") from error
    raise InputError(f"{what} must be real numbers, not {array.dtype.name}. Convert them first.")


def as_points(x: ArrayLike, dim: int) -> Floats:
    """`x` as a contiguous (n, dim) array. Also takes (n,) in 1D, and one point as (dim,)."""
    points = as_floats(x, "Points")
    if points.ndim < 2 and (dim == 1 or points.size in (0, dim)):
        points = points.reshape(-1, dim)
    if points.ndim != 2 or points.shape[1] != dim:
        transposed = points.ndim == 2 and len(points) == dim
        advice = "Pass the transpose, x.T." if transposed else f"Give one row of {dim} coordinates for each point."
        raise InputError(f"Points must have shape (n, {dim}), not {points.shape}. {advice}")
    # numba compiles a kernel again for read-only arrays.
    return points if points.flags.c_contiguous and points.flags.writeable else points.copy()


def precision_of(values: ArrayLike) -> float:
    """The relative precision of the type of an array or a tensor: that of float64 unless it is a shorter float."""
    dtype: np.dtype[Any] = np.asarray(values).dtype if hasattr(values, "dtype") else np.dtype(float)
    return max(float(np.finfo(dtype).eps), EPS) if dtype.kind == "f" else EPS


def whole_number(value: object, name: str, least: int, most: float = inf) -> int:
    """A Python or numpy integer from `least` to `most`, as an int. Past `most` the error is a `LimitError`."""
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number from {least}, not {value!r}.")
    if int(value) > most:
        raise LimitError(f"{name}={value} is past the limit of {most:,}. Ask for fewer.")
    return int(value)


def positive_number(value: object, name: str, below: float = inf) -> float:
    """A Python or numpy number above 0 and under `below`, as a float."""
    if not (isinstance(value, Real) and 0 < float(value) < below):
        wanted = "a positive, finite number" if below == inf else f"a number between 0 and {below:g}"
        raise InputError(f"{name} must be {wanted}, not {value!r}.")
    return float(value)


def flag(value: object, name: str) -> bool:
    """True or False, or what Python programs write for them: None, 0 or 1."""
    if not (value is None or (isinstance(value, Integral | np.bool_) and value in (0, 1))):
        raise InputError(f"{name} must be True or False, not {value!r:.80}.")
    return bool(value)


def one_of(value: object, name: str, choices: Collection[str]) -> str:
    """`value`, if it is among `choices`."""
    if not (isinstance(value, str) and value in choices):
        raise InputError(f"There is no {name} {value!r}. Choose from {listed(choices)}.")
    return value


def as_texts(given: Iterable[str], what: str) -> tuple[str, ...]:
    """A list as a tuple of texts. A single text is a list of one."""
    if isinstance(given, str):
        return (given,)
    if isinstance(given, Mapping) or not np.iterable(given):
        raise InputError(f"The {what} must be a list of texts, not {type(given).__name__}.")
    return tuple(map(str, given))


def component_names(names: Sequence[str] | None, components: int) -> tuple[str, ...] | None:
    """`names` as a tuple with one for each component, or None if there are none."""
    if names is None:
        return None
    checked = as_texts(names, "names")
    if len(checked) != components:
        raise InputError(f"There are {len(checked)} names for {components} components. Give one for each.")
    return checked


def float_type(value: DTypeLike, name: str) -> str:
    """The name of a type that is float64 or float32. It may be given in any way that numpy knows."""
    try:
        found = np.dtype(value).name
    except (TypeError, ValueError, SyntaxError):
        found = ""
    if found not in ("float64", "float32"):
        raise InputError(f'{name} must be "float64" or "float32", not {value!r:.80}.')
    return found


def output_number(key: int | str, names: Sequence[str] | None, count: int) -> int:
    """The column of one of `count` outputs, by its name or its number. S[1] also finds the second of S[XX], S[YY]."""
    if names and key in names:
        return list(names).index(str(key))
    if numbered := re.fullmatch(r"(.*\[)(\d+)\]", str(key)):
        labelled = re.compile(re.escape(numbered[1]) + r"(?!\d+\]).*\]")
        columns = [column for column, name in enumerate(names or ()) if labelled.fullmatch(name)]
        if int(numbered[2]) < len(columns):
            return columns[int(numbered[2])]
    if str(key).isdecimal() and int(key) < count:
        return int(key)
    named = f", or one of {listed(names)}" if names else ""
    raise InputError(f"There is no component {key!r}. Give a number from 0 to {count - 1}{named}.")


def require_extra(extra: str, job: str) -> None:
    """Import the modules of an optional extra, or say that `job` needs it and how to install it."""
    try:
        for module in _EXTRAS[extra]:
            import_module(module)
    except ImportError as error:
        raise MissingExtraError(job, extra) from error
