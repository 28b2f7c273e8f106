"""Exact tests on the rows and columns of a graph, and changes to them. Here every unit has a row."""

import numpy as np
from scipy import sparse

from fem2relu.network.graph import NeuronRows
from fem2relu.support.arrays import Bools, Floats, Ints, offsets
from fem2relu.support.intrinsics import no_unroll
from fem2relu.support.jit import kernel


def have_same_terms(rows: NeuronRows, first: Ints, second: Ints, sign: float = 1.0) -> Bools:
    """Whether the terms of each unit in `second` are `sign` times those of its partner in `first`, in order."""
    sizes = rows.indptr[first + 1] - rows.indptr[first]
    alike = sizes == rows.indptr[second + 1] - rows.indptr[second]
    own, other = rows.entries(first[alike]), rows.entries(second[alike])
    differs = (rows.indices[own] != rows.indices[other]) | (sign * rows.data[own] != rows.data[other])
    alike[alike] = np.diff(offsets(differs)[offsets(sizes[alike])]) == 0
    return alike


def are_opposite(rows: NeuronRows, first: Ints, second: Ints) -> Bools:
    """Whether the argument of each unit in `second` is minus that of its partner in `first`."""
    return have_same_terms(rows, first, second, -1.0) & (rows.bias[first] == -rows.bias[second])


def are_read_in_ratio(rows: NeuronRows, first: Ints, second: Ints, ratios: Floats) -> Bools:
    """Whether every row's weight on each unit in `second` is its ratio times the weight on its partner in `first`."""
    count = len(first)
    places = np.concatenate([first, second]), np.tile(np.arange(count), 2)
    tests = sparse.csr_array((np.concatenate([ratios, -np.ones(count)]), places), shape=(len(rows.bias), count))
    residuals = rows.matrix(len(rows.bias)) @ tests
    return np.bincount(residuals.indices[residuals.data != 0], minlength=count) == 0


def rewritten(rows: NeuronRows, taken: Ints, factors: Floats, numbers: Ints | None = None) -> NeuronRows:
    """The rows `taken`, with all weights on each unit multiplied by its factor, and left out if that is 0.

    They read the units by their new `numbers`, if any are given.
    """
    room = int(rows.sizes[taken].sum())
    new = NeuronRows(
        np.zeros(len(taken) + 1, np.int32),
        np.empty(room, np.int32),
        np.empty(room),
        rows.bias[taken],
        rows.codes[taken],
    )
    entries = _copy_terms(rows, taken, factors, np.arange(len(factors)) if numbers is None else numbers, new)
    return new._replace(indices=new.indices[:entries], data=new.data[:entries])


def with_arguments(rows: NeuronRows, units: Ints, donors: Ints, codes: Ints, factors: Floats) -> NeuronRows:
    """As `rewritten`, where each of `units` takes its donor's terms and bias, and its activation in `codes`."""
    taken = np.arange(len(rows.bias))
    taken[units] = donors
    changed = rewritten(rows, taken, factors)
    changed.codes[units] = codes
    return changed


def needed_units(rows: NeuronRows, num_outputs: int) -> Bools:
    """(units,): marks the outputs, and all that they depend on."""
    is_needed = np.zeros(len(rows.bias), bool)
    is_needed[len(is_needed) - num_outputs :] = True
    _mark_ancestors(rows.indptr, rows.indices, is_needed)
    return is_needed


@kernel
def _copy_terms(rows: NeuronRows, taken: Ints, factors: Floats, numbers: Ints, new: NeuronRows) -> int:
    """Fill in the terms of `rewritten`, and return their number."""
    count = 0
    for i in range(len(taken)):
        for entry in range(rows.indptr[taken[i]], rows.indptr[taken[i] + 1]):
            no_unroll()
            source = rows.indices[entry]
            new.indices[count] = numbers[source]
            new.data[count] = rows.data[entry] * factors[source]
            count += factors[source] != 0
        new.indptr[i + 1] = count
    return count


@kernel
def _mark_ancestors(indptr: Ints, indices: Ints, is_marked: Bools) -> None:
    """Mark all units that a marked one reads, directly or not."""
    for unit in range(len(is_marked) - 1, -1, -1):
        if is_marked[unit]:
            for entry in range(indptr[unit], indptr[unit + 1]):
                is_marked[indices[entry]] = True
