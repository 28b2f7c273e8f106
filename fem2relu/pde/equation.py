"""A problem on one mesh, in the one form that assembly and the error estimator know.

For the components a and b of u, with sums over repeated indices:

    −∂_i σ_ai + β·∇u_a + c u_a = f_a,    where σ_ai = C_abij ∂_j u_b is the flux.

A scalar problem has one component. Elasticity has d, and neither convection β nor reaction c.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from fem2relu.fem.expression import Expression
from fem2relu.fem.mesh import Mesh
from fem2relu.pde.boundary_conditions import EssentialCondition, NaturalCondition
from fem2relu.pde.materials import Material
from fem2relu.pde.point_loads import PointLoads
from fem2relu.support.arrays import Bools, Floats


@dataclass(frozen=True)
class Equation:
    """The terms and the boundary conditions of the equation above, checked against `mesh`."""

    mesh: Mesh
    material: Material  #: C
    source: Expression  #: f
    essential: tuple[EssentialCondition, ...]
    natural: tuple[NaturalCondition, ...]
    convection: Expression | None = None  #: β, or None if it is zero
    reaction: Expression | None = None  #: c, or None if it is zero
    point_loads: PointLoads | None = None  #: a further part of f
    #: The names of the components of a displacement. None for a scalar problem.
    names: tuple[str, ...] | None = None
    #: What the user should know about the solution, such as that plane strain was assumed.
    notes: tuple[str, ...] = ()

    @property
    def is_elasticity(self) -> bool:
        return self.names is not None

    @property
    def components(self) -> int:
        """k, the number of components of u."""
        return len(self.names) if self.names else 1

    def is_given_at_nodes(self) -> Bools:
        """(nodes,): whether an essential condition gives some component of u at each."""
        is_given = np.zeros(len(self.mesh.points), bool)
        for condition in self.essential:
            is_given[condition.facets.nodes(self.mesh)] = True
        return is_given

    def rigid_motions(self) -> Floats:
        """(nodes, k, k(k + 1)/2): the nodal values of the fields that have no flux.

        The k translations come first, then a rotation for each pair of components. A scalar has only the constant.
        """
        k = self.components
        # Centred and scaled, the rotations are of the same size as the translations.
        centred = self.mesh.points - self.mesh.points.mean(axis=0)
        centred /= abs(centred).max() or 1

        motions = np.zeros((len(centred), k, k * (k + 1) // 2))
        motions[:, :, :k] = np.eye(k)
        for rotation, (i, j) in enumerate(combinations(range(k), 2), start=k):
            motions[:, i, rotation] = -centred[:, j]
            motions[:, j, rotation] = centred[:, i]
        return motions
