"""Dealing the tents into passes. Each pass is a k-d tree, whose leaves are boxes with up to S tents each.

A tent that meets a cut waits for a later pass, which has other cuts. So does one for which its box has no slot left.
The nodes of a tree are numbered as in a heap: the root is 1, and node n has the children 2n and 2n + 1.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fem2relu.compiler.mlp.costs import MOST_LEVELS, PassCosts, outer_levels
from fem2relu.support.arrays import Bools, Floats, Ints, offsets

# A box may be this many times as large as a tent in it, so that its coordinates round by little of the tent: by 1e-11
# in float64 and 2e-4 in float32.
_LEEWAYS = {"float64": 2.0**16, "float32": 2.0**11}
# A wall stays this share of a tent away from it, and this many roundings of its coordinates. The gap is as wide again.
_SLACK_SHARE = 1 / 512
_SLACK_ROUNDINGS = 4
# Tents that are too small for their boxes go on to passes with this many times fewer slots.
_STRICTER = 4
# Up to this share of a pass's tents may wait, so that the others can have gates in two stages.
_FEW = 1 / 32
# The search for the best depth of a tree ends this many levels after the best so far.
_LEVELS_PAST_BEST = 2


class Footprints(NamedTuple):
    """What the packing knows of t tents."""

    #: (t, 2d): a box around each support with some slack, where walls may stand, and one with as much again.
    inner: Floats
    outer: Floats
    #: (t, d) twice: how large a box may be for its coordinates to serve each tent, and for its monomials.
    widest: Floats
    widest_for_monomials: Floats

    @classmethod
    def of(cls, supports: Floats, leeways: Floats | float, rounding: Floats, dtype: str) -> "Footprints":
        """For supports (t, 2d) whose monomials allow boxes `leeways` times as large. x rounds by `rounding`, (t, d)."""
        low, high = np.hsplit(supports, 2)
        slack = _SLACK_SHARE * (high - low) + _SLACK_ROUNDINGS * rounding
        sizes = high - low + 2 * slack
        outward = np.hstack([-slack, slack])
        # A box that is smaller than the coordinates rounds them no further.
        widest = np.maximum(_LEEWAYS[dtype] * sizes, rounding / np.finfo(dtype).eps)
        return cls(supports + outward, supports + 2 * outward, widest, np.reshape(leeways, (-1, 1)) * sizes)


class Pass(NamedTuple):
    """A tree of 2^levels boxes, with the tents in them."""

    levels: int
    #: How many of the levels the first of two stages of gates takes, or 0 for one stage.
    outer_levels: int
    #: (2^levels,): the axis along which each node that is no leaf is cut.
    axes: Ints
    #: (n,) each: the tents, the leaf of each counted from 0, rising, and its slot there.
    tents: Ints
    leaves: Ints
    slots: Ints
    #: (2^(levels + 1), 2d) twice: the boxes around the footprints below each node. Those of an empty node are infinite.
    inner: Floats
    outer: Floats

    @property
    def num_slots(self) -> int:
        return int(self.slots.max()) + 1

    @property
    def is_alone(self) -> Bools:
        """(n,): whether each tent has its box to itself."""
        return np.asarray(np.bincount(self.leaves)[self.leaves] == 1)

    def used_nodes(self, level: int) -> Ints:
        """The nodes of one level that have tents below them, rising."""
        return 2**level + np.unique(self.leaves >> (self.levels - level))

    def sizes_above(self, level: int) -> Floats:
        """(n, d): the sides of the box of one level that holds each tent."""
        low, high = np.hsplit(self.inner, 2)
        return (high - low)[2**level + (self.leaves >> (self.levels - level))]


def pack(footprints: Footprints, tents: Ints, costs: PassCosts, may_nest: bool) -> Iterator[Pass]:
    """Passes that together hold each of `tents` once. With `may_nest`, their gates may come in two stages.

    Tents that are too small for their boxes are packed afterwards, into passes with fewer slots and so smaller boxes.
    """
    most_slots = len(tents)
    while len(tents):
        ranks = _ranks_of_ends(footprints.outer[tents])
        waiting = np.arange(len(tents))
        too_small = []
        slots_of_misfits = 0
        while len(waiting):
            tree = _best_tree(ranks[:, :, waiting], costs, most_slots)
            rows, dealt = _dealt(footprints, tents[waiting], tree)
            is_misfit = _are_too_small(footprints, dealt)
            if is_misfit.any():
                too_small.append(dealt.tents[is_misfit])
                slots_of_misfits = max(slots_of_misfits, dealt.num_slots)
            is_postponed = np.zeros_like(is_misfit)
            if may_nest:
                dealt, is_postponed = _nested(footprints, dealt)
            is_kept = ~is_misfit & ~is_postponed
            if is_kept.any():
                yield dealt if is_kept.all() else _with_only(footprints, dealt, is_kept)
            waiting = np.delete(waiting, rows[is_misfit | is_kept])
        tents = np.concatenate([tents[:0], *too_small])
        most_slots = max(1, slots_of_misfits // _STRICTER)


def _are_too_small(footprints: Footprints, packed: Pass) -> Bools:
    """(n,): whether each tent of a pass shares a box that is too large for it."""
    widest = np.minimum(footprints.widest[packed.tents], footprints.widest_for_monomials[packed.tents])
    return np.asarray((packed.sizes_above(packed.levels) > widest).any(axis=1) & ~packed.is_alone)


def _nested(footprints: Footprints, flat: Pass) -> tuple[Pass, Bools]:
    """The pass with two stages of gates, and the tents that are too small for the first, unless those are many."""
    levels = int(outer_levels(flat.levels))
    is_too_small = np.any(flat.sizes_above(levels) > footprints.widest[flat.tents], axis=1)
    if not levels or is_too_small.mean() > _FEW:
        return flat, np.zeros_like(is_too_small)
    return flat._replace(outer_levels=levels), is_too_small


class _CutTree(NamedTuple):
    levels: int
    axes: Ints
    #: The rows of the tents that meet no cut, and the leaf of each.
    rows: Ints
    leaves: Ints
    slots: int


def _ranks_of_ends(boxes: Floats) -> Ints:
    """(d, 2, t): along each axis, the places of the lower and of the upper ends of the boxes among all ends."""
    dim = boxes.shape[1] // 2
    ends = boxes.T.reshape(2, dim, -1).swapaxes(0, 1).reshape(dim, -1)
    ranks = np.empty(ends.shape, np.int32)
    np.put_along_axis(ranks, ends.argsort(axis=1), np.arange(ends.shape[1]), axis=1)
    return ranks.reshape(dim, 2, -1)


def _best_tree(ranks: Ints, costs: PassCosts, most_slots: int) -> _CutTree:
    """The depth and the number of slots with which the pass costs least, beside what it saves the later ones."""
    count = ranks.shape[2]
    rows = np.arange(count)
    leaves = np.zeros(count, np.int64)
    axes = np.zeros(1, np.int64)
    trees = []
    ratios = []
    for levels in range(MOST_LEVELS + 1):
        # Each size of a leaf is tried as the number of slots, and `taken` counts the tents that then find one.
        sizes = np.sort(np.bincount(leaves))
        slots = np.unique(sizes.clip(1, most_slots))
        full_from = np.searchsorted(sizes, slots)
        taken = offsets(sizes)[full_from] + slots * (len(sizes) - full_from)
        by_slots = costs.of_pass(levels, slots) / (costs.of_waiting(count) - costs.of_waiting(count - taken))
        trees.append(_CutTree(levels, axes, rows, leaves, int(slots[by_slots.argmin()])))
        ratios.append(by_slots.min())
        is_past_best = levels >= np.argmin(ratios) + _LEVELS_PAST_BEST and 2**levels * most_slots >= count
        if is_past_best or sizes[-1] == 1:
            break
        new_axes, sides = _halve(ranks, leaves, 2**levels)
        axes = np.append(axes, new_axes)
        clear = np.flatnonzero(sides >= 0)
        ranks = ranks.take(clear, axis=2)
        rows = rows[clear]
        leaves = (2 * leaves + sides)[clear]
    return trees[int(np.argmin(ratios))]


def _halve(ranks: Ints, leaves: Ints, count: int) -> tuple[Ints, Ints]:
    """Cut each of `count` leaves. Return their axes, and for each tent its side, 0 or 1, or −1 if it meets the cut.

    The median of all ends of a leaf's tents leaves equally many on both sides. The axis is the one that leaves most.
    """
    sizes = np.bincount(leaves, minlength=count)
    middles = (2 * np.cumsum(sizes) - sizes).clip(max=2 * len(leaves) - 1)
    sides = np.empty((len(ranks), len(leaves)), np.int8)
    kept = np.empty((len(ranks), count))
    for axis, ends in enumerate(ranks):
        by_leaf_and_rank = np.sort(leaves << 32 | ends, axis=None)
        cuts = by_leaf_and_rank[middles].astype(np.int32)[leaves]
        is_below = ends[1] < cuts
        sides[axis] = 2 * (ends[0] >= cuts) + is_below - 1
        kept[axis] = np.bincount(leaves, is_below, count)
    axes = kept.argmax(axis=0)
    chosen = np.take_along_axis(sides, axes[leaves][None], axis=0)[0]
    # Tents that all overlap stay together.
    return axes, chosen * (kept.max(axis=0) > 0)[leaves]


def _dealt(footprints: Footprints, tents: Ints, tree: _CutTree) -> tuple[Ints, Pass]:
    """The pass of a tree over `tents`, and the rows of those in it. Large tents go first, as they are hard to place."""
    low, high = np.hsplit(footprints.inner[tents[tree.rows]], 2)
    order = np.argsort((low - high).sum(axis=1))
    order = order[np.argsort(tree.leaves[order], kind="stable")]
    order = order[_places_in_runs(tree.leaves[order]) < tree.slots]
    rows = tree.rows[order]
    return rows, _pass_of(footprints, tree.levels, tree.axes, tents[rows], tree.leaves[order])


def _with_only(footprints: Footprints, whole: Pass, is_kept: Bools) -> Pass:
    part = _pass_of(footprints, whole.levels, whole.axes, whole.tents[is_kept], whole.leaves[is_kept])
    return part._replace(outer_levels=whole.outer_levels)


def _pass_of(footprints: Footprints, levels: int, axes: Ints, tents: Ints, leaves: Ints) -> Pass:
    inner, outer = (_boxes_of_nodes(boxes[tents], leaves, levels) for boxes in (footprints.inner, footprints.outer))
    return Pass(levels, 0, axes, tents, leaves, _places_in_runs(leaves), inner, outer)


def _places_in_runs(rising: Ints) -> Ints:
    """The place of each number among its equals: [3, 3, 5] gives [0, 1, 0]."""
    return np.arange(len(rising)) - offsets(np.bincount(rising))[rising]


def _boxes_of_nodes(boxes: Floats, leaves: Ints, levels: int) -> Floats:
    """(2^(levels + 1), 2d): the least box around those below each node, given the rising leaf of each."""
    # With the upper ends negated, one minimum serves both.
    signs = np.repeat([1.0, -1.0], boxes.shape[1] // 2)
    nodes = np.full((2 ** (levels + 1), boxes.shape[1]), np.inf)
    used, starts = np.unique(leaves, return_index=True)
    nodes[2**levels + used] = np.minimum.reduceat(signs * boxes, starts)
    for level in reversed(range(levels)):
        children = nodes[2 ** (level + 1) : 2 ** (level + 2)]
        nodes[2**level : 2 ** (level + 1)] = np.minimum(children[::2], children[1::2])
    return signs * nodes
