"""`fem2relu compile`: from result files, or formulas on meshes, to saved networks."""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from rich.text import Text
from typer import Argument

import fem2relu as f2r
from fem2relu.cli import options
from fem2relu.cli.console import BAD, GOOD, NOTICE, ReportRow, escaped, short_list, stderr, stdout
from fem2relu.cli.exit_status import ExitStatus, exit_with_report, report_errors
from fem2relu.cli.input_function import FunctionSelection
from fem2relu.cli.output_paths import (
    NETWORK_SUFFIX,
    check_distinct,
    check_network_output,
    check_outputs,
    is_folder,
    network_paths,
)
from fem2relu.cli.progress import show_progress
from fem2relu.cli.verify_and_save import BuildReport, verify_and_save
from fem2relu.errors import Fem2ReluError, FileError
from fem2relu.support.text import counted

# For files that alternate between a few meshes, earlier networks are kept up to this number and this total size.
# Both trade memory for the time to compile again. A weight takes 12 bytes, so these weights take 600 MB.
_KEPT_MESHES = 8
_KEPT_WEIGHTS = 50_000_000


def run(
    paths: Annotated[list[Path], Argument(metavar="FILE...", help="Result files, or meshes for --formula.")],
    output: options.NetworkOutput = None,
    field: options.Fields = None,
    formula: options.Formulas = None,
    degree: options.Degree = None,
    step: options.Step = None,
    split: options.Split = False,
    seams: options.Seams = None,
    construction: options.Construction = None,
    tol: options.Tol = None,
    norm: options.Norm = None,
    activation: options.Activation = None,
    thorough: options.Thorough = False,
    as_json: options.Json = False,
) -> None:
    """Compile a file's field or a formula, then verify and save the network.

    With several files, -o names a folder. A repeated mesh is compiled once, and a bad file does not stop the rest.
    """
    with report_errors(as_json):
        selection = FunctionSelection.from_options(field, formula, degree, step, split, seams)
        keywords = options.compile_keywords(construction, tol, norm, activation)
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


class _CompiledFunction(NamedTuple):
    function: f2r.FEFunction
    net: f2r.Network


class FileCompiler:
    """Compiles files in one way. A mesh that comes again is not validated again, and at degree 1 not compiled again."""

    def __init__(self, selection: FunctionSelection, compile_keywords: Mapping[str, Any], *, thorough: bool) -> None:
        self._selection = selection
        self._compile_keywords = compile_keywords
        self._thorough = thorough
        #: By a checksum of the file's points, oldest first. The reader tells whether the mesh is really the same.
        self._earlier: dict[int, _CompiledFunction] = {}

    def compile(self, path: Path, output: Path | None) -> BuildReport:
        """Read, compile, verify and save one file."""
        file = f2r.MeshFile(path)
        check_outputs([output], inputs=file.sources)
        check_network_output(output)

        checksum = zlib.crc32(file.points.tobytes())
        earlier = self._earlier.get(checksum)
        u = self._selection.function(file, reuse=earlier.function.mesh if earlier else None)
        net = self._on_earlier_layers(earlier, u) if earlier else None
        reused = net is not None
        if net is None:
            self._make_room()
            net = f2r.compile(u, **self._compile_keywords)
            self._earlier[checksum] = _CompiledFunction(u, net)

        net = net.with_info(source={"file": path.name, **self._selection.record()})
        report = verify_and_save(net, u, path, output, thorough=self._thorough)
        return report._replace(reused=reused)

    def _on_earlier_layers(self, earlier: _CompiledFunction, u: f2r.FEFunction) -> f2r.Network | None:
        """The network of `u` on the earlier hidden layers, or None if they do not suit it or miss the tolerance."""
        if earlier.function.mesh is not u.mesh or earlier.function.degree != 1 or u.degree != 1:
            return None
        net = earlier.net.with_values(u.values, u.names).with_info(notes=(*u.mesh.notes, *u.notes))
        tol = self._compile_keywords.get("tol")
        if tol is not None and net.error_bound > tol * abs(u.values).max():
            return None
        return net

    def _make_room(self) -> None:
        """Forget the oldest networks until one more may be kept."""
        while len(self._earlier) >= _KEPT_MESHES or self._kept_weights() > _KEPT_WEIGHTS:
            oldest = next(iter(self._earlier))
            del self._earlier[oldest]

    def _kept_weights(self) -> int:
        return sum(compiled.net.num_weights for compiled in self._earlier.values())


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
    if not folder.is_dir() and (folder.exists() or folder.suffix == NETWORK_SUFFIX):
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
    sentence = f"{files}: {construction}, M = {network.num_weights:,}, error {report.verification.error:.1e}."
    return " ".join([sentence, *network.notes])
