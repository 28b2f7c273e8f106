"""Carrying the index of live neurons through the operations."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fem2relu.network.index import Chart, Index
from fem2relu.support.arrays import Floats, Ints
from fem2relu.support.ragged import Ragged

AffineMap = tuple[Floats, Floats]

# Each chart costs a search for every point, so the plain pass is faster on many small meshes.
MANY_CHARTS = 64
WEIGHTS_A_CHART = 10_000


class Placed(NamedTuple):
    """The index of one part of a larger network."""

    live: Index
    #: The rising numbers of the part's hidden neurons in the whole.
    numbers: Ints
    #: The part's input as A x + b of the whole's input x, or None if it is x.
    embedding: AffineMap | None


def worth_indexing(charts: int, weights: int) -> bool:
    return charts <= MANY_CHARTS or weights >= WEIGHTS_A_CHART * charts


def combined(parts: Sequence[Placed], neurons: int) -> Index | None:
    """The charts of all parts. Neurons of no part are live everywhere."""
    if not parts:
        return None
    others = np.ones(neurons, bool)
    blocks, charts, always, first = [], list[Chart](), [], 0
    for index, numbers, embedding in parts:
        others[numbers] = False
        blocks.append(Ragged(index.blocks.starts, numbers[index.blocks.items].astype(np.int32)))
        charts += [
            replace(chart, regions=chart.regions.shifted(first), embedding=composed(chart.embedding, embedding))
            for chart in index.charts
        ]
        always.append(index.always + first)
        first += index.blocks.length
    blocks.append(Ragged.rows(np.flatnonzero(others)[None]))
    return Index(Ragged.stacked(blocks), tuple(charts), np.concatenate([*always, [first]]).astype(np.int32))


def composed(outer: AffineMap | None, inner: AffineMap | None) -> AffineMap | None:
    if outer is None or inner is None:
        return outer or inner
    return outer[0] @ inner[0], outer[0] @ inner[1] + outer[1]


def renumbered(index: Index, numbers: Ints) -> Index:
    """The index after neuron i has become neuron numbers[i], or has gone if that is −1."""
    items = numbers[index.blocks.items]
    starts, items = Ragged(index.blocks.starts, items).where(items >= 0)
    table = sparse.csr_array((np.ones(len(items), bool), items, starts), shape=(len(starts) - 1, len(numbers)))
    table.sum_duplicates()
    return replace(index, blocks=Ragged.of(np.diff(table.indptr), table.indices))
