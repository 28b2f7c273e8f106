"""After each step of any optimiser, put constrained parameters back where the layer takes them to be.

Weight decay changes entries whose gradient is zero, and Adam turns a gradient away from a slanted wall. A layer's
results never depend on such a change, but its parameters should not show one either.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any, Protocol
from weakref import WeakSet

import torch
from torch import Tensor
from torch.optim.optimizer import Optimizer, register_optimizer_step_post_hook


class Constrained(Protocol):
    """A module with constraints."""

    def constrained_parameters(self) -> Iterator[tuple[Tensor, Tensor]]:
        """Each parameter that has constraints, and what the module takes it to be."""


_modules: WeakSet[Constrained] = WeakSet()


def keep_constrained(module: Constrained) -> None:
    """Correct the module's parameters after each step of an optimiser that has them, for as long as it lives."""
    _modules.add(module)
    _register_hook()


@cache
def _register_hook() -> None:
    register_optimizer_step_post_hook(_after_step)


@torch.no_grad()
def _after_step(optimiser: Optimizer, *_: Any) -> None:
    for module in list(_modules):
        stepped = {id(parameter) for group in optimiser.param_groups for parameter in group["params"]}
        for parameter, allowed in module.constrained_parameters():
            if id(parameter) in stepped:
                parameter.copy_(allowed)
