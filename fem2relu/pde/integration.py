"""Integrals of shape functions over batches of cells or facets.

Cells are affine, so an element matrix is a small tensor of geometry and data times tables that all cells share. One
matrix product then serves a whole batch, whatever the degree.

Shapes count c simplices, q quadrature points, m shape functions, k components and d coordinates. An array of data has
length 1 in place of c or q if it does not change along it, so constant data cost nothing.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fem2relu.fem.expression import Expression, points_in_faces
from fem2relu.fem.quadrature import Rule, rule
from fem2relu.fem.space import DegreeGroup, Space
from fem2relu.pde.boundary_conditions import FacetSet
from fem2relu.pde.materials import Material
from fem2relu.support.arrays import Floats, batches


class ReferenceForm:
    """The bilinear form Σ_rs G_rs · test_r · trial_s, averaged over the reference simplex, as a function of G.

    `test` (r, m, q) and `trial` (s, m, q) tabulate the shape functions or their derivatives at the points of a rule
    with `weights` (q,). For a mass matrix both hold the values, so r = s = 1. For a stiffness matrix r = s = d.
    """

    def __init__(self, test: Floats, trial: Floats, weights: Floats) -> None:
        self._weighted_test = test * weights
        self._trial = trial

    def element_matrices(self, tensor: Floats) -> Floats:
        """(c, ..., m, m), with a row for each test function, from G as (c, q or 1, ..., r, s)."""
        num_functions = self._trial.shape[1]
        leading = (len(tensor), *tensor.shape[2:-2])
        if tensor.shape[1] == 1:
            flat_tensor = tensor.reshape(-1, len(self._integrals))
            return (flat_tensor @ self._integrals).reshape(*leading, num_functions, num_functions)

        # First sum over s at each point, and then over the points and r in one product.
        on_trial = np.moveaxis(tensor, 1, -3) @ self._trial.transpose(2, 0, 1)  # (c, ..., q, r, m)
        test = self._weighted_test.transpose(1, 2, 0).reshape(num_functions, -1)  # (m, q·r)
        return test @ on_trial.reshape(*leading, -1, num_functions)

    @cached_property
    def _integrals(self) -> Floats:
        """(r·s, m·m): the mean of each test_r · trial_s. A G that is constant on each simplex needs only these."""
        integrals = self._weighted_test[:, None] @ self._trial.swapaxes(1, 2)
        return integrals.reshape(len(self._weighted_test) * len(self._trial), -1)


@dataclass(frozen=True, eq=False)
class SimplexBatch:
    """Some cells, or facets, of one degree. Their corners are in rising order of the nodes."""

    group: DegreeGroup
    corners: Floats  #: (c, corners, d)
    volumes: Floats  #: (c,); for facets, the areas

    def values(self, expression: Expression, points: Floats) -> Floats:
        """(c or 1, q or 1, ...): the expression at the barycentric `points` (q, corners) of each simplex."""
        if expression.constant is not None:
            return expression.constant[None, None]
        if not expression.varies:
            points = self._centroid()
        return expression.on(self.corners, points, self.group.cells)

    def tensor(self, material: Material, points: Floats) -> Floats:
        """(c or 1, q or 1, k, k, d, d): the material's tensor at the barycentric `points` of each simplex."""
        corners = self.corners[:1] if material.is_constant else self.corners
        x = points_in_faces(corners, points if material.varies else self._centroid())
        num_simplices, num_points, dim = x.shape
        cells = np.repeat(self.group.cells[:num_simplices], num_points)
        tensor = material.tensor(x.reshape(-1, dim), cells)
        return tensor.reshape(num_simplices, num_points, *tensor.shape[1:])

    def times_volume(self, values: Floats) -> Floats:
        """(c, ...): `values` (c or 1, ...) times the volume of each simplex, which turns a mean into an integral."""
        return self.volumes.reshape(-1, *[1] * (values.ndim - 1)) * values

    def _centroid(self) -> Floats:
        """(1, corners): the barycentric point of the midpoint rule."""
        return rule(self.corners.shape[1] - 1, 1).points


@dataclass(frozen=True, eq=False)
class CellBatch(SimplexBatch):
    """Cells, with what turns derivatives on the reference simplex into gradients."""

    barycentric_gradients: Floats  #: (c, d, d): row i − 1 is ∇λ_i. That of λ_0 is minus their sum.

    def in_reference_basis(self, vectors: Floats) -> Floats:
        """(c, q or 1, d): v·∇λ_1, ..., v·∇λ_d for each vector v of (c or 1, q or 1, d)."""
        return vectors @ self.barycentric_gradients.swapaxes(1, 2)


@dataclass(frozen=True, eq=False)
class FacetBatch(SimplexBatch):
    """Facets, each seen from one cell. `group` has that cell, and the traces of its shape functions."""

    normals: Floats  #: (c, d), of length 1 and pointing out of the cell


def rule_for(group: DegreeGroup, extra_order: int = 0) -> Rule:
    """A rule on the group's simplices, exact for two shape functions times a quadratic, with `extra_order` to spare."""
    dim = group.exponents.shape[1] - 1
    return rule(dim, 2 * group.degree + 2 + extra_order)


def cell_batches(space: Space, group: DegreeGroup, numbers_a_cell: int) -> Iterator[CellBatch]:
    """The group's cells, in batches that fit the processor's cache if the caller works on `numbers_a_cell`."""
    mesh = space.mesh
    for rows in batches(len(group.cells), numbers_a_cell):
        some = group.part(rows)
        yield CellBatch(
            some,
            corners=mesh.points.take(some.nodes, axis=0),
            volumes=mesh.volumes[some.cells],
            barycentric_gradients=space.barycentric_gradients(some.cells)[:, 1:],
        )


def facet_batches(space: Space, facets: FacetSet) -> Iterator[FacetBatch]:
    """The facets, in batches that share a degree and lie opposite the same corner of their cells."""
    mesh = space.mesh
    for group, opposite in space.traces(facets.cells, facets.opposite):
        for rows in batches(len(group.cells), len(group.exponents)):
            some = group.part(rows)
            # The gradient of the opposite corner's coordinate points inward, and its length is 1 over the height.
            inward = space.barycentric_gradients(some.cells)[:, opposite]
            inverse_heights = np.linalg.norm(inward, axis=1)
            yield FacetBatch(
                some,
                corners=mesh.points[some.nodes],
                volumes=mesh.dim * mesh.volumes[some.cells] * inverse_heights,
                normals=-inward / inverse_heights[:, None],
            )
