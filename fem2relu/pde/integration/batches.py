"""Integrals of shape functions over batches of cells or facets.

Cells are affine, so an element matrix is a small tensor of geometry and data times tables that all cells share. One
matrix product then serves a whole batch, whatever the degree. scikit-fem's assembly makes a pass over the mesh for each
pair of shape functions, which is slow at a high degree.

Shapes count c simplices, q quadrature points, m shape functions, k components and d coordinates. An array of data has
length 1 in place of c or q if it does not change along it, so constant data cost nothing.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fem2relu.fem.expression import Expression, points_in_faces
from fem2relu.fem.quadrature import Rule, rule
from fem2relu.fem.space import DegreeGroup
from fem2relu.pde.boundary_conditions import NaturalCondition
from fem2relu.pde.integration.subdivision import CutSimplices, PointFunction
from fem2relu.pde.materials import Material
from fem2relu.support.arrays import Floats, Ints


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


class Projector(NamedTuple):
    """Replaces data on the simplices `rows` of a subdivision by polynomials of `degree`, for the rule of `order`."""

    subdivision: CutSimplices
    rows: Ints
    degree: int
    order: int
    #: Whether the material is among these data.
    projects_material: bool
    #: (cells of the mesh,): factors for the material, if it is not to be taken as it is.
    softening: Floats | None

    def __call__(self, function: PointFunction) -> Floats:
        """(c, q, ...): the projection of `function` at the points of the rule."""
        return self.subdivision.projected(function, self.rows, self.degree, self.order)

    def part(self, rows: slice) -> "Projector":
        return self._replace(rows=self.rows[rows])


@dataclass(frozen=True, eq=False)
class SimplexBatch:
    """Some cells, or facets, of one degree and with one rule. Their corners are in rising order of the nodes."""

    group: DegreeGroup
    corners: Floats  #: (c, corners, d)
    volumes: Floats  #: (c,); for facets, the areas
    rule: Rule
    #: None where the rule follows the data.
    projector: Projector | None

    def values(self, expression: Expression) -> Floats:
        """(c or 1, q or 1, ...): values at the points of the rule that give the integrals of the expression."""
        if self.projector is not None and expression.varies:
            return self.projector(expression.at)
        return self.samples(expression)

    def samples(self, expression: Expression) -> Floats:
        """(c or 1, q or 1, ...): the expression itself at the points of the rule."""
        if expression.constant is not None:
            return expression.constant[None, None]
        return expression.on(
            self.corners, self.rule.points if expression.varies else self._centroid(), self.group.cells
        )

    def tensor(self, material: Material) -> Floats:
        """(c or 1, q or 1, k, k, d, d): values at the points of the rule that give the integrals of C."""
        if self.projector is not None and self.projector.projects_material:
            moduli = self.projector(material.moduli)
            if self.projector.softening is not None:
                moduli = (moduli.T * self.projector.softening[self.group.cells]).T
            return material.tensor_of(moduli)
        return self.sampled_tensor(material, self.rule.points)

    def sampled_tensor(self, material: Material, points: Floats) -> Floats:
        """(c or 1, q or 1, k, k, d, d): C itself at the barycentric `points` of each simplex."""
        return material.tensor_of(self.of_material(material, material.moduli, points))

    def of_material(self, material: Material, function: PointFunction, points: Floats) -> Floats:
        """(c or 1, q or 1, ...): a `function` of the material alone, at the barycentric `points` of each simplex."""
        corners = self.corners[:1] if material.is_constant else self.corners
        x = points_in_faces(corners, points if material.varies else self._centroid())
        num_simplices, num_points, dim = x.shape
        values = function(x.reshape(-1, dim), np.repeat(self.group.cells[:num_simplices], num_points))
        return values.reshape(num_simplices, num_points, *values.shape[1:])

    def mean(self, values: Floats) -> Floats:
        """(c or 1, ...): the mean on each simplex of `values` (c or 1, q or 1, ...)."""
        return values[:, 0] if values.shape[1] == 1 else np.tensordot(self.rule.weights, values, (0, 1))

    def oscillation(self, function: PointFunction) -> Floats:
        """(c, ...): the mean square of what the projection of `function` leaves out. Needs a projector."""
        assert self.projector is not None
        squares = self.projector(lambda points, cells: function(points, cells) ** 2)
        return self.mean(squares - self.projector(function) ** 2).clip(0)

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

    def load(self, condition: NaturalCondition) -> Floats:
        """(c or 1, q or 1, k): the `values` of the condition's g."""
        values = self.values(condition.value)
        values = values.reshape(*values.shape[:2], -1)
        return -values * self.normals[:, None] if condition.is_pressure else values
