"""The bulk of the margin: each boundary node steps outward, and each boundary facet sweeps out a prism.

The nodes of a facet step one after the other, in the order of their numbers, and each step sweeps out one simplex.
Neighbouring prisms then agree on the faces that they share. A node that stays pinches the margin.
"""

import numpy as np

from fem2relu.compiler.margin.front import Advance, Front
from fem2relu.compiler.margin.widths import Widths
from fem2relu.geometry.outward import outward_directions
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.support.arrays import Bools, Floats, Ints
from fem2relu.support.ragged import Ragged

# A node steps only along a direction with this cosine to all its normals. Cones serve sharper corners better.
_LEAST_COSINE = 0.1
# A step is lengthened to reach the wanted width over a slanting facet, but by no more than this factor.
_MOST_STRETCH = 3.0
# A simplex folds if the facet that it sweeps has shrunk to this share of its first area.
_LEAST_AREA = 1 / 4
# Normals that differ by less than about the root of this count as those of one wall.
_DAMPING = 0.01


def lay_prisms(mesh: SortedMesh, widths: Widths) -> tuple[Advance, Ints]:
    """The prisms on the mesh's boundary, and the nodes that have stepped, in the order of the new points.

    A step is halved while its cells fold or meet others. The node stays if it falls below the least width.
    """
    front = Front.of(mesh)
    nodes = mesh.boundary_nodes
    steps = np.zeros_like(mesh.points)
    steps[nodes] = _first_steps(mesh, front, widths.wanted)
    least = np.zeros(len(steps))
    least[nodes] = widths.least

    changed = np.ones(len(steps), bool)
    while True:
        lengths = np.linalg.norm(steps, axis=1)
        lengths[lengths < least] = 0.0
        moving = np.flatnonzero(lengths)
        prisms = _Prisms(front, moving, steps[moving])
        too_long = prisms.too_long(mesh, lengths, changed)
        # A shorter step seldom meets what the longer one did not, so the whole is checked again only at the end.
        if not too_long.any() and not changed.all():
            too_long = prisms.too_long(mesh, lengths, np.ones_like(changed))
        if not too_long.any():
            return prisms.advance, moving
        steps[too_long] /= 2
        changed = too_long


def _first_steps(mesh: SortedMesh, front: Front, widths: Floats) -> Floats:
    """(boundary nodes, d): along the direction that agrees best with each node's normals, or zero if none does."""
    stars = mesh.boundary_stars.take(mesh.boundary_nodes)
    normals = front.normals[stars.items]
    directions = outward_directions(normals, stars.starts, _even_guesses(normals, stars), _LEAST_COSINE)
    cosines = np.minimum.reduceat(np.einsum("fd,fd->f", normals, directions[stars.owners]), stars.starts[:-1])
    return np.nan_to_num(directions * (widths * np.minimum(1 / cosines, _MOST_STRETCH))[:, None])


def _even_guesses(normals: Floats, stars: Ragged) -> Floats:
    """For each node the vector whose products with its normals are nearest to 1, however many facets a wall has there.

    The damping keeps it from running along a wall that is nearly flat.
    """
    dim = normals.shape[1]
    products = np.add.reduceat(normals[:, :, None] * normals[:, None], stars.starts[:-1])
    damping = _DAMPING * stars.sizes[:, None, None] * np.eye(dim)
    return np.linalg.solve(products + damping, np.add.reduceat(normals, stars.starts[:-1])[:, :, None])[:, :, 0]


class _Prisms:
    """The simplices for one choice of steps."""

    def __init__(self, front: Front, moving: Ints, steps: Floats) -> None:
        self._moving = moving
        count, dim = front.points.shape
        points = np.vstack([front.points, front.points[moving] + steps])
        #: For each point, the node of the mesh that it has stepped from, or itself.
        self._feet = np.concatenate([np.arange(count), moving])
        stepped = np.arange(count, dtype=np.int32)
        stepped[moving] = count + np.arange(len(moving))

        facets = np.sort(front.facets, axis=1)
        over, last = np.nonzero(stepped[facets] != facets)
        self._base = facets[over]
        # Each cell has the facet as it is before the step of its node `last`, and that node's new place.
        self._swept = np.where(np.arange(dim) < last[:, None], stepped[self._base], self._base)
        self._stepping = facets[over, last]
        self._apex = stepped[self._stepping]
        self.advance = Advance(front, points, np.column_stack([self._swept, self._apex]), over)

    def too_long(self, mesh: SortedMesh, lengths: Floats, changed: Bools) -> Bools:
        """(nodes,): the steps to halve, from the cells at nodes that have `changed`. Each fault blames its longest."""
        advance = self.advance
        blamed = np.zeros(len(lengths), bool)
        among = np.flatnonzero(changed[self._base].any(axis=1))
        if (folded := self._folded(among)).any():
            blamed[_longest(self._feet[advance.cells[among[folded]]], lengths)] = True
            return blamed
        cells, facets = advance.clashes(among)
        involved = np.column_stack([advance.cells[cells], advance.front.facets[facets]])
        # Nodes of the mesh itself have not moved, so they are not to blame.
        moved = np.concatenate([np.zeros(len(lengths)), lengths[self._moving]])
        blamed[self._feet[_longest(involved, moved)]] = True
        blamed[self._moving[mesh.locate(advance.front.points[len(lengths) :]) >= 0]] = True
        blamed[self._stepping[advance.flat()]] = True
        return blamed

    def _folded(self, cells: Ints) -> Bools:
        """Whether each of these cells has too little of the volume that its step would sweep from the unmoved facet."""
        points = self.advance.front.points
        step = points[self._apex[cells]] - points[self._stepping[cells]]

        def volume(facets: Ints) -> Floats:
            edges = points[facets[:, 1:]] - points[facets[:, :1]]
            return np.linalg.det(np.concatenate([edges, step[:, None]], axis=1))

        with np.errstate(divide="ignore", invalid="ignore"):
            return ~(volume(self._swept[cells]) / volume(self._base[cells]) > _LEAST_AREA)


def _longest(nodes: Ints, lengths: Floats) -> Ints:
    """From each row of nodes, those whose step is over half as long as the longest in the row."""
    return nodes[lengths[nodes] > lengths[nodes].max(axis=1, keepdims=True, initial=0) / 2]
