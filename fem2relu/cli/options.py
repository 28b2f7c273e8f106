"""The options that several commands share, each as the annotation of a parameter. None means that it was not given."""

from collections.abc import Mapping
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from fem2relu.compiler.constructions import CHOICES, CONSTRUCTIONS
from fem2relu.errors import InputError


def option(*names: str, help: str, metavar: str | None = None, panel: str | None = None, **settings: Any) -> object:
    """An option, shown in this panel of the help page. Without `names` it is named after its parameter."""
    return typer.Option(*names, help=help, metavar=metavar, rich_help_panel=panel, show_default=False, **settings)


def flag(name: str, *, help: str, panel: str | None = None, hidden: bool = False) -> object:
    """An option that takes no value."""
    return option(name, help=help, metavar=" ", panel=panel, hidden=hidden)


def given(**values: object) -> dict[str, Any]:
    """Those of the options that the user set, with choices as plain text. The library has the defaults for the rest."""
    settings = {}
    for name, value in values.items():
        # `is`, since 0 equals False and is a value.
        is_unset = value is None or value is False or value in ([], {})
        if not is_unset:
            settings[name] = value.value if isinstance(value, StrEnum) else value
    return settings


NetworkFile = Annotated[Path, typer.Argument(metavar="NET", help="A saved network.")]
NetworkOutput = Annotated[
    # Text, since a Path would drop the final slash that marks a new folder.
    str | None,
    option("-o", "--output", help="The network file to write, a folder for it, or a .onnx file.", metavar="NET"),
]
Json = Annotated[bool, flag("--json", help="Print the report as JSON.")]
Thorough = Annotated[bool, flag("--thorough", help="Verify by the plain pass in every cell. Slow on large meshes.")]

Jobs = Annotated[int | None, option("--jobs", help="Run a sweep or a batch in N local processes.", metavar="N", min=1)]
Scheduler = Annotated[
    str | None, option("--scheduler", help="Run it on the Dask cluster at this address.", metavar="ADDRESS")
]


# Which function a file stands for. These are the arguments of `FunctionSelection.from_options`.

_READING = "Reading the file"


class SeamsChoice(StrEnum):
    JOIN = "join"
    CRACK = "crack"


Fields = Annotated[
    list[str] | None,
    option("--field", help="A field of the file. Repeat for several outputs.", metavar="NAME", panel=_READING),
]
Formulas = Annotated[
    list[str] | None,
    option("--formula", help="A formula in place of a field, such as 'sin(pi*x)*y^2'.", metavar="EXPR", panel=_READING),
]
Degree = Annotated[
    int | None,
    option(
        "--degree",
        help="Interpolate at this degree. Default: the field's own, or 1.",
        metavar="P",
        panel=_READING,
        min=1,
    ),
]
Step = Annotated[
    str | None,
    option(
        "--step",
        help="Of a time series: a step from 0, a time such as 2.0, or 'all'. Default: the last.",
        metavar="STEP",
        panel=_READING,
    ),
]
Split = Annotated[
    bool,
    flag(
        "--split",
        help="Cut other cells into simplices of degree 1: a small network of a changed field.",
        panel=_READING,
    ),
]
Average = Annotated[
    bool, flag("--average", help="Remove the jumps: give each node the mean of its cells.", panel=_READING)
]
DropPadding = Annotated[
    bool, flag("--drop-padding", help="Drop the zero components that extend a vector or tensor to 3D.", panel=_READING)
]
Seams = Annotated[
    SeamsChoice | None,
    option(
        "--seams", help="Join a seam of doubled nodes, with their mean value, or keep it as a crack.", panel=_READING
    ),
]


# How the network is built. These are the arguments of `compile_keywords`.

_NETWORK = "The network"

# mypy follows only the members that are written out.
ConstructionChoice = StrEnum("ConstructionChoice", {name: name for name in CHOICES})  # type: ignore[misc]


class NormChoice(StrEnum):
    MAX = "max"
    H1 = "h1"


class DtypeChoice(StrEnum):
    FLOAT64 = "float64"
    FLOAT32 = "float32"


class ActivationChoice(StrEnum):
    RELU = "relu"
    RELU2 = "relu2"


def _construction_help() -> str:
    uses = "; ".join(f"{construction.name} for {construction.summary}" for construction in CONSTRUCTIONS.values())
    return f"How the network is built: {uses}. Default: auto."


Construction = Annotated[ConstructionChoice | None, option("--construction", help=_construction_help(), panel=_NETWORK)]
Tol = Annotated[
    float | None,
    option(
        "--tol",
        help="The error allowed, relative to the function. Default: 1e-8, and 1e-4 in cells that are not affine.",
        metavar="EPS",
        panel=_NETWORK,
    ),
]
Norm = Annotated[NormChoice | None, option("--norm", help="The norm of that error. Default: max.", panel=_NETWORK)]
Activation = Annotated[
    ActivationChoice | None,
    option("--activation", help="relu2 adds ρ² neurons, whose products have no error. Default: relu.", panel=_NETWORK),
]
MarginWidth = Annotated[
    float | None,
    option(
        "--margin",
        help="How far the field goes on outside the mesh, or 0 for not at all. Default: enough for curved walls.",
        metavar="WIDTH",
        panel=_NETWORK,
    ),
]
Dtype = Annotated[
    DtypeChoice | None,
    option("--dtype", help="For mlp: the number type that it is built for. Default: float64.", panel=_NETWORK),
]
MaxLayers = Annotated[
    int | None,
    option("--max-layers", help="For mlp: at most L layers, for more parameters.", metavar="L", panel=_NETWORK, min=1),
]
Compress = Annotated[
    bool, flag("--compress", help="Find the smallest network within --tol, on a coarser mesh.", panel=_NETWORK)
]
MaxWeights = Annotated[
    int | None,
    option(
        "--max-weights", help="Compress to N weights, or N parameters of an mlp.", metavar="N", panel=_NETWORK, min=1
    ),
]


def compile_keywords(
    construction: Construction,
    tol: Tol,
    norm: Norm,
    activation: Activation,
    margin: MarginWidth,
    dtype: Dtype,
    max_layers: MaxLayers,
    compress: Compress,
    max_weights: MaxWeights,
) -> dict[str, Any]:
    """These options as keywords of `f2r.compile`."""
    from fem2relu.support.checks import positive_number

    # `f2r.compile` would refuse these too, but only after a long solve, or once for every file.
    if tol is not None:
        positive_number(tol, "--tol")
    if margin:
        positive_number(margin, "--margin, unless it is 0,")
    keywords = given(construction=construction, tol=tol, norm=norm, activation=activation, margin=margin)
    return keywords | given(dtype=dtype, max_layers=max_layers, compress=compress, max_weights=max_weights)


def check_compile_keywords(keywords: Mapping[str, Any]) -> None:
    """Refuse, before any work is done, keywords of `f2r.compile` that do not go together."""
    if keywords.get("compress") and not keywords.keys() & {"tol", "max_weights"}:
        raise InputError("--compress needs a goal. Add --tol, such as --tol 1e-3, or --max-weights.")
    if keywords.get("construction") != "mlp" and (keywords.get("dtype") == "float32" or "max_layers" in keywords):
        raise InputError("--dtype and --max-layers belong to --construction mlp. Add that, or leave them out.")
    if keywords.get("norm") == "h1" and (keywords.get("construction") == "mlp" or asks_for_compression(keywords)):
        raise InputError("--construction mlp, --compress and --max-weights bound values alone. Leave out --norm h1.")


def asks_for_compression(keywords: Mapping[str, Any]) -> bool:
    """Whether these keywords of `f2r.compile` let it choose a coarser mesh."""
    return bool(keywords.get("compress")) or "max_weights" in keywords


def parse_box(text: str | None) -> list[list[float]] | None:
    """The value of --box: 0:1,0:0.5 gives [[0, 1], [0, 0.5]]."""
    if text is None:
        return None
    intervals = [interval.split(":") for interval in text.split(",")]
    try:
        return [[float(low), float(high)] for low, high in intervals]
    except ValueError:
        raise InputError(f"--box is {text!r}. Give LOW:HIGH for each axis, such as 0:1,0:0.5.") from None
