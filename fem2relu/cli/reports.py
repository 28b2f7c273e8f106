"""The wording of reports."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from rich.filesize import decimal
from rich.text import Text

from fem2relu.cli.console import Row, plain
from fem2relu.jobs.compiling import Batch, Refusal
from fem2relu.support.text import counted, place, text_table

if TYPE_CHECKING:
    from fem2relu.jobs.checking import MeshCheck, Part
    from fem2relu.jobs.delivery import Build
    from fem2relu.jobs.describing import Description
    from fem2relu.jobs.evaluating import Evaluation
    from fem2relu.jobs.exporting import Export
    from fem2relu.jobs.summaries import FunctionSummary, MeshSummary, NetworkSummary, Written
    from fem2relu.jobs.verifying import Comparison
    from fem2relu.verification import Verification

GOOD, BAD, NOTE = "bold green", "bold red", "bold yellow"
_NORMS = {"max": "maximum norm", "h1": "H¹ norm", "l2": "L² norm"}
_LISTED = 12


def build_rows(build: "Build") -> Iterator[Row]:
    yield Row("Mesh", f"{build.input}: {_mesh(build.mesh)}")
    yield from _notes(build.network.notes)
    yield Row("Solution" if build.network.problem else "Function", _function(build.function))
    yield from _network_rows(build.network)
    yield from _verification_rows(build.verification)
    if build.output:
        yield written_row(build.output)
    else:
        yield Row("Not saved", "give -o NET to keep it" if build.ok else "it failed verification", NOTE)
    if build.solution:
        yield written_row(build.solution)


def batch_line(result: "Build | Refusal", number: int, total: int) -> Text:
    count = plain(f"[{number:{len(str(total))}}/{total}] ", "dim")
    if isinstance(result, Refusal):
        named = result.error if str(result.input) in result.error else f"{result.input}: {result.error}"
        return Text.assemble(count, plain("refused ", BAD), plain(named))
    net, verification = result.network, result.verification
    if not result.ok:
        return Text.assemble(count, plain("FAILED  ", BAD), plain(f"{result.input}: {' '.join(verification.failures)}"))
    saved = f" → {result.output.path}" if result.output else ""
    made = (
        f"{net.construction}{' (mesh reused)' * result.reused}, M = {net.num_weights:,}, error {verification.error:.1e}"
    )
    return Text.assemble(
        count, plain("ok      ", GOOD), plain(" ".join([f"{result.input}{saved}: {made}.", *net.notes]))
    )


def batch_rows(batch: "Batch", folder: Path | None) -> Iterator[Row]:
    saved = ", none saved: give -o FOLDER to keep them" if folder is None else f" and saved in {folder}"
    yield Row(
        "Done",
        f"{batch.verified:,} of {counted(len(batch.results), 'file')} verified{saved}",
        GOOD if batch.ok else NOTE,
    )
    if bad := [str(result.input) for result in batch.results if not result.ok]:
        yield Row("Failed", f"{counted(len(bad), 'file')}: {_listed(bad)}", BAD)


def comparison_rows(report: "Comparison") -> Iterator[Row]:
    yield Row("Network", str(report.input))
    yield Row("Against", report.reference)
    yield Row("Mesh", _mesh(report.mesh))
    yield Row("Function", _function(report.function))
    yield from _verification_rows(report.verification)


def description_rows(report: "Description") -> Iterator[Row]:
    net = report.network
    yield Row("File", f"{report.input} ({decimal(report.bytes)})")
    yield from (Row(label, _record(made)) for label, made in (("Problem", net.problem), ("Source", net.source)) if made)
    yield from (Row("Mesh", f"{_mesh(mesh)} in {_box(mesh)}") for mesh in report.meshes)
    yield from _notes(net.notes)
    yield Row("Inputs", _listed(net.axes) if net.axes else f"{net.num_inputs:,}")
    outputs = _listed(net.names) if net.names else f"{net.num_outputs:,}"
    yield Row("Outputs", outputs + (f", of degree {net.degree}" if net.degree else ""))
    yield from _network_rows(net)
    if net.error_bound is not None:
        kind = "at most" if net.guaranteed else "estimated from samples as"
        yield Row("Error", f"{kind} {net.error_bound:.1e} in the {_NORMS.get(net.norm, net.norm)}")
    table = [(str(n), f"{x.neurons:,}", f"{x.weights:,}", x.activation) for n, x in enumerate(net.layers, 1)]
    if len(table) > _LISTED:
        table[_LISTED // 2 : 1 - _LISTED // 2] = [("...",) * 4]
    yield Row("Layers", text_table("", [("layer", "neurons", "weights", "activation"), *table]).lstrip("\n"))


def check_rows(report: "MeshCheck") -> Iterator[Row]:
    mesh, quality = report.mesh, report.quality
    yield Row("Valid", f"{report.input}: {_mesh(mesh)}", GOOD)
    yield from _notes(report.notes)
    yield Row("Extent", f"{_box(mesh)}, {('length', 'area', 'volume')[mesh.dim - 1]} {quality.volume:.6g}")
    yield Row(
        "Quality",
        f"aspect ratio {quality.median_aspect:.3g} in the median, {quality.worst_aspect:.3g} at worst "
        f"(cell {quality.worst_cell})\nleast height {quality.least_height:.3g}, "
        f"up to {counted(quality.most_cells_at_a_node, 'cell')} at a node",
    )
    if report.locally_convex:
        yield Row("Convexity", "locally convex, so min trees apply")
    else:
        worst = "".join(
            f"\nnode {p.node} at {place(np.array(p.point))}, by {p.defect:.3g} cell heights"
            for p in report.worst_patches[:3]
        )
        share = f"{report.nonconvex_nodes:,} of {mesh.nodes:,} nodes"
        yield Row("Convexity", f"not locally convex at {share}, so it compiles by fans{worst}")
    yield Row("Boundaries", _parts(report.boundaries, "facet"))
    yield Row("Regions", _parts(report.regions, "cell"))
    yield Row("Fields", "\n".join(_field(*field) for field in report.fields) or "none")
    if report.times:
        yield Row("Times", f"{counted(len(report.times), 'step')}, from {report.times[0]:g} to {report.times[-1]:g}")


def evaluation_rows(report: "Evaluation", masked: bool) -> Iterator[Row]:
    yield Row("Evaluated", counted(report.count, "point"))
    if report.outside:
        given = "NaN; --outside network gives the network's own value" if masked else "the network's own value"
        yield Row("Outside", f"{counted(report.outside, 'point')} outside the mesh, given {given}", NOTE)
    if report.not_finite:
        yield Row("Not finite", f"{counted(report.not_finite, 'point')}, given NaN", NOTE)
    if report.output:
        yield written_row(report.output)


def export_rows(report: "Export") -> Iterator[Row]:
    if onnx := report.onnx:
        yield Row("Form", f"{'dense' if onnx.dense else 'sparse'} ONNX in {onnx.dtype}")
        yield Row("Input", f"{onnx.input} in {onnx.input_dtype}, with a free batch dimension")
        yield Row("Outputs", _listed(onnx.outputs))
        error = f"error {onnx.max_error:.1e}, relative {onnx.relative_error:.1e}, allowed {onnx.tol:.1e}"
        yield Row("Checked", f"{error}, in onnxruntime at {counted(onnx.checked_points, 'point')}", GOOD)
    if claim := report.property:
        yield Row("Extremum", f"{claim.extremum:.10g} at {place(np.array(claim.point))}")
        yield Row("Property", f"threshold {claim.threshold:.10g}, so a verifier must answer {claim.expected}")
    yield written_row(report.output)


def written_row(file: "Written") -> Row:
    return Row("Saved", f"{file.path} ({decimal(file.bytes)})")


def _mesh(mesh: "MeshSummary") -> str:
    cell = ("segment", "triangle", "tetrahedron")[mesh.dim - 1] if mesh.dim <= 3 else "cell"
    cells = counted(mesh.cells, cell).replace("hedrons", "hedra")
    return f"{mesh.dim}D, {counted(mesh.nodes, 'node')}, {cells}"


def _box(mesh: "MeshSummary") -> str:
    return " × ".join(f"[{low:.8g}, {high:.8g}]" for low, high in zip(mesh.lower, mesh.upper, strict=True))


def _function(u: "FunctionSummary") -> str:
    degree = f"degree {u.degree}" if u.lowest_degree == u.degree else f"degrees {u.lowest_degree} to {u.degree}"
    names = f"{_listed(u.names)}: " if u.names else f"{u.components} components, " if u.components > 1 else ""
    return f"{names}{degree}, {counted(u.unknowns, 'unknown')}, nodal values from {u.min:.6g} to {u.max:.6g}"


def _network_rows(net: "NetworkSummary") -> Iterator[Row]:
    if net.construction:
        yield Row("Construction", net.construction + (f", since {net.reason}" if net.reason else ""))
    yield Row(
        "Network",
        f"L = {counted(net.num_layers, 'layer')}, N = {net.num_neurons:,} neurons, M = {net.num_weights:,} weights",
    )


def _verification_rows(result: "Verification") -> Iterator[Row]:
    text = f"error {result.error:.1e}, bound {result.allowed:.1e}, in the {_NORMS.get(result.norm, result.norm)}"
    points = f"{result.plain_points:,} points by the plain pass, {result.live_points:,} by the live neurons"
    yield (
        Row("Verified", f"{text}\n{points}", GOOD)
        if result.ok
        else Row("FAILED", "\n".join([text, *result.failures]), BAD)
    )


def _notes(notes: Sequence[str]) -> Iterator[Row]:
    return (Row("Note", note, NOTE) for note in notes)


def _record(record: Mapping[str, Any]) -> str:
    def text(value: Any) -> str:
        if isinstance(value, Mapping):
            return f"{{{', '.join(f'{key} = {text(entry)}' for key, entry in value.items())}}}"
        return f"[{', '.join(map(text, value))}]" if isinstance(value, list) else str(value)

    return text(record)[1:-1]


def _parts(parts: Sequence["Part"], unit: str) -> str:
    def text(part: "Part") -> str:
        number = "" if part.number is None or str(part.number) == part.name else f"number {part.number}, "
        return f"{part.name} ({number}{counted(part.size, unit)})"

    return "\n".join(map(text, parts)) or "none named"


def _field(name: str, components: int, nodal: bool, steps: int) -> str:
    facts = ["scalar" if components == 1 else f"{components} components"] + [f"{steps:,} steps"] * (steps > 1)
    return f"{name} ({', '.join(facts + ['per cell, so it cannot be compiled'] * (not nodal))})"


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:_LISTED]) + (f" and {len(names) - _LISTED:,} more" if len(names) > _LISTED else "")
