"""Slow references that share no code with the product."""

import numpy as np


def barycentric(points, cells, x):
    """The coordinates of x[i] in cells[i], by numpy.linalg."""
    corners = points[cells]
    rest = np.linalg.solve((corners[:, 1:] - corners[:, :1]).swapaxes(1, 2), (x - corners[:, 0])[..., None])[..., 0]
    return np.column_stack([1 - rest.sum(1), rest])


def cell_gradients(points, cells, values):
    corners = points[cells]
    rises = values[cells[:, 1:]] - values[cells[:, :1]]
    return np.linalg.solve(corners[:, 1:] - corners[:, :1], rises[..., None])[..., 0]


def depth_in_cells(points, cells, x):
    """(points, cells): the least barycentric coordinate of each point in each cell."""
    return np.array([barycentric(points, cells, np.tile(point, (len(cells), 1))).min(1) for point in x])


def scipy_pass(layers, x):
    """A ReLU network, straight from its matrices."""
    values = x.T
    for weight, bias, *_ in layers[:-1]:
        values = np.maximum(weight @ values + bias[:, None], 0)
    return (layers[-1][0] @ values + layers[-1][1][:, None]).T
