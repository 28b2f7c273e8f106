"""`restrict`: a network without the neurons that are zero in all of a box."""

from dataclasses import replace
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.builders.pruning import without_dead_neurons
from fem2relu.geometry.boxes import Box
from fem2relu.network.network import Network
from fem2relu.support.arrays import offsets
from fem2relu.verification.proof.graphs import GraphStack
from fem2relu.verification.proof.networks import AnyNetwork, relu_network
from fem2relu.verification.proof.sieve import Sieve, mark_dead

# Bounds on a region show that a hat is dead only about that region's size away. So after the whole box, what is left is
# bounded on the parts of ever finer grids, with at most so many parts, and while that takes at most so many steps.
_MOST_PARTS = 4096
_MOST_WORK = 2e8


def restrict(net: AnyNetwork, box: ArrayLike) -> Network:
    """The same function on `box`, a pair (low, high) for each axis, with fewer neurons. It is wrong outside the box.

    It drops neurons that are proved to be zero in all of the box, and those that only they read. No weight changes.
    The result has no index and no mesh, so it runs by the plain pass.
    """
    net = relu_network(net, "restrict")
    region = Box.of(box, net.num_inputs)
    budget = net.error_budget
    net = _without_dead(net, region, 1)
    parts = 2
    while parts**region.dim <= min(_MOST_PARTS, _MOST_WORK / (net.num_weights + net.num_neurons)):
        net = _without_dead(net, region, parts)
        parts *= 2
    return net.with_info(box=region.pairs, error_budget=budget)


def _without_dead(net: Network, box: Box, parts: int) -> Network:
    """The network less the neurons that are dead in each cell of a grid with this many cells along each axis."""
    count = net.num_neurons
    graphs = GraphStack.of(net)
    sieve = Sieve.empty(count)
    is_alive = np.zeros(count, bool)
    lines = box.grid(np.full(box.dim, parts))
    for cell in product(range(parts), repeat=box.dim):
        corners = np.array(list(product(*(line[i : i + 2] for line, i in zip(lines, cell, strict=True)))))
        mark_dead(graphs, 0, count, corners, sieve)
        is_alive |= sieve.readers >= 0
    by_layer = np.split(is_alive, offsets(net.hidden.widths)[1:])[1:-1]
    layers, _ = without_dead_neurons(net.layers, by_layer)
    return Network(layers, info=replace(net.info, construction="", reason="", degree=None, recipe=None))
