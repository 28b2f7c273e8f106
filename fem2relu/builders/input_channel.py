"""A network has no skip connections, so x travels through the hidden layers in a few neurons of its own."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from fem2relu.support.arrays import Floats, Ints


class InputTaps(NamedTuple):
    """How a neuron reads x from the layer before: x_j − origins[o, s, j] = Σ signs[o, s, j] · inputs[columns[o, s, j]].

    Here o is the origin that the neuron measures from. A plane that falls along axis j uses s = 0, and one that rises
    uses s = 1.
    """

    #: (origins, 2, d, terms)
    columns: Ints
    #: (origins, 2, d, terms)
    signs: Floats
    #: (origins, 2, d)
    origins: Floats

    @classmethod
    def of(cls, columns: Ints, signs: list[float], origins: Floats) -> "InputTaps":
        """The same taps for falling and rising planes, from (origins, d, terms) columns and a sign for each term."""
        both = np.stack([columns, columns], axis=1)
        all_signs = np.broadcast_to(signs, both.shape).astype(float, order="C")
        return cls(both, all_signs, np.stack([origins, origins], axis=1))

    @classmethod
    def direct(cls, origin: Floats) -> "InputTaps":
        """The taps on a layer whose first d neurons hold x − origin."""
        return cls.of(np.arange(len(origin))[None, :, None], [1.0], origin[None])

    @property
    def terms(self) -> int:
        """How many weights one slope takes."""
        return self.columns.shape[3]


class InputChannel(NamedTuple):
    """One layer's part of the channel: its first neurons, ρ(weight @ the first neurons before + bias)."""

    weight: sparse.csr_array
    bias: Floats
    #: How the layer's other neurons read x.
    taps: InputTaps
    #: How many of its neurons belong to the first origin, which any neuron may read. Each further origin has 2d.
    shared: int
    #: Those of the shared neurons that are not zero near the mesh.
    live: Ints

    @classmethod
    def of(cls, weight: Floats, bias: Floats, taps: InputTaps, live: Ints) -> "InputChannel":
        """A part with one origin, from a dense matrix."""
        return cls(sparse.csr_array(weight), bias, taps, len(bias), live)

    @classmethod
    def end(cls, taps: InputTaps) -> "InputChannel":
        """The part in the last layer, which reads x and passes nothing on."""
        return cls.of(np.empty((0, 0)), np.empty(0), taps, np.empty(0, np.int64))


def split_channels(origins: Floats, depth: int) -> list[InputChannel]:
    """`depth` layers that carry ρ(x − o) and ρ(o − x) for each of the origins o, which are (d,) or (origins, d).

    That is exact everywhere, for two weights a slope.
    """
    origins = np.atleast_2d(origins)
    count, dim = origins.shape
    from_input = InputTaps.direct(np.zeros(dim))
    if depth == 1:
        return [InputChannel.end(from_input)]
    width = 2 * dim * count
    both_signs = sparse.csr_array(np.tile(np.kron(np.eye(dim), [[1.0], [-1.0]]), (count, 1)))
    from_pairs = InputTaps.of(np.arange(width).reshape(count, dim, 2), [1.0, -1.0], origins)
    live = np.arange(2 * dim)
    first = InputChannel(both_signs, np.kron(origins.ravel(), [-1.0, 1.0]) + 0.0, from_input, len(live), live)
    middle = InputChannel(sparse.eye_array(width, format="csr"), np.zeros(width), from_pairs, len(live), live)
    return [first, *[middle] * (depth - 2), InputChannel.end(from_pairs)]


def clipped_channels(low: Floats, high: Floats, guard: float, depth: int) -> list[InputChannel]:
    """The channel's part in each of `depth` ≥ 3 hidden layers, for hats that are zero off the box from `low` to `high`.

    It carries ρ(x − low), which in the box is x − low. So a plane reads x with one weight an axis, and not with the two
    of `split_channels`. `low` and `high` are (d,).

    Below `low`, the first layer sees the true x and later ones a clipped x, and that mismatch could make a hat
    positive. So the channel also carries the *deficit*, Σ_j ρ(low_j − x_j), which is zero in the box. In the last
    layer, a plane that falls along an axis reads x − low, and one that rises reads high − x, so both have a negative
    weight. `guard` times the deficit is added to each of these inputs, which switches the hats off for no more weights.
    """
    dim = len(low)
    axes = np.arange(dim)
    carried = InputTaps.direct(low)
    above_and_below = np.vstack([np.eye(dim), -np.eye(dim)])
    channels = [InputChannel.of(above_and_below, np.concatenate([-low, low]), InputTaps.direct(np.zeros(dim)), axes)]
    for _ in range(depth - 3):
        x, deficit = _readers(channels[-1], dim)
        channels.append(InputChannel.of(np.vstack([x, deficit]), np.zeros(dim + 1), carried, axes))

    x, deficit = _readers(channels[-1], dim)
    from_both_ends = np.kron(x, [[1.0], [-1.0]]) + guard * deficit
    channels.append(InputChannel.of(from_both_ends, np.kron(high - low, [0.0, 1.0]), carried, np.arange(2 * dim)))

    columns = np.stack([2 * axes, 2 * axes + 1])[:, :, None]
    signs = np.stack([np.ones((dim, 1)), -np.ones((dim, 1))])
    return [*channels, InputChannel.end(InputTaps(columns[None], signs[None], np.stack([low, high])[None]))]


def _readers(channel: InputChannel, dim: int) -> tuple[Floats, Floats]:
    """The d rows that read x − low from one part of a clipped channel, and the row that reads the deficit."""
    width = len(channel.bias)
    return np.eye(dim, width), np.repeat([0.0, 1.0], [dim, width - dim])
