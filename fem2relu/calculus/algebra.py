"""The arithmetic behind the operators of `Network`. An operand is a network, a number, or a number for each output."""

from functools import lru_cache
from math import inf

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from fem2relu.builders import arithmetic
from fem2relu.builders.circuit import Circuit
from fem2relu.calculus.claims import Claims, sum_roundings
from fem2relu.calculus.conditions import Condition, ConditionData
from fem2relu.calculus.elementary import affine
from fem2relu.calculus.joining import in_a_row
from fem2relu.calculus.operands import Operand, checked_operands, networks_among, output_count, shared_names
from fem2relu.calculus.operations import Joined, linear_combination, maximum
from fem2relu.calculus.output_ranges import loose_inputs
from fem2relu.errors import InputError, LimitError, ToleranceError
from fem2relu.geometry.boxes import Box
from fem2relu.network.network import Network, check_network
from fem2relu.support.arrays import Floats, Ints, power_of_two_above
from fem2relu.support.checks import one_of, positive_number, whole_number
from fem2relu.support.text import rounded_up

# By default a product adds this share to the error that its factors bring along.
_SHARE_OF_FACTORS = 1 / 8
# Powers are taken by squaring, so this takes at most 19 products.
MAX_EXPONENT = 1024
# float64 spans 10^±308. The rest is room for the other factors in a weight.
_LARGEST_SCALE = 1e280
# The inputs of a product may leave its box by this share, which is about the rounding of a compiled network.
_SLACK = 1e-9


def plus(a: Network | ArrayLike, b: Network | ArrayLike) -> Network:
    """a + b."""
    return _signed_sum(a, b, 1.0, "sum")


def minus(a: Network | ArrayLike, b: Network | ArrayLike) -> Network:
    """a − b."""
    return _signed_sum(a, b, -1.0, "difference")


def divided(a: Network | ArrayLike, b: Network | ArrayLike) -> Network:
    """a / b, for numbers b."""
    (dividend, divisor), outputs = checked_operands((a, b), "quotient")
    if isinstance(divisor, Network):
        raise InputError(
            "A network can be divided only by numbers. For 1 / b, compile that function on an interval that holds the "
            "values of b, and apply it by calculus.concatenate."
        )
    with np.errstate(divide="ignore", over="ignore"):
        factors = 1 / divisor
    if not np.isfinite(factors).all():
        raise InputError(f"A network cannot be divided by {abs(divisor).min():g}. Give a number further from zero.")
    return _scaled([dividend, factors], outputs)


def absolute(net: Network) -> Network:
    """|net|, exactly."""
    result = maximum(net, -net).with_info(names=net.names)
    rows = result.info.ranges or ()
    # Its last sum may round to just below zero.
    floor = -(result.error_budget.of_cause("rounding").total if result.error_budget else inf)
    return result.with_info(ranges=tuple(row and (max(row[0], floor), *row[1:]) for row in rows) or None)


def multiply(
    a: Network | ArrayLike, b: Network | ArrayLike, *, tol: float | None = None, activation: str = "relu"
) -> Network:
    """a · b, output by output. The product itself adds an absolute error of at most `tol` to that of its factors.

    By default it adds an eighth of theirs, or only rounding if they are exact. It is scaled by their ranges, and needs
    those to be known. With activation="relu2" it is exact to rounding, for factors of any size.
    """
    is_exact = one_of(activation, "activation", ("relu", "relu2")) == "relu2"
    tol = None if tol is None else positive_number(tol, "tol")
    operands, outputs = checked_operands((a, b), "product")
    nets = networks_among(operands)
    if len(nets) == 1:
        return _scaled(operands, outputs)

    is_square = nets[0] is nets[1]
    joined = Joined.of(nets[:1] if is_square else nets, needs_ranges=True)
    factors = joined.claims
    left = np.arange(outputs) % nets[0].num_outputs
    right = left if is_square else nets[0].num_outputs + np.arange(outputs) % nets[1].num_outputs
    units = _units(factors.ranges.size, left, right, is_exact)
    # Each factor is summed once more, and by that sum's rounding is off its part's.
    terms = np.diff(joined.net.last.rows.indptr)
    claims = _claims_of_product(factors.with_rounding(sum_roundings(terms) * units * 2), left, right)

    scales = units[left] * units[right]
    rounding = 2 * arithmetic.ROUNDING * scales
    levels = None if is_exact else _levels(scales, rounding, claims.total, tol)
    if levels is not None:
        claims = claims.with_error("products", scales * arithmetic.value_error(levels), proved=True)
    if not np.isfinite(factors.ranges.size).all():
        rounding = np.full(outputs, inf)
    claims = claims.with_error("rounding", rounding, proved=False)

    products = _unit_products(tuple(left), tuple(right), None if levels is None else tuple(levels))
    scaled = in_a_row([affine(sparse.diags_array(1 / units)), products, affine(sparse.diags_array(scales))])
    result = joined.followed_by(scaled, "product", claims)
    conditions = result.info.conditions + (() if is_exact else _within_own_box(joined.net))
    return result.with_info(names=shared_names(nets, outputs), conditions=conditions)


def power(net: Network, exponent: float, *, activation: str = "relu") -> Network:
    """net to a whole power, by squaring. Each of its products is one of `multiply`, with the default tolerance."""
    check_network(net, "power")
    is_whole = isinstance(exponent, float) and exponent.is_integer()
    exponent = whole_number(int(exponent) if is_whole else exponent, "The exponent of a network", 0, MAX_EXPONENT)
    one_of(activation, "activation", ("relu", "relu2"))
    if exponent < 2:
        return net if exponent else 0 * net + 1
    root = power(net, exponent // 2, activation=activation)
    square = multiply(root, root, activation=activation)
    return multiply(square, net, activation=activation) if exponent % 2 else square


def _within_own_box(factors: Network) -> tuple[ConditionData, ...]:
    """The condition of a ReLU product whose scales come from a box. Beyond that, its factors may outgrow them."""
    if factors.info.box is None or not len(inputs := loose_inputs(factors)):
        return ()
    low, high = np.transpose(factors.info.box)[:, inputs]
    return (Condition("multiplication", inputs, None, Box(low, high), _SLACK).as_data(),)


def _signed_sum(a: object, b: object, sign: float, job: str) -> Network:
    """a + sign · b."""
    operands, outputs = checked_operands((a, b), job)
    pairs = list(zip(operands, (1.0, sign), strict=True))
    blocks = [_spread(each, np.full(outputs, factor)) for each, factor in pairs if isinstance(each, Network)]
    shift = sum((factor * each for each, factor in pairs if not isinstance(each, Network)), np.zeros(outputs))
    nets = networks_among(operands)
    result = linear_combination(nets, sparse.hstack(blocks, format="csr"), shift, "sum")
    return result.with_info(names=shared_names(nets, outputs))


def _scaled(operands: list[Operand], outputs: int) -> Network:
    """The product of a network and numbers, in either order."""
    net, factors = operands if isinstance(operands[0], Network) else operands[::-1]
    assert isinstance(net, Network) and not isinstance(factors, Network)
    result = linear_combination([net], _spread(net, np.broadcast_to(factors, outputs)), np.zeros(outputs), "multiple")
    return result.with_info(names=shared_names([net], outputs))


def _spread(operand: Operand, factors: Floats) -> sparse.csr_array:
    """(k, the operand's outputs): the matrix that multiplies its outputs, or k copies of its only one, by `factors`."""
    rows = np.arange(len(factors))
    count = output_count(operand)
    return sparse.csr_array((factors, (rows, rows % count)), shape=(len(factors), count))


def _units(sizes: Floats, left: Ints, right: Ints, is_exact: bool) -> Floats:
    """A power of two above each of the `sizes` of the factors, of which left[i] and right[i] make product i."""
    is_known = np.isfinite(sizes)
    if not (is_exact or is_known.all()):
        raise InputError(
            f"The range of factor {1 if not is_known[left].all() else 2} is not known, and a ReLU product is right "
            'only on a range. Use calculus.multiply(a, b, activation="relu2"), which needs none. Or give the factor a '
            'domain, by net.with_info(box=((low, high), ...)), or compile it with norm="max".'
        )
    units = power_of_two_above(np.where(is_known, sizes, 0.5))
    with np.errstate(over="ignore"):
        scales = np.concatenate([units, units[left] * units[right]])
    if not 1 / _LARGEST_SCALE < scales.min() <= scales.max() < _LARGEST_SCALE:
        raise LimitError("The sizes of these factors or of their product leave the range of float64. Scale them.")
    return units


# On a small mesh, writing these layers takes several times as long as all the rest of a product.
@lru_cache(maxsize=32)
def _unit_products(left: tuple[int, ...], right: tuple[int, ...], levels: tuple[int, ...] | None) -> Network:
    """x ↦ x[left] · x[right] on (−1, 1), with these levels for each product. With None they are exact everywhere."""
    x = Circuit(1 + max(*left, *right)).inputs
    # A product reads each factor four times, and that may be a sum over a whole mesh, so it first gets neurons.
    # Within (−1, 1) one is enough. It has no kink at 0, so the gradient is right where a factor vanishes.
    x = x.stored() if levels is None else (x + 1).relu() - 1
    products = arithmetic.multiply(x[list(left)], x[list(right)], levels, signed=True)
    return Network(products.circuit.lowered(products).layers)


def _levels(scales: Floats, rounding: Floats, of_factors: Floats, tol: float | None) -> Ints:
    """(k,): the folds of each product, which has this scale and rounding, and this error from its factors."""
    if tol is None:
        return arithmetic.levels_for(np.maximum(_SHARE_OF_FACTORS * of_factors, rounding) / scales)
    if tol < 2 * rounding.max():
        raise ToleranceError(
            f"Rounding puts this tol out of reach for a product of up to {scales.max():g}. "
            f"The best reachable is tol={rounded_up(2 * rounding.max()):.1e}. Ask for that."
        )
    return arithmetic.levels_for((tol - rounding) / scales)


def _claims_of_product(factors: Claims, left: Ints, right: Ints) -> Claims:
    """Those of the true product of the outputs left[i] and right[i], as the network computes these."""
    if not np.isfinite(factors.ranges.size).all():
        return Claims.none(len(left))
    ranges = factors.ranges.take(left).times(factors.ranges.take(right))
    ranges = ranges._replace(low=np.where(left == right, ranges.low.clip(min=0), ranges.low))
    # With ã = a + δ and b̃ = b + ε, ã b̃ − a b = δ (b̃ − ε/2) + ε (ã − δ/2).
    slopes = factors.ranges.largest + factors.total / 2
    return factors.carried(lambda errors: errors[left] * slopes[right] + errors[right] * slopes[left], ranges)
