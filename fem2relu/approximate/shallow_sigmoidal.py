"""A tensor-product spline in Mhaskar's depth, ⌈log2 d⌉ + ⌈log_q (k − 1)⌉ + 1, with one activation of order q.

It has no clamp. So on n cells, powers of the size (n/2)^(k − 1) cancel in each B-spline, and leave their rounding.
The B-splines of all axes are multiplied in a balanced tree, whose last products also sum them.
"""

from itertools import count
from math import factorial

import numpy as np

from fem2relu.approximate.sigmoidal_splines import SigmoidalLayers, repeated, rounding_budget, sliding_sums
from fem2relu.approximate.splines import Spline
from fem2relu.builders.circuit import Circuit, Signal, stack
from fem2relu.calculus.neuron_sums import central_difference
from fem2relu.errors import InputError
from fem2relu.network.error_budget import ErrorBudget
from fem2relu.network.network import Network


def shallow_order(order: int, rho: SigmoidalLayers, most: int) -> int:
    """The least order from `order` up to `most` whose powers take no more layers than ⌈log_q (order − 1)⌉."""
    layers = next(layers for layers in count(1) if rho.q**layers >= order - 1)
    for higher in range(order, most + 1):
        if rho.layers_of_power(higher - 1) <= layers:
            return higher
    raise InputError(
        f"With {rho.name}, splines of order {order} take more layers than the theorem's. Ask for a lower order, or "
        "leave out shallow=True."
    )


def shallow_network(spline: Spline, rho: SigmoidalLayers) -> tuple[Network, ErrorBudget]:
    """A network that equals the spline on its box but for rounding, and an estimate of that from samples.

    The spline must not be constant, and its order must be at least q + 1.
    """
    coefficients = spline.coefficients
    middle = (coefficients.max() + coefficients.min()) / 2
    spread = np.ptp(coefficients)
    scaled = (coefficients - middle) / spread

    dim = spline.box.dim
    circuit = Circuit(dim)
    z = (circuit.inputs - spline.origin) / spline.spacing
    bsplines = [_bsplines(z[axis], spline.order, splines, rho) for axis, splines in enumerate(spline.shape)]
    if dim == 1:
        total = bsplines[0].mapped(scaled[None])
    else:
        layers = (dim - 1).bit_length() - 1
        first = _tensor_product(bsplines[: dim // 2], layers, rho)
        second = _tensor_product(bsplines[dim // 2 :], layers, rho)
        # The lift allows the cheaper form of a product. The B-splines sum to 1, so it comes out unchanged.
        lift = rho.q / 2 + 1
        sums = first.mapped(scaled.reshape(len(first), -1).T) + lift
        total = rho.multiply(sums, second, positive=True).mapped(np.ones((1, len(second)))) - lift
    net = Network(circuit.lowered(middle + spread * total).layers)
    return net, rounding_budget(net, spline)


def _bsplines(z: Signal, order: int, splines: int, rho: SigmoidalLayers) -> Signal:
    """(splines,): N_k(z − i) for each i, where z has one entry.

    The powers of each B-spline rise toward the nearer end of the axis, so that they have the least room to grow.
    """
    half = splines // 2
    _, weights = central_difference(order)
    weights = weights / factorial(order - 1)
    falling = np.arange(half + order) - repeated(z, half + order)
    knots = np.arange(half, splines + order)
    rising = repeated(z, len(knots)) - knots
    bound = splines - half + order
    return stack(
        [
            sliding_sums(rho.truncated_power(falling, order - 1, bound, 1.0), weights[::-1]),
            sliding_sums(rho.truncated_power(rising, order - 1, bound, 1.0), weights),
        ]
    )


def _tensor_product(factors: list[Signal], layers: int, rho: SigmoidalLayers) -> Signal:
    """All products of one entry of each factor, with the last running fastest, in exactly this many layers."""
    if not layers:
        (factor,) = factors
        return factor
    if len(factors) == 1:
        return rho.power(_tensor_product(factors, layers - 1, rho), 1)
    first = _tensor_product(factors[: len(factors) // 2], layers - 1, rho)
    second = _tensor_product(factors[len(factors) // 2 :], layers - 1, rho)
    return rho.multiply(repeated(first, len(second)), second[np.tile(np.arange(len(second)), len(first))])
