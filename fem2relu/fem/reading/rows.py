"""Finding equal rows among millions, where few are equal."""

import numpy as np

from fem2relu.arrays import Ints


def first_equal(sets: Ints) -> Ints:
    """For each row of node numbers, the first row with the same numbers in any order."""
    first = np.arange(len(sets))
    codes = np.random.default_rng(0).integers(2**63, size=sets.max(initial=0) + 1, dtype=np.uint64)
    sums = sum(codes[column] for column in sets.T)
    ordered = np.sort(sums)
    if (ordered[1:] != ordered[:-1]).all():
        return first
    order = np.argsort(sums, kind="stable")
    leaders = order[np.maximum.accumulate(np.r_[False, ordered[1:] != ordered[:-1]] * first)]
    rows, leaders = order[leaders != order], leaders[leaders != order]
    equal = (np.sort(sets[rows], axis=1) == np.sort(sets[leaders], axis=1)).all(axis=1)
    first[rows[equal]] = leaders[equal]
    return first
