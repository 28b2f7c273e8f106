"""Functions of one point at a time: in bounded memory, and under the transforms of torch.func.

vmap cannot map a step whose size depends on the data, such as picking the points that lie in a collar. But if a
function treats each point alone, a mapped batch is just more points. Its derivative is again such a function, so one
rule serves any nest of vmap, jacrev, jacfwd and hessian.

A large batch runs in parts. Each is differentiated at once, while it is in the processor's cache, and only its
derivatives are kept for the backward pass.
"""

from collections.abc import Callable
from math import prod
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.autograd import forward_ad

from fem2relu.backends.pytorch.operations import SPARE_ROWS, TorchOperations, in_parts
from fem2relu.backends.pytorch.tensors import called_while_compiling, in_func_transform, is_traced

#: From points (n, d) to (n, ...), row by row.
PointFunction: TypeAlias = Callable[[Tensor], Tensor]


def on_any_points(ops: TorchOperations, program: PointFunction, x: Tensor, cost: int) -> Tensor:
    """`pointwise` for a program in these operations that holds `cost` numbers for each point. x may be empty."""

    def with_enough_rows(points: Tensor) -> Tensor:
        if not is_traced() and len(points):
            return program(points)
        return program(torch.cat([points.new_zeros(SPARE_ROWS, points.shape[1]), points]))[SPARE_ROWS:]

    return pointwise(with_enough_rows, x, ops.points_at_once(cost), fixed_shapes=ops.fixed_shapes)


def pointwise(function: PointFunction, x: Tensor, at_once: int, *, fixed_shapes: bool = False) -> Tensor:
    """function(x) at the points x, (n, d), with `at_once` of them at a time, inside torch.func's transforms or not.

    The function may give floats, integers or booleans. Besides x it may read only constants, such as a module's tables.
    `fixed_shapes` is that of the operations that it uses.
    """
    if torch.compiler.is_dynamo_compiling() and not _takes_any_shapes() and (in_func_transform() or not fixed_shapes):
        return _outside_the_graph(function, x, at_once)
    if is_traced():
        return function(x)
    has_graph = x.requires_grad and torch.is_grad_enabled()
    if in_func_transform() or (has_graph and len(x) > at_once):
        return _Derivatives.apply(x, function, int(has_graph), at_once)[0]
    return in_parts(function, [x], at_once)


@called_while_compiling
def _takes_any_shapes() -> bool:
    """Whether the graph that is being compiled may have shapes that depend on data, as with `fullgraph=True`."""
    return bool(torch._guards.detect_fake_mode().shape_env.allow_dynamic_output_shape_ops)  # type: ignore[union-attr]


# Otherwise the graph would break at each such shape, into hundreds of pieces.
_outside_the_graph = torch._disable_dynamo(pointwise)


class _Derivatives(torch.autograd.Function):
    """A function's values (n, ...), its derivatives (n, ..., d), and so on up to an order.

    torch unwraps the points before it calls `forward`, so the function meets only ordinary tensors.
    """

    @staticmethod
    def forward(x: Tensor, function: PointFunction, order: int, at_once: int) -> tuple[Tensor, ...]:
        parts = [_up_to_order(function, part, order) for part in ([x] if x.is_meta else x.split(at_once))]
        return tuple(map(torch.cat, zip(*parts, strict=True)))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, PointFunction, int, int], output: tuple[Tensor, ...]) -> None:
        x, function, order, at_once = inputs
        ctx.with_next_order = (function, order + 1, at_once)
        ctx.are_floats = output[0].is_floating_point()
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(x, *output[1:])
        ctx.save_for_forward(x)

    @staticmethod
    def backward(ctx: Any, *weights: Tensor | None) -> tuple[Tensor | None, ...]:
        x, *slopes = ctx.saved_tensors
        if weights[-1] is not None:
            _, *slopes = _Derivatives.apply(x, *ctx.with_next_order)
        pairs = [(weight, slope) for weight, slope in zip(weights, slopes, strict=False) if weight is not None]
        terms = [_by_point(weight[..., None] * slope).sum(1) for weight, slope in pairs]
        return sum(terms[1:], terms[0]) if terms else None, None, None, None

    @staticmethod
    def jvp(ctx: Any, directions: Tensor, *_: None) -> tuple[Tensor | None, ...]:
        if not ctx.are_floats:
            return (None,)
        # torch turns forward mode off here, and jacfwd of jacfwd would then be zero.
        with forward_ad._set_fwd_grad_enabled(True):
            x = forward_ad.unpack_dual(*ctx.saved_tensors).primal
            slopes = _Derivatives.apply(x, *ctx.with_next_order)[1:]
            return tuple((_by_point(each) * directions[:, None]).sum(2).reshape(each.shape[:-1]) for each in slopes)

    @staticmethod
    def vmap(_: Any, in_dims: tuple[int, ...], x: Tensor, *others: Any) -> tuple[tuple[Tensor, ...], int]:
        x = x.movedim(in_dims[0], 0)
        return tuple(each.unflatten(0, x.shape[:2]) for each in _Derivatives.apply(x.flatten(0, 1), *others)), 0


def _by_point(slopes: Tensor) -> Tensor:
    """(n, ..., d) as (n, entries, d)."""
    return slopes.reshape(slopes.shape[0], prod(slopes.shape[1:-1]), slopes.shape[-1])


def _up_to_order(function: PointFunction, x: Tensor, order: int) -> list[Tensor]:
    """The function's values and its derivatives up to the order, with no graph. Integers have no derivatives."""
    if not order:
        return [function(x.detach())]
    with torch.inference_mode(False), torch.enable_grad():
        x = x.detach().clone().requires_grad_()
        derivatives = [function(x)]
        while len(derivatives) <= order and derivatives[0].is_floating_point():
            derivatives.append(_derivative(derivatives[-1], x, with_graph=len(derivatives) < order))
    return [each.detach() for each in derivatives]


def _derivative(values: Tensor, x: Tensor, with_graph: bool) -> Tensor:
    """(n, ..., d): the derivatives of values (n, ...), of which each row depends only on that row of x, (n, d)."""
    flat = values.unsqueeze(-1).flatten(1)
    if flat.shape[1] <= x.shape[1]:
        slopes = torch.stack([_gradient(column.sum(), x, with_graph) for column in flat.unbind(1)], 1)
    else:
        # The gradient of Σ weights · values is linear in the weights. So one pass for each axis gives all outputs.
        weights = torch.zeros_like(flat, requires_grad=True)
        mixed = _gradient((weights * flat).sum(), x, True)
        slopes = torch.stack([_gradient(column.sum(), weights, with_graph) for column in mixed.unbind(1)], 2)
    return slopes.reshape(*values.shape, x.shape[1])


def _gradient(total: Tensor, x: Tensor, with_graph: bool) -> Tensor:
    """The gradient of a number, which is zero if that does not depend on x."""
    if not total.requires_grad:
        return torch.zeros_like(x)
    return torch.autograd.grad(total, x, retain_graph=True, create_graph=with_graph, materialize_grads=True)[0]
