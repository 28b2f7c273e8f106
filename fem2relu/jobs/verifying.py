"""`verify`: a saved network against the file that it came from."""

from dataclasses import dataclass, replace
from pathlib import Path

from fem2relu.backends.storage import load
from fem2relu.compiler.verification import Verification, verify
from fem2relu.fem.function import FEFunction
from fem2relu.jobs.selection import Selection
from fem2relu.jobs.solving import is_problem_file, study_of
from fem2relu.jobs.summaries import FunctionSummary, MeshSummary
from fem2relu.network.network import Network


@dataclass(frozen=True)
class Comparison:
    ok: bool
    input: Path
    #: What the network was compared with, in words.
    reference: str
    mesh: MeshSummary
    function: FunctionSummary
    verification: Verification


@dataclass(frozen=True)
class Reference:
    function: FEFunction
    description: str
    #: Every file that was read.
    sources: tuple[Path, ...]


def verify_file(network: Path, path: Path, selection: Selection, *, thorough: bool) -> Comparison:
    net = load(network)
    reference = reference_for(net, path, selection)
    u = reference.function
    verification = verify(net, u, thorough=thorough)
    summaries = MeshSummary.of(u.mesh), FunctionSummary.of(u)
    return Comparison(verification.ok, network, reference.description, *summaries, verification)


def reference_for(net: Network, path: Path, selection: Selection) -> Reference:
    """The function in `path`. Where `selection` is silent, the network's record of its making says which."""
    problem = net.info.problem
    if is_problem_file(path):
        study = study_of(path, {})
        return Reference(study.solve(), f"the solution of {path}", (path, *study.file.sources))
    study = study_of(path, problem or {})
    file = study.file
    only_mesh = problem and (path.name == problem.get("mesh") or not any(field.nodal for field in file.fields))
    if only_mesh and not (selection.field or selection.formula):
        return Reference(study.solve(), f"the recorded problem, solved again on {path}", file.sources)
    if selection.formula and selection.degree is None and net.info.degree:
        selection = replace(selection, degree=net.info.degree)
    selection = selection.completed(net.info.source or {})
    what = ", ".join(selection.formula or selection.field or ["the field"])
    return Reference(selection.function(file), f"{what} {'on' if selection.formula else 'in'} {path}", file.sources)
