"""Modules that run only the active set at each point, so a point costs the same on any mesh.

Pickles and state dicts hold the names of this file, of its public classes and of their attributes.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fem2relu.backends.pytorch.active_set import GatherTable
from fem2relu.backends.pytorch.operator import builder_of, network_tensor, trace
from fem2relu.backends.pytorch.sparse_module import SparseModule, activate, in_func_transform, to_array, to_tensor
from fem2relu.errors import InputError
from fem2relu.fem.function import FEFunction
from fem2relu.fem.mesh import Mesh
from fem2relu.network.network import Network
from fem2relu.support.arrays import Floats, Ints

_ARRAYS_A_LAYER = len(GatherTable._fields)
# Each output sums the hats of one cell, which are four in 3D.
_PRODUCTS_AN_OUTPUT = 4


class _ActiveSetModule(SparseModule):
    """Computes what the gather tables of each batch list. A subclass adds up the terms of the last layer."""

    #: The network that the tables are made from, as bytes.
    network: Tensor
    #: The weights and the biases of all its hidden layers, end to end.
    weight: Tensor
    bias: Tensor
    #: The weights of its last layer, column by column.
    output_weight: Tensor

    def __init__(self, net: Network, gathered: Network) -> None:
        """The module stands for `net`. The tables come from `gathered`, which has the same hidden layers."""
        network = network_tensor(gathered)
        builder = builder_of(network)
        super().__init__(net, builder.cost + _PRODUCTS_AN_OUTPUT * net.num_outputs)
        self.register_buffer("network", network)
        self.register_buffer("weight", to_tensor(net.hidden.rows.data))
        self.register_buffer("bias", to_tensor(net.hidden.rows.bias))
        self.register_buffer("output_weight", to_tensor(builder.output_weight.data))

    def evaluate(self, x: Tensor) -> Tensor:
        """(n, k): the outputs at the points x, (n, d), and NaN where a point is not finite."""
        finite = x.isfinite().all(dim=1, keepdim=True)
        x = x.where(finite, 0)
        arrays = trace(x.detach(), self.network, len(self.activations) + 1)
        values = x.to(self.weight.dtype).flatten()
        for layer, activation in enumerate(self.activations):
            start = layer * _ARRAYS_A_LAYER
            rows, targets, sources, entries = arrays[start : start + _ARRAYS_A_LAYER]
            terms = self.weight.index_select(0, entries) * _take(values, sources)
            sums = _add_at(self.bias.index_select(0, rows), targets, terms)
            values = activate(sums, activation, all_active=True)
        rows, points, sources, entries = arrays[-_ARRAYS_A_LAYER:]
        terms = self.output_weight.index_select(0, entries) * _take(values, sources)
        return self.sum_outputs(x.shape[0], points, rows, terms).where(finite, torch.nan)

    def sum_outputs(self, num_points: int, points: Tensor, rows: Tensor, terms: Tensor) -> Tensor:
        """(num_points, k): the outputs, from the terms of the last layer, with the point and the row of each.

        Terms for the spare point `num_points` are padding.
        """
        raise NotImplementedError

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *others: Any) -> None:
        """Resize the buffers first. Zeros are not stored, so another field on the mesh may have more weights."""
        if (network := state_dict.get(prefix + "network")) is not None:
            net = builder_of(network).net
            if net.num_inputs != self.in_features or net.hidden.activations != self.activations:
                raise InputError("The state is that of a network with other layers. Make the module from that network.")
            for name in ("network", "weight", "bias", "output_weight"):
                if prefix + name in state_dict:
                    setattr(self, name, self.get_buffer(name).new_empty(state_dict[prefix + name].shape))
        super()._load_from_state_dict(state_dict, prefix, *others)


class LiveNetwork(_ActiveSetModule):
    """A fixed network. On a face or at a node, its gradient is that of one adjacent cell."""

    output_bias: Tensor

    def __init__(self, net: Network) -> None:
        super().__init__(net, net)
        self.register_buffer("output_bias", to_tensor(net.last.rows.bias))

    def sum_outputs(self, num_points: int, points: Tensor, rows: Tensor, terms: Tensor) -> Tensor:
        """Each row is an output."""
        biases = self.output_bias.repeat(num_points + 1)
        sums = _add_at(biases, points.long() * self.out_features + rows, terms)
        return sums.reshape(num_points + 1, self.out_features)[:-1]

    def to_network(self) -> Network:
        """The network that the module, or the state that it last loaded, was made from."""
        return builder_of(self.network).net


class NodalNetwork(_ActiveSetModule):
    """Σ values · hats. The parameter `values`, (nodes,) or (nodes, k), is in the order of the mesh's points."""

    def __init__(self, net: Network) -> None:
        if net.basis is None or net.index is None:
            raise InputError(
                'Only a network compiled from a function of degree 1 has nodal values to train. Try trainable="all".'
            )
        hats = net.with_output(net.basis.matrix, names=None, error_budget=None, notes=(), problem=None, source=None)
        super().__init__(net, hats)
        self.names = net.names
        values = _nodal_values(net)
        self.values = nn.Parameter(to_tensor(values[:, 0] if self.scalar else values))

    def sum_outputs(self, num_points: int, points: Tensor, rows: Tensor, terms: Tensor) -> Tensor:
        """Each row is the hat of a node, and is multiplied by that node's values."""
        nodal_values = self.values.reshape(-1, self.out_features).index_select(0, rows)
        products = terms[:, None] * nodal_values
        sums = products.new_zeros(num_points + 1, self.out_features)
        return sums.scatter_add(0, points.long()[:, None].expand_as(products), products)[:-1]

    def to_network(self) -> Network:
        """The network of the present values."""
        return builder_of(self.network).net.with_values(to_array(self.values), self.names)

    def to_function(self, mesh: Mesh | None = None) -> FEFunction:
        """The function of the present values. Pass the mesh that was compiled to keep its named parts."""
        points, cells = _mesh_arrays(builder_of(self.network).net)
        if mesh is not None and not (np.array_equal(mesh.points, points) and np.array_equal(mesh.cells, cells)):
            raise InputError("This is not the mesh that the network was compiled on. Leave it out.")
        return FEFunction(mesh or Mesh(points, cells), to_array(self.values), names=self.names)


def _take(values: Tensor, positions: Tensor) -> Tensor:
    """values[positions]. `index_select` is the faster way, but vmap would loop over the batch for it."""
    if in_func_transform():
        return values.gather(0, positions.long())
    return values.index_select(0, positions)


def _add_at(sums: Tensor, positions: Tensor, terms: Tensor) -> Tensor:
    """`sums`, which may be overwritten, with each term added at its position. There are two ways, as in `_take`."""
    if in_func_transform():
        return sums.scatter_add(0, positions.long(), terms)
    return sums.index_add_(0, positions, terms)


def _mesh_arrays(net: Network) -> tuple[Floats, Ints]:
    """The points and cells of the mesh that a network was compiled on, in the user's numbering."""
    assert net.index is not None
    return net.index.charts[0].mesh.given_arrays()


def _nodal_values(net: Network) -> Floats:
    """(nodes, k): the values of a network of degree 1 at its nodes."""
    assert net.basis is not None
    hats = net.basis.matrix
    each_hat_is_a_neuron = (np.diff(hats.indptr) == 1).all() and (hats.data == 1).all()
    if each_hat_is_a_neuron:
        # They are the last layer's weights, with no rounding.
        return (hats @ net.layers[-1].weight.T).toarray()
    points, _ = _mesh_arrays(net)
    return net(points).reshape(hats.shape[0], -1)
