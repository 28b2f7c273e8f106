"""From a network to the header and the tensors of its file."""

from typing import Any

import numpy as np
from scipy import sparse

from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.io.network_file.archive import Tensors
from fem2relu.io.network_file.header import encode_info
from fem2relu.network.index import AnyChart, Chart, Index
from fem2relu.network.network import Network
from fem2relu.network.tent_chart import TentChart
from fem2relu.support.arrays import Floats
from fem2relu.support.ragged import Ragged


def encode(net: Network) -> tuple[dict[str, Any], Tensors]:
    """The header as JSON data, and the tensors by name. These share the network's weights, with no copy."""
    return _header(net), _tensors(net)


def _header(net: Network) -> dict[str, Any]:
    """The header as JSON data. Only a margin, an offset and tents, which version 1 would misread, raise it to 2."""
    charts = net.charts
    outside = net.basis and net.basis.outside
    is_plain = all(isinstance(chart, Chart) and not (chart.margin or chart.tents) for chart in charts)
    header = {
        "version": 1 if is_plain and outside is None else 2,
        "inputs": net.num_inputs,
        "activations": [layer.activation for layer in net.layers],
        "info": encode_info(net.info),
        "index": net.index and {"charts": [_chart_entries(chart) for chart in charts]},
        "basis": net.basis is not None,
    }
    return header if outside is None else header | {"outside": outside}


def _chart_entries(chart: AnyChart) -> dict[str, Any]:
    entries: dict[str, Any] = {"embedded": chart.embedding is not None}
    if chart.tents is not None:
        entries["tents"] = True
    if isinstance(chart, TentChart):
        shapes = [cell_block.shape for cell_block in chart.mesh.cell_blocks]
        entries["mapped"] = {"shapes": shapes, "precision": chart.mesh.precision, "margin": chart.has_margin}
    elif chart.margin is not None:
        entries["margin"] = {"precision": chart.margin.precision}
    return entries


def _tensors(net: Network) -> Tensors:
    """All tensors but the checksums, which the archive adds."""
    tensors: Tensors = {}
    for number, layer in enumerate(net.layers):
        tensors |= _matrix_tensors(f"layers.{number}", layer.weight)
        tensors[f"layers.{number}.bias"] = layer.bias
    if net.index is not None:
        tensors |= _index_tensors(net.index)
    if net.basis is not None:
        tensors |= _matrix_tensors("basis", net.basis.matrix)
        tensors["basis.rounding"] = net.basis.rounding
        if net.basis.extrapolation is not None:
            tensors |= _matrix_tensors("basis.extrapolation", net.basis.extrapolation)
    return tensors


def _index_tensors(index: Index) -> Tensors:
    tensors = _ragged_tensors("index.blocks", index.blocks)
    tensors["index.always"] = np.asarray(index.always, np.int32)
    for number, chart in enumerate(index.charts):
        tensors |= _chart_tensors(f"index.charts.{number}", chart)
    return tensors


def _chart_tensors(name: str, chart: AnyChart) -> Tensors:
    tensors = _mapped_tensors(name, chart) if isinstance(chart, TentChart) else _simplex_tensors(name, chart)
    if chart.tents is not None:
        for part in ("anchors", "hulls", "boxes"):
            tensors[f"{name}.tents.{part}"] = getattr(chart.tents, part)
    if chart.embedding is not None:
        matrix, offset = chart.embedding
        tensors[f"{name}.matrix"] = np.asarray(matrix, np.float64)
        tensors[f"{name}.offset"] = np.asarray(offset, np.float64)
    return tensors


def _mapped_tensors(name: str, chart: TentChart) -> Tensors:
    """The cells and the index regions of a network of tents."""
    tensors: Tensors = {f"{name}.points": chart.mesh.points}
    for number, cell_block in enumerate(chart.mesh.cell_blocks):
        tensors[f"{name}.cells.{number}"] = np.asarray(cell_block.nodes, np.int32)
    return tensors | _ragged_tensors(f"{name}.regions", chart.regions)


def _simplex_tensors(name: str, chart: Chart) -> Tensors:
    """The chart with its nodes and cells in the user's numbering, so that a file outlives the way of sorting them."""
    tensors = _mesh_tensors(name, chart.mesh, chart.clearances)
    order = [chart.mesh.cell_rank]
    if chart.margin is not None:
        tensors |= _mesh_tensors(f"{name}.margin", chart.margin.mesh, chart.margin.clearances)
        order.append(len(chart.mesh.cells) + chart.margin.mesh.cell_rank)
    order.append(np.arange(chart.num_cells, chart.regions.length))
    tensors[f"{name}.collars"] = chart.collars
    return tensors | _ragged_tensors(f"{name}.regions", chart.regions.take(np.concatenate(order)))


def _mesh_tensors(name: str, mesh: SortedMesh, clearances: Floats) -> Tensors:
    points, cells = mesh.given_arrays()
    return {f"{name}.points": points, f"{name}.cells": cells, f"{name}.margins": clearances[mesh.node_rank]}


def _matrix_tensors(name: str, matrix: sparse.csr_array) -> Tensors:
    return {
        f"{name}.indptr": np.asarray(matrix.indptr, np.int32),
        f"{name}.indices": np.asarray(matrix.indices, np.int32),
        f"{name}.data": np.asarray(matrix.data, np.float64),
    }


def _ragged_tensors(name: str, lists: Ragged) -> Tensors:
    return {
        f"{name}.indptr": np.asarray(lists.starts, np.int64),
        f"{name}.indices": np.asarray(lists.items, np.int32),
    }
