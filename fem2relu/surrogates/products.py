"""The network Σ_i a_i(μ) · u_i(x), from the network of the modes u_i and that of their amplitudes a_i.

Each factor is scaled into [−1, 1], and passes through one neuron as ρ(1 + factor). Two neurons ρ(±factor) would repeat
the last layer of the modes, which holds most of what a further mode costs. Then a·u = (|a + u|/2)² − (|a − u|/2)².
All scales are powers of two, so weights that are float32 numbers stay so.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fem2relu.builders import arithmetic
from fem2relu.builders.circuit import Circuit
from fem2relu.calculus.elementary import affine
from fem2relu.calculus.joining import in_a_row
from fem2relu.calculus.padding import padded_side_by_side
from fem2relu.network.index import Index
from fem2relu.network.info import Info
from fem2relu.network.layers import PackedLayers, checked_layer
from fem2relu.network.network import Network
from fem2relu.support.arrays import EPS, Floats, Ints, power_of_two_above
from fem2relu.support.ragged import Ragged

# A factor's scale is at least this many times its size on the mesh, which leaves room for its values in the margin.
_HEADROOM = 1.5
# Amplitudes of up to so many weights run whole, so that the points of a cell run together, whatever their parameters.
_ALWAYS_LIVE = 1000


class ProductScales(NamedTuple):
    """(r,) each: the powers of two by which the modes and their amplitudes are divided."""

    modes: Floats
    amplitudes: Floats

    @classmethod
    def above(cls, mode_sizes: Floats, amplitude_sizes: Floats) -> "ProductScales":
        return cls(power_of_two_above(_HEADROOM * mode_sizes), power_of_two_above(_HEADROOM * amplitude_sizes))

    @property
    def products(self) -> Floats:
        return self.modes * self.amplitudes


def product_rounding(dtype: str) -> float:
    """An estimate of the rounding of one product and of the shifts of its factors, relative to its scale."""
    return arithmetic.ROUNDING * float(np.finfo(dtype).eps) / EPS


def added_layers(levels: int | None) -> int:
    """How many more layers the surrogate has than the deeper of its two parts."""
    return 2 + (levels or 0)


def sum_of_products(
    modes: Network, amplitudes: Network, units: Floats, scales: ProductScales, weights: Floats, levels: int | None
) -> Network:
    """(x, μ) ↦ weights @ (modes(x) · amplitudes(μ / units)), for `weights` of shape (k, r).

    Each product is off by at most `value_error(levels)` of its scale. With None for `levels` it takes ρ², and is exact.
    """
    if amplitudes.num_weights <= _ALWAYS_LIVE:
        amplitudes = _always_live(amplitudes)
    depth = max(modes.num_layers, amplitudes.num_layers)
    parts = [
        in_a_row([modes, _shift(scales.modes, 1 + depth - modes.num_layers)]),
        in_a_row(
            [affine(np.diag(1 / units)), amplitudes, _shift(scales.amplitudes, 1 + depth - amplitudes.num_layers)]
        ),
    ]
    first_inputs: Ints = np.array([0, modes.num_inputs])
    factors = padded_side_by_side(parts, modes.num_inputs + len(units), first_inputs)
    net = in_a_row([factors, _products(weights * scales.products, levels)])
    return _dense(net, modes.info.dtype) if modes.info.dense else net


def _always_live(net: Network) -> Network:
    """The same network with an index that lists all neurons everywhere, and keeps its meshes."""
    assert net.index is not None
    charts = tuple(replace(chart, regions=Ragged.empty(chart.regions.length)) for chart in net.index.charts)
    return Network.assemble(net.hidden, net.last, Index.everything(net.hidden.num_neurons, charts), net.info, None)


def _shift(scales: Floats, hidden_layers: int) -> Network:
    """v ↦ v / scales, through this many layers of one neuron an entry. It is right down to −1."""
    identity = sparse.eye_array(len(scales), format="csr")
    copies = [(identity, 0.0)] * (hidden_layers - 1)
    return Network([(sparse.diags_array(1 / scales, format="csr"), 1.0), *copies, (identity, -1.0)])


def _products(weights: Floats, levels: int | None) -> Network:
    """(u, a) ↦ weights @ (u · a), for u and a in [−1, 1]^r."""
    rank = weights.shape[1]
    circuit = Circuit(2 * rank)
    identity = sparse.eye_array(rank)
    halves = circuit.inputs.mapped(sparse.block_array([[identity, identity], [identity, -identity]]) / 2)
    if levels is None:
        squares = halves.activated("relu2") + (-halves).activated("relu2")
    else:
        squares = arithmetic.square(halves.relu() + (-halves).relu(), levels)
    return Network(circuit.lowered(squares.mapped(np.hstack([weights, -weights]))).layers)


def _dense(net: Network, dtype: str) -> Network:
    """The same network as an MLP, with its weights rounded to `dtype`."""
    assert net.index is not None
    layers = [
        checked_layer(weight.astype(dtype), bias.astype(dtype), activation, "a layer of the surrogate")
        for weight, bias, activation in net.layers
    ]
    hidden = PackedLayers.of(net.num_inputs, layers[:-1])
    last = PackedLayers.of(hidden.widths[-1], layers[-1:])
    index = Index.everything(hidden.num_neurons, net.index.charts)
    return Network.assemble(hidden, last, index, Info(dense=True, dtype=dtype), None)
