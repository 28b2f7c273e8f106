"""A network as one tensor, since state dicts take nothing else.

The tensor has one of two forms. As *bytes*, which version 0.1 wrote, it is uint8: the SHA-256 digest of the network's
file, and then the file. As *words* it is float64: the number 1, the count of those bytes, and then one whole number for
every four of them. Words survive the averaging of weights. That leaves them a little off, or all scaled alike, which
the leading 1 undoes.
"""

from dataclasses import dataclass
from hashlib import sha256
from weakref import WeakKeyDictionary, WeakValueDictionary

import numpy as np
import torch
from torch import Tensor

from fem2relu.errors import InputError
from fem2relu.io.network_file import from_bytes, to_bytes
from fem2relu.network.network import Network

#: The refusal of a state whose network does not suit the module that loads it.
OTHER_MODULE = (
    "The state is that of a module with other inputs, outputs or nodes. Make this module from the same network, and "
    "with the same `trainable`."
)

_DIGEST_SIZE = sha256().digest_size
# A word takes 32 of the 53 bits of a float64. The others absorb the rounding of averages.
_WORD = np.dtype("<u4")


@dataclass
class StoredNetwork:
    """What a tensor decodes to."""

    digest: bytes
    net: Network


# A network lives as long as the tensor that holds it. The digest shows whether that was overwritten since.
_decoded: WeakKeyDictionary[torch.UntypedStorage, StoredNetwork] = WeakKeyDictionary()
# Copies of a tensor share one network, and so one evaluation plan.
_by_digest: WeakValueDictionary[bytes, StoredNetwork] = WeakValueDictionary()


def network_words(net: Network) -> Tensor:
    """A network as words, which suit a buffer."""
    contents = _digest_and_file(net)
    words = np.frombuffer(contents + bytes(-len(contents) % _WORD.itemsize), _WORD)
    return _remembered(torch.from_numpy(np.concatenate([[1.0, len(contents)], words])), net)


def decoded(tensor: Tensor) -> StoredNetwork:
    """The network in a tensor of either form. All of it is read only the first time."""
    storage = tensor.untyped_storage()
    digest = digest_of(tensor)
    known = _decoded.get(storage)
    if known is None or known.digest != digest:
        file = _bytes_in(tensor)[_DIGEST_SIZE:]
        if sha256(file).digest() != digest:
            raise InputError(
                "The tensor `network` of the module's state no longer holds a network. It must stay in float64, and "
                'can be averaged only with itself. To average fields on one mesh, use trainable="values".'
            )
        known = _by_digest.get(digest) or StoredNetwork(digest, from_bytes(file))
        _decoded[storage] = _by_digest[digest] = known
    return known


def digest_of(tensor: Tensor) -> bytes:
    """The digest at the start of a tensor of either form."""
    return _bytes_in(tensor[:_DIGEST_SIZE])[:_DIGEST_SIZE]


def _remembered(tensor: Tensor, net: Network) -> Tensor:
    """The tensor of a network, which then need not be decoded."""
    digest = digest_of(tensor)
    _decoded[tensor.untyped_storage()] = _by_digest.setdefault(digest, StoredNetwork(digest, net))
    return tensor


def _digest_and_file(net: Network) -> bytes:
    file = to_bytes(net)
    return sha256(file).digest() + file


def _bytes_in(tensor: Tensor) -> bytes:
    """The bytes in a tensor of either form, or in its beginning."""
    if tensor.dtype == torch.uint8:
        return tensor.numpy(force=True).tobytes()
    numbers = tensor.double().numpy(force=True)
    # Numbers that are no words give bytes that fail the digest.
    with np.errstate(all="ignore"):
        words = np.rint(numbers[1:] / numbers[0]).astype(_WORD)
    return words[1:].tobytes()[: words[0]]
