"""Bounds on the values of ReLU layers over many boxes at once: an affine function of the input, give or take an error.

They are exact on a box in which no neuron changes sign. So they stay tight where large slopes cancel, as beside a
narrow hat, and show each box that holds such a hat.
"""

from typing import NamedTuple, cast

import numpy as np

from fem2relu.network.activations import GELU, SIGMOIDAL, parse_activation
from fem2relu.network.network import Network
from fem2relu.network.plan.neurons import activated
from fem2relu.network.plan.operations import NumpyOperations, Operations
from fem2relu.support.arrays import Floats, Ints

# GELU falls up to this point, and rises from there.
_GELU_TROUGH = -0.7517915246935644


class AffineBounds(NamedTuple):
    """m values on n boxes. Each is centre + slopes·t ± error, where t in [−1, 1]^d runs through the box."""

    centres: Floats  #: (m, n)
    slopes: Floats  #: (m, n, d)
    errors: Floats  #: (m, n)

    @classmethod
    def of_inputs(cls, centres: Floats, half_sides: Floats) -> "AffineBounds":
        """The coordinates themselves, on boxes with these `centres` (n, d), which all have the `half_sides` (d,)."""
        slopes = np.diag(half_sides)[:, None].repeat(len(centres), axis=1)
        return cls(centres.T, slopes, np.zeros(centres.T.shape))

    @property
    def radii(self) -> Floats:
        """(m, n): how far each value can be from that at the centre."""
        return abs(self.slopes).sum(axis=2) + self.errors

    def take(self, values: Ints) -> "AffineBounds":
        return AffineBounds(self.centres[values], self.slopes[values], self.errors[values])

    def through(self, net: Network) -> "AffineBounds":
        """The bounds on the outputs of `net`, which must satisfy `can_be_bounded`, for these inputs."""
        bounds = self
        for weight, bias, activation in net.layers:
            centres, slopes, errors = bounds
            slopes = (weight @ slopes.reshape(len(slopes), -1)).reshape(-1, *slopes.shape[1:])
            bounds = AffineBounds(weight @ centres + bias[:, None], slopes, abs(weight) @ errors)
            if activation == "relu":
                bounds = bounds._rectified()
            elif activation != "identity":
                bounds = bounds._through_curved(activation)
        return bounds

    def _through_curved(self, activation: str) -> "AffineBounds":
        """A smooth activation or a power of ρ of the values. Its extremes lie at their ends, or in GELU's trough."""
        code = parse_activation(activation)
        left, right = self.centres - self.radii, self.centres + self.radii
        lowest = np.clip(_GELU_TROUGH, left, right) if code.kind == GELU else left
        values = activated(cast(Operations, NumpyOperations()), code, np.array([left, lowest, right]))
        low, high = values.min(axis=0), values.max(axis=0)
        return AffineBounds((low + high) / 2, np.zeros(self.slopes.shape), (high - low) / 2)

    def _rectified(self) -> "AffineBounds":
        """ρ of the values. On [−below, above] it lies between its chord and the parallel to that through 0."""
        radii = self.radii
        above = np.maximum(radii + self.centres, 0)
        below = np.maximum(radii - self.centres, 0)
        chord = np.divide(above, above + below, out=np.zeros(above.shape), where=above > 0)
        half_gap = chord * below / 2
        return AffineBounds(
            chord * self.centres + half_gap, chord[:, :, None] * self.slopes, chord * self.errors + half_gap
        )


def can_be_bounded(net: Network) -> bool:
    """Whether it has no sigmoidal layer. Unless it `has_affine_bounds`, the bounds lose their slopes on the way."""
    return all(parse_activation(name).kind != SIGMOIDAL for name in set(net.hidden.activations))


def has_affine_bounds(net: Network) -> bool:
    """Whether all layers are ReLU layers or affine."""
    return all(layer.activation in ("relu", "identity") for layer in net.layers)
