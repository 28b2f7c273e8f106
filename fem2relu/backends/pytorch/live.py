"""The module that runs a network's evaluation plan, so that a point costs the same on any mesh.

Pickles and state dicts hold the names of this file, of its public classes and of their attributes.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from fem2relu.backends.pytorch.layer.module import FiniteElementLayer
from fem2relu.backends.pytorch.live_state import StateMark, buffers_of, network_in, unstacked
from fem2relu.backends.pytorch.meshes import Meshes
from fem2relu.backends.pytorch.pointwise import on_any_points
from fem2relu.backends.pytorch.sparse_module import SparseModule
from fem2relu.backends.pytorch.stored_network import OTHER_MODULE, decoded
from fem2relu.backends.pytorch.table_module import TableModule
from fem2relu.backends.pytorch.tensors import is_traced, may_be_differentiated
from fem2relu.errors import InputError
from fem2relu.network.network import Network
from fem2relu.network.plan.derivation import plan_of
from fem2relu.network.plan.program import evaluate
from fem2relu.network.plan.tables import EvaluationPlan

#: The name that pickles of version 0.1 hold.
NodalNetwork = FiniteElementLayer


class _PlanAndMeshes(NamedTuple):
    plan: EvaluationPlan
    meshes: Meshes


class LiveNetwork(SparseModule, TableModule):
    """A fixed network. On a face or at a node, its gradient is that of one adjacent cell.

    Its buffers are those of `live_state`. The tables are derived from them, and again whenever they change.
    """

    network: Tensor
    tables: _PlanAndMeshes
    _mark = StateMark()

    def __init__(self, net: Network) -> None:
        super().__init__(net)
        self._take_on(buffers_of(net), None)
        self._renew_tables()

    def contains(self, x: Tensor) -> Tensor:
        """(...) bool: whether each point lies in the mesh, as `net.contains` with the precision of the type of x."""
        self._follow_state()
        return self.tables.meshes.contains(x, fixed_shapes=self.fixed_shapes)

    def evaluate(self, x: Tensor) -> Tensor:
        """(n, k): the outputs at the finite points x, (n, d). Both are float64."""
        self._follow_state()
        ops = self._operations(x)
        plan = self.tables.plan

        def outputs(points: Tensor) -> Tensor:
            return evaluate(ops, plan, points, differentiable=may_be_differentiated(points))

        return on_any_points(ops, outputs, x, plan.cost)

    def to_network(self) -> Network:
        """The network that the module, or the state that it last loaded, was made from."""
        return network_in(self._state())

    def _state(self) -> dict[str, Tensor]:
        """The buffers, as ordinary tensors."""
        return {name: unstacked(getattr(self, name), shape, name) for name, shape in self._sizes.items()}

    def _take_on(self, buffers: dict[str, Tensor], device: torch.device | None) -> None:
        """Make these the buffers, on the device."""
        for name, buffer in buffers.items():
            self.register_buffer(name, buffer.to(device))
        self._sizes = {name: buffer.shape for name, buffer in buffers.items()}

    def _derive_tables(self) -> _PlanAndMeshes:
        net = self.to_network()
        self.activations = net.hidden.activations
        plan = plan_of(net, relabel=True)
        return _PlanAndMeshes(plan, Meshes(net, [chart.locator for chart in plan.charts]))

    def _place_tables(self) -> None:
        super()._place_tables()
        self._mark = StateMark(self._buffers)

    def _follow_state(self) -> None:
        """Renew the tables if the buffers have changed. A compiled program cannot, and keeps those that it has."""
        if not is_traced() and not self._mark.fits(self._buffers) and not self.network.is_meta:
            with torch._C._DisableFuncTorch():
                self._renew_tables()

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        self._follow_state()
        return super()._apply(fn, recurse)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *others: Any) -> None:
        """Take on the state's network first, since that of another field on the mesh may have other sizes."""
        if prefix + "network" in state_dict:
            net = decoded(state_dict[prefix + "network"]).net
            if (net.num_inputs, net.num_outputs) != (self.in_features, self.out_features):
                raise InputError(OTHER_MODULE)
            buffers = buffers_of(net)
            self._take_on(buffers, self.network.device)
            # Version 0.1 saved the network as bytes, and the weights in whatever type they had been cast to.
            if state_dict[prefix + "network"].dtype == torch.uint8:
                state_dict.update({prefix + name: buffer for name, buffer in buffers.items()})
        super()._load_from_state_dict(state_dict, prefix, *others)
        self._follow_state()

    def __getstate__(self) -> dict[str, Any]:
        self._follow_state()
        return {name: value for name, value in super().__getstate__().items() if name != "_mark"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Bring a pickle of version 0.1 up to date, as its state dict would be."""
        network = state["_buffers"]["network"]
        if network.dtype == torch.uint8:
            buffers = buffers_of(decoded(network).net)
            state["_buffers"] = {name: buffer.to(network.device) for name, buffer in buffers.items()}
        state["_sizes"] = {name: buffer.shape for name, buffer in state["_buffers"].items()}
        super().__setstate__(state)
