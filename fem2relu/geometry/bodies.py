"""The connected pieces of a mesh."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from fem2relu.arrays import Ints


def joined_nodes(cells: Ints, nodes: int) -> tuple[int, Ints]:
    """The number of pieces that share no node, and the piece of each node."""
    # Joining each corner to its cell's first one connects exactly the nodes of one piece.
    links = np.ones(cells.size, bool), (cells.ravel(), np.repeat(cells[:, 0], cells.shape[1]))
    return connected_components(sparse.coo_array(links, shape=(nodes, nodes)), directed=False)
