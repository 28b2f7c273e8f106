"""Which steps of which files are the snapshots of a surrogate, at which parameters, and reading them in turn."""

from __future__ import annotations

import secrets
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import fem2relu as f2r
from fem2relu.cli.input_function import FunctionSelection
from fem2relu.cli.workers import RunningWorkers
from fem2relu.errors import FileError, InputError
from fem2relu.support.text import counted, listed, stage

if TYPE_CHECKING:
    from fem2relu.cli.derived_functions import Function


class FileStep(NamedTuple):
    """One snapshot."""

    path: Path
    #: Its position in a time series, or None for the step that the options choose.
    step: int | None
    #: The value of each parameter.
    sample: Mapping[str, float]


@dataclass(frozen=True)
class SnapshotFiles:
    steps: Sequence[FileStep]
    selection: FunctionSelection
    #: Every file that is known to be read.
    sources: Sequence[Path]
    notes: Sequence[str]

    @classmethod
    def of(
        cls, paths: Sequence[Path], table: Path | None, inputs: Sequence[str], selection: FunctionSelection
    ) -> SnapshotFiles:
        """The snapshots that --parameters and --input state. A name for time that is no column means the steps."""
        from fem2relu.io.points import parameters_in
        from fem2relu.io.text_table.parameters import is_time_name

        if selection.formula:
            raise InputError("A surrogate is made of the fields of result files, so it cannot go with --formula.")
        inputs = list(dict.fromkeys(inputs))
        cases = [FileStep(path, None, {}) for path in dict.fromkeys(paths)]
        sources, notes = [], []
        if table is not None:
            rows = parameters_in(table, inputs)
            cases = _cases_of(table, rows.files, rows.columns, paths)
            sources.append(table)
            notes += rows.notes
        series_inputs = [name for name in inputs if name not in cases[0].sample]
        if len(series_inputs) > 1 or not all(map(is_time_name, series_inputs)):
            raise InputError(
                f"--input is {listed(series_inputs)}. For the steps of a series, give --input time. For other "
                "parameters, give a table of the files and their values with --parameters."
            )
        if series_inputs and selection.step is not None:
            raise InputError(f"--input {series_inputs[0]} takes all steps, so it cannot go with --step.")

        _refuse_equal_rows(cases if table is not None else ())
        if not series_inputs:
            return cls(cases, selection, [*sources, *(case.path for case in cases)], notes)

        steps = []
        for case in cases:
            file = f2r.MeshFile(case.path)
            sources += file.sources
            steps += _steps_of(file, case, series_inputs[0], selection)
        # A run that is restarted writes some times again.
        latest = {tuple(step.sample.values()): step for step in steps}
        if repeats := len(steps) - len(latest):
            notes.append(f"Passed over {counted(repeats, 'step')} at a time that a later one has too.")
        return cls(list(latest.values()), selection, sources, notes)

    @property
    def inputs(self) -> dict[str, list[float]]:
        """As `f2r.surrogate` takes them."""
        return {name: [step.sample[name] for step in self.steps] for name in self.steps[0].sample}

    def at(self, samples: Mapping[str, Sequence[float]]) -> SnapshotFiles:
        """Only the snapshots at a network's `samples`, in their order."""
        from fem2relu.surrogates.samples import sample_text

        by_sample = {tuple(step.sample.get(name) for name in samples): step for step in self.steps}
        chosen = []
        for values in zip(*samples.values(), strict=True):
            if values not in by_sample:
                sample = sample_text(dict(zip(samples, values, strict=True)))
                raise InputError(f"The files have no snapshot at {sample}. Give those that the network was made from.")
            chosen.append(by_sample[values])
        return replace(self, steps=chosen)

    def functions(self, workers: RunningWorkers) -> Iterator[tuple[Function, Sequence[Path]]]:
        """Each snapshot, with the files that were opened for it."""
        # The workers of a cluster have other working folders.
        steps = [step._replace(path=step.path.absolute()) if workers.executor else step for step in self.steps]
        read = partial(_read, secrets.token_hex(), self.selection)
        stage(f"reading {counted(len(steps), 'snapshot')}")
        try:
            yield from workers.results(read, steps)
        finally:
            vars(_latest).clear()


#: What each thread read last, since the next snapshot is mostly in the same file or on the same mesh.
_latest = threading.local()


def _read(run: str, selection: FunctionSelection, step: FileStep) -> tuple[Function, Sequence[Path]]:
    """One snapshot, and its files if they are new. `run` keeps a worker from using those of an earlier command."""
    sources: Sequence[Path] = ()
    if getattr(_latest, "key", None) != (run, step.path):
        _latest.file = f2r.MeshFile(step.path)
        _latest.key = run, step.path
        sources = _latest.file.sources
    if step.step is not None:
        selection = replace(selection, step=step.step)
    u = selection.function(_latest.file, reuse=getattr(_latest, "mesh", None))
    _latest.mesh = u.mesh
    return u, sources


def _steps_of(file: f2r.MeshFile, case: FileStep, name: str, selection: FunctionSelection) -> list[FileStep]:
    times = file.times_of(selection.field)
    if not times:
        raise InputError(
            f"{file.path}: this is no time series, and has no time. List the files with their times in a table, and "
            "give that with --parameters."
        )
    return [FileStep(case.path, step, {**case.sample, name: float(time)}) for step, time in enumerate(times)]


def _cases_of(
    table: Path, files: Sequence[str], columns: Mapping[str, Sequence[float]], paths: Sequence[Path]
) -> list[FileStep]:
    """Each row's file, from the table's folder. If `paths` are given, only those, which may lie elsewhere."""
    rows = [
        FileStep(table.parent / file.replace("\\", "/"), None, {name: values[row] for name, values in columns.items()})
        for row, file in enumerate(files)
    ]
    if not paths:
        if missing := [str(row.path) for row in rows if not row.path.exists()]:
            raise FileError(
                f"{table}: names {counted(len(missing), 'file{} that cannot be found', missing[0])}. Name each from "
                "the folder of the table, or give the files as arguments."
            )
        return rows
    by_path = _positions([str(row.path.resolve()) for row in rows])
    by_name = _positions([row.path.name for row in rows])
    chosen: dict[int, Path] = {}
    for path in dict.fromkeys(paths):
        found = by_path.get(str(path.resolve())) or by_name.get(path.name) or by_name.get(path.stem, [])
        if len(found) != 1:
            raise FileError(f"{table}: has {counted(len(found), 'row')} for {path}. Give each file one.")
        if chosen.setdefault(found[0], path) != path:
            raise FileError(
                f"{table}: has one row for both {chosen[found[0]]} and {path}. Name them with their folders."
            )
    return [rows[row]._replace(path=chosen[row]) for row in sorted(chosen)]


def _positions(names: Sequence[str]) -> dict[str, list[int]]:
    positions: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        positions.setdefault(name, []).append(position)
    return positions


def _refuse_equal_rows(cases: Sequence[FileStep]) -> None:
    from fem2relu.surrogates.samples import sample_text

    first_at: dict[tuple[float, ...], FileStep] = {}
    for case in cases:
        if (first := first_at.setdefault(tuple(case.sample.values()), case)) is not case:
            raise InputError(
                f"{first.path} and {case.path} both have {sample_text(case.sample) or 'the same parameters'}. "
                "Leave one out, or add the column that tells them apart with --input."
            )
