"""The index of a combination of networks, from the indices of its parts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fem2relu.network.index import AnyChart, Index
from fem2relu.support.arrays import Floats, Ints
from fem2relu.support.ragged import Ragged

#: (A, b) for x ↦ A x + b. Where one is optional, None stands for x itself.
AffineMap = tuple[Floats, Floats]

# Each chart costs a search for every point, so the plain pass is faster on many small meshes. Past this many charts,
_MANY_CHARTS = 64
# an index is kept only if the network has at least this many weights for each.
_WEIGHTS_PER_CHART = 10_000


class IndexOfPart(NamedTuple):
    """The index of one part of a larger network, and the part's place in that."""

    part_index: Index
    #: (the part's hidden neurons,): their numbers in the whole, rising.
    neurons: Ints
    #: The part's input as a function of the whole's input.
    embedding: AffineMap | None


def worth_indexing(charts: int, weights: int) -> bool:
    """Whether a network with this many charts and weights runs faster with its index than without."""
    return charts <= _MANY_CHARTS or weights >= _WEIGHTS_PER_CHART * charts


def combined_index(parts: Sequence[IndexOfPart], neurons: int) -> Index | None:
    """The index with the charts and blocks of all parts, for a whole of this many hidden neurons; None without parts.

    The neurons of no part form a last block, which is live everywhere.
    """
    if not parts:
        return None
    in_no_part = np.ones(neurons, bool)
    blocks = []
    charts: list[AnyChart] = []
    always = []
    first_block = 0
    for index, numbers, embedding in parts:
        in_no_part[numbers] = False
        blocks.append(Ragged(index.blocks.starts, numbers[index.blocks.items].astype(np.int32)))
        for chart in index.charts:
            regions = chart.regions.shifted(first_block)
            charts.append(replace(chart, regions=regions, embedding=composed(chart.embedding, embedding)))
        always.append(index.always + first_block)
        first_block += index.blocks.length
    blocks.append(Ragged.rows(np.flatnonzero(in_no_part)[None]))
    always.append(np.array([first_block]))
    return Index(Ragged.stacked(blocks), tuple(charts), np.concatenate(always).astype(np.int32))


def composed(outer: AffineMap | None, inner: AffineMap | None) -> AffineMap | None:
    """x ↦ outer(inner(x))."""
    if outer is None or inner is None:
        return outer or inner
    outer_matrix, outer_offset = outer
    inner_matrix, inner_offset = inner
    return outer_matrix @ inner_matrix, outer_matrix @ inner_offset + outer_offset
