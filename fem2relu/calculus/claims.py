"""What is known of a network's outputs, their errors and their ranges, and the rules that carry that through.

A result stands for the same operation on the functions that its parts stand for. Its claims hold where all of theirs
do. Each term of their error budgets keeps its name, and stays proved or estimated.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fem2relu.calculus.output_ranges import Ranges, input_box, ranges_in
from fem2relu.geometry.boxes import Box
from fem2relu.network.activations import parse_activation
from fem2relu.network.error_budget import ErrorBudget, ErrorTerm
from fem2relu.network.network import Network
from fem2relu.support.arrays import EPS, Floats, Ints, offsets

_NORMS = ("max", "l2", "h1")
# The sigmoids that carry a value are near ½, and their weights add up to 2^17 times its size.
_SIGMOID_GAIN = 2.0**17


class Cause(NamedTuple):
    """An `ErrorTerm` without its sizes. Terms of one cause are added up."""

    name: str
    proved: bool
    holds_on: str


@dataclass(frozen=True)
class Claims:
    """The errors and the ranges of k outputs."""

    #: (k,) for each cause, or None if there is no bound.
    errors: dict[Cause, Floats] | None
    ranges: Ranges
    norm: str = "max"
    #: Whether the outputs are their own formulas, with no field behind them. Then no rounding is counted.
    is_formula: bool = False
    #: The most that the error in `norm` can be for an error of 1 at each point.
    measure: float = 1.0

    @classmethod
    def of(cls, net: Network, box: Box) -> "Claims":
        """Those of a network that is used in `box`."""
        budget = net.error_budget
        if budget is None:
            return cls(None, ranges_in(net, box))
        errors: dict[Cause, Floats] = {}
        for term in budget.terms:
            cause = Cause(term.name, term.proved, term.holds_on)
            errors[cause] = errors.get(cause, np.zeros(net.num_outputs)) + term.sizes
        measure = 1.0 if budget.norm == "max" else float(np.sqrt(box.sides.prod()))
        return cls(errors, ranges_in(net, box), budget.norm, is_formula(net), measure)

    @classmethod
    def none(cls, outputs: int) -> "Claims":
        """No bound and no ranges."""
        return cls(None, Ranges.unknown(outputs))

    @classmethod
    def side_by_side(
        cls, parts: Sequence[Network], whole: Network, first_inputs: Ints, *, needs_ranges: bool = False
    ) -> "Claims":
        """Those of the outputs of all parts, end to end. Part n reads the inputs of `whole` from first_inputs[n] on."""
        outputs = offsets([net.num_outputs for net in parts])
        if not (needs_ranges or any(map(has_claims, parts))):
            # Their ranges can as well be found from the weights of the whole, once they are needed.
            is_exact = all(map(is_formula, parts))
            return cls({} if is_exact else None, Ranges.unknown(outputs[-1]), is_formula=is_exact)

        box = input_box(whole)
        own_inputs = (slice(first, first + net.num_inputs) for net, first in zip(parts, first_inputs, strict=True))
        boxes = [Box(box.low[inputs], box.high[inputs]) for inputs in own_inputs]
        each = [cls.of(net, own) for net, own in zip(parts, boxes, strict=True)]
        ranges = Ranges.stacked([claims.ranges for claims in each])
        if whole.index is None and any(net.index for net in parts):
            # The ranges hold on meshes that the whole no longer knows.
            ranges = ranges._replace(low=-ranges.size, high=ranges.size)
        norms = {claims.norm for claims in each if not claims.is_formula}
        # An integral over one part's inputs says nothing of one over those of the whole.
        is_spread = norms - {"max"} and any(net.num_inputs < whole.num_inputs for net in parts)
        if any(claims.errors is None for claims in each) or len(norms) > 1 or is_spread:
            return cls(None, ranges)

        errors: dict[Cause, Floats] = {}
        for claims, start, stop in zip(each, outputs, outputs[1:], strict=False):
            for cause, sizes in (claims.errors or {}).items():
                if cause not in errors:
                    errors[cause] = np.zeros(outputs[-1])
                errors[cause][start:stop] = sizes
        measure = max(claims.measure for claims in each if not claims.is_formula) if norms else 1.0
        return cls(errors, ranges, norms.pop() if norms else "max", measure=measure)._padded(parts)

    @property
    def total(self) -> Floats:
        """(k,): the sum of the errors of each output."""
        return sum((self.errors or {}).values(), np.zeros(len(self.ranges.size)))

    def beside(self, numbers: Ranges) -> "Claims":
        """These outputs, followed by numbers, which have no error."""
        ranges = Ranges.stacked([self.ranges, numbers])
        return self.carried(lambda errors: np.append(errors, 0 * numbers.size), ranges, _NORMS)

    def carried(self, rule: Callable[[Floats], Floats], ranges: Ranges, norms: Sequence[str] = ("max",)) -> "Claims":
        """The claims of new outputs with these `ranges`. The `rule` gives their errors, if those are in `norms`."""
        if self.errors is None or self.norm not in norms:
            return Claims(None, ranges)
        return replace(self, errors={cause: rule(sizes) for cause, sizes in self.errors.items()}, ranges=ranges)

    def with_error(self, name: str, sizes: Floats, *, proved: bool) -> "Claims":
        """The same with a further error at each point, (k,), which also widens the ranges."""
        ranges = self.ranges.widened(sizes)
        if self.errors is None:
            return Claims(None, ranges)
        # The longest description is that of the smallest set, as a rule: "the mesh, outside bands".
        holds_on = max((cause.holds_on for cause in self.errors), key=len, default="the box")
        cause = Cause(name, proved, holds_on)
        errors = {**self.errors, cause: self.errors.get(cause, 0.0) + self.measure * sizes}
        return replace(self, errors=errors, ranges=ranges, is_formula=False)

    def with_rounding(self, sizes: Floats) -> "Claims":
        """The same with a further estimate of rounding, (k,)."""
        if self.is_formula:
            return replace(self, ranges=self.ranges.widened(sizes))
        if self.norm != "max":
            # Such a bound gives no range. It lies far above the rounding of the values that it belongs to.
            sizes = np.where(np.isfinite(sizes), sizes, 0.0)
        return self.with_error("rounding", sizes, proved=False)

    def mapped(self, weight: sparse.csr_array, bias: Floats, roundings: Floats | float) -> "Claims":
        """Those of weight @ outputs + bias. Its sums are off by `roundings` times the size of their terms."""
        ranges = self.ranges.mapped(weight, bias)
        sizes = abs(weight)
        moved = self.carried(lambda errors: sizes @ errors, ranges, _NORMS)
        return moved.with_rounding(roundings * np.where((roundings > 0) & (self.norm == "max"), ranges.size, abs(bias)))

    def extreme(self, terms: int, sign: float, roundings: Floats | float) -> "Claims":
        """Those of sign · min(sign · outputs), over `terms` vectors of outputs that are given end to end.

        It moves no further than the term that moves most. Its sums round as in `mapped`.
        """
        low, high, size = (array.reshape(terms, -1) for array in self.ranges)
        pick = np.min if sign > 0 else np.max
        ranges = Ranges(pick(low, axis=0), pick(high, axis=0), size.max(axis=0))
        over_terms = np.max if self.norm == "max" else np.sum
        moved = self.carried(lambda errors: over_terms(errors.reshape(terms, -1), axis=0), ranges, ("max", "l2"))
        return moved.with_rounding(roundings * ranges.size)

    def put_on(self, net: Network) -> Network:
        """`net` with these claims. An error that is not finite leaves it with no bound."""
        budget = None
        if self.errors is not None and np.isfinite(self.total).all():
            terms = (
                ErrorTerm.of(cause.name, sizes, proved=cause.proved, holds_on=cause.holds_on)
                for cause, sizes in self.errors.items()
            )
            budget = ErrorBudget.of(*terms, norm=self.norm)
        return net.with_info(error_budget=budget, ranges=self.ranges.as_data(), derived=True)

    def _padded(self, parts: Sequence[Network]) -> "Claims":
        """The claims once the values have passed through each other's layers, which rounds unless those are ReLUs."""
        sequences = {net.hidden.activations for net in parts}
        others = [[name for name in names if name not in ("relu", "identity")] for names in sequences]
        gain = sum(_carrying_gain(name) for names in others for name in names)
        if len(sequences) == 1 or not gain or self.errors is None:
            return self
        claims = self
        if sum(map(bool, others)) > 1:
            # Then inputs pass through such layers too, and the networks magnify that as they do their own rounding.
            errors = {cause: sizes * (gain if cause.name == "rounding" else 1) for cause, sizes in self.errors.items()}
            claims = replace(self, errors=errors)
        return claims.with_rounding(2 * gain * EPS * self.ranges.size)


def _carrying_gain(activation: str) -> float:
    """The size of the terms that carry a value through a layer, over its own: about 4^q at order q."""
    return _SIGMOID_GAIN if activation == "sigmoid" else 4.0 ** parse_activation(activation).order


def is_formula(net: Network) -> bool:
    """Whether the network is exactly the function that it stands for."""
    return net.error_budget is not None and not net.error_budget.terms


def has_claims(net: Network) -> bool:
    """Whether something is known of the network that its weights alone do not show."""
    return bool(net.index or net.info.ranges or (net.error_budget and net.error_budget.terms))


def sum_roundings(terms: Ints | int, dtype: str = "float64") -> Floats:
    """An estimate of how far sums of this many `terms` are off, as a share of their size. Roundings add at random."""
    return 2 * (1 + np.sqrt(terms)) * np.finfo(dtype).eps.item()
