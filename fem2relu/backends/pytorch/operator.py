"""The torch operators `fem2relu::trace`, `contains` and `moved_inward`, which locate points in a network's meshes.

As operators, vmap, torch.export and torch.compile can pass through them. Each takes the network as a tensor, so an
exported program runs in any process that has imported this file. Saved programs hold the operators' names and the
layouts of their results, so neither may change.
"""

from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from fem2relu.backends.pytorch.gather_tables import split_and_padded
from fem2relu.backends.pytorch.stored_network import decoded, digest_of
from fem2relu.backends.pytorch.tensors import batch_shape, result_type
from fem2relu.errors import InputError
from fem2relu.support.arrays import Floats

Result = TypeVar("Result")


@torch.library.custom_op("fem2relu::trace", mutates_args=())
def trace(x: Tensor, network: Tensor, layers: int) -> list[Tensor]:
    """The four arrays of the `GatherTable` of each of the network's `layers`, in one list, at finite points (n, d).

    Under vmap the points are (..., n, d), and each array is (..., length), padded to one length.
    """
    *mapped_shape, batch_size, dim = x.shape
    points = _as_array(x)
    builder = decoded(network).builder
    if mapped_shape:
        tables = split_and_padded(builder.build(points), prod(mapped_shape), batch_size, dim)
    else:
        tables = builder.build(points, sort=True).layers
    arrays = [array.reshape(*mapped_shape, array.shape[-1]) for table in tables for array in table]
    return [torch.from_numpy(array).to(x.device) for array in arrays]


@trace.register_fake
def _trace_shapes(x: Tensor, network: Tensor, layers: int) -> list[Tensor]:
    """Empty tensors like those of `trace`, for torch.export and the meta device. Their lengths depend on the data."""

    def unknown_length() -> int | torch.SymInt:
        return 0 if x.is_meta else torch.library.get_ctx().new_dynamic_size()

    arrays = []
    for layer in range(layers):
        num_terms = unknown_length()
        num_rows = num_terms if layer == layers - 1 else unknown_length()
        for length in (num_rows, num_terms, num_terms, num_terms):
            arrays.append(x.new_empty((*x.shape[:-2], length), dtype=torch.int32))
    return arrays


@trace.register_vmap
def _trace_under_vmap(
    info: object, in_dims: tuple[int | None, ...], x: Tensor, network: Tensor, layers: int
) -> tuple[list[Tensor], Sequence[int | None]]:
    """The arrays of `trace` under vmap, and the mapped dimension of each."""
    arrays, mapped_dim = _under_vmap(partial(trace, layers=layers), info, in_dims, x, network)
    return arrays, [mapped_dim] * len(arrays)


@torch.library.custom_op("fem2relu::contains", mutates_args=())
def contains(x: Tensor, network: Tensor) -> Tensor:
    """(...): what the network's `contains` gives at the points x, (..., d), with the precision of their type."""
    points = _as_array(x)
    index = decoded(network).net.index
    # `net.contains` takes the precision from an array's type, and numpy has no bfloat16.
    precision = torch.finfo(result_type(x)).eps
    inside = np.isfinite(points).all(axis=1)
    for chart in index.charts if index else ():
        inside &= chart.contains(points, precision)
    return torch.from_numpy(inside.reshape(x.shape[:-1])).to(x.device)


def _under_vmap(
    operator: Callable[[Tensor, Tensor], Result], _: object, in_dims: tuple[int | None, ...], x: Tensor, network: Tensor
) -> tuple[Result, int | None]:
    """What an operator gives under vmap, and its mapped dimension. `in_dims` has that of each argument, or None."""
    x_dim, network_dim = in_dims[:2]
    if network_dim is not None:
        networks = network.unbind(network_dim)
        if len({digest_of(each) for each in networks}) > 1:
            raise InputError('Stacked modules must come from one network. Use trainable="values" for their fields.')
        network = networks[0]
    if x_dim is None:
        return operator(x, network), None
    return operator(x.movedim(x_dim, 0), network), 0


contains.register_fake(lambda x, network: x.new_empty(x.shape[:-1], dtype=torch.bool))
contains.register_vmap(partial(_under_vmap, contains))


def in_meshes(x: Tensor, dim: int, network: Tensor | None) -> Tensor:
    """`contains` for the points that a module takes, with the stored network that it has."""
    if network is None:
        raise InputError("This module does not hold its mesh. Make it anew with to_torch, and load its state.")
    shape = batch_shape(x, dim)
    return contains(x.detach().reshape(*shape, dim), network)


def _as_array(x: Tensor) -> Floats:
    """(n, d): the points x, (..., d), as the kernels take them."""
    return x.reshape(-1, x.shape[-1]).cpu().double().contiguous().numpy(force=True)
