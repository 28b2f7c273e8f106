"""Where a network is meant to be used, and points there at which to try it out."""

import numpy as np

from fem2relu.network.index import Chart
from fem2relu.network.network import Network
from fem2relu.support.arrays import Floats

# A combination is meant for the common part of its meshes, if that holds this share of their points.
OVERLAP = 0.05


def sample_points(net: Network, count: int, box: Floats | None = None) -> Floats:
    """Random points in the box, or else in the network's own box, or in its meshes, or in the unit cube."""
    rng = np.random.default_rng(0)
    if box is None and net.info.box:
        box = np.transpose(net.info.box)
    if box is None and net.index and net.index.charts:
        points = np.stack([_in_mesh(chart, count, rng) for chart in net.index.charts], axis=1)
        return points.reshape(-1, net.num_inputs)[:count]
    low, high = (0.0, 1.0) if box is None else box
    return rng.uniform(low, high, (count, net.num_inputs))


def domain(net: Network) -> Floats:
    """(2, d): bounds on where the network is meant to be used."""
    charts = net.index.charts if net.index else ()
    if net.info.box or not charts:
        return np.transpose(net.info.box or [(0.0, 1.0)] * net.num_inputs)
    if len(charts) == 1 and charts[0].embedding is None:
        return np.array(charts[0].mesh.bounds)
    points = sample_points(net, 20_000)
    # Meshes that only touch have a few points in common too.
    if (common := net.contains(points)).mean() > OVERLAP:
        points = points[common]
    return np.array([points.min(axis=0), points.max(axis=0)])


def _in_mesh(chart: Chart, count: int, rng: np.random.Generator) -> Floats:
    """Every other point is in one of the thinnest cells, where rounding is worst. Most lie near a face or a node."""
    grid = chart.mesh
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
