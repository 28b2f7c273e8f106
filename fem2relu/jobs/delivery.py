"""The end of `solve` and `compile`: verify the network, and save it only if it passes."""

from dataclasses import dataclass
from pathlib import Path

from fem2relu.fem.function import FEFunction
from fem2relu.io.network_file import save
from fem2relu.jobs.summaries import FunctionSummary, MeshSummary, NetworkSummary, Written
from fem2relu.network.network import Network
from fem2relu.verification import Verification, verify


@dataclass(frozen=True)
class Build:
    ok: bool
    input: Path
    #: None if no file was asked for, or the network failed verification.
    output: Written | None
    mesh: MeshSummary
    function: FunctionSummary
    network: NetworkSummary
    verification: Verification
    #: The finite-element solution, if it was written too.
    solution: Written | None = None
    #: Whether the hidden layers are those of an earlier file in the batch.
    reused: bool = False


def deliver(net: Network, u: FEFunction, source: Path, output: Path | None, *, thorough: bool) -> Build:
    verification, written = verify(net, u, thorough=thorough), None
    if verification.ok and output is not None:
        save(net, output)
        written = Written.of(output)
    summaries = MeshSummary.of(u.mesh), FunctionSummary.of(u), NetworkSummary.of(net)
    return Build(verification.ok, source, written, *summaries, verification)
