"""The rules for a module's own tensors and for its points.

A weight of 1 / h on a coordinate of size |x| loses log10(|x| / h) digits, and float32 has only seven. So a module
computes in float64, whatever it is cast to, and only its result has the type of the points.

Averaging weights, as `AveragedModel` does, truncates integers. So whole numbers are kept in float64 too, and are
rounded where they are used.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import add
from typing import Any, Self, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.forward_ad import unpack_dual

from fem2relu.errors import InputError
from fem2relu.support.arrays import Floats, Ints

Function = TypeVar("Function", bound=Callable[..., Any])


class Float64Module(nn.Module):
    """A module whose tensors, and those of its children, move to other devices but stay in float64."""

    # A further type that they may be cast to, in a module that was built for it.
    _other_dtype = torch.float64

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """torch calls this for `.float()`, `.to(...)`, `.type(...)` and the like, also on a module around this one."""

        def without_cast(tensor: Tensor) -> Tensor:
            trial = fn(tensor.new_empty(0))
            is_allowed = trial.dtype in (tensor.dtype, torch.float64, self._other_dtype)
            return fn(tensor) if is_allowed else tensor.to(trial.device)

        return super()._apply(without_cast, recurse)


def check_shape(tensor: Tensor, expected: Sequence[int], name: str) -> None:
    """Refuse a tensor that has replaced a module's own, as in `functional_call`, and has another shape."""
    if tensor.shape != expected:
        raise InputError(
            f"`{name}` has shape {tuple(tensor.shape)}, and the module needs {tuple(expected)}. "
            "For a batch of them, use torch.func.vmap."
        )


def explain_other_sizes(module: nn.Module, state_dict: dict[str, Any], prefix: str, *others: Any) -> None:
    """A hook for `load_state_dict`: add the likely cause to torch's errors, if the state has other sizes."""
    *_, errors = others
    pairs = ((own, state_dict.get(prefix + name, own)) for name, own in module.named_parameters())
    if any(own.shape != saved.shape for own, saved in pairs):
        errors.append(
            "The state is that of another network. Make the module from the network that was trained. "
            "Version 0.1 compiled what margin=0 gives now."
        )


def batch_shape(x: Tensor, dim: int, *, needs_axis: bool = False) -> torch.Size:
    """The shape of the points x, (..., dim), without their axis of coordinates. In 1D that axis may be optional."""
    if not isinstance(x, Tensor) or x.is_complex():
        raise InputError("The module takes a tensor of real numbers. Convert the points with torch.as_tensor.")
    if x.ndim and x.shape[-1] == dim:
        return x.shape[:-1]
    if dim == 1 and not needs_axis:
        return x.shape
    raise InputError(f"Points must have shape (..., {dim}), not {tuple(x.shape)}.")


def result_type(x: Tensor) -> torch.dtype:
    """The type of a module's result at the points x: theirs, or float64 if they are integers."""
    return x.dtype if x.is_floating_point() else torch.float64


def finite_points(x: Tensor) -> tuple[Tensor, Tensor]:
    """The points x, (n, d), with zeros in place of those that are not finite, and (n,) booleans for those that are."""
    # `isfinite` and `all` take several times as long.
    is_finite = reduce(add, (x.detach() * 0.0).unbind(1)) == 0.0
    return x.where(is_finite[:, None], 0.0), is_finite


def in_func_transform() -> bool:
    """Whether this runs inside vmap, jacrev or another transform of torch.func."""
    return torch._C._are_functorch_transforms_active()


def is_traced() -> bool:
    """Whether a program is being recorded, which must then serve any points."""
    return torch.compiler.is_compiling() or torch.jit.is_tracing()


def called_while_compiling(function: Function) -> Function:
    """As `torch.compiler.assume_constant_result`, without the second that it takes to load the compiler."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


def may_be_differentiated(x: Tensor) -> bool:
    """Whether a derivative with respect to the points x may be taken."""
    # These write the network for tools that take no derivatives, or bring their own rules for kinks.
    if torch.jit.is_tracing() or torch.onnx.is_in_onnx_export():
        return False
    if in_func_transform() or unpack_dual(x).tangent is not None:
        return True
    # An exported program may later be differentiated, whatever its example.
    return torch.is_grad_enabled() and (x.requires_grad or torch.compiler.is_exporting())


def to_tensor(array: Floats | Ints) -> Tensor:
    """An array as a float64 tensor. It is a copy, since a network's arrays are read-only."""
    return torch.from_numpy(np.array(array, np.float64))


def to_array(values: Tensor) -> Floats:
    """A float64 copy of a tensor on any device."""
    return values.detach().cpu().double().numpy().copy()


def to_indices(whole_numbers: Tensor) -> Tensor:
    """Whole numbers that are kept in float64, as int64."""
    return whole_numbers.round().long()
