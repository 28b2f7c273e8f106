"""Monomials as products of their halves, in one tree that shares equal parts, and bounds on their errors.

A ReLU product of N levels is off by 4^−(N + 1) in its value and by 2^−N in each partial derivative, on the unit range.
Each half is scaled to that range. `size_and_rounding` defines the slope.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fem2relu.builders.arithmetic import ROUNDING, slope_error, value_error
from fem2relu.compiler.polynomials.monomials import Monomial, halves, peak_and_slope
from fem2relu.support.arrays import Floats, Ints


class ProductBounds(NamedTuple):
    """Each is (entries,): a bound for each entry of a tree, as the network computes it."""

    #: On the computed value.
    peak: Floats
    #: On its error.
    value_error: Floats
    #: On the slope of its error.
    slope_error: Floats
    #: On its error divided by any one of its factors. The error vanishes with each of them.
    error_over_factor: Floats


class ProductTree:
    """The `wanted` monomials and all their parts, each once. Entry n is entry left[n] times entry right[n].

    The entries are the single factors, and then the products stage by stage. A stage reads only earlier entries.
    For Φ_0² Φ_1 they are [Φ_0, Φ_1, Φ_0 Φ_1, Φ_0² Φ_1], with the stages [[2], [3]] and the roots [3].
    """

    def __init__(self, wanted: Sequence[Monomial], dim: int) -> None:
        stage_of: dict[Monomial, int] = {}
        for monomial in wanted:
            _add_with_parts(monomial, stage_of)
        self.entries = sorted(stage_of, key=stage_of.__getitem__)
        stage_ends = np.cumsum(np.bincount(list(stage_of.values()))).tolist()
        #: The factor that each of the first entries is.
        self.factors = [monomial[0] for monomial in self.entries[: stage_ends[0]]]
        #: The numbers of the entries in each stage of products.
        self.stages: list[Ints] = [np.arange(start, stop) for start, stop in pairwise(stage_ends)]

        number = {monomial: n for n, monomial in enumerate(self.entries)}
        #: (wanted,): the entry of each wanted monomial.
        self.roots = np.array([number[monomial] for monomial in wanted], int)
        #: (entries,): the two halves of each product. A single factor points to itself.
        self.left = np.arange(len(self.entries))
        self.right = np.arange(len(self.entries))
        for n in range(len(self.factors), len(self.entries)):
            left, right = halves(self.entries[n])
            self.left[n], self.right[n] = number[left], number[right]

        #: (entries,): bounds on the value and on the slope of each exact monomial.
        self.peak, self.slope = self._exact_bounds(dim)

    def _exact_bounds(self, dim: int) -> tuple[Floats, Floats]:
        """For each entry, the smaller of its own bounds and of those that follow from its halves."""
        peak, slope = np.array([peak_and_slope(monomial, dim) for monomial in self.entries]).T
        for stage in self.stages:
            left, right = self.left[stage], self.right[stage]
            by_product_rule = slope[left] * peak[right] + peak[left] * slope[right]
            slope[stage] = np.minimum(slope[stage], by_product_rule)
            peak[stage] = np.minimum(peak[stage], peak[left] * peak[right])
        return peak, slope

    def bounds(self, levels: Ints | None) -> ProductBounds:
        """The bounds with `levels` (entries,) for the products, or with exact products if that is None.

        With x̃ and ỹ for the computed halves, the error of an entry is that of multiplying them, plus x̃ỹ − xy.
        """
        count = len(self.entries)
        # The errors of each product alone, on the unit range.
        own_value = np.full(count, ROUNDING)
        own_slope = np.full(count, ROUNDING)
        if levels is not None:
            own_value += value_error(levels)
            own_slope += slope_error(levels)

        peak = self.peak.copy()
        value = np.zeros(count)
        slope = np.zeros(count)
        over_factor = np.zeros(count)
        # A bound on the computed entry divided by any one of its factors.
        peak_over_factor = np.ones(count)
        for stage in self.stages:
            x, y = self.left[stage], self.right[stage]
            # x̃ỹ − xy = (x̃ − x) ỹ + x (ỹ − y).
            value[stage] = own_value[stage] * peak[x] * peak[y] + value[x] * peak[y] + self.peak[x] * value[y]
            peak[stage] = np.minimum(self.peak[stage] + value[stage], peak[x] * peak[y])

            # The errors of the two partial derivatives add up to at most `own_slope`.
            x_slope = self.slope[x] + slope[x]
            y_slope = self.slope[y] + slope[y]
            slope[stage] = own_slope[stage] * np.hypot(x_slope * peak[y], y_slope * peak[x])
            # ∇(x̃ỹ − xy) = ∇(x̃ − x) ỹ + ∇x (ỹ − y), plus the same with x and y swapped.
            slope[stage] += slope[x] * peak[y] + self.slope[x] * value[y]
            slope[stage] += slope[y] * peak[x] + self.slope[y] * value[x]

            # On the unit range, a computed product never exceeds either half.
            peak_over_factor[stage] = np.maximum(peak_over_factor[x] * peak[y], peak_over_factor[y] * peak[x])
            over_factor_of_x = over_factor[x] * self.peak[y] + peak_over_factor[x] * value[y]
            over_factor_of_y = over_factor[y] * self.peak[x] + peak_over_factor[y] * value[x]
            # The product's own error is zero where a half is, and grows from there at the rate `own_slope` at most.
            own_over_factor = own_slope[stage] * peak_over_factor[stage]
            over_factor[stage] = np.maximum(over_factor_of_x, over_factor_of_y) + own_over_factor
        return ProductBounds(peak, value, slope, over_factor)

    def sensitivities(self, root_weights: Floats, *, of_slope: bool) -> Floats:
        """(entries,): to first order, what a unit error in each product adds to Σ root_weights · errors of the roots.

        The errors are those of the values, or with `of_slope` those of the slopes. A single factor gets 0.
        """
        # What the error of each entry is multiplied by, over all its paths to the roots.
        gains = np.bincount(self.roots, root_weights, len(self.entries))
        sensitivities = np.zeros(len(self.entries))
        for stage in reversed(self.stages):
            left, right = self.left[stage], self.right[stage]
            np.add.at(gains, left, gains[stage] * self.peak[right])
            np.add.at(gains, right, gains[stage] * self.peak[left])
            if of_slope:
                scale = np.hypot(self.slope[left] * self.peak[right], self.slope[right] * self.peak[left])
            else:
                scale = self.peak[left] * self.peak[right]
            sensitivities[stage] = gains[stage] * scale
        return sensitivities


def _add_with_parts(monomial: Monomial, stage_of: dict[Monomial, int]) -> int:
    """Enter the monomial in `stage_of`, after all its parts, and return its stage. A single factor has stage 0."""
    if monomial not in stage_of:
        parts = halves(monomial) if len(monomial) > 1 else ()
        stage_of[monomial] = 1 + max((_add_with_parts(half, stage_of) for half in parts), default=-1)
    return stage_of[monomial]
