"""The tracer as a torch operator, `fem2relu::trace`, so that vmap, torch.export and torch.compile can pass through it.

An operator takes only tensors and numbers, so the network goes in as a tensor of bytes: a digest, then its file. A
module is therefore whole in its state dict, and an exported program runs in any process that has imported this file.
"""

from hashlib import sha256
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from fem2relu.backends.pytorch.trace import Tracer, padded
from fem2relu.errors import InputError
from fem2relu.io.network_file import from_bytes, to_bytes
from fem2relu.network.network import Network

_DIGEST = sha256().digest_size

# A tracer lives as long as the bytes that it was made from.
_tracers: WeakKeyDictionary[torch.UntypedStorage, tuple[bytes, Tracer]] = WeakKeyDictionary()


def packed(net: Network) -> Tensor:
    data = to_bytes(net)
    digest = sha256(data).digest()
    tensor = torch.from_numpy(np.concatenate([np.frombuffer(part, np.uint8) for part in (digest, data)]))
    _tracers[tensor.untyped_storage()] = digest, Tracer(net)
    return tensor


def tracer_of(network: Tensor) -> Tracer:
    storage, digest = network.untyped_storage(), bytes(network[:_DIGEST].tolist())
    if storage not in _tracers or _tracers[storage][0] != digest:
        _tracers[storage] = digest, Tracer(from_bytes(network[_DIGEST:].numpy(force=True).tobytes()))
    return _tracers[storage][1]


@torch.library.custom_op("fem2relu::trace", mutates_args=())
def trace(x: Tensor, network: Tensor, layers: int) -> list[Tensor]:
    """The four tables of `Steps` for each layer, at finite points (n, d). With points (..., n, d), padded rows."""
    *batch, count, dim = x.shape
    points = x.reshape(-1, dim).cpu().double().contiguous().numpy(force=True)
    found = tracer_of(network).trace(points, sort=not batch)
    steps = padded(found, int(np.prod(batch)), count, dim) if batch else found.layers
    tables = [table.reshape(*batch, table.shape[-1]) for layer in steps for table in layer]
    return [torch.from_numpy(table).to(x.device) for table in tables]


@trace.register_fake
def _(x: Tensor, network: Tensor, layers: int) -> list[Tensor]:
    def length() -> Any:
        return 0 if x.is_meta else torch.library.get_ctx().new_dynamic_size()

    tables = []
    for layer in range(1, layers + 1):
        steps = length()
        lengths = length() if layer < layers else steps, steps, steps, steps
        tables += [x.new_empty((*x.shape[:-2], n), dtype=torch.int32) for n in lengths]
    return tables


@trace.register_vmap
def _(_: Any, axes: tuple[Any, ...], x: Tensor, network: Tensor, layers: int) -> tuple[list[Tensor], list[Any]]:
    if axes[1] is not None:
        networks = network.movedim(axes[1], 0)
        if (networks[:, :_DIGEST] != networks[0, :_DIGEST]).any():
            raise InputError('Stacked modules must come from one network. Use trainable="values" for their fields.')
        network = networks[0]
    if axes[0] is None:
        tables = trace(x, network, layers)
        return tables, [None] * len(tables)
    tables = trace(x.movedim(axes[0], 0), network, layers)
    return tables, [0] * len(tables)
