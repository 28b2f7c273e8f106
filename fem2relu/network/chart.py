"""A chart: the geometry of the index. It has the cells of a mesh and of its margin, and boxes around its collar."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fem2relu.geometry.box_tree import BoxTree
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.support.arrays import EPS, Bools, Floats
from fem2relu.support.ragged import Ragged


class Margin(NamedTuple):
    """The cells around a mesh on which the network continues its field."""

    mesh: SortedMesh
    #: As those of the chart, for the nodes of these cells.
    clearances: Floats
    #: The relative precision with which the coordinates of the chart's mesh were stored.
    precision: float


@dataclass(frozen=True, eq=False)
class Chart:
    """The index regions of one mesh of dimension m: its cells, the cells of its margin, and then its collar boxes."""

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

    @property
    def num_cells(self) -> int:
        """The number of index regions that are cells."""
        return self.regions.length - len(self.collars)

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
        in_mesh = self.embedded(x)
        inside = self.mesh.locate(in_mesh) >= 0
        if self.margin is not None:
            inside[~inside] = self.margin.mesh.locate(in_mesh[~inside]) >= 0
        return inside

    def moved_inward(self, x: Floats) -> Floats:
        """(n, d): the inputs x, with those that lie on a face moved by the clearance into one adjacent cell.

        From the boundary of the mesh, they move into the mesh and not into its margin.
        """
        in_mesh = self.embedded(x)
        cells = self.mesh.locate(in_mesh)
        moved = self.mesh.moved_inward(in_mesh, cells, self.clearances)
        if self.margin is not None and len(others := np.flatnonzero(cells < 0)):
            margin, clearances, _ = self.margin
            moved[others] = margin.moved_inward(in_mesh[others], margin.locate(in_mesh[others]), clearances)
        if self.embedding is None:
            return moved
        matrix, _ = self.embedding
        return x + (moved - in_mesh) @ np.linalg.pinv(matrix).T
