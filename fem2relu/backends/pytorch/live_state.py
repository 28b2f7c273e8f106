"""The state of a `LiveNetwork`: the buffers that stand for its network, and the network that they stand for."""

from collections.abc import Mapping
from typing import Any
from weakref import ref

import numpy as np
import torch
from torch import Tensor

from fem2relu.backends.pytorch.stored_network import decoded, network_words
from fem2relu.backends.pytorch.tensors import check_shape, to_array, to_tensor
from fem2relu.errors import InputError
from fem2relu.network.network import Network
from fem2relu.support.arrays import Floats

# A long run of averages moves a weight by less than this share.
_DRIFT = 1e-10


def buffers_of(net: Network) -> dict[str, Tensor]:
    """The network as `network_words`, and then its weights."""
    return {"network": network_words(net)} | {name: to_tensor(array) for name, array in _weights_of(net).items()}


def network_in(buffers: Mapping[str, Tensor]) -> Network:
    """The network that `buffers_of` gave these for, with any changes to its last layer."""
    net = decoded(buffers["network"]).net
    # Averages may scale all buffers alike. The first word was 1.
    scale = float(buffers["network"][0])
    found = {}
    changed = set()
    for name, own in _weights_of(net).items():
        check_shape(buffers[name], own.shape, name)
        found[name] = to_array(buffers[name]) / scale
        if not np.allclose(found[name], own, rtol=_DRIFT, atol=0):
            changed.add(name)
    if changed & {"weight", "bias"}:
        raise InputError(
            "The hidden weights of the module have changed, but it knows its live neurons only for the network's own. "
            'Keep them in float64. To change them, use trainable="all".'
        )
    if not changed:
        return net
    weight = net.layers[-1].weight.tocsc(copy=True)
    weight.data = found["output_weight"]
    return net.with_output(weight, found["output_bias"], error_budget=None)


def unstacked(buffer: Tensor, shape: torch.Size, name: str) -> Tensor:
    """A buffer that `functional_call` may have put in place, without the wrappers of torch.func's transforms."""
    check_shape(buffer, shape, name)
    if buffer.requires_grad:
        raise InputError(f'`{name}` is fixed, and has no gradient. Use trainable="values" or trainable="all".')
    stack = torch.func.debug_unwrap(buffer)
    if stack.shape == shape:
        return stack
    first = stack[(0,) * (stack.ndim - 1)]
    if first.shape != shape or not (stack == first).all():
        raise InputError('Stacked modules must come from one network. Use trainable="values" for their fields.')
    return first


class StateMark:
    """Tells whether some tensors were replaced or written to, without reading them."""

    def __init__(self, tensors: Mapping[str, Any] | None = None) -> None:
        self._seen = {name: (ref(tensor), _writes(tensor)) for name, tensor in (tensors or {}).items()}

    def fits(self, tensors: Mapping[str, Any]) -> bool:
        """Whether these are the tensors that it was made from, as they were then."""
        seen = self._seen.items()
        return bool(seen) and all(
            old() is tensors[name] and writes == _writes(tensors[name]) for name, (old, writes) in seen
        )


def _writes(tensor: Tensor) -> int:
    """A count that rises with each write to the tensor. One that was made in inference mode has none."""
    return 0 if tensor.is_inference() else tensor._version


def _weights_of(net: Network) -> dict[str, Floats]:
    """The weights and the biases of all hidden layers, end to end, and those of the last layer, column by column."""
    hidden = net.hidden.rows
    output_weight = net.layers[-1].weight.tocsc().data
    return {
        "weight": hidden.data,
        "bias": hidden.bias,
        "output_weight": output_weight,
        "output_bias": net.last.rows.bias,
    }
