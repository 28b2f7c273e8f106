"""Splines in layers of one activation of order q ≥ 2, at a depth that does not depend on the error.

Mhaskar's steps: scaling turns ρ into x_+^q; composition raises that power and differences lower it; a B-spline is a
sum of such powers; and squares make products. Two layers in front clamp x to near each support, since the powers
would otherwise cancel to noise far from it.
"""

from dataclasses import dataclass
from math import factorial

import numpy as np
from scipy import sparse

from fem2relu.approximate.splines import Spline
from fem2relu.builders.circuit import Circuit, Signal, stack
from fem2relu.calculus.identities import differences, power_rule
from fem2relu.errors import InputError
from fem2relu.network.activations import POWER, SIGMOIDAL, parse_activation
from fem2relu.network.network import Network
from fem2relu.support.arrays import Floats

MAX_POWER = 6


@dataclass(frozen=True)
class Sigmoidal:
    """Operations that each take one layer. No value can skip a layer, so all signals move in step."""

    name: str
    q: int
    #: ρ(scale · x) / scale^q is x_+^q to within rounding.
    scale: float

    @classmethod
    def named(cls, name: str) -> "Sigmoidal":
        kind, q = parse_activation(name)
        if kind not in (POWER, SIGMOIDAL) or not 2 <= q <= MAX_POWER:
            raise InputError(
                f'Splines need "relu", or an activation of order 2 to {MAX_POWER} such as "sigmoidal2" or "relu3", '
                f"not {name!r}."
            )
        return cls(name, q, 1.0 if kind == POWER else 2.0 ** (56 // q + 1))

    def ramp(self, t: Signal) -> Signal:
        """t_+^q"""
        return (t * self.scale).activated(self.name) / self.scale**self.q

    def power(self, t: Signal, power: int, positive: bool = False) -> Signal:
        """t, or t² plus a constant. Half the neurons do where t ≥ (q − 1) / 2, which is `positive`."""
        slopes, shifts, weights = (row[:: 1 + positive] for row in power_rule(self.q, power))
        each = t[np.arange(len(t)).repeat(len(slopes))] * np.tile(slopes, len(t)) + np.tile(shifts, len(t))
        return self.ramp(each).mapped(_sums(len(t), weights))

    def multiply(self, a: Signal, b: Signal, positive: bool = False) -> Signal:
        return (self.power(a + b, 2, positive) - self.power(a - b, 2, positive)) / 4

    def product(self, factors: list[Signal]) -> Signal:
        """Takes ⌈log2 p⌉ layers for p factors."""
        while len(factors) > 1:
            pairs = [self.multiply(a, b) for a, b in zip(factors[::2], factors[1::2], strict=False)]
            factors = pairs + [self.power(odd, 1) for odd in factors[2 * len(pairs) :]]
        return factors[0]

    def truncated_power(self, t: Signal, p: int, reach: float, width: float) -> Signal:
        """t_+^p for |t| ≤ reach. Below the power q it is a difference quotient, smoothed over steps of `width`."""
        q = self.q
        if p <= q:
            shifts, weights = differences(q - p)
            each = t[np.arange(len(t)).repeat(len(shifts))] + np.tile(width * shifts, len(t))
            return self.ramp(each).mapped(_sums(len(t), weights * factorial(p) / factorial(q) / width ** (q - p)))
        if p % q == 0 and p >= q * q:
            return self.ramp(self.truncated_power(t, p // q, reach, width))
        rest = [self.power(t / reach, 1)] * (p % q) if p % q else []
        return self.product([self.ramp(t / reach)] * (p // q) + rest) * reach**p

    def bsplines(self, z: Signal, order: int, count: int, width: float = 1.0) -> Signal:
        """N_k(z − i) for 0 ≤ i < count, and a single z."""
        q, starts = self.q, np.arange(count)
        knots = self.ramp(z[np.zeros(count + order + 2 * q - 2, int)] - np.arange(1 - q, count + order + q - 1))
        # A difference of order q − 1 is a ramp with a rounded corner. Two of them clamp z − i outside [0, k].
        ramps = knots.mapped(_sliding(count + order + q - 1, differences(q - 1)[1] / factorial(q)))
        # Far away the clamp is noisy. That is harmless once it is stored, since then all powers see one value.
        reach = order + q / 2
        clamped = self.power((ramps[starts] - ramps[starts + order + q - 1] - (q - 1) / 2) / reach, 1) * reach
        shifted = clamped[starts.repeat(order + 1)] - np.tile(np.arange(order + 1), count)
        powers = self.truncated_power(shifted, order - 1, reach, width)
        return powers.mapped(_sums(count, differences(order)[1] / factorial(order - 1)))

    def exact_order(self, order: int) -> int:
        """An order of at least this one, whose splines need no difference quotient and, if low, no product."""
        return next((k for k in (self.q + 1, self.q**2 + 1) if order <= k <= max(order + 1, self.q + 1)), order)


def sigmoidal_network(spline: Spline, rho: Sigmoidal) -> tuple[Network, float]:
    """A network that equals the spline on its box but for rounding, and an estimate of that from samples."""
    shape, q = spline.coefficients.shape, rho.q
    middle, spread = (spline.coefficients.max() + spline.coefficients.min()) / 2, np.ptp(spline.coefficients)
    circuit = Circuit(len(shape))
    z = (circuit.inputs - spline.origin) / spline.step
    values = stack([rho.bsplines(z[axis], spline.order, count) for axis, count in enumerate(shape)])
    # The splines along an axis sum to 1, so a lift of the coefficients comes out as the same lift of the result.
    lift = q / 2 + 1
    values = rho.power(values + lift, 1, positive=True) - lift if len(shape) > 1 else values
    heights = (spline.coefficients.reshape(shape[0], -1).T - middle) / spread
    total, values = values[: shape[0]].mapped(heights) + lift, values[shape[0] :]
    for count in shape[1:]:
        rest = len(total) // count
        products = rho.multiply(total, values[np.arange(count).repeat(rest)], positive=True)
        total = products.mapped(sparse.hstack([sparse.eye_array(rest)] * count))
        values = rho.power(values[count:] + lift, 1, positive=True) - lift
    net = Network(circuit.lowered(middle + spread * (total - lift)).layers)

    x = np.vstack([*spline.box, np.random.default_rng(0).uniform(*spline.box, (254, len(shape)))])
    return net, 4 * float(abs(net(x) - spline.at(x)).max())


def _sums(count: int, weights: Floats) -> sparse.csr_array:
    """The weighted sum of each of `count` runs of entries."""
    return sparse.kron(sparse.eye_array(count), weights[None], format="csr")


def _sliding(count: int, weights: Floats) -> sparse.csr_array:
    return sparse.diags_array(list(weights), offsets=range(len(weights)), shape=(count, count + len(weights) - 1))
