"""`fem2relu compile`: from result files, or formulas on meshes, to saved networks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, NamedTuple

from rich.text import Text
from typer import Argument

from fem2relu.cli import options
from fem2relu.cli.console import BAD, GOOD, NOTICE, ReportRow, escaped, short_list, stderr, stdout
from fem2relu.cli.exit_status import ExitStatus, exit_with_report, report_errors
from fem2relu.cli.file_compiler import FileCompiler
from fem2relu.cli.input_function import FunctionSelection
from fem2relu.cli.output_paths import NETWORK_SUFFIX, check_distinct, is_folder, is_onnx, network_paths
from fem2relu.cli.progress import show_progress
from fem2relu.cli.verify_and_save import BuildReport
from fem2relu.errors import Fem2ReluError, FileError
from fem2relu.support.text import counted


def run(
    paths: Annotated[list[Path], Argument(metavar="FILE...", help="Result files, or meshes for --formula.")],
    output: options.NetworkOutput = None,
    field: options.Fields = None,
    formula: options.Formulas = None,
    degree: options.Degree = None,
    step: options.Step = None,
    split: options.Split = False,
    seams: options.Seams = None,
    average: options.Average = False,
    drop_padding: options.DropPadding = False,
    construction: options.Construction = None,
    tol: options.Tol = None,
    norm: options.Norm = None,
    activation: options.Activation = None,
    margin: options.MarginWidth = None,
    dtype: options.Dtype = None,
    max_layers: options.MaxLayers = None,
    thorough: options.Thorough = False,
    as_json: options.Json = False,
) -> None:
    """Compile a file's field or a formula, then verify and save the network.

    With several files, -o names a folder. A repeated mesh is compiled once, and a bad file does not stop the rest.
    """
    with report_errors(as_json):
        selection = FunctionSelection.from_options(field, formula, degree, step, split, seams, average, drop_padding)
        keywords = options.compile_keywords(construction, tol, norm, activation, margin, dtype, max_layers)
        options.check_mlp_options(keywords)
        compiler = FileCompiler(selection, keywords, thorough=thorough)
        target = None if output is None else Path(output)
        if len(paths) > 1 or is_folder(output):
            distinct_paths = list(dict.fromkeys(paths))
            batch = _compile_batch(compiler, distinct_paths, target, as_json)
            exit_with_report(batch, batch.rows(target), as_json, batch.exit_status())
        else:
            with show_progress():
                report = compiler.compile(paths[0], target)
            exit_with_report(report, report.rows(), as_json, ExitStatus.of_verification(report.ok))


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


def _compile_batch(compiler: FileCompiler, paths: list[Path], folder: Path | None, as_json: bool) -> BatchReport:
    """Compile each file into `folder`, and print a line as each is done. A bad file does not stop the rest."""
    with show_progress():
        outputs = _batch_outputs(paths, folder)
    results = []
    for number, (path, output) in enumerate(zip(paths, outputs, strict=True), 1):
        with show_progress():
            result = _compile_or_refuse(compiler, path, output)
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


def _compile_or_refuse(compiler: FileCompiler, path: Path, output: Path | None) -> BuildReport | RefusedFile:
    """The report on one file of a batch. Bad input gives a result too, and raises nothing."""
    try:
        return compiler.compile(path, output)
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
