"""The last stages of `solve` and `compile`, and the report that both give."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import fem2relu as f2r
from fem2relu.cli.console import NOTICE, ReportRow
from fem2relu.cli.mesh_summary import MeshSummary
from fem2relu.cli.output_paths import is_onnx
from fem2relu.cli.summaries import (
    FunctionSummary,
    NetworkSummary,
    WrittenFile,
    note_rows,
    onnx_rows,
    verification_row,
)


class BuildReport(NamedTuple):
    """How one input file became a network."""

    #: Whether the network passed verification.
    ok: bool
    input: Path
    #: None if no file was asked for, or the network failed verification.
    output: WrittenFile | None
    mesh: MeshSummary
    function: FunctionSummary
    network: NetworkSummary
    verification: f2r.Verification
    #: The finite-element solution, if it was written too.
    solution: WrittenFile | None = None
    #: Whether the hidden layers are those of an earlier file in the batch.
    reused: bool = False
    #: The file's own cells, if `mesh` has the simplices that --split made of them.
    split_from: MeshSummary | None = None
    #: The trial run, if `output` is an ONNX file.
    onnx: f2r.OnnxExport | None = None

    def rows(self) -> Iterator[ReportRow]:
        yield ReportRow("Mesh", f"{self.input}: {self.mesh.text()}")
        yield from note_rows(self.network.notes)
        yield ReportRow("Solution" if self.network.problem else "Function", self.function.text())
        yield from self.network.rows()
        yield verification_row(self.verification, self.function.names, was_split=self.split_from is not None)
        if self.onnx is not None:
            yield from onnx_rows(self.onnx)
        if self.output is not None:
            yield self.output.row()
        else:
            yield ReportRow("Not saved", "give -o NET to keep it" if self.ok else "it failed verification", NOTICE)
        if self.solution is not None:
            yield self.solution.row()


def verify_and_save(
    net: f2r.Network, u: f2r.FEFunction | f2r.CellFunction, input_path: Path, output: Path | None, *, thorough: bool
) -> BuildReport:
    """Verify `net` against `u`, which came from `input_path`, and save it to `output` only if it passes."""
    verification = f2r.verify(net, u, thorough=thorough)
    report = saved_if_verified(net, verification, MeshSummary.of(u.mesh), FunctionSummary.of(u), input_path, output)
    return report._replace(split_from=MeshSummary.before_splitting(u))


def saved_if_verified(
    net: f2r.Network,
    verification: f2r.Verification,
    mesh: MeshSummary,
    function: FunctionSummary,
    input_path: Path,
    output: Path | None,
) -> BuildReport:
    """Save `net` to `output` if it passed its verification, and report on all that."""
    written = onnx = None
    if verification.ok and output is not None:
        if is_onnx(output):
            onnx = f2r.to_onnx(net, output)
        else:
            f2r.save(net, output)
        written = WrittenFile.at(output)
    return BuildReport(
        ok=verification.ok,
        input=input_path,
        output=written,
        mesh=mesh,
        function=function,
        network=NetworkSummary.of(net),
        verification=verification,
        onnx=onnx,
    )
