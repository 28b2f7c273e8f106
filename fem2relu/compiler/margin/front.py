"""The front: the boundary of the mesh together with the margin cells that have been laid so far."""

from typing import NamedTuple

import numpy as np

from fem2relu.geometry.barycentric import barycentric_maps, flatness
from fem2relu.geometry.box_tree import BoxTree
from fem2relu.geometry.boxes import bounding_boxes
from fem2relu.geometry.contact import pairs_of, touching
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.geometry.topology import first_equal
from fem2relu.support.arrays import Bools, Floats, Ints
from fem2relu.support.ragged import Ragged

# A cell is too flat for the margin if rounding could change its barycentric coordinates by this much.
_TOO_FLAT = 1e-3


class Front(NamedTuple):
    """Nodes and cells of the mesh have the sorted mesh's numbers, and new nodes follow them."""

    #: (nodes, d): those of the mesh, then those of the margin.
    points: Floats
    #: (facets, d) int32
    facets: Ints
    #: (facets, d): unit vectors that point outward.
    normals: Floats
    #: (facets,): the boundary facet of the mesh that each lies over.
    bases: Ints

    @classmethod
    def of(cls, mesh: SortedMesh) -> "Front":
        """The boundary of the mesh."""
        boundary = mesh.boundary
        normals = _unit(-mesh.gradients[boundary.cells, boundary.corners])
        return cls(mesh.points, boundary.nodes, normals, np.arange(len(normals)))

    def stars(self, nodes: Ints) -> Ragged:
        """The facets at each of these nodes."""
        return Ragged.rows(self.facets).transposed(len(self.points)).take(nodes)


class Advance:
    """New cells on some facets of a front, and the front that they leave. They may still be invalid."""

    def __init__(self, before: Front, points: Floats, cells: Ints, over: Ints) -> None:
        """Cell i lies over facet over[i] of the front. `points` has the front's points, and then the new ones."""
        self.cells = cells
        self.bases = before.bases[over]
        self.maps = barycentric_maps(points, cells)[0]

        corners = cells.shape[1]
        others = np.array([np.delete(np.arange(corners), k) for k in range(corners)])
        sides = cells[:, others].reshape(-1, corners - 1)
        kept = np.ones(len(before.facets), bool)
        kept[over] = False
        first = first_equal(np.concatenate([sides, before.facets[~kept]]))
        outer = np.flatnonzero(np.bincount(first)[first[: len(sides)]] == 1)
        cell, corner = np.divmod(outer, corners)
        with np.errstate(invalid="ignore"):
            normals = _unit(-self.maps[cell, corner])
        self.front = Front(
            points,
            np.concatenate([before.facets[kept], sides[outer]]),
            np.concatenate([before.normals[kept], normals]),
            np.concatenate([before.bases[kept], self.bases[cell]]),
        )

    def flat(self) -> Bools:
        """(cells,): whether rounding would blur the cell."""
        return ~(flatness(self.maps, self.front.points[self.cells]) < _TOO_FLAT)

    def clashes(self, among: Ints) -> tuple[Ints, Ints]:
        """The pairs of one of the new cells `among` and a facet of the new front that meet beyond a shared face.

        If no cell is folded, the number of cells over a point changes only at the front. So every overlap shows here,
        unless a whole piece of the front has jumped into the mesh.
        """
        front = self.front
        tree = BoxTree.over(bounding_boxes(front.points, front.facets))
        cells = [among[:0]]
        facets = [among[:0]]
        for run, found in tree.batches(bounding_boxes(front.points, self.cells[among])):
            query, facet = pairs_of(run, found)
            cell = among[query].astype(np.int32)
            meeting = touching(front.points, front.facets, self.cells, self.maps, (facet, cell))
            cells.append(cell[meeting])
            facets.append(facet[meeting])
        return np.concatenate(cells), np.concatenate(facets)


def _unit(vectors: Floats) -> Floats:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
