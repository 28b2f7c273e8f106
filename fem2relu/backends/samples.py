"""Points at which to try a network out."""

import numpy as np

from fem2relu.arrays import Floats
from fem2relu.network.index import Chart
from fem2relu.network.network import Network


def sample_points(net: Network, count: int, box: Floats | None = None) -> Floats:
    """Random points in the box, or else in the network's own box, or in its meshes, or in the unit cube."""
    rng = np.random.default_rng(0)
    if box is None and net.info.box:
        box = np.transpose(net.info.box)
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
