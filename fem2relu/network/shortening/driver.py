"""The steps of shortening a graph, and its index afterwards."""

import numpy as np

from fem2relu.network.activations import EVEN_SQUARE, IDENTITY, POWER, RELU, SQUARE
from fem2relu.network.graph import NeuronGraph, NeuronRows
from fem2relu.network.shortening.rewriting import are_opposite, are_read_in_ratio, needed_units, rewritten
from fem2relu.network.shortening.squares import with_closed_squares, with_direct_squares
from fem2relu.support.arrays import Bools, Floats, Ints
from fem2relu.support.ragged import Ragged

_NEVER_NEGATIVE = (RELU, POWER, SQUARE, EVEN_SQUARE)


def shortened(
    graph: NeuronGraph, blocks: Ragged, *, squares: bool = True, closed: Ints | None = None
) -> tuple[NeuronGraph, Ragged]:
    """The shorter graph, and the same `blocks` of the index in its numbering. Neurons in no block are left out.

    Without `squares`, it rounds exactly as the given graph does. In the blocks with the numbers `closed`, a neuron
    that repeats one from outside them is kept.
    """
    units = graph.inputs + graph.num_neurons + graph.num_outputs
    blocks = blocks.shifted(graph.inputs)
    # A sum of random numbers that is equal only for neurons that are in the same blocks. It is 0 for those in none.
    liveness = np.bincount(blocks.items, _random_numbers(blocks.length).repeat(blocks.sizes), units).astype(float)
    rows = graph.rows_by_unit()
    if not liveness[graph.inputs : units - graph.num_outputs].all():
        is_listed = liveness > 0
        is_listed[: graph.inputs] = is_listed[units - graph.num_outputs :] = True
        rows, blocks = _only(rows, blocks, is_listed)
        liveness = liveness[is_listed]

    if squares:
        rows = with_closed_squares(rows, liveness)
    rows = with_direct_squares(_skipping_copies(rows, blocks, closed), liveness)
    is_needed = _with_inputs(needed_units(rows, graph.num_outputs), graph.inputs)
    rows, blocks = _only(rows, blocks, is_needed)
    rows, blocks = _with_pairs_joined(rows, blocks, liveness[is_needed])
    rows = _skipping_copies(rows, blocks, closed)
    rows, blocks = _only(rows, blocks, _with_inputs(needed_units(rows, graph.num_outputs), graph.inputs))

    first_output = len(rows.bias) - graph.num_outputs
    short = NeuronGraph(
        graph.inputs, rows.between(graph.inputs, first_output), rows.between(first_output, len(rows.bias))
    )
    return short, blocks.shifted(-graph.inputs)


def _skipping_copies(rows: NeuronRows, blocks: Ragged, closed: Ints | None) -> NeuronRows:
    """The rows that read, in place of each neuron that only repeats another, the one that it repeats."""
    singles = np.flatnonzero((rows.sizes == 1) & (rows.bias == 0))
    entries = rows.indptr[singles]
    sources = rows.indices[entries]
    kinds = rows.kinds[singles]
    passes = (kinds == IDENTITY) | ((kinds == RELU) & np.isin(rows.kinds[sources], _NEVER_NEGATIVE))
    is_copy = passes & (rows.data[entries] == 1)
    if closed is not None:
        is_inside = np.bincount(blocks.take(closed).items, minlength=len(rows.bias)) > 0
        is_copy &= is_inside[sources] | ~is_inside[singles]
    if not is_copy.any():
        return rows
    copies = singles[is_copy]
    originals = np.arange(len(rows.bias), dtype=np.int32)
    originals[copies] = sources[is_copy]
    while len(copies := copies[originals[copies] != originals[originals[copies]]]):
        originals[copies] = originals[originals[copies]]
    return rows._replace(indices=originals[rows.indices])


def _with_pairs_joined(rows: NeuronRows, blocks: Ragged, liveness: Floats) -> tuple[NeuronRows, Ragged]:
    """Where only the difference of ρ(z) and ρ(−z) is read, the first of them becomes z, and nothing reads the other."""
    units = len(rows.bias)
    matrix = rows.matrix(units)
    random = _random_numbers(units)
    # Such a pair has opposite rows and opposite columns, so sorting by any odd function of those brings it together.
    marks = abs(matrix @ random + rows.bias) * abs(random @ matrix)
    rectifiers = np.flatnonzero(rows.kinds == RELU)
    in_order = rectifiers[np.argsort(marks[rectifiers])]
    places = np.flatnonzero(np.diff(marks[in_order]) == 0)
    places = places[are_opposite(rows, in_order[places], in_order[places + 1])]
    places = places[np.diff(places, prepend=-2) > 1]
    first, second = np.sort([in_order[places], in_order[places + 1]], axis=0)
    is_pair = are_read_in_ratio(rows, first, second, -np.ones(len(first)))
    first, second = first[is_pair], second[is_pair]
    if not len(first):
        return rows, blocks

    if (liveness[first] != liveness[second]).any():
        joined = np.arange(units, dtype=np.int32)
        joined[second] = first
        blocks = Ragged(blocks.starts, joined[blocks.items]).as_sets(units)
    factors = np.ones(units)
    factors[second] = 0
    rows = rewritten(rows, np.arange(units), factors)
    rows.codes[first, 0] = IDENTITY
    return rows, blocks


def _only(rows: NeuronRows, blocks: Ragged, is_kept: Bools) -> tuple[NeuronRows, Ragged]:
    """The rows and the blocks of only the marked units, numbered anew. The others count as zero."""
    if is_kept.all():
        return rows, blocks
    numbers = np.cumsum(is_kept) - 1
    blocks = blocks.where(is_kept[blocks.items])
    kept = rewritten(rows, np.flatnonzero(is_kept), is_kept.astype(float), numbers)
    return kept, Ragged(blocks.starts, numbers.astype(np.int32)[blocks.items])


def _with_inputs(is_kept: Bools, inputs: int) -> Bools:
    """The same marks, with those of the inputs set."""
    is_kept[:inputs] = True
    return is_kept


def _random_numbers(count: int) -> Floats:
    """Seeded numbers between 1 and 2."""
    return 1 + np.random.default_rng(0).random(count)
