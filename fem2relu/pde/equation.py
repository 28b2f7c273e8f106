"""A problem laid on one mesh, in the one form that assembly and the error estimator know.

For components a, b:  −∂_i (C_abij ∂_j u_b) + β·∇u_a + c u_a = f_a.  The flux is σ_ai = C_abij ∂_j u_b.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fem2relu.fem.expression import Expression
from fem2relu.fem.mesh import Mesh
from fem2relu.support.arrays import Floats, Ints


class Material(NamedTuple):
    """The tensor C, as a function of some fields."""

    fields: tuple[Expression, ...]
    #: From points (n, d) and the values of the fields there to (n, k, k, d, d). Refuses what is not positive definite.
    law: Callable[..., Floats]

    @property
    def varies(self) -> bool:
        return any(field.varies for field in self.fields)

    @property
    def is_constant(self) -> bool:
        return all(field.constant is not None for field in self.fields)

    def at(self, points: Floats, cells: Ints) -> Floats:
        """(n, k, k, d, d), or (1, k, k, d, d) if it is the same everywhere."""
        points = points[:1] if self.is_constant else points
        return self.law(points, *(field.at(points, cells) for field in self.fields))

    def flux(self, points: Floats, cells: Ints, gradients: Floats) -> Floats:
        """(n, k, d): σ from gradients (n, k, d)."""
        return np.einsum("nabij,nbj->nai", self.at(points, cells), gradients)


class Part(NamedTuple):
    """Some facets, each as a cell and its corner that faces the facet, counted in rising order."""

    name: str
    cells: Ints
    opposite: Ints


class Fixed(NamedTuple):
    """u_component = value."""

    part: Part
    component: int
    value: Expression


class Loaded(NamedTuple):
    """σ·n + transfer · u = value, or σ·n = −value · n for a pressure."""

    part: Part
    value: Expression
    transfer: Expression | None = None
    is_pressure: bool = False

    def load(self, corners: Floats, barycentric: Floats, cells: Ints, normals: Floats) -> Floats:
        """(facets, points, k): the right-hand side."""
        values = self.value.on(corners, barycentric, cells).reshape(len(cells), len(barycentric), -1)
        return -values * normals[:, None] if self.is_pressure else values


@dataclass(frozen=True)
class Equation:
    mesh: Mesh
    material: Material
    source: Expression
    fixed: tuple[Fixed, ...]
    loaded: tuple[Loaded, ...]
    convection: Expression | None = None
    reaction: Expression | None = None
    #: The names of the components of a displacement. None for a scalar.
    names: tuple[str, ...] | None = None
    notes: tuple[str, ...] = ()

    @property
    def components(self) -> int:
        return len(self.names) if self.names else 1

    def motions(self, points: Floats) -> Floats:
        """(n, k, r): the fields without flux, which are the constants and, for a displacement, the rotations."""
        k = self.components
        centred = points - points.mean(axis=0)
        centred /= abs(centred).max() or 1
        motions = np.zeros((len(points), k, k * (k + 1) // 2))
        motions[:, :, :k] = np.eye(k)
        for r, (i, j) in enumerate(zip(*np.triu_indices(k, 1), strict=True), start=k):
            motions[:, i, r], motions[:, j, r] = -centred[:, j], centred[:, i]
        return motions
