"""Running a written file in onnxruntime, beside the network that it was made from."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnxruntime

from fem2relu.arrays import Floats
from fem2relu.backends.onnx.model import Ports
from fem2relu.network.index import Chart
from fem2relu.network.network import Network

MAX_VALUES = 1 << 22


class Trial(NamedTuple):
    max_error: float
    #: The largest error of an output over its size, and what rounding the points alone would make that.
    relative_error: float
    from_inputs: float


def run_trial(path: Path, net: Network, ports: Ports, points: Floats, count: int) -> Trial:
    """Compare with the plain pass at the first `count` points. All points tell how large each output is."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    x = points[:count]
    given, expected = x.astype(ports.input_dtype), net.forward(x).reshape(len(x), -1)
    # The dense form holds a whole layer for each point of a batch.
    batches = np.array_split(given, min(len(x), 1 + len(x) * max(net.hidden.widths) // MAX_VALUES))
    found = np.concatenate([np.hstack(session.run(None, {ports.input: batch})) for batch in batches])
    starts = [columns.start for columns in ports.outputs.values()]

    def largest(values: Floats) -> Floats:
        return np.maximum.reduceat(abs(values).reshape(len(values), -1).max(axis=0), starts)

    sizes, errors = largest(expected if net.index is None else net(points)), largest(found - expected)
    sizes[sizes == 0] = sizes.max() or 1.0
    from_inputs = largest(net(given) - net(x)) / sizes
    return Trial(float(errors.max()), float((errors / sizes).max()), float(from_inputs.max()))


def trial_points(net: Network, box: Floats | None, count: int) -> Floats:
    """Random points in the box, or else in the network's meshes. Each leading run of them is a fair sample."""
    rng, count = np.random.default_rng(0), max(8, min(count, MAX_VALUES // net.num_outputs))
    if box is None and net.index and net.index.charts:
        points = np.stack([_in_mesh(chart, count, rng) for chart in net.index.charts], axis=1)
        return points.reshape(-1, net.num_inputs)[:count]
    return rng.uniform(*((0, 1) if box is None else box), (count, net.num_inputs))


def _in_mesh(chart: Chart, count: int, rng: np.random.Generator) -> Floats:
    """Every other point is in one of the thinnest cells, where rounding is worst. Most lie near a face or a node."""
    grid = chart.grid
    cells = rng.integers(len(grid.cells), size=count)
    cells[::2] = np.argsort(-grid.steepness)[(len(grid.cells) ** rng.random(len(cells[::2]))).astype(int) - 1]
    weights = rng.dirichlet(np.full(grid.dim + 1, 0.3), count)
    points = np.einsum("nk,nkd->nd", weights, grid.points[grid.cells[cells]])
    if chart.embedding is None:
        return points
    matrix, offset = chart.embedding
    inverse = np.linalg.pinv(matrix)
    # Inputs that the mesh does not see take values in [0, 1].
    free = rng.random((count, len(inverse)))
    return free + (points - offset - free @ matrix.T) @ inverse.T
