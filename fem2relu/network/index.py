"""The index: which neurons matter where.

Hidden neurons are numbered from 0, layer after layer. A block is a rising list of them. A region, which is a cell of a
mesh or a box around a piece of its collar, lists blocks. At a point, the live neurons are those of all regions that
hold it, and `always`. Every other neuron is read as zero, so each non-zero input of a live neuron must be live.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from fem2relu.geometry.boxes import BoxTree
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.network.layers import PackedLayers
from fem2relu.support.arrays import Floats, Ints
from fem2relu.support.ragged import Ragged

_NO_REGIONS = Ragged.empty(1)


@dataclass(frozen=True, eq=False)
class Chart:
    """One mesh's regions."""

    mesh: SortedMesh
    #: (m, 2d) boxes. Outside the mesh, they cover all points at which a hat is not zero.
    collars: Floats
    #: The blocks of each cell, in the grid's numbering, and then of each collar.
    regions: Ragged
    #: For each node of the grid, how far into its cells a point must lie, in barycentric coordinates, for rounding to
    #: leave no neuron in doubt.
    clearances: Floats
    #: (A, b) if the mesh lives at A x + b for the network's input x.
    embedding: tuple[Floats, Floats] | None = None

    @property
    def clearance(self) -> float:
        return float(self.clearances.max())

    @cached_property
    def collar_tree(self) -> BoxTree:
        return BoxTree.over(self.collars)

    def embedded(self, x: Floats) -> Floats:
        return x if self.embedding is None else x @ self.embedding[0].T + self.embedding[1]

    def moved_inward(self, x: Floats) -> Floats:
        """The inputs, with those on a face moved slightly into one adjacent cell."""
        y = self.embedded(x)
        moved = self.mesh.moved_inward(y, self.mesh.locate(y), self.clearances)
        return moved if self.embedding is None else x + (moved - y) @ np.linalg.pinv(self.embedding[0]).T


@dataclass(frozen=True, eq=False)
class Index:
    """A compiled network has one chart. A combination of networks has those of all its parts."""

    blocks: Ragged
    charts: tuple[Chart, ...]
    #: The blocks that are live everywhere, as int32.
    always: Ints

    @classmethod
    def everything(cls, neurons: int, charts: tuple[Chart, ...] = ()) -> "Index":
        """The index under which all of this many hidden neurons are live everywhere."""
        return cls(Ragged.rows(np.arange(neurons)[None]), charts, np.zeros(1, np.int32))

    @cached_property
    def regions(self) -> Ragged:
        """The blocks of all regions, chart after chart."""
        parts = [chart.regions for chart in self.charts]
        return parts[0] if len(parts) == 1 else Ragged.stacked([Ragged.empty(0), *parts])

    def find(self, x: Floats) -> tuple[Ints, Ragged]:
        """A key for each point and chart, and some lists of regions.

        A key from 0 up is a region. Key −1 − i stands for the regions of list i, and list 0 is empty.
        """
        keys, lists = np.empty((len(x), len(self.charts)), np.int32), [_NO_REGIONS]
        first_region, first_list = 0, 1
        for n, chart in enumerate(self.charts):
            y = chart.embedded(x)
            cells, outside = chart.mesh.find(y)
            keys[:, n] = cells + first_region if n else cells
            if len(outside):
                keys[outside, n] = -1
                outside = chart.collar_tree.worth_searching(y, outside)
                first_collar = first_region + len(chart.mesh.cells)
                regions = chart.collar_tree.meeting(y.take(outside, axis=0)).shifted(first_collar)
                keys[outside, n] = np.where(regions.sizes, -1 - first_list - np.arange(len(outside)), -1)
                lists.append(regions)
                first_list += len(outside)
            first_region += chart.regions.length
        return keys, lists[0] if len(lists) == 1 else Ragged.stacked(lists)


def blocks_by_tag(tags: Ints, count: int) -> Ragged:
    """For each of `count` tags, the block of the neurons that have it. `tags` is (hidden neurons,)."""
    return Ragged.rows(tags[:, None]).transposed(count)


def ancestors(stack: PackedLayers, roots: Ints, skip: list[int] | None = None) -> Ragged:
    """For each root, a place in the stack's last layer, the rising list of that neuron and all that it depends on.

    The first skip[l] neurons of layer l are left out, with whatever only they depend on.
    """
    rows, widths = stack.rows, stack.widths
    front, found = Ragged.rows(roots[:, None]), []
    for layer in reversed(range(len(stack.activations))):
        found.append(front.shifted(rows.first[layer]))
        if layer:
            inputs = Ragged(rows.indptr, rows.indices).take(found[-1].items)
            inputs = Ragged(inputs.starts[front.starts], inputs.items)
            inputs = inputs.where(inputs.items >= skip[layer - 1]) if skip else inputs
            marks = np.ones(len(inputs.items), bool)
            pattern = sparse.csr_array((marks, inputs.items, inputs.starts), shape=(len(roots), widths[layer]))
            pattern.sum_duplicates()
            front = Ragged(pattern.indptr.astype(np.int64), pattern.indices.astype(np.int32))
    return Ragged.joined(found[::-1])
