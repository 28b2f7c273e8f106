"""A chart: the geometry of the index. It has the cells of a mesh and of its margin, and boxes around its collar."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fem2relu.geometry.box_tree import BoxTree
from fem2relu.geometry.polytopes import Polytopes
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.network.tent_chart import SUPPORT
from fem2relu.support.arrays import EPS, Bools, Floats, Ints, offsets, right_inverse
from fem2relu.support.ragged import Ragged

_NO_LISTS = Ragged.empty(0)
# One tent takes over from the next within this share of a cell, or if the rounding is large, within so many clearances.
_RAMP_SHARE = 2.0**-28
_RAMP_CLEARANCES = 64


class Margin(NamedTuple):
    """The cells around a mesh on which the network continues its field."""

    mesh: SortedMesh
    #: As those of the chart, for the nodes of these cells.
    clearances: Floats
    #: The relative precision with which the coordinates of the chart's mesh were stored.
    precision: float


@dataclass(frozen=True, eq=False)
class Chart:
    """The index regions of one mesh of dimension m: its cells, those of its margin, its collar boxes, and any tents."""

    mesh: SortedMesh
    #: (boxes, 2m): lower, then upper bounds. Outside all cells, they cover all points at which a hat is not zero.
    collars: Floats
    #: The blocks of each index region. Cells are in the numbering of their sorted mesh.
    regions: Ragged
    #: (nodes,): how far into the cells at each node a point must lie, in barycentric coordinates, for rounding to
    #: leave no doubt about which neurons are on.
    clearances: Floats
    #: (A, b), of shapes (m, d) and (m,), if the network's input x lies at A x + b in the mesh.
    embedding: tuple[Floats, Floats] | None = None
    margin: Margin | None = None
    #: The tents that add the jumps of a field to its continuous part.
    tents: Polytopes | None = None

    @property
    def num_cells(self) -> int:
        """The number of index regions that are cells."""
        return self.regions.length - len(self.collars) - len(self.tents or ())

    @property
    def has_margin(self) -> bool:
        return self.margin is not None

    @property
    def clearance(self) -> float:
        """The largest clearance of any node of the mesh."""
        return float(self.clearances.max())

    @cached_property
    def collar_tree(self) -> BoxTree:
        """The tree that finds the collar boxes at a point."""
        return BoxTree.over(self.collars)

    def embedded(self, x: Floats) -> Floats:
        """(n, m): where the inputs x, (n, d), lie in the mesh."""
        if self.embedding is None:
            return x
        matrix, offset = self.embedding
        return x @ matrix.T + offset

    def find(self, x: Floats) -> tuple[Ints, Ints, Ragged]:
        """The one index region that holds each input, (n,), or −1. Then some rows of x, and all regions at those.

        Every row that lies in several index regions is among them.
        """
        in_mesh = self.embedded(x)
        cells, outside = self.mesh.find(in_mesh)
        if len(outside) and self.margin is not None:
            in_margin, beyond = self.margin.mesh.find(in_mesh.take(outside, axis=0))
            cells[outside] = in_margin + len(self.mesh.cells)
            outside = outside[beyond]
        boxes = _NO_LISTS
        if len(outside):
            cells[outside] = -1
            outside = self.collar_tree.worth_searching(in_mesh, outside)
            boxes = self.collar_tree.meeting(in_mesh.take(outside, axis=0)).shifted(self.num_cells)
        if self.tents is None:
            return cells, outside, boxes

        near = self.tents.tree.worth_searching(in_mesh, np.arange(len(x)))
        tents = self.tents.near(in_mesh.take(near, axis=0), SUPPORT).shifted(self.regions.length - len(self.tents))
        rows = np.union1d(outside, near[tents.sizes > 0])
        own_cells = Ragged.rows(cells[rows, None]).where(cells[rows] >= 0)
        return cells, rows, Ragged.joined([own_cells, _for_rows(boxes, outside, rows), _for_rows(tents, near, rows)])

    def contains(self, x: Floats, precision: float = EPS) -> Bools:
        """(n,): whether each input lies in the mesh, or in the margin and off the mesh only by its `precision`."""
        in_mesh = self.embedded(x)
        inside = self.mesh.locate(in_mesh) >= 0
        if self.margin is not None and (precision := max(precision, self.margin.precision)) > EPS:
            others = np.flatnonzero(~inside)
            others = others[self.margin.mesh.locate(in_mesh[others]) >= 0]
            inside[others] = self.mesh.nearest(in_mesh[others], precision) >= 0
        return inside

    def covers(self, x: Floats) -> Bools:
        """(n,): whether each input lies in the mesh or in its margin."""
        return self.locate(x) >= 0

    def locate(self, x: Floats) -> Ints:
        """(n,) int32: the cell that holds each input up to its rounding, or −1. Those of the mesh go first."""
        in_mesh = self.embedded(x)
        cells, outside = self.mesh.find(in_mesh)
        if len(outside) and self.margin is not None:
            outside = outside[cells[outside] < 0]
            in_margin = self.margin.mesh.locate(in_mesh.take(outside, axis=0))
            cells[outside] = np.where(in_margin < 0, -1, in_margin + len(self.mesh.cells))
        return cells

    def moved_inward(self, x: Floats) -> Floats:
        """(n, d): the inputs x, with those that lie on a face moved by the clearance into one adjacent cell.

        From the boundary of the mesh, they move into the mesh and not into its margin.
        """
        in_mesh = self.embedded(x)
        cells = self.mesh.locate(in_mesh)
        moved = self.mesh.moved_inward(in_mesh, cells, self.past_ramps(self.clearances))
        if self.margin is not None and len(others := np.flatnonzero(cells < 0)):
            margin, clearances, _ = self.margin
            moved[others] = margin.moved_inward(
                in_mesh[others], margin.locate(in_mesh[others]), self.past_ramps(clearances)
            )
        if self.embedding is None:
            return moved
        matrix, _ = self.embedding
        return x + (moved - in_mesh) @ right_inverse(matrix).T

    def past_ramps(self, clearances: Floats) -> Floats:
        """Clearances that also leave the ramp of any jump behind, whose slope is not that of the field."""
        return clearances if self.tents is None else np.maximum(_RAMP_SHARE, _RAMP_CLEARANCES * clearances)


def _for_rows(lists: Ragged, own_rows: Ints, rows: Ints) -> Ragged:
    """The lists of `own_rows` as those of the rising `rows`, which include all whose lists are not empty."""
    has_items = np.flatnonzero(lists.sizes)
    has_items = has_items[np.argsort(own_rows[has_items])]
    sizes = np.zeros(len(rows), np.int64)
    sizes[np.searchsorted(rows, own_rows[has_items])] = lists.sizes[has_items]
    return Ragged(offsets(sizes), lists.take(has_items).items)
