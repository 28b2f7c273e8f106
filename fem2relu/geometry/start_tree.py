"""A binary tree of facet planes, which finds a cell near a point however the cells are stretched, turned or bent.

Where cells are long and thin, the nearest centre may be many cells away, so a grid is a poor start for a walk. The
planes of the cells' own facets follow the layers of the mesh. Each tree node takes one that halves its cells and cuts
few of them.

The tree is complete, and numbered like a heap: node 1 is the root, and node i has the children 2i and 2i + 1.
"""

from typing import NamedTuple

import numpy as np

from fem2relu.support.arrays import Floats, Ints
from fem2relu.support.intrinsics import pointer, prefetch
from fem2relu.support.jit import StaticDim, inlined, kernel

# A leaf stands for one to two times this many cells. One more level would cost as much as the steps that it saves.
_CELLS_PER_LEAF = 4
# A node tries the facets of a sample of its cells, on that sample. It takes this many cells, and one more for each so
# many that it has, up to a most. Then the few large nodes, whose planes matter most, choose well at little cost.
_LEAST_SAMPLE = 3
_CELLS_PER_SAMPLED = 32
_LARGEST_SAMPLE = 48
# A cell lies on one side of a plane if the other side has less than this share of its width.
_GRAZING = 1e-3
# Multiples of this, modulo 1, spread evenly and fall into step with no pattern in the order of the cells.
_GOLDEN = 0.6180339887498949
# So many points go down the tree together, so that none waits for memory.
_POINTS_AT_ONCE = 128


class StartTree(NamedTuple):
    """The planes of the inner nodes, and a cell for each leaf."""

    #: (leaves, d + 1): slopes, then the value at the origin. Row 0 is unused. The second child is where it is positive.
    planes: Floats
    #: (leaves,) int32: the cell of node `leaves` + i.
    cells: Ints

    @classmethod
    def over(cls, points: Floats, corners: Ints, maps: Floats, centres: Floats) -> "StartTree":
        """The tree of the simplices points[corners], with their barycentric `maps` and their `centres` (cells, d)."""
        count, dim = centres.shape
        leaves = 1 << (max(count // _CELLS_PER_LEAF, 1).bit_length() - 1)
        planes = np.zeros((leaves, dim + 1))
        order = np.arange(count, dtype=np.int32)
        spans = np.zeros((2 * leaves, 2), np.int32)
        spans[1] = 0, count
        sample = np.empty((_LARGEST_SAMPLE, dim + 1, dim))
        _grow(points, corners, maps, centres, order, spans, sample, planes, (0,) * dim)
        # An empty leaf takes the next cell in the order, which is in a leaf nearby.
        middles = spans[leaves:].sum(axis=1) // 2
        return cls(planes, order[np.minimum(middles, count - 1)])

    def nearby(self, x: Floats) -> Ints:
        """(n,) int32: for each of the points x (n, d), a cell that is few cells away from it."""
        cells = np.empty(len(x), np.int32)
        _descend(self.planes, self.cells, x, cells, (0,) * x.shape[1])
        return cells


@inlined
def _height(planes: Floats, node: int, x: Floats, i: int, static_dim: StaticDim) -> float:
    """The value of a node's plane at point i of the contiguous array x."""
    dim = len(static_dim)
    height = pointer(planes)[node * (dim + 1) + dim]
    for j in range(dim):
        height += pointer(planes)[node * (dim + 1) + j] * pointer(x)[i * dim + j]
    return height


@kernel
def _grow(
    points: Floats,
    corners: Ints,
    maps: Floats,
    centres: Floats,
    order: Ints,
    spans: Ints,
    sample: Floats,
    planes: Floats,
    static_dim: StaticDim,
) -> None:
    """Choose the plane of each inner node, and share out its cells between its children, by their centres.

    A node has the cells order[spans[node, 0]:spans[node, 1]]. `sample` is room for the corners of some of them.
    """
    dim = len(static_dim)
    for node in range(1, len(planes)):
        start, stop = spans[node, 0], spans[node, 1]
        size = min(stop - start, _LEAST_SAMPLE + (stop - start) // _CELLS_PER_SAMPLED, len(sample))
        for n in range(size):
            for k in range(dim + 1):
                for j in range(dim):
                    sample[n, k, j] = points[corners[order[_sampled(start, stop, n, size)], k], j]

        # Each plane is tried in the unused row 0.
        least_cost = np.inf
        for n in range(size):
            for k in range(dim + 1):
                planes[0, dim] = 0.0
                for j in range(dim):
                    planes[0, j] = maps[order[_sampled(start, stop, n, size)], k, j]
                    planes[0, dim] -= planes[0, j] * sample[n, (k + 1) % (dim + 1), j]
                cost = _cost(planes, sample, size, static_dim)
                if cost < least_cost:
                    least_cost = cost
                    for j in range(dim + 1):
                        planes[node, j] = planes[0, j]

        middle = start
        for n in range(start, stop):
            # Swapping every cell, and moving on only for one below the plane, needs no branch.
            cell = order[n]
            order[n] = order[middle]
            order[middle] = cell
            middle += _height(planes, node, centres, cell, static_dim) <= 0
        spans[2 * node, 0], spans[2 * node, 1] = start, middle
        spans[2 * node + 1, 0], spans[2 * node + 1, 1] = middle, stop


@inlined
def _sampled(start: int, stop: int, n: int, size: int) -> int:
    """A place in the n-th of `size` equal parts of range(start, stop)."""
    turn = (start + n) * _GOLDEN
    return start + min(int((n + turn - int(turn)) * (stop - start) / size), stop - start - 1)


@inlined
def _cost(planes: Floats, sample: Floats, size: int, static_dim: StaticDim) -> float:
    """The sum of the squares of how many of the cells sample[:size] reach below planes[0], and how many above."""
    dim = len(static_dim)
    below, above = 0, 0
    for n in range(size):
        low, high = np.inf, -np.inf
        for k in range(dim + 1):
            height = _height(planes, 0, sample, n * (dim + 1) + k, static_dim)
            low, high = min(low, height), max(high, height)
        below += low < -_GRAZING * (high - low)
        above += high > _GRAZING * (high - low)
    return float(below * below + above * above)


@kernel
def _descend(planes: Floats, leaf_cells: Ints, x: Floats, cells: Ints, static_dim: StaticDim) -> None:
    """Set cells[i] to the cell of the leaf that holds x[i]. On the way, it is the node that the point has reached."""
    leaves = len(planes)
    nodes = pointer(cells)
    for start in range(0, len(x), _POINTS_AT_ONCE):
        stop = min(start + _POINTS_AT_ONCE, len(x))
        for i in range(start, stop):
            nodes[i] = 1
        while nodes[start] < leaves:
            for i in range(start, stop):
                nodes[i] = 2 * nodes[i] + (_height(planes, nodes[i], x, i, static_dim) > 0)
                prefetch(pointer(planes), min(nodes[i], leaves - 1) * (len(static_dim) + 1))
        for i in range(start, stop):
            nodes[i] = pointer(leaf_cells)[nodes[i] - leaves]
