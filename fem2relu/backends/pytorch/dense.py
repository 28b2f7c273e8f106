"""The dense form: torch's own `Linear` and `ReLU`, in sequence.

Pickles hold the names of this file, of its class and of its attributes.
"""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from fem2relu.backends.pytorch.activations import SOFTPLUS_THRESHOLD
from fem2relu.backends.pytorch.meshes import Meshes, known
from fem2relu.backends.pytorch.plain import Activation
from fem2relu.backends.pytorch.probe import Probe, meshes_for_probes
from fem2relu.backends.pytorch.tensors import (
    Float64Module,
    batch_shape,
    check_shape,
    explain_other_sizes,
    may_be_differentiated,
    result_type,
)
from fem2relu.network.network import Network
from fem2relu.network.torch_modules import activation_of

_TORCH_ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "relu": nn.ReLU,
    "tanh": nn.Tanh,
    "sigmoid": nn.Sigmoid,
    "softplus": partial(nn.Softplus, threshold=SOFTPLUS_THRESHOLD),
    "gelu": nn.GELU,
}


class DenseNetwork(Float64Module, nn.Sequential):
    """Maps points (..., d) to (..., k) of the same type. It is made as any `Sequential` is, so it can be sliced."""

    runs_children_in_turn = True
    __jit_ignored_attributes__ = ("_meshes",)
    # The network's `meshes_for_probes`, and its number of inputs. A slice has neither.
    _meshes: Meshes | None = None
    _dim = 0
    #: As in `TorchOperations`.
    fixed_shapes = False

    @classmethod
    def of(cls, net: Network) -> "DenseNetwork":
        """The module of a network that was not built to be dense."""
        dense = cls(*child_modules(net, "float64"))
        dense._meshes = meshes_for_probes(net)
        dense._dim = net.num_inputs
        dense.register_load_state_dict_pre_hook(explain_other_sizes)
        return dense

    def forward(self, x: Tensor) -> Tensor:
        """The outputs at the points x. TorchScript and torch.fx, which passes no tensor, see only the children."""
        if not torch.jit.is_scripting():  # noqa: SIM102, since TorchScript skips only a test of this form
            if isinstance(x, Tensor):
                return self._forward_in_float64(x)
        for child in self:
            x = child(x)
        return x

    def contains(self, x: Tensor) -> Tensor:
        """(...) bool: whether each point lies in the mesh that the module was made from, as `net.contains`."""
        return known(self._meshes).contains(x, fixed_shapes=self.fixed_shapes)

    def _forward_in_float64(self, x: Tensor) -> Tensor:
        """The children in turn, with a probe beside the points if these may be differentiated."""
        if self._dim:
            batch_shape(x, self._dim, needs_axis=True)
        dtype = result_type(x)
        values = in_type(x, torch.float64)
        probe = Probe.at(values, self._meshes, self.fixed_shapes) if may_be_differentiated(x) else None
        for child in self:
            if isinstance(child, nn.Linear):
                values = _apply_linear(child, values, probe)
            elif probe is not None and type(child) is nn.ReLU:
                # The child itself is called, for the sake of its hooks.
                values = probe.activate(values, "relu", child)
            elif probe is not None and (name := activation_of(child)):
                values = probe.activate(values, name)
            else:
                # A probe cannot follow a module that a user has added.
                probe = None
                values = child(values)
        return in_type(values, dtype)


def child_modules(net: Network, dtype: str) -> Iterator[nn.Module]:
    """A `Linear` in this type for each layer, and then its activation unless that is the identity."""
    for weight, bias, activation in net.layers:
        num_neurons, num_inputs = weight.shape
        # On the meta device, Linear neither allocates nor draws random numbers.
        layer = nn.Linear(num_inputs, num_neurons, device="meta")
        layer.weight = nn.Parameter(torch.from_numpy(weight.astype(dtype).toarray()))
        layer.bias = nn.Parameter(torch.from_numpy(bias.astype(dtype)))
        yield layer
        if activation in _TORCH_ACTIVATIONS:
            yield _TORCH_ACTIVATIONS[activation]()
        elif activation != "identity":
            yield Activation(activation)


def _apply_linear(layer: nn.Linear, x: Tensor, probe: Probe | None) -> Tensor:
    """layer(x). The probe passes through it too."""
    check_shape(layer.weight, (layer.out_features, layer.in_features), "weight")
    if layer.bias is not None:
        check_shape(layer.bias, (layer.out_features,), "bias")
    result = layer(x)
    if probe is not None:
        probe.apply_weights(linear, layer.weight, layer.bias)
    return result


def in_type(x: Tensor, dtype: torch.dtype) -> Tensor:
    """x in that type. A trace would record `to` even where it does nothing."""
    return x if x.dtype == dtype else x.to(dtype)
