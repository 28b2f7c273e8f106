"""A network that is built to be dense, as torch's own `Linear` and `ReLU` in its own number type.

It needs no probe, since on a face plain autograd already gives such a network the gradient of one cell. Pickles
hold the names of this file, of its class and of its attributes.
"""

from collections.abc import Sequence
from dataclasses import replace
from hashlib import sha256

import numpy as np
import torch
from torch import Tensor, nn

from fem2relu.backends.pytorch.dense import child_modules, in_type
from fem2relu.backends.pytorch.meshes import Meshes, known
from fem2relu.backends.pytorch.precision import in_full_precision
from fem2relu.backends.pytorch.tensors import Float64Module, batch_shape, explain_other_sizes, result_type
from fem2relu.network.index import Index
from fem2relu.network.info import Info
from fem2relu.network.layers import Layer
from fem2relu.network.network import Network
from fem2relu.support.ragged import Ragged


class Perceptron(Float64Module, nn.Sequential):
    """Maps points (..., d) to (..., k) of the same type. No cast takes it below the type that it was built for."""

    runs_children_in_turn = True
    __jit_ignored_attributes__ = ("_description",)
    # The network's meshes and info, its number of inputs, and a digest of its layers.
    # A slice has none of them.
    _description: Meshes | None = None
    _dim = 0
    _digest = b""
    #: As in `TorchOperations`.
    fixed_shapes = False

    @classmethod
    def of(cls, net: Network) -> "Perceptron":
        """A `Linear` for each layer, in the network's own type, and its activation."""
        dtype = net.info.dtype
        module = cls(*child_modules(net, dtype))
        module._other_dtype = getattr(torch, dtype)
        module._description = Meshes(_without_neurons(net))
        module._dim = net.num_inputs
        module._digest = _digest(net.layers)
        module.register_load_state_dict_pre_hook(explain_other_sizes)
        return module

    def forward(self, x: Tensor) -> Tensor:
        """The outputs at the points x. TorchScript and torch.fx, which passes no tensor, see only the children."""
        if not torch.jit.is_scripting():  # noqa: SIM102, since TorchScript skips only a test of this form
            if isinstance(x, Tensor):
                return self._forward_in_own_type(x)
        for child in self:
            x = child(x)
        return x

    def contains(self, x: Tensor) -> Tensor:
        """(...) bool: whether each point lies in the mesh that the module was made from, as `net.contains`."""
        return known(self._description).contains(x, fixed_shapes=self.fixed_shapes)

    def to_network(self) -> Network:
        """The network of the present weights, as `Network(module)` gives it."""
        return Network(self)

    def describe_layers(self, layers: Sequence[Layer], info: Info) -> tuple[Index | None, Info]:
        """The index and the info for its present `layers`, given the `info` that any Sequential would get.

        They keep the mesh and the names. They keep all else, with the error bound, only if no weight has changed.
        """
        if self._description is None:
            return None, info
        original = self._description.net
        if (layers[0].weight.shape[1], len(layers[-1].bias)) != (original.num_inputs, original.num_outputs):
            return None, info
        neurons = sum(len(layer.bias) for layer in layers[:-1])
        index = original.index and Index.everything(neurons, original.index.charts)
        known = original.info
        if _digest(layers) == self._digest:
            return index, known
        kept = {name: getattr(known, name) for name in ("names", "axes", "input_names", "scalar", "box")}
        return index, replace(info, **kept)

    def _forward_in_own_type(self, x: Tensor) -> Tensor:
        if self._dim:
            batch_shape(x, self._dim, needs_axis=True)
        dtype = next((child.weight.dtype for child in self if isinstance(child, nn.Linear)), x.dtype)
        values = in_type(x, dtype)
        # Neither autocast nor TF32 touches float64.
        values = self._children(values) if dtype == torch.float64 else in_full_precision(self._children, values)
        return in_type(values, result_type(x))

    def _children(self, x: Tensor) -> Tensor:
        for child in self:
            x = child(x)
        return x


def _without_neurons(net: Network) -> Network:
    """A network with the inputs, outputs, meshes and info of `net`, and no weights."""
    charts = net.charts
    index = Index.everything(0, tuple(replace(chart, regions=Ragged.empty(chart.regions.length)) for chart in charts))
    return Network([(np.zeros((net.num_outputs, net.num_inputs)), 0.0)], index=net.index and index, info=net.info)


def _digest(layers: Sequence[Layer]) -> bytes:
    """A hash that is the same for equal layers."""
    digest = sha256()
    for weight, bias, activation in layers:
        digest.update(activation.encode())
        # SciPy chooses the type of the indices. Adding 0.0 turns −0.0 into 0.0.
        for array in (weight.indptr.astype(int), weight.indices.astype(int), weight.data, bias + 0.0):
            digest.update(array.tobytes())
    return digest.digest()
