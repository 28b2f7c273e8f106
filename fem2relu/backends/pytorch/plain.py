"""Modules that run every neuron, so any weight may change. On a face, their gradient may be that of no cell.

Pickles and state dicts hold the names of this file, of its classes and of their attributes.
"""

from typing import cast

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from fem2relu.backends.pytorch.sparse_module import SparseModule, activate, to_array, to_tensor
from fem2relu.network.domain import domain
from fem2relu.network.info import Info
from fem2relu.network.layers import Layer
from fem2relu.network.network import Network


class SparseLayer(nn.Module):
    """A layer whose parameters are its biases and its non-zero weights, at `rows` and `columns`."""

    rows: Tensor
    columns: Tensor

    def __init__(self, layer: Layer) -> None:
        super().__init__()
        matrix = layer.weight.tocoo()
        self.shape = matrix.shape
        self.activation = layer.activation
        self.weight = nn.Parameter(to_tensor(matrix.data))
        self.bias = nn.Parameter(to_tensor(layer.bias))
        self.register_buffer("rows", to_tensor(matrix.row.astype(np.int64)))
        self.register_buffer("columns", to_tensor(matrix.col.astype(np.int64)))

    def forward(self, x: Tensor) -> Tensor:
        """Map (inputs, n) to (neurons, n). With the points last, each weight reads and writes one run of memory."""
        terms = self.weight[:, None] * x.to(self.weight.dtype).index_select(0, self.columns)
        biases = self.bias[:, None].expand(-1, x.shape[1])
        return activate(biases.index_add(0, self.rows, terms), self.activation)

    def to_layer(self) -> Layer:
        """The layer with the present weights."""
        coordinates = self.rows.numpy(force=True), self.columns.numpy(force=True)
        weight = sparse.csr_array((to_array(self.weight), coordinates), self.shape)
        return Layer(weight, to_array(self.bias), self.activation)

    def extra_repr(self) -> str:
        return f"{self.shape[1]} to {self.shape[0]}, weights={len(self.weight)}, {self.activation}"


class PlainNetwork(SparseModule):
    """The plain pass, with every weight a parameter."""

    def __init__(self, net: Network) -> None:
        super().__init__(net, net.num_weights + net.num_neurons)
        self.layers = nn.Sequential(*map(SparseLayer, net.layers))
        # `to_network` gives a network with no mesh, so a box says where it is meant to be used.
        box = domain(net).pairs
        self._info = Info(names=net.names, axes=net.info.axes, scalar=net.info.scalar, box=box)

    def evaluate(self, x: Tensor) -> Tensor:
        """(n, k): the outputs at the points x, (n, d)."""
        return self.layers(x.T.contiguous()).T

    def to_network(self) -> Network:
        """The network of the present weights. It has no index and no error bound, since training voids both."""
        return Network([cast(SparseLayer, layer).to_layer() for layer in self.layers], info=self._info)


class Activation(nn.Module):
    """An activation that torch has no module for, such as ρ²."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name

    def forward(self, x: Tensor) -> Tensor:
        return activate(x, self.name)

    def extra_repr(self) -> str:
        return self.name


def sequential(net: Network) -> nn.Sequential:
    """The dense form: a `Linear` for each layer, and then its activation unless that is the identity."""
    modules: list[nn.Module] = []
    for weight, bias, activation in net.layers:
        num_neurons, num_inputs = weight.shape
        # On the meta device, Linear neither allocates nor draws random numbers.
        linear = nn.Linear(num_inputs, num_neurons, device="meta")
        linear.weight = nn.Parameter(torch.from_numpy(weight.toarray()))
        linear.bias = nn.Parameter(to_tensor(bias))
        modules.append(linear)
        if activation == "relu":
            modules.append(nn.ReLU())
        elif activation == "tanh":
            modules.append(nn.Tanh())
        elif activation != "identity":
            modules.append(Activation(activation))
    return nn.Sequential(*modules)
