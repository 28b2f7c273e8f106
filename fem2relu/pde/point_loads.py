"""Sources and forces that act at single points."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fem2relu.errors import InputError
from fem2relu.fem import bernstein
from fem2relu.fem.expression import Expression, ExpressionLike, Shape
from fem2relu.fem.mesh import Mesh, bisected, finish_refinement, start_refinement
from fem2relu.fem.refinement.mesh_being_refined import Subsimplices
from fem2relu.fem.space import Space
from fem2relu.support.arrays import Floats, Ints
from fem2relu.support.text import place

# The damping around a load ends at about this share of the domain's extent.
_DAMPED_RADIUS = 0.25
# A point with a barycentric coordinate below this lies on the opposite facet. Meshers leave errors of about 1e-12.
_ON_FACE = 1e-9
# A cell that is nearer to a load than this share of its height would need a very high degree. Such cells are bisected,
# in at most so many rounds.
_CLEARANCE = 0.6
_MOST_BISECTIONS = 30


class PointLoads(NamedTuple):
    """The term Σ values[i] · δ(x − points[i]) of the source, for n points of a mesh."""

    points: Floats  #: (n, d)
    values: Floats  #: (n, k)
    cells: Ints  #: (n,)
    barycentric: Floats  #: (n, d + 1), with the corners as `mesh.cells` orders them

    @classmethod
    def of(cls, given: ExpressionLike | None, mesh: Mesh, keyword: str, shape: Shape) -> "PointLoads | None":
        """The loads in a list of pairs (point, value), or in a mapping from points to values. None if there are none.

        `keyword` names them in messages, and each value has the `shape` of a number or of a vector.
        """
        pairs = _pairs(given, mesh, keyword, shape)
        if not pairs:
            return None
        points = np.empty((len(pairs), mesh.dim))
        values = np.empty((len(pairs), *shape))
        for i, (point, value) in enumerate(pairs):
            points[i] = _constant(point, mesh, f"The point of entry {i + 1} of {keyword}", (mesh.dim,))
            values[i] = _constant(value, mesh, f"The value of entry {i + 1} of {keyword}", shape)
        cells, barycentric = mesh.locate(points)
        if cells.min() < 0:
            outside = points[cells.argmin()]
            nearest = int(np.linalg.norm(mesh.points - outside, axis=1).argmin())
            raise InputError(
                f"The point {place(outside)} of {keyword} lies outside the mesh. "
                f"The nearest node is {mesh.origin.node(nearest, mesh.points)}."
            )
        if mesh.has_cracks:
            _refuse_points_on_cracks(mesh, points, cells, barycentric, keyword)
        return cls(points, values.reshape(len(pairs), -1), cells, barycentric)

    def damping(self, x: Floats, mesh: Mesh) -> Floats:
        """(m,): a factor at points x (m, d) that is 1 far from the loads, and near one the distance to the power d − 1.

        From 2D on, the energy around a point load is infinite. With this weight it is finite.
        """
        # Only point loads need it, and it takes long to import.
        from scipy.spatial import KDTree

        distances, _ = KDTree(self.points).query(x)
        radius = _DAMPED_RADIUS * mesh.sorted.extent
        return (distances / np.hypot(distances, radius)) ** (mesh.dim - 1)

    def add_to(self, load: Floats, space: Space) -> None:
        """Add each value times the shape functions at its point to `load` (unknowns + 1, k)."""
        for group, entries, rows in space.by_degree(self.cells):
            rising = self.barycentric[entries[:, None], space.faces.order[self.cells[entries]]]
            shapes = bernstein.basis(group.exponents, rising).T
            np.add.at(load, group.unknowns[rows], shapes[:, :, None] * self.values[entries, None])


def with_nodes_at(mesh: Mesh, points: Floats) -> Mesh:
    """`mesh` with a node at each of `points` (n, d), which all other cells keep clear of. Named parts are kept."""
    for point in points:
        mesh = _with_node_at(mesh, point)
        for _ in range(_MOST_BISECTIONS):
            heights_away = -_barycentric_in_all_cells(mesh, point).min(axis=1)
            too_near = np.flatnonzero((heights_away > _ON_FACE) & (heights_away < _CLEARANCE))
            if not len(too_near):
                break
            mesh = bisected(mesh, too_near)
    return mesh


def _with_node_at(mesh: Mesh, point: Floats) -> Mesh:
    """`mesh` with each simplex around the face that holds `point` cut into one for each corner of that face."""
    (cell,), (barycentric,) = mesh.locate(point[None])
    is_corner = barycentric > _ON_FACE
    face = mesh.cells[cell, is_corner]
    if len(face) == 1:
        return mesh

    def cut(simplices: Subsimplices) -> Subsimplices:
        is_cut = np.isin(simplices.nodes, face).sum(axis=1) == len(face)
        parts = [np.where(simplices.nodes[is_cut] == node, len(mesh.points), simplices.nodes[is_cut]) for node in face]
        parents = np.append(simplices.parents[~is_cut], np.tile(simplices.parents[is_cut], len(face)))
        return Subsimplices(np.vstack([simplices.nodes[~is_cut], *parts]), parents)

    fine = start_refinement(mesh)
    fine.points = np.vstack([mesh.points, point])
    fine.cells, fine.facets = cut(fine.cells), cut(fine.facets)
    return finish_refinement(mesh, fine)


def _refuse_points_on_cracks(mesh: Mesh, points: Floats, cells: Ints, barycentric: Floats, keyword: str) -> None:
    """A load on a crack could act on either side. The tip belongs to both."""
    for point, cell, is_corner in zip(points, cells, barycentric > _ON_FACE, strict=True):
        if is_corner.all():
            continue
        face = mesh.cells[cell, is_corner]
        holders = np.flatnonzero(_barycentric_in_all_cells(mesh, point).min(axis=1) > -_ON_FACE)
        if (np.isin(mesh.cells[holders], face).sum(axis=1) < len(face)).any():
            raise InputError(
                f"The point {place(point)} of {keyword} lies on a crack, so it could act on either side. "
                "Move it into its side by a millionth of a cell or more."
            )


def _barycentric_in_all_cells(mesh: Mesh, point: Floats) -> Floats:
    """(cells, d + 1): the coordinates of one point, (d,)."""
    barycentric = np.einsum("ckd,cd->ck", mesh.gradients, point - mesh.points[mesh.cells[:, 0]])
    barycentric[:, 0] += 1
    return barycentric


def _pairs(given: Any, mesh: Mesh, keyword: str, shape: Shape) -> list[Any]:
    """`given` as a list of pairs."""
    if given is None:
        return []
    pairs = list(given.items()) if isinstance(given, Mapping) else given
    if isinstance(pairs, list | tuple) and all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs):
        return list(pairs)
    example = [(tuple([0.5] * mesh.dim), tuple([1] * mesh.dim) if shape else 1)]
    raise InputError(f"{keyword} must be a list of pairs (point, value), such as {example}.")


def _constant(data: ExpressionLike, mesh: Mesh, what: str, shape: Shape) -> Floats:
    """`data` as numbers of this shape. They may be formulas, such as 1/3."""
    expression = Expression(data, mesh, what, [shape])
    if expression.constant is None:
        raise InputError(f"{what} must be made of numbers. It cannot depend on the coordinates or on a region.")
    # As data of a field, the number 0 stands for a zero vector. Here it is more likely half of a point.
    if shape and mesh.dim > 1 and isinstance(data, int | float):
        raise InputError(f"{what} must be a vector of {mesh.dim}, not a number.")
    return expression.constant
