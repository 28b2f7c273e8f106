"""A tree over many boxes, to find those that meet a point or another box. See `boxes` for their layout."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fem2relu.geometry.box_bitmap import BoxBitmap
from fem2relu.geometry.box_grids import BoxGrids, meets
from fem2relu.geometry.boxes import enclosing
from fem2relu.support.arrays import Floats, Ints
from fem2relu.support.jit import StaticDim, kernel
from fem2relu.support.ragged import Ragged

# The children of a tree node. More make the tree shallower, but cost more tests on each level.
_FAN_OUT = 4
# A batch has room for this many (query, box) pairs, which take 16 MiB, or for this many a query if that is fewer.
_PAIRS_PER_BATCH = 1 << 22
_PAIRS_PER_QUERY = 256
# Making a bitmap takes about as long as searching for this many points, and for one more per so many boxes.
_MANY_POINTS = 20_000
_BOXES_WORTH_A_POINT = 16
# Making grids takes as long as searching for this many more points for each box. A tree of so few levels needs none.
_POINTS_WORTH_A_BOX = 1
_LEVELS_WORTH_GRIDS = 2
# Fewer points are sought as quickly as they are sifted through the bitmap.
_WORTH_SIFTING = 32


@dataclass(eq=False)
class BoxTree:
    """Level 0 is the given boxes. Box i of each higher level encloses the boxes 4i to 4i + 3 of the level below.

    So the search is quick only if boxes that are near in the given order are near in space.
    A query is a box, a row of 2d bounds, or a point, a row of d coordinates.
    """

    #: (tree nodes, 2d): the boxes of all levels. Level l is nodes[levels[l]:levels[l + 1]].
    nodes: Floats
    levels: Ints
    # How many points have been sifted and sought so far. Once they are many, a bitmap and grids are worth making.
    _points_sifted: int = 0
    _points_sought: int = 0

    @classmethod
    def over(cls, boxes: Floats) -> "BoxTree":
        """The tree over `boxes` (m, 2d). Its top level has at most four boxes."""
        size = len(boxes)
        levels = [0, size]
        while size > _FAN_OUT:
            size = (size + _FAN_OUT - 1) // _FAN_OUT
            levels.append(levels[-1] + size)
        tree = cls(np.empty((levels[-1], boxes.shape[1])), np.array(levels))
        tree.nodes[: len(boxes)] = boxes
        _fill_upper_levels(tree.nodes, tree.levels)
        return tree

    def batches(self, queries: Floats) -> Iterator[tuple[slice, Ragged]]:
        """Consecutive slices of `queries`, each with the list of boxes that each query meets. Memory stays bounded."""
        static_dim = (0,) * (self.nodes.shape[1] // 2)
        room = min(_PAIRS_PER_BATCH, _PAIRS_PER_QUERY * len(queries))
        grids = self._grids_for(queries)
        done = 0
        while done < len(queries):
            starts = np.zeros(len(queries) - done + 1, np.int64)
            found = np.empty(room, np.int32)
            if grids is None:
                count = _search(self.nodes, self.levels, queries[done:], starts, found, static_dim)
            else:
                count = grids.search(self.nodes, queries[done:], starts, found)
            if count:
                yield slice(done, done + count), Ragged(starts[: count + 1], found[: starts[count]])
                done += count
            else:  # A single query meets more boxes than there is room for.
                room *= 4

    def meeting(self, queries: Floats) -> Ragged:
        """For each query, the numbers of the boxes that it meets, rising."""
        found = [lists for _, lists in self.batches(queries)]
        return found[0] if len(found) == 1 else Ragged.stacked([Ragged.empty(0), *found])

    def worth_searching(self, x: Floats, among: Ints) -> Ints:
        """The point numbers `among`, less some for which x[i] lies in no box. If they are few, all are kept."""
        self._points_sifted += len(among)
        if len(among) < _WORTH_SIFTING or self._points_sifted < _MANY_POINTS + self.levels[1] // _BOXES_WORTH_A_POINT:
            return among
        return among[self._bitmap.may_hold(x.take(among, axis=0))]

    def _grids_for(self, queries: Floats) -> BoxGrids | None:
        """Grids that give the same lists sooner, if the queries are points and enough of those have been sought."""
        if queries.shape[1] == self.nodes.shape[1] or len(self.levels) <= _LEVELS_WORTH_GRIDS:
            return None
        self._points_sought += len(queries)
        return self._grids if self._points_sought >= _MANY_POINTS + _POINTS_WORTH_A_BOX * self.levels[1] else None

    @cached_property
    def _around_all(self) -> Floats:
        return enclosing(self.nodes, self.levels[-2:])[0]

    @cached_property
    def _bitmap(self) -> BoxBitmap:
        low, high = np.hsplit(self._around_all, 2)
        return BoxBitmap.of(self.nodes[: self.levels[1]], low, high)

    @cached_property
    def _grids(self) -> BoxGrids | None:
        return BoxGrids.over(self.nodes[: self.levels[1]], self._around_all)


@kernel
def _fill_upper_levels(nodes: Floats, levels: Ints) -> None:
    """Set each tree node above level 0 to the least box around its children."""
    dim = nodes.shape[1] // 2
    for level in range(1, len(levels) - 1):
        for parent in range(levels[level], levels[level + 1]):
            first_child = levels[level - 1] + _FAN_OUT * (parent - levels[level])
            children_end = min(first_child + _FAN_OUT, levels[level])
            for j in range(dim):
                low, high = np.inf, -np.inf
                for child in range(first_child, children_end):
                    low, high = min(low, nodes[child, j]), max(high, nodes[child, dim + j])
                nodes[parent, j] = low
                nodes[parent, dim + j] = high


@kernel
def _search(nodes: Floats, levels: Ints, queries: Floats, starts: Ints, found: Ints, static_dim: StaticDim) -> int:
    """List the boxes that each query meets in (starts, found), as in a `Ragged`. Return how many queries fitted.

    The search is depth first. It needs no stack, since the position i on a level tells the parent and the siblings.
    """
    top = len(levels) - 2
    count = 0
    for query in range(len(queries)):
        level = top
        i = 0
        while level < top or levels[top] + i < levels[top + 1]:
            node = levels[level] + i
            if node < levels[level + 1] and meets(nodes, node, queries, query, static_dim):
                if level > 0:
                    level -= 1
                    i *= _FAN_OUT
                    continue
                if count == len(found):
                    return query
                found[count] = i
                count += 1
            # On to the next sibling, or after the last to the parent's next sibling.
            i += 1
            while i % _FAN_OUT == 0 and level < top:
                level += 1
                i //= _FAN_OUT
        starts[query + 1] = count
    return len(queries)
