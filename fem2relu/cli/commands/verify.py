"""`fem2relu verify`: a saved network against the file that it came from."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, NamedTuple

from typer import Argument

import fem2relu as f2r
from fem2relu.cli import options
from fem2relu.cli.console import ReportRow
from fem2relu.cli.exit_status import ExitStatus, exit_with_report, report_errors
from fem2relu.cli.input_function import FunctionSelection, read_reference
from fem2relu.cli.mesh_summary import MeshSummary
from fem2relu.cli.progress import show_progress
from fem2relu.cli.summaries import FunctionSummary, verification_row
from fem2relu.cli.surrogate_builds import verify_against
from fem2relu.cli.workers import Workers
from fem2relu.errors import InputError


def run(
    network: options.NetworkFile,
    paths: Annotated[
        list[Path],
        Argument(metavar="FILE...", help="A result file, a mesh or a problem file; for a surrogate, also a table."),
    ],
    field: options.Fields = None,
    formula: options.Formulas = None,
    degree: options.Degree = None,
    step: options.Step = None,
    split: options.Split = False,
    seams: options.Seams = None,
    average: options.Average = False,
    drop_padding: options.DropPadding = False,
    thorough: options.Thorough = False,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
) -> None:
    """Compare a saved network with the function in a file.

    By default that is the field, formula or problem that the network records.
    """
    with report_errors(as_json):
        with show_progress():
            selection = FunctionSelection.from_options(
                field, formula, degree, step, split, seams, average, drop_padding
            )
            report = _verify(network, paths, selection, Workers(jobs, scheduler), thorough=thorough)
        exit_with_report(report, report.rows(), as_json, ExitStatus.of_verification(report.ok))


def _verify(
    network_path: Path, paths: Sequence[Path], selection: FunctionSelection, workers: Workers, *, thorough: bool
) -> VerifyReport:
    """Compare the saved network with the function, or the snapshots, that `paths` stand for."""
    net = f2r.load(network_path)
    if net.info.samples is not None:
        description, (verification, mesh, function) = verify_against(net, paths, selection, workers, thorough=thorough)
        return VerifyReport(verification.ok, network_path, description, mesh, function, verification, None)
    if len(paths) > 1:
        raise InputError(f"{network_path} stands for one function. Give one file to compare it with.")
    reference = read_reference(net, paths[0], selection)
    verification = f2r.verify(net, reference.function, thorough=thorough)
    return VerifyReport(
        ok=verification.ok,
        input=network_path,
        reference=reference.description,
        mesh=MeshSummary.of(reference.function.mesh),
        function=FunctionSummary.of(reference.function),
        verification=verification,
        split_from=MeshSummary.before_splitting(reference.function),
    )


class VerifyReport(NamedTuple):
    ok: bool
    input: Path
    #: What the network was compared with, in words. `mesh` and `function` describe that.
    reference: str
    mesh: MeshSummary
    function: FunctionSummary
    verification: f2r.Verification
    #: The file's own cells, if `mesh` has the simplices that --split made of them.
    split_from: MeshSummary | None

    def rows(self) -> Iterator[ReportRow]:
        yield ReportRow("Network", str(self.input))
        yield ReportRow("Against", self.reference)
        yield ReportRow("Mesh", self.mesh.text())
        yield ReportRow("Function", self.function.text())
        yield verification_row(self.verification, self.function.names, was_split=self.split_from is not None)
