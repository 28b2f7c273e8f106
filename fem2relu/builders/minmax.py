"""Minima and maxima of many groups at once, by trees of logarithmic depth with one neuron for each pair.

min(a, b) = a − ρ(a − b). A term is a plane less its deficit, a sum of at most two neurons, so only the deficits travel
on. All planes of a group have the same value at the group's anchor.
"""

import numpy as np

from fem2relu.builders.planes import PlaneLayer, PlaneLayers
from fem2relu.support.arrays import EPS, Floats, Ints, offsets
from fem2relu.support.jit import inlined, kernel
from fem2relu.support.ragged import Ragged

# How many partners a plane tries, in search of a difference with few non-zero slopes.
PARTNERS = 12


def min_trees(slopes: Floats, sizes: Ints, anchors: Ints, level: float) -> PlaneLayers:
    """ρ(min of level + slope · (x − anchor)) for each group of `sizes` planes, in ⌈log2 k⌉ + 1 drafts."""
    chain, last = _reduce(slopes.copy(), np.full((len(slopes), 2), -1, np.int32), sizes, anchors)
    return [*chain, last._replace(level=level, weights=-last.weights)]


def max_trees(sizes: Ints, dim: int) -> PlaneLayers:
    """The maximum of each group of `sizes` adjacent neurons of the draft before, in ⌈log2 k⌉ + 1 drafts."""
    count = int(sizes.sum())
    deficits = np.column_stack([np.arange(count), np.full(count, -1)]).astype(np.int32)
    chain, last = _reduce(np.zeros((count, dim)), deficits, sizes, np.zeros(len(sizes), np.int32))
    return [*chain, last]


def _reduce(slopes: Floats, deficits: Ints, sizes: Ints, anchors: Ints) -> tuple[PlaneLayers, PlaneLayer]:
    """The drafts that leave one term a group, and one of that term's plane plus its deficit."""
    chain, anchors = [], anchors.astype(np.int32)
    for level in reversed(range(int(sizes.max() - 1).bit_length())):
        # Pairs are joined as late as possible, since a bare plane travels for free.
        left = np.minimum(sizes, 1 << level)
        most = int((sizes - left).sum() + (deficits[:, 0] >= 0).sum())
        links = Ragged(np.zeros(most + 1, np.int64), np.empty(2 * int((deficits >= 0).sum()), np.int32))
        draft = PlaneLayer(
            np.zeros((most, slopes.shape[1])), np.empty(most, np.int32), 0.0, links, np.empty(len(links.items))
        )
        count = _join(slopes, deficits, offsets(sizes), left, anchors, draft)
        end = links.starts[count]
        links = Ragged(links.starts[: count + 1], links.items[:end])
        chain.append(PlaneLayer(draft.slopes[:count], draft.anchors[:count], 0.0, links, draft.weights[:end]))
        sizes, slopes, deficits = left, slopes[: left.sum()], deficits[: left.sum()]
    links = Ragged.rows(deficits).where(deficits.ravel() >= 0)
    return chain, PlaneLayer(slopes.copy(), anchors, 0.0, links, np.ones(len(links.items)))


@inlined
def _difference(a: float, b: float) -> float:
    return a - b if abs(a - b) > 4 * EPS * abs(a) else 0.0


@inlined
def _swap(slopes: Floats, deficits: Ints, a: int, b: int) -> None:
    for j in range(slopes.shape[1]):
        slopes[a, j], slopes[b, j] = slopes[b, j], slopes[a, j]
    for j in range(2):
        deficits[a, j], deficits[b, j] = deficits[b, j], deficits[a, j]


@inlined
def _cost(slopes: Floats, deficits: Ints, a: int) -> int:
    """The weights that term a costs at the next level, if it is the one that is kept."""
    cost = 2 * (deficits[a, 0] >= 0) + (deficits[a, 1] >= 0)
    for j in range(slopes.shape[1]):
        cost += slopes[a, j] != 0
    return cost


@inlined
def _link(draft: PlaneLayer, neuron: int, deficits: Ints, term: int, weight: float) -> None:
    starts = draft.links.starts
    for j in range(2):
        if deficits[term, j] >= 0:
            draft.links.items[starts[neuron + 1]], draft.weights[starts[neuron + 1]] = deficits[term, j], weight
            starts[neuron + 1] += 1


@kernel
def _join(slopes: Floats, deficits: Ints, starts: Ints, left: Ints, anchors: Ints, draft: PlaneLayer) -> int:
    """Join the first terms of each group with its last, until `left` remain. Return the number of neurons."""
    dim, count, out, ends = slopes.shape[1], 0, 0, draft.links.starts
    for group in range(len(left)):
        first, kept = starts[group], starts[group] + left[group]
        for a in range(first, kept):
            b, carried, gap = starts[group + 1] - 1 - (a - first), -1, -1
            if b >= kept:
                best, fewest = b, dim + 1
                for other in range(b, max(a, b - PARTNERS), -1):
                    differ = 0
                    for j in range(dim):
                        differ += _difference(slopes[a, j], slopes[other, j]) != 0
                    if differ < fewest and (other == b or deficits[other, 0] < 0):
                        best, fewest = other, differ
                _swap(slopes, deficits, b, best)
                if _cost(slopes, deficits, b) < _cost(slopes, deficits, a):
                    _swap(slopes, deficits, a, b)
                gap, draft.anchors[count], ends[count + 1] = count, anchors[group], ends[count]
                for j in range(dim):
                    draft.slopes[gap, j] = _difference(slopes[a, j], slopes[b, j])
                _link(draft, gap, deficits, a, -1.0)
                _link(draft, gap, deficits, b, 1.0)
                count += 1
            if deficits[a, 0] >= 0:
                carried, draft.anchors[count], ends[count + 1] = count, anchors[group], ends[count]
                _link(draft, carried, deficits, a, 1.0)
                count += 1
            for j in range(dim):
                slopes[out, j] = slopes[a, j]
            deficits[out, 0], deficits[out, 1] = max(gap, carried), min(gap, carried)
            out += 1
    return count
