"""Meshes for tests, as (points, cells), and points in them. Shares no code with the product."""

import csv
import os
from itertools import permutations
from pathlib import Path

import numpy as np
from scipy.spatial import Delaunay

MESHES = Path(__file__).parents[1] / "meshes"
#: A folder of meshes from other projects, with a table index.tsv of what they hold. None if there is no such folder.
PUBLIC = Path(folder) if (folder := os.environ.get("FEM2RELU_PUBLIC_MESHES")) else None
WITHOUT_PUBLIC = "set FEM2RELU_PUBLIC_MESHES to a folder of public meshes"


def public_index():
    """The rows of the table of public meshes, as dicts."""
    if PUBLIC is None:
        return []
    with (PUBLIC / "index.tsv").open(encoding="utf-8") as table:
        return list(csv.DictReader(table, delimiter="\t"))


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


def _mask(shape, *boxes):
    mask = np.zeros(shape, bool)
    for box in boxes:
        mask[box] = True
    return mask


def two_bodies(gap=0.05, d=2):
    points, cells = grid(3, d)
    return np.vstack([points, 0.7 * points + np.eye(d)[0] * (1 + gap)]), np.vstack([cells, cells + len(points)])


def thin_slot(width=1e-3):
    points, cells = voxels(~_mask((7, 6), np.s_[3, 2:]))
    points[:, 0] = np.where(points[:, 0] > 3.5, points[:, 0] - 1 + width, points[:, 0])
    return points, cells


def star(spokes=200, seed=0):
    """One node with many cells, in a patch that is far from convex."""
    angles = np.arange(spokes) * 2 * np.pi / spokes
    radii = np.random.default_rng(seed).uniform(0.5, 1, spokes)
    ring = 1 + np.arange(spokes)
    points = np.vstack([[0, 0], radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])])
    return points, np.column_stack([0 * ring, ring, np.roll(ring, 1)])


def boundary_layer(first=1e-6, around=48, layers=16):
    """Most of a ring, with cells that thicken geometrically away from the inner wall."""
    points, cells = voxels(np.ones((around, layers)))
    radii = 1 + np.concatenate([[0], np.geomspace(first, 1, layers)])[points[:, 1].astype(int)]
    angles = points[:, 0] * 5 / around
    return radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)]), cells


def bent_sheet(thickness=1e-4):
    points, cells = voxels(np.ones((4, 4, 4)))
    return points * [1, 1, thickness] + np.sin(points[:, :1]) * [0, 0, 0.1], cells


def graded(n, smallest, seed=0):
    """A disc of about n nodes, in rings that shrink geometrically to the radius `smallest`."""
    rng = np.random.default_rng(seed)
    rings = int(np.sqrt(n * np.log(1 / smallest) / (2 * np.pi)))
    around = n // rings
    polar, cells = voxels(np.ones((rings - 1, around)))
    ring, spoke = polar.astype(int).T
    cells = (ring * around + spoke % around)[cells]
    ring, spoke = np.indices((rings, around)).reshape(2, -1) + rng.uniform(-0.2, 0.2, (2, rings * around))
    radii, angles = smallest ** (1 - ring / (rings - 1)), spoke * 2 * np.pi / around
    points = np.vstack([radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)]), [0, 0]])
    hub = np.column_stack([np.full(around, rings * around), np.arange(around), (np.arange(around) + 1) % around])
    return points, np.vstack([cells, hub])


#: Meshes that have broken one construction or another.
HARD = {
    "grid": lambda: grid(6),
    "3D grid": lambda: grid(3, 3),
    "structured L": lambda: voxels(~_mask((6, 6), np.s_[3:, 3:])),
    "structured U": lambda: voxels(~_mask((6, 6), np.s_[2:4, 2:])),
    "unstructured L": lambda: lshape(5),
    "Fichera corner": lambda: lshape(2, 3),
    "two bodies": two_bodies,
    "two bodies in 3D": lambda: two_bodies(d=3),
    "two intervals": lambda: two_bodies(d=1),
    "thin slot": thin_slot,
    "bow tie": lambda: (np.array([[0, 0], [1, -1], [1, 1], [-1, 1], [-1, -1.0]]), np.array([[0, 1, 2], [0, 3, 4]])),
    "chessboard": lambda: voxels(np.indices((5, 5)).sum(0) % 2),
    "crossed bricks": lambda: voxels(_mask((2, 2, 2), np.s_[:, 0, 0], np.s_[0, :, 1])),
    "random voxels": lambda: voxels(np.random.default_rng(1).random((4, 4, 4)) < 0.6),
    "node with 200 cells": star,
    "one triangle": lambda: (np.array([[0, 0], [1, 0.2], [0.1, 1]]), np.array([[0, 1, 2]])),
    "interval": lambda: delaunay(40, 1),
}
