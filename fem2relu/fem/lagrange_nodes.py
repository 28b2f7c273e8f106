"""The Lagrange nodes of a space with one degree in all cells: a point for each unknown, with the mesh's nodes first.

They are the points at which `interpolate` samples. Up to degree 4 they are evenly spaced on each face.
"""

import numpy as np

from fem2relu.fem import bernstein
from fem2relu.fem.space import Space
from fem2relu.support.arrays import Floats, Ints


def node_places(space: Space, points: Floats) -> Floats:
    """(space.size, d): the Lagrange nodes, if the mesh's nodes are at `points`."""
    places = np.empty((space.size, points.shape[1]))
    places[: len(points)] = points
    for modes in space.modes():
        corners = points[modes.nodes]
        on_face = bernstein.bubble_points(modes.nodes.shape[1], space.degree)
        # Measured from one corner, a node keeps a coordinate that all corners share, so tests with == work.
        places[modes.unknowns] = corners[:, :1] + on_face @ (corners - corners[:, :1])
    return places


def shapes_at_nodes(exponents: Ints) -> Floats:
    """(m, m): in row i, all shape functions at the Lagrange node of the i-th. `exponents` is as in `DegreeGroup`."""
    nodes = np.zeros(exponents.shape)
    for face in np.unique(exponents > 0, axis=0):
        rows = np.flatnonzero(((exponents > 0) == face).all(axis=1))
        nodes[np.ix_(rows, face)] = bernstein.bubble_points(int(face.sum()), int(exponents[rows[0]].sum()))
    return bernstein.basis(exponents, nodes).T


def coefficients_through(space: Space, values: Floats) -> Floats:
    """The coefficients of the function with these `values`, (space.size,) or (space.size, k), at the Lagrange nodes."""
    (group,) = space.degree_groups
    shapes = shapes_at_nodes(group.exponents)
    corners = (group.exponents > 0).sum(axis=1)
    coefficients = values.copy()
    # From the edges upward, each face's bubbles make up what its smaller faces leave.
    for size in range(2, corners.max() + 1):
        own, smaller = corners == size, corners < size
        unknowns = group.unknowns[:, own].T
        left = values[unknowns] - np.tensordot(shapes[own][:, smaller], coefficients[group.unknowns[:, smaller].T], 1)
        coefficients[unknowns] = np.linalg.solve(shapes[own][:, own], left.reshape(len(left), -1)).reshape(left.shape)
    return coefficients
