"""Where solutions are singular: the corners of a domain and, in 3D, its edges.

At a wedge of angle ω a solution behaves like r^λ with λ = π/ω, or half that where the boundary condition changes.
"""

from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fem2relu.errors import InputError
from fem2relu.fem.mesh import Mesh
from fem2relu.geometry.topology import Faces
from fem2relu.support.arrays import Bools, Floats, Ints
from fem2relu.support.checks import as_points
from fem2relu.support.text import place

#: A boundary that turns by less is taken for a smooth curve, such as a circle of twelve sides or more.
SHARP = np.radians(31)
#: The exponent that stands for a singularity of unknown strength.
STRONGEST = 0.1


class Singularities(NamedTuple):
    #: (nodes,): the exponent λ at each corner, and infinity at other nodes.
    at_corners: Floats
    #: The edges of a 3D mesh along which the gradient is unbounded, and their exponents.
    edges: Ints
    along_edges: Floats

    @classmethod
    def at(cls, exponents: Floats) -> "Singularities":
        return cls(exponents, np.empty((0, 2), np.int64), np.empty(0))

    def joined(self, other: "Singularities") -> "Singularities":
        edges, first = np.unique(np.vstack([self.edges, other.edges]), axis=0, return_index=True)
        exponents = np.append(self.along_edges, other.along_edges)[first]
        return Singularities(np.minimum(self.at_corners, other.at_corners), edges, exponents)


def given_corners(mesh: Mesh, corners: ArrayLike) -> Singularities:
    """The nodes at these points, all counted as equally singular."""
    exponents = np.full(len(mesh.points), np.inf)
    for point in as_points(corners, mesh.dim):
        distances = np.linalg.norm(mesh.points - point, axis=1)
        nearest = int(distances.argmin())
        if not distances[nearest] <= 1e-4 * distances[mesh.cells[(mesh.cells == nearest).any(axis=1)]].max():
            node = mesh.origin.node(nearest, mesh.points)
            raise InputError(f"The corner {place(point)} is not a node of the mesh. The nearest is {node}.")
        exponents[distances == distances[nearest]] = STRONGEST
    return Singularities.at(exponents)


def found_corners(mesh: Mesh, region: Ints | None = None, fixed: Ints | None = None) -> Singularities:
    """The singularities of the mesh or of the cells `region`, where u is given on the facets `fixed`."""
    count, dim = len(mesh.points), mesh.dim
    if dim > 3:
        raise InputError("Corners are found only in 1D, 2D and 3D. Give them as points.")
    exponents = np.full(count, np.inf)
    if dim == 1:
        exponents[mesh.boundary_facets] = 1
        return Singularities.at(exponents)
    ridges, angles, changes = _wedges(mesh, np.arange(len(mesh.cells)) if region is None else region, fixed)
    sharp = changes | (abs(angles - np.pi) > SHARP)
    ridges, rates = ridges[sharp], (np.pi / angles / (1 + changes))[sharp]
    if dim == 2:
        exponents[ridges[:, 0]] = rates
        return Singularities.at(exponents)
    # In 3D a corner is where sharp edges end, meet or turn.
    directions = np.diff(mesh.points[ridges], axis=1)[:, 0]
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    turn = np.zeros((count, dim))
    np.add.at(turn, ridges, np.stack([directions, -directions], axis=1))
    meeting = np.bincount(ridges.ravel(), minlength=count)
    corner = (meeting > 2) | (np.linalg.norm(turn, axis=1) > 2 * np.sin(SHARP / 2))
    exponents[corner] = np.bincount(ridges.ravel(), np.repeat(rates, 2), count)[corner] / meeting[corner]
    unbounded = rates < 0.99
    return Singularities(exponents, ridges[unbounded], rates[unbounded])


def _wedges(mesh: Mesh, region: Ints, fixed: Ints | None) -> tuple[Ints, Floats, Bools]:
    """The ridges (2D nodes, 3D edges) on the region's rim, their inner angles, and where the condition changes."""
    dim, inside = mesh.dim, np.zeros(len(mesh.cells) + 1, bool)
    inside[region] = True
    outer = ~inside[mesh.neighbours[region]]
    on_rim = np.zeros(len(mesh.points), bool)
    on_rim[mesh.cells[region][outer.sum(axis=1, keepdims=True) > outer]] = True
    near = on_rim[mesh.cells[region]].any(axis=1)
    faces = Faces(mesh.cells[region[near]], len(mesh.points))
    normals = mesh.gradients[region[near, None], faces.order]
    normals /= np.linalg.norm(normals, axis=2, keepdims=True)
    # A ridge lies on the facets opposite the two corners that it lacks; `Faces` lists ridges in the reverse order.
    sides = np.array(list(combinations(range(dim + 1), 2)))[::-1]
    cosines = -np.einsum("crd,crd->cr", normals[:, sides[:, 0]], normals[:, sides[:, 1]])
    outer = np.take_along_axis(outer[near], faces.order, axis=1)
    held = outer & np.isin(faces.of_cells(dim)[:, ::-1], [] if fixed is None else faces.find(fixed))

    def summed(values: Floats) -> NDArray[Any]:
        return np.bincount(faces.of_cells(dim - 1).ravel(), values.ravel(), len(faces.nodes(dim - 1)))

    all_sides, held_sides = summed(outer[:, sides].sum(axis=2)), summed(held[:, sides].sum(axis=2))
    rim, changes = all_sides > 0, (held_sides > 0) & (held_sides < all_sides)
    return faces.nodes(dim - 1)[rim], summed(np.arccos(cosines.clip(-1, 1)))[rim], changes[rim]
