"""Exact tests on the rows and columns of a graph, and changes to them. Here every unit has a row."""

import numpy as np
from scipy import sparse

from fem2relu.network.graph import NeuronRows
from fem2relu.support.arrays import Bools, Floats, Ints, offsets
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


def with_arguments(rows: NeuronRows, units: Ints, donors: Ints, codes: Ints) -> NeuronRows:
    """The rows in which each of `units` has the terms and the bias of its donor, and the activation in `codes`."""
    if not len(units):
        return rows
    taken = np.arange(len(rows.bias))
    taken[units] = donors
    changed = rows.take(taken)
    changed.codes[units] = codes
    return changed


def with_factors(rows: NeuronRows, factors: Floats) -> NeuronRows:
    """The rows with all weights on each unit multiplied by its factor. The terms with the factor 0 are left out."""
    of_terms = factors[rows.indices]
    kept = of_terms != 0
    indptr = offsets(kept)[rows.indptr].astype(np.int32)
    return rows._replace(indptr=indptr, indices=rows.indices[kept], data=(rows.data * of_terms)[kept])


def needed_units(rows: NeuronRows, num_outputs: int) -> Bools:
    """(units,): marks the outputs, and all that they depend on."""
    is_needed = np.zeros(len(rows.bias), bool)
    is_needed[len(is_needed) - num_outputs :] = True
    _mark_ancestors(rows.indptr, rows.indices, is_needed)
    return is_needed


@kernel
def _mark_ancestors(indptr: Ints, indices: Ints, is_marked: Bools) -> None:
    """Mark all units that a marked one reads, directly or not."""
    for unit in range(len(is_marked) - 1, -1, -1):
        if is_marked[unit]:
            for entry in range(indptr[unit], indptr[unit + 1]):
                is_marked[indices[entry]] = True
