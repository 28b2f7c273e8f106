"""The layers of a torch `Sequential`. Whoever has such a module has imported torch, so this file never loads it."""

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from fem2relu.errors import InputError
from fem2relu.network.index import Index
from fem2relu.network.info import Info
from fem2relu.network.layers import Layer, checked_layer, joined_layers
from fem2relu.support.arrays import Floats

if TYPE_CHECKING:
    from torch import Tensor, nn
    from typing_extensions import TypeIs

# The modules of `to_torch` are known by their attributes. This one marks a Sequential whose `forward` changes nothing.
_RUNS_CHILDREN = "runs_children_in_turn"
# This method gives the index and the info that go with a module's layers,
_DESCRIBE = "describe_layers"
# and this one the name of an activation that torch lacks.
_ACTIVATION = "activation_name"

# Above its threshold, torch's softplus is x. From this one on, which is its default, that is off by 2e-9 at most.
_LEAST_SOFTPLUS_THRESHOLD = 20


class ModuleContents(NamedTuple):
    """What a `Network` takes from a module."""

    layers: list[Layer]
    mesh_index: Index | None
    info: Info


def is_torch_module(value: object) -> "TypeIs[nn.Module]":
    """Whether `value` is a module of torch."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.nn.Module)


def read_module(module: "nn.Module") -> ModuleContents:
    """The layers that compute what `module` does on points (n, d). It is refused if it has any other kind of part."""
    import torch

    steps = [step for name, part in _leaves(module, "") if (step := _meaning(part, name)) is not None]
    affine_maps = [step for step in steps if isinstance(step, Layer)]
    if not affine_maps:
        raise InputError("The module has no Linear, so its number of inputs is not known. Add one.")
    layers = joined_layers(steps, inputs=affine_maps[0].weight.shape[1])
    is_double = any(parameter.dtype == torch.float64 for parameter in module.parameters())
    info = Info(dense=True, dtype="float64" if is_double else "float32")
    describe = getattr(module, _DESCRIBE, None)
    return ModuleContents(layers, *(describe(layers, info) if describe else (None, info)))


def activation_of(part: "nn.Module") -> str | None:
    """The name of the activation that a module computes, or None if a `Network` has no such activation."""
    from torch import nn

    if hasattr(part, _ACTIVATION):
        return str(getattr(part, _ACTIVATION)())
    if isinstance(part, nn.GELU) and part.approximate != "none":
        return None
    if isinstance(part, nn.Softplus) and (part.beta != 1 or part.threshold < _LEAST_SOFTPLUS_THRESHOLD):
        return None
    names = {nn.ReLU: "relu", nn.Tanh: "tanh", nn.Sigmoid: "sigmoid", nn.Softplus: "softplus", nn.GELU: "gelu"}
    return next((name for kind, name in names.items() if _acts_as(part, kind)), None)


def _leaves(module: "nn.Module", name: str) -> Iterator[tuple[str, "nn.Module"]]:
    """The parts of nested Sequentials in the order in which they run, each with a name such as "[2][0]"."""
    from torch import nn

    if module._forward_hooks or module._forward_pre_hooks:
        raise InputError(f"{_title(module, name)} has a hook, which may change what it computes. Remove the hook.")
    if isinstance(module, nn.Sequential) and (_acts_as(module, nn.Sequential) or hasattr(module, _RUNS_CHILDREN)):
        for position, child in enumerate(module):
            yield from _leaves(child, f"{name}[{position}]")
    else:
        yield name, module


def _meaning(part: "nn.Module", name: str) -> Layer | str | None:
    """An affine map, the name of an activation, or None for a part that changes nothing in a batch (n, width)."""
    from torch import nn

    title = _title(part, name)
    if isinstance(part, nn.Linear) and _acts_as(part, nn.Linear):
        bias = 0.0 if part.bias is None else _numbers(part.bias, title)
        return checked_layer(_numbers(part.weight, title), bias, "identity", f"module{name}")
    if activation := activation_of(part):
        return activation
    if _acts_as(part, nn.Identity) or (_acts_as(part, nn.Flatten) and part.start_dim in (1, -1)):
        return None
    if _acts_as(part, nn.Dropout):
        if part.training and part.p:
            raise InputError(f"{title} is in training mode, so it is random. Call module.eval() first.")
        return None
    raise InputError(
        f"{title} is no layer of a Network. Give a Sequential of Linear and ReLU, which may also have Tanh, Sigmoid, "
        "Softplus and GELU with their default settings, Identity, Dropout and a Flatten that keeps the batch."
    )


def _numbers(tensor: "Tensor", title: str) -> Floats:
    """A parameter on any device, in float64."""
    if tensor.is_meta or not tensor.is_floating_point():
        raise InputError(f"{title} holds no real numbers. Load its weights, in a floating-point type.")
    return tensor.detach().cpu().double().numpy()


def _acts_as(module: "nn.Module", kind: "type[nn.Module]") -> bool:
    """Whether it is of this class, or of a subclass that computes the same."""
    return isinstance(module, kind) and type(module).forward is kind.forward


def _title(module: "nn.Module", name: str) -> str:
    """As in "module[2][0], of the class GELU,"."""
    return f"{'module' + name if name else 'The module'}, of the class {type(module).__name__},"
