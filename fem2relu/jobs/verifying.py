"""`verify`: a saved network against the file that it came from."""

from dataclasses import dataclass, replace
from pathlib import Path

from fem2relu.errors import InputError
from fem2relu.fem.function import FEFunction
from fem2relu.io.meshes import MeshFile
from fem2relu.io.network_file import load
from fem2relu.jobs.selection import Selection
from fem2relu.jobs.solving import is_problem_file, study_of
from fem2relu.jobs.summaries import FunctionSummary, MeshSummary
from fem2relu.network.network import Network
from fem2relu.verification import Verification, verify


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
    problem, chosen = net.info.problem or {}, selection.field or selection.formula or selection.step is not None
    changes = {key: value for key, value in selection.record().items() if key in ("degree", "seams")}
    if is_problem_file(path):
        if chosen:
            raise InputError(
                f"{path}: a problem file stands for its solution. Leave out --field, --formula and --step."
            )
        study = study_of(path, changes)
        return Reference(study.solve(), f"the solution of {path}", (path, *study.file.sources))
    if problem and not chosen:
        study = study_of(path, {**problem, **changes})
        file = study.file
        if path.name == problem.get("mesh") or not any(field.nodal for field in file.fields):
            return Reference(study.solve(), f"the recorded problem, solved again on {path}", file.sources)
    else:
        file = MeshFile(path)
    if selection.formula and selection.degree is None and net.info.degree:
        selection = replace(selection, degree=net.info.degree)
    selection = selection.completed(net.info.source or {})
    what = ", ".join(selection.formula or selection.field or ["the field"])
    return Reference(selection.function(file), f"{what} {'on' if selection.formula else 'in'} {path}", file.sources)
