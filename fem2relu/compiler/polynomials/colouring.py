"""Colours for the nodes such that the corners of each cell differ."""

from typing import NamedTuple

import numpy as np

from fem2relu.errors import LimitError
from fem2relu.support.arrays import Ints
from fem2relu.support.jit import kernel
from fem2relu.support.ragged import Ragged

#: A set of colours, in rising order.
Colours = tuple[int, ...]

# A set of colours is also held as the bits of an int64. The search for a free colour reads one bit past the last, and
# must stay clear of the sign.
MAX_COLOURS = 62


class _SaturationStacks(NamedTuple):
    """For each saturation, a stack of the nodes that reached it. The stacks are linked lists in one pool of entries."""

    #: (saturations,): the top entry of each stack, or −1.
    tops: Ints
    #: (entries,): the node of each entry.
    nodes: Ints
    #: (entries,): the entry below it in its stack, or −1.
    below: Ints


def node_colours(edges: Ints, num_nodes: int) -> Ints:
    """(nodes,): a colour from 0 up for each node, such that the two ends of each of `edges` (e, 2) differ.

    The saturation of a node is the number of colours among its neighbours. Brélaz's rule takes a node of the highest
    saturation next, and gives it the first free colour. That needs d + 1 colours on grids, and on unstructured meshes
    about 5 in 2D and 9 in 3D.
    """
    neighbours = _neighbours(edges, num_nodes)
    seeds = np.argsort(-neighbours.sizes, kind="stable")
    colours = np.full(num_nodes, -1)
    seen = np.zeros(num_nodes, np.int64)
    saturations = np.zeros(num_nodes, np.int32)
    # An edge pushes at most one entry, when the first of its ends is coloured.
    stacks = _SaturationStacks(
        tops=np.full(MAX_COLOURS + 1, -1), nodes=np.empty(len(edges), np.int32), below=np.empty(len(edges), np.int32)
    )
    if not _colour_by_saturation(neighbours, seeds, colours, seen, saturations, stacks):
        raise LimitError(f"The mesh needs more than {MAX_COLOURS} colours. Remesh with fewer cells around each node.")
    return colours


def colour_sets(colours: Ints) -> tuple[list[Colours], Ints]:
    """The distinct sets among rows (n, k) of different colours, and (n,) the number of each row's set.

    [[2, 0], [1, 0], [0, 2]] gives [(0, 1), (0, 2)] and [1, 0, 1].
    """
    masks, set_of_row = np.unique((1 << colours).sum(axis=1), return_inverse=True)
    return [_colours_in(mask) for mask in masks.tolist()], set_of_row


def _colours_in(mask: int) -> Colours:
    return tuple(colour for colour in range(mask.bit_length()) if mask >> colour & 1)


def _neighbours(edges: Ints, num_nodes: int) -> Ragged:
    """For each node, the nodes that share an edge with it."""
    ends = edges.ravel().astype(np.int32)
    ends_at_node = Ragged.rows(ends[:, None]).transposed(num_nodes)
    # Edge e has the ends 2e and 2e + 1, so flipping the last bit of one gives the other.
    return Ragged(ends_at_node.starts, ends[ends_at_node.items ^ 1])


@kernel
def _colour_by_saturation(
    neighbours: Ragged, seeds: Ints, colours: Ints, seen: Ints, saturations: Ints, stacks: _SaturationStacks
) -> bool:
    """Fill in `colours`, which comes as −1. Return whether MAX_COLOURS were enough.

    Each connected piece starts from the first of its nodes in `seeds`. Bit a of seen[node] says that a neighbour has
    colour a. A node is pushed each time that its saturation rises; its older entries stay, and are skipped later.
    """
    pushed = 0
    for node in seeds:
        # No stack above this saturation holds an entry.
        highest = 1
        while True:
            if colours[node] < 0:
                colour = 0
                while seen[node] >> colour & 1:
                    colour += 1
                if colour >= MAX_COLOURS:
                    return False
                colours[node] = colour

                for k in range(neighbours.starts[node], neighbours.starts[node + 1]):
                    neighbour = neighbours.items[k]
                    if colours[neighbour] >= 0 or seen[neighbour] >> colour & 1:
                        continue
                    seen[neighbour] |= 1 << colour
                    saturations[neighbour] += 1
                    saturation = saturations[neighbour]
                    stacks.nodes[pushed] = neighbour
                    stacks.below[pushed] = stacks.tops[saturation]
                    stacks.tops[saturation] = pushed
                    pushed += 1
                    highest = max(highest, saturation)

            while highest > 0 and stacks.tops[highest] < 0:
                highest -= 1
            if highest == 0:
                break
            top = stacks.tops[highest]
            node = stacks.nodes[top]
            stacks.tops[highest] = stacks.below[top]
    return True
