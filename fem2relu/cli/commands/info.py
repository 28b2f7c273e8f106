"""`fem2relu info`: what a saved network is."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from rich import filesize

import fem2relu as f2r
from fem2relu.cli import options
from fem2relu.cli.console import MOST_LISTED, ReportRow, short_list
from fem2relu.cli.exit_status import exit_with_report, report_errors
from fem2relu.cli.mesh_summary import MeshSummary
from fem2relu.cli.progress import show_progress
from fem2relu.cli.summaries import LayerSummary, NetworkSummary, note_rows
from fem2relu.support.text import text_table

_MARGIN_TEXTS = {
    True: "yes, so the field goes on a little way outside the mesh",
    False: "none, so the network falls to zero just outside the mesh",
}


def run(network: options.NetworkFile, as_json: options.Json = False) -> None:
    """Describe a saved network: its making, size, error and layers."""
    with report_errors(as_json):
        with show_progress():
            report = _describe(network)
        exit_with_report(report, report.rows(), as_json)


def _describe(path: Path) -> InfoReport:
    from fem2relu.network.domain import is_of_parameters

    net = f2r.load(path)
    charts = net.charts
    axes = "".join(net.input_names[: -len(net.parameter_names)]) if net.parameter_names else net.info.axes
    meshes = [MeshSummary.of_cells(chart.mesh, axes) for chart in charts if not is_of_parameters(net, chart)]
    return InfoReport(ok=True, input=path, bytes=path.stat().st_size, network=NetworkSummary.of(net), meshes=meshes)


class InfoReport(NamedTuple):
    ok: bool
    input: Path
    bytes: int
    network: NetworkSummary
    #: One for a compiled network, none for one built by hand, and several for a combination.
    meshes: list[MeshSummary]

    def rows(self) -> Iterator[ReportRow]:
        network = self.network
        yield ReportRow("File", f"{self.input} ({filesize.decimal(self.bytes)})")
        if network.problem:
            yield ReportRow("Problem", _entries_text(network.problem))
        if network.source:
            yield ReportRow("Source", _entries_text(network.source))
        for mesh in self.meshes:
            yield ReportRow("Mesh", f"{mesh.text()} in {mesh.box_text()}")
        if self.meshes:
            yield ReportRow("Margin", _MARGIN_TEXTS[network.has_margin])
        yield from note_rows(network.notes)
        inputs = network.input_names if network.axes or network.parameters else [f"{network.num_inputs:,}"]
        yield ReportRow("Inputs", short_list(inputs))
        outputs = short_list(network.names) if network.names else f"{network.num_outputs:,}"
        yield ReportRow("Outputs", f"{outputs}, of degree {network.degree}" if network.degree is not None else outputs)
        yield from network.rows()
        yield ReportRow("Layers", _layer_table(network.layers))


def _entries_text(entries: Mapping[str, object]) -> str:
    """A JSON object on one line and without quotes, as in "source = 1, dirichlet = {left = 0}"."""
    return ", ".join(f"{key} = {_value_text(value)}" for key, value in entries.items())


def _value_text(value: object) -> str:
    if isinstance(value, Mapping):
        return "{" + _entries_text(value) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_value_text, value)) + "]"
    return str(value)


def _layer_table(layers: Sequence[LayerSummary]) -> list[str]:
    """A line for each layer, counted from 1. Of a deep network, only the first and the last few are shown."""
    header = ["layer", "neurons", "weights", "activation"]
    lines = [
        [str(number), f"{layer.neurons:,}", f"{layer.weights:,}", layer.activation]
        for number, layer in enumerate(layers, 1)
    ]
    if len(lines) > MOST_LISTED:
        num_first = MOST_LISTED // 2
        num_last = MOST_LISTED - num_first - 1
        lines = [*lines[:num_first], ["..."] * len(header), *lines[-num_last:]]
    return text_table("", [header, *lines]).lstrip("\n").split("\n")
