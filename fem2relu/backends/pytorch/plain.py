"""Modules that run every neuron, so any weight may change. On a face, their gradient may be that of no cell."""

from typing import cast

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from fem2relu.backends.pytorch.module import SparseModule, activate, array, tensor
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
        self.shape, self.activation = matrix.shape, layer.activation
        self.weight, self.bias = nn.Parameter(tensor(matrix.data)), nn.Parameter(tensor(layer.bias))
        self.register_buffer("rows", tensor(matrix.row.astype(np.int64)))
        self.register_buffer("columns", tensor(matrix.col.astype(np.int64)))

    def forward(self, x: Tensor) -> Tensor:
        """(inputs, n) to (neurons, n): with the points last, each weight reads and writes one run of memory."""
        terms = self.weight[:, None] * x.to(self.weight.dtype).index_select(0, self.columns)
        return activate(self.bias[:, None].expand(-1, x.shape[1]).index_add(0, self.rows, terms), self.activation)

    def to_layer(self) -> Layer:
        places = self.rows.numpy(force=True), self.columns.numpy(force=True)
        return Layer(sparse.csr_array((array(self.weight), places), self.shape), array(self.bias), self.activation)

    def extra_repr(self) -> str:
        return f"{self.shape[1]} to {self.shape[0]}, weights={len(self.weight)}, {self.activation}"


class PlainNetwork(SparseModule):
    """The plain pass, with every weight a parameter."""

    def __init__(self, net: Network) -> None:
        super().__init__(net, net.num_weights + net.num_neurons)
        self.layers = nn.Sequential(*map(SparseLayer, net.layers))
        box = tuple((low, high) for low, high in domain(net).T.tolist())
        self._info = Info(names=net.names, axes=net.info.axes, scalar=net.info.scalar, box=box)

    def evaluate(self, x: Tensor) -> Tensor:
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
    modules: list[nn.Module] = []
    for weight, bias, activation in net.layers:
        # On the meta device, Linear neither allocates nor draws random numbers.
        linear = nn.Linear(weight.shape[1], weight.shape[0], device="meta")
        linear.weight, linear.bias = nn.Parameter(torch.from_numpy(weight.toarray())), nn.Parameter(tensor(bias))
        modules.append(linear)
        if activation != "identity":
            modules.append({"relu": nn.ReLU(), "tanh": nn.Tanh()}.get(activation) or Activation(activation))
    return nn.Sequential(*modules)
