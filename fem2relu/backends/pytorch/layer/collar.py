"""The hats of a network of degree 1 in its collar, where they fall to zero. They come from its weights.

Each collar box belongs to one node, and lists the neurons of that node's hat.
"""

from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from fem2relu.backends.pytorch.operations import TorchOperations
from fem2relu.network.network import Network
from fem2relu.network.plan.derivation import plan_of
from fem2relu.network.plan.location import Locator, overlapping
from fem2relu.network.plan.neurons import RegionPairs, run_groups
from fem2relu.network.plan.operations import Array
from fem2relu.network.plan.tables import OVERLAPS, NeuronGroup
from fem2relu.support.arrays import padded_rows


class CollarHats(NamedTuple):
    """How to compute the hat of each box."""

    #: (boxes,): the node of each, numbered as in `NodalBasis`.
    nodes: Array
    #: About how many numbers a point in the collar holds.
    cost: int
    #: Those of the plan of the sum of all hats. With one box alone, they give its hat.
    groups: tuple[NeuronGroup, ...] = ()
    #: In their place for one hidden layer, where all neurons are always live: (boxes, terms) each. The hat is
    #: Σ slopes · ρ(x − knots).
    slopes: Array = None
    knots: Array = None


def collar_hats(hats: Network) -> CollarHats | None:
    """Those of a network that is the sum of its hats, or None if it has no collar."""
    assert hats.index is not None and hats.basis is not None
    chart = hats.index.hat_chart
    if not len(chart.collars):
        return None
    if hats.info.construction == "one-layer":
        return _of_one_layer(hats)
    matrix = hats.basis.matrix
    node_of_neuron = np.full(hats.hidden.num_neurons, -1)
    node_of_neuron[hats.hidden.num_neurons - matrix.shape[1] + matrix.indices] = np.arange(matrix.shape[0])
    blocks = chart.regions.take(np.arange(chart.num_cells, chart.regions.length))
    neurons = hats.index.blocks.take(blocks.items)
    nodes = np.maximum.reduceat(node_of_neuron[neurons.items], neurons.starts[blocks.starts[:-1]])
    plan = plan_of(hats)
    return CollarHats(nodes, plan.overlap_cost, plan.groups)


def _of_one_layer(hats: Network) -> CollarHats:
    """Each box is an interval with its node at one end, which is the knot where that node's hat is 1."""
    assert hats.index is not None and hats.basis is not None
    boxes = hats.index.hat_chart.collars
    matrix = hats.basis.matrix.sorted_indices()
    terms = np.diff(matrix.indptr)
    slopes = padded_rows(matrix.data, terms)
    knots = padded_rows(-hats.layers[0].bias[matrix.indices], terms)
    # The three knots of a hat rise, so its node is the second.
    distances, nearest = KDTree(knots[:, 1:2]).query(boxes[:, :, None])
    nodes = nearest[np.arange(len(boxes)), distances.argmin(axis=1)]
    return CollarHats(nodes, 4 * slopes.shape[1], slopes=slopes[nodes], knots=knots[nodes])


def collar_terms(ops: TorchOperations, collar: CollarHats, locator: Locator, x: Tensor) -> Tensor:
    """(n, 2, most boxes): at points in no cell, the hats that may not be zero, and then their nodes as floats."""
    boxes = overlapping(ops, locator, x, ops.full([x.shape[0]], -1))
    rows = boxes.clamp(min=0)
    if collar.groups:
        places = ops.chosen(boxes.flatten() >= 0)
        pairs = RegionPairs(ops.arange(places.shape[0]), ops.take(boxes.flatten(), places) + 1)
        own = run_groups(ops, collar.groups, ops.take(x, places // boxes.shape[1]), {OVERLAPS: pairs})
        hats = ops.add_at(boxes.numel(), places, own[:, 0]).reshape(boxes.shape)
    else:
        hats = (ops.take(collar.slopes, rows) * (x[:, :, None] - ops.take(collar.knots, rows)).relu()).sum(dim=2)
    return torch.stack([hats.where(boxes >= 0, 0.0), ops.take(collar.nodes, rows).double()], 1)
