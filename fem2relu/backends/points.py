"""A network's values, and which points it contains, in array operations and at points that need not be finite."""

from collections.abc import Callable, Sequence
from functools import reduce
from math import inf
from operator import and_

from fem2relu.backends.containment import InsideTables, contains, outline_of
from fem2relu.network.network import Network
from fem2relu.network.plan.location import locator_of
from fem2relu.network.plan.operations import Array, Operations
from fem2relu.network.plan.tables import EvaluationPlan


def skips_neurons(net: Network) -> bool:
    """Whether the network's index saves work. That of an MLP only holds its mesh."""
    return net.index is not None and not net.info.dense


def at_any_points(ops: Operations, function: Callable[[Array], Array], x: Array) -> Array:
    """(n, k): function(x), which takes finite points (n, d), with NaN at the others. So are its derivatives there."""
    return function(_made_finite(ops, x)) * (1.0 + _zero_or_nan(ops, x))[:, None]


def outlines_of(net: Network, plan: EvaluationPlan | None, coarsest: float) -> tuple[InsideTables, ...]:
    """The tables of `contains_in_all`, for precisions up to `coarsest`. They share the arrays of a `plan`."""
    locators = [chart.locator for chart in plan.charts] if plan else map(locator_of, net.charts)
    return tuple(outline_of(chart, locator, coarsest) for chart, locator in zip(net.charts, locators, strict=True))


def contains_in_all(ops: Operations, outlines: Sequence[InsideTables], x: Array, precision: float) -> Array:
    """(n,): what `net.contains` gives at the points x, (n, d), if they have this precision."""
    is_finite = _zero_or_nan(ops, x) < 1.0
    x = _made_finite(ops, x)
    return reduce(and_, (contains(ops, outline, x, precision) for outline in outlines), is_finite)


def _made_finite(ops: Operations, x: Array) -> Array:
    """x with 0 for each entry that is not finite."""
    return ops.where(ops.apply("abs", x) < inf, x, 0.0)


def _zero_or_nan(ops: Operations, x: Array) -> Array:
    """(n,): 0 for each of the points x, (n, d), that is finite, and NaN for the others."""
    return ops.reduce("sum", 0.0 * ops.transpose(ops.detached(x)), 0)
