"""The domain on which a network with any number of meshes is drawn: all of them, each where its inputs put it."""

from collections.abc import Sequence

import numpy as np

from fem2relu.geometry.boxes import Box
from fem2relu.geometry.mapped_cells import MappedCells
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.network.domain import domain
from fem2relu.network.index import AnyChart
from fem2relu.network.network import Network
from fem2relu.support.arrays import Bools, Floats


def bounds_of(mesh: SortedMesh | MappedCells) -> Box:
    """A box around the cells. Curved ones bulge beyond their nodes."""
    if isinstance(mesh, SortedMesh) or all(element.order == 1 for element in mesh.elements):
        return Box(*mesh.bounds)
    return Box(mesh.boxes[:, : mesh.dim].min(axis=0), mesh.boxes[:, mesh.dim :].max(axis=0))


def box_around(net: Network, charts: Sequence[AnyChart]) -> Box:
    """The least box around all meshes. An input that no mesh bounds keeps the range of the network's `domain`."""
    low = np.full(net.num_inputs, np.inf)
    high = np.full(net.num_inputs, -np.inf)
    for chart in charts:
        inputs = list(_inputs_of(chart))
        nodes = np.array(bounds_of(chart.mesh))
        if chart.embedding is not None:
            matrix, offset = chart.embedding
            if not inputs or np.linalg.matrix_rank(matrix) < len(inputs):
                continue
            nodes = (chart.mesh.points - offset) @ np.linalg.pinv(matrix[:, inputs]).T
        low[inputs] = np.minimum(low[inputs], nodes.min(axis=0))
        high[inputs] = np.maximum(high[inputs], nodes.max(axis=0))
    is_bounded = low < high
    return Box(low, high) if is_bounded.all() else Box(*np.where(is_bounded, [low, high], domain(net)))


def in_any_mesh(charts: Sequence[AnyChart], x: Floats) -> Bools:
    """(n,): whether each point lies in a mesh. Where meshes read different inputs, it must lie in one for each."""
    inside: dict[tuple[int, ...], Bools] = {}
    for chart in charts:
        in_mesh = chart.mesh.locate(chart.embedded(x)) >= 0
        inputs = _inputs_of(chart)
        inside[inputs] = inside.get(inputs, in_mesh) | in_mesh
    return np.all(list(inside.values()), axis=0)


def _inputs_of(chart: AnyChart) -> tuple[int, ...]:
    """The inputs of the network that the mesh reads."""
    if chart.embedding is None:
        return tuple(range(chart.mesh.dim))
    matrix, _ = chart.embedding
    return tuple(np.flatnonzero(matrix.any(axis=0)).tolist())
