"""`fem2relu export`: a saved network as an ONNX or a C file, or a property of it for verifiers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import fem2relu as f2r
from fem2relu.cli import options
from fem2relu.cli.console import ReportRow
from fem2relu.cli.exit_status import exit_with_report, report_errors
from fem2relu.cli.options import DtypeChoice, flag, given, option
from fem2relu.cli.output_paths import check_outputs
from fem2relu.cli.progress import show_progress
from fem2relu.cli.summaries import WrittenFile, onnx_rows
from fem2relu.errors import FileError, InputError
from fem2relu.support.text import place

if TYPE_CHECKING:
    from fem2relu.backends.c.export import CExport
    from fem2relu.backends.onnx.export import OnnxExport
    from fem2relu.backends.vnnlib import VnnlibProperty

# The options that apply to each form of export.
_OPTIONS_BY_SUFFIX = {
    ".onnx": ("box", "dense", "sparse", "dtype", "input_dtype", "tol", "inside"),
    ".c": ("name",),
    ".vnnlib": ("box", "bound", "violated", "margin", "component", "version"),
}
# Their panels on the help page.
_ONNX = "For .onnx"
_C = "For .c"
_VNNLIB = "For .vnnlib"


class BoundChoice(StrEnum):
    MAX = "max"
    MIN = "min"


class VnnlibVersionChoice(StrEnum):
    FIRST = "1.0"
    SECOND = "2.0"


def run(
    network: options.NetworkFile,
    output: Annotated[Path, option("-o", "--output", help="A .onnx, .c or .vnnlib file.", metavar="OUT")],
    box: Annotated[
        str | None, option("--box", help="LOW:HIGH for each axis, such as 0:1,0:0.5.", metavar="BOX")
    ] = None,
    dense: Annotated[
        bool, flag("--dense", help="Only Gemm and Relu, as verifiers need. The default for an MLP.", panel=_ONNX)
    ] = False,
    sparse: Annotated[bool, flag("--sparse", help="Only the weights that matter at each point.", panel=_ONNX)] = False,
    dtype: Annotated[
        DtypeChoice | None, option(help="The type of the arithmetic. Default: that of an MLP, or float64.", panel=_ONNX)
    ] = None,
    input_dtype: Annotated[
        DtypeChoice | None, option(help="The type of the points. Default: the same.", panel=_ONNX)
    ] = None,
    tol: Annotated[
        float | None, option(help="The relative error past which it is refused.", metavar="EPS", panel=_ONNX)
    ] = None,
    inside: Annotated[
        bool, flag("--inside", help="Add an output that tells whether each point is in the mesh.", panel=_ONNX)
    ] = False,
    name: Annotated[
        str | None, option("--name", help="What its functions start with. Default: the stem.", metavar="NAME", panel=_C)
    ] = None,
    bound: Annotated[
        BoundChoice | None, option(help="The extremum over the box to bound. Default: max.", panel=_VNNLIB)
    ] = None,
    violated: Annotated[
        bool, flag("--violated", help="State a bound that fails, not one that holds.", panel=_VNNLIB)
    ] = False,
    margin: Annotated[
        float | None,
        option(help="Its relative distance from the extremum. Default: 1e-3.", metavar="EPS", panel=_VNNLIB),
    ] = None,
    component: Annotated[
        str | None, option(help="The output, by name or number. Default: 0.", metavar="NAME", panel=_VNNLIB)
    ] = None,
    version: Annotated[
        VnnlibVersionChoice | None, option(help="The version of the format. Default: 1.0.", panel=_VNNLIB)
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Write a saved network as ONNX or C, or a property of it as VNN-LIB.

    An ONNX file is run in onnxruntime, and kept only if it agrees with the network. A C file gets a header.
    """
    with report_errors(as_json):
        with show_progress():
            settings = given(box=options.parse_box(box), dense=dense, sparse=sparse, dtype=dtype)
            settings |= given(input_dtype=input_dtype, tol=tol, inside=inside, name=name)
            settings |= given(bound=bound, violated=violated, margin=margin, component=component, version=version)
            report = _export(network, output, settings)
        exit_with_report(report, report.rows(), as_json)


def _export(network_path: Path, output: Path, settings: Mapping[str, Any]) -> ExportReport:
    """Write the form that the suffix of `output` names. `settings` are the options that were given."""
    check_outputs([output], inputs=[network_path])
    suffix = output.suffix.lower()
    if suffix not in _OPTIONS_BY_SUFFIX:
        raise FileError(f"{output}: the suffix names no form of export. End the name in .onnx, .c or .vnnlib.")
    for name in settings:
        if name not in _OPTIONS_BY_SUFFIX[suffix]:
            raise InputError(f"--{name.replace('_', '-')} does not apply to a {suffix} file. Leave it out.")

    keywords = dict(settings)
    if suffix == ".onnx":
        if keywords.pop("sparse", False):
            if "dense" in keywords:
                raise InputError("A file is either --dense or --sparse. Leave one of them out.")
            keywords["dense"] = False
        onnx = f2r.to_onnx(f2r.load(network_path), output, **keywords)
        return ExportReport(ok=True, output=WrittenFile.at(output), onnx=onnx)

    if suffix == ".c":
        written_c = f2r.to_c(f2r.load(network_path), output, **keywords)
        return ExportReport(ok=True, output=WrittenFile.at(output), c=written_c)

    if "box" not in settings:
        raise InputError("A property holds on a box. Give one with --box, such as 0:1,0:0.5.")
    keywords["holds"] = not keywords.pop("violated", False)
    keywords["output"] = keywords.pop("component", 0)
    written_property = f2r.to_vnnlib(f2r.load(network_path), output, **keywords)
    return ExportReport(ok=True, output=WrittenFile.at(output), property=written_property)


class ExportReport(NamedTuple):
    ok: bool
    output: WrittenFile
    #: One of these three is given.
    onnx: OnnxExport | None = None
    property: VnnlibProperty | None = None
    c: CExport | None = None

    def rows(self) -> Iterator[ReportRow]:
        if self.onnx is not None:
            yield from onnx_rows(self.onnx)
        if self.c is not None:
            functions = (f"{self.c.name}_{job}" for job in ("evaluate", "gradient", "inside"))
            yield ReportRow("Functions", f"{', '.join(functions)}, declared in {self.c.header}")
        if self.property is not None:
            yield from _property_rows(self.property)
        yield self.output.row()


def _property_rows(written: VnnlibProperty) -> Iterator[ReportRow]:
    yield ReportRow("Extremum", f"{written.extremum:.10g} at {place(written.point)}")
    yield ReportRow("Property", f"threshold {written.threshold:.10g}, so a verifier must answer {written.expected}")
