"""From a network to the header and the tensors of its file."""

from dataclasses import asdict, fields
from typing import Any

import numpy as np
from scipy import sparse

from fem2relu.io.network_file.archive import Tensors
from fem2relu.network.index import Chart
from fem2relu.network.info import Info
from fem2relu.network.network import Network
from fem2relu.support.ragged import Ragged


def encode(net: Network) -> tuple[dict[str, Any], Tensors]:
    """The weights are shared with the network, not copied."""
    header: dict[str, Any] = {
        "inputs": net.num_inputs,
        "activations": [layer.activation for layer in net.layers],
        "info": _info(net.info),
        "index": None,
        "basis": net.basis is not None,
    }
    tensors: Tensors = {}
    for n, layer in enumerate(net.layers):
        tensors |= _matrix(f"layers.{n}", layer.weight) | {f"layers.{n}.bias": layer.bias}
    if index := net.index:
        charts = [{"embedded": c.embedding is not None} for c in index.charts]
        header["index"] = {"charts": charts}
        tensors |= _lists("index.blocks", index.blocks) | {"index.always": np.asarray(index.always, np.int32)}
        for n, chart in enumerate(index.charts):
            tensors |= _chart(f"index.charts.{n}", chart)
    if basis := net.basis:
        tensors |= _matrix("basis", basis.matrix) | {"basis.rounding": basis.rounding}
    return header, tensors


def _info(info: Info) -> dict[str, Any]:
    """The fields of `info` as JSON data. The error budget is written as its sum and as its terms."""
    entries = {field.name: getattr(info, field.name) for field in fields(info)}
    budget = entries.pop("error_budget")
    entries |= {"error_bound": info.error_bound, "norm": info.norm, "guaranteed": info.guaranteed}
    if budget is not None:
        entries["error_terms"] = [asdict(term) for term in budget.terms]
    return entries


def _matrix(name: str, matrix: sparse.csr_array) -> Tensors:
    return {
        f"{name}.indptr": np.asarray(matrix.indptr, np.int32),
        f"{name}.indices": np.asarray(matrix.indices, np.int32),
        f"{name}.data": np.asarray(matrix.data, np.float64),
    }


def _lists(name: str, lists: Ragged) -> Tensors:
    return {f"{name}.indptr": np.asarray(lists.starts, np.int64), f"{name}.indices": np.asarray(lists.items, np.int32)}


def _chart(name: str, chart: Chart) -> Tensors:
    # The file counts cells as the user did, so that it does not depend on how this version orders them.
    points, cells = chart.mesh.given_arrays()
    regions = chart.regions.take(np.r_[chart.mesh.cell_rank, len(cells) : chart.regions.length])
    tensors = {f"{name}.points": points, f"{name}.cells": cells, f"{name}.collars": chart.collars}
    tensors[f"{name}.margins"] = chart.clearances[chart.mesh.node_rank]
    if chart.embedding is not None:
        matrix, offset = (np.asarray(part, np.float64) for part in chart.embedding)
        tensors |= {f"{name}.matrix": matrix, f"{name}.offset": offset}
    return tensors | _lists(f"{name}.regions", regions)
