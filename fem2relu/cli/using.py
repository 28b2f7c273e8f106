"""The commands that use a saved network: info, eval, export and plot."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument

from fem2relu.cli import options as o
from fem2relu.cli.console import err, print_rows
from fem2relu.cli.options import flag, given, option
from fem2relu.cli.session import finish, session, working

Outside = StrEnum("Outside", "nan network")
Dtype = StrEnum("Dtype", "float64 float32")
Bound = StrEnum("Bound", "max min")
Kind = StrEnum("Kind", "field error mesh hat sparsity convergence")

ONNX, VNNLIB = "For .onnx", "For .vnnlib"


def info(network: o.Net, as_json: o.Json = False) -> None:
    """Describe a saved network: its making, size, error bound and layers."""
    with session(as_json):
        with working():
            from fem2relu.cli.reports import description_rows
            from fem2relu.jobs.describing import describe_file

            report = describe_file(network)
        finish(report, description_rows(report), as_json)


def evaluate(
    network: o.Net,
    points: Annotated[Path, Argument(metavar="POINTS", help="A text table, a .npy array or a mesh file.")],
    output: Annotated[
        Path | None, option(None, "A .csv, .tsv or .npy file; or .vtu, for a mesh.", "OUT", "-o", "--output")
    ] = None,
    gradient: Annotated[bool, flag(None, "Add the partial derivatives.", "--gradient")] = False,
    outside: Annotated[
        Outside, option(None, "Outside the mesh, give NaN (the default) or the network's own value.")
    ] = Outside.nan,
    as_json: o.Json = False,
) -> None:
    """Evaluate a saved network at points.

    Each row of points gives one row of results. Without -o they are printed as CSV.
    """
    with session(as_json):
        with working():
            from fem2relu.cli.reports import evaluation_rows
            from fem2relu.io.points import format_table
            from fem2relu.jobs.evaluating import evaluate_file

            masked = outside is Outside.nan
            report = evaluate_file(network, points, output, gradient=gradient, masked=masked)
        rows = evaluation_rows(report, masked)
        if as_json or report.results is None:
            finish(report, rows, as_json)
        sys.stdout.writelines(format_table(*report.results.table()))
        if report.outside or report.not_finite:
            sys.stdout.flush()
            print_rows(rows, err)


def export(
    network: o.Net,
    output: Annotated[Path, option(None, "A .onnx or .vnnlib file.", "OUT", "-o", "--output")],
    box: Annotated[str | None, option(None, "LOW:HIGH for each axis, such as 0:1,0:0.5.", "BOX", "--box")] = None,
    dense: Annotated[bool, flag(ONNX, "Only Gemm and Relu, as verifiers need. For small networks.", "--dense")] = False,
    dtype: Annotated[Dtype | None, option(ONNX, "The type of the arithmetic. Default: float64.")] = None,
    input_dtype: Annotated[Dtype | None, option(ONNX, "The type of the points. Default: the same.")] = None,
    tol: Annotated[float | None, option(ONNX, "The relative error past which it is refused.", "EPS")] = None,
    bound: Annotated[Bound | None, option(VNNLIB, "The extremum over the box to bound. Default: max.")] = None,
    violated: Annotated[bool, flag(VNNLIB, "State a bound that fails, not one that holds.", "--violated")] = False,
    margin: Annotated[
        float | None, option(VNNLIB, "Its relative distance from the extremum. Default: 1e-3.", "EPS")
    ] = None,
    component: Annotated[str | None, option(VNNLIB, "The output, by name or number. Default: 0.", "NAME")] = None,
    as_json: o.Json = False,
) -> None:
    """Write a saved network as ONNX, or a property of it as VNN-LIB.

    An ONNX file is run in onnxruntime, and kept only if it agrees with the network.
    """
    with session(as_json):
        with working():
            from fem2relu.cli.reports import export_rows
            from fem2relu.jobs.exporting import export_file

            options = given(box=o.box_from(box), dense=dense, dtype=dtype, input_dtype=input_dtype, tol=tol)
            options |= given(bound=bound, violated=violated, margin=margin, component=component)
            report = export_file(network, output, **options)
        finish(report, export_rows(report), as_json)


def plot(
    paths: Annotated[
        list[Path], Argument(metavar="NET...", help="A saved network or a mesh; several networks for convergence.")
    ],
    output: Annotated[Path, option(None, "A .png, .svg or .pdf file.", "OUT", "-o", "--output")],
    kind: Annotated[
        Kind | None,
        option(
            None,
            "field, error, mesh, hat, sparsity or convergence. Default: field, or mesh for a mesh.",
            "KIND",
            "--kind",
        ),
    ] = None,
    component: Annotated[str | None, option(None, "The output to draw, by name or number.", "NAME")] = None,
    node: Annotated[int | None, option(None, "The node of the hat, counted from 0.", "N")] = None,
    plane: Annotated[str | None, option(None, "The plane to draw in 3D, such as z=0.5.", "PLANE", "--slice")] = None,
    against: Annotated[
        Path | None, option(None, "The file to measure the error against, as for verify.", "FILE")
    ] = None,
    field: o.Fields = None,
    formula: o.Formulas = None,
    step: o.Step = None,
    split: o.Split = False,
    seams: o.Seams = None,
    as_json: o.Json = False,
) -> None:
    """Draw a network's field, error, mesh, hats, sparsity or convergence.

    An error is measured against a file, or against --formula alone.
    """
    with session(as_json):
        with working():
            from fem2relu.cli.reports import written_row
            from fem2relu.jobs.plotting import plot_files

            selection = o.selection_from(field, formula, None, step, split, seams)
            options = given(kind=kind, component=component, node=node, slice=plane)
            report = plot_files(paths, output, against, selection, **options)
        finish(report, [written_row(report.output)], as_json)
