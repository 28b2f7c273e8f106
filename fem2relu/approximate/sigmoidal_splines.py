"""A tensor-product spline as a network with one activation ρ of order q ≥ 2, after Mhaskar.

ρ has order q if ρ(x) / x^q tends to 1 as x → ∞, and to 0 as x → −∞. Write x_+^q for the truncated power max(x, 0)^q.
The depth depends on the spline's order and dimension, and not on the error. The steps are:

1. ρ(s · x) / s^q is x_+^q to within rounding, for a large s.
2. Compositions and products of those give x_+^p for p > q, and central differences give it for p < q.
3. A B-spline of order k is a weighted sum of k + 1 shifted powers x_+^(k − 1).
4. The B-splines of different axes are multiplied by a · b = ((a + b)² − (a − b)²) / 4.

Two layers in front clamp x to near each B-spline's support, because far from it the powers are so large that only their
rounding would be left of their sum.
"""

from dataclasses import dataclass
from math import factorial

import numpy as np
from scipy import sparse

from fem2relu.approximate.splines import Spline
from fem2relu.builders.circuit import Circuit, Signal, stack
from fem2relu.calculus.neuron_sums import NeuronSum, central_difference, power_rule
from fem2relu.errors import InputError
from fem2relu.network.activations import POWER, SIGMOIDAL, parse_activation
from fem2relu.network.error_budget import ErrorBudget, ErrorTerm
from fem2relu.network.network import Network
from fem2relu.support.arrays import Floats

# Each further order loses more digits in the differences that lower it.
MAX_POWER = 6

# A sigmoidal function differs from x_+^q by a bounded amount. Scaling shrinks that by more than 2^56, to rounding.
_SCALING_BITS = 56

# The rounding of a network is measured at two corners of its box and at this many random points,
_ROUNDING_SAMPLES = 254
# and raised by this factor for the points in between.
_ROUNDING_SAFETY = 4


@dataclass(frozen=True)
class SigmoidalLayers:
    """Operations on signals, in layers of one activation of order q.

    No value can be carried through such a layer, so signals that meet must have taken equally many.
    """

    name: str
    q: int
    #: ρ(scale · x) / scale^q is x_+^q to within rounding.
    scale: float

    @classmethod
    def named(cls, name: str) -> "SigmoidalLayers":
        """The operations for an activation such as "sigmoidal2" or "relu3"."""
        kind, q = parse_activation(name)
        if kind not in (POWER, SIGMOIDAL) or not 2 <= q <= MAX_POWER:
            raise InputError(
                f'Splines need "relu", or an activation of order 2 to {MAX_POWER} such as "sigmoidal2" or "relu3", '
                f"not {name!r}."
            )
        return cls(name, q, 1.0 if kind == POWER else 2.0 ** (_SCALING_BITS // q + 1))

    def truncated(self, t: Signal) -> Signal:
        """t_+^q, in one layer."""
        return (t * self.scale).activated(self.name) / self.scale**self.q

    def power(self, t: Signal, power: int, positive: bool = False) -> Signal:
        """t, or t² plus a constant, in one layer. Say `positive` if t ≥ (q − 1) / 2: half the neurons then do."""
        rule = power_rule(self.q, power)
        if positive:
            rule = NeuronSum(rule.slopes[::2], rule.shifts[::2], rule.weights[::2])
        arguments = repeated(t, len(rule.slopes)) * np.tile(rule.slopes, len(t)) + np.tile(rule.shifts, len(t))
        return _weighted_sums(self.truncated(arguments), rule.weights)

    def multiply(self, a: Signal, b: Signal, positive: bool = False) -> Signal:
        """a · b, in one layer. Say `positive` if a − |b| ≥ (q − 1) / 2."""
        return (self.power(a + b, 2, positive) - self.power(a - b, 2, positive)) / 4

    def product(self, factors: list[Signal]) -> Signal:
        """The product of p signals of one length, in ⌈log2 p⌉ layers."""
        while len(factors) > 1:
            products = [self.multiply(a, b) for a, b in zip(factors[::2], factors[1::2], strict=False)]
            if len(factors) % 2:
                products.append(self.power(factors[-1], 1))
            factors = products
        return factors[0]

    def truncated_power(self, t: Signal, p: int, bound: float, width: float) -> Signal:
        """t_+^p for |t| ≤ bound. For p < q it is a difference quotient, with its points `width` apart."""
        q = self.q
        if p <= q:
            shifts, weights = central_difference(q - p)
            arguments = repeated(t, len(shifts)) + np.tile(width * shifts, len(t))
            return _weighted_sums(self.truncated(arguments), weights * factorial(p) / factorial(q) / width ** (q - p))
        if p % q == 0 and p >= q * q:
            return self.truncated(self.truncated_power(t, p // q, bound, width))
        # The factors are scaled to size 1, so that none drowns another in the squares of a product.
        plain_factors = [self.power(t / bound, 1)] * (p % q) if p % q else []
        truncated_factors = [self.truncated(t / bound)] * (p // q)
        return self.product(truncated_factors + plain_factors) * bound**p

    def layers_of_power(self, p: int) -> int:
        """The layers that `truncated_power` takes."""
        q = self.q
        if p <= q:
            return 1
        if p % q == 0 and p >= q * q:
            return 1 + self.layers_of_power(p // q)
        return 1 + (p // q + p % q - 1).bit_length()

    def bsplines(self, z: Signal, order: int, count: int, width: float = 1.0) -> Signal:
        """(count,): N_k(z − i) for 0 ≤ i < count, where z has one entry. `width` is that of `truncated_power`."""
        bound = order + self.q / 2
        # Far away the clamp rounds badly. That is harmless once it is in neurons, since then all powers see one value.
        clamped = self.power(self._clamped(z, order, count) / bound, 1) * bound
        from_knots = repeated(clamped, order + 1) - np.tile(np.arange(order + 1), count)
        powers = self.truncated_power(from_knots, order - 1, bound, width)
        _, weights = central_difference(order)
        return _weighted_sums(powers, weights / factorial(order - 1))

    def convenient_order(self, order: int) -> int:
        """An order of at least this one, whose splines need no difference quotient and, if it is near, no product."""
        # The powers of degree q take one layer, and those of degree q² take two.
        if order <= self.q + 1:
            return self.q + 1
        if order == self.q**2:
            return order + 1
        return order

    def _clamped(self, z: Signal, order: int, count: int) -> Signal:
        """(count,), in one layer: z − i where that is in [0, k]. Outside, it levels off within (q − 1) / 2."""
        q = self.q
        knots = np.arange(1 - q, count + order + q - 1)
        powers = self.truncated(repeated(z, len(knots)) - knots)
        # A difference of order q − 1 leaves a ramp with a rounded corner. One ramp less a later one is a clamp.
        _, weights = central_difference(q - 1)
        ramps = sliding_sums(powers, weights / factorial(q))
        starts = np.arange(count)
        return ramps[starts] - ramps[starts + order + q - 1] - (q - 1) / 2


def sigmoidal_network(spline: Spline, rho: SigmoidalLayers) -> tuple[Network, ErrorBudget]:
    """A network that equals the spline on its box but for rounding, and an estimate of that from samples.

    The spline must not be constant, and its order must be at least q + 1.
    """
    coefficients = spline.coefficients
    middle = (coefficients.max() + coefficients.min()) / 2
    spread = np.ptp(coefficients)
    first_count, *other_counts = spline.shape
    # With this added, a value from −½ up is large enough for the `positive` form of a product with a B-spline.
    # The splines along an axis sum to 1, so a lift of the coefficients comes out as the same lift of the result.
    lift = rho.q / 2 + 1

    def passed_on(values: Signal) -> Signal:
        return rho.power(values + lift, 1, positive=True) - lift

    circuit = Circuit(spline.box.dim)
    z = (circuit.inputs - spline.origin) / spline.spacing
    bsplines = stack([rho.bsplines(z[axis], spline.order, count) for axis, count in enumerate(spline.shape)])
    if other_counts:
        # Many sums read each B-spline, which is cheaper from a few neurons than from all its powers.
        bsplines = passed_on(bsplines)

    # The axes are summed out one after another. `total` has an entry for each spline along those that are left.
    scaled_coefficients = (coefficients.reshape(first_count, -1).T - middle) / spread
    total = bsplines[:first_count].mapped(scaled_coefficients) + lift
    bsplines = bsplines[first_count:]
    for count in other_counts:
        later_splines = len(total) // count
        products = rho.multiply(total, repeated(bsplines[:count], later_splines), positive=True)
        total = products.mapped(sparse.hstack([sparse.eye_array(later_splines)] * count))
        bsplines = passed_on(bsplines[count:])
    net = Network(circuit.lowered(middle + spread * (total - lift)).layers)
    return net, rounding_budget(net, spline)


def rounding_budget(net: Network, spline: Spline) -> ErrorBudget:
    """An estimate, from samples, of the largest distance between the network and its spline."""
    low, high = spline.box
    inside = np.random.default_rng(0).uniform(low, high, (_ROUNDING_SAMPLES, spline.box.dim))
    x = np.vstack([low, high, inside])
    rounding = _ROUNDING_SAFETY * float(abs(net(x) - spline.at(x)).max())
    return ErrorBudget.of(ErrorTerm.of("rounding", rounding, proved=False, holds_on="the box"))


def repeated(t: Signal, times: int) -> Signal:
    """Each entry this many times in a row."""
    return t[np.arange(len(t)).repeat(times)]


def _weighted_sums(t: Signal, weights: Floats) -> Signal:
    """The weighted sum of the first len(weights) entries, then that of the next as many, and so on."""
    return t.mapped(sparse.kron(sparse.eye_array(len(t) // len(weights)), weights[None], format="csr"))


def sliding_sums(t: Signal, weights: Floats) -> Signal:
    """Entry i is the weighted sum of len(weights) entries from entry i on."""
    shape = len(t) - len(weights) + 1, len(t)
    return t.mapped(sparse.diags_array(list(weights), offsets=range(len(weights)), shape=shape))
