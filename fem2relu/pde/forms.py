"""Integrals of shape functions on batches of simplices, and their sum into sparse matrices.

Cells are affine, so an element matrix is a small tensor of geometry and coefficients times tables that all cells
share. One matrix product then serves a whole batch, whatever the degree.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from fem2relu.fem.expression import Expression, places
from fem2relu.fem.quadrature import Rule, rule
from fem2relu.fem.space import DegreeGroup, Space
from fem2relu.pde.equation import Material, Part
from fem2relu.support.arrays import Floats, Ints, batches

_WAITING_ENTRIES = 2**25


class Form:
    """∫ Σ_rs G_rs · test_r · trial_s over the reference simplex, for tables of shape (r or s, functions, points)."""

    def __init__(self, test: Floats, trial: Floats, weights: Floats) -> None:
        self._test, self._trial = test * weights, trial

    @cached_property
    def _products(self) -> Floats:
        return (self._test[:, None] @ self._trial.swapaxes(1, 2)).reshape(len(self._test) * len(self._trial), -1)

    def __call__(self, tensor: Floats) -> Floats:
        """(c, ..., m, n) from G of shape (c, points or 1, ..., r, s)."""
        (_, m, _), (_, n, _) = self._test.shape, self._trial.shape
        shape = (len(tensor), *tensor.shape[2:-2], m, n)
        if tensor.shape[1] == 1:
            return (tensor.reshape(-1, len(self._products)) @ self._products).reshape(shape)
        inner = np.moveaxis(tensor, 1, -3) @ self._trial.transpose(2, 0, 1)
        return self._test.transpose(1, 2, 0).reshape(m, -1) @ inner.reshape(*shape[:-2], -1, n)


class Batch(NamedTuple):
    """Some cells or facets, with what integration needs."""

    block: DegreeGroup
    corners: Floats  #: (c, corners, d)
    volumes: Floats  #: (c,)
    directions: Floats  #: for cells (c, d, d), the gradients of λ_1 ... λ_d; for facets (c, d), the unit normals

    def values(self, field: Expression, points: Floats) -> Floats:
        """(c or 1, points or 1, ...): a field at barycentric `points`, with no axis along which it is constant."""
        if field.constant is not None:
            return field.constant[None, None]
        return field.on(self.corners, self._needed(field.varies, points), self.block.cells)

    def tensor(self, material: Material, points: Floats) -> Floats:
        """(c or 1, points or 1, k, k, d, d): the material's tensor, likewise."""
        corners = self.corners[:1] if material.is_constant else self.corners
        x = places(corners, self._needed(material.varies, points))
        found = material.at(x.reshape(-1, x.shape[2]), np.repeat(self.block.cells[: len(x)], x.shape[1]))
        return found.reshape(*x.shape[:2], *found.shape[1:])

    def weighted(self, values: Floats) -> Floats:
        return self.volumes.reshape(-1, *[1] * (values.ndim - 1)) * values

    def _needed(self, varies: bool, points: Floats) -> Floats:
        return points if varies else rule(points.shape[1] - 1, 1).points


def rule_for(block: DegreeGroup, extra: int = 0) -> Rule:
    """Exact for two shape functions times a quadratic, with `extra` degrees to spare."""
    return rule(block.exponents.shape[1] - 1, 2 * block.degree + 2 + extra)


def cell_batches(space: Space, block: DegreeGroup, width: int) -> Iterator[Batch]:
    mesh = space.mesh
    for rows in batches(len(block.cells), width):
        some = block.part(rows)
        corners = mesh.points.take(some.nodes, axis=0)
        yield Batch(some, corners, mesh.volumes[some.cells], space.directions(some.cells)[:, 1:])


def facet_batches(space: Space, part: Part) -> Iterator[Batch]:
    mesh = space.mesh
    for block, corner in space.traces(part.cells, part.opposite):
        for rows in batches(len(block.cells), len(block.exponents)):
            some = block.part(rows)
            inward = space.directions(some.cells)[:, corner]
            steepness = np.linalg.norm(inward, axis=1)
            areas = mesh.dim * mesh.volumes[some.cells] * steepness
            yield Batch(some, mesh.points[some.nodes], areas, -inward / steepness[:, None])


class MatrixSum:
    """A sum of element matrices. Component a of unknown i has row i · components + a."""

    def __init__(self, unknowns: int, components: int) -> None:
        self._k, self._shape = components, (unknowns * components,) * 2
        self._sum: sp.csr_array | None = None
        self._waiting: list[tuple[Floats, Ints, Ints]] = []
        self._count = 0

    def add(self, unknowns: Ints, local: Floats) -> None:
        """Add matrices of shape (c, k, k, m, m), or (c, m, m) for one component."""
        (c, m), k = unknowns.shape, self._k
        index = unknowns[:, None] * np.int32(k) + np.arange(k, dtype=np.int32)[:, None]
        rows, columns = np.broadcast_arrays(index[:, :, None, :, None], index[:, None, :, None, :])
        if self._count > _WAITING_ENTRIES:
            self.total()
        self._waiting.append((local.ravel(), rows.ravel(), columns.ravel()))
        self._count += c * (k * m) ** 2

    def total(self) -> sp.csr_array:
        values, rows, columns = map(np.concatenate, zip(*self._waiting, strict=True))
        self._waiting, self._count = [], 0
        added = sp.coo_array((values, (rows, columns)), self._shape).tocsr()
        self._sum = added if self._sum is None else self._sum + added
        return self._sum
