"""Cells of any shape, and their sides, as pieces that are small enough to be drawn flat."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fem2relu.geometry.mapped_cells import MappedCells
from fem2relu.geometry.topology import first_equal
from fem2relu.geometry.unit_box import box_grid, face_points
from fem2relu.support.arrays import Bools, Floats, Ints

# A piece spans at most this share of the mesh, which is about three dots of a picture.
_PIECE_SHARE = 1 / 160
# A side is on the boundary if no other cell is within this share of that cell from its centre.
_TOUCHING = 1e-4
# The corners of the unit box of each dimension, in the order in which one walks round it.
_ROUND_THE_BOX = {1: [0, 1], 2: [0, 1, 3, 2]}


class Tiles(NamedTuple):
    """n segments or quads that cover some lines or surfaces. A quad may have collapsed to a triangle."""

    #: (n, 2 or 4, d), in the order in which one walks round each.
    corners: Floats
    #: (n, d): a point in the middle of each, on the true cell.
    centres: Floats


def cell_tiles(mapped: MappedCells) -> Tiles:
    """Tiles for the cells of a surface or of lines."""
    corners, centres = [], []
    for cells, box in _subdivisions(mapped, np.arange(mapped.num_cells), mapped.cell_dim):
        corners.append(_positions(mapped, cells[:, None, None], box).reshape(-1, box.shape[1], mapped.dim))
        centres.append(_positions(mapped, cells[:, None], box.mean(axis=1)).reshape(-1, mapped.dim))
    return Tiles(np.concatenate(corners), np.concatenate(centres))


def side_tiles(mapped: MappedCells, is_wanted: Bools) -> Floats:
    """(n, 2 or 4, d): the corners of tiles for the sides that `is_wanted`, (cells, 2m), marks. m is 2 or 3."""
    corners = [np.empty((0, 2 ** (mapped.cell_dim - 1), mapped.dim))]
    for side in range(2 * mapped.cell_dim):
        for cells, box in _subdivisions(mapped, np.flatnonzero(is_wanted[:, side]), mapped.cell_dim - 1):
            on_side = np.insert(box, side // 2, side % 2, axis=2)
            corners.append(_positions(mapped, cells[:, None, None], on_side).reshape(-1, *corners[0].shape[1:]))
    return np.concatenate(corners)


def distinct_sides(mapped: MappedCells, cells: Ints) -> Bools:
    """(all cells, 2m): marks the sides of `cells`, with one of any two that have the same corners."""
    is_marked = np.zeros_like(mapped.has_side)
    corners = mapped.box_corners[cells][:, face_points(2, mapped.cell_dim)]
    originals = first_equal(np.sort(corners, axis=2).reshape(-1, corners.shape[2]))
    is_marked[cells] = (originals == np.arange(len(originals))).reshape(corners.shape[:2])
    return is_marked & mapped.has_side


def boundary_sides(mapped: MappedCells, cells: Ints) -> Bools:
    """(all cells, 2m): marks the sides of `cells` that no other cell lies against, even with hanging nodes."""
    is_marked = np.zeros_like(mapped.has_side)
    is_marked[cells] = mapped.is_open[cells]
    owners, sides = np.nonzero(is_marked)
    centres = box_grid(2, mapped.cell_dim)[face_points(2, mapped.cell_dim)].mean(axis=1)
    for met in mapped.encounters(_positions(mapped, owners, centres[sides]), slack=_TOUCHING, besides=owners):
        is_marked[owners[met.rows], sides[met.rows]] = False
    return is_marked


def _subdivisions(mapped: MappedCells, cells: Ints, dim: int) -> Iterator[tuple[Ints, Floats]]:
    """Groups of `cells` of about one size, each with the corners (tiles, 2^dim, dim) of tiles of the unit box."""
    low, high = mapped.bounds
    halvings = np.log2(mapped.sizes[cells] / (_PIECE_SHARE * np.linalg.norm(high - low))).round().clip(min=0)
    for count in np.unique(halvings):
        along_axis = 2 ** int(count)
        first_corners = np.indices((along_axis,) * dim).reshape(dim, -1).T
        yield cells[halvings == count], (first_corners[:, None] + box_grid(2, dim)[_ROUND_THE_BOX[dim]]) / along_axis


def _positions(mapped: MappedCells, cells: Ints, box: Floats) -> Floats:
    """(n, d): the points with the coordinates `box`, (..., m), in the unit boxes of `cells`. The two broadcast."""
    shape = np.broadcast_shapes(cells.shape, box.shape[:-1])
    every_box = np.broadcast_to(box, (*shape, mapped.cell_dim)).reshape(-1, mapped.cell_dim)
    return mapped.positions(mapped.from_box(np.broadcast_to(cells, shape).ravel(), every_box))
