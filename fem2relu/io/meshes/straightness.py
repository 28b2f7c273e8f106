"""Whether simplices with more nodes than corners are straight, and where in them those nodes lie.

From degree 3, solvers space the nodes of a straight cell unevenly, as at the Gauss-Lobatto points, and a value belongs
to the place where its node really is. At degree 2 every such layout has the middles of the edges. A node that is moved
along its edge there, as at a crack tip, bends the cell's own coordinates, so that cell counts as curved.
"""

from math import comb
from typing import NamedTuple

import numpy as np

from fem2relu.geometry.barycentric import barycentric_maps
from fem2relu.geometry.cell_blocks import CellBlock
from fem2relu.geometry.reference_cells import reference_nodes, simplex_degree
from fem2relu.io.contents.rounding import Rounding
from fem2relu.support.arrays import Bools, Floats, Ints, batches

# A node that is off its place by less than this share of its cell is always in place; by more than that, never.
# The Gauss-Lobatto nodes of degree 3 are 0.057 of an edge away from the even ones.
_ALWAYS_IN_PLACE = 1e-8
_NEVER_IN_PLACE = 0.05
# A node was computed from the corners, which takes some roundings of their type for each of the two that are compared.
_OPERATIONS = 4


class NodeLayout(NamedTuple):
    """How the nodes lie in the simplices of one block."""

    #: (cells,): marks the cells that are not straight.
    curved: Bools
    #: Whether every cell is straight, with evenly spaced nodes.
    is_even: bool


def node_layout(points: Floats, simplices: CellBlock, rounding: Rounding) -> NodeLayout:
    """The layout of simplices whose nodes are in the order of `reference_nodes`, within the rounding of `points`."""
    corner_count = simplices.dim + 1
    curved = np.zeros(len(simplices.ids), bool)
    degree = simplex_degree(simplices.shape, simplices.size) or 1
    if degree == 1:
        return NodeLayout(curved, is_even=True)
    weights = reference_nodes(simplices.shape, simplices.size)[corner_count:]
    rounding = rounding._replace(epsilon=_OPERATIONS * rounding.epsilon)
    is_even = True
    for batch in batches(len(curved), simplices.size):
        nodes = points[simplices.nodes[batch].T]  # (nodes, cells, d)
        coordinate_size = abs(nodes[:corner_count]).max(axis=0).max(axis=1)
        nodes -= nodes[0].copy()
        corners = nodes[:corner_count]
        cell_size = abs(corners).max(axis=0).max(axis=1)
        # Both the node and the corners that place it were rounded.
        slack = np.clip(2 * rounding.error(coordinate_size), _ALWAYS_IN_PLACE * cell_size, _NEVER_IN_PLACE * cell_size)
        deviation = abs(nodes[corner_count:] - np.tensordot(weights, corners, 1)).max(axis=0).max(axis=1)
        uneven = deviation > slack
        curved[batch] = uneven
        is_even = is_even and not uneven.any()
        if degree > 2 and uneven.any():
            curved[batch][uneven] = ~_is_straight(points, simplices.nodes[batch][uneven], degree, slack[uneven])
    return NodeLayout(curved, is_even)


def _is_straight(points: Floats, cells: Ints, degree: int, slack: Floats) -> Bools:
    """(cells,): marks those that hold all of their nodes, and as many on each facet as the degree asks for.

    `slack` (cells,) is how far a node may be off along each axis.
    """
    dim = points.shape[1]
    gradients, places = _gradients_and_places(points, cells)
    tolerances = slack[:, None] * abs(gradients).sum(axis=2)
    rising = np.sort(places, axis=1)
    nodes_on_facet = comb(degree + dim - 1, dim - 1)
    return ((rising[:, 0] >= -tolerances) & (rising[:, nodes_on_facet - 1] <= tolerances)).all(axis=1)


def node_places(points: Floats, cells: Ints) -> Floats:
    """(cells, size, d + 1): the barycentric coordinates of the nodes `cells` (cells, size) in their own simplex."""
    _, places = _gradients_and_places(points, cells)
    return places


def _gradients_and_places(points: Floats, cells: Ints) -> tuple[Floats, Floats]:
    """The gradients (cells, d + 1, d) of the barycentric coordinates, and `node_places`. A flat cell gives NaN."""
    corner_count = points.shape[1] + 1
    maps, _ = barycentric_maps(points, np.ascontiguousarray(cells[:, :corner_count]))
    gradients = np.where(np.isfinite(maps[:, :-1]), maps[:, :-1], np.nan)
    places = (points[cells] - points[cells[:, :1]]) @ gradients.swapaxes(1, 2)
    places[..., 0] += 1
    return gradients, places
