"""`fem2relu plot`: a picture of saved networks, or of a mesh file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import StrEnum
from math import isclose
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from typer import Argument

import fem2relu as f2r
from fem2relu.cli import options
from fem2relu.cli.exit_status import exit_with_report, report_errors
from fem2relu.cli.input_function import FunctionSelection, read_reference
from fem2relu.cli.options import given, option
from fem2relu.cli.output_paths import check_outputs
from fem2relu.cli.progress import show_progress
from fem2relu.cli.summaries import WrittenFile
from fem2relu.cli.surrogate_builds import snapshots_at
from fem2relu.cli.workers import RunningWorkers
from fem2relu.errors import InputError, MeshError
from fem2relu.support.text import stage

# Users type a few digits of a time that a solver has added up, so a sample this near to their figure is meant.
_TYPED_PRECISION = 1e-6


class PlotKindChoice(StrEnum):
    FIELD = "field"
    ERROR = "error"
    MESH = "mesh"
    DEGREES = "degrees"
    HAT = "hat"
    REGIONS = "regions"
    SPARSITY = "sparsity"
    CONVERGENCE = "convergence"


# The pictures for which a mesh file gives its field, even if none is named.
_OF_FUNCTIONS = PlotKindChoice.FIELD, PlotKindChoice.DEGREES


def run(
    paths: Annotated[
        list[Path], Argument(metavar="NET...", help="A saved network or a mesh; several networks for convergence.")
    ],
    output: Annotated[Path, option("-o", "--output", help="A .png, .svg or .pdf file.", metavar="OUT")],
    kind: Annotated[
        PlotKindChoice | None,
        option(
            "--kind",
            help="field, error, mesh, degrees, hat, regions, sparsity or convergence. "
            "Default: field, or mesh for a mesh.",
            metavar="KIND",
        ),
    ] = None,
    component: Annotated[str | None, option(help="The output to draw, by name or number.", metavar="NAME")] = None,
    node: Annotated[int | None, option(help="The node of the hat, counted from 0.", metavar="N")] = None,
    plane: Annotated[
        str | None,
        option("--slice", help="The plane to draw in 3D, or a surrogate's parameters: z=0.5,t=2.", metavar="PLANE"),
    ] = None,
    box: Annotated[
        str | None, option("--box", help="The part to draw, as LOW:HIGH for each axis: 0:1,0:0.5.", metavar="BOX")
    ] = None,
    norm: Annotated[
        str | None, option("--norm", help="The norm of convergence: max, l2, h1 or h1-semi.", metavar="NORM")
    ] = None,
    slope: Annotated[
        list[float] | None, option("--slope", help="A reference slope for convergence. Repeatable.", metavar="S")
    ] = None,
    against: Annotated[
        Path | None, option(help="The file to measure the error against, as for verify.", metavar="FILE")
    ] = None,
    field: options.Fields = None,
    formula: options.Formulas = None,
    step: options.Step = None,
    split: options.Split = False,
    seams: options.Seams = None,
    average: options.Average = False,
    drop_padding: options.DropPadding = False,
    as_json: options.Json = False,
) -> None:
    """Draw a network's field, error, mesh, hats, linear regions, sparsity or convergence.

    An error is measured against a file, or against --formula alone.
    """
    with report_errors(as_json):
        with show_progress():
            selection = FunctionSelection.from_options(field, formula, None, step, split, seams, average, drop_padding)
            plot_keywords = given(kind=kind, component=component, node=node, slice=plane)
            plot_keywords |= given(box=options.parse_box(box), norm=norm, slopes=slope)
            report = _plot(paths, output, against, selection, plot_keywords)
        exit_with_report(report, [report.output.row()], as_json)


class PlotReport(NamedTuple):
    ok: bool
    output: WrittenFile


def _plot(
    paths: Sequence[Path], output: Path, against: Path | None, selection: FunctionSelection, keywords: Mapping[str, Any]
) -> PlotReport:
    """Draw one mesh file, or one or more networks. `keywords` are passed on to `f2r.plot`."""
    from fem2relu.io.meshes import is_mesh_file

    check_outputs([output], inputs=paths)
    kind = keywords.get("kind")
    subject: f2r.Mesh | f2r.CellMesh | f2r.FEFunction | f2r.CellFunction | f2r.Network | list[f2r.Network]
    reference: f2r.FEFunction | f2r.CellFunction | str | list[str] | None = None
    if len(paths) == 1 and is_mesh_file(paths[0]):
        if against is not None:
            raise InputError(f"--against measures the error of a network, and {paths[0]} is a mesh. Compile it first.")
        file = f2r.MeshFile(paths[0])
        check_outputs([output], inputs=file.sources)
        wants_function = selection.field or selection.formula or selection.average or kind in _OF_FUNCTIONS
        # Hats are those of simplices, and a crack parts only simplices.
        wants_simplices = selection.split or selection.seams or kind == PlotKindChoice.HAT or "node" in keywords
        if wants_function:
            subject = selection.function(file)
        else:
            subject = selection.mesh(file) if wants_simplices else _cells_or_simplices(file, selection)
    else:
        nets = [f2r.load(path) for path in paths]
        subject = nets if len(nets) > 1 or kind == PlotKindChoice.CONVERGENCE else nets[0]
        if against is not None and nets[-1].parameter_names:
            reference = _snapshot_in_slice(nets[-1], against, selection, keywords.get("slice", ""), output)
        else:
            reference = _error_reference(nets[-1], against, selection, output)
    stage("drawing")
    f2r.plot(subject, path=output, reference=reference, **keywords)
    return PlotReport(ok=True, output=WrittenFile.at(output))


def _cells_or_simplices(file: f2r.MeshFile, selection: FunctionSelection) -> f2r.Mesh | f2r.CellMesh:
    """The file's own cells. A quad that is not convex has no shape functions, and is drawn as two triangles."""
    try:
        return file.cells()
    except MeshError:
        return selection.simplices(file)


def _snapshot_in_slice(
    net: f2r.Network, against: Path, selection: FunctionSelection, plane: str, output: Path
) -> f2r.FEFunction | f2r.CellFunction:
    """The function that `against` stands for at the parameters that the slice fixes."""
    from fem2relu.plotting.slice_view import slice_levels
    from fem2relu.plotting.subject import Subject

    levels = {net.input_names[axis]: level for axis, level in slice_levels(plane or None, Subject.of(net)).items()}
    if not levels.keys() >= set(net.parameter_names):
        example = ",".join(f"{name}=VALUE" for name in net.parameter_names)
        raise InputError(f"The error of a surrogate is drawn against one snapshot. Choose it with --slice {example}.")
    sample = {}
    for name in net.parameter_names:
        samples = (net.info.samples or {}).get(name, ())
        near = (value for value in samples if isclose(value, levels[name], rel_tol=_TYPED_PRECISION))
        sample[name] = [min(near, key=lambda value: abs(value - levels[name]), default=levels[name])]
    reference = snapshots_at(sample, net, [against], selection, RunningWorkers(None, 1))
    check_outputs([output], inputs=reference.sources)
    return next(reference.functions)


def _error_reference(
    net: f2r.Network, against: Path | None, selection: FunctionSelection, output: Path
) -> f2r.FEFunction | f2r.CellFunction | str | list[str] | None:
    """What the error is measured against: the function in a file that is not `output`, or formulas, or nothing."""
    if against is not None:
        reference = read_reference(net, against, selection)
        check_outputs([output], inputs=reference.sources)
        return reference.function
    if selection.formula:
        return selection.expression
    if selection.field:
        raise InputError("--field names a field of a file. Choose an output of the network with --component.")
    return None
