"""`solve`: from a mesh or a problem file to a saved network."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from fem2relu.compiler.driver import compile
from fem2relu.io.vtu import check_solution_path, write_solution
from fem2relu.jobs.delivery import Build, deliver
from fem2relu.jobs.outputs import check_network_output, network_path, protect
from fem2relu.jobs.summaries import Written
from fem2relu.pde.problem_file import ProblemFile, problem_file_from, read_table
from fem2relu.support.text import stage


def solve_file(
    path: Path, settings: Mapping[str, Any], output: str | None, solution: Path | None, *, thorough: bool
) -> Build:
    """`settings` has the form of a problem file. If `path` is one, they override it."""
    target, study = network_path(path, output), study_of(path, settings)
    protect([path, *study.file.sources], target, solution)
    check_network_output(target)
    if solution is not None:
        check_solution_path(solution)
    u = study.solve()
    net = compile(u, **study.network).with_info(problem=study.record())
    build = deliver(net, u, path, target, thorough=thorough)
    if solution is None:
        return build
    stage("writing the solution")
    write_solution(u, solution)
    return replace(build, solution=Written.of(solution))


def is_problem_file(path: Path) -> bool:
    return path.suffix.lower() == ".toml"


def study_of(path: Path, settings: Mapping[str, Any]) -> ProblemFile:
    if is_problem_file(path):
        return problem_file_from(_overridden(read_table(path), settings), path.parent)
    return replace(problem_file_from({**settings, "mesh": ""}), mesh=path)


def _overridden(table: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = {**table, **changes}
    for key in table.keys() & changes.keys():
        if isinstance(table[key], Mapping) and isinstance(changes[key], Mapping):
            merged[key] = {**table[key], **changes[key]}
    return merged
