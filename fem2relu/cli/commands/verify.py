"""`fem2relu verify`: a saved network against the file that it came from."""

from __future__ import annotations

from collections.abc import Iterator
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


def run(
    network: options.NetworkFile,
    path: Annotated[Path, Argument(metavar="FILE", help="A result file, a mesh or a problem file.")],
    field: options.Fields = None,
    formula: options.Formulas = None,
    degree: options.Degree = None,
    step: options.Step = None,
    split: options.Split = False,
    seams: options.Seams = None,
    average: options.Average = False,
    drop_padding: options.DropPadding = False,
    thorough: options.Thorough = False,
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
            report = _verify(network, path, selection, thorough=thorough)
        exit_with_report(report, report.rows(), as_json, ExitStatus.of_verification(report.ok))


def _verify(network_path: Path, reference_path: Path, selection: FunctionSelection, *, thorough: bool) -> VerifyReport:
    """Compare the saved network with the function that `reference_path` stands for."""
    net = f2r.load(network_path)
    reference = read_reference(net, reference_path, selection)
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
