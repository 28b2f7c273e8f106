"""Checks of the arguments that exports, verifiers and pictures have in common."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.arrays import Floats, as_floats
from fem2relu.errors import InputError
from fem2relu.network.layers import Layer, Stack
from fem2relu.network.network import Network


def check_network(net: object, job: str) -> None:
    if not isinstance(net, Network):
        raise InputError(f"{job} takes a Network, not {type(net).__name__}. Make one with compile(u) or load(path).")


def as_box(box: ArrayLike, dim: int) -> Floats:
    """Rows of lower and upper bounds, (2, dim), from a pair (low, high) for each axis."""
    pairs = np.atleast_2d(as_floats(box, "The box"))
    if pairs.shape != (dim, 2) or not np.isfinite(pairs).all() or (pairs[:, 0] > pairs[:, 1]).any():
        raise InputError(
            f"The box must be {dim} pairs (low, high) of finite numbers with low ≤ high, one for each axis, "
            f"such as {[(0, 1)] * dim}. It is {pairs.tolist()}."
        )
    return np.ascontiguousarray(pairs.T)


def output_number(key: int | str, names: Sequence[str] | None, count: int) -> int:
    """The column of an output given by its name or its number."""
    if names and key in names:
        return list(names).index(str(key))
    if str(key).isdecimal() and int(key) < count:
        return int(key)
    named = f", or one of {', '.join(map(repr, names[:20]))}" if names else ""
    raise InputError(f"There is no component {key!r}. Give a number from 0 to {count - 1}{named}.")


def one_output(net: Network, column: int) -> Network:
    """The scalar network of one output. It shares the hidden layers."""
    weight, bias, activation = net.layers[-1]
    last = Stack.of(net.last.inputs, [Layer(weight[[column]], bias[[column]], activation)])
    info = replace(net.info, scalar=True, names=net.names and (net.names[column],))
    return Network.assemble(net.hidden, last, net.index, info, net.basis)
