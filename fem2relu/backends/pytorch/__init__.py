"""A network as a torch module.

`plain` has the modules that run every neuron. Those of `live` run only the active set: `operator` gives them the
`gather_tables` that the kernel in `active_set` fills in. torch is optional, so this file imports it late.
"""

from typing import TYPE_CHECKING, Literal

import numpy as np

from fem2relu.backends.limits import MAX_BYTES, check_dense_size
from fem2relu.errors import InputError
from fem2relu.network.network import Network, check_network
from fem2relu.support.checks import positive_number, require_extra

if TYPE_CHECKING:
    from torch import nn


def to_torch(
    net: Network,
    *,
    trainable: Literal["values", "all"] | None = None,
    dense: bool = False,
    max_bytes: float = MAX_BYTES,
) -> "nn.Module":
    """A float64 module from points (..., d) to values (...) or (..., k). It runs only the live neurons.

    `trainable="values"` makes the nodal values of a network of degree 1 its parameters. `trainable="all"` frees every
    weight and takes the plain pass. `dense=True` gives an `nn.Sequential` of `Linear` and `ReLU`, up to `max_bytes`.
    """
    check_network(net, "to_torch")
    require_extra("torch", "Export to torch")
    from fem2relu.backends.pytorch.live import LiveNetwork, NodalNetwork
    from fem2relu.backends.pytorch.plain import PlainNetwork, sequential

    if trainable not in (None, False, "values", "all"):
        raise InputError(f'trainable must be None, "values" or "all", not {trainable!r}.')
    if dense:
        if trainable == "values":
            raise InputError('The dense form has no nodal values. Leave out dense=True or trainable="values".')
        positive_number(max_bytes, "max_bytes")
        check_dense_size(net, np.dtype(np.float64).itemsize, max_bytes)
        return sequential(net)
    if trainable == "all":
        return PlainNetwork(net)
    return NodalNetwork(net) if trainable else LiveNetwork(net)
