"""Monomials of the colour sums Φ: their factors, how each splits in two, and bounds on their values and slopes.

Nothing here depends on the mesh. `size_and_rounding` defines the slope.
"""

from collections.abc import Sequence
from functools import cache
from itertools import permutations
from math import factorial, prod, sqrt
from typing import NamedTuple

from fem2relu.compiler.polynomials.colouring import Colours


class MonomialFactor(NamedTuple):
    """A colour sum, or one result of a comparison in the search for the least of several.

    With the colours (a,) it is Φ_a. With (a, ..., b, c) it is the larger of min(Φ_a, ..., Φ_b) and Φ_c, or with `least`
    the smaller. A comparison keeps the product of its two inputs, so for instance

        Φ_0 Φ_1 Φ_2 = larger(0, 1) · larger(0, 1, 2) · least(0, 1, 2).
    """

    colours: Colours
    least: bool = False


#: The factors, with repeats: first the colour sums in rising order, then any larger ones, then any least one.
Monomial = tuple[MonomialFactor, ...]


def plain_monomial(colours: Colours, exponents: Sequence[int]) -> Monomial:
    """Π_a Φ_colours[a] ^ exponents[a]."""
    return sum((_power(colour, exponent) for colour, exponent in zip(colours, exponents, strict=True)), ())


@cache
def _power(colour: int, exponent: int) -> Monomial:
    return (MonomialFactor((colour,)),) * exponent


def monomial_with_least(colours: Colours, exponents: Sequence[int]) -> Monomial:
    """The same function, with one of each Φ rewritten so that the least of them is a factor. No exponent may be 0."""
    rest = plain_monomial(colours, [exponent - 1 for exponent in exponents])
    return (*rest, *larger_factors(colours), MonomialFactor(colours, least=True))


def larger_factors(colours: Colours) -> Monomial:
    """The factors that at each point equal all Φ of these colours but the least, in some order."""
    return tuple(MonomialFactor(colours[:count]) for count in range(2, len(colours) + 1))


def colours_of(monomial: Monomial) -> Colours:
    """All colours that the monomial depends on."""
    return tuple(sorted({colour for factor in monomial for colour in factor.colours}))


def halves(monomial: Monomial) -> tuple[Monomial, Monomial]:
    """The two monomials that are multiplied to give this one, which has at least two factors.

    A least factor is the first half alone, so that coefficients can be put on it. Otherwise the halves take every other
    factor. They then have nearly equal exponents, and peak where the monomial does. So when each is scaled by its
    maximum, their product loses little accuracy, whatever the degree.
    """
    if monomial[-1].least:
        return monomial[-1:], monomial[:-1]
    return monomial[::2], monomial[1::2]


def peak_and_slope(monomial: Monomial, dim: int) -> tuple[float, float]:
    """Bounds on the monomial's value and on its slope, in any cell of dimension `dim`."""
    if len(monomial) == 1:
        (factor,) = monomial
        # The Φ sum to at most 1, so the least of k is at most 1/k.
        peak = 1 / len(factor.colours) if factor.least else 1.0
        # At each point the factor is one barycentric coordinate, and this is the length of its gradient in their plane.
        return peak, sqrt(dim / (dim + 1))

    # The bounds depend only on the order of the colours. Numbered from 0, many monomials share them.
    fixed = [factor.colours[0] for factor in monomial if len(factor.colours) == 1]
    comparisons = monomial[len(fixed) :]
    colours = tuple(sorted({*fixed, *colours_of(comparisons)}))
    exponents = tuple(fixed.count(colour) for colour in colours)
    return _bounds_of_forms(exponents, _renumbered(comparisons, colours), dim)


@cache
def _renumbered(factors: Monomial, colours: Colours) -> Monomial:
    """The factors with each colour replaced by its place in `colours`."""
    return tuple(factor._replace(colours=tuple(map(colours.index, factor.colours))) for factor in factors)


@cache
def _bounds_of_forms(fixed_exponents: tuple[int, ...], comparisons: Monomial, dim: int) -> tuple[float, float]:
    """`peak_and_slope` for Π_a Φ_a ^ fixed_exponents[a] times the `comparisons`."""
    # Wherever the Φ keep their order, the monomial is a plain one. The bounds cover each plain form that it takes.
    forms = {
        tuple(exponent + outcome.count(colour) for colour, exponent in enumerate(fixed_exponents))
        for outcome in _outcomes(comparisons)
    }
    form_exponents = [tuple(sorted(filter(None, form))) for form in forms]
    peak = max(map(_plain_peak, form_exponents))
    squared_slope = sum(_plain_squared_slope(exponents, dim) for exponents in form_exponents)
    return peak, sqrt(squared_slope)


@cache
def _outcomes(comparisons: Monomial) -> set[tuple[int, ...]]:
    """For each order of the Φ by size, the colour of the Φ that each of these factors then equals."""

    def outcome(factor: MonomialFactor, rising: tuple[int, ...]) -> int:
        least_so_far = min(factor.colours[:-1], key=rising.index)
        smaller, larger = sorted([least_so_far, factor.colours[-1]], key=rising.index)
        return smaller if factor.least else larger

    orders = permutations({colour for factor in comparisons for colour in factor.colours})
    return {tuple(outcome(factor, rising) for factor in comparisons) for rising in orders}


@cache
def _plain_peak(exponents: tuple[int, ...]) -> float:
    """The maximum of λ^α on a simplex, which it takes at λ = α/|α|."""
    degree = sum(exponents)
    return prod((exponent / degree) ** exponent for exponent in exponents)


@cache
def _plain_squared_slope(exponents: tuple[int, ...], dim: int) -> float:
    """The mean of Σ_a (∂_a λ^α)² − (Σ_a ∂_a λ^α)²/(d + 1) over a simplex. The second term removes the normal part.

    The mean of λ^γ is d! γ!/(|γ| + d)!. So that of ∂_a λ^α · ∂_b λ^α is d! (2α)!/(2|α| − 2 + d)! times 1/4 where a ≠ b,
    and times α_a/(4α_a − 2) where a = b.
    """
    degree = sum(exponents)
    count = len(exponents)
    common = prod(factorial(2 * exponent) for exponent in exponents) * factorial(dim) / factorial(2 * degree - 2 + dim)
    diagonal = sum(exponent / (4 * exponent - 2) for exponent in exponents)
    off_diagonal = count * (count - 1) / 4
    return common * (diagonal - (diagonal + off_diagonal) / (dim + 1))
