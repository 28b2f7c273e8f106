"""Surrogates on the command line: from result files or from the sweep of a problem file, and their verification."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import fem2relu as f2r
from fem2relu.cli.input_function import FunctionSelection, is_problem_file, stated_problem
from fem2relu.cli.mesh_summary import MeshSummary
from fem2relu.cli.output_paths import check_distinct, check_network_output, check_outputs
from fem2relu.cli.snapshot_files import SnapshotFiles
from fem2relu.cli.summaries import FunctionSummary
from fem2relu.cli.verify_and_save import BuildReport, saved_if_verified
from fem2relu.cli.workers import RunningWorkers, Workers
from fem2relu.errors import InputError
from fem2relu.support.text import counted

if TYPE_CHECKING:
    from fem2relu.cli.derived_functions import Function


class ReferenceSeries(NamedTuple):
    """What a saved surrogate is compared with. The functions are read or solved as they are asked for."""

    functions: Iterator[Function]
    description: str
    sources: Sequence[Path]


class CheckedSeries(NamedTuple):
    """A surrogate's verification, with the mesh of its first snapshot, and the range of all."""

    verification: f2r.Verification
    mesh: MeshSummary
    function: FunctionSummary


def compile_files(
    files: SnapshotFiles, keywords: Mapping[str, Any], workers: Workers, output: Path | None, *, thorough: bool
) -> BuildReport:
    """Read each snapshot once, and then build, verify and save their surrogate."""
    from fem2relu.surrogates.driver import checked_options, surrogate_of
    from fem2relu.surrogates.samples import Samples
    from fem2relu.surrogates.store import SnapshotStore

    options = checked_options(_for_surrogate(keywords))
    samples = Samples.checked(files.inputs)
    check_outputs([output], inputs=files.sources)
    check_network_output(output)
    with SnapshotStore() as store:
        sources: set[Path] = set()
        with workers.running() as running:
            for step, (u, own_sources) in zip(files.steps, files.functions(running), strict=True):
                store.add(u, f"{step.path}: the snapshot at {samples.text(len(store))}")
                sources.update(own_sources)
        check_distinct([output] if output else [], inputs=sources)
        net = surrogate_of(store, samples, options)
        source = {"file": files.sources[0].name, **files.selection.record()}
        net = net.with_info(source=source, notes=(*files.notes, *net.info.notes))
        return _report(net, _checked(net, store.functions(), thorough), files.sources[0], output)


def solve_sweep(
    problem: f2r.ProblemFile, path: Path, workers: Workers, output: Path | None, *, thorough: bool
) -> BuildReport:
    """Solve at the samples that the [sweep] of a problem file calls for, and then build, verify and save."""
    from fem2relu.surrogates.store import SnapshotStore
    from fem2relu.surrogates.sweeps import sweep_into

    keywords = _for_surrogate(problem.network)
    with SnapshotStore() as store:
        with workers.running() as running:
            solve = _for_workers(problem, running).solve
            net = sweep_into(store, solve, problem.ranges, keywords, running.executor, **problem.sampling)
        net = net.with_info(problem=problem.record())
        return _report(net, _checked(net, store.functions(), thorough), path, output)


def verify_against(
    net: f2r.Network, paths: Sequence[Path], selection: FunctionSelection, workers: Workers, *, thorough: bool
) -> tuple[str, CheckedSeries]:
    """What a surrogate is compared with, in words, and the result."""
    assert net.info.samples is not None
    samples = {name: net.info.samples[name] for name in net.parameter_names}
    with workers.running() as running:
        reference = snapshots_at(samples, net, paths, selection, running)
        return reference.description, _checked(net, reference.functions, thorough)


def snapshots_at(
    samples: Mapping[str, Sequence[float]],
    net: f2r.Network,
    paths: Sequence[Path],
    selection: FunctionSelection,
    workers: RunningWorkers,
) -> ReferenceSeries:
    """The functions that `paths` stand for at some samples. What is left open, the surrogate's own record decides.

    The paths are a problem file or its mesh, which is solved again; or series, a table of parameters, or both.
    """
    from fem2relu.io.meshes import is_mesh_file
    from fem2relu.surrogates.sweeps import solutions

    cases = [dict(zip(samples, values, strict=True)) for values in zip(*samples.values(), strict=True)]
    is_problem = is_problem_file(paths[0])
    if is_problem or (net.info.problem and len(paths) == 1 and is_mesh_file(paths[0])):
        problem = stated_problem(paths[0], {} if is_problem else net.info.problem or {})
        solved = solutions(_for_workers(problem, workers).solve, cases, workers.executor)
        description = f"the solutions on {paths[0]} at {counted(len(cases), 'sample')}"
        return ReferenceSeries(solved, description, [paths[0], *problem.file.sources])
    table = next((path for path in paths if not is_mesh_file(path)), None)
    selection = selection.completed_from(net.info.source or {})
    files = SnapshotFiles.of([path for path in paths if path != table], table, list(samples), selection).at(samples)
    description = f"{counted(len(cases), 'snapshot')} of {files.sources[0]}"
    return ReferenceSeries((u for u, _ in files.functions(workers)), description, files.sources)


def _for_surrogate(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords of `f2r.compile` as those of `f2r.surrogate`."""
    if keywords.get("norm", "max") != "max" or "max_weights" in keywords:
        raise InputError("A surrogate is built to a --tol in the maximum norm. Leave out --norm and --max-weights.")
    return {name: value for name, value in keywords.items() if name != "norm"}


def _for_workers(problem: f2r.ProblemFile, workers: RunningWorkers) -> f2r.ProblemFile:
    """The workers of a cluster have other working folders."""
    return replace(problem, mesh=problem.mesh.absolute()) if workers.executor else problem


def _checked(net: f2r.Network, functions: Iterable[Function], thorough: bool) -> CheckedSeries:
    """Verify, and take the summaries, in one pass over the `functions`."""
    first: list[Function] = []
    ends: list[float] = []

    def watched() -> Iterator[Function]:
        for u in functions:
            if not first:
                first.append(u)
            ends.extend([float(u.values.min()), float(u.values.max())])
            yield u

    verification = f2r.verify(net, watched(), thorough=thorough)
    summary = FunctionSummary.of(first[0])._replace(min=min(ends), max=max(ends), names=net.names)
    return CheckedSeries(verification, MeshSummary.of(first[0].mesh), summary)


def _report(net: f2r.Network, checked: CheckedSeries, path: Path, output: Path | None) -> BuildReport:
    return saved_if_verified(net, checked.verification, checked.mesh, checked.function, path, output)
