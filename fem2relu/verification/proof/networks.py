"""Which networks the search can bound, and in which forms users may give them."""

from os import PathLike
from typing import TYPE_CHECKING, TypeAlias

from fem2relu.errors import InputError
from fem2relu.io.onnx_network import read_onnx
from fem2relu.network.network import Network, check_network
from fem2relu.network.torch_modules import is_torch_module
from fem2relu.support.corner_vectors import NUM_CORNERS

if TYPE_CHECKING:
    from torch import nn

#: A network, a torch `Sequential`, or the path of a dense ONNX file.
AnyNetwork: TypeAlias = "Network | nn.Module | str | PathLike[str]"

# A simplex must have no more corners than a vector has lanes.
_MOST_INPUTS = NUM_CORNERS - 1


def as_network(given: AnyNetwork, job: str) -> Network:
    """The network that the argument of `job` stands for."""
    if isinstance(given, str | PathLike):
        return read_onnx(given)
    net = Network(given) if is_torch_module(given) else given
    check_network(net, job)
    return net


def obstacle(net: Network) -> str | None:
    """Why the search cannot bound this network, as the rest of a sentence about the search. None if it can."""
    if net.num_inputs > _MOST_INPUTS:
        return f"cuts space into pieces, so it takes networks of up to {_MOST_INPUTS} inputs, not {net.num_inputs}."
    for number, activation in enumerate(net.hidden.activations, 1):
        if activation not in ("relu", "identity"):
            return (
                f'takes ReLU networks, and layer {number} has the activation "{activation}". '
                'If the network was compiled, compile it with activation="relu".'
            )
    return None


def relu_network(given: AnyNetwork, job: str) -> Network:
    """Like `as_network`, but one that the search cannot bound is refused."""
    net = as_network(given, job)
    if reason := obstacle(net):
        raise InputError(f"{job} {reason}")
    return net
