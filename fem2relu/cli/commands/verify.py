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
from fem2relu.cli.options import flag, option
from fem2relu.cli.output_paths import is_onnx
from fem2relu.cli.progress import show_progress
from fem2relu.cli.proving import ProofRequest, ProofSummary
from fem2relu.cli.summaries import FunctionSummary, verification_row
from fem2relu.cli.surrogate_builds import verify_against
from fem2relu.cli.workers import Workers
from fem2relu.errors import InputError

_PROOF = "Proof"
_Prove = Annotated[bool, flag("--prove", help="Bound the error on the whole mesh, from the weights.", panel=_PROOF)]
_MaxError = Annotated[
    float | None, option(help="The absolute error to prove. Default: the network's bound.", metavar="E", panel=_PROOF)
]
_TimeLimit = Annotated[
    float | None, option(help="Stop after about this time, with the bound reached.", metavar="SECONDS", panel=_PROOF)
]
_Band = Annotated[
    float | None, option(help="Leave out this share of each cell along its sides.", metavar="SHARE", panel=_PROOF)
]


def run(
    network: Annotated[Path, Argument(metavar="NET", help="A saved network. With --prove, also a dense ONNX file.")],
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
    prove: _Prove = False,
    max_error: _MaxError = None,
    time_limit: _TimeLimit = None,
    band: _Band = None,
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
            request = ProofRequest(max_error, time_limit, band)
            _check_proof_options(network, prove, request)
            workers = Workers(jobs, scheduler)
            report = _verify(network, paths, selection, workers, request if prove else None, thorough=thorough)
        exit_with_report(report, report.rows(), as_json, ExitStatus.of_verification(report.ok))


def _check_proof_options(network_path: Path, prove: bool, request: ProofRequest) -> None:
    if not prove and is_onnx(network_path):
        raise InputError(f"{network_path} records no bound to verify. Add --prove to find one.")
    if not prove and any(value is not None for value in request):
        raise InputError("--max-error, --time-limit and --band belong to the proof. Add --prove.")
    if request.max_error is not None and not request.max_error > 0:
        raise InputError(f"--max-error must be a positive number, not {request.max_error:g}.")


def _verify(
    network_path: Path,
    paths: Sequence[Path],
    selection: FunctionSelection,
    workers: Workers,
    request: ProofRequest | None,
    *,
    thorough: bool,
) -> VerifyReport:
    """Compare the saved network with the function, or the snapshots, that `paths` stand for."""
    net = f2r.read_onnx(network_path) if is_onnx(network_path) else f2r.load(network_path)
    if net.info.samples is not None:
        if request is not None:
            raise InputError(f"{network_path} is a surrogate, and --prove takes a network of one field. Leave it out.")
        description, (sampled, mesh, function) = verify_against(net, paths, selection, workers, thorough=thorough)
        return VerifyReport(sampled.ok, network_path, description, mesh, function, sampled, None, None)
    if len(paths) > 1:
        raise InputError(f"{network_path} stands for one function. Give one file to compare it with.")
    reference = read_reference(net, paths[0], selection)
    u = reference.function
    # Samples are held to the network's own bound. They are left out if it has none, or another is to be proved.
    is_sampled = request is None or (request.max_error is None and net.error_bound is not None)
    verification = f2r.verify(net, u, thorough=thorough) if is_sampled else None
    proof = None if request is None else ProofSummary.of(net, u, request, verification)
    return VerifyReport(
        ok=(verification is None or verification.ok) and (proof is None or proof.verdict == "proved"),
        input=network_path,
        reference=reference.description,
        mesh=MeshSummary.of(u.mesh),
        function=FunctionSummary.of(u),
        verification=verification,
        proof=proof,
        split_from=MeshSummary.before_splitting(u),
    )


class VerifyReport(NamedTuple):
    ok: bool
    input: Path
    #: What the network was compared with, in words. `mesh` and `function` describe that.
    reference: str
    mesh: MeshSummary
    function: FunctionSummary
    verification: f2r.Verification | None
    proof: ProofSummary | None
    #: The file's own cells, if `mesh` has the simplices that --split made of them.
    split_from: MeshSummary | None

    def rows(self) -> Iterator[ReportRow]:
        yield ReportRow("Network", str(self.input))
        yield ReportRow("Against", self.reference)
        yield ReportRow("Mesh", self.mesh.text())
        yield ReportRow("Function", self.function.text())
        was_split = self.split_from is not None
        if self.verification is not None:
            yield verification_row(self.verification, self.function.names, was_split=was_split)
        if self.proof is not None:
            yield from self.proof.rows(self.function.names, was_split=was_split)
