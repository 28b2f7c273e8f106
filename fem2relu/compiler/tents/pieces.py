"""Pieces of cells. Each is an image of the unit box with the field on it, so its halves are of the same kind."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fem2relu.fem.cell_expansion import CellExpansion
from fem2relu.geometry.elements import Element
from fem2relu.geometry.unit_box import box_grid, grid_count, resampling, restriction, steps_along
from fem2relu.support.arrays import Bools, Floats, Ints

# So many numbers of a batch's maps and fields, which become some hundred times as many while it is fitted.
_NUMBERS_PER_BATCH = 1 << 17


class Pieces(NamedTuple):
    """c pieces of dimension m in a space of dimension d. Their sides are the faces of the unit box."""

    #: (c,): the cell that each is, or was cut from.
    cells: Ints
    #: (c, d) and (c, d, points): a point near each, and its map on a grid of the box, measured from that point.
    anchors: Floats
    maps: Floats
    #: (c, k, points): the field on another grid.
    fields: Floats
    #: (c, 2m) twice, as in `MappedCells`.
    has_side: Bools
    is_open: Bools
    #: (c, m, d): a matrix that takes the whole cell to about the unit box.
    metrics: Floats

    @classmethod
    def of(cls, u: CellExpansion, block: int, rows: Ints, offsets: Floats, scales: Floats) -> "Pieces":
        """Some cells of one block, whole, with the field (u − offsets) / scales."""
        mapped = u.mapped
        cells = mapped.starts[block] + rows
        anchors, nodes = mapped.local_nodes(block, rows)
        maps = _on_own_grid(nodes, mapped.elements[block])
        fields = _on_own_grid((u.cell_values[block][rows] - offsets) / scales, u.elements[block])
        metrics = mean_frames(maps, mapped.cell_dim)[:, : mapped.cell_dim]
        return cls(cells, anchors, maps, fields, mapped.has_side[cells], mapped.is_open[cells], metrics)

    @property
    def dim(self) -> int:
        return self.metrics.shape[1]

    def take(self, rows: Ints | Bools | slice) -> "Pieces":
        """Some of the pieces."""
        return Pieces._make(array[rows] for array in self)

    def in_batches(self) -> Iterator["Pieces"]:
        """The pieces, as many at a time as `batch_size` allows."""
        size = batch_size(self.maps.shape[1] + self.fields.shape[1], max(self.maps.shape[2], self.fields.shape[2]))
        return (self.take(slice(start, start + size)) for start in range(0, len(self.cells), size))

    def steepness(self) -> Floats:
        """(c, k): about the most that each component of the field changes for a unit of length, for whole cells."""
        points = grid_count(self.fields, self.dim)
        total = np.zeros(self.fields.shape[:2])
        if points == 1:
            return total
        for axis in range(self.dim):
            lengths = steps_along(box_grid(points, self.dim)[:, axis], self.dim, axis)
            slopes = abs(steps_along(self.fields, self.dim, axis) / lengths).max(axis=2)
            total += slopes * np.linalg.norm(self.metrics[:, axis], axis=1)[:, None]
        return total

    def halved(self) -> "Pieces":
        """Both halves of each piece, across the axis along which it is longest as a share of its cell.

        So whole cells are cut along each axis in turn, and the apex of a pyramid is cut off again and again.
        """
        in_cell = self.metrics @ self.maps
        lengths = [np.linalg.norm(steps_along(in_cell, self.dim, axis), axis=1).max(axis=1) for axis in range(self.dim)]
        axes = np.argmax(lengths, axis=0)
        halves = [self.take(axes == axis)._half(axis, half) for axis in range(self.dim) for half in (0, 1)]
        return Pieces(*map(np.concatenate, zip(*halves, strict=True)))

    def _half(self, axis: int, half: int) -> "Pieces":
        maps, fields = (
            values @ restriction(grid_count(values, self.dim), self.dim, axis, half)
            for values in (self.maps, self.fields)
        )
        is_cut = np.arange(2 * self.dim) == 2 * axis + 1 - half
        return self._replace(maps=maps, fields=fields, has_side=self.has_side | is_cut, is_open=self.is_open & ~is_cut)


def _on_own_grid(nodal_values: Floats, element: Element) -> Floats:
    """(c, k, points): functions with `nodal_values`, (c, nodes, k), on the smallest grid that determines them."""
    return np.tensordot(nodal_values, element.on_grid(element.order + 1), (1, 0))


def batch_size(functions: int, points: int) -> int:
    """How many pieces to fit at once, if each has this many coordinates and components on grids of this many points."""
    return 1 + _NUMBERS_PER_BATCH // (functions * points)


def mean_frames(maps: Floats, dim: int) -> Floats:
    """(c, d, d): the inverse of each piece's mean edges, which are completed by normals as long as the shortest."""
    signs = resampling(grid_count(maps, dim), 2, dim) @ (2 * box_grid(2, dim) - 1)
    edges = np.tensordot(maps, signs / 2 ** (dim - 1), 1)
    if dim < maps.shape[1]:
        orthonormal, triangle = np.linalg.qr(edges, mode="complete")
        heights = abs(np.diagonal(triangle, axis1=1, axis2=2)).min(axis=1)
        edges = np.concatenate([edges, orthonormal[:, :, dim:] * heights[:, None, None]], axis=2)
    return np.linalg.inv(edges)
