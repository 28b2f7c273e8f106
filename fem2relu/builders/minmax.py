"""Minima and maxima of many groups at once, by trees of logarithmic depth with one neuron for each pair.

min(a, b) = a − ρ(a − b). So each term of a tree is a plane less its deficit, a sum of at most two neurons. Planes can
be read from x in any layer, and only the deficits travel on. The planes of a group agree at the group's anchor.
"""

from typing import NamedTuple

import numpy as np

from fem2relu.builders.planes import PlaneLayer, PlaneLayers
from fem2relu.support.arrays import EPS, Floats, Ints, offsets
from fem2relu.support.jit import inlined, kernel
from fem2relu.support.ragged import Ragged

# How many partners a plane tries, in search of a difference with few non-zero slopes. The limit keeps the time linear
# at nodes with many planes.
_PARTNERS = 12


class _Terms(NamedTuple):
    """The terms of all groups, end to end. Term a is its plane less the sum of its deficits."""

    #: (terms, d)
    slopes: Floats
    #: (terms, 2) int32: neurons of the latest layer, or −1 for none. If there is just one, it comes first.
    deficits: Ints


def min_trees(slopes: Floats, sizes: Ints, anchors: Ints, height: float) -> PlaneLayers:
    """⌈log2 k⌉ + 1 layers that end in ρ(min of height + slope · (x − anchor)) for each group of at most k planes.

    `slopes` is (planes, d), group after group. `sizes` and `anchors` have an entry for each group.
    """
    terms = _Terms(slopes.copy(), np.full((len(slopes), 2), -1, np.int32))
    *layers, last = _reduce(terms, sizes, anchors)
    return [*layers, last._replace(height=height, weights=-last.weights)]


def max_trees(sizes: Ints, dim: int) -> PlaneLayers:
    """⌈log2 k⌉ + 1 layers that end in the maximum of each group of at most k adjacent neurons of the layer before.

    With flat planes, the least term is the one with the largest deficit.
    """
    count = int(sizes.sum())
    deficits = np.column_stack([np.arange(count), np.full(count, -1)]).astype(np.int32)
    return _reduce(_Terms(np.zeros((count, dim)), deficits), sizes, np.zeros(len(sizes), np.int32))


def _reduce(terms: _Terms, sizes: Ints, anchors: Ints) -> PlaneLayers:
    """The layers that join each group's terms into one, and a last layer with that term's plane plus its deficit."""
    layers = []
    anchors = anchors.astype(np.int32)
    for levels_left in reversed(range(int(sizes.max() - 1).bit_length())):
        # Pairs are joined as late as possible, since a bare plane travels for free.
        remaining = np.minimum(sizes, 1 << levels_left)
        has_deficit = terms.deficits >= 0
        most_neurons = int((sizes - remaining).sum() + has_deficit[:, 0].sum())
        layer = PlaneLayer.allocate(most_neurons, terms.slopes.shape[1], 2 * int(has_deficit.sum()))
        layers.append(layer.first(_join_pairs(terms, offsets(sizes), remaining, anchors, layer)))
        sizes = remaining
        terms = _Terms(terms.slopes[: sizes.sum()], terms.deficits[: sizes.sum()])
    links = Ragged.rows(terms.deficits).where(terms.deficits.ravel() >= 0)
    return [*layers, PlaneLayer(terms.slopes.copy(), anchors, 0.0, links, np.ones(len(links.items)))]


@kernel
def _join_pairs(terms: _Terms, starts: Ints, remaining: Ints, anchors: Ints, layer: PlaneLayer) -> int:
    """Join the first terms of each group with its last, until `remaining` are left. Return the number of neurons.

    The new terms overwrite the old from the front. A joined pair takes a neuron ρ(a − b), and a deficit that travels
    on takes one to carry it.
    """
    dim = terms.slopes.shape[1]
    neurons = 0
    written = 0
    for group in range(len(remaining)):
        first = starts[group]
        end_of_kept = first + remaining[group]
        for a in range(first, end_of_kept):
            b = starts[group + 1] - 1 - (a - first)
            excess = -1
            carried = -1
            if b >= end_of_kept:
                _swap(terms, b, _best_partner(terms, a, b))
                if _cost(terms, b) < _cost(terms, a):
                    _swap(terms, a, b)
                excess = neurons
                _begin_neuron(layer, excess, anchors[group])
                for j in range(dim):
                    layer.slopes[excess, j] = _difference(terms.slopes[a, j], terms.slopes[b, j])
                _link_deficits(layer, excess, terms, a, -1.0)
                _link_deficits(layer, excess, terms, b, 1.0)
                neurons += 1
            if terms.deficits[a, 0] >= 0:
                carried = neurons
                _begin_neuron(layer, carried, anchors[group])
                _link_deficits(layer, carried, terms, a, 1.0)
                neurons += 1
            for j in range(dim):
                terms.slopes[written, j] = terms.slopes[a, j]
            terms.deficits[written, 0] = max(excess, carried)
            terms.deficits[written, 1] = min(excess, carried)
            written += 1
    return neurons


@inlined
def _best_partner(terms: _Terms, a: int, b: int) -> int:
    """Of term b and the bare planes just before it, the one that differs from term a in the fewest slopes."""
    dim = terms.slopes.shape[1]
    best = b
    fewest = dim + 1
    for other in range(b, max(a, b - _PARTNERS), -1):
        differing = 0
        for j in range(dim):
            differing += _difference(terms.slopes[a, j], terms.slopes[other, j]) != 0
        if differing < fewest and (other == b or terms.deficits[other, 0] < 0):
            best = other
            fewest = differing
    return best


@inlined
def _difference(a: float, b: float) -> float:
    """a − b, or 0 if they agree to rounding, which saves a weight."""
    return a - b if abs(a - b) > 4 * EPS * abs(a) else 0.0


@inlined
def _swap(terms: _Terms, a: int, b: int) -> None:
    """Exchange terms a and b."""
    slopes, deficits = terms
    for j in range(slopes.shape[1]):
        slopes[a, j], slopes[b, j] = slopes[b, j], slopes[a, j]
    for j in range(2):
        deficits[a, j], deficits[b, j] = deficits[b, j], deficits[a, j]


@inlined
def _cost(terms: _Terms, a: int) -> int:
    """The weights that term a costs in the next layer, if it is the one of its pair that is kept."""
    cost = 2 * (terms.deficits[a, 0] >= 0) + (terms.deficits[a, 1] >= 0)
    for j in range(terms.slopes.shape[1]):
        cost += terms.slopes[a, j] != 0
    return cost


@inlined
def _begin_neuron(layer: PlaneLayer, neuron: int, anchor: int) -> None:
    """Give the layer's next neuron its anchor, and an empty list of links."""
    layer.anchors[neuron] = anchor
    layer.links.starts[neuron + 1] = layer.links.starts[neuron]


@inlined
def _link_deficits(layer: PlaneLayer, neuron: int, terms: _Terms, term: int, weight: float) -> None:
    """Let the layer's latest neuron read the deficit of `term` with this weight."""
    for j in range(2):
        if terms.deficits[term, j] >= 0:
            link = layer.links.starts[neuron + 1]
            layer.links.items[link] = terms.deficits[term, j]
            layer.weights[link] = weight
            layer.links.starts[neuron + 1] += 1
