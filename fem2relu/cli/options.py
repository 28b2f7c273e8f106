"""The options that several commands share, and the reading of their text."""

import re
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from fem2relu.errors import InputError

if TYPE_CHECKING:
    from fem2relu.jobs.selection import Selection


class Construction(StrEnum):
    AUTO = "auto"
    MIN_TREE = "min-tree"
    FAN = "fan"


class Norm(StrEnum):
    MAX = "max"
    H1 = "h1"


class Activation(StrEnum):
    RELU = "relu"
    RELU2 = "relu2"


class SeamRule(StrEnum):
    JOIN = "join"
    CRACK = "crack"


def option(panel: str | None, help: str, metavar: str | None = None, *names: str, **settings: Any) -> Any:
    return Option(*names, help=help, metavar=metavar, rich_help_panel=panel, show_default=False, **settings)


def flag(panel: str | None, help: str, name: str, **settings: Any) -> Any:
    return option(panel, help, " ", name, **settings)


READING, NETWORK = "Reading the file", "The network"

Net = Annotated[Path, Argument(metavar="NET", help="A saved network.")]
Json = Annotated[bool, flag(None, "Print the report as JSON.", "--json")]
Thorough = Annotated[bool, flag(None, "Verify by the plain pass in every cell. Slow on large meshes.", "--thorough")]

Fields = Annotated[
    list[str] | None, option(READING, "A field of the file. Repeat for several outputs.", "NAME", "--field")
]
Formulas = Annotated[
    list[str] | None, option(READING, "A formula in place of a field, such as 'sin(pi*x)*y^2'.", "EXPR", "--formula")
]
Degree = Annotated[
    int | None, option(READING, "Interpolate at this degree. Default: the field's own, or 1.", "P", "--degree", min=1)
]
Step = Annotated[
    str | None,
    option(
        READING, "Of a time series: a step from 0, a time such as 2.0, or 'all'. Default: the last.", "STEP", "--step"
    ),
]
Split = Annotated[bool, flag(READING, "Cut quads, hexahedra and curved cells into simplices.", "--split")]
Seams = Annotated[
    SeamRule | None, option(READING, "Join a seam of doubled nodes, or keep it as a crack.", None, "--seams")
]

ConstructionChoice = Annotated[
    Construction | None, option(NETWORK, "How the hats are built. Default: auto.", None, "--construction")
]
Tol = Annotated[
    float | None,
    option(NETWORK, "The error allowed, relative to the function. Default: 1e-8 above degree 1.", "EPS", "--tol"),
]
NormChoice = Annotated[Norm | None, option(NETWORK, "The norm of that error. Default: max.", None, "--norm")]
ActivationChoice = Annotated[
    Activation | None,
    option(NETWORK, "relu2 adds ρ² neurons, and is exact at any degree. Default: relu.", None, "--activation"),
]

# The first = that is no part of ==, <=, >= or !=.
_NAMED = re.compile(r"([^=]*[^=<>!])=(?!=)(.*)", re.DOTALL)


def given(**values: Any) -> dict[str, Any]:
    """The options that the user set, as plain data."""
    return {
        key: value.value if isinstance(value, StrEnum) else value
        for key, value in values.items()
        if value is not None and value is not False and value not in ([], {})
    }


def by_name(flag: str, texts: Sequence[str]) -> str | dict[str, str]:
    """One VALUE, or a mapping from repeated NAME=VALUE."""
    matches = [_NAMED.fullmatch(text) for text in texts]
    if matches == [None]:
        return texts[0]
    named = {match[1].strip(): match[2] for match in matches if match}
    if len(named) < len(texts):
        raise InputError(
            f"{flag} is given as {' and '.join(map(repr, texts))}. Give one value, or NAME=VALUE once for each name."
        )
    return named


def network_from(
    construction: Construction | None, tol: float | None, norm: Norm | None, activation: Activation | None
) -> dict[str, Any]:
    """Keywords of `compile`. That would refuse a bad tolerance too, but only after a long solve, or for every file."""
    if tol is not None and not 0 < tol < float("inf"):
        raise InputError(f"--tol is {tol}. Give a positive number, such as 1e-8.")
    return given(construction=construction, tol=tol, norm=norm, activation=activation)


def selection_from(
    field: list[str] | None,
    formula: list[str] | None,
    degree: int | None,
    step: str | None,
    split: bool,
    seams: SeamRule | None,
) -> "Selection":
    from fem2relu.jobs.selection import Selection

    return Selection(**given(field=field, formula=formula, degree=degree, step=_step(step), split=split, seams=seams))


def _step(text: str | None) -> int | float | str | None:
    """A whole number counts steps, and a decimal number is a time."""
    if text is None or text == "all":
        return text
    try:
        return int(text) if text.lstrip("+-").isdecimal() else float(text)
    except ValueError:
        raise InputError(f"--step is {text!r}. Give a step such as 3, a time such as 2.0, or 'all'.") from None


def box_from(text: str | None) -> list[list[float]] | None:
    """0:1,0:0.5 as a pair for each axis."""
    if text is None:
        return None
    try:
        return [[float(low), float(high)] for low, high in (axis.split(":") for axis in text.split(","))]
    except ValueError:
        raise InputError(f"--box is {text!r}. Give LOW:HIGH for each axis, such as 0:1,0:0.5.") from None
