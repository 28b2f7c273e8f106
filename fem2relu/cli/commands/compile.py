"""`fem2relu compile`: from result files, or formulas on meshes, to saved networks."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, NamedTuple, TypeVar

from rich.text import Text
from typer import Argument

from fem2relu.cli import options
from fem2relu.cli.console import BAD, GOOD, NOTICE, ReportRow, escaped, short_list, stderr, stdout
from fem2relu.cli.exit_status import ExitStatus, exit_with_report, report_errors
from fem2relu.cli.file_compiler import FileCompiler, UnsavedBuild
from fem2relu.cli.input_function import FunctionSelection
from fem2relu.cli.options import option
from fem2relu.cli.output_paths import (
    NETWORK_SUFFIX,
    check_distinct,
    is_folder,
    is_onnx,
    network_path_for,
    network_paths,
)
from fem2relu.cli.progress import show_progress
from fem2relu.cli.snapshot_files import SnapshotFiles
from fem2relu.cli.surrogate_builds import compile_files
from fem2relu.cli.verify_and_save import BuildReport
from fem2relu.cli.workers import Workers
from fem2relu.errors import Fem2ReluError, FileError, InputError
from fem2relu.support.text import counted

_Done = TypeVar("_Done")

_SURROGATE = "One network for a series or a sweep"
_NO_FILE = "There is no FILE to compile. Give one, or a table of files with --parameters."


def run(
    paths: Annotated[
        list[Path] | None, Argument(metavar="FILE...", help="Result files, or meshes for --formula.")
    ] = None,
    output: options.NetworkOutput = None,
    field: options.Fields = None,
    formula: options.Formulas = None,
    degree: options.Degree = None,
    step: options.Step = None,
    split: options.Split = False,
    seams: options.Seams = None,
    average: options.Average = False,
    drop_padding: options.DropPadding = False,
    inputs: Annotated[
        list[str] | None,
        option(
            "--input",
            help="Make 'time', or a column of the table, an input of the network. Repeat for several.",
            metavar="NAME",
            panel=_SURROGATE,
        ),
    ] = None,
    parameters: Annotated[
        Path | None,
        option(help="A table of the result files and their parameters.", metavar="TABLE", panel=_SURROGATE),
    ] = None,
    construction: options.Construction = None,
    tol: options.Tol = None,
    norm: options.Norm = None,
    activation: options.Activation = None,
    margin: options.MarginWidth = None,
    dtype: options.Dtype = None,
    max_layers: options.MaxLayers = None,
    compress: options.Compress = False,
    max_weights: options.MaxWeights = None,
    thorough: options.Thorough = False,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
) -> None:
    """Compile a file's field or a formula, then verify and save the network.

    With several files, -o names a folder. A repeated mesh is compiled once, and a bad file does not stop the rest.
    With --input or --parameters, all steps and files give one network.
    """
    with report_errors(as_json):
        selection = FunctionSelection.from_options(field, formula, degree, step, split, seams, average, drop_padding)
        keywords = options.compile_keywords(
            construction, tol, norm, activation, margin, dtype, max_layers, compress, max_weights
        )
        options.check_compile_keywords(keywords)
        compiler = FileCompiler(selection, keywords, thorough=thorough)
        target = None if output is None else Path(output)
        workers = Workers(jobs, scheduler)
        if inputs or parameters:
            with show_progress():
                files = _snapshot_files(paths or [], parameters, inputs or [], selection)
                target = network_path_for(files.sources[0], output)
                report = compile_files(files, keywords, workers, target, thorough=thorough)
            exit_with_report(report, report.rows(), as_json, ExitStatus.of_verification(report.ok))
        if not paths:
            raise InputError(_NO_FILE)
        if len(paths) > 1 or is_folder(output):
            distinct_paths = list(dict.fromkeys(paths))
            batch = _compile_batch(compiler, distinct_paths, target, workers, as_json)
            exit_with_report(batch, batch.rows(target), as_json, batch.exit_status())
        else:
            with show_progress():
                report = compiler.compile(paths[0], target)
            exit_with_report(report, report.rows(), as_json, ExitStatus.of_verification(report.ok))


def _snapshot_files(
    paths: list[Path], table: Path | None, inputs: list[str], selection: FunctionSelection
) -> SnapshotFiles:
    if not paths and table is None:
        raise InputError(_NO_FILE)
    return SnapshotFiles.of(paths, table, inputs, selection)


class RefusedFile(NamedTuple):
    """A file of a batch that was bad input."""

    input: Path
    error: str
    ok: bool = False


class BatchReport(NamedTuple):
    """The report on several files, with one result for each in the order given."""

    ok: bool
    #: How many files gave a verified network, failed verification, and were bad input.
    verified: int
    failed: int
    refused: int
    results: Sequence[BuildReport | RefusedFile]

    @classmethod
    def of(cls, results: Sequence[BuildReport | RefusedFile]) -> BatchReport:
        verified = sum(result.ok for result in results)
        refused = sum(isinstance(result, RefusedFile) for result in results)
        failed = len(results) - verified - refused
        return cls(ok=verified == len(results), verified=verified, failed=failed, refused=refused, results=results)

    def exit_status(self) -> ExitStatus:
        return ExitStatus.BAD_INPUT if self.refused else ExitStatus.of_verification(self.ok)

    def rows(self, folder: Path | None) -> Iterator[ReportRow]:
        verified = f"{self.verified:,} of {counted(len(self.results), 'file')} verified"
        saved = ", none saved: give -o FOLDER to keep them" if folder is None else f" and saved in {folder}"
        yield ReportRow("Done", verified + saved, GOOD if self.ok else NOTICE)
        bad_files = [str(result.input) for result in self.results if not result.ok]
        if bad_files:
            yield ReportRow("Failed", f"{counted(len(bad_files), 'file')}: {short_list(bad_files)}", BAD)


def _compile_batch(
    compiler: FileCompiler, paths: list[Path], folder: Path | None, workers: Workers, as_json: bool
) -> BatchReport:
    """Compile each file into `folder`, and print a line as each is done. A bad file does not stop the rest."""
    with show_progress():
        outputs = _batch_outputs(paths, folder)
    results = []
    with workers.running() as running:
        # The workers of a cluster have other working folders.
        builds = running.results(partial(_built_apart, compiler), [path.absolute() for path in paths])
        for number, (path, output) in enumerate(zip(paths, outputs, strict=True), 1):
            with show_progress():
                if running.executor is None:
                    result = _or_refused(path, partial(compiler.compile, path, output))
                elif isinstance(build := next(builds), RefusedFile):
                    result = build._replace(input=path)
                else:
                    result = _or_refused(path, partial(build.saved, path, output))
            results.append(result)
            console = stdout if result.ok and not as_json else stderr
            console.print(_batch_line(result, number, len(paths)))
    return BatchReport.of(results)


def _batch_outputs(paths: list[Path], folder: Path | None) -> Sequence[Path | None]:
    """The network file for each path, none of which is another or an input. All are None without a folder."""
    if folder is None:
        return [None] * len(paths)
    if not folder.is_dir() and (folder.exists() or folder.suffix == NETWORK_SUFFIX or is_onnx(folder)):
        raise FileError(f"{folder}: several files give several networks. Give -o a folder, such as nets/.")
    outputs = network_paths(paths, folder)
    check_distinct(outputs, inputs=paths)
    return outputs


def _built_apart(compiler: FileCompiler, path: Path) -> UnsavedBuild | RefusedFile:
    """The job of a worker."""
    return _or_refused(path, partial(compiler.build_apart, path))


def _or_refused(path: Path, work: Callable[[], _Done]) -> _Done | RefusedFile:
    """The result of the work on one file of a batch. Bad input gives a result too, and raises nothing."""
    try:
        return work()
    except Fem2ReluError as error:
        return RefusedFile(path, str(error))
    except MemoryError:
        return RefusedFile(path, f"{path}: there is not enough memory for this file.")


def _batch_line(result: BuildReport | RefusedFile, number: int, total: int) -> Text:
    """As in "[ 3/12] ok      a.vtu → nets/a.safetensors: fan, M = 10,140, error 2.8e-15."."""
    if isinstance(result, RefusedFile):
        verdict = escaped("refused ", BAD)
        names_the_file = str(result.input) in result.error
        text = result.error if names_the_file else f"{result.input}: {result.error}"
    elif not result.ok:
        verdict = escaped("FAILED  ", BAD)
        text = f"{result.input}: {' '.join(result.verification.failures)}"
    else:
        verdict = escaped("ok      ", GOOD)
        text = _success_text(result)
    digits = len(str(total))
    return Text.assemble(escaped(f"[{number:{digits}}/{total}] ", "dim"), verdict, escaped(text))


def _success_text(report: BuildReport) -> str:
    network = report.network
    files = f"{report.input} → {report.output.path}" if report.output else str(report.input)
    construction = f"{network.construction} (mesh reused)" if report.reused else network.construction
    size = f"{network.num_parameters:,} parameters" if network.dense else f"M = {network.num_weights:,}"
    sentence = f"{files}: {construction}, {size}, error {report.verification.error:.1e}"
    if any(term.name == "splitting" for term in network.error_terms or ()):
        sentence += f" after splitting, and about {network.error_bound:.1e} from the file's field"
    sentence += "." if network.band is None else f" outside bands of {network.band:g} of a cell."
    return " ".join([sentence, *network.notes])
