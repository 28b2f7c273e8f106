"""Functions of one point at a time, under the transforms of torch.func.

vmap cannot map a step whose size depends on the data, such as picking the points that lie in a collar. But if a
function treats each point alone, a mapped batch is just more points. Its derivative is again such a function, so one
rule serves any nest of vmap, jacrev, jacfwd and hessian.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.autograd import forward_ad

from fem2relu.backends.pytorch.operations import in_parts
from fem2relu.backends.pytorch.tensors import in_func_transform

#: From points (n, d) to (n, ...), row by row.
PointFunction: TypeAlias = Callable[[Tensor], Tensor]


def pointwise(function: PointFunction, x: Tensor, at_once: int) -> Tensor:
    """function(x) at the points x, (n, d), with `at_once` of them at a time, inside torch.func's transforms or not.

    The function may give floats, integers or booleans. Besides x it may read only constants, such as a module's tables.
    """
    if in_func_transform():
        return _Pointwise.apply(x, function, at_once)
    return in_parts(function, [x], at_once)


class _Pointwise(torch.autograd.Function):
    """torch unwraps the points before it calls `forward`, so the function meets only ordinary tensors."""

    @staticmethod
    def forward(x: Tensor, function: PointFunction, at_once: int) -> Tensor:
        return in_parts(function, [x.detach()], at_once).detach()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, PointFunction, int], output: Tensor) -> None:
        x, function, ctx.at_once = inputs
        ctx.derivative = partial(_derivative, function) if output.is_floating_point() else None
        ctx.save_for_backward(x)
        ctx.save_for_forward(x)

    @staticmethod
    def backward(ctx: Any, weights: Tensor) -> tuple[Tensor, None, None]:
        slopes = _Pointwise.apply(*ctx.saved_tensors, ctx.derivative, ctx.at_once)
        return torch.einsum("n...,n...d->nd", weights, slopes), None, None

    @staticmethod
    def jvp(ctx: Any, directions: Tensor, *_: None) -> Tensor | None:
        if ctx.derivative is None:
            return None
        # torch turns forward mode off here, and jacfwd of jacfwd would then be zero.
        with forward_ad._set_fwd_grad_enabled(True):
            x = forward_ad.unpack_dual(*ctx.saved_tensors).primal
            return torch.einsum("nd,n...d->n...", directions, _Pointwise.apply(x, ctx.derivative, ctx.at_once))

    @staticmethod
    def vmap(_: Any, in_dims: tuple[int, ...], x: Tensor, function: PointFunction, at_once: int) -> tuple[Tensor, int]:
        x = x.movedim(in_dims[0], 0)
        return _Pointwise.apply(x.flatten(0, 1), function, at_once).unflatten(0, x.shape[:2]), 0


def _derivative(function: PointFunction, x: Tensor) -> Tensor:
    """(n, ..., d): the derivatives of a function whose values are (n, ...). If x requires it, they have a graph."""
    is_nested = x.requires_grad
    with torch.inference_mode(False), torch.enable_grad():
        x = x if is_nested else x.clone().requires_grad_()
        values = function(x)
        flat = values.unsqueeze(-1).flatten(1)
        if flat.shape[1] <= x.shape[1]:
            slopes = torch.stack([_gradient(column.sum(), x, is_nested) for column in flat.unbind(1)], 1)
        else:
            # The gradient of Σ weights · values is linear in the weights. So one pass for each axis gives all outputs.
            weights = torch.zeros_like(flat, requires_grad=True)
            mixed = _gradient((weights * flat).sum(), x, True)
            slopes = torch.stack([_gradient(column.sum(), weights, is_nested) for column in mixed.unbind(1)], 2)
        return slopes.reshape(*values.shape, x.shape[1])


def _gradient(total: Tensor, x: Tensor, with_graph: bool) -> Tensor:
    """The gradient of a number, which is zero if that does not depend on x."""
    if not total.requires_grad:
        return torch.zeros_like(x)
    return torch.autograd.grad(total, x, retain_graph=True, create_graph=with_graph, materialize_grads=True)[0]
