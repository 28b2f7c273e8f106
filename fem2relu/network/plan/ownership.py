"""Which neurons of a plan are shared, and which each index region owns. Neurons are numbered as units."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fem2relu.network.graph import NeuronRows
from fem2relu.network.plan.tables import ANY_PALETTE, FULL_PALETTE
from fem2relu.support.arrays import Bools, Ints
from fem2relu.support.jit import kernel
from fem2relu.support.ragged import Ragged


class ChartRegions(NamedTuple):
    """The blocks of each index region of one chart, by family."""

    cells: Ragged
    overlaps: Ragged


class OwnNeurons(NamedTuple):
    """The own neurons of each region of one family, from region 0 on."""

    #: Each list rises.
    units: Ragged
    #: (items,): whether the neuron adds to the shared ones here. If not, it is only a copy that others read.
    adds: Bools


def shared_units(rows: NeuronRows, blocks: Ragged, charts: Sequence[ChartRegions], is_given: Bools) -> Bools:
    """(units,): marks the shared ones, which include those that `is_given` marks.

    No term may be added twice at a point. So a neuron is shared if a shared one reads it, and several regions that may
    overlap list it. So are whole blocks that several regions list together with a shared neuron, as are the products
    of a set of colours: those would otherwise be stored again for each cell.
    """
    units = len(rows.bias)
    in_overlaps = np.zeros(blocks.length, np.int64)
    in_cells = np.zeros(blocks.length, np.int64)
    num_charts = np.zeros(units, np.int64)
    for chart in charts:
        overlaps = np.bincount(chart.overlaps.items, minlength=blocks.length)
        cells = np.bincount(chart.cells.items, minlength=blocks.length)
        in_overlaps += overlaps
        in_cells += cells
        if len(charts) > 1:
            num_charts += _marks_of(blocks, overlaps + cells > 0, units)
    is_shared = is_given | (num_charts > 1) | _marks_of(blocks, in_overlaps > 1, units)
    has_shared = blocks.where(is_shared[blocks.items]).sizes > 0
    is_shared |= _marks_of(blocks, has_shared & (in_overlaps + in_cells > 1), units)

    listings = np.bincount(blocks.take(np.flatnonzero(in_overlaps)).items, minlength=units)
    _share_inputs(rows.indptr, rows.indices, listings > 1, is_shared)
    return is_shared


def palettes_of(blocks: Ragged, regions: Ragged, may_have_one: Bools, is_shared: Bools) -> tuple[Ints, Ints]:
    """The palette of each region, and for each unit the mask of the palettes that need it. See `NeuronGroup.masks`.

    A region that `may_have_one` takes it from its last block, if that has only shared neurons. Where there are more
    such blocks than palettes, several have the same.
    """
    last_blocks = np.append(regions.items, 0)[regions.starts[1:] - 1]
    is_all_shared = np.append(blocks.where(~is_shared[blocks.items]).sizes == 0, False)
    has_one = may_have_one & (regions.sizes > 0) & is_all_shared[last_blocks]
    distinct, numbers = np.unique(last_blocks[has_one], return_inverse=True)
    palettes = np.full(regions.length, FULL_PALETTE, np.int8)
    palettes[has_one] = numbers % FULL_PALETTE

    masks = np.full(len(is_shared), 1 << FULL_PALETTE)
    of_palettes = blocks.take(distinct)
    np.bitwise_or.at(masks, of_palettes.items, 1 << (of_palettes.owners.astype(np.int64) % FULL_PALETTE))
    # The palette says nothing of a region's other blocks, so their neurons matter under any.
    is_earlier = has_one.repeat(regions.sizes)
    is_earlier[regions.starts[1:][has_one] - 1] = False
    is_earlier_block = np.bincount(regions.items[is_earlier], minlength=blocks.length) > 0
    masks[_marks_of(blocks, is_earlier_block, len(masks))] = ANY_PALETTE
    return palettes, masks


def beside_colour_sums(rows: NeuronRows, blocks: Ragged, is_shared: Bools) -> Bools:
    """(units,): marks the neurons of all blocks that have a shared sum of own neurons.

    Those are the blocks of the sets of colours. `shared_units` leaves the products of a set that only one cell has to
    that cell, and they would be wired unlike all others.
    """
    is_sum = is_shared & (Ragged(rows.indptr, rows.indices).where(~is_shared[rows.indices]).sizes > 0)
    return _marks_of(blocks, blocks.where(is_sum[blocks.items]).sizes > 0, len(is_shared))


def marks_by_palette(blocks: Ragged, cells: Ragged, is_wanted: Bools) -> tuple[Ints, sparse.csr_array]:
    """A palette for each cell, and (palettes, units) marks of the wanted units that its cells list.

    Unlike those of `palettes_of`, there may be any number.
    """
    has_wanted = blocks.where(is_wanted[blocks.items]).sizes > 0
    listed = cells.where(has_wanted[cells.items])
    palettes = np.zeros(cells.length, np.int64)
    firsts = palettes[:1]
    for place in range(listed.sizes.max()):
        block = np.where(place < listed.sizes, 1 + listed.items.take(listed.starts[:-1] + place, mode="clip"), 0)
        _, firsts, palettes = np.unique(palettes * (blocks.length + 1) + block, return_index=True, return_inverse=True)
    return palettes, _marks(listed_neurons(blocks, listed.take(firsts), is_wanted), len(is_wanted))


def listed_neurons(blocks: Ragged, regions: Ragged, is_wanted: Bools) -> Ragged:
    """For each region, the rising neurons in its blocks that `is_wanted`, (units,), marks."""
    of_each_block = blocks.where(is_wanted[blocks.items]).take(regions.items)
    listed = Ragged(of_each_block.starts[regions.starts], of_each_block.items)
    return listed if regions.sizes.max(initial=0) <= 1 else listed.as_sets(len(is_wanted))


def with_ancestors(listed: Ragged, rows: NeuronRows, is_shared: Bools) -> OwnNeurons:
    """The listed neurons of overlapping regions, and copies of all that they depend on, up to the shared ones.

    A region cannot count on another to have computed its inputs, such as the hats that the neuron of a face reads.
    """
    units = len(is_shared)
    reads = _marks(Ragged(rows.indptr, rows.indices).where(~is_shared[rows.indices]), units)
    own = given = latest = _marks(listed, units)
    while (latest := (latest @ reads) > own).nnz:
        own = own + latest
    counts = own.astype(np.int8) + given.astype(np.int8)
    counts.sort_indices()
    return OwnNeurons(Ragged.of(np.diff(counts.indptr), counts.indices), counts.data == 2)


def _marks(lists: Ragged, units: int) -> sparse.csr_array:
    """(lists, units): a matrix of booleans that marks the items of each list."""
    return sparse.csr_array((np.ones(len(lists.items), bool), lists.items, lists.starts), shape=(lists.length, units))


def _marks_of(blocks: Ragged, is_chosen: Bools, units: int) -> Bools:
    """(units,): marks the neurons of the chosen blocks."""
    marks = np.zeros(units, bool)
    marks[blocks.take(np.flatnonzero(is_chosen)).items] = True
    return marks


@kernel
def _share_inputs(indptr: Ints, indices: Ints, is_listed_twice: Bools, is_shared: Bools) -> None:
    """Mark as shared each unit that is listed twice and that a shared one reads, and so on backward."""
    for unit in range(len(is_shared) - 1, -1, -1):
        if is_shared[unit]:
            for entry in range(indptr[unit], indptr[unit + 1]):
                is_shared[indices[entry]] |= is_listed_twice[indices[entry]]
