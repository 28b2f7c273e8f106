"""The activations and their derivatives, on tensors."""

from collections.abc import Callable
from math import pi, sqrt
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from fem2relu.network.activations import IDENTITY, POWER, RELU, SIGMOIDAL, parse_activation

#: torch takes softplus(x) for x above a threshold. Its own, 20, makes a jump of 2e-9. From this one on, that is exact.
SOFTPLUS_THRESHOLD = 40


class SmoothActivation(NamedTuple):
    """An activation and its derivative."""

    value: Callable[[Tensor], Tensor]
    slope: Callable[[Tensor], Tensor]


def _gelu_slope(x: Tensor) -> Tensor:
    return (1 + torch.erf(x / sqrt(2))) / 2 + x * torch.exp(-x * x / 2) / sqrt(2 * pi)


SMOOTH = {
    "tanh": SmoothActivation(torch.tanh, lambda x: 1 - x.tanh() ** 2),
    "sigmoid": SmoothActivation(torch.sigmoid, lambda x: x.sigmoid() * torch.sigmoid(-x)),
    "softplus": SmoothActivation(lambda x: functional.softplus(x, threshold=SOFTPLUS_THRESHOLD), torch.sigmoid),
    "gelu": SmoothActivation(functional.gelu, _gelu_slope),
}


def activate(x: Tensor, activation: str, *, all_active: bool = False) -> Tensor:
    """The named activation of x. With `all_active`, ρ is taken to be on, even where x is zero or just below."""
    kind, order = parse_activation(activation)
    if kind == IDENTITY:
        return x
    if activation in SMOOTH:
        return SMOOTH[activation].value(x)
    if kind == SIGMOIDAL:
        return x**order * x.sigmoid()
    rectified = x if all_active else x.relu()
    return rectified if kind == RELU else rectified**order


def chain_rule(x: Tensor, rise: Tensor, activation: str) -> Tensor:
    """The derivative of the named activation of x, if `rise` is that of x. ρ is taken to be on."""
    kind, order = parse_activation(activation)
    if kind == POWER:
        return rise * order * x ** (order - 1)
    if activation in SMOOTH:
        return rise * SMOOTH[activation].slope(x)
    if kind == SIGMOIDAL:
        return rise * x ** (order - 1) * x.sigmoid() * (order + x * torch.sigmoid(-x))
    return rise


def has_kink(activation: str) -> bool:
    """Whether the named activation is ρ or a power of it."""
    return parse_activation(activation).kind in (RELU, POWER)
