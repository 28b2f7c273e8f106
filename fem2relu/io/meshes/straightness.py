"""Which simplices are curved, and which have no volume, as far as the stored coordinates can tell."""

from itertools import combinations

import numpy as np

from fem2relu.fem.validation import FLAT
from fem2relu.geometry.barycentric import barycentric_maps, steepness
from fem2relu.io.meshes.cells import reference_nodes
from fem2relu.io.meshes.contents import CellBlock
from fem2relu.support.arrays import EPS, Bools, Floats, Ints

_CHUNK = 1 << 16


def curved_cells(points: Floats, block: CellBlock, precision: float) -> Bools:
    """Marks the cells with a node off its even place by more than 1e-8 of the cell, or than rounding explains."""
    curved, corners = np.zeros(len(block.ids), bool), block.dim + 1
    weights = reference_nodes(block.shape, block.nodes.shape[1])[corners:]
    for start in range(0, len(curved) if len(weights) else 0, _CHUNK):
        x = points[block.nodes[start : start + _CHUNK].T]
        reach = abs(x[0]).max(axis=1)
        x -= x[0].copy()
        size = abs(x[:corners]).max(axis=0).max(axis=1)
        off = abs(x[corners:] - np.tensordot(weights, x[:corners], 1)).max(axis=0).max(axis=1)
        curved[start : start + _CHUNK] = off > np.clip(2 * precision * (reach + size), 1e-8 * size, 1e-3 * size)
    return curved


def flat_cells(points: Floats, cells: Ints, precision: float) -> Bools:
    """Marks the cells that `Mesh` calls flat, and those whose corners are in line within the stored precision.

    A thin cell of a boundary layer has a short edge. It is never taken for one whose corners are in line.
    """
    flat, reach = np.zeros(len(cells), bool), abs(points).max()
    for start in range(0, len(cells), _CHUNK):
        some = cells[start : start + _CHUNK]
        maps = barycentric_maps(points, some)[0]
        steep = steepness(maps)
        suspects = np.flatnonzero(~(steep < FLAT / (precision * max(reach, 1e-200))))
        x = points[some[suspects].T]
        shortest = np.min([np.linalg.norm(a - b, axis=1) for a, b in combinations(x, 2)], axis=0)
        with np.errstate(invalid="ignore"):
            blur = np.einsum("ckj,cj->ck", abs(maps[suspects, :-1]), abs(x).max(axis=0)).max(axis=1)
            in_line = (precision * blur > 0.5) & (steep[suspects] * shortest > 1e3)
        flat[start + suspects] = ~(EPS * blur < FLAT) | in_line
    return flat
