"""`export`: a saved network as an ONNX file, or a property of it for verifiers."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fem2relu.backends.onnx.export import OnnxExport, to_onnx
from fem2relu.backends.vnnlib import Property, to_vnnlib
from fem2relu.errors import FileError, InputError
from fem2relu.io.network_file import load
from fem2relu.jobs.outputs import protect
from fem2relu.jobs.summaries import Written

_KEYWORDS = {
    ".onnx": ("dense", "dtype", "input_dtype", "tol", "box"),
    ".vnnlib": ("box", "bound", "violated", "margin", "component"),
}


@dataclass(frozen=True)
class Export:
    ok: bool
    output: Written
    onnx: OnnxExport | None = None
    property: Property | None = None


def export_file(network: Path, output: Path, **options: Any) -> Export:
    """The suffix of `output` chooses the form."""
    protect([network], output)
    if (suffix := output.suffix.lower()) not in _KEYWORDS:
        raise FileError(f"{output}: the suffix names no form of export. End the name in .onnx or .vnnlib.")
    if foreign := [key for key in options if key not in _KEYWORDS[suffix]]:
        raise InputError(f"--{foreign[0].replace('_', '-')} does not apply to a {suffix} file. Leave it out.")
    if suffix == ".onnx":
        onnx = to_onnx(load(network), output, **options)
        return Export(True, Written.of(output), onnx=onnx)
    if "box" not in options:
        raise InputError("A property holds on a box. Give one with --box, such as 0:1,0:0.5.")
    holds, component = not options.pop("violated", False), options.pop("component", 0)
    claim = to_vnnlib(load(network), output, holds=holds, output=component, **options)
    return Export(True, Written.of(output), property=claim)
