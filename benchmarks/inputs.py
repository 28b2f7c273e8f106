"""Meshes and points for the benchmarks."""

from functools import cache

import numpy as np
import shapes

import fem2relu as f2r


@cache
def delaunay(nodes, dim=2):
    return shapes.delaunay(nodes, dim, seed=7)


def perforated(nodes):
    """A Delaunay mesh of the unit square with 25 round holes, which take a third of it."""
    points, cells = delaunay(nodes)
    return shapes.without(points, cells, np.linalg.norm(points[cells].mean(1) % 0.2 - 0.1, axis=1) < 0.065)


def channel(boxes):
    """A grid five times as long as wide, whose cells get 5,000 times thinner toward both long walls."""
    points, cells = shapes.grid(boxes)
    return np.column_stack([10 * points[:, 0], np.tanh(10 * points[:, 1] - 5)]), cells


def random_voxels(boxes):
    return shapes.voxels(np.random.default_rng(7).random((boxes,) * 3) < 0.6)


def function(points, cells):
    return f2r.FEFunction(f2r.Mesh(points, cells), np.random.default_rng(7).uniform(-1, 1, len(points)))


def in_cells(points, cells, count):
    """Points in random order that follow the cells: each cell is as likely as any other."""
    rng = np.random.default_rng(8)
    weights = rng.dirichlet(np.ones(cells.shape[1]), count)
    return np.einsum("nk,nkd->nd", weights, points[cells[rng.integers(len(cells), size=count)]])


def raster(side):
    return np.indices((side, side)).reshape(2, -1).T / (side - 1.0)


def warm_up():
    """Load every kernel, so that no timing holds numba's."""
    for mesh in delaunay(1100), delaunay(1100, 3), shapes.grid(4), shapes.grid(2, 3), random_voxels(4):
        u = function(*mesh)
        net = f2r.compile(u)
        f2r.verify(net, u)
        net.gradient(mesh[0])
