"""Modules that run only the active set at each point, so a point costs the same on any mesh.

Pickles and state dicts hold the names of this file, of its public classes and of their attributes.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fem2relu.backends.pytorch.activations import activate
from fem2relu.backends.pytorch.active_set import GatherTable
from fem2relu.backends.pytorch.gather_tables import GatherTableBuilder
from fem2relu.backends.pytorch.operator import in_meshes, trace
from fem2relu.backends.pytorch.sparse_module import SparseModule
from fem2relu.backends.pytorch.stored_network import decoded, network_words
from fem2relu.backends.pytorch.tensors import check_shape, in_func_transform, to_array, to_tensor
from fem2relu.errors import InputError
from fem2relu.fem.function import FEFunction
from fem2relu.fem.mesh import Mesh
from fem2relu.network.network import Network
from fem2relu.support.arrays import Floats, Ints

_ARRAYS_PER_LAYER = len(GatherTable._fields)
# Each output sums the hats of one cell, which are four in 3D.
_PRODUCTS_PER_OUTPUT = 4


class _ActiveSetModule(SparseModule):
    """Computes what the gather tables of each batch list. A subclass adds up the terms of the last layer."""

    #: The network that the tables are made from, as `network_words`.
    network: Tensor
    #: The weights and the biases of all its hidden layers, end to end.
    weight: Tensor
    bias: Tensor
    #: The weights of its last layer, column by column.
    output_weight: Tensor

    def __init__(self, net: Network, gathered: Network) -> None:
        """The module stands for `net`. The tables come from `gathered`, which has the same hidden layers."""
        super().__init__(net)
        self._take_on(gathered)

    def contains(self, x: Tensor) -> Tensor:
        """(...) bool: whether each point lies in the mesh, as `net.contains` with the precision of the type of x."""
        return in_meshes(x, self.in_features, self.network)

    def evaluate(self, x: Tensor) -> Tensor:
        """(n, k): the outputs at the finite points x, (n, d). Both are float64."""
        for name, shape in self._shapes.items():
            check_shape(getattr(self, name), shape, name)
        arrays = trace(x.detach(), self.network, len(self.activations) + 1)
        values = x.flatten()
        for layer, activation in enumerate(self.activations):
            start = layer * _ARRAYS_PER_LAYER
            rows, targets, sources, entries = arrays[start : start + _ARRAYS_PER_LAYER]
            terms = self.weight.index_select(0, entries) * _take(values, sources)
            sums = _add_at(self.bias.index_select(0, rows), targets, terms)
            values = activate(sums, activation, all_active=True)
        rows, points, sources, entries = arrays[-_ARRAYS_PER_LAYER:]
        terms = self.output_weight.index_select(0, entries) * _take(values, sources)
        return self.sum_outputs(x.shape[0], points, rows, terms)

    def sum_outputs(self, num_points: int, points: Tensor, rows: Tensor, terms: Tensor) -> Tensor:
        """(num_points, k): the outputs, from the terms of the last layer, with the point and the row of each.

        Terms for the spare point `num_points` are padding.
        """
        raise NotImplementedError

    def _buffers_of(self, builder: GatherTableBuilder) -> dict[str, Floats]:
        """The contents of all buffers that follow from a network, apart from `network` itself."""
        hidden = builder.net.hidden.rows
        return {"weight": hidden.data, "bias": hidden.bias, "output_weight": builder.output_weight.data}

    def _take_on(self, gathered: Network, device: torch.device | None = None) -> dict[str, Tensor]:
        """Make the buffers anew on `device`, from the network that the tables come from. Return them on the CPU."""
        network = network_words(gathered)
        builder = decoded(network).builder
        buffers = {"network": network} | {name: to_tensor(array) for name, array in self._buffers_of(builder).items()}
        for name, buffer in buffers.items():
            self.register_buffer(name, buffer.to(device))
        self._shapes = {name: tuple(buffer.shape) for name, buffer in buffers.items()}
        self._gathered_outputs = gathered.num_outputs
        self.activations = gathered.hidden.activations
        self._set_cost(builder.cost + _PRODUCTS_PER_OUTPUT * self.out_features)
        return buffers

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *others: Any) -> None:
        """Take on the state's network first, since that of another field on the mesh may have other sizes."""
        if prefix + "network" in state_dict:
            gathered = decoded(state_dict[prefix + "network"]).net
            if (gathered.num_inputs, gathered.num_outputs) != (self.in_features, self._gathered_outputs):
                raise InputError(
                    "The state is that of a module with other inputs, outputs or nodes. Make this module from the same "
                    "network, and with the same `trainable`."
                )
            # Version 0.1 saved the network as bytes, and the weights in whatever type they had been cast to.
            for name, buffer in self._take_on(gathered, self.network.device).items():
                saved = state_dict.get(prefix + name)
                if saved is not None and (name == "network" or saved.dtype != torch.float64):
                    state_dict[prefix + name] = buffer
        super()._load_from_state_dict(state_dict, prefix, *others)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Bring a pickle of version 0.1 up to date, as its state dict would be."""
        super().__setstate__(state)
        if self.network.dtype == torch.uint8:
            self._gathered_outputs = decoded(self.network).net.num_outputs
            self.load_state_dict(self.state_dict())
            self.double()


class NodalNetwork(_ActiveSetModule):
    """Σ values · hats. The parameter `values`, (nodes,) or (nodes, k), is in the order of the mesh's points.

    Where the network takes an offset c out of the field, so does this module: with S the sum of all hats, it is
    c · min(2S, 1) + Σ (values − c) · hats. See `network.offset`.
    """

    #: (k,): the network's offsets, or None if it has none.
    offsets: Tensor | None

    def __init__(self, net: Network) -> None:
        if net.basis is None or net.index is None:
            raise InputError(
                'Only a network compiled from a function of degree 1 has nodal values to train. Try trainable="all".'
            )
        hats = net.with_output(
            net.basis.mesh_hats(), names=None, error_budget=None, notes=(), problem=None, source=None
        )
        super().__init__(net, hats)
        self.names = net.names
        self.values = nn.Parameter(to_tensor(net.nodal_values()))
        self.register_buffer("offsets", None if net.basis.outside is None else to_tensor(net.layers[-1].bias))

    def sum_outputs(self, num_points: int, points: Tensor, rows: Tensor, terms: Tensor) -> Tensor:
        """Each row is the hat of a node, and is multiplied by that node's values."""
        values: Tensor = self.values
        num_nodes = self._gathered_outputs
        check_shape(values, (num_nodes,) if self.scalar else (num_nodes, self.out_features), "values")
        values = values.reshape(num_nodes, self.out_features)
        hats = terms[:, None]

        def sum_by_point(products: Tensor) -> Tensor:
            sums = products.new_zeros(num_points + 1, products.shape[1])
            return sums.scatter_add(0, points.long()[:, None].expand_as(products), products)[:-1]

        if self.offsets is None:
            return sum_by_point(hats * values.index_select(0, rows))
        check_shape(self.offsets, (self.out_features,), "offsets")
        # If the values have moved away from an offset, it would cost them digits. So it follows them.
        offsets = self.offsets.clamp(values.amin(dim=0), values.amax(dim=0)).where(self.offsets != 0, 0)
        variation = sum_by_point(hats * (values.index_select(0, rows) - offsets))
        return offsets * (2 * sum_by_point(hats)).clamp(max=1) + variation

    def to_network(self) -> Network:
        """The network of the present values."""
        return decoded(self.network).net.with_values(to_array(self.values), self.names)

    def to_function(self, mesh: Mesh | None = None) -> FEFunction:
        """The function of the present values. Pass the mesh that was compiled to keep its named parts."""
        points, cells = _mesh_arrays(decoded(self.network).net)
        if mesh is not None and not (np.array_equal(mesh.points, points) and np.array_equal(mesh.cells, cells)):
            raise InputError("This is not the mesh that the network was compiled on. Leave it out.")
        return FEFunction(mesh or Mesh(points, cells), to_array(self.values), names=self.names)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *others: Any) -> None:
        """A state that brings its network also decides whether there are offsets."""
        if prefix + "network" in state_dict:
            has_offsets = prefix + "offsets" in state_dict
            self.register_buffer("offsets", self.network.new_zeros(self.out_features).double() if has_offsets else None)
        super()._load_from_state_dict(state_dict, prefix, *others)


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
    return net.index.hat_chart.mesh.given_arrays()
