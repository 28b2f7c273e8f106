"""From a network on hats back to its space of functions, and from other nodal values to their network."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.compiler.driver import compile
from fem2relu.fem.function import FEFunction
from fem2relu.fem.lagrange_nodes import coefficients_through, node_places
from fem2relu.fem.mesh import Mesh
from fem2relu.fem.origin import Origin
from fem2relu.fem.space import Space
from fem2relu.network.network import Network, nodal_chart
from fem2relu.network.nodal import checked_values, nodal_degree
from fem2relu.network.plan.derivation import plan_of
from fem2relu.network.plan.operations import NumpyOperations, Operations, rows_at_once
from fem2relu.network.plan.program import evaluate
from fem2relu.network.rounding import DEFAULT_TOL
from fem2relu.support.arrays import EPS, Floats

# A broken line with this many pieces is the parabola, in float64.
_EXACT_STEPS = 2.0**52


class NodalSpace:
    """The continuous functions on the simplices of a network, with its highest degree in all of them.

    So the number of nodal values does not depend on the field, nor on the cells in which the compiler found a lower
    degree to be enough.
    """

    def __init__(self, net: Network) -> None:
        self._net = net
        self.chart = nodal_chart(net)
        self.degree = nodal_degree(net.info)

    @property
    def options(self) -> dict[str, Any]:
        """The arguments that `compile` had."""
        recipe = self._net.info.recipe or {}
        return {name: recipe.get(name, seen) for name, seen in _apparent_options(self._net).items()}

    @cached_property
    def space(self) -> Space:
        """The finite-element space, with the user's numbering of nodes and cells."""
        precision = self.chart.margin.precision if self.chart.margin else EPS
        origin = Origin(axes=self._net.info.axes, precision=precision)
        return Space(Mesh(*self.chart.mesh.given_arrays(), origin=origin), self.degree)

    def points(self) -> Floats:
        """(space.size, d): the Lagrange nodes."""
        return node_places(self.space, self.space.mesh.points)

    def values(self) -> Floats:
        """(space.size,) or (space.size, k): the values there of the polynomials that the network approximates.

        They come from its weights, with each square made exact. So they are the field's own values, to rounding.
        Only under a coarse tolerance may a square have too few folds to be known, and they are within the error bound.
        """
        plan = plan_of(self._net)
        groups = (
            group if group.steps is None else group._replace(steps=np.full_like(group.steps, _EXACT_STEPS))
            for group in plan.groups
        )
        exact = plan._replace(groups=tuple(groups))
        points = self.points()
        parts = np.array_split(points, 1 + len(points) // rows_at_once(plan.cost))
        ops = cast(Operations, NumpyOperations())
        values = np.concatenate([evaluate(ops, exact, part) for part in parts])
        return values[:, 0] if self._net.num_outputs == 1 and self._net.info.scalar else values

    def function(self, values: ArrayLike, names: Sequence[str] | None, mesh: Mesh | None = None) -> FEFunction:
        """The function of these values at the Lagrange nodes. A `mesh` must have the same cells."""
        space = self.space if mesh is None else Space(mesh, self.degree)
        coefficients = coefficients_through(space, checked_values(values, space.size))
        return FEFunction.from_coefficients(space, coefficients, names=names)

    def compiled(self, u: FEFunction) -> Network:
        """The network of `u`, with the options that this one was compiled with."""
        return compile(u, **self.options)


def _apparent_options(net: Network) -> dict[str, Any]:
    """The options of `compile` as far as the network itself shows them. Version 0.1 recorded no recipe."""
    assert net.index is not None
    return {
        "construction": "auto",
        "tol": None if net.info.tol == DEFAULT_TOL else net.info.tol,
        "norm": net.info.norm,
        "activation": "relu2" if "relu2" in net.hidden.activations else "relu",
        "margin": None if net.index.hat_chart.has_margin else 0,
    }
