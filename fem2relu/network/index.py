"""The index: which neurons matter where.

Hidden neurons are numbered from 0, layer after layer. A *block* is a rising list of them. An *index region* is a cell
of a mesh or of its margin, a box around a piece of its collar, or a tent, and lists blocks. The *live* neurons at a
point are those in the blocks of all index regions that hold it, and in the blocks of `always`. Every other neuron is
read as zero, so each non-zero input of a live neuron must be live.

For example, on two triangles with one collar box:

    blocks   [[0, 1], [2, 5], [3, 5], [4, 6]]
    regions  [[1], [2], [2, 3]]                  cell 0, cell 1, the box
    always   [0]

In cell 0 the live neurons are 0, 1, 2 and 5. In the box they are 0, 1, 3, 4, 5 and 6, and far away just 0 and 1.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from fem2relu.network.chart import Chart
from fem2relu.network.layers import PackedLayers
from fem2relu.network.tent_chart import TentChart
from fem2relu.support.arrays import Floats, Ints
from fem2relu.support.ragged import Ragged

#: The key that `Index.find` gives a point in no index region of a chart. It names list 0, which is empty.
NO_REGION = -1

AnyChart: TypeAlias = Chart | TentChart

_ONE_EMPTY_LIST = Ragged.empty(1)


@dataclass(frozen=True, eq=False)
class Index:
    """The live neurons of a network everywhere. A compiled one has one chart, and a combination those of its parts."""

    #: The hidden neurons of each block, rising.
    blocks: Ragged
    charts: tuple[AnyChart, ...]
    #: The blocks that are live everywhere, as int32.
    always: Ints

    @classmethod
    def everything(cls, neurons: int, charts: tuple[AnyChart, ...] = ()) -> "Index":
        """The index under which all of this many hidden neurons are live everywhere."""
        return cls(Ragged.rows(np.arange(neurons)[None]), charts, np.zeros(1, np.int32))

    @property
    def hat_chart(self) -> Chart:
        """The one chart of a network that is built on the hats of a mesh."""
        (chart,) = self.charts
        assert isinstance(chart, Chart)
        return chart

    @cached_property
    def regions(self) -> Ragged:
        """The blocks of all index regions, chart after chart. `find` numbers the regions in this order."""
        if len(self.charts) == 1:
            return self.charts[0].regions
        return Ragged.stacked([Ragged.empty(0), *(chart.regions for chart in self.charts)])

    def find(self, x: Floats) -> tuple[Ints, Ragged]:
        """The index regions that hold the points x, (n, d), as `keys`, (n, charts) int32, and `lists`.

        In each chart a point lies in one index region, such as a cell, or else in any number, such as collar boxes.
        For a single one, its key is the number of that index region. For others, it is −1 − i, and list i holds their
        numbers. List 0 is empty.

        Take two cells and three boxes, which are the index regions 0 to 4. A point in cell 1, a point in the first and
        the last box, and a point far away give

            keys   [[1], [-2], [-1]]
            lists  [[], [2, 4], []]
        """
        keys = np.empty((len(x), len(self.charts)), np.int32)
        lists = [_ONE_EMPTY_LIST]
        num_lists = 1
        first_region = 0
        for column, chart in enumerate(self.charts):
            if not len(chart.regions.items):
                # Its regions list nothing, and their keys would only keep apart points that can run together.
                keys[:, column] = NO_REGION
                first_region += chart.regions.length
                continue
            regions, others, found = chart.find(x)
            # The usual case of one chart saves a pass over the points.
            keys[:, column] = np.where(regions < 0, NO_REGION, regions + first_region) if first_region else regions
            if len(others):
                keys[others, column] = np.where(found.sizes, -1 - num_lists - np.arange(len(others)), NO_REGION)
                lists.append(found.shifted(first_region))
                num_lists += len(others)
            first_region += chart.regions.length
        return keys, lists[0] if len(lists) == 1 else Ragged.stacked(lists)

    def moved_inward(self, x: Floats) -> Floats:
        """(n, d): the inputs x, moved off the faces of each chart's mesh in turn."""
        for chart in self.charts:
            x = chart.moved_inward(x)
        return x


def blocks_by_tag(tags: Ints, count: int) -> Ragged:
    """For each of `count` tags, the block of the neurons that have it. `tags` is (hidden neurons,)."""
    return Ragged.rows(tags[:, None]).transposed(count)


def ancestors(hidden: PackedLayers, roots: Ints, skip: list[int] | None = None) -> Ragged:
    """For each root, the block of that neuron and of all that it depends on, directly or not.

    `roots` counts from 0 within the last of the layers. The first skip[l] neurons of layer l are left out, with
    whatever only they depend on.
    """
    rows = hidden.rows
    widths = hidden.widths
    inputs_of = Ragged(rows.indptr, rows.indices)
    by_layer = []
    # Each root's ancestors in the present layer, counted from 0 within that layer.
    front = Ragged.rows(roots[:, None])
    for layer in reversed(range(len(hidden.activations))):
        neurons = front.shifted(rows.first[layer])
        by_layer.append(neurons)
        if layer == 0:
            break
        of_each_neuron = inputs_of.take(neurons.items)
        of_each_root = Ragged(of_each_neuron.starts[neurons.starts], of_each_neuron.items)
        if skip:
            of_each_root = of_each_root.where(of_each_root.items >= skip[layer - 1])
        front = of_each_root.as_sets(widths[layer])
    return Ragged.joined(by_layer[::-1])
