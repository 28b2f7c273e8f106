"""Modules that run only the neurons that fire, so a point costs the same on any mesh."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fem2relu.backends.pytorch.module import SparseModule, activate, array, tensor, transformed
from fem2relu.backends.pytorch.operator import packed, trace, tracer_of
from fem2relu.errors import InputError
from fem2relu.fem.function import FEFunction
from fem2relu.fem.mesh import Mesh
from fem2relu.network.layers import PackedLayers, checked_layer
from fem2relu.network.network import Network
from fem2relu.support.arrays import Floats


class _Traced(SparseModule):
    """Holds the weights and biases of all hidden layers end to end, and the last layer's weights by columns."""

    network: Tensor
    weight: Tensor
    bias: Tensor
    output_weight: Tensor

    def __init__(self, net: Network, traced: Network) -> None:
        network = packed(traced)
        tracer = tracer_of(network)
        super().__init__(net, tracer.cost + 4 * net.num_outputs)
        self.register_buffer("network", network)
        self.register_buffer("weight", tensor(net.hidden.rows.data))
        self.register_buffer("bias", tensor(net.hidden.rows.bias))
        self.register_buffer("output_weight", tensor(tracer.last.data))

    def evaluate(self, x: Tensor) -> Tensor:
        finite = x.isfinite().all(dim=1, keepdim=True)
        x = x.where(finite, 0)
        tables = trace(x.detach(), self.network, len(self.activations) + 1)
        values = x.to(self.weight.dtype).flatten()
        for n, activation in enumerate(self.activations):
            rows, targets, sources, entries = tables[4 * n : 4 * n + 4]
            terms = self.weight.index_select(0, entries) * _take(values, sources)
            values = activate(_add(self.bias.index_select(0, rows), targets, terms), activation, firing=True)
        rows, points, sources, entries = tables[-4:]
        terms = self.output_weight.index_select(0, entries) * _take(values, sources)
        return self.sum_outputs(x.shape[0], points, rows, terms).where(finite, torch.nan)

    def sum_outputs(self, count: int, points: Tensor, rows: Tensor, terms: Tensor) -> Tensor:
        """(count, k) from the terms of the traced network's last layer. Those for the point `count` are padding."""
        raise NotImplementedError

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *others: Any) -> None:
        # Zeros are not stored, so another field on the same mesh may have another number of weights.
        if (network := state_dict.get(prefix + "network")) is not None:
            net = tracer_of(network).net
            if (net.num_inputs, net.hidden.activations) != (self.in_features, self.activations):
                raise InputError("The state is that of a network with other layers. Make the module from that network.")
            for name in ("network", "weight", "bias", "output_weight"):
                if prefix + name in state_dict:
                    setattr(self, name, self.get_buffer(name).new_empty(state_dict[prefix + name].shape))
        super()._load_from_state_dict(state_dict, prefix, *others)


class LiveNetwork(_Traced):
    """A fixed network. On a face or at a node, its gradient is that of one adjacent cell."""

    output_bias: Tensor

    def __init__(self, net: Network) -> None:
        super().__init__(net, net)
        self.register_buffer("output_bias", tensor(net.last.rows.bias))

    def sum_outputs(self, count: int, points: Tensor, rows: Tensor, terms: Tensor) -> Tensor:
        sums = _add(self.output_bias.repeat(count + 1), points.long() * self.out_features + rows, terms)
        return sums.reshape(count + 1, self.out_features)[:-1]

    def to_network(self) -> Network:
        return tracer_of(self.network).net


class NodalNetwork(_Traced):
    """Σ values · hats. The parameter `values`, (nodes,) or (nodes, k), is in the order of the mesh's points."""

    def __init__(self, net: Network) -> None:
        if net.basis is None or net.index is None:
            raise InputError(
                'Only a network compiled from a function of degree 1 has nodal values to train. Try trainable="all".'
            )
        hats = PackedLayers.of(net.last.inputs, [checked_layer(net.basis.matrix, 0.0, "identity", "the hats")])
        super().__init__(
            net,
            Network.assemble(
                net.hidden,
                hats,
                net.index,
                replace(net.info, names=None, error_budget=None, notes=(), problem=None, source=None),
                net.basis,
            ),
        )
        self.names = net.names
        values = _nodal_values(net)
        self.values = nn.Parameter(tensor(values[:, 0] if self.scalar else values))

    def sum_outputs(self, count: int, points: Tensor, rows: Tensor, terms: Tensor) -> Tensor:
        terms = terms[:, None] * self.values.reshape(-1, self.out_features).index_select(0, rows)
        sums = terms.new_zeros(count + 1, self.out_features)
        return sums.scatter_add(0, points.long()[:, None].expand_as(terms), terms)[:-1]

    def to_network(self) -> Network:
        """The network of the present values."""
        return tracer_of(self.network).net.with_values(array(self.values), self.names)

    def to_function(self, mesh: Mesh | None = None) -> FEFunction:
        """The function of the present values. Pass the mesh that was compiled to keep its named parts."""
        points, cells = _mesh_arrays(tracer_of(self.network).net)
        if mesh is not None and not (np.array_equal(mesh.points, points) and np.array_equal(mesh.cells, cells)):
            raise InputError("This is not the mesh that the network was compiled on. Leave it out.")
        return FEFunction(mesh or Mesh(points, cells), array(self.values), names=self.names)


# Selecting by int32 is the faster way, but vmap would loop over the batch for it.
def _take(values: Tensor, places: Tensor) -> Tensor:
    return values.gather(0, places.long()) if transformed() else values.index_select(0, places)


def _add(sums: Tensor, places: Tensor, terms: Tensor) -> Tensor:
    return sums.scatter_add(0, places.long(), terms) if transformed() else sums.index_add_(0, places, terms)


def _mesh_arrays(net: Network) -> tuple[Floats, Any]:
    assert net.index is not None
    return net.index.charts[0].mesh.given_arrays()


def _nodal_values(net: Network) -> Floats:
    """(nodes, k). Where each hat is one neuron they are the last layer's weights, with no rounding."""
    assert net.basis is not None
    hats = net.basis.matrix
    if (np.diff(hats.indptr) == 1).all() and (hats.data == 1).all():
        return (hats @ net.layers[-1].weight.T).toarray()
    return net(_mesh_arrays(net)[0]).reshape(hats.shape[0], -1)
