"""`info`: what a saved network is."""

from dataclasses import dataclass
from pathlib import Path

from fem2relu.io.network_file import load
from fem2relu.jobs.summaries import MeshSummary, NetworkSummary


@dataclass(frozen=True)
class Description:
    ok: bool
    input: Path
    bytes: int
    network: NetworkSummary
    #: One for a compiled network, none for one built by hand, and several for a combination.
    meshes: list[MeshSummary]


def describe_file(path: Path) -> Description:
    net = load(path)
    charts = net.index.charts if net.index else ()
    meshes = [MeshSummary.of_arrays(chart.mesh.points, chart.mesh.cells, net.info.axes) for chart in charts]
    return Description(True, path, path.stat().st_size, NetworkSummary.of(net), meshes)
