"""Looking for boundary hats that leak: that are not zero in nearby cells outside their patch.

The index would hide a leak, and on a large mesh the plain pass visits too few points to meet one. So each boundary
hat is run alone, with all the neurons that the weights say it depends on.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from fem2relu.geometry.boxes import bounding_boxes, enclosing, widened
from fem2relu.geometry.sampling import MeshPoints, random_barycentric
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.network.evaluation.live import LiveEvaluator
from fem2relu.network.index import Chart, Index, ancestors
from fem2relu.network.network import Network
from fem2relu.support.arrays import Floats, Ints
from fem2relu.support.ragged import Ragged
from fem2relu.verification.report import LargestError

# In 2D this gives each facet near a hat a few points. The time of the check grows in proportion.
_POINTS_PER_HAT = 32
# A leak is largest at the facet that it enters through, so points are drawn this many times closer to it.
_TOWARD_FACET = 16


def check_boundary_hats(net: Network, mesh: SortedMesh, rng: np.random.Generator) -> LargestError:
    """The largest error of a boundary hat, near its node. No point is tried unless the hats are neurons of `net`."""
    if net.basis is None or net.index is None:
        return LargestError()
    chart = net.index.hat_chart
    basis = net.basis
    one_neuron_per_hat = basis.matrix.nnz == basis.matrix.shape[0]
    if not (one_neuron_per_hat and same_mesh(chart.mesh, mesh)):
        return LargestError()

    # The hats of the margin are among them, and are zero on the whole mesh.
    hats = np.append(mesh.node_order[mesh.boundary_nodes], np.arange(basis.mesh_nodes, basis.matrix.shape[0]))
    points = _points_near_boundary(mesh, mesh.node_rank[basis.nearby_mesh_nodes()[hats]], rng)
    hat_of_point = np.repeat(np.arange(len(hats), dtype=np.int32), _POINTS_PER_HAT)
    # A hat is the barycentric coordinate of its node, in a cell that has that node.
    is_own_corner = mesh.node_order[mesh.cells[points.cells]] == hats[hat_of_point, None]
    expected = (points.barycentric * is_own_corner).sum(axis=1)
    found = _run_alone(net, chart, basis.matrix.indices[hats], points.x, hat_of_point)
    return LargestError().including(points.x, found - expected)


def same_mesh(first: SortedMesh, second: SortedMesh) -> bool:
    """Whether both were made from equal arrays."""
    return first is second or all(map(np.array_equal, first.given_arrays(), second.given_arrays()))


def _run_alone(net: Network, chart: Chart, neurons: Ints, x: Floats, chosen: Ints) -> Floats:
    """(n,): at each x[i], the value of neurons[chosen[i]] of the last hidden layer, from its ancestors alone.

    The output is the sum of all these neurons. Under an index with one region for each, only the chosen one is live.
    """
    count = len(neurons)
    ones = sparse.csr_array((np.ones(count), neurons, [0, count]), shape=(1, net.hidden.widths[-1]))
    summed = net.with_output(ones)
    one_block_each = replace(chart, regions=Ragged.rows(np.arange(count)[:, None]))
    index = Index(ancestors(net.hidden, neurons), (one_block_each,), always=np.empty(0, np.int32))
    return LiveEvaluator(summed.hidden, summed.last, index).run(x, chosen[:, None].copy(), Ragged.empty(1))[:, 0, 0]


def _points_near_boundary(mesh: SortedMesh, nodes: Ints, rng: np.random.Generator) -> MeshPoints:
    """For each of `nodes` in turn, _POINTS_PER_HAT points just inside nearby boundary facets, where leaks enter."""
    facets = _facets_near(mesh, nodes, rng).ravel()
    barycentric = random_barycentric(len(facets), mesh.dim, rng)
    barycentric[np.arange(len(facets)), mesh.boundary.corners[facets]] /= _TOWARD_FACET
    return MeshPoints.at(mesh, mesh.boundary.cells[facets], barycentric / barycentric.sum(axis=1, keepdims=True))


def _facets_near(mesh: SortedMesh, nodes: Ints, rng: np.random.Generator) -> Ints:
    """(nodes, _POINTS_PER_HAT): boundary facets, spread evenly over those near each node.

    Near means in the box around the node's patch, widened by half of its longest side.
    """
    patches = mesh.stars.take(nodes)
    boxes = enclosing(bounding_boxes(mesh.points, mesh.cells[patches.items]), patches.starts)
    low, high = np.hsplit(boxes, 2)
    boxes = widened(boxes, (high - low).max(axis=1) / 2)

    facets = np.empty((len(nodes), _POINTS_PER_HAT), np.int32)
    for rows, near in mesh.boundary_tree.batches(boxes):
        # Even steps through each node's list, from a random start.
        fractions = (np.arange(_POINTS_PER_HAT) + rng.random((near.length, 1))) / _POINTS_PER_HAT
        facets[rows] = near.items[near.starts[:-1, None] + (fractions * near.sizes[:, None]).astype(int)]
    return facets
