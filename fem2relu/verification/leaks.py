"""Looking for boundary hats that leak into nearby cells.

The index would hide a leak, and on a large mesh the plain pass visits too few points to meet one. So each boundary
hat is run alone, with all the neurons that the weights say it depends on.
"""

import numpy as np
from scipy import sparse

from fem2relu.geometry.boxes import bounding_boxes, enclosing, widened
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.network.evaluation.live import LiveEvaluator
from fem2relu.network.index import Chart, Index, ancestors
from fem2relu.network.layers import PackedLayers, checked_layer
from fem2relu.network.network import Network
from fem2relu.support.arrays import Floats, Ints
from fem2relu.support.ragged import Ragged
from fem2relu.verification.samples import Samples, interior

POINTS_A_HAT = 32


def hat_errors(net: Network, grid: SortedMesh, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Points near the boundary hats, and the error of one hat at each. None unless the hats are neurons of `net`."""
    if net.basis is None or net.index is None or net.basis.matrix.nnz != len(grid.points):
        return np.empty((0, grid.dim)), np.empty(0)
    own = net.index.charts[0].mesh
    if own is not grid and not all(map(np.array_equal, own.given_arrays(), grid.given_arrays())):
        return np.empty((0, grid.dim)), np.empty(0)
    rim = grid.boundary_nodes
    neurons = net.basis.matrix.indices[grid.node_order[rim]]
    hats, samples = _near_boundary(grid, rim, rng)
    expected = (samples.weights * (grid.cells[samples.cells] == rim[hats, None])).sum(axis=1)

    total = sparse.csr_array((np.ones(len(rim)), neurons, [0, len(rim)]), shape=(1, net.hidden.widths[-1]))
    last = PackedLayers.of(total.shape[1], [checked_layer(total, 0.0, "identity", "the sum of hats")])
    one_each = Chart(grid, np.empty((0, 2 * grid.dim)), Ragged.rows(np.arange(len(rim))[:, None]), np.zeros(1))
    evaluator = LiveEvaluator(net.hidden, last, Index(ancestors(net.hidden, neurons), (one_each,), hats[:0]))
    return samples.x, abs(evaluator.run(samples.x, hats[:, None].copy(), Ragged.empty(1))[:, 0, 0] - expected)


def _near_boundary(grid: SortedMesh, rim: Ints, rng: np.random.Generator) -> tuple[Ints, Samples]:
    """For each node of `rim`, points in the cells of boundary facets near it. A leak can enter nowhere else."""
    facets = grid.boundary_stars.take(rim)
    boxes = enclosing(bounding_boxes(grid.points, grid.cells[grid.boundary.cells[facets.items]]), facets.starts)
    chosen = np.empty((len(rim), POINTS_A_HAT), np.int32)
    for run, near in grid.boundary_tree.batches(
        widened(boxes, (boxes[:, grid.dim :] - boxes[:, : grid.dim]).max(1) / 2)
    ):
        shares = (np.arange(POINTS_A_HAT) + rng.random((near.length, 1))) / POINTS_A_HAT
        chosen[run] = near.items[near.starts[:-1, None] + (shares * near.sizes[:, None]).astype(int)]
    weights = interior(chosen.size, grid.dim, rng)
    weights[np.arange(chosen.size), grid.boundary.corners[chosen.ravel()]] /= 16
    samples = Samples.at(grid, grid.boundary.cells[chosen.ravel()], weights / weights.sum(axis=1, keepdims=True))
    return np.repeat(np.arange(len(rim), dtype=np.int32), POINTS_A_HAT), samples
