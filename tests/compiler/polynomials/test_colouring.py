"""Colours of nodes, checked on the edges themselves."""

from itertools import combinations

import numpy as np
import pytest
import shapes

from fem2relu.compiler.polynomials.colouring import MAX_COLOURS, node_colours
from fem2relu.errors import LimitError


@pytest.mark.parametrize(
    ("arrays", "most"),
    [(shapes.grid(9), 3), (shapes.grid(4, 3), 4), (shapes.delaunay(2000), 6), (shapes.delaunay(300, 3), 10)],
)
def test_corners_differ_in_few_colours(arrays, most):
    points, cells = arrays
    edges = np.unique(np.sort(np.vstack([cells[:, pair] for pair in combinations(range(cells.shape[1]), 2)])), axis=0)
    colours = node_colours(edges, len(points))
    assert (colours[edges[:, 0]] != colours[edges[:, 1]]).all()
    assert 0 <= colours.min() <= colours.max() < most


def test_a_complete_graph_needs_a_colour_for_each_node_up_to_the_limit():
    def complete(nodes):
        return node_colours(np.array(list(combinations(range(nodes), 2))), nodes)

    assert sorted(complete(MAX_COLOURS)) == list(range(MAX_COLOURS))
    with pytest.raises(LimitError, match="colours"):
        complete(MAX_COLOURS + 1)
