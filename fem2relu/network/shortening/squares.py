"""Finding the squares of `builders.arithmetic` in the weights, and giving each one neuron.

Level n of a square has the *whole* W = ρ(F), the *upper half* U = ρ(F − ½), and from n = 1 on the *sum* S of the terms
2U/4^n of the earlier levels. The next level has F = 2W − 4U. After N levels, the square is read as

    S + (2W + 4U) / 4^N,    with the neurons of level N − 1.

The two squares of a product may share one sum, which then holds the difference of theirs. That it is never negative
is taken on trust, as the index is. Here neurons are numbered as units.
"""

from typing import NamedTuple

import numpy as np

from fem2relu.network.activations import EVEN_SQUARE, RELU, SQUARE
from fem2relu.network.graph import NeuronRows
from fem2relu.network.shortening.rewriting import (
    are_opposite,
    are_read_in_ratio,
    have_same_terms,
    with_arguments,
)
from fem2relu.support.arrays import Bools, Floats, Ints

_NONE = -1
# The grid of more levels would not fit the digits of a float64.
_MOST_LEVELS = 52


class _FoldChains(NamedTuple):
    """Chains of folds, each as far as some level. All are (chains,)."""

    #: The whole of level 0, whose argument is the number that is squared.
    starts: Ints
    #: The neurons of the level, and its number.
    wholes: Ints
    uppers: Ints
    sums: Ints
    levels: Ints
    #: 1, or −1 if the chain's terms are taken off the sum of another.
    signs: Floats

    def where(self, keep: Bools) -> "_FoldChains":
        numbers = self.starts, self.wholes, self.uppers, self.sums, self.levels
        starts, wholes, uppers, sums, levels = (array[keep] for array in numbers)
        return _FoldChains(starts, wholes, uppers, sums, levels, self.signs[keep])


class _Folds:
    """The neurons that apply ρ to 2W − 4U or to 2W − 4U − ½, and the ways from one level to the next."""

    def __init__(self, rows: NeuronRows) -> None:
        self._rows = rows
        units = len(rows.bias)
        pairs = np.flatnonzero((rows.sizes == 2) & (rows.kinds == RELU))
        first = rows.indptr[pairs]
        of_whole = first + (rows.data[first] != 2)
        of_upper = 2 * first + 1 - of_whole
        is_fold = (rows.data[of_whole] == 2) & (rows.data[of_upper] == -4)
        folds = pairs[is_fold]
        #: For each fold, the whole and the upper half that it reads.
        self._whole_read, self._upper_read = np.full((2, units), _NONE)
        self._whole_read[folds] = rows.indices[of_whole[is_fold]]
        self._upper_read[folds] = rows.indices[of_upper[is_fold]]
        self._wholes = folds[rows.bias[folds] == 0]
        #: For each upper half, the whole and the upper half of the next level.
        self._next_whole, self._next_upper = np.full((2, units), _NONE)
        self._next_whole[self._upper_read[self._wholes]] = self._wholes
        uppers = folds[rows.bias[folds] == -0.5]
        self._next_upper[self._upper_read[uppers]] = uppers

        could_be_sum = (rows.sizes <= 3) & (rows.bias == 0) & (rows.kinds == RELU) & (self._whole_read == _NONE)
        sums = np.flatnonzero(could_be_sum)
        entries = rows.entries(sums)
        #: For each unit, a possible sum that reads it, and the weight of that term.
        self._sum_of = np.full(units, _NONE)
        self._weight_in_sum = np.zeros(units)
        self._sum_of[rows.indices[entries]] = sums.repeat(rows.sizes[sums])
        self._weight_in_sum[rows.indices[entries]] = rows.data[entries]

    def first_level(self) -> _FoldChains:
        """Level 0 of all chains that have a second."""
        rows = self._rows
        uppers = np.unique(self._upper_read[self._wholes])
        uppers = uppers[self._whole_read[uppers] == _NONE]
        wholes = self._whole_read[self._next_whole[uppers]]
        signs = self._weight_in_sum[uppers] / 2
        is_start = have_same_terms(rows, wholes, uppers) & (rows.bias[uppers] == rows.bias[wholes] - 0.5)
        is_start &= (rows.kinds[wholes] == RELU) & (rows.kinds[uppers] == RELU) & (abs(signs) == 1)
        chains = _FoldChains(wholes, wholes, uppers, np.full_like(wholes, _NONE), np.zeros_like(wholes), signs)
        return chains.where(is_start)

    def next_level(self, chains: _FoldChains) -> _FoldChains:
        """Those of the chains that go on, one level further."""
        wholes = self._next_whole[chains.uppers]
        uppers = self._next_upper[chains.uppers]
        sums = self._sum_of[chains.uppers]
        goes_on = (wholes != _NONE) & (uppers != _NONE) & (sums != _NONE) & (chains.levels + 1 < _MOST_LEVELS)
        goes_on &= (self._whole_read[wholes] == chains.wholes) & (self._whole_read[uppers] == chains.wholes)
        goes_on &= self._weight_in_sum[chains.uppers] == chains.signs * 2 * 0.25**chains.levels
        has_sum = chains.levels > 0
        goes_on &= ~has_sum | ((self._sum_of[chains.sums] == sums) & (self._weight_in_sum[chains.sums] == 1))
        further = _FoldChains(chains.starts, wholes, uppers, sums, chains.levels + 1, chains.signs).where(goes_on)

        # A sum has no other terms than these, of one chain that adds to it and at most one that takes away.
        adding = _count_by_sum(further, further.signs > 0)
        taking = _count_by_sum(further, further.signs < 0)
        terms = self._rows.indptr[further.sums + 1] - self._rows.indptr[further.sums]
        return further.where((adding == 1) & (taking <= 1) & (terms == 1 + taking + has_sum[goes_on]))


def with_closed_squares(rows: NeuronRows, liveness: Floats) -> NeuronRows:
    """The rows in which the last whole of each square is that square, and nothing reads the rest of its chain.

    `liveness`, (units,), is equal for neurons that are live in the same places.
    """
    folds = _Folds(rows)
    levels = [folds.next_level(folds.first_level())]
    while len(levels[-1].starts):
        levels.append(folds.next_level(levels[-1]))
    chains = _FoldChains(*map(np.concatenate, zip(*levels, strict=True)))
    if not len(chains.starts):
        return rows

    scales = 4.0 ** (chains.levels + 1)
    ratios = np.outer([2, 4], chains.signs / scales).ravel()
    in_ratio = are_read_in_ratio(rows, np.tile(chains.sums, 2), np.append(chains.wholes, chains.uppers), ratios)
    ends_here = in_ratio.reshape(2, -1).all(axis=0)
    ends_here &= liveness[chains.starts] == liveness[chains.wholes]
    ends_here = _count_by_sum(chains, ~ends_here) == 0
    ends = chains.where(ends_here)

    factors = np.ones(len(rows.bias))
    factors[ends.wholes] = scales[ends_here] / 2
    factors[ends.uppers] = 0
    factors[ends.sums] = 0
    codes = np.column_stack([np.full(len(ends.levels), SQUARE), ends.levels + 1])
    return with_arguments(rows, ends.wholes, ends.starts, codes, factors)


def with_direct_squares(rows: NeuronRows, liveness: Floats) -> NeuronRows:
    """The rows in which a square of ρ(z), or of |z| = ρ(z) + ρ(−z), reads z itself."""
    squares = np.flatnonzero((rows.kinds == SQUARE) & (rows.bias == 0) & (rows.sizes > 0) & (rows.sizes <= 2))
    first = rows.indptr[squares]
    last = rows.indptr[squares + 1] - 1
    is_direct = np.ones(len(squares), bool)
    for entries in (first, last):
        halves = rows.indices[entries]
        is_direct &= (rows.data[entries] == 1) & (rows.kinds[halves] == RELU) & (liveness[halves] == liveness[squares])
    is_even = first != last
    is_direct &= ~is_even | are_opposite(rows, rows.indices[first], rows.indices[last])
    codes = np.column_stack([np.where(is_even, EVEN_SQUARE, SQUARE), rows.codes[squares, 1]])
    if not is_direct.any():
        return rows
    donors = rows.indices[first[is_direct]]
    return with_arguments(rows, squares[is_direct], donors, codes[is_direct], np.ones(len(rows.bias)))


def _count_by_sum(chains: _FoldChains, is_counted: Bools) -> Ints:
    """(chains,): how many of the marked chains have the same sum as each."""
    _, places = np.unique(chains.sums, return_inverse=True)
    return np.bincount(places[is_counted], minlength=len(places))[places]
