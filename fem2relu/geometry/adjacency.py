"""The cell across each facet, in linear time. Every mesh needs this, so it has a kernel of its own.

For faces of any size, and to number them, see `topology.FaceTable`.
"""

from typing import NamedTuple

import numpy as np

from fem2relu.support.arrays import Floats, Ints
from fem2relu.support.jit import StaticDim, inlined, kernel
from fem2relu.support.ragged import Ragged

# The columns of the hash table. A row is a facet: its lowest node, its key, a cell at it and that cell's other corner.
_NODE, _KEY, _CELL, _CORNER = range(4)
# With this many rows for each facet that one node can have, a search of the table seldom passes a taken row.
_ROWS_PER_FACET = 4
# A key's row is taken from its middle bits, which depend on more bits of a product than the lowest do.
_SKIPPED_BITS = 20


class Adjacency(NamedTuple):
    """Which cells share a facet."""

    #: (cells, d + 1) int32: the cell across the facet opposite each corner, or −1.
    neighbours: Ints
    #: (2,): two cells that lie on the same side of a facet that they share, or (−1, −1) as in every valid mesh.
    clash: Ints


def match_facets(cells: Ints, maps: Floats, stars: Ragged) -> Adjacency:
    """The adjacency of `cells` (cells, d + 1), from their barycentric maps and the list of cells at each node."""
    dim = cells.shape[1] - 1
    adjacency = Adjacency(np.full(cells.shape, -1, np.int32), np.full(2, -1))
    most_facets = dim * int(stars.sizes.max())
    num_rows = 1 << (_ROWS_PER_FACET * most_facets).bit_length()
    _match_facets(cells, maps, stars, np.full((num_rows, 4), -1), adjacency, (0,) * dim)
    return adjacency


@kernel
def _match_facets(
    cells: Ints, maps: Floats, stars: Ragged, table: Ints, adjacency: Adjacency, static_dim: StaticDim
) -> None:
    """Fill in `adjacency` node by node, by pairing the facets whose lowest node it is.

    A facet's key is the sum of its scrambled nodes. The hash `table` has a power of two of rows. Those of earlier nodes
    count as free, so it is never cleared, and it stays small enough for the cache.
    """
    dim = len(static_dim)
    last_row = len(table) - 1
    for node in range(len(stars.starts) - 1):
        for n in range(stars.starts[node], stars.starts[node + 1]):
            cell = stars.items[n]
            cell_key = 0
            num_lower = 0
            lower_corner = 0
            for k in range(dim + 1):
                cell_key += scrambled(cells[cell, k])
                is_lower = cells[cell, k] < node
                num_lower += is_lower
                lower_corner = k if is_lower else lower_corner
            # The facet must leave out every lower node: any facet at `node` if there is none, and else just one.
            if num_lower > 1:
                continue
            corners_end = lower_corner + 1 if num_lower else dim + 1
            for corner in range(lower_corner, corners_end):
                if cells[cell, corner] == node:
                    continue
                key = cell_key - scrambled(cells[cell, corner])
                row = (key >> _SKIPPED_BITS) & last_row
                while table[row, _NODE] == node and table[row, _KEY] != key:
                    row = (row + 1) & last_row
                if table[row, _NODE] == node:
                    _join(maps, table[row, _CELL], table[row, _CORNER], cell, corner, adjacency, static_dim)
                else:
                    table[row, _NODE] = node
                    table[row, _KEY] = key
                    table[row, _CELL] = cell
                    table[row, _CORNER] = corner


@inlined
def _join(
    maps: Floats, first: int, first_corner: int, cell: int, corner: int, adjacency: Adjacency, static_dim: StaticDim
) -> None:
    """Make `cell` and `first` neighbours across the facet opposite these corners, or note that `cell` clashes."""
    neighbours, clash = adjacency
    # Each gradient is a normal of the facet that points into its own cell.
    alignment = 0.0
    for j in range(len(static_dim)):
        alignment += maps[cell, corner, j] * maps[first, first_corner, j]
    if alignment > 0:
        clash[0] = first
        clash[1] = cell
    elif neighbours[first, first_corner] >= 0:
        clash[0] = neighbours[first, first_corner]
        clash[1] = cell
    else:
        neighbours[cell, corner] = first
        neighbours[first, first_corner] = cell


@inlined
def scrambled(node: int) -> int:
    """64 well-mixed bits. Two different facets at one node have equal sums of these about once in 2^64."""
    # A product with a large odd number carries low bits upward, and a shift brings high bits down again.
    bits = (np.int64(node) + 1) * 0x2545F4914F6CDD1D
    bits = (bits ^ (bits >> 32)) * 0x5851F42D4C957F2D
    return int(bits ^ (bits >> 29))
