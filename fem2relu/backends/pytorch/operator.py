"""The torch operator `fem2relu::trace`, which gives the gather tables at some points.

As an operator, vmap, torch.export and torch.compile can pass through it. An operator takes only tensors and numbers,
so the network goes in as a tensor of bytes: a digest, then its file. A module is therefore whole in its state dict,
and an exported program runs in any process that has imported this file. Saved programs hold the operator's name and
the layout of its result, so neither may change.
"""

from collections.abc import Sequence
from hashlib import sha256
from math import prod
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from fem2relu.backends.pytorch.gather_tables import GatherTableBuilder, split_and_padded
from fem2relu.errors import InputError
from fem2relu.io.network_file import from_bytes, to_bytes
from fem2relu.network.network import Network

_DIGEST_SIZE = sha256().digest_size

# A builder lives as long as the bytes that it was made from. The digest shows whether they were overwritten since.
_builders: WeakKeyDictionary[torch.UntypedStorage, tuple[bytes, GatherTableBuilder]] = WeakKeyDictionary()


def network_tensor(net: Network) -> Tensor:
    """A network as the operator takes it: a uint8 tensor with the SHA-256 digest of its file, and then the file."""
    file = to_bytes(net)
    digest = sha256(file).digest()
    network = torch.from_numpy(np.concatenate([np.frombuffer(part, np.uint8) for part in (digest, file)]))
    _builders[network.untyped_storage()] = digest, GatherTableBuilder(net)
    return network


def builder_of(network: Tensor) -> GatherTableBuilder:
    """The builder of gather tables for a `network_tensor`. The bytes are decoded only the first time."""
    storage = network.untyped_storage()
    digest = bytes(network[:_DIGEST_SIZE].tolist())
    known = _builders.get(storage)
    if known is not None and known[0] == digest:
        return known[1]
    builder = GatherTableBuilder(from_bytes(network[_DIGEST_SIZE:].numpy(force=True).tobytes()))
    _builders[storage] = digest, builder
    return builder


@torch.library.custom_op("fem2relu::trace", mutates_args=())
def trace(x: Tensor, network: Tensor, layers: int) -> list[Tensor]:
    """The four arrays of the `GatherTable` of each of the network's `layers`, in one list, at finite points (n, d).

    Under vmap the points are (..., n, d), and each array is (..., length), padded to one length.
    """
    *batch_shape, batch_size, dim = x.shape
    points = x.reshape(-1, dim).cpu().double().contiguous().numpy(force=True)
    builder = builder_of(network)
    if batch_shape:
        tables = split_and_padded(builder.build(points), prod(batch_shape), batch_size, dim)
    else:
        tables = builder.build(points, sort=True).layers
    arrays = [array.reshape(*batch_shape, array.shape[-1]) for table in tables for array in table]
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
    _: object, in_dims: tuple[int | None, ...], x: Tensor, network: Tensor, layers: int
) -> tuple[list[Tensor], Sequence[int | None]]:
    """The arrays of `trace`, and the mapped dimension of each. `in_dims` has that of each argument, or None."""
    x_dim, network_dim = in_dims[:2]
    if network_dim is not None:
        networks = network.movedim(network_dim, 0)
        digests = networks[:, :_DIGEST_SIZE]
        if (digests != digests[0]).any():
            raise InputError('Stacked modules must come from one network. Use trainable="values" for their fields.')
        network = networks[0]
    if x_dim is None:
        arrays = trace(x, network, layers)
        return arrays, [None] * len(arrays)
    arrays = trace(x.movedim(x_dim, 0), network, layers)
    return arrays, [0] * len(arrays)
