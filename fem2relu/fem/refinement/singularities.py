"""Where solutions are singular: the corners of a domain and, in 3D, its edges.

At a wedge of angle ω a solution behaves like r^λ with λ = π/ω, or half that where the boundary condition changes.
The tip of a wedge is a ridge: a face where two facets meet, so a node in 2D and an edge in 3D.
"""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.errors import InputError
from fem2relu.fem.origin import Origin
from fem2relu.geometry.topology import Faces, local_faces
from fem2relu.support.arrays import Bools, Floats, Ints
from fem2relu.support.checks import as_points
from fem2relu.support.text import place

#: The exponent that stands for a singularity of unknown strength. It is below the 1/4 of the worst wedge.
STRONGEST = 0.1
# A boundary that turns by less is taken for a smooth curve, such as a circle of twelve sides or more.
_SHARP_TURN = np.radians(31)
# The gradient of r^λ is unbounded for λ < 1. The gap keeps out λ = 1 itself, whatever the rounding of the angle.
_UNBOUNDED_BELOW = 0.99
# A corner that a user types may miss its node by this share of the distance to the far side of that node's patch.
_TYPING_SLACK = 1e-4


class MeshGeometry(Protocol):
    """What the search for corners reads of a `Mesh`, in that mesh's own numbering."""

    origin: Origin
    points: Floats
    cells: Ints

    @property
    def dim(self) -> int: ...
    @property
    def neighbours(self) -> Ints: ...
    @property
    def gradients(self) -> Floats: ...
    @property
    def boundary_facets(self) -> Ints: ...


class Singularities(NamedTuple):
    """The nodes and edges of a mesh at which a function behaves like r^λ."""

    #: (nodes,): the exponent λ at each corner, and infinity at other nodes.
    at_corners: Floats
    #: (e, 2) and (e,): the edges of a 3D mesh along which the gradient is unbounded, and their exponents.
    edges: Ints
    along_edges: Floats

    @classmethod
    def at(cls, exponents: Floats) -> "Singularities":
        """Singular corners with these `exponents` (nodes,), and no singular edges."""
        return cls(exponents, np.empty((0, 2), np.int64), np.empty(0))

    def joined(self, other: "Singularities") -> "Singularities":
        """The singularities of both. A shared corner takes the lower exponent, and a shared edge that of `self`."""
        edges, first = np.unique(np.vstack([self.edges, other.edges]), axis=0, return_index=True)
        along_edges = np.append(self.along_edges, other.along_edges)[first]
        return Singularities(np.minimum(self.at_corners, other.at_corners), edges, along_edges)


class _Wedges(NamedTuple):
    """The ridges on the boundary of some cells."""

    #: (r, d − 1): the nodes of each.
    ridges: Ints
    #: (r,): the angle that the cells fill around it.
    angles: Floats
    #: (r,): whether u is given on one of its facets, but not on all.
    condition_changes: Bools


def given_corners(mesh: MeshGeometry, corners: ArrayLike) -> Singularities:
    """The nodes at the points `corners` (n, d), all counted as equally singular."""
    exponents = np.full(len(mesh.points), np.inf)
    for point in as_points(corners, mesh.dim):
        distances = np.linalg.norm(mesh.points - point, axis=1)
        nearest = int(distances.argmin())
        patch = mesh.cells[(mesh.cells == nearest).any(axis=1)]
        if not distances[nearest] <= _TYPING_SLACK * distances[patch].max():
            node = mesh.origin.node(nearest, mesh.points)
            raise InputError(f"The corner {place(point)} is not a node of the mesh. The nearest is {node}.")
        exponents[distances == distances[nearest]] = STRONGEST
    return Singularities.at(exponents)


def domain_corners(mesh: MeshGeometry) -> Singularities:
    """The corners of the domain without its singular edges. A domain that has no corner is refused."""
    exponents = found_corners(mesh).at_corners
    if np.isinf(exponents).all():
        raise InputError("The boundary has no corner to grade toward. Give the points as corners=[...].")
    return Singularities.at(exponents)


def found_corners(mesh: MeshGeometry, region: Ints | None = None, fixed: Ints | None = None) -> Singularities:
    """The singularities on the boundary of the mesh, or of its cells `region`. u is given on the facets `fixed` (f, d).

    In 1D they are the ends of the mesh.
    """
    if mesh.dim > 3:
        raise InputError("Corners are found only in 1D, 2D and 3D. Give them as points.")
    at_corners = np.full(len(mesh.points), np.inf)
    if mesh.dim == 1:
        at_corners[mesh.boundary_facets] = 1
        return Singularities.at(at_corners)

    wedges = _wedges(mesh, np.arange(len(mesh.cells)) if region is None else region, fixed)
    is_sharp = wedges.condition_changes | (abs(wedges.angles - np.pi) > _SHARP_TURN)
    ridges = wedges.ridges[is_sharp]
    exponents = (np.pi / wedges.angles / np.where(wedges.condition_changes, 2, 1))[is_sharp]
    if mesh.dim == 2:
        at_corners[ridges[:, 0]] = exponents
        return Singularities.at(at_corners)

    is_unbounded = exponents < _UNBOUNDED_BELOW
    at_corners = _corners_of_edges(mesh.points, ridges, exponents)
    return Singularities(at_corners, ridges[is_unbounded], exponents[is_unbounded])


def _corners_of_edges(points: Floats, edges: Ints, exponents: Floats) -> Floats:
    """(nodes,): where the sharp `edges` (e, 2) end, meet or turn, the mean of their `exponents`. Elsewhere infinity."""
    directions = points[edges[:, 1]] - points[edges[:, 0]]
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    # The unit vectors away from a node add up to the length 2 sin(θ/2) where a line turns by θ, and 1 where it ends.
    resultants = np.zeros(points.shape)
    np.add.at(resultants, edges, np.stack([directions, -directions], axis=1))
    turns_or_ends = np.linalg.norm(resultants, axis=1) > 2 * np.sin(_SHARP_TURN / 2)

    num_edges = np.bincount(edges.ravel(), minlength=len(points))
    exponent_sums = np.bincount(edges.ravel(), np.repeat(exponents, 2), len(points))
    is_corner = turns_or_ends | (num_edges > 2)
    at_corners = np.full(len(points), np.inf)
    at_corners[is_corner] = exponent_sums[is_corner] / num_edges[is_corner]
    return at_corners


def _wedges(mesh: MeshGeometry, region: Ints, fixed: Ints | None) -> _Wedges:
    """The wedges on the boundary of the cells `region`, where u is given on the facets `fixed`."""
    dim = mesh.dim
    cells, is_outer = _cells_at_boundary(mesh, region)
    faces = Faces(mesh.cells[cells], len(mesh.points))

    # Column k of these is about the facet opposite corner k, with the corners in rising order.
    is_outer = np.take_along_axis(is_outer, faces.order, axis=1)
    fixed_facets = np.empty(0, np.int64) if fixed is None else faces.find(fixed)
    is_fixed = is_outer & np.isin(faces.of_cells(dim)[:, ::-1], fixed_facets)
    normals = mesh.gradients[cells[:, None], faces.order]
    normals /= np.linalg.norm(normals, axis=2, keepdims=True)

    # A ridge lies on the facets opposite the two corners that it lacks. These pairs come in the reverse order.
    sides = local_faces(dim + 1, 2)[::-1]
    cosines = -np.einsum("crd,crd->cr", normals[:, sides[:, 0]], normals[:, sides[:, 1]])
    ridges = faces.nodes(dim - 1)

    def sum_around_ridges(values: Floats | Ints) -> Floats:
        return np.bincount(faces.of_cells(dim - 1).ravel(), values.ravel(), len(ridges)).astype(float)

    angles = sum_around_ridges(np.arccos(cosines.clip(-1, 1)))
    num_outer = sum_around_ridges(is_outer[:, sides].sum(axis=2))
    num_fixed = sum_around_ridges(is_fixed[:, sides].sum(axis=2))
    condition_changes = (num_fixed > 0) & (num_fixed < num_outer)
    on_boundary = num_outer > 0
    return _Wedges(ridges[on_boundary], angles[on_boundary], condition_changes[on_boundary])


def _cells_at_boundary(mesh: MeshGeometry, region: Ints) -> tuple[Ints, Bools]:
    """The cells (c,) of `region` with a node on its boundary, and which of their facets (c, d + 1) lie on it."""
    # The neighbour −1 reads the extra entry.
    is_in_region = np.zeros(len(mesh.cells) + 1, bool)
    is_in_region[region] = True
    is_outer = ~is_in_region[mesh.neighbours[region]]
    # A corner lies on every facet of its cell but the one opposite.
    outer_facets_at_corners = is_outer.sum(axis=1, keepdims=True) - is_outer
    nodes = mesh.cells[region]
    is_boundary_node = np.zeros(len(mesh.points), bool)
    is_boundary_node[nodes[outer_facets_at_corners > 0]] = True
    touches = is_boundary_node[nodes].any(axis=1)
    return region[touches], is_outer[touches]
