"""A network has no skip connections, so x travels through the hidden layers in a few neurons of its own."""

from typing import NamedTuple

import numpy as np

from fem2relu.support.arrays import Floats, Ints


class InputTaps(NamedTuple):
    """x_j − origins[s, j] = Σ signs[s, j] · inputs[columns[s, j]], where s = 1 serves rising slopes and 0 falling."""

    columns: Ints
    signs: Floats
    origins: Floats

    @classmethod
    def of(cls, columns: Ints, signs: list[float], origin: Floats) -> "InputTaps":
        both = np.stack([columns, columns])
        return cls(both, np.broadcast_to(signs, both.shape).astype(float, order="C"), np.stack([origin, origin]))


class InputChannel(NamedTuple):
    """The first neurons of one layer, and how the other neurons of that layer read x from the layer before."""

    weight: Floats
    bias: Floats
    reading: InputTaps
    #: The neurons that are not zero near the mesh.
    live: Ints


def _direct(origin: Floats) -> InputTaps:
    return InputTaps.of(np.arange(len(origin))[:, None], [1.0], origin)


def split_channels(origin: Floats, depth: int) -> list[InputChannel]:
    """x − origin as ρ(x − origin) and ρ(origin − x): exact everywhere, for two weights an axis in each reader."""
    dim = len(origin)
    both, everything = np.kron(np.eye(dim), [[1.0], [-1.0]]), np.arange(2 * dim)
    reading = InputTaps.of(everything.reshape(dim, 2), [1.0, -1.0], origin)
    first = InputChannel(both, -both @ origin, _direct(np.zeros(dim)), everything)
    middle = InputChannel(np.eye(2 * dim), np.zeros(2 * dim), reading, everything)
    last = _empty(reading if depth > 1 else first.reading)
    return [first, *[middle] * (depth - 2), last][-depth:]


def clipped_channels(low: Floats, high: Floats, guard: float, depth: int) -> list[InputChannel]:
    """x − low as ρ(x − low), for one weight an axis. Needs three layers, and last neurons that vanish off the box.

    Below `low`, later layers see a clipped x and the first sees the true one, which could wake a last neuron. So the
    last layer reads a falling slope from x − low and a rising one from high − x, each raised by `guard` times the
    distance below `low`. Both can only lower the neuron, and the guard costs no weight in it.
    """
    dim = len(low)
    eye, axes, carried = np.eye(dim), np.arange(dim), _direct(low)
    layers = [InputChannel(np.vstack([eye, -eye]), np.concatenate([-low, low]), _direct(np.zeros(dim)), axes)]
    while len(layers) < depth - 1:
        clips = len(layers[-1].bias) - dim
        x, below = np.eye(dim, dim + clips), np.repeat([0.0, 1.0], [dim, clips])
        if len(layers) < depth - 2:
            layers.append(InputChannel(np.vstack([x, below]), np.zeros(dim + 1), carried, axes))
        else:
            weight = np.kron(x, [[1.0], [-1.0]]) + guard * below
            layers.append(InputChannel(weight, np.kron(high - low, [0.0, 1.0]), carried, np.arange(2 * dim)))
    columns = np.stack([2 * axes, 2 * axes + 1])[:, :, None]
    signs = np.stack([np.ones((dim, 1)), -np.ones((dim, 1))])
    return [*layers, _empty(InputTaps(columns, signs, np.stack([low, high])))]


def _empty(reading: InputTaps) -> InputChannel:
    return InputChannel(np.empty((0, 0)), np.empty(0), reading, np.empty(0, np.int64))
