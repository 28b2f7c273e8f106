"""A network as a torch module.

The module of `live` runs the evaluation plan, in the `operations` of torch. `layer` has the finite-element layer to
train. Those of `plain` and `dense` run every neuron, with a `probe` for gradients on faces. `perceptron` is for
networks that are built to be dense, and keeps float32 at its full `precision`. `tensors` has the rules for types and
shapes. torch is optional, so this file imports it late.
"""

from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.backends.limits import MAX_BYTES, check_dense_size
from fem2relu.errors import InputError, MissingExtraError
from fem2relu.network.network import Network, check_network, check_not_mlp
from fem2relu.support.arrays import Floats
from fem2relu.support.checks import flag, positive_number, require_extra

if TYPE_CHECKING:
    from torch import nn

# As in the `torch` extra. The modules rely on details of torch.func and torch.export that change between versions.
_OLDEST_TORCH = "2.9"


def to_torch(
    net: Network,
    *,
    trainable: Literal["values", "points", "all"] | Collection[Literal["values", "points"]] | None = None,
    fixed: ArrayLike | Callable[[Floats], ArrayLike] | None = None,
    dense: bool | None = None,
    max_bytes: float = MAX_BYTES,
    fixed_shapes: bool = False,
) -> "nn.Module":
    """A module from points (..., d) to values (...) or (..., k) of their type. It computes in float64, even if cast.

    It runs only the live neurons. `trainable="values"` gives a finite-element layer whose parameters are the nodal
    values, except where the booleans or the test `fixed` hold. With `("values", "points")` its nodes move too.
    `trainable="all"` frees every weight and takes the plain pass. `dense=True` gives an `nn.Sequential` of `Linear`
    and `ReLU`, up to `max_bytes`. That is the default for an MLP, which computes in its own `info.dtype`. Each form has
    `contains(x)`. With `fixed_shapes`, no shape depends on the points' values, as CUDA graphs need. That costs time.
    """
    check_network(net, "to_torch")
    fixed_shapes = flag(fixed_shapes, "fixed_shapes")
    _require_torch()
    module = _module(net, trainable, fixed, dense, max_bytes)
    module.fixed_shapes = fixed_shapes  # type: ignore[assignment]
    return module


def _module(net: Network, trainable: object, fixed: Any, dense: bool | None, max_bytes: float) -> "nn.Module":
    """The form that these options of `to_torch` ask for."""
    from fem2relu.backends.pytorch.dense import DenseNetwork
    from fem2relu.backends.pytorch.layer.module import FiniteElementLayer
    from fem2relu.backends.pytorch.live import LiveNetwork
    from fem2relu.backends.pytorch.plain import PlainNetwork

    if parts := _parts_of_layer(trainable):
        check_not_mlp(net, f"trainable={trainable!r}".replace("'", '"'))
        if dense is not None and flag(dense, "dense"):
            raise InputError("The dense form has no nodal values or nodes. Leave out dense=True or trainable.")
        return FiniteElementLayer(net, parts, fixed)
    if fixed is not None:
        raise InputError('`fixed` needs a layer with nodal values. Add trainable="values".')
    dense = net.info.dense if dense is None else flag(dense, "dense")
    if dense:
        positive_number(max_bytes, "max_bytes")
        check_dense_size(net, np.dtype(net.info.dtype).itemsize, max_bytes)
        return _perceptron(net) if net.info.dense else DenseNetwork.of(net)
    return PlainNetwork(net) if trainable else LiveNetwork(net)


def _parts_of_layer(trainable: object) -> set[str]:
    """Which of "values" and "points" are trained. It is empty for the other forms."""
    if isinstance(trainable, str | int | None) and trainable in (None, False, "all"):
        return set()
    parts = list(trainable) if isinstance(trainable, tuple | list | set | frozenset) else [trainable]
    if not parts or not all(isinstance(part, str) and part in ("values", "points") for part in parts):
        raise InputError(
            f'trainable must be None, "values", "points", ("values", "points") or "all", not {trainable!r:.80}.'
        )
    return set(map(str, parts))


def _perceptron(net: Network) -> "nn.Module":
    """The module of an MLP. Its file loads torch's compiler, which takes a second that other forms need not wait."""
    from fem2relu.backends.pytorch.perceptron import Perceptron

    return Perceptron.of(net)


def _require_torch() -> None:
    """Refuse to go on without torch, or with one that is too old."""
    require_extra("torch", "Export to torch")
    import torch

    # torch's version compares as a version, and not as text.
    if torch.__version__ < _OLDEST_TORCH:
        raise MissingExtraError(f"torch {torch.__version__} is too old. Export to torch", "torch")
