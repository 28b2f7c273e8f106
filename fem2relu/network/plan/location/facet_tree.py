"""A tree that halves the cells of a mesh by the planes of their own facets, so it follows grading and thin layers."""

from typing import NamedTuple

import numpy as np

from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.network.plan.location.tables import PlaneTree
from fem2relu.support.arrays import Floats, Ints
from fem2relu.support.jit import StaticDim, inlined, kernel

# From a leaf of so many cells, a walk is about as cheap as a further level.
_LEAF_SIZE = 3
# The tree may be this many levels deeper than a balanced one.
_SPARE_LEVELS = 2
# A plane is chosen by its effect on about the root of the number of a node's cells, within these bounds.
_LEAST_SAMPLE = 7
_MOST_SAMPLE = 63
# To cut a cell in the middle is as bad as halves that differ by this many cells.
_COST_OF_A_CUT = 6.0


class _GrowingTree(NamedTuple):
    """The arrays of a tree that is being built, with room for all nodes."""

    planes: Floats
    children: Ints
    #: (nodes, 3): a node has the entries of `order` from column 0 up to column 1. Column 2 is its depth.
    spans: Ints
    #: (cells,) and (cells, m): the cells, and their centres in the same order.
    order: Ints
    centres: Floats
    #: Room for a sample's entries and their heights along a direction.
    sample: Ints
    heights: Floats


def facet_tree(mesh: SortedMesh, centres: Floats) -> tuple[PlaneTree, Ints]:
    """The tree over the cells with these centres, (cells, m), which it reorders. Also one cell of each node."""
    count = len(centres)
    most_nodes = 2 * len(centres)
    tree = _GrowingTree(
        planes=np.zeros((most_nodes, mesh.dim + 1)),
        children=np.arange(most_nodes),
        spans=np.zeros((most_nodes, 3), np.int64),
        order=np.arange(count),
        centres=centres,
        sample=np.empty(_MOST_SAMPLE, np.int64),
        heights=np.empty(_MOST_SAMPLE),
    )
    most_depth = (count // _LEAF_SIZE).bit_length() + _SPARE_LEVELS
    nodes = _grow(mesh.points, mesh.cells, mesh.maps, tree, most_depth, mesh.static_dim)
    starts, stops, depths = tree.spans[:nodes].T
    planes = tree.planes[:nodes].copy()
    children = tree.children[:nodes].copy()
    return PlaneTree(planes, children, int(depths.max())), tree.order[(starts + stops) // 2]


@kernel
def _grow(points: Floats, cells: Ints, maps: Floats, tree: _GrowingTree, most_depth: int, static_dim: StaticDim) -> int:
    """Halve the nodes in their order, and return how many there are in the end."""
    dim = len(static_dim)
    spans = tree.spans
    spans[0, 1] = len(cells)
    node = 0
    num_nodes = 1
    while node < num_nodes:
        start, stop, depth = spans[node, 0], spans[node, 1], spans[node, 2]
        if stop - start > _LEAF_SIZE and depth < most_depth:
            _choose_plane(points, cells, maps, tree, node, static_dim)
            middle = _partition(tree, node, static_dim)
            if start < middle < stop:
                tree.children[node] = num_nodes
                spans[num_nodes, 0], spans[num_nodes, 1], spans[num_nodes, 2] = start, middle, depth + 1
                spans[num_nodes + 1, 0], spans[num_nodes + 1, 1], spans[num_nodes + 1, 2] = middle, stop, depth + 1
                num_nodes += 2
            else:
                for j in range(dim + 1):
                    tree.planes[node, j] = 0.0
        node += 1
    return num_nodes


@inlined
def _choose_plane(
    points: Floats, cells: Ints, maps: Floats, tree: _GrowingTree, node: int, static_dim: StaticDim
) -> None:
    """Set the node's plane. Each facet of one cell gives a direction, and the median cell along it offers a facet."""
    dim = len(static_dim)
    start = tree.spans[node, 0]
    size = tree.spans[node, 1] - tree.spans[node, 0]
    count = min(size, max(_LEAST_SAMPLE, min(_MOST_SAMPLE, int(np.sqrt(size)) | 1)))
    pivot = tree.order[start + size // 2]
    least = np.inf
    for direction in range(dim + 1):
        for n in range(count):
            entry = start + int((n + 0.5) * (size / count))
            _insert(tree, n, entry, _along(maps, pivot, direction, tree.centres, entry, static_dim))
        cell = tree.order[tree.sample[count // 2]]
        facet = _most_parallel(maps, cell, pivot, direction, static_dim)
        threshold = _along(maps, cell, facet, points, cells[cell, 0 if facet else 1], static_dim)

        cuts = 0.0
        surplus = 0
        for n in range(count):
            low, high, total = 0.0, 0.0, 0.0
            for k in range(dim + 1):
                height = _along(maps, cell, facet, points, cells[tree.order[tree.sample[n]], k], static_dim) - threshold
                low = min(low, height)
                high = max(high, height)
                total = total + height
            cuts += min(-low, high) / (high - low) if high > low else 0.0
            surplus += 1 if total > 0 else -1
        # A cell that is cut in the middle adds ½ to `cuts`. A plane with all cells on one side comes last.
        is_idle = abs(surplus) == count
        cost = 2 * _COST_OF_A_CUT * cuts + abs(surplus) + _COST_OF_A_CUT * count * is_idle
        if cost < least:
            least = cost
            tree.planes[node, dim] = threshold
            for j in range(dim):
                tree.planes[node, j] = maps[cell, facet, j]


@inlined
def _along(maps: Floats, cell: int, k: int, x: Floats, i: int, static_dim: StaticDim) -> float:
    """The product of x[i] with the cell's ∇λ_k."""
    total = 0.0
    for j in range(len(static_dim)):
        total += maps[cell, k, j] * x[i, j]
    return total


@inlined
def _insert(tree: _GrowingTree, count: int, entry: int, height: float) -> None:
    """Add an entry to the first `count` of the sample, which are sorted by their heights."""
    while count and tree.heights[count - 1] > height:
        tree.sample[count] = tree.sample[count - 1]
        tree.heights[count] = tree.heights[count - 1]
        count -= 1
    tree.sample[count] = entry
    tree.heights[count] = height


@inlined
def _most_parallel(maps: Floats, cell: int, other: int, other_facet: int, static_dim: StaticDim) -> int:
    """The facet of `cell` that makes the least angle with a facet of another cell."""
    best = 0
    greatest = 0.0
    for k in range(len(static_dim) + 1):
        product = 0.0
        square = 0.0
        for j in range(len(static_dim)):
            product += maps[cell, k, j] * maps[other, other_facet, j]
            square += maps[cell, k, j] * maps[cell, k, j]
        cosine = abs(product) / np.sqrt(square)
        best = k if cosine > greatest else best
        greatest = max(greatest, cosine)
    return best


@inlined
def _partition(tree: _GrowingTree, node: int, static_dim: StaticDim) -> int:
    """Put first those of the node's cells whose centres are not above its plane, and return where the others start."""
    dim = len(static_dim)
    order = tree.order
    centres = tree.centres
    middle = tree.spans[node, 0]
    # Every entry is swapped, but only one below the plane stays in front. That saves a branch.
    for entry in range(middle, tree.spans[node, 1]):
        height = 0.0
        for j in range(dim):
            height += tree.planes[node, j] * centres[entry, j]
            centres[entry, j], centres[middle, j] = centres[middle, j], centres[entry, j]
        order[entry], order[middle] = order[middle], order[entry]
        middle += height <= tree.planes[node, dim]
    return middle
