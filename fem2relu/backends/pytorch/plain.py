"""The sparse module that runs every neuron, so that any weight may change.

Pickles and state dicts hold the names of this file, of its classes and of their attributes.
"""

from typing import Any, cast

import torch
from scipy import sparse
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from fem2relu.backends.pytorch.activations import activate
from fem2relu.backends.pytorch.meshes import Meshes, known
from fem2relu.backends.pytorch.probe import Probe, meshes_for_probes
from fem2relu.backends.pytorch.sparse_module import SparseModule
from fem2relu.backends.pytorch.tensors import (
    Float64Module,
    check_shape,
    explain_other_sizes,
    in_func_transform,
    may_be_differentiated,
    to_array,
    to_indices,
    to_tensor,
)
from fem2relu.network.domain import domain
from fem2relu.network.info import Info
from fem2relu.network.layers import Layer
from fem2relu.network.network import Network

#: A batch runs in parts of about this many products, which take 64 MiB in float64.
PRODUCTS_AT_ONCE = 1 << 23
# Up to this many parts keep their products for the backward pass. More are computed again, to bound the memory.
_PARTS_KEPT = 4


class SparseLayer(Float64Module):
    """A layer whose parameters are its biases and its non-zero weights, at the whole numbers `rows` and `columns`."""

    rows: Tensor
    columns: Tensor

    def __init__(self, layer: Layer) -> None:
        super().__init__()
        matrix = layer.weight.tocoo()
        self.shape = matrix.shape
        self.activation = layer.activation
        self.weight = nn.Parameter(to_tensor(matrix.data))
        self.bias = nn.Parameter(to_tensor(layer.bias))
        self.register_buffer("rows", to_tensor(matrix.row))
        self.register_buffer("columns", to_tensor(matrix.col))

    def forward(self, x: Tensor, probe: Probe | None = None) -> Tensor:
        """Map (inputs, n) to (neurons, n). With the points last, each weight reads and writes one run of memory."""
        check_shape(self.weight, self.rows.shape, "weight")
        check_shape(self.bias, self.shape[:1], "bias")
        rows, columns = to_indices(self.rows), to_indices(self.columns)

        def affine(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
            terms = weight[:, None] * inputs.index_select(0, columns)
            start = terms.new_zeros(()) if bias is None else bias.double()[:, None]
            return start.expand(self.shape[0], inputs.shape[1]).index_add(0, rows, terms)

        sums = affine(x, self.weight, self.bias)
        if probe is None:
            return activate(sums, self.activation)
        probe.apply_weights(affine, self.weight, self.bias)
        return probe.activate(sums, self.activation)

    def to_layer(self) -> Layer:
        """The layer with the present weights."""
        coordinates = to_indices(self.rows).numpy(force=True), to_indices(self.columns).numpy(force=True)
        weight = sparse.csr_array((to_array(self.weight), coordinates), self.shape)
        return Layer(weight, to_array(self.bias), self.activation)

    def extra_repr(self) -> str:
        return f"{self.shape[1]} to {self.shape[0]}, weights={len(self.weight)}, {self.activation}"

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Version 0.1 pickled integers, and weights of any type."""
        super().__setstate__(state)
        nn.Module._apply(self, torch.Tensor.double)


class PlainNetwork(SparseModule):
    """The plain pass, with every weight a parameter."""

    # The network's `meshes_for_probes`. A pickle of version 0.1 has none.
    _meshes: Meshes | None = None
    #: As in `TorchOperations`.
    fixed_shapes = False

    def __init__(self, net: Network) -> None:
        super().__init__(net)
        self._points_at_once = max(1, PRODUCTS_AT_ONCE // (net.num_weights + net.num_neurons))
        self.layers = nn.Sequential(*map(SparseLayer, net.layers))
        self._meshes = meshes_for_probes(net)
        self.register_load_state_dict_pre_hook(explain_other_sizes)
        # `to_network` gives a network with no mesh, so a box says where it is meant to be used.
        box = domain(net).pairs
        self._info = Info(
            names=net.names, axes=net.info.axes, scalar=net.info.scalar, box=box, input_names=net.info.input_names
        )

    def contains(self, x: Tensor) -> Tensor:
        """(...) bool: whether each point lies in the mesh that the module was made from, as `net.contains`."""
        return known(self._meshes).contains(x, fixed_shapes=self.fixed_shapes)

    def evaluate(self, x: Tensor) -> Tensor:
        """(n, k): the outputs at the finite points x, (n, d). Both are float64. Unless compiled, it runs in parts."""
        if torch.compiler.is_compiling() or len(x) <= self._points_at_once:
            return self._evaluate_part(x)
        parts = x.split(self._points_at_once)
        # torch.func's transforms cannot pass through a checkpoint.
        if len(parts) > _PARTS_KEPT and torch.is_grad_enabled() and not in_func_transform():
            return torch.cat([checkpoint(self._evaluate_part, part, use_reentrant=False) for part in parts])
        return torch.cat([self._evaluate_part(part) for part in parts])

    def _evaluate_part(self, x: Tensor) -> Tensor:
        """What `evaluate` gives, for all points at once."""
        probe = None
        if may_be_differentiated(x):
            by_point = Probe.at(x, self._meshes, self.fixed_shapes)
            probe = Probe(by_point.values.T.contiguous(), by_point.rises.T.contiguous())
        values = x.T.contiguous()
        for layer in self.layers:
            values = layer(values, probe)
        return values.T

    def to_network(self) -> Network:
        """The network of the present weights. It has no index and no error bound, since training voids both."""
        return Network([cast(SparseLayer, layer).to_layer() for layer in self.layers], info=self._info)


class Activation(nn.Module):
    """An activation of the dense form that torch has no module for, such as ρ²."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name

    def activation_name(self) -> str:
        """By this method, `Network(module)` knows the class."""
        return self.name

    def forward(self, x: Tensor) -> Tensor:
        return activate(x, self.name)

    def extra_repr(self) -> str:
        return self.name
