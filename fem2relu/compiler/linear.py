"""Functions of degree 1: the nodal values are the weights of the last layer."""

from dataclasses import replace

from fem2relu.compiler.hats.assemble import Hats
from fem2relu.compiler.margin.extended_mesh import ExtendedMesh
from fem2relu.compiler.margin.extrapolation import extrapolation_matrix
from fem2relu.fem.function import FEFunction
from fem2relu.network.network import Network, nodal_network
from fem2relu.network.nodal import nodal_layers
from fem2relu.network.rounding import Tolerances
from fem2relu.support.arrays import Floats


class LinearAttempt:
    """The network of `u` on the hats of one plan. See `compiler.remedies.Attempt`."""

    def __init__(self, u: FEFunction, mesh: ExtendedMesh, hats: Hats, tolerances: Tolerances) -> None:
        basis = hats.basis._replace(extrapolation=extrapolation_matrix(mesh))
        values = u.values.reshape(-1, u.components)
        self._layers = nodal_layers(hats.hidden, mesh.separated(hats.index), basis, values, tolerances)
        self._info = replace(hats.info, scalar=u.values.ndim == 1, tol=tolerances.given)

    @property
    def likely_errors(self) -> Floats:
        """(k,): the largest error of each component, as estimated or measured."""
        return self._layers.check.likely

    @property
    def excess(self) -> float:
        return self._layers.check.excess

    @property
    def reachable(self) -> float:
        return self._layers.check.reachable

    @property
    def passes(self) -> bool:
        return self._layers.check.passes

    @property
    def scores(self) -> Floats:
        return self._layers.check.scores

    def network(self) -> Network:
        self._layers.check.refuse_past_limit("Ask for that, or improve the thin cells or the narrow gap there.")
        return nodal_network(self._layers, self._info)
