"""Colours for the nodes such that the corners of each cell differ."""

import numpy as np

from fem2relu.errors import LimitError
from fem2relu.support.arrays import Ints
from fem2relu.support.jit import kernel
from fem2relu.support.ragged import Ragged

MAX_COLOURS = 62


def node_colours(edges: Ints, nodes: int) -> Ints:
    """Brélaz's rule: always colour a node whose neighbours show the most colours, with the first that is free.

    That takes d + 1 colours on grids, and on unstructured meshes about 5 in 2D and 9 in 3D.
    """
    ends = Ragged.rows(edges.reshape(-1, 1)).transposed(nodes)
    neighbours = Ragged(ends.starts, edges.ravel().astype(np.int32)[ends.items ^ 1])
    colours, seen = np.full(nodes, -1), np.zeros(nodes, np.int64)
    saturation, tops = np.zeros(nodes, np.int32), np.full(MAX_COLOURS + 2, -1)
    entries = np.empty((len(edges), 2), np.int32)
    if not _colour(neighbours, np.argsort(-neighbours.sizes, kind="stable"), colours, seen, saturation, tops, entries):
        raise LimitError(f"The mesh needs more than {MAX_COLOURS} colours. Remesh with fewer cells around each node.")
    return colours


@kernel
def _colour(
    neighbours: Ragged, starts: Ints, colours: Ints, seen: Ints, saturation: Ints, tops: Ints, entries: Ints
) -> bool:
    """Each saturation has a stack, linked through `entries` as (node, next). Stale entries are skipped."""
    used = 0
    for node in starts:
        level = 1
        while level:
            if colours[node] < 0:
                colour = 0
                while seen[node] >> colour & 1:
                    colour += 1
                if colour >= MAX_COLOURS:
                    return False
                colours[node] = colour
                for k in range(neighbours.starts[node], neighbours.starts[node + 1]):
                    other = neighbours.items[k]
                    if colours[other] < 0 and not seen[other] >> colour & 1:
                        seen[other] |= 1 << colour
                        saturation[other] += 1
                        entries[used, 0], entries[used, 1] = other, tops[saturation[other]]
                        tops[saturation[other]], used, level = used, used + 1, max(level, saturation[other])
            while level and tops[level] < 0:
                level -= 1
            if level:
                node, tops[level] = entries[tops[level], 0], entries[tops[level], 1]
    return True
