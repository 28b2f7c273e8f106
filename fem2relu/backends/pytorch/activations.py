"""The activations and their derivatives, on tensors."""

import torch
from torch import Tensor

from fem2relu.network.activations import IDENTITY, POWER, RELU, SIGMOIDAL, TANH, parse_activation


def activate(x: Tensor, activation: str, *, all_active: bool = False) -> Tensor:
    """The named activation of x. With `all_active`, ρ is taken to be on, even where x is zero or just below."""
    kind, order = parse_activation(activation)
    if kind == IDENTITY:
        return x
    if kind == TANH:
        return x.tanh()
    if kind == SIGMOIDAL:
        return x**order * x.sigmoid()
    rectified = x if all_active else x.relu()
    return rectified if kind == RELU else rectified**order


def chain_rule(x: Tensor, rise: Tensor, activation: str) -> Tensor:
    """The derivative of the named activation of x, if `rise` is that of x. ρ is taken to be on."""
    kind, order = parse_activation(activation)
    if kind == POWER:
        return rise * order * x ** (order - 1)
    if kind == TANH:
        return rise * (1 - x.tanh() ** 2)
    if kind == SIGMOIDAL:
        return rise * x ** (order - 1) * x.sigmoid() * (order + x * torch.sigmoid(-x))
    return rise


def has_kink(activation: str) -> bool:
    """Whether the named activation is ρ or a power of it."""
    return parse_activation(activation).kind in (RELU, POWER)
