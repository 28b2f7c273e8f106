"""A tree of bounding boxes. A box is a row of d lower and d upper bounds."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.errors import InputError
from fem2relu.geometry.box_bitmap import Coverage
from fem2relu.support.arrays import Floats, Ints
from fem2relu.support.checks import as_floats
from fem2relu.support.jit import StaticDim, inlined, kernel
from fem2relu.support.ragged import Ragged

FAN_OUT = 4
PAIRS_AT_ONCE = 1 << 22
# From about this many points on, a bitmap repays its making.
MANY_POINTS = 20_000


class Box(NamedTuple):
    """One box as users give it. As an array it has the shape (2, d)."""

    low: Floats
    high: Floats

    @classmethod
    def of(cls, given: ArrayLike, dims: int | range) -> "Box":
        """The box with a pair (low, high) for each axis. `dims` is the number of axes, or the numbers allowed."""
        dims = range(dims, dims + 1) if isinstance(dims, int) else dims
        pairs = np.atleast_2d(as_floats(given, "The box"))
        if pairs.shape[1:] != (2,) or len(pairs) not in dims:
            count = f"{dims[0]} to {dims[-1]}" if len(dims) > 1 else dims[0]
            raise InputError(
                f"The box must be pairs (low, high) for {count} axes, such as {[(0, 1)] * dims[-1]}, "
                f"not an array of shape {pairs.shape}."
            )
        low, high = pairs.T.copy()
        if not (np.isfinite(pairs).all() and (low <= high).all()):
            raise InputError(f"The box {pairs.tolist()} needs finite ends, with each low at or below its high.")
        return cls(low, high)

    @property
    def dim(self) -> int:
        return len(self.low)

    @property
    def sides(self) -> Floats:
        return self.high - self.low

    @property
    def volume(self) -> float:
        return float(self.sides.prod())

    @property
    def pairs(self) -> tuple[tuple[float, float], ...]:
        return tuple(zip(self.low.tolist(), self.high.tolist(), strict=True))

    def grid(self, cells: Ints) -> list[Floats]:
        return [np.linspace(low, high, n + 1) for low, high, n in zip(self.low, self.high, cells, strict=True)]


def bounding_boxes(points: Floats, simplices: Ints) -> Floats:
    boxes = np.empty((len(simplices), 2 * points.shape[1]))
    _bound(points, simplices, boxes)
    return boxes


def enclosing(boxes: Floats, starts: Ints) -> Floats:
    """One box around each run of boxes from starts[i] to starts[i + 1]. No run may be empty."""
    low, high = np.hsplit(boxes, 2)
    return np.hstack([np.minimum.reduceat(low, starts[:-1]), np.maximum.reduceat(high, starts[:-1])])


def widened(boxes: Floats, by: Floats | float) -> Floats:
    """Each box grown on every side by a length, or by one length for each box."""
    return boxes + np.reshape(by, (-1, 1)) * np.repeat([-1.0, 1.0], boxes.shape[1] // 2)


@dataclass(frozen=True, eq=False)
class BoxTree:
    """Joins each four boxes that are adjacent in the given order, so that order should follow a space-filling curve."""

    #: The boxes, then each coarser level. Level l is nodes[levels[l]:levels[l + 1]].
    nodes: Floats
    levels: Ints

    @classmethod
    def over(cls, boxes: Floats) -> "BoxTree":
        levels = [0, len(boxes)]
        while levels[-1] - levels[-2] > FAN_OUT:
            levels.append(levels[-1] - (levels[-2] - levels[-1]) // FAN_OUT)
        tree = cls(np.empty((levels[-1], boxes.shape[1])), np.array(levels))
        tree.nodes[: len(boxes)] = boxes
        _join(tree.nodes, tree.levels)
        return tree

    def batches(self, queries: Floats) -> Iterator[tuple[slice, Ragged]]:
        """For runs of queries, the boxes that each meets. A query is a box or a point. Memory stays bounded."""
        dim, done = self.nodes.shape[1] // 2, 0
        room = min(PAIRS_AT_ONCE, 256 * len(queries))
        while done < len(queries):
            starts, found = np.zeros(len(queries) - done + 1, np.int64), np.empty(room, np.int32)
            count = _search(self.nodes, self.levels, queries[done:], starts, found, (0,) * dim)
            if count:
                yield slice(done, done + count), Ragged(starts[: count + 1], found[: starts[count]])
            else:
                room *= 4
            done += count

    def meeting(self, queries: Floats) -> Ragged:
        """For each query, the boxes that it meets."""
        return Ragged.stacked([Ragged.empty(0), *(found for _, found in self.batches(queries))])

    def worth_searching(self, x: Floats, among: Ints) -> Ints:
        """`among`, less many of those points of `x` that lie in no box."""
        if len(among) < MANY_POINTS + self.levels[1] // 16:
            return among
        return among[self._coverage.may_hold(x.take(among, axis=0))]

    @cached_property
    def _coverage(self) -> Coverage:
        low, high = np.hsplit(enclosing(self.nodes, self.levels[-2:])[0], 2)
        return Coverage.of(self.nodes[: self.levels[1]], low, high)


@kernel
def _bound(points: Floats, simplices: Ints, boxes: Floats) -> None:
    dim = points.shape[1]
    for s in range(len(simplices)):
        for j in range(dim):
            low, high = np.inf, -np.inf
            for k in range(simplices.shape[1]):
                value = points[simplices[s, k], j]
                low, high = min(low, value), max(high, value)
            boxes[s, j], boxes[s, dim + j] = low, high


@kernel
def _join(nodes: Floats, levels: Ints) -> None:
    dim = nodes.shape[1] // 2
    for level in range(1, len(levels) - 1):
        for parent in range(levels[level], levels[level + 1]):
            first = levels[level - 1] + FAN_OUT * (parent - levels[level])
            for j in range(dim):
                low, high = np.inf, -np.inf
                for child in range(first, min(first + FAN_OUT, levels[level])):
                    low, high = min(low, nodes[child, j]), max(high, nodes[child, dim + j])
                nodes[parent, j], nodes[parent, dim + j] = low, high


@inlined
def _meets(nodes: Floats, node: int, queries: Floats, q: int, static_dim: StaticDim) -> bool:
    dim = len(static_dim)
    upper = queries.shape[1] - dim
    meets = True
    for j in range(dim):
        meets &= (nodes[node, j] <= queries[q, upper + j]) & (queries[q, j] <= nodes[node, dim + j])
    return meets


@kernel
def _search(nodes: Floats, levels: Ints, queries: Floats, starts: Ints, found: Ints, static_dim: StaticDim) -> int:
    """Walk the tree depth first, without a stack. Return how many queries fitted into `found`."""
    top, count = len(levels) - 2, 0
    for q in range(len(queries)):
        level, i = top, 0
        while level < top or levels[top] + i < levels[top + 1]:
            node = levels[level] + i
            if node < levels[level + 1] and _meets(nodes, node, queries, q, static_dim):
                if level > 0:
                    level, i = level - 1, i * FAN_OUT
                    continue
                if count == len(found):
                    return q
                found[count] = i
                count += 1
            i += 1
            while i % FAN_OUT == 0 and level < top:
                level, i = level + 1, i // FAN_OUT
        starts[q + 1] = count
    return len(queries)
