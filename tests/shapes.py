"""Meshes for tests, as (points, cells), and points in them. Shares no code with the product."""

from itertools import permutations
from pathlib import Path

import numpy as np
from scipy.spatial import Delaunay

MESHES = Path(__file__).parents[1] / "meshes"
PUBLIC = Path(__file__).parents[2] / "shared" / "meshes" / "public"


def voxels(mask):
    """d! simplices for each filled box of a d-dimensional mask."""
    mask = np.asarray(mask, bool)
    d = mask.ndim
    steps = np.eye(d, dtype=int)
    paths = np.array([np.vstack([0 * steps[0], np.cumsum(steps[list(s)], 0)]) for s in permutations(range(d))])
    corners = (np.argwhere(mask)[:, None, None] + paths).reshape(-1, d)
    shape = np.add(mask.shape, 1)
    used, cells = np.unique(np.ravel_multi_index(corners.T, shape), return_inverse=True)
    return np.column_stack(np.unravel_index(used, shape)).astype(float), cells.reshape(-1, d + 1)


def grid(n, d=2):
    """The unit cube with n boxes along each axis."""
    points, cells = voxels(np.ones((n,) * d))
    return points / n, cells


def delaunay(n, d=2, seed=0):
    points = np.random.default_rng(seed).random((n, d))
    if d == 1:
        order = np.argsort(points[:, 0])
        return points, np.column_stack([order[:-1], order[1:]])
    return points, Delaunay(points).simplices


def without(points, cells, drop):
    """The mesh less the cells that `drop` marks, and less the nodes that only they used."""
    used, inverse = np.unique(cells[~drop], return_inverse=True)
    return points[used], inverse.reshape(-1, cells.shape[1])


def lshape(n, d=2, seed=0):
    """(−1, 1)^d less its positive quadrant, 2n boxes wide, with its inner nodes moved at random."""
    mask = np.ones((2 * n,) * d, bool)
    mask[(slice(n, None),) * d] = False
    points, cells = voxels(mask)
    points = points / n - 1
    inner = (abs(points) < 1).all(1) & (points < 0).any(1)
    return points + inner[:, None] * np.random.default_rng(seed).uniform(-0.15, 0.15, points.shape) / n, cells


def sample(points, cells, n, rng, among=None):
    """Points inside cells, on faces and at corners: their places, their cells and their barycentric coordinates."""
    chosen = rng.integers(len(cells), size=n) if among is None else rng.choice(among, n)
    weights = rng.dirichlet(np.ones(cells.shape[1]), n) * (rng.random((n, cells.shape[1])) > 0.25)
    weights[weights.sum(1) == 0, 0] = 1
    weights /= weights.sum(1, keepdims=True)
    return np.einsum("nk,nkd->nd", weights, points[cells[chosen]]), chosen, weights
