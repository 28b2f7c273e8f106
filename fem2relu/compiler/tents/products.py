"""The monomials of the local coordinates. Tents of one colour never meet, so they share one network for them."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fem2relu.builders.arithmetic import ROUNDING, levels_for, multiply, value_error
from fem2relu.builders.circuit import Signal, stack
from fem2relu.compiler.tents.fitting import TentPolynomials
from fem2relu.compiler.tents.least_squares import monomial_exponents, monomial_rows
from fem2relu.support.arrays import Floats, Ints


class MonomialPlan(NamedTuple):
    """Which monomials each colour computes, and how exactly. Each is the product of two of about half its degree."""

    dim: int
    #: (colours, monomials): the levels of each product, or 0 if it is not needed.
    levels: Ints
    #: (colours, monomials): a bound on each one's error.
    errors: Floats
    #: Whether the products are exact, by ρ² neurons.
    is_exact: bool

    @classmethod
    def of(cls, polynomials: Sequence[TentPolynomials], colours: Ints, dim: int, is_exact: bool) -> "MonomialPlan":
        """The plan with which no polynomial passes its `product_errors`. `colours` has one for each tent."""
        degrees = monomial_exponents(dim).sum(axis=1)
        left, right = _halves(dim)
        # The terms of a polynomial share its error evenly, and so do the products within a term.
        inverse_errors = np.zeros((colours.max() + 1, len(degrees)))
        for each in polynomials:
            terms = np.diff(each.higher.indptr)
            shares = (terms / np.where(terms > 0, each.product_errors, 1.0)).repeat(terms)
            places = colours[each.tents].repeat(terms).astype(np.int64) * len(degrees) + each.higher.indices
            np.maximum.at(inverse_errors.reshape(-1), places, abs(each.higher.data) * shares)
        inverse_errors *= np.maximum(degrees - 1, 0)
        products = np.flatnonzero(degrees > 1)
        for row in products[::-1]:
            for half in (left[row], right[row]):
                inverse_errors[:, half] = np.maximum(inverse_errors[:, half], inverse_errors[:, row])

        is_needed = (inverse_errors > 0) & (degrees > 1)
        levels = is_needed * levels_for(1 / np.where(is_needed, inverse_errors, 1.0))
        errors = is_needed * (ROUNDING + (not is_exact) * value_error(levels))
        for row in products:
            errors[:, row] += errors[:, left[row]] + errors[:, right[row]]
        return cls(dim, levels, errors, is_exact)

    def by_colour(self, polynomials: TentPolynomials, colours: Ints) -> sparse.csr_array:
        """(n, colours × monomials): the higher terms of the polynomials, each in the columns of its own colour."""
        higher = polynomials.higher
        first_columns = colours[polynomials.tents].repeat(np.diff(higher.indptr)) * higher.shape[1]
        shape = higher.shape[0], self.levels.size
        return sparse.csr_array((higher.data, first_columns + higher.indices, higher.indptr), shape)

    def build(self, coordinates: Signal, tags: Ints) -> Signal:
        """(colours × monomials,): those above degree 1 that are needed, each from a single neuron.

        `coordinates`, (colours × m,), lie in [−1, 1], and `tags` has one for each colour.
        """
        num_colours, count = self.levels.shape
        degrees = monomial_exponents(self.dim).sum(axis=1)
        left, right = _halves(self.dim)
        known = coordinates
        places = np.full((num_colours, count), -1)
        places[:, 1 : self.dim + 1] = np.arange(len(coordinates)).reshape(num_colours, self.dim)
        for stage in range(int(degrees[self.levels.any(axis=0)].max() - 1).bit_length()):
            colours, rows = np.nonzero(self.levels * (degrees > 2**stage) * (degrees <= 2 ** (stage + 1)))
            levels = None if self.is_exact else self.levels[colours, rows]
            factor = known[places[colours, left[rows]]].tagged(tags[colours])
            products = multiply(factor, known[places[colours, right[rows]]], levels, signed=True)
            places[colours, rows] = len(known) + np.arange(len(rows))
            known = stack([known, products])
        needed = np.flatnonzero(self.levels)
        # A value of either sign is held in two neurons, which would double the weights of every polynomial.
        shifted = (known[places.ravel()[needed]].tagged(tags[needed // count]) + 1).relu() - 1
        scatter = sparse.csr_array((np.ones(len(needed)), (needed, np.arange(len(needed)))), (places.size, len(needed)))
        return shifted.mapped(scatter)


@cache
def _halves(dim: int) -> tuple[Ints, Ints]:
    """(monomials,) twice: two monomials whose product each is, and whose degrees differ by at most 1."""
    exponents = monomial_exponents(dim)
    is_odd = exponents % 2
    left = exponents // 2 + is_odd * (np.cumsum(is_odd, axis=1) % 2)
    return monomial_rows(left), monomial_rows(exponents - left)
